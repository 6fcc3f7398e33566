// The registers of the kernels and DMAs of a U85. Each byte of commands takes about four cycles to fetch from DRAM, so
// a register that the next kernel does not depend on keeps whatever it holds.
#include "codegen/ethosu/u55/u55.h"
#include "codegen/ethosu/u85/u85.h"

// One kernel of a launch: its first, or a link of its chain.
typedef struct ChainMember {
    const Launch *launch;
    const ChainLink *link;
    int position; // in the chain
    bool is_last;
} ChainMember;

static uint32_t precision(Scalar type, bool bricks, uint32_t size_field, U85Storage storage) {
    return ethosu_pack(scalar_is_signed_int(type), U85_PRECISION_SIGNED) | ethosu_pack(bricks, U85_PRECISION_BRICKS) |
           ethosu_pack((uint32_t)bit_length((uint64_t)scalar_bytes(type)) - 1, size_field) |
           ethosu_pack(storage, U85_PRECISION_STORAGE);
}

static void set_scale(Stream *stream, EthosuCommand command, NativeScale scale, EthosuRounding rounding,
                      int double_shift) {
    ASSERT(scale.multiplier <= INT32_MAX);
    uint32_t fields = ethosu_pack((uint32_t)scale.shift, U85_SCALE_SHIFT) |
                      ethosu_pack((uint32_t)double_shift, U85_SCALE_DOUBLE_SHIFT) |
                      ethosu_pack(u85_rounding_codes[rounding], U85_SCALE_ROUNDING);
    stream_set(stream, command, (int64_t)fields << 32 | scale.multiplier);
}

// Operands

static void set_operand(Stream *stream, const ChainMember *member, EthosuMapRole slot) {
    const KernelOperand *operand = &member->link->operands[slot];
    const EthosuMapRegisters *registers = &ethosu_map_registers[slot];
    U85Storage storage = U85_STORAGE_NONE;
    bool bricks = false;
    if (operand->source == OPERAND_FROM_MAP) {
        storage = U85_STORAGE_TILES;
        bricks = member->launch->step->maps[operand->index].bricks;
        stream_set_map_as(stream, member->launch, operand->index, slot);
    } else if (operand->source == OPERAND_FROM_CHAIN) {
        storage = U85_STORAGE_CHAIN;
        stream_set(stream, registers->region, operand->index);
    } else {
        stream_set(stream, ETHOSU_OP_SCALAR, (uint32_t)operand->scalar);
    }
    stream_set(stream, registers->precision, precision(operand->type, bricks, U85_PRECISION_IFM_SIZE, storage));
    stream_set(stream, registers->zero_point, member->link->call->zero_points[slot]);
}

static void set_broadcast(Stream *stream, const ChainMember *member, EthosuMapRole slot) {
    const KernelOperand *operand = &member->link->operands[slot];
    uint32_t value = operand->source == OPERAND_FROM_SCALAR ? U85_BROADCAST_SCALAR : 0;
    if (operand->source == OPERAND_FROM_MAP) {
        EthosuBroadcast broadcast = member->launch->work.maps[operand->index].broadcast;
        // Along an axis of one element it makes no difference, and the value that most kernels have is 0.
        const EthosuExtent *ofm = &member->launch->work.ofm;
        value = ethosu_pack(broadcast.rows && ofm->height > 1, U85_BROADCAST_H) |
                ethosu_pack(broadcast.columns && ofm->width > 1, U85_BROADCAST_W) |
                ethosu_pack(broadcast.channels && ofm->depth > 1, U85_BROADCAST_C);
    }
    stream_set(stream, slot == ETHOSU_IFM ? ETHOSU_IFM_BROADCAST : ETHOSU_IFM2_BROADCAST, value);
}

