// Reads the registers of a U85 into operations. Whether it can run them is the matter of legality.c and sequence.c.
#include "codegen/ethosu/sim/registers.h"
#include "codegen/ethosu/sim/u55/u55.h"
#include "codegen/ethosu/sim/u85/u85.h"

static const EthosuWindow NO_WINDOW = {.taps = 1, .stride = 1, .dilation = 1};

// Returns the place of a code in a table of them, or -1.
static int find_code(const uint8_t *codes, size_t count, int code) {
    const uint8_t *found = memchr(codes, code, count);
    return found ? (int)(found - codes) : -1;
}

static bool read_scale(CommandWalk *walk, EthosuCommand id, Scale *scale) {
    int code = field(walk, id, U85_SCALE_ROUNDING),
        rounding = find_code(u85_rounding_codes, sizeof u85_rounding_codes, code);
    *scale = (Scale){
        .multiplier = read_register(walk, id)->payload,
        .shift = field(walk, id, U85_SCALE_SHIFT),
        .rounding = MAX(rounding, 0),
        .double_shift = field(walk, id, U85_SCALE_DOUBLE_SHIFT),
    };
    if (rounding < 0) return fault(&walk->site, "there is no rounding mode %d", code);
    return scale->multiplier <= INT32_MAX ||
           fault(&walk->site, "the multiplier of %s has 31 bits", read_register(walk, id)->info->name);
}

// Feature maps

static bool read_map(CommandWalk *walk, Operation *kernel, EthosuMapRole role, EthosuExtent extent) {
    const EthosuMapRegisters *registers = &ethosu_map_registers[role];
    Operand *map = &kernel->operands[role];
    EthosuAccess *access = &kernel->work.maps[role];
    uint32_t size = role == ETHOSU_OFM ? U85_PRECISION_OFM_SIZE : U85_PRECISION_IFM_SIZE;
    map->extent = extent;
    map->element_bytes = access->element_bytes = 1 << field(walk, registers->precision, size);
    map->is_signed = field(walk, registers->precision, U85_PRECISION_SIGNED);
    map->zero_point = number(walk, registers->zero_point, map->is_signed);
    switch ((U85Storage)field(walk, registers->precision, U85_PRECISION_STORAGE)) {
    case U85_STORAGE_TILES:
        map->bricks = field(walk, registers->precision, U85_PRECISION_BRICKS);
        read_addressing(walk, kernel, role);
        break;
    case U85_STORAGE_CHAIN:
        access->storage = ETHOSU_IN_CHAIN;
        map->region = parameter(walk, registers->region);
        break;
    case U85_STORAGE_STACKED:
        return fault(&walk->site, "what the stacked tiles of its %s do is not known", registers->name);
    case U85_STORAGE_NONE: break;
    }
    return true;
}

static bool read_output(CommandWalk *walk, Operation *kernel) {
    EthosuWork *work = &kernel->work;
    int code = field(walk, ETHOSU_OFM_PRECISION, U85_PRECISION_TRANSPOSITION);
    int transposition = find_code(u85_transposition_codes, sizeof u85_transposition_codes, code);
    if (transposition < 0) return fault(&walk->site, "there is no transposition %d", code);
    work->transposition = transposition;
    work->reversal = field(walk, ETHOSU_OFM_PRECISION, U85_PRECISION_REVERSAL);
    kernel->is_scale_global = field(walk, ETHOSU_OFM_PRECISION, U85_PRECISION_GLOBAL_SCALE);
    if (!read_map(walk, kernel, ETHOSU_OFM, ethosu_stored_extent(work->ofm, work->transposition))) return false;
    bool has_output = work->maps[ETHOSU_OFM].storage != ETHOSU_NOWHERE;
    if (!walk->unset && has_output == field(walk, ETHOSU_ACC_FORMAT, U85_ACC_NO_OUTPUT))
        return fault(&walk->site, "ACC_FORMAT and OFM_PRECISION disagree on whether it has an output");
    return read_scale(walk, ETHOSU_OFM_SCALE, &kernel->scale);
}

