#include "sema/rewrite/verify/draw/sketch.h"

const Quant OPEN_QUANT = {.count = 1, .axis = PER_TENSOR};

bool is_one_of(const char *word, const char *list) {
    size_t length = strlen(word);
    for (const char *at = strstr(list, word); at; at = strstr(at + 1, word))
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    return false;
}

Value draw_one_of(Draw *draw, const char *list) {
    int count = 1;
    for (const char *c = list; *c; c++) count += *c == ' ';
    const char *word = list;
    for (int skipped = choose(draw, count); skipped > 0; skipped--) word = strchr(word, ' ') + 1;
    return *word == '-' ? NONE_VALUE : value_name(intern_range(draw->ctx, word, strcspn(word, " ")));
}

bool sketch_is(const Sketch *sketch, const char *op_names) {
    return is_one_of(sketch->call.op->name, op_names);
}

int sketch_spatial_axes(const Sketch *sketch) {
    const Op *op = sketch->call.op;
    if (op->guesses && op->guesses->data_layout) return (int)strlen(op->guesses->data_layout) - (int)strlen("NC");
    if (strstr(op->name, "1d")) return 1;
    if (strstr(op->name, "2d")) return 2;
    return strstr(op->name, "3d") ? 3 : 0;
}

int64_t sketch_length(const Sketch *sketch, int64_t axis) {
    if (axis < 0) axis += sketch->shape.rank;
    return axis >= 0 && axis < sketch->shape.rank ? sketch->shape.dims[axis] : 1;
}

int64_t sketch_channels(const Sketch *sketch) {
    const char *layout = arg_string(&sketch->call, "data_layout"), *letter = layout ? strchr(layout, 'C') : NULL;
    return sketch_length(sketch, letter ? letter - layout : -1);
}

DType sketch_dtype(const Sketch *sketch) {
    return (DType){.storage = sketch->first->dtype.storage, .quant = sketch->first->dtype.quant ? &OPEN_QUANT : NULL};
}

Want want_with_shape(Want want, Shape shape) {
    want.rank = shape.rank;
    want.has_shape = true;
    want.shape = shape;
    return want;
}

int draw_operand_count(Draw *draw, const Sketch *sketch) {
    enum { LSTM_GATES = 4 };
    return sketch_is(sketch, "nn.lstm") ? LSTM_GATES : 1 + choose(draw, 3);
}

// An optional operand is there in half the cases, unless the call's attributes decide.
bool draw_absence(Draw *draw, const Sketch *sketch, const OpParam *param) {
    const OpGuesses *guesses = sketch->call.op->guesses;
    if (guesses && guesses->lacks_operand) return guesses->lacks_operand(sketch, param);
    return !param->is_required && !draw_chance(draw, 2);
}

bool is_drawn_late(const Op *op, const OpParam *param) {
    if (str_equal(op->name, "rescale") && str_equal(param->name, "scale")) return true; // It depends on the axis.
    return param->kind == PARAM_DTYPE || (op->guesses && is_one_of(param->name, op->guesses->late_attributes));
}
