// Lists a compiled file, as text or as JSON. Each command has a line, and each kernel and DMA a summary of its
// registers.
#include <inttypes.h>

#include "codegen/ethosu/sim/decoder.h"
#include "support/json.h"

// Commands

// These are signed or not as a feature map is. No 8-bit or signed one has a value that this shows wrongly.
static bool may_be_negative(EthosuCommand id) {
    return id == ETHOSU_IFM_ZERO_POINT || id == ETHOSU_IFM2_ZERO_POINT || id == ETHOSU_OFM_ZERO_POINT ||
           id == ETHOSU_ACTIVATION_MIN || id == ETHOSU_ACTIVATION_MAX || id == ETHOSU_IFM2_SCALAR;
}

static int64_t command_number(const DecodedCommand *command) {
    if (command->info->format != ETHOSU_FORMAT_NUMBER) return command_address(command);
    if (may_be_negative(command->id)) return (int16_t)command->parameter;
    if (command->id == ETHOSU_OP_SCALAR) return (int32_t)command->payload;
    return command_words(command) == 2 ? command->payload : command->parameter;
}

// Whether it holds one number, and not several fields.
static bool holds_number(const DecodedCommand *command) {
    const EthosuCommandInfo *info = command->info;
    return info->format == ETHOSU_FORMAT_NUMBER || info->format == ETHOSU_FORMAT_ADDRESS ||
           info->format == ETHOSU_FORMAT_STRIDE;
}

static bool has_value(const DecodedCommand *command) {
    return command->info->format != ETHOSU_FORMAT_OPERATION || command->info->parameter_limit;
}

static void print_value(Text *out, const Decoder *decoder, const DecodedCommand *command) {
    if (!holds_number(command)) decoder->print_fields(out, command);
    else if (command->info->format == ETHOSU_FORMAT_ADDRESS) text_printf(out, "0x%" PRIx64, command_number(command));
    else text_printf(out, "%" PRId64, command_number(command));
}

static void print_command(Text *out, const Decoder *decoder, const DecodedCommand *command) {
    const EthosuCommandInfo *info = command->info;
    if (!has_value(command)) {
        text_printf(out, "  0x%04x  %s\n", command->offset, info->name);
        return;
    }
    text_printf(out, "  0x%04x  %-18s ", command->offset, info->name);
    print_value(out, decoder, command);
    text_append(out, "\n");
}

// Operations

static void print_operand(Text *out, const Operand *operand, bool is_map) {
    EthosuExtent extent = operand->extent;
    if (is_map) {
        text_printf(out, "%dx%dx%d %sint%d", extent.height, extent.width, extent.depth, operand->is_signed ? "" : "u",
                    8 * operand->element_bytes);
    } else {
        if (extent.height > 1 || extent.width > 1) text_printf(out, "%dx%d rows of ", extent.height, extent.width);
        text_printf(out, "%d bytes", extent.depth * operand->element_bytes);
    }
    if (!operand->name) text_printf(out, " in chain buffer %d", operand->region);
    else if (operand->region == REGION_SHRAM) text_printf(out, " at SHRAM:0x%" PRIx64, operand->base[0]);
    else text_printf(out, " at %d:0x%" PRIx64, operand->region, operand->base[0]);
}

static void print_summary(Text *out, const Operation *operation) {
    const EthosuWork *work = &operation->work;
    bool is_kernel = command_is_kernel(operation->site.command->id), is_first = true;
    if (!is_kernel && operation->site.command->id != ETHOSU_DMA_START) return;
    text_append(out, "          # ");
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++) {
        if (!operation->operands[role].name && work->maps[role].storage != ETHOSU_IN_CHAIN) continue;
        text_append(out, role == ETHOSU_OFM ? " -> " : is_first ? "" : ", ");
        print_operand(out, &operation->operands[role], is_kernel);
        is_first = false;
    }
    if (is_kernel && work->maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE) text_append(out, " -> the accumulators");
    if (is_kernel && work->operation != ETHOSU_ELEMENTWISE && work->operation != ETHOSU_RESIZE)
        text_printf(out, "; window %dx%d, stride %dx%d", work->y.taps, work->x.taps, work->y.stride, work->x.stride);
    if (is_kernel) text_printf(out, "; block %dx%dx%d", work->block.height, work->block.width, work->block.depth);
    text_append(out, "\n");
}

