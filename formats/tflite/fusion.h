// Which values of a graph share a tensor when TFLite runs it on the CPU. This is a fact about TFLite's operators:
// the exporter writes them so, and whoever plans the memory of such a file must allow for it.
#pragma once

#include "sema/ir/graph.h"

// Reads the limits of `R.nn.relu` or `R.clip`. False for another call, and for limits that are not numbers.
bool clip_limits(const Node *node, double *low, double *high);

// Whether a call is an activation, or the bias of a float layer, that TFLite's operator for its first operand applies
// itself. That operator then writes the call's tensor, and has none of its own.
bool tflite_fuses_with_producer(const Node *node);

// The value that this one is written over, or NULL: a fused activation has the tensor of its producer, and an LSTM
// updates its state where it is.
const Node *tflite_overwritten_value(const Node *node);
