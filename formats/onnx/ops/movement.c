// Operators that move data. Most become reshapes, slices, transposes and concats, which are views.
#include "formats/onnx/importer.h"

static bool shape_from(OnnxStep *step, const OnnxInts *lengths, Shape *shape) {
    if (lengths->count > MAX_RANK) return import_error(step->builder, "its result has more than %d axes", MAX_RANK);
    shape->rank = lengths->count;
    for (int axis = 0; axis < shape->rank; axis++) shape->dims[axis] = lengths->items[axis];
    return true;
}

static Node *import_reshape(OnnxStep *step) {
    Node *x = step_input(step, 0);
    Shape own = node_shape(x), asked = {0};
    OnnxInts lengths;
    if (!known_ints(step, 1, "shape", &lengths) || !shape_from(step, &lengths, &asked)) return NULL;
    bool zero_is_zero = attribute_int(step, "allowzero", 0);
    Shape shape = asked;
    int open_axis = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == 0 && !zero_is_zero && axis < own.rank) shape.dims[axis] = own.dims[axis];
        if (shape.dims[axis] != -1 || open_axis >= 0) continue;
        open_axis = axis;
        shape.dims[axis] = 1;
    }
    bool fits = shape_fits(&shape, SCALAR_INT8);
    if (fits && open_axis >= 0 && shape_count(&shape) > 0)
        shape.dims[open_axis] = shape_count(&own) / shape_count(&shape);
    if (fits && shape_count(&shape) == shape_count(&own)) return with_shape(step->builder, x, &shape);
    return import_error(step->builder, "it cannot give the shape %s to a tensor of shape %s",
                        shape_text(step->ctx->arena, &asked), shape_text(step->ctx->arena, &own));
}

static Node *import_flatten(OnnxStep *step) {
    Node *x = step_input(step, 0);
    Shape own = node_shape(x);
    int64_t axis = attribute_int(step, "axis", 1);
    if (axis != own.rank && !check_axis(step->builder, &axis, own.rank)) return NULL;
    Shape matrix = {.rank = 2, .dims = {shape_product(&own, 0, (int)axis), shape_product(&own, (int)axis, own.rank)}};
    return with_shape(step->builder, x, &matrix);
}

static Node *import_squeeze(OnnxStep *step) {
    Node *x = step_input(step, 0);
    OnnxInts given;
    uint32_t axes;
    if (!known_ints(step, 1, "axes", &given) || !check_axes(step, &given, x->type->rank, &axes)) return NULL;
    for (int axis = 0; axis < x->type->rank; axis++) {
        if (given.count == 0 && node_length(x, axis) == 1) axes |= 1u << axis;
        if (axes >> axis & 1 && node_length(x, axis) != 1)
            return import_error(step->builder, "axis %d has the length %lld, not 1", axis,
                                (long long)node_length(x, axis));
    }
    return without_axes(step->builder, x, axes);
}

static Node *import_unsqueeze(OnnxStep *step) {
    Node *x = step_input(step, 0);
    OnnxInts given;
    uint32_t added;
    if (!known_ints(step, 1, "axes", &given)) return NULL;
    Shape shape = {.rank = x->type->rank + given.count};
    if (shape.rank > MAX_RANK) return import_error(step->builder, "its result has more than %d axes", MAX_RANK);
    if (!check_axes(step, &given, shape.rank, &added)) return NULL;
    for (int axis = 0, own = 0; axis < shape.rank; axis++)
        shape.dims[axis] = added >> axis & 1 ? 1 : node_length(x, own++);
    return with_shape(step->builder, x, &shape);
}

static Node *import_transpose(OnnxStep *step) {
    Node *x = step_input(step, 0);
    int rank = x->type->rank;
    OnnxInts given = attribute_ints(step, "perm");
    if (given.is_given && given.count != rank)
        return import_error(step->builder, "it has %d axes for rank %d", given.count, rank);
    int64_t axes[MAX_RANK];
    bool moves = false;
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = given.is_given ? given.items[axis] : rank - 1 - axis;
        moves |= axes[axis] != axis;
    }
    return moves ? permuted(step->builder, x, axes) : x;
}

