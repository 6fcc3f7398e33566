// The effect of a user's rule, or of a piece of advice, in words and as JSON, for the summary, the report and the
// statistics.
#pragma once

#include "codegen/compiled.h"
#include "support/json.h"

// Gives a number with commas between its thousands.
const char *grouped(Arena *arena, int64_t number);
// Gives the rest of a sentence that starts with the rule's name.
const char *effect_text(Arena *arena, const Statistics *statistics, const RuleEffect *effect);
// Gives what following the advice comes to, beside the figures as they are.
const char *advice_text(Arena *arena, const Statistics *statistics, const Advice *advice);
// Whether the CPU is left with more than conversions and reshapes. It is in summary.c.
bool cpu_does_real_work(const Statistics *statistics);
json_t *effects_json(const Statistics *statistics);
