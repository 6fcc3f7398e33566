// The model as a whole: its opset, and its inputs and outputs.
#include "formats/onnx/import.h"

#include "formats/onnx/importer.h"

// That of ONNX 1.24, whose tests the importer passes.
enum { NEWEST_OPSET = 29 };

static bool check_model(const OnnxFile *file, int64_t opset) {
    Context *ctx = file->ctx;
    if (file->model->n_opsets == 0)
        return !error_in(ctx, file->path, "this ONNX model names no opset, so it may be cut short");
    if (file->model->graph->n_sparse_initializers > 0)
        return !error_in(ctx, file->path, "this model has sparse initializers, which npus does not read");
    if (opset > NEWEST_OPSET)
        warning_at(ctx, NO_SPAN, "this model has opset %lld, and is read as if it had %d, the newest that npus knows",
                   (long long)opset, NEWEST_OPSET)
            ->path = file->path;
    return true;
}

static bool has_operator(const OnnxGraph *graph, const char *prefix) {
    for (size_t i = 0; i < graph->n_nodes; i++)
        if (str_starts_with(graph->nodes[i]->op_type, prefix)) return true;
    return false;
}

static bool has_quantised_layers(const OnnxGraph *graph) {
    return has_operator(graph, "QLinear") || has_operator(graph, "QGemm") ||
           (has_operator(graph, "QuantizeLinear") && has_operator(graph, "DequantizeLinear"));
}

typedef VEC(const OnnxPort *) OnnxPorts;

// Old files list their initializers among the inputs too.
static OnnxPorts true_inputs(Context *ctx, const OnnxGraph *graph) {
    Map initializers = {0};
    for (size_t i = 0; i < graph->n_initializers; i++)
        map_put(ctx->arena, &initializers, intern(ctx, graph->initializers[i]->name), graph->initializers[i]);
    OnnxPorts inputs = {0};
    for (size_t i = 0; i < graph->n_inputs; i++)
        if (!map_get(&initializers, intern(ctx, graph->inputs[i]->name)))
            vec_push(ctx->arena, &inputs, graph->inputs[i]);
    return inputs;
}

static Name input_name(Context *ctx, const OnnxPort *input) {
    Name name = identifier_from(ctx, input->name);
    return name ? name : intern(ctx, "x");
}

// NULL unless the input is a tensor of a known rank, within the limit.
static const Onnx__Shape *declared_shape(const OnnxPort *input) {
    const Onnx__Shape *shape = input->type && input->type->tensor ? input->type->tensor->shape : NULL;
    return shape && shape->n_dims <= MAX_RANK ? shape : NULL;
}

// The name by which `--dim` knows an axis, or NULL if its length is fixed. If the file has none, it is `x_2` for axis 2
// of the input `x`.
static Name symbol_of(Context *ctx, const OnnxPort *input, size_t axis) {
    const Onnx__Dimension *dim = declared_shape(input)->dims[axis];
    if (dim->value_case == ONNX__DIMENSION__VALUE_LENGTH && dim->length >= 0) return NULL;
    bool has_symbol = dim->value_case == ONNX__DIMENSION__VALUE_SYMBOL;
    if (has_symbol && *dim->symbol && !str_equal(dim->symbol, "?")) return intern(ctx, dim->symbol);
    return intern(ctx, format(ctx->arena, "%s_%zu", input_name(ctx, input), axis));
}

// Whether the name is one that exporters give to a batch, or make up.
static bool may_be_batch(Name symbol) {
    return strcasestr(symbol, "batch") || strlen(symbol) == 1 || strpbrk(symbol, "0123456789") ||
           str_equal(symbol, "None");
}

// Gives a length to the symbolic dimensions: what the user has asked for, or 1 for a batch. That is the first axis of
// an input, or an axis that is called so.
static bool choose_lengths(const OnnxImport *import, const OnnxPorts *inputs, const DimBindings *asked, Map *lengths) {
    static const Dim one = {.value = 1};
    Context *ctx = import->ctx;
    Map symbols = {0};
    vec_each(binding, asked) map_put(ctx->arena, lengths, binding->variable, &binding->value);
    vec_each(input, inputs)
        for (size_t axis = 0; declared_shape(*input) && axis < declared_shape(*input)->n_dims; axis++) {
            Name symbol = symbol_of(ctx, *input, axis);
            if (!symbol) continue;
            map_put(ctx->arena, &symbols, symbol, symbol);
            if (map_get(lengths, symbol) || (axis > 0 && !strcasestr(symbol, "batch"))) continue;
            map_put(ctx->arena, lengths, symbol, &one);
            if (may_be_batch(symbol)) continue;
            const char *shown = onnx_shown(ctx, symbol);
            warning_at(ctx, NO_SPAN, "the dimension `%s` is taken for a batch, and given the length 1", shown)->path =
                import->file->path;
            add_help(ctx, "choose its length with `--dim %s=...`", shown);
        }
    vec_each(binding, asked)
        if (!map_get(&symbols, binding->variable))
            return !error_in(ctx, import->file->path, "the inputs have no dimension `%s`", binding->variable);
    return true;
}

