// The header is model.h.template. The source is model_head.c.template, the arrays, and model.c.template. This file
// makes the parts of them that depend on the model.
#include "codegen/ethosu/firmware/c_output.h"

#include <inttypes.h>

#include "codegen/c_arrays.h"
#include "codegen/ethosu/firmware/runtime.h"
#include "codegen/ethosu/firmware/test_vector.h"
#include "codegen/ethosu/sim/program.h"
#include "sema/ir/made_up.h"
#include "support/template.h"

// The self-test's checksum is FNV-1a, which takes one line of C on the board. Any change of one byte changes it.
static const uint32_t HASH_START = 2166136261u, HASH_FACTOR = 16777619u;

// X(part): the pieces of text that the templates ask for by these names.
#define PARTS(X)                                                                                                       \
    X(ports)        /* the header's macros for each input and output */                                                \
    X(parameters)   /* of the function that runs an inference */                                                       \
    X(copies_in)    /* from those parameters to the arena */                                                           \
    X(steps)        /* the calls of the NPU and the conversions */                                                     \
    X(copies_out)   /* from the arena to the parameters */                                                             \
    X(resets)       /* of the state */                                                                                 \
    X(array_checks) /* in the self-test: the checksums */                                                              \
    X(test_copies)  /* in the self-test: the stored inputs to their places */                                          \
    X(comparisons)  /* in the self-test: the outputs with the stored ones */

typedef struct CWriter {
    Context *ctx;
    const EthosuProgram *program;
    const COutput *options;
    const char *name, *macro; // the prefix of all that the files define, as it is and in capitals
    CArrayStream *arrays;
    Map array_names; // by the address of a constant's data
    bool calls_npu, quantises, converts;
#define X(part) Text part;
    PARTS(X)
#undef X
} CWriter;

// Names

static const char *c_type(Arena *arena, Scalar scalar) {
    if (scalar_is_int(scalar)) return format(arena, "%s_t", scalar_name(scalar));
    if (scalar == SCALAR_FLOAT32 || scalar == SCALAR_FLOAT64) return scalar == SCALAR_FLOAT32 ? "float" : "double";
    return format(arena, "uint%d_t", 8 * scalar_bytes(scalar));
}

// Arrays

static Bytes tensor_data(const Tensor *tensor) {
    return (Bytes){.data = tensor->data, .size = tensor->data ? tensor_bytes(tensor) : 0};
}

// Adds an array to the constants' section, and its checksum to the self-test.
static void add_array(CWriter *writer, const char *storage, const char *name, Bytes bytes) {
    Arena *arena = writer->ctx->arena;
    const char *declaration =
        format(arena, "%sconst uint8_t %s[] PLACED_IN(%s_CONSTANTS_SECTION)", storage, name, writer->macro);
    vec_push(arena, &writer->arrays->arrays, (CArray){.declaration = declaration, .bytes = bytes});
    if (!writer->options->self_test) return;
    uint32_t hash = HASH_START;
    for (size_t i = 0; i < bytes.size; i++) hash = (hash ^ bytes.data[i]) * HASH_FACTOR;
    text_printf(&writer->array_checks, "    if (status == %s_OK) status = check_array(%s, %zu, 0x%08xu);\n",
                writer->macro, name, bytes.size, hash);
}

// Returns the name of the array that holds a constant tensor, and adds it on first use. Calls may share one.
static const char *array_of(CWriter *writer, const char *role, const Tensor *tensor) {
    const void *key = tensor_data(tensor).size ? tensor->data : tensor;
    const char *name = map_get(&writer->array_names, key);
    if (name) return name;
    name = format(writer->ctx->arena, "%s%zu", role, writer->array_names.count);
    map_put(writer->ctx->arena, &writer->array_names, key, name);
    add_array(writer, "static ", name, tensor_data(tensor));
    return name;
}

// Inputs and outputs

