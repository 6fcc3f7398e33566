// The check that every compiled model gets: its file in the simulator, beside its source in the interpreter.
#pragma once

#include "driver/model.h"

// Reports a stream that breaks a rule of the hardware or computes something else than the source. Otherwise it says in
// `summary` what was and was not checked.
bool check_compiled_model(NpusModel *compiled, Text *summary);
