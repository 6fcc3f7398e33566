// The numbers and tables that a lowering needs to be TFLite's to the bit.
#include <math.h>

#include "sema/eval/builtins/builtin.h"
#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"
#include "sema/ops/quantised/table_sizes.h"

enum { SEGMENT_LENGTH = 1 << INT16_SEGMENT_BITS };

static const Tensor *constant_argument(const BuiltinCall *call, int index) {
    return call->args[index].kind == VALUE_NODE ? node_constant(call->args[index].node) : NULL;
}

// Writes (multiplier, shift). False if the factor has no such form.
static bool fixed_factor(double real, int64_t bits, int64_t pair[2]) {
    if (!(real >= 0 && real < ldexp(1, (int)bits - 2))) return false;
    Multiplier nearest = multiplier_of(real);
    pair[0] = nearest.mantissa;
    pair[1] = 31 - nearest.exponent;
    if (bits == 16) pair[0] = MIN((pair[0] + (1 << 15)) >> 16, INT16_MAX), pair[1] -= 16;
    return true;
}

static Value multiplier(BuiltinCall *call) {
    const Tensor *factors = constant_argument(call, 0);
    int64_t bits = call->args[1].integer;
    if (factors ? factors->shape.rank != 1 : !value_is_number(call->args[0]))
        return builtin_expected(call, 0, "a number, or a constant with one for each channel");
    if (bits != 16 && bits != 32) return builtin_expected(call, 1, "16 or 32");

    int64_t count = factors ? tensor_count(factors) : 1;
    Tensor *rows = tensor_new(call->ctx->arena, PLAIN(SCALAR_INT64), &(Shape){.rank = 2, .dims = {count, 2}});
    for (int64_t i = 0; i < count; i++) {
        double real = factors ? tensor_real(factors, i) : value_to_double(call->args[0]);
        if (!fixed_factor(real, bits, (int64_t *)rows->data + 2 * i))
            return eval_refuse(call->eval, call->span, "a multiplier of %d bits cannot hold the factor %g", (int)bits,
                               real);
    }
    return factors ? eval_constant(call->eval, rows, call->span) : value_ints(call->eval->arena, rows->data, 2);
}

static Value softmax_table(BuiltinCall *call) {
    double scale = value_to_double(call->args[0]);
    if (!(scale > 0 && isfinite(scale)))
        return eval_refuse(call->eval, call->span, "a softmax table needs a positive scale, not %g", scale);
    Tensor *table =
        tensor_new(call->ctx->arena, PLAIN(SCALAR_INT32), &(Shape){.rank = 1, .dims = {BYTE_TABLE_ENTRIES}});
    softmax_exp_table(scale, table->data);
    return eval_constant(call->eval, table, call->span);
}

static Tensor *new_int16_table(const BuiltinCall *call, DType dtype) {
    return tensor_new(call->ctx->arena, dtype, &(Shape){.rank = 2, .dims = {INT16_TABLE_SEGMENTS, 2}});
}

static Value softmax_tables_int16(BuiltinCall *call) {
    int16_t points[2][INT16_TABLE_SIZE];
    int16_softmax_tables(points[0], points[1]);
    Value tables[2];
    for (int i = 0; i < 2; i++) {
        Tensor *table = new_int16_table(call, PLAIN(SCALAR_INT16));
        for (int segment = 0; segment < INT16_TABLE_SEGMENTS; segment++) {
            tensor_set_int(table, 2 * segment, points[i][segment]);
            tensor_set_int(table, 2 * segment + 1, points[i][segment + 1] - points[i][segment]);
        }
        tables[i] = eval_constant(call->eval, table, call->span);
    }
    return value_tuple(call->eval->arena, tables, 2);
}

// Each value of a segment bounds its slope from both sides. False if no slope is left.
static bool fit_slope(const int16_t *values, int16_t *slope) {
    int64_t least = INT16_MIN, greatest = INT16_MAX;
    for (int offset = 1; offset < SEGMENT_LENGTH; offset++) {
        int64_t rise = (int64_t)(values[offset] - values[0]) * SEGMENT_LENGTH - SEGMENT_LENGTH / 2;
        least = MAX(least, -floor_div(-rise, offset));
        greatest = MIN(greatest, floor_div(rise + SEGMENT_LENGTH - 1, offset));
    }
    *slope = (int16_t)least;
    return least <= greatest;
}

static Value fit_int16_table(BuiltinCall *call) {
    const Tensor *results = constant_argument(call, 0);
    if (!results || results->dtype.storage != SCALAR_INT16 || dtype_per_channel(results->dtype) ||
        tensor_count(results) != INT16_TABLE_SEGMENTS * SEGMENT_LENGTH)
        return builtin_expected(call, 0, "an int16 constant of 65536 elements");
    Tensor *table = new_int16_table(call, results->dtype);
    int16_t *row = table->data;
    for (int segment = 0; segment < INT16_TABLE_SEGMENTS; segment++, row += 2) {
        const int16_t *values = (const int16_t *)results->data + segment * SEGMENT_LENGTH;
        row[0] = values[0];
        if (!fit_slope(values, &row[1])) return NONE_VALUE;
    }
    return eval_constant(call->eval, table, call->span);
}

static bool has_nonzero(const Tensor *tensor, int axis, int64_t index) {
    int64_t run = shape_product(&tensor->shape, axis + 1, tensor->shape.rank), count = tensor_count(tensor);
    for (int64_t start = index * run; start < count; start += run * tensor->shape.dims[axis])
        for (int64_t i = start; i < start + run; i++)
            if (tensor_real(tensor, i) != 0) return true;
    return false;
}

static Value zero_slices(BuiltinCall *call) {
    const Tensor *tensor = constant_argument(call, 0);
    int64_t axis = call->args[1].integer;
    if (!tensor) return builtin_expected(call, 0, "a constant");
    if (axis < 0 || axis >= tensor->shape.rank) return builtin_expected(call, 1, "an axis of the constant");
    Value indices = value_new_list(call->eval->arena);
    for (int64_t index = 0; index < tensor->shape.dims[axis]; index++)
        if (!has_nonzero(tensor, (int)axis, index)) vec_push(call->eval->arena, indices.list, value_int(index));
    return indices;
}

const Builtin fixed_point_builtins[] = {
    {"R.multiplier", "factor, bits: int = 32",
     "A real factor as TFLite's (multiplier, shift). A constant of factors gives a constant with a row for each.",
     multiplier},
    {"R.softmax_table", "scale: float",
     "The 256 exponentials of TFLite's 8-bit softmax, as int32 with 31 fraction bits; the last is of 0.",
     softmax_table},
    {"R.int16_softmax_tables", "", "The tables of TFLite's int16 softmax: the exponential and the reciprocal.",
     softmax_tables_int16},
    {"R.int16_table", "results",
     "The 512 straight segments that give exactly these results for the 65536 int16 values, or None if none do.",
     fit_int16_table},
    {"R.zero_slices", "constant, axis: int", "The indices along `axis` at which a constant holds only real zeros.",
     zero_slices},
    {0},
};
