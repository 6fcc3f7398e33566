// Scalars of every storage, shapes and tensors.
#include <math.h>
#include <stdlib.h>

#include "support/random.h"
#include "support/tensor/tensor.h"
#include "tests/unit/unit.h"

static void every_narrow_float_is_stored_as_it_was_loaded(void **state) {
    (void)state;
    for (Scalar scalar = SCALAR_FLOAT16; scalar < SCALAR_COUNT; scalar++)
        for (uint32_t bits = 0; scalar_bits(scalar) <= 16 && bits < 1u << scalar_bits(scalar); bits++) {
            uint16_t given = (uint16_t)bits, stored = 0;
            double value = scalar_load(scalar, &given, 0);
            scalar_store(scalar, &stored, 0, value);
            if (isnan(value) ? !isnan(scalar_load(scalar, &stored, 0)) : stored != given)
                fail_msg("%s 0x%x came back as 0x%x", scalar_name(scalar), given, stored);
        }
}

static void floats_round_to_the_nearest_and_ties_to_even(void **state) {
    (void)state;
    static const Scalar halves[] = {SCALAR_FLOAT16, SCALAR_BFLOAT16};
    for (size_t i = 0; i < COUNT_OF(halves); i++)
        for (uint16_t pair[] = {0, 1}; isfinite(scalar_load(halves[i], pair, 1)); pair[0]++, pair[1]++) {
            double low = scalar_load(halves[i], pair, 0), high = scalar_load(halves[i], pair, 1);
            double middle = (low + high) / 2;
            assert_true(scalar_round(halves[i], middle) == (pair[0] % 2 ? high : low));
            assert_true(scalar_round(halves[i], nextafter(middle, low)) == low);
            assert_true(scalar_round(halves[i], nextafter(middle, high)) == high);
        }
    assert_true(scalar_round(SCALAR_FLOAT16, 65519) == 65504);
    assert_true(isinf(scalar_round(SCALAR_FLOAT16, 65520)));
}

static void integers_wrap_and_keep_all_their_bits(void **state) {
    Context *ctx = *state;
    for (Scalar scalar = SCALAR_INT8; scalar <= SCALAR_UINT32; scalar++) {
        Tensor *tensor = tensor_new(ctx->arena, PLAIN(scalar), &(Shape){.rank = 1, .dims = {2}});
        tensor_set_int(tensor, 1, scalar_max(scalar));
        assert_true(tensor_get_int(tensor, 1) == scalar_max(scalar) && tensor_get_int(tensor, 0) == 0);
        if (scalar == SCALAR_INT64) continue;
        tensor_set_int(tensor, 0, scalar_max(scalar) + 1);
        assert_true(tensor_get_int(tensor, 0) == scalar_min(scalar));
    }
}

static void every_storage_is_found_by_its_name(void **state) {
    (void)state;
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++)
        assert_int_equal(scalar_named(scalar_name(scalar)), scalar);
    assert_int_equal(scalar_named("int4"), SCALAR_UNKNOWN);
}

static void an_index_walks_a_shape_in_row_major_order(void **state) {
    (void)state;
    Shape shape = {.rank = 4, .dims = {2, 3, 1, 4}};
    int64_t strides[MAX_RANK], index[MAX_RANK] = {0}, visited = 0;
    shape_strides(&shape, strides);
    do {
        int64_t offset = 0;
        for (int axis = 0; axis < shape.rank; axis++) offset += index[axis] * strides[axis];
        assert_int_equal(offset, visited++);
    } while (shape_next(&shape, index));
    assert_int_equal(visited, 24);
}

static void a_shape_whose_size_overflows_does_not_fit(void **state) {
    (void)state;
    assert_true(shape_fits(&(Shape){.rank = 2, .dims = {1 << 15, 1 << 15}}, SCALAR_INT8));
    assert_false(shape_fits(&(Shape){.rank = 2, .dims = {1 << 15, 1 << 15}}, SCALAR_INT32));
    assert_false(shape_fits(&(Shape){.rank = 2, .dims = {INT64_C(1) << 32, INT64_C(1) << 32}}, SCALAR_INT8));
    assert_false(shape_fits(&(Shape){.rank = 2, .dims = {-1, -1}}, SCALAR_INT8));
}

static void each_channel_has_its_own_real_values(void **state) {
    (void)state;
    Quant quant = {.count = 2, .axis = 1, .scales = (float[]){0.5f, 4}, .zero_points = (int32_t[]){1, -1}};
    Tensor tensor = {.dtype = {.storage = SCALAR_INT8, .quant = &quant},
                     .shape = {.rank = 3, .dims = {2, 2, 2}},
                     .data = (int8_t[]){3, 3, 3, 3, 3, 3, 3, 3}};
    static const double expected[] = {1, 1, 16, 16, 1, 1, 16, 16};
    for (int i = 0; i < 8; i++) assert_true(tensor_real(&tensor, i) == expected[i]);
}

static void tensors_are_equal_by_their_bits_but_for_nans(void **state) {
    (void)state;
    Tensor a = {.dtype = PLAIN(SCALAR_FLOAT32), .shape = {.rank = 1, .dims = {2}}, .data = (float[]){NAN, 0}}, b = a;
    b.data = (float[]){-NAN, 0};
    assert_true(tensor_equal(&a, &b));
    b.data = (float[]){NAN, -0.0f};
    assert_false(tensor_equal(&a, &b));
}

static const char *printed(Context *ctx, double value, Scalar precision) {
    Text text = {.arena = ctx->arena};
    float_print(&text, value, precision);
    return text_string(&text);
}

static void a_printed_float_reads_back_exactly(void **state) {
    Random random = {1};
    for (int i = 0; i < 2000; i++) {
        float value = ldexpf((float)random_int(&random, -(1 << 24), 1 << 24), (int)random_int(&random, -160, 100));
        assert_true((float)strtod(printed(*state, value, SCALAR_FLOAT32), NULL) == value);
    }
    assert_string_equal(printed(*state, 0.1f, SCALAR_FLOAT32), "0.1");
    assert_string_equal(printed(*state, 2, SCALAR_FLOAT64), "2.0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        UNIT_TEST(every_narrow_float_is_stored_as_it_was_loaded),
        UNIT_TEST(floats_round_to_the_nearest_and_ties_to_even),
        UNIT_TEST(integers_wrap_and_keep_all_their_bits),
        UNIT_TEST(every_storage_is_found_by_its_name),
        UNIT_TEST(an_index_walks_a_shape_in_row_major_order),
        UNIT_TEST(a_shape_whose_size_overflows_does_not_fit),
        UNIT_TEST(each_channel_has_its_own_real_values),
        UNIT_TEST(tensors_are_equal_by_their_bits_but_for_nans),
        UNIT_TEST(a_printed_float_reads_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