// `parts` has no NULL. Those without elements are left out.
static Node *joined(OnnxStep *step, const Nodes *parts, int64_t axis) {
    if (!check_axis(step->builder, &axis, parts->items[0]->type->rank)) return NULL;
    Nodes kept = {0};
    vec_each(part, parts)
        if (type_bytes((*part)->type) > 0) vec_push(step->ctx->arena, &kept, *part);
    if (kept.count == 0) kept = *parts;
    return concatenated(step->builder, kept.items, kept.count, axis);
}

static bool has_every_input(OnnxStep *step) {
    for (int i = 0; i < step->inputs.count; i++)
        if (!step_input(step, i)) return import_error(step->builder, "it lacks input %d", i);
    return true;
}

static Node *import_concat(OnnxStep *step) {
    return has_every_input(step) ? joined(step, &step->inputs, attribute_int(step, "axis", 1)) : NULL;
}

// Cuts an axis into parts of the given sizes. Without sizes, each part has `most` elements but the last.
static bool cut_into_parts(OnnxStep *step, int axis, const OnnxInts *sizes, int64_t most, Nodes *parts, int count) {
    Node *x = step_input(step, 0);
    int64_t length = node_length(x, axis), start = 0;
    if (sizes && sizes->count != count)
        return import_error(step->builder, "it has %d sizes for %d parts", sizes->count, count);
    for (int i = 0; i < count; i++) {
        int64_t size = sizes ? sizes->items[i] : MIN(most, length - start);
        if (size < 0 || size > length - start) break;
        vec_push(step->ctx->arena, parts, sliced_along(step->builder, x, axis, start, start + size));
        if (!vec_last(parts)) return false;
        start += size;
    }
    return (parts->count == count && start == length) ||
           import_error(step->builder, "its parts do not add up to the length %lld", (long long)length);
}

static Node *import_split(OnnxStep *step) {
    Node *x = step_input(step, 0);
    int count = (int)step->node->n_outputs;
    int64_t axis;
    OnnxInts sizes;
    Nodes parts = {0};
    if (!attribute_axis(step, 0, x->type->rank, &axis) || !known_ints(step, 1, "split", &sizes)) return NULL;
    if (count == 0 || attribute_int(step, "num_outputs", count) != count)
        return import_error(step->builder, "it cannot have %d outputs", count);
    int64_t share = ceil_div(node_length(x, (int)axis), count);
    if (!cut_into_parts(step, (int)axis, sizes.count ? &sizes : NULL, share, &parts, count)) return NULL;
    for (int i = 1; i < count; i++) set_output(step, i, parts.items[i]);
    return parts.items[0];
}

// PyTorch writes `chunk` and `unbind` as a sequence. Its length is known, so the graph has it as a tuple.
static Node *import_split_to_sequence(OnnxStep *step) {
    Node *x = step_input(step, 0), *split = step_input(step, 1);
    bool keeps_axis = attribute_int(step, "keepdims", 1) || split, has_sizes = split && split->type->rank > 0;
    int64_t axis;
    OnnxInts sizes;
    Nodes parts = {0};
    if (!attribute_axis(step, 0, x->type->rank, &axis) || !known_ints(step, 1, "split", &sizes)) return NULL;
    int64_t most = split && !has_sizes ? MAX(sizes.items[0], 1) : 1;
    int64_t count = has_sizes ? sizes.count : ceil_div(node_length(x, (int)axis), most);
    if (!count_nodes(step->import, count) ||
        !cut_into_parts(step, (int)axis, has_sizes ? &sizes : NULL, most, &parts, (int)count))
        return NULL;
    for (int i = 0; !keeps_axis && i < parts.count; i++)
        parts.items[i] = without_axes(step->builder, parts.items[i], 1u << axis);
    return build_tuple(step->builder, parts.items, parts.count);
}

static Node *import_sequence_construct(OnnxStep *step) {
    return has_every_input(step) ? build_tuple(step->builder, step->inputs.items, step->inputs.count) : NULL;
}

static Node *import_sequence_at(OnnxStep *step) {
    Node *sequence = step_input(step, 0);
    int64_t position = 0, count = sequence->type->count;
    if (!known_int(step, 1, "position", &position)) return NULL;
    if (position < -count || position >= count)
        return import_error(step->builder, "its sequence has no item %lld", (long long)position);
    return build_field(step->builder, sequence, (int)floor_mod(position, count));
}

