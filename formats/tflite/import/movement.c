// Operators that move data. Most become reshapes, slices, transposes and concats, which are views.
#include "formats/tflite/import/importer.h"
#include "sema/ops/layers/window.h"

static Value ints(const Importer *importer, const int64_t *items, int count) {
    return value_ints(importer->ctx->arena, items, count);
}

// The declared shape serves unless it is a placeholder. Then the second input has the shape, or else an option.
static Node *import_reshape(Importer *importer) {
    Node *x = input(importer, 0);
    Shape own = type_to_shape(x->type), shape = declared(importer)->shape;
    if (shape_count(&shape) == shape_count(&own)) return with_shape(importer, x, &shape);
    TfliteIndices lengths = option(importer, "new_shape").ints;
    if (input(importer, 1)) shape.rank = input_ints(importer, 1, shape.dims, MAX_RANK);
    else if (lengths.count > 0 && lengths.count <= MAX_RANK)
        for (shape.rank = 0; shape.rank < lengths.count; shape.rank++)
            shape.dims[shape.rank] = lengths.items[shape.rank];
    return shape.rank < 0 ? NULL : with_shape(importer, x, &shape);
}

// `axes` has a bit for each that goes.
static Node *without_axes(Importer *importer, Node *x, uint32_t axes) {
    if (!x) return NULL;
    Shape shape = {0};
    for (int axis = 0; axis < x->type->rank; axis++)
        if (!(axes >> axis & 1)) shape.dims[shape.rank++] = x->type->dims[axis].value;
    return with_shape(importer, x, &shape);
}

static Node *with_new_axis(Importer *importer, Node *x, int64_t axis) {
    if (!x) return NULL;
    Shape shape = type_to_shape(x->type);
    if (shape.rank == MAX_RANK || !check_axis(importer, &axis, shape.rank + 1)) return NULL;
    for (int i = shape.rank++; i > axis; i--) shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = 1;
    return with_shape(importer, x, &shape);
}

static Node *import_squeeze(Importer *importer) {
    Node *x = input(importer, 0);
    TfliteIndices given = option(importer, "squeeze_dims").ints;
    uint32_t axes = 0;
    for (int axis = 0; given.count == 0 && axis < x->type->rank; axis++)
        axes |= (uint32_t)dim_is(x->type->dims[axis], 1) << axis;
    vec_each(item, &given) {
        int64_t axis = *item;
        if (!check_axis(importer, &axis, x->type->rank)) return NULL;
        axes |= 1u << axis;
    }
    return without_axes(importer, x, axes);
}

static Node *import_expand_dims(Importer *importer) {
    int64_t axis;
    return input_ints(importer, 1, &axis, 1) == 1 ? with_new_axis(importer, input(importer, 0), axis) : NULL;
}

static Node *import_transpose(Importer *importer) {
    Node *x = input(importer, 0);
    int64_t axes[MAX_RANK];
    int count = input_ints(importer, 1, axes, MAX_RANK);
    if (count < 0) return NULL;
    return count == x->type->rank ? permuted(importer, x, axes)
                                  : import_error(importer, "it has %d axes for rank %d", count, x->type->rank);
}

typedef struct SliceArguments {
    int count;
    int64_t axes[MAX_RANK], begin[MAX_RANK], end[MAX_RANK], strides[MAX_RANK];
} SliceArguments;

// An axis that is taken whole is left out.
static void slice_axis(SliceArguments *slice, const Node *x, int axis, int64_t begin, int64_t end, int64_t stride) {
    if (begin == 0 && end >= x->type->dims[axis].value && stride == 1) return;
    int i = slice->count++;
    slice->axes[i] = axis, slice->begin[i] = begin, slice->end[i] = end, slice->strides[i] = stride;
}

static Node *sliced(Importer *importer, Node *x, const SliceArguments *slice) {
    int n = slice->count;
    if (n == 0) return x;
    return BUILD(&importer->builder, "strided_slice", OPERAND(x), {.value = ints(importer, slice->axes, n)},
                 {.value = ints(importer, slice->begin, n)}, {.value = ints(importer, slice->end, n)},
                 {.value = ints(importer, slice->strides, n)});
}

