// A product or a chain, with its tiles chosen.
#pragma once

#include "codegen/tile/schedule/chain.h"
#include "codegen/tile/schedule/product_schedule.h"

typedef struct KernelSchedule {
    const TileSteps *steps;
    union {
        ProductSchedule product;
        Chain chain;
    };
} KernelSchedule;

static inline bool kernel_is_product(const TileSteps *steps) {
    return steps->items[0]->kind == STEP_PRODUCT;
}

// Schedules a kernel that has the chip to itself. Reports and returns false if it cannot run.
bool schedule_kernel(Context *ctx, Arena *arena, const Machine *machine, const TileSteps *steps,
                     KernelSchedule *kernel);
// Emits a kernel that was scheduled so.
void emit_kernel(Emitter *emitter, KernelSchedule *kernel);
// Adds all the kernel's work to a report, with its operands and results where their homes now are.
void report_kernel(const Machine *machine, const KernelSchedule *kernel, KernelReport *report);
// What was chosen, in words.
const char *kernel_text(Arena *arena, const KernelSchedule *kernel);
