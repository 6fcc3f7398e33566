// The kernel of every convolution.
#pragma once

#include "sema/ops/layers/window.h"

// Each operator's `variant`.
typedef struct ConvolutionKind {
    int spatial;
    bool is_transposed;
} ConvolutionKind;

bool run_convolution(Run *run);
