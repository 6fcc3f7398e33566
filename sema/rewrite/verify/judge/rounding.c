// This is stochastic arithmetic. No fixed tolerance tells rounding from a mistake: an element that is the small
// difference of large terms may lose all its digits, while its neighbour is exact. So a side is run again with random
// errors a little larger than rounding's, and each element is allowed as much as those move it. That follows
// cancellation, long sums and ties in a comparison alike, and needs no error formula for each operator.
#include "sema/rewrite/verify/judge/rounding.h"

#include <float.h>

#include "sema/ops/op.h"

// These are some hundred roundings for float32, which lets a rule spell a constant with six digits, and some ten for
// the narrow types.
double float_tolerance(Scalar storage) {
    switch (storage) {
    case SCALAR_FLOAT64: return 1e-10;
    case SCALAR_FLOAT32: return 1e-5;
    case SCALAR_FLOAT16: return 1e-2;
    case SCALAR_BFLOAT16: return 5e-2;
    default: return scalar_is_float(storage) ? 0.25 : 0;
    }
}

// These are a little above the reciprocal of each type's largest value, since 1 / (1 + exp(x)) falls from there to 0.
double float_floor(Scalar storage) {
    switch (storage) {
    case SCALAR_FLOAT64: return 1e-300;
    case SCALAR_FLOAT32:
    case SCALAR_BFLOAT16: return 1e-35;
    case SCALAR_FLOAT16: return 0x1p-12;
    default: return 0x1p-6;
    }
}

static bool is_named(const Op *op, const char *const *names) {
    for (; *names; names++)
        if (str_equal(op->name, *names)) return true;
    return false;
}

static bool is_of_family(const Op *op, const Op *const *families) {
    for (; *families; families++)
        for (const Op *member = *families; member->name; member++)
            if (member == op) return true;
    return false;
}

#define IS_NAMED(op, ...) is_named((op), (const char *const[]){__VA_ARGS__, NULL})
#define IS_OF_FAMILY(op, ...) is_of_family((op), (const Op *const[]){__VA_ARGS__, NULL})

bool op_is_elementwise(const Op *op) {
    return op->traits & OP_POINTWISE || IS_NAMED(op, "bitcast", "quantize", "dequantize") ||
           IS_OF_FAMILY(op, binary_ops);
}

bool op_is_composite(const Op *op) {
    return IS_NAMED(op, "variance", "std", "nn.l2_normalize") || IS_OF_FAMILY(op, norm_ops, attention_ops, lstm_ops);
}

bool op_sums_products(const Op *op) {
    return IS_OF_FAMILY(op, matmul_ops, convolution_ops, einsum_ops, attention_ops, lstm_ops);
}

bool op_samples_image(const Op *op) {
    return IS_OF_FAMILY(op, pool_ops, resize_ops, sample_ops);
}

// Whether the operator only moves or picks elements, or rounds them because that is its purpose, as a cast does.
static bool is_exact(const Op *op) {
    return IS_NAMED(op, "abs", "negative", "sign", "floor", "ceil", "round", "trunc", "clip", "nn.relu", "minimum",
                    "maximum", "where", "astype", "bitcast", "min", "max", "nn.max_pool1d", "nn.max_pool2d",
                    "nn.max_pool3d", "take", "gather_elements", "gather_nd", "index_tensor", "one_hot", "zeros", "ones",
                    "full", "zeros_like", "ones_like", "full_like", "tril", "triu", "eye", "sort", "topk") ||
           IS_OF_FAMILY(op, reshape_ops, join_ops, slice_ops, spread_ops, layout_ops, shape_ops);
}

// Whether it is exact as long as its operands and its result have few digits.
static bool is_rational(const Op *op) {
    return IS_NAMED(op, "add", "subtract", "multiply", "divide", "square", "squared_difference", "ewise_fma", "sum",
                    "floor_divide", "mod", "floor_mod", "quantize", "dequantize") ||
           IS_OF_FAMILY(op, matmul_ops, convolution_ops);
}

// An m x k by k x n product has sqrt(mk * kn / mn) = k terms, and a convolution comes out near its own count.
double terms_per_element(double first, double second, double result) {
    if (result == 0) return 1;
    return fmax(1, fmax(first / result, sqrt(first * second / result)));
}

