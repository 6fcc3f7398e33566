// What the native operators compute. The simulator has arithmetic of its own, so each checks the other.
#include <stdlib.h>

#include "codegen/ethosu/ops/definitions.h"
#include "sema/ops/quantised/fixed_point.h"

__extension__ typedef __int128 Wide;

typedef struct Kernel {
    NativeCall call;
    Tensor *out;
    uint16_t curve[CURVE_POINTS]; // for the built-in tanh and sigmoid
} Kernel;

static inline int64_t scaled(int64_t value, NativeScale scale, NativeRounding rounding) {
    Wide product = (Wide)value * scale.multiplier;
    if (rounding != NATIVE_ROUND_TRUNCATE) product += ((Wide)1 << scale.shift) >> 1;
    if (rounding == NATIVE_ROUND_DOUBLE && scale.shift > 31) product += value < 0 ? -(1 << 30) : 1 << 30;
    product >>= scale.shift;
    return product > INT64_MAX / 2 ? INT64_MAX / 2 : (int64_t)MAX(product, INT64_MIN / 2);
}

static int64_t look_up(const NativeStage *stage, int64_t value) {
    int64_t index = value - scalar_min(stage->dtype.storage);
    if (stage->dtype.storage != SCALAR_INT16) return tensor_get_int(stage->table, index);
    const int16_t *segment = (const int16_t *)stage->table->data + 2 * (index >> INT16_SEGMENT_BITS);
    int32_t offset = (int32_t)index & ((1 << INT16_SEGMENT_BITS) - 1);
    return clamp(segment_value(segment[0], segment[1], offset), INT16_MIN, INT16_MAX);
}

// The output stage, after the scaling.
static inline void store(const Kernel *k, int64_t index, int64_t value) {
    const NativeStage *stage = &k->call.stage;
    if (stage->function >= NATIVE_TANH)
        value = (stage->function == NATIVE_TANH ? curve_tanh : curve_sigmoid)(k->curve, value);
    if (stage->dtype.storage != SCALAR_INT32) value += stage->zero_point;
    value = clamp(value, stage->low, stage->high);
    if (stage->function == NATIVE_TABLE) value = look_up(stage, value);
    tensor_set_int(k->out, index, value);
}

// ---- Elementwise

int64_t native_sum(const NativeCall *call, Scalar storage, int64_t a, int64_t b) {
    int64_t operands[2] = {a * call->factors[0], b * call->factors[1]};
    if (call->aligned != NATIVE_UNALIGNED) {
        int headroom = sum_headroom(storage);
        NativeScale scale = {call->alignment.multiplier, call->alignment.shift + headroom};
        operands[call->aligned] = scaled(operands[call->aligned] * (1 << headroom), scale, NATIVE_ROUND_DOUBLE);
        operands[!call->aligned] *= 1 << (headroom - 1);
    }
    int64_t sum = call->kind == NATIVE_ADD ? operands[0] + operands[1] : operands[0] - operands[1];
    return scaled(sum, call->stage.scale, call->stage.rounding);
}

static int64_t combine(const NativeCall *call, int64_t a, int64_t b) {
    NativeScale scale = call->stage.scale;
    NativeRounding rounding = call->stage.rounding;
    switch (call->kind) {
    case NATIVE_MULTIPLY: return scaled(a * b, scale, rounding);
    case NATIVE_ADD:
    case NATIVE_SUBTRACT: return native_sum(call, call->inputs[0].tensor->dtype.storage, a, b);
    case NATIVE_MIN: return MIN(a, b);
    case NATIVE_MAX: return MAX(a, b);
    case NATIVE_LEAKY_RELU: return a < 0 ? scaled(a, scale, rounding) : a;
    case NATIVE_ABS: return scaled(llabs(a), scale, rounding);
    case NATIVE_CLZ: return 32 - bit_length((uint32_t)a);
    case NATIVE_SHR: return scaled(a, (NativeScale){1, (int)clamp(b, 0, 63)}, rounding);
    case NATIVE_SHL: return a * ((int64_t)1 << clamp(b, 0, 31));
    case NATIVE_DIVIDE: return b ? a / b : 0;
    case NATIVE_EQUAL: return -(a == b);
    case NATIVE_NOT_EQUAL: return -(a != b);
    case NATIVE_GREATER_EQUAL: return -(a >= b);
    case NATIVE_GREATER: return -(a > b);
    case NATIVE_AND: return a & b;
    case NATIVE_OR: return a | b;
    case NATIVE_AND_NOT: return a & ~b;
    default: return scaled(a, scale, rounding);
    }
}

