// Builds the quantised function, node by node. A value is converted to or from float only where a user needs that.
#include "sema/quantise/build/translate.h"

#include <float.h>

#include "sema/ir/edges.h"
#include "sema/ir/transform.h"
#include "sema/ops/quantised/fixed_point.h"

// TFLite's kernels shift a sum left, in 32 bits, before they multiply it by a factor above 1. That is safe while the
// largest result, were it not saturated, is below this many steps.
#define MAX_UNSATURATED_STEPS 0x1p29

ValueImages *images_of(ImageBuilder *translator, const Node *node) {
    ValueImages *images = map_get(&translator->images, node);
    if (images) return images;
    images = NEW(translator->scratch, ValueImages);
    map_put(translator->scratch, &translator->images, node, images);
    if (node->kind == NODE_CONSTANT) images->own = build_constant(&translator->builder, node->constant.tensor);
    if (node->kind == NODE_LITERAL) images->own = build_literal(&translator->builder, node->literal, node->type);
    return images;
}

double largest_real(DType dtype) {
    int64_t zero_point = dtype_zero_point(dtype, 0);
    return (double)MAX(scalar_max(dtype.storage) - zero_point, zero_point - scalar_min(dtype.storage)) *
           dtype_scale(dtype, 0);
}

static Node *converted(ImageBuilder *translator, Node *image, DType dtype) {
    if (!image || dtype_equal(image->type->dtype, dtype)) return image;
    Node *cast =
        BUILD(&translator->builder, "astype", OPERAND(image), {.value = value_dtype(translator->ctx->arena, dtype)});
    if (cast && cast->kind == NODE_CALL) cast->name = intern(translator->ctx, dtype.quant ? "q" : "real");
    return cast;
}

static Scalar storage_of(ImageBuilder *translator, const Node *node) {
    return width_class_of(translator->quantiser, node)->storage;
}

// An input is quantised once, and any other type comes from that. It can then be given in that one type.
static Node *quantised_input(ImageBuilder *translator, const Node *param) {
    ValueImages *images = images_of(translator, param);
    Scalar storage = is_int8_edge(translator->quantiser, param) ? SCALAR_INT8 : storage_of(translator, param);
    Node **image = storage == SCALAR_INT16 ? &images->int16 : &images->int8;
    if (!*image) *image = converted(translator, images->own, dtype_at_width(translator->quantiser, param, storage));
    return *image;
}

Node *image_at_width(ImageBuilder *translator, const Node *node, Scalar storage) {
    ValueImages *images = images_of(translator, node);
    Node *source = node->kind == NODE_PARAM ? quantised_input(translator, node) : images->own;
    DType dtype = source->type->dtype;
    if (dtype.quant && dtype.storage == storage && !dtype_per_channel(dtype)) return source;
    Node **image = storage == SCALAR_INT16 ? &images->int16 : &images->int8;
    if (*image) return *image;
    if (node_constant(node)) {
        RealRange range = constant_range(node_constant(node));
        dtype =
            dtype_spanning(translator->ctx->arena,
                           (RealRange){.low = fmax(range.low, -FLT_MAX), .high = fmin(range.high, FLT_MAX)}, storage);
    } else {
        dtype = dtype_at_width(translator->quantiser, node, storage);
    }
    return *image = converted(translator, source, dtype);
}

Node *image_as(ImageBuilder *translator, const Node *node, DType dtype) {
    const ValueImages *images = images_of(translator, node);
    Node *known = dtype.storage == SCALAR_INT16 ? images->int16 : images->int8;
    if (known && dtype_equal(known->type->dtype, dtype)) return known;
    bool is_read_elsewhere = node->kind == NODE_PARAM && is_float_tensor(node) && !only_user(node);
    return converted(translator, is_read_elsewhere ? quantised_input(translator, node) : images->own, dtype);
}

// The image in the node's own type.
static Node *plain_image(ImageBuilder *translator, const Node *node) {
    ValueImages *images = images_of(translator, node);
    if (!is_float_tensor(node)) return images->own;
    bool is_exact_edge = is_int8_edge(translator->quantiser, node) && is_flag_input(translator->quantiser, node);
    if (!images->own->type->dtype.quant && !is_exact_edge) return images->own;
    if (!images->plain) {
        Node *source =
            is_int8_edge(translator->quantiser, node) ? image_at_width(translator, node, SCALAR_INT8) : images->own;
        images->plain = converted(translator, source, node->type->dtype);
    }
    return images->plain;
}

