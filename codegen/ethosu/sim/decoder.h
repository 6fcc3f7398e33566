// What the simulator does differently for each generation of the Ethos-U. Only these functions know what the bits of a
// register mean.
#pragma once

#include "codegen/ethosu/sim/operation.h"

typedef struct Decoder {
    // These two read the registers that an operation takes. They report a setting that has no meaning.
    bool (*read_kernel)(CommandWalk *walk, Operation *kernel);
    bool (*read_dma)(CommandWalk *walk, Operation *dma);

    // These two check the rules that an operation must keep by itself, wherever it stands in a stream.
    bool (*kernel_is_legal)(const Operation *kernel);
    bool (*dma_is_legal)(const Operation *dma);

    // The input channels that one job of a kernel reads; 0 where it reads those of its output block.
    int (*job_depth)(const Operation *kernel);

    // Puts the parameter of an operation, or the fields of a register, into words for a listing.
    void (*print_fields)(Text *out, const DecodedCommand *command);
} Decoder;

extern const Decoder u55_decoder;

static inline const Decoder *site_decoder(const Site *site) {
    static const Decoder *const decoders[ETHOSU_GENERATION_COUNT] = {[ETHOSU_GENERATION_U55] = &u55_decoder};
    return decoders[site->program->config->architecture->id];
}

static inline int kernel_job_depth(const Operation *kernel) {
    return site_decoder(&kernel->site)->job_depth(kernel);
}
