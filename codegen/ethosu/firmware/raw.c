// Converts between a compiled .tflite and Vela's raw format. docs/pytorch.md lists the arrays.
#include "codegen/ethosu/firmware/raw.h"

#include <math.h>

#include "codegen/ethosu/sim/program.h"
#include "codegen/ethosu/vela_ini.h"
#include "sema/ir/builder.h"
#include "sema/ir/transform.h"
#include "support/tensor/npy.h"
#include "support/tensor/npz.h"

// Every shape has this many axes, with ones in front.
enum { RAW_RANK = 6 };

// Vela keeps its types in pickles, which we neither write nor read. So npus adds an array with a row for each input
// or output, in these columns, from which it can give the tensor its own shape and type again.
enum { TYPE_RANK, TYPE_KIND, TYPE_SCALE, TYPE_ZERO_POINT, TYPE_COLUMNS };
enum { KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL };
static const char BOARD_ARRAY[] = "npus_board";

bool raw_recognise(const ModelFile *file) {
    static const char ZIP_MAGIC[] = "PK\3\4", COMMANDS[] = "cmd_data.npy";
    Bytes bytes = file->bytes;
    if (path_has_extension(file->path, ".npz")) return true;
    return bytes.size > strlen(ZIP_MAGIC) && memcmp(bytes.data, ZIP_MAGIC, strlen(ZIP_MAGIC)) == 0 &&
           memmem(bytes.data, bytes.size, COMMANDS, strlen(COMMANDS));
}

// Preparing a graph

static bool can_be_copied(const Node *node) {
    Scalar storage = node->type->dtype.storage;
    return !scalar_is_float(storage) && scalar_bits(storage) <= 32 && !dtype_per_channel(node->type->dtype) &&
           type_bytes(node->type) > 0;
}

// The NPU gives bools only from a table.
static Node *copied_bools(Builder *builder, Node *node) {
    Arena *arena = builder->ctx->arena;
    Tensor *table = tensor_new(arena, PLAIN(SCALAR_BOOL), &(Shape){.rank = 1, .dims = {UINT8_MAX + 1}});
    memset((uint8_t *)table->data + 1, true, UINT8_MAX);
    Node *bytes = BUILD(builder, "bitcast", OPERAND(node), {.value = value_dtype(arena, PLAIN(SCALAR_UINT8))});
    return BUILD(builder, "ethosu.identity", OPERAND(bytes),
                 KEYWORD("lut", value_node(build_constant(builder, table))));
}

// An identity takes no int32, so that has zero added to it.
static Node *copied(Builder *builder, Node *node) {
    DType dtype = node->type->dtype;
    if (dtype.storage == SCALAR_BOOL) return copied_bools(builder, node);
    if (scalar_bits(dtype.storage) < 32) return BUILD(builder, "ethosu.identity", OPERAND(node));
    Node *zero = build_constant(builder, tensor_new(builder->ctx->arena, dtype, &(Shape){0}));
    return BUILD(builder, "ethosu.elementwise", OPERAND(node), OPERAND(zero),
                 KEYWORD("kind", value_string(builder->ctx, "add")));
}

bool raw_copy_idle_results(Context *ctx, Function *function) {
    Nodes results = function_outputs(ctx, function);
    bool computes = false, has_changed = false;
    vec_each(result, &results) computes |= (*result)->kind != NODE_PARAM;
    vec_each(result, &results) {
        if ((computes && !node_constant(*result)) || !can_be_copied(*result)) continue;
        Builder builder = builder_at_end(ctx, function->body);
        if (!(*result = copied(&builder, *result))) return false;
        computes = has_changed = true;
    }
    if (!has_changed) return true;
    Builder builder = builder_at_end(ctx, function->body);
    function_finish(ctx, function, build_tuple(&builder, results.items, results.count));
    function_remove_dead_nodes(ctx, function);
    return true;
}

// Writing

typedef struct RawWriter {
    Context *ctx;
    const char *path;
    const EthosuProgram *program;
    VEC(NpzArray) arrays;
    int64_t scratch_bytes;
} RawWriter;

static void add_array(RawWriter *writer, const char *name, const Tensor *tensor) {
    vec_push(writer->ctx->arena, &writer->arrays, (NpzArray){.name = name, .tensor = tensor});
}

// Adds an array of zeros, and gives its data.
static void *add_zeros(RawWriter *writer, const char *prefix, const char *name, Scalar storage, Shape shape) {
    Tensor *tensor = tensor_new(writer->ctx->arena, PLAIN(storage), &shape);
    add_array(writer, format(writer->ctx->arena, "%s_%s", prefix, name), tensor);
    return tensor->data;
}

