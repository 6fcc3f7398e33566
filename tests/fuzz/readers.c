// Feeds bytes to the reader that NPUS_READER names, and uses what it accepts. Any crash, leak or hang is a fault.
#include "tests/fuzz/readers.h"

#include <stdlib.h>
#include <zlib.h>

#include "codegen/tile/machine/npub.h"
#include "driver/check/draw.h"
#include "driver/lsp/lsp.h"
#include "driver/run/run.h"
#include "parser/format.h"
#include "support/tensor/npy.h"
#include "support/tensor/npz.h"

// A valid model may take any time to run, so only small ones are.
enum { LARGEST_RUN_BYTES = 4 << 10 };

static bool is_small(const Type *type) {
    for (int i = 0; i < type->count; i++)
        if (!is_small(type->fields[i])) return false;
    return type_is_static(type) && (type->kind != TYPE_TENSOR || type_bytes(type) <= LARGEST_RUN_BYTES);
}

static bool is_quick(NpusModel *model) {
    Statistics statistics;
    if (model->backend) return model_statistics(model, &statistics) && statistics.cycles < 100000;
    Function *entry = model_entry(model);
    Nodes nodes = entry ? function_number(model->session->ctx->arena, entry) : (Nodes){0};
    vec_each(node, &nodes)
        if (!is_small((*node)->type)) return false;
    return entry && nodes.count < 1000;
}

static void use_model(NpusModel *model) {
    if (!model) return;
    Context *ctx = model->session->ctx;
    NpusTextStyle style = model->backend ? NPUS_TEXT_COMMANDS : NPUS_TEXT_SOURCE;
    Runner *runner =
        model_text(model, style, &(Text){.arena = ctx->arena}) && is_quick(model) ? model_runner(model) : NULL;
    if (!runner) return;
    Tensors inputs = {0};
    vec_each(input, &runner->inputs) {
        if (input->type->kind != TYPE_TENSOR || !is_small(input->type)) return;
        vec_push(ctx->arena, &inputs, draw_input(ctx->arena, input, DRAW_NOISE, REACH_WIDE, 1));
    }
    runner_step(runner, ctx->arena, inputs.items, &(Tensors){0});
}

static void read_source(Session *session, Bytes bytes) {
    Source *source = source_add(session->ctx, "input.npus", bytes);
    if (source) format_source(session->ctx, source, &(Text){.arena = session->ctx->arena});
    use_model(model_from_bytes(session, "input.npus", bytes));
}

static void read_rules(Session *session, Bytes bytes) {
    NpusModel *model = model_from_bytes(session, "input.npus", bytes);
    if (model && model_rewrite(model)) use_model(model);
}

static void read_tflite(Session *session, Bytes bytes) {
    use_model(model_from_bytes(session, "input.tflite", bytes));
}

static void read_onnx(Session *session, Bytes bytes) {
    use_model(model_from_bytes(session, "input.onnx", bytes));
}

static void read_tosa(Session *session, Bytes bytes) {
    use_model(model_from_bytes(session, "input.tosa", bytes));
}

// No changed byte would get past the old checksum.
static void read_npub(Session *session, Bytes bytes) {
    if (npub_has_magic(bytes)) npub_seal((uint8_t *)bytes.data, bytes.size);
    use_model(model_from_bytes(session, "input.npub", bytes));
}

static void read_npy(Session *session, Bytes bytes) {
    const Tensor *tensor = npy_read(session->ctx, session->ctx->arena, "input.npy", bytes);
    if (!tensor) return;
    const Tensor *again =
        npy_read(session->ctx, session->ctx->arena, "again.npy", npy_write(session->ctx->arena, tensor));
    if (!again || !tensor_equal(tensor, again)) abort();
}

static size_t little_endian(const uint8_t *at, int bytes) {
    size_t number = 0;
    memcpy(&number, at, (size_t)bytes);
    return number;
}

