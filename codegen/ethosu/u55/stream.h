// A command stream as it is written. It knows what each register holds, and writes only what has to change.
#pragma once

#include "codegen/ethosu/schedule/box.h"
#include "codegen/ethosu/schedule/plan.h"

typedef struct Stream {
    Plan *plan;
    VEC(uint32_t) words;
    int64_t registers[ETHOSU_COMMAND_COUNT]; // with a payload, the parameter is above its 32 bits
    bool is_set[ETHOSU_COMMAND_COUNT];
} Stream;

void stream_command(Stream *stream, EthosuCommand command, int64_t value);
void stream_set(Stream *stream, EthosuCommand command, int64_t value);
// Sets every register that a kernel reads, but BLOCKDEP.
void stream_set_kernel(Stream *stream, const Launch *launch);
// Adds a load's bytes to the constants, unless they are there.
Box stream_load_source(Stream *stream, const Load *load);
// Sets the registers of a DMA between two ranges.
void stream_set_transfer(Stream *stream, const Box *source, const Box *target);

static inline int64_t table_address(const EthosuConfig *config, int slot) {
    return ethosu_table_address(config) + slot * ETHOSU_TABLE_SLOT_BYTES;
}
