// The state of a simulated tile NPU, and what each command does to it.
#pragma once

#include "codegen/tile/machine/npub.h"

typedef struct ChipMemory {
    uint8_t *bytes;
    uint8_t *written; // 1 for each byte that holds a value
    int64_t size;
} ChipMemory;

typedef struct Chip {
    const Machine *machine;
    ChipMemory (*cores)[MAX_MEMORIES]; // the memories of each core, of which the main one is the same in all
    ChipMemory *memories;              // those of the core whose command is running
    Arena *scratch;                    // rewound after each command
    const float *halves;               // the value of each float16
    // The first byte that a command read before any had written it.
    int unwritten_memory; // MEMORY_ABSENT while there is none
    int64_t unwritten_address;
} Chip;

// Elements at equal distances.
typedef struct ElementRun {
    int memory;
    Scalar scalar;
    int64_t address; // in bytes
    int64_t stride;  // in elements
    int64_t count;
} ElementRun;

// Every access goes through these, which keep track of what has been written. The strip must lie in its memory.
const void *strip_read(Chip *chip, ElementRun strip);
void *strip_write(Chip *chip, ElementRun strip);
// These two do the same with the elements as numbers. Floats round to nearest even, and integers wrap.
void strip_load(Chip *chip, ElementRun strip, double *values);
void strip_store(Chip *chip, ElementRun strip, const double *values);

// Visits a walk in strips along its last axis. Start with `{.command = command}`.
typedef struct WalkCursor {
    const Command *command;
    int32_t index[MAX_WALK_RANK];
    bool is_done;
} WalkCursor;

enum { LONGEST_STRIP = 256 };

// Gives the next strip of each operand. False once there are no more.
bool next_strips(WalkCursor *cursor, ElementRun strips[3]);

// The commands must be legal.
void execute_copy(Chip *chip, const Command *command);
void execute_store(Chip *chip, const Command *command);
void execute_vector(Chip *chip, const Command *command);
void execute_extract(Chip *chip, const Command *command);
void execute_img2col(Chip *chip, const Command *command);
void execute_matmul(Chip *chip, const Command *command);
