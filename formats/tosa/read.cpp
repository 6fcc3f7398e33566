// Reads a .tosa file with FlatBuffers, and joins its operators to their tensors by name.
//
// An arena that runs out of memory jumps over these frames, so no local has a destructor.
#include "tosa_generated.h"

#define _Noreturn [[noreturn]]
extern "C" {
#include "formats/tosa/file.h"
#include "support/map.h"
}

namespace {

namespace fb = flatbuffers;
namespace schema = tosa_schema;

constexpr size_t HEADER_BYTES = 8; // the root's offset, and the identifier
// Tables may share their contents, so a small file could name far more than it holds. All the names and data that are
// read may add up to this many times its size.
constexpr size_t MOST_SHARING = 16;

struct ElementType {
    const char *name;
    Scalar scalar; // SCALAR_UNKNOWN for a type outside the integer profile
    int bits;      // in the file
};

// By their numbers in the format.
constexpr ElementType ELEMENT_TYPES[] = {
    {"unknown", SCALAR_UNKNOWN, 0},     {"bool", SCALAR_BOOL, 8},       {"int4", SCALAR_INT8, 4},
    {"int8", SCALAR_INT8, 8},           {"int16", SCALAR_INT16, 16},    {"int32", SCALAR_INT32, 32},
    {"int48", SCALAR_INT64, 48},        {"float32", SCALAR_UNKNOWN, 0}, {"float16", SCALAR_UNKNOWN, 0},
    {"bfloat16", SCALAR_UNKNOWN, 0},    {"shape", SCALAR_INT64, 64},    {"float8_e4m3", SCALAR_UNKNOWN, 0},
    {"float8_e5m2", SCALAR_UNKNOWN, 0},
};
constexpr uint32_t SHAPE_TYPE = 10;

template <typename T> uint32_t length(const fb::Vector<T> *vector) {
    return vector ? vector->size() : 0;
}

Bytes bytes_of(const fb::Vector<uint8_t> *vector) {
    return {vector ? vector->data() : nullptr, length(vector)};
}

// Element `index` of little-endian, signed elements of that many bits. Two elements of 4 bits share a byte.
int64_t packed_element(const uint8_t *data, int64_t index, int bits) {
    uint64_t value = 0;
    if (bits == 4) value = data[index / 2] >> 4 * (index % 2);
    else memcpy(&value, data + index * (bits / 8), size_t(bits / 8));
    return int64_t(value << (64 - bits)) >> (64 - bits);
}

struct Reader {
    Context *ctx;
    const char *path;
    Bytes file;
    size_t bytes_left; // of what MOST_SHARING allows
    Map tensors;       // by interned name

    PRINTF_LIKE(2, 3) bool fail(const char *message, ...) const {
        va_list arguments;
        va_start(arguments, message);
        vreport(ctx, SEVERITY_ERROR, Span{}, message, arguments)->path = path;
        va_end(arguments);
        return false;
    }

    bool spend(size_t bytes) {
        if (bytes > bytes_left) return fail("the file is damaged: it names far more than it holds");
        bytes_left -= bytes;
        return true;
    }

    Name name_of(const fb::String *text) {
        return spend(text ? text->size() + sizeof(fb::uoffset_t) : 0) ? intern(ctx, text ? text->c_str() : "")
                                                                      : nullptr;
    }

    bool read_data(Bytes data, const ElementType &type, TosaTensor *tensor) {
        int64_t count = tensor_count(&tensor->value), size = ceil_div(count * type.bits, 8);
        if (data.size < size_t(size))
            return fail("the file is damaged: `%s` has %zu bytes of data, and its shape needs %lld", tensor->name,
                        data.size, (long long)size);
        if (!spend(size_t(size))) return false;
        tensor->value = *tensor_new(ctx->arena, tensor->value.dtype, &tensor->value.shape);
        if (type.bits == 8 * scalar_bytes(type.scalar) && type.scalar != SCALAR_BOOL) {
            if (size > 0) memcpy(tensor->value.data, data.data, size_t(size));
            return true;
        }
        for (int64_t i = 0; i < count; i++) {
            int64_t element = packed_element(data.data, i, type.bits);
            tensor_set_int(&tensor->value, i, type.scalar == SCALAR_BOOL ? element != 0 : element);
        }
        return true;
    }