// The element of `tensor` that broadcasts to `index` of a result of rank `rank`.
static int64_t broadcast_element(const Tensor *tensor, const int64_t *index, int rank) {
    int64_t flat = 0;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t length = tensor->shape.dims[axis];
        flat = flat * length + (length == 1 ? 0 : index[axis + rank - tensor->shape.rank]);
    }
    return tensor_get_int(tensor, flat);
}

static void run_elementwise(const Kernel *k) {
    const Shape *shape = &k->out->shape;
    int64_t index[MAX_RANK] = {0}, count = shape_count(shape);
    for (int64_t i = 0; i < count; i++, shape_next(shape, index)) {
        int64_t operands[2] = {0};
        for (int j = 0; j < 1 + native_is_binary(k->call.kind); j++)
            operands[j] = broadcast_element(k->call.inputs[j].tensor, index, shape->rank) - k->call.zero_points[j];
        store(k, i, combine(&k->call, operands[0], operands[1]));
    }
}

// ---- Windows

// The values less their zero points, which may vary along `axis`.
static int32_t *centred(Arena *arena, const Tensor *tensor, int axis) {
    int64_t count = tensor_count(tensor), inner = shape_product(&tensor->shape, axis + 1, tensor->shape.rank);
    int32_t *values = NEW_ARRAY(arena, int32_t, count);
    for (int64_t i = 0; i < count; i++)
        values[i] =
            (int32_t)tensor_get_int(tensor, i) - dtype_zero_point(tensor->dtype, i / inner % tensor->shape.dims[axis]);
    return values;
}

enum { IN_PADDING = -1, IN_INSERTED_ZERO = -2 };

// The input position under a tap of the window at `position`.
static int64_t tap_source(const NativeAxis *axis, NativeUpscale upscale, int64_t length, int64_t position,
                          int64_t tap) {
    int64_t place = position * axis->stride + tap * axis->dilation - axis->pad_before;
    int doubled = upscale != NATIVE_UPSCALE_NONE;
    if (place < 0 || place >> doubled >= length) return IN_PADDING;
    return upscale == NATIVE_UPSCALE_ZEROS && place % 2 ? IN_INSERTED_ZERO : place >> doubled;
}

// An argmax takes the maximum of each value times this, plus a number that falls with its tap.
static const int64_t TAP_RANGE = 1 << 20;

static int64_t first_total(const NativeCall *call, int64_t channel) {
    if (call->kind == NATIVE_MAX_POOL || call->kind == NATIVE_ARGMAX_POOL) return INT64_MIN / 2;
    if (call->kind == NATIVE_MIN_POOL) return INT32_MAX;
    return call->bias ? tensor_get_int(call->bias, channel) : 0;
}