// An operation that the NPU cannot run is listed all the same, with what is wrong in place of its summary.
static void print_stream(Context *ctx, const EthosuProgram *program, const DecodedCall *call, Text *out) {
    CommandWalk walk = walk_start(ctx, program, call);
    while (walk.next < call->commands.count) {
        int first = walk.next, mark = diagnostics_mark(ctx);
        Operation operation;
        bool is_legal = walk_next(&walk, &operation);
        for (int i = first; i < walk.next; i++) print_command(out, site_decoder(&walk.site), &call->commands.items[i]);
        if (is_legal) print_summary(out, &operation);
        else text_printf(out, "          # error: %s\n", diagnostics_retract(ctx, mark)->message);
    }
}

// The file

static void print_tensors(Context *ctx, const EthosuProgram *program, const char *role, const TfliteIndices *indices,
                          Text *out) {
    vec_each(index, indices) {
        if (*index == TFLITE_NO_TENSOR) continue;
        const TfliteTensor *tensor = &program->graph->tensors.items[*index];
        text_printf(out, "  %-7s ", role);
        text_append_quoted(out, tensor->name);
        text_printf(out, " %s %s", scalar_name(tensor->value.dtype.storage),
                    shape_text(ctx->arena, &tensor->value.shape));
        if (tensor->value.data) text_append(out, ", constant");
        if (tensor->is_variable) text_append(out, ", state");
        if (program->offsets[*index] != UNPLANNED) text_printf(out, " at 0x%" PRIx64, program->offsets[*index]);
        text_append(out, "\n");
    }
}

void ethosu_disassemble(Context *ctx, const EthosuProgram *program, Text *out) {
    text_printf(out, "built for %s\narena: %" PRId64 " bytes\n", program->config ? program->config->name : "no NPU",
                program_arena_bytes(program, true));
    for (int i = 0; i < program->graph->operators.count; i++) {
        const TfliteOperator *op = &program->graph->operators.items[i];
        text_printf(out, "\noperator %d: ", i);
        if (op->custom_name && !program->calls[i]) text_append_quoted(out, op->custom_name);
        else text_append(out, tflite_operator_name(op));
        text_append(out, program->calls[i] ? "\n" : ", on the CPU\n");
        print_tensors(ctx, program, "input", &op->inputs, out);
        print_tensors(ctx, program, "output", &op->outputs, out);
        if (program->calls[i]) print_stream(ctx, program, program->calls[i], out);
    }
}

// As JSON

static json_t *extent_json(EthosuExtent extent) {
    return json_pack("[iii]", extent.height, extent.width, extent.depth);
}

static json_t *operand_json(const Operand *operand, bool is_result) {
    json_t *json = json_pack("{ss sb so si sb}", "name", operand->name ? operand->name : "chain buffer", "is_result",
                             is_result, "shape", extent_json(operand->extent), "element_bytes", operand->element_bytes,
                             "signed", operand->is_signed);
    json_object_set_new(json, "region",
                        operand->name && operand->region == REGION_SHRAM ? json_string("SHRAM")
                                                                         : json_integer(operand->region));
    if (operand->name) json_object_set_new(json, "address", json_integer(operand->base[0]));
    return json;
}

// Adds what the registers come to, if the command starts a kernel or a DMA.
static void add_summary(json_t *json, const Operation *operation) {
    const EthosuWork *work = &operation->work;
    bool is_kernel = command_is_kernel(operation->site.command->id);
    if (!is_kernel && operation->site.command->id != ETHOSU_DMA_START) return;
    json_t *operands = json_array();
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++)
        if (operation->operands[role].name || work->maps[role].storage == ETHOSU_IN_CHAIN)
            json_array_append_new(operands, operand_json(&operation->operands[role], role == ETHOSU_OFM));
    json_object_set_new(json, "operands", operands);
    if (is_kernel) json_object_set_new(json, "block", extent_json(work->block));
    if (is_kernel && work->operation != ETHOSU_ELEMENTWISE && work->operation != ETHOSU_RESIZE)
        json_object_update_new(json, json_pack("{s[ii] s[ii]}", "window", work->y.taps, work->x.taps, "stride",
                                               work->y.stride, work->x.stride));
}