static const Tensor *float_tensor(Value value) {
    return value.kind == VALUE_TENSOR && scalar_is_float(value.tensor->dtype.storage) ? value.tensor : NULL;
}

static bool holds_element(Value value, bool (*test)(double element, Scalar storage)) {
    if (value_is_sequence(value))
        vec_each(item, value.list)
            if (holds_element(*item, test)) return true;
    const Tensor *tensor = float_tensor(value);
    for (int64_t i = tensor ? tensor_count(tensor) : 0; i-- > 0;)
        if (test(tensor_get(tensor, i), tensor->dtype.storage)) return true;
    return false;
}

static bool is_non_finite(double element, Scalar storage) {
    (void)storage;
    return !isfinite(element);
}

static bool is_zero(double element, Scalar storage) {
    (void)storage;
    return element == 0;
}

static bool is_tiny(double element, Scalar storage) {
    return fabs(element) < float_floor(storage);
}

// A short number has at most half of its type's digits, all near the point. Sums and products of two are exact.
static bool is_long(double element, Scalar storage) {
    bool is_narrow = scalar_bits(storage) < 32;
    double steps = element * (is_narrow ? 2 : 16);
    return isfinite(element) && (steps != rint(steps) || fabs(steps) > (is_narrow ? 16 : 4096));
}

static bool is_fraction(double element, Scalar storage) {
    (void)storage;
    return element != rint(element);
}

bool holds_non_finite(Value value) {
    return holds_element(value, is_non_finite);
}

static Value arguments_of(const Call *call, List *list) {
    *list = (List){.items = call->args, .count = call->signature->count};
    return (Value){VALUE_TUPLE, .list = list};
}

double ordinary_magnitude(const Tensor *tensor) {
    // A mask is -1e4 or beyond, and the values beside it are seldom above 40.
    enum { GAP_BITS = 8, LEAST_MASK_BITS = 10 };
    double largest_by_exponent[DBL_MAX_EXP + 1] = {0};
    bool has_small = false;
    for (int64_t i = tensor_count(tensor); i-- > 0;) {
        double size = fabs(tensor_get(tensor, i));
        if (!isfinite(size)) continue;
        int exponent = size < 1 ? 0 : ilogb(size) + 1;
        has_small |= exponent == 0;
        largest_by_exponent[exponent] = fmax(largest_by_exponent[exponent], size);
    }
    double largest = largest_by_exponent[0];
    for (int exponent = 1, previous = has_small ? 0 : -1; exponent <= DBL_MAX_EXP; exponent++) {
        if (largest_by_exponent[exponent] == 0) continue;
        if (previous >= 0 && exponent - previous > GAP_BITS && exponent > LEAST_MASK_BITS) break;
        largest = largest_by_exponent[exponent];
        previous = exponent;
    }
    return largest;
}

// From 0.5 to 1 in size, with either sign: an error near zero would teach nothing.
static double random_error(Random *random) {
    double unit = random_unit(random);
    return unit < 0.5 ? unit - 1 : unit;
}

// The noise is so much of each element's size. For the narrow types it must be at least a step, or storing undoes it.
static double noise_level(const Noise *noise, Scalar storage) {
    if (float_tolerance(storage) > float_tolerance(noise->coarsest_float)) return 0;
    return float_tolerance(storage) / (scalar_bits(storage) < 32 ? 5 : NOISE_MARGIN);
}

static Value perturb_operand(Arena *arena, Noise *noise, Value value, double gain) {
    if (value_is_sequence(value) && value_holds(value, VALUE_TENSOR)) {
        value = value_tuple(arena, value.list->items, value.list->count);
        vec_each(item, value.list) *item = perturb_operand(arena, noise, *item, gain);
        return value;
    }
    const Tensor *tensor = float_tensor(value);
    double level = tensor ? noise_level(noise, tensor->dtype.storage) : 0;
    if (level == 0) return value;
    // The narrow types are summed in float32, whose error stays below their own.
    if (scalar_bits(tensor->dtype.storage) >= 32) level *= gain;
    Tensor *moved = tensor_new(arena, tensor->dtype, &tensor->shape);
    for (int64_t i = tensor_count(tensor); i-- > 0;)
        tensor_set(moved, i, tensor_get(tensor, i) * (1 + level * random_error(&noise->random)));
    return value_tensor(moved);
}

