// What operators do on quantised tensors: exactly what TFLite's reference kernels compute, for int8, uint8 and int16.
// An operator's definition calls these from its type rule and its kernel. Every kernel here fills `run->out`.
#pragma once

#include "sema/ops/op.h"
#include "sema/ops/quantised/fixed_point.h"

// For the type rule of an operator with the extension `out_dtype: dtype = None`. `operands` names its tensor
// parameters, and ends with NULL. If they are quantised, checks that they share a storage that has kernels, fills
// `out_dtype` in (by default with the first one's type) and gives it. If they are plain, checks that they agree and
// that `out_dtype` is unset, and gives their type.
bool infer_rescaled(Infer *in, const char *const *operands, DType *result);
// For the type rule of a sum or difference with this `result`. TFLite has no arithmetic for a result whose scale is
// far finer than an operand's, and ends the process. This reports such scales, and returns false.
bool infer_sum_scales(Infer *in, const char *first, const char *second, DType result);

// Whether there are kernels for a quantised type of this storage.
static inline bool storage_has_kernels(Scalar storage) {
    return storage == SCALAR_INT8 || storage == SCALAR_UINT8 || storage == SCALAR_INT16;
}

typedef enum QuantisedUnary {
    QUANTISED_ABS,
    QUANTISED_NEGATIVE,
    QUANTISED_SIGMOID,
    QUANTISED_TANH,
    QUANTISED_RSQRT,
    QUANTISED_HARD_SWISH,
    QUANTISED_EXP,
    QUANTISED_LOG,
    QUANTISED_SQRT,
    QUANTISED_GELU,
    QUANTISED_GELU_TANH,
} QuantisedUnary;

void quantised_unary(Run *run, QuantisedUnary kind, const Tensor *x);
// For any other function of one number: dequantises, applies it and quantises, as TFLite builds its tables.
void quantised_function(Run *run, double (*function)(double), const Tensor *x);
void quantised_leaky_relu(Run *run, const Tensor *x, double alpha);
// The limits are real numbers, and may be infinite: relu is a clip from 0.
void quantised_clip(Run *run, const Tensor *x, double low, double high);

typedef enum QuantisedBinary {
    QUANTISED_ADD,
    QUANTISED_SUBTRACT,
    QUANTISED_MULTIPLY,
    QUANTISED_DIVIDE,
    QUANTISED_MINIMUM,
    QUANTISED_MAXIMUM,
    QUANTISED_SQUARED_DIFFERENCE,
    QUANTISED_PRELU, // `b` is the slope
} QuantisedBinary;

// The factors for each operand and for the result. Sums first lift both operands to a fine common scale.
typedef struct QuantisedFactors {
    Multiplier a, b, out;
    int lift;
} QuantisedFactors;

QuantisedFactors quantised_factors(QuantisedBinary kind, DType a_type, DType b_type, DType out_type);
// The operands broadcast as NumPy's do.
void quantised_binary(Run *run, QuantisedBinary kind, const Tensor *a, const Tensor *b);
// What TFLite compares of an 8-bit tensor: its real values, as int32 counts of 1/256.
const Tensor *quantised_keys(Arena *arena, const Tensor *x);

typedef enum QuantisedReduction {
    QUANTISED_MEAN,
    QUANTISED_SUM,
    QUANTISED_REDUCE_MIN,
    QUANTISED_REDUCE_MAX,
} QuantisedReduction;

// Bit i of `axes` is set if axis i is reduced.
void quantised_reduce(Run *run, QuantisedReduction kind, const Tensor *x, uint32_t axes);

// Quantises, requantises or dequantises `x` into `out`: at least one of them is quantised.
void quantised_cast(const Tensor *x, Tensor *out);
// An operand of a concat in the result's type; `x` itself if it has that type. This is a cast, but from uint8 to uint8.
const Tensor *requantised(Arena *arena, const Tensor *x, DType dtype);

// Along `axis`. The result's type is the one that `softmax_dtype` gives for its storage.
void quantised_softmax(Run *run, const Tensor *x, int axis, double beta);
void quantised_log_softmax(Run *run, const Tensor *x, int axis);
DType softmax_dtype(Arena *arena, Scalar from, Scalar to);
DType log_softmax_dtype(Arena *arena, Scalar storage);

// Entry i is e^((i - 255) * scale) in Q0.31, as the 8-bit softmax has it. `scale` is beta times the input's scale.
void softmax_exp_table(double scale, int32_t table[256]);

// An int16 function as TFLite tabulates it: 512 straight segments over the whole input range.
enum { INT16_TABLE_SIZE = 513 };
void int16_table(double (*function)(double), DType from, DType to, int16_t table[INT16_TABLE_SIZE]);
int32_t int16_table_at(const int16_t table[INT16_TABLE_SIZE], int64_t x);
// The two tables of the int16 softmax: e^x from -10 to 0, and 1 / (1 + x) from 0 to 1.
void int16_softmax_tables(int16_t powers[INT16_TABLE_SIZE], int16_t reciprocals[INT16_TABLE_SIZE]);
