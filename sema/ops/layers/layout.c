#include "sema/ops/layers/layout.h"

#include <ctype.h>

#include "sema/ops/infer.h"
#include "sema/ops/movement/selection.h"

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

// The tensor's shape in the working order, and its axes in that order, each block after its capital. True if that
// moves no data.
static bool working_order(const Layout *layout, const Shape *shape, Shape *working, int axes[MAX_RANK]) {
    *working = (Shape){.rank = layout->logical_rank};
    int count = 0, last = -1;
    bool is_same = true;
    for (int place = 0; place < layout->logical_rank; place++) {
        working->dims[place] = 1;
        for (int is_block = 0; is_block < 2; is_block++)
            for (int axis = 0; axis < layout->rank; axis++) {
                if (layout->logical[axis] != place || (layout->blocks[axis] > 0) != is_block) continue;
                axes[count++] = axis;
                working->dims[place] *= shape->dims[axis];
                if (shape->dims[axis] > 1) is_same &= axis > last, last = axis;
            }
    }
    return is_same;
}

// Makes the selection that brings a tensor into the working order. Returns false if it is in that order already.
static bool select_working(Arena *arena, const Layout *layout, const Tensor *tensor, Selection *selection) {
    int axes[MAX_RANK];
    Shape working;
    if (working_order(layout, &tensor->shape, &working, axes)) return false;
    *selection = select_all(arena, &tensor->shape);
    select_permuted(selection, axes);
    return true;
}

Tensor *layout_stage(Arena *arena, const Layout *layout, const Tensor *out) {
    int axes[MAX_RANK];
    Tensor working = *out;
    bool is_same = working_order(layout, &out->shape, &working.shape, axes);
    return is_same ? COPY_ARRAY(arena, Tensor, &working, 1) : tensor_new(arena, out->dtype, &working.shape);
}

const Tensor *layout_gather(Arena *arena, const Layout *layout, const Tensor *x) {
    Tensor *working = layout_stage(arena, layout, x);
    Selection selection;
    if (select_working(arena, layout, x, &selection)) selection_read(&selection, x, working);
    return working;
}

void layout_scatter(Arena *arena, const Layout *layout, const Tensor *staged, Tensor *out) {
    Selection selection;
    if (select_working(arena, layout, out, &selection)) selection_write(&selection, out, staged);
}
