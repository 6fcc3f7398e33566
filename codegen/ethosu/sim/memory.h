// All that the NPU and the CPU can reach, as one run of bytes that knows which of them have been written.
// Regions that overlap on the board overlap here, so every check compares real places.
#pragma once

#include "codegen/ethosu/sim/operation.h"

typedef struct Memory {
    const EthosuProgram *program;
    const EthosuSystem *system;
    uint8_t *bytes;
    uint8_t *written;   // 1 or 0 for each of those
    int64_t *addresses; // by tensor; UNPLANNED for a constant that no call of the NPU takes
    Range fast, tables;
    int64_t constants; // where `bytes` ends. The constants have places from here on, but stay in the file
} Memory;

// Lays out the tensors. Fails if that is more than the simulator takes.
bool memory_create(Context *ctx, const EthosuProgram *program, const EthosuSystem *system, Memory *memory);
void memory_reset_state(Memory *memory);
// Forgets that anything was written but constants and state, as between two inferences.
void memory_forget(Memory *memory);

Range memory_tensor(const Memory *memory, int32_t tensor);
// The first byte that nothing has written, or -1.
int64_t memory_unwritten(const Memory *memory, Range range);

static inline void memory_mark(Memory *memory, Range range, bool written) {
    memset(memory->written + range.start, written, (size_t)(range.end - range.start));
}

// Copies the row of `source` that starts at the place `row`. A copy may carry unwritten bytes along,
// such as the spare lanes of bricks. They stay unwritten. Returns false if it carried nothing else.
bool memory_copy(Memory *memory, int64_t target, const Operand *source, int64_t row);

// Turns the addresses of an operation's operands into places in this memory. Fails for one that leaves its region.
bool memory_bind(const Memory *memory, Operation *operation);
// "byte 0x40 of region 1", for a place in a bound operand.
const char *memory_place(const Memory *memory, const Site *site, const Operand *operand, int64_t address);
