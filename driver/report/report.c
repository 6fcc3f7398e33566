// Gathers the report's data as JSON. The page's scripts, widgets.js and report.js, draw it.
#include "driver/report/report.h"

#include "driver/dot.h"
#include "driver/effect_text.h"
#include "sema/ir/provenance.h"
#include "sema/ops/op.h"
#include "support/embedded.h"
#include "support/json.h"
#include "support/template.h"

enum { MAX_LINE_BYTES = 400 }; // of the source, beyond which a line is cut

// A row of the graph: what has become of one operator of the model, and of those that were fused with it.
typedef struct GraphRow {
    int index;
    json_t *json;
    SourceOperators operators;
    Map listed; // the members of `operators`
} GraphRow;

typedef struct Gatherer {
    Context *ctx;
    const Report *report;
    json_t *data;
    Map steps;   // by node, and by the principal operator of each row
    Map sources; // those that are in `data` already
} Gatherer;

// Jansson returns NULL or -1 when memory runs out, and passes on a NULL that it is given.
static void append(const Gatherer *g, json_t *object, const char *key, json_t *item) {
    if (json_array_append_new(json_object_get(object, key), item)) context_out_of_memory(g->ctx);
}

static void set(const Gatherer *g, json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value)) context_out_of_memory(g->ctx);
}

static json_t *string_of(const char *text) {
    return json_text(text ? text : "");
}

// Places

static void add_source(Gatherer *g, const Source *source, const char *key) {
    json_t *json = json_pack("{s:o, s:[]}", "path", string_of(source->path), "lines");
    set(g, json_object_get(g->data, "sources"), key, json);
    for (const char *line = source->text, *end = line + source->size; line < end;) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        size_t length = (size_t)((newline ? newline : end) - line), shown = MIN(length, (size_t)MAX_LINE_BYTES);
        while (shown && (line[shown] & 0xC0) == 0x80) shown--;
        append(g, json, "lines", string_of(format(g->ctx->arena, "%.*s", (int)shown, line)));
        line += length + 1;
    }
}

// [source, line], or null. The source is put in the data.
static json_t *place_of(Gatherer *g, Span span) {
    if (!span_source(g->ctx, span)) return json_null();
    Location location = locate(g->ctx, span.start);
    const char *key = map_get(&g->sources, location.source);
    if (!key) {
        key = format(g->ctx->arena, "%zu", g->sources.count);
        map_put(g->ctx->arena, &g->sources, location.source, key);
        add_source(g, location.source, key);
    }
    return json_pack("[s, i]", key, location.line);
}

// The graph

// A node that a rule made is shown at the line of the operator that does most of its work.
static json_t *place_of_node(Gatherer *g, const Node *node) {
    if (!node) return json_null();
    SourceOperators sources = node_sources(g->ctx, node);
    return place_of(g, sources.count ? principal_source(&sources)->node->span : node->span);
}

static const char *name_of_node(const Gatherer *g, const Node *node) {
    SourceOperators sources = node_sources(g->ctx, node);
    const char *name = sources_name(g->ctx, &sources);
    return name ? name : node->name;
}

static const char *weights_key_of(const Gatherer *g, const Node *node) {
    SourceOperators sources = node_sources(g->ctx, node);
    const SourceOperator *principal = principal_source(&sources);
    return principal ? principal->weights : NULL;
}

static GraphRow *new_step(Gatherer *g, const Node *node) {
    GraphRow *step = NEW(g->ctx->arena, GraphRow);
    step->index = (int)json_array_size(json_object_get(g->data, "steps"));
    bool is_end = node->kind == NODE_PARAM || node->kind == NODE_RETURN;
    step->json = json_pack("{s:s, s:o, s:[], s:[], s:[], s:o}", "side", is_end ? "end" : "npu", "name",
                           string_of(node->name), "operators", "ops", "inputs", "place", place_of_node(g, node));
    append(g, g->data, "steps", step->json);
    return step;
}

// Lists with the row those of the model's operators that it does not have yet.
static void add_operators(Gatherer *g, GraphRow *step, const SourceOperators *sources) {
    Context *ctx = g->ctx;
    vec_each(source, sources) {
        if (map_get(&step->listed, *source)) continue;
        map_put(ctx->arena, &step->listed, *source, *source);
        vec_push(ctx->arena, &step->operators, *source);
        const Node *written = (*source)->node;
        append(g, step->json, "operators",
               json_pack("{s:b, s:o, s:o, s:o}", "isPrincipal", *source == principal_source(sources), "name",
                         string_of((*source)->name), "op", string_of(written->call.op->name), "place",
                         place_of(g, written->span)));
    }
    const char *name = sources_name(ctx, &step->operators);
    if (name) set(g, step->json, "name", string_of(name));
}

