// How the steps of a program are cut up and interleaved, and a search for the fastest within a budget of SRAM.
#pragma once

#include "codegen/ethosu/schedule/estimate.h"

// Steps that run together: one alone, or a cascade.
typedef struct Group {
    int first, last;
    int stripe;     // the rows that the last step computes at a time; 0 for all
    int slice;      // the channels that a lone step computes at a time; 0 for all
    bool is_staged; // weights are copied to SRAM before they are used
    int64_t memory; // the SRAM that is expected to be in use
} Group;

typedef struct Schedule {
    struct Scheduler *scheduler; // that found it
    const Program *program;
    Estimator *estimator;
    VEC(Group) groups;
    int64_t budget, reserved; // as the search was given them
    int64_t peak;  // the least SRAM that it is expected to need. The rest of the budget is for fetching ahead
    double cycles; // as expected
    int64_t command_bytes;
} Schedule;

typedef struct Scheduler Scheduler;

Scheduler *scheduler_create(Arena *arena, const Program *program);
// Returns the cycles if every step runs whole, and its weights come to SRAM while it does.
double scheduler_plain_cycles(Scheduler *scheduler);
// Returns the SRAM of the plain schedule, in which every step runs whole. A step that would read its weights more than
// once has them in SRAM, as two slices that take turns. Weights that serve two steps in a row are there whole.
int64_t scheduler_plain_bytes(Scheduler *scheduler);
// Returns the SRAM of the thin schedule: the least that can be had by running chains of layers a row at a time, with
// their weights read in place and no result written over an input.
int64_t scheduler_thin_bytes(Scheduler *scheduler);
// Estimates the bytes of all weights, of which those that are shared count once.
int64_t scheduler_filter_bytes(const Scheduler *scheduler);
// Returns the fastest schedule within `budget` bytes, of which feature maps leave `reserved` wherever they can. It
// has no groups if nothing fits.
Schedule scheduler_search(Scheduler *scheduler, int64_t budget, int64_t reserved);

typedef VEC(int) Bottlenecks;

// Lists the first `most` steps that cannot be run within a budget.
Bottlenecks scheduler_bottlenecks(Scheduler *scheduler, int64_t budget, int most);
