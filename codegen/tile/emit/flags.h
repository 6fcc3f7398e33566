// Places the flags that keep concurrent pipes in step.
#pragma once

#include "codegen/tile/machine/machine.h"

// `commands` has no flags, and is right if run one command at a time. The result has the same effect when every pipe
// runs on its own, provided that barriers already order the cores. No wait in it is implied by those before it.
Commands place_flags(Arena *arena, const Machine *machine, const Commands *commands);
