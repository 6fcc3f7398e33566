// Reads and writes .tflite files with FlatBuffers, whose only library here is in C++.
//
// An arena that runs out of memory jumps over these frames. So no local has a destructor, and nothing comes from
// `new`: even the builder and its buffer live in the arena.
#include <cmath>
#include <new>

#include "tflite_generated.h"

#define _Noreturn [[noreturn]]
extern "C" {
#include "formats/tflite.h"
}

namespace {

namespace fb = flatbuffers;
using schema::Builtin;
using schema::Options;
using schema::TensorType;

constexpr uint32_t SCHEMA_VERSION = 3;
constexpr size_t CONSTANT_ALIGNMENT = 16;
constexpr int LARGEST_SHORT_CODE = 127;
constexpr size_t HEADER_BYTES = 8; // the root's offset, and the identifier

constexpr struct {
    TensorType type;
    Scalar scalar;
} SCALARS[] = {
    {TensorType::BOOL, SCALAR_BOOL},         {TensorType::INT8, SCALAR_INT8},
    {TensorType::INT16, SCALAR_INT16},       {TensorType::INT32, SCALAR_INT32},
    {TensorType::INT64, SCALAR_INT64},       {TensorType::UINT8, SCALAR_UINT8},
    {TensorType::UINT16, SCALAR_UINT16},     {TensorType::UINT32, SCALAR_UINT32},
    {TensorType::UINT64, SCALAR_UINT64},     {TensorType::FLOAT16, SCALAR_FLOAT16},
    {TensorType::FLOAT32, SCALAR_FLOAT32},   {TensorType::FLOAT64, SCALAR_FLOAT64},
    {TensorType::BFLOAT16, SCALAR_BFLOAT16}, {TensorType::INT4, SCALAR_INT8},
    {TensorType::RESOURCE, SCALAR_INT32},
};

// The table of options that each builtin takes. The others take none.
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
    TAKES(FAKE_QUANT, FakeQuant),
    TAKES(FULLY_CONNECTED, FullyConnected),
    TAKES(GATHER, Gather),
    TAKES(GELU, Gelu),
    TAKES(IF, If),
    TAKES(L2_NORMALIZATION, L2Norm),
    TAKES(L2_POOL_2D, Pool2D),
    TAKES(LEAKY_RELU, LeakyRelu),
    TAKES(LOCAL_RESPONSE_NORMALIZATION, LocalResponseNormalization),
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
    TAKES(UNPACK, Unpack),
    TAKES(VAR_HANDLE, VarHandle),
    TAKES(WHILE, While),
#undef TAKES
};

// ---- The schema as data: flatc's type tables

Options options_of(Builtin builtin) {
    for (const auto &row : OPTIONS)
        if (row.builtin == builtin) return row.options;
    return Options::NONE;
}

// Type tables hold no defaults.
int default_of(const char *field) {
    return str_starts_with(field, "dilation_") || str_equal(field, "pot_scale_int16");
}

int64_t value_at(const fb::TypeTable *enumeration, size_t index) {
    return enumeration->values ? enumeration->values[index] : int64_t(index);
}

// These two give -1 for what is not there.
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

// The enumeration of a field, or the table of a union's member. NULL if it has none.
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

// ---- Reading

template <typename T> uint32_t length(const fb::Vector<T> *vector) {
    return vector ? vector->size() : 0;
}

const char *text_of(const fb::String *string) {
    return string ? string->c_str() : "";
}

TfliteIndices indices_of(const fb::Vector<int32_t> *vector) {
    int count = int(length(vector));
    return {count ? const_cast<int32_t *>(vector->data()) : nullptr, count, count};
}

struct Reader {
    Context *ctx;
    Arena *arena;
    const char *path;
    Bytes file;
    const schema::Model *model;

    PRINTF_LIKE(2, 3) bool fail(const char *message, ...) const {
        va_list arguments;
        va_start(arguments, message);
        vreport(ctx, SEVERITY_ERROR, Span{}, message, arguments)->path = path;
        va_end(arguments);
        return false;
    }

