// The simulator's functions for the Ethos-U85. sim/decoder.h says what each does.
#pragma once

#include "codegen/ethosu/sim/decoder.h"
#include "codegen/ethosu/u85/buffers.h"

bool u85_kernel_is_legal(const Operation *kernel);
bool u85_dma_is_legal(const Operation *dma);
bool u85_follow(CommandWalk *walk, const Operation *operation);
void u85_print_fields(Text *out, const DecodedCommand *command);
bool u85_read_weights(const Operation *kernel, Workspace *ordered, const DecodedFilter *filter, int16_t *weights);
bool u85_read_record(const Operation *kernel, int channel, ChannelRecord *record);
bool u85_run_rows(Datapath *datapath, const KernelChain *chain, const DecodedFilter *filter, Range rows);

// Returns NULL for a mode that does not exist.
const char *u85_elementwise_name(int mode);

// Each of these gives `results`, which has the shape of `ofm`, the values of a kernel up to and including their
// scaling. The operands are `inputs`, less their zero points.
bool u85_elementwise(const Operation *kernel, const Plane inputs[2], const Plane *ofm, int64_t *results,
                     Arena *scratch);
void u85_resize(const Operation *kernel, const Plane *ifm, const Plane *ofm, int64_t *results);
