// Loads a compiled file, refusing what TFLite Micro or Arm's driver would.
#include "codegen/ethosu/sim/program.h"

enum { WORD_BYTES = 4, PLAN_HEADER_WORDS = 3, ADDRESS_BITS = 40 };

// The custom options that the runtime asks for: the integer 1 as a FlexBuffer.
static const uint8_t CUSTOM_OPTIONS[] = {1, 4, 1};

typedef struct WordReader {
    Bytes bytes;
    size_t next;
} WordReader;

static size_t words_left(const WordReader *words) {
    return words->bytes.size / WORD_BYTES - words->next;
}

static uint32_t take_word(WordReader *words) {
    uint32_t word;
    memcpy(&word, words->bytes.data + words->next++ * WORD_BYTES, WORD_BYTES);
    return word;
}

const char *command_place(Arena *arena, const DecodedCommand *command) {
    return format(arena, "%s at 0x%04x", command->info->name, command->offset);
}

bool fault(const Site *site, const char *format, ...) {
    Arena *arena = site->ctx->arena;
    va_list arguments;
    va_start(arguments, format);
    const char *message = vformat(arena, format, arguments);
    va_end(arguments);
    if (site->command)
        error_in(site->ctx, site->program->path, "operator %d, %s: %s", site->call->index,
                 command_place(arena, site->command), message);
    else error_in(site->ctx, site->program->path, "operator %d: %s", site->call->index, message);
    return false;
}

// Commands

int64_t command_address(const DecodedCommand *command) {
    int64_t value = (int64_t)(command->parameter & 0xFF) << 32 | command->payload;
    bool is_negative = command->info->format == ETHOSU_FORMAT_STRIDE && value >> (ADDRESS_BITS - 1);
    return is_negative ? value - ((int64_t)1 << ADDRESS_BITS) : value;
}

static bool check_parameter(const Site *site) {
    const EthosuCommandInfo *info = site->command->info;
    unsigned parameter = site->command->parameter;
    if (!ethosu_has_command(site->program->config, site->command->id))
        return fault(site, "only the Ethos-U65 has this command");
    if (info->format == ETHOSU_FORMAT_FIELDS && parameter & ~info->parameter_limit)
        return fault(site, "sets the reserved bits 0x%04x", parameter & ~info->parameter_limit);
    if (parameter > info->parameter_limit)
        return fault(site, "the parameter is %u, and may be at most %u", parameter, info->parameter_limit);
    return true;
}

static bool decode_commands(const Site *site, DecodedCall *call, WordReader words) {
    const EthosuCommandInfo *commands = site->program->config->architecture->commands;
    // For each code, its command plus one.
    uint8_t ids[2][ETHOSU_OPCODE_MASK + 1] = {0};
    for (int id = 0; id < ETHOSU_COMMAND_COUNT; id++)
        if (commands[id].name)
            ids[!!(commands[id].code & ETHOSU_HAS_PAYLOAD)][commands[id].code & ETHOSU_OPCODE_MASK] = id + 1;

    call->commands.items = NEW_ARRAY(site->ctx->arena, DecodedCommand, words_left(&words));
    Site here = *site;
    while (words_left(&words)) {
        uint32_t offset = words.next * WORD_BYTES, word = take_word(&words);
        int id = ids[!!(word & ETHOSU_HAS_PAYLOAD)][word & ETHOSU_OPCODE_MASK] - 1;
        if (id < 0 || commands[id].code != (uint16_t)word)
            return fault(site, "the word 0x%08x at 0x%04x is no command of the %s", word, offset,
                         site->program->config->name);

        DecodedCommand *command = &call->commands.items[call->commands.count++];
        *command = (DecodedCommand){
            .id = id, .info = &commands[id], .offset = offset, .parameter = word >> ETHOSU_PARAMETER_SHIFT};
        here.command = command;
        if (!check_parameter(&here)) return false;
        if (command_words(command) == 2) {
            if (!words_left(&words)) return fault(&here, "the stream ends before this command's payload");
            command->payload = take_word(&words);
        }
        if (id == ETHOSU_STOP) return !words_left(&words) || fault(&here, "the commands after it would never run");
    }
    return fault(site, "the command stream does not end in STOP");
}

// The driver's payload