    // Fills a VEC with what `read_one` makes of each table of a vector.
    template <typename From, typename List, typename Read>
    bool read_all(const fb::Vector<fb::Offset<From>> *from, List *list, Read read_one) const {
        list->count = list->capacity = int(length(from));
        list->items = decltype(list->items)(arena_alloc(arena, length(from), sizeof *list->items));
        for (int i = 0; i < list->count; i++)
            if (!read_one(from->Get(i), &list->items[i])) return false;
        return true;
    }

    bool read_buffer(uint32_t index, Bytes *bytes) const {
        *bytes = {};
        if (index >= length(model->buffers())) return index == 0 || fail("there is no buffer %u", index);
        const schema::Buffer *buffer = model->buffers()->Get(index);
        if (buffer->offset() > 1) {
            if (buffer->offset() > file.size || buffer->size() > file.size - buffer->offset())
                return fail("buffer %u lies past the end of the file", index);
            *bytes = {file.data + buffer->offset(), size_t(buffer->size())};
        } else if (buffer->data()) {
            *bytes = {buffer->data()->data(), buffer->data()->size()};
        }
        return true;
    }

    bool read_quantisation(const schema::Quantization *from, TfliteTensor *tensor) const {
        Tensor *value = &tensor->value;
        if (!from || !scalar_is_int(value->dtype.storage)) return true;
        if (from->details_type()) return fail("tensor `%s` has a custom quantisation", tensor->name);
        uint32_t count = length(from->scale()), zero_count = length(from->zero_point());
        if (count == 0 || (count == 1 && from->scale()->Get(0) == 0)) return true;

        // Old converters gave a bias the axis of its weights.
        int axis = count == 1 ? PER_TENSOR : value->shape.rank == 1 ? 0 : from->quantized_dimension();
        bool fits = count == 1 || (axis >= 0 && axis < value->shape.rank && value->shape.dims[axis] == count);
        if (!fits || (zero_count > 1 && zero_count != count))
            return fail("the scales and zero points of tensor `%s` do not fit its shape", tensor->name);
        int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
        for (uint32_t i = 0; i < count; i++) {
            // Some writers align this vector to only four bytes.
            int64_t zero_point = 0;
            if (zero_count)
                memcpy(&zero_point, from->zero_point()->Data() + sizeof zero_point * (i % zero_count),
                       sizeof zero_point);
            float scale = from->scale()->Get(i);
            if (!std::isfinite(scale) || scale < 0 || zero_point != int32_t(zero_point))
                return fail("tensor `%s` has a scale or a zero point that is out of range", tensor->name);
            zero_points[i] = int32_t(zero_point);
        }
        Quant quant = {int(count), axis, from->scale()->data(), zero_points};
        value->dtype.quant = COPY_ARRAY(arena, Quant, &quant, 1);
        return true;
    }

    bool read_data(const schema::Tensor *from, TfliteTensor *tensor) const {
        Bytes bytes;
        if (!read_buffer(from->buffer(), &bytes)) return false;
        if (bytes.size == 0) return true;
        Tensor *value = &tensor->value;
        bool packed = from->type() == TensorType::INT4;
        size_t size = tensor_bytes(value), needed = packed ? (size + 1) / 2 : size;
        if (bytes.size < needed)
            return fail("tensor `%s` needs %zu bytes, but its buffer has %zu", tensor->name, needed, bytes.size);
        if (packed) {
            int8_t *unpacked = NEW_ARRAY(arena, int8_t, size);
            for (size_t i = 0; i < size; i++) unpacked[i] = int8_t(int8_t(bytes.data[i / 2] << (i % 2 ? 0 : 4)) >> 4);
            value->data = unpacked;
        } else {
            size_t element = size_t(scalar_bytes(value->dtype.storage));
            bool aligned = uintptr_t(bytes.data) % element == 0;
            value->data =
                aligned ? const_cast<uint8_t *>(bytes.data) : arena_copy(arena, bytes.data, size / element, element);
        }
        return true;
    }

