// What an operation reads or writes, and which bytes those are.
#pragma once

#include "codegen/ethosu/config.h"
#include "support/vec.h"

// The internal buffer, as if it were one more region.
enum { REGION_SHRAM = ETHOSU_REGION_COUNT };

// A feature map. Plain bytes, such as weights, are described as one pixel with a channel for each.
typedef struct Operand {
    const char *name; // NULL if the operation has no such operand in memory. A scalar has only its type
    int region;       // or the number of a chain buffer
    EthosuExtent extent;
    int element_bytes;
    bool is_signed, bricks;
    int zero_point;
    int width0, height0, height1; // where the tiles meet
    int64_t base[ETHOSU_TILES];
    int64_t stride_y, stride_x, stride_c; // of rows, pixels and bricks, whatever the layout

    // Once it is bound to memory, its addresses are places there.
    uint8_t *data;   // the lowest byte of its region
    int64_t origin;  // the place of that byte
    bool is_written; // the spare lanes of its bricks are then lost. A reader ignores them
} Operand;

static inline uint8_t *operand_at(const Operand *operand, int64_t place) {
    return operand->data + (place - operand->origin);
}

int64_t operand_address(const Operand *operand, int64_t y, int64_t x, int64_t c);

Operand plain_operand(const char *name, int region, int64_t address, int bytes);

static inline int64_t extent_count(EthosuExtent extent) {
    return (int64_t)extent.height * extent.width * extent.depth;
}

// From `start` up to, but not including, `end`.
typedef struct Range {
    int64_t start, end;
} Range;

static inline bool ranges_overlap(Range a, Range b) {
    return MAX(a.start, b.start) < MIN(a.end, b.end);
}

typedef struct ElementBox {
    Range y, x, c;
} ElementBox;

static inline ElementBox whole_box(const Operand *operand) {
    return (ElementBox){{0, operand->extent.height}, {0, operand->extent.width}, {0, operand->extent.depth}};
}

// Neighbours in a row, `stride_x` apart, and of each the channels that follow one another in memory.
typedef struct Strip {
    int64_t address;
    int y, x, c;
    int pixels, channels;
} Strip;

// Steps through the strips of a box. Start with a zeroed strip.
bool strip_next(const Operand *operand, const ElementBox *box, Strip *strip);

// From the operand's lowest byte to its highest. A brick counts whole.
Range operand_bounds(const Operand *operand);
// Whether both are there, and their bounds overlap.
bool operands_may_meet(const Operand *a, const Operand *b);
// Whether each element of one lies where that of the other does.
bool operands_coincide(const Operand *a, const Operand *b);

// Ascending, and apart from one another.
typedef VEC(Range) Footprint;

Footprint box_footprint(Arena *arena, const Operand *operand, const ElementBox *box);
// The lowest byte that both hold, or -1.
int64_t footprints_meet(const Footprint *a, const Footprint *b);
