// The figures of a compiled model, for people and for programs.
#include <inttypes.h>
#include <math.h>

#include "driver/effect_text.h"
#include "driver/model.h"
#include "sema/ir/made_up.h"
#include "support/json.h"

bool model_statistics(NpusModel *model, Statistics *statistics) {
    Context *ctx = model->session->ctx;
    *statistics = model->compilation ? model->compilation->compiled.statistics : (Statistics){0};
    if (model->backend) {
        if (!model->compilation && !model->backend->measure(ctx, model->program, statistics)) return false;
        statistics->is_made_up = model_is_made_up(model);
        return true;
    }
    error_in(ctx, model->path, "only a compiled model has cycles and sizes, and this one does not call an NPU");
    return false;
}

const char *statistics_json(Context *ctx, const Statistics *statistics) {
    json_t *operators = json_array();
    vec_each(op, &statistics->cpu_operators)
        json_array_append_new(operators,
                              json_pack("{so so}", "name", json_text(op->name), "reason", json_text(op->reason)));
    json_t *all =
        json_pack("{so sI sI sI sI sI sf so}", "target", json_text(statistics->target), "cycles",
                  (json_int_t)statistics->cycles, "sram_bytes", (json_int_t)statistics->sram_bytes, "flash_bytes",
                  (json_int_t)statistics->flash_bytes, "command_bytes", (json_int_t)statistics->command_bytes, "macs",
                  (json_int_t)statistics->macs, "clock_hz", statistics->clock_hz, "cpu_operators", operators);
    if (statistics->is_made_up) json_object_set_new(all, MADE_UP_MARK, json_true());
    json_object_set_new(all, "rules", effects_json(statistics));
    vec_each(figure, &statistics->figures) {
        bool is_whole = figure->value == trunc(figure->value) && fabs(figure->value) < 0x1p53;
        json_object_set_new(all, figure->name,
                            is_whole ? json_integer((json_int_t)figure->value) : json_real(figure->value));
    }
    return json_finish(ctx, all);
}

static void add_row(Text *out, const char *name, int64_t number, const char *after) {
    text_printf(out, "  %-9s%13s %s\n", name, grouped(out->arena, number), after);
}

static const Figure *find_figure(const Statistics *statistics, const char *name) {
    vec_each(figure, &statistics->figures)
        if (str_equal(figure->name, name)) return figure;
    return NULL;
}

static void list_cpu_operators(Context *ctx, const Statistics *statistics, Text *out) {
    int count = statistics->cpu_operators.count;
    if (count == 0) text_append(out, "  nothing is left on the CPU\n");
    else
        text_printf(out, "  %d operator%s on the CPU, whose time is not counted:\n", count,
                    count == 1 ? " stays" : "s stay");
    vec_each(op, &statistics->cpu_operators) {
        if (op->node && op->node->span.start)
            text_printf(out, "    %s: %s\n", span_place(ctx, op->node->span), node_text(ctx, op->node));
        else text_printf(out, "    %s\n", op->name);
        if (op->reason) text_printf(out, "      %s\n", op->reason);
    }
}

void statistics_summary(const NpusModel *model, const Statistics *statistics, Text *out) {
    Arena *arena = out->arena;
    text_printf(out, "%s on %s", model->path, statistics->target);
    if (model->backend->board) text_printf(out, " (%s)", model->backend->board(model->session->ctx, model->program));
    text_append(out, model_is_made_up(model) ? ": estimates, from random weights\n" : "\n");

    double cycles = (double)statistics->cycles, peak = cycles * (double)statistics->peak_macs_per_cycle;
    add_row(
        out, "cycles", statistics->cycles,
        format(arena, "modelled: %.3g ms at %g MHz", cycles / statistics->clock_hz * 1e3, statistics->clock_hz / 1e6));
    add_row(out, "MACs", statistics->macs,
            format(arena, "at %.0f%% of the peak", peak > 0 ? 100 * (double)statistics->macs / peak : 0));
    add_row(out, "SRAM", statistics->sram_bytes, "bytes");
    for (const FigureLabel *label = model->backend->figure_labels; label->name; label++) {
        const Figure *figure = find_figure(statistics, label->name);
        if (figure) add_row(out, label->label, (int64_t)figure->value, label->unit);
    }
    add_row(out, "flash", statistics->flash_bytes,
            format(arena, "bytes of constants, and %s of commands", grouped(arena, statistics->command_bytes)));
    list_cpu_operators(model->session->ctx, statistics, out);
    if (statistics->rule_effects.count) text_append(out, "your rules:\n");
    vec_each(effect, &statistics->rule_effects) {
        const char *name = effect->name ? format(arena, "`%s`", effect->name) : "the optional rules together";
        text_printf(out, "  %s %s\n", name, effect_text(arena, statistics, effect));
    }
}
