// Writes commands, and sets the registers that are the same in every generation.
#include "codegen/ethosu/emit/stream.h"

#include <stdlib.h>

#include "codegen/ethosu/schedule/footprint.h"

void stream_command(Stream *stream, EthosuCommand command, int64_t value) {
    const EthosuCommandInfo *info = ethosu_command_info(stream_config(stream), command);
    ASSERT(ethosu_has_command(stream_config(stream), command));
    bool has_payload = info->code & ETHOSU_HAS_PAYLOAD;
    // A stride has 40 bits, and its sign is the last of them.
    uint32_t high_bits = info->format == ETHOSU_FORMAT_STRIDE || info->format == ETHOSU_FORMAT_ADDRESS ? 0xFF : 0xFFFF;
    uint32_t parameter = has_payload ? (uint32_t)((uint64_t)value >> 32) & high_bits : (uint32_t)value & 0xFFFF;
    ASSERT(parameter <= info->parameter_limit);
    vec_push(stream->plan->arena, &stream->words, info->code | parameter << ETHOSU_PARAMETER_SHIFT);
    if (has_payload) vec_push(stream->plan->arena, &stream->words, (uint32_t)value);
}

void stream_set(Stream *stream, EthosuCommand command, int64_t value) {
    if (stream->is_set[command] && stream->registers[command] == value) return;
    stream->is_set[command] = true;
    stream->registers[command] = value;
    stream_command(stream, command, value);
}

void stream_set_once(Stream *stream, EthosuCommand command, int64_t value) {
    if (!stream->is_set[command]) stream_set(stream, command, value);
}

// Sets the size of a tile that holds all of a map, which may as well be larger.
static void set_at_least(Stream *stream, EthosuCommand command, int64_t value) {
    if (!stream->is_set[command] || stream->registers[command] < value) stream_set(stream, command, value);
}

// An address that is not used must still be aligned.
static void set_idle_base(Stream *stream, EthosuCommand command, int alignment) {
    if (!stream->is_set[command] || stream->registers[command] % alignment) stream_set(stream, command, 0);
}

// So must a stride. It is also kept positive, as every stride of an input is in the streams of Arm's compiler.
static void set_stride(Stream *stream, EthosuCommand command, int64_t bytes, bool is_used, int alignment) {
    int64_t held = stream->registers[command];
    if (is_used) stream_set(stream, command, bytes);
    else if (!stream->is_set[command] || held <= 0 || held % alignment) stream_set(stream, command, ETHOSU_ALIGNMENT);
}

void stream_set_scale(Stream *stream, EthosuCommand command, NativeScale scale) {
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
        (Constant){.bytes = bytes,
                   .offset = round_up(*size, bytes.size < ETHOSU_ALIGNMENT ? ELEMENT_ALIGNMENT : ETHOSU_ALIGNMENT),
                   .same_hash = first};
    *size = constant->offset + (int64_t)bytes.size;
    map_put(plan->arena, &plan->constants_by_hash, key, constant);
    vec_push(plan->arena, &plan->constants, constant);
    return constant->offset;
}

// Feature maps

static int alignment_of(const FeatureMap *map) {
    return map->bricks ? ETHOSU_ALIGNMENT : scalar_bytes(map->type);
}

int64_t stream_buffer_origin(Stream *stream, const Launch *launch, const Buffer *buffer) {
    Plan *plan = stream->plan;
    if (!buffer->data) return plan->storage[buffer->index].offset;
    if (buffer == launch->step->operand && launch->load != NO_LOAD) return plan->loads.items[launch->load].offset;
    return constant_offset(plan, (Bytes){buffer->data, (size_t)buffer->bytes});
}

static void set_tiles(Stream *stream, const Launch *launch, EthosuMapRole role, const EthosuMapRegisters *registers,
                      const Pieces *pieces) {
    const FeatureMap *map = &launch->step->maps[role];
    int64_t origin = stream_buffer_origin(stream, launch, map->buffer);
    bool is_sideways = launch->step->is_sideways;
    EthosuCommand along = is_sideways ? registers->width0_m1 : registers->height0_m1;
    EthosuCommand across = is_sideways ? registers->height0_m1 : registers->width0_m1;

    stream_set(stream, registers->base[0], origin + pieces->bases[0]);
    set_at_least(stream, across, map->size.width - 1);
    if (pieces->count == 1) {
        set_at_least(stream, along, MAX(pieces->part.rows, 1) - 1);
    } else {
        stream_set(stream, along, pieces->first_rows - 1);
        stream_set(stream, registers->base[is_sideways ? 1 : 2], origin + pieces->bases[1]);
    }
    if (is_sideways && pieces->count > 1) set_at_least(stream, registers->height1_m1, map->size.width - 1);
    stream_set_once(stream, registers->height1_m1, stream->registers[registers->height0_m1]);
    for (int tile = 1; tile < ETHOSU_TILES; tile++) set_idle_base(stream, registers->base[tile], alignment_of(map));
}

