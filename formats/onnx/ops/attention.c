// Attention and rotary position embeddings, which are single operators since opset 23.
//
// Attention is written in the steps that older opsets have. `rules.fusions.attention` then makes one call of them,
// unless the scores are capped or are an output, or a query might see no key.
#include <math.h>

#include "formats/onnx/importer.h"

enum { BATCH, HEADS, SEQUENCE, DEPTH };
enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

// Gives (batch, heads, sequence, depth). An input of rank 3 has its heads side by side, and an attribute counts them.
static Node *by_head(OnnxStep *step, int index, const char *count_name) {
    Builder *builder = step->builder;
    Node *x = step_input(step, index);
    int64_t heads = attribute_int(step, count_name, 0);
    if (!scalar_is_float(x->type->dtype.storage)) return import_error(builder, "it is not given floats");
    if (x->type->rank != 3) return check_input_rank(builder, x, 4) ? x : NULL;
    if (heads < 1 || node_length(x, 2) % heads != 0)
        return import_error(builder, "its `%s` does not divide the last axis", count_name);
    Shape split = {.rank = 4, .dims = {node_length(x, 0), node_length(x, 1), heads, node_length(x, 2) / heads}};
    return with_axes_swapped(builder, with_shape(builder, x, &split), 1, 2);
}

// Undoes `by_head` for a result, which has the rank of the first input.
static Node *laid_out_as_input(OnnxStep *step, Node *y) {
    if (!y || step_input(step, 0)->type->rank == 4) return y;
    int64_t width = node_length(y, HEADS) * node_length(y, DEPTH);
    Shape merged = {.rank = 3, .dims = {node_length(y, BATCH), node_length(y, SEQUENCE), width}};
    return with_shape(step->builder, with_axes_swapped(step->builder, y, HEADS, SEQUENCE), &merged);
}

static Node *joined(Builder *builder, Node *first, Node *second, int64_t axis) {
    return first && second ? concatenated(builder, (Node *[]){first, second}, 2, axis) : NULL;
}

// ---- Attention

// The keys or values of all steps so far, which are also an output.
static Node *with_past(OnnxStep *step, int index, int past_index) {
    Node *x = by_head(step, index, "kv_num_heads"), *past = step_input(step, past_index);
    if (past) x = joined(step->builder, past, x, SEQUENCE);
    return set_output(step, index, x) ? x : NULL;
}

// Neighbouring heads of the queries may share one head of keys and values.
static Node *for_each_head(Builder *builder, Node *x, int64_t heads) {
    if (!x || node_length(x, HEADS) == heads) return x;
    Shape shape = node_shape(x);
    if (shape.dims[HEADS] == 0 || heads % shape.dims[HEADS] != 0)
        return import_error(builder, "its queries' heads cannot share those of the keys and values equally");
    Value copies = INTS(builder, 1, 1, heads / shape.dims[HEADS], 1);
    shape.dims[HEADS] = heads;
    return with_shape(builder, BUILD(builder, "tile", OPERAND(x), POSITIONAL(copies)), &shape);
}

// A term for the scores, which is minus infinity where a key is not seen, and else zero.
static Node *bias_of(Builder *builder, Node *is_seen, const Node *scores) {
    return BUILD(builder, "where", OPERAND(is_seen), OPERAND(number_like(builder, scores, 0)),
                 OPERAND(number_like(builder, scores, -INFINITY)));
}

// The keys beyond the end of a short mask are not seen.
static Node *bias_of_mask(Builder *builder, Node *mask, const Node *scores) {
    int rank = mask->type->rank;
    if (rank < 1 || rank > 4) return import_error(builder, "its mask has rank %d", rank);
    Node *bias = mask->type->dtype.storage == SCALAR_BOOL ? bias_of(builder, mask, scores)
                                                          : converted(builder, mask, scores->type->dtype);
    Shape rest = node_shape(mask);
    rest.dims[rank - 1] = node_length(scores, 3) - node_length(mask, rank - 1);
    if (rest.dims[rank - 1] <= 0) return bias;
    return joined(builder, bias, filled(builder, &rest, scores->type->dtype.storage, -INFINITY), rank - 1);
}

