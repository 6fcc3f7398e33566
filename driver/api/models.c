// The entries of the C API that load, change, describe and save a model.
#include "driver/api/host.h"
#include "driver/report/quantise_report.h"
#include "driver/report/report.h"
#include "driver/trace.h"

// Loading

static NpusModel *load_with(Npus *npus, ApiWork *work, ApiCall call) {
    call_in_new_session(npus, work, &call);
    return call.made;
}

static bool load(ApiCall *call) {
    return (call->made = model_load(call->session, call->name));
}

NpusModel *npus_load(Npus *npus, const char *path) {
    return load_with(npus, load, (ApiCall){.name = path});
}

static bool load_bytes(ApiCall *call) {
    enum { ALIGNMENT = 16 };
    uint8_t *copy = arena_alloc(call->ctx->arena, call->size / ALIGNMENT + 1, ALIGNMENT);
    if (call->size) memcpy(copy, call->in, call->size);
    return (call->made = model_from_bytes(call->session, call->name, (Bytes){.data = copy, .size = call->size}));
}

NpusModel *npus_load_bytes(Npus *npus, const char *name, const void *data, size_t size) {
    return load_with(npus, load_bytes, (ApiCall){.name = name, .in = data, .size = size});
}

static bool import(ApiCall *call) {
    return (call->made = model_import(call->session, call->name));
}

NpusModel *npus_import(Npus *npus, const char *path) {
    return load_with(npus, import, (ApiCall){.name = path});
}

// Changing

static NpusModel *make_from(NpusModel *model, ApiWork *work) {
    ApiCall call = {0};
    call_on_model(model, work, &call);
    return call.made;
}

static bool rewrite(ApiCall *call) {
    return model_rewrite(call->model);
}

bool npus_rewrite(NpusModel *model) {
    return call_on_model(model, rewrite, &(ApiCall){0});
}

static bool quantise(ApiCall *call) {
    return (call->made = model_quantise(call->model));
}

NpusModel *npus_quantize(NpusModel *model) {
    return make_from(model, quantise);
}

static bool compile(ApiCall *call) {
    return (call->made = model_compile(call->model));
}

NpusModel *npus_compile(NpusModel *model) {
    return make_from(model, compile);
}

static bool lower(ApiCall *call) {
    return (call->made = model_lower(call->model));
}

NpusModel *npus_lower(NpusModel *model) {
    return make_from(model, lower);
}

static bool sweep(ApiCall *call) {
    Sweep points = {0};
    if (!model_sweep(call->model, &points)) return false;
    NpusTrade *trades = NEW_ARRAY(call->ctx->arena, NpusTrade, points.count);
    for (int i = 0; i < points.count; i++)
        trades[i] = (NpusTrade){.sram_bytes = points.items[i].sram_bytes, .cycles = points.items[i].cycles};
    call->out = trades;
    call->number = points.count;
    return true;
}

const NpusTrade *npus_sweep(NpusModel *model, int *count) {
    ApiCall call = {0};
    bool succeeded = call_on_model(model, sweep, &call);
    *count = succeeded ? call.number : 0;
    return succeeded ? call.out : NULL;
}

// Describing

static bool write_text(ApiCall *call) {
    return model_text(call->model, (NpusTextStyle)call->number, &call->text);
}

const char *npus_text_as(NpusModel *model, NpusTextStyle style) {
    return text_of_model(model, write_text, style);
}

const char *npus_text(NpusModel *model) {
    return npus_text_as(model, model && model->backend ? NPUS_TEXT_COMMANDS : NPUS_TEXT_SOURCE);
}

const char *npus_summary(NpusModel *model) {
    if (!model) return NULL;
    return model->summary ? model->summary : "";
}

static bool write_statistics(ApiCall *call) {
    Statistics statistics;
    if (!model_statistics(call->model, &statistics)) return false;
    text_append(&call->text, statistics_json(call->ctx, &statistics));
    return true;
}

const char *npus_statistics(NpusModel *model) {
    return text_of_model(model, write_statistics, 0);
}

static bool write_trace(ApiCall *call) {
    Statistics statistics;
    if (!model_statistics(call->model, &statistics)) return false;
    const Compilation *compilation = call->model->compilation;
    text_append(&call->text,
                trace_json(call->ctx, &statistics, compilation ? compilation->compiled.layers.items : NULL));
    return true;
}

const char *npus_trace(NpusModel *model) {
    return text_of_model(model, write_trace, 0);
}

static bool write_report(ApiCall *call) {
    const Compilation *compilation = call->model->compilation;
    if (call->model->quantisation) {
        quantise_report_html(call->ctx, call->model->path, call->model->quantisation, &call->text);
        return true;
    }
    if (!compilation) {
        error_in(call->ctx, call->model->path, "a report needs a model that has just been compiled or quantised");
        return false;
    }
    const char *remark = model_is_made_up(call->model) ? " (estimates, from random weights)" : "";
    Report report = {.title = format(call->ctx->arena, "%s%s", path_basename(call->model->path), remark),
                     .function = compilation->lowered,
                     .compiled = &compilation->compiled,
                     .log = &compilation->log};
    report_html(call->ctx, &report, &call->text);
    return true;
}

const char *npus_report(NpusModel *model) {
    return text_of_model(model, write_report, 0);
}

// Saving

static bool save(ApiCall *call) {
    return model_files(call->model, call->name, &call->files);
}

bool npus_save(NpusModel *model, const char *path) {
    return call_on_model(model, save, &(ApiCall){.name = path});
}

static bool export(ApiCall *call) {
    return model_export(call->model, call->name, &call->files);
}

bool npus_export(NpusModel *model, const char *path) {
    return call_on_model(model, export, &(ApiCall){.name = path});
}
