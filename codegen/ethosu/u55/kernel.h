// A part of a step as one kernel: what it reads, its form in the hardware's axes, and its blocks.
#pragma once

#include "codegen/ethosu/place/program.h"

// Some rows and channels of a feature map, at its whole width.
typedef struct Part {
    int row, rows;
    int channel, channels;
} Part;

// The banks of the internal buffer at which its sections begin or end.
typedef struct Banks {
    int input_end, second_input, accumulators;
} Banks;

static inline Part step_whole(const Step *step) {
    return (Part){0, step->maps[ETHOSU_OFM].size.height, 0, step->maps[ETHOSU_OFM].size.depth};
}

static inline bool step_has_table(const Step *step) {
    return step->call->stage.function == NATIVE_TABLE;
}

// The part of one of its maps that a step uses to compute `part` of its result.
Part step_part_used(const Step *step, EthosuMapRole role, Part part);
// All but the block and the size of the weights, which are taken to be read where the constants lie.
EthosuWork step_work(const EthosuSystem *system, const Step *step, Part part);
// Has the kernel read its weights, or its constant operand, from SRAM.
void step_stage_work(const EthosuSystem *system, const Step *step, EthosuWork *work);

// False if the kernel's block does not fit.
bool kernel_banks(const EthosuConfig *config, const EthosuWork *work, bool has_table, Banks *banks);
// The block with which the timing model finds the kernel fastest.
EthosuExtent kernel_choose_block(const EthosuSystem *system, const EthosuWork *work, bool has_table);
// Likewise, of those that hold all its channels.
EthosuExtent kernel_choose_deep_block(const EthosuSystem *system, const EthosuWork *work, bool has_table);

static inline bool kernel_sums_depth(const EthosuWork *work) {
    return work->operation == ETHOSU_CONV || (work->operation == ETHOSU_POOL && work->mode == ETHOSU_POOL_REDUCE_SUM);
}
