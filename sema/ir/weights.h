// Named tensors that live beside a model's text, in a .safetensors file. That format has no quantised types,
// so a quantised tensor NAME is joined there by NAME:scale, NAME:zero_point and, per channel, NAME:axis.
#pragma once

#include "sema/ir/type.h"

typedef struct Weight {
    Name key;
    const Tensor *tensor;
} Weight;

// A zeroed one is empty.
typedef struct Weights {
    VEC(Weight) in_order;
    Map by_key;
} Weights;

void weights_add(Context *ctx, Weights *weights, const char *key, const Tensor *tensor);
// Returns the tensor of that key, or NULL.
const Tensor *weights_find(Context *ctx, const Weights *weights, const char *key);

// `file` must outlive the weights. `path` is for messages.
bool weights_from_file(Context *ctx, const char *path, Bytes file, Weights *weights);
// The plain tensors that the file holds.
struct Safetensors weights_as_stored(Context *ctx, const Weights *weights);
// Reports, and gives NULL for `data`, if the format cannot hold them.
Bytes weights_to_file(Context *ctx, const Weights *weights);