static void add_region(RawWriter *writer, const char *prefix, int64_t region, int64_t bytes) {
    *(int64_t *)add_zeros(writer, prefix, "shape", SCALAR_INT64, (Shape){1, {1}}) = bytes;
    *(int64_t *)add_zeros(writer, prefix, "size", SCALAR_INT64, (Shape){0}) = bytes;
    *(int64_t *)add_zeros(writer, prefix, "region", SCALAR_INT64, (Shape){0}) = region;
}

// Where an input or output lies in the scratch. An input that nothing reads gets a place after all else.
static bool find_place(RawWriter *writer, const char *port, int32_t index, int64_t *offset) {
    const TfliteTensor *tensor = &writer->program->graph->tensors.items[index];
    const char *fault = tensor->value.data                              ? "is a constant, which the stream never writes"
                        : tensor->value.shape.rank > RAW_RANK           ? "has more than 6 axes"
                        : scalar_is_float(tensor->value.dtype.storage)  ? "holds floats"
                        : scalar_bytes(tensor->value.dtype.storage) > 4 ? "has elements of more than 4 bytes"
                                                                        : NULL;
    if (fault) {
        error_in(writer->ctx, writer->path, "an .npz cannot hold %s, which %s", port, fault);
        if (tensor->value.data) add_help(writer->ctx, "compile with `--output-format raw`, and the NPU copies it");
        return false;
    }
    *offset = writer->program->offsets[index];
    if (*offset == UNPLANNED) *offset = writer->scratch_bytes;
    int64_t end = round_up(*offset + (int64_t)tensor_bytes(&tensor->value), ETHOSU_ALIGNMENT);
    writer->scratch_bytes = MAX(writer->scratch_bytes, end);
    return true;
}

static bool add_ports(RawWriter *writer, const char *prefix, const TfliteIndices *ports) {
    Shape column = {1, {ports->count}};
    int64_t *shapes = add_zeros(writer, prefix, "shape", SCALAR_INT64, (Shape){2, {ports->count, RAW_RANK}});
    int64_t *sizes = add_zeros(writer, prefix, "elem_size", SCALAR_INT64, column);
    int64_t *regions = add_zeros(writer, prefix, "region", SCALAR_INT64, column);
    int64_t *offsets = add_zeros(writer, prefix, "offset", SCALAR_INT64, column);
    double *types = add_zeros(writer, prefix, "npus_type", SCALAR_FLOAT64, (Shape){2, {ports->count, TYPE_COLUMNS}});
    for (int i = 0; i < ports->count; i++, shapes += RAW_RANK, types += TYPE_COLUMNS) {
        const char *port = format(writer->ctx->arena, "%s %d", prefix, i + 1);
        if (!find_place(writer, port, ports->items[i], &offsets[i])) return false;
        const Tensor *tensor = program_tensor(writer->program, ports->items[i]);
        for (int axis = 0, added = RAW_RANK - tensor->shape.rank; axis < RAW_RANK; axis++)
            shapes[axis] = axis < added ? 1 : tensor->shape.dims[axis - added];
        sizes[i] = scalar_bytes(tensor->dtype.storage);
        regions[i] = ETHOSU_REGION_ARENA;
        types[TYPE_RANK] = tensor->shape.rank;
        Scalar storage = tensor->dtype.storage;
        types[TYPE_KIND] = storage == SCALAR_BOOL ? KIND_BOOL : storage == SCALAR_UINT8 ? KIND_UNSIGNED : KIND_SIGNED;
        types[TYPE_SCALE] = tensor->dtype.quant ? dtype_scale(tensor->dtype, 0) : 0;
        types[TYPE_ZERO_POINT] = dtype_zero_point(tensor->dtype, 0);
    }
    return true;
}

