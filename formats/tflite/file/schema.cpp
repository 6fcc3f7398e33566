// Operators' options, by the names and types that the schema gives them.
#include "formats/tflite/file/schema.h"

namespace schema {

// The other builtins take no options.
constexpr struct {
    Builtin builtin;
    Options options;
} OPTIONS[] = {
#define TAKES(builtin, table)                                                                                          \
    { Builtin::builtin, Options::table##Options }
    TAKES(ADD, Add),
    TAKES(ARG_MAX, ArgMax),
    TAKES(ARG_MIN, ArgMin),
    TAKES(AVERAGE_POOL_2D, Pool2D),
    TAKES(BATCH_MATMUL, BatchMatMul),
    TAKES(BIDIRECTIONAL_SEQUENCE_LSTM, BidirectionalSequenceLSTM),
    TAKES(BIDIRECTIONAL_SEQUENCE_RNN, BidirectionalSequenceRNN),
    TAKES(CALL_ONCE, CallOnce),
    TAKES(CAST, Cast),
    TAKES(CONCATENATION, Concatenation),
    TAKES(CONV_2D, Conv2D),
    TAKES(CONV_3D, Conv3D),
    TAKES(CONV_3D_TRANSPOSE, Conv3D),
    TAKES(CUMSUM, Cumsum),
    TAKES(DEPTHWISE_CONV_2D, DepthwiseConv2D),
    TAKES(DEPTH_TO_SPACE, DepthToSpace),
    TAKES(DIV, Div),
    TAKES(EMBEDDING_LOOKUP_SPARSE, EmbeddingLookupSparse),
    TAKES(FAKE_QUANT, FakeQuant),
    TAKES(FULLY_CONNECTED, FullyConnected),
    TAKES(GATHER, Gather),
    TAKES(GELU, Gelu),
    TAKES(IF, If),
    TAKES(L2_NORMALIZATION, L2Norm),
    TAKES(L2_POOL_2D, Pool2D),
    TAKES(LEAKY_RELU, LeakyRelu),
    TAKES(LOCAL_RESPONSE_NORMALIZATION, LocalResponseNormalization),
    TAKES(LSH_PROJECTION, LSHProjection),
    TAKES(LSTM, LSTM),
    TAKES(MAX_POOL_2D, Pool2D),
    TAKES(MEAN, Reducer),
    TAKES(MIRROR_PAD, MirrorPad),
    TAKES(MUL, Mul),
    TAKES(ONE_HOT, OneHot),
    TAKES(PACK, Pack),
    TAKES(REDUCE_ALL, Reducer),
    TAKES(REDUCE_ANY, Reducer),
    TAKES(REDUCE_MAX, Reducer),
    TAKES(REDUCE_MIN, Reducer),
    TAKES(REDUCE_PROD, Reducer),
    TAKES(RESHAPE, Reshape),
    TAKES(RESIZE_BILINEAR, ResizeBilinear),
    TAKES(RESIZE_NEAREST_NEIGHBOR, ResizeNearestNeighbor),
    TAKES(REVERSE_SEQUENCE, ReverseSequence),
    TAKES(RNN, RNN),
    TAKES(SHAPE, Shape),
    TAKES(SOFTMAX, Softmax),
    TAKES(SPACE_TO_DEPTH, SpaceToDepth),
    TAKES(SPARSE_TO_DENSE, SparseToDense),
    TAKES(SPLIT, Split),
    TAKES(SPLIT_V, SplitV),
    TAKES(SQUEEZE, Squeeze),
    TAKES(STRIDED_SLICE, StridedSlice),
    TAKES(SUB, Sub),
    TAKES(SUM, Reducer),
    TAKES(SVDF, SVDF),
    TAKES(TRANSPOSE_CONV, TransposeConv),
    TAKES(UNIDIRECTIONAL_SEQUENCE_LSTM, UnidirectionalSequenceLSTM),
    TAKES(UNIDIRECTIONAL_SEQUENCE_RNN, SequenceRNN),
    TAKES(UNIQUE, Unique),
    TAKES(UNPACK, Unpack),
    TAKES(VAR_HANDLE, VarHandle),
    TAKES(WHILE, While),
#undef TAKES
};

Options options_of(Builtin builtin) {
    for (const auto &row : OPTIONS)
        if (row.builtin == builtin) return row.options;
    return Options::NONE;
}

// Type tables hold no defaults.
int default_of(const fb::TypeTable *fields, int index) {
    const char *field = fields->names[index];
    if (fields == BidirectionalSequenceLSTMOptionsTypeTable()) return str_equal(field, "time_major");
    if (fields == UniqueOptionsTypeTable()) return int(TensorType::INT32);
    return str_starts_with(field, "dilation_") || str_equal(field, "pot_scale_int16");
}

int64_t value_at(const fb::TypeTable *enumeration, size_t index) {
    return enumeration->values ? enumeration->values[index] : int64_t(index);
}

int index_of_value(const fb::TypeTable *enumeration, int64_t value) {
    for (size_t i = 0; i < enumeration->num_elems; i++)
        if (value_at(enumeration, i) == value) return int(i);
    return -1;
}

int index_of_name(const fb::TypeTable *table, const char *name) {
    for (size_t i = 0; i < table->num_elems; i++)
        if (str_equal(table->names[i], name)) return int(i);
    return -1;
}

const fb::TypeTable *type_at(const fb::TypeTable *table, int index) {
    int reference = table->type_codes[index].sequence_ref;
    return reference < 0 ? nullptr : table->type_refs[reference]();
}

const fb::TypeTable *fields_of(Options options) {
    const fb::TypeTable *members = schema::OptionsTypeTable();
    return type_at(members, index_of_value(members, int64_t(options)));
}

TfliteOptionKind kind_of(const fb::TypeTable *fields, int index) {
    fb::TypeCode code = fields->type_codes[index];
    if (code.is_repeating) return TFLITE_OPTION_INTS;
    if (code.base_type == fb::ET_STRING || type_at(fields, index)) return TFLITE_OPTION_TEXT;
    if (code.base_type == fb::ET_FLOAT) return TFLITE_OPTION_FLOAT;
    return code.base_type == fb::ET_BOOL ? TFLITE_OPTION_BOOL : TFLITE_OPTION_INT;
}

static bool option_fits(const TfliteOption *option, const fb::TypeTable *fields, int index) {
    TfliteOptionKind wanted = kind_of(fields, index);
    if (option->kind != wanted &&
        (option->kind != TFLITE_OPTION_INT || wanted == TFLITE_OPTION_TEXT || wanted == TFLITE_OPTION_INTS))
        return false;
    if (const fb::TypeTable *enumeration = type_at(fields, index)) return index_of_name(enumeration, option->text) >= 0;
    bool is_byte = fields->type_codes[index].base_type == fb::ET_CHAR || wanted == TFLITE_OPTION_BOOL;
    return option->integer == (is_byte ? int8_t(option->integer) : int32_t(option->integer));
}

} // namespace schema

using namespace schema;

const char *tflite_operator_fault(Arena *arena, const TfliteOperator *op) {
    int found = index_of_name(BuiltinTypeTable(), op->name);
    if (found < 0) return format(arena, "TFLite has no builtin `%s`", op->name);
    Options options = options_of(Builtin(value_at(BuiltinTypeTable(), size_t(found))));
    vec_each(option, &op->options) {
        int index = options == Options::NONE ? -1 : index_of_name(fields_of(options), option->name);
        if (index < 0) return format(arena, "%s has no option `%s`", op->name, option->name);
        if (!option_fits(option, fields_of(options), index))
            return format(arena, "option `%s` of %s cannot have this value", option->name, op->name);
    }
    return nullptr;
}

const TfliteOption *tflite_option(const TfliteOperator *op, const char *name) {
    vec_each(option, &op->options)
        if (str_equal(option->name, name)) return option;
    return nullptr;
}
