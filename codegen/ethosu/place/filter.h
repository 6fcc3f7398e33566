// The constants of a convolution. Steps that have the same ones share a filter, which encodes each layout only once.
#pragma once

#include "codegen/ethosu/place/program.h"
#include "codegen/ethosu/u55/weights.h"

typedef struct Filter Filter;

// Where a stream lies within a chunk.
typedef struct ChunkPart {
    int64_t offset, bytes;
} ChunkPart;

// All the constants of one kernel, in one piece so that one DMA can fetch them.
typedef struct Chunk {
    Bytes bytes;
    ChunkPart scales[ETHOSU_MAX_CORES], weights[ETHOSU_MAX_CORES];
} Chunk;

ScaleRecord *ethosu_scale_records(Arena *arena, const NativeCall *call, int channels);
// Sets `filter` in each step that has weights.
void ethosu_find_filters(Program *program);

// These three are for a kernel that computes `work->ofm.depth` channels.

// Whether taking a few taps at a time wastes no more of the MAC array than taking many channels.
bool filter_suits_part_kernel(const EthosuConfig *config, const EthosuWork *work);
// Sets `weight_bytes` and `scale_bytes` to about what encoding would give.
void filter_estimate(const Filter *filter, EthosuWork *work);
// `is_sideways` is the step's.
const Chunk *filter_encode(Filter *filter, const EthosuWork *work, int first_channel, bool is_sideways);
