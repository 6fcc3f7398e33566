#include "support/map.h"

typedef struct MapEntry {
    const void *key;
    void *value;
} MapEntry;

uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
    return hash ^ (hash >> 32);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    const uint8_t *bytes = data;
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = hash_mix(hash, word);
    }
    for (word = size; size > 0; size--) word = word << 8 | *bytes++;
    return hash_mix(hash, word);
}

// The entry of `key`, or the empty one where it belongs.
static MapEntry *probe(const Map *map, const void *key) {
    size_t mask = map->capacity - 1, index = hash_mix(0, (uintptr_t)key) & mask;
    while (map->entries[index].key && map->entries[index].key != key) index = (index + 1) & mask;
    return &map->entries[index];
}

static void grow(Arena *arena, Map *map) {
    Map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 4};
    grown.entries = NEW_ARRAY(arena, MapEntry, grown.capacity);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key) *probe(&grown, map->entries[i].key) = map->entries[i];
    *map = grown;
}

void *map_get(const Map *map, const void *key) {
    return map->count ? probe(map, key)->value : NULL;
}

void map_put(Arena *arena, Map *map, const void *key, const void *value) {
    if (4 * map->count >= 3 * map->capacity) grow(arena, map);
    MapEntry *entry = probe(map, key);
    map->count += !entry->key;
    *entry = (MapEntry){key, (void *)value};
}
