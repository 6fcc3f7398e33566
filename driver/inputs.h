// Brings the tensors that a user gives to the types that a model takes, where their meaning is plain.
#pragma once

#include "driver/options.h"
#include "sema/interpreter.h"

typedef VEC(const Type *) Types;

// How many inferences the inputs are for, if each has them along a first axis; 0 if they are for just one.
int64_t series_length(const Types *types, const Tensors *given);

// The inputs of one inference: of number `step`, if they are a series. A missing batch axis is added, floats are
// quantised, and other numbers are converted if that changes none. `names` may be NULL.
bool fit_inputs(Context *ctx, Arena *arena, const Types *types, const Tensors *given, const Strings *names,
                int64_t step, Tensors *inputs);

// Seeded values over the type's whole range. Rounds 1 to 3 have edge values: all lowest, all highest, and a mix.
const Tensor *draw_input(Arena *arena, const Type *type, int round, uint64_t seed);