static void add_node(Gatherer *g, const Node *node) {
    Arena *arena = g->ctx->arena;
    // These only rename a value, or take one from a tuple.
    if (node_is(node, "alias") || node_is(node, "tuple_get")) {
        GraphRow *source = map_get(&g->steps, node_operand(node, 0));
        SourceOperators absorbed = node_sources(g->ctx, node);
        if (source) map_put(arena, &g->steps, node, source);
        if (source) add_operators(g, source, &absorbed);
        return;
    }
    SourceOperators sources = node_sources(g->ctx, node);
    const SourceOperator *principal = principal_source(&sources);
    GraphRow *step = principal ? map_get(&g->steps, principal) : NULL;
    if (!step) step = new_step(g, node);
    if (principal) map_put(arena, &g->steps, principal, step);
    map_put(arena, &g->steps, node, step);

    add_operators(g, step, &sources);
    append(g, step->json, "ops", string_of(node_caption(g->ctx, node)));
    const Node *value = node->kind == NODE_RETURN ? node->operand : node;
    set(g, step->json, "type", string_of(type_caption(g->ctx, value->type)));
    for (int i = 0; i < node->operand_count; i++) {
        const GraphRow *input = map_get(&g->steps, node_operand(node, i));
        if (input && input != step) append(g, step->json, "inputs", json_integer(input->index));
    }
}

static void add_graph(Gatherer *g) {
    const Function *function = g->report->function;
    vec_each(param, &function->params) add_node(g, *param);
    for (const Node *node = function->body->first; node; node = node->next) add_node(g, node);
    vec_each(cpu, &g->report->compiled->statistics.cpu_operators) {
        const GraphRow *step = cpu->node ? map_get(&g->steps, cpu->node) : NULL;
        if (step) {
            set(g, step->json, "side", json_string("cpu"));
            set(g, step->json, "reason", string_of(cpu->reason));
        }
        append(g, g->data, "cpu",
               json_pack("{s:o, s:o, s:o}", "name", string_of(cpu->name), "reason", string_of(cpu->reason), "place",
                         place_of(g, cpu->node ? cpu->node->span : NO_SPAN)));
    }
}

// The schedule

static const char *rules_text(Context *ctx, const Node *node) {
    Origins rules = node_rules(ctx, node);
    Text text = {.arena = ctx->arena};
    vec_each(rule, &rules) text_printf(&text, "%s%s", text.length ? ", " : "", (*rule)->rule);
    return text_string(&text);
}

static void add_layer(Gatherer *g, const Layer *layer) {
    const Node *node = layer->node;
    const GraphRow *step = node ? map_get(&g->steps, node) : NULL;
    json_t *json = json_pack("{s:i, s:i, s:I, s:I, s:I, s:o, s:o, s:o}", "step", step ? step->index : -1, "kernels",
                             layer->kernels, "cycles", (json_int_t)layer->cycles, "macs", (json_int_t)layer->macs,
                             "weights", (json_int_t)layer->weight_bytes, "bound", string_of(layer->bound), "schedule",
                             string_of(layer->schedule), "place", place_of_node(g, node));
    append(g, g->data, "layers", json);
    set(g, json, "name", string_of(node ? name_of_node(g, node) : NULL));
    set(g, json, "weightsKey", string_of(node ? weights_key_of(g, node) : NULL));
    set(g, json, "op", string_of(node ? node_caption(g->ctx, node) : NULL));
    set(g, json, "type", string_of(node ? type_caption(g->ctx, node->type) : NULL));
    set(g, json, "rules", string_of(node ? rules_text(g->ctx, node) : NULL));
}

