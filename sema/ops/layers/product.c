#include "sema/ops/layers/product.h"

#include "sema/ops/quantised/fixed_point.h"

// The inner loops work on tiles of this many rows, and of a vector's worth of depth or columns.
enum { TILE_ROWS = 4, TILE_COLUMNS = 2, LANES = 16 };

typedef float Floats __attribute__((vector_size(32), aligned(4)));

static bool steps_fit_int16(DType dtype) {
    for (int i = 0; dtype.storage == SCALAR_INT16 && i < dtype.quant->count; i++)
        if (dtype_zero_point(dtype, i)) return false;
    return true;
}

Scalar product_scalar(DType a, DType b, DType result) {
    if (a.quant) return steps_fit_int16(a) && scalar_bytes(b.storage) == 1 ? SCALAR_INT16 : SCALAR_INT64;
    if (!scalar_is_float(result.storage)) return SCALAR_INT64;
    return result.storage == SCALAR_FLOAT64 ? SCALAR_FLOAT64 : SCALAR_FLOAT32;
}

VECTORISED static void widen_bytes(const Tensor *x, int64_t first, int64_t count, int32_t zero, int16_t *restrict to) {
    const uint8_t *from = (const uint8_t *)x->data + first;
    uint8_t flip = x->dtype.storage == SCALAR_INT8 ? 0x80 : 0;
    for (int64_t i = 0; i < count; i++) to[first + i] = (int16_t)((from[i] ^ flip) - flip - zero);
}

const void *product_operand(Arena *arena, const Tensor *x, Scalar work) {
    if (x->dtype.storage == work) return x->data;
    int64_t count = tensor_count(x), channels = dtype_per_channel(x->dtype) ? x->dtype.quant->count : 1;
    void *data = arena_alloc(arena, (size_t)count, (size_t)scalar_bytes(work));
    for (int64_t channel = 0, length = count / MAX(channels, 1); channel < channels; channel++) {
        int32_t zero = dtype_zero_point(x->dtype, channel);
        if (work == SCALAR_INT16) widen_bytes(x, channel * length, length, zero, data);
        else
            for (int64_t i = channel * length; i < (channel + 1) * length; i++)
                if (work == SCALAR_INT64) ((int64_t *)data)[i] = tensor_get_int(x, i) - zero;
                else scalar_store(work, data, i, tensor_get(x, i));
    }
    return data;
}

Product product_new(Arena *arena, Scalar work, Scalar left_storage, int64_t depth, int64_t columns) {
    Product product = {work, depth, columns, depth, columns, scalar_bytes(left_storage) == 1 ? 1 << 15 : 1 << 8};
    if (work == SCALAR_INT16) product.row_length = round_up(depth, LANES);
    product.sum_length = round_up(columns, work == SCALAR_FLOAT32 ? LANES : TILE_COLUMNS);
    size_t size = (size_t)scalar_bytes(work);
    product.right = arena_alloc(arena, (size_t)(product.row_length * product.sum_length), size);
    product.rows = arena_alloc(arena, (size_t)(product.row_length * PRODUCT_ROWS), size);
    product.sums = arena_alloc(arena, (size_t)(product.sum_length * PRODUCT_ROWS), sizeof(int64_t));
    return product;
}

// A panel is written in order, so that only the reads are strided.
static void set_float_panels(Product *product, const float *right, int64_t depth_stride, int64_t column_stride) {
    for (int64_t first = 0; first < product->columns; first += LANES) {
        float *panel = (float *)product->right + first * product->depth;
        int64_t width = MIN(LANES, product->columns - first);
        for (int64_t k = 0; k < product->depth; k++, panel += LANES) {
            const float *from = right + k * depth_stride + first * column_stride;
            if (column_stride == 1 && width == LANES) memcpy(panel, from, LANES * sizeof *panel);
            else
                for (int64_t j = 0; j < width; j++) panel[j] = from[j * column_stride];
        }
    }
}

// Floats lie in panels of LANES columns, row after row. All else lies column after column.
void product_set_right(Product *product, const void *right, int64_t depth_stride, int64_t column_stride) {
    if (product->work == SCALAR_FLOAT32) {
        set_float_panels(product, right, depth_stride, column_stride);
        return;
    }
    size_t size = (size_t)scalar_bytes(product->work);
    for (int64_t j = 0; j < product->columns; j++) {
        const char *from = (const char *)right + j * column_stride * size;
        char *to = (char *)product->right + j * product->row_length * size;
        if (depth_stride == 1) {
            memcpy(to, from, (size_t)product->depth * size);
        } else if (product->work == SCALAR_INT16) {
            for (int64_t k = 0; k < product->depth; k++) ((int16_t *)to)[k] = ((const int16_t *)from)[k * depth_stride];
        } else {
            for (int64_t k = 0; k < product->depth; k++) memcpy(to + k * size, from + k * depth_stride * size, size);
        }
    }
}

VECTORISED static void multiply_steps(const Product *product, int64_t count) {
    int64_t length = product->row_length, width = product->sum_length;
    memset(product->sums, 0, (size_t)(round_up(count, TILE_ROWS) * width) * sizeof(int64_t));
    for (int64_t start = 0; start < length; start += product->safe_depth) {
        int depth = (int)MIN(product->safe_depth, length - start) / LANES * LANES;
        for (int64_t j = 0; j < width; j += TILE_COLUMNS)
            for (int64_t i = 0; i < count; i += TILE_ROWS) {
                const int16_t *a = (const int16_t *)product->rows + i * length + start;
                const int16_t *b = (const int16_t *)product->right + j * length + start;
                int32_t tile[TILE_ROWS * TILE_COLUMNS] = {0};
                for (int k = 0; k < depth; k++) {
#pragma GCC unroll 8
                    for (int t = 0; t < TILE_ROWS * TILE_COLUMNS; t++)
                        tile[t] += a[t / TILE_COLUMNS * length + k] * b[t % TILE_COLUMNS * length + k];
                }
                int64_t *sums = (int64_t *)product->sums + i * width + j;
#pragma GCC unroll 8
                for (int t = 0; t < TILE_ROWS * TILE_COLUMNS; t++)
                    sums[t / TILE_COLUMNS * width + t % TILE_COLUMNS] += tile[t];
            }
    }
}