    bool read_tensor(const schema::Tensor *from, TfliteTensor *tensor) const {
        tensor->name = text_of(from->name());
        tensor->is_variable = from->is_variable();
        tensor->is_resource = from->type() == TensorType::RESOURCE;
        Tensor *value = &tensor->value;
        for (const auto &row : SCALARS)
            if (row.type == from->type()) value->dtype.storage = row.scalar;
        if (value->dtype.storage == SCALAR_UNKNOWN) {
            const char *type = schema::EnumNameTensorType(from->type());
            return fail("tensor `%s` has element type %s, which is not supported", tensor->name,
                        *type ? type : format(arena, "%d", int(from->type())));
        }
        if (from->sparsity()) return fail("tensor `%s` is sparse, which is not supported", tensor->name);
        if (from->external_buffer()) return fail("the data of tensor `%s` is in another file", tensor->name);
        if (length(from->shape()) > MAX_RANK) return fail("tensor `%s` has more than %d axes", tensor->name, MAX_RANK);
        for (uint32_t i = 0; i < length(from->shape()); i++)
            value->shape.dims[value->shape.rank++] = from->shape()->Get(i);
        if (!shape_fits(&value->shape, value->dtype.storage))
            return fail("tensor `%s` cannot have shape %s", tensor->name, shape_text(arena, &value->shape));
        return read_quantisation(from->quantization(), tensor) && read_data(from, tensor);
    }

    // `table` is NULL if the file leaves every option at its default.
    bool read_option(const fb::Table *table, const fb::TypeTable *fields, int index, TfliteOperator *op) const {
        fb::voffset_t slot = fb::FieldIndexToOffset(fb::voffset_t(index));
        TfliteOption option = {fields->names[index], kind_of(fields, index), default_of(fields->names[index])};
        auto type = fb::ElementaryType(fields->type_codes[index].base_type);
        if (!table || !table->CheckField(slot)) {
            if (option.kind == TFLITE_OPTION_INTS || type == fb::ET_STRING) return true;
        } else if (option.kind == TFLITE_OPTION_INTS) {
            option.ints = indices_of(table->GetPointer<const fb::Vector<int32_t> *>(slot));
        } else if (type == fb::ET_STRING) {
            option.text = text_of(table->GetPointer<const fb::String *>(slot));
        } else if (type == fb::ET_FLOAT) {
            option.real = table->GetField<float>(slot, 0);
        } else {
            option.integer = type == fb::ET_INT ? table->GetField<int32_t>(slot, 0) : table->GetField<int8_t>(slot, 0);
        }
        if (const fb::TypeTable *enumeration = type_at(fields, index)) {
            int found = index_of_value(enumeration, option.integer);
            if (found < 0) return fail("option `%s` of a %s has an unknown value", option.name, op->name);
            option.text = enumeration->names[found];
        }
        op->options.items[op->options.count++] = option;
        return true;
    }

    bool read_options(const schema::Operator *from, Options options, TfliteOperator *op) const {
        if (options == Options::NONE) return true;
        const fb::TypeTable *fields = fields_of(options);
        const auto *table = from->options_type() == options ? static_cast<const fb::Table *>(from->options()) : nullptr;
        op->options.items = NEW_ARRAY(arena, TfliteOption, fields->num_elems);
        op->options.capacity = int(fields->num_elems);
        for (size_t i = 0; i < fields->num_elems; i++)
            if (!read_option(table, fields, int(i), op)) return false;
        return true;
    }

    bool read_indices(const fb::Vector<int32_t> *from, int32_t lowest, const TfliteSubgraph *subgraph,
                      TfliteIndices *indices) const {
        *indices = indices_of(from);
        for (int i = 0; i < indices->count; i++)
            if (indices->items[i] < lowest || indices->items[i] >= subgraph->tensors.count)
                return fail("there is no tensor %d", indices->items[i]);
        return true;
    }

