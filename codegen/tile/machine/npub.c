// Writes and reads a .npub: a header, a manifest in JSON, and the data that the manifest points into. The reader trusts
// nothing in the file.
#include "codegen/tile/machine/npub.h"
#include "codegen/tile/machine/encoding.h"
#include "sema/ir/made_up.h"

#include <zlib.h>

#include <math.h>

typedef struct NpubHeader {
    char magic[4];
    uint32_t version;
    uint32_t manifest_bytes; // JSON, padded with spaces so that the data is aligned
    uint32_t checksum;       // CRC-32 of all that follows the header
} NpubHeader;

enum { DATA_ALIGNMENT = 16 };

static uint32_t crc32_of(Bytes bytes) {
    return (uint32_t)crc32_z(0, bytes.data, bytes.size);
}

void npub_seal(uint8_t *file, size_t size) {
    if (size < sizeof(NpubHeader)) return;
    uint32_t checksum = crc32_of((Bytes){file + sizeof(NpubHeader), size - sizeof(NpubHeader)});
    memcpy(file + offsetof(NpubHeader, checksum), &checksum, sizeof checksum);
}

bool npub_has_magic(Bytes file) {
    return file.size >= 4 && memcmp(file.data, "NPUB", 4) == 0;
}

// Appends `content` to the data, and returns where it is.
static json_t *write_range(Text *data, Bytes content) {
    text_repeat(data, 0, -data->length % DATA_ALIGNMENT);
    json_t *range = json_pack("[II]", (json_int_t)data->length, (json_int_t)content.size);
    if (content.size) text_append_bytes(data, content.data, content.size);
    return range;
}

static json_t *write_quant(const Quant *quant) {
    json_t *scales = json_array(), *zero_points = json_array();
    for (int i = 0; i < quant->count; i++) {
        json_array_append_new(scales, json_real(quant->scales[i]));
        json_array_append_new(zero_points, json_integer(quant->zero_points[i]));
    }
    return json_pack("{si so so}", "axis", quant->axis, "scales", scales, "zero_points", zero_points);
}

static json_t *write_tensors(const NpubTensors *tensors) {
    json_t *all = json_array();
    vec_each(tensor, tensors) {
        const Tensor *type = &tensor->type;
        json_t *shape = json_array();
        for (int i = 0; i < type->shape.rank; i++) json_array_append_new(shape, json_integer(type->shape.dims[i]));
        json_array_append_new(all, json_pack("{ss ss so sI so*}", "name", tensor->name, "dtype",
                                             scalar_name(type->dtype.storage), "shape", shape, "address",
                                             (json_int_t)tensor->address, "quant",
                                             type->dtype.quant ? write_quant(type->dtype.quant) : NULL));
    }
    return all;
}

static json_t *write_host_segment(const NpubSegment *segment, Text *data) {
    json_t *operators = json_array();
    vec_each(entry, &segment->operators)
        json_array_append_new(operators, json_pack("{ss ss}", "name", entry->name, "reason", entry->reason));
    json_t *source = write_range(data, segment->source), *weights = write_range(data, segment->weights);
    return json_pack("{so so so so so}", "source", source, "weights", weights, "inputs",
                     write_tensors(&segment->inputs), "outputs", write_tensors(&segment->outputs), "operators",
                     operators);
}

// Appends what one core does of the commands from `first` up to `end`, and returns where that is.
static json_t *write_stream(const Machine *machine, const Commands *commands, int first, int end, int core,
                            Text *data) {
    size_t start = data->length;
    for (int i = first; i < end; i++)
        if (commands->items[i]->core == core) machine_encode(machine, commands->items[i], data);
    return json_pack("[II]", (json_int_t)start, (json_int_t)(data->length - start));
}

static int layer_end(const Commands *commands, int first) {
    int end = first;
    while (end < commands->count && commands->items[end]->layer == commands->items[first]->layer) end++;
    return end;
}