// An aligned sum shifts one operand left before it scales it. Here the first rounding is moved down by as many bits,
// which gives the same. A leaky ReLU has the second scale for its negative side.
static void set_operand_scales(Stream *stream, const ChainLink *link, bool is_binary) {
    const NativeCall *call = link->call;
    for (int slot = 0; slot < 1 + is_binary; slot++) {
        EthosuCommand command = slot ? ETHOSU_IFM2_SCALE : ETHOSU_IFM_SCALE;
        int headroom = call->aligned == NATIVE_UNALIGNED ? 0 : sum_headroom(link->operands[0].type);
        NativeScale half = {.multiplier = 1u << 30, .shift = 31 - headroom},
                    factor = {.multiplier = (uint32_t)call->factors[slot]};
        set_scale(stream, command,
                  !headroom               ? factor
                  : slot == call->aligned ? call->alignment
                                          : half,
                  ETHOSU_ROUND_DOUBLE, headroom);
    }
    if (call->kind == NATIVE_LEAKY_RELU)
        set_scale(stream, ETHOSU_IFM2_SCALE, call->stage.scale, (EthosuRounding)call->stage.rounding, 0);
}

// The output stage

static Scalar result_type(const NativeStage *stage) {
    return stage->table ? stage->table->dtype.storage : stage->dtype.storage;
}

static U85Function table_function(const NativeStage *stage) {
    if (stage->function != NATIVE_TABLE)
        return stage->function == NATIVE_TANH      ? U85_TABLE_TANH
               : stage->function == NATIVE_SIGMOID ? U85_TABLE_SIGMOID
                                                   : U85_NO_TABLE;
    switch (result_type(stage)) {
    case SCALAR_BOOL:
    case SCALAR_UINT8: return U85_TABLE_UINT8;
    case SCALAR_INT8: return U85_TABLE_INT8;
    case SCALAR_INT16: return U85_TABLE_INT16;
    default: return U85_TABLE_INT8_TO_32;
    }
}

// An 8-bit table is indexed with the sign of its entries. Where the stage has the other sign, its values move by 128.
static void set_activation(Stream *stream, const NativeStage *stage, int table_slot) {
    U85Function function = table_function(stage);
    if (scalar_bytes(stage->dtype.storage) == 4) {
        stream_set(stream, ETHOSU_ACTIVATION, U85_ACTIVATION_NO_CLAMP);
        stream_set(stream, ETHOSU_OFM_ZERO_POINT, 0);
        stream_set_once(stream, ETHOSU_ACTIVATION_MIN, INT16_MIN);
        stream_set_once(stream, ETHOSU_ACTIVATION_MAX, INT16_MAX);
        return;
    }
    int offset = 0, number = function ? table_slot * ETHOSU_TABLE_SLOT_BYTES / u85_table_kinds[function].bytes : 0;
    if (u85_table_kinds[function].index_bytes == 1)
        offset = (function == U85_TABLE_UINT8 ? 0 : INT8_MIN) - (int)scalar_min(stage->dtype.storage);
    stream_set(stream, ETHOSU_ACTIVATION, function | ethosu_pack((uint32_t)number, U85_ACTIVATION_TABLE));
    stream_set(stream, ETHOSU_OFM_ZERO_POINT, stage->zero_point + offset);
    stream_set(stream, ETHOSU_ACTIVATION_MIN, stage->low + offset);
    stream_set(stream, ETHOSU_ACTIVATION_MAX, stage->high + offset);
}

static void set_output_scale(Stream *stream, const NativeCall *call) {
    enum { INDEX_SHIFT = 16 }; // an argmax and a resize both give their results this much too large
    NativeScale scale =
        call->weights || call->kind == NATIVE_LEAKY_RELU ? (NativeScale){.multiplier = 1} : call->stage.scale;
    EthosuRounding rounding = (EthosuRounding)call->stage.rounding;
    if (call->kind == NATIVE_ARGMAX_POOL || call->kind == NATIVE_RESIZE) {
        scale.shift += INDEX_SHIFT;
        rounding = call->kind == NATIVE_RESIZE ? ETHOSU_ROUND_AWAY : ETHOSU_ROUND_TRUNCATE;
    }
    // Without a shift nothing is rounded, so the register may keep the rounding that it has.
    int64_t held = stream->registers[ETHOSU_OFM_SCALE] & ~((int64_t)U85_SCALE_ROUNDING << 32);
    bool rounds = scale.shift || call->weights || call->kind == NATIVE_SHR;
    if (rounds || held != scale.multiplier || !stream->is_set[ETHOSU_OFM_SCALE])
        set_scale(stream, ETHOSU_OFM_SCALE, scale, rounding, 0);
}