static bool read_activation(CommandWalk *walk, Operation *kernel) {
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    Activation *activation = &kernel->activation;
    int function = field(walk, ETHOSU_ACTIVATION, U85_ACTIVATION_FUNCTION);
    const U85TableKind *kind = &u85_table_kinds[function];
    if (function && !kind->name) return fault(&walk->site, "there is no activation function %d", function);
    activation->bytes = function ? kind->index_bytes : ofm->element_bytes;
    activation->is_signed = function ? function != U85_TABLE_UINT8 : ofm->is_signed;
    activation->is_unclamped = field(walk, ETHOSU_ACTIVATION, U85_ACTIVATION_NO_CLAMP);
    activation->low = number(walk, ETHOSU_ACTIVATION_MIN, activation->is_signed);
    activation->high = number(walk, ETHOSU_ACTIVATION_MAX, activation->is_signed);
    if (!function) return true;
    if (!walk->unset && ofm->element_bytes != kind->entry_bytes)
        return fault(&walk->site, "its %s cannot give a %d-bit OFM", kind->name, 8 * ofm->element_bytes);
    kernel->operands[ETHOSU_OFM].zero_point = number(walk, ETHOSU_OFM_ZERO_POINT, activation->is_signed);
    kernel->work.function = function == U85_TABLE_TANH      ? ETHOSU_TANH
                            : function == U85_TABLE_SIGMOID ? ETHOSU_SIGMOID
                                                            : ETHOSU_TABLE;
    int start = field(walk, ETHOSU_ACTIVATION, U85_ACTIVATION_TABLE) * kind->bytes;
    kernel->operands[OPERAND_TABLE] = plain_operand("lookup table", REGION_SHRAM, start, kind->bytes);
    return true;
}

// Kernels that use the MAC array

static bool read_weights(CommandWalk *walk, Operation *kernel) {
    EthosuWork *work = &kernel->work;
    work->weight_region = parameter(walk, ETHOSU_WEIGHT_REGION);
    for (int i = 0; i < u85_size(walk->site.program->config)->decoders; i++) {
        int bytes = length(walk, u85_weight_registers[i][1]);
        if (i > 0 && work->fast_decoder) {
            if (bytes) return fault(&walk->site, "the fast decoder reads one stream, so the others must have length 0");
            continue;
        }
        kernel->operands[OPERAND_WEIGHTS + i] =
            plain_operand("weight stream", work->weight_region, address(walk, u85_weight_registers[i][0]), bytes);
        work->weight_bytes += bytes;
    }
    return true;
}

static void read_scale_stream(CommandWalk *walk, Operation *kernel) {
    EthosuWork *work = &kernel->work;
    work->scale_region = parameter(walk, ETHOSU_SCALE_REGION);
    work->scale_bytes = length(walk, ETHOSU_SCALE_LENGTH);
    kernel->operands[OPERAND_SCALES] =
        plain_operand("scale stream", work->scale_region, address(walk, ETHOSU_SCALE_BASE), (int)work->scale_bytes);
}

static bool read_windowed(CommandWalk *walk, Operation *kernel) {
    EthosuWork *work = &kernel->work;
    if (!kernel->is_scale_global && work->maps[ETHOSU_OFM].storage != ETHOSU_NOWHERE) read_scale_stream(walk, kernel);
    if (work->accumulator_start == ETHOSU_START_IFM2 && !read_map(walk, kernel, ETHOSU_IFM2, work->ofm)) return false;
    if (work_is_pool(work, ETHOSU_POOL_NONE)) {
        work->maps[ETHOSU_IFM].element_bytes = 1 << field(walk, ETHOSU_IFM_PRECISION, U85_PRECISION_IFM_SIZE);
        return true;
    }
    if (!u55_read_window(walk, work)) return false;
    work->ifm_depth = parameter(walk, ETHOSU_IFM_DEPTH_M1) + 1;
    EthosuExtent ifm = {input_length(&work->y, work->ofm.height, work->upscale),
                        input_length(&work->x, work->ofm.width, work->upscale), work->ifm_depth};
    if (!read_map(walk, kernel, ETHOSU_IFM, ifm)) return false;
    if (work->operation == ETHOSU_POOL) return true;
    work->fast_decoder = field(walk, ETHOSU_WEIGHT_FORMAT, U85_WEIGHT_FAST);
    work->is_sparse = field(walk, ETHOSU_WEIGHT_FORMAT, U85_WEIGHT_SPARSE);
    if (work_has_weights(work)) return read_weights(walk, kernel);
    return read_map(walk, kernel, ETHOSU_IFM2, (EthosuExtent){1, work->ofm.depth, work->ifm_depth});
}

