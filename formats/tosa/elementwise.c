// TOSA's operators on each element alone, or on two tensors that broadcast.
#include "formats/tosa/importer.h"

// The positions of a rescale's inputs.
enum { RESCALE_DATA, RESCALE_MULTIPLIER, RESCALE_SHIFT, RESCALE_FROM, RESCALE_TO, RESCALE_INPUTS };
enum { WORD_BITS = 32 };

static Node *bitcast(Builder *builder, Node *x, DType dtype) {
    return BUILD(builder, "bitcast", OPERAND(x), POSITIONAL(value_dtype(builder->ctx->arena, dtype)));
}

static Scalar unsigned_storage(Scalar storage) {
    return storage == SCALAR_INT8    ? SCALAR_UINT8
           : storage == SCALAR_INT16 ? SCALAR_UINT16
           : storage == SCALAR_INT32 ? SCALAR_UINT32
                                     : storage;
}

static Node *rescaled(Builder *builder, Node *x, Value scale, DType dtype, const char *rounding) {
    return BUILD(builder, "rescale", OPERAND(x), POSITIONAL(scale), POSITIONAL(value_dtype(builder->ctx->arena, dtype)),
                 KEYWORD("rounding", TEXT(builder, rounding)));
}

static Node *import_unary(TosaImporter *importer) {
    return BUILD(importer->builder, importer->function, OPERAND(tosa_plain_input(importer, 0)));
}

static Node *import_binary(TosaImporter *importer) {
    Node *a = tosa_plain_input(importer, 0), *b = tosa_plain_input(importer, 1);
    return binary_call(importer->builder, importer->function, a, b);
}

// The type of one side of a rescale. An unsigned side has its zero point stored with a sign, like its values.
static bool rescale_side(TosaImporter *importer, int zero_point_index, Scalar storage, bool is_unsigned, DType *dtype) {
    int64_t zero_point;
    if (!tosa_zero_point(importer, zero_point_index, &zero_point)) return false;
    if (is_unsigned && scalar_bits(storage) > 16)
        return import_error(importer->builder, "only 8 or 16 bits can be unsigned");
    if (is_unsigned) {
        storage = unsigned_storage(storage);
        zero_point &= scalar_max(storage);
    }
    bool may_have_one = scalar_bits(storage) == 8 || storage == SCALAR_UINT16;
    if (!scalar_is_int(storage) || (zero_point != 0 && !may_have_one) || zero_point < scalar_min(storage) ||
        zero_point > scalar_max(storage))
        return import_error(importer->builder, "%s cannot have the zero point %lld", scalar_name(storage),
                            (long long)zero_point);
    *dtype = tosa_dtype(importer, storage, zero_point);
    return true;
}

// A pair if all the channels have the same, and otherwise a constant with a row for each.
static Value rescale_factors(TosaImporter *importer) {
    const Tensor *multipliers = tosa_constant(importer, RESCALE_MULTIPLIER, "multiplier");
    const Tensor *shifts = multipliers ? tosa_constant(importer, RESCALE_SHIFT, "shift") : NULL;
    if (!shifts) return ERROR_VALUE;
    int64_t count = tensor_count(multipliers);
    Shape shape = {2, {count, 2}};
    if (count == 0 || tensor_count(shifts) != count || !shape_fits(&shape, SCALAR_INT64))
        return value_node(import_error(importer->builder, "it must have one shift for each multiplier"));
    Tensor *rows = tensor_new(importer->ctx->arena, PLAIN(SCALAR_INT64), &shape);
    int64_t *pairs = rows->data;
    bool are_alike = true;
    for (int64_t i = 0; i < count; i++) {
        pairs[2 * i] = tensor_get_int(multipliers, i);
        pairs[2 * i + 1] = tensor_get_int(shifts, i);
        are_alike &= pairs[2 * i] == pairs[0] && pairs[2 * i + 1] == pairs[1];
    }
    return are_alike ? ints_value(importer->builder, pairs, 2) : value_node(build_constant(importer->builder, rows));
}

static Node *import_rescale(TosaImporter *importer) {
    Builder *builder = importer->builder;
    const TosaOptions *options = &importer->op->options;
    Node *x = tosa_input(importer, RESCALE_DATA);
    Scalar storage = tosa_result(importer)->dtype.storage;
    DType from, to;
    if (options->mode < TOSA_ROUND_ONCE || options->mode > TOSA_ROUND_TWICE)
        return import_error(builder, "it has no known rounding mode");
    if (!rescale_side(importer, RESCALE_FROM, x->type->dtype.storage, options->input_is_unsigned, &from) ||
        !rescale_side(importer, RESCALE_TO, storage, options->output_is_unsigned, &to))
        return NULL;
    x = options->input_is_unsigned ? bitcast(builder, x, from) : with_dtype(builder, x, from);
    Node *y =
        rescaled(builder, x, rescale_factors(importer), to, options->mode == TOSA_ROUND_TWICE ? "double" : "natural");
    if (!options->output_is_unsigned) return y;
    return bitcast(builder, y, tosa_wanted_dtype(importer, importer->op->outputs.items[0]));
}

