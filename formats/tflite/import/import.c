// Goes through a subgraph's operators, and holds what each builds against what the file declares.
#include "formats/tflite/builtins.h"
#include "formats/tflite/import/importer.h"
#include "sema/ir/transform.h"
#include "sema/ops/quantised/kernels.h"

static ImportRow find_import(const char *builtin) {
    const ImportRow *const tables[] = {layer_imports, movement_imports, elementwise_imports, constant_imports,
                                       control_imports};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const ImportRow *entry = tables[i]; entry->builtin; entry++)
            if (str_equal(entry->builtin, builtin)) return *entry;
    if (clip_named(builtin)) return (ImportRow){builtin, "relu", 1, import_clip};
    const DirectBuiltin *direct = direct_for_builtin(builtin);
    if (!direct) return (ImportRow){builtin, "op"};
    const char *stem = strchr(direct->op, '.') ? strchr(direct->op, '.') + 1 : direct->op;
    return (ImportRow){builtin, stem, direct->form == FORM_UNARY ? 1 : 2, import_direct};
}

// Whether the operator is all float32 or all quantised alike, indices aside. If the language refuses such a one, the
// file is wrong. Any other may be a kind that only TFLite has, such as a float layer with int8 weights.
static bool has_usual_types(const Importer *importer) {
    DType result = declared(importer)->dtype;
    if (result.quant ? !storage_has_kernels(result.storage) || dtype_per_channel(result)
                     : result.storage != SCALAR_FLOAT32)
        return false;
    vec_each(tensor, &importer->op->inputs) {
        if (*tensor == TFLITE_NO_TENSOR) continue;
        const Tensor *value = &importer->graph->tensors.items[*tensor].value;
        Scalar storage = value->dtype.storage;
        bool is_first = tensor == importer->op->inputs.items;
        if ((storage == SCALAR_INT32 || storage == SCALAR_INT64) && (value->data || !is_first)) continue;
        if (storage != result.storage || !value->dtype.quant != !result.quant) return false;
        if (dtype_per_channel(value->dtype) && (!value->data || is_first)) return false;
    }
    return true;
}

// A file says "scalar" of a shape that its converter did not know.
static bool allows_shape(const TfliteTensor *entry, const Shape *shape) {
    const Shape *wanted = &entry->value.shape;
    if (wanted->rank != shape->rank) return wanted->rank == 0 && shape_count(shape) != 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (wanted->dims[axis] != shape->dims[axis] && !(entry->free_axes >> axis & 1)) return false;
    return true;
}

static Node *as_declared(Importer *importer, Node *node, const TfliteTensor *entry) {
    if (!node) return NULL;
    Arena *arena = importer->ctx->arena;
    const Tensor *wanted = &entry->value;
    Shape shape = type_to_shape(node->type);
    if (!shape_fits(&shape, node->type->dtype.storage))
        return import_error(importer, "its result of shape %s is too large", shape_text(arena, &shape));
    if (allows_shape(entry, &shape)) return with_dtype(importer, node, wanted->dtype);
    if (shape_count(&shape) != tensor_count(wanted))
        return import_error(importer, "it gives the shape %s where the file says %s", shape_text(arena, &shape),
                            shape_text(arena, &wanted->shape));
    return with_dtype(importer, with_shape(importer, node, &wanted->shape), wanted->dtype);
}

// False, perhaps in silence, if `built` is NULL or does not fit.
static bool define_outputs(Importer *importer, Node *built, const char *stem) {
    if (!built) return false;
    const TfliteIndices *outputs = &importer->op->outputs;
    bool is_tuple = built->type->kind == TYPE_TUPLE;
    if ((is_tuple ? built->type->count : 1) != outputs->count)
        return import_error(importer, "it cannot have %d result%s", outputs->count, plural(outputs->count));
    for (int i = 0; i < outputs->count; i++) {
        int32_t tensor = outputs->items[i];
        Node *node = as_declared(importer, is_tuple ? build_field(&importer->builder, built, i) : built,
                                 &importer->graph->tensors.items[tensor]);
        if (!node) return false;
        if (!node->name && node->kind == NODE_CALL) node->name = intern(importer->ctx, stem);
        importer->values[tensor] = node;
    }
    return true;
}

