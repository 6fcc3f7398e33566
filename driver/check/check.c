// Chooses what to compare a compiled model with, and on which inputs, and says what came of it.
#include "driver/check/check.h"

#include <inttypes.h>
#include <math.h>

#include "driver/check/compare.h"
#include "driver/check/draw.h"
#include "formats/tflite/stand_in.h"

// The default check runs no inference of more multiply-accumulates than this, which would take minutes. It is half of
// what the Ethos-U simulator accepts.
#define MOST_MACS_BY_DEFAULT ((int64_t)1 << 36)

typedef struct StreamCheck {
    Context *ctx;
    const Options *options;
    const Compilation *compilation;
    Runner *stream;
    Runner *reference; // This runs the source, or the lowered graph where the source cannot be run.
    Runner *written;   // The longer check also runs the source as it was before the inexact rules.
    Nodes stand_ins;   // These calls of the lowered graph cannot be run, and give made-up results.

    int64_t inferences;     // So many have been compared.
    double stream_error;    // This is the largest difference of the stream from the reference so far,
    double inexact_error;   // and this of the source from the model as written.
    const char *no_results; // If set, the model gave no result on a drawn input, for this reason.
} StreamCheck;

// An operator that npus cannot run gets the same made-up results on both sides, so each NPU part is still compared. If
// a rule has replaced such a call, the source has nothing to hold the replacement against, and the parts are compared
// with the lowered graph.
static const Function *choose_reference(StreamCheck *check) {
    Context *ctx = check->ctx;
    const Compilation *compilation = check->compilation;
    const Backend *backend = check->stream->backend;
    if (!backend->use_stand_ins) return compilation->source;
    Nodes in_source = opaque_calls(ctx, compilation->source);
    check->stand_ins = opaque_calls(ctx, compilation->lowered);
    use_stand_ins(ctx, check->stand_ins);
    backend->use_stand_ins(check->stream->simulator, check->stand_ins);
    if (in_source.count != check->stand_ins.count) return compilation->lowered;
    use_stand_ins(ctx, in_source);
    if (compilation->written) use_stand_ins(ctx, opaque_calls(ctx, compilation->written));
    return compilation->source;
}

static bool start_check(const NpusModel *compiled, StreamCheck *check) {
    const Compilation *compilation = check->compilation;
    check->stream = runner_of_compiled(compiled);
    if (!check->stream) return false;
    const Function *reference = choose_reference(check);
    check->reference = runner_of_function(check->ctx, reference);
    if (check->options->verify && compilation->written && reference == compilation->source)
        check->written = runner_of_function(check->ctx, compilation->written);
    return check->reference;
}

// The state is copied, as the runner frees it when it takes the next.
static Inference start_inference(const StreamCheck *check) {
    Inference inference = {.ctx = check->ctx, .arena = arena_create(check->ctx), .source = check->reference->function};
    vec_each(tensor, &check->reference->state) {
        Tensor *kept = tensor_new(inference.arena, (*tensor)->dtype, &(*tensor)->shape);
        memcpy(kept->data, (*tensor)->data, tensor_bytes(kept));
        vec_push(inference.arena, &inference.state, kept);
    }
    return inference;
}

// Runs the stream on an inference that the reference has answered.
static bool compare_inference(StreamCheck *check, const Inference *inference) {
    const Tensors *wanted = &inference->outputs;
    Tensors found, written = {0};
    if (!runner_step(check->stream, inference->arena, inference->inputs.items, &found)) return false;
    if (check->written && !runner_step(check->written, inference->arena, inference->inputs.items, &written))
        return false;
    if (found.count != wanted->count) {
        error_in(check->ctx, NULL, "the compiled model has %d outputs, and its source %d", found.count, wanted->count);
        return false;
    }
    for (int i = 0; i < written.count; i++)
        check->inexact_error = fmax(check->inexact_error, difference_between(wanted->items[i], written.items[i]).size);
    for (int i = 0; i < wanted->count; i++) {
        check->stream_error = fmax(check->stream_error, difference_between(found.items[i], wanted->items[i]).size);
        if (output_agrees(inference, i, found.items[i])) continue;
        report_difference(inference, check->compilation->lowered, i, found.items[i]);
        return false;
    }
    check->inferences++;
    return true;
}

static bool check_on_given_inputs(StreamCheck *check, Session *session) {
    GivenInputs given = {0};
    if (!open_inputs(session, &given)) return false;
    InputFeed feed = feed_start(check->ctx, check->ctx->arena, &check->stream->inputs, &given);
    bool succeeded = true;
    for (int64_t index = 0; succeeded && index < feed.inferences; index++) {
        Inference inference = start_inference(check);
        succeeded = feed_read(&feed, inference.arena, index, &inference.inputs) &&
                    runner_step(check->reference, inference.arena, inference.inputs.items, &inference.outputs) &&
                    compare_inference(check, &inference);
        arena_destroy(inference.arena);
        report_progress(check->ctx, "checking", index + 1, feed.inferences);
    }
    if (succeeded) feed_finish(&feed);
    close_inputs(session, &given);
    return succeeded;
}

