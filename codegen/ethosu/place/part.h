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

static inline bool step_has_table(const Step *step) {
    return step->call->stage.table != NULL;
}

// The part of one of its maps that a step uses to compute `part` of its result.
Part step_part_used(const Step *step, EthosuMapRole role, Part part);
// Describes the kernel that computes `part`, but for its block and the size of its weights. Weights are taken to be
// read where the constants lie.
EthosuWork step_work(const EthosuSystem *system, const Step *step, Part part);
// Has the kernel read its weights, or its constant operand, from SRAM.
void step_stage_work(const EthosuSystem *system, const Step *step, EthosuWork *work);