// An opaque operator's results have the shapes that the file gives them. Those are right if only the batch is free and
// it comes from an input. Otherwise they are placeholders, and all that reads such a result must stay opaque too.
static void note_varying_results(Importer *importer, bool reads_varying) {
    const TfliteOperator *op = importer->op;
    const TfliteTensor *tensors = importer->graph->tensors.items;
    uint32_t batch = 0;
    vec_each(tensor, &op->inputs)
        if (*tensor != TFLITE_NO_TENSOR) batch |= tensors[*tensor].free_axes & 1;
    if (reads_varying || str_equal(op->name, "WHERE") || str_equal(op->name, "UNIQUE")) batch = 0;
    vec_each(tensor, &op->outputs)
        if (tensors[*tensor].free_axes & ~batch) importer->varying[*tensor] = importer->has_varying = true;
}

static bool import_operator(Importer *importer) {
    const TfliteOperator *op = importer->op;
    if (is_variable_operator(op)) return import_variable_operator(importer);
    if (op->outputs.count == 0) return import_error(importer, "it has no result");
    ImportRow import = find_import(op->name);
    bool reads_varying = false;
    for (int i = 0; i < MAX(op->inputs.count, import.inputs); i++) {
        bool is_absent = i >= op->inputs.count || op->inputs.items[i] == TFLITE_NO_TENSOR;
        if (is_absent && i < import.inputs) return import_error(importer, "it lacks input %d", i);
        if (!is_absent && !tensor_value(importer, op->inputs.items[i])) return false;
        reads_varying |= !is_absent && importer->varying[op->inputs.items[i]];
    }
    int mark = diagnostics_mark(importer->ctx);
    bool may_build = import.build && !reads_varying && !importer->keeps_opaque;
    if (may_build && define_outputs(importer, import.build(importer), import.stem)) return true;
    if (errors_since(importer->ctx, mark) && has_usual_types(importer)) return false;
    diagnostics_retract(importer->ctx, mark);
    note_varying_results(importer, reads_varying);
    return define_outputs(importer, import_opaque(importer), "op");
}

// The graph has no source yet, so an error since `mark` gets the file, and `place` in it.
static bool blame(Importer *importer, int mark, const char *place) {
    const Diagnostic *cause = diagnostics_retract(importer->ctx, mark);
    error_in(importer->ctx, importer->path, "cannot import %s: %s", place, cause->message);
    return false;
}

// "serving_default_input_1:0" is "input_1".
static Name input_name(const Importer *importer, const char *name) {
    enum { LONGEST = 24 };
    if (str_starts_with(name, "serving_default_")) name += strlen("serving_default_");
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    bool is_fit = length > 0 && length <= LONGEST && (!name[length] || name[length] == ':');
    return is_fit && importer->graph->inputs.count > 1 ? intern_range(importer->ctx, name, length)
                                                       : intern(importer->ctx, "x");
}

static bool add_params(Importer *importer) {
    vec_each(tensor, &importer->graph->inputs) {
        const TfliteTensor *entry = &importer->graph->tensors.items[*tensor];
        if (entry->is_resource || importer->values[*tensor])
            return import_error(importer, "tensor %d is %s", *tensor,
                                entry->is_resource ? "a resource" : "there twice");
        const Type *type = type_static(importer->ctx, entry->value.dtype, &entry->value.shape);
        importer->values[*tensor] =
            function_add_param(importer->ctx, importer->function, input_name(importer, entry->name), type, NO_SPAN);
    }
    return true;
}

static bool is_zero(const Tensor *stored, DType dtype) {
    for (int64_t i = 0, count = tensor_count(stored); i < count; i++)
        if (tensor_get(stored, i) != dtype_zero_point(dtype, 0)) return false;
    return !dtype_per_channel(dtype);
}

