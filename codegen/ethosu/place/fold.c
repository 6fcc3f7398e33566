// Folds a call on views of any rank into steps on feature maps, which have three axes of limited length.
#include "codegen/ethosu/sketch.h"
#include <stdlib.h>

#include "codegen/ethosu/generation.h"

enum { FIRST, SECOND, RESULT, OPERANDS }; // in the order of the call, which need not be that of the hardware

typedef struct Axis {
    int64_t length;
    int64_t strides[OPERANDS];
} Axis;

typedef struct Axes {
    Axis items[MAX_RANK + 1];
    int count;
} Axes;

typedef struct Folder {
    Program *program;
    Step step;                   // what all the steps share
    const View *views[OPERANDS]; // the second may have no buffer
    Axes loops;                  // each index of these is a step of its own
    Axis y, x, z;                // of the result
} Folder;

static const Axis UNIT_AXIS = {.length = 1};
static const EthosuWindow NO_WINDOW = {.taps = 1, .stride = 1, .dilation = 1};

// Axes

static Axis axis_of(const Folder *folder, int index) {
    Axis axis = {.length = folder->views[RESULT]->shape.dims[index]};
    for (int i = 0; i < OPERANDS; i++) axis.strides[i] = folder->views[i]->strides[index];
    return axis;
}

// Keeps the axes in the order in which the result lies in memory.
static void add_axis(Axes *axes, Axis axis) {
    if (axis.length == 1) return;
    int at = axes->count++;
    for (; at > 0 && llabs(axes->items[at - 1].strides[RESULT]) < llabs(axis.strides[RESULT]); at--)
        axes->items[at] = axes->items[at - 1];
    axes->items[at] = axis;
}

static Axis take_axis(Axes *axes, int index) {
    Axis axis = axes->items[index];
    memmove(&axes->items[index], &axes->items[index + 1], (size_t)(--axes->count - index) * sizeof axis);
    return axis;
}

static bool continues(const Axis *outer, const Axis *inner) {
    for (int i = 0; i < OPERANDS; i++)
        if (outer->strides[i] != inner->length * inner->strides[i]) return false;
    return true;
}

// Joins axes until no more than `wanted` are left, if it can.
static void join_axes(Axes *axes, int wanted) {
    for (int i = 0; i + 1 < axes->count && axes->count > wanted;) {
        if (continues(&axes->items[i], &axes->items[i + 1])) {
            int64_t length = take_axis(axes, i).length;
            axes->items[i].length *= length;
        } else {
            i++;
        }
    }
}

// Takes the `count` longest axes, in their order, and leaves the rest as loops.
static Axes take_longest(Folder *folder, int count) {
    join_axes(&folder->loops, count);
    Axes longest = folder->loops;
    folder->loops.count = 0;
    while (longest.count > count) {
        int shortest = 0;
        for (int i = 1; i < longest.count; i++)
            if (longest.items[i].length < longest.items[shortest].length) shortest = i;
        add_axis(&folder->loops, take_axis(&longest, shortest));
    }
    while (longest.count < count) longest.items[longest.count++] = UNIT_AXIS;
    return longest;
}

static void choose_plane(Folder *folder) {
    Axes plane = take_longest(folder, 2);
    folder->y = plane.items[0];
    folder->x = plane.items[1];
}

// Steps

static FeatureMap feature_map(const Folder *folder, int operand, const int64_t offsets[OPERANDS], EthosuExtent size) {
    const View *view = folder->views[operand];
    const NativeCall *call = folder->step.call;
    return (FeatureMap){
        .buffer = view->buffer,
        .size = size,
        .offset = offsets[operand],
        .stride_y = folder->y.strides[operand],
        .stride_x = folder->x.strides[operand],
        .stride_brick = ETHOSU_BRICK * scalar_bytes(view->type),
        .type = view->type,
        .zero_point = operand == RESULT ? call->stage.zero_point : call->zero_points[operand],
    };
}

static EthosuBroadcast repeated_axes(const Folder *folder, int operand) {
    return (EthosuBroadcast){
        .rows = folder->y.length > 1 && !folder->y.strides[operand],
        .columns = folder->x.length > 1 && !folder->x.strides[operand],
        .channels = folder->z.length > 1 && !folder->z.strides[operand],
    };
}