// Past an overflow, a result depends on the width in which each sum was kept, so it says nothing of the stream.
static void watch_for_overflow(void *has_overflowed, const Node *node, Value value) {
    (void)node;
    if (value.kind != VALUE_TENSOR || !scalar_is_float(value.tensor->dtype.storage)) return;
    bool is_finite = true;
    for (int64_t i = 0, count = tensor_count(value.tensor); is_finite && i < count; i++)
        is_finite = isfinite(tensor_get(value.tensor, i));
    *(bool *)has_overflowed |= !is_finite;
}

// Draws the widest inputs for which the reference has an answer, and runs it on them.
static bool answer_drawn_inputs(StreamCheck *check, DrawKind kind, Inference *inference) {
    Runner *reference = check->reference;
    for (DrawReach reach = REACH_WIDE; reach < REACH_COUNT; reach++) {
        inference->inputs = (Tensors){0};
        for (int i = 0; i < reference->inputs.count; i++) {
            uint64_t seed = hash_mix((uint64_t)check->options->seed, (uint64_t)i);
            vec_push(inference->arena, &inference->inputs,
                     draw_input(inference->arena, &reference->inputs.items[i], kind, reach, seed));
        }
        bool has_overflowed = false;
        Observer observer = {.see = watch_for_overflow, .data = &has_overflowed};
        reference->observer = reach == REACH_WIDE && !check->stream->backend->needs_integers ? &observer : NULL;
        for (int i = 0; i < inference->state.count; i++) reference->state.items[i] = inference->state.items[i];
        int mark = diagnostics_mark(check->ctx);
        bool has_run = runner_step(reference, inference->arena, inference->inputs.items, &inference->outputs);
        reference->observer = NULL;
        if (has_run && !has_overflowed) return true;
        const Diagnostic *failure = diagnostics_retract(check->ctx, mark);
        if (failure && reach + 1 == REACH_COUNT) check->no_results = failure->message;
    }
    return false;
}

static bool check_on_drawn_inputs(StreamCheck *check) {
    // State that is written wrongly shows only in the inference after.
    int count = check->options->verify ? DRAW_KIND_COUNT : 1 + (check->reference->state.count > 0);
    bool succeeded = true;
    for (int index = 0; succeeded && !check->no_results && index < count; index++) {
        DrawKind kind = index + 1 == count && index > 0 ? DRAW_MORE_NOISE : (DrawKind)index;
        Inference inference = start_inference(check);
        if (answer_drawn_inputs(check, kind, &inference)) succeeded = compare_inference(check, &inference);
        arena_destroy(inference.arena);
        report_progress(check->ctx, "checking", index + 1, count);
    }
    return succeeded;
}

static void describe_check(const StreamCheck *check, Text *summary) {
    const Compilation *compilation = check->compilation;
    bool has_source = check->reference->function == compilation->source;
    const char *whose = has_source ? "the source's" : "the lowered graph's";
    text_printf(summary, "%s: on %" PRId64 " input%s, the simulated outputs ",
                check->options->verify ? "verified" : "checked", check->inferences, plural(check->inferences));
    if (check->stream_error == 0) text_printf(summary, "equal %s bit for bit\n", whose);
    else text_printf(summary, "are within %.2g of %s, relative to their largest value\n", check->stream_error, whose);

    if (!has_source) text_append(summary, "  not checked: the source, as it calls an operator that npus cannot run\n");
    vec_each(call, &check->stand_ins)
        text_printf(summary, "  not checked: %s cannot be run, and gave made-up results on both sides\n",
                    node_text(check->ctx, *call));
    if (check->written)
        text_printf(
            summary,
            "  inexact rules had moved the source's outputs by at most %.3g (in steps, or relative for floats)\n",
            check->inexact_error);
    else if (compilation->written && has_source)
        text_append(summary,
                    "  inexact rules were applied to the source first; `--verify` says how far they moved it\n");
}

bool check_compiled_model(NpusModel *compiled, Text *summary) {
    Session *session = compiled->session;
    const Options *options = session->options;
    StreamCheck check = {.ctx = session->ctx, .options = options, .compilation = compiled->compilation};
    if (options->no_verify) {
        text_append(summary, "not checked: `--no-verify` was given\n");
        return true;
    }
    if (!options->verify && check.compilation->compiled.statistics.macs > MOST_MACS_BY_DEFAULT) {
        text_append(summary, "not checked: the model is too large to simulate, unless `--verify` asks for it\n");
        return true;
    }
    if (!start_check(compiled, &check)) return false;
    if (!(options->inputs.count ? check_on_given_inputs(&check, session) : check_on_drawn_inputs(&check))) return false;
    if (check.inferences > 0) {
        describe_check(&check, summary);
        return true;
    }
    if (options->verify) {
        error_in(check.ctx, compiled->path, "the model cannot be verified on drawn inputs: %s", check.no_results);
        add_help(check.ctx, "give inputs with `-i`");
        return false;
    }
    text_printf(summary,
                "checked: the commands keep the hardware's rules\n"
                "  not checked: the outputs, as the model gives none for drawn inputs (%s); `-i` gives it real ones\n",
                check.no_results);
    return true;
}
