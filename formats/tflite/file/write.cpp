// Writes a .tflite file.
#include <new>

#include "formats/tflite/file/schema.h"

namespace {

using schema::Builtin;
using schema::Options;
using schema::TensorType;

constexpr size_t CONSTANT_ALIGNMENT = 16;
constexpr int LARGEST_SHORT_CODE = 127;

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
        for (const auto &row : schema::SCALARS)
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

    // A runtime takes a range of versions of each builtin, and runs one kernel for all of them. The range starts at 1
    // for all but BROADCAST_TO, whose first version was withdrawn.
    static int version_of(const TfliteOperator &op) {
        return MAX(op.version, str_equal(op.name, "BROADCAST_TO") ? 2 : 1);
    }

    uint32_t write_code(const TfliteOperator &op, Builtin builtin) {
        for (uint32_t i = 0; i < code_count; i++)
            if (str_equal(coded[i]->name, op.name) && version_of(*coded[i]) == version_of(op) &&
                (!op.custom_name || tflite_is_custom(coded[i], op.custom_name)))
                return i;
        auto short_code = int8_t(MIN(int(builtin), LARGEST_SHORT_CODE));
        codes[code_count] =
            schema::CreateOperatorCode(out, short_code, write_text(op.custom_name), version_of(op), builtin);
        coded[code_count] = &op;
        return code_count++;
    }

    // `pointee` is the string or the list of an option that is one.
    void write_option(const TfliteOption &option, const fb::TypeTable *fields, int index,
                      fb::Offset<void> pointee) const {
        fb::voffset_t slot = fb::FieldIndexToOffset(fb::voffset_t(index));
        const fb::TypeTable *enumeration = schema::type_at(fields, index);
        auto type = fb::ElementaryType(fields->type_codes[index].base_type);
        int64_t integer = enumeration ? schema::value_at(enumeration, schema::index_of_name(enumeration, option.text))
                                      : option.integer;
        if (!pointee.IsNull()) out.AddOffset(slot, pointee);
        else if (type == fb::ET_FLOAT)
            out.AddElement(slot, option.kind == TFLITE_OPTION_FLOAT ? float(option.real) : float(integer), 0.0F);
        else if (type == fb::ET_INT) out.AddElement<int32_t>(slot, int32_t(integer), schema::default_of(fields, index));
        else out.AddElement<int8_t>(slot, int8_t(integer), int8_t(schema::default_of(fields, index)));
    }

    fb::Offset<void> write_options(const TfliteOperator &op, Options options) {
        if (options == Options::NONE) return 0;
        // A table's strings and lists must be written before it.
        const fb::TypeTable *fields = schema::fields_of(options);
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
        auto builtin = Builtin(
            schema::value_at(schema::BuiltinTypeTable(), schema::index_of_name(schema::BuiltinTypeTable(), op.name)));
        uint32_t code = write_code(op, builtin);
        auto inputs = write_indices(op.inputs);
        auto outputs = write_indices(op.outputs);
        auto intermediates = op.intermediates.count ? write_indices(op.intermediates) : 0;
        auto options = write_options(op, schema::options_of(builtin));
        auto custom = op.custom_options.size ? out.CreateVector(op.custom_options.data, op.custom_options.size) : 0;
        return schema::CreateOperator(out, code, inputs, outputs, schema::options_of(builtin), options, custom, 0, 0,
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
        schema::FinishModelBuffer(out, schema::CreateModel(out, schema::SCHEMA_VERSION, all_codes, subgraphs,
                                                           description, all_buffers, 0, metadata, signatures));
    }
};

} // namespace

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