static bool finish_function(Importer *importer) {
    Context *ctx = importer->ctx;
    Nodes results = {0};
    vec_each(tensor, &importer->graph->outputs) vec_push(ctx->arena, &results, tensor_value(importer, *tensor));
    if (results.count == 0) return import_error(importer, "there are none");

    Value initial = value_tuple(ctx->arena, NULL, importer->state.count);
    for (int i = 0; i < importer->state.count; i++) {
        const Variable *variable = importer->state.items[i];
        Shape shape = type_to_shape(variable->param->type);
        DType dtype = variable->param->type->dtype;
        vec_push(ctx->arena, &results, with_dtype(importer, with_shape(importer, variable->value, &shape), dtype));
        if (!variable->initial || is_zero(variable->initial, dtype)) continue;
        Node *constant = build_constant(&importer->builder, variable->initial);
        initial.list->items[i] = value_node(with_dtype(importer, with_shape(importer, constant, &shape), dtype));
    }
    vec_each(result, &results)
        if (!*result) return false;
    if (value_holds(initial, VALUE_ERROR)) return false;

    Dict *attrs = &importer->function->attrs;
    if (importer->state.count) dict_set(ctx->arena, attrs, TEXT(importer, "state"), value_int(importer->state.count));
    if (value_holds(initial, VALUE_NODE)) dict_set(ctx->arena, attrs, TEXT(importer, "initial_state"), initial);
    Node *result =
        results.count == 1 ? results.items[0] : build_tuple(&importer->builder, results.items, results.count);
    function_finish(ctx, importer->function, result);
    function_remove_dead_nodes(ctx, importer->function);
    return true;
}

void enter_subgraph(Importer *importer, const TfliteSubgraph *graph) {
    importer->graph = graph;
    importer->values = NEW_ARRAY(importer->ctx->arena, Node *, graph->tensors.count);
    importer->varying = NEW_ARRAY(importer->ctx->arena, bool, graph->tensors.count);
}

bool import_operators(Importer *importer) {
    Context *ctx = importer->ctx;
    int mark = diagnostics_mark(ctx);
    vec_each(op, &importer->graph->operators) {
        importer->op = op;
        if (!import_operator(importer))
            return blame(importer, mark,
                         format(ctx->arena, "operator %d (%s)", (int)(op - importer->graph->operators.items),
                                tflite_operator_name(op)));
    }
    return true;
}

bool import_subgraph(Importer *importer, const TfliteSubgraph *graph) {
    Context *ctx = importer->ctx;
    int mark = diagnostics_mark(ctx);
    enter_subgraph(importer, graph);
    importer->builder = importer->function ? builder_at_end(ctx, importer->function->body) : (Builder){ctx};
    importer->builder.fold = true;
    if (!importer->function) return import_operators(importer);
    if (!add_params(importer)) return blame(importer, mark, "the model's inputs");
    return import_operators(importer) && (finish_function(importer) || blame(importer, mark, "the model's outputs"));
}

static void warn_of_what_is_lost(Context *ctx, const TfliteModel *model, const char *path) {
    const TfliteSubgraph *graph = &model->subgraphs.items[0];
    vec_each(signature, &model->signatures)
        if (signature->subgraph != 0)
            warning_at(ctx, NO_SPAN, "the signature `%s` is left out, as npus takes only the first subgraph",
                       signature->key)
                ->path = path;
    vec_each(tensor, &graph->inputs) {
        const TfliteTensor *entry = &graph->tensors.items[*tensor];
        if (entry->free_axes <= 1) continue;
        warning_at(ctx, NO_SPAN, "the input `%s` has no fixed size, and is taken as %s", entry->name,
                   shape_text(ctx->arena, &entry->value.shape))
            ->path = path;
        add_help(ctx, "convert the model again, with the size that it will run at");
    }
}

Module *import_tflite(Context *ctx, const TfliteModel *model, const char *path) {
    vec_each(op, &model->subgraphs.items[0].operators) {
        if (!tflite_is_custom(op, "ethos-u")) continue;
        error_in(ctx, path, "this model is compiled for an Ethos-U already");
        add_help(ctx, "give the model that it was compiled from; `npus run` and `npus dis` take this one");
        return NULL;
    }
    warn_of_what_is_lost(ctx, model, path);
    Importer importer = {ctx, path, model, .function = function_new(ctx, intern(ctx, "main"), NO_SPAN)};
    if (!import_subgraph(&importer, &model->subgraphs.items[0])) return NULL;
    Module *module = NEW(ctx->arena, Module);
    importer.function->module = module;
    vec_push(ctx->arena, &module->functions, importer.function);
    return module;
}