static bool check_one_stream(Context *ctx, const char *path, const EthosuProgram *program, const CpuOperators *on_cpu) {
    const TfliteSubgraph *graph = program->graph;
    int mark = diagnostics_mark(ctx);
    bool has_floats = false;
    vec_each(tensor, &graph->tensors) {
        has_floats |= scalar_is_float(tensor->value.dtype.storage);
        if (errors_since(ctx, mark) || (!tensor->is_variable && !tensor->is_resource)) continue;
        error_in(ctx, path, "an .npz cannot hold the state `%s`: nothing in its scratch outlasts a call", tensor->name);
        add_help(ctx, "make the state an ordinary input and output");
    }
    if (errors_since(ctx, mark)) return false;
    for (int i = 0; on_cpu && i < on_cpu->count; i++) {
        error_in(ctx, path, "%s stays on the CPU, and an .npz holds only the NPU's work", on_cpu->items[i].name);
        add_note(ctx, "%s", on_cpu->items[i].reason);
    }
    for (int i = 0; i < graph->operators.count && !errors_since(ctx, mark); i++)
        if (!program->calls[i])
            error_in(ctx, path, "%s stays on the CPU, and an .npz holds only the NPU's work",
                     tflite_operator_name(&graph->operators.items[i]));
    if (errors_since(ctx, mark) && has_floats) add_help(ctx, "`--io int8` drops the float conversions at the edges");
    if (graph->operators.count == 0 && !errors_since(ctx, mark))
        error_in(ctx, path, "an .npz holds a command stream, and this model computes nothing");
    if (graph->operators.count > 1 && !errors_since(ctx, mark))
        error_in(ctx, path, "an .npz holds one command stream, and this model has %d", graph->operators.count);
    return !errors_since(ctx, mark);
}

bool raw_write(Context *ctx, const char *path, const EthosuProgram *program, const CpuOperators *on_cpu, Bytes *file) {
    if (!check_one_stream(ctx, path, program, on_cpu)) return false;
    const int32_t *operands = program->graph->operators.items[0].inputs.items;
    RawWriter writer = {
        .ctx = ctx, .path = path, .program = program, .scratch_bytes = program_arena_bytes(program, false)};
    add_array(&writer, "cmd_data", program_tensor(program, operands[CALL_PAYLOAD]));
    const Tensor *constants = program_tensor(program, operands[CALL_CONSTANTS]);
    if (constants->data) add_array(&writer, "weight_data", constants);
    else add_zeros(&writer, "weight", "data", SCALAR_UINT8, (Shape){1, {1}});
    *(int64_t *)add_zeros(&writer, "weight", "region", SCALAR_INT64, (Shape){0}) = ETHOSU_REGION_CONSTANTS;
    if (!add_ports(&writer, "input", &program->graph->inputs) ||
        !add_ports(&writer, "output", &program->graph->outputs))
        return false;
    int64_t fast_bytes = program_fast_bytes(program);
    add_region(&writer, "scratch", ETHOSU_REGION_ARENA, writer.scratch_bytes);
    add_region(&writer, "scratch_fast", fast_bytes ? ETHOSU_REGION_FAST : 0, fast_bytes);
    const char *const variable_arrays[] = {"shape", "elem_size", "region", "offset"};
    for (size_t i = 0; i < COUNT_OF(variable_arrays); i++)
        add_zeros(&writer, "variable", variable_arrays[i], SCALAR_INT64, (Shape){1, {0}});

    const Bytes *board = tflite_metadata(program->model, ETHOSU_BOARD_METADATA);
    Tensor board_bytes = {.dtype = PLAIN(SCALAR_UINT8)};
    if (board) {
        board_bytes.shape = (Shape){1, {(int64_t)board->size}};
        board_bytes.data = (void *)board->data;
        add_array(&writer, BOARD_ARRAY, &board_bytes);
    }
    *file = npz_write(ctx, writer.arrays.items, writer.arrays.count);
    return true;
}

// Reading

typedef struct RawReader {
    Context *ctx;
    const Npz *npz;
    TfliteSubgraph graph;
    VEC(int32_t) plan; // as TFLite Micro's offline plan: a header, and then an offset for each tensor
    int64_t scratch_bytes;
} RawReader;

static bool damaged(const RawReader *reader, const char *prefix, const char *name) {
    error_in(reader->ctx, reader->npz->path, "the file is damaged: its array `%s_%s` does not fit the rest", prefix,
             name);
    return false;
}

static bool read_bytes(const RawReader *reader, const char *name, Bytes *bytes) {
    return npz_read(reader->npz, name, bytes) && npy_read_bytes(reader->ctx, reader->npz->path, *bytes, bytes);
}

// Reads an array of `count` numbers, or with a negative count of any number.
static const Tensor *read_numbers(const RawReader *reader, const char *prefix, const char *name, int64_t count) {
    Context *ctx = reader->ctx;
    Bytes npy;
    if (!npz_read(reader->npz, format(ctx->arena, "%s_%s", prefix, name), &npy)) return NULL;
    const Tensor *numbers = npy_read(ctx, ctx->arena, reader->npz->path, npy);
    if (!numbers || count < 0 || tensor_count(numbers) == count) return numbers;
    damaged(reader, prefix, name);
    return NULL;
}

