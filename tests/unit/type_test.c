// Types and values: what fits where, what two types have in common, and how dimensions are bound.
#include <math.h>

#include "sema/ir/value.h"
#include "support/random.h"
#include "tests/unit/unit.h"

static Dim variable(Context *ctx, const char *name) {
    return dim_var(ctx, intern(ctx, name));
}

static const Type *matrix(Context *ctx, Dim rows, Dim columns) {
    return type_tensor(ctx, PLAIN(SCALAR_FLOAT32), 2, (Dim[]){rows, columns});
}

// Draws from so few parts that two types often fit.
static const Type *draw_type(Context *ctx, Random *random, int depth) {
    int64_t kind = random_int(random, 0, depth ? 7 : 5);
    if (kind == 0) return type_any();
    if (kind > 5) {
        const Type *fields[] = {draw_type(ctx, random, depth - 1), draw_type(ctx, random, depth - 1)};
        return type_tuple(ctx, fields, (int)kind - 5);
    }
    Dim lengths[] = {dim_const(2), dim_const(3), variable(ctx, "n")}, dims[2];
    for (int axis = 0; axis < 2; axis++) dims[axis] = lengths[random_int(random, 0, 2)];
    DType dtypes[] = {PLAIN(SCALAR_UNKNOWN), PLAIN(SCALAR_INT8), dtype_quantised(ctx->arena, SCALAR_INT8, 0.5, 0)};
    int rank = (int)random_int(random, UNKNOWN_RANK, 2);
    return type_tensor(ctx, dtypes[random_int(random, 0, 2)], rank, kind > 2 ? dims : NULL);
}

static void fitting_is_an_order_and_a_join_is_above_both(void **state) {
    Context *ctx = *state;
    Random random = {1};
    int chains = 0;
    for (int round = 0; round < 20000; round++) {
        const Type *a = draw_type(ctx, &random, 2), *b = draw_type(ctx, &random, 2), *c = draw_type(ctx, &random, 2);
        const Type *join = type_join(ctx, a, b);
        assert_true(type_fit(a, join) == FIT_ALWAYS && type_fit(b, join) == FIT_ALWAYS);
        assert_true((type_fit(a, b) == FIT_NEVER) == (type_fit(b, a) == FIT_NEVER));
        assert_true(type_equal(a, b) == (type_fit(a, b) == FIT_ALWAYS && type_fit(b, a) == FIT_ALWAYS));
        if (type_fit(a, b) != FIT_ALWAYS || type_fit(b, c) != FIT_ALWAYS) continue;
        assert_int_equal(type_fit(a, c), FIT_ALWAYS);
        chains++;
    }
    assert_true(chains > 100);
}

static void a_symbolic_length_fits_only_as_far_as_can_be_proved(void **state) {
    Context *ctx = *state;
    Dim n = variable(ctx, "n"), four = dim_const(4);
    const Type *wanted = matrix(ctx, dim_mul(ctx, n, dim_const(2)), four);
    assert_int_equal(type_fit(matrix(ctx, dim_add(ctx, n, n), four), wanted), FIT_ALWAYS);
    assert_int_equal(type_fit(matrix(ctx, four, four), wanted), FIT_MAYBE);
    assert_int_equal(type_fit(matrix(ctx, four, dim_const(5)), wanted), FIT_NEVER);
}

static void a_signature_is_bound_and_then_substituted(void **state) {
    Context *ctx = *state;
    Dim n = variable(ctx, "n");
    const Type *declared = matrix(ctx, dim_add(ctx, n, dim_const(1)), n);
    DimBindings bindings = {0};
    type_bind_dims(ctx, declared, matrix(ctx, dim_const(9), dim_const(3)), &bindings);
    const Type *bound = type_substitute(ctx, declared, &bindings);
    assert_string_equal(type_text(ctx, bound), "R.Tensor((4, 3), dtype=\"float32\")");
    assert_int_equal(type_bytes(bound), 48);
    assert_string_equal(type_text(ctx, type_forget_dims(ctx, declared, &(Names){0})),
                        "R.Tensor(dtype=\"float32\", ndim=2)");
}

