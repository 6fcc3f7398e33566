#include "sema/ops/movement/selection.h"

int64_t border_index(Border border, int64_t position, int64_t length) {
    if (position >= 0 && position < length) return position;
    if (border == BORDER_NOTHING || length == 0) return -1;
    if (border == BORDER_CIRCULAR) return floor_mod(position, length);
    if (border == BORDER_REPLICATE || length == 1) return clamp(position, 0, length - 1);
    // A mirror repeats itself after a trip there and back. The symmetric one visits each end twice.
    int64_t doubled_ends = border == BORDER_SYMMETRIC, period = 2 * (length - 1 + doubled_ends);
    int64_t phase = floor_mod(position, period);
    return phase < length ? phase : period - phase - doubled_ends;
}

static int64_t walk_index(Walk walk, int64_t i, int64_t length) {
    return border_index(walk.border, walk.start + i / (walk.again + 1) * walk.step, length);
}

static const int64_t *multiples(Arena *arena, int64_t stride, int64_t count) {
    int64_t *offsets = NEW_ARRAY(arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) offsets[i] = i * stride;
    return offsets;
}

Selection select_broadcast(Arena *arena, const Shape *from, const Shape *to) {
    Selection selection = {.shape = *to};
    int64_t strides[MAX_RANK];
    shape_strides(from, strides);
    for (int axis = 0, source = from->rank - to->rank; axis < to->rank; axis++, source++) {
        bool is_stretched = source < 0 || from->dims[source] != to->dims[axis];
        selection.offsets[axis] = multiples(arena, is_stretched ? 0 : strides[source], to->dims[axis]);
    }
    return selection;
}

Selection select_all(Arena *arena, const Shape *shape) {
    return select_broadcast(arena, shape, shape);
}

void select_indices(Arena *arena, Selection *selection, int axis, const int64_t *indices, int64_t count) {
    int64_t *offsets = NEW_ARRAY(arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) offsets[i] = indices[i] < 0 ? -1 : selection->offsets[axis][indices[i]];
    selection->offsets[axis] = offsets;
    selection->shape.dims[axis] = count;
}

void select_walk(Arena *arena, Selection *selection, int axis, Walk walk) {
    int64_t *indices = NEW_ARRAY(arena, int64_t, walk.count);
    for (int64_t i = 0; i < walk.count; i++) indices[i] = walk_index(walk, i, selection->shape.dims[axis]);
    select_indices(arena, selection, axis, indices, walk.count);
}

void select_permuted(Selection *selection, const int *axes) {
    Selection before = *selection;
    for (int axis = 0; axis < before.shape.rank; axis++) {
        selection->shape.dims[axis] = before.shape.dims[axes[axis]];
        selection->offsets[axis] = before.offsets[axes[axis]];
    }
}

// Inlined with a constant `size`, so that each memcpy is one move.
static inline void transfer_row(char *whole, char *part, const int64_t *offsets, int64_t count, size_t size,
                                bool is_write) {
    for (int64_t i = 0; i < count; i++, part += size) {
        if (offsets[i] < 0) continue;
        char *place = whole + (size_t)offsets[i] * size;
        memcpy(is_write ? place : part, is_write ? part : place, size);
    }
}

