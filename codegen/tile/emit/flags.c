// Places flags by keeping a vector clock for each pipe.
//
// A pipe's clock says how far every other pipe is known to have come. The commands are visited in order. Each is
// compared with the byte ranges that other pipes have touched and that its own pipe does not yet know to be finished.
// If two conflict, a set goes after the earlier command and a wait before the later one, and the waiting pipe learns
// all that the setting pipe knew. That knowledge is what keeps implied waits out of the stream.
#include "codegen/tile/emit/flags.h"

#include "codegen/tile/machine/timing.h"

// For each pipe, the first of its commands that is not known to have finished.
typedef struct Clock {
    int known[MAX_PIPES];
} Clock;

// The range of bytes that a command reads or writes.
typedef struct Access {
    int command;
    int64_t begin, end;
} Access;

typedef VEC(Access) Accesses;

// A set after one command, and its wait before another.
typedef struct Edge {
    FlagFields flag;
    struct Edge *next_set, *next_wait;
} Edge;

typedef struct CommandFlags {
    Clock clock; // what its pipe knows once the command has run
    Edge *sets, *waits;
} CommandFlags;

// Flags join the pipes of one core, so each core has a placer.
typedef struct Placer {
    Arena *arena;
    const Machine *machine;
    CommandFlags *slots; // by command
    Clock clocks[MAX_PIPES];
    Accesses accesses[MAX_MEMORIES][MAX_PIPES][2]; // reads, then writes
    int edge_counts[MAX_PIPES][MAX_PIPES];
    int *last_waits; // by flag: the command that its newest wait stands before
    int edge_total;
    const Command **flag_commands; // by flag, its newest set and wait
} Placer;

// The newest command from `floor` on that overlaps `access`, or -1.
static int newest_overlap(const Accesses *accesses, Access access, int floor) {
    for (int i = accesses->count - 1; i >= 0 && accesses->items[i].command >= floor; i--)
        if (accesses->items[i].begin < access.end && access.begin < accesses->items[i].end)
            return accesses->items[i].command;
    return -1;
}

// Notes what a command reads and writes, and fills `needs` with the newest command of each other pipe that must finish
// first.
static void find_needs(Placer *placer, const Command *command, int index, int pipe, int *needs) {
    for (int i = 0; i < opcode_info(command->opcode)->operand_count; i++) {
        const TileOperand *operand = &command->operands[i];
        if (operand->memory < 0) continue;
        Access access = {.command = index,
                         .begin = operand->address,
                         .end = operand->address + operand_span(placer->machine, command, i)};
        bool writes = i == 0;
        for (int other = 0; other < placer->machine->pipes.count; other++) {
            for (int kind = !writes; kind < 2 && other != pipe; kind++) {
                int floor = MAX(placer->clocks[pipe].known[other], needs[other] + 1);
                int found = newest_overlap(&placer->accesses[operand->memory][other][kind], access, floor);
                needs[other] = MAX(needs[other], found);
            }
        }
        vec_push(placer->arena, &placer->accesses[operand->memory][pipe][writes], access);
    }
}

// Ids are used in turn. A set never stands before the previous wait for its id, so the stream is right in its own
// order, and cannot deadlock.
static void add_edge(Placer *placer, int from, int producer, int to, int consumer) {
    const Machine *machine = placer->machine;
    ASSERT(from != to && producer < consumer);
    Edge *edge = NEW(placer->arena, Edge);
    edge->flag =
        (FlagFields){.from = from, .to = to, .id = (int32_t)(placer->edge_counts[from][to]++ % machine->flag_ids)};
    int *last_wait = &placer->last_waits[flag_index(machine, edge->flag)];
    CommandFlags *setter = &placer->slots[MAX(producer, *last_wait)], *waiter = &placer->slots[consumer];
    *last_wait = consumer;
    edge->next_set = setter->sets;
    edge->next_wait = waiter->waits;
    setter->sets = waiter->waits = edge;
    placer->edge_total++;

    Clock *clock = &placer->clocks[to];
    for (int pipe = 0; pipe < machine->pipes.count; pipe++)
        clock->known[pipe] = MAX(clock->known[pipe], placer->slots[producer].clock.known[pipe]);
}

// Adds the waits that a command needs, and moves its pipe's clock past it.
static void order_command(Placer *placer, const Command *command, int index) {
    int pipe = command_pipe(placer->machine, command), needs[MAX_PIPES];
    for (int other = 0; other < MAX_PIPES; other++) needs[other] = -1;
    find_needs(placer, command, index, pipe, needs);
    // The newest need is met first, since waiting for that may imply the others.
    for (;;) {
        int newest = -1;
        for (int other = 0; other < placer->machine->pipes.count; other++)
            if (needs[other] >= placer->clocks[pipe].known[other] && (newest < 0 || needs[other] > needs[newest]))
                newest = other;
        if (newest < 0) break;
        add_edge(placer, newest, needs[newest], pipe, index);
    }
    placer->clocks[pipe].known[pipe] = index + 1;
    placer->slots[index].clock = placer->clocks[pipe];
}

// After a barrier, every pipe knows that all have finished what came before it.
static void order_barrier(Placer *placer, int index) {
    for (int pipe = 0; pipe < MAX_PIPES; pipe++)
        for (int other = 0; other < MAX_PIPES; other++) placer->clocks[pipe].known[other] = index + 1;
}

// Flags are most of a stream, so within a layer equal ones are one command.
static const Command *flag_command(Placer *placer, Opcode opcode, FlagFields flag, const Command *beside) {
    const Command **known = &placer->flag_commands[2 * flag_index(placer->machine, flag) + opcode];
    if (*known && (*known)->layer == beside->layer) return *known;
    Command command = {.opcode = opcode, .layer = beside->layer, .core = beside->core, .flag = flag};
    return *known = COPY_ARRAY(placer->arena, Command, &command, 1);
}

Commands place_flags(Arena *arena, const Machine *machine, const Commands *commands) {
    CommandFlags *slots = NEW_ARRAY(arena, CommandFlags, commands->count);
    Placer *placers = NEW_ARRAY(arena, Placer, machine->cores.count);
    for (Placer *placer = placers; placer < placers + machine->cores.count; placer++) {
        placer->arena = arena;
        placer->machine = machine;
        placer->slots = slots;
        placer->last_waits = NEW_ARRAY(arena, int, flag_count(machine));
        placer->flag_commands = NEW_ARRAY(arena, const Command *, 2 * flag_count(machine));
    }
    for (int i = 0; i < commands->count; i++) {
        const Command *command = commands->items[i];
        if (command->opcode == TILE_BARRIER) order_barrier(&placers[command->core], i);
        else order_command(&placers[command->core], command, i);
    }

    Commands placed = {.capacity = commands->count};
    for (int core = 0; core < machine->cores.count; core++) placed.capacity += 2 * placers[core].edge_total;
    placed.items = NEW_ARRAY(arena, const Command *, placed.capacity);
    for (int i = 0; i < commands->count; i++) {
        const Command *command = commands->items[i];
        Placer *placer = &placers[command->core];
        for (const Edge *edge = slots[i].waits; edge; edge = edge->next_wait)
            placed.items[placed.count++] = flag_command(placer, TILE_WAIT, edge->flag, command);
        placed.items[placed.count++] = command;
        for (const Edge *edge = slots[i].sets; edge; edge = edge->next_set)
            placed.items[placed.count++] = flag_command(placer, TILE_SET, edge->flag, command);
    }
    ASSERT(placed.count == placed.capacity);
    return placed;
}
