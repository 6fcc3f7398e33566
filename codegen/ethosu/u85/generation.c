// The code generator's table for the Ethos-U85, with the entries that choose the kernel for a step.
#include "codegen/ethosu/u85/u85.h"
#include "sema/ops/quantised/fixed_point.h"

enum { CURVE_SEGMENTS = 2 * CURVE_POINTS, NARROW_MULTIPLIER_BITS = 15 };

// The U85 has no built-in data for tanh and sigmoid, and interpolates in a table that the stream loads. Arm's compiler
// has a table for each, which differ only in what keeps the sigmoid from reaching 0. A clamp does that as well, so here
// one table serves both, and a recurrent layer need not swap them at every step.
static const Tensor *curve_segments(Program *program) {
    if (program->cache->curve) return program->cache->curve;
    uint16_t points[CURVE_POINTS];
    curve_table(points);
    int16_t bases[CURVE_SEGMENTS + 1];
    for (int i = 0; i <= CURVE_POINTS; i++) {
        bases[CURVE_POINTS + i] = (int16_t)(points[MIN(i, CURVE_POINTS - 1)] + INT16_MIN);
        bases[CURVE_POINTS - i] = (int16_t)-bases[CURVE_POINTS + i];
    }
    Tensor *table = tensor_new(program->ctx->arena, PLAIN(SCALAR_INT16), &(Shape){2, {CURVE_SEGMENTS, 2}});
    int16_t *entry = table->data;
    for (int i = 0; i < CURVE_SEGMENTS; i++) {
        *entry++ = bases[i];
        *entry++ = (int16_t)(bases[i + 1] - bases[i]);
    }
    return program->cache->curve = table;
}

static void adapt_call(Program *program, NativeCall *call) {
    NativeStage *stage = &call->stage;
    if (stage->function >= NATIVE_TANH) stage->table = curve_segments(program);
    if (stage->function == NATIVE_SIGMOID) stage->low = MIN(MAX(stage->low, 1), stage->high);
}

EthosuElementwiseMode u85_elementwise_mode(const NativeCall *call) {
    switch (call->kind) {
    case NATIVE_IDENTITY: return ETHOSU_EW_ADD;
    case NATIVE_DIVIDE: return ETHOSU_EW_DIV;
    case NATIVE_EQUAL: return ETHOSU_EW_EQ;
    case NATIVE_NOT_EQUAL: return ETHOSU_EW_NE;
    case NATIVE_GREATER_EQUAL: return ETHOSU_EW_GE;
    case NATIVE_GREATER: return ETHOSU_EW_GT;
    case NATIVE_AND: return ETHOSU_EW_AND;
    case NATIVE_OR: return ETHOSU_EW_OR;
    case NATIVE_AND_NOT: return ETHOSU_EW_AND_NOT;
    default: return (EthosuElementwiseMode)(call->kind - NATIVE_MULTIPLY);
    }
}

static int pool_mode(const Step *step, const EthosuWork *work) {
    const NativeCall *call = step->call;
    bool is_padded = step->y.pad_before || step->y.pad_after || step->x.pad_before || step->x.pad_after;
    switch (call->kind) {
    case NATIVE_MAX_POOL: return ETHOSU_POOL_MAX;
    case NATIVE_MIN_POOL: return ETHOSU_POOL_MIN;
    case NATIVE_SUM_POOL: return ETHOSU_POOL_REDUCE_SUM;
    case NATIVE_ARGMAX_POOL: return work->y.taps > 1 ? ETHOSU_POOL_ARGMAX_Y : ETHOSU_POOL_ARGMAX_X;
    default: return is_padded ? ETHOSU_POOL_AVERAGE : ETHOSU_POOL_SUM;
    }
}

