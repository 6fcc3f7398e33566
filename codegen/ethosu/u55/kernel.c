// From a part of a step to the kernel that computes it.
#include "codegen/ethosu/u55/kernel.h"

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

Part step_part_used(const Step *step, EthosuMapRole role, Part part) {
    Part used = part;
    const FeatureMap *map = &step->maps[role];
    if (role == ETHOSU_IFM) {
        window_of_rows(step, part, &used);
        if (step->call->kind == NATIVE_CONV || step->call->kind == NATIVE_SUM_POOL)
            used = (Part){used.row, used.rows, 0, map->size.depth};
    } else if (role == ETHOSU_IFM2 && step->computed) {
        used = (Part){0, 1, 0, map->size.depth};
    } else if (role == ETHOSU_IFM2) {
        if (map->size.height == 1) used = (Part){0, 1, used.channel, used.channels};
        if (map->size.depth == 1) used = (Part){used.row, used.rows, 0, 1};
    }
    return used;
}

// Whether an identity only moves and clamps stored values, which a max pool does twice as fast as an average.
static bool is_plain_copy(const Step *step) {
    const NativeStage *stage = &step->call->stage;
    return stage->scale.multiplier == 1 && stage->scale.shift == 0 && !stage->function && !step->call->upscale &&
           stage->zero_point == step->call->zero_points[0] && stage->dtype.storage == step->maps[ETHOSU_IFM].type;
}

static void set_operation(const Step *step, EthosuWork *work) {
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
}

static void turn_sideways(const Step *step, EthosuWork *work) {
    work->ofm = (EthosuExtent){work->ofm.width, work->ofm.height, work->ofm.depth};
    work->x = work->y;
    work->y = step->x;
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++) work->maps[role].stride_x = step->maps[role].stride_y;
    work->broadcast &= ~(unsigned)(ETHOSU_BROADCAST_H | ETHOSU_BROADCAST_W);
    if (step->broadcast & ETHOSU_BROADCAST_H) work->broadcast |= ETHOSU_BROADCAST_H | ETHOSU_BROADCAST_W;
}

// Codes are in depth-first order, for one block of channels.
static void set_computed_weights(const Step *step, EthosuWork *work) {
    work->weight_region = work->scale_region = step->maps[ETHOSU_IFM2].buffer->region;
    for (int core = 0; core < ETHOSU_MAX_CORES; core++) {
        work->weight_bytes += step->computed->weights[core].bytes;
        work->scale_bytes += step->computed->scales[core].bytes;
    }
}

EthosuWork step_work(const EthosuSystem *system, const Step *step, Part part) {
    Part used;
    EthosuWork work = {
        .ofm = {part.rows, step->maps[ETHOSU_OFM].size.width, part.channels},
        .ifm_depth = step_part_used(step, ETHOSU_IFM, part).channels,
        .y = window_of_rows(step, part, &used),
        .x = step->x,
        .upscale = (EthosuUpscale)step->call->upscale,
        .has_function = step->call->stage.function != NATIVE_NO_FUNCTION,
        .broadcast = step->broadcast,
    };
    set_operation(step, &work);
    step_each_map(map, step) {
        work.maps[map - step->maps] =
            (EthosuAccess){map->buffer->region, scalar_bytes(map->type), map->bricks, map->stride_x};
    }
    if (step->is_sideways) turn_sideways(step, &work);
    if (step->computed) set_computed_weights(step, &work);
    else work.part_kernel_first = filter_suits_part_kernel(system->config, &work);
    return work;
}

void step_stage_work(const EthosuSystem *system, const Step *step, EthosuWork *work) {
    if (step->filter) work->weight_region = work->scale_region = ethosu_sram_region(system);
    step_each_map(map, step) {
        if (map->buffer == step->operand) work->maps[map - step->maps].region = ethosu_sram_region(system);
    }
}