static bool is_one_constant(const Folder *folder, int operand) {
    const Buffer *buffer = folder->views[operand]->buffer;
    return buffer->data && buffer->bytes == scalar_bytes(folder->views[operand]->type);
}

// Ranks how much an operand needs to be IFM2, which alone can repeat or be a register.
static int need_for_ifm2(const Folder *folder, int operand) {
    EthosuBroadcast repeated = repeated_axes(folder, operand);
    return 8 * repeated.channels + 4 * repeated.columns + 2 * repeated.rows + is_one_constant(folder, operand);
}

static void set_operands(const Folder *folder, const int64_t offsets[OPERANDS], Step *step) {
    EthosuExtent size = step->maps[ETHOSU_OFM].size;
    step->swaps_operands = need_for_ifm2(folder, FIRST) > need_for_ifm2(folder, SECOND);
    int second = step->swaps_operands ? FIRST : SECOND;
    step->maps[ETHOSU_IFM] = feature_map(folder, step->swaps_operands ? SECOND : FIRST, offsets, size);

    step->broadcast = repeated_axes(folder, second);
    if (is_one_constant(folder, second))
        step->broadcast = (EthosuBroadcast){.rows = true, .columns = true, .channels = true};
    if (step->broadcast.rows) size.height = 1;
    if (step->broadcast.columns) size.width = 1;
    if (step->broadcast.channels) size.depth = 1;
    FeatureMap *map = &step->maps[ETHOSU_IFM2];
    *map = feature_map(folder, second, offsets, size);
    int scalar_room = folder->program->system->config->architecture->scalar_bytes;
    if (is_one_constant(folder, second) && scalar_bytes(map->type) <= scalar_room) {
        step->scalar = (int32_t)scalar_load_int(map->type, map->buffer->data, 0);
        step->broadcast = (EthosuBroadcast){.is_scalar = true};
        map->buffer = NULL;
    }
}

// Trims the padding to what the last window touches, and returns how much of the input is read.
static int fit_window(EthosuWindow *window, int outputs, int64_t inputs, bool upscaled) {
    int64_t reach = (int64_t)(outputs - 1) * window->stride + window_span(window) - window->pad_before;
    window->pad_after = (int)MAX(reach - (inputs << upscaled), 0);
    return (int)ceil_div(MAX(reach - window->pad_after, 0), 1 << upscaled);
}

static bool is_trivial(const EthosuWindow *window) {
    return window->taps == 1 && window->stride == 1 && !window->pad_before && !window->pad_after;
}

// The inputs that some outputs of a resize reach.
static int sampled_length(const NativeSampling *axis, int outputs, int64_t inputs) {
    return (int)clamp(floor_div((outputs - 1) * axis->step + axis->offset, axis->unit) + 2, 1, inputs);
}

// Sets the maps of the U85's kernels whose operands have shapes of their own.
static void set_whole_operands(const Folder *folder, const int64_t offsets[OPERANDS], Step *step) {
    FeatureMap *ofm = &step->maps[ETHOSU_OFM];
    const NativeCall *call = step->call;
    const int64_t *input = folder->views[FIRST]->shape.dims;
    EthosuExtent size = ofm->size;
    if (step->stores_transposed) {
        ofm->size = ethosu_stored_extent(size, ETHOSU_HCW);
        ofm->stride_x = folder->z.strides[RESULT];
    } else if (call->kind == NATIVE_RESIZE) {
        size.height = sampled_length(&call->sampling_y, size.height, input[1]);
        size.width = sampled_length(&call->sampling_x, size.width, input[2]);
    } else if (call->kind == NATIVE_GATHER) {
        step->maps[ETHOSU_IFM2] = feature_map(folder, SECOND, offsets, (EthosuExtent){size.height, 1, 1});
        size.height = (int)input[0];
    } else {
        size.depth = (int)input[1];
        step->maps[ETHOSU_IFM2] = feature_map(folder, SECOND, offsets, (EthosuExtent){ofm->size.depth, 1, size.depth});
    }
    step->maps[ETHOSU_IFM] = feature_map(folder, FIRST, offsets, size);
}

