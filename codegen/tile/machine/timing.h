// The cost of each command, and the times at which concurrent pipes and cores run them. All of it is modelled.
#pragma once

#include "codegen/tile/machine/machine.h"

// The commands given to these functions must be legal on the machine.
// A barrier has no pipe: it holds them all.
int command_pipe(const Machine *machine, const Command *command);
int64_t command_cycles(const Machine *machine, const Command *command);
// The bytes that a command reads from and writes to the main memory, in whole bursts.
int64_t command_main_bytes(const Machine *machine, const Command *command);
double command_picojoules(const Machine *machine, const Command *command);
// The bytes from the first that an operand touches to the last.
int64_t operand_span(const Machine *machine, const Command *command, int index);

// The matrix engine's time on whole fractals, without its fixed cycles.
int64_t matrix_cycles(const Machine *machine, Scalar scalar, int64_t m, int64_t k, int64_t n);

typedef struct PipeTimes {
    int64_t cycles;
    int64_t cached_bytes;   // the bytes that the cache served in place of the main memory
    int64_t *starts, *ends; // by command
    int *order;             // the commands that ran, each after all that it waited for
    int finished;           // how many ran: fewer than all is a deadlock
    int stuck;              // in a deadlock, the first command that did not run
} PipeTimes;

// Each pipe runs its own commands in order. A wait stalls until its flag is raised, and lowers it. A set stalls while
// its flag is still raised. A barrier stalls until every pipe of every core has finished all that is before it.
PipeTimes run_pipes(Arena *arena, const Machine *machine, const Commands *commands);

// The flags of one core.
static inline int flag_count(const Machine *machine) {
    return machine->pipes.count * machine->pipes.count * (int)machine->flag_ids;
}

static inline int flag_index(const Machine *machine, FlagFields flag) {
    return (flag.from * machine->pipes.count + flag.to) * (int)machine->flag_ids + flag.id;
}