// Other kernels

static bool read_elementwise_operand(CommandWalk *walk, Operation *kernel, EthosuMapRole role) {
    EthosuCommand id = role == ETHOSU_IFM ? ETHOSU_IFM_BROADCAST : ETHOSU_IFM2_BROADCAST;
    EthosuBroadcast broadcast = {
        .rows = field(walk, id, U85_BROADCAST_H),
        .columns = field(walk, id, U85_BROADCAST_W),
        .channels = field(walk, id, U85_BROADCAST_C),
        .is_scalar = field(walk, id, U85_BROADCAST_SCALAR),
    };
    if (broadcast.is_scalar && parameter(walk, id) != U85_BROADCAST_SCALAR)
        return fault(&walk->site, "a scalar has no axes to broadcast along");
    kernel->work.maps[role].broadcast = broadcast;
    EthosuExtent ofm = kernel->work.ofm;
    EthosuExtent extent = {broadcast.rows ? 1 : ofm.height, broadcast.columns ? 1 : ofm.width,
                           broadcast.channels ? 1 : ofm.depth};
    if (!read_map(walk, kernel, role, extent)) return false;
    if (broadcast.is_scalar) {
        const Operand *type = &kernel->operands[role];
        int64_t value = (int32_t)read_register(walk, ETHOSU_OP_SCALAR)->payload,
                choices = (int64_t)1 << 8 * MIN(type->element_bytes, 4);
        int64_t lowest = type->is_signed || type->element_bytes > 2 ? -choices / 2 : 0;
        if (value < lowest || value >= lowest + choices)
            return fault(&walk->site, "OP_SCALAR does not fit the type of its operand");
        kernel->scalar = (int)(uint32_t)(value - type->zero_point);
    }
    return read_scale(walk, role == ETHOSU_IFM ? ETHOSU_IFM_SCALE : ETHOSU_IFM2_SCALE, &kernel->operand_scales[role]);
}

static bool read_elementwise(CommandWalk *walk, Operation *kernel) {
    int mode = kernel->work.mode;
    if (!u85_elementwise_name(mode)) return fault(&walk->site, "there is no elementwise operation %d", mode);
    if (!read_elementwise_operand(walk, kernel, ETHOSU_IFM)) return false;
    if (mode == ETHOSU_EW_LRELU) return read_scale(walk, ETHOSU_IFM2_SCALE, &kernel->operand_scales[ETHOSU_IFM2]);
    return ethosu_is_unary(mode) || read_elementwise_operand(walk, kernel, ETHOSU_IFM2);
}

static bool read_sampling(CommandWalk *walk, bool is_vertical, int block_side, EthosuSampling *sampling) {
    const DecodedCommand *step = read_register(walk, is_vertical ? ETHOSU_RESIZE_Y_STEP : ETHOSU_RESIZE_X_STEP);
    int unit = parameter(walk, is_vertical ? ETHOSU_RESIZE_Y_SCALE_N_M1 : ETHOSU_RESIZE_X_SCALE_N_M1) + 1;
    int offset = parameter(walk, is_vertical ? ETHOSU_RESIZE_Y_OFFSET : ETHOSU_RESIZE_X_OFFSET);
    *sampling = (EthosuSampling){
        .unit = unit,
        .step = (int)(ethosu_field(step->parameter, U85_STEP_ONE_QUOTIENT) * (uint32_t)unit +
                      ethosu_field(step->payload, U85_STEP_ONE_REMAINDER)),
        .offset = offset > U85_RESIZE_OFFSET / 2 ? offset - U85_RESIZE_OFFSET - 1 : offset,
        .length = parameter(walk, is_vertical ? ETHOSU_KERNEL_HEIGHT_M1 : ETHOSU_KERNEL_WIDTH_M1) + 1,
    };
    int across = (block_side - 1) * sampling->step;
    bool agrees = (int)ethosu_field(step->parameter, U85_STEP_BLOCK_QUOTIENT) == across / unit &&
                  (int)ethosu_field(step->payload, U85_STEP_BLOCK_REMAINDER) == across % unit;
    return agrees || walk->unset ||
           fault(&walk->site, "%s does not step across a block of %d", step->info->name, block_side);
}

