// The operators that are one command of the vector engine. Behind a product, its first step or its store may take some
// of them on instead.
#include <math.h>

#include "codegen/tile/ops/native.h"
#include "codegen/tile/ops/product.h"
#include "codegen/tile/ops/translate.h"

static TileStep *translate_unary(Translator *translator, const Call *call, int opcode) {
    return step_unary(&translator->builder, opcode, translated_operand(translator, call, 0));
}

// A row or a clamp slows a product down a little. That pays if it saves a pass of the vector engine, and not if it is
// only the first step of one, such as the negation in a sigmoid.
static bool may_extend(const Translator *translator, const TileStep *product) {
    if (product->node == translator->builder.node) return true;
    const Node *node = translator->native;
    while (node != translator->builder.node && node_use_count(node) == 1 &&
           node_is_any(node->uses->user, (const char *[]){"astype", "bitcast", NULL}))
        node = node->uses->user;
    return node == translator->builder.node || (node_use_count(node) == 1 && node->uses->user->kind == NODE_RETURN);
}

static TileStep *translate_binary(Translator *translator, const Call *call, int opcode) {
    StepBuilder *builder = &translator->builder;
    TileStep *sides[2] = {translated_operand(translator, call, 0), translated_operand(translator, call, 1)};
    for (int i = 0; i < 2 && (opcode == TILE_ADD || opcode == TILE_MULTIPLY); i++) {
        if (!may_extend(translator, sides[i])) continue;
        TileStep *fused =
            (opcode == TILE_ADD ? product_with_bias : product_with_scale)(builder, sides[i], sides[1 - i]);
        if (fused) return fused;
    }
    return step_binary(builder, opcode, sides[0], sides[1]);
}

// A limit as a value of the type.
static double held_limit(double limit, Scalar scalar) {
    if (scalar_is_float(scalar)) return limit;
    return fmin(fmax(trunc(limit), (double)scalar_min(scalar)), (double)scalar_max(scalar));
}

static TileStep *translate_clip(Translator *translator, const Call *call, int variant) {
    (void)variant;
    StepBuilder *builder = &translator->builder;
    Value low = arg(call, "min"), high = arg(call, "max");
    if (!value_is_number(low) || !value_is_number(high) || !(value_to_double(low) <= value_to_double(high)))
        return translate_refuse(translator, "its limits are not two numbers in order");
    TileStep *x = translated_operand(translator, call, 0);
    double least = held_limit(value_to_double(low), x->scalar), most = held_limit(value_to_double(high), x->scalar);
    TileStep *fused = may_extend(translator, x) ? product_with_clamp(builder, x, least, most) : NULL;
    if (fused) return fused;
    if (scalar_is_float(x->scalar)) return step_clamp(builder, x, least, most);
    return step_clamp(builder, x, least == (double)scalar_min(x->scalar) ? -INFINITY : least,
                      most == (double)scalar_max(x->scalar) ? INFINITY : most);
}

static TileStep *translate_astype(Translator *translator, const Call *call, int variant) {
    (void)variant;
    TileStep *x = translated_operand(translator, call, 0);
    Scalar scalar = translated_type(translator)->dtype.storage;
    TileStep *fused = x->scalar == scalar ? x : product_with_type(&translator->builder, x, scalar);
    return fused ? fused : step_convert(&translator->builder, x, scalar);
}

static TileStep *translate_lookup(Translator *translator, const Call *call, int variant) {
    (void)variant;
    const Tensor *table = arg_tensor(call, "table");
    if (!table) return translate_refuse(translator, "the vector engine looks up only in a constant table");
    return step_lookup(&translator->builder, translated_operand(translator, call, 0), table->dtype.storage,
                       table->data);
}

static TileStep *translate_reduce(Translator *translator, const Call *call, int variant) {
    (void)variant;
    int64_t axes[MAX_RANK];
    uint32_t bits = 0;
    for (int count = arg_ints(call, "axes", axes, MAX_RANK); count-- > 0;) bits |= 1u << axes[count];
    return step_reduce(&translator->builder, reduction_opcode(call), translated_operand(translator, call, 0), bits);
}

static TileStep *translate_pool(Translator *translator, const Call *call, int variant) {
    (void)variant;
    const Type *type = translated_type(translator);
    Shape shape = type_to_shape(type);
    TileStep *x = translated_operand(translator, call, 0);
    TileStep *step = step_new(&translator->builder, STEP_POOL, type->dtype.storage, &shape, &x, 1);
    step->opcode = reduction_opcode(call);
    step->channel_axis = x->channel_axis;
    const Value *taps = arg_list(call, "taps").items, *strides = arg_list(call, "strides").items,
                *dilation = arg_list(call, "dilation").items, *before = arg_list(call, "before").items;
    int walked_axes = shape.rank;
    for (int i = 0; i < shape.rank; i++) {
        step->windows[i] = (Sweep1d){.taps = taps[i].integer,
                                     .stride = strides[i].integer,
                                     .dilation = dilation[i].integer,
                                     .before = before[i].integer};
        walked_axes += taps[i].integer > 1;
    }
    return walked_axes <= MAX_REGION_RANK ? step : translate_refuse(translator, "its windows have too many axes");
}

const Translatable translatable_vector[] = {
    {"add", translate_binary, TILE_ADD},
    {"subtract", translate_binary, TILE_SUBTRACT},
    {"multiply", translate_binary, TILE_MULTIPLY},
    {"divide", translate_binary, TILE_DIVIDE},
    {"maximum", translate_binary, TILE_MAXIMUM},
    {"minimum", translate_binary, TILE_MINIMUM},
    {"abs", translate_unary, TILE_ABS},
    {"exp", translate_unary, TILE_EXP},
    {"log", translate_unary, TILE_LOG},
    {"sqrt", translate_unary, TILE_SQRT},
    {"round", translate_unary, TILE_ROUND},
    {"clip", translate_clip},
    {"astype", translate_astype},
    {"vector.round_away", translate_unary, TILE_ROUND_AWAY},
    {"vector.leading_zeros", translate_unary, TILE_LEADING_ZEROS},
    {"vector.high_multiply", translate_binary, TILE_HIGH_MULTIPLY},
    {"vector.shift_left", translate_binary, TILE_SHIFT_LEFT},
    {"vector.shift_right", translate_binary, TILE_SHIFT_RIGHT},
    {"vector.less", translate_binary, TILE_LESS},
    {"vector.equal", translate_binary, TILE_EQUAL},
    {"vector.mask", translate_binary, TILE_MASK},
    {"vector.lookup", translate_lookup, .takes_quantised = true},
    {"vector.reduce", translate_reduce},
    {"vector.pool", translate_pool},
    {0},
};