VECTORISED static void multiply_floats(const Product *product, int64_t count) {
    int64_t depth = product->depth, width = product->sum_length;
    for (int64_t j = 0; j < width; j += LANES)
        for (int64_t i = 0; i < count; i += TILE_ROWS) {
            const float *a = (const float *)product->rows + i * depth;
            const Floats *b = (const Floats *)((const float *)product->right + j * depth);
            Floats tile[TILE_ROWS * 2] = {0};
            for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 8
                for (int t = 0; t < TILE_ROWS * 2; t++) tile[t] += a[t / 2 * depth + k] * b[2 * k + t % 2];
            }
#pragma GCC unroll 8
            for (int t = 0; t < TILE_ROWS * 2; t++)
                ((Floats *)((float *)product->sums + (i + t / 2) * width + j))[t % 2] = tile[t];
        }
}

static void multiply_wide(const Product *product, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j < product->columns; j++) {
            int64_t a = i * product->depth, b = j * product->depth, place = i * product->sum_length + j;
            double real = 0;
            uint64_t integer = 0;
            for (int64_t k = 0; k < product->depth; k++)
                if (product->work == SCALAR_FLOAT64)
                    real += ((const double *)product->rows)[a + k] * ((const double *)product->right)[b + k];
                else integer += ((const uint64_t *)product->rows)[a + k] * ((const uint64_t *)product->right)[b + k];
            if (product->work == SCALAR_FLOAT64) ((double *)product->sums)[place] = real;
            else ((uint64_t *)product->sums)[place] = integer;
        }
}

void product_multiply(Product *product, int64_t count) {
    if (product->work == SCALAR_INT16) multiply_steps(product, count);
    else if (product->work == SCALAR_FLOAT32) multiply_floats(product, count);
    else multiply_wide(product, count);
}

Finish finish_new(Arena *arena, Tensor *out, DType a, DType b, const Tensor *bias, bool scales_in_float32) {
    Finish finish = {out, sum_scalar(product_scalar(a, b, out->dtype))};
    if (!a.quant) return finish;
    int64_t channels = out->shape.dims[out->shape.rank - 1];
    finish.is_wide = a.storage == SCALAR_INT16 && (!bias || bias->dtype.storage == SCALAR_INT64);
    finish.bias = NEW_ARRAY(arena, int64_t, channels);
    for (int64_t c = 0; bias && c < channels; c++) finish.bias[c] = tensor_get_int(bias, c);
    if (!out->dtype.quant) return finish;
    finish.mantissas = NEW_ARRAY(arena, int32_t, channels);
    finish.exponents = NEW_ARRAY(arena, int32_t, channels);
    finish.steps = NEW_ARRAY(arena, int32_t, channels);
    for (int64_t c = 0; c < channels; c++) {
        double scale = (double)dtype_scale(a, 0) * dtype_scale(b, c);
        Multiplier factor = multiplier_of((scales_in_float32 ? (float)scale : scale) / dtype_scale(out->dtype, 0));
        finish.mantissas[c] = factor.mantissa;
        finish.exponents[c] = factor.exponent;
    }
    return finish;
}

VECTORISED static void rescale_row(const Finish *finish, const uint64_t *sums, int64_t channel, int64_t count) {
    const int32_t *mantissas = finish->mantissas + channel, *exponents = finish->exponents + channel;
    const int64_t *bias = finish->bias + channel;
    int32_t *restrict steps = finish->steps;
    if (!finish->is_wide)
        for (int64_t c = 0; c < count; c++)
            steps[c] = rescale_lane((int32_t)(sums[c] + (uint64_t)bias[c]), mantissas[c], exponents[c]);
    else
        for (int64_t c = 0; c < count; c++) {
            int64_t scaled =
                rescale_wide((int64_t)(sums[c] + (uint64_t)bias[c]), (Multiplier){mantissas[c], exponents[c]});
            steps[c] = (int32_t)scaled; // TFLite cuts the result to 32 bits before it clamps
        }
}

void finish_row(const Finish *finish, const void *sums, int64_t row, int64_t channel, int64_t count) {
    Tensor *out = finish->out;
    int64_t first = row * out->shape.dims[out->shape.rank - 1] + channel, size = scalar_bytes(finish->sums);
    if (finish->steps) {
        rescale_row(finish, sums, channel, count);
        store_steps(out, first, count, finish->steps);
    } else if (finish->bias) {
        for (int64_t c = 0; c < count; c++)
            tensor_set_int(out, first + c,
                           (int64_t)(((const uint64_t *)sums)[c] + (uint64_t)finish->bias[channel + c]));
    } else if (out->dtype.storage == finish->sums) {
        memcpy((char *)out->data + first * size, sums, (size_t)(count * size));
    } else {
        for (int64_t c = 0; c < count; c++)
            if (finish->sums == SCALAR_INT64) tensor_set_int(out, first + c, ((const int64_t *)sums)[c]);
            else tensor_set(out, first + c, scalar_load(finish->sums, sums, c));
    }
}
