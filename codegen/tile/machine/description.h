// The machine that a target file describes.
#pragma once

#include "codegen/tile/machine/machine.h"
#include "sema/rewrite/target.h"

// Reports and returns NULL if the description is wrong.
Machine *target_machine(const Target *target);
