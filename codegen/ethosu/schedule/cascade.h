// Steps that take turns, a stripe of rows at a time, so that what passes between them needs only a few rows of room.
//
// A cascade runs in rounds. By the end of round k, a step has computed `ratio * stripe * k + lead` rows, or as near as
// it has rows; `stripe` is the same for all. Rounds before the first warm up the steps that have a lead.
#pragma once

#include "codegen/ethosu/place/part.h"

enum { MAX_CASCADE = 32 };

typedef struct Pace {
    int ratio; // the rows that a step computes for each row of the last step
    int lead;  // the rows by which it is ahead
} Pace;

// A buffer that is made and used up within a cascade. It holds `ratio * stripe + overlap` rows, over and over.
typedef struct Ring {
    const Buffer *buffer;
    int64_t row_bytes;
    int ratio, overlap;
} Ring;

// Whatever holds for a cascade holds for one that starts later and ends at the same step.
typedef struct Cascade {
    const Program *program;
    int last, count;         // its steps
    bool is_upward;          // it starts at the last row
    int first_even;          // one that starts at this step or before needs stripes of even height; -1 if none does
    Pace paces[MAX_CASCADE]; // from the last step backwards
    Ring rings[MAX_CASCADE]; // likewise by the step that starts each; without a buffer where a step starts none
} Cascade;

// The longest cascade, of at most `most` steps, that ends at step `last`. It may have none.
Cascade cascade_ending_at(const Program *program, int last, int most, bool is_upward);

// The rounds in which the steps from `first` on have work: from `*begin` up to `*end`.
void cascade_rounds(const Cascade *cascade, int first, int stripe, int *begin, int *end);
// What a step computes in a round; it may have no rows.
Part cascade_part(const Cascade *cascade, int step, int stripe, int round);

// The bytes of a ring; those of its buffer where that is no more.
static inline int64_t ring_bytes(const Ring *ring, int stripe) {
    return MIN(((int64_t)ring->ratio * stripe + ring->overlap) * ring->row_bytes, ring->buffer->bytes);
}

// The largest input that the steps from `first` on use up row by row, so that the result can take its place.
typedef struct Consumed {
    int step; // the last that reads it; -1 if there is no such input, or the result cannot grow into it
    EthosuMapRole role;
} Consumed;

Consumed cascade_consumed_input(const Cascade *cascade, int first);
// The bytes that the result and that input save by sharing their room.
int64_t cascade_shared_bytes(const Cascade *cascade, Consumed input, int stripe);
