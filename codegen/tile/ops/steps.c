// The constructors of steps. Each gives back its operand, and adds no step, where there is nothing to do.
#include "codegen/tile/ops/steps.h"

#include <math.h>

int64_t window_coverage(const Sweep1d *window, int64_t count, int64_t length) {
    int64_t covered = 0;
    for (int64_t place = window->before; place < window->before + length; place++) {
        bool is_read = false;
        for (int64_t start = place, tap = 0; !is_read && start >= 0 && tap < window->taps;
             tap++, start -= window->dilation)
            is_read = start % window->stride == 0 && start / window->stride < count;
        covered += is_read;
    }
    return covered;
}

const char *tile_size_name(TileSize size) {
    static const char *const names[TILE_SIZE_COUNT] = {"m", "k", "n", "ka", "kb", "m1", "n1"};
    return names[size];
}

TileStep *step_new(StepBuilder *builder, StepKind kind, Scalar scalar, const Shape *shape, TileStep *const *operands,
                   int count) {
    TileStep *step = NEW(builder->arena, TileStep);
    *step = (TileStep){.kind = kind,
                       .scalar = scalar,
                       .shape = *shape,
                       .operands = {COPY_ARRAY(builder->arena, TileStep *, operands, count), count, count},
                       .node = builder->node,
                       .channel_axis = -1};
    vec_push(builder->arena, &builder->steps, step);
    return step;
}

TileStep *step_constant(StepBuilder *builder, Scalar scalar, const Shape *shape, const void *data) {
    TileStep *step = step_new(builder, STEP_CONSTANT, scalar, shape, NULL, 0);
    step->data = data;
    return step;
}

TileStep *step_number(StepBuilder *builder, Scalar scalar, double value) {
    int64_t *data = NEW(builder->arena, int64_t);
    scalar_store(scalar, data, 0, value);
    return step_constant(builder, scalar, &(Shape){0}, data);
}

bool step_is_constant_view(const TileStep *step) {
    while (step->kind >= STEP_RESHAPE && step->kind <= STEP_SLICE) step = step->operands.items[0];
    return step->kind == STEP_CONSTANT;
}

TileStep *step_reshape(StepBuilder *builder, TileStep *x, const Shape *shape) {
    if (shape_equal(&x->shape, shape)) return x;
    if (x->kind == STEP_CONSTANT) return step_constant(builder, x->scalar, shape, x->data);
    return step_new(builder, STEP_RESHAPE, x->scalar, shape, &x, 1);
}

TileStep *step_at_rank(StepBuilder *builder, TileStep *x, int rank) {
    ASSERT(rank >= x->shape.rank);
    Shape shape = {rank};
    for (int i = 0, added = rank - x->shape.rank; i < rank; i++)
        shape.dims[i] = i < added ? 1 : x->shape.dims[i - added];
    return step_reshape(builder, x, &shape);
}

TileStep *step_along(StepBuilder *builder, TileStep *x, int axis, int rank) {
    Shape shape = {rank};
    for (int i = 0; i < rank; i++) shape.dims[i] = i == axis ? shape_count(&x->shape) : 1;
    return step_reshape(builder, x, &shape);
}

TileStep *step_permute(StepBuilder *builder, TileStep *x, const int *axes) {
    int kept = 0;
    while (kept < x->shape.rank && axes[kept] == kept) kept++;
    if (kept == x->shape.rank) return x;
    TileStep *step = step_new(builder, STEP_PERMUTE, x->scalar, &x->shape, &x, 1);
    for (int i = 0; i < x->shape.rank; i++) {
        step->axes[i] = axes[i];
        step->shape.dims[i] = x->shape.dims[axes[i]];
        if (axes[i] == x->channel_axis) step->channel_axis = i;
    }
    return step;
}

