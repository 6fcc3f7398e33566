// Finds the options that would help a compiled model most. Each is tried by compiling the model with it, so the figures
// that the advice gives are those that following it will.
//
// Advice about the model's edges is tried whenever the graph has such edges. The trade between SRAM and cycles can be
// made for any model, and costs several compilations, so it waits to be asked for.
#include "driver/pipeline.h"
#include "sema/ops/op.h"

// A smaller gain, as a share or in cycles or bytes, is not worth a line of the summary.
static const double WORTHWHILE_SHARE = 0.05;
enum { WORTHWHILE_AMOUNT = 1024 };
// More SRAM is advised only as far as the smallest trade that comes this near to the fastest.
static const double NEAR_FASTEST = 1.02;

typedef struct Adviser {
    NpusModel *model;
    const Options *given;
    Statistics *statistics;
} Adviser;

static bool is_well_below(int64_t figure, int64_t before) {
    return figure + WORTHWHILE_AMOUNT <= before && (double)figure < (1 - WORTHWHILE_SHARE) * (double)before;
}

// `reloads` is for an option that takes effect when a model is imported.
static void try_options(const Adviser *adviser, const Options *options, bool reloads, const char *flags,
                        const char *meaning) {
    Session *session = adviser->model->session;
    Context *ctx = session->ctx;
    int mark = diagnostics_mark(ctx);
    session->options = options;
    NpusModel *model =
        reloads ? model_from_bytes(session, adviser->model->path, adviser->model->file.bytes) : adviser->model;
    const Compiled *compiled = model ? pipeline_estimate(model, false) : NULL;
    const Statistics *after = compiled ? &compiled->statistics : NULL;
    session->options = adviser->given;
    diagnostics_retract(ctx, mark);

    Statistics *before = adviser->statistics;
    if (!after || after->cpu_operators.count > before->cpu_operators.count) return;
    if (!is_well_below(after->cycles, before->cycles) && !is_well_below(after->sram_bytes, before->sram_bytes)) return;
    vec_push(ctx->arena, &before->advice,
             (Advice){.flags = flags, .meaning = meaning, .cycles = after->cycles, .sram_bytes = after->sram_bytes});
}

static bool has_float_edges(const Statistics *statistics) {
    vec_each(op, &statistics->cpu_operators)
        if (converts_float_input(op->node) || converts_to_float_result(op->node)) return true;
    return false;
}

static bool reads_channels_first(const Node *node) {
    if (node_is(node, "nn.conv2d")) return str_equal(arg_string(&node->call, "data_layout"), "NCHW");
    return node_is(node, "permute_dims") && node->type->rank == 4;
}

// Whether an input must be transposed for the NPU, perhaps after pointwise operators such as a conversion.
static bool takes_channels_first(const Function *entry) {
    block_each(node, entry->body) {
        if (!reads_channels_first(node)) continue;
        const Node *operand = node_operand(node, 0);
        while (node_has_trait(operand, OP_POINTWISE)) operand = node_operand(operand, 0);
        if (operand->kind == NODE_PARAM) return true;
    }
    return false;
}

static void advise_on_edges(const Adviser *adviser, const Pipeline *pipeline) {
    Options integers = *adviser->given, channels_last = *adviser->given;
    integers.io = "int8";
    channels_last.nhwc = "all";
    if (!adviser->given->io && has_float_edges(adviser->statistics))
        try_options(adviser, &integers, false, "--io int8", "your program then gives and takes the quantised values");
    if (!adviser->given->nhwc && adviser->model->is_imported && takes_channels_first(pipeline->entry))
        try_options(adviser, &channels_last, true, "--nhwc all",
                    "your program then gives images with their channels last");
}

static void advise_on_sram(const Adviser *adviser, const Pipeline *pipeline) {
    Context *ctx = pipeline->ctx;
    Sweep sweep = {0};
    int mark = diagnostics_mark(ctx);
    bool is_swept = pipeline->backend->sweep && pipeline->backend->sweep(ctx, &pipeline->job, &sweep) && sweep.count;
    diagnostics_retract(ctx, mark);
    if (!is_swept) return;

    const SweepPoint *point = sweep.items;
    while ((double)point->cycles > NEAR_FASTEST * (double)vec_last(&sweep).cycles) point++;
    Options faster = *adviser->given, smaller = *adviser->given;
    faster.optimise = NULL;
    faster.sram = point->sram_bytes;
    const char *flags = format(ctx->arena, "%s--sram %lld", pipeline->job.goal.smallest ? "--optimise speed " : "",
                               (long long)faster.sram);
    if (is_well_below(point->cycles, adviser->statistics->cycles))
        try_options(adviser, &faster, false, flags, "if the board has that much to spare");
    smaller.optimise = "size";
    if (!pipeline->job.goal.smallest) try_options(adviser, &smaller, false, "--optimise size", "if SRAM is short");
}

void find_advice(const Pipeline *pipeline) {
    const Options *options = pipeline->options;
    Adviser adviser = {
        .model = pipeline->model, .given = options, .statistics = &pipeline->compilation->compiled.statistics};
    bool is_asked = options->advise || options->report;
    // Finding the least SRAM takes several times the search, which is too much to do again unasked.
    if (is_asked || !(options->no_verify || pipeline->job.goal.smallest)) advise_on_edges(&adviser, pipeline);
    if (is_asked) advise_on_sram(&adviser, pipeline);
}
