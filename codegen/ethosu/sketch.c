// A sketch becomes a step that belongs to no program, and then takes the way of any other to its block and its cost.
#include "codegen/ethosu/sketch.h"

#include "codegen/ethosu/generation.h"
#include "codegen/ethosu/schedule/estimate.h"

// The weights are not known. Trained ones take about seven bits each, and the padding around them next to nothing.
static const WeightProfile TRAINED_WEIGHTS = {.zero_share = 0, .bits_per_nonzero = 7};

KernelSketch sketch_pointwise(NativeKind kind, EthosuExtent result, Scalar type) {
    return (KernelSketch){.kind = kind,
                          .result = result,
                          .input_depth = result.depth,
                          .taps = {1, 1},
                          .strides = {1, 1},
                          .dilation = {1, 1},
                          .type = type};
}

static FeatureMap dense_map(Buffer *buffer, EthosuExtent size, Scalar type) {
    int64_t pixel_bytes = (int64_t)size.depth * scalar_bytes(type);
    return (FeatureMap){.buffer = buffer,
                        .size = size,
                        .stride_y = size.width * pixel_bytes,
                        .stride_x = pixel_bytes,
                        .stride_brick = ETHOSU_BRICK * scalar_bytes(type),
                        .type = type};
}

static double find_cycles(const EthosuSystem *system, const KernelSketch *sketch) {
    NativeCall call = {.kind = sketch->kind, .aligned = NATIVE_UNALIGNED};
    call.stage.function = sketch->has_table ? NATIVE_TABLE : NATIVE_NO_FUNCTION;
    Step step = {.call = &call,
                 .y = {.taps = sketch->taps[0], .stride = sketch->strides[0], .dilation = sketch->dilation[0]},
                 .x = {.taps = sketch->taps[1], .stride = sketch->strides[1], .dilation = sketch->dilation[1]}};
    EthosuExtent input = {.height = (sketch->result.height - 1) * step.y.stride + window_span(&step.y),
                          .width = (sketch->result.width - 1) * step.x.stride + window_span(&step.x),
                          .depth = sketch->input_depth};
    Buffer sram = {.region = ethosu_sram_region(system)};
    step.maps[ETHOSU_IFM] = dense_map(&sram, input, sketch->type);
    step.maps[ETHOSU_OFM] = dense_map(&sram, sketch->result, sketch->type);
    if (sketch->is_scattered) step.maps[ETHOSU_OFM].stride_x += ETHOSU_ALIGNMENT;
    if (native_is_elementwise(sketch->kind)) step.maps[ETHOSU_IFM2] = step.maps[ETHOSU_IFM];

    const EthosuGeneration *generation = ethosu_generation(system->config);
    WeightProfile profile = TRAINED_WEIGHTS;
    EthosuWork work = step_work(system, &step, step_whole(&step));
    if (sketch->kind == NATIVE_CONV || sketch->kind == NATIVE_DEPTHWISE) {
        work.weight_region = work.scale_region = sram.region;
        work.block.depth = ETHOSU_BRICK;
        double taken = 1.0 / (step.y.taps * step.x.taps * sketch->input_depth);
        if (sketch->is_selection) profile = (WeightProfile){.zero_share = 1 - taken, .bits_per_nonzero = 1};
        generation->estimate_weights(system->config, profile, &work);
    }
    generation->choose_block(system, work_has_weights(&work) ? &profile : NULL, &work, NULL);
    int64_t fetched_bytes = work.weight_bytes + work.scale_bytes;
    if (sketch->has_table) fetched_bytes += ETHOSU_TABLE_SLOT_BYTES + DMA_COMMAND_BYTES;
    LoadRate rate = load_rate(system);
    return ethosu_kernel_cost(system, &work).cycles + (double)fetched_bytes * rate.byte_cycles +
           KERNEL_COMMAND_BYTES * rate.command_byte_cycles;
}

double sketch_cycles(Context *ctx, const EthosuSystem *system, const KernelSketch *sketch) {
    // The fields are hashed one by one, as the bytes between them may hold anything.
    const int64_t fields[] = {(intptr_t)system,     sketch->kind,        sketch->result.height, sketch->result.width,
                              sketch->result.depth, sketch->input_depth, sketch->taps[0],       sketch->taps[1],
                              sketch->strides[0],   sketch->strides[1],  sketch->dilation[0],   sketch->dilation[1],
                              sketch->type,         sketch->has_table,   sketch->is_selection,  sketch->is_scattered};
    const void *key = hash_key(hash_bytes(0, fields, sizeof fields));
    double *cycles = map_get(&ctx->caches, key);
    if (!cycles) {
        cycles = NEW(ctx->arena, double);
        *cycles = find_cycles(system, sketch);
        map_put(ctx->arena, &ctx->caches, key, cycles);
    }
    return *cycles;
}

void sketch_use_system(Context *ctx, const EthosuSystem *system) {
    map_put(ctx->arena, &ctx->caches, system->config, system);
}

const EthosuSystem *sketch_system(Context *ctx, const EthosuConfig *config) {
    if (!map_get(&ctx->caches, config)) {
        EthosuSystem *standard = NEW(ctx->arena, EthosuSystem);
        *standard = ethosu_default_system(config);
        sketch_use_system(ctx, standard);
    }
    return map_get(&ctx->caches, config);
}