// Gives an element, or -1 if it is no size that a file can describe.
static int64_t size_at(const Tensor *numbers, int64_t index) {
    double number = tensor_get(numbers, index);
    return number >= 0 && number <= INT32_MAX - ETHOSU_ALIGNMENT ? (int64_t)number : -1;
}

static int32_t add_tensor(RawReader *reader, const char *name, Tensor value, int64_t offset) {
    vec_push(reader->ctx->arena, &reader->graph.tensors, (TfliteTensor){.name = name, .value = value});
    vec_push(reader->ctx->arena, &reader->plan, (int32_t)offset);
    return reader->graph.tensors.count - 1;
}

static int32_t add_bytes(RawReader *reader, const char *name, const void *data, int64_t size, int64_t offset) {
    Tensor value = {.dtype = PLAIN(SCALAR_UINT8), .shape = {1, {size}}, .data = (void *)data};
    return add_tensor(reader, name, value, offset);
}

// Gives `tensor`, which has all six axes and a signed type, the rank and type that a row of `types` records.
static bool apply_type(Arena *arena, const Tensor *types, int64_t row, Tensor *tensor) {
    int64_t first = row * TYPE_COLUMNS, rank = size_at(types, first + TYPE_RANK);
    double scale = tensor_get(types, first + TYPE_SCALE), zero_point = tensor_get(types, first + TYPE_ZERO_POINT);
    if (rank < 0 || rank > RAW_RANK || shape_product(&tensor->shape, 0, RAW_RANK - (int)rank) != 1 ||
        !(scale >= 0 && scale < 1e38) || !(fabs(zero_point) <= UINT16_MAX))
        return false;
    memmove(tensor->shape.dims, tensor->shape.dims + RAW_RANK - rank, (size_t)rank * sizeof *tensor->shape.dims);
    tensor->shape.rank = (int)rank;
    Scalar storage = tensor->dtype.storage;
    int64_t kind = size_at(types, first + TYPE_KIND);
    if (storage == SCALAR_INT8 && kind == KIND_UNSIGNED) storage = SCALAR_UINT8;
    if (storage == SCALAR_INT8 && kind == KIND_BOOL && scale == 0) storage = SCALAR_BOOL;
    tensor->dtype = scale > 0 ? dtype_quantised(arena, storage, scale, (int32_t)zero_point) : PLAIN(storage);
    return true;
}

static bool read_ports(RawReader *reader, const char *prefix, TfliteIndices *ports) {
    static const Scalar by_size[] = {[1] = SCALAR_INT8, [2] = SCALAR_INT16, [4] = SCALAR_INT32};
    Arena *arena = reader->ctx->arena;
    const Tensor *offsets = read_numbers(reader, prefix, "offset", -1), *shapes, *sizes, *regions, *types = NULL;
    int64_t count = offsets ? tensor_count(offsets) : 0;
    if (!offsets || !(shapes = read_numbers(reader, prefix, "shape", count * RAW_RANK)) ||
        !(sizes = read_numbers(reader, prefix, "elem_size", count)) ||
        !(regions = read_numbers(reader, prefix, "region", count)))
        return false;
    if (npz_has(reader->npz, format(arena, "%s_npus_type", prefix)) &&
        !(types = read_numbers(reader, prefix, "npus_type", count * TYPE_COLUMNS)))
        return false;

    for (int64_t i = 0; i < count; i++) {
        int64_t size = size_at(sizes, i), offset = size_at(offsets, i);
        if (size < 0 || size >= (int64_t)COUNT_OF(by_size) || !by_size[size])
            return damaged(reader, prefix, "elem_size");
        Tensor tensor = {.dtype = PLAIN(by_size[size]), .shape = {.rank = RAW_RANK}};
        for (int axis = 0; axis < RAW_RANK; axis++) tensor.shape.dims[axis] = size_at(shapes, i * RAW_RANK + axis);
        if (!shape_fits(&tensor.shape, tensor.dtype.storage)) return damaged(reader, prefix, "shape");
        if (size_at(regions, i) != ETHOSU_REGION_ARENA) {
            error_in(reader->ctx, reader->npz->path, "npus runs only files whose %ss lie in the scratch", prefix);
            return false;
        }
        if (offset < 0 || offset + (int64_t)tensor_bytes(&tensor) > reader->scratch_bytes)
            return damaged(reader, prefix, "offset");
        if (types && !apply_type(arena, types, i, &tensor)) return damaged(reader, prefix, "npus_type");
        vec_push(arena, ports, add_tensor(reader, format(arena, "%s%lld", prefix, (long long)i), tensor, offset));
    }
    return true;
}