    bool read_operator(const schema::Operator *from, const TfliteSubgraph *subgraph, TfliteOperator *op) const {
        if (from->opcode_index() >= length(model->operator_codes()))
            return fail("there is no operator code %u", from->opcode_index());
        const schema::OperatorCode *code = model->operator_codes()->Get(from->opcode_index());
        auto builtin = Builtin(MAX(int(code->code()), int(code->short_code())));
        int found = index_of_value(schema::BuiltinTypeTable(), int(builtin));
        if (found < 0) return fail("the model uses builtin operator %d, which TFLite Micro does not run", int(builtin));
        op->name = schema::BuiltinTypeTable()->names[found];
        op->version = code->version();
        if (builtin == Builtin::CUSTOM) {
            op->custom_name = text_of(code->custom_code());
            if (from->custom_options())
                op->custom_options = {from->custom_options()->data(), from->custom_options()->size()};
        }
        return read_indices(from->inputs(), TFLITE_NO_TENSOR, subgraph, &op->inputs) &&
               read_indices(from->outputs(), 0, subgraph, &op->outputs) &&
               read_indices(from->intermediates(), 0, subgraph, &op->intermediates) &&
               read_options(from, options_of(builtin), op);
    }

    bool read_subgraph(const schema::Subgraph *from, TfliteSubgraph *subgraph) const {
        subgraph->name = text_of(from->name());
        return read_all(from->tensors(), &subgraph->tensors, [&](auto one, auto to) { return read_tensor(one, to); }) &&
               read_indices(from->inputs(), 0, subgraph, &subgraph->inputs) &&
               read_indices(from->outputs(), 0, subgraph, &subgraph->outputs) &&
               read_all(from->operators(), &subgraph->operators,
                        [&](auto one, auto to) { return read_operator(one, subgraph, to); });
    }

    bool read_signature(const schema::Signature *from, const TfliteModel *result, TfliteSignature *signature) const {
        if (from->subgraph() >= uint32_t(result->subgraphs.count))
            return fail("there is no subgraph %u", from->subgraph());
        signature->key = text_of(from->key());
        signature->subgraph = int32_t(from->subgraph());
        auto read_port = [&](const schema::Port *one, TflitePort *port) {
            *port = {text_of(one->name()), int32_t(one->tensor())};
            return one->tensor() < uint32_t(result->subgraphs.items[signature->subgraph].tensors.count) ||
                   fail("there is no tensor %u", one->tensor());
        };
        return read_all(from->inputs(), &signature->inputs, read_port) &&
               read_all(from->outputs(), &signature->outputs, read_port);
    }

    bool read_model(TfliteModel *result) {
        if (!tflite_recognise(file)) return fail("this is not a TFLite model");
        if (file.size >= FLATBUFFERS_MAX_BUFFER_SIZE) return fail("the file is larger than 2 GiB");
        fb::Verifier verifier(file.data, file.size);
        if (!schema::VerifyModelBuffer(verifier)) return fail("the file is damaged or cut short");
        model = schema::GetModel(file.data);
        if (model->version() != SCHEMA_VERSION)
            return fail("the file has format version %u, not %u", model->version(), SCHEMA_VERSION);
        if (length(model->subgraphs()) == 0) return fail("the model has no subgraph");

        result->description = text_of(model->description());
        auto read_metadata = [&](const schema::Metadata *one, TfliteMetadata *to) {
            to->name = text_of(one->name());
            return read_buffer(one->buffer(), &to->data);
        };
        return read_all(model->subgraphs(), &result->subgraphs,
                        [&](auto one, auto to) { return read_subgraph(one, to); }) &&
               read_all(model->metadata(), &result->metadata, read_metadata) &&
               read_all(model->signatures(), &result->signatures,
                        [&](auto one, auto to) { return read_signature(one, result, to); });
    }
};

// ---- Writing

struct ArenaAllocator : fb::Allocator {
    Arena *arena;
    explicit ArenaAllocator(Arena *from) : arena(from) {
    }
    uint8_t *allocate(size_t size) override {
        return static_cast<uint8_t *>(arena_alloc(arena, size / CONSTANT_ALIGNMENT + 1, CONSTANT_ALIGNMENT));
    }
    void deallocate(uint8_t *, size_t) override {
    }
};

// What a model holds, so that the writer can allocate once.
struct Census {
    size_t buffers = 1, operators = 0, bytes = 0;

