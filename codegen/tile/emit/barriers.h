// Places the barriers that keep cores in step.
#pragma once

#include "codegen/tile/emit/emitter.h"

// `commands` has no flags or barriers. Within a layer, no core touches a byte that another writes. The result has a
// barrier before each layer that needs one, and before no other. No command writes from `work_bytes` on.
Commands place_barriers(Arena *arena, const Machine *machine, const Commands *commands, int64_t work_bytes);
