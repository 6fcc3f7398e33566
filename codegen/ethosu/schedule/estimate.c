// Estimates are kept by step, and blocks by the form of the kernel, which many layers of a model have in common.
#include "codegen/ethosu/schedule/estimate.h"

#include "codegen/ethosu/place/filter.h"

typedef struct StepEstimates {
    VEC(Estimate) known;
    int64_t filter_bytes;
} StepEstimates;

struct Estimator {
    Arena *arena;
    const Program *program;
    StepEstimates *steps;
    int64_t constant_bytes;
};

LoadRate load_rate(const EthosuSystem *system) {
    enum { LONG_TRANSFER = 1 << 16 };
    EthosuCost cost = ethosu_dma_cost(system, ETHOSU_REGION_CONSTANTS, ethosu_sram_region(system), LONG_TRANSFER);
    double byte_cycles = (cost.cycles - cost.fill) / LONG_TRANSFER;
    return (LoadRate){.byte_cycles = byte_cycles,
                      .port_byte_cycles = MIN(cost.ports[system->constants_port].busy / LONG_TRANSFER, byte_cycles),
                      .command_byte_cycles = system->config->architecture->command_queue_bytes
                                                 ? ethosu_command_byte_cycles(system)
                                                 : byte_cycles,
                      .transfer_cycles = cost.fill,
                      .sram_byte_cycles = cost.ports[system->fast_port].busy / LONG_TRANSFER};
}

static EthosuWork work_with_weights(const Program *program, const Step *step, Part part, bool is_staged) {
    EthosuWork work = step_work(program->system, step, part);
    if (is_staged) step_stage_work(program->system, step, &work);
    if (!step->filter) return work;
    work.block.depth = ETHOSU_BRICK;
    filter_estimate(step->filter, &work);
    return work;
}

static int64_t chunk_bytes(const Step *step, const EthosuWork *work) {
    if (step->operand) return step->operand->bytes;
    return work->weight_bytes + (step_has_own_scales(step) ? 0 : work->scale_bytes);
}

// The room that a step's constants take in SRAM, in the format that its kernel reads them in there.
static int64_t staged_bytes(Estimator *estimator, int index) {
    enum { MARGIN_SHARE = 16 }; // Estimates are within this part of the truth, mostly.
    const EthosuSystem *system = estimator->program->system;
    const Step *step = &estimator->program->steps.items[index];
    Part whole = step_whole(step);
    int64_t bytes = estimate_kernel(estimator, index, whole.rows, whole.channels, ethosu_can_stage(system)).chunk_bytes;
    if (!step->shared) return bytes;
    // Shared weights that miss their room by a byte are loaded again for every user.
    bytes += round_up(bytes / MARGIN_SHARE, ETHOSU_ALIGNMENT);
    // Beside them there is room for the scales of one user, and for those of the next to come in.
    int64_t scale_bytes = round_up(whole.channels, ETHOSU_BRICK) * ETHOSU_SCALE_RECORD_BYTES;
    return bytes + (step_stages_own_scales(system, step) ? 2 * scale_bytes : 0);
}

Estimator *estimator_create(Arena *arena, const Program *program) {
    Estimator *estimator = NEW(arena, Estimator);
    *estimator =
        (Estimator){.arena = arena, .program = program, .steps = NEW_ARRAY(arena, StepEstimates, program->steps.count)};
    Map counted = {0};
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        if (!step_constants(step)) continue;
        estimator->steps[i].filter_bytes = staged_bytes(estimator, i);
        if (!map_get(&counted, step_constants(step))) estimator->constant_bytes += estimator->steps[i].filter_bytes;
        if (step_has_own_scales(step) && !map_get(&counted, step->filter))
            estimator->constant_bytes += step_whole(step).channels * ETHOSU_SCALE_RECORD_BYTES;
        map_put(arena, &counted, step_constants(step), step);
        if (step->filter) map_put(arena, &counted, step->filter, step);
    }
    return estimator;
}

static uint64_t hash_work(const EthosuWork *work) {
    int64_t fields[] = {work->operation,      work->mode,        work->ifm_depth,     work->upscale,
                        work->operand_mode,   work->function,    work->weight_region, work->weight_bytes,
                        work->swaps_operands, work->accumulator, work->transposition, work->reversal,
                        work->link_count,     work->scale_region};
    uint64_t hash = hash_bytes(0, fields, sizeof fields);
    hash = hash_bytes(hash, &work->ofm, sizeof work->ofm);
    hash = hash_bytes(hash_bytes(hash, &work->y, sizeof work->y), &work->x, sizeof work->x);
    hash = hash_bytes(hash, &work->maps[ETHOSU_IFM2].broadcast, sizeof(EthosuBroadcast));
    hash = hash_bytes(hash, &work->sampling_x, sizeof work->sampling_x);
    for (const EthosuAccess *map = work->maps; map < work->maps + ETHOSU_MAP_COUNT; map++)
        hash = hash_mix(hash_mix(hash, (uint64_t)map->stride_x),
                        map->alignment << 16 | map->region << 8 | map->element_bytes << 1 | map->bricks);
    return hash;
}

