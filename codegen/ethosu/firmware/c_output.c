// The fixed text is in model.c.template and model.h.template. This makes the parts that depend on the model.
#include "codegen/ethosu/firmware/c_output.h"

#include <ctype.h>
#include <inttypes.h>

#include "codegen/ethosu/firmware/test_vector.h"
#include "codegen/ethosu/sim/program.h"
#include "support/template.h"

enum { BYTES_PER_LINE = 24 };

// Of FNV-1a, the self-test's checksum. Any change of one byte changes it.
static const uint32_t HASH_START = 2166136261u, HASH_FACTOR = 16777619u;

// X(part): the pieces of text that the templates ask for by these names.
#define PARTS(X)                                                                                                       \
    X(ports)                                                                                                           \
    X(parameters)                                                                                                      \
    X(operators)                                                                                                       \
    X(arrays) X(resets) X(steps) X(copies_in) X(copies_out) X(test_arrays) X(array_checks) X(test_copies) X(comparisons)

typedef struct Writer {
    Context *ctx;
    const EthosuProgram *program;
    const COutput *options;
    const char *name, *macro; // the prefix, as it is and in capitals
    Map array_names;          // by the address of a constant's data
    int npu_calls;
    bool quantises, converts;
#define X(part) Text part;
    PARTS(X)
#undef X
} Writer;

// Names

// `text` with an underscore for each character that is neither in `allowed` nor an ASCII letter or digit.
static char *restricted(Arena *arena, const char *text, const char *allowed) {
    char *copy = COPY_ARRAY(arena, char, text, strlen(text) + 1);
    for (char *c = copy; *c; c++)
        if (!(isascii(*c) && isalnum(*c)) && !strchr(allowed, *c)) *c = '_';
    return copy;
}

// No name from a model may end a comment, or continue it on the next line.
static const char *for_comment(Arena *arena, const char *text) {
    return restricted(arena, text, " /.:;,-");
}

static void choose_prefix(Writer *w) {
    Arena *arena = w->ctx->arena;
    const char *stem = restricted(arena, path_with_extension(arena, path_basename(w->options->path), ""), "");
    w->name = isalpha(*stem) ? stem : format(arena, "model_%s", stem);
    char *macro = restricted(arena, w->name, "");
    for (char *c = macro; *c; c++) *c = (char)toupper(*c);
    w->macro = macro;
}

static const char *c_type(Arena *arena, Scalar scalar) {
    if (scalar_is_int(scalar)) return format(arena, "%s_t", scalar_name(scalar));
    if (scalar == SCALAR_FLOAT32 || scalar == SCALAR_FLOAT64) return scalar == SCALAR_FLOAT32 ? "float" : "double";
    return format(arena, "uint%d_t", 8 * scalar_bytes(scalar));
}

// Arrays

static Bytes tensor_data(const Tensor *tensor) {
    return (Bytes){tensor->data, tensor->data ? tensor_bytes(tensor) : 0};
}

// C has no empty arrays, so one of no bytes gets a zero.
static void print_initialiser(Text *out, Bytes bytes) {
    text_append(out, bytes.size ? " = {" : " = {0");
    for (size_t i = 0; i < bytes.size; i++) {
        if (i % BYTES_PER_LINE == 0) text_append(out, "\n    ");
        const char *hex = "0123456789abcdef";
        text_append_bytes(out, (char[]){'0', 'x', hex[bytes.data[i] >> 4], hex[bytes.data[i] & 15], ','}, 5);
    }
    text_append(out, "\n};\n\n");
}

static void add_array(Writer *w, const char *storage, const char *name, Bytes bytes) {
    text_printf(&w->arrays, "%sconst uint8_t %s[] PLACED_IN(%s_CONSTANTS_SECTION)", storage, name, w->macro);
    print_initialiser(&w->arrays, bytes);
    uint32_t hash = HASH_START;
    for (size_t i = 0; i < bytes.size; i++) hash = (hash ^ bytes.data[i]) * HASH_FACTOR;
    text_printf(&w->array_checks, "    if (status == %s_OK) status = check_array(%s, %zu, 0x%08xu);\n", w->macro, name,
                bytes.size, hash);
}

