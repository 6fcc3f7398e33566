// Goes through a subgraph's operators, and holds what each builds against what the file declares.
#include "formats/tflite/builtins.h"
#include "formats/tflite/import/importer.h"
#include "sema/ir/made_up.h"
#include "sema/ops/quantised/kernels.h"

// For a builtin that the language lacks, the row has no `build`.
static BuiltinImport row_for_builtin(const char *builtin) {
    const BuiltinImport *const tables[] = {layer_imports,       movement_imports, block_imports,
                                           elementwise_imports, constant_imports, control_imports};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const BuiltinImport *row = tables[i]; row->builtin; row++)
            if (str_equal(row->builtin, builtin)) return *row;
    if (clip_named(builtin))
        return (BuiltinImport){.builtin = builtin, .stem = "relu", .required_inputs = 1, .build = import_clip};
    const DirectBuiltin *direct = direct_for_builtin(builtin);
    if (!direct) return (BuiltinImport){.builtin = builtin};
    const char *dot = strchr(direct->op, '.'), *short_name = dot ? dot + 1 : direct->op;
    return (BuiltinImport){.builtin = builtin,
                           .stem = direct->stem ? direct->stem : short_name,
                           .required_inputs = direct->form == FORM_UNARY ? 1 : 2,
                           .build = import_direct};
}

