// Chains: vector steps that run tile by tile, and keep the values between them on the chip.
#pragma once

#include "codegen/tile/emit/emitter.h"
#include "codegen/tile/ops/steps.h"
#include "codegen/tile/schedule/space.h"

// Whether the steps can run as one chain: their shapes nest, and a tile with whole rows to reduce fits.
bool chain_is_possible(Arena *scratch, const Machine *machine, const TileSteps *members);
// Whether a step outside the chain reads `member`.
bool chain_stores(const TileSteps *members, const TileStep *member);
// Whether a chain takes that operand as a number in its commands, and so never loads it.
bool chain_inlines(const TileStep *member, const TileStep *operand);

// The rest is for the files that schedule chains.

// A value that a tile of the chain holds.
typedef struct TileBuffer {
    const TileStep *step;
    const TileStep *pool; // for the input of a pool, whose tile is the windows' span
    bool is_loaded, is_stored, is_table;
    bool is_resident;    // its home is in the vector memory, and is used where it lies
    int last_reader;     // the index of the last member that reads it
    int owner;           // the buffer whose bytes it uses
    int busy_until;      // of an owner: the last member that reads any value in its bytes
    bool is_overwritten; // of an owner: other values use its bytes too

    int64_t address, bytes;          // the place and size of the first copy
    int turn;                        // which copy is the current one
    int64_t origin[MAX_REGION_RANK]; // where the tile that was loaded last starts
    Region tile;
} TileBuffer;

typedef struct ChainStep {
    const TileStep *step;
    int result, operands[2]; // buffers; -1 for a number
} ChainStep;

typedef struct ChainTiling {
    Shape tile;
    int layout[MAX_REGION_RANK]; // the axes of a tile on the chip, outermost first
    int loops[MAX_REGION_RANK];  // the axes of the loops over tiles, outermost first
    int copies;                  // 2 if the buffers that are loaded or stored are doubled, else 1
    int cores;                   // how many the tiles are dealt to
    bool is_in_place;            // results may overwrite what was loaded, which leaves room for longer rows
    bool fills_first; // a pool's padded tile is filled whole before its load, and not at its borders after it
} ChainTiling;

typedef struct Chain {
    const Machine *machine;
    VEC(ChainStep) members;
    VEC(TileBuffer) buffers;
    Shape space;                    // the shape that all the members broadcast to, or a stripe of it
    int64_t first[MAX_REGION_RANK]; // where that stripe starts
    uint32_t reduced_axes;          // a bit for each
    int64_t begin, end;             // the bytes of the vector memory that it may use
    ChainTiling tiling;
} Chain;

// The steps must be able to run as one chain. It has all of the vector memory, and no tiling yet.
Chain chain_of(Arena *arena, const Machine *machine, const TileSteps *members);
// Makes the chain compute only a range of one axis, in place of any earlier range of that axis.
void chain_narrow(Chain *chain, int axis, IndexRange range);
// The smallest tile: one that has whole rows to reduce, and nothing more.
Shape chain_least_tile(const Chain *chain);
// The part of a buffer's step that a tile of the chain's space covers.
Shape chain_buffer_shape(const TileBuffer *buffer, const Shape *tile);
// Decides which buffers share their bytes.
void chain_share_buffers(Chain *chain, bool is_in_place);
// Gives the buffers their addresses. False if they overflow the chain's part of the vector memory.
bool chain_place_buffers(Chain *chain, const Shape *tile);

// Chooses the tiling, for at most so many cores, on the timing model. All that the chain loads and stores has its home.
// Returns the cycles, or INT64_MAX if no tile fits.
int64_t choose_chain_tiling(Arena *scratch, Chain *chain, int cores);
// Deals the tiles to the cores, from core 0 on.
void emit_chain(Emitter *emitter, Chain *chain);
// How many cores get any.
int chain_core_count(const Chain *chain);
// Makes the chain ready for a core that holds none of its buffers.
void chain_start_core(Chain *chain);
// Emits all the tiles on the emitter's core. What an earlier stripe left in a buffer is not loaded again.
void emit_chain_stripe(Emitter *emitter, Chain *chain);

// Adds the work of the whole chain to a report.
void report_chain(const Chain *chain, KernelReport *report);
const char *chain_text(Arena *arena, const Chain *chain);
