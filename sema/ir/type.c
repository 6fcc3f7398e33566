#include "sema/ir/type.h"

static const Type *keep(Context *ctx, Type type) {
    return COPY_ARRAY(ctx->arena, Type, &type, 1);
}

static const Dim *keep_dims(Context *ctx, int rank, const Dim *dims) {
    static const Dim none[1];
    if (rank == 0) return none;
    return dims && rank > 0 ? COPY_ARRAY(ctx->arena, Dim, dims, rank) : NULL;
}

const Type *type_any(void) {
    static const Type any = {.kind = TYPE_ANY, .rank = UNKNOWN_RANK};
    return &any;
}

const Type *type_tensor(Context *ctx, DType dtype, int rank, const Dim *dims) {
    return keep(ctx, (Type){.kind = TYPE_TENSOR, .rank = rank, .dims = keep_dims(ctx, rank, dims), .dtype = dtype});
}

const Type *type_static(Context *ctx, DType dtype, const Shape *shape) {
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) dims[axis] = dim_const(shape->dims[axis]);
    return type_tensor(ctx, dtype, shape->rank, dims);
}

const Type *type_shape(Context *ctx, int rank, const Dim *dims) {
    return keep(ctx, (Type){.kind = TYPE_SHAPE, .rank = rank, .dims = keep_dims(ctx, rank, dims)});
}

const Type *type_prim(Context *ctx, Scalar scalar) {
    return keep(ctx, (Type){.kind = TYPE_PRIM, .rank = UNKNOWN_RANK, .dtype = PLAIN(scalar)});
}

const Type *type_length(Context *ctx, Dim value) {
    return keep(ctx, (Type){.kind = TYPE_PRIM,
                            .rank = 1,
                            .dims = COPY_ARRAY(ctx->arena, Dim, &value, 1),
                            .dtype = PLAIN(SCALAR_INT64)});
}

const Type *type_tuple(Context *ctx, const Type *const *fields, int count) {
    const Type **kept = COPY_ARRAY(ctx->arena, const Type *, fields, count);
    return keep(ctx, (Type){.kind = TYPE_TUPLE, .rank = UNKNOWN_RANK, .count = count, .fields = kept});
}

const Type *type_callable(Context *ctx, const Type *const *params, int count, const Type *result, bool is_pure) {
    Type type = {.kind = TYPE_CALLABLE, .rank = UNKNOWN_RANK, .count = count, .is_pure = is_pure, .result = result};
    type.fields = COPY_ARRAY(ctx->arena, const Type *, params, MAX(count, 0));
    return keep(ctx, type);
}

const Type *type_with_dtype(Context *ctx, const Type *type, DType dtype) {
    if (dtype_equal(type->dtype, dtype)) return type;
    Type changed = *type;
    changed.dtype = dtype;
    return keep(ctx, changed);
}

static bool has_ellipsis(const Type *type) {
    return type->choices && type->choices->has_ellipsis;
}

// The axis of a tensor of that rank which the written length `index` describes.
static int axis_of_written(const TypeChoices *choices, int index, int rank) {
    return index < choices->ellipsis_at ? index : rank - (choices->dim_count - index);
}

const Type *type_choose(Context *ctx, const Type *type, int dtype_index, const Dim *skipped, int skipped_count) {
    const TypeChoices *choices = type->choices;
    if (!choices) return type;
    Type chosen = *type;
    chosen.choices = NULL;
    if (choices->dtype_count) chosen.dtype = choices->dtypes[dtype_index];
    if (choices->has_ellipsis) {
        Dim dims[MAX_RANK];
        chosen.rank = choices->dim_count + skipped_count;
        ASSERT(chosen.rank <= MAX_RANK);
        for (int i = 0; i < choices->dim_count; i++) dims[axis_of_written(choices, i, chosen.rank)] = choices->dims[i];
        for (int i = 0; i < skipped_count; i++) dims[choices->ellipsis_at + i] = skipped[i];
        chosen.dims = keep_dims(ctx, chosen.rank, dims);
    }
    return keep(ctx, chosen);
}

Name device_named(Context *ctx, const char *text) {
    if (!strchr(text, ':')) return intern(ctx, format(ctx->arena, "%s:0", text));
    return intern_range(ctx, text, strlen(text) - (str_ends_with(text, ":global") ? strlen(":global") : 0));
}

const Type *type_with_device(Context *ctx, const Type *type, Name device) {
    if (type->device == device) return type;
    Type changed = *type;
    changed.device = device;
    return keep(ctx, changed);
}