static void transfer(const Selection *selection, const Tensor *whole, const Tensor *part, bool is_write) {
    if (shape_count(&selection->shape) == 0 || tensor_count(whole) == 0) return;
    static const int64_t origin[1] = {0};
    Shape outer = selection->shape;
    const int64_t *row = outer.rank ? selection->offsets[outer.rank - 1] : origin;
    int64_t length = outer.rank ? outer.dims[--outer.rank] : 1, index[MAX_RANK] = {0};
    int size = scalar_bytes(whole->dtype.storage);
    char *next = part->data;
    // Most rows are either neighbours in order or one element repeated, which need no look at each offset.
    bool is_run = row[0] >= 0, is_repeat = row[0] >= 0 && !is_write && size == sizeof(float);
    for (int64_t i = 0; i < length; i++) {
        is_run &= row[i] == row[0] + i;
        is_repeat &= row[i] == row[0];
    }
    do {
        int64_t base = 0;
        for (int axis = 0; axis < outer.rank && base >= 0; axis++) {
            int64_t offset = selection->offsets[axis][index[axis]];
            base = offset < 0 ? -1 : base + offset;
        }
        char *start = (char *)whole->data + MAX(base, 0) * size;
        if (base >= 0 && is_run) {
            memcpy(is_write ? start + row[0] * size : next, is_write ? next : start + row[0] * size,
                   (size_t)(length * size));
        } else if (base >= 0 && is_repeat) {
            uint32_t word;
            memcpy(&word, start + row[0] * size, sizeof word);
            for (int64_t i = 0; i < length; i++) memcpy(next + i * sizeof word, &word, sizeof word);
        } else if (base >= 0) {
            switch (size) {
            case 1: transfer_row(start, next, row, length, 1, is_write); break;
            case 2: transfer_row(start, next, row, length, 2, is_write); break;
            case 4: transfer_row(start, next, row, length, 4, is_write); break;
            default: transfer_row(start, next, row, length, 8, is_write); break;
            }
        }
        next += length * size;
    } while (shape_next(&outer, index));
}

void selection_read(const Selection *selection, const Tensor *whole, Tensor *part) {
    transfer(selection, whole, part, false);
}

void selection_write(const Selection *selection, Tensor *whole, const Tensor *part) {
    transfer(selection, whole, part, true);
}

Tensor *selected(Arena *arena, const Selection *selection, const Tensor *whole) {
    Tensor *part = tensor_new(arena, PLAIN(whole->dtype.storage), &selection->shape);
    selection_read(selection, whole, part);
    return part;
}

const Tensor *broadcast(Arena *arena, const Tensor *tensor, const Shape *shape) {
    if (shape_equal(&tensor->shape, shape)) return tensor;
    Selection selection = select_broadcast(arena, &tensor->shape, shape);
    return selected(arena, &selection, tensor);
}

Tensor along_axis(const Tensor *vector, int axis, int rank) {
    Tensor view = *vector;
    view.shape.rank = rank;
    for (int i = 0; i < rank; i++) view.shape.dims[i] = i == axis ? tensor_count(vector) : 1;
    return view;
}

Rows rows_along(Arena *arena, const Shape *shape, uint32_t axes) {
    int order[MAX_RANK], kept = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!(axes >> axis & 1)) order[kept++] = axis;
    for (int axis = 0, next = kept; axis < shape->rank; axis++)
        if (axes >> axis & 1) order[next++] = axis;
    Rows rows = {select_all(arena, shape)};
    select_permuted(&rows.order, order);
    rows.count = shape_product(&rows.order.shape, 0, kept);
    rows.length = shape_product(&rows.order.shape, kept, shape->rank);
    return rows;
}

DType dtype_walked(Arena *arena, DType dtype, int axis, Walk walk) {
    if (dtype_channel_axis(dtype) != axis) return dtype;
    const Quant *before = dtype.quant;
    // An empty result has no channels, and so keeps the first one's scale for the whole tensor.
    int count = (int)MAX(walk.count, 1);
    float *scales = NEW_ARRAY(arena, float, count);
    int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
    if (walk.border == BORDER_NOTHING) walk.border = BORDER_REPLICATE;
    for (int i = 0; i < count; i++) {
        int64_t channel = walk_index(walk, i, before->count);
        scales[i] = dtype_scale(dtype, channel);
        zero_points[i] = dtype_zero_point(dtype, channel);
    }
    Quant quant = {count, walk.count ? axis : PER_TENSOR, scales, zero_points};
    return (DType){dtype.storage, COPY_ARRAY(arena, Quant, &quant, 1)};
}

DType dtype_on_axis(Arena *arena, DType dtype, int axis) {
    if (!dtype_per_channel(dtype) || dtype.quant->axis == axis) return dtype;
    Quant *quant = COPY_ARRAY(arena, Quant, dtype.quant, 1);
    quant->axis = axis;
    return (DType){dtype.storage, quant};
}
