// Measures how far rounding alone can move each element of a result, by running a function with noise.
#pragma once

#include "sema/interpreter.h"
#include "support/random.h"

// How many times the effect of the noise a difference may be, and still count as rounding.
enum { NOISE_MARGIN = 8 };

// How far a float of this type may move, relative to its own size. 0 for a type that is not a float.
double float_tolerance(Scalar storage);
// Differences below this are lost to underflow in that type.
double float_floor(Scalar storage);

// Which infinities and NaNs say nothing about a rule. Each level includes those before it.
typedef enum Doubt {
    DOUBT_NONE,
    DOUBT_OVERFLOWS,
    DOUBT_POLES,    // what an operator makes outside its domain, as by a division by zero
    DOUBT_PRODUCTS, // what a product or a reduction makes of an operand that is not finite
} Doubt;

typedef struct Noise {
    Random random;
    // Operators get noise only if their type is at least as precise as this one. With SCALAR_UNKNOWN, none does.
    Scalar coarsest_float;
    Doubt doubt;
    bool puts_nans; // as the arbitrary values. `run_with_noise` decides that anew for each run
} Noise;

// As `interpret`, but each operator that rounds has its operands and its result moved by a few roundings, and each
// doubtful value is replaced by an arbitrary one. An element of the result that this changes depends on those.
Value run_with_noise(Context *ctx, Arena *arena, const Function *function, const Value *inputs, Noise *noise);

// What a plain run has met. Start with `{0}`; several runs may add to one.
typedef struct RunSurvey {
    bool may_have_rounded;
    bool has_made_non_finite;  // an operator has made an infinity or a NaN of finite operands
    bool has_lost_exponential; // one has fallen to the end of its type's range
    double pointwise_operand;  // the largest `ordinary_magnitude` of an operand of a function of one element
} RunSurvey;

void survey_run(Context *ctx, Arena *arena, const Function *function, const Value *inputs, RunSurvey *survey);

// The largest finite magnitude in a float tensor, leaving out values that stand far above the rest, as a mask's do.
double ordinary_magnitude(const Tensor *tensor);
// Whether a tensor, or a tuple of them, holds an infinity or a NaN.
bool holds_non_finite(Value value);

// Whether each element of the result depends only on its counterparts in the operands.
bool op_is_elementwise(const Op *op);
// Whether its kernel does several steps of arithmetic in doubles, where a spelling in other operators may overflow.
bool op_is_composite(const Op *op);
// Whether it is a matrix product or a convolution, or is built on one.
bool op_sums_products(const Op *op);
// Whether it pools, resizes or samples.
bool op_samples_image(const Op *op);
// Roughly how many products are summed into an element, from the sizes of two operands and of the result.
double terms_per_element(double first, double second, double result);
