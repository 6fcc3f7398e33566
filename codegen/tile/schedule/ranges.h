// Keeps the commands of a product within the ranges of the chip's instructions. A walk can be cut up afterwards, but a
// matmul, an extract and an img2col work on whole tiles, so it is their tiling that must suit the fields.
#pragma once

#include "codegen/tile/schedule/gemm.h"

// The first number that the tiling could need and no field holds.
RangeFault gemm_range_fault(const Gemm *gemm, const Tiling *tiling);
// Words that follow "the tiles".
const char *range_fault_text(Arena *arena, RangeFault fault);
// The greatest depth that one step can have.
int64_t gemm_deepest_encodable(const Gemm *gemm);
// Whether an img2col can span the whole width of the image, as it must if a tile runs on from one row into the next.
bool gemm_can_join_rows(const Gemm *gemm);
// Whether a matrix, in its last two axes, is staged as it lies and turned on its way to the engine.
bool extract_transposes(const Gemm *gemm, const Region *matrix);
