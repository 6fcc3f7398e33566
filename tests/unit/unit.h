// What every unit test includes. A test declared with `UNIT_TEST` finds a fresh context in `*state`.
#pragma once

// cmocka needs these first.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/context.h"

static inline int create_context(void **state) {
    *state = context_create();
    return *state ? 0 : -1;
}

static inline int destroy_context(void **state) {
    context_destroy(*state);
    return 0;
}

#define UNIT_TEST(function) cmocka_unit_test_setup_teardown(function, create_context, destroy_context)

// Asserts that the newest diagnostic's headline contains `words`.
static inline void assert_reported(const Context *ctx, const char *words) {
    assert_true(ctx->diagnostics.count > 0);
    const char *message = vec_last(&ctx->diagnostics)->message;
    if (!strstr(message, words)) fail_msg("\"%s\" is not in \"%s\"", words, message);
}