    TosaTensor *declare(const fb::String *text) {
        Name name = name_of(text);
        if (!name) return nullptr;
        if (map_get(&tensors, name)) {
            fail("the file is damaged: two tensors are called `%s`", name);
            return nullptr;
        }
        TosaTensor *tensor = NEW(ctx->arena, TosaTensor);
        tensor->name = name;
        map_put(ctx->arena, &tensors, name, tensor);
        return tensor;
    }

    bool read_tensor(const schema::Tensor *from) {
        TosaTensor *tensor = declare(from->name());
        if (!tensor) return false;
        const ElementType &type = ELEMENT_TYPES[from->type() < COUNT_OF(ELEMENT_TYPES) ? from->type() : 0];
        if (type.scalar == SCALAR_UNKNOWN) {
            tensor->foreign_type = type.name;
            return true;
        }
        Shape *shape = &tensor->value.shape;
        if (from->is_unranked() || length(from->shape()) > TOSA_MAX_RANK)
            return fail("`%s` must have a known rank of at most %d", tensor->name, TOSA_MAX_RANK);
        for (; shape->rank < int(length(from->shape())); shape->rank++) {
            shape->dims[shape->rank] = from->shape()->Get(shape->rank);
            if (shape->dims[shape->rank] < 1)
                return fail("`%s` has an axis whose length is not fixed, or is 0", tensor->name);
        }
        if (!shape_fits(shape, type.scalar)) return fail("`%s` is larger than 2 GiB", tensor->name);
        tensor->value.dtype.storage = type.scalar;

        // With an offset above 1, the data lies there, after the FlatBuffer.
        Bytes data = bytes_of(from->data());
        if (from->offset() > 1) {
            if (from->offset() > file.size || from->size() > file.size - from->offset())
                return fail("the file is cut short: the data of `%s` lies past its end", tensor->name);
            data = {file.data + from->offset(), size_t(from->size())};
        }
        return data.size == 0 || read_data(data, type, tensor);
    }

    bool read_shape(const schema::Shape *from) {
        TosaTensor *tensor = declare(from->name());
        if (!tensor) return false;
        // The padding of a tensor of the highest rank is the longest.
        if (from->rank() > 2 * TOSA_MAX_RANK) return fail("the shape `%s` is too long", tensor->name);
        tensor->value.dtype.storage = SCALAR_INT64;
        tensor->value.shape = {1, {from->rank()}};
        bool is_computed = length(from->data()) == 0 && from->rank() > 0;
        return is_computed || read_data(bytes_of(from->data()), ELEMENT_TYPES[SHAPE_TYPE], tensor);
    }

    bool find_tensors(const fb::Vector<fb::Offset<fb::String>> *names, TosaTensors *found) {
        if (!spend(length(names))) return false;
        found->count = found->capacity = int(length(names));
        found->items = NEW_ARRAY(ctx->arena, const TosaTensor *, found->count);
        for (int i = 0; i < found->count; i++) {
            Name name = name_of(names->Get(i));
            if (!name) return false;
            found->items[i] = static_cast<const TosaTensor *>(map_get(&tensors, name));
            if (!found->items[i]) return fail("the file is damaged: there is no tensor `%s`", name);
        }
        return true;
    }

    bool read_ints(const fb::Vector<int32_t> *from, TosaInts *ints) const {
        if (length(from) > TOSA_MAX_RANK) return fail("the file is damaged: an attribute has too many numbers");
        for (; ints->count < int(length(from)); ints->count++) ints->items[ints->count] = from->Get(ints->count);
        return true;
    }

