// Normalisations.
#include <float.h>

#include "formats/onnx/importer.h"

static double epsilon_of(OnnxStep *step) {
    // The kernels of the language take their moments in float64, which is no less than `stash_type` can ask.
    ignore_attribute(step, "stash_type");
    return attribute_float(step, "epsilon", 1e-5f);
}

// Scales and offsets may have another type of float than the data.
// No kernel takes them quantised, so
// those behind a DequantizeLinear are computed now.
static Node *parameter(OnnxStep *step, int index) {
    Node *given = step_input(step, index);
    return converted(step->builder, given ? folded(step, given) : NULL, step_input(step, 0)->type->dtype);
}

static bool has_channels(OnnxStep *step, int least_rank) {
    int rank = step_input(step, 0)->type->rank;
    return rank >= least_rank || import_error(step->builder, "its input has rank %d, and needs %d", rank, least_rank);
}

static Node *import_batch_norm(OnnxStep *step) {
    ignore_attribute(step, "momentum");
    if (attribute_int(step, "training_mode", 0) || has_output(step, 1)) {
        import_error(step->builder, "it is in training mode");
        add_help(step->ctx, "in PyTorch, call `model.eval()` before the export");
        return NULL;
    }
    if (!attribute_int(step, "spatial", 1)) return import_error(step->builder, "it has moments for each pixel");
    if (!has_channels(step, 2)) return NULL;
    Node *norm = BUILD(step->builder, "nn.batch_norm", OPERAND(step_input(step, 0)), OPERAND(parameter(step, 1)),
                       OPERAND(parameter(step, 2)), OPERAND(parameter(step, 3)), OPERAND(parameter(step, 4)),
                       KEYWORD("axis", value_int(1)), KEYWORD("epsilon", value_float(epsilon_of(step))),
                       KEYWORD("training", value_bool(false)));
    return build_field(step->builder, norm, 0);
}

static Node *import_instance_norm(OnnxStep *step) {
    Node *x = step_input(step, 0);
    if (!has_channels(step, 3)) return NULL;
    return BUILD(step->builder, "nn.instance_norm", OPERAND(x), OPERAND(parameter(step, 1)),
                 OPERAND(parameter(step, 2)), KEYWORD("channel_axis", value_int(1)),
                 KEYWORD("axes", axes_value(step->builder, axes_from(2, x->type->rank))),
                 KEYWORD("epsilon", value_float(epsilon_of(step))));
}

// Opset 18 has a scale and an offset for each group, and later ones for each channel.
static Node *for_each_channel(OnnxStep *step, int index, int64_t groups) {
    Node *vector = parameter(step, index);
    int64_t channels = node_length(step_input(step, 0), 1);
    if (!check_input_rank(step->builder, vector, 1)) return NULL;
    if (node_length(vector, 0) != groups || groups == channels) return vector;
    return BUILD(step->builder, "repeat", OPERAND(vector), POSITIONAL(value_int(channels / groups)));
}

static Node *import_group_norm(OnnxStep *step) {
    Node *x = step_input(step, 0);
    int64_t groups = attribute_int(step, "num_groups", 0);
    if (!has_channels(step, 3)) return NULL;
    if (groups < 1) return import_error(step->builder, "it has no groups");
    return BUILD(step->builder, "nn.group_norm", OPERAND(x), OPERAND(for_each_channel(step, 1, groups)),
                 OPERAND(for_each_channel(step, 2, groups)), KEYWORD("num_groups", value_int(groups)),
                 KEYWORD("channel_axis", value_int(1)),
                 KEYWORD("axes", axes_value(step->builder, axes_from(2, x->type->rank))),
                 KEYWORD("epsilon", value_float(epsilon_of(step))));
}

