#include "sema/rewrite/verify/compare.h"

#include <float.h>

#include "sema/interpreter.h"

// How far a float may move, relative to the largest value on either side.
static double float_tolerance(Scalar storage) {
    switch (storage) {
    case SCALAR_FLOAT64: return 1e-10;
    case SCALAR_FLOAT32: return 1e-5;
    case SCALAR_FLOAT16: return 1e-2;
    case SCALAR_BFLOAT16: return 5e-2;
    default: return 0.25;
    }
}

static double magnitude_of(Value value) {
    double largest = 0;
    if (value_is_sequence(value))
        vec_each(item, value.list) largest = fmax(largest, magnitude_of(*item));
    if (value.kind != VALUE_TENSOR || !scalar_is_float(value.tensor->dtype.storage)) return largest;
    for (int64_t i = 0, count = tensor_count(value.tensor); i < count; i++)
        if (isfinite(tensor_get(value.tensor, i))) largest = fmax(largest, fabs(tensor_get(value.tensor, i)));
    return largest;
}

// Whether an exponential has grown or shrunk past what its type holds in full.
static bool is_out_of_range(const Node *node, Value value) {
    if (value.kind != VALUE_TENSOR || (!node_is(node, "exp") && !node_is(node, "nn.softmax"))) return false;
    Scalar storage = value.tensor->dtype.storage;
    double least = storage == SCALAR_FLOAT64 ? DBL_MIN : storage == SCALAR_FLOAT16 ? 0x1p-14 : FLT_MIN;
    for (int64_t i = 0, count = tensor_count(value.tensor); scalar_is_float(storage) && i < count; i++)
        if (isinf(tensor_get(value.tensor, i)) || tensor_get(value.tensor, i) < least) return true;
    return false;
}

static void see_value(void *data, const Node *node, Value value) {
    Outcome *outcome = data;
    outcome->magnitude = fmax(outcome->magnitude, magnitude_of(value));
    outcome->has_left_range |= is_out_of_range(node, value);
}

Outcome run_case(Context *ctx, Arena *arena, const Case *drawn) {
    Outcome outcome = {0};
    int mark = diagnostics_mark(ctx);
    outcome.result = interpret(ctx, arena, drawn->function, drawn->inputs.items, &(Observer){see_value, &outcome});
    const Diagnostic *error = diagnostics_retract(ctx, mark);
    if (error) outcome.failure = error->message;
    return outcome;
}

static void element_print(Text *out, const Tensor *tensor, int64_t index) {
    if (scalar_is_float(tensor->dtype.storage)) float_print(out, tensor_get(tensor, index), tensor->dtype.storage);
    else text_printf(out, "%lld", (long long)tensor_get_int(tensor, index));
}

const char *tensor_text(Arena *arena, const Tensor *tensor) {
    enum { MOST_SHOWN = 64 };
    Text text = {.arena = arena};
    const Shape *shape = &tensor->shape;
    int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < MIN(count, MOST_SHOWN); i++) {
        if (i) text_append(&text, ", ");
        for (int axis = 0; axis < shape->rank; axis++)
            if (i % shape_product(shape, axis, shape->rank) == 0) text_append(&text, "[");
        element_print(&text, tensor, i);
        for (int axis = 0; axis < shape->rank; axis++)
            if ((i + 1) % shape_product(shape, axis, shape->rank) == 0) text_append(&text, "]");
    }
    text_append(&text, count > MOST_SHOWN ? ", ..." : count ? "" : "[]");
    return text_string(&text);
}

typedef struct Judge {
    Context *ctx;
    double inexact, magnitude;
    bool is_float; // whether the difference found is one between floats
} Judge;

// `nudged` is what the source gives for inputs a few roundings away, or NULL.
static bool floats_agree(const Judge *judge, const Tensor *before, const Tensor *after, const Tensor *nudged,
                         int64_t i) {
    // A difference that so small a change of the inputs would make says nothing of the rule.
    enum { NUDGE_MARGIN = 8 };
    double a = tensor_get(before, i), b = tensor_get(after, i);
    if (!isfinite(a) || !isfinite(b)) return !isfinite(a) && !isfinite(b);
    double allowed = fmax(float_tolerance(before->dtype.storage), judge->inexact) * judge->magnitude;
    return fabs(a - b) <= fmax(allowed, nudged ? NUDGE_MARGIN * fabs(a - tensor_get(nudged, i)) : 0);
}

