// A compiled file as the runtime and the driver see it: calls of the NPU, their commands, and the plan of the arena.
#pragma once

#include "codegen/ethosu/sim/simulator.h"

typedef struct DecodedCommand {
    EthosuCommand id;
    const EthosuCommandInfo *info;
    uint32_t offset; // in bytes from the first command: how messages and listings name it
    uint16_t parameter;
    uint32_t payload;
} DecodedCommand;

// The inputs of an `ethos-u` operator, before those of the network.
enum { CALL_PAYLOAD, CALL_CONSTANTS, CALL_ARENA, CALL_FAST, CALL_FIRST_INPUT };

typedef struct DecodedCall {
    const TfliteOperator *op;
    int index;                    // among the subgraph's operators
    VEC(DecodedCommand) commands; // the last is STOP
} DecodedCall;

enum { UNPLANNED = -1 };

struct EthosuProgram {
    const char *path;
    const TfliteModel *model;
    const TfliteSubgraph *graph;
    const EthosuConfig *config;
    DecodedCall **calls; // by operator; NULL for one on the CPU
    int64_t *offsets;    // in the arena, by tensor; UNPLANNED for a constant, and where the runtime chooses
    bool *is_fast;       // by tensor: whether some call has it as its fast region, and not as its arena too
};

static inline const Tensor *program_tensor(const EthosuProgram *program, int32_t index) {
    return &program->graph->tensors.items[index].value;
}

static inline int command_words(const DecodedCommand *command) {
    return command->info->code & ETHOSU_HAS_PAYLOAD ? 2 : 1;
}

// What TFLite Micro fills a variable tensor with when it resets it.
static inline int reset_byte(const Tensor *state) {
    return state->dtype.storage == SCALAR_INT8 ? dtype_zero_point(state->dtype, 0) : 0;
}

// The value that a command gives an address or a stride.
int64_t command_address(const DecodedCommand *command);
// The tensor whose memory the runtime binds to a region, or TFLITE_NO_TENSOR.
int32_t call_region_tensor(const DecodedCall *call, int region);
// Where the planned tensors end. TFLite Micro counts the fast region among them, even where the driver replaces it.
int64_t program_arena_bytes(const EthosuProgram *program, bool with_fast_region);
// The most that any call asks of the fast region.
int64_t program_fast_bytes(const EthosuProgram *program);

// The command that is being looked at.
typedef struct Site {
    Context *ctx;
    const EthosuProgram *program;
    const DecodedCall *call;
    const DecodedCommand *command;
} Site;

// Reports an error that names the command, and returns false.
bool fault(const Site *site, const char *format, ...) PRINTF_LIKE(2, 3);
// "CONV at 0x01a4"
const char *command_place(Arena *arena, const DecodedCommand *command);
