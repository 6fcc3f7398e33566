// The registers of kernels and DMAs.
#include "codegen/ethosu/u55/footprint.h"
#include "codegen/ethosu/u55/stream.h"

void stream_command(Stream *stream, EthosuCommand command, int64_t value) {
    const EthosuCommandInfo *info = &ethosu_commands[command];
    bool has_payload = info->code & ETHOSU_HAS_PAYLOAD;
    // An address or a stride has 40 bits, and its sign is the last of them.
    uint32_t parameter = has_payload ? (uint32_t)((uint64_t)value >> 32) & 0xFF : (uint32_t)value & 0xFFFF;
    vec_push(stream->plan->arena, &stream->words, info->code | parameter << ETHOSU_PARAMETER_SHIFT);
    if (has_payload) vec_push(stream->plan->arena, &stream->words, (uint32_t)value);
}

void stream_set(Stream *stream, EthosuCommand command, int64_t value) {
    if (stream->is_set[command] && stream->registers[command] == value) return;
    stream->is_set[command] = true;
    stream->registers[command] = value;
    stream_command(stream, command, value);
}

// For a register that must hold something, though this kernel does not depend on what.
static void set_once(Stream *stream, EthosuCommand command, int64_t value) {
    if (!stream->is_set[command]) stream_set(stream, command, value);
}

// For the size of a tile that holds all of a map, which may as well be larger.
static void set_at_least(Stream *stream, EthosuCommand command, int64_t value) {
    if (!stream->is_set[command] || stream->registers[command] < value) stream_set(stream, command, value);
}

// An address or a stride that is not used must still be aligned.
static void set_aligned(Stream *stream, EthosuCommand command, int64_t value, bool is_used, int alignment) {
    if (is_used || !stream->is_set[command] || stream->registers[command] % alignment)
        stream_set(stream, command, value);
}

static void set_scale(Stream *stream, EthosuCommand command, NativeScale scale) {
    stream_set(stream, command, (int64_t)scale.shift << 32 | scale.multiplier);
}

// Adds bytes to the constants, unless they are there, and returns their offset.
static int64_t constant_offset(Plan *plan, Bytes bytes) {
    enum { HASHED_BYTES = 64, ELEMENT_ALIGNMENT = 4 };
    const void *key = hash_key(hash_bytes(bytes.size, bytes.data, MIN(bytes.size, HASHED_BYTES)));
    Constant *first = map_get(&plan->constants_by_hash, key);
    for (const Constant *known = first; known; known = known->same_hash)
        if (known->bytes.size == bytes.size &&
            (known->bytes.data == bytes.data || memcmp(known->bytes.data, bytes.data, bytes.size) == 0))
            return known->offset;

    int64_t *size = &plan->region_bytes[ETHOSU_REGION_CONSTANTS];
    Constant *constant = NEW(plan->arena, Constant);
    *constant =
        (Constant){bytes, round_up(*size, bytes.size < ETHOSU_ALIGNMENT ? ELEMENT_ALIGNMENT : ETHOSU_ALIGNMENT), first};
    *size = constant->offset + (int64_t)bytes.size;
    map_put(plan->arena, &plan->constants_by_hash, key, constant);
    vec_push(plan->arena, &plan->constants, constant);
    return constant->offset;
}

// Feature maps

static int alignment_of(const FeatureMap *map) {
    return map->bricks ? ETHOSU_ALIGNMENT : scalar_bytes(map->type);
}

static int64_t origin_of(Plan *plan, const Launch *launch, const Buffer *buffer) {
    if (!buffer->data) return plan->storage[buffer->index].offset;
    if (buffer == launch->step->operand && launch->load != NO_LOAD) return plan->loads.items[launch->load].offset;
    return constant_offset(plan, (Bytes){buffer->data, (size_t)buffer->bytes});
}

static void set_tiles(Stream *stream, const Launch *launch, EthosuMapRole role, const Pieces *pieces) {
    const EthosuMapRegisters *registers = &ethosu_map_registers[role];
    const FeatureMap *map = &launch->step->maps[role];
    int64_t origin = origin_of(stream->plan, launch, map->buffer);
    bool is_sideways = launch->step->is_sideways;
    EthosuCommand along = is_sideways ? registers->width0_m1 : registers->height0_m1;
    EthosuCommand across = is_sideways ? registers->height0_m1 : registers->width0_m1;

    stream_set(stream, registers->region, launch->work.maps[role].region);
    stream_set(stream, registers->base[0], origin + pieces->bases[0]);
    set_at_least(stream, across, map->size.width - 1);
    if (pieces->count == 1) {
        set_at_least(stream, along, MAX(pieces->part.rows, 1) - 1);
    } else {
        stream_set(stream, along, pieces->first_rows - 1);
        stream_set(stream, registers->base[is_sideways ? 1 : 2], origin + pieces->bases[1]);
    }
    if (is_sideways && pieces->count > 1) set_at_least(stream, registers->height1_m1, map->size.width - 1);
    set_once(stream, registers->height1_m1, stream->registers[registers->height0_m1]);
    for (int tile = 1; tile < ETHOSU_TILES; tile++)
        set_aligned(stream, registers->base[tile], 0, false, alignment_of(map));
}