static Node *import_slice(Importer *importer) {
    Node *x = input(importer, 0);
    int64_t begin[MAX_RANK], size[MAX_RANK];
    int rank = x->type->rank;
    if (input_ints(importer, 1, begin, MAX_RANK) != rank || input_ints(importer, 2, size, MAX_RANK) != rank)
        return NULL;
    SliceArguments slice = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t length = x->type->dims[axis].value, end = size[axis] == -1 ? length : begin[axis] + size[axis];
        if (begin[axis] < 0 || end < begin[axis] || end > length)
            return import_error(importer, "it reaches outside axis %d", axis);
        slice_axis(&slice, x, axis, begin[axis], end, 1);
    }
    return sliced(importer, x, &slice);
}

static Node *import_strided_slice(Importer *importer) {
    Node *x = input(importer, 0);
    int64_t begin[MAX_RANK], end[MAX_RANK], strides[MAX_RANK];
    int count = input_ints(importer, 1, begin, MAX_RANK), axis = 0;
    if (count < 0 || input_ints(importer, 2, end, MAX_RANK) != count ||
        input_ints(importer, 3, strides, MAX_RANK) != count)
        return NULL;
    int64_t ellipsis = option(importer, "ellipsis_mask").integer,
            added = option(importer, "new_axis_mask").integer & ~ellipsis;
    SliceArguments slice = {0};
    int sources[2 * MAX_RANK], rank = 0; // for each axis of the result, that of `x` or -1
    for (int i = 0; i < count; i++) {
        if (added >> i & 1) {
            sources[rank++] = -1;
            continue;
        }
        if (ellipsis >> i & 1) {
            int later = count - 1 - i - __builtin_popcountll((uint64_t)(added & ((1 << count) - 1)) >> i);
            while (axis < x->type->rank - later) sources[rank++] = axis++;
            continue;
        }
        if (axis >= x->type->rank)
            return import_error(importer, "it slices more than the %d axes that there are", axis);
        int64_t length = x->type->dims[axis].value, stride = strides[i];
        int64_t first = option(importer, "begin_mask").integer >> i & 1 ? (stride > 0 ? 0 : length - 1) : begin[i];
        int64_t last = end[i] + (option(importer, "offset").integer ? first + (first < 0 ? length : 0) : 0);
        if (option(importer, "end_mask").integer >> i & 1) last = stride > 0 ? length : -length - 1;
        if (option(importer, "shrink_axis_mask").integer >> i & 1)
            first += first < 0 ? length : 0, last = first + 1, stride = 1;
        else sources[rank++] = axis;
        slice_axis(&slice, x, axis++, first, last, stride);
    }
    while (axis < x->type->rank) sources[rank++] = axis++;
    if (rank > MAX_RANK || !(x = sliced(importer, x, &slice))) return NULL;
    Shape shape = {rank};
    for (int i = 0; i < rank; i++) shape.dims[i] = sources[i] < 0 ? 1 : x->type->dims[sources[i]].value;
    return with_shape(importer, x, &shape);
}

// One slice for each result. A size of -1 takes what the others leave. Without `sizes` all are equal.
static Node *pieces(Importer *importer, Node *x, int64_t axis, const int64_t *sizes) {
    int count = importer->op->outputs.count;
    if (!check_axis(importer, &axis, x->type->rank)) return NULL;
    int64_t length = x->type->dims[axis].value, rest = length, start = 0;
    for (int i = 0; sizes && i < count; i++) rest -= MAX(sizes[i], 0);
    Node **fields = NEW_ARRAY(importer->ctx->arena, Node *, count);
    for (int i = 0; i < count; i++) {
        int64_t size = !sizes ? length / count : sizes[i] < 0 ? MAX(rest, 0) : sizes[i];
        SliceArguments slice = {0};
        slice_axis(&slice, x, (int)axis, start, start + size, 1);
        fields[i] = without_axes(importer, sliced(importer, x, &slice),
                                 (uint32_t)str_equal(importer->op->name, "UNPACK") << axis);
        start += size;
    }
    if (start != length) return import_error(importer, "its parts do not add up to the length %lld", (long long)length);
    return build_tuple(&importer->builder, fields, count);
}