// Accumulators of 48 bits leave 15 for the multiplier. The offload table has seen to it that a sum of 16-bit products
// with a longer one fits 32 bits.
static bool needs_wide_accumulators(const Step *step) {
    const NativeStage *stage = &step->call->stage;
    if (step->call->kind > NATIVE_MATMUL || scalar_bytes(step->maps[ETHOSU_IFM].type) != 2) return false;
    int64_t channels = stage->channel_scales ? stage->channel_scales->shape.dims[0] : 1;
    for (int64_t channel = 0; channel < channels; channel++)
        if (native_channel_scale(stage, channel).multiplier >> NARROW_MULTIPLIER_BITS) return false;
    return true;
}

static void describe_links(const Step *step, EthosuWork *work) {
    bool head_reads_ifm2 = native_is_binary(step->call->kind) || step->call->kind == NATIVE_MATMUL;
    for (int i = 0; i < step->link_count; i++) {
        const ChainLink *link = &step->links[i];
        work->links[i] =
            (EthosuLink){.mode = u85_elementwise_mode(link->call), .input_bytes = scalar_bytes(link->operands[0].type)};
        for (const KernelOperand *operand = link->operands; operand < link->operands + 2; operand++)
            if (operand->source == OPERAND_FROM_MAP) work->links[i].operand = work->maps[operand->index];
    }
    work->link_count = step->link_count;
    if (!head_reads_ifm2) work->maps[ETHOSU_IFM2].storage = ETHOSU_NOWHERE;
}

static void select_kernel(const EthosuConfig *config, const Step *step, EthosuWork *work) {
    const NativeCall *call = step->call;
    if (native_is_elementwise(call->kind)) {
        work->operation = ETHOSU_ELEMENTWISE;
        work->mode = u85_elementwise_mode(call);
    } else if (call->kind == NATIVE_CONV || call->kind == NATIVE_MATMUL) {
        work->operation = ETHOSU_CONV;
        work->mode = call->kind == NATIVE_MATMUL ? ETHOSU_CONV_MATMUL : ETHOSU_CONV_WEIGHTS;
    } else if (call->kind == NATIVE_DEPTHWISE) {
        work->operation = ETHOSU_DEPTHWISE;
    } else if (call->kind == NATIVE_GATHER) {
        work->operation = ETHOSU_DMA_START;
    } else if (call->kind == NATIVE_RESIZE) {
        work->operation = ETHOSU_RESIZE;
        work->mode = call->blends ? ETHOSU_RESIZE_BILINEAR : ETHOSU_RESIZE_NEAREST;
    } else {
        work->operation = ETHOSU_POOL;
        work->mode = pool_mode(step, work);
    }
    if (needs_wide_accumulators(step)) work->accumulator = ETHOSU_ACC_INT48;
    // A map that a copy writes backwards is stored reversed, as nothing shows that a U85 takes a negative stride.
    const FeatureMap *ofm = &step->maps[ETHOSU_OFM];
    bool reverses_rows = ofm->size.height > 1 && ofm->stride_y < 0;
    bool reverses_columns = ofm->size.width > 1 && ofm->stride_x < 0;
    ASSERT(!reverses_rows || !reverses_columns);
    if (reverses_rows || reverses_columns)
        work->reversal = reverses_rows != step->is_sideways ? ETHOSU_REVERSE_H : ETHOSU_REVERSE_W;
    describe_links(step, work);
    // These two are only a first guess, for the size of the weights. The search for a block settles them.
    work->micro_block = config->micro_block;
    work->part_kernel_first =
        call->kind == NATIVE_CONV && work->ifm_depth <= ETHOSU_BRICK && work->y.taps * work->x.taps > 1;
}

const EthosuGeneration ethosu_u85_generation = {
    .transposes_stores = true,
    .reverses_one_axis = true,
    .has_no_column_tiles = true,
    .adapt_call = adapt_call,
    .select_kernel = select_kernel,
    .form_chains = u85_form_chains,
    .choose_block = u85_choose_block,
    .job_depth = u85_slice_depth,
    .alternates_slices = true,
    .reads_scales_slowly = true,
    .estimate_weights = u85_estimate_weights,
    .encode_weights = u85_encode_weights,
    .same_weight_order = u85_same_weight_order,
    .most_dmas_past_wait = 1,
    .set_kernel = u85_set_kernel,
    .set_transfer = u85_set_transfer,
};
