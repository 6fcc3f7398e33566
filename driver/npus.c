// The C API. Each entry does its work inside `context_guard`.
#include "driver/npus.h"

#include "driver/model.h"

// The arguments and the result of one call.
typedef struct ApiCall {
    Npus *npus;
    NpusModel *model;
    const char *name, *text;
    const NpusTensor *inputs;
    int number;
    void *result;
} ApiCall;

typedef bool Work(Context *ctx, void *request);

static bool serve(Work *work, ApiCall *request) {
    if (request->model) request->npus = request->model->npus;
    return request->npus && context_guard(request->npus->ctx, work, request);
}

const char *npus_version(void) {
    return NPUS_VERSION;
}

static bool create(Context *ctx, void *result) {
    *(Npus **)result = COPY_ARRAY(ctx->arena, Npus, (&(Npus){ctx, {ctx}}), 1);
    return true;
}

Npus *npus_create(void) {
    Context *ctx = context_create();
    Npus *npus = NULL;
    if (ctx && !context_guard(ctx, create, &npus)) context_destroy(ctx);
    return npus;
}

void npus_destroy(Npus *npus) {
    if (npus) context_destroy(npus->ctx);
}

static bool set(Context *ctx, void *data) {
    ApiCall *request = data;
    const Option *option = option_find(request->name);
    if (!option) error_in(ctx, NULL, "there is no option `%s`", request->name);
    return option && option_set(ctx, &request->npus->options, option, request->text);
}

bool npus_set(Npus *npus, const char *option, const char *value) {
    return serve(set, &(ApiCall){npus, .name = option, .text = value});
}

static bool load(Context *ctx, void *data) {
    (void)ctx;
    ApiCall *request = data;
    request->result = model_load(request->npus, request->name);
    return request->result;
}

NpusModel *npus_load(Npus *npus, const char *path) {
    ApiCall request = {npus, .name = path};
    return serve(load, &request) ? request.result : NULL;
}

static bool rewrite(Context *ctx, void *request) {
    (void)ctx;
    return model_rewrite(((ApiCall *)request)->model);
}

bool npus_rewrite(NpusModel *model) {
    return serve(rewrite, &(ApiCall){.model = model});
}

static bool compile(Context *ctx, void *data) {
    ApiCall *request = data;
    request->result = model_compile(request->model, &(Module *){NULL});
    return request->result &&
           (!request->npus->options.verify || model_verify(request->result, &(Text){.arena = ctx->arena}));
}

NpusModel *npus_compile(NpusModel *model) {
    ApiCall request = {.model = model};
    return serve(compile, &request) ? request.result : NULL;
}

static bool save(Context *ctx, void *data) {
    ApiCall *request = data;
    OutputFiles files = {0};
    return model_files(request->model, request->name, &files) && files_write(ctx, files.items, files.count);
}

bool npus_save(NpusModel *model, const char *path) {
    return serve(save, &(ApiCall){.model = model, .name = path});
}

static bool write_text(Context *ctx, void *data) {
    ApiCall *request = data;
    Text text = {.arena = ctx->arena};
    bool succeeded = model_text(request->model, &text);
    request->text = text_string(&text);
    return succeeded;
}

const char *npus_text(NpusModel *model) {
    ApiCall request = {.model = model};
    return serve(write_text, &request) ? request.text : NULL;
}

static bool measure(Context *ctx, void *data) {
    ApiCall *request = data;
    Statistics statistics;
    return model_statistics(request->model, &statistics) && (request->text = statistics_json(ctx, &statistics));
}

const char *npus_statistics(NpusModel *model) {
    ApiCall request = {.model = model};
    return serve(measure, &request) ? request.text : NULL;
}

static NpusTensor describe_tensor(DType dtype, const Shape *shape, const void *data) {
    double scale = dtype.quant ? dtype_scale(dtype, 0) : 0;
    return (NpusTensor){scalar_name(dtype.storage), shape->rank, shape->dims, data, scale, dtype_zero_point(dtype, 0)};
}

