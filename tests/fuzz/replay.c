// Stands in for libFuzzer: gives each file that is named to the reader, once.
#include "support/context.h"
#include "support/file.h"
#include "tests/fuzz/readers.h"

int main(int argc, char **argv) {
    Context *ctx = context_create();
    Bytes file;
    int next = 1;
    for (; next < argc && file_read(ctx, ctx->arena, argv[next], NO_SPAN, &file); next++)
        LLVMFuzzerTestOneInput(file.data, file.size);
    context_destroy(ctx);
    return next < argc;
}
