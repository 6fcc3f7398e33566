// Opens the user's inputs, and fits them to a model one inference at a time.
#include "driver/run/inputs.h"

#include <math.h>
#include <sys/stat.h>

// What has become of one input's elements so far.
typedef struct InputTally {
    int64_t elements;
    int64_t saturated;  // These lay beyond the range that the model quantises.
    int64_t overflowed; // These were finite, and became infinite in a narrower float.
    InputRange range;   // This is that range, if any element has been held against one.
    double low, high;   // These are the extremes that were given.
} InputTally;

// A pipe can be read only once, so the session keeps its copy for whatever else needs that input.
bool open_inputs(Session *session, GivenInputs *given) {
    Context *ctx = session->ctx;
    ArrayPaths paths = {0};
    vec_each(option, &session->options->inputs)
        if (!add_array_paths(ctx, *option, &paths)) return false;
    vec_each(option, &paths) {
        Name path = intern(ctx, str_equal(*option, "-") ? "/dev/stdin" : *option);
        RowReader *reader = map_get(&session->piped_inputs, path);
        if (!reader && !(reader = rows_open(ctx, path))) return false;
        struct stat status;
        if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
            map_put(ctx->arena, &session->piped_inputs, path, reader);
        vec_push(ctx->arena, given, reader);
    }
    return true;
}

void close_inputs(Session *session, const GivenInputs *given) {
    vec_each(reader, given)
        if (map_get(&session->piped_inputs, (*reader)->name) != *reader) rows_close(*reader);
}

// Shapes

// Whether axes `from` onwards of `shape` could be the axes `type_from` onwards of `type`.
static bool tails_agree(const Shape *shape, int from, const Type *type, int type_from) {
    if (type->rank == UNKNOWN_RANK || type->kind != TYPE_TENSOR) return from == 0 && type_from == 0;
    if (shape->rank < from || type->rank < type_from || shape->rank - from != type->rank - type_from) return false;
    for (int i = 0; type->dims && i < shape->rank - from; i++)
        if (dim_differs(dim_const(shape->dims[from + i]), type->dims[type_from + i])) return false;
    return true;
}

static bool may_be_one_sample(const Type *type) {
    return type->kind == TYPE_TENSOR && type->rank > 0 && type->dims && !dim_differs(type->dims[0], dim_const(1));
}

// Vela's raw format gives every input six axes, and does not record which of them the model had. Such an input takes
// any array whose axes `from` onwards are the same but for those of length 1.
static bool is_padded_form(const Shape *shape, int from, const Type *type) {
    enum { PADDED_RANK = 6 };
    if (type->kind != TYPE_TENSOR || type->rank != PADDED_RANK || !type->dims || shape->rank < from) return false;
    for (int axis = 0;; axis++, from++) {
        while (axis < type->rank && dim_is(type->dims[axis], 1)) axis++;
        while (from < shape->rank && shape->dims[from] == 1) from++;
        if (axis == type->rank || from == shape->rank) return axis == type->rank && from == shape->rank;
        if (!dim_is(type->dims[axis], shape->dims[from])) return false;
    }
}

// Whether axes `from` onwards of `shape` are one inference's input, with or without its batch axis.
static bool is_one_input(const Shape *shape, int from, const Type *type) {
    return tails_agree(shape, from, type, 0) || is_padded_form(shape, from, type) ||
           (may_be_one_sample(type) && type->rank > 1 && tails_agree(shape, from, type, 1));
}

// Gives how many inferences the arrays are for, if each has them along a first axis, and else 0.
static int64_t series_length(const ModelInputs *wanted, const GivenInputs *given) {
    if (given->count != wanted->count || given->count == 0) return 0;
    for (int i = 0; i < given->count; i++) {
        const Shape *shape = &given->items[i]->shape;
        const Type *type = wanted->items[i].type;
        if (is_one_input(shape, 0, type) || !is_one_input(shape, 1, type) ||
            shape->dims[0] != given->items[0]->shape.dims[0])
            return 0;
    }
    return given->items[0]->shape.dims[0];
}