    bool read_options(const schema::Operator *from, TosaOptions *to) const {
        using schema::Options;
        const void *table = from->options();
        if (!table) return true;
        if (uint32_t(from->options_type()) != from->code())
            return from->options_type() == Options::NONE ||
                   fail("the file is damaged: an operator has the attributes of another");
        switch (from->options_type()) {
        case Options::AveragePool:
        case Options::MaxPool: {
            auto pool = static_cast<const schema::PoolOptions *>(table);
            return read_ints(pool->kernel(), &to->kernel) && read_ints(pool->stride(), &to->stride) &&
                   read_ints(pool->pad(), &to->pad);
        }
        case Options::Conv2d:
        case Options::Conv3d:
        case Options::Depthwise: {
            auto window = static_cast<const schema::ConvolutionOptions *>(table);
            return read_ints(window->pad(), &to->pad) && read_ints(window->stride(), &to->stride) &&
                   read_ints(window->dilation(), &to->dilation);
        }
        case Options::Transposed:
            return read_ints(from->options_as_Transposed()->pad(), &to->pad) &&
                   read_ints(from->options_as_Transposed()->stride(), &to->stride);
        case Options::Transpose: return read_ints(from->options_as_Transpose()->axes(), &to->axes);
        case Options::Clamp:
            to->least = bytes_of(from->options_as_Clamp()->least());
            to->greatest = bytes_of(from->options_as_Clamp()->greatest());
            break;
        case Options::Shift: to->rounds = from->options_as_Shift()->rounds(); break;
        case Options::Resize: to->mode = from->options_as_Resize()->mode(); break;
        case Options::Rescale:
            to->mode = from->options_as_Rescale()->rounding();
            to->input_is_unsigned = from->options_as_Rescale()->input_is_unsigned();
            to->output_is_unsigned = from->options_as_Rescale()->output_is_unsigned();
            break;
        case Options::Argmax:
        case Options::All:
        case Options::Any:
        case Options::Max:
        case Options::Min:
        case Options::Sum:
        case Options::Concat:
        case Options::Reverse: to->axis = static_cast<const schema::AxisOptions *>(table)->axis(); break;
        default: break;
        }
        return true;
    }

    bool read_block(const schema::Block *block, TosaGraph *graph) {
        for (uint32_t i = 0; i < length(block->tensors()); i++)
            if (!read_tensor(block->tensors()->Get(i))) return false;
        for (uint32_t i = 0; i < length(block->shapes()); i++)
            if (!read_shape(block->shapes()->Get(i))) return false;
        graph->operators.count = graph->operators.capacity = int(length(block->operators()));
        graph->operators.items = NEW_ARRAY(ctx->arena, TosaOperator, graph->operators.count);
        for (int i = 0; i < graph->operators.count; i++) {
            const schema::Operator *from = block->operators()->Get(i);
            TosaOperator *to = &graph->operators.items[i];
            to->code = from->code();
            if (!read_options(from, &to->options) || !find_tensors(from->inputs(), &to->inputs) ||
                !find_tensors(from->outputs(), &to->outputs))
                return false;
        }
        return find_tensors(block->inputs(), &graph->inputs) && find_tensors(block->outputs(), &graph->outputs);
    }

    bool read_graph(TosaGraph *graph) {
        if (!tosa_recognise(file)) return fail("this is not a TOSA graph");
        if (file.size >= FLATBUFFERS_MAX_BUFFER_SIZE) return fail("the file is larger than 2 GiB");
        fb::Verifier verifier(file.data, file.size);
        // The version is judged first, since the tables of another version would look damaged.
        auto root = fb::GetRoot<fb::Table>(file.data);
        const schema::Graph *whole = schema::GetGraph(file.data);
        bool has_root = verifier.VerifyOffset(0) && root->VerifyTableStart(verifier) &&
                        root->VerifyOffset(verifier, schema::Graph::VT_VERSION) &&
                        verifier.VerifyTable(whole->version()) && verifier.EndTable();
        const schema::Version *version = has_root ? whole->version() : nullptr;
        if (version && version->major_number() != 1)
            return fail("the file has TOSA version %d.%d, and npus reads version 1", version->major_number(),
                        version->minor_number());
        if (!version || !schema::VerifyGraphBuffer(verifier)) return fail("the file is damaged or cut short");

        const schema::Region *main = length(whole->regions()) ? whole->regions()->Get(0) : nullptr;
        for (uint32_t i = 0; i < length(whole->regions()); i++) {
            const schema::Region *region = whole->regions()->Get(i);
            if (region->name() && region->name()->string_view() == "main") main = region;
        }
        if (!main || length(main->blocks()) == 0) return fail("the file holds no graph");
        return read_block(main->blocks()->Get(0), graph);
    }
};

} // namespace

bool tosa_recognise(Bytes file) {
    return file.size >= HEADER_BYTES && schema::GraphBufferHasIdentifier(file.data);
}

TosaGraph *tosa_read(Context *ctx, const char *path, Bytes file) {
    TosaGraph *graph = NEW(ctx->arena, TosaGraph);
    return Reader{ctx, path, file, MOST_SHARING * file.size, {}}.read_graph(graph) ? graph : nullptr;
}
