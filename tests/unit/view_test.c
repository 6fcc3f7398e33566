// Views and boxes, against the addresses of their elements one by one.
#include "codegen/ethosu/place/box.h"
#include "codegen/ethosu/place/view.h"
#include "support/random.h"
#include "tests/unit/unit.h"

enum { TRIALS = 20000, MOST_ELEMENTS = 4 * 4 * 4 * 4, SPACE = 512 };

static int list_addresses(const View *view, int64_t addresses[MOST_ELEMENTS]) {
    int64_t index[MAX_RANK] = {0};
    int count = 0;
    do {
        addresses[count] = view->offset;
        for (int axis = 0; axis < view->shape.rank; axis++) addresses[count] += index[axis] * view->strides[axis];
        count++;
    } while (shape_next(&view->shape, index));
    return count;
}

static View random_view(Random *random, Buffer *buffer) {
    Shape shape = {4};
    int64_t axes[4] = {0, 1, 2, 3};
    for (int axis = 0; axis < 4; axis++) shape.dims[axis] = random_int(random, 1, 4);
    View view = view_dense(buffer, SCALAR_INT16, &shape);
    int cut = (int)random_int(random, 0, 3), a = (int)random_int(random, 0, 3), b = (int)random_int(random, 0, 3);
    int64_t count = random_int(random, 1, shape.dims[cut]);
    view = random_bits(random) & 1 ? view_slice(&view, cut, 0, count, 1) : view_slice(&view, cut, count - 1, count, -1);
    axes[a] = b;
    axes[b] = a;
    return view_permute(&view, axes);
}

static Shape random_factors(Random *random, int64_t count) {
    Shape shape = {3, {1, 1, 1}};
    for (int64_t factor = 2; count > 1; factor++)
        for (; count % factor == 0; count /= factor) shape.dims[random_int(random, 0, 2)] *= factor;
    return shape;
}

// The only strides that could do are the distances from the first element to its neighbours.
static bool has_strides(const View *view, const Shape *shape, const int64_t *addresses) {
    View guess = {view->buffer, view->type, *shape, addresses[0]};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1)
            guess.strides[axis] = addresses[shape_product(shape, axis + 1, shape->rank)] - addresses[0];
    int64_t guessed[MOST_ELEMENTS];
    return memcmp(guessed, addresses, (size_t)list_addresses(&guess, guessed) * sizeof *guessed) == 0;
}

static void a_reshape_is_a_view_whenever_strides_can_say_it(void **state) {
    (void)state;
    Random random = {1};
    Buffer buffer = {0};
    int refused = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        View view = random_view(&random, &buffer);
        Shape shape = random_factors(&random, shape_count(&view.shape));
        int64_t before[MOST_ELEMENTS], after[MOST_ELEMENTS];
        list_addresses(&view, before);
        View reshaped = view_reshape(&view, &shape);
        assert_int_equal(reshaped.buffer != NULL, has_strides(&view, &shape, before));
        if (reshaped.buffer)
            assert_memory_equal(before, after, (size_t)list_addresses(&reshaped, after) * sizeof *after);
        else refused++;
    }
    assert_in_range(refused, TRIALS / 10, TRIALS * 9 / 10);
}

static Box random_box(Random *random, bool bytes[SPACE]) {
    Box box = {0,
               random_int(random, 0, 60),
               random_int(random, 1, 6),
               {random_int(random, 1, 4), random_int(random, 1, 4)},
               {4 * random_int(random, 0, 4), 16 * random_int(random, 0, 4)}};
    for (int64_t i = 0; i < box.run * box.counts[0] * box.counts[1]; i++)
        bytes[box.base + i % box.run + i / box.run % box.counts[0] * box.strides[0] +
              i / box.run / box.counts[0] * box.strides[1]] = true;
    return box;
}

static void boxes_that_share_a_byte_are_never_told_apart(void **state) {
    (void)state;
    Random random = {2};
    int interleaved = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        bool in_a[SPACE] = {0}, in_b[SPACE] = {0}, share = false;
        Box a = random_box(&random, in_a), b = random_box(&random, in_b);
        for (int i = 0; i < SPACE; i++) share |= in_a[i] && in_b[i];
        assert_true(!share || boxes_may_meet(&a, &b));
        interleaved += !boxes_may_meet(&a, &b) && a.base < box_end(&b) && b.base < box_end(&a);
    }
    assert_true(interleaved > TRIALS / 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reshape_is_a_view_whenever_strides_can_say_it),
        cmocka_unit_test(boxes_that_share_a_byte_are_never_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