// Each core's stream lies in one piece, so that a chip can run it where it is.
static json_t *write_npu_segment(const Npub *npub, const Commands *commands, Text *data) {
    json_t *layers = json_array(), *ranges = json_array();
    int cores = npub->machine->cores.count;
    for (int core = 0; core < cores; core++) {
        if (npub->machine->encoding) text_repeat(data, 0, -data->length % DATA_ALIGNMENT);
        for (int first = 0, end, count = 0; first < commands->count; first = end, count++) {
            end = layer_end(commands, first);
            if (core == 0) json_array_append_new(ranges, json_array());
            json_array_append_new(json_array_get(ranges, (size_t)count),
                                  write_stream(npub->machine, commands, first, end, core, data));
        }
    }
    for (int first = 0; first < commands->count; first = layer_end(commands, first)) {
        int index = commands->items[first]->layer;
        json_t *by_core = json_array_get(ranges, json_array_size(layers));
        json_t *code = json_incref(cores > 1 ? by_core : json_array_get(by_core, 0));
        const NpubLayer *layer = &npub->layers.items[index];
        json_array_append_new(layers,
                              json_pack("{ss ss ss sI sI sI so}", "name", layer->name, "patterns", layer->patterns,
                                        "schedule", layer->schedule, "macs", (json_int_t)layer->macs, "roofline_cycles",
                                        (json_int_t)layer->roofline_cycles, "compulsory_bytes",
                                        (json_int_t)layer->compulsory_bytes, cores > 1 ? "cores" : "commands", code));
    }
    json_decref(ranges);
    return json_pack("{so}", "layers", layers);
}

Bytes npub_write(Context *ctx, const Npub *npub) {
    Arena *scratch = arena_create(ctx);
    Text data = {.arena = scratch};
    json_t *segments = json_owned(ctx, json_array());
    vec_each(segment, &npub->segments)
        json_array_append_new(segments, segment->on_host ? write_host_segment(segment, &data)
                                                         : write_npu_segment(npub, &segment->commands, &data));
    json_t *constants = write_range(&data, npub->constants);
    json_t *manifest = json_owned(
        ctx, json_pack("{ss sO ss sI so so so si sO}", "target", npub->machine->name, "description",
                       npub->machine->description, "power", npub->power->name, "work_bytes",
                       (json_int_t)npub->work_bytes, "constants", constants, "inputs", write_tensors(&npub->inputs),
                       "outputs", write_tensors(&npub->outputs), "state", npub->state_count, "segments", segments));
    if (npub->is_made_up) json_object_set_new(manifest, MADE_UP_MARK, json_true());

    size_t length = json_dumpb(manifest, NULL, 0, JSON_COMPACT), padded = round_up(length, DATA_ALIGNMENT);
    size_t size = sizeof(NpubHeader) + padded + data.length;
    uint8_t *file = arena_alloc(ctx->arena, ceil_div(size, DATA_ALIGNMENT), DATA_ALIGNMENT);
    uint8_t *body = file + sizeof(NpubHeader);
    memset(body, ' ', padded);
    json_dumpb(manifest, (char *)body, length, JSON_COMPACT);
    memcpy(body + padded, text_string(&data), data.length);
    NpubHeader header = {.magic = "NPUB", .version = NPUB_VERSION, .manifest_bytes = padded};
    memcpy(file, &header, sizeof header);
    npub_seal(file, size);
    arena_destroy(scratch);
    return (Bytes){file, size};
}

typedef struct Reader {
    Context *ctx;
    const char *path, *kind;
    Bytes data;
    Npub *npub;
} Reader;

PRINTF_LIKE(2, 3) static bool damaged(const Reader *reader, const char *message, ...) {
    va_list arguments;
    va_start(arguments, message);
    error_in(reader->ctx, reader->path, "the %s is damaged: %s", reader->kind,
             vformat(reader->ctx->arena, message, arguments));
    va_end(arguments);
    return false;
}

// `layout` is jansson's, and must cover every key.
static bool unpack(const Reader *reader, json_t *json, const char *what, const char *layout, ...) {
    json_error_t error;
    va_list arguments;
    va_start(arguments, layout);
    int status = json_vunpack_ex(json, &error, JSON_STRICT, layout, arguments);
    va_end(arguments);
    return status == 0 || damaged(reader, "in %s: %s", what, error.text);
}

