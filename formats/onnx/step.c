// Reads the attributes and constant inputs of the node in hand.
#include "formats/onnx/importer.h"

bool has_output(const OnnxStep *step, int index) {
    return (size_t)index < step->node->n_outputs && *step->node->outputs[index];
}

bool set_output(OnnxStep *step, int index, Node *node) {
    if (has_output(step, index)) step->outputs[index].node = node;
    return node != NULL;
}

const OnnxAttribute *resolve_attribute(Context *ctx, const OnnxScope *scope, const OnnxAttribute *attribute) {
    if (!*attribute->reference) return attribute;
    return map_get(&scope->attributes, intern(ctx, attribute->reference));
}

static const OnnxAttribute *take_attribute(OnnxStep *step, const char *name) {
    for (size_t i = 0; i < step->node->n_attributes; i++) {
        if (!str_equal(step->node->attributes[i]->name, name)) continue;
        step->attribute_read[i] = true;
        return resolve_attribute(step->ctx, step->scope, step->node->attributes[i]);
    }
    return NULL;
}

void ignore_attribute(OnnxStep *step, const char *name) {
    take_attribute(step, name);
}

const OnnxAttribute *find_attribute(OnnxStep *step, const char *name, OnnxAttributeKind kind) {
    static const char *const kinds[] = {
        [ONNX_REAL] = "a float",
        [ONNX_INTEGER] = "an integer",
        [ONNX_TEXT] = "a string",
        [ONNX_TENSOR] = "a tensor",
        [ONNX_GRAPH] = "a graph",
        [ONNX_REALS] = "a list of floats",
        [ONNX_INTEGERS] = "a list of integers",
        [ONNX_TEXTS] = "a list of strings",
    };
    const OnnxAttribute *attribute = take_attribute(step, name);
    if (!attribute) return NULL;
    if (attribute->kind == (int32_t)kind && (kind != ONNX_TENSOR || attribute->tensor)) return attribute;
    import_error(step->builder, "its attribute `%s` is not %s", name, kinds[kind]);
    return NULL;
}

int64_t attribute_int(OnnxStep *step, const char *name, int64_t fallback) {
    const OnnxAttribute *attribute = find_attribute(step, name, ONNX_INTEGER);
    return attribute ? clamp(attribute->integer, INT32_MIN, INT32_MAX) : fallback;
}

double attribute_float(OnnxStep *step, const char *name, double fallback) {
    const OnnxAttribute *attribute = find_attribute(step, name, ONNX_REAL);
    return attribute ? attribute->real : fallback;
}

const char *attribute_text(OnnxStep *step, const char *name, const char *fallback) {
    const OnnxAttribute *attribute = find_attribute(step, name, ONNX_TEXT);
    if (!attribute) return fallback;
    return attribute->text.len ? intern_range(step->ctx, (const char *)attribute->text.data, attribute->text.len) : "";
}

int attribute_choice(OnnxStep *step, const char *name, const char *const *choices) {
    const char *text = attribute_text(step, name, "");
    if (!*text) return 0;
    for (int i = 0; choices[i]; i++)
        if (str_equal(text, choices[i])) return i;
    import_error(step->builder, "npus does not take \"%s\" as its `%s`", onnx_shown(step->ctx, text), name);
    return -1;
}

bool attribute_axis(OnnxStep *step, int64_t fallback, int rank, int64_t *axis) {
    *axis = attribute_int(step, "axis", fallback);
    return check_axis(step->builder, axis, rank);
}

OnnxInts attribute_ints(OnnxStep *step, const char *name) {
    const OnnxAttribute *attribute = find_attribute(step, name, ONNX_INTEGERS);
    if (!attribute) return (OnnxInts){0};
    OnnxInts ints = {.items = NEW_ARRAY(step->ctx->arena, int64_t, attribute->n_integers),
                     .count = (int)attribute->n_integers,
                     .is_given = true};
    for (int i = 0; i < ints.count; i++) ints.items[i] = clamp(attribute->integers[i], INT32_MIN, INT32_MAX);
    return ints;
}

Node *folded(OnnxStep *step, Node *node) {
    if (!node_is(node, "astype") || !node_constant(node_operand(node, 0))) return node;
    Node *constant = converted(step->builder, node_operand(node, 0), node->type->dtype);
    return constant ? constant : node;
}

const Tensor *known_tensor(OnnxStep *step, Node *node) {
    return node_constant(folded(step, node));
}

const Tensor *required_tensor(OnnxStep *step, int index, const char *name) {
    const Tensor *tensor = known_tensor(step, step_input(step, index));
    if (tensor) return tensor;
    import_error(step->builder, "its input `%s` depends on the data, and npus needs it to be fixed", name);
    return NULL;
}

bool known_ints(OnnxStep *step, int index, const char *name, OnnxInts *ints) {
    // No operator has a use for more, and a larger constant need not be copied to find that out.
    enum { MAX_COUNT = 1 << 16 };
    if (!step_input(step, index)) {
        *ints = attribute_ints(step, name);
        return true;
    }
    const Tensor *tensor = required_tensor(step, index, name);
    if (!tensor) return false;
    int capacity = (int)MIN(tensor_count(tensor), MAX_COUNT);
    *ints = (OnnxInts){.items = NEW_ARRAY(step->ctx->arena, int64_t, capacity), .is_given = true};
    ints->count = constant_ints(step_input(step, index), ints->items, capacity);
    return ints->count >= 0 || import_error(step->builder, "its input `%s` is not a short list of integers", name);
}

bool known_int(OnnxStep *step, int index, const char *name, int64_t *value) {
    if (!step_input(step, index)) {
        *value = attribute_int(step, name, *value);
        return true;
    }
    if (!required_tensor(step, index, name)) return false;
    return constant_ints(step_input(step, index), value, 1) == 1 ||
           import_error(step->builder, "its input `%s` is not one integer", name);
}

bool check_axes(OnnxStep *step, OnnxInts *ints, int rank, uint32_t *axes) {
    *axes = 0;
    vec_each(axis, ints) {
        if (!check_axis(step->builder, axis, rank)) return false;
        if (*axes >> *axis & 1) return import_error(step->builder, "it has the axis %d twice", (int)*axis);
        *axes |= 1u << *axis;
    }
    return true;
}
