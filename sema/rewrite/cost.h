// What a piece of graph costs on a target. Only a back end can say, so the rewriter asks through a hook.
#pragma once

#include "sema/rewrite/rules.h"

// All the figures are modelled.
typedef struct Cost {
    // The operators that stay on the CPU read and write so many elements. Their time is not known, and is taken to
    // outweigh any of the NPU's.
    double cpu_elements;
    double cycles, sram_bytes, flash_bytes;
    double price; // This weighs the NPU's three figures as the user's goal does. Less is better.
} Cost;

static inline bool cost_is_lower(const Cost *a, const Cost *b) {
    return a->cpu_elements != b->cpu_elements ? a->cpu_elements < b->cpu_elements : a->price < b->price;
}

struct CostModel {
    // Takes a flat function through the phases from `phase` on, and prices the result. It may change the function.
    // With PHASE_ANY the function is lowered already. It returns false, and reports nothing, if that cannot be done.
    bool (*estimate)(CostModel *model, Function *piece, Phase phase, Cost *cost);
    Map known;   // This maps the hash of each piece that has been priced to its Cost.
    Map changes; // This maps each optional rule to the sum of what its logged firings changed, as a Cost.
};