static bool is_small(const Type *type, int depth, int *parts) {
    if (depth > MAX_TYPE_DEPTH || ++*parts > MAX_TYPE_PARTS) return false;
    for (int i = 0; i < type->count; i++)
        if (!is_small(type->fields[i], depth + 1, parts)) return false;
    return !type->result || is_small(type->result, depth + 1, parts);
}

bool type_is_within_limits(const Type *type) {
    return is_small(type, 0, &(int){0});
}

static int known_dims(const Type *type) {
    return type->dims ? type->rank : 0;
}

bool type_is_static(const Type *type) {
    for (int axis = 0; axis < known_dims(type); axis++)
        if (!dim_is_static(type->dims[axis])) return false;
    for (int i = 0; i < type->count; i++)
        if (!type_is_static(type->fields[i])) return false;
    const Quant *quant = type->dtype.quant;
    switch (type->kind) {
    case TYPE_TENSOR:
        return type->dims && type->dtype.storage != SCALAR_UNKNOWN && (!quant || (quant->scales && quant->zero_points));
    case TYPE_SHAPE: return type->dims;
    case TYPE_TUPLE:
    case TYPE_PRIM: return true;
    default: return false;
    }
}

Shape type_to_shape(const Type *type) {
    Shape shape = {.rank = known_dims(type)};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = type->dims[axis].value;
    return shape;
}

int64_t type_bytes(const Type *type) {
    int64_t bytes = scalar_bytes(type->dtype.storage);
    for (int axis = 0; axis < known_dims(type); axis++)
        if (__builtin_mul_overflow(bytes, type->dims[axis].value, &bytes)) return INT64_MAX;
    return bytes;
}

static bool choices_equal(const TypeChoices *a, const TypeChoices *b) {
    if (!a || !b) return a == b;
    if (a->dtype_count != b->dtype_count || a->has_ellipsis != b->has_ellipsis || a->dim_count != b->dim_count ||
        a->ellipsis_at != b->ellipsis_at)
        return false;
    for (int i = 0; i < a->dtype_count; i++)
        if (!dtype_equal(a->dtypes[i], b->dtypes[i])) return false;
    for (int i = 0; i < a->dim_count; i++)
        if (!dim_equal(a->dims[i], b->dims[i])) return false;
    return true;
}

bool type_equal(const Type *a, const Type *b) {
    if (a == b) return true;
    if (!choices_equal(a->choices, b->choices)) return false;
    if (a->kind != b->kind || a->rank != b->rank || !a->dims != !b->dims || !dtype_equal(a->dtype, b->dtype) ||
        a->device != b->device || a->count != b->count || a->is_pure != b->is_pure)
        return false;
    for (int axis = 0; axis < known_dims(a); axis++)
        if (!dim_equal(a->dims[axis], b->dims[axis])) return false;
    for (int i = 0; i < a->count; i++)
        if (!type_equal(a->fields[i], b->fields[i])) return false;
    return !a->result || type_equal(a->result, b->result);
}

static Fit both(Fit a, Fit b) {
    return MIN(a, b);
}

// Compares the scales, or the zero points, of two quantisations. Either side may leave them out.
static Fit quant_part_fit(const Quant *found, const void *found_part, const Quant *wanted, const void *wanted_part) {
    if (!wanted_part) return FIT_ALWAYS;
    if (!found_part) return FIT_MAYBE;
    // Scales and zero points are both four bytes. One wanted zero point stands for that of every channel.
    bool repeats = wanted->count == 1 && !wanted->scales;
    if (!repeats && (found->count != wanted->count || found->axis != wanted->axis)) return FIT_NEVER;
    for (int i = 0; i < found->count; i++)
        if (memcmp((const char *)found_part + 4 * i, (const char *)wanted_part + (repeats ? 0 : 4 * i), 4) != 0)
            return FIT_NEVER;
    return FIT_ALWAYS;
}

Fit dtype_fit(DType found, DType wanted) {
    if (wanted.storage == SCALAR_UNKNOWN && !wanted.quant) return FIT_ALWAYS;
    if (found.storage == SCALAR_UNKNOWN) return FIT_MAYBE;
    if ((wanted.storage != SCALAR_UNKNOWN && found.storage != wanted.storage) || !found.quant != !wanted.quant)
        return FIT_NEVER;
    const Quant *a = found.quant, *b = wanted.quant;
    if (a == b) return FIT_ALWAYS;
    if (b->axis != PER_TENSOR && a->axis != b->axis) return FIT_NEVER;
    return both(quant_part_fit(a, a->scales, b, b->scales), quant_part_fit(a, a->zero_points, b, b->zero_points));
}

