// Builds the quantised function, node by node. A value is converted to or from float only where a user needs that.
#include <float.h>
#include <math.h>

#include "sema/ir/edges.h"
#include "sema/ir/transform.h"
#include "sema/ops/quantised/fixed_point.h"
#include "sema/quantise/quantiser.h"

const Node *range_setter(const Node *node) {
    static const char *const selective[] = {"clip", "concat", "nn.max_pool2d", "nn.relu", NULL};
    while (only_user(node) && (node_has_trait(only_user(node), OP_VIEW) || node_is_any(only_user(node), selective)))
        node = only_user(node);
    return node;
}

DType dtype_spanning(const Quantiser *quantiser, RealRange range) {
    Arena *arena = quantiser->ctx->arena;
    double low = fmin(range.low, 0), high = fmax(range.high, 0);
    if (high - low < FLT_MIN * UINT16_MAX) high = 1;
    if (quantiser->options.activations == SCALAR_INT16)
        return dtype_quantised(arena, SCALAR_INT16, fmax(-low, high) / INT16_MAX, 0);
    double scale = (high - low) / UINT8_MAX;
    return dtype_quantised(arena, SCALAR_INT8, scale, (int32_t)saturate(llround(INT8_MIN - low / scale), SCALAR_INT8));
}

DType dtype_for(const Quantiser *quantiser, const Node *node) {
    Arena *arena = quantiser->ctx->arena;
    bool is_sigmoid = node_is(node, "sigmoid");
    if (!is_sigmoid && !node_is(node, "tanh"))
        return dtype_spanning(quantiser, fact_of(quantiser, range_setter(node))->range);
    if (quantiser->options.activations == SCALAR_INT16) return dtype_quantised(arena, SCALAR_INT16, 0x1p-15, 0);
    return dtype_quantised(arena, SCALAR_INT8, is_sigmoid ? 0x1p-8 : 0x1p-7, is_sigmoid ? INT8_MIN : 0);
}

static Node *converted(Quantiser *quantiser, Node *image, DType dtype) {
    if (!image || dtype_equal(image->type->dtype, dtype)) return image;
    Node *cast =
        BUILD(&quantiser->builder, "astype", OPERAND(image), {.value = value_dtype(quantiser->ctx->arena, dtype)});
    if (cast && cast->kind == NODE_CALL) cast->name = intern(quantiser->ctx, dtype.quant ? "q" : "real");
    return cast;
}

static Node *image_of(Quantiser *quantiser, const Node *node) {
    Fact *fact = fact_of(quantiser, node);
    if (!fact->image && node->kind == NODE_CONSTANT)
        fact->image = build_constant(&quantiser->builder, node->constant.tensor);
    if (!fact->image && node->kind == NODE_LITERAL)
        fact->image = build_literal(&quantiser->builder, node->literal, node->type);
    return fact->image;
}

// The part of a constant's values that lies within `limits`.
static RealRange constant_range(const Tensor *tensor, RealRange limits) {
    RealRange range = {0, 0};
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        double value = fmin(fmax(tensor_get(tensor, i), limits.low), limits.high);
        range = (RealRange){fmin(range.low, value), fmax(range.high, value)};
    }
    return range;
}

Node *quantised_image(Quantiser *quantiser, const Node *node) {
    Fact *fact = fact_of(quantiser, node);
    Node *image = image_of(quantiser, node);
    if (image->type->dtype.quant) return image;
    if (node_constant(node)) fact->range = constant_range(node_constant(node), (RealRange){-FLT_MAX, FLT_MAX});
    if (!fact->converted)
        fact->converted = converted(
            quantiser, image,
            dtype_spanning(quantiser, fact_of(quantiser, node_constant(node) ? node : range_setter(node))->range));
    return fact->converted;
}

Node *image_as(Quantiser *quantiser, const Node *node, DType dtype) {
    Node *known = fact_of(quantiser, node)->converted;
    return known && dtype_equal(known->type->dtype, dtype) ? known
                                                           : converted(quantiser, image_of(quantiser, node), dtype);
}

// The image in the node's own type.
static Node *plain_image(Quantiser *quantiser, const Node *node) {
    Fact *fact = fact_of(quantiser, node);
    Node *image = image_of(quantiser, node);
    if (image->type->kind != TYPE_TENSOR || !image->type->dtype.quant) return image;
    if (!fact->converted) fact->converted = converted(quantiser, image, node->type->dtype);
    return fact->converted;
}

