// A pipe runs its commands in order, so a load of weights waits behind the load of an input that the layer before is
// still computing. Loaded first, the weights arrive during that wait. But where there is no wait they only delay the
// first tile, so both orders are timed.
#include "codegen/tile/emit/prefetch.h"

#include "codegen/tile/machine/timing.h"

// Only so many commands of a layer are looked at, each against all before it. It is a judgement.
enum { WINDOW = 512 };

static bool writes_same_bytes(const Machine *machine, const Command *a, const Command *b) {
    const TileOperand *to_a = &a->operands[0], *to_b = &b->operands[0];
    return to_a->memory == to_b->memory && to_a->address < to_b->address + operand_span(machine, b, 0) &&
           to_b->address < to_a->address + operand_span(machine, a, 0);
}

// A layer reads only bytes on the chip that it has written. So a load may pass all the commands before it if it is the
// first to write its bytes.
static bool can_go_first(const Machine *machine, const Command *const *commands, int index, int64_t work_bytes) {
    const Command *load = commands[index];
    if (load->opcode != TILE_COPY || load->operands[1].memory != machine->roles[ROLE_MAIN] ||
        load->operands[1].address < work_bytes)
        return false;
    for (int i = 0; i < index; i++)
        if (writes_same_bytes(machine, commands[i], load)) return false;
    return true;
}

static int64_t cycles_from(const Emitter *emitter, int first) {
    ArenaMark mark = arena_mark(emitter->arena);
    Emitter trial = {.arena = emitter->arena,
                     .machine = emitter->machine,
                     .commands = {.items = emitter->commands.items + first, .count = emitter->commands.count - first}};
    int64_t cycles = emitter_cycles(&trial);
    arena_rewind(emitter->arena, mark);
    return cycles;
}

void prefetch_constants(Emitter *emitter, int previous, int first, int64_t work_bytes) {
    // With many cores the wait is at a barrier, which no load can pass.
    if (emitter->machine->cores.count > 1 || previous == first) return;
    const Command **commands = emitter->commands.items + first, *given[WINDOW], *others[WINDOW];
    int count = MIN(emitter->commands.count - first, WINDOW), moved = 0, stayed = 0;
    int64_t before = cycles_from(emitter, previous);
    memcpy(given, commands, (size_t)count * sizeof(const Command *));
    for (int i = 0; i < count; i++) {
        if (can_go_first(emitter->machine, given, i, work_bytes)) commands[moved++] = given[i];
        else others[stayed++] = given[i];
    }
    memcpy(commands + moved, others, (size_t)stayed * sizeof(const Command *));
    if (moved > 0 && cycles_from(emitter, previous) >= before)
        memcpy(commands, given, (size_t)count * sizeof(const Command *));
}
