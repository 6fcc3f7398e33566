// A tile NPU as its target file describes it. A .npub holds the same description, so both are read as JSON.
#pragma once

#include <jansson.h>

#include "codegen/tile/machine/isa.h"
#include "support/context.h"

enum { MAX_MEMORIES = 16, MAX_PIPES = 12, MAX_FLAG_IDS = 64, MAX_CORES = 128 };

// What a memory is used for. One memory may have several roles.
typedef enum Role {
    ROLE_MAIN,  // tensors and constants
    ROLE_STAGE, // panels of the matrix engine's operands
    ROLE_LEFT,
    ROLE_RIGHT,
    ROLE_SUMS,
    ROLE_BIAS,
    ROLE_SCALE,
    ROLE_VECTOR,      // copies pass through it too. A chip that has no vector engine may lack it
    ROLE_LEFT_SCALES, // these two only with MX
    ROLE_RIGHT_SCALES,
    ROLE_COUNT,
} Role;

typedef struct TileMemory {
    const char *name;
    int64_t bytes;
    double picojoules_per_byte;
} TileMemory;

typedef struct Path {
    int pipe;
    double bytes_per_cycle; // 0 where there is no path
    int64_t latency;
} Path;

typedef struct MatrixEngine {
    int pipe;
    int64_t rows, columns; // a step multiplies this many rows by this many columns,
    int64_t depth_bytes;   // each of this many bytes
    int64_t fixed_cycles;
    int64_t step_cycles[SCALAR_COUNT]; // 0 for a type that it does not take
    bool has_tf32, has_mx;
    int64_t scale_bits;   // the fraction bits of a float scale that a store keeps
    bool has_fixed_scale; // a store can rescale exactly as TFLite does
    double picojoules_per_mac;
} MatrixEngine;

typedef struct VectorCost {
    int64_t per_repeat, fixed;
} VectorCost;

typedef struct VectorEngine {
    bool exists;
    int pipe;
    int64_t repeat_bytes;
    VectorCost costs[TILE_OPCODE_COUNT];
    double picojoules_per_byte;
} VectorEngine;

// Each core has its own pipes, engines and flags, and its own copy of every memory but the main one.
typedef struct Cores {
    int count;
    double main_bytes_per_cycle; // what the main memory serves to all the cores together; 0 for no limit
    int64_t cache_bytes;         // the size of a cache in front of the main memory, which the cores share
    int64_t barrier_cycles;
} Cores;

typedef struct PowerMode {
    const char *name;
    double megahertz;
    double energy_factor; // multiplies every figure in picojoules
    double idle_milliwatts;
} PowerMode;

// Sizes that the search must always try.
typedef struct AdvisedTile {
    int64_t m, k, panel_k, n;
} AdvisedTile;

typedef struct TileEncoding TileEncoding;

typedef struct Machine {
    const char *name;
    json_t *description;
    VEC(TileMemory) memories;
    VEC(const char *) pipes;
    int roles[ROLE_COUNT]; // indices of memories, or MEMORY_ABSENT
    Path paths[MAX_MEMORIES][MAX_MEMORIES];
    MatrixEngine matrix;
    VectorEngine vector;
    Cores cores;
    int64_t alignment, burst_bytes, flag_ids;
    int64_t role_alignments[ROLE_COUNT]; // see `machine_alignment`
    bool left_is_nz;                     // the left operand's tiles are in NZ, and not in ZZ
    bool blocks_images;                  // convolutions hand on NC1HWC0, and not the model's own layout
    VEC(PowerMode) power_modes;
    const PowerMode *default_power;
    VEC(AdvisedTile) advised;
    const TileEncoding *encoding; // NULL if its streams are in npus's own format
    Map spans;                    // from parts of the description to their Span, where a target file says
} Machine;

// Why a description was refused.
typedef struct MachineFault {
    const char *constant; // the name of the constant that is wrong
    const char *message;
    // Any of these may be NULL: the part that is wrong, one with which it conflicts, and the instruction that has it.
    const json_t *part, *other, *whole;
} MachineFault;

// The names of the constants that make up a description, ended by NULL.
extern const char *const machine_constants[];

// `description` has those constants as keys, and must live as long as the context. NULL if it is wrong.
Machine *machine_read(Context *ctx, const char *name, json_t *description, MachineFault *fault);
// The default mode for a NULL `name`. Reports and returns NULL if there is no such mode.
const PowerMode *machine_power_mode(Context *ctx, const Machine *machine, const char *name);
// Hands a JSON value to the context, which frees it.
json_t *json_owned(Context *ctx, json_t *json);

static inline const TileMemory *machine_memory(const Machine *machine, Role role) {
    return &machine->memories.items[machine->roles[role]];
}

static inline const Path *machine_path(const Machine *machine, Role from, Role to) {
    return &machine->paths[machine->roles[from]][machine->roles[to]];
}

// The least common multiple of two small numbers.
static inline int64_t common_multiple(int64_t a, int64_t b) {
    int64_t multiple = a;
    while (multiple % b != 0) multiple += a;
    return multiple;
}

// C0: how many elements a step of the matrix engine takes along K.
static inline int64_t machine_lanes(const Machine *machine, Scalar scalar) {
    return machine->matrix.depth_bytes / scalar_bytes(scalar);
}

// The rows of a fractal of the left operand, or the columns of one of the right operand.
static inline int64_t fractal_rows(const Machine *machine, bool is_right) {
    return is_right ? machine->matrix.columns : machine->matrix.rows;
}

// The size of an operand of the matrix engine, padded to whole fractals.
static inline int64_t fractal_bytes(const Machine *machine, bool is_right, Scalar scalar, int64_t rows, int64_t depth) {
    return round_up(rows, fractal_rows(machine, is_right)) *
           round_up(depth * scalar_bytes(scalar), machine->matrix.depth_bytes);
}

// The size of a tile of sums, likewise padded.
static inline int64_t sums_bytes(const Machine *machine, int64_t m, int64_t n) {
    return round_up(m, machine->matrix.rows) * round_up(n, machine->matrix.columns) * 4;
}

// The multiple at which a tile in that role starts: a whole fractal for the matrix engine's.
static inline int64_t machine_alignment(const Machine *machine, Role role) {
    return machine->role_alignments[role];
}

// Whether a store multiplies by exactly this scale.
bool machine_keeps_scale(const Machine *machine, float scale);
