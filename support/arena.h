// Region allocation. Every arena belongs to a context, which frees whatever is left of them, so no
// error path has anything to release. Allocation never returns NULL: see `context_guard`.
#pragma once

#include <stddef.h>

typedef struct Arena Arena;
typedef struct Context Context;

// A point to which an arena can be rewound.
typedef struct ArenaMark {
    struct ArenaChunk *newest;
    char *next, *end;
    size_t held; // in the chunks that allocations share
} ArenaMark;

// Makes an arena for data that should go before the context does.
Arena *arena_create(Context *ctx);
void arena_destroy(Arena *arena);

// Returns `count` zeroed elements, aligned for any type of that size.
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *data, size_t count, size_t size) __attribute__((returns_nonnull));

ArenaMark arena_mark(const Arena *arena);
// Frees all that was allocated since `mark`.
void arena_rewind(Arena *arena, ArenaMark mark);

#define NEW(arena, T) ((T *)arena_alloc((arena), 1, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_alloc((arena), (size_t)(count), sizeof(T)))
#define COPY_ARRAY(arena, T, data, count) ((T *)arena_copy((arena), (data), (size_t)(count), sizeof(T)))
