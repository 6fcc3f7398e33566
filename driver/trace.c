// Writes each activity as a complete event, whose times the format wants in microseconds.
#include "driver/trace.h"

#include "sema/ir/provenance.h"
#include "support/json.h"

enum { PROCESS_ID = 1 };

static json_t *naming_event(const char *kind, int thread, const char *name) {
    return json_pack("{ss ss si si s{so}}", "ph", "M", "name", kind, "pid", PROCESS_ID, "tid", thread, "args", "name",
                     json_text(name));
}

static const char *layer_name(Context *ctx, const Layer *layer, const char *otherwise) {
    if (!layer || !layer->node) return otherwise;
    SourceOperators sources = node_sources(ctx, layer->node);
    const char *name = sources_name(ctx, &sources);
    return name ? name : node_text(ctx, layer->node);
}

const char *trace_json(Context *ctx, const Statistics *statistics, const Layer *layers) {
    json_t *events = json_array();
    json_array_append_new(events,
                          naming_event("process_name", 0, format(ctx->arena, "%s (modelled)", statistics->target)));
    double microseconds = 1e6 / statistics->clock_hz;
    VEC(const char *) engines = {0};
    VEC(int64_t) busy_until = {0}; // For each engine, this is where its last event ended.
    vec_each(activity, &statistics->timeline) {
        int engine = 0;
        while (engine < engines.count && !str_equal(engines.items[engine], activity->engine)) engine++;
        if (engine == engines.count) {
            vec_push(ctx->arena, &engines, activity->engine);
            vec_push(ctx->arena, &busy_until, 0);
            json_array_append_new(events, naming_event("thread_name", engine + 1, activity->engine));
        }
        // A kernel may start while the one before drains, but the events of a thread must not overlap.
        int64_t start = MAX(activity->start, busy_until.items[engine]), end = MAX(activity->end, start);
        busy_until.items[engine] = end;
        const Layer *layer = layers && activity->layer >= 0 ? &layers[activity->layer] : NULL;
        json_t *details = json_pack("{sI sI}", "start_cycle", (json_int_t)activity->start, "cycles",
                                    (json_int_t)(activity->end - activity->start));
        if (layer)
            json_object_update_new(details, json_pack("{so so}", "bound", json_text(layer->bound), "schedule",
                                                      json_text(layer->schedule)));
        json_array_append_new(events, json_pack("{ss so si si sf sf so}", "ph", "X", "name",
                                                json_text(layer_name(ctx, layer, activity->engine)), "pid", PROCESS_ID,
                                                "tid", engine + 1, "ts", (double)start * microseconds, "dur",
                                                (double)(end - start) * microseconds, "args", details));
    }
    return json_finish(ctx, json_pack("{ss so}", "displayTimeUnit", "ns", "traceEvents", events));
}
