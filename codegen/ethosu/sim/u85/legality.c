// The rules that one operation of a U85 must keep by itself. A setting whose effect on the hardware is not known is
// refused too, since any result for it would be a guess.
#include <inttypes.h>

#include "codegen/ethosu/sim/u85/u85.h"

enum {
    MAX_STRIDE = 3,
    MAX_AVERAGE_SIDE = 8,
    MAX_ARGMAX_TAPS = 32768,
    MAX_POOL_AREA = 65536,
    RESIZE_SHIFT = 16,
    NARROW_MULTIPLIER_BITS = 15
};

static bool is_argmax(const EthosuWork *work) {
    return work_is_pool(work, ETHOSU_POOL_ARGMAX_X) || work_is_pool(work, ETHOSU_POOL_ARGMAX_Y);
}

static bool is_one(Scale scale) {
    return scale.multiplier == (uint64_t)1 << scale.shift;
}

// Shapes

static bool check_pool_window(const Operation *kernel, int height, int width) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    if (work->y.dilation > 1 || work->x.dilation > 1) return fault(site, "a pool cannot be dilated");
    if (MAX(work->y.pad_before, work->y.pad_after) >= height || MAX(work->x.pad_before, work->x.pad_after) >= width)
        return fault(site, "a window of the pool holds nothing but padding");
    if (work->mode == ETHOSU_POOL_AVERAGE && MAX(height, width) > MAX_AVERAGE_SIDE)
        return fault(site, "an average takes a window of at most 8x8, not %dx%d", height, width);
    if (is_argmax(work) && ((work->mode == ETHOSU_POOL_ARGMAX_X ? height : width) > 1 ||
                            MAX(height, width) > MAX_ARGMAX_TAPS || work_is_padded(work)))
        return fault(site, "an argmax takes up to %d taps along its own axis, without padding", MAX_ARGMAX_TAPS);
    return work->mode != ETHOSU_POOL_REDUCE_SUM || (height * width == 1 && work->ofm.depth == 1) ||
           fault(site, "a sum over channels has a window of 1x1 and one output channel");
}

static bool check_window(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    if (!u85_uses_array(work) || work_is_pool(work, ETHOSU_POOL_NONE)) return true;
    int height = window_reach(&work->y), width = window_reach(&work->x);
    EthosuExtent ifm = kernel->operands[ETHOSU_IFM].extent;
    if (work->y.stride > MAX_STRIDE || work->x.stride > MAX_STRIDE) return fault(site, "a stride may be at most 3");
    if ((int64_t)height * width > MAX_POOL_AREA) return fault(site, "a window of %dx%d is too large", height, width);
    if (ifm.height < 1 || ifm.width < 1) return fault(site, "the padding leaves no input to read");
    if (work->operation == ETHOSU_POOL && !check_pool_window(kernel, height, width)) return false;
    if (work_is_matmul(work) && (height * width > 1 || work_is_padded(work) || work->ofm.height > 1 ||
                                 work->x.stride > 1 || work->part_kernel_first))
        return fault(site, "a matrix product is known only for one row and a plain window of 1x1");
    if ((work->fast_decoder || work->is_sparse) && (work->operation != ETHOSU_CONV || work_is_matmul(work)))
        return fault(site, "needs a WEIGHT_FORMAT of 0");
    return work_sums_depth(work) || ifm.depth == work->ofm.depth ||
           fault(site, "the IFM has %d channels and the OFM %d", ifm.depth, work->ofm.depth);
}

static bool check_resize(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    const EthosuSampling *x = &work->sampling_x, *y = &work->sampling_y;
    if (work->mode == ETHOSU_RESIZE_REPLICATE) return fault(site, "what the replicating resize does is not known");
    if (x->offset < -x->unit || x->offset >= x->unit || y->offset < -y->unit || y->offset >= y->unit)
        return fault(site, "the offset of a resize must be within one input");
    if (sampled_range(x, (Range){0, work->ofm.width}).end != x->length)
        return fault(site, "KERNEL_WIDTH_M1 is past the last column that it reads");
    if (work->block.height != 1 || work->block.depth != ETHOSU_BRICK ||
        work->block.width > u85_widest_resize_block(site->program->config, work))
        return fault(site, "its block must be 1 row, at most %d columns and 16 channels",
                     u85_widest_resize_block(site->program->config, work));
    return (kernel->scale.multiplier == 1 && kernel->scale.shift >= RESIZE_SHIFT) ||
           fault(site, "a resize needs a multiplier of 1 and a shift of at least 16");
}

