// Runs graphs with the operators' reference kernels.
#pragma once

#include "sema/ir/graph.h"

typedef VEC(const Tensor *) Tensors;

// Takes part in a run. Either function may be NULL.
typedef struct Observer {
    // Sees each value as it is computed. The value lasts only for the call.
    void (*see)(void *data, const Node *node, Value value);
    void *data;
    // Stands in for `run_kernel`, whose arguments it gets.
    Value (*compute)(void *data, Arena *arena, const Node *node, const Call *call, const Type *type);
} Observer;

// Runs `function` on one value for each parameter, and puts the result in `arena`. A tensor may come with the plain
// storage of a quantised parameter. `observer` may be NULL. Reports and returns ERROR_VALUE if the run fails.
Value interpret(Context *ctx, Arena *arena, const Function *function, const Value *arguments, const Observer *observer);

// Runs a function on tensors alone. `outputs` gets the tensors of the result, with nested tuples flattened.
bool interpret_tensors(Context *ctx, Arena *arena, const Function *function, const Tensor *const *inputs,
                       const Observer *observer, Tensors *outputs);

// The tensors of what `interpret` gave. A scalar becomes one of rank 0, and a shape one of rank 1.
bool result_tensors(Context *ctx, Arena *arena, const Function *function, Value result, Tensors *outputs);

// Runs one kernel. `call` has data in place of nodes, and `type` is what the type rule made of those shapes.
Value run_kernel(Context *ctx, Arena *arena, const Call *call, const Type *type, Span span);
