// From a part of a step to the kernel that computes it.
#include "codegen/ethosu/place/part.h"

#include "codegen/ethosu/generation.h"
#include "codegen/ethosu/ops/definitions.h"
#include "codegen/ethosu/place/filter.h"

// The window of some rows of a step, with the padding that they touch. Sets `*used` to the rows of the input.
static EthosuWindow window_of_rows(const Step *step, Part part, Part *used) {
    EthosuWindow window = step->y;
    int height = step->maps[ETHOSU_OFM].size.height, factor = step->call->upscale ? 2 : 1;
    int begin = part.row * window.stride - step->y.pad_before;
    int end = begin + (part.rows - 1) * window.stride + window_span(&window);
    window.pad_before = MAX(-begin, 0);
    window.pad_after = MAX(step->y.pad_after - (height - part.row - part.rows) * window.stride, 0);
    used->row = MAX(begin, 0) / factor;
    used->rows = (int)ceil_div(MAX(end - window.pad_after, 0), factor) - used->row;
    return window;
}

// The rows of its input that some rows of a resize lie between.
static Part sampled_rows(const Step *step, Part part) {
    const NativeSampling *axis = &step->call->sampling_y;
    const EthosuExtent *input = &step->maps[ETHOSU_IFM].size;
    int64_t first = clamp(sampled_input(axis, part.row), 0, input->height - 1);
    int64_t last = clamp(sampled_input(axis, part.row + part.rows - 1) + 1, 0, input->height - 1);
    return (Part){.row = (int)first, .rows = (int)(last - first + 1), .channels = input->depth};
}

Part step_part_used(const Step *step, EthosuMapRole role, Part part) {
    Part used = part;
    const FeatureMap *map = &step->maps[role];
    if (role == ETHOSU_IFM && step->call->kind == NATIVE_RESIZE) return sampled_rows(step, part);
    if (step_uses_whole(step, role)) return (Part){.rows = map->size.height, .channels = map->size.depth};
    if (role == ETHOSU_IFM) {
        window_of_rows(step, part, &used);
        if (step->call->kind == NATIVE_CONV || step->call->kind == NATIVE_SUM_POOL ||
            step->call->kind == NATIVE_MATMUL || step->stores_transposed)
            used = (Part){.row = used.row, .rows = used.rows, .channels = map->size.depth};
    } else if (role == ETHOSU_IFM2 && step->computed) {
        used = (Part){.rows = 1, .channels = map->size.depth};
    } else if (role == ETHOSU_IFM2) {
        if (map->size.height == 1) used = (Part){.rows = 1, .channel = used.channel, .channels = used.channels};
        if (map->size.depth == 1) used = (Part){.row = used.row, .rows = used.rows, .channels = 1};
    }
    return used;
}

ChainLink step_head(const Step *step) {
    ChainLink head = {.node = step->node, .call = step->call};
    const FeatureMap *maps = step->maps;
    head.operands[step->swaps_operands] =
        (KernelOperand){.source = OPERAND_FROM_MAP, .index = ETHOSU_IFM, .type = maps[ETHOSU_IFM].type};
    if (native_is_binary(step->call->kind) || step->call->kind == NATIVE_MATMUL)
        head.operands[!step->swaps_operands] =
            (KernelOperand){.source = step->broadcast.is_scalar ? OPERAND_FROM_SCALAR : OPERAND_FROM_MAP,
                            .index = ETHOSU_IFM2,
                            .scalar = step->scalar,
                            .type = maps[ETHOSU_IFM2].type};
    return head;
}

static EthosuSampling sampling_of(const NativeSampling *axis, int inputs) {
    return (EthosuSampling){
        .unit = (int)axis->unit, .step = (int)axis->step, .offset = (int)axis->offset, .length = inputs};
}