    explicit Census(const TfliteModel *model) {
        constexpr size_t TABLE_BYTES = 160, CHANNEL_BYTES = sizeof(float) + sizeof(int64_t);
        vec_each(subgraph, &model->subgraphs) {
            vec_each(tensor, &subgraph->tensors) {
                const Tensor *value = &tensor->value;
                bytes += (value->data ? tensor_bytes(value) : 0) +
                         (value->dtype.quant ? value->dtype.quant->count * CHANNEL_BYTES : 0);
            }
            vec_each(op, &subgraph->operators) bytes += op->custom_options.size;
            buffers += size_t(subgraph->tensors.count);
            operators += size_t(subgraph->operators.count);
        }
        vec_each(entry, &model->metadata) bytes += entry->data.size;
        buffers += size_t(model->metadata.count);
        bytes += (buffers + operators) * TABLE_BYTES;
    }
};

struct Writer {
    Context *ctx;
    Arena *arena;
    fb::FlatBufferBuilder &out;
    fb::Offset<schema::Buffer> *buffers;
    const TfliteOperator **coded; // the first operator of each code
    fb::Offset<schema::OperatorCode> *codes;
    uint32_t buffer_count, code_count;
    Map written; // from the address of a constant to a Written
    bool failed;

    struct Written {
        size_t size;
        uint32_t buffer;
    };

    PRINTF_LIKE(2, 3) void fail(const char *message, ...) {
        va_list arguments;
        va_start(arguments, message);
        if (!failed) vreport(ctx, SEVERITY_ERROR, Span{}, message, arguments);
        va_end(arguments);
        failed = true;
    }

    fb::Offset<fb::String> write_text(const char *text) const {
        return text && *text ? out.CreateString(text) : 0;
    }

    fb::Offset<fb::Vector<int32_t>> write_indices(const TfliteIndices &indices) const {
        return out.CreateVector(indices.items, size_t(indices.count));
    }

    // The vector of the tables that `write_one` makes of the items of a VEC.
    template <typename List, typename Write> auto write_all(const List &list, Write write_one) const {
        using Table = decltype(write_one(list.items[0]));
        Table *tables = NEW_ARRAY(arena, Table, list.count);
        for (int i = 0; i < list.count; i++) tables[i] = write_one(list.items[i]);
        return out.CreateVector(tables, size_t(list.count));
    }

    uint32_t write_buffer(const void *data, size_t size) {
        if (!data || size == 0) return 0;
        const auto *before = static_cast<const Written *>(map_get(&written, data));
        if (before && before->size == size) return before->buffer;
        out.ForceVectorAlignment(size, 1, CONSTANT_ALIGNMENT);
        buffers[buffer_count] = schema::CreateBuffer(out, out.CreateVector(static_cast<const uint8_t *>(data), size));
        Written now = {size, buffer_count++};
        map_put(arena, &written, data, COPY_ARRAY(arena, Written, &now, 1));
        return now.buffer;
    }

    fb::Offset<schema::Quantization> write_quantisation(const Quant *quant) const {
        if (!quant) return 0;
        auto scales = out.CreateVector(quant->scales, size_t(quant->count));
        auto zero_points = out.CreateVectorScalarCast<int64_t>(quant->zero_points, size_t(quant->count));
        return schema::CreateQuantization(out, 0, 0, scales, zero_points, 0, 0, MAX(quant->axis, 0));
    }

    TensorType type_of(const TfliteTensor &tensor) {
        if (tensor.is_resource) return TensorType::RESOURCE;
        for (const auto &row : SCALARS)
            if (row.scalar == tensor.value.dtype.storage) return row.type;
        fail("TFLite has no element type %s", scalar_name(tensor.value.dtype.storage));
        return TensorType::FLOAT32;
    }

    fb::Offset<schema::Tensor> write_tensor(const TfliteTensor &tensor) {
        const Tensor *value = &tensor.value;
        uint32_t buffer = value->data ? write_buffer(value->data, tensor_bytes(value)) : 0;
        auto shape = out.CreateVectorScalarCast<int32_t>(value->shape.dims, size_t(value->shape.rank));
        auto name = write_text(tensor.name);
        auto quantisation = write_quantisation(value->dtype.quant);
        return schema::CreateTensor(out, shape, type_of(tensor), buffer, name, quantisation, tensor.is_variable);
    }

