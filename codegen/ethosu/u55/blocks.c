// Which blocks fit the internal buffer, and a search among them on the timing model.
#include <math.h>

#include "codegen/ethosu/u55/u55.h"

// What fits

// The rows or columns of input that a block is given room for.
static int input_side(int side, const EthosuWindow *window, EthosuUpscale upscale, int micro) {
    int covered = (side - 1) * window->stride + MIN(window_span(window), ETHOSU_SUB_KERNEL);
    if (upscale) covered = (covered + (upscale == ETHOSU_UPSCALE_NEAREST) + 1) / 2;
    return (covered + micro - 1) & -micro;
}

static int input_depth(const EthosuWork *work) {
    if (!work_sums_depth(work)) return work->block.depth;
    if (work->maps[ETHOSU_IFM].element_bytes == 2) return (int)round_up(MIN(work->ifm_depth, 16), 4);
    return (int)round_up(MIN(work->ifm_depth, work->part_kernel_first ? 16 : 32), ETHOSU_IFM_GROUP);
}

// Each section holds two blocks.
static int banks_for(int bytes, int granule) {
    return (2 * (int)ceil_div(bytes, U55_BANK_BYTES) + granule - 1) / granule * granule;
}

bool u55_lay_out_banks(const EthosuConfig *config, const EthosuWork *work, Banks *banks) {
    bool has_table = work->function == ETHOSU_TABLE;
    const EthosuExtent *block = &work->block, *micro = &config->micro_block;
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes;
    int pixels = input_side(block->height, &work->y, work->upscale, micro->height) *
                 input_side(block->width, &work->x, work->upscale, micro->width);
    int input = banks_for(pixels * (int)round_up(input_depth(work) * element_bytes, 8),
                          config->shram.ifm_granule[element_bytes == 4]);
    int top = config->shram.banks - (has_table || !config->tables_share_banks ? U55_TABLE_BANKS : 0);
    int input_end = U55_OUTPUT_BANKS + input;

    if (work->operation == ETHOSU_ELEMENTWISE) {
        bool has_second = !ethosu_is_unary(work->mode) && !work->maps[ETHOSU_IFM2].broadcast.is_scalar;
        *banks = (Banks){.input_end = top, .second_input = input_end, .accumulators = top};
        return input_end + (has_second ? input : 0) <= top;
    }
    int rows = work->ofm.height == 1 && work->y.taps == 1 && block->height == micro->height ? 1 : block->height;
    int bytes = rows * block->width * (int)round_up(block->depth, 8) * (work->accumulator == ETHOSU_ACC_INT40 ? 5 : 4);
    *banks = (Banks){.input_end = input_end,
                     .accumulators = top - banks_for(bytes, config->shram.accumulator_granule[work->accumulator])};
    return input_end <= banks->accumulators;
}

// The search

typedef struct BlockSearch {
    const EthosuSystem *system;
    EthosuWork work;
    EthosuExtent best;
    double best_price;
} BlockSearch;

static bool fits(BlockSearch *search, EthosuExtent block) {
    Banks banks;
    search->work.block = block;
    return u55_lay_out_banks(search->system->config, &search->work, &banks);
}

// Of blocks that are about as fast, it prefers the one that leaves a DMA more of the ports, and the larger: the timing
// model was checked on large blocks, and charges nothing for each.
static double block_price(const BlockSearch *search) {
    enum { PORT_WEIGHT = 32, BLOCK_CYCLES = 4 }; // both only break ties, so they are small beside any kernel's cycles
    const EthosuExtent *ofm = &search->work.ofm, *block = &search->work.block;
    EthosuCost cost = ethosu_kernel_cost(search->system, &search->work);
    double blocks = (double)ceil_div(ofm->height, block->height) * (double)ceil_div(ofm->width, block->width) *
                    (double)ceil_div(ofm->depth, block->depth);
    return cost.cycles + (cost.ports[ETHOSU_AXI0].busy + cost.ports[ETHOSU_AXI1].busy) / PORT_WEIGHT +
           BLOCK_CYCLES * blocks;
}

// At each height, goes from the widest block that fits to narrower ones, until they are clearly worse or stop
// getting better.
static void try_depth(BlockSearch *search, int depth) {
    // These two bound the compile time: the price is nearly convex in the width, so what they cut off seldom wins.
    enum { PATIENCE = 8 };
    const double clearly = 1.2;
    const EthosuExtent *ofm = &search->work.ofm, *micro = &search->system->config->micro_block;
    int tallest = (int)MIN(round_up(ofm->height, micro->height), U55_MAX_BLOCK_HEIGHT);
    int widest = (int)MIN(round_up(ofm->width, micro->width), U55_MAX_BLOCK_WIDTH);
    for (int height = micro->height; height <= tallest; height += micro->height) {
        while (widest && !fits(search, (EthosuExtent){height, widest, depth})) widest -= micro->width;
        double least = INFINITY;
        for (int width = widest, misses = 0; width > 0 && misses < PATIENCE; width -= micro->width) {
            search->work.block = (EthosuExtent){height, width, depth};
            double price = block_price(search);
            if (price > clearly * search->best_price) break;
            misses = price < least ? 0 : misses + 1;
            least = MIN(least, price);
            if (price < search->best_price) search->best = search->work.block;
            search->best_price = MIN(search->best_price, price);
        }
    }
}

static void try_all_depths(BlockSearch *search) {
    int whole = (int)round_up(search->work.ofm.depth, search->system->config->micro_block.depth);
    for (int depth = ETHOSU_BRICK; depth < whole && depth <= U55_MAX_BLOCK_DEPTH; depth += ETHOSU_BRICK)
        try_depth(search, depth);
    if (whole <= U55_MAX_BLOCK_DEPTH) try_depth(search, whole);
}

void u55_choose_block(const EthosuSystem *system, const WeightProfile *profile, EthosuWork *work,
                      const Blocking *settled) {
    (void)profile;
    BlockSearch search = {.system = system, .work = *work, .best_price = INFINITY};
    if (settled) try_depth(&search, settled->block.depth);
    if (!search.best.depth) try_all_depths(&search);
    ASSERT(search.best.depth > 0);
    work->block = search.best;
}