static void describe_port(CWriter *writer, const char *macro, int32_t index) {
    Arena *arena = writer->ctx->arena;
    const Tensor *tensor = program_tensor(writer->program, index);
    Text *out = &writer->ports;
    text_printf(out, "\n// \"%s\": %s %s\n", c_comment_text(arena, writer->program->graph->tensors.items[index].name),
                scalar_name(tensor->dtype.storage), shape_text(arena, &tensor->shape));
    text_printf(out, "#define %s_ELEMENTS %" PRId64 "\n", macro, tensor_count(tensor));
    text_printf(out, "#define %s_BYTES %zu\n", macro, tensor_bytes(tensor));
    if (tensor->dtype.quant && !dtype_per_channel(tensor->dtype)) {
        text_printf(out, "#define %s_SCALE %.8ef\n", macro, (double)dtype_scale(tensor->dtype, 0));
        text_printf(out, "#define %s_ZERO_POINT (%d)\n", macro, dtype_zero_point(tensor->dtype, 0));
    }
    if (!writer->options->tflite_array && !tensor->data)
        text_printf(out, "#define %s ((%s *)(void *)(%s_arena + %" PRId64 "))\n", macro,
                    c_type(arena, tensor->dtype.storage), writer->name, writer->program->offsets[index]);
}

// Adds all that concerns one input or output. `sample` is its value in the self-test, or NULL.
static void add_port(CWriter *writer, bool is_input, int position, const Tensor *sample) {
    Arena *arena = writer->ctx->arena;
    const TfliteSubgraph *graph = writer->program->graph;
    int32_t index = (is_input ? graph->inputs : graph->outputs).items[position];
    const Tensor *tensor = program_tensor(writer->program, index);
    const char *role = is_input ? "input" : "output", *name = format(arena, "%s%d", role, position);
    const char *macro = format(arena, "%s_%s%d", writer->macro, is_input ? "INPUT" : "OUTPUT", position),
               *place = macro;
    if (writer->options->tflite_array) place = format(arena, "%ss[%d]", role, position);
    else if (tensor->data) place = array_of(writer, "result", tensor);

    describe_port(writer, macro, index);
    text_printf(&writer->parameters, "%s%s%s *%s", writer->parameters.length ? ", " : "", is_input ? "const " : "",
                c_type(arena, tensor->dtype.storage), name);
    text_printf(is_input ? &writer->copies_in : &writer->copies_out, "    copy(%s, %s, %s_BYTES);\n",
                is_input ? place : name, is_input ? name : place, macro);
    if (!sample) return;
    CArray stored = {.declaration = format(arena, "static const uint8_t test_%s[]", name),
                     .bytes = tensor_data(sample)};
    vec_push(arena, &writer->arrays->arrays, stored);
    if (is_input) text_printf(&writer->test_copies, "    memcpy(%s, test_%s, %s_BYTES);\n", place, name, macro);
    else
        text_printf(
            &writer->comparisons,
            "    if (status == %s_OK && memcmp(%s, test_%s, %s_BYTES) != 0)\n        status = %s_WRONG_OUTPUT;\n",
            writer->macro, place, name, macro, writer->macro);
}

static void add_ports(CWriter *writer, const TestVector *test) {
    const TfliteSubgraph *graph = writer->program->graph;
    text_printf(&writer->ports, "#define %s_INPUT_COUNT %d\n#define %s_OUTPUT_COUNT %d\n", writer->macro,
                graph->inputs.count, writer->macro, graph->outputs.count);
    for (int i = 0; i < graph->inputs.count; i++) add_port(writer, true, i, test ? test->inputs[i] : NULL);
    for (int i = 0; i < graph->outputs.count; i++) add_port(writer, false, i, test ? test->outputs.items[i] : NULL);
}

// Code for the driver alone

