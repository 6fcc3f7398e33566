// Places barriers by tracking, for each byte of the work area, which cores have read and written it since the last one.
//
// A layer needs a barrier before it if one of its cores would read what another has written, or write what another has
// read or written. Ranges would not do, as the shares of a tensor in NC1HWC0 interleave. With bytes, a core that goes
// on to read only its own results does not wait for the others.
#include "codegen/tile/emit/barriers.h"

// An owner is 1 more than the number of a core, or one of these.
enum { NOBODY = 0, SEVERAL = MAX_CORES + 1 };

typedef struct Owners {
    const Machine *machine;
    uint8_t *writers, *users; // by byte; the users are those that have read it or written it
    int64_t work_bytes;
} Owners;

typedef enum Visit { VISIT_CHECK, VISIT_CLAIM, VISIT_RELEASE } Visit;

// Returns false if the visit is a check, and finds a conflict.
static bool visit_run(Owners *owners, Visit visit, int64_t address, int64_t count, uint8_t own, bool writes) {
    uint8_t *writers = owners->writers + address, *users = owners->users + address, conflicts = 0;
    const uint8_t *rivals = writes ? users : writers;
    switch (visit) {
    case VISIT_CHECK:
        for (int64_t i = 0; i < count; i++) conflicts |= (rivals[i] != NOBODY) & (rivals[i] != own);
        break;
    case VISIT_CLAIM:
        for (int64_t i = 0; i < count; i++) users[i] = users[i] == NOBODY || users[i] == own ? own : SEVERAL;
        if (writes) memset(writers, own, (size_t)count);
        break;
    case VISIT_RELEASE:
        memset(users, NOBODY, (size_t)count);
        memset(writers, NOBODY, (size_t)count);
        break;
    }
    return !conflicts;
}

// Visits every byte of the work area that the commands from `first` up to `end` touch. Stops at a conflict.
static bool visit_commands(Owners *owners, Visit visit, const Commands *commands, int first, int end) {
    for (int index = first; index < end; index++) {
        const Command *command = commands->items[index];
        for (int i = 0; i < opcode_info(command->opcode)->operand_count; i++) {
            const TileOperand *operand = &command->operands[i];
            if (operand->memory != owners->machine->roles[ROLE_MAIN] || operand->address >= owners->work_bytes)
                continue;
            ByteRuns runs = byte_runs_first(command, operand);
            do {
                ASSERT(runs.address + runs.bytes <= owners->work_bytes);
                if (!visit_run(owners, visit, runs.address, runs.bytes, (uint8_t)(command->core + 1), i == 0))
                    return false;
            } while (byte_runs_next(&runs));
        }
    }
    return true;
}

Commands place_barriers(Arena *arena, const Machine *machine, const Commands *commands, int64_t work_bytes) {
    if (machine->cores.count == 1) return *commands;
    Owners owners = {.machine = machine, .work_bytes = work_bytes};
    Emitter placed = {.arena = arena, .machine = machine};
    for (int first = 0, end = 0, since = 0; first < commands->count; first = end) {
        placed.layer = commands->items[first]->layer;
        while (end < commands->count && commands->items[end]->layer == placed.layer) end++;
        if (first > 0 && !visit_commands(&owners, VISIT_CHECK, commands, first, end)) {
            emit_barrier(&placed);
            visit_commands(&owners, VISIT_RELEASE, commands, since, first);
            since = first;
        }
        for (int i = first; i < end; i++) vec_push(arena, &placed.commands, commands->items[i]);
        if (end == commands->count) break;
        if (first == 0) {
            owners.writers = NEW_ARRAY(arena, uint8_t, work_bytes);
            owners.users = NEW_ARRAY(arena, uint8_t, work_bytes);
        }
        visit_commands(&owners, VISIT_CLAIM, commands, first, end);
    }
    return placed.commands;
}
