// The operations of an Ethos-U as operators of the language, `R.ethosu.*`, and their arguments as C data.
//
// They read a type's zero point and ignore its scale. A call past the hardware's limits is still well typed:
// the limits are those of the target's offload table.
#pragma once

#include "sema/ops/op.h"

typedef enum NativeKind {
    NATIVE_CONV,      // x is NHWC and w is OHWI
    NATIVE_DEPTHWISE, // w is 1HWC
    NATIVE_MATMUL,    // a is (M, K) and b is (N, K). Only the U85 has these three, and those marked below
    NATIVE_RESIZE,    // of NHWC
    NATIVE_GATHER,    // rows of a matrix, by int32 indices. It is a DMA, and has no output stage
    NATIVE_IDENTITY,  // any rank

    // R.ethosu.pool, on NHWC.
    NATIVE_MAX_POOL,
    NATIVE_AVERAGE_POOL, // the window's sum; with any padding, divided by the count of real inputs
    NATIVE_SUM_POOL,     // over the channels, with a window of one pixel
    NATIVE_MIN_POOL,     // U85
    NATIVE_ARGMAX_POOL,  // U85: the place of the first maximum in a window of one row or one column

    // R.ethosu.elementwise, at any rank, in the order of the hardware's modes. Either operand may broadcast.
    NATIVE_MULTIPLY,
    NATIVE_ADD,
    NATIVE_SUBTRACT,
    NATIVE_MIN,
    NATIVE_MAX,
    NATIVE_LEAKY_RELU,
    NATIVE_ABS,
    NATIVE_CLZ,
    NATIVE_SHR,
    NATIVE_SHL,
    // The rest are the U85's. A comparison gives -1 for true.
    NATIVE_DIVIDE,
    NATIVE_EQUAL,
    NATIVE_NOT_EQUAL,
    NATIVE_GREATER_EQUAL,
    NATIVE_GREATER,
    NATIVE_AND,
    NATIVE_OR,
    NATIVE_AND_NOT,
} NativeKind;

// These two are numbered as in the hardware's registers.
typedef enum NativeRounding { NATIVE_ROUND_DOUBLE, NATIVE_ROUND_TRUNCATE, NATIVE_ROUND_NATURAL } NativeRounding;
typedef enum NativeUpscale { NATIVE_UPSCALE_NONE, NATIVE_UPSCALE_NEAREST, NATIVE_UPSCALE_ZEROS } NativeUpscale;

typedef enum NativeFunction { NATIVE_NO_FUNCTION, NATIVE_TABLE, NATIVE_TANH, NATIVE_SIGMOID } NativeFunction;

// R.ethosu.coded_conv2d takes its weights as a feature map that an earlier kernel wrote: a byte for each, which is
// twice its magnitude plus its sign, in the order of a weight stream that has one OFM block. These are that map's axes.
enum { CODES_CORE, CODES_SLICE, CODES_OFM_GROUP, CODES_IFM_GROUP, CODES_OFM, CODES_IFM, CODES_RANK };

// The factor multiplier / 2^shift.
typedef struct NativeScale {
    uint32_t multiplier;
    int shift;
} NativeScale;

// A window along one axis. Upscaling doubles the input's length before it is padded.
typedef struct NativeAxis {
    int64_t taps, stride, dilation;
    int64_t pad_before, pad_after; // the last window need not reach all of `pad_after`, or even of the input
} NativeAxis;

// How a resize samples one axis: output i lies at input (i * step + offset) / unit.
typedef struct NativeSampling {
    int64_t unit, step, offset;
} NativeSampling;

// What ends every operation: scale, add the zero point, clamp, look up. An int32 `dtype` is only scaled.
// The built-in curves come straight after the scaling, since their input is wider than int16.
typedef struct NativeStage {
    NativeScale scale;
    const Tensor *channel_scales; // if not NULL, in place of `scale`: int64, a row (multiplier, shift) to a channel
    NativeRounding rounding;
    DType dtype;        // before the table; the result has the table's element type
    int32_t zero_point; // that of `dtype`, but 0 for a raw pool
    int32_t low, high;  // in stored units
    NativeFunction function;
    // Its bytes are those that the hardware loads: 256 entries of 8 or 32 bits from the least value of `dtype` up,
    // or for int16, 512 rows of base and slope.
    const Tensor *table;
} NativeStage;

enum { NATIVE_UNALIGNED = -1 };

typedef struct NativeCall {
    NativeKind kind;
    Value inputs[2];        // nodes in a graph, and data in a kernel; the second is None, but for an operand or codes
    int32_t zero_points[2]; // of the inputs, but 0 for a raw pool
    const Tensor *weights;  // of a convolution; NULL in a graph unless constant
    const Tensor *bias;     // int32 or int64; NULL for zeros
    NativeAxis y, x;        // one tap where there is no window
    NativeUpscale upscale;
    NativeSampling sampling_y, sampling_x; // of a resize
    bool blends;                           // a resize is bilinear, and not nearest

    // Add and subtract either multiply their operands by `factors`, or scale operand `aligned` by `alignment`
    // and shift the other left.
    int64_t factors[2];
    int aligned;
    NativeScale alignment;

    NativeStage stage;
} NativeCall;

bool op_is_native(const Op *op);
// `call` is in normal form.
NativeCall native_call(const Call *call);

static inline bool native_is_elementwise(NativeKind kind) {
    return kind >= NATIVE_MULTIPLY;
}

static inline bool native_is_pointwise(NativeKind kind) {
    return kind == NATIVE_IDENTITY || native_is_elementwise(kind);
}

// Whether it takes two matrices or lists, as opposed to images or operands of one shape.
static inline bool native_takes_rows(NativeKind kind) {
    return kind == NATIVE_MATMUL || kind == NATIVE_GATHER;
}

static inline bool native_has_codes(const NativeCall *call) {
    return call->kind == NATIVE_CONV && call->inputs[1].kind != VALUE_NONE;
}

static inline NativeScale native_channel_scale(const NativeStage *stage, int64_t channel) {
    if (!stage->channel_scales) return stage->scale;
    const int64_t *row = (const int64_t *)stage->channel_scales->data + 2 * channel;
    return (NativeScale){(uint32_t)row[0], (int)row[1]};
}
