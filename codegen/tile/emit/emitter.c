// Turns operations on regions into walks, which are the loop nests that one command can run.
//
// A region's axis may be blocked, and a walk's may not. So each axis is cut into pieces in which every operand steps
// evenly, and each piece becomes two loops: one over blocks and one within them. The loops of a nest are then sorted
// and joined, and any that a command has no room for are unrolled.
#include "codegen/tile/emit/emitter.h"

#include <math.h>

#include "codegen/tile/emit/fit.h"
#include "codegen/tile/emit/flags.h"
#include "codegen/tile/machine/timing.h"

enum { WALK_OPERANDS = 3 };

typedef struct Loop {
    int64_t extent, strides[WALK_OPERANDS];
} Loop;

// Nested loops, and where each operand starts, in elements.
typedef struct Nest {
    Loop loops[2 * MAX_REGION_RANK];
    int count;
    int64_t starts[WALK_OPERANDS];
} Nest;

typedef struct Walker {
    Emitter *emitter;
    const Command *command;
    const Region *regions;
    int operand_count;
} Walker;

void emit_command(Emitter *emitter, Command command, const TileOperand *operands) {
    command.layer = emitter->layer;
    command.core = emitter->core;
    command.operands = operands;
    emitter->is_unencodable |= !append_fitted(emitter->arena, emitter->machine, &command, &emitter->commands);
}

void emit_barrier(Emitter *emitter) {
    for (emitter->core = 0; emitter->core < emitter->machine->cores.count; emitter->core++)
        emit_command(emitter, (Command){.opcode = TILE_BARRIER}, &(TileOperand){0});
    emitter->core = 0;
}

// Whether `outer` starts where `inner` ends in every operand, so that the two are one loop.
static bool continues(const Walker *walker, const Loop *outer, const Loop *inner) {
    for (int i = 0; i < walker->operand_count; i++)
        if (outer->strides[i] != inner->strides[i] * inner->extent) return false;
    return true;
}

// Puts the loops in the order of the operand `lead`, and joins those that can be.
static void simplify_nest(const Walker *walker, int lead, Nest *nest) {
    int count = 0;
    for (int i = 0; i < nest->count; i++) {
        Loop loop = nest->loops[i];
        if (loop.extent == 1) continue;
        int at = count++;
        for (; at > 0 && nest->loops[at - 1].strides[lead] < loop.strides[lead]; at--)
            nest->loops[at] = nest->loops[at - 1];
        nest->loops[at] = loop;
    }
    nest->count = 0;
    for (int i = 0; i < count; i++) {
        Loop loop = nest->loops[i];
        if (nest->count > 0 && continues(walker, &nest->loops[nest->count - 1], &loop))
            loop.extent *= nest->loops[--nest->count].extent;
        nest->loops[nest->count++] = loop;
    }
    if (nest->count == 0) nest->loops[nest->count++] = (Loop){.extent = 1};
}

// A reduction follows its source. But folding rows shorter than a block wastes most of the engine, as the taps of a
// pool would, so it then runs along the destination.
static void order_nest(const Walker *walker, Nest *nest) {
    bool reduces = opcode_is_reduction(walker->command->opcode);
    simplify_nest(walker, reduces, nest);
    Loop *last = &nest->loops[nest->count - 1], *kept = last;
    if (!reduces || last->extent * scalar_bytes(walker->regions[1].scalar) >= walker->emitter->machine->alignment)
        return;
    while (kept > nest->loops && kept->strides[0] == 0) kept--;
    if (kept->strides[0] == 0 || kept->extent <= last->extent) return;
    Loop folded = *last;
    *last = *kept;
    *kept = folded;
}

// Loops that a walk has no room for, from `first` on, are unrolled.
static void emit_nest(const Walker *walker, Nest nest, int first) {
    if (nest.count - first > MAX_WALK_RANK) {
        for (int64_t turn = 0; turn < nest.loops[first].extent; turn++) {
            emit_nest(walker, nest, first + 1);
            for (int i = 0; i < walker->operand_count; i++) nest.starts[i] += nest.loops[first].strides[i];
        }
        return;
    }
    Command command = *walker->command;
    TileOperand operands[WALK_OPERANDS];
    command.rank = nest.count - first;
    for (int i = 0; i < walker->operand_count; i++) {
        const Region *region = &walker->regions[i];
        int64_t base = region->offset + (region->area ? region->area->address : 0);
        operands[i] = (TileOperand){.memory = region->memory,
                                    .scalar = region->scalar,
                                    .address = (int32_t)(base + nest.starts[i] * scalar_bytes(region->scalar))};
        for (int axis = 0; axis < command.rank; axis++) {
            command.extents[axis] = (int32_t)nest.loops[first + axis].extent;
            operands[i].strides[axis] = (int32_t)nest.loops[first + axis].strides[i];
        }
    }
    emit_command(walker->emitter, command, operands);
}