static bool describe_input(Context *ctx, void *data) {
    ApiCall *request = data;
    Types types;
    if (!model_input_types(request->model, &types) || request->number < 0 || request->number >= types.count)
        return false;
    const Type *type = types.items[request->number];
    Shape *shape = NEW(ctx->arena, Shape);
    for (; shape->rank < type->rank; shape->rank++)
        shape->dims[shape->rank] =
            type->dims && dim_is_static(type->dims[shape->rank]) ? type->dims[shape->rank].value : -1;
    *(NpusTensor *)request->result = describe_tensor(type->dtype, shape, NULL);
    return true;
}

bool npus_input(NpusModel *model, int index, NpusTensor *input) {
    return serve(describe_input, &(ApiCall){.model = model, .number = index, .result = input});
}

static const Tensor *read_tensor(Context *ctx, Arena *arena, const NpusTensor *given, int index) {
    Tensor tensor = {
        PLAIN(given->dtype ? scalar_named(given->dtype) : SCALAR_UNKNOWN), {given->rank}, (void *)given->data};
    bool has_rank = given->rank >= 0 && given->rank <= MAX_RANK && (given->shape || given->rank == 0);
    for (int axis = 0; has_rank && axis < given->rank; axis++) tensor.shape.dims[axis] = given->shape[axis];
    if (has_rank && tensor.dtype.storage && tensor.data && shape_fits(&tensor.shape, tensor.dtype.storage))
        return COPY_ARRAY(arena, Tensor, &tensor, 1);
    error_in(ctx, NULL, "input %d needs an element type, a shape within the limits, and data", index + 1);
    return NULL;
}

static bool run(Context *ctx, void *data) {
    ApiCall *request = data;
    Arena *scratch = arena_create(ctx);
    Tensors inputs = {0};
    bool succeeded = true;
    for (int i = 0; succeeded && i < request->number; i++) {
        vec_push(scratch, &inputs, read_tensor(ctx, scratch, &request->inputs[i], i));
        succeeded = vec_last(&inputs);
    }
    succeeded = succeeded && model_run(request->model, &inputs, NULL, &(Tensors){0});
    arena_destroy(scratch);
    return succeeded;
}

bool npus_run(NpusModel *model, const NpusTensor *inputs, int input_count) {
    return serve(run, &(ApiCall){.model = model, .inputs = inputs, .number = input_count});
}

bool npus_output(NpusModel *model, int index, NpusTensor *output) {
    Tensors outputs = model && !model->npus->ctx->out_of_memory ? model_last_outputs(model) : (Tensors){0};
    if (index < 0 || index >= outputs.count) return false;
    *output = describe_tensor(outputs.items[index]->dtype, &outputs.items[index]->shape, outputs.items[index]->data);
    return true;
}

static bool describe_diagnostic(Context *ctx, void *data) {
    ApiCall *request = data;
    if (request->number < 0 || request->number >= ctx->diagnostics.count) return false;
    const Diagnostic *diagnostic = ctx->diagnostics.items[request->number];
    Location place = diagnostic->span.start ? locate(ctx, diagnostic->span.start) : (Location){0};
    Text text = {.arena = ctx->arena};
    diagnostic_render(ctx, diagnostic, false, &text);
    *(NpusDiagnostic *)request->result = (NpusDiagnostic){severity_name(diagnostic->severity),
                                                          diagnostic->message,
                                                          place.source ? place.source->path : diagnostic->path,
                                                          place.line,
                                                          place.column,
                                                          text_string(&text)};
    return true;
}

bool npus_diagnostic(Npus *npus, int index, NpusDiagnostic *diagnostic) {
    if (serve(describe_diagnostic, &(ApiCall){npus, .number = index, .result = diagnostic})) return true;
    if (index != 0 || (npus && !npus->ctx->out_of_memory)) return false;
    *diagnostic = (NpusDiagnostic){"error", "out of memory", .text = "error: out of memory\n"};
    return true;
}
