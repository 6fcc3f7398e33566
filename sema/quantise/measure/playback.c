// Each run has a slot, with a context and a trace of its own. This thread reads a sample into a slot and starts a
// thread on it. It then goes round the slots: it waits for one, gives its trace to the consumer, and starts it again.
#include "sema/quantise/measure/playback.h"

#include <pthread.h>
#include <sched.h>

#include "sema/ir/state.h"
#include "sema/ir/transform.h"
#include "sema/ops/elements.h"
#include "support/random.h"

enum {
    MAX_SLOTS = 8,
    // A function with fewer bytes of values runs in about the time that starting a thread takes.
    MIN_THREADED_BYTES = 256 << 10,
    // The slots' traces together stay below this, unless one alone is larger.
    TRACE_BUDGET_BYTES = 768 << 20,
};

typedef struct RunSlot {
    const Playback *playback;
    Nodes results;                 // of the function, with the next values of the state
    Context *ctx;                  // its own, as contexts are not shared between threads
    Arena *inputs;                 // in the main context
    Arena *outputs, *last_outputs; // in its own. The second holds the state that this run starts from
    const Tensor **arguments;
    float **state_gradients; // of the state parameters in the last run
    RunTrace trace;
    pthread_t thread;
    bool has_thread, has_succeeded;
} RunSlot;

static void store_reals(const Tensor *tensor, DType dtype, float *to) {
    Tensor typed = {.dtype = dtype, .shape = tensor->shape, .data = tensor->data};
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) to[i] = (float)tensor_real(&typed, i);
}

static void keep_value(void *data, const Node *node, Value value) {
    const RunTrace *trace = data;
    Tensor *kept = (Tensor *)trace->values[node->index];
    if (!kept || value.kind != VALUE_TENSOR) return;
    if (kept->dtype.storage == value.tensor->dtype.storage) tensor_copy(kept, value.tensor);
    else store_reals(value.tensor, node->type->dtype, kept->data);
}

// Noise in the state reaches later outputs, whose gradients are not known yet. The last run's gradient of the state
// stands in for the next run's: it has come through as many steps, of much the same kind.
static void seed_gradients(RunSlot *slot) {
    const RunTrace *trace = &slot->trace;
    Random random = {.state = (uint64_t)trace->run};
    vec_each(node, &trace->nodes) {
        float *gradient = trace->gradients[(*node)->index];
        if (!gradient) continue;
        const float *weight = map_get(slot->playback->output_weights, *node);
        int64_t count = element_count(*node);
        if (!weight) memset(gradient, 0, (size_t)count * sizeof *gradient);
        for (int64_t i = 0; weight && i < count; i++) gradient[i] = random_bits(&random) % 2 ? *weight : -*weight;
    }
    int states = function_state_count(slot->playback->function);
    for (int i = 0; i < states; i++) {
        const Node *next = slot->results.items[slot->results.count - states + i];
        float *gradient = trace->gradients[next->index];
        for (int64_t k = 0; gradient && k < element_count(next); k++) gradient[k] += slot->state_gradients[i][k];
    }
}

static void find_gradients(RunSlot *slot) {
    seed_gradients(slot);
    backpropagate(slot->ctx, &slot->trace, (uint64_t)slot->trace.run);
    const Nodes *params = &slot->playback->function->params;
    int states = function_state_count(slot->playback->function);
    for (int i = 0; i < states; i++) {
        const Node *param = params->items[params->count - states + i];
        const float *gradient = slot->trace.gradients[param->index];
        if (gradient) memcpy(slot->state_gradients[i], gradient, (size_t)element_count(param) * sizeof *gradient);
    }
}

static bool run_slot(Context *ctx, void *data) {
    RunSlot *slot = data;
    const Playback *playback = slot->playback;
    if (slot->last_outputs) arena_destroy(slot->last_outputs);
    slot->last_outputs = slot->outputs;
    slot->outputs = arena_create(ctx);
    Observer observer = {.see = keep_value, .data = &slot->trace};
    Tensors *outputs = &slot->trace.outputs;
    if (!interpret_tensors(ctx, slot->outputs, playback->function, slot->arguments,
                           playback->detail == TRACE_OUTPUTS ? NULL : &observer, outputs))
        return false;
    int states = function_state_count(playback->function);
    outputs->count -= states;
    for (int i = 0; i < states; i++)
        slot->arguments[playback->samples->inputs.count + i] = outputs->items[outputs->count + i];
    if (playback->detail == TRACE_GRADIENTS) find_gradients(slot);
    return true;
}

static void *slot_thread(void *data) {
    RunSlot *slot = data;
    slot->has_succeeded = context_guard(slot->ctx, run_slot, slot);
    return NULL;
}

static void join_slot(RunSlot *slot) {
    if (slot->has_thread) pthread_join(slot->thread, NULL);
    slot->has_thread = false;
}

static void close_slot(void *resource) {
    RunSlot *slot = resource;
    join_slot(slot);
    context_destroy(slot->ctx);
    slot->ctx = NULL;
}

static int64_t sample_of_run(const Playback *playback, int64_t run) {
    int64_t count = playback->samples->count;
    if (function_state_count(playback->function)) return run;
    if (playback->takes_odd_samples) return 2 * (run * (count / 2) / playback->run_count) + 1;
    return run * count / playback->run_count;
}

