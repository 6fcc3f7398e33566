// Shapes as values, and the operators that only mark a tensor.
#include "sema/ir/builder.h"
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"

static const Type *infer_shape_of(Infer *in) {
    const Type *x = arg_type(in->call, "expr");
    return type_shape(in->ctx, x->rank, x->dims);
}

static bool run_shape_of(Run *run) {
    const Shape *shape = &run_operand(run, 0)->shape;
    run->result = value_ints(run->arena, shape->dims, shape->rank);
    return true;
}

static const Type *infer_size(Infer *in) {
    return infer_ranked(in, PLAIN(SCALAR_INT64), 0);
}

static bool run_size(Run *run) {
    tensor_set_int(run->out, 0, tensor_count(run_operand(run, 0)));
    return true;
}

static const Type *infer_shape_to_tensor(Infer *in) {
    const Type *shape = arg_type(in->call, "expr");
    if (shape->kind != TYPE_SHAPE) return infer_fail(in, "expr", "needs a shape, such as `R.shape([2, 3])`");
    Dim rank = dim_const(shape->rank);
    return type_tensor(in->ctx, PLAIN(SCALAR_INT64), 1, rank.value == UNKNOWN_RANK ? NULL : &rank);
}

static bool run_shape_to_tensor(Run *run) {
    List lengths = arg_list(run->call, "expr");
    for (int i = 0; i < lengths.count; i++) tensor_set_int(run->out, i, lengths.items[i].integer);
    return true;
}

static const Type *infer_tensor_to_shape(Infer *in) {
    const Type *x = arg_type(in->call, "expr");
    if (!infer_rank(in, "expr", 1) || !infer_integer(in, "expr")) return NULL;
    if (!x->dims || !dim_is_static(x->dims[0])) return type_shape(in->ctx, UNKNOWN_RANK, NULL);
    if (x->dims[0].value > MAX_RANK) return infer_fail(in, "expr", "takes at most %d lengths", MAX_RANK);
    int rank = (int)x->dims[0].value;
    return type_shape(in->ctx, rank, rank ? NULL : x->dims);
}

static bool run_tensor_to_shape(Run *run) {
    const Tensor *x = run_operand(run, 0);
    run->result = value_tuple(run->arena, NULL, (int)tensor_count(x));
    for (int i = 0; i < run->result.list->count; i++) run->result.list->items[i] = value_int(tensor_get_int(x, i));
    return true;
}

static const Type *infer_unchanged(Infer *in) {
    return arg_type(in->call, infer_param(in, 0));
}

static Node *expand_stop_lift_params(Builder *builder, const Call *call) {
    return BUILD(builder, "stop_lift_params", {.value = arg(call, "x")});
}

static const Type *infer_to_vdevice(Infer *in) {
    Name device = device_named(in->ctx, arg_string(in->call, "dst_vdevice"));
    infer_set(in, "dst_vdevice", value_name(device));
    return type_with_device(in->ctx, arg_type(in->call, "data"), device);
}

static const Type *infer_wrap_param(Infer *in) {
    const Type *x = arg_type(in->call, "data");
    DType dtype = infer_dtype_or(in, "dtype", x->dtype);
    return dtype.quant ? infer_fail(in, "dtype", "cannot quantise") : type_with_dtype(in->ctx, x, dtype);
}

static bool run_wrap_param(Run *run) {
    tensor_copy(run->out, tensor_converted(run->scratch, run_operand(run, 0), run->out->dtype.storage));
    return true;
}

static const Type *infer_null_value(Infer *in) {
    (void)in;
    return type_any();
}

static bool run_null_value(Run *run) {
    run->result = NONE_VALUE;
    return true;
}

const Op shape_ops[] = {
    {"shape_of", "expr: Tensor", "A tensor's shape.", OP_ANY_DTYPE, infer_shape_of, run_shape_of},
    {"size", "expr: Tensor", "How many elements a tensor has.", OP_ANY_DTYPE, infer_size, run_size},
    {"shape_to_tensor", "expr: Operand", "A shape as an int64 vector.", 0, infer_shape_to_tensor, run_shape_to_tensor},
    {"tensor_to_shape", "expr: Tensor", "A vector of integers as a shape.", 0, infer_tensor_to_shape,
     run_tensor_to_shape},
    {"to_vdevice", "data: Tensor, dst_vdevice: str", "The same tensor, with another device in its type.", OP_ANY_DTYPE,
     infer_to_vdevice, run_copy},
    {"hint_on_device", "data: Tensor, dst_vdevice: str, memory_scope: str = \"global\"",
     "The same tensor, with a hint for TVM about where to keep it.", OP_ANY_DTYPE, infer_unchanged, run_copy},
    {"stop_lift_params", "x: Tensor", "The same tensor, with a hint for TVM not to compute it ahead of time.",
     OP_ANY_DTYPE, infer_unchanged, run_copy},
    {"builtin.stop_lift_params", "x: Tensor", "`R.stop_lift_params`, as TVM prints it.", OP_ANY_DTYPE, infer_unchanged,
     .expand = expand_stop_lift_params},
    {"wrap_param", "data: Tensor, dtype: dtype = \"float32\"", "A parameter, converted to `dtype`.", 0,
     infer_wrap_param, run_wrap_param},
    {"null_value", "", "A value that stands for nothing.", 0, infer_null_value, run_null_value},
    {0},
};
