// An instruction has a few loops, each with its own ranges for the extent and the strides. A walk's loops are handed to
// them from the innermost out: each takes the first whose strides it can hold. A loop that is too long becomes two,
// one within runs and one over them, and what is left over at its end becomes a walk of its own. The loops that find no
// place are unrolled.
//
// The parts visit the same elements as the whole, perhaps in another order. That is safe, as no walk reads what another
// of its indices has written, but for a reduction's running result.
#include "codegen/tile/emit/fit.h"

#include "codegen/tile/machine/encoding.h"

enum { WALKED_OPERANDS = 3 };

typedef struct WalkLoop {
    int64_t extent, strides[WALKED_OPERANDS];
} WalkLoop;

// A walk on its way into an instruction. Both lists of loops have the innermost first.
typedef struct Fitting {
    WalkLoop placed[MAX_WALK_RANK], waiting[MAX_WALK_RANK];
    int placed_count, waiting_count;
    int64_t starts[WALKED_OPERANDS]; // in elements
} Fitting;

typedef struct Fitter {
    Arena *arena;
    const Machine *machine;
    const Instruction *instruction;
    const Command *whole;
    int operand_count;
    Commands *out;
    bool has_misfit;
} Fitter;

static void append_copy(Arena *arena, Command command, Commands *out) {
    command.operands = COPY_ARRAY(arena, TileOperand, command.operands, opcode_info(command.opcode)->operand_count);
    vec_push(arena, out, COPY_ARRAY(arena, Command, &command, 1));
}

static void append_placed(Fitter *fitter, const Fitting *fitting) {
    Command command = *fitter->whole;
    TileOperand operands[WALKED_OPERANDS];
    command.operands = operands;
    command.rank = fitting->placed_count;
    while (command.rank > 1 && fitting->placed[command.rank - 1].extent == 1) command.rank--;
    for (int i = 0; i < fitter->operand_count; i++) {
        operands[i] = fitter->whole->operands[i];
        if (operands[i].memory >= 0)
            operands[i].address += (int32_t)(fitting->starts[i] * scalar_bytes(operands[i].scalar));
        for (int axis = 0; axis < command.rank; axis++) {
            const WalkLoop *loop = &fitting->placed[command.rank - 1 - axis];
            command.extents[axis] = (int32_t)loop->extent;
            operands[i].strides[axis] = (int32_t)loop->strides[i];
        }
    }
    fitter->has_misfit |= !machine_can_encode(fitter->machine, &command);
    append_copy(fitter->arena, command, fitter->out);
}

static void skip_turns(Fitting *fitting, const WalkLoop *loop, int64_t turns) {
    for (int i = 0; i < WALKED_OPERANDS; i++) fitting->starts[i] += turns * loop->strides[i];
}

static void unroll_waiting(Fitter *fitter, Fitting fitting) {
    if (fitting.waiting_count == 0) {
        append_placed(fitter, &fitting);
        return;
    }
    WalkLoop outermost = fitting.waiting[--fitting.waiting_count];
    for (int64_t turn = 0; turn < outermost.extent; turn++, skip_turns(&fitting, &outermost, 1))
        unroll_waiting(fitter, fitting);
}

static bool holds_strides(const Fitter *fitter, int place, const WalkLoop *loop) {
    for (int i = 0; i < fitter->operand_count; i++) {
        const BitField *field = fitter->instruction->fields[operand_slot(i, PART_STRIDES + place)];
        if (fitter->whole->operands[i].memory >= 0 &&
            (field ? !field_holds(field, loop->strides[i]) : loop->strides[i]))
            return false;
    }
    return true;
}

// Gives the next place a run of `length` turns of a waiting loop, which goes on waiting if it has more such runs.
static void place_run(Fitting *fitting, int index, int64_t length) {
    WalkLoop *loop = &fitting->waiting[index], *run = &fitting->placed[fitting->placed_count++];
    *run = *loop;
    run->extent = length;
    loop->extent /= length;
    for (int i = 0; i < WALKED_OPERANDS; i++) loop->strides[i] *= length;
    if (loop->extent == 1) memmove(loop, loop + 1, (size_t)(--fitting->waiting_count - index) * sizeof *loop);
}

static void place_loops(Fitter *fitter, Fitting fitting) {
    while (fitting.placed_count < fitter->instruction->rank) {
        int place = fitting.placed_count, index = 0;
        while (index < fitting.waiting_count && !holds_strides(fitter, place, &fitting.waiting[index])) index++;
        if (index == fitting.waiting_count) {
            fitting.placed[fitting.placed_count++] = (WalkLoop){.extent = 1};
            continue;
        }
        WalkLoop loop = fitting.waiting[index];
        int64_t most = fitter->instruction->fields[SLOT_EXTENTS + place]->most, runs = ceil_div(loop.extent, most);
        if (loop.extent % runs == 0) {
            place_run(&fitting, index, loop.extent / runs);
            continue;
        }
        Fitting head = fitting;
        place_run(&head, index, most);
        place_loops(fitter, head);
        skip_turns(&fitting, &loop, (runs - 1) * most);
        fitting.waiting[index].extent = loop.extent - (runs - 1) * most;
    }
    unroll_waiting(fitter, fitting);
}

// Of the instructions that hold one element of the walk, the one that holds the most. NULL if there is none.
static const Instruction *roomiest_form(const Machine *machine, const Command *command) {
    Command element = *command;
    element.rank = element.extents[0] = 1;
    const Instruction *best = NULL;
    double best_room = 0;
    vec_each(form, &machine->encoding->forms[command->opcode]) {
        double room = 1;
        for (int i = 0; i < (*form)->rank; i++) room *= (double)(*form)->fields[SLOT_EXTENTS + i]->most;
        if (room <= best_room || !instruction_holds(machine, *form, &element)) continue;
        best = *form;
        best_room = room;
    }
    return best;
}

bool append_fitted(Arena *arena, const Machine *machine, const Command *command, Commands *out) {
    bool fits = machine_can_encode(machine, command);
    const Instruction *instruction = fits || command->rank == 0 ? NULL : roomiest_form(machine, command);
    if (!instruction) {
        append_copy(arena, *command, out);
        return fits;
    }
    Fitter fitter = {.arena = arena,
                     .machine = machine,
                     .instruction = instruction,
                     .whole = command,
                     .operand_count = opcode_info(command->opcode)->operand_count,
                     .out = out};
    ASSERT(fitter.operand_count <= WALKED_OPERANDS);
    Fitting fitting = {0};
    for (int axis = command->rank - 1; axis >= 0; axis--) {
        if (command->extents[axis] == 1) continue;
        WalkLoop *loop = &fitting.waiting[fitting.waiting_count++];
        loop->extent = command->extents[axis];
        for (int i = 0; i < fitter.operand_count; i++) loop->strides[i] = command->operands[i].strides[axis];
    }
    place_loops(&fitter, fitting);
    return !fitter.has_misfit;
}
