// Settings that Arm's compiler, or a driver, takes care to avoid. The simulator runs them, as the meaning of the
// registers is plain and others' streams may have them. But the hardware may not, so no stream of ours may have one.
#pragma once

#include "codegen/ethosu/sim/simulator.h"

// Reports the first such setting in any stream of the program, and returns false.
bool ethosu_check_avoided_settings(Context *ctx, const EthosuProgram *program);