    uint32_t write_code(const TfliteOperator &op, Builtin builtin) {
        for (uint32_t i = 0; i < code_count; i++)
            if (str_equal(coded[i]->name, op.name) && coded[i]->version == op.version &&
                (!op.custom_name || tflite_is_custom(coded[i], op.custom_name)))
                return i;
        auto short_code = int8_t(MIN(int(builtin), LARGEST_SHORT_CODE));
        codes[code_count] =
            schema::CreateOperatorCode(out, short_code, write_text(op.custom_name), MAX(op.version, 1), builtin);
        coded[code_count] = &op;
        return code_count++;
    }

    // `pointee` is the string or the list of an option that is one.
    void write_option(const TfliteOption &option, const fb::TypeTable *fields, int index,
                      fb::Offset<void> pointee) const {
        fb::voffset_t slot = fb::FieldIndexToOffset(fb::voffset_t(index));
        const fb::TypeTable *enumeration = type_at(fields, index);
        auto type = fb::ElementaryType(fields->type_codes[index].base_type);
        int64_t integer = enumeration ? value_at(enumeration, index_of_name(enumeration, option.text)) : option.integer;
        if (!pointee.IsNull()) out.AddOffset(slot, pointee);
        else if (type == fb::ET_FLOAT)
            out.AddElement(slot, option.kind == TFLITE_OPTION_FLOAT ? float(option.real) : float(integer), 0.0F);
        else if (type == fb::ET_INT) out.AddElement<int32_t>(slot, int32_t(integer), default_of(option.name));
        else out.AddElement<int8_t>(slot, int8_t(integer), int8_t(default_of(option.name)));
    }

    fb::Offset<void> write_options(const TfliteOperator &op, Options options) {
        if (options == Options::NONE) return 0;
        // A table's strings and lists must be written before it.
        const fb::TypeTable *fields = fields_of(options);
        auto *pointees = NEW_ARRAY(arena, fb::Offset<void>, fields->num_elems);
        for (int i = 0; i < int(fields->num_elems); i++) {
            const TfliteOption *option = tflite_option(&op, fields->names[i]);
            if (option && option->kind == TFLITE_OPTION_INTS) pointees[i] = write_indices(option->ints).Union();
            if (option && fields->type_codes[i].base_type == fb::ET_STRING)
                pointees[i] = out.CreateString(option->text).Union();
        }
        fb::uoffset_t start = out.StartTable();
        for (int i = 0; i < int(fields->num_elems); i++)
            if (const TfliteOption *option = tflite_option(&op, fields->names[i]))
                write_option(*option, fields, i, pointees[i]);
        return out.EndTable(start);
    }

    fb::Offset<schema::Operator> write_operator(const TfliteOperator &op) {
        if (const char *fault = tflite_operator_fault(arena, &op)) {
            fail("%s", fault);
            return 0;
        }
        auto builtin =
            Builtin(value_at(schema::BuiltinTypeTable(), index_of_name(schema::BuiltinTypeTable(), op.name)));
        uint32_t code = write_code(op, builtin);
        auto inputs = write_indices(op.inputs);
        auto outputs = write_indices(op.outputs);
        auto intermediates = op.intermediates.count ? write_indices(op.intermediates) : 0;
        auto options = write_options(op, options_of(builtin));
        auto custom = op.custom_options.size ? out.CreateVector(op.custom_options.data, op.custom_options.size) : 0;
        return schema::CreateOperator(out, code, inputs, outputs, options_of(builtin), options, custom, 0, 0,
                                      intermediates);
    }

    fb::Offset<schema::Subgraph> write_subgraph(const TfliteSubgraph &subgraph) {
        auto tensors = write_all(subgraph.tensors, [&](auto &one) { return write_tensor(one); });
        auto operators = write_all(subgraph.operators, [&](auto &one) { return write_operator(one); });
        auto inputs = write_indices(subgraph.inputs);
        auto outputs = write_indices(subgraph.outputs);
        return schema::CreateSubgraph(out, tensors, inputs, outputs, operators, write_text(subgraph.name));
    }

