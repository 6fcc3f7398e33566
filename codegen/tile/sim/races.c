// Finds races by the happens-before relation.
//
// Each pipe keeps a vector clock of the commands that are sure to have finished, and a flag carries its setter's clock
// to its waiter. A command races with an earlier one that its pipe's clock does not cover, if they share a byte and one
// of them writes. Ranges are compared first, and only where they overlap are the walks compared byte by byte.
#include "codegen/tile/sim/races.h"

#include "codegen/tile/machine/timing.h"
#include "codegen/tile/sim/chip.h"

// For each pipe, the command before which all of its commands are sure to have finished.
typedef struct VectorClock {
    int before[MAX_PIPES];
} VectorClock;

typedef struct Access {
    int command, operand;
    int64_t begin, end; // a walk may leave gaps
} Access;

typedef VEC(Access) Accesses;

// A flag passes on what its last user knew: a wait waits for the set, and the next set for that wait.
typedef struct Flag {
    VectorClock clock;
    bool is_raised;
    int user;
} Flag;

struct RaceFinder {
    Arena *arena;
    const Machine *machine;
    const Commands *commands;
    VectorClock pipes[MAX_PIPES];
    Flag *flags;
    Accesses reads[MAX_MEMORIES][MAX_PIPES], writes[MAX_MEMORIES][MAX_PIPES];
};

RaceFinder *race_finder_new(Arena *arena, const Machine *machine, const Commands *commands) {
    RaceFinder *finder = NEW(arena, RaceFinder);
    *finder = (RaceFinder){
        .arena = arena, .machine = machine, .commands = commands, .flags = NEW_ARRAY(arena, Flag, flag_count(machine))};
    return finder;
}

// Adds 1 to `marks` for each byte from `begin` up to `end` that the access touches, if it has `before` marks.
static void mark_bytes(const RaceFinder *finder, Access access, int64_t begin, int64_t end, int before,
                       uint8_t *marks) {
    const Command *command = finder->commands->items[access.command];
    if (command->rank == 0 || (command->opcode == TILE_LOOKUP && access.operand == 2)) {
        for (int64_t i = 0; i < end - begin; i++) marks[i] += marks[i] == before;
        return;
    }
    ElementRun strips[3];
    for (WalkCursor cursor = {.command = command}; next_strips(&cursor, strips);) {
        ElementRun strip = strips[access.operand];
        int64_t size = scalar_bytes(strip.scalar);
        for (int64_t i = 0, at = strip.address; i < strip.count; i++, at += strip.stride * size)
            for (int64_t byte = MAX(at, begin); byte < MIN(at + size, end); byte++)
                marks[byte - begin] += marks[byte - begin] == before;
    }
}

// The first byte that both touch, or -1.
static int64_t shared_byte(const RaceFinder *finder, Access a, Access b) {
    int64_t begin = MAX(a.begin, b.begin), end = MIN(a.end, b.end);
    if (begin >= end) return -1;
    ArenaMark mark = arena_mark(finder->arena);
    uint8_t *marks = NEW_ARRAY(finder->arena, uint8_t, end - begin);
    mark_bytes(finder, a, begin, end, 0, marks);
    mark_bytes(finder, b, begin, end, 1, marks);
    const uint8_t *both = memchr(marks, 2, (size_t)(end - begin));
    int64_t address = both ? begin + (both - marks) : -1;
    arena_rewind(finder->arena, mark);
    return address;
}

static bool find_race(const RaceFinder *finder, const Accesses *earlier, int unknown_from, Access access, Race *race) {
    for (int i = earlier->count - 1; i >= 0 && earlier->items[i].command >= unknown_from; i--) {
        race->address = shared_byte(finder, access, earlier->items[i]);
        if (race->address < 0) continue;
        race->other = earlier->items[i].command;
        return true;
    }
    return false;
}

Race race_finder_see(RaceFinder *finder, int index) {
    const Machine *machine = finder->machine;
    const Command *command = finder->commands->items[index];
    int pipe = command_pipe(machine, command);
    VectorClock *known = &finder->pipes[pipe];
    known->before[pipe] = index + 1;
    if (opcode_is_flag(command->opcode)) {
        Flag *flag = &finder->flags[flag_index(machine, command->flag)];
        for (int i = 0; i < MAX_PIPES; i++) known->before[i] = MAX(known->before[i], flag->clock.before[i]);
        *flag = (Flag){.clock = *known, .is_raised = command->opcode == TILE_SET, .user = index};
    }

    Race race = {.other = -1};
    for (int i = 0; i < opcode_info(command->opcode)->operand_count; i++) {
        const TileOperand *operand = &command->operands[i];
        if (operand->memory < 0) continue;
        race.memory = operand->memory;
        Access access = {.command = index,
                         .operand = i,
                         .begin = operand->address,
                         .end = operand->address + operand_span(machine, command, i)};
        Accesses *reads = finder->reads[race.memory], *writes = finder->writes[race.memory];
        for (int other = 0; other < machine->pipes.count; other++)
            if (find_race(finder, &writes[other], known->before[other], access, &race) ||
                (i == 0 && find_race(finder, &reads[other], known->before[other], access, &race)))
                return race;
        vec_push(finder->arena, i == 0 ? &writes[pipe] : &reads[pipe], access);
    }
    return race;
}

int race_finder_raised_flag(const RaceFinder *finder) {
    for (int i = 0; i < flag_count(finder->machine); i++)
        if (finder->flags[i].is_raised) return finder->flags[i].user;
    return -1;
}
