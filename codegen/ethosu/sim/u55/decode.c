// Reads the registers of a U55 or U65 into operations. Whether it can run them is the matter of legality.c.
#include "codegen/ethosu/sim/registers.h"
#include "codegen/ethosu/sim/u55/u55.h"

static Scale scale(CommandWalk *walk, EthosuCommand id, EthosuRounding rounding) {
    const DecodedCommand *command = read_register(walk, id);
    return (Scale){command->payload, command->parameter, rounding};
}

// Operands

static Operand read_type(CommandWalk *walk, EthosuMapRole role) {
    const EthosuMapRegisters *registers = &ethosu_map_registers[role];
    uint32_t size = role == ETHOSU_OFM ? U55_PRECISION_OFM_SIZE : U55_PRECISION_IFM_SIZE;
    bool is_signed = field(walk, registers->precision, U55_PRECISION_SIGNED);
    return (Operand){
        .element_bytes = 1 << field(walk, registers->precision, size),
        .is_signed = is_signed,
        .zero_point = number(walk, registers->zero_point, is_signed),
    };
}

static void read_map(CommandWalk *walk, Operation *kernel, EthosuMapRole role, EthosuExtent extent) {
    const EthosuMapRegisters *registers = &ethosu_map_registers[role];
    Operand *map = &kernel->operands[role];
    *map = read_type(walk, role);
    map->extent = extent;
    map->bricks = field(walk, registers->precision, U55_PRECISION_BRICKS);
    read_addressing(walk, kernel, role);
}

static bool read_weights(CommandWalk *walk, Operation *kernel) {
    static const EthosuCommand registers[U55_MAX_CORES][4] = {
        {ETHOSU_WEIGHT_BASE, ETHOSU_WEIGHT_LENGTH, ETHOSU_SCALE_BASE, ETHOSU_SCALE_LENGTH},
        {ETHOSU_WEIGHT1_BASE, ETHOSU_WEIGHT1_LENGTH, ETHOSU_SCALE1_BASE, ETHOSU_SCALE1_LENGTH},
    };
    EthosuWork *work = &kernel->work;
    work->weight_region = parameter(walk, ETHOSU_WEIGHT_REGION);
    work->scale_region = parameter(walk, ETHOSU_SCALE_REGION);
    for (int core = 0; core < walk->site.program->config->cores; core++) {
        const EthosuCommand *ids = registers[core];
        int weight_bytes = length(walk, ids[1]), scale_bytes = length(walk, ids[3]);
        if (core >= work->ofm.depth)
            return (!weight_bytes && !scale_bytes) ||
                   fault(&walk->site, "core %d has no channel, so its weights and scales must have length 0", core);
        kernel->operands[OPERAND_WEIGHTS + core] =
            plain_operand("weight stream", work->weight_region, address(walk, ids[0]), weight_bytes);
        kernel->operands[OPERAND_SCALES + core] =
            plain_operand("scale stream", work->scale_region, address(walk, ids[2]), scale_bytes);
        work->weight_bytes += weight_bytes;
        work->scale_bytes += scale_bytes;
    }
    return true;
}

// Kernels

static bool read_axis(CommandWalk *walk, bool is_vertical, EthosuWindow *window) {
    int low = field(walk, ETHOSU_KERNEL_STRIDE, is_vertical ? U55_STRIDE_Y_LOW : U55_STRIDE_X_LOW);
    int high = field(walk, ETHOSU_KERNEL_STRIDE, is_vertical ? U55_STRIDE_Y_HIGH : U55_STRIDE_X_HIGH);
    int dilation = 1 + field(walk, ETHOSU_KERNEL_STRIDE, is_vertical ? U55_STRIDE_DILATE_Y : U55_STRIDE_DILATE_X);
    int reach_m1 = parameter(walk, is_vertical ? ETHOSU_KERNEL_HEIGHT_M1 : ETHOSU_KERNEL_WIDTH_M1);
    *window = (EthosuWindow){
        .taps = reach_m1 / dilation + 1,
        .stride = 1 + low + 2 * high,
        .dilation = dilation,
        .pad_before = parameter(walk, is_vertical ? ETHOSU_IFM_PAD_TOP : ETHOSU_IFM_PAD_LEFT),
        .pad_after = parameter(walk, is_vertical ? ETHOSU_IFM_PAD_BOTTOM : ETHOSU_IFM_PAD_RIGHT),
    };
    return reach_m1 % dilation == 0 || fault(&walk->site, "a dilated window cannot be %d long", reach_m1 + 1);
}

