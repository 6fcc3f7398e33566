// Operators that move blocks of pixels between an image and its channels or its batch.
#include "formats/tflite/import/importer.h"
#include "sema/ops/layers/window.h"

static Node *import_depth_shuffle(TfliteImporter *importer) {
    Node *x = builtin_input(importer, 0);
    Shape in = node_shape(x);
    int64_t block = builtin_option(importer, "block_size").integer;
    if (in.rank != 4 || block < 1 || block > INT16_MAX)
        return import_error(importer->builder, "it needs an image and a positive block size");
    int64_t batch = in.dims[0], height = in.dims[1], width = in.dims[2], depth = in.dims[3], area = block * block;
    Shape split = {.rank = 6, .dims = {batch, height, width, block, block, depth / area}};
    Shape merged = {.rank = 4, .dims = {batch, height * block, width * block, depth / area}};
    if (str_equal(importer->op->name, "SPACE_TO_DEPTH")) {
        split = (Shape){.rank = 6, .dims = {batch, height / block, block, width / block, block, depth}};
        merged = (Shape){.rank = 4, .dims = {batch, height / block, width / block, area * depth}};
    }
    return shuffled(importer->builder, x, &split, (int64_t[]){0, 1, 3, 2, 4, 5}, &merged);
}

// The inputs of a SPACE_TO_BATCH_ND or a BATCH_TO_SPACE_ND. A tensor of rank 3 is taken as an image of width 1.
typedef struct Batching {
    Node *input;
    int64_t batch, height, width, depth; // of the input
    int64_t block[2];                    // height and width
    int64_t edges[4];                    // what is padded or cropped: top, bottom, left and right
} Batching;

// False, perhaps in silence, if they are not constants that fit an image.
static bool read_batching(TfliteImporter *importer, Batching *batching) {
    *batching = (Batching){.input = builtin_input(importer, 0), .block = {1, 1}};
    Shape in = node_shape(batching->input);
    int64_t *block = batching->block;
    int spatial = builtin_input_ints(importer, 1, block, 2);
    if (spatial < 1 || in.rank != spatial + 2 || builtin_input_ints(importer, 2, batching->edges, 4) != 2 * spatial)
        return false;
    if (MIN(block[0], block[1]) < 1 || MAX(block[0], block[1]) > INT16_MAX)
        return import_error(importer->builder, "it needs positive blocks");
    batching->batch = in.dims[0];
    batching->height = in.dims[1];
    batching->width = spatial == 2 ? in.dims[2] : 1;
    batching->depth = in.dims[in.rank - 1];
    return true;
}

// Takes away the width that `read_batching` gave a tensor of rank 3.
static Node *with_rank_of_input(TfliteImporter *importer, Node *image, const Batching *batching) {
    return without_axes(importer->builder, image, batching->input->type->rank == 3 ? 1u << 2 : 0);
}

static Node *import_space_to_batch(TfliteImporter *importer) {
    Arena *arena = importer->ctx->arena;
    Batching in;
    if (!read_batching(importer, &in)) return NULL;
    const int64_t *block = in.block, *edges = in.edges, widths[8] = {0, 0, edges[0], edges[1], edges[2], edges[3]};
    int64_t rows = (in.height + edges[0] + edges[1]) / block[0], columns = (in.width + edges[2] + edges[3]) / block[1];
    Shape split = {.rank = 6, .dims = {in.batch, rows, block[0], columns, block[1], in.depth}};
    Shape merged = {.rank = 4, .dims = {in.batch * block[0] * block[1], rows, columns, in.depth}};
    Node *image = padded_as_declared(importer, in.input, widths, "constant", 0);
    Node *batches = shuffled(importer->builder, image, &split, (int64_t[]){2, 4, 0, 1, 3, 5}, &merged);
    if (batches && in.input->type->rank == 4 && dtype_equal(batches->type->dtype, in.input->type->dtype))
        map_put(arena, &importer->batchings, batches, COPY_ARRAY(arena, Batching, &in, 1));
    return with_rank_of_input(importer, batches, &in);
}

static Call copy_of_call(Arena *arena, const Node *node) {
    Call call = node->call;
    call.args = COPY_ARRAY(arena, Value, call.args, call.signature->count);
    return call;
}