static bool is_overwritten(const Launch *launch, EthosuMapRole role) {
    const FeatureMap *map = &launch->step->maps[role], *output = &launch->step->maps[ETHOSU_OFM];
    return launch->work.operation == ETHOSU_ELEMENTWISE && map->buffer == output->buffer &&
           memcmp(&map->size, &output->size, sizeof map->size) == 0 && map->offset == output->offset &&
           map->stride_y == output->stride_y && map->stride_x == output->stride_x && map->bricks == output->bricks &&
           map->stride_brick == output->stride_brick && scalar_bytes(map->type) == scalar_bytes(output->type);
}

static void copy_addressing(Stream *stream, const EthosuMapRegisters *from, const EthosuMapRegisters *to) {
    const int64_t *values = stream->registers;
    stream_set(stream, to->region, values[from->region]);
    for (int tile = 0; tile < ETHOSU_TILES; tile++) stream_set(stream, to->base[tile], values[from->base[tile]]);
    stream_set(stream, to->width0_m1, values[from->width0_m1]);
    stream_set(stream, to->height0_m1, values[from->height0_m1]);
    stream_set(stream, to->height1_m1, values[from->height1_m1]);
    stream_set(stream, to->stride_x, values[from->stride_x]);
    stream_set(stream, to->stride_y, values[from->stride_y]);
    stream_set(stream, to->stride_c, values[from->stride_c]);
}

static void set_map(Stream *stream, const Launch *launch, EthosuMapRole role) {
    const EthosuMapRegisters *registers = &ethosu_map_registers[role];
    // Working in place is known to be safe only where the registers are the same, even those that seem idle.
    for (EthosuMapRole earlier = ETHOSU_IFM; earlier < role && is_overwritten(launch, role); earlier++) {
        if (!is_overwritten(launch, earlier)) continue;
        copy_addressing(stream, &ethosu_map_registers[earlier], registers);
        return;
    }
    const FeatureMap *map = &launch->step->maps[role];
    Pieces pieces = launch_pieces(stream->plan, launch, role);
    set_tiles(stream, launch, role, &pieces);

    int element_bytes = scalar_bytes(map->type), alignment = alignment_of(map);
    bool is_sideways = launch->step->is_sideways;
    set_aligned(stream, is_sideways ? registers->stride_x : registers->stride_y, map->stride_y, pieces.part.rows > 1,
                alignment);
    set_aligned(stream, is_sideways ? registers->stride_y : registers->stride_x, map->stride_x,
                map->size.width > 1 && !map->bricks, element_bytes);
    if (map->bricks)
        set_aligned(stream, registers->stride_c, map->stride_brick, pieces.part.channels > ETHOSU_BRICK, alignment);
    else set_once(stream, registers->stride_c, element_bytes);
}

static uint32_t precision(Scalar type, bool bricks, uint32_t size_field) {
    return (scalar_is_signed_int(type) ? ETHOSU_PRECISION_SIGNED : 0) | (bricks ? ETHOSU_PRECISION_BRICKS : 0) |
           ethosu_pack((uint32_t)bit_length((uint64_t)scalar_bytes(type)) - 1, size_field);
}

static void set_input(Stream *stream, const Launch *launch, EthosuMapRole role, uint32_t flags) {
    const FeatureMap *map = &launch->step->maps[role];
    if (map->buffer) set_map(stream, launch, role);
    stream_set(stream, ethosu_map_registers[role].precision,
               precision(map->type, map->bricks, ETHOSU_PRECISION_IFM_SIZE) | flags);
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
    if (stage->function == NATIVE_TANH) return ETHOSU_FUNCTION_TANH;
    if (stage->function == NATIVE_SIGMOID) return ETHOSU_FUNCTION_SIGMOID;
    if (stage->function == NATIVE_NO_FUNCTION) return ETHOSU_FUNCTION_NONE;
    Scalar index = stage->dtype.storage;
    uint32_t range = index == SCALAR_INT16  ? ETHOSU_RANGE_INT16
                     : index == SCALAR_INT8 ? ETHOSU_RANGE_INT8
                                            : ETHOSU_RANGE_UINT8;
    if (scalar_bytes(index) == scalar_bytes(launch->step->maps[ETHOSU_OFM].type)) range = ETHOSU_RANGE_OF_OFM;
    return (uint32_t)(ETHOSU_FUNCTION_TABLE + launch->table_slot) | ethosu_pack(range, ETHOSU_ACTIVATION_RANGE);
}

