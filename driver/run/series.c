// Runs a model on all that the user gave, and gathers the outputs in memory, in files or as text.
#include <errno.h>
#include <inttypes.h>

#include "driver/run/run.h"
#include "support/tensor/npy.h"

// Takes the outputs of a series as they come.
typedef struct OutputSink {
    // It is told once of each output's stacked shape and type, before any element.
    bool (*open)(struct OutputSink *sink, int count, int index, const Tensor *first, const Shape *stacked);
    // `start` is the place of the part's first element among the stacked ones.
    bool (*add)(struct OutputSink *sink, int index, const Tensor *part, int64_t start);
    NpusModel *model;
    Arena *arena;
    Tensors kept;      // These hold all the elements of each output, or only the first few that are shown.
    VEC(Shape) shapes; // These are the stacked shapes.
    OutputFiles files;
} OutputSink;

// Inputs that came without their batch axis give outputs whose batch axis is the series.
static Shape stacked_shape(const InputFeed *feed, const Shape *one) {
    if (!feed->is_series) return *one;
    bool joins = feed->given->items[0]->shape.rank == feed->wanted->items[0].type->rank;
    Shape shape = {.rank = 1, .dims = {feed->inferences}};
    for (int axis = joins && one->rank && one->dims[0] == 1; axis < one->rank && shape.rank < MAX_RANK; axis++)
        shape.dims[shape.rank++] = one->dims[axis];
    return shape;
}

static bool report_unstackable(Context *ctx, int index) {
    error_in(ctx, NULL, "output %d cannot be stacked over the inferences: it is too large, or changes its shape",
             index + 1);
    return false;
}

static bool pass_on(const InputFeed *feed, int64_t inference, const Tensors *outputs, OutputSink *sink) {
    for (int i = 0; i < outputs->count; i++) {
        Tensor part = *outputs->items[i];
        if (feed->is_series && dtype_per_channel(part.dtype)) part.dtype.quant = NULL; // Its axis would be another.
        Shape stacked = stacked_shape(feed, &part.shape);
        if (inference == 0) vec_push(sink->arena, &sink->shapes, stacked);
        if (!shape_equal(&stacked, &sink->shapes.items[i]) ||
            shape_count(&stacked) != feed->inferences * tensor_count(&part))
            return report_unstackable(feed->ctx, i);
        if (inference == 0 && !sink->open(sink, outputs->count, i, &part, &stacked)) return false;
        if (!sink->add(sink, i, &part, inference * tensor_count(&part))) return false;
    }
    return true;
}

static bool run_series(Runner *runner, const GivenInputs *given, OutputSink *sink) {
    Context *ctx = runner->ctx;
    InputFeed feed = feed_start(ctx, sink->arena, &runner->inputs, given);
    bool succeeded = true;
    for (int64_t inference = 0; succeeded && inference < feed.inferences; inference++) {
        Arena *scratch = arena_create(ctx);
        Tensors inputs, outputs;
        succeeded = feed_read(&feed, scratch, inference, &inputs) &&
                    runner_step(runner, scratch, inputs.items, &outputs) && pass_on(&feed, inference, &outputs, sink);
        arena_destroy(scratch);
        if (feed.is_series) report_progress(ctx, "running", inference + 1, feed.inferences);
    }
    if (succeeded) feed_finish(&feed);
    return succeeded;
}

// In memory

static bool keep_all(OutputSink *sink, int count, int index, const Tensor *first, const Shape *stacked) {
    (void)count;
    if (!shape_fits(stacked, first->dtype.storage)) return report_unstackable(sink->model->session->ctx, index);
    Tensor *kept = tensor_new(sink->arena, first->dtype, stacked);
    vec_push(sink->arena, &sink->kept, kept);
    return true;
}

static bool copy_part(OutputSink *sink, int index, const Tensor *part, int64_t start) {
    const Tensor *kept = sink->kept.items[index];
    int64_t count = MIN(tensor_count(part), tensor_count(kept) - start), bytes = scalar_bytes(part->dtype.storage);
    if (count > 0) memcpy((char *)kept->data + start * bytes, part->data, (size_t)(count * bytes));
    return true;
}