static bool read_resize(CommandWalk *walk, Operation *kernel) {
    EthosuWork *work = &kernel->work;
    const EthosuCommand zeros[] = {ETHOSU_IFM2_ZERO_POINT, ETHOSU_IFM_PAD_TOP, ETHOSU_IFM_PAD_LEFT,
                                   ETHOSU_IFM_PAD_BOTTOM, ETHOSU_IFM_PAD_RIGHT};
    for (size_t i = 0; i < COUNT_OF(zeros); i++)
        if (parameter(walk, zeros[i])) return fault(&walk->site, "%s must be 0", walk->registers[zeros[i]]->info->name);
    if (!read_sampling(walk, true, work->block.height, &work->sampling_y) ||
        !read_sampling(walk, false, work->block.width, &work->sampling_x))
        return false;
    int rows = (int)sampled_range(&work->sampling_y, (Range){0, work->ofm.height}).end;
    return read_map(walk, kernel, ETHOSU_IFM, (EthosuExtent){rows, work->sampling_x.length, work->ofm.depth});
}

// Operations

// The depth of a micro-block follows from its height and width.
static bool read_accumulators(CommandWalk *walk, EthosuWork *work) {
    const EthosuConfig *config = walk->site.program->config;
    int start = field(walk, ETHOSU_ACC_FORMAT, U85_ACC_START),
        code = field(walk, ETHOSU_ACC_FORMAT, U85_ACC_MICRO_BLOCK);
    if (walk->unset) return fault(&walk->site, "needs %s, which the stream has not set", walk->unset);
    if (start > ETHOSU_START_IFM2) return fault(&walk->site, "the accumulators have no start %d", start);
    work->accumulator = field(walk, ETHOSU_ACC_FORMAT, U85_ACC_48_BITS) ? ETHOSU_ACC_INT48 : ETHOSU_ACC_INT32;
    work->accumulator_start = start;
    const U85Size *size = u85_size(config);
    for (size_t i = 0; code < U85_MICRO_BLOCK_CODES && i < COUNT_OF(size->micro_blocks); i++) {
        work->micro_block = size->micro_blocks[i];
        if (work->micro_block.height == u85_micro_block_planes[code].height &&
            work->micro_block.width == u85_micro_block_planes[code].width)
            return true;
    }
    return fault(&walk->site, "the %s has no micro-block %d", config->name, code);
}

static bool read_kernel(CommandWalk *walk, Operation *kernel) {
    EthosuWork *work = &kernel->work;
    work->operation = walk->site.command->id;
    work->mode = walk->site.command->parameter;
    work->ofm = (EthosuExtent){parameter(walk, ETHOSU_OFM_HEIGHT_M1) + 1, parameter(walk, ETHOSU_OFM_WIDTH_M1) + 1,
                               parameter(walk, ETHOSU_OFM_DEPTH_M1) + 1};
    work->block =
        (EthosuExtent){parameter(walk, ETHOSU_OFM_BLK_HEIGHT_M1) + 1, parameter(walk, ETHOSU_OFM_BLK_WIDTH_M1) + 1,
                       parameter(walk, ETHOSU_OFM_BLK_DEPTH_M1) + 1};
    work->ifm_depth = work->ofm.depth;
    work->y = work->x = NO_WINDOW;
    kernel->blockdep = parameter(walk, ETHOSU_BLOCKDEP);
    if (parameter(walk, ETHOSU_IFM_UPSCALE)) return fault(&walk->site, "what upscaling does on a U85 is not known");
    if (!read_accumulators(walk, work) || !read_output(walk, kernel) || !read_activation(walk, kernel)) return false;
    if (work->operation == ETHOSU_ELEMENTWISE) return read_elementwise(walk, kernel);
    return work->operation == ETHOSU_RESIZE ? read_resize(walk, kernel) : read_windowed(walk, kernel);
}

static void shape_rows(Operand *side, int planes, int rows) {
    side->extent.height = side->height0 = side->height1 = planes;
    side->extent.width = side->width0 = rows;
}

