// Searches on the timing model for a kernel's block and micro-block, and for a convolution also for the order of its
// weights, whether the array skips their zeros, and which decoder reads them.
//
// Only blocks that cut each axis into nearly equal parts are tried: any other is no larger at its edge and no fewer.
// The order and the decoder hardly depend on the block, so they are chosen first, on one block that fits. Sparse
// weights double the depth of an input slice and so change which blocks fit, and have a search of their own.
#include <math.h>

#include "codegen/ethosu/u85/u85.h"

// A byte of weights is charged the time that it takes to load, and half as much again for its room in flash and SRAM.
// That decides whether the fast decoder's longer stream pays. It is empirical: tests/bench/bench_vela.py measures it.
static const double FLASH_WEIGHT = 1.5;

typedef struct BlockSearch {
    const EthosuSystem *system;
    const WeightProfile *profile; // NULL for a kernel without weights
    double flash_byte_cycles;     // that a byte of weights is charged, however it is read
    EthosuWork best;
    double best_price;
} BlockSearch;

// Of blocks that are about as fast, it prefers the one that leaves a DMA more of the ports, and the larger.
static double price_of(const BlockSearch *search, const EthosuWork *work) {
    enum { PORT_WEIGHT = 32, BLOCK_CYCLES = 2 }; // both only break ties, so they are small beside any kernel's cycles
    EthosuCost cost = ethosu_kernel_cost(search->system, work);
    return cost.cycles + (cost.ports[ETHOSU_AXI0].busy + cost.ports[ETHOSU_AXI1].busy) / PORT_WEIGHT +
           BLOCK_CYCLES * (double)work_block_count(work) +
           search->flash_byte_cycles * (double)(work->weight_bytes + work->scale_bytes);
}

static double offer(BlockSearch *search, const EthosuWork *work) {
    double price = price_of(search, work);
    if (price < search->best_price) search->best = *work;
    search->best_price = MIN(search->best_price, price);
    return price;
}

// The least multiple of `unit` that cuts `length` into no more parts than `most` does.
static int evened(int length, int most, int unit) {
    return (int)round_up(ceil_div(length, ceil_div(length, most)), unit);
}

// Whether the buffers hold `copies` of the block. The stripes of a step share a block but not their padding, so this
// does not count on the padding to leave room.
static bool fits(const EthosuConfig *config, const EthosuWork *work, int copies) {
    const U85Size *size = u85_size(config);
    return copies * u85_accumulator_bytes(work) <= size->accumulator_bytes &&
           copies * u85_block_input_bytes(config, work) <= size->input_bytes;
}

// Narrows the block to the widest even one that fits. Returns false if none does.
static bool narrow_to_fit(const EthosuConfig *config, EthosuWork *work, int copies) {
    int unit = work->micro_block.width, *width = &work->block.width;
    int64_t column_bytes = u85_accumulator_bytes(work) / *width;
    *width = (int)MIN(*width, u85_size(config)->accumulator_bytes / copies / column_bytes / unit * unit);
    for (; *width > 0; *width -= unit) {
        *width = evened(work->ofm.width, *width, unit);
        if (fits(config, work, copies)) return true;
    }
    return false;
}

// Tries each even height, with the widest block that fits at that height.
static void try_depth(BlockSearch *search, EthosuWork *work, int depth, int copies) {
    const EthosuExtent *ofm = &work->ofm, *micro = &work->micro_block;
    work->block =
        (EthosuExtent){.width = (int)MIN(round_up(ofm->width, micro->width), U85_MAX_BLOCK_SIDE), .depth = depth};
    int tallest = (int)MIN(round_up(ofm->height, micro->height), U85_MAX_BLOCK_SIDE);
    for (int height = micro->height; height <= tallest; height += micro->height) {
        if (evened(ofm->height, height, micro->height) != height) continue;
        work->block.height = height;
        if (!narrow_to_fit(search->system->config, work, copies)) return;
        offer(search, work);
    }
}

// A kernel that sums over channels loses time unless its buffers hold two blocks. Any other may fill them.
static void try_blocks(BlockSearch *search, EthosuWork work) {
    int unit = MAX(work.micro_block.depth, ETHOSU_BRICK), whole = (int)round_up(work.ofm.depth, work.micro_block.depth);
    // A transposed block's depth becomes a width, and a reversed one's order is known only for one brick.
    int deepest = work.transposition ? U85_MAX_BLOCK_SIDE : U85_MAX_BLOCK_DEPTH;
    for (int copies = work_sums_depth(&work) ? 2 : 1; copies > 0; copies--) {
        double before = search->best_price;
        if (whole <= deepest) try_depth(search, &work, whole, copies);
        // Each depth is at least a quarter more than the last, which bounds the search.
        for (int depth = unit, last = 0; depth < whole && depth <= deepest; depth += unit) {
            if (evened(work.ofm.depth, depth, unit) != depth || 4 * depth < 5 * last) continue;
            try_depth(search, &work, depth, copies);
            last = depth;
        }
        work.block = (EthosuExtent){work.micro_block.height, work.micro_block.width, MIN(unit, whole)};
        if (fits(search->system->config, &work, copies) &&
            (search->best_price == before || work_block_count(&search->best) > 2))
            return;
    }
}

