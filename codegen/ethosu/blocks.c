// Which blocks fit the internal buffer, and a search among them on the timing model.
#include <math.h>

#include "codegen/ethosu/kernel.h"

// What fits

// The rows or columns of input that a block is given room for.
static int input_side(int side, const EthosuWindow *window, EthosuUpscale upscale, int micro) {
    int covered = (side - 1) * window->stride + MIN(window_span(window), ETHOSU_SUB_KERNEL);
    if (upscale) covered = (covered + (upscale == ETHOSU_UPSCALE_NEAREST) + 1) / 2;
    return (covered + micro - 1) & -micro;
}

static int input_depth(const EthosuWork *work) {
    if (!kernel_sums_depth(work)) return work->block.depth;
    if (work->maps[ETHOSU_IFM].element_bytes == 2) return (int)round_up(MIN(work->ifm_depth, 16), 4);
    return (int)round_up(MIN(work->ifm_depth, work->part_kernel_first ? 16 : 32), ETHOSU_IFM_GROUP);
}

// Each section holds two blocks.
static int banks_for(int bytes, int granule) {
    return (2 * (int)ceil_div(bytes, ETHOSU_BANK_BYTES) + granule - 1) / granule * granule;
}

bool kernel_banks(const EthosuConfig *config, const EthosuWork *work, bool has_table, Banks *banks) {
    const EthosuExtent *block = &work->block, *micro = &config->micro_block;
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes;
    int pixels = input_side(block->height, &work->y, work->upscale, micro->height) *
                 input_side(block->width, &work->x, work->upscale, micro->width);
    int input = banks_for(pixels * (int)round_up(input_depth(work) * element_bytes, 8),
                          config->ifm_granule[element_bytes == 4]);
    int top = config->banks - (has_table || !ethosu_tables_share_banks(config) ? ETHOSU_TABLE_BANKS : 0);
    int input_end = ETHOSU_OUTPUT_BANKS + input;

    if (work->operation == ETHOSU_ELEMENTWISE) {
        bool has_second = !ethosu_is_unary(work->mode) && !(work->broadcast & ETHOSU_BROADCAST_SCALAR);
        *banks = (Banks){top, input_end, top};
        return input_end + (has_second ? input : 0) <= top;
    }
    int rows = work->ofm.height == 1 && work->y.taps == 1 && block->height == micro->height ? 1 : block->height;
    int bytes = rows * block->width * (int)round_up(block->depth, 8) * (work->accumulator == ETHOSU_ACC_INT40 ? 5 : 4);
    *banks = (Banks){input_end, 0, top - banks_for(bytes, config->accumulator_granule[work->accumulator])};
    return input_end <= banks->accumulators;
}

// The search

typedef struct BlockSearch {
    const EthosuSystem *system;
    EthosuWork work;
    bool has_table;
    EthosuExtent best;
    double best_cycles;
} BlockSearch;

static bool fits(BlockSearch *search, EthosuExtent block) {
    Banks banks;
    search->work.block = block;
    return kernel_banks(search->system->config, &search->work, search->has_table, &banks);
}

// Says whether the block, which must fit, is the best so far.
static bool consider(BlockSearch *search, EthosuExtent block) {
    enum { PORT_WEIGHT = 32 }; // between blocks that are about as fast, the one that leaves a DMA more of the ports
    search->work.block = block;
    EthosuCost cost = ethosu_kernel_cost(search->system, &search->work);
    double cycles = cost.cycles + (cost.ports[ETHOSU_AXI0].busy + cost.ports[ETHOSU_AXI1].busy) / PORT_WEIGHT;
    if (cycles >= search->best_cycles) return false;
    search->best = block;
    search->best_cycles = cycles;
    return true;
}

// The least side with which `length` takes no more blocks than with `most`.
static int balanced(int length, int most, int unit) {
    return (int)round_up(ceil_div(length, ceil_div(length, most)), unit);
}

// The tallest block of this width and depth; 0 if none fits.
static int tallest(BlockSearch *search, int width, int depth) {
    int unit = search->system->config->micro_block.height;
    int low = 0, high = (int)ceil_div(MIN(search->work.ofm.height, ETHOSU_MAX_BLOCK_HEIGHT), unit);
    if (fits(search, (EthosuExtent){high * unit, width, depth})) low = high;
    while (low + 1 < high) {
        int middle = (low + high) / 2;
        *(fits(search, (EthosuExtent){middle * unit, width, depth}) ? &low : &high) = middle;
    }
    return low * unit;
}

// Goes from wide blocks to tall ones.
static void try_depth(BlockSearch *search, int depth) {
    const EthosuExtent *ofm = &search->work.ofm, *micro = &search->system->config->micro_block;
    int width = balanced(ofm->width, ETHOSU_MAX_BLOCK_WIDTH, micro->width), last_height = 0;
    while (true) {
        int height = tallest(search, width, depth);
        if (height) height = balanced(ofm->height, height, micro->height);
        if (height > last_height) consider(search, (EthosuExtent){height, width, depth});
        last_height = MAX(height, last_height);
        if (width == micro->width || height >= ofm->height || height > width) return;
        int narrower = (int)round_up(2 * width / 3, micro->width);
        width = balanced(ofm->width, clamp(narrower, micro->width, width - micro->width), micro->width);
    }
}

// Smaller blocks fill and drain the pipeline sooner.
static bool try_halves(BlockSearch *search) {
    const EthosuExtent *micro = &search->system->config->micro_block;
    EthosuExtent flatter = search->best, narrower = search->best;
    flatter.height = (int)round_up(ceil_div(flatter.height, 2), micro->height);
    narrower.width = (int)round_up(ceil_div(narrower.width, 2), micro->width);
    bool can_flatten = flatter.height < narrower.height, can_narrow = narrower.width < flatter.width;
    bool is_better = can_flatten && consider(search, flatter);
    return (can_narrow && consider(search, narrower)) || is_better;
}

EthosuExtent kernel_choose_block(const EthosuSystem *system, const EthosuWork *work, bool has_table) {
    static const int depths[] = {128, 96, 64, 48, 32, 16};
    BlockSearch search = {system, *work, has_table, .best_cycles = INFINITY};
    int whole = (int)round_up(work->ofm.depth, system->config->micro_block.depth);
    if (whole <= ETHOSU_MAX_BLOCK_DEPTH) try_depth(&search, whole);
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        // Only a convolution gains from depth as such, since it reads its input again for each block of channels.
        bool is_promising =
            work->operation == ETHOSU_CONV || depths[i] <= 32 || work->ofm.height * work->ofm.width <= 32;
        is_promising &= balanced(whole, depths[i], ETHOSU_BRICK) == depths[i];
        if (depths[i] < whole && (is_promising || search.best_cycles == INFINITY)) try_depth(&search, depths[i]);
    }
    while (try_halves(&search)) {
    }
    return search.best;
}

EthosuExtent kernel_choose_deep_block(const EthosuSystem *system, const EthosuWork *work, bool has_table) {
    BlockSearch search = {system, *work, has_table, .best_cycles = INFINITY};
    try_depth(&search, (int)round_up(work->ofm.depth, system->config->micro_block.depth));
    return search.best;
}