static bool check_list(const Reader *reader, const json_t *json, const char *what) {
    return json_is_array(json) || damaged(reader, "%s is not a list", what);
}

static bool read_range(const Reader *reader, json_t *json, const char *what, Bytes *content) {
    json_int_t start, size, total = (json_int_t)reader->data.size;
    if (!unpack(reader, json, what, "[II]", &start, &size)) return false;
    if (start < 0 || size < 0 || start > total || size > total - start)
        return damaged(reader, "%s lies outside the file", what);
    *content = (Bytes){reader->data.data + start, (size_t)size};
    return true;
}

static bool read_quant(const Reader *reader, json_t *json, Tensor *type) {
    Arena *arena = reader->ctx->arena;
    json_t *scales, *zero_points;
    int axis;
    if (!unpack(reader, json, "a quantisation", "{si so so}", "axis", &axis, "scales", &scales, "zero_points",
                &zero_points))
        return false;
    size_t count = json_array_size(scales);
    Scalar storage = type->dtype.storage;
    bool ok = scalar_is_int(storage) && axis >= PER_TENSOR && axis < type->shape.rank && count > 0 &&
              json_array_size(zero_points) == count &&
              (int64_t)count == (axis == PER_TENSOR ? 1 : type->shape.dims[axis]);
    float *steps = NEW_ARRAY(arena, float, count);
    int32_t *zeros = NEW_ARRAY(arena, int32_t, count);
    for (size_t i = 0; ok && i < count; i++) {
        json_t *zero = json_array_get(zero_points, i);
        steps[i] = (float)json_number_value(json_array_get(scales, i));
        zeros[i] = (int32_t)json_integer_value(zero);
        ok = json_is_real(json_array_get(scales, i)) && isfinite(steps[i]) && json_is_integer(zero) &&
             zeros[i] == json_integer_value(zero);
    }
    type->dtype.quant = COPY_ARRAY(arena, Quant, (&(Quant){(int)count, axis, steps, zeros}), 1);
    return ok || damaged(reader, "a tensor's quantisation does not fit it");
}

static bool read_tensor(const Reader *reader, json_t *json, NpubTensor *tensor) {
    const char *dtype;
    json_t *shape, *quant = NULL;
    json_int_t address;
    if (!unpack(reader, json, "a tensor", "{ss ss so sI s?o}", "name", &tensor->name, "dtype", &dtype, "shape", &shape,
                "address", &address, "quant", &quant))
        return false;
    Tensor *type = &tensor->type;
    type->dtype = PLAIN(scalar_named(dtype));
    bool ok = type->dtype.storage != SCALAR_UNKNOWN && json_is_array(shape) && json_array_size(shape) <= MAX_RANK;
    for (size_t i = 0; ok && i < json_array_size(shape); i++) {
        ok = json_is_integer(json_array_get(shape, i));
        type->shape.dims[type->shape.rank++] = json_integer_value(json_array_get(shape, i));
    }
    if (!ok || !shape_fits(&type->shape, type->dtype.storage))
        return damaged(reader, "`%s` has no valid type", tensor->name);
    tensor->address = address;
    if (address < 0 || address > reader->npub->work_bytes - (int64_t)tensor_bytes(type))
        return damaged(reader, "`%s` lies outside the work area", tensor->name);
    return !quant || read_quant(reader, quant, type);
}

static bool read_tensors(const Reader *reader, json_t *json, NpubTensors *tensors) {
    if (!check_list(reader, json, "a list of tensors")) return false;
    for (size_t i = 0; i < json_array_size(json); i++) {
        NpubTensor tensor = {0};
        if (!read_tensor(reader, json_array_get(json, i), &tensor)) return false;
        vec_push(reader->ctx->arena, tensors, tensor);
    }
    return true;
}