static bool start_slot(Context *ctx, RunSlot *slot, int64_t run, bool is_threaded) {
    const Playback *playback = slot->playback;
    const Samples *samples = playback->samples;
    slot->trace.run = run;
    slot->trace.sample = sample_of_run(playback, run);
    arena_rewind(slot->inputs, (ArenaMark){0});
    for (int i = 0; i < samples->inputs.count; i++) {
        slot->arguments[i] = sample_read(ctx, slot->inputs, &samples->inputs.items[i], slot->trace.sample);
        if (!slot->arguments[i]) return false;
    }
    slot->has_thread = is_threaded && pthread_create(&slot->thread, NULL, slot_thread, slot) == 0;
    if (!slot->has_thread) slot_thread(slot);
    return true;
}

static bool finish_slot(Context *ctx, RunSlot *slot) {
    join_slot(slot);
    if (slot->has_succeeded) return true;
    if (slot->ctx->out_of_memory) context_out_of_memory(ctx);
    // The slot's context does not know the source text, so the run is repeated here for its message.
    Tensors outputs = {0};
    if (interpret_tensors(ctx, slot->inputs, slot->playback->function, slot->arguments, NULL, &outputs))
        error_in(ctx, NULL, "the model cannot be run");
    add_note(ctx, "this happens on sample %lld", (long long)slot->trace.sample);
    return false;
}

static bool is_traced(const Node *node) {
    return node->type->kind == TYPE_TENSOR && type_is_static(node->type);
}

static const Tensor *constant_as_floats(Arena *arena, const Node *node) {
    const Tensor *tensor = node->constant.tensor;
    if (!is_real_tensor(node) || tensor->dtype.storage == SCALAR_FLOAT32) return tensor;
    Tensor *floats = tensor_new(arena, PLAIN(SCALAR_FLOAT32), &tensor->shape);
    store_reals(tensor, tensor->dtype, floats->data);
    return floats;
}

// The trace's tensors are allocated once, since fresh pages would cost about as much as the run.
static void allocate_trace(Arena *arena, TraceDetail detail, RunTrace *trace) {
    trace->values = NEW_ARRAY(arena, const Tensor *, trace->nodes.count);
    trace->gradients = NEW_ARRAY(arena, float *, trace->nodes.count);
    vec_each(item, &trace->nodes) {
        const Node *node = *item;
        if (detail == TRACE_OUTPUTS || !is_traced(node)) continue;
        if (node->kind == NODE_CONSTANT) {
            trace->values[node->index] = constant_as_floats(arena, node);
            continue;
        }
        Shape shape = type_to_shape(node->type);
        trace->values[node->index] =
            tensor_new(arena, is_real_tensor(node) ? PLAIN(SCALAR_FLOAT32) : node->type->dtype, &shape);
        if (detail == TRACE_GRADIENTS && is_real_tensor(node))
            trace->gradients[node->index] = NEW_ARRAY(arena, float, shape_count(&shape));
    }
}

static void open_slot(Context *ctx, Arena *arena, RunSlot *slot) {
    const Function *function = slot->playback->function;
    context_own(ctx, slot, close_slot);
    slot->ctx = context_create();
    if (!slot->ctx) context_out_of_memory(ctx);
    slot->inputs = arena_create(ctx);
    slot->arguments = NEW_ARRAY(arena, const Tensor *, function->params.count);
    int states = function_state_count(function), first_state = function->params.count - states;
    slot->state_gradients = NEW_ARRAY(arena, float *, states);
    for (int i = 0; i < states; i++) {
        slot->arguments[first_state + i] = state_initial_value(ctx, function, i);
        slot->state_gradients[i] = NEW_ARRAY(arena, float, element_count(function->params.items[first_state + i]));
    }
    allocate_trace(arena, slot->playback->detail, &slot->trace);
}

static int slot_count(const Playback *playback, Nodes nodes) {
    int64_t bytes = 0;
    vec_each(node, &nodes)
        if (is_traced(*node) && (*node)->kind != NODE_CONSTANT) bytes += element_count(*node) * (int64_t)sizeof(float);
    cpu_set_t cores;
    if (function_state_count(playback->function) || bytes < MIN_THREADED_BYTES ||
        sched_getaffinity(0, sizeof cores, &cores) != 0)
        return 1;
    if (playback->detail == TRACE_GRADIENTS) bytes *= 2;
    return (int)clamp(MIN(CPU_COUNT(&cores), TRACE_BUDGET_BYTES / bytes), 1, MAX_SLOTS);
}

bool play_samples(Context *ctx, const Playback *playback) {
    Arena *arena = arena_create(ctx);
    Nodes results = function_outputs(ctx, playback->function), nodes = function_number(arena, playback->function);
    int count = slot_count(playback, nodes);
    RunSlot *slots = NEW_ARRAY(ctx->arena, RunSlot, count);
    for (int i = 0; i < count; i++) {
        slots[i] = (RunSlot){
            .playback = COPY_ARRAY(ctx->arena, Playback, playback, 1), .results = results, .trace = {.nodes = nodes}};
        open_slot(ctx, arena, &slots[i]);
    }
    bool succeeded = true;
    for (int64_t run = 0; succeeded && run < playback->run_count + count; run++) {
        RunSlot *slot = &slots[run % count];
        if (run >= count) {
            succeeded = finish_slot(ctx, slot) && playback->consume(playback->data, &slot->trace);
            report_progress(ctx, playback->step, run - count + 1, playback->run_count);
        }
        if (succeeded && run < playback->run_count) succeeded = start_slot(ctx, slot, run, count > 1);
    }
    for (int i = 0; i < count; i++) {
        close_slot(&slots[i]);
        arena_destroy(slots[i].inputs);
    }
    arena_destroy(arena);
    return succeeded;
}