static Node *counting(Builder *builder, int64_t count) {
    return BUILD(builder, "arange", POSITIONAL(value_int(count)),
                 KEYWORD("dtype", value_dtype(builder->ctx->arena, PLAIN(SCALAR_INT64))));
}

// Adds up the mask and the limits on which keys a query sees. `bias` stays NULL if there are none.
static bool find_bias(OnnxStep *step, const Node *scores, Node **bias) {
    Builder *builder = step->builder;
    int64_t query_count = node_length(scores, 2), key_count = node_length(scores, 3);
    int64_t left = attribute_int(step, "left_window_size", -1), right = attribute_int(step, "right_window_size", -1);
    if (attribute_int(step, "is_causal", 0)) right = 0;

    Node *keys = counting(builder, key_count), *queries = with_new_axis(builder, counting(builder, query_count), 1);
    Node *terms[4];
    int count = 0;
    if (step_input(step, MASK)) terms[count++] = bias_of_mask(builder, step_input(step, MASK), scores);
    // A query's place among the keys comes after those of earlier steps.
    if (step_input(step, KEY_COUNTS)) {
        Shape by_batch = {.rank = 4, .dims = {node_length(scores, BATCH), 1, 1, 1}};
        Node *ends = with_shape(builder, step_input(step, KEY_COUNTS), &by_batch);
        terms[count++] = bias_of(builder, binary_call(builder, "less", keys, ends), scores);
        queries = binary_call(builder, "add", plus_number(builder, queries, (double)-query_count), ends);
    } else if (step_input(step, PAST_KEY)) {
        queries = plus_number(builder, queries, (double)node_length(step_input(step, PAST_KEY), SEQUENCE));
    }
    if (left >= 0) {
        Node *first = plus_number(builder, queries, (double)-left);
        terms[count++] = bias_of(builder, binary_call(builder, "greater_equal", keys, first), scores);
    }
    if (right >= 0) {
        Node *last = plus_number(builder, queries, (double)right);
        terms[count++] = bias_of(builder, binary_call(builder, "less_equal", keys, last), scores);
    }
    for (int i = 0; i < count; i++) *bias = i == 0 ? terms[0] : binary_call(builder, "add", *bias, terms[i]);
    return count == 0 || *bias;
}

// Whether it is known now that each query sees some key.
static bool does_each_see_a_key(Builder *builder, Node *bias) {
    if (!node_constant(bias)) return false;
    int rank = bias->type->rank;
    Node *peaks = reduced(builder, "max", bias, 1u << (rank - 1), true);
    Node *least = reduced(builder, "min", peaks, axes_from(0, rank), false);
    return least && node_constant(least) && tensor_get(node_constant(least), 0) > -INFINITY;
}

// A query that sees no key gets shares of zero, where the softmax gives NaN.
static Node *shares_of(Builder *builder, Node *biased_scores, Node *bias) {
    Node *shares = unary_call(builder, "nn.softmax", biased_scores);
    if (!bias || does_each_see_a_key(builder, bias)) return shares;
    return BUILD(builder, "where", OPERAND(unary_call(builder, "isnan", shares)),
                 OPERAND(number_like(builder, shares, 0)), OPERAND(shares));
}

