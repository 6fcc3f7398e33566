#include "support/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support/context.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

// Under AddressSanitizer each allocation is a block of its own, or it would see no overrun.
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { OWN_CHUNK_BYTES = 1 };
#else
enum { OWN_CHUNK_BYTES = 32 << 10 };
#endif
enum {
    FIRST_CHUNK_BYTES = 2 << 10,
    USUAL_CHUNK_BYTES = 1 << 20,
    LARGEST_CHUNK_BYTES = 32 << 20,
    HUGE_PAGE_BYTES = 2 << 20
};

typedef struct ArenaChunk {
    struct ArenaChunk *older;
    alignas(max_align_t) char bytes[];
} ArenaChunk;

struct Arena {
    Context *ctx;
    Arena *sibling, **link; // in the context's list
    ArenaMark top;
    size_t chunk_bytes; // grows, so that small arenas stay small
};

static void *checked(Context *ctx, void *block) {
    if (!block) context_out_of_memory(ctx);
    return block;
}

Arena *arena_create(Context *ctx) {
    Arena *arena = checked(ctx, malloc(sizeof *arena));
    *arena = (Arena){.ctx = ctx, .sibling = ctx->arenas, .link = &ctx->arenas, .chunk_bytes = FIRST_CHUNK_BYTES};
    if (arena->sibling) arena->sibling->link = &arena->sibling;
    ctx->arenas = arena;
    return arena;
}

void arena_destroy(Arena *arena) {
    arena_rewind(arena, (ArenaMark){0});
    *arena->link = arena->sibling;
    if (arena->sibling) arena->sibling->link = arena->link;
    free(arena);
}

// A large graph and its hash tables are read all over, which costs far less on huge pages.
static void prefer_huge_pages(char *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t skipped = -(uintptr_t)start % HUGE_PAGE_BYTES;
    if (bytes >= skipped + HUGE_PAGE_BYTES)
        madvise(start + skipped, (bytes - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#else
    (void)start, (void)bytes;
#endif
}

static char *adopt(Arena *arena, ArenaChunk *chunk, size_t bytes) {
    prefer_huge_pages(checked(arena->ctx, chunk), sizeof(ArenaChunk) + bytes);
    chunk->older = arena->top.newest;
    arena->top.newest = chunk;
    return chunk->bytes;
}

static void start_chunk(Arena *arena, size_t least) {
    // Only an arena that holds much gets whole huge pages, so that little of it lies idle.
    size_t bytes = MAX(arena->chunk_bytes, least);
    ArenaChunk *chunk;
    if (arena->top.held + bytes <= 2 * (size_t)HUGE_PAGE_BYTES) {
        chunk = malloc(sizeof(ArenaChunk) + bytes);
    } else {
        size_t pages = MAX(MIN(arena->top.held / 4, (size_t)LARGEST_CHUNK_BYTES) / HUGE_PAGE_BYTES, 1);
        chunk = aligned_alloc(HUGE_PAGE_BYTES, pages * HUGE_PAGE_BYTES);
        bytes = pages * HUGE_PAGE_BYTES - sizeof(ArenaChunk);
    }
    arena->top.held += bytes;
    arena->top.next = adopt(arena, chunk, bytes);
    arena->top.end = arena->top.next + bytes;
    arena->chunk_bytes = MIN(2 * bytes, (size_t)USUAL_CHUNK_BYTES);
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) context_out_of_memory(arena->ctx);
    if ((ptrdiff_t)bytes >= OWN_CHUNK_BYTES) return adopt(arena, calloc(1, sizeof(ArenaChunk) + bytes), bytes);

    size_t alignment = size % alignof(max_align_t) == 0 ? alignof(max_align_t) : sizeof(uint64_t);
    size_t padding = -(uintptr_t)arena->top.next & (alignment - 1);
    if (padding + bytes >= (size_t)(arena->top.end - arena->top.next)) {
        start_chunk(arena, bytes);
        padding = 0;
    }
    char *start = arena->top.next + padding;
    arena->top.next = start + bytes;
    return memset(start, 0, bytes);
}

void *arena_copy(Arena *arena, const void *data, size_t count, size_t size) {
    void *copy = arena_alloc(arena, count, size);
    return count ? memcpy(copy, data, count * size) : copy;
}

ArenaMark arena_mark(const Arena *arena) {
    return arena->top;
}

void arena_rewind(Arena *arena, ArenaMark mark) {
    while (arena->top.newest != mark.newest) {
        ArenaChunk *chunk = arena->top.newest;
        arena->top.newest = chunk->older;
        free(chunk);
    }
    arena->top = mark;
}
