// The parts of the NPU's arithmetic that all generations share. Each takes its inputs as planes. Each fails, naming the
// command, where the hardware's result would be lost or is not known.
#pragma once

#include "codegen/ethosu/sim/filter.h"

// What kernels compute in.
typedef struct Datapath {
    Memory *memory;
    Workspace planes[ETHOSU_MAP_COUNT];
    Workspace links[ETHOSU_MAX_LINKS]; // the chain buffers
    Workspace results;                 // of one kernel, in 64 bits
    Workspace accumulators;            // as a kernel without an output leaves them
    Arena *scratch;
} Datapath;

// How one output channel is finished.
typedef struct ChannelRecord {
    int64_t bias;
    Scale scale;
} ChannelRecord;

// Finds the record of a channel, which is the `index`-th of one of the scale streams. Returns NULL if that is too
// short.
const uint8_t *record_bytes(const Operation *kernel, int stream, int index, int channel);

// Runs a CONV or DEPTHWISE, up to and including the scaling.
bool convolve(const Operation *kernel, const DecodedFilter *filter, const Plane *ifm, const Plane *ofm, Arena *scratch);
// Adds the products of one to `sums`, which has the shape of `ofm`, and does no more.
void convolve_into(const Operation *kernel, const DecodedFilter *filter, const Plane *ifm, const Plane *ofm,
                   int64_t *sums, Arena *scratch);

// Gives `totals` the maxima, minima or sums of row `y` of a pool, divided by their taps if it `averages`. Returns
// whether they all fit 32 bits.
bool pool_row(const EthosuWork *work, const Plane *ifm, int y, bool averages, int64_t *totals);

// Fails unless the accumulator holds the sum for this channel of this pixel of `ofm`, counted row by row.
bool check_accumulator(const Operation *kernel, int64_t sum, const Plane *ofm, int64_t pixel, int channel);
