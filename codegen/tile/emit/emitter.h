// Gathers commands in an order that is right for one pipe. Flags come later.
#pragma once

#include "codegen/tile/machine/machine.h"
#include "codegen/tile/schedule/region.h"

typedef struct Emitter {
    Arena *arena;
    const Machine *machine;
    Commands commands;
    int layer, core;     // what new commands belong to
    bool is_unencodable; // some command fits no instruction of the chip, even in parts
} Emitter;

// The least work of a layer, which the kernels in it add up.
typedef struct KernelReport {
    int64_t macs;
    int64_t matrix_cycles; // on whole fractals
    // By memory on the chip: what must come to it from the main memory, and what must go from it to there.
    int64_t loaded_bytes[MAX_MEMORIES], stored_bytes[MAX_MEMORIES];
} KernelReport;

int64_t report_compulsory_bytes(const KernelReport *report);
// The longest of the times that the matrix engines, each path and the main memory need, with all the cores at work.
int64_t report_roofline_cycles(const Machine *machine, const KernelReport *report);

// Copies the command and its operands. A walk that no instruction of the chip holds is cut into parts.
void emit_command(Emitter *emitter, Command command, const TileOperand *operands);
// Puts a barrier in the stream of every core.
void emit_barrier(Emitter *emitter);
// Emits the fewest walks that cover the regions. There is a region for each operand, and all have one shape.
void emit_walks(Emitter *emitter, Command command, const Region *regions);
void emit_transfer(Emitter *emitter, const Region *to, const Region *from);

// Commands that the chip's instructions cannot hold count as slower than any that they can. If nothing else is found,
// they are kept, and the error can name the field.
#define UNENCODABLE_CYCLES (INT64_MAX / 2)

// The modelled time of what has been emitted, once it has its flags.
int64_t emitter_cycles(const Emitter *emitter);
// The bytes of a region's distinct elements.
int64_t region_distinct_bytes(const Region *region);
// The fewest cycles in which a path moves that many bytes.
int64_t path_cycles(const Path *path, int64_t bytes);