static Tensor *read_shaped(const InputFeed *feed, Arena *arena, int index, int64_t inference) {
    const RowReader *reader = feed->given->items[index];
    const Type *type = feed->wanted->items[index].type;
    const Tensor *read =
        feed->is_series ? rows_read(feed->ctx, arena, reader, inference, 1) : rows_read_all(feed->ctx, arena, reader);
    if (!read) return NULL;
    Tensor *part = COPY_ARRAY(arena, Tensor, read, 1);
    Shape *shape = &part->shape;
    if (feed->is_series) memmove(shape->dims, shape->dims + 1, (size_t)--shape->rank * sizeof *shape->dims);
    if (is_padded_form(shape, 0, type)) {
        for (shape->rank = 0; shape->rank < type->rank; shape->rank++)
            shape->dims[shape->rank] = type->dims[shape->rank].value;
    } else if (!tails_agree(shape, 0, type, 0) && may_be_one_sample(type) && tails_agree(shape, 0, type, 1)) {
        memmove(shape->dims + 1, shape->dims, (size_t)shape->rank++ * sizeof *shape->dims);
        shape->dims[0] = 1;
    }
    return part;
}

// Element types

// Gives NULL if a value is NaN.
static Tensor *quantise(Arena *arena, const Tensor *real, DType dtype) {
    Tensor *stored = tensor_new(arena, dtype, &real->shape);
    int64_t run = dtype_per_channel(dtype) ? shape_product(&real->shape, dtype.quant->axis + 1, real->shape.rank) : 1;
    for (int64_t i = 0, count = tensor_count(real); i < count; i++) {
        int64_t channel = i / run % dtype.quant->count;
        double steps =
            roundf((float)tensor_get(real, i) / dtype_scale(dtype, channel)) + (double)dtype_zero_point(dtype, channel);
        if (isnan(steps)) return NULL;
        tensor_set(stored, i, fmin(fmax(steps, (double)scalar_min(dtype.storage)), (double)scalar_max(dtype.storage)));
    }
    return stored;
}

// NULL if an integer type cannot hold every value.
static Tensor *convert(Arena *arena, const Tensor *source, DType dtype) {
    Tensor *result = tensor_new(arena, dtype, &source->shape);
    bool are_integers = !scalar_is_float(source->dtype.storage) && !scalar_is_float(dtype.storage);
    for (int64_t i = 0, count = tensor_count(source); i < count; i++) {
        if (are_integers) tensor_set_int(result, i, tensor_get_int(source, i));
        else tensor_set(result, i, tensor_get(source, i));
        if (!scalar_is_float(dtype.storage) && tensor_get(result, i) != tensor_get(source, i)) return NULL;
    }
    return result;
}

static const char *input_name(const InputFeed *feed, int index) {
    const RowReader *reader = feed->given->items[index];
    return reader->name ? format(feed->ctx->arena, "`%s`", reader->name)
                        : format(feed->ctx->arena, "input %d", index + 1);
}

static const Tensor *fit_dtype(const InputFeed *feed, Arena *arena, int index, const Tensor *given) {
    Context *ctx = feed->ctx;
    const Type *type = feed->wanted->items[index].type;
    Scalar from = given->dtype.storage, to = type->dtype.storage;
    if (to == SCALAR_UNKNOWN || from == to) return given;
    bool quantises = type->dtype.quant && scalar_is_float(from);
    // Bytes of the other sign are most likely pixels that still need their offset, so nothing is plain about them.
    bool is_doubtful = type->dtype.quant && !quantises && scalar_bytes(from) <= scalar_bytes(to);
    const Tensor *result = is_doubtful || !shape_fits(&given->shape, to)
                               ? NULL
                               : (quantises ? quantise : convert)(arena, given, type->dtype);
    if (result && quantises && !feed->is_quiet && !feed->tallies[index].elements)
        note_at(ctx, NO_SPAN, "%s holds floats, which are quantised to %s", input_name(feed, index),
                dtype_text(ctx->arena, type->dtype));
    if (result) return result;
    error_in(ctx, NULL, "%s holds %s, but the model takes %s", input_name(feed, index), scalar_name(from),
             dtype_text(ctx->arena, type->dtype));
    if (quantises) add_note(ctx, "NaN has no quantised value");
    else if (type->dtype.quant)
        add_help(ctx, "give the stored values as %s, or the real values as floats", scalar_name(to));
    else add_note(ctx, "%s cannot hold all its values", scalar_name(to));
    return NULL;
}

// Losses

