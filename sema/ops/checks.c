#include "sema/ops/checks.h"

const Type *infer_fail(Infer *in, const char *param, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    infer_error(in, param, "%s %s", infer_name(in), vformat(in->ctx->arena, format, arguments));
    va_end(arguments);
    if (param && arg_node(in->call, param)) infer_label(in, param);
    return NULL;
}

bool infer_integer(Infer *in, const char *param) {
    DType dtype = arg_type(in->call, param)->dtype;
    if (dtype.storage == SCALAR_UNKNOWN || (scalar_is_int(dtype.storage) && !dtype.quant)) return true;
    return infer_fail(in, param, "needs integers for `%s`, not %s", param, dtype_text(in->ctx->arena, dtype));
}

bool infer_rank_at_least(Infer *in, const char *param, int rank) {
    int found = arg_type(in->call, param)->rank;
    if (found == UNKNOWN_RANK || found >= rank) return true;
    return infer_fail(in, param, "needs `%s` to have rank %d or more, not %d", param, rank, found);
}

bool infer_result_rank(Infer *in, int rank) {
    return rank <= MAX_RANK || infer_fail(in, NULL, "would give rank %d, and the limit is %d", rank, MAX_RANK);
}

bool infer_same_length(Infer *in, const char *first, int first_axis, const char *second, int second_axis) {
    const Type *a = arg_type(in->call, first), *b = arg_type(in->call, second);
    if (!a->dims || !b->dims) return true;
    first_axis += first_axis < 0 ? a->rank : 0;
    second_axis += second_axis < 0 ? b->rank : 0;
    if (!dim_differs(a->dims[first_axis], b->dims[second_axis])) return true;
    infer_fail(in, second, "needs axis %d of `%s` to be as long as axis %d of `%s`, but they are %s and %s",
               second_axis, second, first_axis, first, dim_text(in->ctx, b->dims[second_axis]),
               dim_text(in->ctx, a->dims[first_axis]));
    infer_label(in, first);
    return false;
}

bool infer_same_shape(Infer *in, const char *first, const char *second) {
    int rank = arg_type(in->call, first)->rank;
    if (rank != UNKNOWN_RANK && !infer_rank(in, second, rank)) return false;
    for (int axis = 0; axis < rank; axis++)
        if (!infer_same_length(in, first, axis, second, axis)) return false;
    return true;
}

bool infer_broadcasts_to(Infer *in, const char *param, const Type *target) {
    const Type *type = arg_type(in->call, param);
    if (target->rank != UNKNOWN_RANK && type->rank > target->rank)
        return infer_fail(in, param, "cannot broadcast `%s` from rank %d down to rank %d", param, type->rank,
                          target->rank);
    for (int i = 1; type->dims && target->dims && i <= type->rank; i++) {
        Dim length = type->dims[type->rank - i];
        if (dim_differs(length, dim_const(1)) && dim_differs(length, target->dims[target->rank - i]))
            return infer_fail(in, param, "cannot broadcast shape %s to %s", dims_text(in->ctx, type->dims, type->rank),
                              dims_text(in->ctx, target->dims, target->rank));
    }
    return true;
}

bool infer_number(Infer *in, const char *param) {
    const Type *type = arg_type(in->call, param);
    if (!type || type->kind == TYPE_PRIM) return true;
    return infer_fail(in, param, "needs a number for `%s`, not %s", param, type_text(in->ctx, type));
}

DType infer_dtype_or(Infer *in, const char *param, DType fallback) {
    DType dtype = arg_dtype(in->call, param);
    return dtype.storage == SCALAR_UNKNOWN ? fallback : dtype;
}

bool infer_index_dtype(Infer *in, const char *param) {
    DType dtype = arg_dtype(in->call, param);
    if (scalar_is_int(dtype.storage) && !dtype.quant) return true;
    return infer_fail(in, param, "needs an integer type for `%s`, not %s", param, dtype_text(in->ctx->arena, dtype));
}

bool infer_tensors(Infer *in, const char *param, OperandTypes *types) {
    List nodes = arg_list(in->call, param);
    const Type **items = NEW_ARRAY(in->ctx->arena, const Type *, nodes.count);
    for (int i = 0; i < nodes.count; i++) items[i] = nodes.items[i].node->type;
    *types = (OperandTypes){.items = items, .count = nodes.count};
    return nodes.count > 0 || infer_fail(in, param, "needs at least one tensor in `%s`", param);
}

bool infer_common_dtype(Infer *in, const char *param, OperandTypes types, DType *dtype) {
    DType known = {0};
    bool all_known = true;
    for (int i = 0; i < types.count; i++) {
        DType item = types.items[i]->dtype;
        if (item.storage == SCALAR_UNKNOWN) all_known = false;
        else if (known.storage == SCALAR_UNKNOWN) known = item;
        else if (!dtype_equal(known, item))
            return infer_fail(in, param, "needs one element type in `%s`, but item %d is %s and an earlier one %s",
                              param, i, dtype_text(in->ctx->arena, item), dtype_text(in->ctx->arena, known));
    }
    *dtype = all_known ? known : (DType){0};
    return true;
}

Lengths lengths_of(const Type *type) {
    Lengths lengths = {.rank = type->rank, .are_known = type->dims != NULL};
    for (int axis = 0; type->dims && axis < type->rank; axis++) lengths.dims[axis] = type->dims[axis];
    return lengths;
}

void lengths_append(Lengths *lengths, const Type *type, int from, int to) {
    if (!type->dims) lengths->are_known = false;
    for (int axis = from; axis < to; axis++)
        lengths->dims[lengths->rank++] = type->dims ? type->dims[axis] : dim_const(0);
}

void lengths_insert(Lengths *lengths, int axis, Dim length) {
    for (int i = lengths->rank++; i > axis; i--) lengths->dims[i] = lengths->dims[i - 1];
    lengths->dims[axis] = length;
}

bool lengths_broadcast(Lengths *lengths, const Type *type) {
    if (lengths->rank == UNKNOWN_RANK || type->rank == UNKNOWN_RANK) {
        *lengths = (Lengths){.rank = UNKNOWN_RANK};
        return true;
    }
    while (lengths->rank < type->rank) lengths_insert(lengths, 0, dim_const(1));
    bool can_compare = lengths->are_known && type->dims;
    lengths->are_known = can_compare;
    for (int i = 1; can_compare && i <= type->rank; i++) {
        Dim *length = &lengths->dims[lengths->rank - i];
        Fit fit = dim_broadcast(*length, type->dims[type->rank - i], length);
        if (fit == FIT_NEVER) return false;
        if (fit == FIT_MAYBE) lengths->are_known = false;
    }
    return true;
}

const Type *infer_tensor(Infer *in, DType dtype, const Lengths *lengths) {
    bool has_dims = lengths->rank == 0 || (lengths->are_known && lengths->rank != UNKNOWN_RANK);
    return type_tensor(in->ctx, dtype, lengths->rank, has_dims ? lengths->dims : NULL);
}

const Type *infer_ranked(Infer *in, DType dtype, int rank) {
    return infer_tensor(in, dtype, &(Lengths){.rank = rank});
}

uint32_t arg_axis_mask(const Call *call, const char *name) {
    int64_t axes[MAX_RANK];
    uint32_t mask = 0;
    for (int i = arg_ints(call, name, axes, MAX_RANK); i-- > 0;) mask |= 1u << axes[i];
    return mask;
}

bool arg_is_untyped(const Call *call, const char *name) {
    const Node *node = node_resolve(arg_node(call, name));
    return node->kind == NODE_CONSTANT && node->type->rank == UNKNOWN_RANK;
}