static double arbitrary_value(Noise *noise) {
    static const double VALUES[] = {1, -1, 1000, -1000, 0};
    return noise->puts_nans ? NAN : VALUES[random_int(&noise->random, 0, COUNT_OF(VALUES) - 1)];
}

// Some operators give a finite result for an operand that is not finite only by convention: `power(-inf, -0.5)` is 0,
// a NaN sorts last, and as an integer it is some number. Such an operand is replaced by an arbitrary value.
static Value doubt_operand(Arena *arena, Noise *noise, const Op *op, const Type *result, Value value) {
    bool doubts_infinity = IS_NAMED(op, "power", "divide");
    bool makes_integers = IS_NAMED(op, "astype", "quantize") && scalar_is_int(result->dtype.storage);
    const Tensor *tensor = float_tensor(value);
    if (noise->doubt < DOUBT_PRODUCTS || !tensor || !(doubts_infinity || makes_integers || IS_OF_FAMILY(op, sort_ops)))
        return value;
    Tensor *changed = tensor_new(arena, tensor->dtype, &tensor->shape);
    for (int64_t i = tensor_count(tensor); i-- > 0;) {
        double element = tensor_get(tensor, i);
        bool is_doubted = isnan(element) || (doubts_infinity && isinf(element));
        tensor_set(changed, i, is_doubted ? arbitrary_value(noise) : element);
    }
    return value_tensor(changed);
}

// What is done to the result of one call.
typedef struct Treatment {
    double gain;          // on the noise level
    double absolute;      // an error that does not shrink with the element
    bool may_underflow;   // a result near zero may have been any tiny number
    bool doubts_infinity; // each is replaced by an arbitrary value
    bool doubts_nan;
} Treatment;

static Value perturb_result(Arena *arena, Noise *noise, Value value, const Treatment *treatment) {
    if (value_is_sequence(value)) {
        value = value_tuple(arena, value.list->items, value.list->count);
        vec_each(item, value.list) *item = perturb_result(arena, noise, *item, treatment);
        return value;
    }
    const Tensor *tensor = float_tensor(value);
    if (!tensor) return value;
    Scalar storage = tensor->dtype.storage;
    double level = noise_level(noise, storage) * (scalar_bits(storage) >= 32 ? treatment->gain : 1);
    // This is a few of the type's smallest steps.
    double tiny = storage == SCALAR_FLOAT16 ? 0x1p-22 : float_floor(storage) / 1000;
    double absolute = level == 0 ? 0 : treatment->absolute + (treatment->may_underflow ? tiny : 0);
    Tensor *moved = tensor_new(arena, tensor->dtype, &tensor->shape);
    for (int64_t i = tensor_count(tensor); i-- > 0;) {
        double element = tensor_get(tensor, i), error = random_error(&noise->random);
        if (isnan(element) ? treatment->doubts_nan : isinf(element) && treatment->doubts_infinity)
            element = arbitrary_value(noise);
        else element = element * (1 + level * error) + copysign(absolute * (1 + error), element);
        tensor_set(moved, i, element);
    }
    return value_tensor(moved);
}

// Whether an infinity from this call is exact, and no overflow.
static bool has_pole(const Call *call) {
    if (IS_NAMED(call->op, "divide", "floor_divide")) return holds_element(call->args[1], is_zero);
    return IS_NAMED(call->op, "log", "rsqrt", "atanh");
}

static void decide_doubts(const Noise *noise, const Call *call, Treatment *treatment) {
    if (holds_non_finite(arguments_of(call, &(List){0}))) {
        // Sums of infinities come out the same in any order, but a product does not distribute over them.
        bool is_sum = call->op->traits & OP_POINTWISE || IS_NAMED(call->op, "add", "subtract");
        treatment->doubts_infinity = treatment->doubts_nan = noise->doubt >= DOUBT_PRODUCTS && !is_sum;
    } else {
        treatment->doubts_infinity = noise->doubt >= (has_pole(call) ? DOUBT_POLES : DOUBT_OVERFLOWS);
        // A sum whose terms overflow with both signs is a NaN.
        treatment->doubts_nan = noise->doubt >= (op_sums_products(call->op) ? DOUBT_OVERFLOWS : DOUBT_POLES);
    }
}

static double count_of(Value value) {
    return value.kind == VALUE_TENSOR ? (double)tensor_count(value.tensor) : 0;
}

typedef struct NoisyRun {
    Context *ctx;
    Noise *noise;
} NoisyRun;

