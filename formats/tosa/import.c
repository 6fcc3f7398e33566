// Walks a TOSA graph, builds each operator, and checks each result against what the file declares.
#include "formats/tosa/import.h"

#include "formats/tosa/importer.h"

// These two only name a tensor that has its data already.
enum { TOSA_CONST = 67, TOSA_CONST_SHAPE = 75 };

// The operators of TOSA 1.0 that lie outside the integer profile, for messages.
static const char *const other_operators[] = {
    [6] = "FFT2D",
    [9] = "RFFT2D",
    [12] = "ERF",
    [13] = "SIGMOID",
    [14] = "TANH",
    [29] = "POW",
    [34] = "CEIL",
    [36] = "COS",
    [37] = "EXP",
    [38] = "FLOOR",
    [39] = "LOG",
    [42] = "RECIPROCAL",
    [43] = "RSQRT",
    [44] = "SIN",
    [53] = "REDUCE_PRODUCT",
    [69] = "CUSTOM",
    [70] = "COND_IF",
    [71] = "WHILE_LOOP",
    [72] = "VARIABLE",
    [73] = "VARIABLE_WRITE",
    [74] = "VARIABLE_READ",
    [TOSA_CONST] = "CONST",
    [TOSA_CONST_SHAPE] = "CONST_SHAPE",
};

static const TosaImport *find_row(uint32_t code) {
    const TosaImport *const families[] = {tosa_layer_imports, tosa_elementwise_imports, tosa_movement_imports};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const TosaImport *row = families[i]; row->name; row++)
            if (row->code == code) return row;
    return NULL;
}

static const char *operator_place(Context *ctx, const TosaOperator *op) {
    const TosaImport *row = find_row(op->code);
    const char *name = row ? row->name : op->code < COUNT_OF(other_operators) ? other_operators[op->code] : NULL;
    if (!name) name = format(ctx->arena, "operator %u", op->code);
    return op->outputs.count > 0 ? format(ctx->arena, "`%s` (%s)", op->outputs.items[0]->name, name) : name;
}

static void want_zero_point(TosaImporter *importer, const TosaTensor *tensor, const Tensor *zero_point) {
    bool is_int8 = tensor->value.dtype.storage == SCALAR_INT8;
    if (is_int8 && zero_point && zero_point->data && zero_point->dtype.storage == SCALAR_INT8)
        map_put(importer->ctx->arena, &importer->zero_points, tensor, zero_point);
}

// An input of the graph and the result of a table have no zero point of their own. Going backwards, this finds for
// each tensor the one that its first reader names, seen through the operators that only move values. Giving it that
// one from the start saves a bitcast, which would stand between operators that could be fused.
static void find_wanted_zero_points(TosaImporter *importer, const TosaGraph *file) {
    for (int i = file->operators.count - 1; i >= 0; i--) {
        const TosaOperator *op = &file->operators.items[i];
        const TosaImport *row = find_row(op->code);
        if (!row || op->outputs.count != 1 || op->options.input_is_unsigned) continue;
        for (int j = 0; j < op->inputs.count; j++) {
            int position = j < (int)COUNT_OF(row->zero_point_of) ? row->zero_point_of[j] : 0;
            if (position > 0 && position < op->inputs.count)
                want_zero_point(importer, op->inputs.items[j], &op->inputs.items[position]->value);
            else if (row->keeps_zero_point)
                want_zero_point(importer, op->inputs.items[j], map_get(&importer->zero_points, op->outputs.items[0]));
        }
    }
}

static bool check_type(TosaImporter *importer, const TosaTensor *tensor) {
    if (!tensor->foreign_type) return true;
    import_error(importer->builder, "it has %s values, and npus reads only TOSA's integer profile",
                 tensor->foreign_type);
    add_help(importer->ctx, "quantise the model first, or give npus the float model as ONNX");
    return false;
}

// Makes sure that a tensor has its node. A constant gets one when it is first read.
static bool find_node(TosaImporter *importer, const TosaTensor *tensor) {
    if (map_get(&importer->nodes, tensor)) return true;
    if (!check_type(importer, tensor)) return false;
    if (!tensor->value.data) return import_error(importer->builder, "nothing before it computes `%s`", tensor->name);
    Tensor *constant = COPY_ARRAY(importer->ctx->arena, Tensor, &tensor->value, 1);
    constant->dtype = tosa_wanted_dtype(importer, tensor);
    map_put(importer->ctx->arena, &importer->nodes, tensor, build_constant(importer->builder, constant));
    return true;
}