bool u55_read_window(CommandWalk *walk, EthosuWork *work) {
    if (!read_axis(walk, true, &work->y) || !read_axis(walk, false, &work->x)) return false;
    if (work->operation == ETHOSU_CONV)
        work->part_kernel_first = field(walk, ETHOSU_KERNEL_STRIDE, U55_STRIDE_PART_KERNEL_FIRST);
    return !field(walk, ETHOSU_KERNEL_STRIDE, U55_STRIDE_SMALL_SUB_KERNELS) ||
           fault(&walk->site, "what 4x4 sub-kernels do is not known");
}

static bool read_windowed(CommandWalk *walk, Operation *kernel) {
    EthosuWork *work = &kernel->work;
    if (!u55_read_window(walk, work)) return false;
    EthosuExtent ifm = {input_length(&work->y, work->ofm.height, work->upscale),
                        input_length(&work->x, work->ofm.width, work->upscale), work->ifm_depth};
    read_map(walk, kernel, ETHOSU_IFM, ifm);
    return work->operation == ETHOSU_POOL || read_weights(walk, kernel);
}

static void read_elementwise(CommandWalk *walk, Operation *kernel) {
    EthosuWork *work = &kernel->work;
    work->y = work->x = (EthosuWindow){.taps = 1, .stride = 1, .dilation = 1};
    read_map(walk, kernel, ETHOSU_IFM, (EthosuExtent){work->ofm.height, work->ofm.width, work->ifm_depth});
    if (ethosu_is_unary(work->mode)) return;

    EthosuBroadcast broadcast = {
        .rows = field(walk, ETHOSU_IFM2_BROADCAST, U55_BROADCAST_H),
        .columns = field(walk, ETHOSU_IFM2_BROADCAST, U55_BROADCAST_W),
        .channels = field(walk, ETHOSU_IFM2_BROADCAST, U55_BROADCAST_C),
        .is_scalar = field(walk, ETHOSU_IFM2_BROADCAST, U55_BROADCAST_SCALAR),
    };
    work->maps[ETHOSU_IFM2].broadcast = broadcast;
    work->swaps_operands = field(walk, ETHOSU_IFM2_BROADCAST, U55_BROADCAST_SWAP);
    if (broadcast.is_scalar) {
        Operand type = kernel->operands[ETHOSU_IFM2] = read_type(walk, ETHOSU_IFM2);
        kernel->scalar = number(walk, ETHOSU_IFM2_SCALAR, type.is_signed) - type.zero_point;
    } else {
        EthosuExtent extent = {broadcast.rows ? 1 : work->ofm.height, broadcast.columns ? 1 : work->ofm.width,
                               broadcast.channels ? 1 : work->ofm.depth};
        read_map(walk, kernel, ETHOSU_IFM2, extent);
        kernel->ifm2_start = parameter(walk, ETHOSU_IFM2_IB_START);
    }
    if (work->mode != ETHOSU_EW_ADD && work->mode != ETHOSU_EW_SUB) return;
    work->operand_mode = field(walk, ETHOSU_IFM_PRECISION, U55_PRECISION_OPERAND_MODE);
    kernel->scale_a = scale(walk, ETHOSU_OPA_SCALE, field(walk, ETHOSU_IFM_PRECISION, U55_PRECISION_ROUNDING));
    if (work->operand_mode == ETHOSU_SCALE_BOTH) kernel->scale_b = read_register(walk, ETHOSU_OPB_SCALE)->payload;
}

static bool read_activation(CommandWalk *walk, Operation *kernel) {
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    Activation *activation = &kernel->activation;
    int function = field(walk, ETHOSU_ACTIVATION, U55_ACTIVATION_FUNCTION);
    int range = field(walk, ETHOSU_ACTIVATION, U55_ACTIVATION_RANGE);
    switch (range) {
    case U55_RANGE_OF_OFM: activation->bytes = ofm->element_bytes; break;
    case U55_RANGE_UINT8:
    case U55_RANGE_INT8: activation->bytes = 1; break;
    case U55_RANGE_INT16: activation->bytes = 2; break;
    default: return fault(&walk->site, "there is no activation range %d", range);
    }
    activation->is_signed = range == U55_RANGE_OF_OFM ? ofm->is_signed : range != U55_RANGE_UINT8;
    activation->low = number(walk, ETHOSU_ACTIVATION_MIN, activation->is_signed);
    activation->high = number(walk, ETHOSU_ACTIVATION_MAX, activation->is_signed);
    if (function == U55_FUNCTION_NONE) return true;
    if (function == U55_FUNCTION_TANH || function == U55_FUNCTION_SIGMOID) {
        kernel->work.function = function == U55_FUNCTION_TANH ? ETHOSU_TANH : ETHOSU_SIGMOID;
        return true;
    }
    if (function < U55_FUNCTION_TABLE || function >= U55_FUNCTION_TABLE + ETHOSU_TABLE_SLOTS)
        return fault(&walk->site, "there is no activation function %d", function);
    kernel->work.function = ETHOSU_TABLE;

    // An 8-bit table has 256 results. A 16-bit one has 512 bases, each with its slope.
    int bytes = activation->bytes == 1 ? 256 * ofm->element_bytes : 512 * 4;
    int start = walk->site.program->config->table_address + (function - U55_FUNCTION_TABLE) * ETHOSU_TABLE_SLOT_BYTES;
    kernel->operands[OPERAND_TABLE] = plain_operand("lookup table", REGION_SHRAM, start, bytes);
    return true;
}