Scalar operand_storage(ImageBuilder *translator, const Node *node) {
    const Quantiser *quantiser = translator->quantiser;
    if (multiplies_activations(node) && !quantiser->has_wide_products) return SCALAR_INT8;
    if (quantiser->options.has_uniform_operators && storage_of(translator, node) == SCALAR_INT16) return SCALAR_INT16;
    for (int i = 0; i < node->operand_count; i++)
        if (is_activation(node_operand(node, i))) return storage_of(translator, node_operand(node, i));
    return storage_of(translator, node);
}

DType result_dtype(ImageBuilder *translator, const Node *node, Scalar storage, double largest) {
    Quantiser *quantiser = translator->quantiser;
    DType dtype = dtype_at_width(quantiser, node,
                                 quantiser->options.has_uniform_operators ? storage : storage_of(translator, node));
    // The limit is kept with the rounding point, so that the clamps and views up to there have this same type.
    double *least_scale = &images_of(translator, range_setter(node))->least_scale;
    *least_scale = fmin(fmax(*least_scale, largest / MAX_UNSATURATED_STEPS), FLT_MAX);
    if (dtype_scale(dtype, 0) >= *least_scale) return dtype;
    return dtype_quantised(translator->ctx->arena, dtype.storage, *least_scale, dtype_zero_point(dtype, 0));
}

// The largest result, in size, that the node's arithmetic has to hold before it saturates.
static double largest_unsaturated(const Node *node, const Call *call) {
    if (is_table(node) || call->args[0].kind != VALUE_NODE || !call->args[0].node->type->dtype.quant) return 0;
    DType first = call->args[0].node->type->dtype;
    bool has_second = node->operand_count > 1 && call->args[1].kind == VALUE_NODE;
    double a = largest_real(first), b = has_second ? largest_real(call->args[1].node->type->dtype) : 0;
    // A product of two int16 numbers has 30 bits already, and one more to spare.
    if (node_is(node, "multiply") || node_is(node, "nn.prelu")) return a * b / (first.storage == SCALAR_INT16 ? 3 : 1);
    if (node_is(node, "squared_difference")) return 16 * fmax(a, b) * fmax(a, b);
    if (node_is(node, "matmul")) return a * b * (double)last_length(node_operand(node, 0));
    if (node_is(node, "sum"))
        return a * (double)element_count(node_operand(node, 0)) / (double)MAX(element_count(node), 1);
    // A sum first lifts both operands to some 28 bits, and may only scale down from there.
    if (node_is(node, "add") || node_is(node, "subtract")) return 16 * fmax(a, b);
    return a;
}

typedef struct OperandRequest {
    ImageBuilder *translator;
    const Node *node;
    Scalar storage;
} OperandRequest;

static Value quantised_operand(void *data, Node *operand) {
    const OperandRequest *request = data;
    ImageBuilder *translator = request->translator;
    if (!is_float_tensor(operand)) return value_node(images_of(translator, operand)->own);
    if (needs_one_type(request->node))
        return value_node(image_as(translator, operand, result_dtype(translator, request->node, request->storage, 0)));
    return value_node(image_at_width(translator, operand, request->storage));
}

static Value plain_operand(void *translator, Node *operand) {
    return value_node(plain_image(translator, operand));
}

// A float function of one int8 tensor is a table on an NPU. So is a comparison with a number, which is left in float
// since TFLite's own cannot tell values apart that are within 1/256.
static bool becomes_table(ImageBuilder *translator, const Node *node) {
    if (!is_float_function(node) && !compares_with_number(node)) return false;
    const Node *x = plain_image(translator, node_operand(node, node_constant(node_operand(node, 0)) ? 1 : 0));
    return node_is(x, "astype") && node_operand(x, 0)->type->dtype.storage == SCALAR_INT8;
}

