// The cycles of a kernel that is known only by its shapes. Rules and placement ask this when they choose among equal
// ways to compute one thing, so that they weigh them by the same timing model as the scheduler.
#pragma once

#include "codegen/ethosu/config.h"
#include "codegen/ethosu/ops/native.h"

typedef struct KernelSketch {
    NativeKind kind;
    EthosuExtent result;
    int input_depth; // Only a convolution has another than the result's.
    int taps[2], strides[2], dilation[2];
    Scalar type;
    bool has_table;
    bool is_scattered; // The pixels of its result lie apart, so each is written by itself.
    bool is_selection; // Each channel of the result has one weight of 1, and the others are 0.
} KernelSketch;

// Gives a sketch with a window of one pixel.
KernelSketch sketch_pointwise(NativeKind kind, EthosuExtent result, Scalar type);
// Its feature maps are taken to be in SRAM. The time to fetch its commands and to load its weights or its table is
// included.
double sketch_cycles(Context *ctx, const EthosuSystem *system, const KernelSketch *sketch);

// Makes `system` the one that rules are asked about, in place of its chip's default.
void sketch_use_system(Context *ctx, const EthosuSystem *system);
const EthosuSystem *sketch_system(Context *ctx, const EthosuConfig *config);