static void a_quantised_type_may_leave_its_scale_open(void **state) {
    Context *ctx = *state;
    DType found = dtype_quantised(ctx->arena, SCALAR_INT8, 0.5, 3);
    Quant open = {.count = 1, .axis = PER_TENSOR};
    assert_int_equal(dtype_fit(found, (DType){.storage = SCALAR_INT8, .quant = &open}), FIT_ALWAYS);
    assert_int_equal(dtype_fit(found, PLAIN(SCALAR_INT8)), FIT_NEVER);
    open.zero_points = (int32_t[]){0};
    assert_int_equal(dtype_fit(found, (DType){.storage = SCALAR_INT8, .quant = &open}), FIT_NEVER);
}

static void a_pattern_takes_each_type_that_it_stands_for(void **state) {
    Context *ctx = *state;
    TypeChoices choices = {.dtypes = (DType[]){PLAIN(SCALAR_FLOAT16), PLAIN(SCALAR_FLOAT32)},
                           .dtype_count = 2,
                           .has_ellipsis = true,
                           .dims = (Dim[]){dim_const(2), variable(ctx, "k")},
                           .dim_count = 2,
                           .ellipsis_at = 1};
    Type pattern = {.kind = TYPE_TENSOR, .rank = UNKNOWN_RANK, .choices = &choices};
    assert_string_equal(type_text(ctx, &pattern), "R.Tensor((2, ..., k), dtype=(\"float16\", \"float32\"))");
    const Type *chosen = type_choose(ctx, &pattern, 1, (Dim[]){dim_const(7), dim_const(8)}, 2);
    assert_string_equal(type_text(ctx, chosen), "R.Tensor((2, 7, 8, k), dtype=\"float32\")");
    assert_int_equal(type_fit(chosen, &pattern), FIT_ALWAYS);
    assert_int_equal(type_fit(type_with_dtype(ctx, chosen, PLAIN(SCALAR_FLOAT64)), &pattern), FIT_NEVER);
    assert_int_equal(type_fit(type_tensor(ctx, PLAIN(SCALAR_FLOAT32), 1, choices.dims), &pattern), FIT_NEVER);
}

static void equal_values_have_equal_hashes(void **state) {
    Context *ctx = *state;
    Value list = value_new_list(ctx->arena);
    vec_push(ctx->arena, list.list, value_float(1));
    Value pairs[][2] = {
        {value_int(1), value_bool(true)},
        {value_int(0), value_float(-0.0)},
        {value_float(NAN), value_float(-NAN)},
        {value_ints(ctx->arena, (int64_t[]){1}, 1), list},
        {value_dtype(ctx->arena, PLAIN(SCALAR_INT8)), value_string(ctx, "int8")},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        for (size_t j = 0; j < COUNT_OF(pairs); j++) {
            assert_true(value_equal(pairs[i][0], pairs[j][1]) == (i == j));
            assert_true(i != j || value_hash(pairs[i][0]) == value_hash(pairs[j][1]));
        }
}

static void a_frozen_value_shares_nothing_with_its_source(void **state) {
    Context *ctx = *state;
    Value list = value_new_list(ctx->arena), dict = value_new_dict(ctx->arena);
    vec_push(ctx->arena, list.list, value_dim(ctx->arena, variable(ctx, "n")));
    dict_set(ctx->arena, dict.dict, value_string(ctx, "b"), NONE_VALUE);
    dict_set(ctx->arena, dict.dict, value_string(ctx, "a"), value_int(1));
    dict_set(ctx->arena, dict.dict, value_string(ctx, "b"), list);
    DimBindings bindings = {.items = &(DimBinding){.variable = intern(ctx, "n"), .value = dim_const(5)}, .count = 1};
    Value frozen = value_freeze(ctx, dict, &bindings);
    list.list->items[0] = value_int(0);
    assert_string_equal(value_text(ctx, frozen), "{\"b\": (5,), \"a\": 1}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        UNIT_TEST(fitting_is_an_order_and_a_join_is_above_both),
        UNIT_TEST(a_symbolic_length_fits_only_as_far_as_can_be_proved),
        UNIT_TEST(a_signature_is_bound_and_then_substituted),
        UNIT_TEST(a_quantised_type_may_leave_its_scale_open),
        UNIT_TEST(a_pattern_takes_each_type_that_it_stands_for),
        UNIT_TEST(equal_values_have_equal_hashes),
        UNIT_TEST(a_frozen_value_shares_nothing_with_its_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
