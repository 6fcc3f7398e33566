// The part of a core's memories that one kernel may use.
#pragma once

#include "codegen/tile/machine/machine.h"

// A range of bytes in each memory. A kernel that runs alone has all of them, and those of a cascade share them out.
typedef struct ChipSpace {
    int64_t begin[MAX_MEMORIES], end[MAX_MEMORIES];
} ChipSpace;

static inline ChipSpace whole_chip(const Machine *machine) {
    ChipSpace space = {0};
    for (int i = 0; i < machine->memories.count; i++) space.end[i] = machine->memories.items[i].bytes;
    return space;
}