// Types

static bool check_storage(const Operation *kernel) {
    const EthosuWork *work = &kernel->work;
    bool controls = work->accumulator_start != ETHOSU_START_RESET || work->maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE;
    if (controls && (!u85_uses_array(work) || work_is_pool(work, ETHOSU_POOL_AVERAGE) || is_argmax(work)))
        return fault(&kernel->site, "cannot keep, load or leave accumulators");
    if (work_is_matmul(work) && work->accumulator_start == ETHOSU_START_IFM2)
        return fault(&kernel->site, "a matrix product cannot load its accumulators from IFM2");
    for (int role = ETHOSU_IFM; role < ETHOSU_OFM; role++) {
        const EthosuAccess *map = &work->maps[role];
        if (kernel->operands[role].element_bytes && (map->storage == ETHOSU_NOWHERE) != map->broadcast.is_scalar)
            return fault(&kernel->site, "its %s must have no storage if it is a scalar, and only then",
                         ethosu_map_registers[role].name);
    }
    return !work->maps[ETHOSU_IFM].broadcast.is_scalar || !work->maps[ETHOSU_IFM2].broadcast.is_scalar ||
           fault(&kernel->site, "only one operand can be a scalar");
}

static bool check_zero_points(const Operation *kernel) {
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++) {
        const Operand *map = &kernel->operands[role];
        int bytes = role == ETHOSU_OFM ? kernel->activation.bytes : map->element_bytes, zero_point = map->zero_point;
        bool is_signed = role == ETHOSU_OFM ? kernel->activation.is_signed : map->is_signed;
        bool fits_byte = is_signed ? zero_point == (int8_t)zero_point : zero_point <= UINT8_MAX;
        bool may_have_one = bytes == 1 || (bytes == 2 && role == ETHOSU_OFM);
        if (zero_point && !(may_have_one && fits_byte) && !(bytes == 2 && !is_signed && zero_point == 1 << 15))
            return fault(&kernel->site, "a %d-bit %s cannot have the zero point %d", 8 * bytes,
                         ethosu_map_registers[role].name, zero_point);
    }
    return true;
}

static bool check_types(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    int bytes = kernel->operands[ETHOSU_IFM].element_bytes, second = kernel->operands[ETHOSU_IFM2].element_bytes;
    bool is_elementwise = work->operation == ETHOSU_ELEMENTWISE;
    bool takes_32_bits = is_elementwise || work_is_pool(work, ETHOSU_POOL_MAX) || work_is_pool(work, ETHOSU_POOL_MIN) ||
                         work_is_pool(work, ETHOSU_POOL_REDUCE_SUM);
    if (bytes > (takes_32_bits ? 4 : 2)) return fault(site, "cannot take a %d-bit IFM", 8 * bytes);
    if (work->accumulator_start == ETHOSU_START_IFM2)
        return second == (work->accumulator == ETHOSU_ACC_INT48 ? 8 : 4) ||
               fault(site, "the accumulators are loaded from 32 bits, or from 64 if they have 48");
    if (second && second != bytes) return fault(site, "the IFM2 must have the size of the IFM's elements");
    bool needs_32_bits = is_elementwise && (work->mode == ETHOSU_EW_CLZ || work->mode == ETHOSU_EW_DIV);
    return bytes == 4 || !needs_32_bits || fault(site, "CLZ and DIV take only 32-bit inputs");
}

// Arithmetic