static bool read_kernel(CommandWalk *walk, Operation *kernel) {
    const EthosuConfig *config = walk->site.program->config;
    if (ethosu_has_command(config, ETHOSU_PARALLEL_MODE) &&
        parameter(walk, ETHOSU_PARALLEL_MODE) != config->cores - 1 && !walk->unset)
        return fault(&walk->site, "PARALLEL_MODE must be %d on the %s", config->cores - 1, config->name);

    EthosuWork *work = &kernel->work;
    work->operation = walk->site.command->id;
    work->mode = walk->site.command->parameter;
    work->ofm = (EthosuExtent){parameter(walk, ETHOSU_OFM_HEIGHT_M1) + 1, parameter(walk, ETHOSU_OFM_WIDTH_M1) + 1,
                               parameter(walk, ETHOSU_OFM_DEPTH_M1) + 1};
    work->block =
        (EthosuExtent){parameter(walk, ETHOSU_OFM_BLK_HEIGHT_M1) + 1, parameter(walk, ETHOSU_OFM_BLK_WIDTH_M1) + 1,
                       parameter(walk, ETHOSU_OFM_BLK_DEPTH_M1) + 1};
    work->micro_block = config->micro_block;
    work->ifm_depth = parameter(walk, ETHOSU_IFM_DEPTH_M1) + 1;
    work->upscale = parameter(walk, ETHOSU_IFM_UPSCALE);
    work->accumulator = parameter(walk, ETHOSU_ACC_FORMAT);
    kernel->ifm_end = parameter(walk, ETHOSU_IFM_IB_END);
    kernel->accumulator_start = parameter(walk, ETHOSU_AB_START);
    kernel->blockdep = parameter(walk, ETHOSU_BLOCKDEP);
    read_map(walk, kernel, ETHOSU_OFM, work->ofm);

    EthosuRounding rounding = field(walk, ETHOSU_OFM_PRECISION, U55_PRECISION_ROUNDING);
    kernel->is_scale_global = field(walk, ETHOSU_OFM_PRECISION, U55_PRECISION_GLOBAL_SCALE);
    kernel->scale = kernel->is_scale_global ? scale(walk, ETHOSU_OFM_SCALE, rounding) : (Scale){1, 0, rounding};
    // Vela 5.0 gives a max pool the scale of an average, and its streams are right only if that has no effect.
    if (work_is_pool(work, ETHOSU_POOL_MAX)) kernel->scale = (Scale){.multiplier = 1, .rounding = rounding};

    if (work->operation == ETHOSU_ELEMENTWISE) read_elementwise(walk, kernel);
    else if (!read_windowed(walk, kernel)) return false;
    return read_activation(walk, kernel);
}

static bool read_dma(CommandWalk *walk, Operation *dma) {
    uint32_t source = (uint32_t)parameter(walk, ETHOSU_DMA0_SRC_REGION);
    uint32_t target = (uint32_t)parameter(walk, ETHOSU_DMA0_DST_REGION);
    if ((source | target) & U55_DMA_DIMENSIONS) return fault(&walk->site, "what a strided DMA does is not known");
    if (source & U55_DMA_SHRAM) return fault(&walk->site, "a DMA cannot read the internal buffer");
    if (target & U55_DMA_SHRAM && target != U55_DMA_TO_TABLES)
        return fault(&walk->site, "a DMA to the internal buffer needs DMA0_DST_REGION 0x%x", U55_DMA_TO_TABLES);
    int bytes = length(walk, ETHOSU_DMA0_LEN);
    int target_region = target == U55_DMA_TO_TABLES ? REGION_SHRAM : (int)target;
    dma->operands[ETHOSU_IFM] = plain_operand("source", (int)source, address(walk, ETHOSU_DMA0_SRC), bytes);
    dma->operands[ETHOSU_OFM] = plain_operand("target", target_region, address(walk, ETHOSU_DMA0_DST), bytes);
    return true;
}

const Decoder u55_decoder = {
    .read_kernel = read_kernel,
    .read_dma = read_dma,
    .kernel_is_legal = u55_kernel_is_legal,
    .dma_is_legal = u55_dma_is_legal,
    .job_depth = u55_job_depth,
    .read_weights = u55_read_weights,
    .read_record = u55_read_record,
    .run_rows = u55_run_rows,
    .print_fields = u55_print_fields,
};
