// What one kernel or one DMA costs when it has the NPU to itself, from nothing but what its registers say.
// These functions are pure and cheap, so a scheduler can search on them. timeline.h puts costs in sequence.
#pragma once

#include "codegen/ethosu/config.h"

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
    double cycles;       // from start to end, fill and drain included
    double fill;         // before the first block can be computed
    double drain;        // after the last has been; BLOCKDEP can overlap it with the next kernel's fill
    double least_cycles; // that the same results would take with any block, any cutting and ports without limit
    EthosuTraffic ports[ETHOSU_PORT_COUNT];
    EthosuBound bound;
    int64_t macs; // that the result needs, without those spent on rounding up to the array
} EthosuCost;

static inline EthosuCost ethosu_kernel_cost(const EthosuSystem *system, const EthosuWork *work) {
    return system->config->architecture->kernel_cost(system, work);
}

// The memory of the lookup tables, where a region is asked for.
enum { ETHOSU_TO_TABLES = -1 };

// `target_region` may be ETHOSU_TO_TABLES.
static inline EthosuCost ethosu_dma_cost(const EthosuSystem *system, int source_region, int target_region,
                                         int64_t bytes) {
    return system->config->architecture->dma_cost(system, source_region, target_region, bytes);
}

// The cycles that each byte of commands takes to arrive, while nothing else uses its port.
static inline double ethosu_command_byte_cycles(const EthosuSystem *system) {
    const EthosuPort *port = &system->ports[system->constants_port];
    int queue_bytes = system->config->architecture->command_queue_bytes;
    return MAX(1 / port->bytes_per_cycle, queue_bytes ? (double)port->latency[ETHOSU_READ] / queue_bytes : 0);
}
