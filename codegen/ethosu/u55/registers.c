// The registers of the kernels and DMAs of a U55 or U65.
#include "codegen/ethosu/u55/u55.h"

static uint32_t precision(Scalar type, bool bricks, uint32_t size_field) {
    return (scalar_is_signed_int(type) ? U55_PRECISION_SIGNED : 0) | (bricks ? U55_PRECISION_BRICKS : 0) |
           ethosu_pack((uint32_t)bit_length((uint64_t)scalar_bytes(type)) - 1, size_field);
}

static void set_input(Stream *stream, const Launch *launch, EthosuMapRole role, uint32_t flags) {
    const FeatureMap *map = &launch->step->maps[role];
    if (map->buffer) stream_set_map(stream, launch, role);
    stream_set(stream, ethosu_map_registers[role].precision,
               precision(map->type, map->bricks, U55_PRECISION_IFM_SIZE) | flags);
    stream_set(stream, ethosu_map_registers[role].zero_point, map->zero_point);
}

// The output stage

static bool has_padding(const EthosuWindow *window) {
    return window->pad_before || window->pad_after;
}

// An average pool divides by itself only if it is padded. A stripe that touches no padding needs a scale to do so.
static NativeStage output_stage(const Launch *launch) {
    const Step *step = launch->step;
    NativeStage stage = step->call->stage;
    if (step->call->kind == NATIVE_AVERAGE_POOL && (has_padding(&step->y) || has_padding(&step->x)) &&
        !has_padding(&launch->work.y) && !has_padding(&launch->work.x)) {
        uint64_t taps = (uint64_t)step->y.taps * (uint64_t)step->x.taps;
        int bits = bit_length(taps - 1);
        stage.scale = (NativeScale){(uint32_t)(((1ull << (31 + bits)) + (1ull << bits)) / taps), 31 + bits};
        stage.rounding = NATIVE_ROUND_NATURAL;
    }
    return stage;
}

static bool has_global_scale(const EthosuWork *work) {
    if (work->operation != ETHOSU_ELEMENTWISE) return work->operation == ETHOSU_POOL;
    return work->mode <= ETHOSU_EW_SUB || work->mode == ETHOSU_EW_LRELU || work->mode == ETHOSU_EW_ABS;
}

static uint32_t activation(const Launch *launch, const NativeStage *stage) {
    if (stage->function == NATIVE_TANH) return U55_FUNCTION_TANH;
    if (stage->function == NATIVE_SIGMOID) return U55_FUNCTION_SIGMOID;
    if (stage->function == NATIVE_NO_FUNCTION) return U55_FUNCTION_NONE;
    Scalar index = stage->dtype.storage;
    uint32_t range = index == SCALAR_INT16 ? U55_RANGE_INT16 : index == SCALAR_INT8 ? U55_RANGE_INT8 : U55_RANGE_UINT8;
    if (scalar_bytes(index) == scalar_bytes(launch->step->maps[ETHOSU_OFM].type)) range = U55_RANGE_OF_OFM;
    return (uint32_t)(U55_FUNCTION_TABLE + launch->table_slot) | ethosu_pack(range, U55_ACTIVATION_RANGE);
}

static void set_output(Stream *stream, const Launch *launch) {
    const EthosuWork *work = &launch->work;
    const FeatureMap *map = &launch->step->maps[ETHOSU_OFM];
    NativeStage stage = output_stage(launch);
    stream_set_map(stream, launch, ETHOSU_OFM);
    stream_set(stream, ETHOSU_OFM_HEIGHT_M1, work->ofm.height - 1);
    stream_set(stream, ETHOSU_OFM_WIDTH_M1, work->ofm.width - 1);
    stream_set(stream, ETHOSU_OFM_DEPTH_M1, work->ofm.depth - 1);

    // A table is indexed as the OFM's type says, and its entries are stored as they are.
    Scalar type = scalar_bytes(map->type) == scalar_bytes(stage.dtype.storage) ? stage.dtype.storage : map->type;
    stream_set(stream, ETHOSU_OFM_PRECISION,
               precision(type, map->bricks, U55_PRECISION_OFM_SIZE) |
                   (has_global_scale(work) ? U55_PRECISION_GLOBAL_SCALE : 0) |
                   ethosu_pack(stage.rounding, U55_PRECISION_ROUNDING));
    if (has_global_scale(work)) stream_set_scale(stream, ETHOSU_OFM_SCALE, stage.scale);
    stream_set(stream, ETHOSU_ACTIVATION, activation(launch, &stage));
    bool is_wide = scalar_bytes(stage.dtype.storage) == 4;
    stream_set(stream, ETHOSU_OFM_ZERO_POINT, is_wide ? 0 : map->zero_point);
    stream_set(stream, ETHOSU_ACTIVATION_MIN, is_wide ? INT16_MIN : stage.low);
    stream_set(stream, ETHOSU_ACTIVATION_MAX, is_wide ? INT16_MAX : stage.high);
}

