// Reads a compressed weight stream as the NPU's decoder does. It shares nothing with the encoder.
#pragma once

#include "support/base.h"

// Fills `weights`, in the order of the stream, and sets `count` to how many it holds, which may be more than
// `capacity`: those are counted and dropped. Returns NULL, or what is wrong with the stream.
const char *weight_stream_decode(Bytes stream, int16_t *weights, int64_t capacity, int64_t *count);
