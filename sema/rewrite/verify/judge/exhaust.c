#include "sema/rewrite/verify/judge/exhaust.h"

#include "sema/ir/transform.h"
#include "sema/rewrite/verify/draw/fill.h"

// A sample of this size takes about a millisecond, and meets a mistake in one value of a thousand several times.
enum { SAMPLED_COMBINATIONS = 1 << 13 };

static int bits_of(const Node *param) {
    Scalar storage = param->type->dtype.storage;
    return storage == SCALAR_BOOL ? 1 : scalar_bits(storage);
}

static bool has_only_single_constants(const Function *function) {
    block_each(node, function->body) {
        for (int i = 0; i < node->operand_count; i++) {
            const Tensor *constant = node_constant(node_operand(node, i));
            if (constant && (tensor_count(constant) != 1 || dtype_per_channel(constant->dtype))) return false;
        }
    }
    return !node_constant(block_result(function->body));
}

// How many bits the inputs of one element have, or 0 if the sides cannot be run on vectors.
static int count_input_bits(const Sides *sides) {
    const Function *pattern = sides->pattern.function;
    if (!sides->pattern.is_elementwise || !sides->replacement.is_elementwise || !has_only_single_constants(pattern) ||
        !has_only_single_constants(sides->replacement.function))
        return 0;
    int bits = 0;
    vec_each(param, &pattern->params) {
        const Type *type = (*param)->type;
        if (type->kind != TYPE_TENSOR || !type_is_static(type) || dtype_per_channel(type->dtype)) return 0;
        bits += bits_of(*param);
    }
    return bits;
}

// A copy of an elementwise function whose parameters have `shape`. Its constants become scalars. NULL on an error.
static Function *reshape_function(Context *ctx, const Function *function, const Shape *shape) {
    Function *copy = function_new(ctx, function->name, function->span);
    Builder builder = builder_at_end(ctx, copy->body);
    Map images = {0};
    vec_each(param, &function->params) {
        const Type *type = type_static(ctx, (*param)->type->dtype, shape);
        map_put(ctx->arena, &images, *param, function_add_param(ctx, copy, (*param)->name, type, (*param)->span));
    }
    block_each(node, function->body) {
        for (int i = 0; i < node->operand_count; i++) {
            const Tensor *constant = node_constant(node_operand(node, i));
            if (!constant) continue;
            Tensor *scalar = COPY_ARRAY(ctx->arena, Tensor, constant, 1);
            scalar->shape = (Shape){0};
            map_put(ctx->arena, &images, node_operand(node, i), build_constant(&builder, scalar));
        }
        if (node_is(node, "alias")) map_put(ctx->arena, &images, node, map_get(&images, node_operand(node, 0)));
        else if (!build_copy(&builder, node, &images, NULL)) return NULL;
    }
    function_finish(ctx, copy, map_get(&images, block_result(function->body)));
    return copy;
}

// Element `i` gets `bits` of the bits of `i`, from `shift` upwards.
static void fill_by_counting(Tensor *vector, int shift, int bits) {
    Scalar raw = scalar_bytes(vector->dtype.storage) == 1 ? SCALAR_UINT8 : SCALAR_UINT16;
    for (int64_t i = 0; i < vector->shape.dims[0]; i++)
        scalar_store_int(raw, vector->data, i, i >> shift & ((1 << bits) - 1));
}

static uint64_t hash_function(Context *ctx, Arena *arena, const Function *function) {
    Node *result = block_result(function->body);
    Excerpt whole = excerpt_behind(arena, &(Nodes){.items = &result, .count = 1}, INT32_MAX);
    return excerpt_hash(ctx, arena, &whole);
}

bool exhaustion_prepare(Context *ctx, Arena *arena, const Sides *sides, Exhaustion *exhaustion) {
    int bits = count_input_bits(sides);
    if (!bits) return false;
    bool is_complete = bits <= MOST_EXHAUSTED_BITS;
    Shape shape = {.rank = 1, .dims = {is_complete ? 1 << bits : SAMPLED_COMBINATIONS}};
    int mark = diagnostics_mark(ctx);
    Function *pattern = reshape_function(ctx, sides->pattern.function, &shape);
    Function *replacement = reshape_function(ctx, sides->replacement.function, &shape);
    bool can_unfold = sides->unfolded.is_elementwise && has_only_single_constants(sides->unfolded.function);
    Function *unfolded = can_unfold ? reshape_function(ctx, sides->unfolded.function, &shape) : NULL;
    diagnostics_retract(ctx, mark);
    if (!pattern || !replacement || !type_equal(pattern->type, replacement->type)) return false;
    *exhaustion = (Exhaustion){
        .sides = {.pattern = side_of_function(pattern),
                  .replacement = side_of_function(replacement),
                  .unfolded = side_of_function(unfolded ? unfolded : replacement)},
        .count = shape.dims[0],
        .is_complete = is_complete,
        .hash = hash_mix(hash_function(ctx, arena, pattern) * 3, hash_function(ctx, arena, replacement)),
    };
    return true;
}

Judgement exhaustion_run(Context *ctx, Arena *arena, const Exhaustion *exhaustion, const Literals *literals,
                         Leniency leniency, const Value **inputs) {
    const Nodes *params = &exhaustion->sides.pattern.function->params;
    Shape shape = {.rank = 1, .dims = {exhaustion->count}};
    Value *vectors = NEW_ARRAY(arena, Value, params->count);
    Fill fill = {.filling = FILL_VARIOUS, .scale = 1, .literals = literals};
    Random random = {exhaustion->seed};
    for (int i = 0, shift = 0; i < params->count; shift += bits_of(params->items[i++])) {
        Tensor *vector = tensor_new(arena, params->items[i]->type->dtype, &shape);
        if (exhaustion->is_complete) fill_by_counting(vector, shift, bits_of(params->items[i]));
        else fill_tensor(vector, &fill, &random);
        vectors[i] = value_tensor(vector);
    }
    *inputs = vectors;
    leniency.is_typical = false;
    return compare_sides(ctx, &exhaustion->sides, vectors, leniency);
}

Value *exhaustion_spread(Arena *arena, const Sides *sides, const Value *vectors, int64_t element) {
    const Nodes *params = &sides->pattern.function->params;
    Value *inputs = NEW_ARRAY(arena, Value, params->count);
    for (int i = 0; i < params->count; i++) {
        Shape shape = type_to_shape(params->items[i]->type);
        Tensor *tensor = tensor_new(arena, vectors[i].tensor->dtype, &shape);
        for (int64_t j = tensor_count(tensor); j-- > 0;) tensor_set(tensor, j, tensor_get(vectors[i].tensor, element));
        inputs[i] = value_tensor(tensor);
    }
    return inputs;
}