// The name of the array that holds a constant tensor. Calls may share one.
static const char *array_of(Writer *w, const char *role, const Tensor *tensor) {
    const void *key = tensor_data(tensor).size ? tensor->data : tensor;
    const char *name = map_get(&w->array_names, key);
    if (name) return name;
    name = format(w->ctx->arena, "%s%zu", role, w->array_names.count);
    map_put(w->ctx->arena, &w->array_names, key, name);
    add_array(w, "static ", name, tensor_data(tensor));
    return name;
}

// Inputs and outputs

static void describe_port(Writer *w, const char *macro, int32_t index) {
    Arena *arena = w->ctx->arena;
    const Tensor *tensor = program_tensor(w->program, index);
    Text *out = &w->ports;
    text_printf(out, "\n// \"%s\": %s %s\n", for_comment(arena, w->program->graph->tensors.items[index].name),
                scalar_name(tensor->dtype.storage), shape_text(arena, &tensor->shape));
    text_printf(out, "#define %s_ELEMENTS %" PRId64 "\n", macro, tensor_count(tensor));
    text_printf(out, "#define %s_BYTES %zu\n", macro, tensor_bytes(tensor));
    if (tensor->dtype.quant && !dtype_per_channel(tensor->dtype)) {
        text_printf(out, "#define %s_SCALE %.8ef\n", macro, (double)dtype_scale(tensor->dtype, 0));
        text_printf(out, "#define %s_ZERO_POINT (%d)\n", macro, dtype_zero_point(tensor->dtype, 0));
    }
    if (!w->options->tflite_array && !tensor->data)
        text_printf(out, "#define %s ((%s *)(void *)(%s_arena + %" PRId64 "))\n", macro,
                    c_type(arena, tensor->dtype.storage), w->name, w->program->offsets[index]);
}

// Adds all that concerns one input or output. `sample` is its value in the self-test, or NULL.
static void add_port(Writer *w, bool is_input, int position, const Tensor *sample) {
    Arena *arena = w->ctx->arena;
    const TfliteSubgraph *graph = w->program->graph;
    int32_t index = (is_input ? graph->inputs : graph->outputs).items[position];
    const Tensor *tensor = program_tensor(w->program, index);
    const char *role = is_input ? "input" : "output", *name = format(arena, "%s%d", role, position);
    const char *macro = format(arena, "%s_%s%d", w->macro, is_input ? "INPUT" : "OUTPUT", position), *place = macro;
    if (w->options->tflite_array) place = format(arena, "%ss[%d]", role, position);
    else if (tensor->data) place = array_of(w, "result", tensor);

    describe_port(w, macro, index);
    text_printf(&w->parameters, "%s%s%s *%s", w->parameters.length ? ", " : "", is_input ? "const " : "",
                c_type(arena, tensor->dtype.storage), name);
    text_printf(is_input ? &w->copies_in : &w->copies_out, "    copy(%s, %s, %s_BYTES);\n", is_input ? place : name,
                is_input ? name : place, macro);
    if (!sample) return;
    text_printf(&w->test_arrays, "static const uint8_t test_%s[]", name);
    print_initialiser(&w->test_arrays, tensor_data(sample));
    if (is_input) text_printf(&w->test_copies, "    memcpy(%s, test_%s, %s_BYTES);\n", place, name, macro);
    else
        text_printf(
            &w->comparisons,
            "    if (status == %s_OK && memcmp(%s, test_%s, %s_BYTES) != 0)\n        status = %s_WRONG_OUTPUT;\n",
            w->macro, place, name, macro, w->macro);
}

static void add_ports(Writer *w, const TestVector *test) {
    const TfliteSubgraph *graph = w->program->graph;
    text_printf(&w->ports, "#define %s_INPUT_COUNT %d\n#define %s_OUTPUT_COUNT %d\n", w->macro, graph->inputs.count,
                w->macro, graph->outputs.count);
    for (int i = 0; i < graph->inputs.count; i++) add_port(w, true, i, test ? test->inputs[i] : NULL);
    for (int i = 0; i < graph->outputs.count; i++) add_port(w, false, i, test ? test->outputs.items[i] : NULL);
}

