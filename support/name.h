// Interned strings: within a context, equal names are the same pointer.
#pragma once

#include "support/arena.h"
#include "support/base.h"

typedef const char *Name;

typedef struct NameTable {
    struct NameSlot *slots;
    size_t count, capacity;
} NameTable;

Name intern(Context *ctx, const char *text);
Name intern_range(Context *ctx, const char *text, size_t length);

// Finds the candidate that a mistyped word most likely meant. Start with `{.word = word}`.
typedef struct NearName {
    const char *word;
    const char *best; // NULL while nothing is near
    int distance;
} NearName;

void near_name_consider(NearName *near, const char *candidate);
