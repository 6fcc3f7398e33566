// The singular value decomposition, for rules that split or inspect a weight.
#pragma once

#include "sema/eval/builtins/builtin.h"

// `R.linalg.svd(matrix)`: the constants (u, s, vh), as NumPy gives them with `full_matrices=False`.
Value builtin_svd(BuiltinCall *call);
