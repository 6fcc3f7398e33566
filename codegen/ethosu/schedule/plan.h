// A schedule carried out: every kernel and DMA in order, with its addresses, and then the commands that say so.
#pragma once

#include "codegen/ethosu/place/filter.h"
#include "codegen/ethosu/schedule/schedule.h"
#include "codegen/memory.h"
#include "formats/tflite/file/tflite.h"

enum { NO_LOAD = -1, NO_SLOT = -1 };
enum { MAX_LOAD_HORIZON = 256 }; // launches that a load may be ahead of its use

// One kernel, or one turn of the CPU. A launch's index is its time, as far as memory is concerned.
typedef struct Launch {
    const Step *step;
    const Group *group;
    Part part;
    EthosuWork work;
    EthosuCost cost;
    const Chunk *chunk; // if it has weights
    int load;           // that brings the chunk or the constant operand to SRAM, or NO_LOAD
    int scales_load;    // likewise for scales that lie apart from their weights
    int table_slot;
    bool moves_codes; // it is the first to need its step's computed weights, so a DMA brings them first
} Launch;

// A DMA from the constants: of a chunk to SRAM, or of a table to the internal buffer.
typedef struct Load {
    Bytes bytes;    // none if an earlier load's copy has been kept for it
    int table_slot; // or NO_SLOT
    int first_use, last_use;
    // It is started just after this launch, or just before if that is its first use. Loads are started in order.
    int start;
    int64_t offset; // of a chunk
} Load;

// Where a buffer lies.
typedef struct Storage {
    int64_t offset, bytes;
    int ring_rows;    // 0 unless it holds only so many rows at a time
    int first, last;  // launches
    bool prefers_top; // of its region
} Storage;

typedef struct Constant {
    Bytes bytes;
    int64_t offset;
    struct Constant *same_hash;
} Constant;

typedef struct Plan {
    Arena *arena; // its own, which holds all of it
    const Program *program;
    Schedule schedule;
    VEC(Launch) launches;
    VEC(Load) loads;
    Storage *storage;   // by the index of the buffer
    Allocation *blocks; // the buffers in SRAM, with the bytes that they use when
    int block_count;
    int64_t region_bytes[ETHOSU_REGION_FAST + 1];
    VEC(Constant *) constants; // by offset
    Map constants_by_hash;
    VEC(Bytes) payloads;    // for each call of the NPU
    VEC(int) command_users; // for each kernel and DMA in the streams, the launch that it serves
    double cycles;
} Plan;

// These make a plan, in this order.

// Lists the launches and loads, each load at the last moment that is sure to work.
Plan *plan_sequence(const Schedule *schedule, bool shows_progress);
// Gives addresses to buffers and chunks.
void plan_allocate(Plan *plan);
// Writes the driver's payloads, and finds their cycles. Loads start as early as the DMA engine and the budget allow.
void plan_emit(Plan *plan);

static inline int64_t plan_sram_bytes(const Plan *plan) {
    return plan->region_bytes[ethosu_sram_region(plan->program->system)];
}

static inline bool load_is_chunk(const Load *load) {
    return load->bytes.size && load->table_slot == NO_SLOT;
}

// The .tflite file. Fails if TFLite cannot express an operator that stays on the CPU.
bool plan_package(const Plan *plan, const TfliteModel *source, Bytes *file);
// Fills in `layers` and `buffers`, and the layer of each activity.
void plan_describe(const Plan *plan, Compiled *compiled);
// Adds to the newest diagnostic the groups that hold these steps, and the SRAM that they need.
void schedule_note_bottlenecks(const Schedule *schedule, Bottlenecks bottlenecks);
