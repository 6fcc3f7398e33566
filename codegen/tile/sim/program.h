// A loaded .npub, and the words in which its commands are shown.
#pragma once

#include "codegen/tile/machine/npub.h"
#include "codegen/tile/sim/simulator.h"

struct TileProgram {
    const char *path;
    Npub npub;
};

// Why the machine could not run a command whatever came before it, or NULL.
const char *command_fault(Arena *arena, const Npub *npub, const Command *command);

// One line, without its end. The command need not be legal.
void command_print(Text *out, const Machine *machine, const Command *command);
// The words of one of the chip's own instructions, in hexadecimal.
void print_words(Text *out, const Machine *machine, Bytes instruction);
// The type of the number whose bits one of a command's fields holds.
Scalar field_scalar(const Command *command, const int32_t *field);
// Reports a fault of command `index`, and shows the command. Returns false.
bool command_error(Context *ctx, const TileProgram *program, const Commands *commands, int index, const char *message);
// Adds to that error a note that shows another command.
void command_note(Context *ctx, const TileProgram *program, const Commands *commands, int index);
// Reports that command `index` stalls for ever. Returns false.
bool deadlock_error(Context *ctx, const TileProgram *program, const Commands *commands, int index);