static bool read_configuration(const Site *site, EthosuProgram *program, WordReader *payload) {
    if (words_left(payload) < 2) return fault(site, "the driver's payload ends inside its configuration");
    uint32_t word = take_word(payload), architecture = take_word(payload);
    const EthosuConfig *config = ethosu_config_of_word(word);
    if (!config) return fault(site, "the configuration word 0x%08x is that of no Ethos-U55, U65 or U85", word);
    uint32_t version = config->architecture->version;
    if (architecture >> 20 != version >> 20)
        return fault(site, "built for architecture %u.%u, and the %s has %u.%u", architecture >> 28,
                     architecture >> 20 & 0xFF, config->name, version >> 28, version >> 20 & 0xFF);
    if (program->config && program->config != config)
        return fault(site, "built for the %s, but an earlier stream for the %s", config->name, program->config->name);
    program->config = config;
    return true;
}

static bool read_commands(const Site *site, DecodedCall *call, WordReader *payload, size_t count) {
    if (call->commands.count) return fault(site, "the driver's payload holds more than one command stream");
    if (count > words_left(payload))
        return fault(site, "the driver's payload promises %zu command words and holds %zu", count, words_left(payload));
    Bytes stream = {payload->bytes.data + payload->next * WORD_BYTES, count * WORD_BYTES};
    if (stream.size > ETHOSU_MAX_STREAM_BYTES) return fault(site, "the command stream is longer than 16 MiB");
    if ((uintptr_t)stream.data % ETHOSU_ALIGNMENT) return fault(site, "the command stream is not aligned to 16 bytes");
    payload->next += count;
    return decode_commands(site, call, (WordReader){stream});
}

static bool read_payload(const Site *site, EthosuProgram *program, DecodedCall *call) {
    const Tensor *tensor = program_tensor(program, call->op->inputs.items[CALL_PAYLOAD]);
    WordReader payload = {{tensor->data, tensor->data ? tensor_bytes(tensor) : 0}};
    if (words_left(&payload) && memcmp(payload.bytes.data, "COP2", WORD_BYTES) == 0)
        return fault(site, "its payload is in the format COP2, and the simulator reads only COP1");
    if (!words_left(&payload) || take_word(&payload) != ETHOSU_PAYLOAD_MAGIC)
        return fault(site, "its first input is not a driver's payload, which begins with \"COP1\"");
    if (payload.bytes.size % WORD_BYTES) return fault(site, "the driver's payload is not a whole number of words");

    bool configured = false;
    while (words_left(&payload)) {
        uint32_t action = take_word(&payload);
        switch (action & ETHOSU_ACTION_KIND) {
        case ETHOSU_ACTION_NOP: break;
        case ETHOSU_ACTION_CONFIG:
            if (!read_configuration(site, program, &payload)) return false;
            configured = true;
            break;
        case ETHOSU_ACTION_COMMANDS:
            if (!configured) return fault(site, "the driver's payload names no configuration before its commands");
            if (!read_commands(site, call, &payload, ethosu_commands_action_words(action))) return false;
            break;
        default: return fault(site, "the driver knows no action %u", action & ETHOSU_ACTION_KIND);
        }
    }
    return call->commands.count || fault(site, "the driver's payload holds no commands");
}

// Operators

int32_t call_region_tensor(const DecodedCall *call, int region) {
    const TfliteIndices *inputs = &call->op->inputs, *outputs = &call->op->outputs;
    int index = CALL_CONSTANTS + region;
    if (index < inputs->count) return inputs->items[index];
    return index - inputs->count < outputs->count ? outputs->items[index - inputs->count] : TFLITE_NO_TENSOR;
}

static bool check_operands(const Site *site) {
    const TfliteOperator *op = site->call->op;
    if (op->custom_options.size != sizeof CUSTOM_OPTIONS ||
        memcmp(op->custom_options.data, CUSTOM_OPTIONS, sizeof CUSTOM_OPTIONS) != 0)
        return fault(site, "its custom options are not those of an Ethos-U command stream");
    if (op->inputs.count < CALL_FIRST_INPUT)
        return fault(site, "a call of the NPU takes the commands, the constants, the arena and the fast arena first");
    vec_each(input, &op->inputs) {
        if (*input == TFLITE_NO_TENSOR) return fault(site, "one of its inputs is left out");
    }
    vec_each(output, &op->outputs) {
        if (program_tensor(site->program, *output)->data) return fault(site, "one of its outputs is a constant");
    }
    for (int region = 0; region < ETHOSU_REGION_COUNT; region++) {
        int32_t index = call_region_tensor(site->call, region);
        if (index == TFLITE_NO_TENSOR) break;
        int64_t offset = site->program->offsets[index];
        if ((offset == UNPLANNED ? (intptr_t)program_tensor(site->program, index)->data : offset) % ETHOSU_ALIGNMENT)
            return fault(site, "`%s` is not aligned to 16 bytes", site->program->graph->tensors.items[index].name);
    }
    return true;
}

