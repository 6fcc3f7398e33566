// Symbolic dimensions: simplifying never changes a value, and what is proved holds.
#include "sema/ir/dim.h"
#include "support/random.h"
#include "tests/unit/unit.h"

typedef Dim Operation(Context *ctx, Dim a, Dim b);

static Dim variable(Context *ctx, const char *name) {
    return dim_var(ctx, intern(ctx, name));
}

// Draws an expression, and works out its value from the numbers alone.
static Dim draw(Context *ctx, Random *random, int depth, const DimBindings *values, int64_t *value) {
    static Operation *const operations[] = {dim_add, dim_sub, dim_mul,  dim_floordiv,   dim_mod,
                                            dim_min, dim_max, dim_less, dim_less_equal, dim_compare_equal};
    if (depth == 0 || random_int(random, 0, 4) == 0) {
        int64_t choice = random_int(random, 0, 3);
        *value = choice < 2 ? values->items[choice].value.value : random_int(random, -2, 8);
        return choice < 2 ? dim_var(ctx, values->items[choice].variable) : dim_const(*value);
    }
    int64_t a, b, choice = random_int(random, 0, COUNT_OF(operations) - 1);
    Dim left = draw(ctx, random, depth - 1, values, &a), right = draw(ctx, random, depth - 1, values, &b);
    if (b == 0 && (choice == 3 || choice == 4)) choice = 0;
    int64_t divisor = b ? b : 1;
    *value = (int64_t[]){a + b, a - b,  a * b, floor_div(a, divisor), floor_mod(a, divisor), MIN(a, b), MAX(a, b),
                         a < b, a <= b, a == b}[choice];
    return operations[choice](ctx, left, right);
}

static void simplifying_keeps_values(void **state) {
    Context *ctx = *state;
    Random random = {1};
    for (int round = 0; round < 20000; round++) {
        DimBinding pair[] = {{intern(ctx, "m"), dim_const(random_int(&random, 0, 9))},
                             {intern(ctx, "n"), dim_const(random_int(&random, 0, 9))}};
        DimBindings values = {pair, 2};
        int64_t value;
        Dim dim = draw(ctx, &random, 3, &values, &value);
        if (!dim_is(dim_substitute(ctx, dim, &values), value) || dim_differs(dim, dim_const(value)))
            fail_msg("%s at round %d", dim_text(ctx, dim), round);
    }
}

static void proves_what_layers_need(void **state) {
    Context *ctx = *state;
    Dim m = variable(ctx, "m"), n = variable(ctx, "n"), one = dim_const(1), two = dim_const(2);
    Dim wider = dim_add(ctx, n, one);
    assert_true(dim_equal(dim_floordiv(ctx, dim_mul(ctx, wider, m), wider), m));
    assert_true(dim_equal(dim_floordiv(ctx, dim_floordiv(ctx, n, two), two), dim_floordiv(ctx, n, dim_const(4))));
    assert_true(dim_is(dim_mod(ctx, dim_mul(ctx, n, dim_const(6)), two), 0));
    assert_true(dim_differs(wider, n) && dim_differs(wider, dim_const(0)));
    assert_false(dim_equal(m, n) || dim_differs(m, n));
    assert_string_equal(dim_text(ctx, dim_sub(ctx, dim_mul(ctx, m, dim_floordiv(ctx, wider, two)), n)),
                        "m * ((n + 1) // 2) - n");
}

static void stays_small(void **state) {
    Context *ctx = *state;
    Dim dim = dim_add(ctx, variable(ctx, "m"), variable(ctx, "n"));
    for (int round = 0; round < 200; round++) dim = dim_add(ctx, dim_mul(ctx, dim, dim), variable(ctx, "n"));
    assert_in_range(strlen(dim_text(ctx, dim)), 1, 10000);
}

int main(void) {
    const struct CMUnitTest tests[] = {UNIT_TEST(simplifying_keeps_values), UNIT_TEST(proves_what_layers_need),
                                       UNIT_TEST(stays_small)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
