// The commands of a tile NPU, and their bytes. docs/npub.md says what each does.
#pragma once

#include "support/tensor/scalar.h"
#include "support/text.h"
#include "support/vec.h"

enum { MAX_WALK_RANK = 5, MAX_OPERANDS = 6, MAX_FIELDS = 17, LOOKUP_ENTRIES = 256, MX_BLOCK = 32 };

enum { LARGEST_WINDOW = 1 << 16 }; // in img2col

// The numbers are those in a file, so a new opcode goes at the end.
typedef enum Opcode {
    TILE_SET,
    TILE_WAIT,
    TILE_COPY,
    TILE_STORE,
    TILE_EXTRACT,
    TILE_IMG2COL,
    TILE_MATMUL,

    // The vector engine's.
    TILE_CONVERT,
    TILE_ADD,
    TILE_SUBTRACT,
    TILE_MULTIPLY,
    TILE_DIVIDE,
    TILE_MAXIMUM,
    TILE_MINIMUM,
    TILE_ABS,
    TILE_EXP,
    TILE_LOG,
    TILE_SQRT,
    TILE_ROUND,
    TILE_ROUND_AWAY,
    TILE_HIGH_MULTIPLY,
    TILE_SHIFT_LEFT,
    TILE_SHIFT_RIGHT,
    TILE_LEADING_ZEROS,
    TILE_LOOKUP,
    TILE_REDUCE_SUM,
    TILE_REDUCE_MAX,
    TILE_REDUCE_MIN,
    TILE_LESS,
    TILE_EQUAL,
    TILE_MASK,

    TILE_BARRIER,
    TILE_OPCODE_COUNT,
} Opcode;

// In place of a memory's index.
enum { MEMORY_ABSENT = -2, MEMORY_IMMEDIATE = -1 };

typedef struct TileOperand {
    int memory;
    Scalar scalar;
    int32_t address;                // in bytes; for an immediate, its bits as an int32 or a float32
    int32_t strides[MAX_WALK_RANK]; // in elements
} TileOperand;

typedef enum Tf32Mode { TF32_OFF, TF32_TIES_EVEN, TF32_TIES_AWAY } Tf32Mode;

typedef struct FlagFields {
    int32_t from, to, id;
} FlagFields;

typedef struct StoreFields {
    int32_t accumulates, zero_point;
    int32_t low, high; // bits, as for an immediate
} StoreFields;

// A window of a panel in NZ. Rows are those of the left operand, or the columns of the right one.
typedef struct ExtractFields {
    int32_t is_right, rows, depth;
    int32_t first_row, first_depth;
    int32_t panel_rows, is_transposed;
} ExtractFields;

// A window of the matrix that img2col makes of an image in C1HWC0.
typedef struct Img2colFields {
    int32_t rows, depth, first_row, first_depth;
    int32_t channels, height, width, out_width;
    int32_t taps[2], stride[2], dilation[2], padding[2]; // down, then across
    int32_t pad_value;
} Img2colFields;

typedef struct MatmulFields {
    int32_t m, k, n, accumulates, tf32;
} MatmulFields;

// The operands of TILE_MATMUL.
enum { MATMUL_SUMS, MATMUL_LEFT, MATMUL_RIGHT, MATMUL_BIAS, MATMUL_LEFT_SCALES, MATMUL_RIGHT_SCALES };

typedef struct Command {
    Opcode opcode;
    int layer; // an index into the file's layers
    int core;  // the core in whose stream it stands
    // A walk visits every index of these extents, and each operand follows with its own strides.
    int rank;
    int32_t extents[MAX_WALK_RANK];
    const TileOperand *operands; // the destination first
    union {
        int32_t fields[MAX_FIELDS];
        FlagFields flag;
        StoreFields store;
        ExtractFields extract;
        Img2colFields img2col;
        MatmulFields matmul;
    };
} Command;

// The streams of all the cores may be mixed in one list. Only the order within each core has a meaning.
typedef VEC(const Command *) Commands;

// The element types that a vector command computes with.
typedef enum Domain { ON_INTEGERS = 1, ON_FLOATS = 2, ON_BOTH = 3 } Domain;

typedef struct OpcodeInfo {
    const char *name;
    int operand_count;
    bool is_walk;
    Domain domain;
    const char *fields[MAX_FIELDS + 1]; // their names, ended by NULL
} OpcodeInfo;

const OpcodeInfo *opcode_info(Opcode opcode);
const char *operand_name(Opcode opcode, int operand);
// The number of an element type in a .npub, or -1 if no command can have that type.
int stored_type_number(Scalar scalar);

static inline bool opcode_is_flag(Opcode opcode) {
    return opcode <= TILE_WAIT;
}

// Whether it only orders other commands.
static inline bool opcode_is_sync(Opcode opcode) {
    return opcode_is_flag(opcode) || opcode == TILE_BARRIER;
}

static inline bool opcode_is_vector(Opcode opcode) {
    return opcode >= TILE_CONVERT && opcode <= TILE_MASK;
}

static inline bool opcode_is_reduction(Opcode opcode) {
    return opcode >= TILE_REDUCE_SUM && opcode <= TILE_REDUCE_MIN;
}

// Whether the engines can hold it in their 32-bit lanes.
bool scalar_fits_lanes(Scalar scalar);
// Whether a vector command can have an operand of that type.
bool opcode_takes(Opcode opcode, Scalar scalar);
// The type in which the matrix engine sums products of `operand`.
Scalar accumulator_of(Scalar operand);

// A number as an immediate of that type has it, and back.
int32_t immediate_bits(Scalar scalar, double value);
double immediate_value(Scalar scalar, int32_t bits);

int64_t walk_count(const Command *command);
// The bytes from an operand's first to its last in a walk. Past 2^40 the result is only sure to be that large.
int64_t walk_span(const Command *command, const TileOperand *operand);

// Visits the bytes that one operand of a walk touches, in runs of adjacent bytes and in no particular order.
typedef struct ByteRuns {
    int64_t address, bytes; // the current run
    int rank;               // the axes that step from run to run, with the innermost first
    int64_t extents[MAX_WALK_RANK], steps[MAX_WALK_RANK], index[MAX_WALK_RANK];
} ByteRuns;

ByteRuns byte_runs_first(const Command *command, const TileOperand *operand);
// Moves on to the next run. False once there are no more.
bool byte_runs_next(ByteRuns *runs);

void command_encode(const Command *command, Text *out);
// Takes one command from the front of `bytes`. False if they do not hold one. Its meaning is not checked.
bool command_decode(Arena *arena, Bytes *bytes, Command *command);

// Lists the axes of a walk in the order of the operand's addresses, from the least stride to the greatest.
void sort_axes_by_stride(const Command *command, const TileOperand *operand, int axes[MAX_WALK_RANK]);