// Adds one tap to the totals of one output pixel.
static VECTORISED void accumulate(const NativeCall *call, const int32_t *pixel, const int32_t *weights, int64_t tap,
                                  int64_t depth, int64_t channels, int64_t *totals) {
    int64_t taps = call->y.taps * call->x.taps;
    for (int64_t c = 0; c < channels; c++) {
        if (call->kind == NATIVE_CONV) {
            const int32_t *row = weights + (c * taps + tap) * depth;
            int64_t sum = 0;
            for (int64_t i = 0; i < depth; i++) sum += pixel[i] * row[i];
            totals[c] += sum;
        } else if (call->kind == NATIVE_SUM_POOL) {
            for (int64_t i = 0; i < depth; i++) totals[c] += pixel[i];
            // The accumulator has 32 bits. The rules keep their sums within it, and the simulator refuses any other.
            totals[c] = clamp(totals[c], INT32_MIN, INT32_MAX);
        } else if (call->kind == NATIVE_MAX_POOL) {
            totals[c] = MAX(totals[c], pixel[c]);
        } else if (call->kind == NATIVE_MIN_POOL) {
            totals[c] = MIN(totals[c], pixel[c]);
        } else if (call->kind == NATIVE_ARGMAX_POOL) {
            totals[c] = MAX(totals[c], pixel[c] * TAP_RANGE + TAP_RANGE - 1 - tap);
        } else {
            totals[c] += weights ? pixel[c] * weights[tap * depth + c] : pixel[c];
        }
    }
}

// The weights of a 1x1 convolution. The first code of each core makes way for the stream's header, and counts as zero.
static int32_t *decoded(Arena *arena, const Tensor *codes, int64_t channels, int64_t depth) {
    const int64_t *dims = codes->shape.dims, count = tensor_count(codes);
    int32_t *weights = NEW_ARRAY(arena, int32_t, channels * depth);
    int64_t at[MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++, shape_next(&codes->shape, at)) {
        int64_t channel = (at[CODES_OFM_GROUP] * dims[CODES_OFM] + at[CODES_OFM]) * dims[CODES_CORE] + at[CODES_CORE];
        int64_t input =
            (at[CODES_SLICE] * dims[CODES_IFM_GROUP] + at[CODES_IFM_GROUP]) * dims[CODES_IFM] + at[CODES_IFM];
        int code = i % (count / dims[CODES_CORE]) ? ((const uint8_t *)codes->data)[i] : 0;
        if (channel < channels && input < depth) weights[channel * depth + input] = code % 2 ? -(code / 2) : code / 2;
    }
    return weights;
}

static void run_window(const Kernel *k, Arena *scratch) {
    const NativeCall *call = &k->call;
    Tensor x = *call->inputs[0].tensor;
    if (!call->zero_points[0]) x.dtype.quant = NULL; // as for a raw pool
    const int64_t *in = x.shape.dims, channels = k->out->shape.dims[3];
    const int32_t *values = centred(scratch, &x, 3);
    const int32_t *weights = call->weights ? centred(scratch, call->weights, call->kind == NATIVE_CONV ? 0 : 3) : NULL;
    if (native_has_codes(call)) weights = decoded(scratch, call->inputs[1].tensor, channels, in[3]);
    const int32_t *zeros = NEW_ARRAY(scratch, int32_t, in[3]);
    int64_t *totals = NEW_ARRAY(scratch, int64_t, channels);
    bool divides = call->kind == NATIVE_AVERAGE_POOL &&
                   (call->y.pad_before || call->y.pad_after || call->x.pad_before || call->x.pad_after);

    Shape pixels = {3, {in[0], k->out->shape.dims[1], k->out->shape.dims[2]}};
    int64_t at[MAX_RANK] = {0}, count = shape_count(&pixels);
    for (int64_t p = 0; p < count; p++, shape_next(&pixels, at)) {
        for (int64_t c = 0; c < channels; c++) totals[c] = first_total(call, c);
        int64_t real_taps = 0;
        for (int64_t down = 0; down < call->y.taps; down++) {
            int64_t row = tap_source(&call->y, call->upscale, in[1], at[1], down);
            for (int64_t across = 0; across < call->x.taps && row != IN_PADDING; across++) {
                int64_t column = tap_source(&call->x, call->upscale, in[2], at[2], across);
                if (column == IN_PADDING) continue;
                const int32_t *pixel =
                    row < 0 || column < 0 ? zeros : values + ((at[0] * in[1] + row) * in[2] + column) * in[3];
                accumulate(call, pixel, weights, down * call->x.taps + across, in[3], channels, totals);
                real_taps++;
            }
        }
        for (int64_t c = 0; c < channels; c++) {
            int64_t total =
                call->kind == NATIVE_ARGMAX_POOL ? TAP_RANGE - 1 - floor_mod(totals[c], TAP_RANGE) : totals[c];
            if (divides && real_taps) total = (total + (total < 0 ? -real_taps : real_taps) / 2) / real_taps;
            store(k, p * channels + c, scaled(total, native_channel_scale(&call->stage, c), call->stage.rounding));
        }
    }
}

