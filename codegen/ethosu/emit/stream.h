// A command stream as it is written. It knows what each register holds, and writes only what has to change.
#pragma once

#include "codegen/ethosu/place/box.h"
#include "codegen/ethosu/schedule/plan.h"

typedef struct Stream {
    Plan *plan;
    VEC(uint32_t) words;
    int64_t registers[ETHOSU_COMMAND_COUNT]; // with a payload, the parameter is above its 32 bits
    bool is_set[ETHOSU_COMMAND_COUNT];
    bool follows_chain; // the last kernel was a member of one
} Stream;

static inline const EthosuConfig *stream_config(const Stream *stream) {
    return stream->plan->program->system->config;
}

// Appends a command.
void stream_command(Stream *stream, EthosuCommand command, int64_t value);
// Appends a command unless its register already holds the value.
void stream_set(Stream *stream, EthosuCommand command, int64_t value);
// Sets a register that must hold something, though the next kernel does not depend on what.
void stream_set_once(Stream *stream, EthosuCommand command, int64_t value);
void stream_set_scale(Stream *stream, EthosuCommand command, NativeScale scale);
// Sets the region, tiles and strides of one of a kernel's feature maps, in the registers of `slot`.
void stream_set_map_as(Stream *stream, const Launch *launch, EthosuMapRole role, EthosuMapRole slot);

static inline void stream_set_map(Stream *stream, const Launch *launch, EthosuMapRole role) {
    stream_set_map_as(stream, launch, role, role);
}

// Sets the padding and the size of a kernel's window.
void stream_set_window(Stream *stream, const EthosuWork *work);

// These three add bytes to the constants if they are needed there, and are not there yet.

// The address of one of a kernel's buffers, in its region.
int64_t stream_buffer_origin(Stream *stream, const Launch *launch, const Buffer *buffer);
// The address at which a kernel finds its chunk, in the region of its weights.
int64_t stream_chunk_origin(Stream *stream, const Launch *launch);
// Likewise for its scales, which may lie apart from the chunk.
int64_t stream_scales_origin(Stream *stream, const Launch *launch);
// The bytes that a load copies.
Box stream_load_source(Stream *stream, const Load *load);

static inline int64_t table_address(const EthosuConfig *config, int slot) {
    return config->table_address + slot * ETHOSU_TABLE_SLOT_BYTES;
}