TileStep *step_transpose(StepBuilder *builder, TileStep *x) {
    int axes[MAX_REGION_RANK], rank = x->shape.rank;
    for (int i = 0; i < rank; i++) axes[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return step_permute(builder, x, axes);
}

TileStep *step_slice(StepBuilder *builder, TileStep *x, int axis, int64_t start, int64_t count, int64_t step) {
    if (count == x->shape.dims[axis]) return x;
    TileStep *slice = step_new(builder, STEP_SLICE, x->scalar, &x->shape, &x, 1);
    slice->shape.dims[axis] = count;
    slice->channel_axis = x->channel_axis;
    slice->slice.axis = axis;
    slice->slice.start = start;
    slice->slice.step = count > 1 ? step : 1;
    return slice;
}

TileStep *step_broadcast(StepBuilder *builder, TileStep *x, const Shape *shape) {
    x = step_at_rank(builder, x, shape->rank);
    return shape_equal(&x->shape, shape) ? x : step_new(builder, STEP_BROADCAST, x->scalar, shape, &x, 1);
}

TileStep *step_concat(StepBuilder *builder, TileStep *const *parts, int count, int axis) {
    if (count == 1) return parts[0];
    TileStep *step = step_new(builder, STEP_CONCAT, parts[0]->scalar, &parts[0]->shape, parts, count);
    step->slice.axis = axis;
    step->shape.dims[axis] = 0;
    for (int i = 0; i < count; i++) {
        step->shape.dims[axis] += parts[i]->shape.dims[axis];
        step->channel_axis = MAX(step->channel_axis, parts[i]->channel_axis);
    }
    return step;
}

TileStep *step_pack(StepBuilder *builder, TileStep *source, const Region *scatter, const Region *layout,
                    int64_t elements) {
    Shape shape = region_shape(layout);
    TileStep *step = step_new(builder, STEP_PACK, source->scalar, &shape, &source, 1);
    step->pack.scatter = *scatter;
    step->pack.layout = *layout;
    step->pack.bytes = elements * scalar_bytes(source->scalar);
    return step;
}

static TileStep *vector_step(StepBuilder *builder, Opcode opcode, Scalar scalar, TileStep *const *operands, int count) {
    TileStep *step = step_new(builder, STEP_VECTOR, scalar, &operands[0]->shape, operands, count);
    step->opcode = opcode;
    for (int i = 0; i < count; i++) step->channel_axis = MAX(step->channel_axis, operands[i]->channel_axis);
    return step;
}

TileStep *step_convert(StepBuilder *builder, TileStep *x, Scalar scalar) {
    if (x->scalar == scalar) return x;
    // A rearranged constant is converted at compile time too, by rearranging the converted one.
    bool is_rearranged = x->kind == STEP_PERMUTE || x->kind == STEP_RESHAPE;
    if (is_rearranged && step_is_constant_view(x) && x->operands.items[0]->scalar == x->scalar) {
        TileStep *source = step_convert(builder, x->operands.items[0], scalar);
        return x->kind == STEP_PERMUTE ? step_permute(builder, source, x->axes)
                                       : step_reshape(builder, source, &x->shape);
    }
    if (x->kind != STEP_CONSTANT) return vector_step(builder, TILE_CONVERT, scalar, &x, 1);
    Tensor *converted = tensor_new(builder->arena, PLAIN(scalar), &x->shape);
    for (int64_t i = 0, count = tensor_count(converted); i < count; i++)
        tensor_set(converted, i, scalar_load(x->scalar, x->data, i));
    return step_constant(builder, scalar, &x->shape, converted->data);
}

TileStep *step_unary(StepBuilder *builder, Opcode opcode, TileStep *x) {
    return vector_step(builder, opcode, x->scalar, &x, 1);
}

TileStep *step_binary(StepBuilder *builder, Opcode opcode, TileStep *a, TileStep *b) {
    int rank = MAX(a->shape.rank, b->shape.rank);
    a = step_at_rank(builder, a, rank);
    b = step_at_rank(builder, b, rank);
    TileStep *step = vector_step(builder, opcode, a->scalar, (TileStep *[]){a, b}, 2);
    for (int i = 0; i < rank; i++) step->shape.dims[i] = MAX(a->shape.dims[i], b->shape.dims[i]);
    return step;
}

TileStep *step_with(StepBuilder *builder, Opcode opcode, TileStep *x, double number) {
    bool scales = opcode == TILE_MULTIPLY || opcode == TILE_DIVIDE;
    bool moves =
        opcode == TILE_ADD || opcode == TILE_SUBTRACT || opcode == TILE_SHIFT_LEFT || opcode == TILE_SHIFT_RIGHT;
    if ((scales && number == 1) || (moves && number == 0)) return x;
    return step_binary(builder, opcode, x, step_number(builder, x->scalar, number));
}

TileStep *step_clamp(StepBuilder *builder, TileStep *x, double low, double high) {
    if (low > -INFINITY) x = step_with(builder, TILE_MAXIMUM, x, low);
    return high < INFINITY ? step_with(builder, TILE_MINIMUM, x, high) : x;
}

TileStep *step_lookup(StepBuilder *builder, TileStep *indices, Scalar scalar, const void *table) {
    TileStep *entries = step_constant(builder, scalar, &(Shape){1, {LOOKUP_ENTRIES}}, table);
    return vector_step(builder, TILE_LOOKUP, scalar, (TileStep *[]){indices, entries}, 2);
}

// A row that the vector memory cannot hold is reduced in halves.
TileStep *step_reduce(StepBuilder *builder, Opcode opcode, TileStep *x, uint32_t axes) {
    Shape shape = x->shape;
    int64_t row = 1;
    int longest = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (!(axes >> i & 1)) continue;
        row *= shape.dims[i];
        shape.dims[i] = 1;
        if (longest < 0 || x->shape.dims[i] > x->shape.dims[longest]) longest = i;
    }
    Scalar scalar = opcode == TILE_REDUCE_SUM ? accumulator_of(x->scalar) : x->scalar;
    if (row == 1) return step_convert(builder, x, scalar);
    if (!builder->machine->vector.exists ||
        row * scalar_bytes(x->scalar) <= machine_memory(builder->machine, ROLE_VECTOR)->bytes / 2) {
        TileStep *step = vector_step(builder, opcode, scalar, &x, 1);
        step->shape = shape;
        return step;
    }
    int64_t length = x->shape.dims[longest], half = length / 2;
    TileStep *first = step_reduce(builder, opcode, step_slice(builder, x, longest, 0, half, 1), axes);
    TileStep *second = step_reduce(builder, opcode, step_slice(builder, x, longest, half, length - half, 1), axes);
    Opcode join = opcode == TILE_REDUCE_SUM ? TILE_ADD : opcode == TILE_REDUCE_MAX ? TILE_MAXIMUM : TILE_MINIMUM;
    return step_binary(builder, join, first, second);
}
