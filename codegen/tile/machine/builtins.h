// The compile-time functions with which a target declares its encoding.
#pragma once

#include "sema/eval/builtins/builtin.h"

extern const Builtin tile_builtins[];

// Each gives a dict of its arguments, with one more entry that says where it was called. If `entry` is that one, this
// reads it and returns true.
bool declared_span(const DictEntry *entry, Span *span);
