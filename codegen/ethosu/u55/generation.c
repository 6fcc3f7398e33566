// The code generator's table for the Ethos-U55 and U65, with the entries that choose a kernel and encode its weights.
#include "codegen/ethosu/place/filter.h"
#include "codegen/ethosu/u55/u55.h"
#include "codegen/ethosu/u55/weights.h"

// Weights

static WeightLayout weight_layout(const EthosuConfig *config, const EthosuWork *work, int first_channel) {
    Traversal traversal = work->part_kernel_first ? TRAVERSAL_PART_KERNEL_FIRST : TRAVERSAL_DEPTH_FIRST;
    return (WeightLayout){
        .traversal = work->operation == ETHOSU_DEPTHWISE ? TRAVERSAL_DEPTHWISE : traversal,
        .block_depth = work->block.depth,
        .micro_block_depth = config->micro_block.depth,
        .ifm_bits = 8 * work->maps[ETHOSU_IFM].element_bytes,
        .dilation_y = work->y.dilation,
        .dilation_x = work->x.dilation,
        .channels = {.first = first_channel, .count = work->ofm.depth, .cores = config->cores},
    };
}

// Whether taking a few taps at a time wastes no more of the MAC array than taking many channels.
static bool suits_part_kernel(const EthosuConfig *config, const EthosuWork *work) {
    if (work->operation != ETHOSU_CONV) return false;
    if (work->ifm_depth <= ETHOSU_IFM_GROUP) return true;
    Shape shape = filter_shape(work, work->ofm.depth);
    WeightLayout by_depth = weight_layout(config, work, 0);
    by_depth.traversal = TRAVERSAL_DEPTH_FIRST;
    by_depth.block_depth = ETHOSU_BRICK;
    WeightLayout by_taps = by_depth;
    by_taps.traversal = TRAVERSAL_PART_KERNEL_FIRST;
    return weights_ordered_count(&shape, &by_taps) <= weights_ordered_count(&shape, &by_depth);
}

static void estimate_weights(const EthosuConfig *config, WeightProfile profile, EthosuWork *work) {
    Shape shape = filter_shape(work, work->ofm.depth);
    WeightLayout layout = weight_layout(config, work, 0);
    work->weight_bytes = work->scale_bytes = 0;
    for (; layout.channels.core < layout.channels.cores; layout.channels.core++) {
        work->weight_bytes += weights_estimate_bytes(profile, &shape, &layout);
        work->scale_bytes += scales_bytes(layout.channels);
    }
}

// Each core has a stream of weights and one of scales.
static EncodedFilter encode_weights(const EthosuConfig *config, const EthosuWork *work, const FilterSlice *filter,
                                    Arena *arena, Arena *scratch) {
    EncodedFilter encoded = {0};
    WeightLayout layout = weight_layout(config, work, filter->first_channel);
    for (int core = 0; core < config->cores; core++) {
        layout.channels.core = core;
        encoded.scales[core] = scales_encode(arena, filter->records, layout.channels);
        if (filter->weights) encoded.weights[core] = weights_encode(arena, scratch, filter->weights, &layout);
    }
    return encoded;
}

static bool same_weight_order(const EthosuWork *a, const EthosuWork *b) {
    return a->block.depth == b->block.depth && a->part_kernel_first == b->part_kernel_first &&
           a->maps[ETHOSU_IFM].element_bytes == b->maps[ETHOSU_IFM].element_bytes && a->y.taps == b->y.taps &&
           a->y.dilation == b->y.dilation && a->x.dilation == b->x.dilation;
}

// Kernels

// Whether an identity only moves and clamps stored values, which a max pool does twice as fast as an average.
static bool is_plain_copy(const Step *step) {
    const NativeStage *stage = &step->call->stage;
    return stage->scale.multiplier == 1 && stage->scale.shift == 0 && !stage->function && !step->call->upscale &&
           stage->zero_point == step->call->zero_points[0] && stage->dtype.storage == step->maps[ETHOSU_IFM].type;
}

static void select_kernel(const EthosuConfig *config, const Step *step, EthosuWork *work) {
    const NativeCall *call = step->call;
    work->operation = ETHOSU_POOL;
    switch (call->kind) {
    case NATIVE_CONV: work->operation = ETHOSU_CONV; break;
    case NATIVE_DEPTHWISE: work->operation = ETHOSU_DEPTHWISE; break;
    case NATIVE_IDENTITY: work->mode = is_plain_copy(step) ? ETHOSU_POOL_MAX : ETHOSU_POOL_AVERAGE; break;
    case NATIVE_MAX_POOL: work->mode = ETHOSU_POOL_MAX; break;
    case NATIVE_AVERAGE_POOL: work->mode = ETHOSU_POOL_AVERAGE; break;
    case NATIVE_SUM_POOL: work->mode = ETHOSU_POOL_REDUCE_SUM; break;
    default: work->operation = ETHOSU_ELEMENTWISE; work->mode = (int)call->kind - NATIVE_MULTIPLY;
    }
    if ((call->kind == NATIVE_ADD || call->kind == NATIVE_SUBTRACT) && call->aligned != NATIVE_UNALIGNED)
        work->operand_mode = call->aligned == 0 ? ETHOSU_SCALE_A : ETHOSU_SCALE_B;
    if (step->filter && scalar_bytes(step->maps[ETHOSU_IFM].type) == 2) work->accumulator = ETHOSU_ACC_INT40;
    work->micro_block = config->micro_block;
    // Computed weights are always in depth-first order.
    work->part_kernel_first = !step->computed && suits_part_kernel(config, work);
}

// No slice of the input is deeper than this.
static int job_depth(const EthosuConfig *config, const EthosuWork *work) {
    (void)config, (void)work;
    return 32;
}

const EthosuGeneration ethosu_u55_generation = {
    .select_kernel = select_kernel,
    .add_coded_steps = u55_add_coded_steps,
    .choose_block = u55_choose_block,
    .job_depth = job_depth,
    .estimate_weights = estimate_weights,
    .encode_weights = encode_weights,
    .same_weight_order = same_weight_order,
    .most_dmas_past_wait = 0,
    .begin_stream = u55_begin_stream,
    .set_kernel = u55_set_kernel,
    .set_transfer = u55_set_transfer,
};