static void set_output(Stream *stream, const ChainMember *member) {
    const Launch *launch = member->launch;
    const NativeCall *call = member->link->call;
    if (member->is_last) stream_set_map(stream, launch, ETHOSU_OFM);
    else stream_set(stream, ETHOSU_OFM_REGION, member->position);
    bool bricks = member->is_last && launch->step->maps[ETHOSU_OFM].bricks;
    stream_set(stream, ETHOSU_OFM_PRECISION,
               precision(result_type(&call->stage), bricks, U85_PRECISION_OFM_SIZE,
                         member->is_last ? U85_STORAGE_TILES : U85_STORAGE_CHAIN) |
                   ethosu_pack(!call->weights, U85_PRECISION_GLOBAL_SCALE) |
                   ethosu_pack(launch->work.reversal, U85_PRECISION_REVERSAL) |
                   ethosu_pack(u85_transposition_codes[launch->work.transposition], U85_PRECISION_TRANSPOSITION));
    set_output_scale(stream, call);
    set_activation(stream, &call->stage, launch->table_slot);
}

// Kernels

static void set_weights(Stream *stream, const Launch *launch) {
    const Chunk *chunk = launch->chunk;
    int64_t origin = stream_chunk_origin(stream, launch);
    stream_set(stream, ETHOSU_WEIGHT_REGION, launch->work.weight_region);
    for (int i = 0; i < u85_size(stream_config(stream))->decoders; i++) {
        (chunk->weights[i].bytes ? stream_set : stream_set_once)(stream, u85_weight_registers[i][0],
                                                                 origin + chunk->weights[i].offset);
        stream_set(stream, u85_weight_registers[i][1], chunk->weights[i].bytes);
    }
    stream_set(stream, ETHOSU_SCALE_REGION, launch->work.scale_region);
    stream_set(stream, ETHOSU_SCALE_BASE, stream_scales_origin(stream, launch) + chunk->scales[0].offset);
    stream_set(stream, ETHOSU_SCALE_LENGTH, chunk->scales[0].bytes);
}

static void set_sampling(Stream *stream, bool is_vertical, const EthosuSampling *sampling, int block_side) {
    uint32_t unit = (uint32_t)sampling->unit, one = (uint32_t)sampling->step, block = (uint32_t)(block_side - 1) * one;
    uint32_t quotients =
        ethosu_pack(one / unit, U85_STEP_ONE_QUOTIENT) | ethosu_pack(block / unit, U85_STEP_BLOCK_QUOTIENT);
    uint32_t remainders =
        ethosu_pack(one % unit, U85_STEP_ONE_REMAINDER) | ethosu_pack(block % unit, U85_STEP_BLOCK_REMAINDER);
    stream_set(stream, is_vertical ? ETHOSU_RESIZE_Y_SCALE_N_M1 : ETHOSU_RESIZE_X_SCALE_N_M1, unit - 1);
    stream_set(stream, is_vertical ? ETHOSU_RESIZE_Y_OFFSET : ETHOSU_RESIZE_X_OFFSET,
               sampling->offset & U85_RESIZE_OFFSET);
    stream_set(stream, is_vertical ? ETHOSU_RESIZE_Y_STEP : ETHOSU_RESIZE_X_STEP,
               (int64_t)quotients << 32 | remainders);
    stream_set(stream, is_vertical ? ETHOSU_KERNEL_HEIGHT_M1 : ETHOSU_KERNEL_WIDTH_M1, sampling->length - 1);
}

