// What products and chains have in common.
#include "codegen/tile/schedule/kernel.h"

#include "codegen/tile/schedule/pins.h"

bool schedule_kernel(Context *ctx, Arena *arena, const Machine *machine, const TileSteps *steps,
                     KernelSchedule *kernel) {
    kernel->steps = steps;
    if (kernel_is_product(steps)) return schedule_product(ctx, machine, steps->items[0], &kernel->product);
    if (chain_is_possible(arena, machine, steps)) {
        kernel->chain = chain_of(arena, machine, steps);
        choose_chain_tiling(arena, &kernel->chain, machine->cores.count);
        return true;
    }
    const Node *node = steps->items[0]->node;
    error_at(ctx, node->span, "%s needs a copy, and the chip has no room for one", node_text(ctx, node));
    add_note(ctx, "copies pass through the memory that has the role \"vector\"");
    return false;
}

void emit_kernel(Emitter *emitter, KernelSchedule *kernel) {
    if (kernel_is_product(kernel->steps)) emit_product_shares(emitter, &kernel->product);
    else emit_chain(emitter, &kernel->chain);
}

void report_kernel(const Machine *machine, const KernelSchedule *kernel, KernelReport *report) {
    if (kernel_is_product(kernel->steps)) report_product(machine, kernel->steps->items[0], report);
    else report_chain(&kernel->chain, report);
}

const char *kernel_text(Arena *arena, const KernelSchedule *kernel) {
    return kernel_is_product(kernel->steps) ? tiling_text(arena, &kernel->product.plan.tiling)
                                            : chain_text(arena, &kernel->chain);
}
