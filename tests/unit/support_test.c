// The data structures that everything else is made of: arenas, arrays, maps, names, text and places in sources.
#include <stdalign.h>

#include "support/random.h"
#include "tests/unit/unit.h"

static void allocations_are_zeroed_aligned_and_apart(void **state) {
    enum { COUNT = 400 };
    Arena *arena = arena_create(*state);
    Random random = {1};
    uint8_t *blocks[COUNT];
    size_t sizes[COUNT];
    for (int i = 0; i < COUNT; i++) {
        // Some are so large that they get a chunk of their own.
        sizes[i] = (size_t)random_int(&random, 1, i % 50 ? 300 : 100000);
        blocks[i] = arena_alloc(arena, 1, sizes[i]);
        assert_int_equal((uintptr_t)blocks[i] % (sizes[i] % alignof(max_align_t) ? 8 : alignof(max_align_t)), 0);
        for (size_t j = 0; j < sizes[i]; j++) assert_int_equal(blocks[i][j], 0);
        memset(blocks[i], i % 255 + 1, sizes[i]);
    }
    for (int i = 0; i < COUNT; i++)
        for (size_t j = 0; j < sizes[i]; j++) assert_int_equal(blocks[i][j], i % 255 + 1);
}

static void rewinding_keeps_what_came_before_and_clears_what_is_reused(void **state) {
    Arena *arena = arena_create(*state);
    const char *kept = format(arena, "kept");
    ArenaMark mark = arena_mark(arena);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 1000; i++) {
            int *numbers = NEW_ARRAY(arena, int, 50);
            assert_int_equal(numbers[0] | numbers[49], 0);
            numbers[0] = numbers[49] = -1;
        }
        arena_rewind(arena, mark);
    }
    assert_string_equal(kept, "kept");
}

static bool allocate_too_much(Context *ctx, void *data) {
    (void)data;
    *(char *)arena_alloc(ctx->arena, SIZE_MAX / 4 + 2, 4) = 0;
    return true;
}

static void a_size_that_overflows_fails_the_guard(void **state) {
    Context *ctx = *state;
    assert_false(context_guard(ctx, allocate_too_much, NULL));
    assert_true(ctx->out_of_memory);
}

static void an_array_can_push_its_own_item_as_it_grows(void **state) {
    Context *ctx = *state;
    VEC(int) numbers = {0};
    vec_each(number, &numbers) fail_msg("an empty array has the item %d", *number);
    vec_push(ctx->arena, &numbers, 0);
    for (int i = 1; i < 1000; i++) vec_push(ctx->arena, &numbers, vec_last(&numbers) + 1);
    int expected = 0;
    vec_each(number, &numbers) assert_int_equal(*number, expected++);
    assert_int_equal(vec_pop(&numbers), 999);
    assert_int_equal(numbers.count, 999);
}

static void a_map_agrees_with_an_array(void **state) {
    enum { KEYS = 3000 };
    Context *ctx = *state;
    const char *keys = NEW_ARRAY(ctx->arena, char, KEYS);
    const void **expected = NEW_ARRAY(ctx->arena, const void *, KEYS);
    Map map = {0};
    Random random = {2};
    for (int step = 0; step < 20000; step++) {
        int64_t key = random_int(&random, 0, KEYS - 1);
        assert_ptr_equal(map_get(&map, keys + key), expected[key]);
        expected[key] = step % 7 ? keys + step % KEYS : NULL;
        map_put(ctx->arena, &map, keys + key, expected[key]);
    }
    for (int key = 0; key < KEYS; key++) assert_ptr_equal(map_get(&map, keys + key), expected[key]);
}

static void a_hash_depends_on_each_byte_and_on_the_length(void **state) {
    (void)state;
    uint8_t bytes[19] = {0};
    uint64_t plain = hash_bytes(0, bytes, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = 1;
        assert_int_not_equal(hash_bytes(0, bytes, sizeof bytes), plain);
        bytes[i] = 0;
    }
    assert_int_not_equal(hash_bytes(0, bytes, sizeof bytes - 1), plain);
}

static void equal_names_stay_one_pointer_as_the_table_grows(void **state) {
    enum { COUNT = 5000 };
    Context *ctx = *state;
    Name *names = NEW_ARRAY(ctx->arena, Name, COUNT);
    for (int i = 0; i < COUNT; i++) names[i] = intern(ctx, format(ctx->arena, "name%d", i));
    for (int i = 0; i < COUNT; i++) {
        const char *text = format(ctx->arena, "name%d", i);
        assert_ptr_equal(intern(ctx, text), names[i]);
        assert_string_equal(names[i], text);
    }
    assert_ptr_equal(intern_range(ctx, "name123", 5), names[1]);
}

