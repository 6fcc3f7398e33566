// The ten elementwise operations. Each works on a whole row at once, in loops simple enough to become vector code.
#include <inttypes.h>

#include "codegen/ethosu/sim/arithmetic.h"
#include "codegen/ethosu/sim/u55/u55.h"

typedef struct Row {
    const int32_t *a, *b;
    int64_t *wide; // the results, before they are saturated
    int64_t count;
} Row;

// Sets each result of a row to `expression`, of `a[i]`, `b[i]` and the result so far.
#define EACH_RESULT(row, expression)                                                                                   \
    for (int64_t i = 0; i < (row).count; i++) (row).wide[i] = (expression)

VECTORISED static void add_scaled(const Operation *kernel, Row row) {
    int32_t sign = kernel->work.mode == ETHOSU_EW_SUB ? -1 : 1;
    if (kernel->work.operand_mode == ETHOSU_SCALE_BOTH) {
        int32_t scale_a = (int32_t)kernel->scale_a.multiplier, scale_b = sign * (int32_t)kernel->scale_b;
        EACH_RESULT(row, (int64_t)row.a[i] * scale_a + (int64_t)row.b[i] * scale_b);
        return;
    }
    // The operand that OPA_SCALE applies to first gains these bits, and the other is brought to half that.
    int headroom = kernel->operands[ETHOSU_IFM].element_bytes == 1 ? 20 : 15;
    int32_t unit = 1 << headroom;
    bool scales_a = kernel->work.operand_mode == ETHOSU_SCALE_A;
    const int32_t *scaled = scales_a ? row.a : row.b;
    Scale inner = kernel->scale_a;
    inner.shift += headroom;
    EACH_RESULT(row, (int64_t)scaled[i] * unit);
    scale_all(row.wide, row.count, inner);
    if (scales_a) EACH_RESULT(row, row.wide[i] + (int64_t)row.b[i] * (sign * unit / 2));
    else EACH_RESULT(row, (int64_t)row.a[i] * (unit / 2) + sign * row.wide[i]);
}

static bool check_shifts(const Operation *kernel, Row row) {
    bool is_left = kernel->work.mode == ETHOSU_EW_SHL;
    for (int64_t i = 0; i < row.count; i++) {
        int64_t a = row.a[i], b = row.b[i];
        if (b < 0 || b > (is_left ? 31 : 63)) return fault(&kernel->site, "cannot shift by %" PRId64, b);
        if (is_left && a * ((int64_t)1 << b) != saturate(a * ((int64_t)1 << b)))
            return fault(&kernel->site, "overflow: %" PRId64 " shifted left by %" PRId64 " does not fit 32 bits", a, b);
    }
    return true;
}

VECTORISED static void compute_row(const Operation *kernel, Row row) {
    EthosuElementwiseMode mode = kernel->work.mode;
    Scale scale = kernel->scale;
    if (kernel->operands[ETHOSU_IFM].element_bytes == 4 && mode <= ETHOSU_EW_SUB) scale.multiplier = 1;
    const int32_t *a = row.a, *b = row.b;
    switch (mode) {
    case ETHOSU_EW_MUL: EACH_RESULT(row, (int64_t)a[i] * b[i]); break;
    case ETHOSU_EW_ADD:
    case ETHOSU_EW_SUB: add_scaled(kernel, row); break;
    case ETHOSU_EW_ABS: EACH_RESULT(row, a[i] < 0 ? -(int64_t)a[i] : a[i]); break;
    // The others are not scaled as a whole.
    case ETHOSU_EW_MIN: EACH_RESULT(row, MIN(a[i], b[i])); return;
    case ETHOSU_EW_MAX: EACH_RESULT(row, MAX(a[i], b[i])); return;
    case ETHOSU_EW_LRELU: EACH_RESULT(row, a[i] < 0 ? apply_scale(a[i], scale) : a[i]); return;
    case ETHOSU_EW_CLZ: EACH_RESULT(row, 32 - bit_length((uint32_t)a[i])); return;
    case ETHOSU_EW_SHR: EACH_RESULT(row, apply_scale(a[i], (Scale){1, b[i], scale.rounding})); return;
    default: EACH_RESULT(row, a[i] * ((int64_t)1 << b[i])); return; // SHL
    }
    scale_all(row.wide, row.count, scale);
}

bool u55_elementwise(const Operation *kernel, const Plane *ifm, const Plane *ifm2, const Plane *ofm, Arena *scratch) {
    bool is_swapped = kernel->work.swaps_operands;
    int64_t count = (int64_t)ofm->extent.width * ofm->extent.depth, *wide = NEW_ARRAY(scratch, int64_t, count);
    int32_t *spare = NEW_ARRAY(scratch, int32_t, count);
    for (int y = ofm->top; y < ofm->top + ofm->extent.height; y++) {
        const int32_t *first = plane_pixel(ifm, y, 0), *second = plane_broadcast_row(ifm2, ofm, y, spare);
        Row row = {is_swapped ? second : first, is_swapped ? first : second, wide, count};
        if (kernel->work.mode >= ETHOSU_EW_SHR && !check_shifts(kernel, row)) return false;
        compute_row(kernel, row);
        saturate_all(wide, count, plane_pixel(ofm, y, 0));
    }
    return true;
}
