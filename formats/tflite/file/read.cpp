// Reads a .tflite file, and checks all that its users rely on.
#include <cmath>

#include "formats/tflite/file/schema.h"

namespace {

using schema::Builtin;
using schema::length;
using schema::Options;
using schema::TensorType;

constexpr size_t HEADER_BYTES = 8; // the root's offset, and the identifier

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

    // With an offset above 1, the bytes lie there, after the FlatBuffer.
    bool read_bytes(const fb::Vector<uint8_t> *inside, uint64_t offset, uint64_t size, Bytes *bytes) const {
        *bytes = {inside ? inside->data() : nullptr, length(inside)};
        if (offset <= 1) return true;
        if (offset > file.size || size > file.size - offset)
            return fail("the file is cut short: some of its data lies past its end");
        *bytes = {file.data + offset, size_t(size)};
        return true;
    }

    bool read_buffer(uint32_t index, Bytes *bytes) const {
        *bytes = {};
        if (index >= length(model->buffers())) return index == 0 || fail("there is no buffer %u", index);
        const schema::Buffer *buffer = model->buffers()->Get(index);
        return read_bytes(buffer->data(), buffer->offset(), buffer->size(), bytes);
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
            Scalar storage = value->dtype.storage;
            if (!std::isfinite(scale) || scale < 0 || zero_point != int32_t(zero_point) ||
                zero_point < scalar_min(storage) || zero_point > scalar_max(storage))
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
        Tensor *value = &tensor->value;
        bool packed = from->type() == TensorType::INT4;
        if (from->sparsity()) {
            *value = *tensor_new(arena, value->dtype, &value->shape);
            return (!packed && schema::scatter_sparse(from->sparsity(), bytes, value)) ||
                   fail("the indices of the sparse tensor `%s` do not fit its shape and data", tensor->name);
        }
        if (bytes.size == 0) return true;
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
        for (const auto &row : schema::SCALARS)
            if (row.type == from->type()) value->dtype.storage = row.scalar;
        if (value->dtype.storage == SCALAR_UNKNOWN) {
            const char *type = schema::EnumNameTensorType(from->type());
            return fail("tensor `%s` has element type %s, which is not supported", tensor->name,
                        *type ? type : format(arena, "%d", int(from->type())));
        }
        if (from->external_buffer()) return fail("the data of tensor `%s` is in another file", tensor->name);
        if (length(from->shape()) > MAX_RANK) return fail("tensor `%s` has more than %d axes", tensor->name, MAX_RANK);
        for (uint32_t i = 0; i < length(from->shape()); i++)
            value->shape.dims[value->shape.rank++] = from->shape()->Get(i);
        for (uint32_t i = 0; i < MIN(length(from->shape_signature()), length(from->shape())); i++)
            if (from->shape_signature()->Get(i) < 0) tensor->free_axes |= 1U << i;
        if (!shape_fits(&value->shape, value->dtype.storage))
            return fail("tensor `%s` cannot have shape %s", tensor->name, shape_text(arena, &value->shape));
        if (!read_quantisation(from->quantization(), tensor) || !read_data(from, tensor)) return false;
        if (value->data && value->dtype.storage == SCALAR_COMPLEX64)
            return fail("tensor `%s` is a complex constant, which is not supported", tensor->name);
        return true;
    }

    // `table` is NULL if the file leaves every option at its default.
    bool read_option(const fb::Table *table, const fb::TypeTable *fields, int index, TfliteOperator *op) const {
        fb::voffset_t slot = fb::FieldIndexToOffset(fb::voffset_t(index));
        TfliteOption option = {fields->names[index], schema::kind_of(fields, index), schema::default_of(fields, index)};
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
        if (const fb::TypeTable *enumeration = schema::type_at(fields, index)) {
            int found = schema::index_of_value(enumeration, option.integer);
            if (found < 0) return fail("option `%s` of a %s has an unknown value", option.name, op->name);
            option.text = enumeration->names[found];
        }
        op->options.items[op->options.count++] = option;
        return true;
    }

    bool read_options(const schema::Operator *from, Options options, TfliteOperator *op) const {
        if (options == Options::NONE) return true;
        const fb::TypeTable *fields = schema::fields_of(options);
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

    bool refuse_builtin(int code) const {
        const fb::TypeTable *refused = schema::RefusedBuiltinTypeTable();
        int found = schema::index_of_value(refused, code);
        const char *name = found < 0 ? format(arena, "with code %d", code) : refused->names[found];
        return fail("the model uses the builtin operator %s, which neither npus nor TFLite Micro has", name);
    }

    bool read_operator(const schema::Operator *from, const TfliteSubgraph *subgraph, TfliteOperator *op) const {
        if (from->opcode_index() >= length(model->operator_codes()))
            return fail("there is no operator code %u", from->opcode_index());
        const schema::OperatorCode *code = model->operator_codes()->Get(from->opcode_index());
        auto builtin = Builtin(MAX(int(code->code()), int(code->short_code())));
        int found = schema::index_of_value(schema::BuiltinTypeTable(), int(builtin));
        if (found < 0) return refuse_builtin(int(builtin));
        op->name = schema::BuiltinTypeTable()->names[found];
        op->version = code->version();
        if (builtin == Builtin::CUSTOM) {
            op->custom_name = text_of(code->custom_code());
            if (!read_bytes(from->custom_options(), from->custom_options_offset(), from->custom_options_size(),
                            &op->custom_options))
                return false;
        }
        return read_indices(from->inputs(), TFLITE_NO_TENSOR, subgraph, &op->inputs) &&
               read_indices(from->outputs(), 0, subgraph, &op->outputs) &&
               read_indices(from->intermediates(), 0, subgraph, &op->intermediates) &&
               read_options(from, schema::options_of(builtin), op);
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
        if (model->version() != schema::SCHEMA_VERSION)
            return fail("the file has format version %u, not %u", model->version(), schema::SCHEMA_VERSION);
        if (length(model->subgraphs()) == 0) return fail("the model has no subgraph");

        // A zip archive without a comment ends in a record of this length, which starts with a signature.
        constexpr size_t ZIP_END_BYTES = 22;
        result->has_attached_files =
            file.size > ZIP_END_BYTES && memcmp(file.data + file.size - ZIP_END_BYTES, "PK\5\6", 4) == 0;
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

} // namespace

bool tflite_recognise(Bytes file) {
    return file.size >= HEADER_BYTES && schema::ModelBufferHasIdentifier(file.data);
}

TfliteModel *tflite_read(Context *ctx, Arena *arena, const char *path, Bytes file) {
    TfliteModel *model = NEW(arena, TfliteModel);
    return Reader{ctx, arena, path, file}.read_model(model) ? model : nullptr;
}