// Code for the driver alone

static void add_call(Writer *w, const DecodedCall *call) {
    const int32_t *inputs = call->op->inputs.items;
    const Tensor *payload = program_tensor(w->program, inputs[CALL_PAYLOAD]);
    const Tensor *constants = program_tensor(w->program, inputs[CALL_CONSTANTS]);
    const char *payload_name = array_of(w, "commands", payload), *constants_name = array_of(w, "constants", constants);
    text_printf(&w->steps, "    if (call_npu(%s, %zu, %s, %zu, %" PRId64 ", %zu) != 0) return %s_DRIVER_FAILED;\n",
                payload_name, tensor_bytes(payload), constants_name, tensor_data(constants).size,
                MAX(w->program->offsets[inputs[CALL_ARENA]], 0),
                tensor_bytes(program_tensor(w->program, inputs[CALL_ARENA])), w->macro);
    w->npu_calls++;
}

// Returns false unless the operator converts between float32 and a quantised type.
static bool add_conversion(Writer *w, const TfliteOperator *op) {
    bool quantises = str_equal(op->name, "QUANTIZE");
    if (!quantises && !str_equal(op->name, "DEQUANTIZE")) return false;
    Arena *arena = w->ctx->arena;
    int32_t input = op->inputs.items[0], output = op->outputs.items[0];
    const Tensor *from = program_tensor(w->program, input), *to = program_tensor(w->program, output);
    DType real = (quantises ? from : to)->dtype, stored = (quantises ? to : from)->dtype;
    if (from->data || real.storage != SCALAR_FLOAT32 || !stored.quant || dtype_per_channel(stored) ||
        scalar_bytes(stored.storage) > 2)
        return false;

    text_printf(&w->steps, "    CONVERT(%" PRId64 ", %s, %" PRId64 ", %s, %" PRId64 ", ", tensor_count(to),
                c_type(arena, from->dtype.storage), w->program->offsets[input], c_type(arena, to->dtype.storage),
                w->program->offsets[output]);
    double scale = dtype_scale(stored, 0);
    if (quantises)
        text_printf(&w->steps, "quantise(x, %.8ef, %d, %" PRId64 ", %" PRId64 "))\n", scale,
                    dtype_zero_point(stored, 0), scalar_min(stored.storage), scalar_max(stored.storage));
    else text_printf(&w->steps, "%.8ef * (float)(x - (%d)))\n", scale, dtype_zero_point(stored, 0));
    w->quantises |= quantises;
    w->converts = true;
    return true;
}

static bool add_steps(Writer *w) {
    const TfliteSubgraph *graph = w->program->graph;
    for (int i = 0; i < graph->operators.count; i++) {
        const TfliteOperator *op = &graph->operators.items[i];
        if (w->program->calls[i]) {
            add_call(w, w->program->calls[i]);
        } else if (!add_conversion(w, op)) {
            error_in(w->ctx, w->options->path, "%s stays on the CPU, and Arm's driver alone cannot run it",
                     tflite_operator_name(op));
            add_help(w->ctx, "`--emit tflite-array` writes C for TFLite Micro, which has kernels for the CPU");
            return false;
        }
    }
    for (int i = 0; i < graph->tensors.count; i++) {
        const TfliteTensor *tensor = &graph->tensors.items[i];
        if (!tensor->value.data && tensor_bytes(&tensor->value) && w->program->offsets[i] == UNPLANNED) {
            error_in(w->ctx, w->options->path, "`%s` has no place in the plan of the arena", tensor->name);
            return false;
        }
        if (tensor->is_variable)
            text_printf(&w->resets, "    memset(%s_arena + %" PRId64 ", %d, %zu);\n", w->name, w->program->offsets[i],
                        reset_byte(&tensor->value), tensor_bytes(&tensor->value));
    }
    return true;
}

// The array for TFLite Micro

