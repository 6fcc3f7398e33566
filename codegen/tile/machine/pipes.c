// Works out when each command of a stream runs.
//
// The commands of each pipe of each core are linked into a queue. The pipes of a core take turns, each running until it
// stalls, for as long as any makes progress. A command's time depends only on its pipe's clock and on when its flag
// last changed, so the order of those turns does not change the result.
//
// The exception is a main memory with a bandwidth of its own. It serves transfers one at a time, in the order in which
// they start, and a transfer ends when both its path and the memory are done with it. So a pipe also stalls at such a
// transfer, and once nothing else can run, the earliest of them is served.
#include <math.h>

#include "codegen/tile/machine/timing.h"

typedef struct FlagState {
    bool is_raised;
    int64_t since;
} FlagState;

// An index of a command is the number of commands where there is none.
typedef struct CoreState {
    int heads[MAX_PIPES]; // the next command of each pipe
    int barrier;          // the next barrier, which no pipe may pass
    int64_t clocks[MAX_PIPES];
    FlagState *flags;
    int asking_pipe; // the pipe that has waited longest for the main memory, or -1
} CoreState;

// A read that has passed through the cache.
typedef struct CachedRead {
    const Command *command;
    int64_t ready;  // the cycle at which the cache has its bytes
    int64_t served; // the bytes that the main memory had served before it
} CachedRead;

typedef struct PipeRun {
    const Machine *machine;
    const Commands *commands;
    int *next; // by command: the one after it in its queue
    CoreState *cores;
    PipeTimes times;

    double memory_clock; // the cycle at which the main memory is next free
    int64_t served;      // the bytes that it has served
    int64_t served_at_barrier;
    CachedRead *cache; // a hash table with open addressing, or NULL
    size_t cache_slots;
} PipeRun;

static bool asks_main_memory(const Machine *machine, const Command *command) {
    int main = machine->roles[ROLE_MAIN];
    return machine->cores.main_bytes_per_cycle > 0 && (command->opcode == TILE_COPY || command->opcode == TILE_STORE) &&
           (command->operands[0].memory == main || command->operands[1].memory == main);
}

static void record(PipeRun *run, int index, int64_t start, int64_t end) {
    run->times.starts[index] = start;
    run->times.ends[index] = end;
    run->times.order[run->times.finished++] = index;
    run->times.cycles = MAX(run->times.cycles, end);
}

static void finish_head(PipeRun *run, CoreState *core, int pipe, int64_t end) {
    record(run, core->heads[pipe], core->clocks[pipe], end);
    core->clocks[pipe] = end;
    core->heads[pipe] = run->next[core->heads[pipe]];
}

// Runs the next command of a pipe. False if it must stall.
static bool try_head(PipeRun *run, CoreState *core, int pipe) {
    if (core->heads[pipe] >= core->barrier) return false;
    const Command *command = run->commands->items[core->heads[pipe]];
    int64_t clock = core->clocks[pipe];
    if (asks_main_memory(run->machine, command)) {
        if (core->asking_pipe < 0 || clock < core->clocks[core->asking_pipe]) core->asking_pipe = pipe;
        return false;
    }
    if (opcode_is_flag(command->opcode)) {
        FlagState *flag = &core->flags[flag_index(run->machine, command->flag)];
        if (flag->is_raised != (command->opcode == TILE_WAIT)) return false;
        clock = MAX(clock, flag->since);
        *flag = (FlagState){.is_raised = !flag->is_raised, .since = clock};
    }
    finish_head(run, core, pipe, clock + command_cycles(run->machine, command));
    return true;
}

static void run_until_stalled(PipeRun *run, CoreState *core) {
    for (int before = -1; run->times.finished > before;) {
        before = run->times.finished;
        core->asking_pipe = -1;
        for (int pipe = 0; pipe < run->machine->pipes.count; pipe++)
            while (try_head(run, core, pipe)) continue;
    }
}

static bool read_same_bytes(const Command *a, const Command *b) {
    const TileOperand *from_a = &a->operands[1], *from_b = &b->operands[1];
    bool is_same = a->rank == b->rank && from_a->address == from_b->address && from_a->scalar == from_b->scalar;
    for (int i = 0; is_same && i < a->rank; i++)
        is_same = a->extents[i] == b->extents[i] && from_a->strides[i] == from_b->strides[i];
    return is_same;
}

// The slot that holds a read of the same bytes, or else an empty one.
static CachedRead *find_cached(const PipeRun *run, const Command *command) {
    uint64_t hash = (uint32_t)command->operands[1].address;
    for (int i = 0; i < command->rank; i++)
        hash = (hash * 31 + (uint32_t)command->extents[i]) * 31 + (uint32_t)command->operands[1].strides[i];
    size_t slot = (hash * 0x9E3779B97F4A7C15u >> 32) % run->cache_slots; // Fibonacci hashing
    while (run->cache[slot].command && !read_same_bytes(run->cache[slot].command, command))
        slot = (slot + 1) % run->cache_slots;
    return &run->cache[slot];
}

