// When each chunk has its room in SRAM. This counts bytes, and leaves addresses to the packer.
#pragma once

#include "codegen/ethosu/schedule/plan.h"

typedef struct PrefetchPlan PrefetchPlan;

// Adds the chunks to what `plan->blocks` use. One that is wanted again is kept instead of loaded, if there is room.
PrefetchPlan *prefetch_plan_create(Plan *plan);
// Fills in a block for each chunk, and returns the cycles that are then expected. Each begins as early as it must for
// no kernel to wait, but at most `horizon` launches before its use, and only while all that is in use is within `room`.
double prefetch_plan_blocks(const PrefetchPlan *prefetch, int64_t room, int horizon, Allocation *blocks);