// Reads what one core does of the layer that is being read.
static bool read_stream(const Reader *reader, json_t *range, const NpubLayer *layer, int core, NpubSegment *segment) {
    Arena *arena = reader->ctx->arena;
    Npub *npub = reader->npub;
    Commands *commands = &segment->commands;
    Bytes code = {0};
    if (!read_range(reader, range, "a layer's code", &code)) return false;
    npub->command_bytes += (int64_t)code.size;
    if (npub->command_bytes > (int64_t)reader->data.size) return damaged(reader, "layers share their commands");
    Bytes *stream = &segment->streams[core];
    if (npub->machine->encoding && stream->data && code.data != stream->data + stream->size)
        return damaged(reader, "layer `%s` does not follow the one before it", layer->name);
    *stream = (Bytes){stream->data ? stream->data : code.data, stream->size + code.size};
    while (code.size > 0) {
        Command *command = NEW(arena, Command);
        const uint8_t *start = code.data;
        if (!machine_decode(arena, npub->machine, &code, command))
            return damaged(reader, "command %d, in layer `%s`, cannot be decoded", commands->count, layer->name);
        if (npub->machine->encoding) vec_push(arena, &segment->words, ((Bytes){start, (size_t)(code.data - start)}));
        command->layer = npub->layers.count;
        command->core = core;
        vec_push(arena, commands, command);
    }
    return true;
}

static bool read_layer(const Reader *reader, json_t *json, NpubSegment *segment) {
    NpubLayer layer;
    json_int_t macs, roofline, compulsory, most = (json_int_t)1 << 48;
    json_t *code;
    int cores = reader->npub->machine->cores.count;
    if (!unpack(reader, json, "a layer", "{ss ss ss sI sI sI so}", "name", &layer.name, "patterns", &layer.patterns,
                "schedule", &layer.schedule, "macs", &macs, "roofline_cycles", &roofline, "compulsory_bytes",
                &compulsory, cores > 1 ? "cores" : "commands", &code))
        return false;
    layer.macs = clamp(macs, 0, most);
    layer.roofline_cycles = clamp(roofline, 0, most);
    layer.compulsory_bytes = clamp(compulsory, 0, most);
    if (layer.macs != macs || layer.roofline_cycles != roofline || layer.compulsory_bytes != compulsory)
        return damaged(reader, "a figure of layer `%s` is out of range", layer.name);
    if (cores > 1 && json_array_size(code) != (size_t)cores)
        return damaged(reader, "layer `%s` must have commands for each of %d cores", layer.name, cores);
    for (int core = 0; core < cores; core++)
        if (!read_stream(reader, cores > 1 ? json_array_get(code, (size_t)core) : code, &layer, core, segment))
            return false;
    vec_push(reader->ctx->arena, &reader->npub->layers, layer);
    return true;
}

static bool read_host_segment(const Reader *reader, json_t *json, NpubSegment *segment) {
    json_t *source, *weights, *inputs, *outputs, *operators;
    bool ok = unpack(reader, json, "a host segment", "{so so so so so}", "source", &source, "weights", &weights,
                     "inputs", &inputs, "outputs", &outputs, "operators", &operators) &&
              read_range(reader, source, "the host's source", &segment->source) &&
              read_range(reader, weights, "the host's weights", &segment->weights) &&
              read_tensors(reader, inputs, &segment->inputs) && read_tensors(reader, outputs, &segment->outputs) &&
              check_list(reader, operators, "`operators`");
    for (size_t i = 0; ok && i < json_array_size(operators); i++) {
        HostOperator entry = {0};
        ok = unpack(reader, json_array_get(operators, i), "a host operator", "{ss ss}", "name", &entry.name, "reason",
                    &entry.reason);
        vec_push(reader->ctx->arena, &segment->operators, entry);
    }
    return ok;
}

static bool read_segment(const Reader *reader, json_t *json, NpubSegment *segment) {
    json_t *layers;
    segment->on_host = !json_object_get(json, "layers");
    segment->streams = NEW_ARRAY(reader->ctx->arena, Bytes, reader->npub->machine->cores.count);
    if (segment->on_host) return read_host_segment(reader, json, segment);
    bool ok = unpack(reader, json, "a segment", "{so}", "layers", &layers) && check_list(reader, layers, "`layers`");
    for (size_t i = 0; ok && i < json_array_size(layers); i++)
        ok = read_layer(reader, json_array_get(layers, i), segment);
    return ok;
}