// Returns the cycle at which the main memory has served a transfer that starts at `start`. The cache is modelled
// cautiously: it serves only a read that repeats an earlier one exactly, with no barrier between them and with no more
// traffic since than it can hold.
static int64_t serve(PipeRun *run, const Command *command, int64_t start) {
    const Machine *machine = run->machine;
    int64_t bytes = command_main_bytes(machine, command);
    CachedRead *cached =
        run->cache && command->operands[0].memory != machine->roles[ROLE_MAIN] ? find_cached(run, command) : NULL;
    if (cached && cached->command &&
        cached->served >= MAX(run->served_at_barrier, run->served - machine->cores.cache_bytes)) {
        run->times.cached_bytes += bytes;
        return cached->ready;
    }
    run->memory_clock = fmax(run->memory_clock, (double)start) + (double)bytes / machine->cores.main_bytes_per_cycle;
    int64_t ready = (int64_t)ceil(run->memory_clock);
    if (cached) *cached = (CachedRead){.command = command, .ready = ready, .served = run->served};
    run->served += bytes;
    return ready;
}

// Runs the transfer that has waited longest for the main memory, and what its core can then do. False if none waits.
static bool serve_earliest(PipeRun *run) {
    CoreState *first = NULL;
    for (CoreState *core = run->cores; core < run->cores + run->machine->cores.count; core++)
        if (core->asking_pipe >= 0 && (!first || core->clocks[core->asking_pipe] < first->clocks[first->asking_pipe]))
            first = core;
    if (!first) return false;
    const Command *command = run->commands->items[first->heads[first->asking_pipe]];
    int64_t start = first->clocks[first->asking_pipe], ready = serve(run, command, start);
    finish_head(run, first, first->asking_pipe, MAX(start + command_cycles(run->machine, command), ready));
    run_until_stalled(run, first);
    return true;
}

// The first command of a core that has not run.
static int first_unfinished(const PipeRun *run, const CoreState *core) {
    int first = core->barrier;
    for (int pipe = 0; pipe < run->machine->pipes.count; pipe++) first = MIN(first, core->heads[pipe]);
    return first;
}

// Takes all the cores past their next barrier. False unless all have reached one.
static bool pass_barrier(PipeRun *run) {
    CoreState *end = run->cores + run->machine->cores.count;
    for (const CoreState *core = run->cores; core < end; core++)
        if (core->barrier == run->commands->count || first_unfinished(run, core) < core->barrier) return false;
    int64_t release = run->times.cycles + run->machine->cores.barrier_cycles;
    for (CoreState *core = run->cores; core < end; core++) {
        int64_t arrival = 0;
        for (int pipe = 0; pipe < run->machine->pipes.count; pipe++) {
            arrival = MAX(arrival, core->clocks[pipe]);
            core->clocks[pipe] = release;
        }
        record(run, core->barrier, arrival, release);
        core->barrier = run->next[core->barrier];
    }
    run->served_at_barrier = run->served;
    return true;
}

static void link_queues(Arena *arena, PipeRun *run) {
    const Machine *machine = run->machine;
    int count = run->commands->count;
    for (CoreState *core = run->cores; core < run->cores + machine->cores.count; core++) {
        *core = (CoreState){.barrier = count, .flags = NEW_ARRAY(arena, FlagState, flag_count(machine))};
        for (int pipe = 0; pipe < MAX_PIPES; pipe++) core->heads[pipe] = count;
    }
    size_t transfers = 0;
    for (int i = count - 1; i >= 0; i--) {
        const Command *command = run->commands->items[i];
        CoreState *core = &run->cores[command->core];
        int *head = command->opcode == TILE_BARRIER ? &core->barrier : &core->heads[command_pipe(machine, command)];
        run->next[i] = *head;
        *head = i;
        transfers += asks_main_memory(machine, command);
    }
    run->cache_slots = 2 * transfers + 1;
    if (machine->cores.cache_bytes > 0) run->cache = NEW_ARRAY(arena, CachedRead, run->cache_slots);
}

PipeTimes run_pipes(Arena *arena, const Machine *machine, const Commands *commands) {
    int count = commands->count;
    PipeRun run = {.machine = machine,
                   .commands = commands,
                   .next = NEW_ARRAY(arena, int, count),
                   .cores = NEW_ARRAY(arena, CoreState, machine->cores.count),
                   .times = {.starts = NEW_ARRAY(arena, int64_t, count),
                             .ends = NEW_ARRAY(arena, int64_t, count),
                             .order = NEW_ARRAY(arena, int, count),
                             .stuck = count}};
    link_queues(arena, &run);
    do {
        for (int core = 0; core < machine->cores.count; core++) run_until_stalled(&run, &run.cores[core]);
        while (serve_earliest(&run)) continue;
    } while (pass_barrier(&run));

    // A core that stalls on a flag keeps the others at their barrier, so a flag is blamed before a barrier is.
    int at_barrier = count;
    for (const CoreState *core = run.cores; core < run.cores + machine->cores.count; core++) {
        int first = first_unfinished(&run, core);
        if (first < core->barrier) run.times.stuck = MIN(run.times.stuck, first);
        else at_barrier = MIN(at_barrier, first);
    }
    if (run.times.stuck == count) run.times.stuck = at_barrier;
    return run.times;
}
