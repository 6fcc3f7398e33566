// Assembles Ethos-U command streams from text, wraps them in a model, and runs that.
#pragma once

#include <stdlib.h>

#include "codegen/ethosu/sim/simulator.h"
#include "codegen/ethosu/u55/weights.h"
#include "tests/unit/unit.h"

// The input is the first 1024 bytes of the arena. The constants begin with the 32-bit numbers 0, 3 and -1, and
// have weights at 0x400 and scale records at 0xC00.
enum { ARENA_BYTES = 8192, INPUT_BYTES = 1024, CONSTANT_BYTES = 4096, WEIGHTS_AT = 0x400, SCALES_AT = 0xC00 };

// Registers for an 8x8x16 int8 map at 0 and one at 0x400, in four blocks of two rows.
#define MAPS                                                                                                           \
    "IFM_REGION=1 IFM_BASE0=0 IFM_BASE1=0 IFM_BASE2=0 IFM_BASE3=0 IFM_WIDTH0_M1=7 IFM_HEIGHT0_M1=7 IFM_HEIGHT1_M1=7 "  \
    "IFM_DEPTH_M1=15 IFM_STRIDE_X=16 IFM_STRIDE_Y=128 IFM_STRIDE_C=128 IFM_PRECISION=1 IFM_ZERO_POINT=0 "              \
    "OFM_REGION=1 OFM_BASE0=0x400 OFM_BASE1=0 OFM_BASE2=0 OFM_BASE3=0 OFM_WIDTH0_M1=7 OFM_HEIGHT0_M1=7 "               \
    "OFM_HEIGHT1_M1=7 OFM_WIDTH_M1=7 OFM_HEIGHT_M1=7 OFM_DEPTH_M1=15 OFM_STRIDE_X=16 OFM_STRIDE_Y=128 "                \
    "OFM_STRIDE_C=128 OFM_PRECISION=0x101 OFM_ZERO_POINT=0 OFM_BLK_HEIGHT_M1=1 OFM_BLK_WIDTH_M1=7 "                    \
    "OFM_BLK_DEPTH_M1=15 "

typedef struct Case {
    const char *stream;  // commands as NAME or NAME=VALUE; STOP is added
    const char *command; // that the error names; NULL for a legal stream
    const char *words;   // of the error
    const char *target;  // NULL for the test's usual one
} Case;

static inline void put_word(Text *out, uint32_t word) {
    text_append_bytes(out, &word, sizeof word);
}

static inline void assemble_command(Text *out, const EthosuCommandInfo *commands, const char *name, int64_t value) {
    const EthosuCommandInfo *info = commands;
    while (!info->name || !str_equal(info->name, name)) assert_true(++info < commands + ETHOSU_COMMAND_COUNT);
    bool has_payload = info->code & ETHOSU_HAS_PAYLOAD;
    put_word(out,
             info->code |
                 (uint32_t)(has_payload ? value >> 32 & (info->format == ETHOSU_FORMAT_STRIDE ? 0xFF : 0xFFFF) : value)
                     << ETHOSU_PARAMETER_SHIFT);
    if (has_payload) put_word(out, (uint32_t)value);
}

static inline Bytes assemble(Arena *arena, const EthosuConfig *config, const char *source) {
    Text commands = {arena}, payload = {arena};
    char *words = (char *)format(arena, "%s STOP=0xFFFF", source), *rest;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        const char *name = strsep(&word, "=");
        assemble_command(&commands, config->architecture->commands, name, word ? strtoll(word, NULL, 0) : 0);
    }
    uint32_t header[] = {ETHOSU_PAYLOAD_MAGIC, ETHOSU_CONFIG_ACTION_WORD,
                         config->word,         config->architecture->version,
                         ETHOSU_ACTION_NOP,    ETHOSU_ACTION_NOP,
                         ETHOSU_ACTION_NOP,    ethosu_commands_action((uint32_t)commands.length / 4)};
    text_append_bytes(&payload, header, sizeof header);
    text_append_bytes(&payload, commands.data, commands.length);
    return text_bytes(&payload);
}

// A convolution to 16 channels whose weights are all `weight`, with records that change nothing.
static inline void put_convolution(Context *ctx, uint8_t *constants, Shape shape, int weight, int ifm_bits) {
    Tensor *weights = tensor_new(ctx->arena, PLAIN(SCALAR_INT8), &shape);
    memset(weights->data, weight, tensor_bytes(weights));
    WeightLayout layout = {TRAVERSAL_DEPTH_FIRST, 16, 8, ifm_bits, 1, 1, {0, 16, 0, 1}};
    Bytes stream = weights_encode(ctx->arena, arena_create(ctx), weights, &layout);
    assert_in_range(stream.size, 1, SCALES_AT - WEIGHTS_AT);
    memset(constants + WEIGHTS_AT, 0xFF, SCALES_AT - WEIGHTS_AT);
    memcpy(constants + WEIGHTS_AT, stream.data, stream.size);
    for (int channel = 0; channel < 16; channel++) constants[SCALES_AT + channel * ETHOSU_SCALE_RECORD_BYTES + 5] = 1;
}

