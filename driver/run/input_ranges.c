// The search goes from the parameter to each conversion that it reaches, and carries that conversion's range back
// through the operators on the way. Arithmetic with a constant, such as a model's own normalisation of its pixels, is
// undone exactly. Any other operator is taken to leave magnitudes about as they are.
#include "driver/run/input_ranges.h"

#include <math.h>

#include "sema/ops/op.h"

// A model without conversions would otherwise be walked along every one of its paths.
enum { MOST_VISITS = 256, MOST_DEPTH = 16 };

typedef struct RangeSearch {
    Arena *arena;
    int visits;
    InputRanges found;
} RangeSearch;

static const InputRange EMPTY_RANGE = {.low = INFINITY, .high = -INFINITY, .is_sharp = true};

static void include(InputRange *range, double value) {
    range->low = fmin(range->low, value);
    range->high = fmax(range->high, value);
}

InputRange quantised_range(DType dtype) {
    InputRange range = EMPTY_RANGE;
    for (int channel = 0; channel < dtype.quant->count; channel++) {
        double scale = dtype_scale(dtype, channel), zero_point = dtype_zero_point(dtype, channel);
        include(&range, scale * ((double)scalar_min(dtype.storage) - zero_point));
        include(&range, scale * ((double)scalar_max(dtype.storage) - zero_point));
    }
    return range;
}

// Gives the range of `R.quantize`, whose scales and zero points are operands.
static InputRange affine_range(const Node *node) {
    const Tensor *scales = arg_tensor(&node->call, "scale"), *zero_points = arg_tensor(&node->call, "zero_point");
    Scalar storage = node->type->dtype.storage;
    InputRange range = EMPTY_RANGE;
    if (!scales || !zero_points || !tensor_count(zero_points) || !scalar_is_int(storage)) return range;
    for (int64_t i = 0; i < tensor_count(scales); i++) {
        double scale = tensor_get(scales, i), zero_point = tensor_get(zero_points, i % tensor_count(zero_points));
        include(&range, scale * ((double)scalar_min(storage) - zero_point));
        include(&range, scale * ((double)scalar_max(storage) - zero_point));
    }
    return range;
}

static InputRange index_range(const Node *take) {
    const Type *table = arg_type(&take->call, "x");
    if (!type_is_static(table)) return EMPTY_RANGE;
    Shape shape = type_to_shape(table);
    int64_t length = arg_given(&take->call, "axis") ? shape.dims[floor_mod(arg_int(&take->call, "axis"), shape.rank)]
                                                    : shape_count(&shape);
    return (InputRange){.low = 0, .high = (double)(length - 1)};
}

// Gives the values of operand `index` for which the node's result lies in `result`.
static InputRange range_before(const Node *node, int index, InputRange result) {
    if (node_has_trait(node, OP_VIEW) || node_is(node, "astype")) return result;
    bool adds = node_is(node, "add"), subtracts = node_is(node, "subtract"), multiplies = node_is(node, "multiply");
    bool divides = node_is(node, "divide") && index == 0;
    const Tensor *constant =
        adds || subtracts || multiplies || divides ? node_constant(node_operand(node, 1 - index)) : NULL;
    if (!constant) return (InputRange){.low = result.low, .high = result.high};

    InputRange range = EMPTY_RANGE;
    range.is_sharp = result.is_sharp;
    for (int64_t i = 0; i < 2 * tensor_count(constant); i++) {
        double other = tensor_real(constant, i / 2), end = i % 2 ? result.high : result.low, value;
        if (adds) value = end - other;
        else if (subtracts) value = index == 0 ? end + other : other - end;
        else value = multiplies ? end / other : end * other;
        if (isfinite(value)) include(&range, value);
    }
    return range;
}

// Adds the ranges of `node` to the end of `search->found`.
static void search_users(RangeSearch *search, const Node *node, int depth) {
    use_each(use, node) {
        const Node *user = use->user;
        if (user->kind != NODE_CALL || user->type->kind != TYPE_TENSOR || ++search->visits > MOST_VISITS) continue;
        int first = search->found.count, index = (int)(use - user->operands);
        if (node_is(user, "take") && index == 1) {
            vec_push(search->arena, &search->found, index_range(user));
        } else if (node_is(user, "quantize")) {
            if (index == 0) vec_push(search->arena, &search->found, affine_range(user));
        } else if (user->type->dtype.quant) {
            if (node_is(user, "astype")) vec_push(search->arena, &search->found, quantised_range(user->type->dtype));
        } else if (depth < MOST_DEPTH && !node_is(user, "dequantize")) {
            search_users(search, user, depth + 1);
            for (int i = first; i < search->found.count; i++) {
                InputRange *range = &search->found.items[i];
                if (range->low <= range->high) *range = range_before(user, index, *range);
            }
        }
    }
}

InputRanges find_input_ranges(Arena *arena, const Node *param) {
    RangeSearch search = {.arena = arena};
    InputRanges ranges = {0};
    if (param->type->kind != TYPE_TENSOR || param->type->dtype.quant) return ranges;
    search_users(&search, param, 0);
    vec_each(range, &search.found)
        if (range->low <= range->high) vec_push(arena, &ranges, *range);
    return ranges;
}
