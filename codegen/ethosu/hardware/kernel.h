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
    ETHOSU_MAX_LINKS = 3,          // the elementwise kernels that can follow another in a chain
    ETHOSU_MAX_WEIGHT_STREAMS = 4, // that one kernel reads side by side
};

typedef struct EthosuExtent {
    int height, width, depth;
} EthosuExtent;

// The modes of each operation. The U55 has the first of CONV's, three of POOL's and ten of ELEMENTWISE's.
typedef enum EthosuConvMode { ETHOSU_CONV_WEIGHTS, ETHOSU_CONV_MATMUL } EthosuConvMode;

typedef enum EthosuPoolMode {
    ETHOSU_POOL_MAX,
    ETHOSU_POOL_AVERAGE,
    ETHOSU_POOL_REDUCE_SUM, // over the channels
    ETHOSU_POOL_SUM,
    ETHOSU_POOL_NONE, // reads no IFM, and only passes on the accumulators
    ETHOSU_POOL_MIN,
    ETHOSU_POOL_ARGMAX_X,
    ETHOSU_POOL_ARGMAX_Y,
} EthosuPoolMode;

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
    ETHOSU_EW_LSR,
    ETHOSU_EW_DIV,
    ETHOSU_EW_EQ = 16,
    ETHOSU_EW_NE,
    ETHOSU_EW_GE,
    ETHOSU_EW_GT,
    ETHOSU_EW_AND = 33,
    ETHOSU_EW_OR,
    ETHOSU_EW_XOR,
    ETHOSU_EW_NOT,
    ETHOSU_EW_AND_NOT = 42,
} EthosuElementwiseMode;

typedef enum EthosuResizeMode {
    ETHOSU_RESIZE_BILINEAR,
    ETHOSU_RESIZE_REPLICATE,
    ETHOSU_RESIZE_NEAREST
} EthosuResizeMode;

static inline bool ethosu_is_unary(EthosuElementwiseMode mode) {
    return (mode >= ETHOSU_EW_LRELU && mode <= ETHOSU_EW_CLZ) || mode == ETHOSU_EW_NOT;
}

// The U55 has the first three of each of these.
typedef enum EthosuRounding {
    ETHOSU_ROUND_DOUBLE,   // as TFLite does: first at bit 31, and then with ties away from zero
    ETHOSU_ROUND_TRUNCATE, // down
    ETHOSU_ROUND_NATURAL,  // with ties upward
    ETHOSU_ROUND_DOUBLE_UP,
    ETHOSU_ROUND_AWAY, // with ties away from zero
    ETHOSU_ROUND_TO_ZERO,
} EthosuRounding;

typedef enum EthosuUpscale { ETHOSU_UPSCALE_NONE, ETHOSU_UPSCALE_NEAREST, ETHOSU_UPSCALE_ZEROS } EthosuUpscale;
typedef enum EthosuAccumulator {
    ETHOSU_ACC_INT32,
    ETHOSU_ACC_INT40,
    ETHOSU_ACC_FLOAT16,
    ETHOSU_ACC_INT48
} EthosuAccumulator;

// What the accumulators hold when a kernel begins.
typedef enum EthosuAccumulatorStart { ETHOSU_START_RESET, ETHOSU_START_KEPT, ETHOSU_START_IFM2 } EthosuAccumulatorStart;

// Where a kernel finds or leaves a feature map.
typedef enum EthosuStorage {
    ETHOSU_NOWHERE, // it has no such map, or a scalar in its place
    ETHOSU_IN_MEMORY,
    ETHOSU_IN_CHAIN, // a buffer inside the NPU, which passes a block from one kernel of a chain to the next
} EthosuStorage;

typedef enum EthosuAxis { ETHOSU_HEIGHT, ETHOSU_WIDTH, ETHOSU_DEPTH, ETHOSU_AXIS_COUNT } EthosuAxis;

// The order in which results are stored. Each name lists the computed axes as the stored map has them.
typedef enum EthosuTransposition {
    ETHOSU_HWC,
    ETHOSU_WHC,
    ETHOSU_HCW,
    ETHOSU_WCH,
    ETHOSU_CHW,
    ETHOSU_CWH
} EthosuTransposition;
typedef enum EthosuReversal { ETHOSU_FORWARD, ETHOSU_REVERSE_H, ETHOSU_REVERSE_W, ETHOSU_REVERSE_C } EthosuReversal;

// Returns the computed axis that becomes an axis of the stored map.
static inline EthosuAxis ethosu_computed_axis(EthosuTransposition transposition, EthosuAxis stored) {
    static const uint8_t axes[][ETHOSU_AXIS_COUNT] = {{0, 1, 2}, {1, 0, 2}, {0, 2, 1}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    return axes[transposition][stored];
}

static inline EthosuExtent ethosu_stored_extent(EthosuExtent computed, EthosuTransposition transposition) {
    const int lengths[ETHOSU_AXIS_COUNT] = {computed.height, computed.width, computed.depth};
    return (EthosuExtent){.height = lengths[ethosu_computed_axis(transposition, ETHOSU_HEIGHT)],
                          .width = lengths[ethosu_computed_axis(transposition, ETHOSU_WIDTH)],
                          .depth = lengths[ethosu_computed_axis(transposition, ETHOSU_DEPTH)]};
}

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
    EthosuStorage storage;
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

// How a resize samples one axis: output i lies at input (i * step + offset) / unit.
typedef struct EthosuSampling {
    int unit, step, offset;
    int length; // of the input
} EthosuSampling;

// An elementwise kernel that takes the results of the kernel before it without their reaching memory.
typedef struct EthosuLink {
    EthosuElementwiseMode mode;
    int input_bytes;      // of an element
    EthosuAccess operand; // the other one, if that is in memory
} EthosuLink;

typedef struct EthosuWork {
    EthosuCommand operation; // ETHOSU_CONV, _DEPTHWISE, _POOL, _ELEMENTWISE or _RESIZE; _DMA_START for a gather
    int mode;                // of that operation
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

    // The U55 has none of these.
    bool fast_decoder; // the weights are in the format of the fast decoder
    bool is_sparse;    // two of every four weights are zero, and the array skips them
    EthosuAccumulatorStart accumulator_start;
    EthosuTransposition transposition;
    EthosuReversal reversal;
    EthosuSampling sampling_y, sampling_x; // of a resize
    EthosuLink links[ETHOSU_MAX_LINKS];    // the rest of its chain. The OFM is then that of the last
    int link_count;
} EthosuWork;

static inline bool work_is_matmul(const EthosuWork *work) {
    return work->operation == ETHOSU_CONV && work->mode == ETHOSU_CONV_MATMUL;
}

static inline bool work_has_weights(const EthosuWork *work) {
    return (work->operation == ETHOSU_CONV && !work_is_matmul(work)) || work->operation == ETHOSU_DEPTHWISE;
}

// Whether results are stored in another order than they are computed in.
static inline bool work_reorders(const EthosuWork *work) {
    return work->transposition || work->reversal;
}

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
