#include "sema/ops/layers/layout.h"

#include <ctype.h>

#include "sema/ops/infer.h"

enum { MAX_BLOCK = 1 << 20 };

const char *data_letters(int spatial) {
    return spatial == 1 ? "NWC" : spatial == 2 ? "NHWC" : "NDHWC";
}

const char *kernel_letters(int spatial) {
    return spatial == 1 ? "OWI" : spatial == 2 ? "OHWI" : "ODHWI";
}

static bool parse_layout(const char *text, const char *letters, Layout *layout) {
    *layout = (Layout){.logical_rank = (int)strlen(letters)};
    unsigned capitals = 0, split = 0;
    for (; *text; text++) {
        int64_t block = 0;
        while (isdigit((unsigned char)*text) && block < MAX_BLOCK) block = block * 10 + *text++ - '0';
        const char *letter = *text ? strchr(letters, toupper((unsigned char)*text)) : NULL;
        if (!letter || (*letter == *text) != (block == 0)) return false;
        unsigned *seen = block ? &split : &capitals, bit = 1u << (letter - letters);
        if (*seen & bit) return false;
        *seen |= bit;
        layout->logical[layout->rank] = (int)(letter - letters);
        layout->blocks[layout->rank++] = block;
    }
    return capitals == (1u << layout->logical_rank) - 1;
}

bool infer_layout(Infer *in, const char *param, const char *letters, Layout *layout) {
    const char *text = arg_string(in->call, param);
    return parse_layout(text, letters, layout) ||
           infer_error(in, param, "%s needs a `%s` with each of the letters %s once, not \"%s\"", infer_name(in), param,
                       letters, text);
}

bool infer_out_layout(Infer *in, const char *data_param, const char *letters, Layout *layout) {
    if (!arg_given(in->call, "out_layout")) infer_set(in, "out_layout", arg(in->call, data_param));
    return infer_layout(in, "out_layout", letters, layout);
}

Layout arg_layout(const Call *call, const char *param, const char *letters) {
    Layout layout;
    parse_layout(arg_string(call, param), letters, &layout);
    return layout;
}

bool layout_dims(Context *ctx, const Layout *layout, const Type *type, Dim dims[MAX_LAYOUT_AXES]) {
    if (!type->dims) return false;
    for (int i = 0; i < layout->logical_rank; i++) dims[i] = dim_const(1);
    for (int axis = 0; axis < layout->rank; axis++)
        dims[layout->logical[axis]] = dim_mul(ctx, dims[layout->logical[axis]], type->dims[axis]);
    return true;
}

const Type *layout_type(Infer *in, const Layout *layout, DType dtype, const Dim *dims, const Type *like) {
    Dim stored[MAX_RANK];
    for (int axis = 0; dims && axis < layout->rank; axis++) {
        stored[axis] = layout->blocks[axis] ? dim_const(layout->blocks[axis]) : dims[layout->logical[axis]];
        for (int other = 0; other < layout->rank && !layout->blocks[axis]; other++) {
            int64_t block = layout->blocks[other];
            if (!block || layout->logical[other] != layout->logical[axis]) continue;
            if (dim_is_static(stored[axis]) && stored[axis].value % block)
                return infer_error(in, NULL, "%s cannot split a result axis of length %s into blocks of %lld",
                                   infer_name(in), dim_text(in->ctx, stored[axis]), (long long)block);
            stored[axis] = dim_floordiv(in->ctx, stored[axis], dim_const(block));
        }
    }
    return type_with_device(in->ctx, type_tensor(in->ctx, dtype, layout->rank, dims ? stored : NULL), like->device);
}

// The shape in the working order, and the stride there of each axis of the tensor. True if the two orders are one.
static bool working_shape(const Layout *layout, const Shape *shape, Shape *working, int64_t strides[MAX_RANK]) {
    *working = (Shape){layout->logical_rank};
    int64_t stride = 1, own[MAX_RANK];
    bool is_same = true;
    shape_strides(shape, own);
    for (int place = layout->logical_rank - 1; place >= 0; place--) {
        working->dims[place] = 1;
        for (int is_block = 1; is_block >= 0; is_block--)
            for (int axis = 0; axis < layout->rank; axis++) {
                if (layout->logical[axis] != place || (layout->blocks[axis] > 0) != is_block) continue;
                strides[axis] = stride;
                is_same &= stride == own[axis] || shape->dims[axis] == 1;
                stride *= shape->dims[axis];
                working->dims[place] *= shape->dims[axis];
            }
    }
    return is_same;
}

static inline void copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                                size_t size) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_stride * size, from + i * from_stride * size, size);
}

// Copies between a tensor's own data and the same in the working order, one way or the other.
static void exchange(const Tensor *tensor, const int64_t *strides, char *working, bool gathers) {
    Shape rows = tensor->shape;
    int64_t length = rows.dims[--rows.rank], index[MAX_RANK] = {0}, size = scalar_bytes(tensor->dtype.storage);
    for (int64_t first = 0, count = tensor_count(tensor); first < count; first += length, shape_next(&rows, index)) {
        char *own = (char *)tensor->data + first * size, *other = working;
        for (int axis = 0; axis < rows.rank; axis++) other += index[axis] * strides[axis] * size;
        char *to = gathers ? other : own, *from = gathers ? own : other;
        int64_t to_stride = gathers ? strides[rows.rank] : 1, from_stride = gathers ? 1 : strides[rows.rank];
        if (size == 1) copy_strided(to, to_stride, from, from_stride, length, 1);
        else if (size == 4) copy_strided(to, to_stride, from, from_stride, length, 4);
        else copy_strided(to, to_stride, from, from_stride, length, (size_t)size);
    }
}

static Tensor *working_tensor(Arena *arena, const Layout *layout, const Tensor *x, int64_t strides[MAX_RANK]) {
    Tensor working = *x;
    if (!working_shape(layout, &x->shape, &working.shape, strides)) return tensor_new(arena, x->dtype, &working.shape);
    return COPY_ARRAY(arena, Tensor, &working, 1);
}

const Tensor *layout_gather(Arena *arena, const Layout *layout, const Tensor *x) {
    int64_t strides[MAX_RANK];
    Tensor *working = working_tensor(arena, layout, x, strides);
    if (working->data != x->data) exchange(x, strides, working->data, true);
    return working;
}

Tensor *layout_stage(Arena *arena, const Layout *layout, Tensor *out) {
    int64_t strides[MAX_RANK];
    return working_tensor(arena, layout, out, strides);
}

void layout_scatter(const Layout *layout, const Tensor *staged, Tensor *out) {
    int64_t strides[MAX_RANK];
    Shape working;
    if (!working_shape(layout, &out->shape, &working, strides)) exchange(out, strides, staged->data, false);
}
