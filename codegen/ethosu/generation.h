// What the code generator does differently for each generation of the Ethos-U. Placement, scheduling, allocation and
// the order of commands are shared, and ask this table. Costs and command codes are in the generation's
// EthosuArchitecture, as the simulator needs them too.
#pragma once

#include "codegen/ethosu/place/view.h"
#include "codegen/ethosu/weights/encoder.h"

struct Launch;
struct Stream;
struct Box;

// The choices about a kernel that change only its speed.
typedef struct Blocking {
    EthosuExtent block, micro_block;
    bool part_kernel_first, is_sparse, fast_decoder;
} Blocking;

static inline Blocking work_blocking(const EthosuWork *work) {
    return (Blocking){.block = work->block,
                      .micro_block = work->micro_block,
                      .part_kernel_first = work->part_kernel_first,
                      .is_sparse = work->is_sparse,
                      .fast_decoder = work->fast_decoder};
}

static inline void work_set_blocking(EthosuWork *work, const Blocking *blocking) {
    work->block = blocking->block;
    work->micro_block = blocking->micro_block;
    work->part_kernel_first = blocking->part_kernel_first;
    work->is_sparse = blocking->is_sparse;
    work->fast_decoder = blocking->fast_decoder;
}

typedef struct EthosuGeneration {
    // Legality

    bool transposes_stores;   // a copy can store its columns as channels
    bool reverses_one_axis;   // only a pool can write backwards, and along only one of its axes
    bool has_no_column_tiles; // a map that is given on its side cannot wrap around in a ring
    // Adds to a call what this generation needs to run it. It may be NULL.
    void (*adapt_call)(Program *program, NativeCall *call);
    // Joins steps that can pass their results on inside the NPU. It may be NULL.
    void (*form_chains)(Program *program);
    // Fills in how the hardware computes a step: `operation`, `mode`, `accumulator`, `operand_mode`, `micro_block` and
    // `part_kernel_first`. The shapes and maps of `work` are already there.
    void (*select_kernel)(const EthosuConfig *config, const Step *step, EthosuWork *work);
    // Appends the steps of a convolution whose weights the model computes. `buffer` is for it to put them together in.
    void (*add_coded_steps)(Program *program, const Node *node, const NativeCall *call, const View inputs[2],
                            const View *output, Buffer *buffer);

    // Blocks

    // Sets the kernel's Blocking to the legal one with which the timing model finds it fastest. `profile` is that of
    // its weights, or NULL if they are not known. Unless `settled` is NULL, the weights are already in the order that
    // it gives, which is kept if it can be.
    void (*choose_block)(const EthosuSystem *system, const WeightProfile *profile, EthosuWork *work,
                         const Blocking *settled);
    // How many input channels one job reads, in a kernel that sums over them. Too many errs on the safe side.
    int (*job_depth)(const EthosuConfig *config, const EthosuWork *work);
    bool alternates_slices; // every second block in depth takes the input's slices from the last to the first

    // Weights

    bool reads_scales_slowly; // from anywhere but SRAM, so that a DMA of their own pays
    // Sets `weight_bytes` and `scale_bytes` to about what encoding would give.
    void (*estimate_weights)(const EthosuConfig *config, WeightProfile profile, EthosuWork *work);
    EncodedFilter (*encode_weights)(const EthosuConfig *config, const EthosuWork *work, const FilterSlice *filter,
                                    Arena *arena, Arena *scratch);
    // Whether two kernels with as many channels read the same weights in the same order.
    bool (*same_weight_order)(const EthosuWork *a, const EthosuWork *b);

    // Registers

    // The most DMAs that a DMA_WAIT may leave unfinished: as many as it does in the streams of Arm's compiler.
    int most_dmas_past_wait;
    // Writes what a stream must begin with. It may be NULL.
    void (*begin_stream)(struct Stream *stream);
    // Sets every register that a kernel reads, but BLOCKDEP. `position` is its place in the launch's chain.
    void (*set_kernel)(struct Stream *stream, const struct Launch *launch, int position);
    // Sets the registers of a DMA between two ranges.
    void (*set_transfer)(struct Stream *stream, const struct Box *source, const struct Box *target);
} EthosuGeneration;

extern const EthosuGeneration ethosu_u55_generation, ethosu_u85_generation;

static inline const EthosuGeneration *ethosu_generation(const EthosuConfig *config) {
    static const EthosuGeneration *const generations[ETHOSU_GENERATION_COUNT] = {
        [ETHOSU_GENERATION_U55] = &ethosu_u55_generation,
        [ETHOSU_GENERATION_U85] = &ethosu_u85_generation,
    };
    return generations[config->architecture->id];
}