static Node *import_split(Importer *importer) {
    int64_t axis;
    return input_ints(importer, 0, &axis, 1) == 1 ? pieces(importer, input(importer, 1), axis, NULL) : NULL;
}

static Node *import_split_v(Importer *importer) {
    int count = importer->op->outputs.count;
    int64_t axis, *sizes = NEW_ARRAY(importer->ctx->arena, int64_t, count);
    if (input_ints(importer, 1, sizes, count) != count || input_ints(importer, 2, &axis, 1) != 1) return NULL;
    return pieces(importer, input(importer, 0), axis, sizes);
}

static Node *import_unpack(Importer *importer) {
    return pieces(importer, input(importer, 0), option(importer, "axis").integer, NULL);
}

// PACK copies stored values, and gives each operand the new axis.
static Node *packed_operand(Importer *importer, Node *node, int64_t axis) {
    if (node->type->dtype.quant) node = with_dtype(importer, node, declared(importer)->dtype);
    return with_new_axis(importer, node, axis);
}

static Node *import_join(Importer *importer) {
    int64_t axis = option(importer, "axis").integer;
    bool is_pack = str_equal(importer->op->name, "PACK");
    Value operands = value_new_list(importer->ctx->arena);
    for (int i = 0; i < importer->op->inputs.count; i++) {
        Node *node = input(importer, i);
        if (!node) return import_error(importer, "it lacks input %d", i);
        if (type_bytes(node->type) == 0 && tensor_count(declared(importer)) > 0) continue;
        vec_push(importer->ctx->arena, operands.list,
                 value_node(is_pack ? packed_operand(importer, node, axis) : node));
    }
    if (is_pack && operands.list->count == 1) return operands.list->items[0].node;
    return activated(importer, BUILD(&importer->builder, "concat", {.value = operands},
                                     KEYWORD("axis", value_int(axis)), KEYWORD("out_dtype", declared_dtype(importer))));
}

static Node *padded(Importer *importer, Node *x, const int64_t *widths, const char *mode, double value) {
    if (x && x->type->dtype.quant) x = with_dtype(importer, x, declared(importer)->dtype);
    if (!x) return NULL;
    return BUILD(&importer->builder, "nn.pad", OPERAND(x), {.value = ints(importer, widths, 2 * x->type->rank)},
                 KEYWORD("pad_mode", TEXT(importer, mode)), KEYWORD("pad_value", value_float(value)));
}

static Node *import_pad(Importer *importer) {
    Node *x = input(importer, 0), *filler = input(importer, 2);
    int64_t widths[2 * MAX_RANK];
    if (input_ints(importer, 1, widths, 2 * MAX_RANK) != 2 * x->type->rank) return NULL;
    if (str_equal(importer->op->name, "MIRROR_PAD"))
        return padded(importer, x, widths, option_is(importer, "mode", "REFLECT") ? "reflect" : "symmetric", 0);
    if (!filler) return padded(importer, x, widths, "constant", 0);
    if (x->type->dtype.quant) filler = with_dtype(importer, filler, declared(importer)->dtype);
    const Tensor *value = filler ? node_constant(filler) : NULL;
    return value && tensor_count(value) == 1 ? padded(importer, x, widths, "constant", tensor_real(value, 0)) : NULL;
}

static Node *import_reverse(Importer *importer) {
    Node *x = input(importer, 0);
    int64_t axes[MAX_RANK];
    int count = input_ints(importer, 1, axes, MAX_RANK);
    for (int i = 0; i < count; i++)
        x = BUILD(&importer->builder, "flip", OPERAND(x), KEYWORD("axis", value_int(axes[i])));
    return count < 0 ? NULL : x;
}

static Node *import_spread(Importer *importer) {
    int64_t items[MAX_RANK];
    int count = input_ints(importer, 1, items, MAX_RANK);
    const char *op = str_equal(importer->op->name, "TILE") ? "tile" : "broadcast_to";
    return count < 0
               ? NULL
               : BUILD(&importer->builder, op, OPERAND(input(importer, 0)), {.value = ints(importer, items, count)});
}

