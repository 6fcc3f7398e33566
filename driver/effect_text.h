// The effect of a user's rule in words and as JSON, for the summary, the report and the statistics.
#pragma once

#include "codegen/compiled.h"
#include "support/json.h"

// Gives a number with commas between its thousands.
const char *grouped(Arena *arena, int64_t number);
// Gives the rest of a sentence that starts with the rule's name.
const char *effect_text(Arena *arena, const Statistics *statistics, const RuleEffect *effect);
json_t *effects_json(const Statistics *statistics);