static Fit length_fit(Dim found, Dim wanted) {
    return dim_equal(found, wanted) ? FIT_ALWAYS : dim_differs(found, wanted) ? FIT_NEVER : FIT_MAYBE;
}

static Fit shape_fit(const Type *found, const Type *wanted) {
    if (wanted->rank == UNKNOWN_RANK) return FIT_ALWAYS;
    if (found->rank == UNKNOWN_RANK) return FIT_MAYBE;
    if (found->rank != wanted->rank) return FIT_NEVER;
    if (!wanted->dims) return FIT_ALWAYS;
    if (!found->dims) return FIT_MAYBE;
    Fit fit = FIT_ALWAYS;
    for (int axis = 0; axis < found->rank; axis++) fit = both(fit, length_fit(found->dims[axis], wanted->dims[axis]));
    return fit;
}

static Fit choices_fit(const Type *found, const TypeChoices *choices) {
    Fit fit = choices->dtype_count ? FIT_NEVER : FIT_ALWAYS;
    for (int i = 0; i < choices->dtype_count; i++) {
        Fit member = dtype_fit(found->dtype, choices->dtypes[i]);
        fit = MAX(fit, member);
    }
    if (choices->dim_count == 0) return fit;
    if (found->rank != UNKNOWN_RANK && found->rank < choices->dim_count) return FIT_NEVER;
    if (!found->dims) return both(fit, FIT_MAYBE);
    for (int i = 0; i < choices->dim_count; i++)
        fit = both(fit, length_fit(found->dims[axis_of_written(choices, i, found->rank)], choices->dims[i]));
    return fit;
}

static Fit callable_fit(const Type *found, const Type *wanted) {
    if (wanted->is_pure && !found->is_pure) return FIT_NEVER;
    Fit fit = type_fit(found->result, wanted->result);
    if (wanted->count < 0) return fit;
    if (found->count < 0) return both(fit, FIT_MAYBE);
    if (found->count != wanted->count) return FIT_NEVER;
    for (int i = 0; i < found->count; i++) fit = both(fit, type_fit(wanted->fields[i], found->fields[i]));
    return fit;
}

Fit type_fit(const Type *found, const Type *wanted) {
    if (found == wanted || wanted->kind == TYPE_ANY) return FIT_ALWAYS;
    if (found->kind == TYPE_ANY) return FIT_MAYBE;
    if (found->kind != wanted->kind) return FIT_NEVER;
    if (found->kind == TYPE_CALLABLE) return callable_fit(found, wanted);
    if (found->count != wanted->count) return FIT_NEVER;
    Fit fit = both(dtype_fit(found->dtype, wanted->dtype), shape_fit(found, wanted));
    if (wanted->choices) fit = both(fit, choices_fit(found, wanted->choices));
    if (wanted->device && wanted->device != found->device) fit = both(fit, found->device ? FIT_NEVER : FIT_MAYBE);
    for (int i = 0; i < found->count; i++) fit = both(fit, type_fit(found->fields[i], wanted->fields[i]));
    return fit;
}

const Type *type_join(Context *ctx, const Type *a, const Type *b) {
    if (type_equal(a, b)) return a;
    if (a->kind == TYPE_CALLABLE && b->kind == TYPE_CALLABLE)
        return type_callable(ctx, NULL, -1, type_join(ctx, a->result, b->result), a->is_pure && b->is_pure);
    if (a->kind != b->kind || a->count != b->count) return type_any();
    if (a->kind == TYPE_PRIM) return dtype_equal(a->dtype, b->dtype) ? type_prim(ctx, a->dtype.storage) : type_any();
    const Type **fields = NEW_ARRAY(ctx->arena, const Type *, a->count);
    for (int i = 0; i < a->count; i++) fields[i] = type_join(ctx, a->fields[i], b->fields[i]);
    Type join = {
        .kind = a->kind, .rank = a->rank == b->rank ? a->rank : UNKNOWN_RANK, .count = a->count, .fields = fields};
    if (b->dims && shape_fit(a, b) == FIT_ALWAYS) join.dims = a->dims;
    if (dtype_equal(a->dtype, b->dtype)) join.dtype = a->dtype;
    if (a->device == b->device) join.device = a->device;
    return keep(ctx, join);
}

