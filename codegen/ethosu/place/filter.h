// The constants of a convolution. Steps that have the same ones share a filter, which encodes each layout only once.
#pragma once

#include "codegen/ethosu/place/program.h"
#include "codegen/ethosu/weights/encoder.h"

typedef struct Filter Filter;

// Where a stream lies within a chunk.
typedef struct ChunkPart {
    int64_t offset, bytes;
} ChunkPart;

// The constants of one kernel, in one piece so that one DMA can fetch them.
typedef struct Chunk {
    Bytes bytes;
    Bytes own_scales; // if kernels with other scales share `bytes`
    ChunkPart scales[ETHOSU_MAX_WEIGHT_STREAMS], weights[ETHOSU_MAX_WEIGHT_STREAMS];
} Chunk;

ScaleRecord *ethosu_scale_records(Arena *arena, const NativeCall *call, int channels);
// Sets `filter` in each step that has weights, and `shared` where other operators have the same.
void ethosu_find_filters(Program *program);

// The shape of a filter as a kernel sees it. A window of one row and one of one column hold the same bytes,
// so the kernel says which it is.
static inline Shape filter_shape(const EthosuWork *work, int channels) {
    if (work->operation == ETHOSU_DEPTHWISE) return (Shape){4, {1, work->y.taps, work->x.taps, channels}};
    return (Shape){4, {channels, work->y.taps, work->x.taps, work->ifm_depth}};
}

const WeightProfile *filter_profile(const Filter *filter);

// These two are for a kernel that computes `work->ofm.depth` channels.

// Sets `weight_bytes` and `scale_bytes` to about what encoding would give.
void filter_estimate(const Filter *filter, EthosuWork *work);
// Returns the kernel's constants, encoding them if no earlier kernel had the same.
const Chunk *filter_encode(const Step *step, const EthosuWork *work, int first_channel);
