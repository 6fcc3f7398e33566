// Puts a compiled model's figures at the ends of the lines that they belong to. A layer counts on the line of its
// operator, and also on the line of the entry function that called the helper in which that operator stands.
#include <stdlib.h>
#include <strings.h>

#include "driver/effect_text.h"
#include "driver/lsp/index.h"
#include "driver/lsp/tasks.h"
#include "sema/ir/provenance.h"

// What is shown at the end of one line.
typedef struct LineFigures {
    uint32_t end;
    int layers;
    int64_t cycles;
    const char *details; // These are of its last layer.
    Text peaks;
} LineFigures;

typedef struct Annotator {
    Document *document;
    const CallSites *sites;
    Map by_end;
    VEC(LineFigures *) lines;
} Annotator;

// Maps each node to the `Span` of the first name that it is bound to within `body`.
static Map find_bindings(Document *document, Span body) {
    Map bindings = {0};
    vec_each(reference, &document->references) {
        bool binds_here =
            reference->span.start == reference->definition.start && span_contains(body, reference->span.start);
        if (binds_here && reference->value.kind == VALUE_NODE && !map_get(&bindings, reference->value.node))
            map_put(document->ctx->arena, &bindings, reference->value.node, &reference->span);
    }
    return bindings;
}

// A node does not know which call made it. But nodes are in the order in which they were made, so a helper's nodes
// belong to the next statement of the entry function that binds or makes a node.
CallSites tag_call_sites(Document *document, Function *entry) {
    Context *ctx = document->ctx;
    CallSites sites = {0};
    if (span_source(ctx, entry->span) != document->source) return sites;
    Span body = table_at(index_source(document, document->source), entry->span.start)->span;
    Map bindings = find_bindings(document, body);
    Nodes tagged = {0};
    Span statement = {.start = body.end - 1, .end = body.end};
    for (Node *node = entry->body->last->previous; node; node = node->previous) {
        const Span *binding = map_get(&bindings, node);
        if (span_contains(body, node->span.start)) {
            statement = node->span;
            continue;
        }
        if (binding) statement = *binding;
        vec_push(ctx->arena, &tagged, node);
        vec_push(ctx->arena, &sites.by_offset, (CallSite){.own = node->span, .statement = statement});
    }
    const char *blanks = format(ctx->arena, "%*s", tagged.count, "");
    sites.tags = source_add(ctx, "<helpers>", (Bytes){.data = (const uint8_t *)blanks, .size = (size_t)tagged.count});
    for (int i = 0; sites.tags && i < tagged.count; i++)
        tagged.items[i]->span =
            (Span){.start = sites.tags->base + (uint32_t)i, .end = sites.tags->base + (uint32_t)i + 1};
    return sites;
}

// Gives NULL for a place outside the document.
static LineFigures *line_at(Annotator *annotator, Span span) {
    Context *ctx = annotator->document->ctx;
    const Source *source = annotator->document->source;
    if (span_source(ctx, span) != source) return NULL;
    uint32_t end = span.start + (uint32_t)strcspn(source_at(source, span.start), "\r\n");
    LineFigures *line = map_get(&annotator->by_end, source_at(source, end));
    if (line) return line;
    line = NEW(ctx->arena, LineFigures);
    *line = (LineFigures){.end = end, .peaks = {.arena = ctx->arena}};
    map_put(ctx->arena, &annotator->by_end, source_at(source, end), line);
    vec_push(ctx->arena, &annotator->lines, line);
    return line;
}

// The line of a compiled node's operator, and that of the statement which called for it. Either may be NULL.
typedef struct NodeLines {
    LineFigures *own, *caller;
} NodeLines;

static NodeLines lines_of(Annotator *annotator, const Node *node) {
    SourceOperators sources = node_sources(annotator->document->ctx, node);
    if (sources.count) node = principal_source(&sources)->node;
    const Source *tags = annotator->sites->tags;
    if (!tags || span_source(annotator->document->ctx, node->span) != tags)
        return (NodeLines){.own = line_at(annotator, node->span)};
    CallSite site = annotator->sites->by_offset.items[node->span.start - tags->base];
    return (NodeLines){.own = line_at(annotator, site.own), .caller = line_at(annotator, site.statement)};
}

static void count_layer(Arena *arena, LineFigures *line, const Layer *layer) {
    if (!line) return;
    line->layers++;
    line->cycles += layer->cycles;
    line->details = format(arena, "Modelled cycles. Bound by %s; %s.", layer->bound ? layer->bound : "nothing",
                           layer->schedule ? layer->schedule : "no schedule");
}

