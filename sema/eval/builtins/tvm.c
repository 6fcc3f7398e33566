// What TVM's printer writes beside a graph: the data of its constants, and devices.
#include <jansson.h>
#include <stdlib.h>

#include "sema/eval/builtins/builtin.h"
#include "sema/eval/frame.h"

static bool decode_base64(Arena *arena, const char *text, Bytes *bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t *data = NEW_ARRAY(arena, uint8_t, strlen(text));
    size_t size = 0;
    uint32_t pending = 0;
    for (int bits = 0; *text && *text != '='; text++) {
        const char *digit = strchr(digits, *text);
        if (!digit) return false;
        pending = pending << 6 | (uint32_t)(digit - digits);
        bits += 6;
        if (bits >= 8) data[size++] = (uint8_t)(pending >> (bits -= 8));
    }
    *bytes = (Bytes){.data = data, .size = size};
    return true;
}

// How TVM saves a tensor. The lengths follow as int64, then the size of the data, then the data.
typedef struct SavedHeader {
    uint64_t magic, reserved;
    int32_t device_type, device_index, rank;
    uint8_t type_code, bits; // as in DLPack
    uint16_t lanes;
} SavedHeader;

static Scalar saved_scalar(Arena *arena, const SavedHeader *header) {
    static const char *const kinds[] = {"int", "uint", "float", "", "bfloat"};
    enum { BOOL_CODE = 6 };
    if (header->type_code == BOOL_CODE || header->bits == 1) return SCALAR_BOOL;
    if (header->type_code >= COUNT_OF(kinds)) return SCALAR_UNKNOWN;
    return scalar_named(format(arena, "%s%d", kinds[header->type_code], header->bits));
}

// Decodes a tensor that TVM has saved. Returns NULL if the text is not one.
static const Tensor *saved_tensor(Arena *arena, const char *base64) {
    Bytes saved;
    SavedHeader header;
    if (!base64 || !decode_base64(arena, base64, &saved) || saved.size < sizeof header) return NULL;
    memcpy(&header, saved.data, sizeof header);
    Scalar storage = saved_scalar(arena, &header);
    if (header.magic != 0xDD5E40F096B4A13F || header.lanes != 1 || storage == SCALAR_UNKNOWN || header.rank < 0 ||
        header.rank > MAX_RANK)
        return NULL;
    size_t lengths = (size_t)header.rank * sizeof(int64_t), start = sizeof header + lengths + sizeof(int64_t);
    if (saved.size < start) return NULL;
    Tensor tensor = {.dtype = PLAIN(storage), .shape = {.rank = header.rank}};
    memcpy(tensor.shape.dims, saved.data + sizeof header, lengths);
    if (!shape_fits(&tensor.shape, storage) || saved.size - start < tensor_bytes(&tensor)) return NULL;
    Tensor *copy = tensor_new(arena, tensor.dtype, &tensor.shape);
    memcpy(copy->data, saved.data + start, tensor_bytes(copy));
    return copy;
}

// The JSON is a list of nodes that name each other by index. TVM has had two forms of it: the older one keeps a
// map's keys, and all tensors, apart from the nodes, and writes some indices as strings.
static const json_t *item_at(const json_t *graph, const char *list, const json_t *index) {
    json_int_t at = json_is_string(index) ? strtoll(json_string_value(index), NULL, 10) : json_integer_value(index);
    return index ? json_array_get(json_object_get(graph, list), (size_t)at) : NULL;
}

static const json_t *data_of(const json_t *graph, const json_t *index) {
    return json_object_get(item_at(graph, "nodes", index), "data");
}

static const char *constant_base64(const json_t *graph, const json_t *index) {
    const json_t *attrs = json_object_get(item_at(graph, "nodes", index), "attrs"), *fields = data_of(graph, index);
    if (attrs) return json_string_value(item_at(graph, "b64ndarrays", json_object_get(attrs, "data")));
    const json_t *tensor = json_object_get(fields, "data");
    return json_string_value(data_of(graph, tensor ? tensor : json_object_get(fields, "value")));
}

static Value load_constants(BuiltinCall *call, const json_t *graph, const json_t *indices) {
    Value constants = value_new_list(call->eval->arena);
    for (size_t i = 0; i < json_array_size(indices); i++) {
        const Tensor *tensor = saved_tensor(call->ctx->arena, constant_base64(graph, json_array_get(indices, i)));
        if (!tensor) {
            error_at(call->ctx, call->span, "constant %zu of the metadata is not a tensor as TVM saves them", i);
            return ERROR_VALUE;
        }
        vec_push(call->eval->arena, constants.list, eval_constant(call->eval, tensor, call->span));
    }
    return constants;
}

static void release_json(void *json) {
    json_decref(json);
}

