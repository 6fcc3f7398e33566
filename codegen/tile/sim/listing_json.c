// A .npub as JSON, for other programs.
#include <math.h>

#include "codegen/tile/machine/timing.h"
#include "codegen/tile/sim/program.h"
#include "support/json.h"

static json_t *numbers_json(const int32_t *numbers, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) json_array_append_new(list, json_integer(numbers[i]));
    return list;
}

// JSON has no infinity or NaN, so those are strings.
static json_t *immediate_json(Scalar scalar, int32_t bits) {
    if (!scalar_is_float(scalar)) return json_integer(bits);
    double value = immediate_value(scalar, bits);
    return isfinite(value) ? json_real(value) : json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

static json_t *operand_json(const Machine *machine, const TileOperand *operand, int rank) {
    const char *type = scalar_name(operand->scalar);
    if (operand->memory == MEMORY_IMMEDIATE)
        return json_pack("{ss so}", "type", type, "value", immediate_json(operand->scalar, operand->address));
    return json_pack("{ss ss si so*}", "type", type, "memory", machine->memories.items[operand->memory].name, "address",
                     operand->address, "strides", rank > 0 ? numbers_json(operand->strides, rank) : NULL);
}

static json_t *command_json(const Machine *machine, const Command *command, int segment) {
    const OpcodeInfo *info = opcode_info(command->opcode);
    json_t *operands = json_object(), *fields = json_object();
    for (int i = 0; i < info->operand_count; i++)
        if (command->operands[i].memory != MEMORY_ABSENT)
            json_object_set_new(operands, operand_name(command->opcode, i),
                                operand_json(machine, &command->operands[i], command->rank));
    for (int i = 0; info->fields[i]; i++) {
        const int32_t *field = &command->fields[i];
        bool is_pipe = opcode_is_flag(command->opcode) && field != &command->flag.id;
        json_object_set_new(fields, info->fields[i],
                            is_pipe ? json_string(machine->pipes.items[*field])
                                    : immediate_json(field_scalar(command, field), *field));
    }
    const char *pipe = command->opcode == TILE_BARRIER ? NULL : machine->pipes.items[command_pipe(machine, command)];
    return json_pack("{si si si ss? ss so* so so}", "segment", segment, "layer", command->layer, "core", command->core,
                     "pipe", pipe, "name", info->name, "extents",
                     info->is_walk ? numbers_json(command->extents, command->rank) : NULL, "operands", operands,
                     "fields", fields);
}

static json_t *tensors_json(const NpubTensors *tensors) {
    json_t *all = json_array();
    vec_each(tensor, tensors) {
        json_t *shape = json_array();
        for (int i = 0; i < tensor->type.shape.rank; i++)
            json_array_append_new(shape, json_integer(tensor->type.shape.dims[i]));
        json_array_append_new(all, json_pack("{ss ss so sI}", "name", tensor->name, "dtype",
                                             scalar_name(tensor->type.dtype.storage), "shape", shape, "address",
                                             (json_int_t)tensor->address));
    }
    return all;
}

static json_t *segment_json(const NpubSegment *segment) {
    if (!segment->on_host) return json_pack("{sb}", "on_npu", true);
    json_t *operators = json_array();
    vec_each(entry, &segment->operators)
        json_array_append_new(operators, json_pack("{ss ss}", "name", entry->name, "reason", entry->reason));
    return json_pack("{sb so so so}", "on_npu", false, "operators", operators, "inputs", tensors_json(&segment->inputs),
                     "outputs", tensors_json(&segment->outputs));
}

static json_t *head_json(const Npub *npub) {
    json_t *layers = json_array(), *segments = json_array();
    vec_each(layer, &npub->layers)
        json_array_append_new(layers, json_pack("{ss ss ss}", "name", layer->name, "patterns", layer->patterns,
                                                "schedule", layer->schedule));
    vec_each(segment, &npub->segments) json_array_append_new(segments, segment_json(segment));
    return json_pack("{ss sI sI so so so so}", "target", npub->machine->name, "work_bytes",
                     (json_int_t)npub->work_bytes, "constants_bytes", (json_int_t)npub->constants.size, "inputs",
                     tensors_json(&npub->inputs), "outputs", tensors_json(&npub->outputs), "segments", segments,
                     "layers", layers);
}

void tile_list_json(Context *ctx, const TileProgram *program, Text *out) {
    const Npub *npub = &program->npub;
    JsonListing listing = json_listing_start(ctx, out, head_json(npub), "commands");
    Text words = {.arena = ctx->arena};
    for (int index = 0; index < npub->segments.count; index++) {
        const NpubSegment *segment = &npub->segments.items[index];
        for (int i = 0; i < segment->commands.count; i++) {
            const Command *command = segment->commands.items[i];
            json_t *json = command_json(npub->machine, command, index);
            if (npub->machine->encoding) {
                Bytes instruction = segment->words.items[i];
                words.length = 0;
                print_words(&words, npub->machine, instruction);
                json_object_update_new(json,
                                       json_pack("{sI ss}", "offset",
                                                 (json_int_t)(instruction.data - segment->streams[command->core].data),
                                                 "words", text_string(&words)));
            }
            json_listing_add(&listing, json);
        }
    }
    json_listing_finish(&listing);
}
