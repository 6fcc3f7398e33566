// Moving elements to where an index map says.
#include "sema/ir/dim_terms.h"
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"

static int index_position(const IndexMap *map, Name name) {
    for (int i = 0; i < map->indices.count; i++)
        if (map->indices.items[i] == name) return i;
    return -1;
}

// The least and the greatest value of an expression, as the indices run over the operand.
typedef struct Bounds {
    Dim low, high;
} Bounds;

typedef struct IndexDomain {
    Context *ctx;
    const IndexMap *map;
    const Dim *lengths;
    bool is_supported; // until an expression is met that cannot be bounded
} IndexDomain;

static Bounds bounds_of(IndexDomain *domain, Dim expression);

static Bounds atom_bounds(IndexDomain *domain, const Atom *atom) {
    Context *ctx = domain->ctx;
    if (atom->kind == ATOM_VARIABLE) {
        int position = index_position(domain->map, atom->name);
        if (position < 0) return (Bounds){.low = dim_of_atom(ctx, atom), .high = dim_of_atom(ctx, atom)};
        return (Bounds){.low = dim_const(0), .high = dim_sub(ctx, domain->lengths[position], dim_const(1))};
    }
    Bounds left = bounds_of(domain, atom->left), right = bounds_of(domain, atom->right);
    Dim divisor = right.low;
    if (!dim_equal(divisor, right.high) || (dim_is_static(divisor) && divisor.value < 1)) domain->is_supported = false;
    if (atom->kind == ATOM_MOD) return (Bounds){.low = dim_const(0), .high = dim_sub(ctx, divisor, dim_const(1))};
    if (atom->kind != ATOM_FLOORDIV) domain->is_supported = false;
    return (Bounds){.low = dim_floordiv(ctx, left.low, divisor), .high = dim_floordiv(ctx, left.high, divisor)};
}

static Bounds bounds_of(IndexDomain *domain, Dim expression) {
    Context *ctx = domain->ctx;
    Bounds sum = {.low = dim_const(expression.value), .high = dim_const(expression.value)};
    for (int i = 0; expression.sum && i < expression.sum->count; i++) {
        const DimTerm *term = &expression.sum->items[i];
        Bounds product = {.low = dim_const(term->coefficient), .high = dim_const(term->coefficient)};
        for (int j = 0; j < term->degree; j++) {
            Bounds factor = atom_bounds(domain, term->factors[j]);
            product =
                (Bounds){.low = dim_mul(ctx, product.low, factor.low), .high = dim_mul(ctx, product.high, factor.high)};
        }
        if (term->coefficient < 0) product = (Bounds){.low = product.high, .high = product.low};
        sum = (Bounds){.low = dim_add(ctx, sum.low, product.low), .high = dim_add(ctx, sum.high, product.high)};
    }
    return sum;
}

static const Type *infer_layout_transform(Infer *in) {
    const Type *x = arg_type(in->call, "x");
    const IndexMap *map = arg(in->call, "index_map").index_map;
    Value pad = arg(in->call, "pad_value");
    // Older versions of TVM print these, which say how the result is addressed and not what it holds.
    infer_set(in, "axis_separators", NONE_VALUE);
    infer_set(in, "input_axis_separators", NONE_VALUE);
    if (!infer_number(in, "pad_value") || !infer_result_rank(in, map->results.count)) return NULL;
    if (pad.kind == VALUE_FLOAT && !x->dtype.quant && scalar_is_int(x->dtype.storage))
        return infer_fail(in, "pad_value", "cannot pad %s with a float", scalar_name(x->dtype.storage));
    if (value_is_number(pad) && scalar_is_float(x->dtype.storage))
        infer_set(in, "pad_value", value_float(scalar_round(x->dtype.storage, value_to_double(pad))));
    if (x->rank != UNKNOWN_RANK && x->rank != map->indices.count)
        return infer_fail(in, "x", "has a map of %d indices for a tensor of rank %d", map->indices.count, x->rank);
    Lengths lengths = {.rank = map->results.count, .are_known = x->dims != NULL};
    IndexDomain domain = {.ctx = in->ctx, .map = map, .lengths = x->dims, .is_supported = true};
    for (int axis = 0; x->dims && axis < lengths.rank; axis++) {
        Bounds bounds = bounds_of(&domain, map->results.items[axis]);
        if (!domain.is_supported)
            return infer_fail(in, "index_map", "takes only sums, products, and `//` and `%%` by a positive length");
        if (dim_differs(bounds.low, dim_const(0)))
            return infer_fail(in, "index_map", "needs each new index to start at 0, but index %d starts at %s", axis,
                              dim_text(in->ctx, bounds.low));
        lengths.dims[axis] = dim_add(in->ctx, bounds.high, dim_const(1));
    }
    return infer_tensor(in, x->dtype, &lengths);
}

// Arithmetic wraps, and the caller checks the outcome against the result's shape.
static int64_t evaluate(const IndexMap *map, Dim expression, const int64_t *index) {
    uint64_t sum = (uint64_t)expression.value;
    for (int i = 0; expression.sum && i < expression.sum->count; i++) {
        const DimTerm *term = &expression.sum->items[i];
        uint64_t product = (uint64_t)term->coefficient;
        for (int j = 0; j < term->degree; j++) {
            const Atom *atom = term->factors[j];
            if (atom->kind == ATOM_VARIABLE) {
                product *= (uint64_t)index[index_position(map, atom->name)];
                continue;
            }
            int64_t left = evaluate(map, atom->left, index), right = evaluate(map, atom->right, index);
            product *= (uint64_t)(atom->kind == ATOM_MOD ? floor_mod(left, right) : floor_div(left, right));
        }
        sum += product;
    }
    return (int64_t)sum;
}

static bool run_layout_transform(Run *run) {
    const Tensor *x = run_operand(run, 0);
    const IndexMap *map = arg(run->call, "index_map").index_map;
    const Shape *shape = &run->out->shape;
    tensor_fill(run->out, arg_given(run->call, "pad_value") ? arg(run->call, "pad_value") : value_int(0));
    bool *is_taken = NEW_ARRAY(run->scratch, bool, tensor_count(run->out));
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0, count = tensor_count(x); i < count; i++, shape_next(&x->shape, index)) {
        int64_t place = 0;
        for (int axis = 0; axis < shape->rank; axis++) {
            int64_t at = evaluate(map, map->results.items[axis], index);
            if (at < 0 || at >= shape->dims[axis]) return run_error(run, "maps an element outside its result");
            place = place * shape->dims[axis] + at;
        }
        if (is_taken[place]) return run_error(run, "maps two elements to one place");
        is_taken[place] = true;
        element_copy(run->out, place, x, i);
    }
    return true;
}

const Op layout_ops[] = {
    {"layout_transform",
     "x: Tensor, index_map: index_map, pad_value: number = None, *, axis_separators: ints = None, "
     "input_axis_separators: ints = None",
     "Moves each element to where a map of its indices says. Places that are left over hold `pad_value`, or 0.",
     OP_QUANTISED, infer_layout_transform, run_layout_transform},
    {0},
};
