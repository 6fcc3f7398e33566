// The simulator's functions for the Ethos-U55 and U65. sim/decoder.h says what each does.
#pragma once

#include "codegen/ethosu/sim/decoder.h"
#include "codegen/ethosu/u55/isa.h"

bool u55_kernel_is_legal(const Operation *kernel);
bool u55_dma_is_legal(const Operation *dma);
int u55_job_depth(const Operation *kernel);
void u55_print_fields(Text *out, const DecodedCommand *command);