// Reshapes to six axes, reorders them, and merges them into four.
static Node *shuffled(Importer *importer, Node *x, Shape split, const int64_t *order, Shape merged) {
    if (!shape_fits(&split, SCALAR_INT8) || !shape_fits(&merged, SCALAR_INT8))
        return import_error(importer, "its blocks are too large");
    return with_shape(importer, permuted(importer, with_shape(importer, x, &split), order), &merged);
}

static Node *import_depth_shuffle(Importer *importer) {
    Node *x = input(importer, 0);
    Shape in = type_to_shape(x->type);
    int64_t b = option(importer, "block_size").integer, n = in.dims[0], h = in.dims[1], w = in.dims[2], c = in.dims[3];
    if (in.rank != 4 || b < 1 || b > INT16_MAX)
        return import_error(importer, "it needs an image and a positive block size");
    const int64_t order[] = {0, 1, 3, 2, 4, 5};
    if (str_equal(importer->op->name, "SPACE_TO_DEPTH"))
        return shuffled(importer, x, (Shape){6, {n, h / b, b, w / b, b, c}}, order,
                        (Shape){4, {n, h / b, w / b, b * b * c}});
    return shuffled(importer, x, (Shape){6, {n, h, w, b, b, c / (b * b)}}, order,
                    (Shape){4, {n, h * b, w * b, c / (b * b)}});
}

// What a SPACE_TO_BATCH_ND of an image was given.
typedef struct Batching {
    Node *image;
    int64_t block[2], edges[4];
} Batching;

// Converters write a dilated convolution as a plain one between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND. Given the
// input of the second, this builds the one convolution, with its bias and activation. NULL if it is no such thing.
static Node *dilated(Importer *importer, const Node *node, const int64_t *block, const int64_t *crops) {
    Arena *arena = importer->ctx->arena;
    bool is_bias =
        node_is(node, "add") && node_constant(node_operand(node, 1)) && node_operand(node, 1)->type->rank <= 1;
    if (!is_bias && !node_is(node, "nn.relu") && !node_is(node, "clip") && !node_is(node, "nn.conv2d")) return NULL;
    Call call = {node->call.op, node->call.signature,
                 COPY_ARRAY(arena, Value, node->call.args, node->call.signature->count)};
    if (!node_is(node, "nn.conv2d")) {
        Node *inner = node_is(node_operand(node, 0), "nn.conv2d") || !node_operand(node, 0)->name
                          ? dilated(importer, node_operand(node, 0), block, crops)
                          : NULL;
        call.args[0] = value_node(inner);
        return inner ? build_call(&importer->builder, &call, NO_SPAN, NULL) : NULL;
    }
    const Batching *batching = map_get(&importer->batchings, node_operand(node, 0));
    if (!batching) return NULL;
    Window window = arg_window(&call, 2);
    int64_t padding[4];
    for (int i = 0; i < 2; i++) {
        const WindowAxis *axis = &window.axes[i];
        padding[i] = batching->edges[2 * i] - crops[2 * i],
        padding[2 + i] = batching->edges[2 * i + 1] - crops[2 * i + 1];
        if (axis->stride > 1 || axis->dilation > 1 || axis->before || axis->after || batching->block[i] != block[i] ||
            MIN(padding[i], padding[2 + i]) < 0)
            return NULL;
    }
    call.args[0] = value_node(batching->image);
    call.args[param_index(call.signature, "dilation")] = ints(importer, block, 2);
    call.args[param_index(call.signature, "padding")] = ints(importer, padding, 4);
    return build_call(&importer->builder, &call, NO_SPAN, NULL);
}

