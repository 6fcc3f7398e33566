// Brings the arrays that a user gives to the types that a model takes, where their meaning is plain.
#pragma once

#include "driver/run/input_ranges.h"
#include "driver/session.h"
#include "support/tensor/rows.h"

// One input of a model.
typedef struct ModelInput {
    const Type *type;
    InputRanges ranges; // These are the values that the model tells apart, where that is known.
} ModelInput;

typedef VEC(ModelInput) ModelInputs;
typedef VEC(RowReader *) GivenInputs;

// Opens the files of the option `input`.
bool open_inputs(Session *session, GivenInputs *given);
void close_inputs(Session *session, const GivenInputs *given);

// Hands out the given arrays one inference at a time, so that a file of any length takes the memory of one sample.
typedef struct InputFeed {
    Context *ctx;
    const ModelInputs *wanted;
    const GivenInputs *given;
    bool is_series;     // Every array has a first axis of samples.
    int64_t inferences; // This is 1 unless it is a series.
    bool is_quiet;      // It makes no note of a conversion.
    struct InputTally *tallies;
} InputFeed;

// What the feed needs to remember goes in `arena`.
InputFeed feed_start(Context *ctx, Arena *arena, const ModelInputs *wanted, const GivenInputs *given);
// Gives the inputs of one inference. A missing batch axis is added, floats are quantised, and other numbers are
// converted if an integer type holds them all.
bool feed_read(InputFeed *feed, Arena *arena, int64_t inference, Tensors *inputs);
// Warns of each input that has lost most of its meaning in a conversion.
void feed_finish(const InputFeed *feed);
