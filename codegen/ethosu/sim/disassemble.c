// Lists a compiled file. Each command has a line, and after each kernel and DMA a comment sums up its registers.
#include <inttypes.h>

#include "codegen/ethosu/sim/decoder.h"

// Commands

// These are signed or not as a feature map is. No 8-bit or signed one has a value that this shows wrongly.
static bool may_be_negative(EthosuCommand id) {
    return id == ETHOSU_IFM_ZERO_POINT || id == ETHOSU_IFM2_ZERO_POINT || id == ETHOSU_OFM_ZERO_POINT ||
           id == ETHOSU_ACTIVATION_MIN || id == ETHOSU_ACTIVATION_MAX || id == ETHOSU_IFM2_SCALAR;
}

static void print_value(Text *out, const Decoder *decoder, const DecodedCommand *command) {
    switch (command->info->format) {
    case ETHOSU_FORMAT_NUMBER:
        if (may_be_negative(command->id)) text_printf(out, "%d", (int16_t)command->parameter);
        else if (command->id == ETHOSU_OP_SCALAR) text_printf(out, "%d", (int32_t)command->payload);
        else text_printf(out, "%u", command_words(command) == 2 ? command->payload : command->parameter);
        break;
    case ETHOSU_FORMAT_ADDRESS: text_printf(out, "0x%" PRIx64, command_address(command)); break;
    case ETHOSU_FORMAT_STRIDE: text_printf(out, "%" PRId64, command_address(command)); break;
    default: decoder->print_fields(out, command); break;
    }
}

static void print_command(Text *out, const Decoder *decoder, const DecodedCommand *command) {
    const EthosuCommandInfo *info = command->info;
    if (info->format == ETHOSU_FORMAT_OPERATION && !info->parameter_limit) {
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
