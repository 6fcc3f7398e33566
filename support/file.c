// Reads whole files, and takes paths apart. file_output.c writes them.
#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/context.h"

enum { ALIGNMENT = 16, PIPE_BYTES = 64 << 10 };
#define MAX_FILE_BYTES ((size_t)1 << 31)

// A stream and its owner. Memory may run out while the stream is open, so the context must know of it.
typedef struct OpenFile {
    FILE *stream;
} OpenFile;

static void close_file(void *resource) {
    OpenFile *file = resource;
    if (file->stream) fclose(file->stream);
    file->stream = NULL;
}

// Returns 0 or an `errno`. The size that `fstat` gives is only a hint, since a pipe has none.
static int read_stream(Arena *arena, FILE *stream, Bytes *content) {
    struct stat status;
    if (fstat(fileno(stream), &status) != 0) return errno;
    size_t size = 0, capacity = S_ISREG(status.st_mode) ? (size_t)status.st_size + 1 : PIPE_BYTES;
    for (const uint8_t *filled = NULL; capacity <= MAX_FILE_BYTES / (filled ? 2 : 1); capacity *= 2) {
        uint8_t *data = arena_alloc(arena, capacity / ALIGNMENT + 1, ALIGNMENT);
        if (filled) memcpy(data, filled, size);
        size += fread(data + size, 1, capacity - size, stream);
        *content = (Bytes){data, size};
        if (size < capacity) return ferror(stream) ? errno : 0;
        filled = data;
    }
    return EFBIG;
}

bool file_read(Context *ctx, Arena *arena, const char *path, Span blame, Bytes *content) {
    OpenFile *file = NEW(ctx->arena, OpenFile);
    context_own(ctx, file, close_file);
    file->stream = str_equal(path, "-") ? fdopen(dup(STDIN_FILENO), "rb") : fopen(path, "rbe");
    int failure = file->stream ? read_stream(arena, file->stream, content) : errno;
    close_file(file);
    if (failure) {
        error_at(ctx, blame, "cannot read %s: %s", path, strerror(failure));
        return false;
    }
    if (!str_equal(path, "-")) vec_push(ctx->arena, &ctx->files_read, intern(ctx, path));
    return true;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

const char *path_basename(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_beside(Arena *arena, const char *file, const char *relative) {
    if (relative[0] == '/') return relative;
    return format(arena, "%.*s%s", (int)(path_basename(file) - file), file, relative);
}

const char *path_with_extension(Arena *arena, const char *path, const char *extension) {
    const char *dot = strrchr(path_basename(path), '.');
    return format(arena, "%.*s%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path, extension);
}

bool path_has_extension(const char *path, const char *extensions) {
    const char *own = strrchr(path_basename(path), '.');
    for (const char *word = extensions; own && *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (length == strlen(own) && strncasecmp(own, word, length) == 0) return true;
        word += length;
    }
    return false;
}

bool path_misleads(const char *path, const char *extensions) {
    static const char MEANINGFUL[] = ".npus .safetensors .npub .tflite .onnx .tosa .pte .npy .npz .json .html .ini .py "
                                     ".c .cc .cpp .cxx .h .hpp";
    return path_has_extension(path, MEANINGFUL) && !path_has_extension(path, extensions);
}

Name canonical_path(Context *ctx, const char *path) {
    char resolved[PATH_MAX];
    return intern(ctx, realpath(path, resolved) ? resolved : path);
}