bool model_run(NpusModel *model, const GivenInputs *given) {
    Runner *runner = model_runner(model);
    if (!runner) return false;
    OutputSink sink = {.open = keep_all, .add = copy_part, .model = model, .arena = arena_create(runner->ctx)};
    bool succeeded = run_series(runner, given, &sink);
    // The inputs may be the outputs of the last run, so those have stayed until now.
    if (runner->arena) arena_destroy(runner->arena);
    runner->arena = sink.arena;
    runner->outputs = succeeded ? sink.kept : (Tensors){0};
    return succeeded;
}

// As text

static bool keep_first_few(OutputSink *sink, int count, int index, const Tensor *first, const Shape *stacked) {
    enum { MOST_SHOWN = 64 };
    return keep_all(sink, count, index, first, &(Shape){.rank = 1, .dims = {MIN(shape_count(stacked), MOST_SHOWN)}});
}

static void print_output(Text *out, const Tensor *shown, const Shape *shape) {
    text_printf(out, "%s %s [", dtype_text(out->arena, shown->dtype), shape_text(out->arena, shape));
    for (int64_t i = 0; i < tensor_count(shown); i++) {
        if (i > 0) text_append(out, ", ");
        if (scalar_is_float(shown->dtype.storage)) float_print(out, tensor_get(shown, i), shown->dtype.storage);
        else text_printf(out, "%" PRId64, tensor_get_int(shown, i));
    }
    text_append(out, shape_count(shape) > tensor_count(shown) ? ", ...]\n" : "]\n");
}

// In files

static void close_spool(void *spool) {
    fclose(spool);
}

static bool report_spool_failure(const OutputSink *sink, int index) {
    const Session *session = sink->model->session;
    error_in(session->ctx, NULL, "cannot write %s: %s", session->options->outputs.items[index], strerror(errno));
    return false;
}

// The elements wait in a temporary file, as no output may be touched before every inference has succeeded.
static bool open_file(OutputSink *sink, int count, int index, const Tensor *first, const Shape *stacked) {
    Context *ctx = sink->model->session->ctx;
    const Strings *paths = &sink->model->session->options->outputs;
    if (paths->count != count) {
        error_in(ctx, sink->model->path, "the model has %d output%s, and `-o` is given %d time%s", count, plural(count),
                 paths->count, plural(paths->count));
        return false;
    }
    if (path_misleads(paths->items[index], ".npy")) {
        error_in(ctx, paths->items[index], "an output of a run is written as .npy");
        return false;
    }
    Text header = npy_write_header(ctx->arena, npy_storable(sink->arena, first)->dtype.storage, stacked);
    OutputFile file = {.path = paths->items[index], .content = text_bytes(&header), .rest = tmpfile()};
    if (!file.rest) return report_spool_failure(sink, index);
    context_own(ctx, file.rest, close_spool);
    vec_push(sink->arena, &sink->files, file);
    return true;
}

static bool spool_part(OutputSink *sink, int index, const Tensor *part, int64_t start) {
    (void)start;
    ArenaMark mark = arena_mark(sink->arena);
    const Tensor *stored = npy_storable(sink->arena, part);
    size_t size = tensor_bytes(stored);
    bool is_written = size == 0 || fwrite(stored->data, 1, size, sink->files.items[index].rest) == size;
    arena_rewind(sink->arena, mark);
    return is_written || report_spool_failure(sink, index);
}

bool model_run_files(NpusModel *model, OutputFiles *files, Text *out) {
    Session *session = model->session;
    Runner *runner = model_runner(model);
    GivenInputs given = {0};
    if (!runner || !open_inputs(session, &given)) return false;
    bool has_files = session->options->outputs.count > 0;
    OutputSink sink = {.open = has_files ? open_file : keep_first_few,
                       .add = has_files ? spool_part : copy_part,
                       .model = model,
                       .arena = arena_create(session->ctx)};
    bool succeeded = run_series(runner, &given, &sink);
    for (int i = 0; succeeded && i < sink.kept.count; i++) print_output(out, sink.kept.items[i], &sink.shapes.items[i]);
    for (int i = 0; succeeded && i < sink.files.count; i++) vec_push(session->ctx->arena, files, sink.files.items[i]);
    arena_destroy(sink.arena);
    close_inputs(session, &given);
    return succeeded;
}
