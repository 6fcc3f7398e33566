// Limits of shape and type, blocks, the layout of the internal buffer, and alignment. A setting whose effect on the
// hardware is not known is refused too, since any result for it would be a guess.
#include "codegen/ethosu/sim/u55/u55.h"

#include <inttypes.h>

enum {
    MAX_STRIDE = 3,
    MAX_CONV_HEIGHT = 64,
    MAX_CONV_AREA = 4096,
    MAX_POOL_HEIGHT = 256,
    MAX_POOL_AREA = 65536,
    MAX_PADDED_AVERAGE = 8,
    MAX_SCALE_BYTES = (1 << 20) - 1,
};

static const EthosuConfig *config_of(const Operation *operation) {
    return operation->site.program->config;
}

static bool check_window(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    int height = window_reach(&work->y), width = window_reach(&work->x);
    bool is_pool = work->operation == ETHOSU_POOL;
    if (work->y.stride > MAX_STRIDE || work->x.stride > MAX_STRIDE) return fault(site, "a stride may be at most 3");
    if (work->upscale && (work->y.stride > 1 || work->x.stride > 1 || work->operation == ETHOSU_ELEMENTWISE))
        return fault(site, "upscaling needs a window with a stride of 1");
    // Linux's driver refuses both of these.
    if (work_is_pool(work, ETHOSU_POOL_MAX) && work->upscale == ETHOSU_UPSCALE_ZEROS)
        return fault(site, "a max pool cannot insert zeros");
    if (work_is_pool(work, ETHOSU_POOL_REDUCE_SUM) && work->upscale)
        return fault(site, "a sum over channels cannot upscale");
    if (is_pool && (work->y.dilation > 1 || work->x.dilation > 1)) return fault(site, "a pool cannot be dilated");
    if (height > (is_pool ? MAX_POOL_HEIGHT : MAX_CONV_HEIGHT) ||
        (int64_t)height * width > (is_pool ? MAX_POOL_AREA : MAX_CONV_AREA))
        return fault(site, "a window of %dx%d is too large", height, width);
    if (work_is_pool(work, ETHOSU_POOL_AVERAGE) && work_is_padded(work) && MAX(height, width) > MAX_PADDED_AVERAGE)
        return fault(site, "a padded average takes a window of at most 8x8, not %dx%d", height, width);
    if (is_pool &&
        (MAX(work->y.pad_before, work->y.pad_after) >= height || MAX(work->x.pad_before, work->x.pad_after) >= width))
        return fault(site, "a window of the pool holds nothing but padding");

    EthosuExtent ifm = kernel->operands[ETHOSU_IFM].extent;
    if (ifm.height < 1 || ifm.width < 1) return fault(site, "the padding leaves no input to read");
    if (work_is_pool(work, ETHOSU_POOL_REDUCE_SUM))
        return work->ofm.depth == 1 || fault(site, "a sum over channels has 1 output channel, not %d", work->ofm.depth);
    return work->operation == ETHOSU_CONV || ifm.depth == work->ofm.depth ||
           fault(site, "the IFM has %d channels and the OFM %d", ifm.depth, work->ofm.depth);
}

static bool check_second_type(const Operation *kernel) {
    const Operand *ifm = &kernel->operands[ETHOSU_IFM], *ifm2 = &kernel->operands[ETHOSU_IFM2];
    if (!ifm2->element_bytes) return true;
    if (ifm2->element_bytes != ifm->element_bytes || ifm2->is_signed != ifm->is_signed)
        return fault(&kernel->site, "the IFM2 must have the type of the IFM");
    return ifm2->name || ifm2->element_bytes < 4 || fault(&kernel->site, "IFM2_SCALAR cannot hold a 32-bit operand");
}

static bool check_types(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    const Operand *ifm = &kernel->operands[ETHOSU_IFM], *ofm = &kernel->operands[ETHOSU_OFM];
    bool is_wide = ifm->element_bytes == 4;
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++) {
        const Operand *map = &kernel->operands[role];
        if (!map->name) continue;
        if (map->element_bytes > 4) return fault(site, "the %s cannot have 64-bit elements", map->name);
        if (map->element_bytes > 1 && !map->is_signed)
            return fault(site, "a %d-bit %s must be signed", 8 * map->element_bytes, map->name);
        if (map->element_bytes == 4 && role != ETHOSU_OFM && map->zero_point)
            return fault(site, "a 32-bit %s must have a zero point of 0", map->name);
    }
    if (!check_second_type(kernel)) return false;
    if (work->accumulator == ETHOSU_ACC_FLOAT16) return fault(site, "what a float accumulator does is not known");
    if (work_is_pool(work, ETHOSU_POOL_REDUCE_SUM))
        return !is_wide || (!ifm->bricks && work->accumulator == ETHOSU_ACC_INT32) ||
               fault(site, "a sum of 32-bit channels needs NHWC and the 32-bit accumulator");
    if (work->operation != ETHOSU_ELEMENTWISE) return !is_wide || fault(site, "cannot take a 32-bit IFM");
    if (work->mode < ETHOSU_EW_CLZ) return true;
    if (!is_wide) return fault(site, "shifts and CLZ take only 32-bit inputs");
    return work->mode == ETHOSU_EW_SHR || ofm->element_bytes == 4 || fault(site, "SHL and CLZ give only 32 bits");
}