// The operations

void u55_set_window(Stream *stream, const EthosuWork *work) {
    uint32_t x = (uint32_t)work->x.stride - 1, y = (uint32_t)work->y.stride - 1;
    stream_set_window(stream, work);
    stream_set(stream, ETHOSU_KERNEL_STRIDE,
               ethosu_pack(x, U55_STRIDE_X_LOW) | ethosu_pack(x >> 1, U55_STRIDE_X_HIGH) |
                   ethosu_pack(y, U55_STRIDE_Y_LOW) | ethosu_pack(y >> 1, U55_STRIDE_Y_HIGH) |
                   ethosu_pack(work->x.dilation > 1, U55_STRIDE_DILATE_X) |
                   ethosu_pack(work->y.dilation > 1, U55_STRIDE_DILATE_Y) |
                   ethosu_pack(work->part_kernel_first, U55_STRIDE_PART_KERNEL_FIRST));
}

static void set_weights(Stream *stream, const Launch *launch) {
    static const EthosuCommand registers[U55_MAX_CORES][4] = {
        {ETHOSU_WEIGHT_BASE, ETHOSU_WEIGHT_LENGTH, ETHOSU_SCALE_BASE, ETHOSU_SCALE_LENGTH},
        {ETHOSU_WEIGHT1_BASE, ETHOSU_WEIGHT1_LENGTH, ETHOSU_SCALE1_BASE, ETHOSU_SCALE1_LENGTH},
    };
    const Chunk *chunk = launch->chunk;
    const int64_t origins[2] = {stream_chunk_origin(stream, launch), stream_scales_origin(stream, launch)};
    stream_set(stream, ETHOSU_WEIGHT_REGION, launch->work.weight_region);
    stream_set(stream, ETHOSU_SCALE_REGION, launch->work.scale_region);
    for (int core = 0; core < stream_config(stream)->cores; core++) {
        const ChunkPart parts[2] = {chunk->weights[core], chunk->scales[core]};
        for (int i = 0; i < 2; i++) {
            stream_set(stream, registers[core][2 * i], origins[i] + (parts[i].bytes ? parts[i].offset : 0));
            stream_set(stream, registers[core][2 * i + 1], parts[i].bytes);
        }
    }
}

static void set_second_operand(Stream *stream, const Launch *launch, const Banks *banks) {
    const EthosuWork *work = &launch->work;
    const NativeCall *call = launch->step->call;
    if (ethosu_is_unary(work->mode)) {
        if (stream->registers[ETHOSU_IFM2_BROADCAST] & U55_BROADCAST_SWAP) stream_set(stream, ETHOSU_IFM2_BROADCAST, 0);
        return;
    }
    set_input(stream, launch, ETHOSU_IFM2, 0);
    EthosuBroadcast broadcast = work->maps[ETHOSU_IFM2].broadcast;
    stream_set(stream, ETHOSU_IFM2_BROADCAST,
               ethosu_pack(broadcast.rows, U55_BROADCAST_H) | ethosu_pack(broadcast.columns, U55_BROADCAST_W) |
                   ethosu_pack(broadcast.channels, U55_BROADCAST_C) |
                   ethosu_pack(broadcast.is_scalar, U55_BROADCAST_SCALAR) |
                   ethosu_pack(work->swaps_operands, U55_BROADCAST_SWAP));
    if (broadcast.is_scalar) stream_set(stream, ETHOSU_IFM2_SCALAR, launch->step->scalar);
    else stream_set(stream, ETHOSU_IFM2_IB_START, banks->second_input);

    if (work->mode != ETHOSU_EW_ADD && work->mode != ETHOSU_EW_SUB) return;
    if (work->operand_mode == ETHOSU_SCALE_BOTH) {
        stream_set(stream, ETHOSU_OPA_SCALE, call->factors[0]);
        stream_set(stream, ETHOSU_OPB_SCALE, call->factors[1]);
    } else {
        stream_set_scale(stream, ETHOSU_OPA_SCALE, call->alignment);
        stream_set_once(stream, ETHOSU_OPB_SCALE, 0);
    }
}

