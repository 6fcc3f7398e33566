// Reads a .npy or .safetensors file and writes what it found to standard output, for test_tensor_files.py. With a
// second argument, it reads that many rows of a .npy file at a time, the last rows first.
#include <stdio.h>
#include <stdlib.h>

#include "support/file.h"
#include "support/tensor/npy.h"
#include "support/tensor/rows.h"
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

static bool copy_by_rows(Context *ctx, const char *path, int64_t step, Bytes *out) {
    const RowReader *reader = rows_open(ctx, path);
    if (!reader) return false;
    Tensor *whole = tensor_new(ctx->arena, reader->dtype, &reader->shape);
    size_t end_offset = tensor_bytes(whole);
    for (int64_t end = reader->shape.dims[0]; end > 0; end -= step) {
        const Tensor *rows = rows_read(ctx, ctx->arena, reader, MAX(end - step, 0), MIN(step, end));
        if (!rows) return false;
        end_offset -= tensor_bytes(rows);
        memcpy((char *)whole->data + end_offset, rows->data, tensor_bytes(rows));
    }
    *out = npy_write(ctx->arena, whole);
    return true;
}

int main(int argc, char **argv) {
    Context *ctx = argc >= 2 ? context_create() : NULL;
    if (!ctx) return 2;
    Bytes out;
    bool ok = argc > 2 ? copy_by_rows(ctx, argv[1], strtoll(argv[2], NULL, 10), &out) : copy(ctx, argv[1], &out);
    ok = ok && fwrite(out.data, out.size, 1, stdout) == 1;
    vec_each(diagnostic, &ctx->diagnostics) fprintf(stderr, "%s\n", (*diagnostic)->message);
    context_destroy(ctx);
    return !ok;
}