static bool check_elementwise_scales(const Operation *kernel) {
    const Site *site = &kernel->site;
    const Operand *ifm = &kernel->operands[ETHOSU_IFM];
    int mode = kernel->work.mode;
    bool is_comparison = mode >= ETHOSU_EW_EQ && mode <= ETHOSU_EW_GT, is_wide = ifm->element_bytes == 4;
    bool scales_operands = ((mode > ETHOSU_EW_MUL && mode <= ETHOSU_EW_ABS) || is_comparison) && !is_wide &&
                           (ifm->element_bytes == 1 || ifm->is_signed);
    bool has_second_scale = !ethosu_is_unary(mode) || mode == ETHOSU_EW_LRELU;
    if (!scales_operands &&
        (!is_one(kernel->operand_scales[0]) || (has_second_scale && !is_one(kernel->operand_scales[1]))))
        return fault(site, "its operands cannot be scaled");
    // That includes a sum or difference of int32, into which Vela folds the rescale that follows it in a TOSA graph.
    bool scales_result = mode <= ETHOSU_EW_ABS;
    return scales_result || is_one(kernel->scale) || fault(site, "its result cannot be scaled");
}

static bool check_scaling(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    if (work->maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE) return true;
    if (!kernel->is_scale_global)
        return (u85_uses_array(work) && !work_is_matmul(work)) ||
               fault(site, "needs the global scale bit of OFM_PRECISION set");
    if (work->operation == ETHOSU_ELEMENTWISE) return check_elementwise_scales(kernel);
    if (is_argmax(work) &&
        (kernel->scale.multiplier != 1 || kernel->scale.shift != 16 || kernel->scale.rounding != ETHOSU_ROUND_TRUNCATE))
        return fault(site, "an argmax needs the scale 1 >> 16, rounded down");
    return work->accumulator != ETHOSU_ACC_INT48 || bit_length(kernel->scale.multiplier) <= NARROW_MULTIPLIER_BITS ||
           is_one(kernel->scale) || fault(site, "with 48-bit accumulators a multiplier has 15 bits");
}

static bool check_activation(const Operation *kernel) {
    const Site *site = &kernel->site;
    const Activation *activation = &kernel->activation;
    EthosuFunction function = kernel->work.function;
    if (kernel->work.maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE) return true;
    if (function >= ETHOSU_TANH && kernel->operands[ETHOSU_OFM].zero_point)
        return fault(site, "tanh and sigmoid need a zero point of 0");
    if (activation->is_unclamped)
        return function < ETHOSU_TANH || fault(site, "tanh and sigmoid are known only with the clamp");
    if (activation->bytes > 2)
        return fault(site, "a %d-bit OFM needs the bit of ACTIVATION that turns the clamp off", 8 * activation->bytes);
    return activation->low <= activation->high ||
           fault(site, "ACTIVATION_MIN %d is above ACTIVATION_MAX %d", activation->low, activation->high);
}

// Blocks

static bool check_block(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    const EthosuConfig *config = site->program->config;
    EthosuExtent block = work->block, micro = work->micro_block;
    if (!u85_micro_block_serves(config, work))
        return fault(site, "the micro-block %dx%dx%d does not serve this kind of kernel", micro.height, micro.width,
                     micro.depth);
    if (work->operation == ETHOSU_RESIZE) return check_resize(kernel);
    bool has_input = u85_uses_array(work) && !work_is_pool(work, ETHOSU_POOL_NONE);
    if (block.height % micro.height || block.width % micro.width ||
        (block.depth % micro.depth && (has_input || block.depth % ETHOSU_BRICK)))
        return fault(site, "the block %dx%dx%d is not a multiple of the micro-block %dx%dx%d", block.height,
                     block.width, block.depth, micro.height, micro.width, micro.depth);
    if (block.depth < work->ofm.depth && block.depth % ETHOSU_BRICK)
        return fault(site, "a block that splits the channels must be a multiple of 16 deep, not %d", block.depth);
    const U85Size *size = u85_size(config);
    if (u85_uses_array(work) && u85_accumulator_bytes(work) > size->accumulator_bytes)
        return fault(site, "its block needs %" PRId64 " bytes of accumulators, and there are %d",
                     u85_accumulator_bytes(work), size->accumulator_bytes);
    return !has_input || u85_input_bytes(config, work) <= size->input_bytes ||
           fault(site, "its block needs %" PRId64 " bytes of the input buffer, and there are %d",
                 u85_input_bytes(config, work), size->input_bytes);
}