static void list_operators(Writer *w) {
    Arena *arena = w->ctx->arena;
    Map listed = {0};
    vec_each(subgraph, &w->program->model->subgraphs) {
        vec_each(op, &subgraph->operators) {
            Name name = intern(w->ctx, for_comment(arena, tflite_operator_name(op)));
            if (!map_get(&listed, name)) text_printf(&w->operators, "%s%s", listed.count ? ", " : "", name);
            map_put(arena, &listed, name, name);
        }
    }
}

// The files

static const char *flag(bool is_set) {
    return is_set ? "yes" : "";
}

static void add_files(const Writer *w, const EthosuSystem *system, size_t tflite_bytes, OutputFiles *files) {
    Arena *arena = w->ctx->arena;
    const char *header_path = path_with_extension(arena, w->options->path, ".h");
    bool is_array = w->options->tflite_array, has_test = w->options->self_test;
    int64_t fast_bytes = ethosu_has_fast_region(system) ? program_fast_bytes(w->program) : 0;
    bool has_fast_array = fast_bytes && !is_array;
    const Substitution values[] = {
#define X(part) {#part, text_string(&w->part)},
        PARTS(X)
#undef X
            {"name", w->name},
        {"NAME", w->macro},
        {"header", path_basename(header_path)},
        {"target", system->config->name},
        {"system", for_comment(arena, system->name)},
        {"memory_mode", for_comment(arena, system->memory_mode)},
        {"constants_memory", system->ports[system->constants_port].memory},
        {"arena_memory", system->ports[system->arena_port].memory},
        {"arena_bytes", format(arena, "%" PRId64, program_arena_bytes(w->program, !has_fast_array))},
        {"fast_bytes", format(arena, "%" PRId64, fast_bytes)},
        {"fast_base", has_fast_array ? ", (uintptr_t)fast_region" : ""},
        {"fast_size", has_fast_array ? format(arena, ", %s_FAST_BYTES", w->macro) : ""},
        {"tflite_bytes", format(arena, "%zu", tflite_bytes)},
        {"hash_start", format(arena, "%u", HASH_START)},
        {"hash_factor", format(arena, "%u", HASH_FACTOR)},
        {"driver", flag(!is_array)},
        {"tflite_array", flag(is_array)},
        {"self_test", flag(has_test)},
        {"driver_self_test", flag(has_test && !is_array)},
        {"array_self_test", flag(has_test && is_array)},
        {"fast_array", flag(has_fast_array)},
        {"npu_calls", flag(w->npu_calls)},
        {"quantises", flag(w->quantises)},
        {"converts", flag(w->converts)},
        {0},
    };
    Text source = {arena}, header = {arena};
    template_fill(&source, "codegen/ethosu/firmware/model.c.template", values);
    template_fill(&header, "codegen/ethosu/firmware/model.h.template", values);
    vec_push(arena, files, (OutputFile){w->options->path, text_bytes(&source)});
    vec_push(arena, files, (OutputFile){header_path, text_bytes(&header)});
}

bool c_output(Context *ctx, const EthosuSystem *system, Bytes file, const COutput *options, OutputFiles *files) {
    if (strpbrk(path_basename(options->path), "\"\\\r\n?")) {
        error_in(ctx, options->path, "an #include cannot name a header with a quote, a backslash, `?` or a line break");
        return false;
    }
    const TfliteModel *model = tflite_read(ctx, ctx->arena, options->path, file);
    Writer w = {ctx, model ? ethosu_program_load(ctx, options->path, model) : NULL, options};
    if (!w.program) return false;
#define X(part) w.part.arena = ctx->arena;
    PARTS(X)
#undef X
    choose_prefix(&w);

    if (options->tflite_array) {
        add_array(&w, "", format(ctx->arena, "%s_tflite", w.name), file);
        list_operators(&w);
    } else if (!add_steps(&w)) {
        return false;
    }
    TestVector test;
    if (options->self_test && !test_vector_make(ctx, w.program, system, options->test_inputs, &test)) return false;
    add_ports(&w, options->self_test ? &test : NULL);
    add_files(&w, system, file.size, files);
    return true;
}
