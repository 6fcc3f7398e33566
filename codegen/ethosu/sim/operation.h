// The operations of a stream, each with the snapshot that it takes of the registers.
#pragma once

#include "codegen/ethosu/hardware/cost.h"
#include "codegen/ethosu/sim/operand.h"
#include "codegen/ethosu/sim/program.h"

// A DMA's source stands in the place of the IFM, and its target in that of the OFM.
enum {
    OPERAND_WEIGHTS = ETHOSU_MAP_COUNT, // one for each stream
    OPERAND_SCALES = OPERAND_WEIGHTS + ETHOSU_MAX_WEIGHT_STREAMS,
    OPERAND_TABLE = OPERAND_SCALES + ETHOSU_MAX_WEIGHT_STREAMS,
    OPERAND_COUNT,
};

typedef struct Scale {
    uint32_t multiplier;
    int shift;
    EthosuRounding rounding;
} Scale;

// What happens to a result once it is scaled.
typedef struct Activation {
    int bytes;      // of the values that are clamped, and that a table is indexed by
    bool is_signed; // likewise
    int low, high;
} Activation;

typedef struct Operation {
    Site site;
    int words; // of commands since the operation before, its own included
    Operand operands[OPERAND_COUNT];

    // The rest is for kernels.
    EthosuWork work;
    Scale scale;          // of the result; a convolution takes only the rounding from here
    Scale scale_a;        // of one operand of ADD and SUB
    uint32_t scale_b;     // of the other, in ETHOSU_SCALE_BOTH
    bool is_scale_global; // as opposed to a record for each channel, or none
    int scalar;           // IFM2_SCALAR, less its zero point
    Activation activation;
    int ifm_end, ifm2_start, accumulator_start; // banks of the internal buffer
    int blockdep;
} Operation;

static inline bool command_is_kernel(EthosuCommand id) {
    return id == ETHOSU_CONV || id == ETHOSU_DEPTHWISE || id == ETHOSU_POOL || id == ETHOSU_ELEMENTWISE;
}

// The rows or columns under a window, dilation included.
static inline int window_reach(const EthosuWindow *window) {
    return (window->taps - 1) * window->dilation + 1;
}

// The rows or columns under the windows of `outputs` neighbours.
static inline int window_span(const EthosuWindow *window, int outputs) {
    return (outputs - 1) * window->stride + window_reach(window);
}

// Whether a kernel destroys the lookup tables, by working in their banks.
static inline bool destroys_tables(const Operation *kernel) {
    return kernel->site.program->config->tables_share_banks && !kernel->operands[OPERAND_TABLE].name;
}

// Goes through the commands of a call.
typedef struct CommandWalk {
    Site site;
    int next;
    bool failed;
    const DecodedCommand *registers[ETHOSU_COMMAND_COUNT]; // the command that last set each
    const char *unset;                                     // the first register that was asked for in vain
} CommandWalk;

CommandWalk walk_start(Context *ctx, const EthosuProgram *program, const DecodedCall *call);
// Finds the next operation. Returns false after the last. Also returns false, and sets `failed`, after reporting one
// that the NPU cannot run; the walk may go on past it.
bool walk_next(CommandWalk *walk, Operation *operation);