static Node *plain_call(ImageBuilder *translator, const Node *node) {
    Value args[MAX_OP_PARAMS];
    Call call = {.op = node->call.op, .signature = node->call.signature, .args = args};
    for (int i = 0; i < call.signature->count; i++)
        args[i] = value_map_nodes(translator->scratch, node->call.args[i], plain_operand, translator);
    return build_call(&translator->builder, &call, node->span, NULL);
}

// A power of an int8 tensor is written between two conversions, even at the model's edges, and so is a table too.
// Gives NULL for any other node.
static Node *translate_power(ImageBuilder *translator, const Node *node) {
    const Node *x = power_variable(node);
    if (!x || storage_of(translator, node) != SCALAR_INT8) return NULL;
    Builder *builder = &translator->builder;
    Node *real = converted(translator, image_at_width(translator, x, SCALAR_INT8), x->type->dtype);
    bool is_base = x == node_operand(node, 0);
    Node *number = images_of(translator, node_operand(node, is_base ? 1 : 0))->own;
    Node *power = BUILD(builder, "power", OPERAND(is_base ? real : number), OPERAND(is_base ? number : real));
    return converted(translator, power, result_dtype(translator, node, SCALAR_INT8, 0));
}

// Whether the clip changes nothing, because the type holds no more than it lets through. Relu and relu6 stay all the
// same, as people and other tools expect to see them.
static bool is_idle_clip(const Node *node, const Node *x, DType dtype) {
    if (!node_is(node, "clip") || !dtype_equal(x->type->dtype, dtype)) return false;
    Value low = arg(&node->call, "min"), high = arg(&node->call, "max");
    return value_is_number(low) && value_is_number(high) && value_to_double(low) != 0 &&
           quantise_real(value_to_double(low), dtype, 0) == scalar_min(dtype.storage) &&
           quantise_real(value_to_double(high), dtype, 0) == scalar_max(dtype.storage);
}

static Node *rebuilt_on_integers(ImageBuilder *translator, const Node *node) {
    Value args[MAX_OP_PARAMS];
    Call call = {.op = node->call.op, .signature = node->call.signature, .args = args};
    OperandRequest request = {.translator = translator, .node = node, .storage = operand_storage(translator, node)};
    for (int i = 0; i < call.signature->count; i++) {
        args[i] = value_map_nodes(translator->scratch, node->call.args[i], quantised_operand, &request);
        if (value_holds(args[i], VALUE_ERROR)) return NULL;
    }
    int out_dtype = param_index(call.signature, "out_dtype");
    if (out_dtype >= 0 && is_float_tensor(node)) args[out_dtype] = NONE_VALUE;
    if (chooses_type(node)) {
        DType dtype = result_dtype(translator, node, request.storage, largest_unsaturated(node, &call));
        if (args[0].kind == VALUE_NODE && is_idle_clip(node, args[0].node, dtype)) return args[0].node;
        args[out_dtype] = value_dtype(translator->ctx->arena, dtype);
    }
    return build_call(&translator->builder, &call, node->span, NULL);
}

// A positive factor changes the scale and not the stored values.
static Node *rescaled_for_free(ImageBuilder *translator, const Node *x, double factor) {
    Node *image = image_at_width(translator, x, storage_of(translator, x));
    DType dtype = image->type->dtype;
    double scale = dtype_scale(dtype, 0) * factor;
    if (!(scale > FLT_MIN && scale < FLT_MAX)) return NULL;
    dtype = dtype_quantised(translator->ctx->arena, dtype.storage, scale, dtype_zero_point(dtype, 0));
    return BUILD(&translator->builder, "bitcast", OPERAND(image),
                 {.value = value_dtype(translator->ctx->arena, dtype)});
}

static bool reads_floats(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (is_float_tensor(node_operand(node, i))) return true;
    return false;
}

// A model that is partly quantised has conversions of its own. Those to float go, and those from float keep their type.
static Node *translate_cast(ImageBuilder *translator, const Node *node) {
    const Node *x = node_operand(node, 0);
    if (is_float_tensor(node) && written_dtype(node).quant && x->type->dtype.quant)
        return images_of(translator, x)->own;
    if (!is_float_tensor(x)) return NULL;
    if (is_float_tensor(node)) return image_at_width(translator, x, storage_of(translator, x));
    return node->type->dtype.quant && !dtype_per_channel(node->type->dtype) ? image_as(translator, x, node->type->dtype)
                                                                            : NULL;
}