    fb::Offset<schema::Signature> write_signature(const TfliteSignature &signature) const {
        auto write_port = [&](const TflitePort &port) {
            return schema::CreatePort(out, write_text(port.name), uint32_t(port.tensor));
        };
        auto inputs = write_all(signature.inputs, write_port);
        auto outputs = write_all(signature.outputs, write_port);
        return schema::CreateSignature(out, inputs, outputs, write_text(signature.key), 0,
                                       uint32_t(signature.subgraph));
    }

    void write_model(const TfliteModel *model) {
        buffers[buffer_count++] = schema::CreateBuffer(out);
        auto subgraphs = write_all(model->subgraphs, [&](auto &one) { return write_subgraph(one); });
        auto metadata = write_all(model->metadata, [&](const TfliteMetadata &entry) {
            uint32_t buffer = write_buffer(entry.data.data, entry.data.size);
            return schema::CreateMetadata(out, write_text(entry.name), buffer);
        });
        auto signatures = write_all(model->signatures, [&](auto &one) { return write_signature(one); });
        if (failed) return;
        auto description = write_text(model->description);
        auto all_codes = out.CreateVector(codes, code_count);
        auto all_buffers = out.CreateVector(buffers, buffer_count);
        schema::FinishModelBuffer(out, schema::CreateModel(out, SCHEMA_VERSION, all_codes, subgraphs, description,
                                                           all_buffers, 0, metadata, signatures));
    }
};

bool option_fits(const TfliteOption *option, const fb::TypeTable *fields, int index) {
    TfliteOptionKind wanted = kind_of(fields, index);
    if (option->kind != wanted &&
        (option->kind != TFLITE_OPTION_INT || wanted == TFLITE_OPTION_TEXT || wanted == TFLITE_OPTION_INTS))
        return false;
    if (const fb::TypeTable *enumeration = type_at(fields, index)) return index_of_name(enumeration, option->text) >= 0;
    bool is_byte = fields->type_codes[index].base_type == fb::ET_CHAR || wanted == TFLITE_OPTION_BOOL;
    return option->integer == (is_byte ? int8_t(option->integer) : int32_t(option->integer));
}

} // namespace

bool tflite_recognise(Bytes file) {
    return file.size >= HEADER_BYTES && schema::ModelBufferHasIdentifier(file.data);
}

TfliteModel *tflite_read(Context *ctx, Arena *arena, const char *path, Bytes file) {
    TfliteModel *model = NEW(arena, TfliteModel);
    return Reader{ctx, arena, path, file}.read_model(model) ? model : nullptr;
}

bool tflite_write(Context *ctx, Arena *arena, const TfliteModel *model, Bytes *file) {
    Census census(model);
    // The margin is for names, which the census only guesses.
    if (census.bytes > FLATBUFFERS_MAX_BUFFER_SIZE / 4 * 3) {
        error_at(ctx, Span{}, "the model is too large for a .tflite file");
        return false;
    }
    auto *allocator = new (NEW(arena, ArenaAllocator)) ArenaAllocator(arena);
    auto *out = new (NEW(arena, fb::FlatBufferBuilder))
        fb::FlatBufferBuilder(census.bytes, allocator, false, CONSTANT_ALIGNMENT);
    Writer writer = {ctx,
                     arena,
                     *out,
                     NEW_ARRAY(arena, fb::Offset<schema::Buffer>, census.buffers),
                     NEW_ARRAY(arena, const TfliteOperator *, census.operators),
                     NEW_ARRAY(arena, fb::Offset<schema::OperatorCode>, census.operators)};
    writer.write_model(model);
    if (!writer.failed) *file = {out->GetBufferPointer(), out->GetSize()};
    return !writer.failed;
}

const char *tflite_operator_fault(Arena *arena, const TfliteOperator *op) {
    int found = index_of_name(schema::BuiltinTypeTable(), op->name);
    if (found < 0) return format(arena, "TFLite has no builtin `%s`", op->name);
    Options options = options_of(Builtin(value_at(schema::BuiltinTypeTable(), size_t(found))));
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
