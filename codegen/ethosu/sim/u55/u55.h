// The simulator's functions for the Ethos-U55 and U65. sim/decoder.h says what each does.
#pragma once

#include "codegen/ethosu/sim/decoder.h"
#include "codegen/ethosu/u55/isa.h"

bool u55_kernel_is_legal(const Operation *kernel);
bool u55_dma_is_legal(const Operation *dma);
int u55_job_depth(const Operation *kernel);
void u55_print_fields(Text *out, const DecodedCommand *command);
bool u55_read_weights(const Operation *kernel, Workspace *ordered, const DecodedFilter *filter, int16_t *weights);
bool u55_read_record(const Operation *kernel, int channel, ChannelRecord *record);
bool u55_run_rows(Datapath *datapath, const KernelChain *chain, const DecodedFilter *filter, Range rows);

// Runs an elementwise kernel up to its activation. `ifm2` may have a length of 1 on any axis, and a unary one ignores
// it.
bool u55_elementwise(const Operation *kernel, const Plane *ifm, const Plane *ifm2, const Plane *ofm, Arena *scratch);

// The U85 has inherited these two.
bool u55_read_window(CommandWalk *walk, EthosuWork *work);
void u55_print_stride(Text *out, uint32_t value);
