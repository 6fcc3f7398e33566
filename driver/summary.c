// What the program prints of a compiled model.
#include "driver/effect_text.h"
#include "driver/model.h"
#include "sema/ops/op.h"

// Up to this many operators with one cause are listed one by one.
enum { MOST_LISTED = 3 };

static void add_row(Text *out, const char *name, int64_t number, const char *after) {
    text_printf(out, "  %-9s%13s %s\n", name, grouped(out->arena, number), after);
}

static const Figure *find_figure(const Statistics *statistics, const char *name) {
    vec_each(figure, &statistics->figures)
        if (str_equal(figure->name, name)) return figure;
    return NULL;
}

// Operators on the CPU

// The operators that stay on the CPU for one cause.
typedef struct CauseGroup {
    Name cause;
    VEC(const CpuOperator *) operators;
} CauseGroup;

// A guard's message is followed by the values that it read, as in "... (x.dtype = float32)". They differ within a
// cause.
static Name cause_of(Context *ctx, const char *reason) {
    const char *equals = strstr(reason, " = "), *values = NULL;
    for (const char *c = reason; equals && (c = strstr(c, " (")) && c < equals; c++) values = c;
    return values ? intern_range(ctx, reason, (size_t)(values - reason)) : intern(ctx, reason);
}

static void list_operator(Context *ctx, const CpuOperator *op, Text *out) {
    if (op->node->span.start)
        text_printf(out, "    %s: %s\n", span_place(ctx, op->node->span), node_text(ctx, op->node));
    else text_printf(out, "    %s\n", op->name);
    text_printf(out, "      %s\n", op->reason);
}

static void sum_up_group(Context *ctx, const CauseGroup *group, Text *out) {
    VEC(Name) kinds = {0};
    VEC(int) counts = {0};
    vec_each(op, &group->operators) {
        Name kind = intern(ctx, callee_text(ctx, (*op)->node));
        int index = 0;
        while (index < kinds.count && kinds.items[index] != kind) index++;
        if (index == kinds.count) {
            vec_push(ctx->arena, &kinds, kind);
            vec_push(ctx->arena, &counts, 0);
        }
        counts.items[index]++;
    }
    const char *place = span_place(ctx, group->operators.items[0]->node->span);
    text_printf(out, "    %s%s", place, *place ? " and on: " : "");
    for (int i = 0; i < kinds.count; i++) text_printf(out, "%s%d %s", i ? ", " : "", counts.items[i], kinds.items[i]);
    text_printf(out, "\n      %s\n", group->cause);
}

static void list_cpu_operators(Context *ctx, const CpuOperators *operators, bool lists_each, Text *out) {
    int count = operators->count;
    if (count == 0) text_append(out, "  nothing is left on the CPU\n");
    else
        text_printf(out, "  %d operator%s on the CPU, whose time is not counted:\n", count,
                    count == 1 ? " stays" : "s stay");
    VEC(CauseGroup *) groups = {0};
    Map by_cause = {0};
    vec_each(op, operators) {
        Name cause = cause_of(ctx, op->reason);
        CauseGroup *group = map_get(&by_cause, cause);
        if (!group) {
            group = NEW(ctx->arena, CauseGroup);
            group->cause = cause;
            map_put(ctx->arena, &by_cause, cause, group);
            vec_push(ctx->arena, &groups, group);
        }
        vec_push(ctx->arena, &group->operators, op);
    }
    vec_each(group, &groups) {
        if (!lists_each && (*group)->operators.count > MOST_LISTED) sum_up_group(ctx, *group, out);
        else
            vec_each(op, &(*group)->operators) list_operator(ctx, *op, out);
    }
}

bool cpu_does_real_work(const Statistics *statistics) {
    vec_each(op, &statistics->cpu_operators)
        if (!node_is(op->node, "astype") && !node_has_trait(op->node, OP_RESHAPE)) return true;
    return false;
}

// The whole

static void list_figures(const Backend *backend, const Statistics *statistics, Text *out) {
    Arena *arena = out->arena;
    double cycles = (double)statistics->cycles, peak = cycles * (double)statistics->peak_macs_per_cycle;
    add_row(out, "cycles", statistics->cycles,
            format(arena, "modelled: %.3g ms at %g MHz%s", cycles / statistics->clock_hz * 1e3,
                   statistics->clock_hz / 1e6,
                   cpu_does_real_work(statistics) ? ", and the CPU's work comes on top of that" : ""));
    add_row(out, "MACs", statistics->macs,
            format(arena, "at %.0f%% of the peak", peak > 0 ? 100 * (double)statistics->macs / peak : 0));
    add_row(out, "SRAM", statistics->sram_bytes, "bytes");
    for (const FigureLabel *label = backend->figure_labels; label->name; label++) {
        const Figure *figure = find_figure(statistics, label->name);
        if (figure) add_row(out, label->label, (int64_t)figure->value, label->unit);
    }
    add_row(out, "flash", statistics->flash_bytes,
            format(arena, "bytes of constants, and %s of commands", grouped(arena, statistics->command_bytes)));
}

void statistics_summary(const NpusModel *model, const Statistics *statistics, Text *out) {
    Context *ctx = model->session->ctx;
    text_printf(out, "%s on %s", model->path, statistics->target);
    if (model->backend->board) text_printf(out, " (%s)", model->backend->board(ctx, model->program));
    text_append(out, model_is_made_up(model) ? ": estimates, from random weights\n" : "\n");
    list_figures(model->backend, statistics, out);
    list_cpu_operators(ctx, &statistics->cpu_operators, model->session->options->explain, out);

    if (statistics->rule_effects.count) text_append(out, "your rules:\n");
    vec_each(effect, &statistics->rule_effects) {
        const char *name = effect->name ? format(ctx->arena, "`%s`", effect->name) : "the optional rules together";
        text_printf(out, "  %s %s\n", name, effect_text(ctx->arena, statistics, effect));
    }
    if (statistics->advice.count) text_append(out, "what would help:\n");
    vec_each(advice, &statistics->advice)
        text_printf(out, "  `%s` gives %s\n", advice->flags, advice_text(ctx->arena, statistics, advice));
}