static void push_step(const Folder *folder, const int64_t offsets[OPERANDS], EthosuExtent size) {
    Step step = folder->step;
    const NativeCall *call = step.call;
    step.maps[ETHOSU_OFM] = feature_map(folder, RESULT, offsets, size);
    if (native_takes_rows(call->kind) || call->kind == NATIVE_RESIZE || step.stores_transposed) {
        set_whole_operands(folder, offsets, &step);
    } else if (folder->views[SECOND]->buffer) {
        set_operands(folder, offsets, &step);
    } else if (native_is_pointwise(call->kind)) {
        step.maps[ETHOSU_IFM] = feature_map(folder, FIRST, offsets, size);
    } else {
        const int64_t *input = folder->views[FIRST]->shape.dims;
        bool upscaled = call->upscale != NATIVE_UPSCALE_NONE;
        if (upscaled || !is_trivial(&step.y)) size.height = fit_window(&step.y, size.height, input[1], upscaled);
        if (upscaled || !is_trivial(&step.x)) size.width = fit_window(&step.x, size.width, input[2], upscaled);
        size.depth = (int)input[3];
        step.maps[ETHOSU_IFM] = feature_map(folder, FIRST, offsets, size);
    }
    vec_push(folder->program->ctx->arena, &folder->program->steps, step);
}

// Only axes without a window can be too long: the offload table has seen to that.
static void push_pieces(const Folder *folder, const int64_t offsets[OPERANDS]) {
    const Axis *y = &folder->y, *x = &folder->x, *z = &folder->z;
    for (int64_t row = 0; row < y->length; row += ETHOSU_MAX_LENGTH)
        for (int64_t column = 0; column < x->length; column += ETHOSU_MAX_LENGTH)
            for (int64_t channel = 0; channel < z->length; channel += ETHOSU_MAX_LENGTH) {
                int64_t at[OPERANDS];
                for (int i = 0; i < OPERANDS; i++)
                    at[i] = offsets[i] + row * y->strides[i] + column * x->strides[i] + channel * z->strides[i];
                push_step(folder, at,
                          (EthosuExtent){(int)MIN(y->length - row, ETHOSU_MAX_LENGTH),
                                         (int)MIN(x->length - column, ETHOSU_MAX_LENGTH),
                                         (int)MIN(z->length - channel, ETHOSU_MAX_LENGTH)});
            }
}

static void push_loops(const Folder *folder, int depth, const int64_t offsets[OPERANDS]) {
    if (depth == folder->loops.count) {
        push_pieces(folder, offsets);
        return;
    }
    const Axis *axis = &folder->loops.items[depth];
    for (int64_t index = 0; index < axis->length; index++) {
        int64_t at[OPERANDS];
        for (int i = 0; i < OPERANDS; i++) at[i] = offsets[i] + index * axis->strides[i];
        push_loops(folder, depth + 1, at);
    }
}

// Calls

static bool can_be_depth(const Folder *folder, const Axis *axis) {
    for (int i = 0; i < OPERANDS; i++)
        if (axis->strides[i] && axis->strides[i] != scalar_bytes(folder->views[i]->type)) return false;
    return axis->strides[FIRST] || axis->strides[SECOND];
}

// The output stage takes channels eight at a time, or a brick at a time where the MAC array gives as many.
static bool wastes_lanes(const Folder *folder, int64_t depth) {
    int64_t lanes = clamp(folder->program->system->config->micro_block.depth, ETHOSU_IFM_GROUP, ETHOSU_BRICK);
    return 8 * round_up(depth, lanes) > 9 * depth;
}

static void fold_pointwise(Folder *folder) {
    Axes *axes = &folder->loops;
    if (axes->count && can_be_depth(folder, &vec_last(axes))) {
        folder->z = vec_pop(axes);
        join_axes(axes, 2);
        while (axes->count && continues(&vec_last(axes), &folder->z) &&
               (axes->count > 2 || wastes_lanes(folder, folder->z.length)) &&
               folder->z.length * vec_last(axes).length <= ETHOSU_MAX_LENGTH)
            folder->z.length *= vec_pop(axes).length;
    }
    choose_plane(folder);
}

static EthosuWindow window_of(const NativeAxis *axis) {
    return (EthosuWindow){.taps = (int)axis->taps,
                          .stride = (int)axis->stride,
                          .dilation = axis->taps > 1 ? (int)axis->dilation : 1,
                          .pad_before = (int)axis->pad_before,
                          .pad_after = (int)axis->pad_after};
}

