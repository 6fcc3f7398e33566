// Shows what an offload table takes of a graph, as functions of a module.
#pragma once

#include "sema/rewrite/target.h"

// A copy of a flat function in which each match of the table is a call of a `Composite` function, and each run of those
// between the CPU's operators a call of a `Codegen` one. Says in notes why each other operator stays on the CPU, from
// `reasons` (Node* to text) where that has one. Reports and returns NULL if it fails.
Module *outline_offload(Target *target, Function *function, const Map *reasons);