// ---- The U85's own

static void run_matmul(const Kernel *k, Arena *scratch) {
    const int32_t *a = centred(scratch, k->call.inputs[0].tensor, 1),
                  *b = centred(scratch, k->call.inputs[1].tensor, 1);
    int64_t rows = k->out->shape.dims[0], columns = k->out->shape.dims[1],
            depth = k->call.inputs[0].tensor->shape.dims[1];
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            int64_t sum = 0;
            for (int64_t i = 0; i < depth; i++) sum += (int64_t)a[row * depth + i] * b[column * depth + i];
            store(k, row * columns + column, scaled(sum, k->call.stage.scale, k->call.stage.rounding));
        }
}

// Returns the weight of the input before an output, or of the one after it, and sets `*input` to its place.
static int64_t neighbour(const NativeCall *call, const NativeSampling *axis, int64_t length, int64_t output,
                         bool is_after, int64_t *input) {
    int64_t position = output * axis->step + axis->offset, past = floor_mod(position, axis->unit);
    *input = clamp(floor_div(position, axis->unit) + is_after, 0, length - 1);
    if (!call->blends) return is_after == (2 * past >= axis->unit);
    return is_after ? past : axis->unit - past;
}

static void run_resize(const Kernel *k) {
    const NativeCall *call = &k->call;
    const Tensor *x = call->inputs[0].tensor;
    const int64_t *in = x->shape.dims;
    int64_t at[MAX_RANK] = {0}, count = tensor_count(k->out);
    for (int64_t i = 0; i < count; i++, shape_next(&k->out->shape, at)) {
        int64_t sum = 0;
        for (int corner = 0; corner < 4; corner++) {
            int64_t row, column;
            int64_t weight = neighbour(call, &call->sampling_y, in[1], at[1], corner / 2, &row) *
                             neighbour(call, &call->sampling_x, in[2], at[2], corner % 2, &column);
            sum += weight * tensor_get_int(x, ((at[0] * in[1] + row) * in[2] + column) * in[3] + at[3]);
        }
        int64_t magnitude = scaled(llabs(sum), call->stage.scale, NATIVE_ROUND_NATURAL);
        store(k, i, sum < 0 ? -magnitude : magnitude);
    }
}

static void run_gather(const Kernel *k) {
    const Tensor *x = k->call.inputs[0].tensor, *indices = k->call.inputs[1].tensor;
    size_t row_bytes = tensor_bytes(x) / (size_t)x->shape.dims[0];
    for (int64_t i = 0; i < tensor_count(indices); i++) {
        size_t row = (size_t)clamp(tensor_get_int(indices, i), 0, x->shape.dims[0] - 1);
        memcpy((char *)k->out->data + (size_t)i * row_bytes, (const char *)x->data + row * row_bytes, row_bytes);
    }
}

bool native_run(Run *run) {
    Kernel kernel = {native_call(run->call), run->out};
    if (kernel.call.stage.function >= NATIVE_TANH) curve_table(kernel.curve);
    if (native_is_pointwise(kernel.call.kind)) run_elementwise(&kernel);
    else if (kernel.call.kind == NATIVE_GATHER) run_gather(&kernel);
    else if (kernel.call.kind == NATIVE_MATMUL) run_matmul(&kernel, run->scratch);
    else if (kernel.call.kind == NATIVE_RESIZE) run_resize(&kernel);
    else run_window(&kernel, run->scratch);
    return true;
}
