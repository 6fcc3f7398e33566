// Imports TOSA's integer profile, bit for bit, with the inputs and outputs in the file's order.
#pragma once

#include "formats/format.h"
#include "formats/tosa/file.h"

Module *import_tosa(Context *ctx, const ImportRequest *request);
