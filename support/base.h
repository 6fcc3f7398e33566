// Integer arithmetic and macros that every part needs.
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF_LIKE(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

// States an invariant of our own code, never a condition on the user's input. The builds that the tests use stop
// the program where one is false. Other builds do not evaluate it, so it must have no effects.
#ifdef NPUS_CHECKED
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)sizeof(!(condition)))
#endif

// Compiles a hot loop twice, for AVX2 and for any processor. The loader picks one.
#if !defined(__x86_64__) || !defined(__gnu_linux__) || defined(NPUS_PORTABLE)
#define VECTORISED
#elif __GNUC__ >= 12 // which can also ask for the bit instructions that came with AVX2
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#endif

// Bytes that something else owns.
typedef struct Bytes {
    const uint8_t *data;
    size_t size;
} Bytes;

static inline bool str_equal(const char *a, const char *b) {
    return *a == *b && strcmp(a, b) == 0; // most names differ at once, which saves the call
}

static inline bool str_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool str_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && str_equal(text + length - tail, suffix);
}

// Division and remainder as Python has them.
static inline int64_t floor_div(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t floor_mod(int64_t a, int64_t b) {
    int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// For a >= 0 and b > 0.
static inline int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_div(a, multiple) * multiple;
}

static inline int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : MIN(value, high);
}

// The number of bits that `value` needs: 0 for 0.
static inline int bit_length(uint64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}