// An axis without a window is as free as the batch.
static void fold_windowed(Folder *folder) {
    const NativeCall *call = folder->step.call;
    EthosuWindow *windows[2] = {&folder->step.y, &folder->step.x};
    Axis *plane[2] = {&folder->y, &folder->x};
    bool is_free[2];
    folder->step.y = window_of(&call->y);
    folder->step.x = window_of(&call->x);
    folder->z = axis_of(folder, 3);
    add_axis(&folder->loops, axis_of(folder, 0));
    for (int i = 0; i < 2; i++) {
        *plane[i] = axis_of(folder, 1 + i);
        if (plane[i]->length == 1 && !call->upscale) windows[i]->stride = 1;
        is_free[i] = is_trivial(windows[i]) && !call->upscale;
        if (is_free[i]) add_axis(&folder->loops, *plane[i]);
    }
    if (is_free[0] && is_free[1]) choose_plane(folder);
    else if (is_free[0] || is_free[1]) *plane[is_free[1]] = take_longest(folder, 1).items[0];
}

// Whether a convolution of a few columns fills the array so much better on its side that this is worth the bricks that
// its maps can then not have. Pixels are then moved one by one, so they must be deep.
static bool fills_better_sideways(const EthosuConfig *config, const Step *step) {
    enum { BURST_BYTES = 32 };
    const EthosuExtent *size = &step->maps[ETHOSU_OFM].size, *micro = &config->micro_block;
    if (!step->call->weights || window_span(&step->x) > ETHOSU_SUB_KERNEL) return false;
    step_each_map(map, step) {
        if (map->size.depth * scalar_bytes(map->type) < BURST_BYTES) return false;
    }
    return 10 * round_up(size->width, micro->height) * round_up(size->height, micro->width) <
           9 * round_up(size->height, micro->height) * round_up(size->width, micro->width);
}

// A single row becomes a column, which can be cut into stripes. The hardware is given either as a row.
static void orient(const EthosuConfig *config, Step *step) {
    // The hardware takes each operand of a matrix product as one row.
    step->is_sideways = step->call->kind == NATIVE_MATMUL;
    if (step->call->upscale || native_takes_rows(step->call->kind) || step->call->kind == NATIVE_RESIZE ||
        step->stores_transposed)
        return;
    if (step->maps[ETHOSU_OFM].size.height == 1 && is_trivial(&step->y) && step->maps[ETHOSU_OFM].size.width > 1) {
        step->y = step->x;
        step->x = NO_WINDOW;
        step_each_map(map, step) {
            map->size = (EthosuExtent){map->size.width, 1, map->size.depth};
            map->stride_y = map->stride_x;
        }
        step->broadcast.rows |= step->broadcast.columns;
    }
    const EthosuExtent *size = &step->maps[ETHOSU_OFM].size;
    bool is_column = size->width == 1 && is_trivial(&step->x);
    step->is_sideways = size->height > 1 && (is_column || fills_better_sideways(config, step));
}

static double step_count(const Folder *folder) {
    double count = (double)ceil_div(folder->y.length, ETHOSU_MAX_LENGTH) *
                   (double)ceil_div(folder->x.length, ETHOSU_MAX_LENGTH) *
                   (double)ceil_div(folder->z.length, ETHOSU_MAX_LENGTH);
    vec_each(axis, &folder->loops) count *= (double)axis->length;
    return count;
}

// Keeps a copy from reading along an axis with a negative stride, which Arm's compiler never does. It reads forwards
// and writes backwards instead, as that compiler's reversals do. Two elements are just copied one by one, since Linux's
// driver takes no negative stride at all.
static void read_forwards(Folder *folder, Axis *axis, int64_t offsets[OPERANDS]) {
    if (axis->length == 1 || axis->strides[FIRST] >= 0) return;
    if (axis->length == 2) {
        add_axis(&folder->loops, *axis);
        *axis = UNIT_AXIS;
        return;
    }
    for (int i = 0; i < OPERANDS; i++) {
        offsets[i] += (axis->length - 1) * axis->strides[i];
        axis->strides[i] = -axis->strides[i];
    }
}