static inline uint8_t *add_tensor(Arena *arena, TfliteSubgraph *graph, const char *name, size_t bytes,
                                  bool is_constant) {
    TfliteTensor tensor = {name, {PLAIN(SCALAR_INT8), {1, {(int64_t)bytes}}}};
    if (is_constant) tensor.value.data = arena_alloc(arena, bytes / 16 + 1, 16);
    vec_push(arena, &graph->tensors, tensor);
    return tensor.value.data;
}

enum { PAYLOAD, CONSTANTS, ARENA, INPUT, OUTPUT, TENSOR_COUNT };

// A model of one call. Its output is the 16 bytes of the arena at `output_at`.
static inline TfliteModel *wrap(Context *ctx, const char *target, const char *stream, int32_t output_at) {
    static const uint8_t options[] = {1, 4, 1};
    static int32_t inputs[] = {PAYLOAD, CONSTANTS, ARENA, ARENA, INPUT}, outputs[] = {OUTPUT};
    Arena *arena = ctx->arena;
    Bytes payload = assemble(arena, ethosu_config_named(target ? target : "ethos-u55-128"), stream);
    TfliteSubgraph graph = {.inputs = {&inputs[4], 1}, .outputs = {outputs, 1}};
    memcpy(add_tensor(arena, &graph, "payload", payload.size, true), payload.data, payload.size);
    uint8_t *constants = add_tensor(arena, &graph, "constants", CONSTANT_BYTES, true);
    memcpy(constants, (int32_t[]){0, 3, -1}, 3 * sizeof(int32_t));
    put_convolution(ctx, constants, (Shape){4, {16, 1, 1, 16}}, 1, 8);
    add_tensor(arena, &graph, "arena", ARENA_BYTES, false);
    add_tensor(arena, &graph, "input", INPUT_BYTES, false);
    add_tensor(arena, &graph, "output", 16, false);
    vec_push(arena, &graph.operators,
             (TfliteOperator){"CUSTOM",
                              1,
                              {inputs, 5},
                              {outputs, 1},
                              .custom_name = "ethos-u",
                              .custom_options = {options, sizeof options}});

    int32_t plan[] = {0, 1, TENSOR_COUNT, -1, -1, 0, 0, output_at};
    TfliteModel *model = NEW(arena, TfliteModel);
    vec_push(arena, &model->subgraphs, graph);
    vec_push(arena, &model->metadata,
             (TfliteMetadata){"OfflineMemoryAllocation", {COPY_ARRAY(arena, uint8_t, plan, sizeof plan), sizeof plan}});
    return model;
}

static inline uint8_t *constant_of(const TfliteModel *model, int tensor) {
    return model->subgraphs.items[0].tensors.items[tensor].value.data;
}

// The output, or NULL.
static inline const void *run(Context *ctx, const TfliteModel *model) {
    EthosuProgram *program = ethosu_program_load(ctx, "test", model);
    if (!program) return NULL;
    EthosuSystem system = ethosu_default_system(ethosu_program_config(program));
    EthosuSimulator *simulator = ethosu_simulator_create(ctx, program, &system);
    const Tensor *input = tensor_new(ctx->arena, PLAIN(SCALAR_INT8), &(Shape){1, {INPUT_BYTES}});
    memset(input->data, 0x7F, INPUT_BYTES);
    Tensors outputs;
    return simulator && ethosu_simulate(simulator, ctx->arena, &input, &outputs) ? outputs.items[0]->data : NULL;
}

// Whether a model runs, or fails with the error, as the case expects. It prints what happened if not.
static inline bool is_judged_rightly(Context *ctx, const TfliteModel *model, const Case *c) {
    bool ran = run(ctx, model);
    const char *message = ran ? "" : diagnostics_retract(ctx, 0)->message;
    const char *place = format(ctx->arena, "operator 0, %s at 0x", c->command ? c->command : "");
    if (c->command ? str_starts_with(message, place) && strstr(message, c->words) : ran) return true;
    size_t length = strlen(c->stream), shown = MIN(length, 60);
    print_error("...%s (%s) gave \"%s\"\n", c->stream + length - shown, c->words ? c->words : "legal", message);
    return false;
}
