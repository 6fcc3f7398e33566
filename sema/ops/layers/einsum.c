// Sums of products in Einstein's notation.
#include <ctype.h>

#include "sema/ops/checks.h"
#include "sema/ops/elements.h"

// An axis is labelled by a letter, or, under an ellipsis, by how far it is from the ellipsis's end.
enum { LABEL_COUNT = 128, MAX_OPERANDS = 32 };

typedef struct Labels {
    int count;
    int items[MAX_RANK];
} Labels;

typedef struct Subscripts {
    Labels operands[MAX_OPERANDS], result;
} Subscripts;

// Reads one term. Its ellipsis stands for `width` axes, or where that is negative, for what the letters leave of
// `rank`.
static const char *parse_term(const char **text, int rank, int width, Labels *labels) {
    size_t length = strcspn(*text, ",-");
    const char *at = *text, *end = at + length;
    int letters = 0, ellipses = 0;
    *text = end;
    for (const char *c = at; c < end; c++) letters += isalpha((unsigned char)*c) != 0;
    if (width < 0) width = MAX(rank - letters, 0);
    for (; at < end; at++) {
        bool is_ellipsis = str_starts_with(at, "...");
        if (*at == ' ') continue;
        if (is_ellipsis ? ellipses++ > 0 : !isalpha((unsigned char)*at))
            return "a term is letters and at most one `...`";
        if (labels->count + (is_ellipsis ? width : 1) > MAX_RANK) return "a term has too many axes";
        for (int back = width; is_ellipsis && back-- > 0;) labels->items[labels->count++] = back;
        if (is_ellipsis) at += 2;
        else labels->items[labels->count++] = (unsigned char)*at;
    }
    return rank == UNKNOWN_RANK || labels->count == rank ? NULL : "a term does not have a label for each axis";
}

// Returns what is wrong with them, or NULL.
static const char *parse_subscripts(const char *text, const int *ranks, int count, Subscripts *subscripts) {
    int uses[LABEL_COUNT] = {0}, width = 0;
    for (int i = 0; i < count; i++) {
        if (i > 0 && *text++ != ',') return "there are fewer terms than operands";
        Labels *labels = &subscripts->operands[i];
        const char *fault = parse_term(&text, ranks[i], -1, labels);
        if (fault) return fault;
        for (int axis = 0; axis < labels->count; axis++) uses[labels->items[axis]]++;
    }
    while (uses[width]) width++;
    Labels *result = &subscripts->result;
    if (!*text) {
        for (int back = width; back-- > 0;) result->items[result->count++] = back;
        for (int letter = 'A'; letter < LABEL_COUNT; letter++) {
            if (uses[letter] != 1) continue;
            if (result->count == MAX_RANK) return "the result has too many axes";
            result->items[result->count++] = letter;
        }
        return NULL;
    }
    if (!str_starts_with(text, "->")) return "there are more terms than operands";
    text += 2;
    const char *fault = parse_term(&text, UNKNOWN_RANK, width, result);
    for (int axis = 0; !fault && axis < result->count; axis++) {
        if (!uses[result->items[axis]]) return "the result has a label twice, or one that no operand has";
        uses[result->items[axis]] = 0;
    }
    return fault ? fault : *text ? "the result is more than one term" : NULL;
}

static const Type *infer_einsum(Infer *in) {
    OperandTypes operands;
    DType dtype;
    if (!infer_tensors(in, "operands", &operands) || !infer_common_dtype(in, "operands", operands, &dtype)) return NULL;
    if (operands.count > MAX_OPERANDS) return infer_fail(in, "operands", "takes at most %d operands", MAX_OPERANDS);
    int ranks[MAX_OPERANDS];
    for (int i = 0; i < operands.count; i++)
        if ((ranks[i] = operands.items[i]->rank) == UNKNOWN_RANK) return infer_ranked(in, dtype, UNKNOWN_RANK);
    Subscripts subscripts = {0};
    const char *fault = parse_subscripts(arg_string(in->call, "subscripts"), ranks, operands.count, &subscripts);
    if (fault) return infer_fail(in, "subscripts", "cannot use these subscripts: %s", fault);

    Dim extents[LABEL_COUNT];
    for (int label = 0; label < LABEL_COUNT; label++) extents[label] = dim_const(1);
    Lengths lengths = {.rank = subscripts.result.count, .are_known = true};
    for (int i = 0; i < operands.count; i++) {
        const Dim *dims = operands.items[i]->dims;
        lengths.are_known &= dims != NULL;
        for (int axis = 0; dims && axis < ranks[i]; axis++) {
            Dim *extent = &extents[subscripts.operands[i].items[axis]], before = *extent;
            Fit fit = dim_broadcast(before, dims[axis], extent);
            if (fit == FIT_NEVER)
                return infer_fail(in, "operands", "needs axis %d of operand %d to have length %s, not %s", axis, i,
                                  dim_text(in->ctx, before), dim_text(in->ctx, dims[axis]));
            if (fit == FIT_MAYBE && dim_is_static(dims[axis])) *extent = dims[axis];
            else if (fit == FIT_MAYBE && !dim_is_static(before)) *extent = dim_max(in->ctx, before, dims[axis]);
        }
    }
    for (int axis = 0; axis < lengths.rank; axis++) lengths.dims[axis] = extents[subscripts.result.items[axis]];
    return infer_tensor(in, dtype, &lengths);
}