static void add_call(CWriter *writer, const DecodedCall *call) {
    const int32_t *inputs = call->op->inputs.items;
    const Tensor *payload = program_tensor(writer->program, inputs[CALL_PAYLOAD]);
    const Tensor *constants = program_tensor(writer->program, inputs[CALL_CONSTANTS]);
    const char *payload_name = array_of(writer, "commands", payload),
               *constants_name = array_of(writer, "constants", constants);
    text_printf(&writer->steps, "    if (call_npu(%s, %zu, %s, %zu, %" PRId64 ", %zu) != 0) return %s_DRIVER_FAILED;\n",
                payload_name, tensor_bytes(payload), constants_name, tensor_data(constants).size,
                MAX(writer->program->offsets[inputs[CALL_ARENA]], 0),
                tensor_bytes(program_tensor(writer->program, inputs[CALL_ARENA])), writer->macro);
    writer->calls_npu = true;
}

// Returns false unless the operator converts between float32 and a quantised type.
static bool add_conversion(CWriter *writer, const TfliteOperator *op) {
    bool quantises = str_equal(op->name, "QUANTIZE");
    if (!quantises && !str_equal(op->name, "DEQUANTIZE")) return false;
    Arena *arena = writer->ctx->arena;
    int32_t input = op->inputs.items[0], output = op->outputs.items[0];
    const Tensor *from = program_tensor(writer->program, input), *to = program_tensor(writer->program, output);
    DType real = (quantises ? from : to)->dtype, stored = (quantises ? to : from)->dtype;
    if (from->data || real.storage != SCALAR_FLOAT32 || !stored.quant || dtype_per_channel(stored) ||
        scalar_bytes(stored.storage) > 2)
        return false;

    text_printf(&writer->steps, "    CONVERT(%" PRId64 ", %s, %" PRId64 ", %s, %" PRId64 ", ", tensor_count(to),
                c_type(arena, from->dtype.storage), writer->program->offsets[input], c_type(arena, to->dtype.storage),
                writer->program->offsets[output]);
    double scale = dtype_scale(stored, 0);
    if (quantises)
        text_printf(&writer->steps, "quantise(x, %.8ef, %d, %" PRId64 ", %" PRId64 "))\n", scale,
                    dtype_zero_point(stored, 0), scalar_min(stored.storage), scalar_max(stored.storage));
    else text_printf(&writer->steps, "%.8ef * (float)(x - (%d)))\n", scale, dtype_zero_point(stored, 0));
    writer->quantises |= quantises;
    writer->converts = true;
    return true;
}

static bool add_steps(CWriter *writer) {
    const TfliteSubgraph *graph = writer->program->graph;
    for (int i = 0; i < graph->operators.count; i++) {
        const TfliteOperator *op = &graph->operators.items[i];
        if (writer->program->calls[i]) {
            add_call(writer, writer->program->calls[i]);
        } else if (!add_conversion(writer, op)) {
            error_in(writer->ctx, writer->options->path, "%s stays on the CPU, and Arm's driver alone cannot run it",
                     tflite_operator_name(op));
            add_help(writer->ctx, "`--emit tflite-array` writes C for TFLite Micro, which has kernels for the CPU");
            return false;
        }
    }
    for (int i = 0; i < graph->tensors.count; i++) {
        const TfliteTensor *tensor = &graph->tensors.items[i];
        if (!tensor->value.data && tensor_bytes(&tensor->value) && writer->program->offsets[i] == UNPLANNED) {
            error_in(writer->ctx, writer->options->path, "`%s` has no place in the plan of the arena", tensor->name);
            return false;
        }
        if (tensor->is_variable && !tensor->value.data)
            text_printf(&writer->resets, "    memset(%s_arena + %" PRId64 ", %d, %zu);\n", writer->name,
                        writer->program->offsets[i], reset_byte(&tensor->value), tensor_bytes(&tensor->value));
    }
    return true;
}

// The files

static const char *flag(bool is_set) {
    return is_set ? "yes" : "";
}

