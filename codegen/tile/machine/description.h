// The machine that a target file describes.
#pragma once

#include "codegen/tile/machine/machine.h"
#include "sema/rewrite/target.h"

// Reports and returns NULL if the description is wrong.
Machine *target_machine(const Target *target);
// Reports, at its line of the target's ENCODING, why a command of that layer has no instruction.
bool check_encodable(const Target *target, const Machine *machine, const Command *command, const char *layer);