static bool check_scaling(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    if (kernel->scale.rounding > ETHOSU_ROUND_NATURAL || kernel->scale_a.rounding > ETHOSU_ROUND_NATURAL)
        return fault(site, "there is no rounding mode 3");
    if (work->operation == ETHOSU_CONV || work->operation == ETHOSU_DEPTHWISE)
        return !kernel->is_scale_global || fault(site, "a convolution takes its scales from records, not OFM_SCALE");
    bool keeps_scale = kernel->scale.multiplier == (uint64_t)1 << kernel->scale.shift;
    if (work_is_pool(work, ETHOSU_POOL_MAX)) return true;
    if (work_is_pool(work, ETHOSU_POOL_AVERAGE) && work_is_padded(work))
        return keeps_scale || fault(site, "a padded average divides by itself and cannot rescale");

    bool is_sum = work_is_elementwise(work, ETHOSU_EW_ADD) || work_is_elementwise(work, ETHOSU_EW_SUB);
    bool needs_scale = work->operation == ETHOSU_POOL || is_sum || work->mode == ETHOSU_EW_MUL ||
                       work->mode == ETHOSU_EW_ABS || work->mode == ETHOSU_EW_LRELU;
    if (needs_scale != kernel->is_scale_global)
        return fault(site, "needs the global scale bit of OFM_PRECISION %s", needs_scale ? "set" : "clear");
    if (!is_sum) return true;
    if (work->operand_mode > ETHOSU_SCALE_B) return fault(site, "there is no operand mode 3");
    if (kernel->operands[ETHOSU_IFM].element_bytes == 4)
        return (work->operand_mode == ETHOSU_SCALE_BOTH && kernel->scale_a.multiplier == 1 && kernel->scale_b == 1) ||
               fault(site, "32-bit operands cannot be scaled");
    return work->operand_mode != ETHOSU_SCALE_BOTH || MAX(kernel->scale_a.multiplier, kernel->scale_b) <= UINT16_MAX ||
           fault(site, "when both operands are scaled, each multiplier has 16 bits");
}

static bool check_activation(const Operation *kernel) {
    const Site *site = &kernel->site;
    const Activation *activation = &kernel->activation;
    const Operand *table = &kernel->operands[OPERAND_TABLE];
    int ofm_bytes = kernel->operands[ETHOSU_OFM].element_bytes, function = kernel->work.function;
    if (activation->low > activation->high)
        return fault(site, "ACTIVATION_MIN %d is above ACTIVATION_MAX %d", activation->low, activation->high);
    if (function == ETHOSU_NO_FUNCTION) return true;
    if (function == ETHOSU_TANH || function == ETHOSU_SIGMOID)
        return (ofm_bytes == 2 && !kernel->operands[ETHOSU_OFM].zero_point) ||
               fault(site, "the built-in tanh and sigmoid are known only for a 16-bit OFM with a zero point of 0");
    if (activation->bytes == 1 ? ofm_bytes == 2 : activation->bytes != 2 || ofm_bytes != 2)
        return fault(site, "no lookup table leads from %d to %d bits", 8 * activation->bytes, 8 * ofm_bytes);
    return (table->base[0] - config_of(kernel)->table_address) % table->extent.depth == 0 ||
           fault(site, "a lookup table of %d bytes is not aligned to its size", table->extent.depth);
}

// Blocks and the internal buffer

static bool check_block(const Operation *kernel) {
    EthosuExtent block = kernel->work.block, micro = config_of(kernel)->micro_block;
    if (block.height % micro.height || block.width % micro.width || block.depth % micro.depth)
        return fault(&kernel->site, "the block %dx%dx%d is not a multiple of the micro-block %dx%dx%d", block.height,
                     block.width, block.depth, micro.height, micro.width, micro.depth);
    return block.depth >= kernel->work.ofm.depth || block.depth % ETHOSU_BRICK == 0 ||
           fault(&kernel->site, "a block that splits the channels must be a multiple of 16 deep, not %d", block.depth);
}

static int slice_depth(const EthosuWork *work) {
    if (work->operation != ETHOSU_CONV && !work_is_pool(work, ETHOSU_POOL_REDUCE_SUM)) return 0;
    if (work->maps[ETHOSU_IFM].element_bytes == 2) return (int)round_up(MIN(work->ifm_depth, 16), 4);
    return (int)round_up(MIN(work->ifm_depth, work->part_kernel_first ? 16 : 32), ETHOSU_IFM_GROUP);
}

int u55_job_depth(const Operation *kernel) {
    return slice_depth(&kernel->work);
}

static int64_t input_block_side(const EthosuWindow *window, int block, int micro, EthosuUpscale upscale) {
    int side = (block - 1) * window->stride + MIN(window_reach(window), ETHOSU_SUB_KERNEL);
    if (upscale) side = (int)ceil_div(side + (upscale == ETHOSU_UPSCALE_NEAREST), 2);
    return round_up(side, micro);
}

