// Scaled dot-product attention, on tensors of (batch, sequence, heads, depth).
#include <math.h>
#include <stdlib.h>

#include "sema/ir/builder.h"
#include "sema/ops/checks.h"
#include "sema/ops/elements.h"
#include "sema/ops/movement/selection.h"

enum { BATCH, SEQUENCE, HEADS, DEPTH };

static bool infer_options(Infer *in) {
    static const char *const masks[] = {"TopLeft", "BottomRight", NULL};
    if (arg_given(in->call, "causal_mask") && infer_choice(in, "causal_mask", masks) < 0) return false;
    if (arg_given(in->call, "window_size") && arg_int(in->call, "window_size") < 1)
        return infer_fail(in, "window_size", "needs a positive `window_size`");
    // TVM keeps the scale as a float32.
    if (arg_given(in->call, "scale"))
        infer_set(in, "scale", value_float(scalar_round(SCALAR_FLOAT32, arg_float(in->call, "scale"))));
    return true;
}

static const Type *infer_attention(Infer *in) {
    Context *ctx = in->ctx;
    const char *query = infer_param(in, 0), *key = infer_param(in, 1), *value = infer_param(in, 2);
    const Type *q = arg_type(in->call, query), *k = arg_type(in->call, key), *v = arg_type(in->call, value);
    DType dtype;
    if (!infer_rank(in, query, 4) || !infer_rank(in, key, 4) || !infer_rank(in, value, 4) || !infer_options(in) ||
        !infer_same_dtype(in, query, key, &dtype) || !infer_same_dtype(in, query, value, &dtype))
        return NULL;
    if (!infer_same_length(in, query, BATCH, key, BATCH) || !infer_same_length(in, query, DEPTH, key, DEPTH))
        return NULL;
    for (int axis = BATCH; axis < DEPTH; axis++)
        if (!infer_same_length(in, key, axis, value, axis)) return NULL;
    if (!q->dims || !k->dims || !v->dims) return infer_ranked(in, q->dtype, 4);
    if (dim_is(k->dims[HEADS], 0) || dim_differs(dim_mod(ctx, q->dims[HEADS], k->dims[HEADS]), dim_const(0)))
        return infer_fail(in, key, "cannot share %s key heads equally among %s query heads",
                          dim_text(ctx, k->dims[HEADS]), dim_text(ctx, q->dims[HEADS]));
    Dim scores[] = {q->dims[BATCH], q->dims[HEADS], q->dims[SEQUENCE], k->dims[SEQUENCE]};
    if (arg_given(in->call, "bias") &&
        !(infer_rank(in, "bias", 4) && infer_broadcasts_to(in, "bias", type_shape(ctx, 4, scores))))
        return NULL;
    return type_tensor(ctx, q->dtype, 4, (Dim[]){q->dims[BATCH], q->dims[SEQUENCE], q->dims[HEADS], v->dims[DEPTH]});
}

typedef struct Attention {
    const Call *call;
    const double *queries, *keys, *values;
    double *out, *weights;
    int64_t heads, key_heads, depth, value_depth;
    double scale;
} Attention;

// Steps of a sequence, counted through the whole batch.
typedef struct SequenceRange {
    int64_t first, count;
} SequenceRange;

static Attention start_attention(Run *run) {
    const Tensor *q = run_operand(run, 0), *k = run_operand(run, 1), *v = run_operand(run, 2);
    int64_t depth = q->shape.dims[DEPTH];
    return (Attention){
        .call = run->call,
        .queries = tensor_reals(run->scratch, q),
        .keys = tensor_reals(run->scratch, k),
        .values = tensor_reals(run->scratch, v),
        .out = NEW_ARRAY(run->scratch, double, tensor_count(run->out)),
        .weights = NEW_ARRAY(run->scratch, double, shape_product(&k->shape, BATCH, HEADS)),
        .heads = q->shape.dims[HEADS],
        .key_heads = k->shape.dims[HEADS],
        .depth = depth,
        .value_depth = v->shape.dims[DEPTH],
        .scale = arg_given(run->call, "scale") ? arg_float(run->call, "scale") : 1 / sqrt((double)depth),
    };
}