// A small kernel without weights can keep the last one's block, if that holds all of it.
static EthosuExtent block_to_set(const Stream *stream, const Launch *launch) {
    EthosuWork work = launch->work;
    const int64_t *registers = stream->registers;
    if (launch->chunk || !stream->is_set[ETHOSU_OFM_BLK_DEPTH_M1] || work.block.height < work.ofm.height ||
        work.block.width < work.ofm.width || work.block.depth < work.ofm.depth)
        return work.block;
    work.block = (EthosuExtent){(int)MAX(registers[ETHOSU_OFM_BLK_HEIGHT_M1] + 1, work.block.height),
                                (int)MAX(registers[ETHOSU_OFM_BLK_WIDTH_M1] + 1, work.block.width),
                                (int)MAX(registers[ETHOSU_OFM_BLK_DEPTH_M1] + 1, work.block.depth)};
    // A single row has accumulators for just one, and no taller block is known to work with so few.
    if (work.operation != ETHOSU_ELEMENTWISE && work.ofm.height == 1) work.block.height = launch->work.block.height;
    Banks banks;
    bool fits = u55_lay_out_banks(stream_config(stream), &work, &banks);
    return fits ? work.block : launch->work.block;
}

void u55_begin_stream(Stream *stream) {
    const EthosuConfig *config = stream_config(stream);
    if (ethosu_has_command(config, ETHOSU_PARALLEL_MODE)) stream_set(stream, ETHOSU_PARALLEL_MODE, config->cores - 1);
}

void u55_set_kernel(Stream *stream, const Launch *launch, int position) {
    ASSERT(position == 0);
    EthosuWork work = launch->work;
    Banks banks;
    work.block = block_to_set(stream, launch);
    u55_lay_out_banks(stream_config(stream), &work, &banks);

    set_input(stream, launch, ETHOSU_IFM, ethosu_pack(work.operand_mode, U55_PRECISION_OPERAND_MODE));
    stream_set(stream, ETHOSU_IFM_DEPTH_M1, work.ifm_depth - 1);
    stream_set(stream, ETHOSU_IFM_UPSCALE, work.upscale);
    if (work.operation == ETHOSU_ELEMENTWISE) set_second_operand(stream, launch, &banks);
    else u55_set_window(stream, &work);
    if (launch->chunk) set_weights(stream, launch);
    set_output(stream, launch);

    stream_set(stream, ETHOSU_OFM_BLK_HEIGHT_M1, work.block.height - 1);
    stream_set(stream, ETHOSU_OFM_BLK_WIDTH_M1, work.block.width - 1);
    stream_set(stream, ETHOSU_OFM_BLK_DEPTH_M1, work.block.depth - 1);
    stream_set(stream, ETHOSU_IFM_IB_END, banks.input_end);
    stream_set(stream, ETHOSU_AB_START, banks.accumulators);
    stream_set(stream, ETHOSU_ACC_FORMAT, work.accumulator);
}

void u55_set_transfer(Stream *stream, const Box *source, const Box *target) {
    bool is_table = target->region == ETHOSU_TO_TABLES;
    stream_set(stream, ETHOSU_DMA0_SRC_REGION, source->region);
    stream_set(stream, ETHOSU_DMA0_SRC, source->base);
    stream_set(stream, ETHOSU_DMA0_DST_REGION, is_table ? U55_DMA_TO_TABLES : target->region);
    stream_set(stream, ETHOSU_DMA0_DST, target->base);
    stream_set(stream, ETHOSU_DMA0_LEN, target->run);
}
