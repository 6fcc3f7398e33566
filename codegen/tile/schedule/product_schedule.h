// Schedules a product that runs alone: shares it out among the cores, and has its tiles chosen.
#pragma once

#include "codegen/tile/schedule/tiling.h"

// All that the product reads and writes has its home. Reports and returns false if its pinned tiles are illegal.
bool schedule_product(Context *ctx, const Machine *machine, const TileStep *step, ProductSchedule *schedule);
// A schedule in which one core does all of `gemm`, with no tiling yet.
ProductSchedule product_on_one_core(const Gemm *gemm);
// Adds the product's work to a report.
void report_product(const Machine *machine, const TileStep *step, KernelReport *report);