static void finish(Folder *folder) {
    Program *program = folder->program;
    int64_t offsets[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) offsets[i] = folder->views[i]->offset;
    read_forwards(folder, &folder->y, offsets);
    read_forwards(folder, &folder->x, offsets);
    bool reverses_both =
        folder->y.length > 1 && folder->y.strides[RESULT] < 0 && folder->x.length > 1 && folder->x.strides[RESULT] < 0;
    if (reverses_both && ethosu_generation(program->system->config)->reverses_one_axis) {
        Axis *shorter = folder->y.length < folder->x.length ? &folder->y : &folder->x;
        add_axis(&folder->loops, *shorter);
        *shorter = UNIT_AXIS;
    }
    if (program->steps.count + step_count(folder) > ETHOSU_MAX_STEPS) {
        if (!program->too_long_at) program->too_long_at = folder->step.node;
        return;
    }
    ASSERT(folder->y.length > 0 && folder->x.length > 0 && folder->z.length > 0);
    int first = program->steps.count;
    push_loops(folder, 0, offsets);
    for (int i = first; i < program->steps.count; i++) orient(program->system->config, &program->steps.items[i]);
}

static Folder start(Program *program, const Node *node, const NativeCall *call, const View inputs[2],
                    const View *output) {
    return (Folder){
        .program = program,
        .step = {.node = node, .call = call, .y = NO_WINDOW, .x = NO_WINDOW},
        .views = {&inputs[0], &inputs[1], output},
        .z = UNIT_AXIS,
    };
}

// Transposes
//
// A copy that moves the last axis has maps of one channel, which leave seven of the array's eight lanes idle. A
// convolution whose weights are all 0 or 1 can fill them. The timing model chooses between the two.

enum { LANES = ETHOSU_IFM_GROUP, MOST_MIXED = 256 };

// Gives the cycles of a kernel over so many pixels, in rows that are long enough to fill any block.
static double cycles_over(const Folder *folder, KernelSketch sketch, int64_t pixels) {
    enum { ROW_PIXELS = 64 };
    sketch.result.width = (int)MIN(pixels, ROW_PIXELS);
    sketch.result.height = (int)MIN(ceil_div(pixels, ROW_PIXELS), ETHOSU_MAX_LENGTH);
    return sketch_cycles(folder->program->ctx, folder->program->system, &sketch);
}

static double thin_copy_cycles(const Folder *folder, Scalar type, int64_t elements) {
    KernelSketch copy = sketch_pointwise(NATIVE_MAX_POOL, (EthosuExtent){.depth = 1}, type);
    copy.is_scattered = true;
    return cycles_over(folder, copy, elements);
}

static int64_t element_count(const Axes *axes) {
    int64_t count = 1;
    vec_each(axis, axes) count *= axis->length;
    return count;
}

// Has a copy's steps be convolutions, whose output channel i takes input `picks[i]` of `taps` rows by `depth` channels.
static void pick_by_weights(Folder *folder, View *input, int taps, int depth, const int64_t *picks) {
    Arena *arena = folder->program->ctx->arena;
    int count = taps * depth;
    Tensor *weights = tensor_new(arena, PLAIN(SCALAR_INT8), &(Shape){4, {count, taps, 1, depth}});
    for (int i = 0; i < count; i++) ((int8_t *)weights->data)[(int64_t)i * count + picks[i]] = 1;
    NativeCall *call = COPY_ARRAY(arena, NativeCall, folder->step.call, 1);
    call->kind = NATIVE_CONV;
    call->weights = weights;
    folder->step.call = call;
    folder->step.y.taps = taps;
    folder->z = (Axis){count, {[RESULT] = scalar_bytes(folder->views[RESULT]->type)}};
    input->shape = (Shape){4, {1, taps, 1, depth}};
}

// Whether a convolution could follow the axes that are left. Where reversing is a setting of the store, Arm's compiler
// gives it only to pools.
static bool convolution_can_follow(const Folder *folder) {
    if (!ethosu_generation(folder->program->system->config)->reverses_one_axis) return true;
    vec_each(axis, &folder->loops) {
        if (axis->strides[RESULT] < 0 || (axis->strides[FIRST] < 0 && axis->length > 2)) return false;
    }
    return true;
}