static Node *checked_result(TosaImporter *importer, Node *node) {
    if (!node) return NULL;
    Arena *arena = importer->ctx->arena;
    const Tensor *declared = tosa_result(importer);
    Shape shape = node_shape(node);
    Scalar storage = node->type->dtype.storage;
    if (storage != declared->dtype.storage || !shape_equal(&shape, &declared->shape))
        return import_error(importer->builder, "it gives %s %s where the file says %s %s", shape_text(arena, &shape),
                            scalar_name(storage), shape_text(arena, &declared->shape),
                            scalar_name(declared->dtype.storage));
    return node->type->dtype.quant
               ? node
               : with_dtype(importer->builder, node, tosa_wanted_dtype(importer, importer->op->outputs.items[0]));
}

static Node *build_operator(TosaImporter *importer, const TosaOperator *op) {
    const TosaImport *row = find_row(op->code);
    if (!row) return import_error(importer->builder, "it is no operator of TOSA's integer profile");
    if (op->outputs.count != 1 || (row->inputs ? op->inputs.count != row->inputs : op->inputs.count == 0))
        return import_error(importer->builder, "it has the wrong number of inputs or outputs");
    if (map_get(&importer->nodes, op->outputs.items[0]))
        return import_error(importer->builder, "its result has been computed already");
    if (!check_type(importer, op->outputs.items[0])) return NULL;
    vec_each(input, &op->inputs)
        if (!find_node(importer, *input)) return NULL;
    importer->op = op;
    importer->function = row->function;
    return checked_result(importer, row->build(importer));
}

// What a failed operator would have given becomes a parameter, so that the operators after it can be tried too.
static void stand_in_for(TosaImporter *importer, const TosaTensor *tensor) {
    if (tensor->foreign_type || map_get(&importer->nodes, tensor)) return;
    Node *param =
        import_add_input(importer->graph, "missing", tosa_wanted_dtype(importer, tensor), &tensor->value.shape);
    map_put(importer->ctx->arena, &importer->nodes, tensor, param);
}

static bool import_operator(TosaImporter *importer, const TosaOperator *op) {
    if (op->code == TOSA_CONST || op->code == TOSA_CONST_SHAPE) return true;
    Context *ctx = importer->ctx;
    int mark = diagnostics_mark(ctx);
    Node *result = build_operator(importer, op);
    if (!result) {
        vec_each(output, &op->outputs) stand_in_for(importer, *output);
        return import_blame(importer->graph, mark, operator_place(ctx, op));
    }
    const TosaTensor *output = op->outputs.items[0];
    Name name = identifier_from(ctx, output->name);
    map_put(ctx->arena, &importer->nodes, output, named(ctx, result, name ? name : "layer"));
    return true;
}

static bool import_input(TosaImporter *importer, const TosaTensor *tensor) {
    Context *ctx = importer->ctx;
    int mark = diagnostics_mark(ctx);
    if (map_get(&importer->nodes, tensor)) import_error(importer->builder, "it is listed twice");
    if (errors_since(ctx, mark) || !check_type(importer, tensor))
        return import_blame(importer->graph, mark, format(ctx->arena, "the input `%s`", tensor->name));
    Name name = identifier_from(ctx, tensor->name);
    Node *param =
        import_add_input(importer->graph, name ? name : "x", tosa_wanted_dtype(importer, tensor), &tensor->value.shape);
    map_put(ctx->arena, &importer->nodes, tensor, param);
    return true;
}

Module *import_tosa(Context *ctx, const ImportRequest *request) {
    const TosaGraph *file = tosa_read(ctx, request->path, request->file);
    if (!file) return NULL;
    ImportGraph *graph = import_begin(ctx, request->path);
    TosaImporter importer = {.ctx = ctx, .graph = graph, .builder = &graph->builder};
    find_wanted_zero_points(&importer, file);
    bool ok = true;
    vec_each(input, &file->inputs) ok &= import_input(&importer, *input);
    vec_each(op, &file->operators) ok &= import_operator(&importer, op);
    if (!ok) return NULL;

    int mark = diagnostics_mark(ctx);
    Nodes outputs = {0};
    vec_each(output, &file->outputs)
        vec_push(ctx->arena, &outputs, find_node(&importer, *output) ? map_get(&importer.nodes, *output) : NULL);
    Module *module = import_finish(graph, &outputs, NULL);
    if (!module) import_blame(graph, mark, "the outputs");
    return module;
}