static bool read_rows(CommandWalk *walk, Operation *dma, int dimensions) {
    static const EthosuCommand strides[ETHOSU_MAP_COUNT][2] = {
        [ETHOSU_IFM] = {ETHOSU_DMA0_SRC_STRIDE0, ETHOSU_DMA0_SRC_STRIDE1},
        [ETHOSU_OFM] = {ETHOSU_DMA0_DST_STRIDE0, ETHOSU_DMA0_DST_STRIDE1},
    };
    int rows = dimensions > 1 ? parameter(walk, ETHOSU_DMA0_SIZE0) : 1,
        planes = dimensions > 2 ? parameter(walk, ETHOSU_DMA0_SIZE1) : 1;
    if (!walk->unset && (!rows || !planes)) return fault(&walk->site, "copies no rows");
    for (EthosuMapRole role = ETHOSU_IFM; role <= ETHOSU_OFM; role += ETHOSU_OFM) {
        Operand *side = &dma->operands[role];
        uint32_t last = dma->is_indexed[role] ? read_register(walk, ETHOSU_DMA0_IDX_MAX)->payload : (uint32_t)rows - 1;
        shape_rows(side, planes, (int)MIN(last, ETHOSU_MAX_STREAM_BYTES) + 1);
        if (dimensions > 1 || dma->is_indexed[role]) side->stride_x = address(walk, strides[role][0]);
        if (dimensions > 2) side->stride_y = address(walk, strides[role][1]);
        if (side->stride_x < 0 || side->stride_y < 0 || side->stride_x > INT32_MAX)
            return fault(&walk->site, "the strides of its %s are negative, or longer than any region", side->name);
    }
    if (!dma->is_indexed[ETHOSU_IFM] && !dma->is_indexed[ETHOSU_OFM]) return true;
    Operand *indices = &dma->operands[ETHOSU_IFM2];
    *indices = plain_operand("index list", parameter(walk, ETHOSU_DMA0_IDX_REGION), address(walk, ETHOSU_DMA0_IDX), 1);
    shape_rows(indices, planes, rows);
    indices->stride_x = indices->element_bytes = sizeof(int32_t);
    if (dimensions > 2) indices->stride_y = rows * indices->stride_x + address(walk, ETHOSU_DMA0_IDX_SKIP1);
    return true;
}

static bool read_dma(CommandWalk *walk, Operation *dma) {
    uint32_t source = (uint32_t)parameter(walk, ETHOSU_DMA0_SRC_REGION),
             target = (uint32_t)parameter(walk, ETHOSU_DMA0_DST_REGION);
    int dimensions = 1 + (int)ethosu_field(source, U85_DMA_DIMENSIONS), bytes = length(walk, ETHOSU_DMA0_LEN);
    if (source & U85_DMA_TABLES) return fault(&walk->site, "what a DMA from the tables does is not known");
    if (target & U85_DMA_TABLES && target != U85_DMA_TO_TABLES)
        return fault(&walk->site, "a DMA to the tables needs DMA0_DST_REGION 0x%x", U85_DMA_TO_TABLES);
    if (dimensions > 3) return fault(&walk->site, "a DMA has at most three dimensions");
    if (source & target & U85_DMA_INDEXED) return fault(&walk->site, "only one side of a DMA can be indexed");
    dma->is_indexed[ETHOSU_IFM] = source & U85_DMA_INDEXED;
    dma->is_indexed[ETHOSU_OFM] = target & U85_DMA_INDEXED;
    int target_region = target == U85_DMA_TO_TABLES ? REGION_SHRAM : (int)ethosu_field(target, U85_DMA_REGION);
    dma->operands[ETHOSU_IFM] =
        plain_operand("source", (int)ethosu_field(source, U85_DMA_REGION), address(walk, ETHOSU_DMA0_SRC), bytes);
    dma->operands[ETHOSU_OFM] = plain_operand("target", target_region, address(walk, ETHOSU_DMA0_DST), bytes);
    return read_rows(walk, dma, dimensions);
}

static int job_depth(const Operation *kernel) {
    return work_sums_depth(&kernel->work) ? u85_slice_depth(kernel->site.program->config, &kernel->work) : 0;
}

const Decoder u85_decoder = {
    .read_kernel = read_kernel,
    .read_dma = read_dma,
    .kernel_is_legal = u85_kernel_is_legal,
    .dma_is_legal = u85_dma_is_legal,
    .follow = u85_follow,
    .job_depth = job_depth,
    .alternates_slices = true,
    .read_weights = u85_read_weights,
    .read_record = u85_read_record,
    .run_rows = u85_run_rows,
    .print_fields = u85_print_fields,
};