static Value load_json(BuiltinCall *call) {
    json_error_t error;
    json_t *graph = json_loads(call->args[0].string, 0, &error);
    if (!graph) {
        error_at(call->ctx, call->span, "the metadata is not JSON: %s, on its line %d", error.text, error.line);
        return ERROR_VALUE;
    }
    context_own(call->ctx, graph, release_json);
    const json_t *root = json_object_get(graph, json_object_get(graph, "root") ? "root" : "root_index");
    const json_t *entries = data_of(graph, root), *keys = json_object_get(item_at(graph, "nodes", root), "keys");
    if (!json_is_array(entries)) {
        error_at(call->ctx, call->span, "the metadata is not a map as TVM's printer writes it");
        return ERROR_VALUE;
    }
    Value metadata = value_new_dict(call->eval->arena);
    for (size_t i = !keys; i < json_array_size(entries); i += keys ? 1 : 2) {
        const char *key =
            json_string_value(keys ? json_array_get(keys, i) : data_of(graph, json_array_get(entries, i - 1)));
        if (!key || !strstr(key, "Const")) continue;
        Value constants = load_constants(call, graph, data_of(graph, json_array_get(entries, i)));
        if (constants.kind == VALUE_ERROR) return constants;
        dict_set(call->eval->arena, metadata.dict, value_string(call->ctx, key), constants);
    }
    return metadata;
}

// ---- Devices

// The kinds of device, by the numbers that DLPack gives them.
static const char *const device_kinds[] = {
    [1] = "cpu", [2] = "cuda",  [4] = "opencl",   [7] = "vulkan",  [8] = "metal",
    [9] = "vpi", [10] = "rocm", [12] = "ext_dev", [15] = "webgpu", [16] = "hexagon",
};

static Value device_name(BuiltinCall *call, const char *kind, int64_t index) {
    return value_string(call->ctx, format(call->eval->arena, "%s:%lld", kind, (long long)index));
}

static Value device(BuiltinCall *call) {
    Value kind = call->args[0];
    int64_t index = call->args[1].kind == VALUE_NONE ? 0 : call->args[1].integer;
    if (kind.kind == VALUE_STRING) return strchr(kind.string, ':') ? kind : device_name(call, kind.string, index);
    if (kind.kind != VALUE_INT || (uint64_t)kind.integer >= COUNT_OF(device_kinds) || !device_kinds[kind.integer])
        return builtin_expected(call, 0, "a kind of device");
    return device_name(call, device_kinds[kind.integer], index);
}

static Value device_of_kind(BuiltinCall *call) {
    return device_name(call, call->builtin->name + strlen("R."), call->args[0].integer);
}

// A target is a string that starts with its kind, or a dict.
static Name kind_of_device(Context *ctx, Value info) {
    Value target = value_is_sequence(info) && info.list->count ? info.list->items[0] : NONE_VALUE;
    if (target.kind == VALUE_DICT && dict_get_string(target.dict, "kind"))
        target = *dict_get_string(target.dict, "kind");
    return target.kind == VALUE_STRING ? intern_range(ctx, target.string, strcspn(target.string, " "))
                                       : intern(ctx, "");
}

Name module_device(Eval *eval, const char *text, Span span) {
    Context *ctx = eval->ctx;
    const Module *module = eval->frame->unit->module;
    const Value *listed = module ? dict_get_string(&module->global_infos, "vdevice") : NULL;
    Name name = device_named(ctx, text);
    if (!listed) return name;
    Name wanted = intern_range(ctx, name, strcspn(name, ":"));
    int64_t index = strtoll(name + strlen(wanted) + 1, NULL, 10);
    // "vdevice:2" counts through the whole list.
    bool is_by_place = str_equal(wanted, "vdevice") && index >= 0 && index < listed->list->count;
    if (is_by_place) wanted = kind_of_device(ctx, listed->list->items[index]);
    int same = 0;
    for (int i = 0; i < (is_by_place ? index : listed->list->count); i++)
        same += kind_of_device(ctx, listed->list->items[i]) == wanted;
    if (is_by_place) return intern(ctx, format(eval->arena, "%s:%d", wanted, same));
    if (index >= 0 && index < same) return name;
    error_at(ctx, span, "the module's `I.module_global_infos` lists no device \"%s\"", name);
    return NULL;
}

#define DEVICE(kind)                                                                                                   \
    { "R." kind, "dev_id: int = 0", "A device, for `R.hint_on_device`.", device_of_kind }

const Builtin tvm_builtins[] = {
    {"tvm.ir.load_json", "text: str", "The constants that TVM prints with `show_meta=True`.", load_json},
    {"R.device", "device_type, index: int = None", "A device, for `R.hint_on_device`.", device},
    DEVICE("cpu"),
    DEVICE("cuda"),
    DEVICE("opencl"),
    DEVICE("vulkan"),
    DEVICE("metal"),
    DEVICE("rocm"),
    DEVICE("webgpu"),
    DEVICE("hexagon"),
    {0},
};