static uint64_t hash_weight_order(const Blocking *blocking) {
    const int fields[] = {blocking->block.depth, blocking->micro_block.depth, blocking->part_kernel_first,
                          blocking->is_sparse, blocking->fast_decoder};
    return hash_bytes(0, fields, sizeof fields);
}

void ethosu_choose_block(const Program *program, const WeightProfile *profile, EthosuWork *work,
                         const Blocking *settled) {
    enum { KEPT_BITS = 3 }; // of the size of the weights, so that layers of one shape have one block
    EthosuWork form = *work;
    int dropped = MAX(bit_length((uint64_t)form.weight_bytes) - KEPT_BITS, 0);
    form.weight_bytes = form.weight_bytes >> dropped << dropped;
    uint64_t hash = hash_mix(hash_work(&form), settled ? hash_weight_order(settled) : 0);
    if (profile) {
        const int facts[] = {profile->is_two_of_four, profile->fixed_width_bits, profile->further_uses};
        hash = hash_bytes(hash, facts, sizeof facts);
    }
    const void *key = hash_key(hash);
    Blocking *best = map_get(&program->cache->blocks, key);
    if (!best) {
        ethosu_generation(program->system->config)->choose_block(program->system, profile, &form, settled);
        best = NEW(program->ctx->arena, Blocking);
        *best = work_blocking(&form);
        map_put(program->ctx->arena, &program->cache->blocks, key, best);
    }
    work_set_blocking(work, best);
}

// Finds the Blocking that the order of a step's weights has been chosen for. Returns false if that is still open.
static bool find_settled_order(const Program *program, const Step *step, Blocking *settled) {
    if (step->computed) {
        // These are in the order of a single block of channels.
        int depth = (int)round_up(step_whole(step).channels, program->system->config->micro_block.depth);
        *settled = (Blocking){.block.depth = depth};
    } else if (step->shared) {
        const Step *largest = step->shared->largest_user;
        EthosuWork work = work_with_weights(program, largest, step_whole(largest), ethosu_can_stage(program->system));
        WeightProfile profile = *filter_profile(largest->filter);
        profile.further_uses = step->shared->user_count - 1;
        ethosu_choose_block(program, &profile, &work, NULL);
        *settled = work_blocking(&work);
    }
    return step->computed || step->shared;
}

Estimate estimate_kernel(Estimator *estimator, int step, int rows, int channels, bool is_staged) {
    const EthosuSystem *system = estimator->program->system;
    const Step *subject = &estimator->program->steps.items[step];
    is_staged &= subject->filter || subject->operand;
    vec_each(known, &estimator->steps[step].known) {
        if (known->rows == rows && known->channels == channels && known->is_staged == is_staged) return *known;
    }
    Part part = {(step_whole(subject).rows - rows) / 4 * 2, rows, 0, channels};
    EthosuWork work = work_with_weights(estimator->program, subject, part, is_staged);
    Blocking settled;
    bool is_settled = find_settled_order(estimator->program, subject, &settled);
    ethosu_choose_block(estimator->program, subject->filter ? filter_profile(subject->filter) : NULL, &work,
                        is_settled ? &settled : NULL);
    // The choice may have changed how much padding the weights have, and whether they are compressed.
    if (subject->filter) filter_estimate(subject->filter, &work);
    EthosuCost cost = ethosu_kernel_cost(system, &work);
    Estimate estimate = {
        .rows = rows,
        .channels = channels,
        .is_staged = is_staged,
        .blocking = work_blocking(&work),
        .cycles = cost.cycles,
        .sram_busy = cost.ports[system->fast_port].busy,
        .constants_busy = cost.ports[system->constants_port].busy,
        .chunk_bytes = chunk_bytes(subject, &work),
    };
    Part whole = step_whole(subject);
    Part rest = {.row = part.row, .rows = (whole.rows - 1) % rows + 1, .channels = (whole.channels - 1) % channels + 1};
    if (rest.rows < rows || rest.channels < channels) {
        work = work_with_weights(estimator->program, subject, rest, is_staged);
        work_set_blocking(&work, &estimate.blocking);
        if (subject->filter) filter_estimate(subject->filter, &work);
        cost = ethosu_kernel_cost(system, &work);
    }
    estimate.last.cycles = cost.cycles;
    estimate.last.sram_busy = cost.ports[system->fast_port].busy;
    estimate.last.constants_busy = cost.ports[system->constants_port].busy;
    vec_push(estimator->arena, &estimator->steps[step].known, estimate);
    return estimate;
}

int64_t estimate_constant_bytes(const Estimator *estimator) {
    return estimator->constant_bytes;
}

int64_t estimate_filter_bytes(const Estimator *estimator, int step) {
    return estimator->steps[step].filter_bytes;
}
