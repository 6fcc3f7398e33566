// Types as Python text.
#include "sema/ir/type.h"

static void print_dims(Text *out, const Dim *dims, int rank, bool as_strings) {
    for (int axis = 0; axis < rank; axis++) {
        const char *quote = as_strings && !dim_is_static(dims[axis]) ? "\"" : "";
        if (axis > 0) text_append(out, ", ");
        text_append(out, quote);
        dim_print(out, dims[axis]);
        text_append(out, quote);
    }
}

static void print_dims_tuple(Text *out, const Dim *dims, int rank, bool as_strings) {
    text_append(out, "(");
    print_dims(out, dims, rank, as_strings);
    text_append(out, rank == 1 ? ",)" : ")");
}

static void start_argument(Text *out, int *count, const char *keyword) {
    text_append(out, (*count)++ ? ", " : "(");
    text_append(out, keyword);
}

static void print_dims_with_ellipsis(Text *out, const TypeChoices *choices, bool as_strings) {
    int before = choices->ellipsis_at, after = choices->dim_count - before;
    text_append(out, "(");
    print_dims(out, choices->dims, before, as_strings);
    text_printf(out, "%s...%s", before ? ", " : "", after ? ", " : before ? "" : ",");
    print_dims(out, choices->dims + before, after, as_strings);
    text_append(out, ")");
}

static void print_dtype_set(Text *out, const TypeChoices *choices, TypeStyle style) {
    for (int i = 0; i < choices->dtype_count; i++) {
        text_append(out, i ? ", " : "(");
        dtype_print(out, choices->dtypes[i], style == TYPE_IN_MESSAGE);
    }
    text_append(out, choices->dtype_count == 1 ? ",)" : ")");
}

static void print_tensor(Text *out, const Type *type, TypeStyle style) {
    int count = 0;
    text_append(out, type->is_constant ? "R.Constant" : "R.Tensor");
    if (type->dims) {
        start_argument(out, &count, "");
        print_dims_tuple(out, type->dims, type->rank, style == TYPE_IN_SIGNATURE);
    }
    if (type->choices && type->choices->has_ellipsis) {
        start_argument(out, &count, "");
        print_dims_with_ellipsis(out, type->choices, style == TYPE_IN_SIGNATURE);
    }
    if (type->choices && type->choices->dtype_count) {
        start_argument(out, &count, "dtype=");
        print_dtype_set(out, type->choices, style);
    } else if (type->dtype.storage != SCALAR_UNKNOWN || type->dtype.quant) {
        start_argument(out, &count, "dtype=");
        dtype_print(out, type->dtype, style == TYPE_IN_MESSAGE);
    }
    if (!type->dims && type->rank != UNKNOWN_RANK) {
        start_argument(out, &count, "ndim=");
        text_printf(out, "%d", type->rank);
    }
    if (type->device) {
        start_argument(out, &count, "vdevice=");
        text_append_quoted(out, type->device);
    }
    if (count) text_append(out, ")");
}

static void print_shape(Text *out, const Type *type, TypeStyle style) {
    if (!type->dims) {
        text_printf(out, "R.Shape(ndim=%d)", type->rank);
        return;
    }
    text_append(out, "R.Shape([");
    print_dims(out, type->dims, type->rank, style == TYPE_IN_SIGNATURE);
    text_append(out, "])");
}

static void print_fields(Text *out, const Type *type, TypeStyle style) {
    for (int i = 0; i < type->count; i++) {
        if (i > 0) text_append(out, ", ");
        type_print(out, type->fields[i], style);
    }
}

static void print_prim(Text *out, const Type *type, TypeStyle style) {
    if (!type->dims) {
        text_printf(out, "R.Prim(\"%s\")", scalar_name(type->dtype.storage));
        return;
    }
    const char *quote = style == TYPE_IN_SIGNATURE && !dim_is_static(*type->dims) ? "\"" : "";
    text_printf(out, "R.Prim(value=%s", quote);
    dim_print(out, *type->dims);
    text_printf(out, "%s)", quote);
}

static void print_callable(Text *out, const Type *type, TypeStyle style) {
    text_append(out, "R.Callable(");
    if (type->count >= 0) {
        text_append(out, "(");
        print_fields(out, type, style);
        text_append(out, type->count == 1 ? ",), " : "), ");
    } else {
        text_append(out, "None, ");
    }
    type_print(out, type->result, style);
    text_append(out, type->is_pure ? ", True)" : ", False)");
}

void type_print(Text *out, const Type *type, TypeStyle style) {
    switch (type->kind) {
    case TYPE_ANY: text_append(out, "R.Any"); break;
    case TYPE_TENSOR: print_tensor(out, type, style); break;
    case TYPE_SHAPE: print_shape(out, type, style); break;
    case TYPE_PRIM: print_prim(out, type, style); break;
    case TYPE_CALLABLE: print_callable(out, type, style); break;
    case TYPE_TUPLE:
        text_append(out, "R.Tuple(");
        print_fields(out, type, style);
        text_append(out, ")");
        break;
    }
}

const char *type_text(Context *ctx, const Type *type) {
    Text text = {.arena = ctx->arena};
    type_print(&text, type, TYPE_IN_MESSAGE);
    return text_string(&text);
}

const char *dims_text(Context *ctx, const Dim *dims, int rank) {
    Text text = {.arena = ctx->arena};
    print_dims_tuple(&text, dims, rank, false);
    return text_string(&text);
}
