// Feeds bytes to the reader that NPUS_READER names, and uses what it accepts. Any crash, leak or hang is a fault.
#include "tests/fuzz/readers.h"

#include <stdlib.h>

#include "codegen/tile/machine/npub.h"
#include "driver/lsp/lsp.h"
#include "driver/run.h"
#include "parser/format.h"
#include "support/tensor/npy.h"

// A valid model may take any time to run, so only small ones are.
enum { LARGEST_RUN_BYTES = 4 << 10 };

static bool is_small(const Type *type) {
    for (int i = 0; i < type->count; i++)
        if (!is_small(type->fields[i])) return false;
    return type_is_static(type) && (type->kind != TYPE_TENSOR || type_bytes(type) <= LARGEST_RUN_BYTES);
}

static bool is_quick(NpusModel *model) {
    Statistics statistics;
    if (!model->unit) return model_statistics(model, &statistics) && statistics.cycles < 100000;
    Function *entry = model_entry(model);
    Nodes nodes = entry ? function_number(model->npus->ctx->arena, entry) : (Nodes){0};
    vec_each(node, &nodes)
        if (!is_small((*node)->type)) return false;
    return entry && nodes.count < 1000;
}

static void use_model(NpusModel *model) {
    if (!model) return;
    Context *ctx = model->npus->ctx;
    Types types;
    Tensors inputs = {0};
    if (!model_text(model, &(Text){.arena = ctx->arena}) || !is_quick(model) || !model_input_types(model, &types))
        return;
    vec_each(type, &types) {
        if ((*type)->kind != TYPE_TENSOR || !is_small(*type)) return;
        vec_push(ctx->arena, &inputs, draw_input(ctx->arena, *type, 0, 1));
    }
    model_run(model, &inputs, NULL, &(Tensors){0});
}

static void read_source(Npus *npus, Bytes bytes) {
    Source *source = source_add(npus->ctx, "input.npus", bytes);
    if (source) format_source(npus->ctx, source, &(Text){.arena = npus->ctx->arena});
    use_model(model_from_bytes(npus, "input.npus", bytes));
}

static void read_rules(Npus *npus, Bytes bytes) {
    NpusModel *model = model_from_bytes(npus, "input.npus", bytes);
    npus->options.explain = true;
    if (model && model_rewrite(model)) use_model(model);
}

static void read_tflite(Npus *npus, Bytes bytes) {
    use_model(model_from_bytes(npus, "input.tflite", bytes));
}

// No changed byte would get past the old checksum.
static void read_npub(Npus *npus, Bytes bytes) {
    npub_seal((uint8_t *)bytes.data, bytes.size);
    use_model(model_from_bytes(npus, "input.npub", bytes));
}

static void read_npy(Npus *npus, Bytes bytes) {
    const Tensor *tensor = npy_read(npus->ctx, npus->ctx->arena, "input.npy", bytes);
    if (!tensor) return;
    const Tensor *again = npy_read(npus->ctx, npus->ctx->arena, "again.npy", npy_write(npus->ctx->arena, tensor));
    if (!again || !tensor_equal(tensor, again)) abort();
}

static void read_safetensors(Npus *npus, Bytes bytes) {
    Weights weights = {0};
    if (weights_from_file(npus->ctx, "input.safetensors", bytes, &weights)) weights_to_file(npus->ctx, &weights);
}

// Each line is one message, which spares the fuzzer the guessing of lengths. One that starts with `C` goes as it is.
static void read_messages(Npus *npus, Bytes bytes) {
    Text framed = {.arena = npus->ctx->arena};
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

typedef struct Trial {
    Npus *npus;
    Bytes bytes;
} Trial;

static bool run_reader(Context *ctx, void *data) {
    static const struct {
        const char *name;
        void (*read)(Npus *npus, Bytes bytes);
    } readers[] = {
        {"source", read_source}, {"rules", read_rules}, {"tflite", read_tflite},           {"stream", read_tflite},
        {"npub", read_npub},     {"npy", read_npy},     {"safetensors", read_safetensors}, {"server", read_messages},
    };
    const Trial *trial = data;
    const char *wanted = getenv("NPUS_READER");
    uint8_t *aligned = arena_alloc(ctx->arena, trial->bytes.size / 16 + 1, 16);
    memcpy(aligned, trial->bytes.data, trial->bytes.size);
    for (size_t i = 0; wanted && i < COUNT_OF(readers); i++) {
        if (!str_equal(readers[i].name, wanted)) continue;
        readers[i].read(trial->npus, (Bytes){aligned, trial->bytes.size});
        for (int d = 0; d < MIN(ctx->diagnostics.count, 4); d++)
            diagnostic_render(ctx, ctx->diagnostics.items[d], false, &(Text){.arena = ctx->arena});
        return true;
    }
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Trial trial = {npus_create(), {data, size}};
    context_guard(trial.npus->ctx, run_reader, &trial);
    npus_destroy(trial.npus);
    return 0;
}
