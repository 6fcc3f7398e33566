// The builtins that TFLite Micro can run. LiteRT has many more.
#pragma once

#include <stdbool.h>

// `builtin` is a name such as "CONV_2D". A kernel may still refuse an element type, which it does with an error.
bool tflite_micro_has_kernel(const char *builtin);
