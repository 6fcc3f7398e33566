// What kernels are expected to cost, with the best block for each. A search asks for the same ones again and again.
#pragma once

#include "codegen/ethosu/kernel.h"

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
// About how large a step's weights and scales are; 0 if it has none.
int64_t estimate_filter_bytes(const Estimator *estimator, int step);