static Node *import_attention(OnnxStep *step) {
    enum { PRODUCTS, CAPPED, BIASED, SHARES, STAGE_COUNT }; // which the fourth output may show
    Builder *builder = step->builder;
    // The softmax of the language works in float64, which is no less than this can ask.
    ignore_attribute(step, "softmax_precision");
    int64_t shown = attribute_int(step, "qk_matmul_output_mode", PRODUCTS);
    if (shown < 0 || shown >= STAGE_COUNT) return import_error(builder, "its `qk_matmul_output_mode` is not 0 to 3");
    Node *queries = by_head(step, QUERY, "q_num_heads");
    if (!queries) return NULL;
    Node *keys = for_each_head(builder, with_past(step, KEY, PAST_KEY), node_length(queries, HEADS));
    Node *values = for_each_head(builder, with_past(step, VALUE, PAST_VALUE), node_length(queries, HEADS));
    if (!keys || !values) return NULL;

    double scale = attribute_float(step, "scale", 1 / sqrt((double)node_length(queries, DEPTH)));
    double cap = attribute_float(step, "softcap", 0);
    Node *stages[STAGE_COUNT], *bias = NULL;
    // The queries are scaled first, so that a product of float16 cannot overflow on its way.
    Node *scores = stages[PRODUCTS] = binary_call(builder, "matmul", times_number(builder, queries, scale),
                                                  with_axes_swapped(builder, keys, SEQUENCE, DEPTH));
    if (cap != 0)
        scores = times_number(builder, unary_call(builder, "tanh", times_number(builder, scores, 1 / cap)), cap);
    if (!scores || !find_bias(step, scores, &bias)) return NULL;
    stages[CAPPED] = scores;
    stages[BIASED] = bias ? binary_call(builder, "add", scores, bias) : scores;
    stages[SHARES] = shares_of(builder, stages[BIASED], bias);
    if (!set_output(step, 3, stages[shown])) return NULL;
    Node *shares = converted(builder, stages[SHARES], values->type->dtype);
    Node *y = converted(builder, binary_call(builder, "matmul", shares, values), queries->type->dtype);
    return laid_out_as_input(step, y);
}

// ---- RotaryEmbedding

// The cosines or sines for each place in the sequence, laid out to broadcast over the heads.
static Node *rotation_factors(OnnxStep *step, int index) {
    Builder *builder = step->builder;
    Node *factors = step_input(step, index), *places = step_input(step, 3);
    if (places) factors = BUILD(builder, "take", OPERAND(factors), OPERAND(places), KEYWORD("axis", value_int(0)));
    return factors && check_input_rank(builder, factors, 3) ? with_new_axis(builder, factors, HEADS) : NULL;
}

static Node *strided_depths(Builder *builder, Node *x, int64_t begin, int64_t end, int64_t stride) {
    SlicedAxes slice = {0};
    slice_axis(&slice, x, DEPTH, begin, end, stride);
    return sliced(builder, x, &slice);
}

// The first `width` values of each head are points in a plane, and each is turned by an angle. The two coordinates of a
// point are neighbours, or else lie half the width apart.
static Node *import_rotary_embedding(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = by_head(step, 0, "num_heads"), *cosines = rotation_factors(step, 1), *sines = rotation_factors(step, 2);
    if (!x || !cosines || !sines) return NULL;
    bool is_interleaved = attribute_int(step, "interleaved", 0);
    int64_t depth = node_length(x, DEPTH), width = attribute_int(step, "rotary_embedding_dim", 0);
    if (width == 0) width = depth;
    if (width > depth || width != 2 * node_length(cosines, DEPTH) || width != 2 * node_length(sines, DEPTH))
        return import_error(builder, "it needs one angle for each pair of the values that it rotates");

    Node *a = is_interleaved ? strided_depths(builder, x, 0, width, 2) : sliced_along(builder, x, DEPTH, 0, width / 2);
    Node *b =
        is_interleaved ? strided_depths(builder, x, 1, width, 2) : sliced_along(builder, x, DEPTH, width / 2, width);
    Node *first = binary_call(builder, "subtract", binary_call(builder, "multiply", a, cosines),
                              binary_call(builder, "multiply", b, sines));
    Node *second = binary_call(builder, "add", binary_call(builder, "multiply", a, sines),
                               binary_call(builder, "multiply", b, cosines));
    Shape rotated = node_shape(x);
    rotated.dims[DEPTH] = width;
    Node *y = is_interleaved ? joined(builder, with_new_axis(builder, first, -1), with_new_axis(builder, second, -1), 4)
                             : joined(builder, first, second, DEPTH);
    y = with_shape(builder, y, &rotated);
    if (width < depth) y = joined(builder, y, sliced_along(builder, x, DEPTH, width, depth), DEPTH);
    return laid_out_as_input(step, y);
}

const OnnxOperator onnx_attention[] = {
    {.name = "Attention", .build = import_attention, .inputs = 3},
    {.name = "RotaryEmbedding", .build = import_rotary_embedding, .inputs = 3, .stem = "rotated"},
    {0},
};
