// What the simulator does differently for each generation of the Ethos-U. Only these functions know what the bits of a
// register mean.
#pragma once

#include "codegen/ethosu/sim/kernels.h"

typedef struct Decoder {
    // These two read the registers that an operation takes. They report a setting that has no meaning.
    bool (*read_kernel)(CommandWalk *walk, Operation *kernel);
    bool (*read_dma)(CommandWalk *walk, Operation *dma);

    // These two check the rules that an operation must keep by itself, wherever it stands in a stream.
    bool (*kernel_is_legal)(const Operation *kernel);
    bool (*dma_is_legal)(const Operation *dma);

    // Checks that an operation may follow those before it, and notes what it leaves. It may be NULL.
    bool (*follow)(CommandWalk *walk, const Operation *operation);

    // The input channels that one job of a kernel reads; 0 where it reads those of its output block.
    int (*job_depth)(const Operation *kernel);
    bool alternates_slices; // every second block in depth takes the input's slices from the last to the first

    // Decodes a kernel's weight streams into `weights`, which is zeroed and has the layout of `filter`.
    bool (*read_weights)(const Operation *kernel, Workspace *ordered, const DecodedFilter *filter, int16_t *weights);
    bool (*read_record)(const Operation *kernel, int channel, ChannelRecord *record);
    // Computes some rows of a chain's result, and stores them. `filter` is NULL unless its first kernel has weights.
    bool (*run_rows)(Datapath *datapath, const KernelChain *chain, const DecodedFilter *filter, Range rows);

    // Puts the parameter of an operation, or the fields of a register, into words for a listing.
    void (*print_fields)(Text *out, const DecodedCommand *command);
} Decoder;

extern const Decoder u55_decoder, u85_decoder;

static inline const Decoder *site_decoder(const Site *site) {
    static const Decoder *const decoders[ETHOSU_GENERATION_COUNT] = {
        [ETHOSU_GENERATION_U55] = &u55_decoder, [ETHOSU_GENERATION_U85] = &u85_decoder};
    return decoders[site->program->config->architecture->id];
}

// Adds some words to a listing if a flag is set.
static inline void print_flag(Text *out, uint32_t value, uint32_t mask, const char *words) {
    if (value & mask) text_printf(out, ", %s", words);
}

static inline int kernel_job_depth(const Operation *kernel) {
    return site_decoder(&kernel->site)->job_depth(kernel);
}