// A constant term matters only as far as the sum stays within its range. That tames a mask of -inf.
static Node *term_image(Quantiser *quantiser, const Node *sum, const Node *constant) {
    RealRange other = fact_of(quantiser, node_operand(sum, node_operand(sum, 0) == constant))->range,
              own = fact_of(quantiser, sum)->range;
    RealRange range = constant_range(node_constant(constant), (RealRange){own.low - other.high, own.high - other.low});
    return image_as(quantiser, constant, dtype_spanning(quantiser, range));
}

// Whether the operands must come in the result's type.
static bool needs_one_type(const Node *node) {
    static const char *const joins[] = {"concat", "maximum", "minimum", "slice_scatter", "stack", "where", NULL};
    return node_is_any(node, joins) || (node_is(node, "nn.pad") && arg_float(&node->call, "pad_value") != 0);
}

static bool chooses_its_type(const Node *node) {
    static const char *const fixed[] = {"image.resize2d", "image.resize3d", "max", "min",
                                        "nn.log_softmax", "nn.softmax",     NULL};
    return is_float_tensor(node) && param_index(node->call.signature, "out_dtype") >= 0 && !node_is_any(node, fixed);
}

typedef struct Translation {
    Quantiser *quantiser;
    const Node *node;
} Translation;

static Value quantised_operand(void *data, Node *operand) {
    const Translation *translation = data;
    Quantiser *quantiser = translation->quantiser;
    const Node *node = translation->node;
    if (!is_float_tensor(operand)) return value_node(image_of(quantiser, operand));
    if (needs_one_type(node)) return value_node(image_as(quantiser, operand, dtype_for(quantiser, node)));
    return value_node(node_is(node, "add") && node_constant(operand) ? term_image(quantiser, node, operand)
                                                                     : quantised_image(quantiser, operand));
}

static Value plain_operand(void *quantiser, Node *operand) {
    return value_node(plain_image(quantiser, operand));
}

static Node *rebuilt(Quantiser *quantiser, const Node *node, bool is_quantised) {
    Value args[MAX_OP_PARAMS];
    Call call = {node->call.op, node->call.signature, args};
    Translation translation = {quantiser, node};
    for (int i = 0; i < call.signature->count; i++)
        args[i] = is_quantised
                      ? value_map_nodes(quantiser->ctx->arena, node->call.args[i], quantised_operand, &translation)
                      : value_map_nodes(quantiser->ctx->arena, node->call.args[i], plain_operand, quantiser);
    int out_dtype = param_index(call.signature, "out_dtype");
    if (is_quantised && out_dtype >= 0 && is_float_tensor(node))
        args[out_dtype] =
            chooses_its_type(node) ? value_dtype(quantiser->ctx->arena, dtype_for(quantiser, node)) : NONE_VALUE;
    return build_call(&quantiser->builder, &call, node->span, NULL);
}

// A positive factor changes the scale and not the stored values. NULL if the node is no such product.
static Node *scaled_for_free(Quantiser *quantiser, const Node *node) {
    if (!node_is(node, "multiply")) return NULL;
    bool is_second = node_constant(node_operand(node, 1));
    const Node *x = node_operand(node, !is_second);
    const Tensor *factor = node_constant(node_operand(node, is_second));
    if (!factor || tensor_count(factor) != 1 || !type_equal(x->type, node->type)) return NULL;
    Node *image = quantised_image(quantiser, x);
    DType dtype = image->type->dtype;
    double scale = dtype_scale(dtype, 0) * tensor_get(factor, 0);
    if (!(scale > FLT_MIN && scale < FLT_MAX)) return NULL;
    dtype = dtype_quantised(quantiser->ctx->arena, dtype.storage, scale, dtype_zero_point(dtype, 0));
    return BUILD(&quantiser->builder, "bitcast", OPERAND(image), {.value = value_dtype(quantiser->ctx->arena, dtype)});
}

static bool reads_floats(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (is_float_tensor(node_operand(node, i))) return true;
    return false;
}