static int compare_offsets(const void *a, const void *b) {
    int64_t first = ((const PlacedBuffer *)a)->offset, second = ((const PlacedBuffer *)b)->offset;
    return (first > second) - (first < second);
}

// Counts the bytes of a memory that are in use at a moment. Buffers that share bytes count them once.
static int64_t bytes_in_use(const PlacedBuffer *by_offset, int count, const char *memory, int moment) {
    int64_t bytes = 0, reached = 0;
    for (const PlacedBuffer *buffer = by_offset; buffer < by_offset + count; buffer++) {
        if (moment < buffer->first_moment || moment > buffer->last_moment || !str_equal(buffer->memory, memory))
            continue;
        int64_t start = MAX(buffer->offset, reached);
        reached = MAX(start, buffer->offset + buffer->bytes);
        bytes += reached - start;
    }
    return bytes;
}

static const Node *node_at_moment(const Compiled *compiled, int moment) {
    Moment now = compiled->moments.count ? compiled->moments.items[moment] : (Moment){.layer = moment};
    return now.layer >= 0 ? compiled->layers.items[now.layer].node : now.node;
}

static void mark_peak(Annotator *annotator, const Compiled *compiled, const PlacedBuffer *by_offset,
                      const char *memory) {
    const Node *fullest = NULL;
    int64_t most = 0;
    for (int moment = 0; moment < (compiled->moments.count ? compiled->moments.count : compiled->layers.count);
         moment++) {
        const Node *node = node_at_moment(compiled, moment);
        int64_t bytes = node ? bytes_in_use(by_offset, compiled->buffers.count, memory, moment) : 0;
        if (bytes <= most) continue;
        most = bytes;
        fullest = node;
    }
    NodeLines lines = fullest ? lines_of(annotator, fullest) : (NodeLines){0};
    LineFigures *line = lines.caller ? lines.caller : lines.own;
    if (!line) return;
    const char *name = strcasecmp(memory, "sram") == 0 ? "SRAM" : strcasecmp(memory, "dram") == 0 ? "DRAM" : memory;
    text_printf(&line->peaks, "%s%s peak: %s bytes", line->peaks.length ? ", " : "", name,
                grouped(annotator->document->ctx->arena, most));
}

static void mark_peaks(Annotator *annotator, const Compiled *compiled) {
    Context *ctx = annotator->document->ctx;
    if (compiled->buffers.count == 0) return;
    PlacedBuffer *by_offset = COPY_ARRAY(ctx->arena, PlacedBuffer, compiled->buffers.items, compiled->buffers.count);
    qsort(by_offset, (size_t)compiled->buffers.count, sizeof *by_offset, compare_offsets);
    Names memories = {0};
    vec_each(buffer, &compiled->buffers) {
        Name memory = intern(ctx, buffer->memory);
        if (names_contain(&memories, memory)) continue;
        vec_push(ctx->arena, &memories, memory);
        mark_peak(annotator, compiled, by_offset, memory);
    }
}

static json_t *hint_json(Document *document, LineFigures *line, int64_t all_cycles) {
    Text label = {.arena = document->ctx->arena};
    if (line->layers)
        text_printf(&label, "%s cycles (%.0f%%)", grouped(label.arena, line->cycles),
                    100.0 * (double)line->cycles / (double)MAX(all_cycles, 1));
    if (line->layers > 1) text_printf(&label, " in %d layers", line->layers);
    if (line->peaks.length) text_printf(&label, "%s%s", line->layers ? ", " : "", text_string(&line->peaks));
    return json_pack("{so so so* sb}", "position", position_json(document, line->end), "label",
                     json_text(text_string(&label)), "tooltip", line->layers == 1 ? json_text(line->details) : NULL,
                     "paddingLeft", true);
}

void add_layer_hints(Findings *findings, const Compiled *compiled, const CallSites *sites) {
    Document *document = findings->document;
    Annotator annotator = {.document = document, .sites = sites};
    vec_each(layer, &compiled->layers) {
        NodeLines lines = layer->node ? lines_of(&annotator, layer->node) : (NodeLines){0};
        count_layer(document->ctx->arena, lines.own, layer);
        count_layer(document->ctx->arena, lines.caller, layer);
    }
    mark_peaks(&annotator, compiled);
    vec_each(line, &annotator.lines)
        if ((*line)->layers || (*line)->peaks.length)
            json_array_append_new(findings->hints, hint_json(document, *line, compiled->statistics.cycles));
}
