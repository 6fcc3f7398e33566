// A .npub as text.
#include <inttypes.h>

#include "codegen/tile/machine/encoding.h"
#include "codegen/tile/machine/timing.h"
#include "codegen/tile/sim/program.h"

static void print_numbers(Text *out, const int32_t *numbers, int count, const char *between) {
    for (int i = 0; i < count; i++) text_printf(out, "%s%d", i ? between : "", numbers[i]);
}

static void print_immediate(Text *out, Scalar scalar, int32_t bits) {
    if (scalar_is_float(scalar)) text_printf(out, "%.9g", immediate_value(scalar, bits));
    else text_printf(out, "%d", bits);
}

static void print_operand(Text *out, const Machine *machine, const TileOperand *operand, int rank) {
    text_printf(out, "%s ", scalar_name(operand->scalar));
    if (operand->memory == MEMORY_IMMEDIATE) {
        print_immediate(out, operand->scalar, operand->address);
        return;
    }
    bool is_known = operand->memory < machine->memories.count;
    text_printf(out, "%s+%d", is_known ? machine->memories.items[operand->memory].name : "?", operand->address);
    if (rank == 0) return;
    text_append(out, "[");
    print_numbers(out, operand->strides, rank, ",");
    text_append(out, "]");
}

static const char *pipe_name(const Machine *machine, int pipe) {
    return pipe >= 0 && pipe < machine->pipes.count ? machine->pipes.items[pipe] : "?";
}

Scalar field_scalar(const Command *command, const int32_t *field) {
    if (command->opcode == TILE_IMG2COL && field == &command->img2col.pad_value) return command->operands[0].scalar;
    if (command->opcode != TILE_STORE || field < &command->store.low) return SCALAR_INT32;
    return command->operands[2].scalar == SCALAR_FLOAT32 ? SCALAR_FLOAT32 : command->operands[1].scalar;
}

void command_print(Text *out, const Machine *machine, const Command *command) {
    const OpcodeInfo *info = opcode_info(command->opcode);
    text_append(out, info->name);
    if (command->opcode == TILE_BARRIER) return;
    text_append(out, " ");
    if (opcode_is_flag(command->opcode)) {
        const FlagFields *flag = &command->flag;
        text_printf(out, "%s>%s #%d", pipe_name(machine, flag->from), pipe_name(machine, flag->to), flag->id);
        return;
    }
    print_numbers(out, command->extents, command->rank, "x");
    if (command->rank > 0) text_append(out, " ");
    for (int i = 0; i < info->operand_count; i++) {
        if (command->operands[i].memory == MEMORY_ABSENT) continue;
        text_append(out, i == 0 ? "" : i == 1 ? " <- " : ", ");
        print_operand(out, machine, &command->operands[i], command->rank);
    }
    for (int i = 0; info->fields[i]; i++) {
        Scalar scalar = field_scalar(command, &command->fields[i]);
        if (command->fields[i] == 0 && !scalar_is_float(scalar)) continue;
        text_printf(out, " %s=", info->fields[i]);
        print_immediate(out, scalar, command->fields[i]);
    }
}

void print_words(Text *out, const Machine *machine, Bytes instruction) {
    size_t word_bytes = (size_t)machine->encoding->word_bytes;
    for (size_t start = 0; start < instruction.size; start += word_bytes) {
        if (start > 0) text_append(out, " ");
        for (size_t i = 0; i < word_bytes; i++)
            text_printf(out, "%02x",
                        instruction.data[start + (machine->encoding->is_big_endian ? i : word_bytes - 1 - i)]);
    }
}

static void list_tensors(Context *ctx, const char *role, const NpubTensors *tensors, Text *out) {
    vec_each(tensor, tensors)
        text_printf(out, "%s %s: %s %s at %" PRId64 "\n", role, tensor->name,
                    shape_text(ctx->arena, &tensor->type.shape), dtype_text(ctx->arena, tensor->type.dtype),
                    tensor->address);
}

static void list_host_segment(Context *ctx, const NpubSegment *segment, Text *out) {
    text_append(out, "\non the host\n");
    vec_each(entry, &segment->operators) text_printf(out, "  %s: %s\n", entry->name, entry->reason);
    list_tensors(ctx, "  reads", &segment->inputs, out);
    list_tensors(ctx, "  writes", &segment->outputs, out);
    text_append_bytes(out, segment->source.data, segment->source.size);
}

static void list_commands(const Npub *npub, const NpubSegment *segment, Text *out) {
    const Commands *commands = &segment->commands;
    text_append(out, "\non the NPU\n");
    for (int i = 0; i < commands->count; i++) {
        const Command *command = commands->items[i];
        const NpubLayer *layer = &npub->layers.items[command->layer];
        bool starts_layer = i == 0 || commands->items[i - 1]->layer != command->layer;
        if (starts_layer)
            text_printf(out, *layer->patterns ? "layer %s [%s]: %s\n" : "layer %s%s: %s\n", layer->name,
                        layer->patterns, layer->schedule);
        if (npub->machine->cores.count > 1 && (starts_layer || commands->items[i - 1]->core != command->core))
            text_printf(out, "core %d\n", command->core);
        text_printf(out, "%7d  %-6s ", i,
                    command->opcode == TILE_BARRIER ? "all"
                                                    : pipe_name(npub->machine, command_pipe(npub->machine, command)));
        command_print(out, npub->machine, command);
        if (npub->machine->encoding) {
            text_append(out, "  # ");
            print_words(out, npub->machine, segment->words.items[i]);
        }
        text_append(out, "\n");
    }
}

void tile_disassemble(Context *ctx, const TileProgram *program, Text *out) {
    const Npub *npub = &program->npub;
    const Machine *machine = npub->machine;
    text_printf(out, "npub %d for %s, in power mode %s\nmemories:", NPUB_VERSION, machine->name, npub->power->name);
    vec_each(memory, &machine->memories)
        text_printf(out, "%s %s %" PRId64, memory == machine->memories.items ? "" : ",", memory->name, memory->bytes);
    text_printf(out, "\nwork area: %" PRId64 " bytes; constants: %zu bytes after it\n", npub->work_bytes,
                npub->constants.size);
    list_tensors(ctx, "input", &npub->inputs, out);
    list_tensors(ctx, "output", &npub->outputs, out);
    if (npub->state_count > 0) text_printf(out, "state: the last %d of each\n", npub->state_count);
    vec_each(segment, &npub->segments) {
        if (segment->on_host) list_host_segment(ctx, segment, out);
        else list_commands(npub, segment, out);
    }
}