static void set_output(Stream *stream, const Launch *launch) {
    const EthosuWork *work = &launch->work;
    const FeatureMap *map = &launch->step->maps[ETHOSU_OFM];
    NativeStage stage = output_stage(launch);
    set_map(stream, launch, ETHOSU_OFM);
    stream_set(stream, ETHOSU_OFM_HEIGHT_M1, work->ofm.height - 1);
    stream_set(stream, ETHOSU_OFM_WIDTH_M1, work->ofm.width - 1);
    stream_set(stream, ETHOSU_OFM_DEPTH_M1, work->ofm.depth - 1);

    // A table is indexed as the OFM's type says, and its entries are stored as they are.
    Scalar type = scalar_bytes(map->type) == scalar_bytes(stage.dtype.storage) ? stage.dtype.storage : map->type;
    stream_set(stream, ETHOSU_OFM_PRECISION,
               precision(type, map->bricks, ETHOSU_PRECISION_OFM_SIZE) |
                   (has_global_scale(work) ? ETHOSU_PRECISION_GLOBAL_SCALE : 0) |
                   ethosu_pack(stage.rounding, ETHOSU_PRECISION_ROUNDING));
    if (has_global_scale(work)) set_scale(stream, ETHOSU_OFM_SCALE, stage.scale);
    stream_set(stream, ETHOSU_ACTIVATION, activation(launch, &stage));
    bool is_wide = scalar_bytes(stage.dtype.storage) == 4;
    stream_set(stream, ETHOSU_OFM_ZERO_POINT, is_wide ? 0 : map->zero_point);
    stream_set(stream, ETHOSU_ACTIVATION_MIN, is_wide ? INT16_MIN : stage.low);
    stream_set(stream, ETHOSU_ACTIVATION_MAX, is_wide ? INT16_MAX : stage.high);
}

// The operations

static void set_window(Stream *stream, const EthosuWork *work) {
    uint32_t x = (uint32_t)work->x.stride - 1, y = (uint32_t)work->y.stride - 1;
    stream_set(stream, ETHOSU_IFM_PAD_TOP, work->y.pad_before);
    stream_set(stream, ETHOSU_IFM_PAD_LEFT, work->x.pad_before);
    stream_set(stream, ETHOSU_IFM_PAD_BOTTOM, work->y.pad_after);
    stream_set(stream, ETHOSU_IFM_PAD_RIGHT, work->x.pad_after);
    stream_set(stream, ETHOSU_KERNEL_HEIGHT_M1, window_span(&work->y) - 1);
    stream_set(stream, ETHOSU_KERNEL_WIDTH_M1, window_span(&work->x) - 1);
    stream_set(stream, ETHOSU_KERNEL_STRIDE,
               ethosu_pack(x, ETHOSU_STRIDE_X_LOW) | ethosu_pack(x >> 1, ETHOSU_STRIDE_X_HIGH) |
                   ethosu_pack(y, ETHOSU_STRIDE_Y_LOW) | ethosu_pack(y >> 1, ETHOSU_STRIDE_Y_HIGH) |
                   ethosu_pack(work->x.dilation > 1, ETHOSU_STRIDE_DILATE_X) |
                   ethosu_pack(work->y.dilation > 1, ETHOSU_STRIDE_DILATE_Y) |
                   ethosu_pack(work->part_kernel_first, ETHOSU_STRIDE_PART_KERNEL_FIRST));
}

