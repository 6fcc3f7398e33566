// The rules that an operation must keep by itself, wherever it stands in a stream. Each fault is reported.
#pragma once

#include "codegen/ethosu/sim/operation.h"

bool kernel_is_legal(const Operation *kernel);
bool dma_is_legal(const Operation *dma);

// The input channels that one job of a kernel reads; 0 where it reads those of its output block.
int kernel_slice_depth(const EthosuWork *work);
