// The kernels of a U85 that do not use the MAC array: elementwise operations and resizes.
#include <inttypes.h>

#include "codegen/ethosu/sim/arithmetic.h"
#include "codegen/ethosu/sim/u85/u85.h"

// One row of each operand, scaled. The results take the place of the first.
typedef struct OperandRows {
    int64_t *a;
    const int64_t *b;
    int64_t count;
} OperandRows;

// Sets each result of a row to `expression`, of `a[i]` and `b[i]`.
#define EACH_RESULT(expression)                                                                                        \
    for (int64_t i = 0; i < rows.count; i++) a[i] = (expression)

static bool check_second_operand(const Operation *kernel, OperandRows rows) {
    int mode = kernel->work.mode;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t b = rows.b[i];
        if (mode == ETHOSU_EW_DIV && b == 0) return fault(&kernel->site, "divides by zero");
        if (mode != ETHOSU_EW_DIV && (b < 0 || b > (mode == ETHOSU_EW_SHR ? 63 : 31)))
            return fault(&kernel->site, "cannot shift by %" PRId64, b);
    }
    return true;
}

// A comparison gives -1 for true.
VECTORISED static void combine(const Operation *kernel, OperandRows rows) {
    int64_t *restrict a = rows.a;
    const int64_t *restrict b = rows.b;
    switch ((EthosuElementwiseMode)kernel->work.mode) {
    case ETHOSU_EW_MUL: EACH_RESULT(a[i] * b[i]); break;
    case ETHOSU_EW_ADD: EACH_RESULT(a[i] + b[i]); break;
    case ETHOSU_EW_SUB: EACH_RESULT(a[i] - b[i]); break;
    case ETHOSU_EW_MIN: EACH_RESULT(MIN(a[i], b[i])); break;
    case ETHOSU_EW_MAX: EACH_RESULT(MAX(a[i], b[i])); break;
    // Here both rows hold the one operand, by its two scales, and no scale changes a sign.
    case ETHOSU_EW_LRELU: EACH_RESULT(MAX(a[i], 0) + MIN(b[i], 0)); break;
    case ETHOSU_EW_ABS: EACH_RESULT(a[i] < 0 ? -a[i] : a[i]); break;
    case ETHOSU_EW_CLZ: EACH_RESULT(32 - bit_length((uint32_t)a[i])); break;
    case ETHOSU_EW_SHR:
        EACH_RESULT(apply_scale(a[i], (Scale){.multiplier = 1,
                                              .shift = (int)b[i],
                                              .rounding = kernel->scale.rounding,
                                              .double_shift = kernel->scale.double_shift}));
        break;
    case ETHOSU_EW_SHL: EACH_RESULT(a[i] * ((int64_t)1 << b[i])); break;
    case ETHOSU_EW_LSR: EACH_RESULT((int32_t)((uint32_t)a[i] >> b[i])); break;
    case ETHOSU_EW_DIV: EACH_RESULT(a[i] / b[i]); break;
    case ETHOSU_EW_EQ: EACH_RESULT(-(a[i] == b[i])); break;
    case ETHOSU_EW_NE: EACH_RESULT(-(a[i] != b[i])); break;
    case ETHOSU_EW_GE: EACH_RESULT(-(a[i] >= b[i])); break;
    case ETHOSU_EW_GT: EACH_RESULT(-(a[i] > b[i])); break;
    case ETHOSU_EW_AND: EACH_RESULT(a[i] & b[i]); break;
    case ETHOSU_EW_OR: EACH_RESULT(a[i] | b[i]); break;
    case ETHOSU_EW_XOR: EACH_RESULT(a[i] ^ b[i]); break;
    case ETHOSU_EW_NOT: EACH_RESULT(~a[i]); break;
    case ETHOSU_EW_AND_NOT: EACH_RESULT(a[i] & ~b[i]); break;
    }
}

VECTORISED static void scale_operand(const int32_t *values, int64_t count, Scale scale, int64_t *scaled) {
    for (int64_t i = 0; i < count; i++) scaled[i] = values[i];
    scale_all(scaled, count, scale);
}

bool u85_elementwise(const Operation *kernel, const Plane inputs[2], const Plane *ofm, int64_t *results,
                     Arena *scratch) {
    int mode = kernel->work.mode;
    int64_t count = (int64_t)ofm->extent.width * ofm->extent.depth, *second = NEW_ARRAY(scratch, int64_t, count);
    int32_t *spares[2] = {NEW_ARRAY(scratch, int32_t, count), NEW_ARRAY(scratch, int32_t, count)};
    Scale scale = kernel->scale;
    if (mode == ETHOSU_EW_MUL && kernel->operands[ETHOSU_IFM].element_bytes == 4) scale.multiplier = 1;
    for (int y = ofm->top; y < ofm->top + ofm->extent.height; y++, results += count) {
        const int32_t *a = plane_broadcast_row(&inputs[0], ofm, y, spares[0]);
        const int32_t *b = ethosu_is_unary(mode) ? a : plane_broadcast_row(&inputs[1], ofm, y, spares[1]);
        scale_operand(a, count, kernel->operand_scales[0], results);
        scale_operand(b, count, kernel->operand_scales[1], second);
        OperandRows rows = {.a = results, .b = second, .count = count};
        if (mode >= ETHOSU_EW_SHR && mode <= ETHOSU_EW_DIV && !check_second_operand(kernel, rows)) return false;
        combine(kernel, rows);
        scale_all(results, count, scale);
    }
    return true;
}

// Resizing

// The two inputs that an output lies between along one axis, and the weight of each.
typedef struct Neighbours {
    int64_t places[2], weights[2];
} Neighbours;

static Neighbours neighbours_of(const EthosuSampling *sampling, bool is_nearest, int64_t output) {
    int64_t position = output * sampling->step + sampling->offset;
    int64_t near = floor_div(position, sampling->unit), fraction = position - near * sampling->unit;
    int64_t far_weight = is_nearest ? 2 * fraction >= sampling->unit : fraction;
    return (Neighbours){
        .places = {clamp(near, 0, sampling->length - 1), clamp(near + 1, 0, sampling->length - 1)},
        .weights = {(is_nearest ? 1 : sampling->unit) - far_weight, far_weight},
    };
}

void u85_resize(const Operation *kernel, const Plane *ifm, const Plane *ofm, int64_t *results) {
    const EthosuWork *work = &kernel->work;
    bool is_nearest = work->mode == ETHOSU_RESIZE_NEAREST;
    int depth = ofm->extent.depth;
    int64_t *pixel = memset(results, 0, (size_t)extent_count(ofm->extent) * sizeof *results);
    for (int y = ofm->top; y < ofm->top + ofm->extent.height; y++) {
        Neighbours rows = neighbours_of(&work->sampling_y, is_nearest, y);
        for (int x = 0; x < ofm->extent.width; x++, pixel += depth) {
            Neighbours columns = neighbours_of(&work->sampling_x, is_nearest, x);
            for (int corner = 0; corner < 4; corner++) {
                const int32_t *values = plane_pixel(ifm, rows.places[corner / 2], columns.places[corner % 2]);
                int64_t weight = rows.weights[corner / 2] * columns.weights[corner % 2] << 16;
                for (int c = 0; weight && c < depth; c++) pixel[c] += weight * values[c];
            }
        }
    }
    scale_all(results, extent_count(ofm->extent), kernel->scale);
}