// Each sum is taken in order, so four keys are worked on at once to keep the processor busy.
static void dot_with_keys(const double *q, const double *keys, int64_t depth, int64_t stride, int64_t count,
                          double *scores) {
    enum { KEYS_AT_ONCE = 4 };
    for (int64_t first = 0; first < count; first += KEYS_AT_ONCE) {
        const double *k[KEYS_AT_ONCE];
        double sums[KEYS_AT_ONCE] = {0};
        for (int j = 0; j < KEYS_AT_ONCE; j++) k[j] = keys + MIN(first + j, count - 1) * stride;
        for (int64_t d = 0; d < depth; d++) {
#pragma GCC unroll 4
            for (int j = 0; j < KEYS_AT_ONCE; j++) sums[j] += q[d] * k[j][d];
        }
        memcpy(scores + first, sums, (size_t)MIN(KEYS_AT_ONCE, count - first) * sizeof *sums);
    }
}

VECTORISED static void add_share(double *restrict out, const double *v, double share, int64_t depth) {
    for (int64_t d = 0; d < depth; d++) out[d] += share * v[d];
}

// One head of one query. `bias`, if there is one, has an entry for each key that it sees.
static void attend_once(const Attention *self, int64_t query, int64_t head, SequenceRange seen, const double *bias) {
    const double *q = self->queries + (query * self->heads + head) * self->depth;
    double *out = self->out + (query * self->heads + head) * self->value_depth, top = -INFINITY, total = 0;
    int64_t first = seen.first * self->key_heads + head / (self->heads / self->key_heads);
    dot_with_keys(q, self->keys + first * self->depth, self->depth, self->key_heads * self->depth, seen.count,
                  self->weights);
    for (int64_t j = 0; j < seen.count; j++) {
        self->weights[j] = self->weights[j] * self->scale + (bias ? bias[j] : 0);
        top = MAX(self->weights[j], top);
    }
    for (int64_t j = 0; j < seen.count; j++) total += self->weights[j] = exp(self->weights[j] - top);
    for (int64_t j = 0; j < seen.count; j++) {
        const double *v = self->values + (first + j * self->key_heads) * self->value_depth;
        add_share(out, v, self->weights[j] / total, self->value_depth);
    }
}

// One sequence. `bias`, if there is one, is (heads, queries, keys).
static void attend(const Attention *self, SequenceRange queries, SequenceRange keys, const double *bias) {
    const Call *call = self->call;
    int64_t lead = arg_is(call, "causal_mask", "BottomRight") ? llabs(keys.count - queries.count) : 0;
    for (int64_t i = 0; i < queries.count; i++) {
        int64_t end = arg_given(call, "causal_mask") ? MIN(i + lead + 1, keys.count) : keys.count;
        int64_t start = arg_given(call, "window_size") ? clamp(i + lead - arg_int(call, "window_size") + 1, 0, end) : 0;
        for (int64_t head = 0; head < self->heads; head++)
            attend_once(self, queries.first + i, head,
                        (SequenceRange){.first = keys.first + start, .count = end - start},
                        bias ? bias + (head * queries.count + i) * keys.count + start : NULL);
    }
}

static bool run_attention(Run *run) {
    Attention attention = start_attention(run);
    const int64_t *dims = run->out->shape.dims, keys = run_operand(run, 1)->shape.dims[SEQUENCE];
    Shape scores = {.rank = 4, .dims = {dims[BATCH], dims[HEADS], dims[SEQUENCE], keys}};
    const Tensor *given = arg_tensor(run->call, "bias");
    if (given && !shape_fits(&scores, SCALAR_FLOAT64)) return run_error(run, "has too many scores to add a bias to");
    const double *bias = given ? tensor_reals(run->scratch, broadcast(run->scratch, given, &scores)) : NULL;
    for (int64_t b = 0; b < dims[BATCH]; b++)
        attend(&attention, (SequenceRange){.first = b * dims[SEQUENCE], .count = dims[SEQUENCE]},
               (SequenceRange){.first = b * keys, .count = keys},
               bias ? bias + b * shape_product(&scores, 1, 4) : NULL);
    tensor_store_reals(run->out, attention.out);
    return true;
}