static void copy_addressing(Stream *stream, const EthosuMapRegisters *from, const EthosuMapRegisters *to) {
    const int64_t *values = stream->registers;
    for (int tile = 0; tile < ETHOSU_TILES; tile++) stream_set(stream, to->base[tile], values[from->base[tile]]);
    stream_set(stream, to->width0_m1, values[from->width0_m1]);
    stream_set(stream, to->height0_m1, values[from->height0_m1]);
    stream_set(stream, to->height1_m1, values[from->height1_m1]);
    stream_set(stream, to->stride_x, values[from->stride_x]);
    stream_set(stream, to->stride_y, values[from->stride_y]);
    stream_set(stream, to->stride_c, values[from->stride_c]);
}

// A map that is stored reversed is described from its lowest address, with strides that are positive.
static void turn_round(FeatureMap *map, Pieces *pieces) {
    ASSERT(pieces->count == 1);
    if (map->stride_y < 0) pieces->bases[0] += (pieces->part.rows - 1) * map->stride_y;
    if (map->stride_x < 0) pieces->bases[0] += (map->size.width - 1) * map->stride_x;
    map->stride_y = llabs(map->stride_y);
    map->stride_x = llabs(map->stride_x);
}

static void set_addressing(Stream *stream, const Launch *launch, EthosuMapRole role,
                           const EthosuMapRegisters *registers) {
    FeatureMap map = launch->step->maps[role];
    Pieces pieces = launch_pieces(stream->plan, launch, role);
    if (role == ETHOSU_OFM && launch->work.reversal) turn_round(&map, &pieces);
    set_tiles(stream, launch, role, registers, &pieces);

    int element_bytes = scalar_bytes(map.type), alignment = alignment_of(&map);
    bool is_sideways = launch->step->is_sideways;
    set_stride(stream, is_sideways ? registers->stride_x : registers->stride_y, map.stride_y, pieces.part.rows > 1,
               alignment);
    set_stride(stream, is_sideways ? registers->stride_y : registers->stride_x, map.stride_x,
               map.size.width > 1 && !map.bricks, element_bytes);
    set_stride(stream, registers->stride_c, map.stride_brick, map.bricks && pieces.part.channels > ETHOSU_BRICK,
               alignment);
}

void stream_set_map_as(Stream *stream, const Launch *launch, EthosuMapRole role, EthosuMapRole slot) {
    const EthosuMapRegisters *registers = &ethosu_map_registers[slot], *output = &ethosu_map_registers[ETHOSU_OFM];
    const FeatureMap *input = &launch->step->maps[role], *result = &launch->step->maps[ETHOSU_OFM];
    stream_set(stream, registers->region, launch->work.maps[role].region);
    if (role == ETHOSU_OFM || input->buffer != result->buffer || !maps_coincide(input, result)) {
        set_addressing(stream, launch, role, registers);
        return;
    }
    // Working in place is known to be safe only where the registers are the same, even those that seem idle. Both
    // inputs follow the output, so that a run of such kernels soon has nothing left to change.
    set_addressing(stream, launch, ETHOSU_OFM, output);
    copy_addressing(stream, output, registers);
}

void stream_set_window(Stream *stream, const EthosuWork *work) {
    stream_set(stream, ETHOSU_IFM_PAD_TOP, work->y.pad_before);
    stream_set(stream, ETHOSU_IFM_PAD_LEFT, work->x.pad_before);
    stream_set(stream, ETHOSU_IFM_PAD_BOTTOM, work->y.pad_after);
    stream_set(stream, ETHOSU_IFM_PAD_RIGHT, work->x.pad_after);
    stream_set(stream, ETHOSU_KERNEL_HEIGHT_M1, window_span(&work->y) - 1);
    stream_set(stream, ETHOSU_KERNEL_WIDTH_M1, window_span(&work->x) - 1);
}

// Constants

int64_t stream_chunk_origin(Stream *stream, const Launch *launch) {
    Plan *plan = stream->plan;
    if (launch->step->computed) return plan->storage[launch->step->maps[ETHOSU_IFM2].buffer->index].offset;
    if (launch->load == NO_LOAD) return constant_offset(plan, launch->chunk->bytes);
    return plan->loads.items[launch->load].offset;
}

int64_t stream_scales_origin(Stream *stream, const Launch *launch) {
    if (launch->scales_load != NO_LOAD) return stream->plan->loads.items[launch->scales_load].offset;
    Bytes own_scales = launch->chunk->own_scales;
    return own_scales.size ? constant_offset(stream->plan, own_scales) : stream_chunk_origin(stream, launch);
}

Box stream_load_source(Stream *stream, const Load *load) {
    return box_of_range(ETHOSU_REGION_CONSTANTS, constant_offset(stream->plan, load->bytes), (int64_t)load->bytes.size);
}