// Whether the operator is all float32 or all quantised alike, indices aside. If the language refuses such a one, the
// file is wrong. Any other may be a kind that only TFLite has, such as a float layer with int8 weights.
static bool has_usual_types(const TfliteImporter *importer) {
    DType result = declared_result(importer)->dtype;
    if (result.quant ? !storage_has_kernels(result.storage) || dtype_per_channel(result)
                     : result.storage != SCALAR_FLOAT32)
        return false;
    vec_each(tensor, &importer->op->inputs) {
        if (*tensor == TFLITE_NO_TENSOR) continue;
        const Tensor *value = &importer->subgraph->tensors.items[*tensor].value;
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

// Gives a result the shape and element type that the file declares, or reports that it cannot have them.
static Node *as_declared(TfliteImporter *importer, Node *node, const TfliteTensor *entry) {
    if (!node) return NULL;
    Arena *arena = importer->ctx->arena;
    const Tensor *wanted = &entry->value;
    Shape shape = node_shape(node);
    if (!shape_fits(&shape, node->type->dtype.storage))
        return import_error(importer->builder, "its result of shape %s is too large", shape_text(arena, &shape));
    if (allows_shape(entry, &shape)) return with_dtype(importer->builder, node, wanted->dtype);
    if (shape_count(&shape) != tensor_count(wanted))
        return import_error(importer->builder, "it gives the shape %s where the file says %s",
                            shape_text(arena, &shape), shape_text(arena, &wanted->shape));
    return with_dtype(importer->builder, with_shape(importer->builder, node, &wanted->shape), wanted->dtype);
}

// Makes `built` the value of the operator's results. False, perhaps in silence, if it is NULL or does not fit them.
static bool define_outputs(TfliteImporter *importer, Node *built, const char *stem) {
    if (!built) return false;
    const TfliteIndices *outputs = &importer->op->outputs;
    bool is_tuple = built->type->kind == TYPE_TUPLE;
    if ((is_tuple ? built->type->count : 1) != outputs->count)
        return import_error(importer->builder, "it cannot have %d result%s", outputs->count, plural(outputs->count));
    for (int i = 0; i < outputs->count; i++) {
        int32_t tensor = outputs->items[i];
        Node *node = as_declared(importer, is_tuple ? build_field(importer->builder, built, i) : built,
                                 &importer->subgraph->tensors.items[tensor]);
        if (!node) return false;
        importer->values[tensor] = named(importer->ctx, node, stem);
    }
    return true;
}

// An opaque operator's results have the shapes that the file gives them. Those are right if only the batch is free and
// it comes from an input. Otherwise they are placeholders, and all that reads such a result must stay opaque too.
static void note_varying_results(TfliteImporter *importer, bool reads_varying) {
    const TfliteOperator *op = importer->op;
    const TfliteTensor *tensors = importer->subgraph->tensors.items;
    uint32_t batch = 0;
    vec_each(tensor, &op->inputs)
        if (*tensor != TFLITE_NO_TENSOR) batch |= tensors[*tensor].free_axes & 1;
    if (reads_varying || str_equal(op->name, "WHERE") || str_equal(op->name, "UNIQUE")) batch = 0;
    vec_each(tensor, &op->outputs)
        if (tensors[*tensor].free_axes & ~batch) importer->varying[*tensor] = importer->has_varying = true;
}

static bool import_operator(TfliteImporter *importer) {
    const TfliteOperator *op = importer->op;
    if (is_variable_operator(op)) return import_variable_operator(importer);
    if (op->outputs.count == 0) return import_error(importer->builder, "it has no result");
    BuiltinImport import = row_for_builtin(op->name);
    bool reads_varying = false;
    for (int i = 0; i < MAX(op->inputs.count, import.required_inputs); i++) {
        bool is_absent = i >= op->inputs.count || op->inputs.items[i] == TFLITE_NO_TENSOR;
        if (is_absent && i < import.required_inputs) return import_error(importer->builder, "it lacks input %d", i);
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

// "serving_default_input_1:0" is "input_1".
static Name input_name(const TfliteImporter *importer, const char *name) {
    enum { LONGEST = 24 };
    if (str_starts_with(name, "serving_default_")) name += strlen("serving_default_");
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    bool is_fit = length > 0 && length <= LONGEST && (!name[length] || name[length] == ':');
    return is_fit && importer->subgraph->inputs.count > 1 ? intern_range(importer->ctx, name, length)
                                                          : intern(importer->ctx, "x");
}

static bool add_params(TfliteImporter *importer) {
    vec_each(tensor, &importer->subgraph->inputs) {
        const TfliteTensor *entry = &importer->subgraph->tensors.items[*tensor];
        if (entry->is_resource || importer->values[*tensor])
            return import_error(importer->builder, "tensor %d is %s", *tensor,
                                entry->is_resource ? "a resource" : "there twice");
        importer->values[*tensor] = import_add_input(importer->graph, input_name(importer, entry->name),
                                                     entry->value.dtype, &entry->value.shape);
    }
    return true;
}

static Module *finish_function(TfliteImporter *importer) {
    Arena *arena = importer->ctx->arena;
    Nodes outputs = {0};
    vec_each(tensor, &importer->subgraph->outputs) vec_push(arena, &outputs, tensor_value(importer, *tensor));
    ImportedStates state = {0};
    vec_each(item, &importer->state) {
        const TfliteVariable *variable = *item;
        vec_push(arena, &state,
                 (ImportedState){.param = variable->param, .next = variable->value, .initial = variable->initial});
    }
    return import_finish(importer->graph, &outputs, &state);
}

void enter_subgraph(TfliteImporter *importer, const TfliteSubgraph *graph) {
    importer->subgraph = graph;
    importer->values = NEW_ARRAY(importer->ctx->arena, Node *, graph->tensors.count);
    importer->varying = NEW_ARRAY(importer->ctx->arena, bool, graph->tensors.count);
}

bool import_operators(TfliteImporter *importer) {
    Context *ctx = importer->ctx;
    int mark = diagnostics_mark(ctx);
    vec_each(op, &importer->subgraph->operators) {
        importer->op = op;
        if (!import_operator(importer))
            return import_blame(importer->graph, mark,
                                format(ctx->arena, "operator %d (%s)", (int)(op - importer->subgraph->operators.items),
                                       tflite_operator_name(op)));
    }
    return true;
}

Module *import_subgraph(TfliteImporter *importer, const TfliteSubgraph *graph) {
    int mark = diagnostics_mark(importer->ctx);
    enter_subgraph(importer, graph);
    if (!add_params(importer)) {
        import_blame(importer->graph, mark, "the model's inputs");
        return NULL;
    }
    if (!import_operators(importer)) return NULL;
    Module *module = finish_function(importer);
    if (!module) import_blame(importer->graph, mark, "the model's outputs");
    return module;
}

static void warn_of_what_is_lost(Context *ctx, const TfliteModel *model, const char *path) {
    const TfliteSubgraph *graph = &model->subgraphs.items[0];
    if (model->has_attached_files) {
        warning_at(ctx, NO_SPAN, "the files that are zipped onto the model, such as labels, are left out")->path = path;
        add_help(ctx, "`unzip` takes them from the original");
    }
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

static Module *import_model(Context *ctx, const TfliteModel *model, const char *path) {
    vec_each(op, &model->subgraphs.items[0].operators) {
        if (!tflite_is_custom(op, "ethos-u")) continue;
        error_in(ctx, path, "this model is compiled for an Ethos-U already");
        add_help(ctx, "give the model that it was compiled from; `npus run` and `npus dis` take this one");
        return NULL;
    }
    warn_of_what_is_lost(ctx, model, path);
    TfliteImporter importer = tflite_importer(import_begin(ctx, path), model);
    return import_subgraph(&importer, &model->subgraphs.items[0]);
}

Module *import_tflite(Context *ctx, const ImportRequest *request) {
    if (request->dims.count > 0) {
        error_in(ctx, request->path, "a .tflite model has no dimension `%s`", request->dims.items[0].variable);
        return NULL;
    }
    const TfliteModel *model = tflite_read(ctx, ctx->arena, request->path, request->file);
    Module *module = model ? import_model(ctx, model, request->path) : NULL;
    if (module && tflite_metadata(model, MADE_UP_MARK))
        vec_each(function, &module->functions) function_mark_made_up(ctx, *function);
    return module;
}