static bool check_store_order(const Operation *kernel) {
    const Site *site = &kernel->site;
    const EthosuWork *work = &kernel->work;
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    if (!work_reorders(work)) return true;
    if (work->transposition && work->reversal) return fault(site, "cannot both transpose and reverse");
    if (work->operation == ETHOSU_ELEMENTWISE && work->transposition != ETHOSU_HCW && work->transposition != ETHOSU_CHW)
        return fault(site, "an elementwise kernel can store only as HCW or CHW, and cannot reverse");
    if (work->transposition && (work->operation == ETHOSU_RESIZE || ofm->element_bytes == 8))
        return fault(site, "cannot transpose a resize, or 64-bit elements");
    if (work->reversal == ETHOSU_REVERSE_C && (ofm->bricks || work->block.depth != ETHOSU_BRICK))
        return fault(site, "reversing the channels needs NHWC and a block that is 16 deep");
    EthosuExtent stored = ethosu_stored_extent(work->block, work->transposition);
    if (MAX(stored.height, stored.width) > U85_MAX_BLOCK_SIDE)
        return fault(site, "its block is larger than 128x128 once it is transposed");
    return !ofm->bricks || ethosu_computed_axis(work->transposition, ETHOSU_DEPTH) == ETHOSU_DEPTH ||
           stored.depth % ETHOSU_BRICK == 0 ||
           fault(site, "its block must be a multiple of 16 along the axis that becomes the depth of NHCWB16");
}

// Addresses

static bool check_multiple(const Site *site, const Operand *operand, const char *what, int64_t value, int multiple) {
    return value % multiple == 0 ||
           fault(site, "the %s's %s %" PRId64 " is not aligned to %d bytes", operand->name, what, value, multiple);
}

static bool check_map(const Site *site, const Operand *map) {
    EthosuExtent extent = map->extent;
    if (extent.width > map->width0)
        return fault(site, "what tiles 1 and 3 of its %s do on a U85 is not known", map->name);
    if ((extent.height > 1 && map->stride_y <= 0) || (extent.width > 1 && map->stride_x <= 0) ||
        (extent.depth > ETHOSU_BRICK && map->stride_c <= 0))
        return fault(site, "its %s has a stride that is not positive, and what that does on a U85 is not known",
                     map->name);
    int multiple = map->bricks ? ETHOSU_ALIGNMENT : map->element_bytes;
    for (int tile = 0; tile < ETHOSU_TILES; tile++)
        if (!check_multiple(site, map, "address", map->base[tile], multiple)) return false;
    return check_multiple(site, map, "row stride", map->stride_y, multiple) &&
           check_multiple(site, map, "pixel stride", map->stride_x, multiple) &&
           check_multiple(site, map, "brick stride", map->stride_c, multiple);
}

static bool check_bytes(const Site *site, const Operand *bytes) {
    return check_multiple(site, bytes, "address", bytes->base[0], ETHOSU_ALIGNMENT) &&
           check_multiple(site, bytes, "length", bytes->extent.depth, ETHOSU_ALIGNMENT);
}

static bool check_operands(const Operation *kernel) {
    for (int role = 0; role < OPERAND_TABLE; role++) {
        const Operand *operand = &kernel->operands[role];
        if (operand->name && !(role < ETHOSU_MAP_COUNT ? check_map : check_bytes)(&kernel->site, operand)) return false;
    }
    const EthosuWork *work = &kernel->work;
    int64_t records = round_up(work->ofm.depth, MAX(work->micro_block.depth, ETHOSU_BRICK));
    return !kernel->operands[OPERAND_SCALES].name || work->scale_bytes >= records * ETHOSU_SCALE_RECORD_BYTES ||
           fault(&kernel->site, "its scale stream must be padded to %" PRId64 " records", records);
}

bool u85_kernel_is_legal(const Operation *kernel) {
    return check_storage(kernel) && check_window(kernel) && check_types(kernel) && check_zero_points(kernel) &&
           check_scaling(kernel) && check_activation(kernel) && check_block(kernel) && check_store_order(kernel) &&
           check_operands(kernel);
}

bool u85_dma_is_legal(const Operation *dma) {
    const Operand *target = &dma->operands[ETHOSU_OFM];
    if (!target->extent.depth) return fault(&dma->site, "copies no bytes");
    return target->region != REGION_SHRAM ||
           (check_bytes(&dma->site, &dma->operands[ETHOSU_IFM]) && check_bytes(&dma->site, target));
}
