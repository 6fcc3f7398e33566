// A hash map from addresses (of nodes, names and the like) to pointers. A zeroed one is empty.
// It cannot be iterated: an order that depends on addresses would make the output differ between runs.
#pragma once

#include "support/arena.h"
#include "support/base.h"

typedef struct Map {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

// NULL when `key` has no value.
void *map_get(const Map *map, const void *key);
void map_put(Arena *arena, Map *map, const void *key, const void *value);

uint64_t hash_mix(uint64_t hash, uint64_t word);
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);

// A hash as a key, for a map whose users check what they find.
static inline const void *hash_key(uint64_t hash) {
    return (const void *)(uintptr_t)(hash | 1); // NOLINT(performance-no-int-to-ptr)
}
