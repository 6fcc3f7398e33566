// Prices a piece of graph for the optional rules: it goes through the rest of the pipeline, and then to the back end's
// estimate.
#include "driver/pipeline.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/fixpoint.h"

typedef struct Pricing {
    CostModel model; // It comes first, so the hook's argument leads here.
    const Pipeline *pipeline;
    RuleSet rules; // These are the pipeline's, less the user's optional ones.
    bool has_rules;
} Pricing;

static double count_elements(const Type *type) {
    Shape shape = type_to_shape(type);
    double count = type->kind == TYPE_TENSOR ? (double)shape_count(&shape) : 0;
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->count; i++) count += count_elements(type->fields[i]);
    return count;
}

double count_cpu_elements(const CpuOperators *operators) {
    double count = 0;
    vec_each(op, operators) {
        count += 1 + count_elements(op->node->type);
        for (int i = 0; i < op->node->operand_count; i++) count += count_elements(node_operand(op->node, i)->type);
    }
    return count;
}

// The set is made on first use, by when the pipeline has settled which of its rules apply to this model.
static RuleSet *rules_for_pieces(Pricing *pricing) {
    if (!pricing->has_rules) {
        pricing->rules = rules_without(&pricing->pipeline->rules, NULL);
        pricing->rules.skips_checks = true; // A firing is checked when it happens in the model itself.
        pricing->has_rules = true;
    }
    return &pricing->rules;
}

// Gives NULL if a step fails.
static Function *lower_piece(Pricing *pricing, Function *piece, Phase first, Lowering *lowering) {
    Context *ctx = pricing->pipeline->ctx;
    if (first == PHASE_MODEL && !rewrite_function(rules_for_pieces(pricing), PHASE_MODEL, piece)) return NULL;
    if (first == PHASE_MODEL && (!(piece = function_flatten(ctx, piece, NULL)) || !check_static(ctx, piece)))
        return NULL;
    for (Phase phase = MAX(first, PHASE_QUANTISE); phase <= PHASE_FUSE; phase++) {
        RuleSet *rules = rules_for_pieces(pricing);
        if (!(phase == PHASE_LOWER ? lower_function(rules, piece, lowering) : rewrite_function(rules, phase, piece)))
            return NULL;
    }
    // Lowering came before this piece was cut out, so the table is asked again what stays on the CPU.
    block_each(node, piece->body) {
        Target *target = pricing->pipeline->job.target;
        if (first > PHASE_LOWER && !node_is_plumbing(node) && !target_accepts(target, node))
            map_put(ctx->arena, &lowering->reasons, node, "the target does not take it");
    }
    return piece;
}

static bool estimate(CostModel *model, Function *piece, Phase phase, Cost *cost) {
    Pricing *pricing = (Pricing *)model;
    const Pipeline *pipeline = pricing->pipeline;
    Context *ctx = pipeline->ctx;
    int mark = diagnostics_mark(ctx);
    ProgressHook *progress = ctx->progress;
    ctx->progress = NULL;

    Lowering lowering = {.cpu_absorbs = pipeline->backend->cpu_absorbs};
    CompileJob job = pipeline->job;
    job.function = lower_piece(pricing, piece, phase, &lowering);
    job.refusals = &lowering.reasons;
    job.source = NULL;
    CpuOperators on_cpu = {0};
    bool is_priced = job.function && select_for_job(pipeline->backend, rules_for_pieces(pricing), &job) &&
                     pipeline->backend->estimate(ctx, &job, cost, &on_cpu);
    if (is_priced) cost->cpu_elements = count_cpu_elements(&on_cpu);

    ctx->progress = progress;
    diagnostics_retract(ctx, mark);
    return is_priced;
}

CostModel *pricing_start(const Pipeline *pipeline) {
    Pricing *pricing = NEW(pipeline->ctx->arena, Pricing);
    *pricing = (Pricing){.model = {.estimate = estimate}, .pipeline = pipeline};
    return &pricing->model;
}
