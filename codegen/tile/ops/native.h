// The type rules and reference kernels of the engines' own operators, for the table in ops.c.
#pragma once

#include "codegen/tile/machine/isa.h"
#include "sema/ops/op.h"

// An elementwise operator of the vector engine has its command's opcode as its variant.
const Type *infer_vector_lanes(Infer *in);
bool run_vector_lanes(Run *run);
const Type *infer_vector_lookup(Infer *in);
bool run_vector_lookup(Run *run);
const Type *infer_vector_reduce(Infer *in);
bool run_vector_reduce(Run *run);
const Type *infer_vector_pool(Infer *in);
bool run_vector_pool(Run *run);
// The command that the `kind` of a reduction or a pool stands for.
Opcode reduction_opcode(const Call *call);

const Type *infer_matrix_conv(Infer *in);
bool run_matrix_conv(Run *run);
const Type *infer_matrix_requantise(Infer *in);
bool run_matrix_requantise(Run *run);