// Every buffer is there twice, so that one can be filled while the other is used.
static int double_buffer_banks(int64_t bytes, int granule) {
    return (int)round_up(2 * ceil_div(bytes, U55_BANK_BYTES), granule);
}

static int input_banks(const EthosuConfig *config, const EthosuWork *work) {
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes, slice = slice_depth(work);
    int64_t pixels = input_block_side(&work->y, work->block.height, config->micro_block.height, work->upscale) *
                     input_block_side(&work->x, work->block.width, config->micro_block.width, work->upscale);
    int64_t pixel_bytes = round_up((slice ? slice : work->block.depth) * element_bytes, 8);
    return double_buffer_banks(pixels * pixel_bytes, config->shram.ifm_granule[element_bytes == 4]);
}

static int accumulator_banks(const EthosuConfig *config, const EthosuWork *work) {
    bool is_one_row = work->ofm.height == 1 && work->y.taps == 1 && config->micro_block.height == 2;
    int64_t count = (is_one_row ? 1 : work->block.height) * work->block.width * round_up(work->block.depth, 8);
    return double_buffer_banks(count * (work->accumulator == ETHOSU_ACC_INT40 ? 5 : 4),
                               config->shram.accumulator_granule[work->accumulator]);
}

static bool check_banks(const Operation *kernel, const char *what, int start, int end, int needed) {
    return end - start >= needed ||
           fault(&kernel->site, "SHRAM has banks %d up to %d for the %s, which needs %d", start, end, what, needed);
}

static bool check_shram(const Operation *kernel) {
    const EthosuConfig *config = config_of(kernel);
    int top = config->shram.banks - (destroys_tables(kernel) ? 0 : U55_TABLE_BANKS);
    if (kernel->ifm_end > kernel->accumulator_start || kernel->accumulator_start > top)
        return fault(&kernel->site, "SHRAM needs IFM_IB_END <= AB_START <= %d, but they are %d and %d", top,
                     kernel->ifm_end, kernel->accumulator_start);
    int input = input_banks(config, &kernel->work);
    if (kernel->operands[ETHOSU_IFM2].name)
        return check_banks(kernel, "IFM block", U55_OUTPUT_BANKS, kernel->ifm2_start, input) &&
               check_banks(kernel, "IFM2 block", kernel->ifm2_start, kernel->ifm_end, input);
    return check_banks(kernel, "IFM block", U55_OUTPUT_BANKS, kernel->ifm_end, input) &&
           (kernel->work.operation == ETHOSU_ELEMENTWISE ||
            check_banks(kernel, "block of accumulators", kernel->accumulator_start, top,
                        accumulator_banks(config, &kernel->work)));
}

// Alignment

static bool check_multiple(const Site *site, const Operand *operand, const char *what, int64_t value, int multiple) {
    return value % multiple == 0 ||
           fault(site, "the %s's %s %" PRId64 " is not aligned to %d bytes", operand->name, what, value, multiple);
}

static bool check_map_alignment(const Site *site, const Operand *map) {
    int multiple = map->bricks ? ETHOSU_ALIGNMENT : map->element_bytes;
    for (int tile = 0; tile < ETHOSU_TILES; tile++)
        if (!check_multiple(site, map, "address", map->base[tile], multiple)) return false;
    return check_multiple(site, map, "row stride", map->stride_y, multiple) &&
           check_multiple(site, map, "pixel stride", map->stride_x, multiple) &&
           check_multiple(site, map, "brick stride", map->stride_c, multiple);
}

static bool check_bytes_alignment(const Site *site, const Operand *bytes) {
    return check_multiple(site, bytes, "address", bytes->base[0], ETHOSU_ALIGNMENT) &&
           check_multiple(site, bytes, "length", bytes->extent.depth, ETHOSU_ALIGNMENT);
}

static bool check_operands(const Operation *kernel) {
    for (int role = 0; role < OPERAND_TABLE; role++) {
        const Operand *operand = &kernel->operands[role];
        if (!operand->name) continue;
        if (!(role < ETHOSU_MAP_COUNT ? check_map_alignment : check_bytes_alignment)(&kernel->site, operand))
            return false;
        if (role >= OPERAND_SCALES && operand->extent.depth > MAX_SCALE_BYTES)
            return fault(&kernel->site, "the length of a scale stream has 20 bits");
    }
    return true;
}

bool u55_kernel_is_legal(const Operation *kernel) {
    return check_window(kernel) && check_types(kernel) && check_scaling(kernel) && check_activation(kernel) &&
           check_block(kernel) && check_shram(kernel) && check_operands(kernel);
}

bool u55_dma_is_legal(const Operation *dma) {
    const Operand *source = &dma->operands[ETHOSU_IFM], *target = &dma->operands[ETHOSU_OFM];
    if (!source->extent.depth) return fault(&dma->site, "copies no bytes");
    if (config_of(dma)->dma_alignment == 1)
        return target->region != REGION_SHRAM || check_bytes_alignment(&dma->site, target);
    return check_bytes_alignment(&dma->site, source) && check_bytes_alignment(&dma->site, target);
}