static bool read_plan(Context *ctx, EthosuProgram *program, WordReader plan) {
    size_t tensors = 0;
    vec_each(subgraph, &program->model->subgraphs) tensors += subgraph->tensors.count;
    bool is_whole = words_left(&plan) >= PLAN_HEADER_WORDS + tensors;
    plan.next = PLAN_HEADER_WORDS - 1;
    if (!is_whole || take_word(&plan) != tensors) {
        error_in(ctx, program->path, "the plan of the arena does not have one offset for each of the %zu tensors",
                 tensors);
        return false;
    }
    for (int i = 0; i < program->graph->tensors.count; i++) {
        const TfliteTensor *tensor = &program->graph->tensors.items[i];
        int32_t offset = (int32_t)take_word(&plan);
        if (offset == UNPLANNED || tensor->value.data) continue;
        if (offset < 0 || offset % scalar_bytes(tensor->value.dtype.storage)) {
            error_in(ctx, program->path, "the plan of the arena puts `%s` at the offset %d", tensor->name, offset);
            return false;
        }
        program->offsets[i] = offset;
    }
    return true;
}

bool ethosu_is_compiled(const TfliteModel *model) {
    vec_each(subgraph, &model->subgraphs) {
        vec_each(op, &subgraph->operators) {
            if (tflite_is_custom(op, "ethos-u")) return true;
        }
    }
    return false;
}

EthosuProgram *ethosu_program_load(Context *ctx, const char *path, const TfliteModel *model) {
    const TfliteSubgraph *graph = &model->subgraphs.items[0];
    EthosuProgram *program = NEW(ctx->arena, EthosuProgram);
    *program = (EthosuProgram){
        .path = path,
        .model = model,
        .graph = graph,
        .calls = NEW_ARRAY(ctx->arena, DecodedCall *, graph->operators.count),
        .offsets = NEW_ARRAY(ctx->arena, int64_t, graph->tensors.count),
        .is_fast = NEW_ARRAY(ctx->arena, bool, graph->tensors.count),
    };
    for (int i = 0; i < graph->tensors.count; i++) program->offsets[i] = UNPLANNED;
    vec_each(metadata, &model->metadata) {
        if (str_equal(metadata->name, "OfflineMemoryAllocation") &&
            !read_plan(ctx, program, (WordReader){metadata->data}))
            return NULL;
    }

    for (int i = 0; i < graph->operators.count; i++) {
        if (!tflite_is_custom(&graph->operators.items[i], "ethos-u")) continue;
        DecodedCall *call = program->calls[i] = NEW(ctx->arena, DecodedCall);
        *call = (DecodedCall){.op = &graph->operators.items[i], .index = i};
        Site site = {ctx, program, call};
        if (!check_operands(&site) || !read_payload(&site, program, call)) return NULL;
        const int32_t *inputs = call->op->inputs.items;
        program->is_fast[inputs[CALL_FAST]] |= inputs[CALL_FAST] != inputs[CALL_ARENA];
    }
    if (!program->config && ethosu_is_compiled(model)) {
        error_in(ctx, path, "the NPU is called only from inner subgraphs, which the simulator does not enter");
        return NULL;
    }
    return program;
}

const EthosuConfig *ethosu_program_config(const EthosuProgram *program) {
    return program->config;
}

int64_t program_arena_bytes(const EthosuProgram *program, bool with_fast_region) {
    int64_t end = 0;
    for (int i = 0; i < program->graph->tensors.count; i++)
        if (program->offsets[i] != UNPLANNED && (with_fast_region || !program->is_fast[i]))
            end = MAX(end, program->offsets[i] + (int64_t)tensor_bytes(program_tensor(program, i)));
    return round_up(end, ETHOSU_ALIGNMENT);
}

int64_t program_fast_bytes(const EthosuProgram *program) {
    int64_t most = 0;
    for (int i = 0; i < program->graph->tensors.count; i++)
        if (program->is_fast[i]) most = MAX(most, (int64_t)tensor_bytes(program_tensor(program, i)));
    return most;
}
