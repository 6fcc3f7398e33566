// A part of a step as one kernel: what it reads, and its form in the hardware's axes.
#pragma once

#include "codegen/ethosu/place/program.h"

// Some rows and channels of a feature map, at its whole width.
typedef struct Part {
    int row, rows;
    int channel, channels;
} Part;

static inline Part step_whole(const Step *step) {
    return (Part){.rows = step->maps[ETHOSU_OFM].size.height, .channels = step->maps[ETHOSU_OFM].size.depth};
}

// Returns the lookup table of a step, or NULL. A chain has at most one.
static inline const Tensor *step_table(const Step *step) {
    for (int i = 0; i < step->link_count; i++)
        if (step->links[i].call->stage.table) return step->links[i].call->stage.table;
    return step->call->stage.table;
}

static inline bool step_has_table(const Step *step) {
    return step_table(step) != NULL;
}

// Whether a step stores its results in another order than it computes them in.
static inline bool step_reorders(const Step *step) {
    const FeatureMap *ofm = &step->maps[ETHOSU_OFM];
    return step->stores_transposed || (ofm->size.height > 1 && ofm->stride_y < 0) ||
           (ofm->size.width > 1 && ofm->stride_x < 0);
}

// Whether a step reads this map at a pace of its own, so that all of it must be there before the step begins.
static inline bool step_uses_whole(const Step *step, EthosuMapRole role) {
    NativeKind kind = step->call->kind;
    return role == ETHOSU_IFM ? kind == NATIVE_RESIZE || kind == NATIVE_GATHER
                              : role == ETHOSU_IFM2 && native_takes_rows(kind);
}

// The input that an output of a resize lies at or after. It may be outside the map.
static inline int64_t sampled_input(const NativeSampling *axis, int64_t output) {
    return floor_div(output * axis->step + axis->offset, axis->unit);
}

// Describes a step's own kernel as the first of its chain.
ChainLink step_head(const Step *step);
// The part of one of its maps that a step uses to compute `part` of its result.
Part step_part_used(const Step *step, EthosuMapRole role, Part part);
// Describes the kernel that computes `part`, but for its block and the size of its weights. Weights are taken to be
// read where the constants lie.
EthosuWork step_work(const EthosuSystem *system, const Step *step, Part part);
// Whether a step's scales are copied to SRAM apart from the weights that it shares, if those are.
bool step_stages_own_scales(const EthosuSystem *system, const Step *step);
// Has the kernel read its weights, or its constant operand, from SRAM.
void step_stage_work(const EthosuSystem *system, const Step *step, EthosuWork *work);