static void set_resize(Stream *stream, const EthosuWork *work) {
    const EthosuCommand zeros[] = {ETHOSU_IFM2_ZERO_POINT, ETHOSU_IFM_PAD_TOP, ETHOSU_IFM_PAD_LEFT,
                                   ETHOSU_IFM_PAD_BOTTOM, ETHOSU_IFM_PAD_RIGHT};
    for (size_t i = 0; i < COUNT_OF(zeros); i++) stream_set(stream, zeros[i], 0);
    set_sampling(stream, true, &work->sampling_y, work->block.height);
    set_sampling(stream, false, &work->sampling_x, work->block.width);
}

// An elementwise kernel of one block can keep the last kernel's block and micro-block, if that block holds all of it.
static bool can_keep_block(const Stream *stream, const EthosuWork *work) {
    const int64_t *registers = stream->registers;
    if (work->operation != ETHOSU_ELEMENTWISE || work_block_count(work) > 1 || !stream->is_set[ETHOSU_ACC_FORMAT])
        return false;
    EthosuExtent micro =
        u85_micro_block_planes[ethosu_field((uint32_t)registers[ETHOSU_ACC_FORMAT], U85_ACC_MICRO_BLOCK)];
    int64_t height = registers[ETHOSU_OFM_BLK_HEIGHT_M1] + 1, width = registers[ETHOSU_OFM_BLK_WIDTH_M1] + 1;
    return height >= work->ofm.height && width >= work->ofm.width &&
           registers[ETHOSU_OFM_BLK_DEPTH_M1] >= work->ofm.depth - 1 && height % micro.height == 0 &&
           width % micro.width == 0 && !(registers[ETHOSU_ACC_FORMAT] & U85_ACC_48_BITS);
}

// These hold for all the kernels of a chain.
static void set_shape(Stream *stream, const EthosuWork *work) {
    stream_set(stream, ETHOSU_IFM_UPSCALE, 0);
    stream_set(stream, ETHOSU_OFM_HEIGHT_M1, work->ofm.height - 1);
    stream_set(stream, ETHOSU_OFM_WIDTH_M1, work->ofm.width - 1);
    stream_set(stream, ETHOSU_OFM_DEPTH_M1, work->ofm.depth - 1);
    if (can_keep_block(stream, work)) return;
    stream_set(stream, ETHOSU_OFM_BLK_HEIGHT_M1, work->block.height - 1);
    stream_set(stream, ETHOSU_OFM_BLK_WIDTH_M1, work->block.width - 1);
    stream_set(stream, ETHOSU_OFM_BLK_DEPTH_M1, work->block.depth - 1);
    uint32_t code = 0;
    while (u85_micro_block_planes[code].height != work->micro_block.height ||
           u85_micro_block_planes[code].width != work->micro_block.width)
        code++;
    stream_set(stream, ETHOSU_ACC_FORMAT,
               ethosu_pack(work->accumulator == ETHOSU_ACC_INT48, U85_ACC_48_BITS) |
                   ethosu_pack(code, U85_ACC_MICRO_BLOCK));
}