static const char *nearest(const char *word) {
    static const char *const candidates[] = {"conv2d", "concat", "softmax", "relu"};
    NearName near = {.word = word};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) near_name_consider(&near, candidates[i]);
    return near.best;
}

static void a_typing_mistake_finds_its_word(void **state) {
    (void)state;
    assert_string_equal(nearest("cnov2d"), "conv2d");
    assert_string_equal(nearest("sofmax"), "softmax");
    assert_string_equal(nearest("ReLU"), "relu");
    assert_null(nearest("matmul"));
}

static void text_grows_and_always_ends_with_a_nul(void **state) {
    Context *ctx = *state;
    Text text = {.arena = ctx->arena};
    assert_string_equal(text_string(&text), "");
    for (size_t i = 1; i <= 600; i++) {
        if (i % 2) text_printf(&text, "%03zu", i);
        else text_repeat(&text, '-', 3);
        assert_int_equal(strlen(text_string(&text)), 3 * i);
    }
    assert_true(str_ends_with(text_string(&text), "597---599---"));
    assert_int_equal(strlen(format(ctx->arena, "%5000s", "")), 5000);
}

static void quoted_text_is_a_python_literal(void **state) {
    Context *ctx = *state;
    Text text = {.arena = ctx->arena};
    text_append_quoted(&text, "a\"b\\c\n\té");
    assert_string_equal(text_string(&text), "\"a\\\"b\\\\c\\n\\x09é\"");
}

static Source *add_text(Context *ctx, const char *path, const char *text) {
    return source_add(ctx, path, (Bytes){.data = (const uint8_t *)text, .size = strlen(text)});
}

static void a_position_finds_its_file_line_and_column(void **state) {
    Context *ctx = *state;
    Source *first = add_text(ctx, "first.npus", "a = 1\n"), *second = add_text(ctx, "second.npus", "x\r\né = y\n");
    uint32_t y = second->base + (uint32_t)(strchr(second->text, 'y') - second->text);
    Span span = {.start = y, .end = y + 1};
    assert_ptr_equal(span_source(ctx, span), second);
    assert_ptr_equal(span_source(ctx, (Span){.start = first->base, .end = first->base + 1}), first);
    assert_null(span_source(ctx, NO_SPAN));
    assert_string_equal(span_place(ctx, span), "second.npus:2");
    assert_string_equal(span_text(ctx, span), "y");
    assert_int_equal(locate(ctx, y).column, 5);
}

static void diagnostics_can_be_taken_back(void **state) {
    Context *ctx = *state;
    error_at(ctx, NO_SPAN, "kept");
    int mark = diagnostics_mark(ctx);
    warning_at(ctx, NO_SPAN, "a warning");
    assert_false(errors_since(ctx, mark));
    error_at(ctx, NO_SPAN, "the first");
    error_at(ctx, NO_SPAN, "the second");
    assert_string_equal(diagnostics_retract(ctx, mark)->message, "the first");
    assert_reported(ctx, "kept");
}

static void division_rounds_as_in_python(void **state) {
    (void)state;
    for (int64_t a = -9; a <= 9; a++)
        for (int64_t b = -4; b <= 4; b++) {
            if (b == 0) continue;
            int64_t rest = floor_mod(a, b);
            assert_true(floor_div(a, b) * b + rest == a);
            assert_true(b > 0 ? rest >= 0 && rest < b : rest <= 0 && rest > b);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        UNIT_TEST(allocations_are_zeroed_aligned_and_apart),
        UNIT_TEST(rewinding_keeps_what_came_before_and_clears_what_is_reused),
        UNIT_TEST(a_size_that_overflows_fails_the_guard),
        UNIT_TEST(an_array_can_push_its_own_item_as_it_grows),
        UNIT_TEST(a_map_agrees_with_an_array),
        UNIT_TEST(a_hash_depends_on_each_byte_and_on_the_length),
        UNIT_TEST(equal_names_stay_one_pointer_as_the_table_grows),
        UNIT_TEST(a_typing_mistake_finds_its_word),
        UNIT_TEST(text_grows_and_always_ends_with_a_nul),
        UNIT_TEST(quoted_text_is_a_python_literal),
        UNIT_TEST(a_position_finds_its_file_line_and_column),
        UNIT_TEST(diagnostics_can_be_taken_back),
        UNIT_TEST(division_rounds_as_in_python),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