static Value compute_with_noise(void *data, Arena *arena, const Node *node, const Call *call, const Type *type) {
    const NoisyRun *run = data;
    Noise *noise = run->noise;
    const Op *op = call->op;
    // R.quantize divides by its scale before it rounds to an integer.
    bool is_float = type->kind == TYPE_TUPLE || scalar_is_float(type->dtype.storage) || str_equal(op->name, "quantize");
    // A cast that overflows was asked to round, but not to lose the value.
    bool is_cast = str_equal(op->name, "astype");
    Value args[MAX_OP_PARAMS];
    Call moved = {.op = op, .signature = call->signature, .args = args};
    for (int i = 0; i < call->signature->count; i++) args[i] = doubt_operand(arena, noise, op, type, call->args[i]);
    if (!is_float || (is_exact(op) && !is_cast)) return run_kernel(run->ctx, arena, &moved, type, node->span);

    double terms = 1;
    // Other kernels keep their sums in doubles.
    if (op_sums_products(op) && type->kind == TYPE_TENSOR && type_is_static(type)) {
        Shape shape = type_to_shape(type);
        terms = terms_per_element(count_of(call->args[0]), call->signature->count > 1 ? count_of(call->args[1]) : 0,
                                  (double)shape_count(&shape));
    }
    for (int i = 0; i < call->signature->count; i++) {
        bool is_whole_exponent = i == 1 && str_equal(op->name, "power") && !holds_element(call->args[i], is_fraction);
        // The error of a sum grows as the root of its length against that of its terms.
        if (!is_cast && !is_whole_exponent) args[i] = perturb_operand(arena, noise, args[i], fmax(1, sqrt(terms) / 8));
    }
    Value result = run_kernel(run->ctx, arena, &moved, type, node->span);
    Treatment treatment = {
        // Equal terms all round the same way, so then the error of a sum grows with its length.
        .gain = is_cast ? 0 : fmax(1, terms / 256),
        // These kernels add 1 to a tiny double, and so lose their tails.
        .absolute = IS_NAMED(op, "nn.gelu", "nn.gelu_tanh", "nn.softplus", "nn.log_softmax") ? 16 * DBL_EPSILON : 0,
        .may_underflow = !IS_NAMED(op, "add", "subtract", "sum"),
    };
    if (holds_non_finite(result)) decide_doubts(noise, &moved, &treatment);
    return perturb_result(arena, noise, result, &treatment);
}

Value run_with_noise(Context *ctx, Arena *arena, const Function *function, const Value *inputs, Noise *noise) {
    NoisyRun run = {.ctx = ctx, .noise = noise};
    // A NaN shows through a product with zero, and a number where the result was a NaN already, so the runs take turns.
    noise->puts_nans = !noise->puts_nans;
    return interpret(ctx, arena, function, inputs, &(Observer){.compute = compute_with_noise, .data = &run});
}

typedef struct Surveyor {
    Context *ctx;
    RunSurvey *survey;
} Surveyor;

static Value compute_and_survey(void *data, Arena *arena, const Node *node, const Call *call, const Type *type) {
    const Surveyor *run = data;
    RunSurvey *survey = run->survey;
    Value result = run_kernel(run->ctx, arena, call, type, node->span);
    Value arguments = arguments_of(call, &(List){0});
    if (call->op->traits & OP_POINTWISE && float_tensor(call->args[0]))
        survey->pointwise_operand = fmax(survey->pointwise_operand, ordinary_magnitude(call->args[0].tensor));
    bool computes_floats = float_tensor(result) || value_is_sequence(result) || IS_NAMED(call->op, "quantize");
    if (is_exact(call->op) || !computes_floats) return result;
    survey->may_have_rounded = survey->may_have_rounded || !is_rational(call->op) ||
                               holds_element(arguments, is_long) || holds_element(result, is_long);
    survey->has_lost_exponential |= IS_NAMED(call->op, "exp") && holds_element(result, is_tiny);
    survey->has_made_non_finite |= holds_non_finite(result) && !holds_non_finite(arguments);
    return result;
}

void survey_run(Context *ctx, Arena *arena, const Function *function, const Value *inputs, RunSurvey *survey) {
    Surveyor run = {.ctx = ctx, .survey = survey};
    interpret(ctx, arena, function, inputs, &(Observer){.compute = compute_and_survey, .data = &run});
}
