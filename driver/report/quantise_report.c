#include "driver/report/quantise_report.h"

#include <math.h>

#include "support/file.h"
#include "support/template.h"

enum { SOURCES_IN_SUMMARY = 5, NOTABLE_OFFSET_DB = 6, CHART_SPAN_DB = 50, CHART_TICK_DB = 10 };

const char *quantise_subject(Context *ctx, const char *path, const QuantiseReport *report) {
    const char *widths = report->wide_count == 0 ? "int8 activations" : "int16 activations";
    if (report->wide_count > 0 && report->wide_count < report->result_count)
        widths = format(ctx->arena, "int16 for %d of its %d activations", report->wide_count, report->result_count);
    return format(ctx->arena, "%s with %s, on %lld sample%s", path_basename(path), widths,
                  (long long)report->sample_count, plural(report->sample_count));
}

static void describe_quality(const QuantiseReport *report, Text *out) {
    const Quality *quality = &report->quality;
    text_append(out, "signal to noise, against the float model");
    if (quality->sample_count < report->sample_count)
        text_printf(out, ", on %lld of the samples", (long long)quality->sample_count);
    text_append(out, ":\n");
    for (int i = 0; i < quality->outputs.count; i++) {
        const OutputQuality *output = &quality->outputs.items[i];
        text_printf(out, "  output %d: ", i);
        if (output->is_discrete) text_printf(out, "equal in %.1f%% of its elements", 100 * output->agreement);
        else if (output->decibels == INFINITY) text_append(out, "exact");
        else text_printf(out, "%.1f dB", output->decibels);
        if (output->centred_db < output->decibels - NOTABLE_OFFSET_DB)
            text_printf(out, ", or %.1f dB for the part that varies", output->centred_db);
        if (output->is_scores) text_printf(out, ", and the same top-1 class for %.1f%%", 100 * output->agreement);
        text_append(out, "\n");
    }
    if (quality->has_accuracy)
        text_printf(out, "accuracy: %.1f%%, and %.1f%% in float\n", 100 * quality->accuracy,
                    100 * quality->float_accuracy);
    if (report->weight_bits_saved > 0)
        text_printf(out, "the weights are %.1f bits coarser, on average\n", report->weight_bits_saved);
    if (report->pruned_count > 0)
        text_printf(out, "%d layer%s pruned to two weights in four\n", report->pruned_count,
                    report->pruned_count == 1 ? " is" : "s are");
}

const char *quantise_summary(Context *ctx, const char *path, const QuantiseReport *report) {
    Text out = {.arena = ctx->arena};
    text_printf(&out, "quantised %s\n", quantise_subject(ctx, path, report));
    describe_quality(report, &out);
    if (report->sources.count)
        text_append(&out, "what adds most noise at the outputs, with the ratio that each alone would leave:\n");
    for (int i = 0; i < MIN(report->sources.count, SOURCES_IN_SUMMARY); i++)
        text_printf(&out, "  %5.1f dB  %s\n", -10 * log10(report->sources.items[i].noise),
                    noise_source_text(ctx, &report->sources.items[i]));
    return text_string(&out);
}

static const char *escaped(Arena *arena, const char *text) {
    Text out = {.arena = arena};
    for (const char *c = text; *c; c++) {
        if (strchr("<>&\"'", *c)) text_printf(&out, "&#%d;", *c);
        else text_repeat(&out, *c, 1);
    }
    return text_string(&out);
}

// What a source rounds to, which is also the class that gives it its colour.
static const char *kind_of(const NoiseSource *source) {
    return source->is_weights ? "weights" : scalar_name(source->storage);
}

static void add_row(Context *ctx, const NoiseSource *source, double total, double largest, Text *rows) {
    Arena *arena = ctx->arena;
    text_printf(rows, "<tr id=\"source%d\"><th>%s</th><td>%s</td><td>%s</td><td>%s</td>", source->position,
                escaped(arena, source->name), escaped(arena, source->operator_text), kind_of(source),
                escaped(arena, span_place(ctx, source->span)));
    text_printf(rows, "<td class=\"number\">%.1f dB</td><td class=\"number\">%.1f%%</td>", -10 * log10(source->noise),
                100 * source->noise / total);
    text_printf(rows, "<td class=\"bar\"><div class=\"%s\" style=\"width: %.1f%%\"></div></td></tr>\n", kind_of(source),
                100 * source->noise / largest);
}

// The chart has a column for each source, in the order of the model, on an axis that falls from `top_db`.
static const char *chart_columns(Context *ctx, const QuantiseReport *report, double top_db) {
    const NoiseSource **in_order = NEW_ARRAY(ctx->arena, const NoiseSource *, report->sources.count);
    vec_each(source, &report->sources) in_order[source->position] = source;
    Text columns = {.arena = ctx->arena};
    for (int i = 0; i < report->sources.count; i++) {
        double decibels = -10 * log10(in_order[i]->noise);
        text_printf(&columns,
                    "<a href=\"#source%d\" tabindex=\"-1\" title=\"%s: %.1f dB\">"
                    "<div class=\"%s\" style=\"height: %.1f%%\"></div></a>\n",
                    i, escaped(ctx->arena, noise_source_text(ctx, in_order[i])), decibels, kind_of(in_order[i]),
                    fmax(100 * (1 - (decibels - top_db) / CHART_SPAN_DB), 0));
    }
    return text_string(&columns);
}

static const char *chart_axis(Arena *arena, double top_db) {
    Text ticks = {.arena = arena};
    for (int below = 0; below <= CHART_SPAN_DB; below += CHART_TICK_DB)
        text_printf(&ticks, "<span>%.0f dB</span>", top_db + below);
    return text_string(&ticks);
}

void quantise_report_html(Context *ctx, const char *path, const QuantiseReport *report, Text *out) {
    Text quality = {.arena = ctx->arena}, rows = {.arena = ctx->arena};
    describe_quality(report, &quality);
    double total = 0, largest = report->sources.count ? report->sources.items[0].noise : 1;
    vec_each(source, &report->sources) total += source->noise;
    vec_each(source, &report->sources) add_row(ctx, source, total, largest, &rows);
    double top_db = CHART_TICK_DB * floor(-10 * log10(largest) / CHART_TICK_DB);
    template_fill(out, "driver/report/quantise.html.template",
                  (Substitution[]){{.key = "subject", .text = escaped(ctx->arena, quantise_subject(ctx, path, report))},
                                   {.key = "quality", .text = escaped(ctx->arena, text_string(&quality))},
                                   {.key = "axis", .text = chart_axis(ctx->arena, top_db)},
                                   {.key = "columns", .text = chart_columns(ctx, report, top_db)},
                                   {.key = "rows", .text = text_string(&rows)},
                                   {0}});
}
