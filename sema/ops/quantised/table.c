// Functions of int16, as tables of straight segments.
#include <math.h>

#include "sema/ops/quantised/fixed_point.h"
#include "sema/ops/quantised/kernels.h"

// The real numbers that a table's inputs and outputs run over, and the precision that each step is rounded to.
typedef struct TableRange {
    double first, last, least, most;
    Scalar precision;
} TableRange;

static double rounded(const TableRange *extent, double value) {
    return extent->precision == SCALAR_FLOAT32 ? (float)value : value;
}

static double height_at(const TableRange *extent, double (*function)(double), double point) {
    double height = rounded(extent, function(rounded(extent, point)));
    // TFLite guards the poles of log and rsqrt, but lets an exponential overflow.
    if (!isfinite(height) && point <= 0) height = isnan(height) ? 0 : height > 0 ? extent->most : extent->least;
    return rounded(extent, height * rounded(extent, 65536 / rounded(extent, extent->most - extent->least)));
}

static void tabulate(const TableRange *extent, double (*function)(double), int32_t zero_point, int16_t *table) {
    enum { SEGMENTS = INT16_TABLE_SIZE - 1 };
    double step = rounded(extent, extent->last - extent->first) / SEGMENTS;
    for (int i = 0; i <= SEGMENTS; i++) {
        double start = i == SEGMENTS ? extent->last : rounded(extent, extent->first + rounded(extent, i * step));
        double height = round(height_at(extent, function, start));
        if (i < SEGMENTS) {
            // A point moves by half the error in the middle of its segment.
            double next = height_at(extent, function, extent->first + rounded(extent, (i + 1) * step));
            double middle = round(height_at(extent, function, start + step / 2));
            height -= round((round(rounded(extent, next + height) / 2) - middle) / 2);
        }
        table[i] = (int16_t)saturate(whole_steps(height) + zero_point, SCALAR_INT16);
    }
}

static float real_at(DType dtype, int32_t stored) {
    return dtype_scale(dtype, 0) * (float)(stored - dtype_zero_point(dtype, 0));
}

void int16_table(double (*function)(double), DType from, DType to, int16_t table[INT16_TABLE_SIZE]) {
    TableRange extent = {real_at(from, INT16_MIN), real_at(from, INT16_MAX), real_at(to, INT16_MIN),
                         real_at(to, INT16_MAX), SCALAR_FLOAT32};
    tabulate(&extent, function, dtype_zero_point(to, 0), table);
}

static double reciprocal_of_one_plus(double x) {
    return 1 / (1 + x);
}

void int16_softmax_tables(int16_t powers[INT16_TABLE_SIZE], int16_t reciprocals[INT16_TABLE_SIZE]) {
    tabulate(&(TableRange){-10, 0, -1, 1, SCALAR_FLOAT64}, exp, 0, powers);
    tabulate(&(TableRange){0, 1, -1, 1, SCALAR_FLOAT64}, reciprocal_of_one_plus, 0, reciprocals);
}

int32_t int16_table_at(const int16_t table[INT16_TABLE_SIZE], int64_t x) {
    const int16_t *segment = table + 256 + (x >> 7);
    int16_t slope = (int16_t)(segment[1] - segment[0]);
    return (int16_t)(segment[0] + ((slope * (x & 127) + 64) >> 7));
}