// A loop over one label, with the step that it makes in each operand, and last in the result.
typedef struct Loop {
    int64_t extent, index;
    int64_t strides[MAX_OPERANDS + 1];
} Loop;

static void add_strides(Loop *loops, int operand, const Labels *labels, const Shape *shape) {
    int64_t strides[MAX_RANK];
    shape_strides(shape, strides);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1) continue;
        loops[labels->items[axis]].extent = shape->dims[axis];
        loops[labels->items[axis]].strides[operand] += strides[axis];
    }
}

static bool advance(Loop *loops, int loop_count, int64_t *places, int place_count) {
    for (Loop *loop = loops; loop < loops + loop_count; loop++) {
        bool wraps = ++loop->index == loop->extent;
        for (int i = 0; i < place_count; i++) places[i] += loop->strides[i] * (wraps ? 1 - loop->extent : 1);
        if (!wraps) return true;
        loop->index = 0;
    }
    return false;
}

static bool run_einsum(Run *run) {
    Arena *scratch = run->scratch;
    List operands = arg_list(run->call, "operands");
    int count = operands.count, ranks[MAX_OPERANDS], loop_count = 0;
    bool is_float = scalar_is_float(run->out->dtype.storage);
    double *reals[MAX_OPERANDS + 1];
    Integer *integers[MAX_OPERANDS + 1];
    for (int i = 0; i <= count; i++) {
        const Tensor *tensor = i < count ? operands.items[i].tensor : run->out;
        if (tensor_count(tensor) == 0) return true;
        if (i < count) ranks[i] = tensor->shape.rank;
        if (is_float) reals[i] = tensor_reals(scratch, tensor);
        else integers[i] = tensor_integers(scratch, tensor);
    }
    Subscripts subscripts = {0};
    parse_subscripts(arg_string(run->call, "subscripts"), ranks, count, &subscripts);
    Loop *loops = NEW_ARRAY(scratch, Loop, LABEL_COUNT);
    for (int i = 0; i < count; i++) add_strides(loops, i, &subscripts.operands[i], &operands.items[i].tensor->shape);
    add_strides(loops, count, &subscripts.result, &run->out->shape);
    for (int label = 0; label < LABEL_COUNT; label++)
        if (loops[label].extent > 0) loops[loop_count++] = loops[label];

    int64_t places[MAX_OPERANDS + 1] = {0};
    do {
        double real = 1;
        Integer integer = 1;
        for (int i = 0; i < count; i++) {
            if (is_float) real *= reals[i][places[i]];
            else integer = wrapping_multiply(integer, integers[i][places[i]]);
        }
        if (is_float) reals[count][places[count]] += real;
        else integers[count][places[count]] += integer;
    } while (advance(loops, loop_count, places, count + 1));
    if (is_float) tensor_store_reals(run->out, reals[count]);
    else tensor_store_integers(run->out, integers[count]);
    return true;
}

static const Type *infer_outer(Infer *in) {
    const Type *a = arg_type(in->call, "x1"), *b = arg_type(in->call, "x2");
    DType dtype;
    if (!infer_rank(in, "x1", 1) || !infer_rank(in, "x2", 1) || !infer_same_dtype(in, "x1", "x2", &dtype)) return NULL;
    return type_tensor(in->ctx, dtype, 2, a->dims && b->dims ? (Dim[]){a->dims[0], b->dims[0]} : NULL);
}

static bool run_outer(Run *run) {
    const Op *einsum = op_find(run->ctx, "einsum");
    Value args[] = {value_tuple(run->scratch, run->call->args, 2), value_string(run->ctx, "i,j")};
    Run as_einsum = *run;
    as_einsum.call = &(Call){.op = einsum, .signature = op_signature(run->ctx, einsum), .args = args};
    return run_einsum(&as_einsum);
}

const Op einsum_ops[] = {
    {"einsum", "operands: Tensors, subscripts: str", "Sums of products, written as for NumPy's `einsum`.", 0,
     infer_einsum, run_einsum},
    {"outer", "x1: Tensor, x2: Tensor", "The product of each element of one vector with each of another.", 0,
     infer_outer, run_outer},
    {0},
};