static bool check_state(const Reader *reader) {
    const Npub *npub = reader->npub;
    bool ok = npub->state_count >= 0 && npub->state_count <= MIN(npub->inputs.count, npub->outputs.count);
    for (int i = 1; ok && i <= npub->state_count; i++)
        ok = tensor_bytes(&npub->inputs.items[npub->inputs.count - i].type) ==
             tensor_bytes(&npub->outputs.items[npub->outputs.count - i].type);
    return ok || damaged(reader, "its state does not match its inputs and outputs");
}

static bool read_manifest(const Reader *reader, json_t *manifest) {
    Npub *npub = reader->npub;
    const char *target, *power;
    json_t *description, *constants, *inputs, *outputs, *segments;
    json_int_t work_bytes;
    int is_made_up = 0;
    if (!unpack(reader, manifest, "the manifest", "{ss so ss sI so so so si so s?b}", "target", &target, "description",
                &description, "power", &power, "work_bytes", &work_bytes, "constants", &constants, "inputs", &inputs,
                "outputs", &outputs, "state", &npub->state_count, "segments", &segments, MADE_UP_MARK, &is_made_up))
        return false;
    npub->is_made_up = is_made_up;
    MachineFault fault;
    npub->machine = machine_read(reader->ctx, target, description, &fault);
    if (!npub->machine) return damaged(reader, "%s", fault.message);
    npub->power = machine_power_mode(reader->ctx, npub->machine, power);
    if (!npub->power || !read_range(reader, constants, "the block of constants", &npub->constants)) return false;
    npub->work_bytes = work_bytes;
    if (work_bytes < 0 || work_bytes > machine_memory(npub->machine, ROLE_MAIN)->bytes - (int64_t)npub->constants.size)
        return damaged(reader, "the work area and the constants overflow the main memory");

    bool ok = read_tensors(reader, inputs, &npub->inputs) && read_tensors(reader, outputs, &npub->outputs) &&
              check_state(reader) && check_list(reader, segments, "`segments`");
    for (size_t i = 0; ok && i < json_array_size(segments); i++) {
        NpubSegment segment = {0};
        ok = read_segment(reader, json_array_get(segments, i), &segment);
        vec_push(reader->ctx->arena, &npub->segments, segment);
    }
    return ok;
}

bool npub_read_parts(Context *ctx, const char *path, const char *kind, Bytes manifest, Bytes data, Npub *npub) {
    *npub = (Npub){.manifest = manifest, .data = data};
    Reader reader = {.ctx = ctx, .path = path, .kind = kind, .data = data, .npub = npub};
    json_error_t error;
    json_t *json = json_loadb((const char *)manifest.data, manifest.size, JSON_REJECT_DUPLICATES, &error);
    if (!json) return damaged(&reader, "its manifest is not JSON: %s", error.text);
    return read_manifest(&reader, json_owned(ctx, json));
}

bool npub_read(Context *ctx, const char *path, Bytes file, Npub *npub) {
    Reader reader = {.ctx = ctx, .path = path, .kind = ".npub"};
    NpubHeader header;
    if (!npub_has_magic(file) || file.size < sizeof header) return damaged(&reader, "it has no header");
    memcpy(&header, file.data, sizeof header);
    if (header.version != NPUB_VERSION) {
        error_in(ctx, path, "the .npub has version %u, and this npus reads version %d", header.version, NPUB_VERSION);
        add_help(ctx, "compile the model again");
        return false;
    }
    Bytes body = {file.data + sizeof header, file.size - sizeof header};
    if (header.manifest_bytes > body.size) return damaged(&reader, "it is cut short");
    if (crc32_of(body) != header.checksum) return damaged(&reader, "its checksum is wrong");
    Bytes data = {body.data + header.manifest_bytes, body.size - header.manifest_bytes};
    return npub_read_parts(ctx, path, reader.kind, (Bytes){body.data, header.manifest_bytes}, data, npub);
}