static void add_files(const CWriter *writer, const EthosuSystem *system, size_t tflite_bytes, OutputFiles *files) {
    Arena *arena = writer->ctx->arena;
    const char *header_path = path_with_extension(arena, writer->options->path, ".h");
    bool is_array = writer->options->tflite_array, has_test = writer->options->self_test;
    int64_t fast_bytes = ethosu_has_fast_region(system) ? program_fast_bytes(writer->program) : 0;
    bool has_fast_array = fast_bytes && !is_array;
    RuntimeNeeds needs = runtime_needs(writer->ctx, writer->program->model);
    if (is_array) runtime_report_needs(writer->ctx, writer->options->path, &needs);
    const Substitution values[] = {
#define X(part) {#part, text_string(&writer->part)},
        PARTS(X)
#undef X
            {"name", writer->name},
        {"NAME", writer->macro},
        {"header", path_basename(header_path)},
        {"target", system->config->name},
        {"system", c_comment_text(arena, system->name)},
        {"memory_mode", c_comment_text(arena, system->memory_mode)},
        {"made_up", flag(tflite_metadata(writer->program->model, MADE_UP_MARK) != NULL)},
        {"constants_memory", system->ports[system->constants_port].memory},
        {"arena_memory", system->ports[system->arena_port].memory},
        {"arena_bytes", format(arena, "%" PRId64, program_arena_bytes(writer->program, !has_fast_array))},
        {"fast_bytes", format(arena, "%" PRId64, fast_bytes)},
        {"fast_base", has_fast_array ? "fast_region" : "0"},
        {"operators", c_comment_text(arena, needs.operators)},
        {"missing_kernels", needs.missing_kernels},
        {"resource_variables", format(arena, "%d", needs.resource_variables)},
        {"state_in_place", flag(is_array && needs.has_state_in_place)},
        {"tflite_bytes", format(arena, "%zu", tflite_bytes)},
        {"hash_start", format(arena, "%u", HASH_START)},
        {"hash_factor", format(arena, "%u", HASH_FACTOR)},
        {"driver", flag(!is_array)},
        {"tflite_array", flag(is_array)},
        {"self_test", flag(has_test)},
        {"driver_self_test", flag(has_test && !is_array)},
        {"array_self_test", flag(has_test && is_array)},
        {"fast_array", flag(has_fast_array)},
        {"npu_calls", flag(writer->calls_npu)},
        {"quantises", flag(writer->quantises)},
        {"converts", flag(writer->converts)},
        {0},
    };
    Text head = {.arena = arena}, code = {.arena = arena}, header = {.arena = arena};
    template_fill(&head, "codegen/ethosu/firmware/model_head.c.template", values);
    template_fill(&code, "codegen/ethosu/firmware/model.c.template", values);
    template_fill(&header, "codegen/ethosu/firmware/model.h.template", values);
    writer->arrays->ending = text_bytes(&code);
    OutputFile source = {.path = writer->options->path,
                         .content = text_bytes(&head),
                         .next_piece = c_array_stream_next,
                         .pieces = writer->arrays};
    vec_push(arena, files, source);
    vec_push(arena, files, (OutputFile){.path = header_path, .content = text_bytes(&header)});
}

bool c_output(Context *ctx, const EthosuSystem *system, Bytes file, const COutput *options, OutputFiles *files) {
    if (!c_check_path(ctx, options->path)) return false;
    const TfliteModel *model = tflite_read(ctx, ctx->arena, options->path, file);
    const EthosuProgram *program = model ? ethosu_program_load(ctx, options->path, model) : NULL;
    if (!program) return false;
    CWriter writer = {.ctx = ctx, .program = program, .options = options, .arrays = NEW(ctx->arena, CArrayStream)};
    writer.arrays->piece.arena = ctx->arena;
#define X(part) writer.part.arena = ctx->arena;
    PARTS(X)
#undef X
    writer.name = c_prefix(ctx->arena, options->path);
    writer.macro = c_capitals(ctx->arena, writer.name);

    if (options->tflite_array) {
        add_array(&writer, "", format(ctx->arena, "%s_tflite", writer.name), file);
    } else if (!add_steps(&writer)) {
        return false;
    }
    TestVector test;
    if (options->self_test && !test_vector_make(ctx, writer.program, system, options->test_inputs, &test)) return false;
    add_ports(&writer, options->self_test ? &test : NULL);
    add_files(&writer, system, file.size, files);
    return true;
}
