// A modelled timeline in the Trace Event format, which Perfetto opens.
#pragma once

#include "codegen/compiled.h"

// Each engine is a thread. `layers` names the activities, and is NULL for a file that was compiled elsewhere.
const char *trace_json(Context *ctx, const Statistics *statistics, const Layer *layers);
