// What the code generator does differently for each generation of the Ethos-U. Placement, scheduling, allocation and
// the order of commands are shared, and ask this table. Costs and command codes are in the generation's
// EthosuArchitecture, as the simulator needs them too.
#pragma once

#include "codegen/ethosu/place/view.h"
#include "codegen/ethosu/weights/encoder.h"

struct Launch;
struct Stream;
struct Box;

typedef struct EthosuGeneration {
    // Legality

    // Fills in how the hardware computes a step: `operation`, `mode`, `accumulator`, `operand_mode`, `micro_block` and
    // `part_kernel_first`. The shapes and maps of `work` are already there.
    void (*select_kernel)(const EthosuConfig *config, const Step *step, EthosuWork *work);
    // Appends the steps of a convolution whose weights the model computes. `buffer` is for it to put them together in.
    void (*add_coded_steps)(Program *program, const Node *node, const NativeCall *call, const View inputs[2],
                            const View *output, Buffer *buffer);

    // Blocks

    // Sets `block` and `micro_block` to the legal ones with which the timing model finds the kernel fastest.
    void (*choose_block)(const EthosuSystem *system, EthosuWork *work, bool holds_all_channels);
    // How many input channels one job reads, in a kernel that sums over them. Too many errs on the safe side.
    int (*job_depth)(const EthosuConfig *config, const EthosuWork *work);

    // Weights

    // Sets `weight_bytes` and `scale_bytes` to about what encoding would give.
    void (*estimate_weights)(const EthosuConfig *config, WeightProfile profile, EthosuWork *work);
    EncodedFilter (*encode_weights)(const EthosuConfig *config, const EthosuWork *work, const FilterSlice *filter,
                                    Arena *arena, Arena *scratch);
    // Whether two kernels with as many channels read the same weights in the same order.
    bool (*same_weight_order)(const EthosuWork *a, const EthosuWork *b);

    // Registers

    // Whether every DMA_WAIT must leave none unfinished, as in all the streams of Arm's compiler for this generation.
    bool waits_for_all_dmas;
    // Writes what a stream must begin with.
    void (*begin_stream)(struct Stream *stream);
    // Sets every register that a kernel reads, but BLOCKDEP.
    void (*set_kernel)(struct Stream *stream, const struct Launch *launch);
    // Sets the registers of a DMA between two ranges.
    void (*set_transfer)(struct Stream *stream, const struct Box *source, const struct Box *target);
} EthosuGeneration;

extern const EthosuGeneration ethosu_u55_generation;

static inline const EthosuGeneration *ethosu_generation(const EthosuConfig *config) {
    static const EthosuGeneration *const generations[ETHOSU_GENERATION_COUNT] = {
        [ETHOSU_GENERATION_U55] = &ethosu_u55_generation,
    };
    return generations[config->architecture->id];
}
