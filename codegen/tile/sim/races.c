// Finds races by the happens-before relation.
//
// Each pipe keeps a vector clock of the commands that are sure to have finished, and a flag carries its setter's clock
// to its waiter. A command races with an earlier one that its pipe's clock does not cover, if they share a byte and one
// of them writes. Ranges are compared first, and only where they overlap are the walks compared byte by byte.
//
// Only barriers order one core against another, and cores share only the main memory. So each byte of that has a record
// of the cores that have used it since the last barrier.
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

typedef struct CoreHistory {
    VectorClock pipes[MAX_PIPES];
    Flag *flags;
    Accesses reads[MAX_MEMORIES][MAX_PIPES], writes[MAX_MEMORIES][MAX_PIPES];
} CoreHistory;

// The cores that have used a byte of the main memory since the last barrier.
typedef struct ByteUsers {
    uint8_t core; // 1 more than the one core that has; or NO_CORE, or SEVERAL_CORES, which have then only read it
    bool is_written;
} ByteUsers;

enum { NO_CORE = 0, SEVERAL_CORES = MAX_CORES + 1 };

struct RaceFinder {
    Arena *arena;
    const Machine *machine;
    const Commands *commands;
    CoreHistory *cores;
    ByteUsers *users; // for each byte of the work area; NULL if there is one core
    int64_t work_bytes;
    Accesses shared; // the accesses that `users` records
};

RaceFinder *race_finder_new(Arena *arena, const Machine *machine, const Commands *commands, int64_t work_bytes) {
    RaceFinder *finder = NEW(arena, RaceFinder);
    *finder = (RaceFinder){.arena = arena,
                           .machine = machine,
                           .commands = commands,
                           .cores = NEW_ARRAY(arena, CoreHistory, machine->cores.count),
                           .users = machine->cores.count > 1 ? NEW_ARRAY(arena, ByteUsers, work_bytes) : NULL,
                           .work_bytes = work_bytes};
    for (int core = 0; core < machine->cores.count; core++)
        finder->cores[core].flags = NEW_ARRAY(arena, Flag, flag_count(machine));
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

// Records the bytes that an access to the main memory uses. Returns one for which it races with another core, or -1.
static int64_t add_user(RaceFinder *finder, Access access) {
    const Command *command = finder->commands->items[access.command];
    uint8_t own = (uint8_t)(command->core + 1);
    bool writes = access.operand == 0;
    ByteRuns runs = byte_runs_first(command, &command->operands[access.operand]);
    do {
        for (int64_t byte = runs.address; byte < MIN(runs.address + runs.bytes, finder->work_bytes); byte++) {
            ByteUsers *users = &finder->users[byte];
            bool is_shared = users->core != NO_CORE && users->core != own;
            if (is_shared && (writes || users->is_written)) return byte;
            *users = (ByteUsers){.core = is_shared ? SEVERAL_CORES : own, .is_written = users->is_written || writes};
        }
    } while (byte_runs_next(&runs));
    vec_push(finder->arena, &finder->shared, access);
    return -1;
}

static bool find_race_between_cores(RaceFinder *finder, Access access, Race *race) {
    if (!finder->users || race->memory != finder->machine->roles[ROLE_MAIN] || access.begin >= finder->work_bytes)
        return false;
    race->address = add_user(finder, access);
    if (race->address < 0) return false;
    const Command *const *commands = finder->commands->items;
    access.begin = race->address;
    access.end = race->address + 1;
    vec_each(other, &finder->shared)
        if (commands[other->command]->core != commands[access.command]->core &&
            (access.operand == 0 || other->operand == 0) && shared_byte(finder, access, *other) >= 0)
            race->other = other->command;
    ASSERT(race->other >= 0);
    return true;
}

// The barriers that the cores pass together are seen one after another, so the first of them clears the records.
static void see_barrier(RaceFinder *finder, CoreHistory *core, int index) {
    for (int pipe = 0; pipe < MAX_PIPES; pipe++)
        for (int other = 0; other < MAX_PIPES; other++) core->pipes[pipe].before[other] = index + 1;
    vec_each(access, &finder->shared) {
        const Command *command = finder->commands->items[access->command];
        ByteRuns runs = byte_runs_first(command, &command->operands[access->operand]);
        do {
            int64_t count = MIN(runs.bytes, finder->work_bytes - runs.address);
            if (count > 0) memset(&finder->users[runs.address], 0, (size_t)count * sizeof(ByteUsers));
        } while (byte_runs_next(&runs));
    }
    finder->shared.count = 0;
}

Race race_finder_see(RaceFinder *finder, int index) {
    const Machine *machine = finder->machine;
    const Command *command = finder->commands->items[index];
    CoreHistory *core = &finder->cores[command->core];
    Race race = {.other = -1};
    if (command->opcode == TILE_BARRIER) {
        see_barrier(finder, core, index);
        return race;
    }
    int pipe = command_pipe(machine, command);
    VectorClock *known = &core->pipes[pipe];
    known->before[pipe] = index + 1;
    if (opcode_is_flag(command->opcode)) {
        Flag *flag = &core->flags[flag_index(machine, command->flag)];
        for (int i = 0; i < MAX_PIPES; i++) known->before[i] = MAX(known->before[i], flag->clock.before[i]);
        *flag = (Flag){.clock = *known, .is_raised = command->opcode == TILE_SET, .user = index};
    }

    for (int i = 0; i < opcode_info(command->opcode)->operand_count; i++) {
        const TileOperand *operand = &command->operands[i];
        if (operand->memory < 0) continue;
        race.memory = operand->memory;
        Access access = {.command = index,
                         .operand = i,
                         .begin = operand->address,
                         .end = operand->address + operand_span(machine, command, i)};
        if (find_race_between_cores(finder, access, &race)) return race;
        Accesses *reads = core->reads[race.memory], *writes = core->writes[race.memory];
        for (int other = 0; other < machine->pipes.count; other++)
            if (find_race(finder, &writes[other], known->before[other], access, &race) ||
                (i == 0 && find_race(finder, &reads[other], known->before[other], access, &race)))
                return race;
        vec_push(finder->arena, i == 0 ? &writes[pipe] : &reads[pipe], access);
    }
    return race;
}

int race_finder_raised_flag(const RaceFinder *finder) {
    for (const CoreHistory *core = finder->cores; core < finder->cores + finder->machine->cores.count; core++)
        for (int i = 0; i < flag_count(finder->machine); i++)
            if (core->flags[i].is_raised) return core->flags[i].user;
    return -1;
}