static void turn_sideways(const Step *step, EthosuWork *work) {
    work->ofm = (EthosuExtent){work->ofm.width, work->ofm.height, work->ofm.depth};
    work->x = work->y;
    work->y = step->x;
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++) work->maps[role].stride_x = step->maps[role].stride_y;
    EthosuBroadcast *broadcast = &work->maps[ETHOSU_IFM2].broadcast;
    bool repeats_columns = broadcast->columns;
    broadcast->columns = broadcast->rows;
    // A single row may be said to repeat or not.
    if (work->ofm.height > 1) broadcast->rows = repeats_columns;
}

static void set_computed_weights(const Step *step, EthosuWork *work) {
    work->weight_region = work->scale_region = step->maps[ETHOSU_IFM2].buffer->region;
    for (int i = 0; i < ETHOSU_MAX_WEIGHT_STREAMS; i++) {
        work->weight_bytes += step->computed->weights[i].bytes;
        work->scale_bytes += step->computed->scales[i].bytes;
    }
}

// The alignment of the rows that the hardware sees in a part of a map.
static int row_alignment(const Step *step, const FeatureMap *map, Part part) {
    if (map->bricks) return ETHOSU_ALIGNMENT;
    Part used = step_part_used(step, (EthosuMapRole)(map - step->maps), part);
    int64_t start = map->offset + used.row * map->stride_y + used.channel * scalar_bytes(map->type);
    int rows = step->is_sideways ? map->size.width : used.rows;
    int64_t stride = step->is_sideways ? map->stride_x : map->stride_y;
    return common_alignment(ETHOSU_ALIGNMENT, start | (rows > 1 ? stride : 0));
}

EthosuWork step_work(const EthosuSystem *system, const Step *step, Part part) {
    ASSERT(part.row >= 0 && part.rows > 0 && part.row + part.rows <= step_whole(step).rows);
    Part used;
    EthosuWork work = {
        .ofm = {part.rows, step->maps[ETHOSU_OFM].size.width, part.channels},
        .ifm_depth = step_part_used(step, ETHOSU_IFM, part).channels,
        .y = window_of_rows(step, part, &used),
        .x = step->x,
        .upscale = (EthosuUpscale)step->call->upscale,
        .function = (EthosuFunction)step->call->stage.function,
        .swaps_operands = step->swaps_operands,
    };
    step_each_map(map, step) {
        work.maps[map - step->maps] = (EthosuAccess){.storage = ETHOSU_IN_MEMORY,
                                                     .region = map->buffer->region,
                                                     .element_bytes = scalar_bytes(map->type),
                                                     .bricks = map->bricks,
                                                     .stride_x = map->stride_x,
                                                     .alignment = row_alignment(step, map, part)};
    }
    work.maps[ETHOSU_IFM2].broadcast = step->broadcast;
    if (step->stores_transposed) {
        work.transposition = ETHOSU_HCW;
        work.ofm = ethosu_stored_extent(work.ofm, ETHOSU_HCW);
    }
    if (step->call->kind == NATIVE_RESIZE) {
        // The hardware counts both its outputs and its inputs from the first that the kernel has.
        NativeSampling rows = step->call->sampling_y;
        used = sampled_rows(step, part);
        rows.offset += part.row * rows.step - used.row * rows.unit;
        work.sampling_y = sampling_of(&rows, used.rows);
        work.sampling_x = sampling_of(&step->call->sampling_x, step->maps[ETHOSU_IFM].size.width);
    }
    if (step->is_sideways) turn_sideways(step, &work);
    if (step->computed) set_computed_weights(step, &work);
    ethosu_generation(system->config)->select_kernel(system->config, step, &work);
    return work;
}

bool step_stages_own_scales(const EthosuSystem *system, const Step *step) {
    return step_has_own_scales(step) && ethosu_generation(system->config)->reads_scales_slowly;
}

void step_stage_work(const EthosuSystem *system, const Step *step, EthosuWork *work) {
    if (step->filter) work->weight_region = ethosu_sram_region(system);
    if (step->filter && (!step_has_own_scales(step) || step_stages_own_scales(system, step)))
        work->scale_region = ethosu_sram_region(system);
    step_each_map(map, step) {
        if (map->buffer == step->operand) work->maps[map - step->maps].region = ethosu_sram_region(system);
    }
}