// Tries each way to read the weights, on a block that is about as large as can be.
static void try_weight_formats(BlockSearch *search, EthosuWork work) {
    const EthosuConfig *config = search->system->config;
    const WeightProfile *profile = search->profile;
    enum { TYPICAL_SIDE = 8 };
    bool is_conv = profile && work.operation == ETHOSU_CONV;
    for (int choice = 0; choice < (is_conv ? 4 : 1); choice++) {
        work.part_kernel_first = choice % 2;
        work.fast_decoder = choice / 2;
        if ((work.fast_decoder && (work.is_sparse || !profile->fixed_width_bits)) ||
            !u85_micro_block_serves(config, &work))
            continue;
        const EthosuExtent *micro = &work.micro_block;
        work.block.depth = (int)round_up(MIN(work.ofm.depth, ETHOSU_BRICK), micro->depth);
        work.block.height = (int)round_up(MIN(work.ofm.height, TYPICAL_SIDE), micro->height);
        for (; work.block.height > 0; work.block.height -= micro->height) {
            work.block.width = (int)MIN(round_up(work.ofm.width, micro->width), U85_MAX_BLOCK_SIDE);
            if (narrow_to_fit(config, &work, work.block.height > micro->height ? 2 : 1)) break;
        }
        if (!work.block.height) continue;
        if (profile) u85_estimate_weights(config, *profile, &work);
        offer(search, &work);
    }
}

static void try_micro_blocks(BlockSearch *search, EthosuWork work) {
    const double clearly = 1.25; // a micro-block that is this much slower on its first block does not catch up
    const U85Size *size = u85_size(search->system->config);
    BlockSearch probes[COUNT_OF(size->micro_blocks)];
    double least = INFINITY;
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        probes[i] = *search;
        probes[i].best_price = INFINITY;
        work.micro_block = size->micro_blocks[i];
        if (work.micro_block.depth) try_weight_formats(&probes[i], work);
        least = MIN(least, probes[i].best_price);
    }
    for (size_t i = 0; i < COUNT_OF(probes) && least < INFINITY; i++) {
        if (probes[i].best_price > clearly * least) continue;
        offer(search, &probes[i].best);
        try_blocks(search, probes[i].best);
    }
}

static void try_every_order(BlockSearch *search, EthosuWork work) {
    work.is_sparse = false;
    try_micro_blocks(search, work);
    work.is_sparse = search->profile && search->profile->is_two_of_four && work.operation == ETHOSU_CONV;
    if (work.is_sparse) try_micro_blocks(search, work);
}

// Tries the blocks that read weights in the order of `settled`. Another user of them may have another input, so there
// need be none.
static void try_settled_order(BlockSearch *search, EthosuWork work, const Blocking *settled) {
    const EthosuConfig *config = search->system->config;
    const U85Size *size = u85_size(config);
    work_set_blocking(&work, settled);
    u85_estimate_weights(config, *search->profile, &work);
    for (size_t i = 0; i < COUNT_OF(size->micro_blocks); i++) {
        work.micro_block = size->micro_blocks[i];
        if (work.micro_block.depth != settled->micro_block.depth || !u85_micro_block_serves(config, &work)) continue;
        for (int copies = 2; copies > 0; copies--) try_depth(search, &work, settled->block.depth, copies);
    }
}

// An elementwise kernel can have any block. One that takes long is cut into a few bands of rows, so that it can start
// before the kernel ahead of it has ended, and the next one likewise.
static void choose_elementwise_block(const EthosuConfig *config, EthosuWork *work) {
    enum { BANDS = 4, FEW_ELEMENTS = 2048 };
    const EthosuExtent *ofm = &work->ofm;
    const U85Size *size = u85_size(config);
    for (size_t i = 0; i < COUNT_OF(size->micro_blocks); i++)
        if (size->micro_blocks[i].depth == ETHOSU_BRICK) work->micro_block = size->micro_blocks[i];
    const EthosuExtent *micro = &work->micro_block;
    int bands = (int64_t)ofm->height * ofm->width * ofm->depth > FEW_ELEMENTS ? BANDS : 1;
    int rows = (int)ceil_div(ofm->height, bands), columns = (int)ceil_div(ofm->width, ofm->height == 1 ? bands : 1);
    work->block = (EthosuExtent){
        .height = (int)MIN(round_up(rows, micro->height), U85_MAX_BLOCK_SIDE),
        .width = evened(ofm->width, MIN(columns, U85_MAX_BLOCK_SIDE), micro->width),
        .depth = evened(ofm->depth, U85_MAX_BLOCK_DEPTH, ETHOSU_BRICK),
    };
}

void u85_choose_block(const EthosuSystem *system, const WeightProfile *profile, EthosuWork *work,
                      const Blocking *settled) {
    const EthosuConfig *config = system->config;
    if (!u85_uses_array(work)) {
        choose_elementwise_block(config, work);
        if (work->operation == ETHOSU_RESIZE)
            work->block =
                (EthosuExtent){1, evened(work->ofm.width, u85_widest_resize_block(config, work), 1), ETHOSU_BRICK};
        return;
    }
    int uses = 1 + (profile ? profile->further_uses : 0);
    BlockSearch search = {.system = system,
                          .profile = profile,
                          .flash_byte_cycles = load_rate(system).byte_cycles * FLASH_WEIGHT / uses,
                          .best_price = INFINITY};
    if (settled) try_settled_order(&search, *work, settled);
    if (search.best_price == INFINITY) try_every_order(&search, *work);
    ASSERT(search.best_price < INFINITY);
    *work = search.best;
}