// NULL, in silence, if the operator has no quantised form.
static Node *quantised_call(Quantiser *quantiser, const Node *node) {
    // A quantised comparison cannot tell values apart that are within 1/256.
    if (node->type->dtype.storage == SCALAR_BOOL) return NULL;
    static const char *const exceptions[] = {"bitcast", "full",      "full_like",  "match_cast",
                                             "nn.lstm", "ones_like", "zeros_like", NULL};
    if (node_is(node, "astype"))
        return is_float_tensor(node) ? quantised_image(quantiser, node_operand(node, 0)) : NULL;
    if (!(node->call.op->traits & OP_QUANTISED) || node->call.op->traits & (OP_STRUCTURAL | OP_IMPURE) ||
        node_is_any(node, exceptions))
        return NULL;
    int mark = diagnostics_mark(quantiser->ctx);
    Node *image = scaled_for_free(quantiser, node);
    if (!image) image = rebuilt(quantiser, node, true);
    if (!image) diagnostics_retract(quantiser->ctx, mark);
    return image;
}

static bool translate_node(Quantiser *quantiser, const Node *node) {
    Context *ctx = quantiser->ctx;
    Fact *fact = fact_of(quantiser, node);
    if (node->kind != NODE_CALL)
        return !error_at(ctx, node->span, "a model with a branch that depends on its data cannot be quantised");
    quantiser->builder.span = node->span;
    if (fact->image || fact->is_absorbed || translate_layer(quantiser, node) || translate_lstm(quantiser, node))
        return true;
    if (reads_floats(node) && (fact->image = quantised_call(quantiser, node))) return true;
    if (reads_floats(node) && !(node->call.op->traits & OP_STRUCTURAL))
        warning_at(ctx, node->span, "%s stays in float, as it has no quantised form here", node_text(ctx, node));
    return (fact->image = rebuilt(quantiser, node, false)) != NULL;
}

static const char *stem_for(const Node *image) {
    while ((node_is(image, "nn.relu") || node_is(image, "clip")) && !node_operand(image, 0)->name &&
           node_operand(image, 0)->kind == NODE_CALL)
        image = node_operand(image, 0);
    if (node_is(image, "nn.conv2d")) return arg_int(&image->call, "groups") > 1 ? "dw" : "conv";
    if (node_is(image, "linear")) return "fc";
    const char *dot = strrchr(image->call.op->name, '.');
    return dot ? dot + 1 : image->call.op->name;
}

// A layer shares its line with its activation. It keeps its name, unless that is a mere letter.
static void name_images(Quantiser *quantiser) {
    block_each(node, quantiser->source->body) {
        Node *image = fact_of(quantiser, node)->image, *user = image ? only_user(image) : NULL;
        if (!image || image->kind != NODE_CALL || image->name || node_is(image, "tuple")) continue;
        if (user && (node_is(user, "nn.relu") || node_is(user, "clip")) && type_equal(user->type, image->type))
            continue;
        image->name = node->name && strlen(node->name) > 1 ? node->name : intern(quantiser->ctx, stem_for(image));
    }
}

// State that starts at zero, and is only ever quantised to one type, is kept in that type.
static void quantise_state(Quantiser *quantiser, Function *function) {
    int count = function_state_count(function);
    if (count == 0 || dict_get_string(&function->attrs, "initial_state")) return;
    Nodes results = function_outputs(quantiser->ctx, function);
    for (int i = 1; i <= count; i++) {
        Node *param = function->params.items[function->params.count - i], **next = &results.items[results.count - i];
        if (!param_drop_quantisation(quantiser->ctx, param)) continue;
        if (node_is(*next, "astype") && node_operand(*next, 0)->type->dtype.quant) *next = node_operand(*next, 0);
        *next = converted(quantiser, *next, param->type->dtype);
    }
    function_finish(quantiser->ctx, function, build_tuple(&quantiser->builder, results.items, results.count));
    function_remove_dead_nodes(quantiser->ctx, function);
}

Function *translate(Quantiser *quantiser) {
    Context *ctx = quantiser->ctx;
    const Function *source = quantiser->source;
    Function *function = function_new(ctx, source->name, source->span);
    function->attrs = source->attrs;
    function->is_pure = source->is_pure;
    quantiser->builder = builder_at_end(ctx, function->body);
    quantiser->builder.fold = true;
    vec_each(param, &source->params)
        fact_of(quantiser, *param)->image =
            function_add_param(ctx, function, (*param)->name, (*param)->type, (*param)->span);
    block_each(node, source->body)
        if (!translate_node(quantiser, node)) return NULL;
    Node *result = plain_image(quantiser, block_result(source->body));
    if (!result) return NULL;
    function_finish(ctx, function, result);
    function_remove_dead_nodes(ctx, function);
    quantise_state(quantiser, function);
    name_images(quantiser);
    return function;
}