static Node *import_concat_from_sequence(OnnxStep *step) {
    Node *sequence = step_input(step, 0);
    int64_t axis = attribute_int(step, "axis", 0);
    bool stacks = attribute_int(step, "new_axis", 0);
    Nodes parts = {0};
    for (int i = 0; i < sequence->type->count; i++) {
        Node *part = build_field(step->builder, sequence, i);
        vec_push(step->ctx->arena, &parts, stacks ? with_new_axis(step->builder, part, axis) : part);
        if (!vec_last(&parts)) return NULL;
    }
    return parts.count ? joined(step, &parts, axis) : import_error(step->builder, "its sequence is empty");
}

// Both the tensor and the shape may have lengths of 1, which take those of the other.
static Node *import_expand(OnnxStep *step) {
    Node *x = step_input(step, 0);
    Shape own = node_shape(x), asked = {0};
    OnnxInts lengths;
    if (!known_ints(step, 1, "shape", &lengths) || !shape_from(step, &lengths, &asked)) return NULL;
    Shape shape = {.rank = MAX(own.rank, asked.rank)};
    for (int back = 1; back <= shape.rank; back++) {
        int64_t length = back <= asked.rank ? asked.dims[asked.rank - back] : 1;
        shape.dims[shape.rank - back] = length == 1 && back <= own.rank ? own.dims[own.rank - back] : length;
    }
    if (shape_equal(&shape, &own)) return x;
    return BUILD(step->builder, "broadcast_to", OPERAND(x),
                 POSITIONAL(ints_value(step->builder, shape.dims, shape.rank)));
}

static Node *import_tile(OnnxStep *step) {
    Node *x = step_input(step, 0);
    OnnxInts repeats;
    if (!known_ints(step, 1, "repeats", &repeats)) return NULL;
    if (repeats.count != x->type->rank)
        return import_error(step->builder, "it has %d repeats for rank %d", repeats.count, x->type->rank);
    return BUILD(step->builder, "tile", OPERAND(x),
                 POSITIONAL(ints_value(step->builder, repeats.items, repeats.count)));
}

// A value that is computed goes in afterwards, wherever padding a tensor of trues gives a false.
static Node *padded_with_input(OnnxStep *step, Node *x, const int64_t *widths) {
    Builder *builder = step->builder;
    Node *filler = step_input(step, 2);
    if (!filler) return padded(builder, x, widths, "constant", attribute_float(step, "value", 0));
    const Tensor *known = known_tensor(step, filler);
    if (known && tensor_count(known) <= 1)
        return padded(builder, x, widths, "constant", tensor_count(known) ? tensor_get(known, 0) : 0);
    Shape shape = node_shape(x);
    Node *is_inside = padded(builder, filled(builder, &shape, SCALAR_BOOL, 1), widths, "constant", 0);
    return BUILD(builder, "where", OPERAND(is_inside), OPERAND(padded(builder, x, widths, "constant", 0)),
                 OPERAND(with_shape(builder, filler, &(Shape){0})));
}

// ONNX lists all the widths before the axes, and then all those after. A negative one crops.
static Node *import_pad(OnnxStep *step) {
    static const char *const onnx_modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    static const char *const modes[] = {"constant", "reflect", "replicate", "circular"};
    Node *x = step_input(step, 0);
    int rank = x->type->rank, mode = attribute_choice(step, "mode", onnx_modes);
    OnnxInts pads, axes;
    uint32_t chosen;
    if (mode < 0 || !known_ints(step, 1, "pads", &pads) || !known_ints(step, 3, "axes", &axes) ||
        !check_axes(step, &axes, rank, &chosen))
        return NULL;
    int count = axes.is_given ? axes.count : rank;
    if (pads.count != 2 * count) return import_error(step->builder, "it has %d widths for %d axes", pads.count, count);
    int64_t widths[2 * MAX_RANK] = {0};
    SlicedAxes crop = {0};
    bool grows = false;
    for (int i = 0; i < count; i++) {
        int axis = axes.is_given ? (int)axes.items[i] : i;
        int64_t before = pads.items[i], after = pads.items[count + i];
        int64_t length = node_length(x, axis), total = before + length + after;
        if (total < 0) return import_error(step->builder, "it crops more than there is of axis %d", axis);
        // A crop at one end can reach into the padding at the other.
        int64_t begin = clamp(-before, 0, length), end = clamp(length + after, begin, length);
        slice_axis(&crop, x, axis, begin, end, 1);
        widths[2 * axis] = clamp(before, 0, total);
        widths[2 * axis + 1] = clamp(after, 0, total);
        grows |= before > 0 || after > 0;
    }
    x = sliced(step->builder, x, &crop);
    if (x && grows && mode == 0) return padded_with_input(step, x, widths);
    ignore_attribute(step, "value");
    return grows ? padded(step->builder, x, widths, modes[mode], 0) : x;
}

