// What the application calls, once it has started the driver with `ethosu_init`.
#include "sobel.h"

// Returns SOBEL_OK if the NPU computes what the simulator did.
int edges_check(void) {
    return sobel_self_test();
}

// How many places in a picture have an edge stronger than `threshold`, from 0 to 1. Negative for an error.
int edges_count(const int8_t picture[SOBEL_INPUT0_ELEMENTS], float threshold) {
    int count = sobel_run(picture, SOBEL_OUTPUT0);
    for (int i = 0; count >= 0 && i < SOBEL_OUTPUT0_ELEMENTS; i++)
        count += SOBEL_OUTPUT0_SCALE * (float)(SOBEL_OUTPUT0[i] - SOBEL_OUTPUT0_ZERO_POINT) > threshold;
    return count;
}
