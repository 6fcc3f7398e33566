// The figures here are those by which Vela 5.2.0 sizes its blocks and orders its weights.
#include "codegen/ethosu/u85/buffers.h"

bool u85_micro_block_serves(const EthosuConfig *config, const EthosuWork *work) {
    bool is_sixteen_deep = work->micro_block.depth == ETHOSU_BRICK;
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes;
    if (work->operation == ETHOSU_ELEMENTWISE || config->macs == 512) return true;
    if (work_is_pool(work, ETHOSU_POOL_NONE) && work->maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE) return true;
    if (config->macs > 512) return is_sixteen_deep ? !work_is_matmul(work) : work->operation == ETHOSU_CONV;
    if (work->operation == ETHOSU_RESIZE) return true;
    if (!is_sixteen_deep) return work_sums_depth(work) || element_bytes > 1;
    if (!work_sums_depth(work)) return element_bytes == 1;
    return work_has_weights(work) && element_bytes == 2 && work->y.taps * work->x.taps == 1 && !work->part_kernel_first;
}

int u85_slice_depth(const EthosuConfig *config, const EthosuWork *work) {
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes;
    if (!work_has_weights(work)) return element_bytes == 4 ? 32 : 64;
    if (work->part_kernel_first) return 16;
    if (work->is_sparse) return element_bytes == 1 ? 128 : 64;
    return config->macs <= 256 && work->micro_block.depth == ETHOSU_BRICK ? 32 : 64;
}

// The input buffer is filled in units of some rows, columns and bytes, which are the flatter the deeper a pixel is.
static EthosuExtent input_unit(const EthosuConfig *config, const EthosuWork *work, int pixel_bytes) {
    static const EthosuExtent units[U85_SIZE_COUNT][3] = {
        {{1, 2, 16}, {1, 1, 32}, {1, 1, 32}}, {{2, 2, 16}, {1, 2, 32}, {1, 1, 64}},
        {{2, 2, 16}, {1, 2, 32}, {1, 1, 64}}, {{2, 4, 16}, {2, 2, 32}, {1, 2, 64}},
        {{4, 4, 16}, {2, 4, 32}, {2, 2, 64}},
    };
    EthosuExtent unit = units[u85_size_index(config)][(pixel_bytes > 16) + (pixel_bytes > 32)];
    bool is_one_row = work->micro_block.height == 1 && work->micro_block.width == 4;
    if (is_one_row && unit.height == 2 && unit.width == 2) unit = (EthosuExtent){1, 4, unit.depth};
    return unit;
}

static int input_side(int outputs, const EthosuWindow *window) {
    return (outputs - 1) * window->stride + MIN((window->taps - 1) * window->dilation + 1, ETHOSU_SUB_KERNEL);
}

static int whole_input_side(int outputs, const EthosuWindow *window) {
    return (outputs - 1) * window->stride + (window->taps - 1) * window->dilation + 1 - window->pad_before -
           window->pad_after;
}

static int64_t bytes_in_units(EthosuExtent unit, int rows, int columns, int pixel_bytes) {
    return round_up(rows, unit.height) * round_up(columns, unit.width) * round_up(pixel_bytes, unit.depth);
}

int64_t u85_block_input_bytes(const EthosuConfig *config, const EthosuWork *work) {
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes;
    int depth = work_sums_depth(work) ? u85_slice_depth(config, work) : work->block.depth;
    EthosuExtent unit = input_unit(config, work, depth * element_bytes);
    if (work_sums_depth(work)) depth = MIN(depth, work->ifm_depth);
    return bytes_in_units(unit, input_side(work->block.height, &work->y), input_side(work->block.width, &work->x),
                          depth * element_bytes);
}

int64_t u85_input_bytes(const EthosuConfig *config, const EthosuWork *work) {
    int64_t bytes = u85_block_input_bytes(config, work);
    if (work_sums_depth(work) || work_block_count(work) > 1) return bytes;
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes;
    int64_t whole = bytes_in_units(input_unit(config, work, work->block.depth * element_bytes),
                                   whole_input_side(work->ofm.height, &work->y),
                                   whole_input_side(work->ofm.width, &work->x), work->ofm.depth * element_bytes);
    return MIN(bytes, whole);
}

int64_t u85_accumulator_bytes(const EthosuWork *work) {
    const EthosuExtent *block = &work->block;
    return block->height * block->width * round_up(block->depth, ETHOSU_BRICK) *
           (work->accumulator == ETHOSU_ACC_INT48 ? 8 : 4);
}

// A resize keeps its input in the chain buffers: 96 elements for each column, of which two are for the block's edges.
int u85_widest_resize_block(const EthosuConfig *config, const EthosuWork *work) {
    int64_t columns = u85_size(config)->chain_bytes / (96 * work->maps[ETHOSU_IFM].element_bytes);
    if (!work->sampling_x.step) return U85_MAX_BLOCK_SIDE;
    return (int)MIN((columns - 2) * work->sampling_x.unit / work->sampling_x.step + 1, U85_MAX_BLOCK_SIDE);
}

U85WeightLoops u85_weight_loops(const EthosuConfig *config, const EthosuWork *work) {
    bool is_wide = work->maps[ETHOSU_IFM].element_bytes == 2;
    U85WeightLoops loops = {.slice = 1,
                            .part = 1,
                            .run = 1,
                            .taps = 10,
                            .sub_height = ETHOSU_SUB_KERNEL / work->y.dilation,
                            .sub_width = ETHOSU_SUB_KERNEL / work->x.dilation};
    if (work->operation == ETHOSU_DEPTHWISE) {
        if (config->macs > 512) loops.fillers = 6;
        else if (config->macs == 512 || is_wide) loops.fillers = 2;
        return loops;
    }
    loops.slice = loops.part = u85_slice_depth(config, work);
    loops.run = work->is_sparse ? 16 : 8;
    if (!work->part_kernel_first) loops.taps = 1;
    else if (!work->is_sparse && is_wide) loops.part = 8;
    else if (!work->is_sparse) loops.taps = 5;
    return loops;
}

U85SubKernels u85_sub_kernels(const EthosuWork *work) {
    int rows = ETHOSU_SUB_KERNEL / work->y.dilation, columns = ETHOSU_SUB_KERNEL / work->x.dilation;
    const int heights[2] = {rows, work->y.taps % rows}, down[2] = {work->y.taps / rows, heights[1] > 0};
    const int widths[2] = {columns, work->x.taps % columns}, across[2] = {work->x.taps / columns, widths[1] > 0};
    U85SubKernels kinds;
    for (int i = 0; i < 4; i++) {
        kinds.taps[i] = heights[i / 2] * widths[i % 2];
        kinds.counts[i] = down[i / 2] * across[i % 2];
    }
    return kinds;
}

int64_t u85_weights_per_channel(const EthosuConfig *config, const EthosuWork *work) {
    U85WeightLoops loops = u85_weight_loops(config, work);
    U85SubKernels kinds = u85_sub_kernels(work);
    int64_t steps = 0;
    for (int i = 0; i < 4; i++) steps += kinds.counts[i] * ceil_div(kinds.taps[i], loops.taps);
    int64_t depth = work->operation == ETHOSU_DEPTHWISE ? 1 : round_up(work->ifm_depth, loops.part);
    return steps * (loops.taps + loops.fillers) * depth;
}
