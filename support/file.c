#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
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
    file->stream = fopen(path, "rbe");
    int failure = file->stream ? read_stream(arena, file->stream, content) : errno;
    close_file(file);
    if (failure) {
        error_at(ctx, blame, "cannot read %s: %s", path, strerror(failure));
        return false;
    }
    vec_push(ctx->arena, &ctx->files_read, intern(ctx, path));
    return true;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

// An output on its way: written beside its destination, then renamed over it.
typedef struct Staged {
    const char *destination; // with symbolic links followed
    const char *temporary;   // NULL for a device or pipe, which is written directly
    mode_t mode;             // of the file that it replaces, or 0
} Staged;

static Staged plan_output(Context *ctx, const char *path, int index) {
    struct stat status;
    Staged staged = {.destination = path};
    if (stat(path, &status) == 0) {
        if (!S_ISREG(status.st_mode)) return staged;
        staged.mode = status.st_mode & 0777;
        const char *resolved = realpath(path, NEW_ARRAY(ctx->arena, char, PATH_MAX));
        if (resolved) staged.destination = resolved;
    }
    const char *name = format(ctx->arena, ".npus-%d-%p-%d.tmp", (int)getpid(), (void *)ctx, index);
    staged.temporary = path_beside(ctx->arena, staged.destination, name);
    return staged;
}

// Returns 0 or an `errno`.
static int write_staged(Staged staged, Bytes content) {
    FILE *stream = staged.temporary ? fopen(staged.temporary, "wbxe") : fopen(staged.destination, "wbe");
    if (!stream) return errno;
    int failure = 0;
    if (staged.mode && fchmod(fileno(stream), staged.mode) != 0) failure = errno;
    if (content.size && fwrite(content.data, 1, content.size, stream) != content.size) failure = errno;
    if (fclose(stream) != 0 && !failure) failure = errno;
    return failure;
}

static bool write_all(Context *ctx, const OutputFile *files, int count) {
    Staged *staged = NEW_ARRAY(ctx->arena, Staged, count);
    for (int i = 0; i < count; i++) staged[i] = plan_output(ctx, files[i].path, i);

    // An interrupt waits until no temporary file is left.
    sigset_t interrupts, before;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    sigaddset(&interrupts, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &interrupts, &before);
    int failure = 0, culprit = 0;
    for (int i = 0; i < count && !failure; culprit = i++) failure = write_staged(staged[i], files[i].content);
    for (int i = 0; i < count; i++) {
        if (!staged[i].temporary) continue;
        if (!failure && rename(staged[i].temporary, staged[i].destination) != 0) {
            failure = errno;
            culprit = i;
        }
        if (failure) unlink(staged[i].temporary);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (failure) error_at(ctx, NO_SPAN, "cannot write %s: %s", files[culprit].path, strerror(failure));
    return !failure;
}

static bool same_regular_file(const char *a, const char *b) {
    struct stat first, second;
    if (stat(a, &first) != 0) return str_equal(a, b);
    return S_ISREG(first.st_mode) && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool files_write(Context *ctx, const OutputFile *files, int count) {
    for (int i = 0; i < count; i++) {
        const char *clash = NULL;
        vec_each(input, &ctx->files_read) {
            if (same_regular_file(files[i].path, *input)) clash = "it is one of the inputs";
        }
        for (int j = 0; j < i; j++)
            if (same_regular_file(files[i].path, files[j].path)) clash = "two outputs have that name";
        if (clash) {
            error_at(ctx, NO_SPAN, "will not write %s: %s", files[i].path, clash);
            return false;
        }
    }
    return write_all(ctx, files, count);
}

bool file_replace(Context *ctx, const char *path, Bytes content) {
    return write_all(ctx, &(OutputFile){path, content}, 1);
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

Name canonical_path(Context *ctx, const char *path) {
    char resolved[PATH_MAX];
    return intern(ctx, realpath(path, resolved) ? resolved : path);
}
