// Finds commands of different pipes or cores that touch the same bytes, one of them writing, in no sure order.
#pragma once

#include "codegen/tile/machine/machine.h"

typedef struct RaceFinder RaceFinder;

typedef struct Race {
    int other; // the command that it races with, or -1
    int memory;
    int64_t address;
} Race;

// No command writes the main memory from `work_bytes` on.
RaceFinder *race_finder_new(Arena *arena, const Machine *machine, const Commands *commands, int64_t work_bytes);
// Takes each command in an order in which the pipes could run them.
Race race_finder_see(RaceFinder *finder, int index);
// A set that no wait has answered so far, or -1.
int race_finder_raised_flag(const RaceFinder *finder);
