// The figures of a compiled model, for programs.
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
    json_t *advice = json_array();
    vec_each(item, &statistics->advice)
        json_array_append_new(advice, json_pack("{ss sI sI}", "flags", item->flags, "cycles", (json_int_t)item->cycles,
                                                "sram_bytes", (json_int_t)item->sram_bytes));
    json_object_set_new(all, "advice", advice);
    vec_each(figure, &statistics->figures) {
        bool is_whole = figure->value == trunc(figure->value) && fabs(figure->value) < 0x1p53;
        json_object_set_new(all, figure->name,
                            is_whole ? json_integer((json_int_t)figure->value) : json_real(figure->value));
    }
    return json_finish(ctx, all);
}