static void add_schedule(Gatherer *g) {
    const Compiled *compiled = g->report->compiled;
    vec_each(layer, &compiled->layers) add_layer(g, layer);
    vec_each(moment, &compiled->moments) {
        const Node *node = moment->layer < 0 ? moment->node : NULL;
        append(g, g->data, "moments",
               json_pack("{s:i, s:o, s:o}", "layer", moment->layer, "name",
                         string_of(node ? node_text(g->ctx, node) : NULL), "place", place_of_node(g, node)));
    }
    vec_each(part, &compiled->statistics.parts) {
        append(g, g->data, "parts",
               json_pack("{s:o, s:o, s:I, s:I}", "name", string_of(part->name), "description",
                         string_of(part->description), "bytes", (json_int_t)part->bytes, "used",
                         (json_int_t)part->used_bytes));
    }
    vec_each(buffer, &compiled->buffers) {
        append(g, g->data, "buffers",
               json_pack(
                   "{s:o, s:o, s:o, s:I, s:I, s:i, s:i, s:o}", "name", string_of(buffer->name), "weightsKey",
                   string_of(buffer->node && buffer->node->kind == NODE_CALL ? weights_key_of(g, buffer->node) : NULL),
                   "memory", string_of(buffer->memory), "offset", (json_int_t)buffer->offset, "bytes",
                   (json_int_t)buffer->bytes, "first", buffer->first_moment, "last", buffer->last_moment, "place",
                   place_of(g, buffer->node ? buffer->node->span : NO_SPAN)));
    }
    vec_each(activity, &compiled->statistics.timeline) {
        append(g, g->data, "timeline",
               json_pack("[o, i, I, I]", string_of(activity->engine), activity->layer, (json_int_t)activity->start,
                         (json_int_t)activity->end));
    }
}

static void add_rules(Gatherer *g) {
    const Statistics *statistics = &g->report->compiled->statistics;
    vec_each(advice, &statistics->advice) {
        append(g, g->data, "advice",
               json_pack("{s:o, s:o}", "flags", string_of(advice->flags), "text",
                         string_of(advice_text(g->ctx->arena, statistics, advice))));
    }
    vec_each(effect, &statistics->rule_effects) {
        append(g, g->data, "effects",
               json_pack("{s:o, s:o, s:o}", "name",
                         string_of(effect->name ? effect->name : "The optional rules together"), "text",
                         string_of(effect_text(g->ctx->arena, statistics, effect)), "place",
                         place_of(g, effect->span)));
    }
    Map rules = {0};
    vec_each(firing, &g->report->log->firings) {
        const Class *definition = firing->rule->definition;
        json_t *rule = map_get(&rules, definition);
        if (!rule) {
            rule = json_pack("{s:o, s:s, s:o, s:[]}", "name", string_of(definition->name), "phase",
                             phase_name(firing->rule->phase), "place", place_of(g, definition->span), "firings");
            append(g, g->data, "rules", rule);
            map_put(g->ctx->arena, &rules, definition, rule);
        }
        append(g, rule, "firings",
               json_pack("{s:o, s:o}", "replaced", string_of(firing->replaced), "place", place_of(g, firing->span)));
    }
}

// The page

static void release_json(void *json) {
    json_decref(json);
}

// Without any `<`, nothing in the data can end the element that holds it.
static const char *script_safe(Context *ctx, const json_t *data) {
    size_t size = json_dumpb(data, NULL, 0, JSON_COMPACT);
    char *json = NEW_ARRAY(ctx->arena, char, size + 1);
    if (!size || json_dumpb(data, json, size, JSON_COMPACT) != size) context_out_of_memory(ctx);
    Text safe = {ctx->arena};
    for (char *piece; (piece = strsep(&json, "<"));) text_printf(&safe, "%s%s", piece, json ? "\\u003c" : "");
    return text_string(&safe);
}

void report_html(Context *ctx, const Report *report, Text *out) {
    const Statistics *statistics = &report->compiled->statistics;
    Gatherer g = {ctx, report};
    g.data =
        json_pack("{s:o, s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:f, s:{}, s:[], s:[], s:[], s:[], s:[], s:[]}", "title",
                  string_of(report->title), "target", string_of(statistics->target), "cycles",
                  (json_int_t)statistics->cycles, "macs", (json_int_t)statistics->macs, "sram",
                  (json_int_t)statistics->sram_bytes, "constants", (json_int_t)statistics->flash_bytes, "commands",
                  (json_int_t)statistics->command_bytes, "peakMacs", (json_int_t)statistics->peak_macs_per_cycle,
                  "clock", statistics->clock_hz, "sources", "steps", "cpu", "layers", "buffers", "timeline", "rules");
    if (!g.data) context_out_of_memory(ctx);
    context_own(ctx, g.data, release_json);
    static const char *const LISTS[] = {"moments", "parts", "advice", "effects"};
    for (size_t i = 0; i < COUNT_OF(LISTS); i++) set(&g, g.data, LISTS[i], json_array());
    set(&g, g.data, "cpuWorks", json_boolean(cpu_does_real_work(statistics)));
    add_graph(&g);
    add_schedule(&g);
    add_rules(&g);
    const Substitution values[] = {
        {"data", script_safe(ctx, g.data)},
        {"style", embedded_text("driver/report/report.css")},
        {"widgets", embedded_text("driver/report/widgets.js")},
        {"script", embedded_text("driver/report/report.js")},
        {0},
    };
    template_fill(out, "driver/report/report.html.template", values);
}
