// What one kernel or one DMA costs when it has the NPU to itself, from nothing but what its registers say.
// These functions are pure and cheap, so a scheduler can search on them. timeline.h puts costs in sequence.
#pragma once

#include "codegen/ethosu/config.h"

// How a feature map lies in memory, as far as time goes.
typedef struct EthosuAccess {
    int region;
    int element_bytes;
    bool bricks;      // NHCWB16
    int64_t stride_x; // in bytes; only NHWC has one
} EthosuAccess;

// A kernel's window along one axis.
typedef struct EthosuWindow {
    int taps, stride, dilation;
    int pad_before, pad_after;
} EthosuWindow;

typedef struct EthosuWork {
    EthosuCommand operation; // ETHOSU_CONV, _DEPTHWISE, _POOL or _ELEMENTWISE
    int mode;                // EthosuPoolMode or EthosuElementwiseMode
    EthosuExtent ofm, block;
    int ifm_depth;
    EthosuWindow y, x; // an elementwise kernel has one tap, with stride and dilation 1
    EthosuUpscale upscale;
    bool part_kernel_first;
    EthosuAccumulator accumulator;
    EthosuOperandMode operand_mode;
    bool has_function;  // a table, tanh or sigmoid
    unsigned broadcast; // IFM2_BROADCAST
    EthosuAccess maps[ETHOSU_MAP_COUNT];
    int weight_region, scale_region;
    int64_t weight_bytes, scale_bytes; // encoded, over all cores
} EthosuWork;

// What most of a kernel's time goes on.
typedef enum EthosuBound {
    ETHOSU_BOUND_MACS,
    ETHOSU_BOUND_WEIGHT_DECODER,
    ETHOSU_BOUND_OUTPUT_STAGE,
    ETHOSU_BOUND_AXI0,
    ETHOSU_BOUND_AXI1,
    ETHOSU_BOUND_LATENCY, // of reads, or the fixed cost of a small kernel
    ETHOSU_BOUND_COUNT,
} EthosuBound;

typedef struct EthosuTraffic {
    double beats[ETHOSU_DIRECTION_COUNT];
    double busy; // cycles in which the port can serve nobody else
} EthosuTraffic;

typedef struct EthosuCost {
    double cycles; // from start to end, fill and drain included
    double fill;   // before the first block can be computed
    double drain;  // after the last has been; BLOCKDEP can overlap it with the next kernel's fill
    EthosuTraffic ports[ETHOSU_PORT_COUNT];
    EthosuBound bound;
    int64_t macs; // that the result needs, without those spent on rounding up to the array
} EthosuCost;

EthosuCost ethosu_kernel_cost(const EthosuSystem *system, const EthosuWork *work);

enum { ETHOSU_TO_SHRAM = -1 };

// `target_region` may be ETHOSU_TO_SHRAM.
EthosuCost ethosu_dma_cost(const EthosuSystem *system, int source_region, int target_region, int64_t bytes);