// A scale or offset in the shape of the axes from `axis` on. It is `usual` throughout if it is left out.
static Node *over_last_axes(OnnxStep *step, int index, int axis, double usual) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0), *given = parameter(step, index);
    Shape shape = {.rank = x->type->rank - axis};
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = node_length(x, axis + i);
    if (!given) return filled(builder, &shape, x->type->dtype.storage, usual);
    if (given->type->rank > shape.rank) return with_shape(builder, given, &shape);
    Shape own = node_shape(given);
    if (shape_equal(&own, &shape)) return given;
    return BUILD(builder, "broadcast_to", OPERAND(given), POSITIONAL(ints_value(builder, shape.dims, shape.rank)));
}

static bool set_moments(OnnxStep *step, uint32_t axes, double epsilon) {
    Builder *builder = step->builder;
    if (!has_output(step, 1) && !has_output(step, 2)) return true;
    Node *x = converted(builder, step_input(step, 0), PLAIN(SCALAR_FLOAT32));
    Node *variance = plus_number(builder, reduced(builder, "variance", x, axes, true), epsilon);
    return set_output(step, 1, reduced(builder, "mean", x, axes, true)) &&
           set_output(step, 2, unary_call(builder, "rsqrt", variance));
}

static Node *import_layer_norm(OnnxStep *step) {
    Node *x = step_input(step, 0);
    int64_t axis;
    if (!attribute_axis(step, -1, x->type->rank, &axis)) return NULL;
    uint32_t axes = axes_from((int)axis, x->type->rank);
    double epsilon = epsilon_of(step);
    if (!set_moments(step, axes, epsilon)) return NULL;
    return BUILD(step->builder, "nn.layer_norm", OPERAND(x), OPERAND(over_last_axes(step, 1, (int)axis, 1)),
                 OPERAND(over_last_axes(step, 2, (int)axis, 0)), KEYWORD("axes", axes_value(step->builder, axes)),
                 KEYWORD("epsilon", value_float(epsilon)));
}

static Node *import_rms_norm(OnnxStep *step) {
    Node *x = step_input(step, 0);
    int64_t axis;
    if (!attribute_axis(step, -1, x->type->rank, &axis)) return NULL;
    Node *norm = BUILD(step->builder, "nn.rms_norm", OPERAND(x), OPERAND(over_last_axes(step, 1, (int)axis, 1)),
                       KEYWORD("axes", axes_value(step->builder, axes_from((int)axis, x->type->rank))),
                       KEYWORD("epsilon", value_float(epsilon_of(step))));
    return converted(step->builder, norm, step_input(step, 1)->type->dtype);
}

// A vector of zeros stays as it is, so its length is raised to the least positive number before the division.
static Node *import_lp_norm(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    int64_t axis, order = attribute_int(step, "p", 2);
    if (!attribute_axis(step, -1, x->type->rank, &axis)) return NULL;
    if (order != 1 && order != 2) return import_error(builder, "its `p` is neither 1 nor 2");
    Node *length = reduced(builder, "sum", unary_call(builder, order == 1 ? "abs" : "square", x), 1u << axis, true);
    if (order == 2) length = unary_call(builder, "sqrt", length);
    double least = x->type->dtype.storage == SCALAR_FLOAT16 ? 0x1p-24 : FLT_MIN;
    return binary_call(builder, "divide", x, binary_call(builder, "maximum", length, number_like(builder, x, least)));
}

const OnnxOperator onnx_norms[] = {
    {.name = "BatchNormalization", .build = import_batch_norm, .inputs = 5, .stem = "bn"},
    {.name = "GroupNormalization", .build = import_group_norm, .inputs = 3, .stem = "norm"},
    {.name = "InstanceNormalization", .build = import_instance_norm, .inputs = 3, .stem = "norm"},
    {.name = "LayerNormalization", .build = import_layer_norm, .inputs = 2, .stem = "norm"},
    {.name = "LpNormalization", .build = import_lp_norm, .inputs = 1, .stem = "unit"},
    {.name = "RMSNormalization", .build = import_rms_norm, .inputs = 2, .stem = "norm"},
    {0},
};
