// Writes a plan as a .tflite: the CPU's operators and an `ethos-u` operator for each call, all in one arena plan.
#include "codegen/ethosu/firmware/runtime.h"
#include "codegen/ethosu/schedule/plan.h"
#include "codegen/ethosu/vela_ini.h"
#include "formats/tflite/export/export.h"

typedef struct Packager {
    const Plan *plan;
    Arena *arena;
    Exporter *exporter;
    int32_t constants, scratch, fast_scratch; // the tensors that all calls share
} Packager;

static int32_t add_bytes(Packager *packager, const char *name, const void *data, int64_t size) {
    Tensor value = {.dtype = PLAIN(SCALAR_UINT8), .shape = {.rank = 1, .dims = {size}}, .data = (void *)data};
    return export_add_tensor(packager->exporter, (TfliteTensor){.name = name, .value = value});
}

// A driver that has fast memory puts the fast region there. One that has none leaves it where the file plans it, so the
// file plans it after all else, and the results are right either way.
static int64_t fast_region_offset(const Plan *plan) {
    return round_up(plan->region_bytes[ETHOSU_REGION_ARENA], ETHOSU_ALIGNMENT);
}

static void add_shared_tensors(Packager *packager) {
    const Plan *plan = packager->plan;
    // TFLite takes a tensor without bytes for one that is not constant.
    int64_t size = round_up(MAX(plan->region_bytes[ETHOSU_REGION_CONSTANTS], 1), ETHOSU_ALIGNMENT);
    uint8_t *constants = NEW_ARRAY(packager->arena, uint8_t, size);
    vec_each(constant, &plan->constants) {
        memcpy(constants + (*constant)->offset, (*constant)->bytes.data, (*constant)->bytes.size);
    }
    packager->constants = add_bytes(packager, "npus_constants", constants, size);
    packager->scratch = add_bytes(packager, "npus_scratch", NULL, plan->region_bytes[ETHOSU_REGION_ARENA]);
    export_place(packager->exporter, packager->scratch, 0);
    // Arm's firmware knows a file without a fast region by its listing the arena twice.
    packager->fast_scratch = packager->scratch;
    if (!ethosu_has_fast_region(plan->program->system)) return;
    packager->fast_scratch = add_bytes(packager, "npus_scratch_fast", NULL, plan->region_bytes[ETHOSU_REGION_FAST]);
    export_place(packager->exporter, packager->fast_scratch, (int32_t)fast_region_offset(plan));
}

static void add_call(Packager *packager, int index) {
    static const uint8_t options[] = {1, 4, 1}; // the FlexBuffer of 1, which says that the payload is for an Ethos-U
    Arena *arena = packager->arena;
    const NpuCall *call = &packager->plan->program->calls.items[index];
    Bytes payload = packager->plan->payloads.items[index];
    if (index == 0) add_shared_tensors(packager);

    TfliteOperator op = {.name = "CUSTOM", .custom_name = "ethos-u", .custom_options = {options, sizeof options}};
    const char *name = format(arena, "npus_commands_%d", index);
    vec_push(arena, &op.inputs, add_bytes(packager, name, payload.data, (int64_t)payload.size));
    vec_push(arena, &op.inputs, packager->constants);
    vec_push(arena, &op.inputs, packager->scratch);
    vec_push(arena, &op.inputs, packager->fast_scratch);
    vec_each(input, &call->inputs) vec_push(arena, &op.inputs, export_tensor(packager->exporter, *input));
    vec_each(output, &call->outputs) vec_push(arena, &op.outputs, export_tensor(packager->exporter, *output));
    export_add_operator(packager->exporter, op);
}

// An operator that neither side can run is reported with the reasons of both.
static bool add_cpu_operator(const Packager *packager, const Node *node) {
    if (export_call(packager->exporter, node)) return true;
    const Program *program = packager->plan->program;
    vec_each(entry, &program->partition.cpu_operators)
        if (entry->node == node) add_note(program->ctx, "the NPU does not take it either: %s", entry->reason);
    return false;
}

static bool nodes_contain(const Nodes *nodes, const Node *node) {
    vec_each(item, nodes) {
        if (*item == node) return true;
    }
    return false;
}

static bool npu_updates_state(const Program *program) {
    vec_each(call, &program->calls) {
        vec_each(variable, &program->variables) {
            if (call->segment && nodes_contain(&call->inputs, *variable)) return true;
        }
    }
    return false;
}

static void place_tensors(const Packager *packager) {
    const Program *program = packager->plan->program;
    vec_each(item, &program->buffers) {
        Buffer *buffer = *item;
        if (!buffer->is_exposed || map_get(&program->tensors, buffer->node) != buffer) continue;
        // Without a call to guard it, a variable is safe only where the runtime puts it.
        if (!program->calls.count && nodes_contain(&program->variables, buffer_storage(buffer)->node)) continue;
        int64_t offset = packager->plan->storage[buffer_storage(buffer)->index].offset;
        export_place(packager->exporter, export_tensor(packager->exporter, buffer->node), (int32_t)offset);
    }
}

static bool fits_file(const Plan *plan) {
    Context *ctx = plan->program->ctx;
    Span span = plan->program->function->span;
    vec_each(payload, &plan->payloads) {
        if (payload->size < ETHOSU_MAX_STREAM_BYTES) continue;
        error_at(ctx, span, "the command stream would take %zu bytes, and the NPU runs at most %d", payload->size,
                 ETHOSU_MAX_STREAM_BYTES);
        return false;
    }
    int64_t arena_bytes = fast_region_offset(plan) + plan->region_bytes[ETHOSU_REGION_FAST];
    int64_t largest = MAX(arena_bytes, plan->region_bytes[ETHOSU_REGION_CONSTANTS]);
    if (largest <= INT32_MAX) return true;
    error_at(ctx, span, "the model needs %lld bytes in one piece, and a .tflite can describe at most %d",
             (long long)largest, INT32_MAX);
    return false;
}

bool plan_package(const Plan *plan, const TfliteModel *source, Bytes *file) {
    const Program *program = plan->program;
    if (!fits_file(plan)) return false;
    Packager packager = {
        .plan = plan, .arena = plan->arena, .exporter = exporter_create(program->ctx, program->function, source)};
    vec_each(param, &program->variables) export_state_in_place(packager.exporter, *param);
    bool is_complete = true;
    int calls = 0;
    vec_each(segment, &program->partition.segments) {
        if (segment->on_npu) add_call(&packager, calls++);
        for (int i = 0; !segment->on_npu && i < segment->nodes.count; i++)
            is_complete &= add_cpu_operator(&packager, segment->nodes.items[i]);
    }
    if (!is_complete) return false;
    if (calls < program->calls.count) add_call(&packager, calls);
    place_tensors(&packager);
    if (npu_updates_state(program)) runtime_guard_state_in_place(packager.exporter, program->system->config);
    if (program->calls.count) {
        Bytes board = ethosu_record_system(plan->arena, program->system);
        export_add_metadata(packager.exporter, (TfliteMetadata){.name = ETHOSU_BOARD_METADATA, .data = board});
    }
    return exporter_finish(packager.exporter, file);
}
