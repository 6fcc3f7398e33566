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

// What a generator tells of the kernel that it has emitted.
typedef struct KernelReport {
    const char *schedule;
    int64_t macs, roofline_cycles, compulsory_bytes;
} KernelReport;

// Copies the command and its operands. A walk that no instruction of the chip holds is cut into parts.
void emit_command(Emitter *emitter, Command command, const TileOperand *operands);
// Emits the fewest walks that cover the regions. There is a region for each operand, and all have one shape.
void emit_walks(Emitter *emitter, Command command, const Region *regions);
void emit_transfer(Emitter *emitter, const Region *to, const Region *from);

// The modelled time of what has been emitted, once it has its flags.
int64_t emitter_cycles(const Emitter *emitter);
// The bytes of a region's distinct elements.
int64_t region_distinct_bytes(const Region *region);
// The fewest cycles in which a path moves that many bytes.
int64_t path_cycles(const Path *path, int64_t bytes);
