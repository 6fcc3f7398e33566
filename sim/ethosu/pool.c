// Maxima, averages and sums over channels.
#include "sim/ethosu/arithmetic.h"
#include "sim/ethosu/kernels.h"

VECTORISED static void combine_tap(EthosuPoolMode mode, const int32_t *values, int depth, int64_t *restrict totals) {
    if (mode == ETHOSU_POOL_MAX)
        for (int c = 0; c < depth; c++) totals[c] = MAX(totals[c], values[c]);
    else if (mode == ETHOSU_POOL_AVERAGE)
        for (int c = 0; c < depth; c++) totals[c] += values[c];
    else
        for (int c = 0; c < depth; c++) totals[0] += values[c];
}

// The taps of an output's window that are not padding, as rows or columns of the padded plane.
static Range real_taps(const EthosuWindow *window, int output, int outputs) {
    int start = output * window->stride;
    return (Range){MAX(start, window->pad_before),
                   MIN(start + window->taps, window_span(window, outputs) - window->pad_after)};
}

static int64_t divide_away_from_zero(int64_t sum, int64_t count) {
    return (2 * sum + (sum < 0 ? -count : count)) / (2 * count);
}

bool pool(const Operation *kernel, const Plane *ifm, const Plane *ofm, Arena *scratch) {
    const EthosuWork *work = &kernel->work;
    bool divides = work->mode == ETHOSU_POOL_AVERAGE && work_is_padded(work);
    int depth = ofm->extent.depth;
    int64_t *totals = NEW_ARRAY(scratch, int64_t, depth), pixel = 0;
    for (int y = ofm->top; y < ofm->top + ofm->extent.height; y++) {
        Range rows = real_taps(&work->y, y, work->ofm.height);
        for (int x = 0; x < ofm->extent.width; x++, pixel++) {
            Range columns = real_taps(&work->x, x, work->ofm.width);
            for (int c = 0; c < depth; c++) totals[c] = work->mode == ETHOSU_POOL_MAX ? INT32_MIN : 0;
            for (int64_t row = rows.start; row < rows.end; row++)
                for (int64_t column = columns.start; column < columns.end; column++)
                    combine_tap(work->mode, plane_pixel(ifm, row, column), ifm->extent.depth, totals);

            int64_t count = (rows.end - rows.start) * (columns.end - columns.start);
            for (int c = 0; c < depth; c++) {
                if (totals[c] != (int32_t)totals[c] && !check_accumulator(kernel, totals[c], ofm, pixel, c))
                    return false;
                ofm->values[pixel * depth + c] =
                    saturate(divides ? divide_away_from_zero(totals[c], count) : apply_scale(totals[c], kernel->scale));
            }
        }
    }
    return true;
}