static void set_weights(Stream *stream, const Launch *launch) {
    static const EthosuCommand registers[ETHOSU_MAX_CORES][4] = {
        {ETHOSU_WEIGHT_BASE, ETHOSU_WEIGHT_LENGTH, ETHOSU_SCALE_BASE, ETHOSU_SCALE_LENGTH},
        {ETHOSU_WEIGHT1_BASE, ETHOSU_WEIGHT1_LENGTH, ETHOSU_SCALE1_BASE, ETHOSU_SCALE1_LENGTH},
    };
    Plan *plan = stream->plan;
    const Chunk *chunk = launch->chunk;
    int64_t origin = launch->step->computed    ? plan->storage[launch->step->maps[ETHOSU_IFM2].buffer->index].offset
                     : launch->load == NO_LOAD ? constant_offset(plan, chunk->bytes)
                                               : plan->loads.items[launch->load].offset;
    stream_set(stream, ETHOSU_WEIGHT_REGION, launch->work.weight_region);
    stream_set(stream, ETHOSU_SCALE_REGION, launch->work.scale_region);
    for (int core = 0; core < plan->program->system->config->cores; core++) {
        const ChunkPart parts[2] = {chunk->weights[core], chunk->scales[core]};
        for (int i = 0; i < 2; i++) {
            stream_set(stream, registers[core][2 * i], origin + (parts[i].bytes ? parts[i].offset : 0));
            stream_set(stream, registers[core][2 * i + 1], parts[i].bytes);
        }
    }
}

static void set_second_operand(Stream *stream, const Launch *launch, const Banks *banks) {
    const EthosuWork *work = &launch->work;
    const NativeCall *call = launch->step->call;
    if (ethosu_is_unary(work->mode)) {
        if (stream->registers[ETHOSU_IFM2_BROADCAST] & ETHOSU_BROADCAST_SWAP)
            stream_set(stream, ETHOSU_IFM2_BROADCAST, 0);
        return;
    }
    set_input(stream, launch, ETHOSU_IFM2, 0);
    stream_set(stream, ETHOSU_IFM2_BROADCAST, work->broadcast);
    if (work->broadcast & ETHOSU_BROADCAST_SCALAR) stream_set(stream, ETHOSU_IFM2_SCALAR, launch->step->scalar);
    else stream_set(stream, ETHOSU_IFM2_IB_START, banks->second_input);

    if (work->mode != ETHOSU_EW_ADD && work->mode != ETHOSU_EW_SUB) return;
    if (work->operand_mode == ETHOSU_SCALE_BOTH) {
        stream_set(stream, ETHOSU_OPA_SCALE, call->factors[0]);
        stream_set(stream, ETHOSU_OPB_SCALE, call->factors[1]);
    } else {
        set_scale(stream, ETHOSU_OPA_SCALE, call->alignment);
        set_once(stream, ETHOSU_OPB_SCALE, 0);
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
    bool fits = kernel_banks(stream->plan->program->system->config, &work, step_has_table(launch->step), &banks);
    return fits ? work.block : launch->work.block;
}

void stream_set_kernel(Stream *stream, const Launch *launch) {
    EthosuWork work = launch->work;
    Banks banks;
    work.block = block_to_set(stream, launch);
    kernel_banks(stream->plan->program->system->config, &work, step_has_table(launch->step), &banks);

    set_input(stream, launch, ETHOSU_IFM, ethosu_pack(work.operand_mode, ETHOSU_PRECISION_OPERAND_MODE));
    stream_set(stream, ETHOSU_IFM_DEPTH_M1, work.ifm_depth - 1);
    stream_set(stream, ETHOSU_IFM_UPSCALE, work.upscale);
    if (work.operation == ETHOSU_ELEMENTWISE) set_second_operand(stream, launch, &banks);
    else set_window(stream, &work);
    if (launch->chunk) set_weights(stream, launch);
    set_output(stream, launch);

    stream_set(stream, ETHOSU_OFM_BLK_HEIGHT_M1, work.block.height - 1);
    stream_set(stream, ETHOSU_OFM_BLK_WIDTH_M1, work.block.width - 1);
    stream_set(stream, ETHOSU_OFM_BLK_DEPTH_M1, work.block.depth - 1);
    stream_set(stream, ETHOSU_IFM_IB_END, banks.input_end);
    stream_set(stream, ETHOSU_AB_START, banks.accumulators);
    stream_set(stream, ETHOSU_ACC_FORMAT, work.accumulator);
}

Box stream_load_source(Stream *stream, const Load *load) {
    return box_of_range(ETHOSU_REGION_CONSTANTS, constant_offset(stream->plan, load->bytes), (int64_t)load->bytes.size);
}

void stream_set_transfer(Stream *stream, const Box *source, const Box *target) {
    bool is_table = target->region == ETHOSU_TO_SHRAM;
    stream_set(stream, ETHOSU_DMA0_SRC_REGION, source->region);
    stream_set(stream, ETHOSU_DMA0_SRC, source->base);
    stream_set(stream, ETHOSU_DMA0_DST_REGION, is_table ? ETHOSU_DMA_TO_TABLES : target->region);
    stream_set(stream, ETHOSU_DMA0_DST, target->base);
    stream_set(stream, ETHOSU_DMA0_LEN, target->run);
}
