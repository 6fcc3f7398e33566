// Reads a .npy or .safetensors file and writes what it found to standard output, for test_tensor_files.py.
#include <stdio.h>

#include "support/file.h"
#include "support/tensor/npy.h"
#include "support/tensor/safetensors.h"

static bool copy(Context *ctx, const char *path, Bytes *out) {
    Bytes file;
    if (!file_read(ctx, ctx->arena, path, (Span){0}, &file)) return false;
    if (str_ends_with(path, ".npy")) {
        const Tensor *tensor = npy_read(ctx, ctx->arena, path, file);
        if (tensor) *out = npy_write(ctx->arena, tensor);
        return tensor;
    }
    const Safetensors *content = safetensors_read(ctx, ctx->arena, path, file);
    return content && safetensors_write(ctx, ctx->arena, content, out);
}

int main(int argc, char **argv) {
    Context *ctx = argc == 2 ? context_create() : NULL;
    if (!ctx) return 2;
    Bytes out;
    bool ok = copy(ctx, argv[1], &out) && fwrite(out.data, out.size, 1, stdout) == 1;
    vec_each(diagnostic, &ctx->diagnostics) fprintf(stderr, "%s\n", (*diagnostic)->message);
    context_destroy(ctx);
    return !ok;
}
