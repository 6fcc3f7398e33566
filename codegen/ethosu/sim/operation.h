// The operations of a stream, each with the snapshot that it takes of the registers.
#pragma once

#include "codegen/ethosu/hardware/cost.h"
#include "codegen/ethosu/sim/operand.h"
#include "codegen/ethosu/sim/program.h"

// A DMA's source stands in the place of the IFM, its target in that of the OFM, and its indices in that of IFM2. Each
// row that it copies is a pixel.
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
    int double_shift; // double rounding first rounds this many bits below bit 31
} Scale;

// What happens to a result once it is scaled.
typedef struct Activation {
    int bytes;      // of the values that are clamped, and that a table is indexed by
    bool is_signed; // likewise
    int low, high;
    bool is_unclamped; // a U85 then stores the low bits of each result
} Activation;

typedef struct Operation {
    Site site;
    int words; // of commands since the operation before, its own included
    Operand operands[OPERAND_COUNT];
    bool is_indexed[ETHOSU_MAP_COUNT]; // whether a DMA finds the rows of its source, or of its target, by their indices

    // The rest is for kernels.
    EthosuWork work;
    Scale scale;             // of the result; a convolution takes only the rounding from here
    Scale scale_a;           // of one operand of ADD and SUB
    uint32_t scale_b;        // of the other, in ETHOSU_SCALE_BOTH
    Scale operand_scales[2]; // in place of those two, on a U85
    bool is_scale_global;    // as opposed to a record for each channel, or none
    int scalar;              // the operand that is a register, less its zero point
    Activation activation;
    int ifm_end, ifm2_start, accumulator_start; // banks of the internal buffer
    int blockdep;
} Operation;

static inline bool command_is_kernel(EthosuCommand id) {
    return id == ETHOSU_CONV || id == ETHOSU_DEPTHWISE || id == ETHOSU_POOL || id == ETHOSU_ELEMENTWISE ||
           id == ETHOSU_RESIZE;
}

// The planes and rows that a DMA copies, and the bytes of each.
static inline EthosuExtent dma_rows(const Operation *dma) {
    return dma->operands[dma->is_indexed[ETHOSU_IFM] ? ETHOSU_OFM : ETHOSU_IFM].extent;
}

// Kernels that pass their results on inside the NPU, and so run as one. Any other operation is a chain of one.
typedef struct KernelChain {
    Operation members[1 + ETHOSU_MAX_LINKS];
    int count;
} KernelChain;

static inline const Operation *chain_last(const KernelChain *chain) {
    return &chain->members[chain->count - 1];
}

// Adds a kernel to a chain, or starts another with it if that one is whole. Returns whether the chain is whole now.
bool chain_add(KernelChain *chain, const Operation *kernel);
// Describes a whole chain as the timing model takes it.
EthosuWork chain_work(const KernelChain *chain);

// The rows or columns under a window, dilation included.
static inline int window_reach(const EthosuWindow *window) {
    return (window->taps - 1) * window->dilation + 1;
}

// The rows or columns under the windows of `outputs` neighbours.
static inline int window_span(const EthosuWindow *window, int outputs) {
    return (outputs - 1) * window->stride + window_reach(window);
}

// The rows or columns of the input that some outputs of a resize lie between.
static inline Range sampled_range(const EthosuSampling *sampling, Range outputs) {
    int64_t first = floor_div(outputs.start * sampling->step + sampling->offset, sampling->unit);
    int64_t last = floor_div((outputs.end - 1) * sampling->step + sampling->offset, sampling->unit) + 1;
    return (Range){clamp(first, 0, sampling->length - 1), clamp(last, 0, sampling->length - 1) + 1};
}

// Whether a kernel destroys the lookup tables, by working in their banks.
static inline bool destroys_tables(const Operation *kernel) {
    return kernel->site.program->config->tables_share_banks && !kernel->operands[OPERAND_TABLE].name;
}

// What earlier kernels have left in the NPU for the next.
typedef struct Leftovers {
    EthosuWork work;                  // of the last kernel, or of the first of its chain
    int blockdep;                     // likewise
    uint32_t offset;                  // of the last kernel's command
    int links;                        // the chain buffers that are written; 0 outside a chain
    int link_bytes[ETHOSU_MAX_LINKS]; // of their elements
    int memory_inputs;                // of the chain so far
    bool has_accumulators;            // the last kernel had no output
} Leftovers;

// Goes through the commands of a call.
typedef struct CommandWalk {
    Site site;
    int next;
    bool failed;
    const DecodedCommand *registers[ETHOSU_COMMAND_COUNT]; // the command that last set each
    const char *unset;                                     // the first register that was asked for in vain
    Leftovers leftovers;
} CommandWalk;

CommandWalk walk_start(Context *ctx, const EthosuProgram *program, const DecodedCall *call);
// Finds the next operation. Returns false after the last. Also returns false, and sets `failed`, after reporting one
// that the NPU cannot run; the walk may go on past it.
bool walk_next(CommandWalk *walk, Operation *operation);
