// Writes a compiled model in the chip's own encoding, as an image or as C.
#pragma once

#include "codegen/tile/machine/npub.h"
#include "support/file.h"

// `path` ends in .bin or .c, and `npub` has been read from a file. A .c gets a header beside it.
bool save_for_firmware(Context *ctx, const Npub *npub, const char *path, OutputFiles *files);
