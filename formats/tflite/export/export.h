// Writes a flat, static function as a .tflite file. The caller goes through it in the order of execution, and for each
// step either has a node written as TFLite's operators or adds an operator of its own.
#pragma once

#include "formats/tflite/file/tflite.h"
#include "sema/ir/graph.h"

typedef struct Exporter Exporter;

// The file's inputs and outputs are the function's, less its state. `source` is the model that the function was
// imported from, whose names, signatures and metadata are kept; it may be NULL.
Exporter *exporter_create(Context *ctx, Function *function, const TfliteModel *source);

// Appends the operators for a call, or reports at its line. A tuple and a field of one need no operator, and may be
// passed or left out: a call with several results writes the tensors of the fields that are taken from it.
bool export_call(Exporter *exporter, const Node *node);

// The tensor that holds a node's value, added on first use.
int32_t export_tensor(Exporter *exporter, const Node *node);
// These two are for the caller's own operators.
int32_t export_add_tensor(Exporter *exporter, TfliteTensor tensor);
void export_add_operator(Exporter *exporter, TfliteOperator op);
// Keeps a tensor in the file although no operator uses it.
void export_keep_tensor(Exporter *exporter, int32_t tensor);
// It takes the place of an entry of that name in the source.
void export_add_metadata(Exporter *exporter, TfliteMetadata entry);

// State is a resource variable, read before the first operator and assigned after the last. This makes a state
// parameter a variable tensor instead, which the caller's own operators update in place; see `state_starts_reset`.
// The state of an exported `R.nn.lstm` becomes one by itself.
void export_state_in_place(Exporter *exporter, const Node *param);

// Fixes a tensor's offset in the arena. If any is fixed the file gets an offline plan, and the runtime places the rest.
void export_place(Exporter *exporter, int32_t tensor, int32_t offset);

bool exporter_finish(Exporter *exporter, Bytes *file);

// Exports every call of a function.
bool export_function(Context *ctx, Function *function, const TfliteModel *source, Bytes *file);