// Builds the dilated convolution that a plain one is, between a SPACE_TO_BATCH_ND and `unbatching`. NULL if it is not.
static Node *dilated_convolution(TfliteImporter *importer, const Node *convolution, const Batching *unbatching) {
    const Batching *batching = map_get(&importer->batchings, node_operand(convolution, 0));
    if (!batching) return NULL;
    Call call = copy_of_call(importer->ctx->arena, convolution);
    Window window = arg_window(&call, 2);
    int64_t padding[4];
    for (int i = 0; i < 2; i++) {
        const WindowAxis *axis = &window.axes[i];
        padding[i] = batching->edges[2 * i] - unbatching->edges[2 * i];
        padding[2 + i] = batching->edges[2 * i + 1] - unbatching->edges[2 * i + 1];
        bool is_plain = axis->stride <= 1 && axis->dilation <= 1 && !axis->before && !axis->after;
        if (!is_plain || batching->block[i] != unbatching->block[i] || MIN(padding[i], padding[2 + i]) < 0) return NULL;
    }
    call.args[0] = value_node(batching->input);
    call.args[param_index(call.signature, "dilation")] = ints_value(importer->builder, batching->block, 2);
    call.args[param_index(call.signature, "padding")] = ints_value(importer->builder, padding, 4);
    return build_call(importer->builder, &call, NO_SPAN, NULL);
}

// Converters write a dilated convolution as a plain one between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND. Given the
// input of the second, this builds the one convolution, with its bias and activation. NULL if it is no such thing.
static Node *dilated_layer(TfliteImporter *importer, const Node *node, const Batching *unbatching) {
    if (node_is(node, "nn.conv2d")) return dilated_convolution(importer, node, unbatching);
    bool is_bias =
        node_is(node, "add") && node_constant(node_operand(node, 1)) && node_operand(node, 1)->type->rank <= 1;
    if (!is_bias && !node_is(node, "nn.relu") && !node_is(node, "clip")) return NULL;
    // A step that has a name is the result of another operator of the file.
    const Node *before = node_operand(node, 0);
    Node *inner = node_is(before, "nn.conv2d") || !before->name ? dilated_layer(importer, before, unbatching) : NULL;
    if (!inner) return NULL;
    Call call = copy_of_call(importer->ctx->arena, node);
    call.args[0] = value_node(inner);
    return build_call(importer->builder, &call, NO_SPAN, NULL);
}

static Node *import_batch_to_space(TfliteImporter *importer) {
    Batching in;
    if (!read_batching(importer, &in)) return NULL;
    Node *layer = dilated_layer(importer, in.input, &in);
    if (layer) return layer;
    int64_t *block = in.block, batch = in.batch / (block[0] * block[1]);
    Shape split = {.rank = 6, .dims = {block[0], block[1], batch, in.height, in.width, in.depth}};
    Shape merged = {.rank = 4, .dims = {batch, in.height * block[0], in.width * block[1], in.depth}};
    Node *image = shuffled(importer->builder, in.input, &split, (int64_t[]){2, 3, 0, 4, 1, 5}, &merged);
    if (!image) return NULL;
    SlicedAxes crop = {0};
    for (int i = 0; i < 2; i++)
        slice_axis(&crop, image, i + 1, in.edges[2 * i], node_length(image, i + 1) - in.edges[2 * i + 1], 1);
    return with_rank_of_input(importer, sliced(importer->builder, image, &crop), &in);
}

const BuiltinImport block_imports[] = {
    {.builtin = "BATCH_TO_SPACE_ND", .stem = "shuffle", .required_inputs = 3, .build = import_batch_to_space},
    {.builtin = "DEPTH_TO_SPACE", .stem = "shuffle", .required_inputs = 1, .build = import_depth_shuffle},
    {.builtin = "SPACE_TO_BATCH_ND", .stem = "shuffle", .required_inputs = 3, .build = import_space_to_batch},
    {.builtin = "SPACE_TO_DEPTH", .stem = "shuffle", .required_inputs = 1, .build = import_depth_shuffle},
    {0},
};