static bool input_shape(Builder *builder, const OnnxPort *input, const Map *lengths, Shape *shape) {
    Context *ctx = builder->ctx;
    const Onnx__Shape *declared = declared_shape(input);
    Text options = {.arena = ctx->arena};
    shape->rank = (int)declared->n_dims;
    for (size_t axis = 0; axis < declared->n_dims; axis++) {
        Name symbol = symbol_of(ctx, input, axis);
        const Dim *length = symbol ? map_get(lengths, symbol) : NULL;
        if (symbol && !length)
            text_printf(&options, "%s--dim %s=...", options.length ? " " : "", onnx_shown(ctx, symbol));
        shape->dims[axis] = length ? length->value : symbol ? 0 : declared->dims[axis]->length;
    }
    if (options.length == 0) return true;
    import_error(builder, "it has no fixed size");
    add_help(ctx, "give its lengths with `%s`", text_string(&options));
    return false;
}

static Node *build_input(OnnxImport *import, const OnnxPort *input, const Map *lengths) {
    Context *ctx = import->ctx;
    Builder *builder = &import->graph->builder;
    if (!declared_shape(input))
        return import_error(builder, "it is not a tensor with a shape of up to %d axes", MAX_RANK);
    Scalar storage = onnx_scalar(ctx, input->type->tensor->element_type);
    Shape shape;
    if (storage == SCALAR_UNKNOWN || !input_shape(builder, input, lengths, &shape)) return NULL;
    if (!shape_fits(&shape, storage))
        return import_error(builder, "its shape %s is larger than 2 GiB", shape_text(ctx->arena, &shape));
    Node *param = import_add_input(import->graph, input_name(ctx, input), PLAIN(storage), &shape);
    return shape_count(&shape) ? param : build_constant(builder, tensor_new(ctx->arena, PLAIN(storage), &shape));
}

static bool add_inputs(OnnxImport *import, OnnxScope *scope, const DimBindings *asked) {
    Context *ctx = import->ctx;
    OnnxPorts inputs = true_inputs(ctx, import->file->model->graph);
    Map lengths = {0};
    bool succeeded = choose_lengths(import, &inputs, asked, &lengths);
    vec_each(input, &inputs) {
        int mark = diagnostics_mark(ctx);
        Node *node = build_input(import, *input, &lengths);
        *define_value(ctx, scope, (*input)->name) = (OnnxValue){.node = node, .has_failed = !node};
        if (!node)
            succeeded = import_blame(import->graph, mark,
                                     format(ctx->arena, "the input `%s`", onnx_shown(ctx, (*input)->name)));
    }
    return succeeded;
}

// An output has the name that the file gives it, where that is one.
static Node *build_output(OnnxImport *import, const OnnxScope *scope, const OnnxPort *output) {
    Builder *builder = &import->graph->builder;
    const OnnxValue *value = read_value(import, scope, output->name);
    if (value && value->node->type->kind == TYPE_TUPLE) return import_error(builder, "it is a sequence");
    Node *node = value ? in_file_type(builder, value, true) : NULL;
    Name name = identifier_from(import->ctx, output->name);
    if (node && node->kind == NODE_CALL && name) node->name = name;
    return named(import->ctx, node, "y");
}

static Module *finish_model(OnnxImport *import, const OnnxScope *scope) {
    Context *ctx = import->ctx;
    const OnnxGraph *graph = import->file->model->graph;
    Nodes outputs = {0};
    int mark = diagnostics_mark(ctx);
    for (size_t i = 0; i < graph->n_outputs; i++) {
        vec_push(ctx->arena, &outputs, build_output(import, scope, graph->outputs[i]));
        if (vec_last(&outputs)) continue;
        import_blame(import->graph, mark,
                     format(ctx->arena, "the output `%s`", onnx_shown(ctx, graph->outputs[i]->name)));
        return NULL;
    }
    Module *module = import_finish(import->graph, &outputs, NULL);
    if (!module) import_blame(import->graph, mark, "the model's outputs");
    return module;
}

Module *import_onnx(Context *ctx, const ImportRequest *request) {
    OnnxFile *file = onnx_read(ctx, request->path, request->file);
    if (!file) return NULL;
    const OnnxModel *model = file->model;
    // A model of other domains alone need not name ONNX's own.
    OnnxScope scope = {.opset = standard_opset(model->opsets, model->n_opsets, NEWEST_OPSET)};
    if (!check_model(file, scope.opset)) return NULL;
    OnnxImport import = {.ctx = ctx,
                         .file = file,
                         .graph = import_begin(ctx, request->path),
                         .is_quantised = has_quantised_layers(model->graph)};
    register_operators(&import);
    bool has_inputs = add_inputs(&import, &scope, &request->dims);
    if (!import_onnx_graph(&import, &scope, model->graph) || !has_inputs) return NULL;
    Module *module = finish_model(&import, &scope);
    return module && tidy_onnx_function(request->loader, import.graph->function, import.is_quantised) ? module : NULL;
}
