// What the NPU's kernels compute. Each takes its inputs as planes, and gives results that are scaled but not yet
// activated. Each fails, naming the command, where the hardware's result would be lost or is not known.
#pragma once

#include "codegen/ethosu/sim/filter.h"

// CONV and DEPTHWISE.
bool convolve(const Operation *kernel, const DecodedFilter *filter, const Plane *ifm, const Plane *ofm, Arena *scratch);
bool pool(const Operation *kernel, const Plane *ifm, const Plane *ofm, Arena *scratch);
// `ifm2` may have a length of 1 on any axis. A unary operation ignores its values.
bool elementwise(const Operation *kernel, const Plane *ifm, const Plane *ifm2, const Plane *ofm, Arena *scratch);

// Fails unless the accumulator holds the sum for this channel of this pixel of `ofm`, counted row by row.
bool check_accumulator(const Operation *kernel, int64_t sum, const Plane *ofm, int64_t pixel, int channel);