// Where the innermost axes only change the order within a short run, as a channel shuffle does, a 1x1 window mixes it.
static bool mix_runs(Folder folder, View input) {
    int64_t in_bytes = scalar_bytes(input.type), out_bytes = scalar_bytes(folder.views[RESULT]->type);
    int64_t picks[MOST_MIXED] = {0}, count = 1, least = 0, greatest = 0;
    while (count == 1 || greatest - least + 1 != count) {
        if (!folder.loops.count) return false;
        Axis axis = vec_pop(&folder.loops);
        if (axis.strides[RESULT] != count * out_bytes || count * axis.length > MOST_MIXED) return false;
        int64_t step = axis.strides[FIRST] / in_bytes;
        for (int64_t i = count; i < count * axis.length; i++) picks[i] = picks[i - count] + step;
        if (step < 0) least += (axis.length - 1) * step;
        else greatest += (axis.length - 1) * step;
        count *= axis.length;
    }
    if (!convolution_can_follow(&folder)) return false;
    int64_t runs = element_count(&folder.loops);
    KernelSketch mixing = sketch_pointwise(NATIVE_CONV, (EthosuExtent){.depth = (int)count}, input.type);
    mixing.is_selection = true;
    if (cycles_over(&folder, mixing, runs) > thin_copy_cycles(&folder, input.type, runs * count)) return false;

    for (int64_t i = 0; i < count; i++) picks[i] -= least;
    input.offset += least * in_bytes;
    folder.views[FIRST] = &input;
    pick_by_weights(&folder, &input, 1, (int)count, picks);
    choose_plane(&folder);
    finish(&folder);
    return true;
}

