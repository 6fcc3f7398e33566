// Operators on single elements, scans and searches that are more than a row in formats/tflite/builtins.c.
#include "formats/tflite/import/importer.h"

static Node *import_add_n(TfliteImporter *importer) {
    Node *sum = builtin_input(importer, 0);
    if (sum->type->dtype.quant) return NULL;
    for (int i = 1; i < importer->op->inputs.count; i++)
        sum = BUILD(importer->builder, "add", OPERAND(sum), OPERAND(builtin_input(importer, i)));
    return sum;
}

static Node *import_prelu(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0), *alpha = builtin_input(importer, 1);
    Shape slopes = node_shape(alpha);
    int last = x->type->rank - 1;
    if (last < 0 || dtype_per_channel(alpha->type->dtype)) return NULL;
    int64_t channels = node_length(x, last);
    if (slopes.rank > 0 && slopes.dims[slopes.rank - 1] == channels && shape_count(&slopes) == channels)
        slopes = (Shape){.rank = 1, .dims = {channels}};
    else if (slopes.rank == 1) slopes = (Shape){.rank = last > 0 ? 2 : 0, .dims = {1, slopes.dims[0]}};
    return BUILD(importer->builder, "nn.prelu", OPERAND(x), OPERAND(with_shape(importer->builder, alpha, &slopes)),
                 KEYWORD("axis", value_int(last)), KEYWORD("out_dtype", declared_dtype(importer)));
}

static Node *import_quantize(TfliteImporter *importer) {
    return converted(importer->builder, tensor_value(importer, importer->op->inputs.items[0]),
                     declared_result(importer)->dtype);
}

// A CAST converts stored values.
static Node *import_cast(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    return converted(importer->builder, with_dtype(importer->builder, x, PLAIN(x->type->dtype.storage)),
                     PLAIN(declared_result(importer)->dtype.storage));
}

static Node *import_select(TfliteImporter *importer) {
    Node *condition = builtin_input(importer, 0), *a = builtin_input(importer, 1), *b = builtin_input(importer, 2);
    Shape rows = node_shape(condition);
    // The older SELECT takes a vector of conditions for the first axis.
    while (str_equal(importer->op->name, "SELECT") && rows.rank > 0 && rows.rank < a->type->rank)
        rows.dims[rows.rank++] = 1;
    return BUILD(importer->builder, "where", OPERAND(with_shape(importer->builder, condition, &rows)), OPERAND(a),
                 OPERAND(with_dtype(importer->builder, b, a->type->dtype)));
}

static Node *import_cumsum(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    int64_t axis;
    if (x->type->dtype.quant || builtin_option(importer, "reverse").integer ||
        builtin_input_ints(importer, 1, &axis, 1) != 1)
        return NULL;
    return BUILD(importer->builder, "cumsum", OPERAND(x), KEYWORD("axis", value_int(axis)),
                 KEYWORD("exclusive", value_bool(builtin_option(importer, "exclusive").integer)));
}

static Node *import_top_k(TfliteImporter *importer) {
    int64_t k;
    if (builtin_input_ints(importer, 1, &k, 1) != 1 || k < 1 || importer->op->outputs.count != 2) return NULL;
    DType places = importer->subgraph->tensors.items[importer->op->outputs.items[1]].value.dtype;
    Node *top = BUILD(importer->builder, "topk", OPERAND(builtin_input(importer, 0)), KEYWORD("k", value_int(k)),
                      KEYWORD("dtype", value_dtype(importer->ctx->arena, PLAIN(places.storage))));
    if (top) top->name = intern(importer->ctx, "top");
    return top;
}

const BuiltinImport elementwise_imports[] = {
    {.builtin = "ADD_N", .stem = "add", .required_inputs = 1, .build = import_add_n},
    {.builtin = "CAST", .stem = "cast", .required_inputs = 1, .build = import_cast},
    {.builtin = "CUMSUM", .stem = "cumsum", .required_inputs = 2, .build = import_cumsum},
    {.builtin = "DEQUANTIZE", .stem = "real", .required_inputs = 1, .build = import_quantize},
    {.builtin = "PRELU", .stem = "prelu", .required_inputs = 2, .build = import_prelu},
    {.builtin = "QUANTIZE", .stem = "q", .required_inputs = 1, .build = import_quantize},
    {.builtin = "SELECT", .stem = "select", .required_inputs = 3, .build = import_select},
    {.builtin = "SELECT_V2", .stem = "select", .required_inputs = 3, .build = import_select},
    {.builtin = "TOPK_V2", .stem = "best", .required_inputs = 2, .build = import_top_k},
    {0},
};
