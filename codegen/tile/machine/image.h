// The .bin file of a chip that has its own encoding: a table that firmware can read, the streams and the constants, and
// last the manifest of a .npub, which only npus needs. docs/tile-encodings.md gives its bytes.
#pragma once

#include "codegen/tile/machine/npub.h"

bool image_has_magic(Bytes file);
// `npub` must have been read from a file.
Bytes image_write(Arena *arena, const Npub *npub);
// Works as `npub_read` does, but a file that has been changed gets only a warning, so that a patched stream can be run.
bool image_read(Context *ctx, const char *path, Bytes file, Npub *npub);