// Finds the range beyond which the model takes all values of an input for the same. It returns false if there is none.
static bool saturation_range(const ModelInput *input, const Tensor *given, InputRange *whole) {
    if (input->type->dtype.quant) {
        *whole = quantised_range(input->type->dtype);
        return scalar_is_float(given->dtype.storage);
    }
    *whole = (InputRange){.low = INFINITY, .high = -INFINITY};
    vec_each(range, &input->ranges) {
        if (!range->is_sharp) return false;
        whole->low = fmin(whole->low, range->low);
        whole->high = fmax(whole->high, range->high);
    }
    return input->ranges.count > 0;
}

static void tally_losses(InputTally *tally, const ModelInput *input, const Tensor *given, const Tensor *fitted) {
    int64_t count = tensor_count(given);
    tally->elements += count;
    bool saturates = saturation_range(input, given, &tally->range);
    bool narrows = fitted != given && scalar_is_float(fitted->dtype.storage);
    // A value just past an end, as a rounded zero point leaves the black pixels of an image, has lost nothing.
    double slack = (tally->range.high - tally->range.low) / 255;
    for (int64_t i = 0; (saturates || narrows) && i < count; i++) {
        double value = tensor_get(given, i);
        tally->low = fmin(tally->low, value);
        tally->high = fmax(tally->high, value);
        tally->saturated += saturates && (value < tally->range.low - slack || value > tally->range.high + slack);
        tally->overflowed += narrows && isfinite(value) && !isfinite(tensor_get(fitted, i));
    }
}

void feed_finish(const InputFeed *feed) {
    for (int i = 0; i < feed->wanted->count; i++) {
        const InputTally *tally = &feed->tallies[i];
        if (tally->overflowed) {
            warning_at(feed->ctx, NO_SPAN, "%lld value%s of %s overflowed in the conversion to %s",
                       (long long)tally->overflowed, plural(tally->overflowed), input_name(feed, i),
                       scalar_name(feed->wanted->items[i].type->dtype.storage));
        } else if (2 * tally->saturated > tally->elements) {
            warning_at(feed->ctx, NO_SPAN, "%.0f%% of the values of %s saturate when they are quantised",
                       100 * (double)tally->saturated / (double)tally->elements, input_name(feed, i));
            add_note(feed->ctx, "they run from %g to %g, and the model takes %g to %g", tally->low, tally->high,
                     tally->range.low, tally->range.high);
            add_help(feed->ctx, "scale them as the model's samples were scaled");
        }
    }
}

// The feed

InputFeed feed_start(Context *ctx, Arena *arena, const ModelInputs *wanted, const GivenInputs *given) {
    int64_t length = series_length(wanted, given);
    InputTally *tallies = NEW_ARRAY(arena, InputTally, wanted->count);
    for (int i = 0; i < wanted->count; i++) tallies[i] = (InputTally){.low = INFINITY, .high = -INFINITY};
    return (InputFeed){.ctx = ctx,
                       .wanted = wanted,
                       .given = given,
                       .is_series = length > 0,
                       .inferences = MAX(length, 1),
                       .tallies = tallies};
}

bool feed_read(InputFeed *feed, Arena *arena, int64_t inference, Tensors *inputs) {
    enum { MOST_DESCRIBED = 8 };
    Context *ctx = feed->ctx;
    const ModelInputs *wanted = feed->wanted;
    if (feed->given->count != wanted->count) {
        error_in(ctx, NULL, "the model takes %d input%s, not %d", wanted->count, plural(wanted->count),
                 feed->given->count);
        for (int i = 0; i < MIN(wanted->count, MOST_DESCRIBED); i++)
            add_note(ctx, "input %d is %s", i + 1, type_text(ctx, wanted->items[i].type));
        return false;
    }
    *inputs = (Tensors){0};
    for (int i = 0; i < wanted->count; i++) {
        const Tensor *given = read_shaped(feed, arena, i, inference), *fitted = given;
        if (!given) return false;
        // A tensor of the wrong shape goes on as it is, to be reported at the parameter that refuses it.
        if (tails_agree(&given->shape, 0, wanted->items[i].type, 0)) {
            if (!(fitted = fit_dtype(feed, arena, i, given))) return false;
            tally_losses(&feed->tallies[i], &wanted->items[i], given, fitted);
        }
        vec_push(arena, inputs, fitted);
    }
    return true;
}
