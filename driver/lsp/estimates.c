// The tasks that compile for the target: what stays on its CPU, what the model costs, and what each rule saves.
#include <stdlib.h>

#include "driver/effect_text.h"
#include "driver/lsp/tasks.h"
#include "driver/pipeline.h"
#include "sema/rewrite/verify/examples.h"

// The editor wants figures and no file, so missing weights and scales are made up, and nothing is simulated.
static const char *aim_at_target(Document *document) {
    Options *options = &document->options;
    options->target = chosen_target(document);
    options->random_weights = options->no_verify = true;
    return path_basename(options->target);
}

void note_cpu_operators(Document *document) {
    Context *ctx = document->ctx;
    const char *target = aim_at_target(document);
    int mark = diagnostics_mark(ctx);
    CpuOperators operators = {0};
    model_cpu_operators(model_of_unit(&document->session, document->path, document->unit), &operators);
    // The file is sound, so what keeps it from compiling is no error of its own.
    Diagnostic *obstacle = diagnostics_retract(ctx, mark);
    if (obstacle) {
        obstacle->severity = SEVERITY_WARNING;
        obstacle->message = format(ctx->arena, "for %s: %s", target, obstacle->message);
        if (!obstacle->span.start) obstacle->span = find_directive(document->source, "target");
        vec_push(ctx->arena, &ctx->diagnostics, obstacle);
    }
    vec_each(op, &operators)
        note_at(ctx, op->node->span, "%s stays on the CPU: %s", node_text(ctx, op->node), op->reason);
}

void find_cpu_operators(Findings *findings, Class *none) {
    (void)none;
    note_cpu_operators(findings->document);
    add_new_diagnostics(findings, true);
}

// Says what the rule has changed, as "saves 1,024 cycles and 96 bytes of SRAM".
static const char *change_text(Arena *arena, const RuleEffect *effect) {
    const char *about = effect->kind == EFFECT_ESTIMATED ? "about " : "";
    Text text = {.arena = arena};
    if (effect->cycles == 0) text_append(&text, "saves no cycles");
    else
        text_printf(&text, "%s %s%s cycles", effect->cycles < 0 ? "saves" : "adds", about,
                    grouped(arena, llabs(effect->cycles)));
    if (effect->sram_bytes)
        text_printf(&text, ", %s %s%s bytes of SRAM", effect->sram_bytes < 0 ? "saves" : "adds", about,
                    grouped(arena, llabs(effect->sram_bytes)));
    int moved = abs(effect->cpu_operators);
    if (moved)
        text_printf(&text, ", moves %d operator%s %s the CPU", moved, plural(moved),
                    effect->cpu_operators < 0 ? "off" : "to");
    return text_string(&text);
}

// Whether the rule's lens says already why it does not fire.
static bool has_no_match(const Document *document, Span rule) {
    const char *remarks = remarks_at(document, document->ctx->arena, rule);
    return str_starts_with(remarks, "no match");
}

static void remark_on_effects(Findings *findings, const Statistics *statistics, const char *where) {
    Arena *arena = findings->document->ctx->arena;
    vec_each(effect, &statistics->rule_effects) {
        bool has_figures = effect->kind == EFFECT_MEASURED || effect->kind == EFFECT_ESTIMATED;
        if (effect->name && (effect->kind != EFFECT_NONE || !has_no_match(findings->document, effect->span)))
            add_remark(findings, effect->span, "%s: %s", where,
                       has_figures ? change_text(arena, effect) : effect_text(arena, statistics, effect));
    }
}

static const char *totals_text(Arena *arena, const Statistics *statistics) {
    Text text = {.arena = arena};
    text_printf(&text, "%s modelled cycles, %s bytes of SRAM, %s bytes of flash", grouped(arena, statistics->cycles),
                grouped(arena, statistics->sram_bytes),
                grouped(arena, statistics->flash_bytes + statistics->command_bytes));
    int on_cpu = statistics->cpu_operators.count;
    if (on_cpu) text_printf(&text, ", and %d operator%s on the CPU", on_cpu, plural(on_cpu));
    if (statistics->is_made_up) text_append(&text, " (as with --random-weights)");
    return text_string(&text);
}

static const char *first_error(const Document *document) {
    const Diagnostic *error = diagnostics_retract(document->ctx, document->diagnostic_count);
    ASSERT(error);
    return error->message;
}

void estimate_model(Findings *findings, Class *none) {
    (void)none;
    Document *document = findings->document;
    const char *target = aim_at_target(document);
    NpusModel *model = subject_model(document);
    Function *entry = model ? model_entry(model) : NULL;
    CallSites sites = entry ? tag_call_sites(document, entry) : (CallSites){0};
    const Compiled *compiled = entry ? pipeline_estimate(model, true) : NULL;
    Span span = subject_span(document);
    if (!compiled) {
        add_remark(findings, span, "does not compile for %s: %s", target, first_error(document));
        return;
    }
    add_remark(findings, span, "%s: %s", target, totals_text(document->ctx->arena, &compiled->statistics));
    remark_on_effects(findings, &compiled->statistics, target);
    add_layer_hints(findings, compiled, &sites);
}

static Closure *first_example(const Class *rule) {
    vec_each(method, &rule->methods)
        if (is_example_method(*method) && str_starts_with((*method)->name, "example")) return *method;
    return NULL;
}

// Compiles the rule's first example as if a file held only that and the rule.
void estimate_example(Findings *findings, Class *rule) {
    Document *document = findings->document;
    Arena *arena = document->ctx->arena;
    const char *target = aim_at_target(document);
    Closure *example = first_example(rule);
    if (!example) {
        add_remark(findings, rule->span, "to see what it saves, add an `example` or a `# model:` comment");
        return;
    }
    Function *function = closure_function(&document->session.loader, example);
    Unit alone = {.source = document->source, .module = NEW(arena, Module)};
    vec_push(arena, &alone.module->functions, function);
    vec_push(arena, &alone.rewriters, rule);
    const Compiled *compiled =
        function ? pipeline_estimate(model_of_unit(&document->session, document->path, &alone), true) : NULL;
    if (compiled)
        remark_on_effects(findings, &compiled->statistics, format(arena, "`%s` on %s", example->name, target));
    else
        add_remark(findings, rule->span, "`%s` does not compile for %s: %s", example->name, target,
                   first_error(document));
}