static Node *expand_attention_bias(Builder *builder, const Call *call) {
    const Op *op = op_find(builder->ctx, "nn.attention");
    return build_call(builder, &(Call){.op = op, .signature = op_signature(builder->ctx, op), .args = call->args},
                      builder->span, NULL);
}

// TVM prints the operands in another order than it reads them: both vectors of starts, then both lengths.
static const Type *infer_var_len(Infer *in) {
    const Type *longest = arg_type(in->call, "max_seqlen_q"), *starts = arg_type(in->call, "seqstart_k");
    if (starts && starts->rank == 0 && longest->rank == 1) {
        Value misplaced = arg(in->call, "seqstart_k");
        infer_set(in, "seqstart_k", arg(in->call, "max_seqlen_q"));
        infer_set(in, "max_seqlen_q", misplaced);
    }
    if (!arg_given(in->call, "seqstart_k")) infer_set(in, "seqstart_k", arg(in->call, "seqstart_q"));
    if (!arg_given(in->call, "max_seqlen_k")) infer_set(in, "max_seqlen_k", arg(in->call, "max_seqlen_q"));
    bool fits = infer_rank(in, "seqstart_q", 1) && infer_same_shape(in, "seqstart_q", "seqstart_k") &&
                infer_integer(in, "seqstart_q") && infer_integer(in, "seqstart_k");
    return fits ? infer_attention(in) : NULL;
}

static bool sequence_steps(Run *run, const char *param, int64_t index, const Tensor *packed, SequenceRange *steps) {
    const Tensor *starts = arg_tensor(run->call, param);
    int64_t first = tensor_get_int(starts, index), end = tensor_get_int(starts, index + 1);
    int64_t total = shape_product(&packed->shape, BATCH, HEADS);
    if (first < 0 || end < first || end > total)
        return run_error(run, "needs `%s` to rise from 0 to at most %lld", param, (long long)total);
    *steps = (SequenceRange){.first = first, .count = end - first};
    return true;
}

static bool run_var_len(Run *run) {
    Attention attention = start_attention(run);
    for (int64_t i = 0; i + 1 < tensor_count(arg_tensor(run->call, "seqstart_q")); i++) {
        SequenceRange queries = {0}, keys = {0};
        if (!sequence_steps(run, "seqstart_q", i, run_operand(run, 0), &queries) ||
            !sequence_steps(run, "seqstart_k", i, run_operand(run, 1), &keys))
            return false;
        attend(&attention, queries, keys, NULL);
    }
    tensor_store_reals(run->out, attention.out);
    return true;
}

#define OPTIONS ", scale: float = None, causal_mask: str = None, window_size: int = None"
#define BIASED "query: Tensor, key: Tensor, value: Tensor, bias: Tensor = None" OPTIONS

const Op attention_ops[] = {
    {"nn.attention", BIASED,
     "`softmax(scale * query @ key.T + bias) @ value` for each head, on (batch, sequence, heads, depth).", 0,
     infer_attention, run_attention},
    {"nn.attention_bias", BIASED, "Another name for `R.nn.attention`.", 0, infer_attention,
     .expand = expand_attention_bias},
    {"nn.attention_var_len",
     "queries: Tensor, keys: Tensor, values: Tensor, seqstart_q: Tensor, max_seqlen_q: Tensor, "
     "seqstart_k: Tensor = None, max_seqlen_k: Tensor = None" OPTIONS,
     "Attention on sequences that are packed end to end, and start where `seqstart_q` and `seqstart_k` say.", 0,
     infer_var_len, run_var_len},
    {0},
};