static Node *import_table(TosaImporter *importer) {
    Node *x = tosa_input(importer, 0), *table = tosa_plain_input(importer, 1);
    if (x->type->dtype.storage == SCALAR_INT8)
        table = with_dtype(importer->builder, table, tosa_wanted_dtype(importer, importer->op->outputs.items[0]));
    return binary_call(importer->builder, "lookup", x, table);
}

static Node *import_clamp(TosaImporter *importer) {
    Node *x = tosa_input(importer, 0);
    DType dtype = x->type->dtype;
    const Bytes ends[] = {importer->op->options.least, importer->op->options.greatest};
    int64_t limits[2];
    for (int i = 0; i < 2; i++) {
        int64_t element = 0;
        size_t size = (size_t)scalar_bytes(dtype.storage);
        if (ends[i].size < size) return import_error(importer->builder, "it lacks a limit");
        memcpy(&element, ends[i].data, size);
        limits[i] = scalar_load_int(dtype.storage, &element, 0) - dtype_zero_point(dtype, 0);
    }
    if (limits[0] > limits[1]) return import_error(importer->builder, "its lower limit is above its upper");
    return BUILD(importer->builder, "clip", OPERAND(x), POSITIONAL(value_int(limits[0])),
                 POSITIONAL(value_int(limits[1])));
}

// The stored values of an input, as int32.
static Node *input_as_words(TosaImporter *importer, int index) {
    Node *x = tosa_input(importer, index);
    if (!x->type->dtype.quant) return x;
    return recentred(importer->builder, with_zero_point(importer, x, 0), PLAIN(SCALAR_INT32));
}

// Without a shift the product wraps. With one it has 64 bits until it is rounded.
static Node *import_multiply(TosaImporter *importer) {
    Builder *builder = importer->builder;
    int64_t shift, number;
    if (!tosa_ints(importer, 2, "shift", &shift, 1)) return NULL;
    Node *a = input_as_words(importer, 0), *b = input_as_words(importer, 1);
    if (shift == 0) return binary_call(builder, "multiply", a, b);
    if (constant_ints(b, &number, 1) == 1 && number >= 0)
        return rescaled(builder, a, INTS(builder, number, shift), PLAIN(SCALAR_INT32), "natural");
    a = converted(builder, a, PLAIN(SCALAR_INT64));
    b = converted(builder, b, PLAIN(SCALAR_INT64));
    return rescaled(builder, binary_call(builder, "multiply", a, b), INTS(builder, 1, shift), PLAIN(SCALAR_INT32),
                    "natural");
}

static Node *import_negate(TosaImporter *importer) {
    Builder *builder = importer->builder;
    Node *x = tosa_centred_input(importer, 0, 1);
    DType result;
    if (!x || !rescale_side(importer, 2, x->type->dtype.storage, false, &result)) return NULL;
    if (!result.quant) return BUILD(builder, "negative", OPERAND(x));
    return recentred(builder, BUILD(builder, "negative", OPERAND(recentred(builder, x, PLAIN(SCALAR_INT32)))), result);
}

// Rounding adds the last bit that was shifted out.
static Node *import_arithmetic_shift(TosaImporter *importer) {
    Builder *builder = importer->builder;
    Node *x = tosa_plain_input(importer, 0), *bits = tosa_plain_input(importer, 1);
    int64_t count;
    if (!importer->op->options.rounds) return binary_call(builder, "right_shift", x, bits);
    if (constant_ints(bits, &count, 1) == 1) {
        x = with_zero_point(importer, x, 0);
        return rescaled(builder, x, INTS(builder, 1, count), x->type->dtype, "natural");
    }
    Node *any = binary_call(builder, "minimum", bits, number_like(builder, bits, 1));
    Node *almost = binary_call(builder, "right_shift", x, binary_call(builder, "subtract", bits, any));
    Node *last_bit = binary_call(builder, "bitwise_and", almost, any);
    return binary_call(builder, "add", binary_call(builder, "right_shift", almost, any), last_bit);
}

static Node *import_logical_right_shift(TosaImporter *importer) {
    Builder *builder = importer->builder;
    Scalar storage = tosa_input(importer, 0)->type->dtype.storage;
    Node *x = bitcast(builder, tosa_input(importer, 0), PLAIN(unsigned_storage(storage)));
    Node *bits = bitcast(builder, tosa_input(importer, 1), PLAIN(unsigned_storage(storage)));
    return bitcast(builder, binary_call(builder, "right_shift", x, bits), PLAIN(storage));
}

