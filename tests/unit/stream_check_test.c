// The default check of a compiled model finds a stream that is wrong only far out in an input's range.
#include <stdio.h>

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

// Two models, and the target that they are compiled for.
typedef struct CrossedModels {
    const char *target, *compiled, *source;
} CrossedModels;

static NpusModel *compile_text(Session *session, const char *path, const char *text) {
    NpusModel *model = model_from_bytes(session, path, (Bytes){.data = (const uint8_t *)text, .size = strlen(text)});
    assert_non_null(model);
    NpusModel *compiled = model_compile(model);
    assert_non_null(compiled);
    return compiled;
}

// Gives one model's stream the source of another, as a fault in the compiler would.
static bool check_crossed(Context *ctx, void *data) {
    const CrossedModels *models = data;
    Options options;
    options_init(ctx->arena, &options);
    options.target = models->target;
    Session session;
    session_start(&session, ctx, &options);
    NpusModel *compiled = compile_text(&session, "compiled.npus", models->compiled);
    compiled->compilation->source = compile_text(&session, "source.npus", models->source)->compilation->source;
    return check_compiled_model(compiled, &(Text){.arena = ctx->arena});
}

static bool passes(CrossedModels models) {
    Context *ctx = context_create();
    bool has_passed = context_guard(ctx, check_crossed, &models);
    if (!has_passed) assert_non_null(strstr(vec_last(&ctx->diagnostics)->message, "differs from its source"));
    context_destroy(ctx);
    return has_passed;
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
        char low[512], high[512];
        snprintf(low, sizeof low, MODEL, CASES[i].dtype, CASES[i].prepared, 100, CASES[i].result);
        snprintf(high, sizeof high, MODEL, CASES[i].dtype, CASES[i].prepared, 200, CASES[i].result);
        assert_false(passes((CrossedModels){.target = "ethos-u55-128", .compiled = low, .source = high}));
    }
}

#define CANCELLING(sum)                                                                                                \
    "@R.function\n"                                                                                                    \
    "def main(x: R.Tensor((256,), \"float32\"), y: R.Tensor((256,), \"float32\")):\n"                                  \
    "    large = x * 65536\n"                                                                                          \
    "    return " sum "\n"

static void allows_for_rounding_that_the_model_magnifies(void **state) {
    (void)state;
    CrossedModels models = {.target = "example-npu", .source = CANCELLING("(large + y) - large")};
    models.compiled = CANCELLING("y + (large - large)");
    assert_true(passes(models));
    models.compiled = CANCELLING("(large - y) - large");
    assert_false(passes(models));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(finds_a_difference_near_the_end_of_the_range),
                                       cmocka_unit_test(allows_for_rounding_that_the_model_magnifies)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
