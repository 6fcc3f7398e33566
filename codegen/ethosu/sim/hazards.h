// The NPU overlaps its operations and tracks no addresses. A stream that lets two of them race still gives the right
// values when it is run one operation at a time, so the races are looked for here, from the addresses alone.
#pragma once

#include "codegen/ethosu/sim/memory.h"

// Reports the first operation of a call that is illegal, leaves its regions, or may meet another in memory.
bool check_hazards(Context *ctx, const Memory *memory, const DecodedCall *call);