// Otherwise a window of eight rows and one channel runs along the rows, and gives each column as eight channels.
static bool turn_rows(Folder folder, View input) {
    static const int64_t in_order[LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
    int64_t in_bytes = scalar_bytes(input.type), out_bytes = scalar_bytes(folder.views[RESULT]->type);
    Axis rows = vec_pop(&folder.loops);
    int along = 0;
    while (along < folder.loops.count && folder.loops.items[along].strides[FIRST] != in_bytes) along++;
    if (along == folder.loops.count || rows.strides[RESULT] != out_bytes || rows.strides[FIRST] < 0) return false;
    folder.x = take_axis(&folder.loops, along);
    folder.y = (Axis){1, {[FIRST] = rows.strides[FIRST]}};
    int rows_at_once = (int)MIN(rows.length, LANES);
    KernelSketch turning =
        sketch_pointwise(NATIVE_CONV, (EthosuExtent){.height = 1, .depth = rows_at_once}, input.type);
    turning.result.width = (int)MIN(folder.x.length, ETHOSU_MAX_LENGTH);
    turning.input_depth = 1;
    turning.taps[0] = rows_at_once;
    turning.is_selection = true;
    double cycles =
        (double)ceil_div(rows.length, LANES) * sketch_cycles(folder.program->ctx, folder.program->system, &turning);
    if (cycles > thin_copy_cycles(&folder, input.type, rows.length * folder.x.length)) return false;

    View output = *folder.views[RESULT];
    folder.views[FIRST] = &input;
    folder.views[RESULT] = &output;
    const Axis groups[2] = {
        {rows.length / LANES, {[FIRST] = LANES * rows.strides[FIRST], [RESULT] = LANES * out_bytes}},
        {rows.length % LANES > 0}};
    for (int i = 0; i < 2; i++) {
        if (!groups[i].length) continue;
        Folder part = folder;
        add_axis(&part.loops, groups[i]);
        pick_by_weights(&part, &input, i == 0 ? LANES : (int)(rows.length % LANES), 1, in_order);
        finish(&part);
        input.offset += groups[i].length * groups[i].strides[FIRST];
        output.offset += groups[i].length * groups[i].strides[RESULT];
    }
    return true;
}

// A U85 needs neither: its copy reads one axis as channels, and stores another as channels.
static bool store_transposed(Folder folder) {
    int64_t in_bytes = scalar_bytes(folder.views[FIRST]->type), out_bytes = scalar_bytes(folder.views[RESULT]->type);
    int along = -1;
    for (int i = 0; i < folder.loops.count; i++) {
        const Axis *axis = &folder.loops.items[i];
        if (axis->strides[FIRST] <= 0 || axis->strides[RESULT] <= 0 || axis->length > ETHOSU_MAX_LENGTH) return false;
        if (axis->strides[FIRST] == in_bytes) along = i;
    }
    folder.x = vec_pop(&folder.loops);
    if (along < 0 || along == folder.loops.count || folder.x.strides[RESULT] != out_bytes) return false;
    folder.z = take_axis(&folder.loops, along);
    folder.y = take_longest(&folder, 1).items[0];
    folder.step.stores_transposed = true;
    finish(&folder);
    return true;
}

// Adds the steps of a copy that moves the last axis, if there is a faster way than one channel at a time.
static bool add_transpose(Folder folder) {
    if (folder.step.call->kind != NATIVE_IDENTITY || !folder.loops.count ||
        can_be_depth(&folder, &vec_last(&folder.loops)))
        return false;
    join_axes(&folder.loops, 1);
    if (ethosu_generation(folder.program->system->config)->transposes_stores && store_transposed(folder)) return true;
    return mix_runs(folder, *folder.views[FIRST]) || turn_rows(folder, *folder.views[FIRST]);
}

// Only IFM2 can repeat. So what every operand repeats along an axis is made once, and then doubled within the result.
static void add_pointwise(Program *program, const Node *node, const NativeCall *call, const View inputs[2],
                          const View *output) {
    for (int axis = 0; axis < output->shape.rank; axis++) {
        if (!view_repeats_along(&inputs[0], axis) || !view_repeats_along(&inputs[1], axis)) continue;
        View once[2] = {view_slice(&inputs[0], axis, 0, 1, 1), view_slice(&inputs[1], axis, 0, 1, 1)};
        View first = view_slice(output, axis, 0, 1, 1);
        add_pointwise(program, node, call, once, &first);
        for (int64_t done = 1, length = output->shape.dims[axis]; done < length; done *= 2) {
            int64_t count = MIN(done, length - done);
            View from = view_slice(output, axis, 0, count, 1), to = view_slice(output, axis, done, count, 1);
            ethosu_add_copy(program, node, &from, &to);
        }
        return;
    }

    // A copy takes elements that are wider than a pool's as several.
    View operands[2] = {inputs[0], inputs[1]}, result = *output;
    Folder folder = start(program, node, call, operands, &result);
    if (call->kind == NATIVE_IDENTITY && scalar_bytes(inputs[0].type) > 2) {
        operands[0].type = result.type = call->stage.dtype.storage;
        int unit = scalar_bytes(result.type);
        add_axis(&folder.loops, (Axis){scalar_bytes(output->type) / unit, {[FIRST] = unit, [RESULT] = unit}});
    }
    for (int axis = 0; axis < output->shape.rank; axis++) add_axis(&folder.loops, axis_of(&folder, axis));
    if (add_transpose(folder)) return;
    fold_pointwise(&folder);
    finish(&folder);
}

void ethosu_add_steps(Program *program, const Node *node, const NativeCall *call, const View inputs[2],
                      const View *output) {
    if (shape_count(&output->shape) == 0) return;
    if (native_is_pointwise(call->kind)) {
        View operands[2] = {view_broadcast(&inputs[0], &output->shape), view_broadcast(&inputs[1], &output->shape)};
        add_pointwise(program, node, call, operands, output);
        return;
    }
    Folder folder = start(program, node, call, inputs, output);
    if (native_takes_rows(call->kind)) {
        folder.y = axis_of(&folder, 0);
        folder.x = UNIT_AXIS;
        folder.z = axis_of(&folder, 1);
    } else if (call->kind == NATIVE_RESIZE) {
        add_axis(&folder.loops, axis_of(&folder, 0));
        folder.y = axis_of(&folder, 1);
        folder.x = axis_of(&folder, 2);
        folder.z = axis_of(&folder, 3);
    } else {
        fold_windowed(&folder);
    }
    finish(&folder);
}

#define RAW_COPY(scalar, least, most)                                                                                  \
    {                                                                                                                  \
        .kind = NATIVE_IDENTITY, .factors = {1, 1}, .aligned = NATIVE_UNALIGNED,                                       \
        .stage = {.scale = {1, 0}, .dtype = {scalar}, .low = (least), .high = (most)},                                 \
    }

void ethosu_add_copy(Program *program, const Node *node, const View *from, const View *to) {
    static const NativeCall copy_bytes = RAW_COPY(SCALAR_INT8, INT8_MIN, INT8_MAX);
    static const NativeCall copy_pairs = RAW_COPY(SCALAR_INT16, INT16_MIN, INT16_MAX);
    const NativeCall *call = scalar_bytes(to->type) == 1 ? &copy_bytes : &copy_pairs;
    View inputs[2] = {*from}, output = *to;
    if (scalar_bytes(to->type) <= 2) inputs[0].type = output.type = call->stage.dtype.storage;
    ethosu_add_steps(program, node, call, inputs, &output);
}
