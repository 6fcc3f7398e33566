// A part of memory planning: lays out very many blocks that are all in use together.
#pragma once

#include "codegen/memory.h"

// Gives each of the `blocks` an offset within one larger block, which it returns. The extents of that say which of its
// bytes are in use when. The time taken grows as count * log(count), however many blocks are in use at once.
Allocation allocation_of_many(Arena *arena, Allocation *const *blocks, int count, int64_t alignment);