// A tensor of rank 3 is an image of width 1.
static Node *import_batch_shuffle(Importer *importer) {
    Node *x = input(importer, 0);
    Shape in = type_to_shape(x->type);
    int64_t block[] = {1, 1}, edges[8] = {0};
    int spatial = input_ints(importer, 1, block, 2);
    if (spatial < 1 || in.rank != spatial + 2 || input_ints(importer, 2, edges + 2, 4) != 2 * spatial) return NULL;
    if (MIN(block[0], block[1]) < 1 || MAX(block[0], block[1]) > INT16_MAX)
        return import_error(importer, "it needs positive blocks");
    int64_t n = in.dims[0], h = in.dims[1], w = spatial == 2 ? in.dims[2] : 1, c = in.dims[in.rank - 1],
            blocks = block[0] * block[1];
    uint32_t no_width = spatial == 1 ? 1u << 2 : 0;
    if (str_equal(importer->op->name, "SPACE_TO_BATCH_ND")) {
        h = (h + edges[2] + edges[3]) / block[0], w = (w + edges[4] + edges[5]) / block[1];
        Node *batches =
            shuffled(importer, padded(importer, x, edges, "constant", 0), (Shape){6, {n, h, block[0], w, block[1], c}},
                     (int64_t[]){2, 4, 0, 1, 3, 5}, (Shape){4, {n * blocks, h, w, c}});
        Batching batching = {x, {block[0], block[1]}, {edges[2], edges[3], edges[4], edges[5]}};
        if (batches && spatial == 2 && dtype_equal(batches->type->dtype, x->type->dtype))
            map_put(importer->ctx->arena, &importer->batchings, batches,
                    COPY_ARRAY(importer->ctx->arena, Batching, &batching, 1));
        return without_axes(importer, batches, no_width);
    }
    Node *convolution = dilated(importer, x, block, edges + 2);
    if (convolution) return convolution;
    x = shuffled(importer, x, (Shape){6, {block[0], block[1], n / blocks, h, w, c}}, (int64_t[]){2, 3, 0, 4, 1, 5},
                 (Shape){4, {n / blocks, h * block[0], w * block[1], c}});
    SliceArguments crop = {0};
    for (int axis = 1; x && axis <= 2; axis++)
        slice_axis(&crop, x, axis, edges[2 * axis], x->type->dims[axis].value - edges[2 * axis + 1], 1);
    return without_axes(importer, sliced(importer, x, &crop), no_width);
}

static Node *import_gather(Importer *importer) {
    Node *x = input(importer, 0), *indices = input(importer, 1);
    if (option(importer, "batch_dims").integer != 0 || indices->type->dtype.quant) return NULL;
    if (str_equal(importer->op->name, "GATHER_ND"))
        return BUILD(&importer->builder, "gather_nd", OPERAND(x), OPERAND(indices));
    return BUILD(&importer->builder, "take", OPERAND(x), OPERAND(indices),
                 KEYWORD("axis", value_int(option(importer, "axis").integer)));
}

static Node *import_embedding(Importer *importer) {
    Node *table = input(importer, 1);
    if (table->type->dtype.storage != declared(importer)->dtype.storage) return NULL;
    return BUILD(&importer->builder, "take", OPERAND(table), OPERAND(input(importer, 0)),
                 KEYWORD("axis", value_int(0)));
}

const ImportRow movement_imports[] = {
    {"BATCH_TO_SPACE_ND", "shuffle", 3, import_batch_shuffle},
    {"BROADCAST_TO", "spread", 2, import_spread},
    {"CONCATENATION", "concat", 1, import_join},
    {"DEPTH_TO_SPACE", "shuffle", 1, import_depth_shuffle},
    {"EMBEDDING_LOOKUP", "embedding", 2, import_embedding},
    {"EXPAND_DIMS", "reshape", 2, import_expand_dims},
    {"GATHER", "gather", 2, import_gather},
    {"GATHER_ND", "gather", 2, import_gather},
    {"MIRROR_PAD", "pad", 2, import_pad},
    {"PACK", "pack", 1, import_join},
    {"PAD", "pad", 2, import_pad},
    {"PADV2", "pad", 2, import_pad},
    {"RESHAPE", "reshape", 1, import_reshape},
    {"REVERSE_V2", "flip", 2, import_reverse},
    {"SLICE", "slice", 3, import_slice},
    {"SPACE_TO_BATCH_ND", "shuffle", 3, import_batch_shuffle},
    {"SPACE_TO_DEPTH", "shuffle", 1, import_depth_shuffle},
    {"SPLIT", "part", 2, import_split},
    {"SPLIT_V", "part", 3, import_split_v},
    {"SQUEEZE", "reshape", 1, import_squeeze},
    {"STRIDED_SLICE", "slice", 4, import_strided_slice},
    {"TILE", "tile", 2, import_spread},
    {"TRANSPOSE", "transpose", 2, import_transpose},
    {"UNPACK", "part", 1, import_unpack},
    {0},
};
