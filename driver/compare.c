// `--verify`: the compiled file in the simulator, beside its source in the interpreter.
#include <inttypes.h>
#include <math.h>

#include "driver/run.h"
#include "formats/tflite/stand_in.h"
#include "sema/ir/transform.h"

enum { DRAWN_INFERENCES = 5 };

// The largest difference between two tensors.
typedef struct Gap {
    double size; // in stored units for integers; for floats, relative to the largest value
    int64_t index;
} Gap;

static Gap gap_between(const Tensor *found, const Tensor *wanted) {
    if (!shape_equal(&found->shape, &wanted->shape)) return (Gap){INFINITY, -1};
    Gap gap = {0};
    double largest = 0;
    bool is_float = scalar_is_float(wanted->dtype.storage);
    for (int64_t i = 0, count = tensor_count(wanted); i < count; i++) {
        double a = tensor_get(found, i), b = tensor_get(wanted, i);
        double size = a == b || (isnan(a) && isnan(b)) ? 0 : isnan(a - b) ? INFINITY : fabs(a - b);
        if (!is_float && size == 0) size = tensor_get_int(found, i) != tensor_get_int(wanted, i);
        if (size > gap.size) gap = (Gap){size, i};
        if (isfinite(b)) largest = fmax(largest, fabs(b));
    }
    if (is_float && largest > 0) gap.size /= largest;
    return gap;
}

// An NPU adds floats in another order, and rounds at other points, than the interpreter does.
static double tolerance(Scalar storage) {
    return !scalar_is_float(storage)    ? 0
           : storage == SCALAR_BFLOAT16 ? 0x1p-4
           : scalar_bytes(storage) <= 2 ? 0x1p-6
                                        : 0x1p-16;
}

typedef struct Verifier {
    Context *ctx;
    const Compilation *compilation;
    Runner *stream, *source, *written;
    double loosest;      // the tolerance of the coarsest float that the source computes with
    double moved, error; // the largest gaps so far: from the inexact rules, and of the stream's floats
    Arena *arena;        // of one inference
    Map layers;          // the source's values, by name
    const Node *culprit;
    Nodes stand_ins; // the calls of the lowered graph that npus cannot run
} Verifier;

// A value of the source, and the one before it of the same name.
typedef struct Seen {
    const Node *node;
    const Tensor *value;
    const struct Seen *earlier;
} Seen;

static void remember(void *data, const Node *node, Value value) {
    Verifier *verifier = data;
    if (!node->name || value.kind != VALUE_TENSOR) return;
    Tensor *copy = tensor_new(verifier->arena, value.tensor->dtype, &value.tensor->shape);
    memcpy(copy->data, value.tensor->data, tensor_bytes(copy));
    Seen seen = {node, copy, map_get(&verifier->layers, node->name)};
    map_put(verifier->arena, &verifier->layers, node->name, COPY_ARRAY(verifier->arena, Seen, &seen, 1));
}

static bool is_within(const Verifier *verifier, Gap gap, const Tensor *wanted) {
    return gap.size <= (scalar_is_float(wanted->dtype.storage) ? verifier->loosest : 0);
}

// A lowered node keeps the name and the place of the one that it replaced. Inlining may have made several of those.
static void compare_layer(void *data, const Node *node, Value value) {
    Verifier *verifier = data;
    if (verifier->culprit || !node->name || value.kind != VALUE_TENSOR) return;
    bool has_counterpart = false;
    for (const Seen *seen = map_get(&verifier->layers, node->name); seen; seen = seen->earlier) {
        if (seen->node->span.start != node->span.start || !type_equal(seen->node->type, node->type)) continue;
        if (is_within(verifier, gap_between(value.tensor, seen->value), seen->value)) return;
        has_counterpart = true;
    }
    if (has_counterpart) verifier->culprit = node;
}

// Runs the source and the lowered graph from `state`, and finds the first value in which they part.
static void find_culprit(Verifier *verifier, const Tensors *inputs, const Tensors *state) {
    const Function *functions[] = {verifier->compilation->source, verifier->compilation->lowered};
    const Observer observers[] = {{remember, verifier}, {compare_layer, verifier}};
    int mark = diagnostics_mark(verifier->ctx);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        Runner *runner = runner_of_function(verifier->ctx, functions[i]);
        if (!runner) break;
        runner->observer = &observers[i];
        for (int s = 0; s < MIN(state->count, runner->state.count); s++) runner->state.items[s] = state->items[s];
        runner_step(runner, verifier->arena, inputs->items, &(Tensors){0});
    }
    diagnostics_retract(verifier->ctx, mark);
}

static void report_difference(Verifier *verifier, int output, const Tensor *found, const Tensor *wanted) {
    Context *ctx = verifier->ctx;
    const Node *culprit = verifier->culprit;
    // Values are paired by name, and a result may have none.
    Nodes results = function_outputs(ctx, verifier->compilation->lowered);
    const Origin *origin = culprit ? culprit->origin : output < results.count ? results.items[output]->origin : NULL;
    Gap gap = gap_between(found, wanted);
    if (culprit)
        error_at(ctx, culprit->span, "the compiled model differs from its source, first at %s",
                 node_text(ctx, culprit));
    else error_at(ctx, verifier->compilation->source->span, "the compiled model differs from its source");
    if (gap.index < 0) add_note(ctx, "output %d has another shape", output + 1);
    else
        add_note(ctx, "element %" PRId64 " of output %d is %.9g, and should be %.9g", gap.index, output + 1,
                 tensor_get(found, gap.index), tensor_get(wanted, gap.index));
    note_origin(ctx, origin);
    add_help(ctx, "`npus verify` tests a file of rules, and `--outputs` compares inner values");
}