// NULL, in silence, if the operator has no quantised form.
static Node *quantised_call(ImageBuilder *translator, const Node *node) {
    static const char *const exceptions[] = {"bitcast", "full",      "full_like",  "match_cast",
                                             "nn.lstm", "ones_like", "zeros_like", NULL};
    if (node_is(node, "astype")) return translate_cast(translator, node);
    if (!reads_floats(node) || node->type->dtype.storage == SCALAR_BOOL || !node_has_trait(node, OP_QUANTISED) ||
        node_has_trait(node, OP_STRUCTURAL | OP_IMPURE) || node_is_any(node, exceptions))
        return NULL;
    int mark = diagnostics_mark(translator->ctx);
    double factor;
    const Node *rescaled = rescaled_operand(node, &factor);
    Node *image = rescaled ? rescaled_for_free(translator, rescaled, factor) : rebuilt_on_integers(translator, node);
    if (!image) diagnostics_retract(translator->ctx, mark);
    return image;
}

static bool translate_node(ImageBuilder *translator, const Node *node, TranslationLog *log) {
    const Fact *fact = fact_of(translator->quantiser, node);
    if (fact->rounded) return true; // its sum builds the layer
    translator->builder.span = node->span;
    Node *image = translate_layer(translator, node);
    if (!image) image = translate_lstm(translator, node);
    if (!image) image = translate_gated(translator, node);
    if (!image) image = translate_power(translator, node);
    if (!image) image = quantised_call(translator, node);
    if (!image) {
        if (log && reads_floats(node) && !node_has_trait(node, OP_STRUCTURAL) && !becomes_table(translator, node))
            vec_push(translator->ctx->arena, &log->float_operators, (Node *)node);
        image = plain_call(translator, node);
    }
    if (image && image->kind == NODE_CALL && !image->name) image->name = fact->label;
    images_of(translator, node)->own = image;
    if (log) map_put(translator->ctx->arena, &log->images, node, image);
    return image != NULL;
}

// State that starts at zero, and is only ever quantised to one type, is kept in that type.
static void quantise_state(ImageBuilder *translator, Function *function) {
    Context *ctx = translator->ctx;
    int count = function_state_count(function);
    if (count == 0 || dict_get_string(&function->attrs, "initial_state")) return;
    Nodes results = function_outputs(ctx, function);
    for (int i = 1; i <= count; i++) {
        Node *param = function->params.items[function->params.count - i], **next = &results.items[results.count - i];
        if (param->type->dtype.quant || !param_drop_quantisation(ctx, param)) continue;
        if (node_is(*next, "astype") && node_operand(*next, 0)->type->dtype.quant) *next = node_operand(*next, 0);
        *next = converted(translator, *next, param->type->dtype);
    }
    function_finish(ctx, function, build_tuple(&translator->builder, results.items, results.count));
    function_remove_dead_nodes(ctx, function);
}

Function *translate(Quantiser *quantiser, TranslationLog *log) {
    Context *ctx = quantiser->ctx;
    const Function *source = quantiser->function;
    Function *function = function_new(ctx, source->name, source->span);
    function->attrs = source->attrs;
    function->is_pure = source->is_pure;
    ImageBuilder translator = {.quantiser = quantiser,
                               .ctx = ctx,
                               .builder = builder_at_end(ctx, function->body),
                               .scratch = arena_create(ctx)};
    translator.builder.fold = true;
    vec_each(param, &source->params)
        images_of(&translator, *param)->own =
            function_add_param(ctx, function, (*param)->name, (*param)->type, (*param)->span);
    block_each(node, source->body)
        if (!translate_node(&translator, node, log)) return NULL;
    Node *result = plain_image(&translator, block_result(source->body));
    if (!result) return NULL;
    function_finish(ctx, function, result);
    function_remove_dead_nodes(ctx, function);
    quantise_state(&translator, function);
    arena_destroy(translator.scratch);
    return function;
}
