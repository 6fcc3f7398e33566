// A call whose arguments are being drawn, and the guesses of what would suit each. They are only guesses, made from
// the names of the operator and its parameters: the type rule and the matcher judge every case.
#pragma once

#include "sema/rewrite/verify/draw/draw.h"

// The arguments that are not drawn yet have their defaults.
typedef struct Sketch {
    Call call;
    bool has_first;
    const Type *first; // of its first tensor; a float scalar until that is drawn
    Shape shape;       // of `first`
    Want want;         // of its result
} Sketch;

// What a back end says of one of its own operators, where the names do not tell. Such an operator is taken to compute
// in integers, with int8 weights `w` and a wide integer `bias`.
struct OpGuesses {
    const char *data_layout, *kernel_layout; // of one that slides a window, which has no attributes for them
    bool is_depthwise;
    const char *late_attributes; // the names, with spaces between, of those that depend on the result's type
    // These may be NULL. The first returns false to leave an attribute to the general guesses.
    bool (*draw_attribute)(Draw *draw, const Sketch *sketch, const OpParam *param, Value *value);
    bool (*lacks_operand)(const Sketch *sketch, const OpParam *param);
};

// A quantised type whose scale and zero point are still to be drawn.
extern const Quant OPEN_QUANT;

// Whether `word` is among the words of `list`, which has spaces between them.
bool is_one_of(const char *word, const char *list);
// Draws one of the words of such a list. A "-" stands for None.
Value draw_one_of(Draw *draw, const char *list);

bool sketch_is(const Sketch *sketch, const char *op_names);
// How many axes the operator slides a window along, or 0.
int sketch_spatial_axes(const Sketch *sketch);
// The length of an axis of the first operand, or 1 if it has no such axis.
int64_t sketch_length(const Sketch *sketch, int64_t axis);
int64_t sketch_channels(const Sketch *sketch);
// The element type of the first operand, with its scale left open.
DType sketch_dtype(const Sketch *sketch);
Want want_with_shape(Want want, Shape shape);

// What suits parameter `index` of a call: a tensor, or any other value.
Want draw_want(Draw *draw, const Sketch *sketch, int index);
Value draw_attribute(Draw *draw, const Sketch *sketch, int index);
// The same two, for `R.rescale` and `R.lookup`.
Want draw_rescale_want(Draw *draw, const Sketch *sketch);
Value draw_rescale_attribute(Draw *draw, const Sketch *sketch, const OpParam *param);
// A tuple of `count` integers from `low` to `high`.
Value draw_ints(Draw *draw, int count, int64_t low, int64_t high);
// How many tensors suit a parameter that takes several.
int draw_operand_count(Draw *draw, const Sketch *sketch);
// Whether an operand that the pattern leaves open is left out of the call.
bool draw_absence(Draw *draw, const Sketch *sketch, const OpParam *param);
// Whether the parameter is drawn after the operands, and not before all but the first.
bool is_drawn_late(const Op *op, const OpParam *param);
