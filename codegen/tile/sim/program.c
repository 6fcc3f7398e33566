// Loads a .npub for the simulator, checks each command on its own, and words the errors that show a command.
#include "codegen/tile/sim/program.h"

#include "codegen/tile/machine/image.h"

bool tile_is_compiled(Bytes file) {
    return npub_has_magic(file) || image_has_magic(file);
}

TileProgram *tile_program_load(Context *ctx, const char *path, Bytes file) {
    TileProgram *program = NEW(ctx->arena, TileProgram);
    program->path = path;
    if (!(image_has_magic(file) ? image_read : npub_read)(ctx, path, file, &program->npub)) return NULL;
    vec_each(segment, &program->npub.segments) {
        for (int i = 0; i < segment->commands.count; i++) {
            const char *fault = command_fault(ctx->arena, &program->npub, segment->commands.items[i]);
            if (!fault) continue;
            command_error(ctx, program, &segment->commands, i, fault);
            return NULL;
        }
    }
    return program;
}

static Tensors types_without_state(Context *ctx, const Npub *npub, const NpubTensors *tensors) {
    Tensors types = {0};
    for (int i = 0; i < tensors->count - npub->state_count; i++) vec_push(ctx->arena, &types, &tensors->items[i].type);
    return types;
}

Tensors tile_program_inputs(Context *ctx, const TileProgram *program) {
    return types_without_state(ctx, &program->npub, &program->npub.inputs);
}

bool tile_program_set_power(Context *ctx, TileProgram *program, const char *power) {
    const PowerMode *mode = machine_power_mode(ctx, program->npub.machine, power);
    if (mode) program->npub.power = mode;
    return mode != NULL;
}

void command_note(Context *ctx, const TileProgram *program, const Commands *commands, int index) {
    const Command *command = commands->items[index];
    Text line = {.arena = ctx->arena};
    command_print(&line, program->npub.machine, command);
    const char *core = program->npub.machine->cores.count > 1 ? format(ctx->arena, " on core %d", command->core) : "";
    add_note(ctx, "command %d, in layer `%s`%s, is: %s", index, program->npub.layers.items[command->layer].name, core,
             text_string(&line));
}

bool command_error(Context *ctx, const TileProgram *program, const Commands *commands, int index, const char *message) {
    error_in(ctx, program->path, "%s", message);
    command_note(ctx, program, commands, index);
    return false;
}

bool deadlock_error(Context *ctx, const TileProgram *program, const Commands *commands, int index) {
    if (commands->items[index]->opcode == TILE_BARRIER)
        return command_error(ctx, program, commands, index, "deadlock: a core waits at a barrier that another lacks");
    return command_error(ctx, program, commands, index,
                         commands->items[index]->opcode == TILE_WAIT
                             ? "deadlock: a pipe waits for a flag that is never set"
                             : "deadlock: a pipe sets a flag that no wait ever lowers");
}
