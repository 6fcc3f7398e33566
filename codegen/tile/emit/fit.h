// Cuts a walk into walks that the chip's instructions hold.
#pragma once

#include "codegen/tile/machine/machine.h"

// Appends copies of the parts of `command` to `out`, or of the whole if it fits or cannot be helped. Returns whether
// the machine can encode them all.
bool append_fitted(Arena *arena, const Machine *machine, const Command *command, Commands *out);
