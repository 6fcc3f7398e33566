#include "edges.h"

#include "sobel.h"

int edges_check(void) {
    return sobel_self_test();
}

int edges_count(const int8_t *picture, float threshold) {
    int count = sobel_run(picture, SOBEL_OUTPUT0);
    for (int i = 0; count >= 0 && i < SOBEL_OUTPUT0_ELEMENTS; i++)
        count += SOBEL_OUTPUT0_SCALE * (float)(SOBEL_OUTPUT0[i] - SOBEL_OUTPUT0_ZERO_POINT) > threshold;
    return count;
}
