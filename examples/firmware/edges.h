// What the application calls, once it has started the driver with `ethosu_init`.
#pragma once

#include <stdint.h>

// Returns 0 if the NPU computes what the simulator did.
int edges_check(void);

// How many places in a picture of 32 by 32 have an edge stronger than `threshold`, from 0 to 1. Negative for an error.
int edges_count(const int8_t *picture, float threshold);
