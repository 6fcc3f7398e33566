// The addressing of feature maps: four tiles, and two layouts.
#include "codegen/ethosu/sim/operand.h"

#include <stdlib.h>

Operand plain_operand(const char *name, int region, int64_t address, int bytes) {
    return (Operand){
        .name = name,
        .region = region,
        .extent = {1, 1, bytes},
        .element_bytes = 1,
        .width0 = 1,
        .height0 = 1,
        .height1 = 1,
        .base = {address},
        .stride_c = ETHOSU_BRICK,
    };
}

int64_t operand_address(const Operand *operand, int64_t y, int64_t x, int64_t c) {
    bool right = x >= operand->width0;
    int upper_rows = right ? operand->height1 : operand->height0;
    bool lower = y >= upper_rows;
    return operand->base[2 * lower + right] + (y - (lower ? upper_rows : 0)) * operand->stride_y +
           (x - (right ? operand->width0 : 0)) * operand->stride_x + c / ETHOSU_BRICK * operand->stride_c +
           c % ETHOSU_BRICK * operand->element_bytes;
}

bool strip_next(const Operand *operand, const ElementBox *box, Strip *strip) {
    if (!strip->pixels) {
        if (box->x.start >= box->x.end || box->c.start >= box->c.end) return false;
        *strip = (Strip){.y = (int)box->y.start, .x = (int)box->x.start, .c = (int)box->c.start};
    } else if ((strip->c += strip->channels) == box->c.end) {
        strip->c = (int)box->c.start;
        if ((strip->x += strip->pixels) == box->x.end) {
            strip->x = (int)box->x.start;
            strip->y++;
        }
    }
    if (strip->y >= box->y.end) return false;
    strip->pixels = (int)(strip->x < operand->width0 ? MIN(operand->width0, box->x.end) : box->x.end) - strip->x;
    strip->channels = (int)box->c.end - strip->c;
    if (operand->bricks) strip->channels = MIN(strip->channels, ETHOSU_BRICK - strip->c % ETHOSU_BRICK);
    strip->address = operand_address(operand, strip->y, strip->x, strip->c);
    return true;
}

Range operand_bounds(const Operand *operand) {
    // Addresses are linear within a tile, so the extremes lie at the tiles' corners.
    EthosuExtent extent = operand->extent;
    int rows[] = {0, operand->height0 - 1, operand->height0, operand->height1 - 1, operand->height1, extent.height - 1};
    int columns[] = {0, operand->width0 - 1, operand->width0, extent.width - 1};
    int64_t to_last_brick = operand->bricks ? (extent.depth - 1) / ETHOSU_BRICK * operand->stride_c : 0;
    int64_t run = (int64_t)(operand->bricks ? ETHOSU_BRICK : extent.depth) * operand->element_bytes;

    Range bounds = {INT64_MAX, INT64_MIN};
    for (size_t y = 0; y < COUNT_OF(rows); y++) {
        for (size_t x = 0; x < COUNT_OF(columns); x++) {
            if (rows[y] >= extent.height || columns[x] >= extent.width) continue;
            int64_t address = operand_address(operand, rows[y], columns[x], 0);
            bounds.start = MIN(bounds.start, address + MIN(to_last_brick, 0));
            bounds.end = MAX(bounds.end, address + MAX(to_last_brick, 0) + run);
        }
    }
    return bounds;
}

bool operands_may_meet(const Operand *a, const Operand *b) {
    return a->name && b->name && ranges_overlap(operand_bounds(a), operand_bounds(b));
}

bool operands_coincide(const Operand *a, const Operand *b) {
    return memcmp(&a->extent, &b->extent, sizeof a->extent) == 0 && a->element_bytes == b->element_bytes &&
           a->width0 == b->width0 && a->height0 == b->height0 && a->height1 == b->height1 &&
           memcmp(a->base, b->base, sizeof a->base) == 0 && a->stride_y == b->stride_y && a->stride_x == b->stride_x &&
           a->stride_c == b->stride_c;
}

// Joins `range` to the last of `footprint` if it starts inside that or at its end.
static bool extend_last(Footprint *footprint, Range range) {
    if (!footprint->count) return false;
    Range *last = &vec_last(footprint);
    if (range.start < last->start || range.start > last->end) return false;
    last->end = MAX(last->end, range.end);
    return true;
}

static int compare_starts(const void *a, const void *b) {
    int64_t first = ((const Range *)a)->start, second = ((const Range *)b)->start;
    return (first > second) - (first < second);
}

Footprint box_footprint(Arena *arena, const Operand *operand, const ElementBox *box) {
    Footprint footprint = {0};
    bool ascending = true;
    for (Strip strip = {0}; strip_next(operand, box, &strip);) {
        int64_t lanes = operand->bricks && operand->is_written ? ETHOSU_BRICK - strip.c % ETHOSU_BRICK : strip.channels;
        int64_t bytes = lanes * operand->element_bytes;
        int together = operand->stride_x == bytes ? strip.pixels : 1;
        for (int x = 0; x < strip.pixels; x += together) {
            int64_t start = strip.address + x * operand->stride_x;
            Range range = {start, start + bytes * together};
            if (extend_last(&footprint, range)) continue;
            if (footprint.count && start < vec_last(&footprint).start) ascending = false;
            vec_push(arena, &footprint, range);
        }
    }
    if (ascending) return footprint;

    qsort(footprint.items, (size_t)footprint.count, sizeof(Range), compare_starts);
    Footprint joined = {footprint.items, 0, footprint.capacity};
    vec_each(range, &footprint) {
        if (!extend_last(&joined, *range)) joined.items[joined.count++] = *range;
    }
    return joined;
}

int64_t footprints_meet(const Footprint *a, const Footprint *b) {
    for (int i = 0, j = 0; i < a->count && j < b->count;) {
        if (ranges_overlap(a->items[i], b->items[j])) return MAX(a->items[i].start, b->items[j].start);
        if (a->items[i].end <= b->items[j].end) i++;
        else j++;
    }
    return -1;
}
