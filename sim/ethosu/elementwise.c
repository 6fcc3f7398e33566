// The ten elementwise operations.
#include <inttypes.h>

#include "sim/ethosu/arithmetic.h"
#include "sim/ethosu/kernels.h"

// The channels of one pixel of an operand. The step is 0 where one value serves them all.
typedef struct Lanes {
    const int32_t *values;
    int step;
} Lanes;

typedef struct Pixel {
    Lanes a, b;
    int32_t *results;
    int depth;
} Pixel;

// Sets each result of a pixel to `expression`, of the operands `a` and `b`.
#define EACH_CHANNEL(pixel, expression)                                                                                \
    for (int c = 0; c < (pixel).depth; c++) {                                                                          \
        int64_t a = (pixel).a.values[c * (pixel).a.step], b = (pixel).b.values[c * (pixel).b.step];                    \
        (void)b;                                                                                                       \
        (pixel).results[c] = saturate(expression);                                                                     \
    }

static void add_scaled(const Operation *kernel, Scale scale, Pixel pixel) {
    int64_t sign = kernel->work.mode == ETHOSU_EW_SUB ? -1 : 1;
    // The operand that OPA_SCALE applies to first gains these bits, and the other is brought to half that.
    int headroom = kernel->operands[ETHOSU_IFM].element_bytes == 1 ? 20 : 15;
    int64_t unit = (int64_t)1 << headroom, scale_a = kernel->scale_a.multiplier, scale_b = kernel->scale_b;
    Scale inner = kernel->scale_a;
    inner.shift += headroom;
    if (kernel->work.operand_mode == ETHOSU_SCALE_BOTH) {
        EACH_CHANNEL(pixel, apply_scale(a * scale_a + sign * b * scale_b, scale))
    } else if (kernel->work.operand_mode == ETHOSU_SCALE_A) {
        EACH_CHANNEL(pixel, apply_scale(apply_scale(a * unit, inner) + sign * b * (unit / 2), scale))
    } else {
        EACH_CHANNEL(pixel, apply_scale(a * (unit / 2) + sign * apply_scale(b * unit, inner), scale))
    }
}

static bool check_shifts(const Operation *kernel, Pixel pixel) {
    bool is_left = kernel->work.mode == ETHOSU_EW_SHL;
    for (int c = 0; c < pixel.depth; c++) {
        int64_t a = pixel.a.values[c * pixel.a.step], b = pixel.b.values[c * pixel.b.step];
        if (b < 0 || b > (is_left ? 31 : 63)) return fault(&kernel->site, "cannot shift by %" PRId64, b);
        if (is_left && a * ((int64_t)1 << b) != saturate(a * ((int64_t)1 << b)))
            return fault(&kernel->site, "overflow: %" PRId64 " shifted left by %" PRId64 " does not fit 32 bits", a, b);
    }
    return true;
}

static bool compute_pixel(const Operation *kernel, Pixel pixel) {
    EthosuElementwiseMode mode = kernel->work.mode;
    Scale scale = kernel->scale;
    if (kernel->operands[ETHOSU_IFM].element_bytes == 4 && mode <= ETHOSU_EW_SUB) scale.multiplier = 1;
    if (mode >= ETHOSU_EW_SHR && !check_shifts(kernel, pixel)) return false;
    switch (mode) {
    case ETHOSU_EW_MUL: EACH_CHANNEL(pixel, apply_scale(a * b, scale)) break;
    case ETHOSU_EW_ADD:
    case ETHOSU_EW_SUB: add_scaled(kernel, scale, pixel); break;
    case ETHOSU_EW_MIN: EACH_CHANNEL(pixel, MIN(a, b)) break;
    case ETHOSU_EW_MAX: EACH_CHANNEL(pixel, MAX(a, b)) break;
    case ETHOSU_EW_LRELU: EACH_CHANNEL(pixel, a < 0 ? apply_scale(a, scale) : a) break;
    case ETHOSU_EW_ABS: EACH_CHANNEL(pixel, apply_scale(a < 0 ? -a : a, scale)) break;
    case ETHOSU_EW_CLZ: EACH_CHANNEL(pixel, 32 - bit_length((uint32_t)a)) break;
    case ETHOSU_EW_SHR: EACH_CHANNEL(pixel, apply_scale(a, (Scale){1, (int)b, scale.rounding})) break;
    case ETHOSU_EW_SHL: EACH_CHANNEL(pixel, a * ((int64_t)1 << b)) break;
    }
    return true;
}

static Lanes lanes_at(const Plane *plane, int y, int x) {
    EthosuExtent extent = plane->extent;
    return (Lanes){plane_pixel(plane, extent.height > 1 ? y : plane->top, extent.width > 1 ? x : 0), extent.depth > 1};
}

bool elementwise(const Operation *kernel, const Plane *ifm, const Plane *ifm2, const Plane *ofm) {
    bool swapped = kernel->work.broadcast & ETHOSU_BROADCAST_SWAP;
    const Plane *a = swapped ? ifm2 : ifm, *b = swapped ? ifm : ifm2;
    for (int y = ofm->top; y < ofm->top + ofm->extent.height; y++) {
        for (int x = 0; x < ofm->extent.width; x++) {
            Pixel pixel = {lanes_at(a, y, x), lanes_at(b, y, x), plane_pixel(ofm, y, x), ofm->extent.depth};
            if (!compute_pixel(kernel, pixel)) return false;
        }
    }
    return true;
}