static void bind_dim(Context *ctx, Dim declared, Dim found, DimBindings *bindings) {
    Name variable = dim_as_var(declared);
    if (variable && !dim_lookup(bindings, variable))
        vec_push(ctx->arena, bindings, (DimBinding){.variable = variable, .value = found});
}

static void bind_around_ellipsis(Context *ctx, const TypeChoices *choices, const Type *found, DimBindings *bindings) {
    // Two patterns' types are compared where a replacement repeats an annotation.
    bool is_alike = has_ellipsis(found) && found->choices->dim_count == choices->dim_count;
    for (int i = 0; i < choices->dim_count; i++) {
        if (is_alike) bind_dim(ctx, choices->dims[i], found->choices->dims[i], bindings);
        else if (known_dims(found) >= choices->dim_count)
            bind_dim(ctx, choices->dims[i], found->dims[axis_of_written(choices, i, found->rank)], bindings);
    }
}

void type_bind_dims(Context *ctx, const Type *declared, const Type *found, DimBindings *bindings) {
    if (declared->kind != found->kind || declared->count != found->count) return;
    if (has_ellipsis(declared)) bind_around_ellipsis(ctx, declared->choices, found, bindings);
    if (declared->rank != found->rank) return;
    for (int axis = 0; found->dims && axis < known_dims(declared); axis++)
        bind_dim(ctx, declared->dims[axis], found->dims[axis], bindings);
    for (int i = 0; declared->kind == TYPE_TUPLE && i < declared->count; i++)
        type_bind_dims(ctx, declared->fields[i], found->fields[i], bindings);
}

typedef const Dim *DimsChange(Context *ctx, const Type *type, const void *data);

// Changes the lengths of every tensor and shape within `type`.
static const Type *change_dims(Context *ctx, const Type *type, DimsChange *change, const void *data) {
    if (type->kind == TYPE_ANY || type_is_static(type)) return type;
    Type changed = *type;
    if (known_dims(type) > 0) changed.dims = change(ctx, type, data);
    if (has_ellipsis(type)) {
        TypeChoices *choices = COPY_ARRAY(ctx->arena, TypeChoices, type->choices, 1);
        choices->dims =
            change(ctx, &(Type){.kind = TYPE_SHAPE, .rank = choices->dim_count, .dims = choices->dims}, data);
        if (!choices->dims) choices->dim_count = choices->ellipsis_at = 0;
        changed.choices = choices;
    }
    if (type->kind == TYPE_PRIM && !changed.dims) changed.rank = UNKNOWN_RANK;
    const Type **fields = NEW_ARRAY(ctx->arena, const Type *, MAX(type->count, 0));
    for (int i = 0; i < type->count; i++) fields[i] = change_dims(ctx, type->fields[i], change, data);
    changed.fields = fields;
    if (type->result) changed.result = change_dims(ctx, type->result, change, data);
    return keep(ctx, changed);
}

static const Dim *substituted(Context *ctx, const Type *type, const void *bindings) {
    Dim *dims = NEW_ARRAY(ctx->arena, Dim, type->rank);
    for (int axis = 0; axis < type->rank; axis++) dims[axis] = dim_substitute(ctx, type->dims[axis], bindings);
    return dims;
}

const Type *type_substitute(Context *ctx, const Type *type, const DimBindings *bindings) {
    return bindings && bindings->count ? change_dims(ctx, type, substituted, bindings) : type;
}

static const Dim *kept_if_known(Context *ctx, const Type *type, const void *known) {
    Names used = {0};
    type_collect_vars(ctx->arena, type, false, &used);
    vec_each(name, &used)
        if (!names_contain(known, *name)) return NULL;
    return type->dims;
}

const Type *type_forget_dims(Context *ctx, const Type *type, const Names *known) {
    // A function's own variables are defined by its parameters.
    return type->kind == TYPE_CALLABLE ? type : change_dims(ctx, type, kept_if_known, known);
}

void type_collect_vars(Arena *arena, const Type *type, bool defining, Names *names) {
    const Dim *dims = has_ellipsis(type) ? type->choices->dims : type->dims;
    int count = has_ellipsis(type) ? type->choices->dim_count : known_dims(type);
    for (int i = 0; i < count; i++)
        if (!defining || dim_as_var(dims[i])) dim_collect_vars(arena, dims[i], names);
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->count; i++)
        type_collect_vars(arena, type->fields[i], defining, names);
}