static bool read_region_bytes(const RawReader *reader, const char *prefix, int64_t *bytes) {
    const Tensor *shape = read_numbers(reader, prefix, "shape", 1);
    return shape && ((*bytes = size_at(shape, 0)) >= 0 || damaged(reader, prefix, "shape"));
}

static bool read_call(RawReader *reader, TfliteOperator *op) {
    Context *ctx = reader->ctx;
    Bytes payload, constants;
    int64_t fast_bytes = 0;
    if (!read_bytes(reader, "cmd_data", &payload) || !read_bytes(reader, "weight_data", &constants) ||
        !read_region_bytes(reader, "scratch", &reader->scratch_bytes) ||
        (npz_has(reader->npz, "scratch_fast_shape") && !read_region_bytes(reader, "scratch_fast", &fast_bytes)))
        return false;
    int64_t fast_offset = round_up(reader->scratch_bytes, ETHOSU_ALIGNMENT);
    if (fast_offset + fast_bytes > INT32_MAX) return damaged(reader, "scratch_fast", "shape");
    const Tensor *variables = NULL;
    if (npz_has(reader->npz, "variable_offset") && !(variables = read_numbers(reader, "variable", "offset", -1)))
        return false;
    if (variables && tensor_count(variables) > 0) {
        error_in(ctx, reader->npz->path, "npus does not run a raw file that has variables");
        return false;
    }

    vec_push(ctx->arena, &op->inputs, add_bytes(reader, "commands", payload.data, (int64_t)payload.size, UNPLANNED));
    vec_push(ctx->arena, &op->inputs,
             add_bytes(reader, "constants", constants.data, (int64_t)constants.size, UNPLANNED));
    int32_t scratch = add_bytes(reader, "scratch", NULL, reader->scratch_bytes, 0);
    vec_push(ctx->arena, &op->inputs, scratch);
    vec_push(ctx->arena, &op->inputs,
             fast_bytes ? add_bytes(reader, "scratch_fast", NULL, fast_bytes, fast_offset) : scratch);
    if (!read_ports(reader, "input", &reader->graph.inputs) || !read_ports(reader, "output", &reader->graph.outputs))
        return false;
    vec_each(input, &reader->graph.inputs) vec_push(ctx->arena, &op->inputs, *input);
    op->outputs = reader->graph.outputs;
    return true;
}

static bool read_model(Context *ctx, const Npz *npz, Bytes *tflite) {
    static const uint8_t options[] = {1, 4, 1}; // the FlexBuffer of 1, which says that the payload is for an Ethos-U
    enum { PLAN_VERSION, PLAN_SUBGRAPHS, PLAN_TENSORS, PLAN_HEADER };
    if (!npz_has(npz, "cmd_data")) {
        error_in(ctx, npz->path, "this .npz file holds arrays, and no compiled model");
        add_help(ctx, "samples are given with `-i`");
        return false;
    }
    RawReader reader = {.ctx = ctx, .npz = npz};
    for (int word = 0; word < PLAN_HEADER; word++) vec_push(ctx->arena, &reader.plan, word == PLAN_SUBGRAPHS);
    TfliteOperator op = {.name = "CUSTOM", .custom_name = "ethos-u", .custom_options = {options, sizeof options}};
    if (!read_call(&reader, &op)) return false;
    vec_push(ctx->arena, &reader.graph.operators, op);
    reader.plan.items[PLAN_TENSORS] = reader.graph.tensors.count;

    TfliteModel model = {.subgraphs = {.items = &reader.graph, .count = 1}};
    Bytes plan = {.data = (const uint8_t *)reader.plan.items, .size = (size_t)reader.plan.count * sizeof(int32_t)};
    vec_push(ctx->arena, &model.metadata, (TfliteMetadata){.name = "OfflineMemoryAllocation", .data = plan});
    if (npz_has(npz, BOARD_ARRAY)) {
        TfliteMetadata board = {.name = ETHOSU_BOARD_METADATA};
        if (!read_bytes(&reader, BOARD_ARRAY, &board.data)) return false;
        vec_push(ctx->arena, &model.metadata, board);
    }
    return tflite_write(ctx, ctx->arena, &model, tflite);
}

bool raw_read(Context *ctx, const ModelFile *file, Bytes *tflite) {
    Npz *npz = npz_open_bytes(ctx, file->path, file->bytes);
    bool is_read = npz && read_model(ctx, npz, tflite);
    if (npz) npz_close(npz);
    return is_read;
}
