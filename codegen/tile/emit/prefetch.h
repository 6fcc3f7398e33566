// Moves a layer's first loads of constants to its front.
#pragma once

#include "codegen/tile/emit/emitter.h"

// The emitter's last two layers start at the commands `previous` and `first`. The constants start at `work_bytes`.
void prefetch_constants(Emitter *emitter, int previous, int first, int64_t work_bytes);