// Adds loops for as many indices of an axis, from `start`, as all operands step through evenly. Returns how many.
static int64_t add_piece(const Walker *walker, int axis, int64_t start, Nest *nest) {
    int64_t left = walker->regions[0].axes[axis].length - start, run = left;
    for (int i = 0; i < walker->operand_count; i++) {
        const RegionAxis *along = &walker->regions[i].axes[axis];
        if (along->block) run = MIN(run, along->block - (along->phase + start) % along->block);
    }
    Loop outer = {.extent = left / run}, inner = {.extent = run};
    for (int i = 0; i < walker->operand_count; i++) {
        const RegionAxis *along = &walker->regions[i].axes[axis];
        int64_t within = along->block ? along->block - (along->phase + start) % along->block : left;
        bool hops = along->block == run && within == run;
        if (!hops) outer.extent = MIN(outer.extent, within / run);
        inner.strides[i] = along->stride;
        outer.strides[i] = hops ? along->block_stride : along->stride * run;
        nest->starts[i] += region_axis_offset(along, start);
    }
    nest->loops[nest->count++] = outer;
    nest->loops[nest->count++] = inner;
    return outer.extent * run;
}

// Emits a nest for every combination of the pieces of `axis` and of the axes after it.
static void walk_axis(const Walker *walker, int axis, Nest *nest) {
    if (axis == walker->regions[0].rank) {
        Nest simple = *nest;
        order_nest(walker, &simple);
        emit_nest(walker, simple, 0);
        return;
    }
    int64_t starts[WALK_OPERANDS];
    memcpy(starts, nest->starts, sizeof starts);
    for (int64_t start = 0; start < walker->regions[0].axes[axis].length;) {
        start += add_piece(walker, axis, start, nest);
        walk_axis(walker, axis + 1, nest);
        nest->count -= 2;
        memcpy(nest->starts, starts, sizeof starts);
    }
}

void emit_walks(Emitter *emitter, Command command, const Region *regions) {
    Walker walker = {.emitter = emitter,
                     .command = &command,
                     .regions = regions,
                     .operand_count = opcode_info(command.opcode)->operand_count};
    ASSERT(opcode_info(command.opcode)->is_walk && walker.operand_count <= WALK_OPERANDS);
    walk_axis(&walker, 0, &(Nest){0});
}

void emit_transfer(Emitter *emitter, const Region *to, const Region *from) {
    emit_walks(emitter, (Command){.opcode = TILE_COPY}, (Region[]){*to, *from});
}

int64_t emitter_cycles(const Emitter *emitter) {
    if (emitter->is_unencodable) return UNENCODABLE_CYCLES;
    Commands placed = place_flags(emitter->arena, emitter->machine, &emitter->commands);
    return run_pipes(emitter->arena, emitter->machine, &placed).cycles;
}

int64_t region_distinct_bytes(const Region *region) {
    int64_t bytes = scalar_bytes(region->scalar);
    for (int i = 0; i < region->rank; i++) {
        const RegionAxis *axis = &region->axes[i];
        int64_t inner = axis->block ? MIN(axis->block, axis->length) : axis->length;
        if (axis->stride && (!axis->block || axis->block_stride)) bytes *= axis->length;
        else if (axis->stride) bytes *= inner;
        else if (axis->block_stride) bytes *= ceil_div(axis->length, inner);
    }
    return bytes;
}

int64_t path_cycles(const Path *path, int64_t bytes) {
    return (int64_t)ceil((double)bytes / path->bytes_per_cycle);
}

int64_t report_compulsory_bytes(const KernelReport *report) {
    int64_t bytes = 0;
    for (int i = 0; i < MAX_MEMORIES; i++) bytes += report->loaded_bytes[i] + report->stored_bytes[i];
    return bytes;
}

int64_t report_roofline_cycles(const Machine *machine, const KernelReport *report) {
    int main = machine->roles[ROLE_MAIN];
    int64_t longest = report->matrix_cycles;
    for (int i = 0; i < machine->memories.count; i++) {
        if (report->loaded_bytes[i])
            longest = MAX(longest, path_cycles(&machine->paths[main][i], report->loaded_bytes[i]));
        if (report->stored_bytes[i])
            longest = MAX(longest, path_cycles(&machine->paths[i][main], report->stored_bytes[i]));
    }
    longest = ceil_div(longest, machine->cores.count);
    Path shared = {.bytes_per_cycle = machine->cores.main_bytes_per_cycle};
    return shared.bytes_per_cycle > 0 ? MAX(longest, path_cycles(&shared, report_compulsory_bytes(report))) : longest;
}