static json_t *command_json(Context *ctx, const Decoder *decoder, const DecodedCall *call,
                            const DecodedCommand *command) {
    json_t *json = json_pack("{si sI ss si}", "operator", call->index, "offset", (json_int_t)command->offset, "name",
                             command->info->name, "parameter", command->parameter);
    if (command_words(command) == 2) json_object_set_new(json, "payload", json_integer(command->payload));
    if (holds_number(command)) {
        json_object_set_new(json, "value", json_integer(command_number(command)));
    } else if (has_value(command)) {
        Text meaning = {.arena = ctx->arena};
        decoder->print_fields(&meaning, command);
        json_object_set_new(json, "meaning", json_text(text_string(&meaning)));
    }
    return json;
}

static void add_stream(JsonListing *listing, const EthosuProgram *program, const DecodedCall *call) {
    Context *ctx = listing->ctx;
    CommandWalk walk = walk_start(ctx, program, call);
    while (walk.next < call->commands.count) {
        int first = walk.next, mark = diagnostics_mark(ctx);
        Operation operation;
        bool is_legal = walk_next(&walk, &operation);
        const Diagnostic *fault = diagnostics_retract(ctx, mark);
        for (int i = first; i < walk.next; i++) {
            json_t *json = command_json(ctx, site_decoder(&walk.site), call, &call->commands.items[i]);
            if (i == walk.next - 1 && is_legal) add_summary(json, &operation);
            if (i == walk.next - 1 && !is_legal) json_object_set_new(json, "error", json_text(fault->message));
            json_listing_add(listing, json);
        }
    }
}

static json_t *tensors_json(const EthosuProgram *program, const TfliteIndices *indices) {
    json_t *all = json_array();
    vec_each(index, indices) {
        if (*index == TFLITE_NO_TENSOR) continue;
        const TfliteTensor *tensor = &program->graph->tensors.items[*index];
        json_t *shape = json_array();
        for (int i = 0; i < tensor->value.shape.rank; i++)
            json_array_append_new(shape, json_integer(tensor->value.shape.dims[i]));
        int64_t offset = program->offsets[*index];
        json_array_append_new(all, json_pack("{so ss so so}", "name", json_text(tensor->name), "dtype",
                                             scalar_name(tensor->value.dtype.storage), "shape", shape, "address",
                                             offset == UNPLANNED ? json_null() : json_integer(offset)));
    }
    return all;
}

void ethosu_list_json(Context *ctx, const EthosuProgram *program, Text *out) {
    const TfliteSubgraph *graph = program->graph;
    json_t *operators = json_array();
    for (int i = 0; i < graph->operators.count; i++) {
        const TfliteOperator *op = &graph->operators.items[i];
        json_array_append_new(
            operators,
            json_pack("{so sb so so}", "name", json_text(op->custom_name ? op->custom_name : tflite_operator_name(op)),
                      "on_npu", program->calls[i] != NULL, "inputs", tensors_json(program, &op->inputs), "outputs",
                      tensors_json(program, &op->outputs)));
    }
    json_t *head =
        json_pack("{ss? sI so so so}", "target", program->config ? program->config->name : NULL, "arena_bytes",
                  (json_int_t)program_arena_bytes(program, true), "inputs", tensors_json(program, &graph->inputs),
                  "outputs", tensors_json(program, &graph->outputs), "operators", operators);
    JsonListing listing = json_listing_start(ctx, out, head, "commands");
    for (int i = 0; i < graph->operators.count; i++)
        if (program->calls[i]) add_stream(&listing, program, program->calls[i]);
    json_listing_finish(&listing);
}
