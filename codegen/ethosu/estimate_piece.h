// The Ethos-U's answer to `Backend.estimate`.
#pragma once

#include "codegen/backend.h"

bool ethosu_estimate_piece(Context *ctx, const CompileJob *job, Cost *cost, CpuOperators *on_cpu);
