// The simulator's memory: the arena as the file plans it, then all other tensors, the fast region, the lookup tables
// and the constants.
#include "codegen/ethosu/sim/memory.h"

#include <inttypes.h>

enum { MAX_MEMORY_BYTES = 512 << 20 };

static Range reserve(int64_t *end, int64_t bytes) {
    Range range = {*end, *end + bytes};
    *end = round_up(range.end, ETHOSU_ALIGNMENT);
    return range;
}

static void place_tensor(Memory *memory, int32_t index, int64_t *end) {
    if (index != TFLITE_NO_TENSOR && memory->addresses[index] == UNPLANNED)
        memory->addresses[index] = reserve(end, (int64_t)tensor_bytes(program_tensor(memory->program, index))).start;
}

static void lay_out(Memory *memory) {
    const EthosuProgram *program = memory->program;
    int64_t end = program_arena_bytes(program, true);
    for (int i = 0; i < program->graph->tensors.count; i++)
        if (!program_tensor(program, i)->data) place_tensor(memory, i, &end);
    memory->fast = reserve(&end, program_fast_bytes(program));
    memory->tables = reserve(&end, ETHOSU_TABLE_BYTES);
    memory->constants = end;
    for (int i = 0; i < program->graph->operators.count; i++)
        for (int region = 0; program->calls[i] && region < ETHOSU_REGION_COUNT; region++)
            place_tensor(memory, call_region_tensor(program->calls[i], region), &end);
}

bool memory_create(Context *ctx, const EthosuProgram *program, const EthosuSystem *system, Memory *memory) {
    const TfliteSubgraph *graph = program->graph;
    *memory =
        (Memory){program, system, .addresses = COPY_ARRAY(ctx->arena, int64_t, program->offsets, graph->tensors.count)};
    lay_out(memory);
    int64_t size = memory->constants;
    if (size > MAX_MEMORY_BYTES) {
        error_in(ctx, program->path, "the model needs %" PRId64 " bytes of memory, and the simulator has %d MiB", size,
                 MAX_MEMORY_BYTES >> 20);
        return false;
    }
    memory->bytes = arena_alloc(ctx->arena, (size_t)memory->constants / ETHOSU_ALIGNMENT, ETHOSU_ALIGNMENT);
    memory->written = NEW_ARRAY(ctx->arena, uint8_t, memory->constants);
    return true;
}

static bool is_state(const Memory *memory, int32_t index) {
    const TfliteTensor *tensor = &memory->program->graph->tensors.items[index];
    return tensor->is_variable && !tensor->value.data;
}

void memory_reset_state(Memory *memory) {
    for (int i = 0; i < memory->program->graph->tensors.count; i++) {
        const Tensor *tensor = program_tensor(memory->program, i);
        if (is_state(memory, i)) memset(memory->bytes + memory->addresses[i], reset_byte(tensor), tensor_bytes(tensor));
    }
}

void memory_forget(Memory *memory) {
    memory_mark(memory, (Range){0, memory->constants}, false);
    for (int i = 0; i < memory->program->graph->tensors.count; i++)
        if (is_state(memory, i)) memory_mark(memory, memory_tensor(memory, i), true);
}

Range memory_tensor(const Memory *memory, int32_t tensor) {
    int64_t start = memory->addresses[tensor];
    return (Range){start, start + (int64_t)tensor_bytes(program_tensor(memory->program, tensor))};
}

int64_t memory_unwritten(const Memory *memory, Range range) {
    if (range.start >= memory->constants) return -1;
    const uint8_t *found = memchr(memory->written + range.start, 0, (size_t)(range.end - range.start));
    return found ? found - memory->written : -1;
}

bool memory_copy(Memory *memory, int64_t target, const Operand *source, int64_t row) {
    size_t bytes = (size_t)source->extent.depth;
    memmove(memory->bytes + target, operand_at(source, row), bytes);
    if (row >= memory->constants) memset(memory->written + target, true, bytes);
    else memmove(memory->written + target, memory->written + row, bytes);
    return memchr(memory->written + target, true, bytes);
}

// Regions

typedef struct BoundRegion {
    Range place;    // what the NPU may touch
    int64_t origin; // the place of address 0
} BoundRegion;

static bool is_fast_memory(const Site *site, int region) {
    const int32_t *inputs = site->call->op->inputs.items;
    return region == ETHOSU_REGION_FAST && inputs[CALL_FAST] != inputs[CALL_ARENA];
}

static BoundRegion find_region(const Memory *memory, const Site *site, int region) {
    if (region == REGION_SHRAM)
        return (BoundRegion){memory->tables, memory->tables.start - memory->program->config->table_address};
    int32_t tensor = call_region_tensor(site->call, region);
    Range place = tensor == TFLITE_NO_TENSOR ? (Range){0} : memory_tensor(memory, tensor);
    if (is_fast_memory(site, region)) place = (Range){memory->fast.start, memory->fast.start + place.end - place.start};
    return (BoundRegion){place, place.start};
}

static const char *region_name(Arena *arena, int region) {
    return region == REGION_SHRAM ? "SHRAM" : format(arena, "region %d", region);
}

const char *memory_place(const Memory *memory, const Site *site, const Operand *operand, int64_t address) {
    Arena *arena = site->ctx->arena;
    return format(arena, "byte 0x%" PRIx64 " of %s", address - find_region(memory, site, operand->region).origin,
                  region_name(arena, operand->region));
}

static bool check_fast_region(const Memory *memory, const Site *site) {
    const EthosuSystem *system = memory->system;
    if (ethosu_has_fast_region(system)) return true;
    fault(site, "uses region 2, but in the memory mode %s that overlays the arena", system->memory_mode);
    add_help(site->ctx, "give the `--config`, `--system-config` and `--memory-mode` that the file was compiled with");
    return false;
}

static bool bind_operand(const Memory *memory, const Site *site, Operand *operand, bool is_written) {
    if (is_fast_memory(site, operand->region) && !check_fast_region(memory, site)) return false;
    BoundRegion region = find_region(memory, site, operand->region);
    Range bounds = operand_bounds(operand);
    Range allowed = {region.place.start - region.origin, region.place.end - region.origin};
    if (bounds.start < allowed.start || bounds.end > allowed.end)
        return fault(site,
                     "the %s takes bytes %" PRId64 " up to %" PRId64 ", outside the bytes %" PRId64 " up to %" PRId64
                     " of %s",
                     operand->name, bounds.start, bounds.end, allowed.start, allowed.end,
                     region_name(site->ctx->arena, operand->region));
    if (bounds.start == bounds.end) return fault(site, "the %s is empty", operand->name);
    if (is_written && region.place.start >= memory->constants)
        return fault(site, "the %s lies in region %d, which holds constants", operand->name, operand->region);
    for (int tile = 0; tile < ETHOSU_TILES; tile++) operand->base[tile] += region.origin;
    operand->is_written = is_written;
    operand->origin = region.place.start;
    operand->data = operand->origin < memory->constants
                        ? memory->bytes + operand->origin
                        : program_tensor(memory->program, call_region_tensor(site->call, operand->region))->data;
    return true;
}

bool memory_bind(const Memory *memory, Operation *operation) {
    for (int role = 0; role < OPERAND_COUNT; role++) {
        Operand *operand = &operation->operands[role];
        if (operand->name && !bind_operand(memory, &operation->site, operand, role == ETHOSU_OFM)) return false;
    }
    return true;
}
