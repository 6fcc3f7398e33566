// What the Ethos-U back end adds to the language. Each table ends with a zeroed entry.
#pragma once

#include "sema/vocabulary.h"

extern const Op ethosu_ops[];
extern const Builtin ethosu_builtins[];