// In the mode "DCR" a pixel's place in its block is the outer part of the channel's index, and in "CRD" the inner.
static Node *import_block_shuffle(OnnxStep *step) {
    Builder *builder = step->builder;
    Node *x = step_input(step, 0);
    int is_inner = attribute_choice(step, "mode", (const char *[]){"DCR", "CRD", NULL});
    int64_t block = attribute_int(step, "blocksize", 0), area = block * block;
    if (is_inner < 0 || !check_input_rank(builder, x, 4)) return NULL;
    if (block < 1 || block > INT16_MAX) return import_error(builder, "it needs a positive block size");
    int64_t batch = node_length(x, 0), depth = node_length(x, 1), height = node_length(x, 2), width = node_length(x, 3);
    if (str_equal(step->row->name, "SpaceToDepth")) {
        Shape split = {.rank = 6, .dims = {batch, depth, height / block, block, width / block, block}};
        Shape merged = {.rank = 4, .dims = {batch, depth * area, height / block, width / block}};
        return shuffled(builder, x, &split, is_inner ? (int64_t[]){0, 1, 3, 5, 2, 4} : (int64_t[]){0, 3, 5, 1, 2, 4},
                        &merged);
    }
    Shape merged = {.rank = 4, .dims = {batch, depth / area, height * block, width * block}};
    if (is_inner)
        return shuffled(builder, x, &(Shape){.rank = 6, .dims = {batch, depth / area, block, block, height, width}},
                        (int64_t[]){0, 1, 4, 2, 5, 3}, &merged);
    return shuffled(builder, x, &(Shape){.rank = 6, .dims = {batch, block, block, depth / area, height, width}},
                    (int64_t[]){0, 3, 4, 1, 5, 2}, &merged);
}

const OnnxOperator onnx_movement[] = {
    {.name = "Concat", .build = import_concat, .inputs = 1},
    {.name = "ConcatFromSequence",
     .build = import_concat_from_sequence,
     .inputs = 1,
     .stem = "concat",
     .operands = TAKES_SEQUENCE},
    {.name = "DepthToSpace", .build = import_block_shuffle, .inputs = 1, .operands = TAKES_STORED},
    {.name = "Expand", .build = import_expand, .inputs = 2, .operands = TAKES_STORED},
    {.name = "Flatten", .build = import_flatten, .inputs = 1, .operands = TAKES_STORED},
    {.name = "Pad", .build = import_pad, .inputs = 1},
    {.name = "Reshape", .build = import_reshape, .inputs = 2, .operands = TAKES_STORED},
    {.name = "SequenceAt", .build = import_sequence_at, .inputs = 2, .stem = "part", .operands = TAKES_SEQUENCE},
    {.name = "SequenceConstruct", .build = import_sequence_construct, .inputs = 1},
    {.name = "SpaceToDepth", .build = import_block_shuffle, .inputs = 1, .operands = TAKES_STORED},
    {.name = "Split", .build = import_split, .inputs = 1, .operands = TAKES_STORED},
    {.name = "SplitToSequence", .build = import_split_to_sequence, .inputs = 1},
    {.name = "Squeeze", .build = import_squeeze, .inputs = 1, .operands = TAKES_STORED},
    {.name = "Tile", .build = import_tile, .inputs = 2, .operands = TAKES_STORED},
    {.name = "Transpose", .build = import_transpose, .inputs = 1, .operands = TAKES_STORED},
    {.name = "Unsqueeze", .build = import_unsqueeze, .inputs = 1, .operands = TAKES_STORED},
    {0},
};