static Tensors copy_state(Arena *arena, const Tensors *state) {
    Tensors copy = {0};
    vec_each(tensor, state) {
        Tensor *kept = tensor_new(arena, (*tensor)->dtype, &(*tensor)->shape);
        memcpy(kept->data, (*tensor)->data, tensor_bytes(kept));
        vec_push(arena, &copy, kept);
    }
    return copy;
}

static bool verify_inference(Verifier *verifier, const Tensors *inputs) {
    Arena *arena = verifier->arena;
    Tensors found, wanted, written = {0}, state = copy_state(arena, &verifier->source->state);
    if (!runner_step(verifier->source, arena, inputs->items, &wanted) ||
        !runner_step(verifier->stream, arena, inputs->items, &found) ||
        (verifier->written && !runner_step(verifier->written, arena, inputs->items, &written)))
        return false;
    if (found.count != wanted.count) {
        error_in(verifier->ctx, NULL, "the compiled model has %d outputs, and its source %d", found.count,
                 wanted.count);
        return false;
    }
    for (int i = 0; i < written.count; i++)
        verifier->moved = fmax(verifier->moved, gap_between(wanted.items[i], written.items[i]).size);
    for (int i = 0; i < wanted.count; i++) {
        Gap gap = gap_between(found.items[i], wanted.items[i]);
        verifier->error = fmax(verifier->error, gap.size);
        if (is_within(verifier, gap, wanted.items[i])) continue;
        find_culprit(verifier, inputs, &state);
        report_difference(verifier, i, found.items[i], wanted.items[i]);
        return false;
    }
    return true;
}

// If a rule has replaced such a call, the source has nothing to hold the replacement against, and cannot be run.
static void stand_in_for_opaque_calls(Verifier *verifier) {
    Context *ctx = verifier->ctx;
    const Compilation *compilation = verifier->compilation;
    Nodes calls = opaque_calls(ctx, compilation->source), lowered = opaque_calls(ctx, compilation->lowered);
    if (calls.count != lowered.count) return;
    use_stand_ins(ctx, calls);
    use_stand_ins(ctx, lowered);
    if (compilation->written) use_stand_ins(ctx, opaque_calls(ctx, compilation->written));
    ethosu_simulator_use_stand_ins(verifier->stream->ethosu, lowered);
    verifier->stand_ins = lowered;
}

static bool start_verifier(const NpusModel *compiled, Verifier *verifier) {
    Context *ctx = compiled->npus->ctx;
    const Compilation *compilation = compiled->compilation;
    *verifier =
        (Verifier){ctx, compilation, runner_of_compiled(compiled), runner_of_function(ctx, compilation->source)};
    if (compilation->written) verifier->written = runner_of_function(ctx, compilation->written);
    block_each(node, compilation->source->body)
        verifier->loosest = fmax(verifier->loosest, tolerance(node->type->dtype.storage));
    if (!verifier->stream || !verifier->source) return false;
    if (verifier->stream->ethosu) stand_in_for_opaque_calls(verifier);
    return true;
}

bool model_verify(NpusModel *compiled, Text *summary) {
    Npus *npus = compiled->npus;
    Context *ctx = npus->ctx;
    Verifier verifier;
    Tensors given = {0};
    if (!start_verifier(compiled, &verifier) || !read_inputs(npus, &given)) return false;
    const Types *types = &verifier.stream->inputs;
    int64_t steps = given.count ? MAX(series_length(types, &given), 1) : DRAWN_INFERENCES;
    for (int64_t step = 0; step < steps; step++) {
        verifier.arena = arena_create(ctx);
        Tensors inputs = {0};
        for (int i = 0; !given.count && i < types->count; i++)
            vec_push(verifier.arena, &inputs,
                     draw_input(verifier.arena, types->items[i], (int)step,
                                hash_mix((uint64_t)npus->options.seed, (uint64_t)i)));
        if (given.count && !fit_inputs(ctx, verifier.arena, types, &given, &npus->options.inputs, step, &inputs))
            return false;
        if (!verify_inference(&verifier, &inputs)) return false;
        arena_destroy(verifier.arena);
        report_progress(ctx, "verifying", step + 1, steps);
    }
    text_printf(summary, "verified: on %" PRId64 " input%s, the simulated outputs ", steps, plural(steps));
    if (verifier.error == 0) text_append(summary, "equal the source's bit for bit\n");
    else text_printf(summary, "are within %.2g of the source's, relative to their largest value\n", verifier.error);
    vec_each(call, &verifier.stand_ins)
        text_printf(summary, "  %s cannot be run, and gave made-up results on both sides\n", node_text(ctx, *call));
    if (verifier.written)
        text_printf(
            summary,
            "  inexact rules had moved the source's outputs by at most %.3g (in steps, or relative for floats)\n",
            verifier.moved);
    return true;
}
