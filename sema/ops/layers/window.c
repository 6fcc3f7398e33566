#include "sema/ops/layers/window.h"

#include "sema/ops/infer.h"

// No stride, dilation or padding is larger, so that no sum or product of them overflows.
enum { MAX_STEP = INT32_MAX };

static bool within_limit(Infer *in, const char *param, const int64_t *items, int count) {
    for (int i = 0; i < count; i++)
        if (items[i] > MAX_STEP)
            return infer_error(in, param, "%s takes `%s` up to %d, not %lld", infer_name(in), param, MAX_STEP,
                               (long long)items[i]);
    return true;
}

static bool numeric_padding(Infer *in, int spatial, int64_t *padding) {
    Value given = arg(in->call, "padding");
    List items = value_is_sequence(given) ? *given.list : (List){.items = &given, .count = 1};
    bool fits = items.count == 1 || items.count == spatial || items.count == 2 * spatial;
    for (int i = 0; fits && i < 2 * spatial; i++) {
        Value item = items.items[i % items.count];
        fits = item.kind == VALUE_INT && item.integer >= 0;
        padding[i] = item.integer;
    }
    if (fits) return within_limit(in, "padding", padding, 2 * spatial);
    infer_error(in, "padding", "%s cannot take %s as its `padding`", infer_name(in), value_text(in->ctx, given));
    add_help(in->ctx, "give \"same\", \"valid\", or non-negative integers: one, one for each axis, or %d in all",
             2 * spatial);
    return false;
}

// Works out "same" padding in numbers. Returns false if that depends on lengths that are not known yet.
static bool resolve_same(Infer *in, const Window *window, const Dim *lengths, const Dim *taps, bool is_transposed,
                         int64_t *padding) {
    int64_t extra[MAX_SPATIAL];
    for (int i = 0; i < window->spatial; i++) {
        const WindowAxis *axis = &window->axes[i];
        bool needs_length = !is_transposed && axis->stride > 1;
        if (!taps || !dim_is_static(taps[i]) || (needs_length && (!lengths || !dim_is_static(lengths[i]))))
            return false;
        int64_t reach = MIN(window_reach(in->ctx, axis, taps[i]).value, MAX_STEP);
        int64_t total =
            same_padding(needs_length ? MIN(lengths[i].value, INT64_MAX / 4) : axis->stride, reach, axis->stride);
        padding[i] = total / 2;
        padding[window->spatial + i] = total - total / 2;
        extra[i] = MAX(axis->stride - reach, 0);
    }
    if (is_transposed) infer_set(in, "output_padding", value_ints(in->ctx->arena, extra, window->spatial));
    return true;
}

bool infer_window(Infer *in, int spatial, const Dim *lengths, const Dim *taps, bool is_transposed, Window *window) {
    int64_t strides[MAX_SPATIAL], dilation[MAX_SPATIAL], padding[2 * MAX_SPATIAL] = {0};
    if (!infer_ints(in, "strides", spatial, 1, strides) || !within_limit(in, "strides", strides, spatial) ||
        !infer_ints(in, "dilation", spatial, 1, dilation) || !within_limit(in, "dilation", dilation, spatial))
        return false;
    *window = (Window){.spatial = spatial};
    for (int i = 0; i < spatial; i++) window->axes[i] = (WindowAxis){.stride = strides[i], .dilation = dilation[i]};

    bool is_named = arg(in->call, "padding").kind == VALUE_STRING;
    if (is_named && arg_is(in->call, "padding", "same")) {
        if (!resolve_same(in, window, lengths, taps, is_transposed, padding)) return true;
    } else if (!(is_named && arg_is(in->call, "padding", "valid")) && !numeric_padding(in, spatial, padding)) {
        return false;
    }
    infer_set(in, "padding", value_ints(in->ctx->arena, padding, 2 * spatial));
    *window = arg_window(in->call, spatial);
    return true;
}

Window arg_window(const Call *call, int spatial) {
    int64_t strides[MAX_SPATIAL], dilation[MAX_SPATIAL], padding[2 * MAX_SPATIAL];
    arg_ints(call, "strides", strides, spatial);
    arg_ints(call, "dilation", dilation, spatial);
    arg_ints(call, "padding", padding, 2 * spatial);
    Window window = {.spatial = spatial};
    for (int i = 0; i < spatial; i++)
        window.axes[i] = (WindowAxis){
            .stride = strides[i], .dilation = dilation[i], .before = padding[i], .after = padding[spatial + i]};
    return window;
}

Dim window_reach(Context *ctx, const WindowAxis *axis, Dim taps) {
    return dim_add(ctx, dim_mul(ctx, taps, dim_const(axis->dilation)), dim_const(1 - axis->dilation));
}

static Dim dim_ceil_div(Context *ctx, Dim length, int64_t divisor) {
    return dim_floordiv(ctx, dim_add(ctx, length, dim_const(divisor - 1)), dim_const(divisor));
}

bool infer_window_count(Infer *in, const Window *window, int axis, Dim length, Dim taps, bool rounds_up, Dim *count) {
    Context *ctx = in->ctx;
    const WindowAxis *along = &window->axes[axis];
    if (arg(in->call, "padding").kind == VALUE_STRING) {
        *count = dim_ceil_div(ctx, length, along->stride);
        return true;
    }
    Dim padded = dim_add(ctx, length, dim_const(along->before + along->after)), reach = window_reach(ctx, along, taps);
    Dim room = dim_sub(ctx, padded, reach);
    Dim steps = rounds_up ? dim_ceil_div(ctx, room, along->stride) : dim_floordiv(ctx, room, dim_const(along->stride));
    *count = dim_add(ctx, steps, dim_const(1));
    if (rounds_up) {
        // The last window is dropped if it starts in the padding after the input.
        Dim starts = dim_ceil_div(ctx, dim_add(ctx, length, dim_const(along->before)), along->stride);
        bool is_known = dim_is_static(starts) && dim_is_static(steps);
        *count = is_known ? (starts.value <= steps.value ? steps : *count) : dim_min(ctx, *count, starts);
    }
    if (!dim_is_static(*count) || count->value > 0) return true;
    infer_error(in, NULL, "%s has a window of %s on an axis whose length is only %s with its padding", infer_name(in),
                dim_text(ctx, reach), dim_text(ctx, padded));
    infer_label(in, "data");
    return false;
}

Shape shape_in_3d(const Shape *shape) {
    Shape full = {.rank = MAX_LAYOUT_AXES, .dims = {shape->dims[0], 1, 1}};
    for (int axis = 1; axis < shape->rank; axis++) full.dims[axis + full.rank - shape->rank] = shape->dims[axis];
    return full;
}

Window window_in_3d(const Window *window) {
    Window full = {.spatial = MAX_SPATIAL, .axes = {{.stride = 1, .dilation = 1}, {.stride = 1, .dilation = 1}}};
    for (int i = 0; i < window->spatial; i++) full.axes[i + MAX_SPATIAL - window->spatial] = window->axes[i];
    return full;
}
