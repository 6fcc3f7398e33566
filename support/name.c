#include "support/name.h"

#include <ctype.h>

#include "support/context.h"

typedef struct NameSlot {
    Name name;
    uint32_t hash, length;
} NameSlot;

static void grow(Context *ctx, NameTable *table) {
    size_t capacity = table->capacity ? 2 * table->capacity : 1024;
    NameSlot *slots = NEW_ARRAY(ctx->arena, NameSlot, capacity);
    for (size_t i = 0; i < table->capacity; i++) {
        if (!table->slots[i].name) continue;
        size_t index = table->slots[i].hash & (capacity - 1);
        while (slots[index].name) index = (index + 1) & (capacity - 1);
        slots[index] = table->slots[i];
    }
    table->slots = slots;
    table->capacity = capacity;
}

Name intern_range(Context *ctx, const char *text, size_t length) {
    NameTable *table = &ctx->names;
    if (4 * table->count >= 3 * table->capacity) grow(ctx, table);
    uint32_t hash = (uint32_t)hash_bytes(0, text, length);
    size_t mask = table->capacity - 1, index = hash & mask;
    for (; table->slots[index].name; index = (index + 1) & mask) {
        NameSlot slot = table->slots[index];
        if (slot.hash == hash && slot.length == length && memcmp(slot.name, text, length) == 0) return slot.name;
    }
    char *copy = memcpy(NEW_ARRAY(ctx->arena, char, length + 1), text, length);
    table->slots[index] = (NameSlot){copy, hash, (uint32_t)length};
    table->count++;
    return copy;
}

Name intern(Context *ctx, const char *text) {
    return intern_range(ctx, text, strlen(text));
}

enum { LONGEST_COMPARED = 63 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

// Insertions, deletions, changes and swaps of neighbours count one each. Case is free.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int rows[3][LONGEST_COMPARED + 1] = {0};
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            int changed = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            row[j] = MIN(changed, MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void near_name_consider(NearName *near, const char *candidate) {
    size_t length = strlen(near->word), candidate_length = strlen(candidate);
    if (length > LONGEST_COMPARED || candidate_length > LONGEST_COMPARED) return;
    int distance = edit_distance(near->word, (int)length, candidate, (int)candidate_length);
    bool plausible = 3 * (size_t)distance <= MAX(length, candidate_length) + 1;
    if (plausible && (!near->best || distance < near->distance)) {
        near->best = candidate;
        near->distance = distance;
    }
}
