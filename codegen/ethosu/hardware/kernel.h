// One kernel, in terms that hold for every generation. The code generator turns this into registers, the simulator
// turns registers back into it, and the timing models need nothing else.
#pragma once

#include "codegen/ethosu/hardware/commands.h"

// The sizes that all generations share.
enum {
    ETHOSU_ALIGNMENT = 16, // of bricks, weight streams, DMA and the regions themselves, in bytes
    ETHOSU_SCALE_RECORD_BYTES = 10,
    ETHOSU_TABLE_SLOTS = 8,
    ETHOSU_TABLE_SLOT_BYTES = 256,
    ETHOSU_TABLE_BYTES = ETHOSU_TABLE_SLOTS * ETHOSU_TABLE_SLOT_BYTES,
    ETHOSU_SUB_KERNEL = 8, // a larger window is taken in pieces of this side, dilation included
    ETHOSU_IFM_GROUP = 8,  // the input channels that meet the MAC array at once
    ETHOSU_KERNELS_IN_FLIGHT = 2,
    ETHOSU_MAX_DMAS_IN_FLIGHT = 4,
    ETHOSU_MAX_WEIGHT_STREAMS = 4, // that one kernel reads side by side
};

typedef struct EthosuExtent {
    int height, width, depth;
} EthosuExtent;

// The modes of POOL and ELEMENTWISE.
typedef enum EthosuPoolMode { ETHOSU_POOL_MAX, ETHOSU_POOL_AVERAGE, ETHOSU_POOL_REDUCE_SUM } EthosuPoolMode;

typedef enum EthosuElementwiseMode {
    ETHOSU_EW_MUL,
    ETHOSU_EW_ADD,
    ETHOSU_EW_SUB,
    ETHOSU_EW_MIN,
    ETHOSU_EW_MAX,
    ETHOSU_EW_LRELU,
    ETHOSU_EW_ABS,
    ETHOSU_EW_CLZ,
    ETHOSU_EW_SHR,
    ETHOSU_EW_SHL,
} EthosuElementwiseMode;

static inline bool ethosu_is_unary(EthosuElementwiseMode mode) {
    return mode >= ETHOSU_EW_LRELU && mode <= ETHOSU_EW_CLZ;
}

typedef enum EthosuRounding { ETHOSU_ROUND_DOUBLE, ETHOSU_ROUND_TRUNCATE, ETHOSU_ROUND_NATURAL } EthosuRounding;
typedef enum EthosuUpscale { ETHOSU_UPSCALE_NONE, ETHOSU_UPSCALE_NEAREST, ETHOSU_UPSCALE_ZEROS } EthosuUpscale;
typedef enum EthosuAccumulator { ETHOSU_ACC_INT32, ETHOSU_ACC_INT40, ETHOSU_ACC_FLOAT16 } EthosuAccumulator;

// How ADD and SUB scale their operands: each by a factor of its own, or only one of them.
typedef enum EthosuOperandMode { ETHOSU_SCALE_BOTH, ETHOSU_SCALE_A, ETHOSU_SCALE_B } EthosuOperandMode;

// What the output stage applies to each result.
typedef enum EthosuFunction { ETHOSU_NO_FUNCTION, ETHOSU_TABLE, ETHOSU_TANH, ETHOSU_SIGMOID } EthosuFunction;

// How an operand of an elementwise kernel is stretched to the shape of the result.
typedef struct EthosuBroadcast {
    bool rows, columns, channels; // it has one element along these axes, which is repeated
    bool is_scalar;               // it is in a register, and not in memory
} EthosuBroadcast;

// How a feature map lies in memory, as far as time goes.
typedef struct EthosuAccess {
    int region;
    int element_bytes;
    bool bricks;      // NHCWB16
    int64_t stride_x; // in bytes; only NHWC has one
    int alignment;    // the largest power of two, up to ETHOSU_ALIGNMENT, that divides the address of each row
    EthosuBroadcast broadcast;
} EthosuAccess;

// The largest power of two that divides both numbers, of which the first is an alignment.
static inline int common_alignment(int alignment, int64_t bytes) {
    int64_t bits = alignment | bytes;
    return (int)(bits & -bits);
}

// A kernel's window along one axis.
typedef struct EthosuWindow {
    int taps, stride, dilation;
    int pad_before, pad_after;
} EthosuWindow;

typedef struct EthosuWork {
    EthosuCommand operation; // ETHOSU_CONV, _DEPTHWISE, _POOL or _ELEMENTWISE
    int mode;                // EthosuPoolMode or EthosuElementwiseMode
    EthosuExtent ofm;
    EthosuExtent block;       // the part of the OFM that is in the NPU at once
    EthosuExtent micro_block; // the part of a block that the MAC array works on at once
    int ifm_depth;
    EthosuWindow y, x; // an elementwise kernel has one tap, with stride and dilation 1
    EthosuUpscale upscale;
    bool part_kernel_first; // the array takes several taps of few channels at a time, not many channels of one tap
    EthosuAccumulator accumulator;
    EthosuOperandMode operand_mode;
    bool swaps_operands; // the first operand is IFM2, and the second is the IFM
    EthosuFunction function;
    EthosuAccess maps[ETHOSU_MAP_COUNT];
    int weight_region, scale_region;
    int64_t weight_bytes, scale_bytes; // as encoded, over all streams
} EthosuWork;

static inline bool work_is_pool(const EthosuWork *work, EthosuPoolMode mode) {
    return work->operation == ETHOSU_POOL && work->mode == (int)mode;
}

static inline bool work_is_elementwise(const EthosuWork *work, EthosuElementwiseMode mode) {
    return work->operation == ETHOSU_ELEMENTWISE && work->mode == (int)mode;
}

static inline bool work_is_padded(const EthosuWork *work) {
    return work->y.pad_before || work->y.pad_after || work->x.pad_before || work->x.pad_after;
}

// Whether each result depends on every channel of the input.
static inline bool work_sums_depth(const EthosuWork *work) {
    return work->operation == ETHOSU_CONV || work_is_pool(work, ETHOSU_POOL_REDUCE_SUM);
}

static inline int64_t work_block_count(const EthosuWork *work) {
    return ceil_div(work->ofm.height, work->block.height) * ceil_div(work->ofm.width, work->block.width) *
           ceil_div(work->ofm.depth, work->block.depth);
}
