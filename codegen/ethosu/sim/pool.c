// Maxima, minima, averages and sums over channels.
#include "codegen/ethosu/sim/kernels.h"

// The taps of an output's window that are not padding, as rows or columns of the padded plane.
static Range real_taps(const EthosuWindow *window, int output, int outputs) {
    int start = output * window->stride;
    return (Range){MAX(start, window->pad_before),
                   MIN(start + window->taps, window_span(window, outputs) - window->pad_after)};
}

static int64_t divide_away_from_zero(int64_t sum, int64_t count) {
    return (2 * sum + (sum < 0 ? -count : count)) / (2 * count);
}

// Gives `totals` the maxima or sums of one output pixel.
static inline void combine_window(const EthosuWork *work, const Plane *ifm, Range rows, Range columns,
                                  int64_t *restrict totals) {
    int depth = ifm->extent.depth;
    int64_t start = work->mode == ETHOSU_POOL_MAX ? INT32_MIN : work->mode == ETHOSU_POOL_MIN ? INT32_MAX : 0;
    for (int c = 0; c < work->ofm.depth; c++) totals[c] = start;
    for (int64_t y = rows.start; y < rows.end; y++) {
        for (int64_t x = columns.start; x < columns.end; x++) {
            const int32_t *values = plane_pixel(ifm, y, x);
            if (work->mode == ETHOSU_POOL_MAX)
                for (int c = 0; c < depth; c++) totals[c] = MAX(totals[c], values[c]);
            else if (work->mode == ETHOSU_POOL_MIN)
                for (int c = 0; c < depth; c++) totals[c] = MIN(totals[c], values[c]);
            else if (work->mode != ETHOSU_POOL_REDUCE_SUM)
                for (int c = 0; c < depth; c++) totals[c] += values[c];
            else
                for (int c = 0; c < depth; c++) totals[0] += values[c];
        }
    }
}

VECTORISED static bool combine_row(const EthosuWork *work, const Plane *ifm, int y, bool divides, int64_t *totals) {
    int64_t depth = work->ofm.depth, count = work->ofm.width * depth;
    if (work->y.taps * work->x.taps * work->x.stride == 1 && work->mode != ETHOSU_POOL_REDUCE_SUM) {
        const int32_t *values = plane_pixel(ifm, (int64_t)y * work->y.stride, 0);
        for (int64_t i = 0; i < count; i++) totals[i] = values[i];
        return true;
    }
    Range rows = real_taps(&work->y, y, work->ofm.height);
    for (int x = 0; x < work->ofm.width; x++) {
        Range columns = real_taps(&work->x, x, work->ofm.width);
        int64_t *pixel = totals + x * depth, taps = (rows.end - rows.start) * (columns.end - columns.start);
        combine_window(work, ifm, rows, columns, pixel);
        for (int c = 0; divides && c < depth; c++) pixel[c] = divide_away_from_zero(pixel[c], taps);
    }
    int64_t excess = 0;
    for (int64_t i = 0; i < count; i++) excess |= totals[i] ^ (int32_t)totals[i];
    return !excess;
}

bool pool_row(const EthosuWork *work, const Plane *ifm, int y, bool averages, int64_t *totals) {
    return combine_row(work, ifm, y, averages, totals);
}
