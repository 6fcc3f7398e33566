// The default check of a compiled model finds a stream that is wrong only far out in an input's range.
#include "driver/check/check.h"
#include "tests/unit/unit.h"

// A quantised value that reaches 127 is limited to some number.
static const char MODEL[] = "@R.function\n"
                            "def main(x: R.Tensor((1, 256), \"%s\")):\n"
                            "    q = R.astype(%s, R.Quant(\"int8\", 0.5, 0))\n"
                            "    limited = R.clip(R.add(q, q, out_dtype=R.Quant(\"int8\", 1.0, 0)), -200, %d)\n"
                            "    return %s\n";

typedef struct CheckCase {
    const char *dtype, *prepared, *result;
} CheckCase;

static NpusModel *compile_with_limit(Session *session, const CheckCase *model, int limit) {
    const char *text = format(session->ctx->arena, MODEL, model->dtype, model->prepared, limit, model->result);
    const char *path = format(session->ctx->arena, "limit_%d.npus", limit);
    return model_compile(model_from_bytes(session, path, (Bytes){.data = (const uint8_t *)text, .size = strlen(text)}));
}

// Gives one model's stream the source of another, as a fault in the compiler would.
static bool check_crossed(Context *ctx, void *model) {
    Options options;
    options_init(ctx->arena, &options);
    options.target = "ethos-u55-128";
    Session session;
    session_start(&session, ctx, &options);
    NpusModel *wrong = compile_with_limit(&session, model, 100), *right = compile_with_limit(&session, model, 200);
    assert_non_null(wrong);
    assert_non_null(right);
    wrong->compilation->source = right->compilation->source;
    return check_compiled_model(wrong, &(Text){.arena = ctx->arena});
}

static void finds_a_difference_near_the_end_of_the_range(void **state) {
    (void)state;
    static const CheckCase CASES[] = {
        {.dtype = "float32", .prepared = "x", .result = "limited"},
        {.dtype = "float32", .prepared = "x / 1000 - 5000", .result = "limited"},
        {.dtype = "float32", .prepared = "R.nn.relu(R.reshape(x, (16, 16)))", .result = "limited"},
        {.dtype = "float32", .prepared = "x", .result = "R.astype(limited, \"float32\") * 3"},
        {.dtype = "int32", .prepared = "R.astype(x, \"float32\") / 100000", .result = "limited"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Context *ctx = context_create();
        assert_false(context_guard(ctx, check_crossed, (void *)&CASES[i]));
        assert_non_null(strstr(vec_last(&ctx->diagnostics)->message, "differs from its source"));
        context_destroy(ctx);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(finds_a_difference_near_the_end_of_the_range)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