static const char *tensor_difference(Judge *judge, const Tensor *before, const Tensor *after, const Tensor *nudged) {
    Arena *arena = judge->ctx->arena;
    if (!shape_equal(&before->shape, &after->shape) || !dtype_equal(before->dtype, after->dtype))
        return format(arena, "the pattern gives shape %s, and the replacement %s", shape_text(arena, &before->shape),
                      shape_text(arena, &after->shape));
    bool is_float = scalar_is_float(before->dtype.storage);
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0, count = tensor_count(before); i < count; i++, shape_next(&before->shape, index)) {
        if (is_float ? floats_agree(judge, before, after, nudged, i)
                     : tensor_get_int(before, i) == tensor_get_int(after, i) ||
                           (judge->inexact > 0 && fabs(tensor_get(before, i) - tensor_get(after, i)) <= judge->inexact))
            continue;
        judge->is_float = is_float;
        Text text = {.arena = arena};
        for (int axis = 0; axis < before->shape.rank; axis++)
            text_printf(&text, "%s%lld%s", axis ? ", " : "at [", (long long)index[axis],
                        axis == before->shape.rank - 1 ? "] " : "");
        text_append(&text, "the pattern gives ");
        element_print(&text, before, i);
        text_append(&text, ", and the replacement ");
        element_print(&text, after, i);
        return text_string(&text);
    }
    return NULL;
}

static const char *value_difference(Judge *judge, Value before, Value after, Value nudged) {
    Context *ctx = judge->ctx;
    if (before.kind == VALUE_TENSOR && after.kind == VALUE_TENSOR) {
        bool is_usable = nudged.kind == VALUE_TENSOR && shape_equal(&nudged.tensor->shape, &before.tensor->shape);
        return tensor_difference(judge, before.tensor, after.tensor, is_usable ? nudged.tensor : NULL);
    }
    if (!value_is_sequence(before) || !value_is_sequence(after) || before.list->count != after.list->count)
        return value_equal(before, after) ? NULL
                                          : format(ctx->arena, "the pattern gives %s, and the replacement %s",
                                                   value_text(ctx, before), value_text(ctx, after));
    for (int i = 0; i < before.list->count; i++) {
        const char *difference = value_difference(judge, before.list->items[i], after.list->items[i],
                                                  value_is_sequence(nudged) ? nudged.list->items[i] : nudged);
        if (difference) return format(ctx->arena, "in output %d, %s", i, difference);
    }
    return NULL;
}

// Runs the case with each float moved by a rounding or two. Equal values stay equal, and round ones stay round.
static Value run_nudged(Context *ctx, Arena *arena, const Case *drawn) {
    void **saved = NEW_ARRAY(arena, void *, drawn->tensors.count);
    for (int t = 0; t < drawn->tensors.count; t++) {
        Tensor *tensor = drawn->tensors.items[t];
        saved[t] = tensor->data;
        if (!scalar_is_float(tensor->dtype.storage)) continue;
        tensor->data =
            arena_copy(arena, tensor->data, (size_t)tensor_count(tensor), (size_t)scalar_bytes(tensor->dtype.storage));
        for (int64_t i = 0; i < tensor_count(tensor); i++) {
            double value = tensor_get(tensor, i), size = fabs(value);
            double step =
                float_tolerance(tensor->dtype.storage) / 16 * (hash_bytes(0, &size, sizeof size) >> 63 ? 1 : -1);
            if (2 * value != rint(2 * value)) tensor_set(tensor, i, value * (1 + step));
        }
    }
    Value result = run_case(ctx, arena, drawn).result;
    for (int t = 0; t < drawn->tensors.count; t++) drawn->tensors.items[t]->data = saved[t];
    return result;
}

const char *find_difference(Context *ctx, Arena *arena, const Case *drawn, double inexact, Outcome before,
                            Outcome after) {
    if (after.failure) return format(ctx->arena, "the replacement fails: %s", after.failure);
    Judge judge = {ctx, inexact, fmax(before.magnitude, after.magnitude)};
    const char *difference = value_difference(&judge, before.result, after.result, NONE_VALUE);
    if (!difference || !judge.is_float) return difference;
    return value_difference(&judge, before.result, after.result, run_nudged(ctx, arena, drawn));
}