// A word has a leading zero for each power of two that is greater than it.
static Node *import_leading_zeros(TosaImporter *importer) {
    Builder *builder = importer->builder;
    int64_t powers[WORD_BITS];
    for (int i = 0; i < WORD_BITS; i++) powers[i] = (int64_t)1 << i;
    Node *x = with_new_axis(builder, bitcast(builder, tosa_input(importer, 0), PLAIN(SCALAR_UINT32)), -1);
    Node *is_below = binary_call(builder, "less", x, build_int_vector(builder, SCALAR_UINT32, powers, WORD_BITS));
    return BUILD(builder, "sum", OPERAND(converted(builder, is_below, PLAIN(SCALAR_INT32))), POSITIONAL(value_int(-1)));
}

static Node *import_select(TosaImporter *importer) {
    Node *first = tosa_input(importer, 1);
    Node *second = with_dtype(importer->builder, tosa_input(importer, 2), first->type->dtype);
    return BUILD(importer->builder, "where", OPERAND(tosa_input(importer, 0)), OPERAND(first), OPERAND(second));
}

// A cast to fewer bits wraps.
static Node *import_cast(TosaImporter *importer) {
    Builder *builder = importer->builder;
    Node *x = tosa_input(importer, 0);
    Scalar from = x->type->dtype.storage, to = tosa_result(importer)->dtype.storage;
    if (scalar_is_int(from) && scalar_is_int(to) && scalar_bits(to) > scalar_bits(from))
        return recentred(builder, with_zero_point(importer, x, 0), tosa_dtype(importer, to, 0));
    x = tosa_plain_input(importer, 0);
    return to == SCALAR_BOOL ? binary_call(builder, "not_equal", x, number_like(builder, x, 0))
                             : converted(builder, x, PLAIN(to));
}

#define UNARY(ours) .inputs = 1, .build = import_unary, .function = (ours)
#define BINARY(ours) .inputs = 2, .build = import_binary, .function = (ours)

const TosaImport tosa_elementwise_imports[] = {
    {.name = "CLAMP", .code = 11, .inputs = 1, .build = import_clamp, .keeps_zero_point = true},
    {.name = "ADD", .code = 15, BINARY("add")},
    {.name = "ARITHMETIC_RIGHT_SHIFT", .code = 16, .inputs = 2, .build = import_arithmetic_shift},
    {.name = "BITWISE_AND", .code = 17, BINARY("bitwise_and")},
    {.name = "BITWISE_OR", .code = 18, BINARY("bitwise_or")},
    {.name = "BITWISE_XOR", .code = 19, BINARY("bitwise_xor")},
    {.name = "INTDIV", .code = 20, BINARY("divide")},
    {.name = "LOGICAL_AND", .code = 21, BINARY("logical_and")},
    {.name = "LOGICAL_LEFT_SHIFT", .code = 22, BINARY("left_shift")},
    {.name = "LOGICAL_RIGHT_SHIFT", .code = 23, .inputs = 2, .build = import_logical_right_shift},
    {.name = "LOGICAL_OR", .code = 24, BINARY("logical_or")},
    {.name = "LOGICAL_XOR", .code = 25, BINARY("logical_xor")},
    {.name = "MAXIMUM", .code = 26, BINARY("maximum")},
    {.name = "MINIMUM", .code = 27, BINARY("minimum")},
    {.name = "MUL", .code = 28, .inputs = 3, .build = import_multiply},
    {.name = "SUB", .code = 30, BINARY("subtract")},
    {.name = "TABLE", .code = 31, .inputs = 2, .build = import_table},
    {.name = "ABS", .code = 32, UNARY("abs")},
    {.name = "BITWISE_NOT", .code = 33, UNARY("bitwise_not")},
    {.name = "CLZ", .code = 35, .inputs = 1, .build = import_leading_zeros},
    {.name = "LOGICAL_NOT", .code = 40, UNARY("logical_not")},
    {.name = "NEGATE", .code = 41, .inputs = 3, .build = import_negate, .zero_point_of = {1}},
    {.name = "SELECT", .code = 45, .inputs = 3, .build = import_select, .keeps_zero_point = true},
    {.name = "EQUAL", .code = 46, BINARY("equal")},
    {.name = "GREATER", .code = 47, BINARY("greater")},
    {.name = "GREATER_EQUAL", .code = 48, BINARY("greater_equal")},
    {.name = "CAST", .code = 65, .inputs = 1, .build = import_cast},
    {.name = "RESCALE", .code = 66, .inputs = RESCALE_INPUTS, .build = import_rescale, .zero_point_of = {RESCALE_FROM}},
    {0},
};
