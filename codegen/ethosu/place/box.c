// Boxes of bytes.
#include "codegen/ethosu/place/box.h"

#include <stdlib.h>

static void repeat(Box *box, int axis, int64_t count, int64_t stride) {
    if (stride < 0) box->base += (count - 1) * stride;
    box->counts[axis] = count;
    box->strides[axis] = count > 1 ? llabs(stride) : 0;
}

Box map_box(const FeatureMap *map, int64_t base, Part part, int columns) {
    Box box = {.region = map->buffer->region,
               .base = base,
               .run = map->bricks ? columns * map->stride_x : part.channels * scalar_bytes(map->type)};
    if (map->bricks) repeat(&box, 0, ceil_div(part.channels, ETHOSU_BRICK), map->stride_brick);
    else repeat(&box, 0, columns, map->stride_x);
    repeat(&box, 1, part.rows, map->stride_y);
    return box;
}

// How many consecutive remainders a box's addresses can have, on division by `modulus`.
static int64_t remainders(const Box *box, int64_t modulus) {
    int64_t length = box->run;
    for (int axis = 0; axis < 2; axis++) length += (box->counts[axis] - 1) * (box->strides[axis] % modulus);
    return length;
}

// Boxes that interleave are told apart by their addresses modulo one of their strides.
bool boxes_may_meet(const Box *a, const Box *b) {
    if (a->region != b->region || box_end(a) <= b->base || box_end(b) <= a->base) return false;
    const int64_t moduli[] = {a->strides[0], a->strides[1], b->strides[0], b->strides[1]};
    for (size_t i = 0; i < COUNT_OF(moduli); i++) {
        if (!moduli[i]) continue;
        int64_t distance = floor_mod(b->base - a->base, moduli[i]);
        if (distance >= remainders(a, moduli[i]) && moduli[i] - distance >= remainders(b, moduli[i])) return false;
    }
    return true;
}
