// What kernels are expected to cost, with the best block for each. A search asks for the same ones again and again.
#pragma once

#include "codegen/ethosu/u55/kernel.h"

// About how many bytes of commands it takes.
enum {
    KERNEL_COMMAND_BYTES = 96, // to go from one step's kernel to another's
    REPEAT_COMMAND_BYTES = 40, // from one part of a step to the next
    DMA_COMMAND_BYTES = 36,
};

// Of a DMA from the constants to SRAM.
typedef struct LoadRate {
    double byte_cycles, transfer_cycles;
    double sram_byte_cycles; // for which the port to SRAM is busy
} LoadRate;

LoadRate load_rate(const EthosuSystem *system);

// The bytes that can be loaded in `cycles`, of which each port is busy for some.
static inline double load_leisure(const LoadRate *rate, double cycles, double constants_busy, double sram_busy) {
    return MAX(MIN((cycles - constants_busy) / rate->byte_cycles, (cycles - sram_busy) / rate->sram_byte_cycles), 0);
}

// One kernel among others like it.
typedef struct Estimate {
    int rows, channels;
    bool is_staged; // its weights are read from SRAM
    EthosuExtent block;
    double cycles;
    double sram_busy, constants_busy; // cycles of the ports
    int64_t chunk_bytes;
} Estimate;

typedef struct Estimator Estimator;

Estimator *estimator_create(Arena *arena, const Program *program);
// For the first `channels` channels of `rows` rows from the middle of a step.
Estimate estimate_kernel(Estimator *estimator, int step, int rows, int channels, bool is_staged);
// About how large a step's weights and scales are, or its constant operand; 0 if it has neither.
int64_t estimate_filter_bytes(const Estimator *estimator, int step);
