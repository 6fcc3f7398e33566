#include "codegen/ethosu/sim/avoided.h"

#include "codegen/ethosu/sim/operation.h"

// Each function here names the setting that it finds, or returns NULL.

static bool is_first_generation(const Operation *operation) {
    return operation->site.program->config->architecture->id == ETHOSU_GENERATION_U55;
}

// Vela does not fold such a pad into a convolution.
static const char *wide_padding(const EthosuWindow *window) {
    return MAX(window->pad_before, window->pad_after) >= window_reach(window) ? "padding as wide as the kernel" : NULL;
}

// Vela negates only the strides of a result.
static const char *negative_stride(const Operand *input) {
    bool is_negative = input->stride_y < 0 || input->stride_x < 0 || (input->bricks && input->stride_c < 0);
    return input->name && is_negative ? "a negative stride of an input" : NULL;
}

// Vela takes the two 16-bit factors of a sum for signed.
static const char *large_factor(const Operation *kernel) {
    const EthosuWork *work = &kernel->work;
    bool is_sum = work_is_elementwise(work, ETHOSU_EW_ADD) || work_is_elementwise(work, ETHOSU_EW_SUB);
    if (!is_first_generation(kernel) || !is_sum || work->operand_mode != ETHOSU_SCALE_BOTH) return NULL;
    uint32_t a = kernel->scale_a.multiplier, b = kernel->scale_b;
    return a != b && MAX(a, b) > INT16_MAX ? "unequal factors of a sum, one of them above 32767" : NULL;
}

// Vela lets no job start early then.
static const char *early_broadcast(Arena *scratch, const Operand *last_result, const Operation *kernel) {
    const Operand *second = &kernel->operands[ETHOSU_IFM2];
    if (!kernel->blockdep || !second->name || !last_result->name || second->region != last_result->region ||
        extent_count(second->extent) >= extent_count(kernel->work.ofm))
        return NULL;
    ElementBox read_box = whole_box(second), written_box = whole_box(last_result);
    Footprint read = box_footprint(scratch, second, &read_box),
              written = box_footprint(scratch, last_result, &written_box);
    return footprints_meet(&read, &written) >= 0 ? "BLOCKDEP above 0 for a broadcast operand that was just made" : NULL;
}

// The U85's registers offer these, and no stream of Vela's shows what they do.
static const char *untried_on_a_u85(const Operation *kernel) {
    const EthosuWork *work = &kernel->work;
    if (is_first_generation(kernel)) return NULL;
    if (work_reorders(work) && (work->operation == ETHOSU_CONV || work->operation == ETHOSU_DEPTHWISE))
        return "a convolution that stores its results in another order";
    if (work_is_matmul(work) && work->maps[ETHOSU_OFM].storage == ETHOSU_IN_CHAIN)
        return "a chain that begins with a matrix product";
    if (work_is_pool(work, ETHOSU_POOL_ARGMAX_Y) ||
        (work_is_pool(work, ETHOSU_POOL_ARGMAX_X) && work->maps[ETHOSU_IFM].element_bytes > 1))
        return "an argmax along a column, or of 16 bits";
    if (work_is_elementwise(work, ETHOSU_EW_SHR) && kernel->scale.rounding != ETHOSU_ROUND_NATURAL)
        return "a shift that does not round to the nearest";
    bool rounds_operands_once = kernel->operand_scales[0].rounding != ETHOSU_ROUND_DOUBLE ||
                                kernel->operand_scales[1].rounding != ETHOSU_ROUND_DOUBLE;
    return rounds_operands_once ? "an operand's scale without double rounding" : NULL;
}

static const char *avoided_setting(Arena *scratch, const Operand *last_result, const Operation *operation) {
    const DecodedCommand *command = operation->site.command;
    if (command->id == ETHOSU_DMA_WAIT)
        return command->parameter > !is_first_generation(operation) ? "a wait that leaves a DMA unfinished" : NULL;
    if (!command_is_kernel(command->id)) return NULL;
    const char *findings[] = {
        wide_padding(&operation->work.y),
        wide_padding(&operation->work.x),
        negative_stride(&operation->operands[ETHOSU_IFM]),
        negative_stride(&operation->operands[ETHOSU_IFM2]),
        large_factor(operation),
        untried_on_a_u85(operation),
        early_broadcast(scratch, last_result, operation),
    };
    for (size_t i = 0; i < COUNT_OF(findings); i++)
        if (findings[i]) return findings[i];
    return NULL;
}

static bool check_call(Arena *scratch, CommandWalk walk) {
    Operand last_result = {0};
    ArenaMark mark = arena_mark(scratch);
    for (Operation operation; walk_next(&walk, &operation);) {
        const char *setting = avoided_setting(scratch, &last_result, &operation);
        if (setting) return fault(&operation.site, "it has %s, which the hardware is not known to take", setting);
        if (command_is_kernel(operation.site.command->id)) last_result = operation.operands[ETHOSU_OFM];
        arena_rewind(scratch, mark);
    }
    return !walk.failed;
}

bool ethosu_check_avoided_settings(Context *ctx, const EthosuProgram *program) {
    Arena *scratch = arena_create(ctx);
    bool is_clear = true;
    for (int i = 0; is_clear && i < program->graph->operators.count; i++)
        if (program->calls[i]) is_clear = check_call(scratch, walk_start(ctx, program, program->calls[i]));
    arena_destroy(scratch);
    return is_clear;
}
