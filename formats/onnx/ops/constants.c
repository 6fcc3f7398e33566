// Operators whose results follow from shapes and constants.
#include <math.h>

#include "formats/onnx/importer.h"

// Attributes have all their bits here, where `attribute_ints` would limit them.
static Node *listed_constant(OnnxStep *step, const OnnxAttribute *attribute) {
    bool is_list = attribute->kind == ONNX_REALS || attribute->kind == ONNX_INTEGERS;
    bool is_real = attribute->kind == ONNX_REALS || attribute->kind == ONNX_REAL;
    Shape shape = {.rank = is_list, .dims = {(int64_t)(is_real ? attribute->n_reals : attribute->n_integers)}};
    Tensor *tensor = tensor_new(step->ctx->arena, PLAIN(is_real ? SCALAR_FLOAT32 : SCALAR_INT64), &shape);
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        if (is_real) tensor_set(tensor, i, is_list ? attribute->reals[i] : attribute->real);
        else tensor_set_int(tensor, i, is_list ? attribute->integers[i] : attribute->integer);
    return build_constant(step->builder, tensor);
}

static Node *import_constant(OnnxStep *step) {
    const OnnxAttribute *value = find_attribute(step, "value", ONNX_TENSOR);
    if (value) {
        const Tensor *tensor = onnx_read_tensor(step->import->file, value->tensor);
        return tensor ? build_constant(step->builder, tensor) : NULL;
    }
    value = find_attribute(step, "value_float", ONNX_REAL);
    if (!value) value = find_attribute(step, "value_floats", ONNX_REALS);
    if (!value) value = find_attribute(step, "value_int", ONNX_INTEGER);
    if (!value) value = find_attribute(step, "value_ints", ONNX_INTEGERS);
    return value ? listed_constant(step, value)
                 : import_error(step->builder, "its value is not a dense tensor of numbers");
}

static Node *import_constant_of_shape(OnnxStep *step) {
    Builder *builder = step->builder;
    OnnxInts lengths;
    if (!known_ints(step, 0, "shape", &lengths)) return NULL;
    const OnnxAttribute *value = find_attribute(step, "value", ONNX_TENSOR);
    const Tensor *given = value ? onnx_read_tensor(step->import->file, value->tensor) : NULL;
    if (value && !given) return NULL;
    Node *filler = given ? with_shape(builder, build_constant(builder, given), &(Shape){0})
                         : build_scalar(builder, SCALAR_FLOAT32, 0);
    return BUILD(builder, "broadcast_to", OPERAND(filler),
                 POSITIONAL(ints_value(builder, lengths.items, lengths.count)));
}

static int64_t place_within(int64_t place, int rank) {
    return clamp(place < 0 ? place + rank : place, 0, rank);
}

static Node *import_shape(OnnxStep *step) {
    Shape shape = node_shape(step_input(step, 0));
    int64_t start = place_within(attribute_int(step, "start", 0), shape.rank);
    int64_t end = place_within(attribute_int(step, "end", shape.rank), shape.rank);
    return build_int_vector(step->builder, SCALAR_INT64, shape.dims + start, (int)MAX(end - start, 0));
}

static Node *import_size(OnnxStep *step) {
    Shape shape = node_shape(step_input(step, 0));
    return build_scalar(step->builder, SCALAR_INT64, (double)shape_count(&shape));
}

static Node *import_range(OnnxStep *step) {
    static const char *const names[] = {"start", "limit", "delta"};
    const Tensor *bounds[3];
    ignore_attribute(step, "stash_type"); // each element is computed in float64, and rounded once
    for (int i = 0; i < 3; i++) {
        bounds[i] = required_tensor(step, i, names[i]);
        if (!bounds[i]) return NULL;
        if (tensor_count(bounds[i]) != 1) return import_error(step->builder, "its `%s` is not one number", names[i]);
    }
    DType dtype = bounds[0]->dtype;
    double start = tensor_get(bounds[0], 0), delta = tensor_get(bounds[2], 0);
    double count = ceil((tensor_get(bounds[1], 0) - start) / delta);
    Shape shape = {.rank = 1, .dims = {count < INT32_MAX ? (int64_t)fmax(count, 0) : -1}};
    if (delta == 0 || !shape_fits(&shape, dtype.storage))
        return import_error(step->builder, "its range has no end, or is larger than 2 GiB");
    Tensor *range = tensor_new(step->ctx->arena, dtype, &shape);
    uint64_t first = (uint64_t)tensor_get_int(bounds[0], 0), stride = (uint64_t)tensor_get_int(bounds[2], 0);
    for (int64_t i = 0; i < shape.dims[0]; i++)
        if (scalar_is_float(dtype.storage)) tensor_set(range, i, start + (double)i * delta);
        else tensor_set_int(range, i, (int64_t)(first + (uint64_t)i * stride));
    return build_constant(step->builder, range);
}

const OnnxOperator onnx_constants[] = {
    {.name = "Constant", .build = import_constant},
    {.name = "ConstantOfShape", .build = import_constant_of_shape, .inputs = 1, .stem = "fill"},
    {.name = "Range", .build = import_range, .inputs = 3},
    {.name = "Shape", .build = import_shape, .inputs = 1, .operands = TAKES_QUANTISED},
    {.name = "Size", .build = import_size, .inputs = 1, .operands = TAKES_QUANTISED},
    {0},
};
