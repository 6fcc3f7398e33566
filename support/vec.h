// Growable arrays in an arena. A zeroed one is empty. Growing moves the items.
#pragma once

#include "support/arena.h"
#include "support/base.h"

#define VEC(T)                                                                                                         \
    struct {                                                                                                           \
        T *items;                                                                                                      \
        int count, capacity;                                                                                           \
    }

// Appends an item. `vec` is a pointer, and is evaluated more than once.
#define vec_push(arena, vec, ...)                                                                                      \
    do {                                                                                                               \
        __typeof__(*(vec)->items) pushed_item = (__VA_ARGS__);                                                         \
        if ((vec)->count == (vec)->capacity)                                                                           \
            (vec)->items = vec_grow((arena), (vec)->items, &(vec)->capacity, sizeof pushed_item);                      \
        (vec)->items[(vec)->count++] = pushed_item;                                                                    \
    } while (0)

#define vec_last(vec) ((vec)->items[(vec)->count - 1])
#define vec_pop(vec) ((vec)->items[--(vec)->count])

// Loops with `item` pointing at each element of anything that has `items` and `count`.
#define vec_each(item, vec)                                                                                            \
    for (__typeof__(*(vec)->items) *item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

static inline void *vec_grow(Arena *arena, const void *items, int *capacity, size_t item_size) {
    size_t used = (size_t)*capacity, wanted = used ? 2 * used : 4;
    // More items than an int can count is a request that no arena meets.
    void *grown = arena_alloc(arena, wanted > INT32_MAX ? SIZE_MAX : wanted, item_size);
    *capacity = (int)wanted;
    return items ? memcpy(grown, items, used * item_size) : grown;
}
