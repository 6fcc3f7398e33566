// The machine that a target file describes.
#pragma once

#include "codegen/tile/machine.h"
#include "rewrite/target.h"

// Reports and returns NULL if the description is wrong.
Machine *target_machine(const Target *target);