static void set_member(Stream *stream, const ChainMember *member) {
    const EthosuWork *work = &member->launch->work;
    bool is_elementwise = member->position > 0 || work->operation == ETHOSU_ELEMENTWISE;
    bool is_binary = member->link->operands[ETHOSU_IFM2].source != OPERAND_ABSENT;
    for (EthosuMapRole slot = ETHOSU_IFM; slot <= (is_binary ? ETHOSU_IFM2 : ETHOSU_IFM); slot++) {
        set_operand(stream, member, slot);
        if (is_elementwise) set_broadcast(stream, member, slot);
    }
    set_output(stream, member);
    if (is_elementwise) {
        set_operand_scales(stream, member->link, is_binary);
        return;
    }
    stream_set(stream, ETHOSU_IFM_DEPTH_M1, work->ifm_depth - 1);
    if (work->operation == ETHOSU_RESIZE) set_resize(stream, work);
    else u55_set_window(stream, work);
    if (work->operation == ETHOSU_CONV || work->operation == ETHOSU_DEPTHWISE)
        stream_set(stream, ETHOSU_WEIGHT_FORMAT,
                   ethosu_pack(work->fast_decoder, U85_WEIGHT_FAST) | ethosu_pack(work->is_sparse, U85_WEIGHT_SPARSE));
    if (work_has_weights(work)) set_weights(stream, member->launch);
}

// Nothing is known to survive in these registers across a kernel of a chain, and Arm's compiler writes them all again.
static void forget_chain_registers(Stream *stream) {
    for (int i = 0; i < U85_LOST_REGISTERS; i++) stream->is_set[u85_lost_in_chain[i]] = false;
}

static void set_gather(Stream *stream, const Launch *launch) {
    static const EthosuCommand addresses[ETHOSU_MAP_COUNT] = {
        [ETHOSU_IFM] = ETHOSU_DMA0_SRC, [ETHOSU_IFM2] = ETHOSU_DMA0_IDX, [ETHOSU_OFM] = ETHOSU_DMA0_DST};
    const FeatureMap *maps = launch->step->maps, *source = &maps[ETHOSU_IFM], *target = &maps[ETHOSU_OFM];
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++)
        stream_set(stream, addresses[role],
                   stream_buffer_origin(stream, launch, maps[role].buffer) + maps[role].offset);
    stream_set(stream, ETHOSU_DMA0_SRC_REGION,
               source->buffer->region | ethosu_pack(1, U85_DMA_DIMENSIONS) | U85_DMA_INDEXED);
    stream_set(stream, ETHOSU_DMA0_DST_REGION, target->buffer->region);
    stream_set(stream, ETHOSU_DMA0_IDX_REGION, maps[ETHOSU_IFM2].buffer->region);
    stream_set(stream, ETHOSU_DMA0_IDX_MAX, source->size.height - 1);
    int64_t row_bytes = (int64_t)target->size.depth * scalar_bytes(target->type);
    stream_set(stream, ETHOSU_DMA0_LEN, row_bytes);
    stream_set(stream, ETHOSU_DMA0_SIZE0, target->size.height);
    stream_set(stream, ETHOSU_DMA0_SRC_STRIDE0, source->size.height > 1 ? source->stride_y : row_bytes);
    stream_set(stream, ETHOSU_DMA0_DST_STRIDE0, target->size.height > 1 ? target->stride_y : row_bytes);
}

void u85_set_kernel(Stream *stream, const Launch *launch, int position) {
    const Step *step = launch->step;
    if (step->call->kind == NATIVE_GATHER) {
        set_gather(stream, launch);
        return;
    }
    ChainLink head = step_head(step);
    if (stream->follows_chain || step->link_count) forget_chain_registers(stream);
    stream->follows_chain = step->link_count > 0;
    if (position == 0) set_shape(stream, &launch->work);
    set_member(stream, &(ChainMember){.launch = launch,
                                      .link = position ? &step->links[position - 1] : &head,
                                      .position = position,
                                      .is_last = position == step->link_count});
}

void u85_set_transfer(Stream *stream, const Box *source, const Box *target) {
    stream_set(stream, ETHOSU_DMA0_SRC_REGION, source->region);
    stream_set(stream, ETHOSU_DMA0_SRC, source->base);
    stream_set(stream, ETHOSU_DMA0_DST_REGION, target->region == ETHOSU_TO_TABLES ? U85_DMA_TO_TABLES : target->region);
    stream_set(stream, ETHOSU_DMA0_DST, target->base);
    stream_set(stream, ETHOSU_DMA0_LEN, target->run);
}