// Gives each stored member of a zip archive the checksum of what it now holds, so that changed bytes are read.
static void seal_zip(uint8_t *data, size_t size) {
    // The places of fields in an entry of the index, and in the header before a member's data.
    enum { ENTRY_METHOD = 10, ENTRY_CRC = 16, ENTRY_SIZE = 20, ENTRY_OFFSET = 42, ENTRY_BYTES = 46 };
    enum { HEADER_NAME_LENGTH = 26, HEADER_EXTRA_LENGTH = 28, HEADER_BYTES = 30 };
    for (uint8_t *entry = data; entry + ENTRY_BYTES <= data + size; entry++) {
        if (memcmp(entry, "PK\1\2", 4) != 0 || little_endian(entry + ENTRY_METHOD, 2) != 0) continue;
        size_t header = little_endian(entry + ENTRY_OFFSET, 4), length = little_endian(entry + ENTRY_SIZE, 4);
        if (header + HEADER_BYTES > size) continue;
        size_t start = header + HEADER_BYTES + little_endian(data + header + HEADER_NAME_LENGTH, 2) +
                       little_endian(data + header + HEADER_EXTRA_LENGTH, 2);
        if (start + length > size) continue;
        uint32_t checksum = (uint32_t)crc32_z(0, data + start, length);
        memcpy(entry + ENTRY_CRC, &checksum, sizeof checksum);
    }
}

// Reads the archive both as samples and as a compiled model.
static void read_npz(Session *session, Bytes bytes) {
    seal_zip((uint8_t *)bytes.data, bytes.size);
    Npz *npz = npz_open_bytes(session->ctx, "input.npz", bytes);
    if (!npz) return;
    vec_each(name, &npz->names) {
        Bytes npy;
        if (npz_read(npz, *name, &npy)) read_npy(session, npy);
    }
    use_model(model_from_bytes(session, "input.npz", bytes));
}

static void read_safetensors(Session *session, Bytes bytes) {
    Weights weights = {0};
    if (weights_from_file(session->ctx, "input.safetensors", bytes, &weights)) weights_to_file(session->ctx, &weights);
}

// Each line is one message, which spares the fuzzer the guessing of lengths. One that starts with `C` goes as it is.
static void read_messages(Session *session, Bytes bytes) {
    Text framed = {.arena = session->ctx->arena};
    for (size_t start = 0, length; start < bytes.size; start += length + 1) {
        const uint8_t *line = bytes.data + start, *end = memchr(line, '\n', bytes.size - start);
        length = end ? (size_t)(end - line) : bytes.size - start;
        if (line[0] != 'C') text_printf(&framed, "Content-Length: %zu\r\n\r\n", length);
        text_append_bytes(&framed, line, length);
    }
    text_append(&framed, "\n");
    FILE *in = fmemopen(framed.data, framed.length, "r"), *out = fopen("/dev/null", "w");
    lsp_serve(in, out);
    fclose(in);
    fclose(out);
}

static bool run_reader(Context *ctx, void *data) {
    static const struct {
        const char *name;
        void (*read)(Session *session, Bytes bytes);
    } readers[] = {
        {"source", read_source},   {"rules", read_rules}, {"tflite", read_tflite}, {"onnx", read_onnx},
        {"stream", read_tflite},   {"npub", read_npub},   {"npy", read_npy},       {"safetensors", read_safetensors},
        {"server", read_messages}, {"tosa", read_tosa},   {"npz", read_npz},
    };
    const Bytes *bytes = data;
    Options options;
    options_init(ctx->arena, &options);
    options.explain = true;
    Session session;
    session_start(&session, ctx, &options);
    const char *wanted = getenv("NPUS_READER");
    uint8_t *aligned = arena_alloc(ctx->arena, bytes->size / 16 + 1, 16);
    memcpy(aligned, bytes->data, bytes->size);
    for (size_t i = 0; wanted && i < COUNT_OF(readers); i++) {
        if (!str_equal(readers[i].name, wanted)) continue;
        readers[i].read(&session, (Bytes){aligned, bytes->size});
        for (int d = 0; d < MIN(ctx->diagnostics.count, 4); d++)
            diagnostic_render(ctx, ctx->diagnostics.items[d], false, &(Text){.arena = ctx->arena});
        return true;
    }
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Context *ctx = context_create();
    context_guard(ctx, run_reader, &(Bytes){.data = data, .size = size});
    context_destroy(ctx);
    return 0;
}
