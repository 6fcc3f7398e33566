// Writes a command's files, so that each is whole or absent and nothing of the user's is lost.
//
// A regular file is written beside its destination and then renamed over it. A pipe, a device or a standard stream
// cannot be replaced, so it is written in place. Those go first, while no temporary file exists: a write to a pipe may
// block for ever or kill the process, and either way nothing is then left to clean up.
#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/context.h"

enum { NO_DESCRIPTOR = -1, MOST_LINKS = 40 /* Linux follows no more either. */, COPY_BYTES = 64 << 10 };

// Where an output goes.
typedef struct Destination {
    const char *path; // Its symbolic links have been followed, and its folder is canonical.
    bool exists;
    struct stat status;    // This is of what is there now.
    int descriptor;        // The process has the file open already, under this number; or NO_DESCRIPTOR.
    const char *temporary; // This is NULL for what is written in place.
} Destination;

static bool is_same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Unlike `realpath`, this also follows a link to a file that does not exist yet. It stops at the entries of
// /proc/PID/fd, which stand for open descriptors and not for the files that they name.
static const char *follow_links(Context *ctx, const char *path, int *descriptor) {
    const char *own_descriptors = canonical_path(ctx, "/dev/fd");
    for (int links = 0; links < MOST_LINKS; links++) {
        const char *folder = canonical_path(ctx, path_beside(ctx->arena, path, ".")), *name = path_basename(path);
        path = format(ctx->arena, "%s/%s", folder, name);
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        if (length < 0) break;
        if (folder == own_descriptors) {
            *descriptor = (int)strtol(name, NULL, 10);
            break;
        }
        path = path_beside(ctx->arena, path, format(ctx->arena, "%.*s", (int)length, target));
    }
    return path;
}

static Destination find_destination(Context *ctx, const char *path, int index) {
    Destination found = {.descriptor = NO_DESCRIPTOR};
    found.path = follow_links(ctx, str_equal(path, "-") ? "/dev/stdout" : path, &found.descriptor);
    if (str_equal(path, "-")) found.descriptor = STDOUT_FILENO;
    found.exists = (found.descriptor == NO_DESCRIPTOR ? lstat(found.path, &found.status)
                                                      : fstat(found.descriptor, &found.status)) == 0;
    // Replacing the file that the shell has opened for `>>` would lose what it held.
    for (int standard = STDOUT_FILENO; standard <= STDERR_FILENO && found.descriptor == NO_DESCRIPTOR; standard++) {
        struct stat status;
        if (found.exists && fstat(standard, &status) == 0 && is_same_inode(&status, &found.status))
            found.descriptor = standard;
    }
    if (found.descriptor == NO_DESCRIPTOR && (!found.exists || S_ISREG(found.status.st_mode))) {
        const char *name = format(ctx->arena, ".npus-%d-%p-%d.tmp", (int)getpid(), (void *)ctx, index);
        found.temporary = path_beside(ctx->arena, found.path, name);
    }
    return found;
}

bool output_is_stream(Context *ctx, const char *path) {
    return !find_destination(ctx, path, 0).temporary;
}

// The functions that write return 0 or an `errno`.

static int write_bytes(int descriptor, Bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(descriptor, bytes.data + done, bytes.size - done);
        if (written < 0 && errno != EINTR) return errno;
        if (written > 0) done += (size_t)written;
    }
    return 0;
}

static int write_content(int descriptor, const OutputFile *file) {
    int failure = write_bytes(descriptor, file->content);
    for (Bytes piece; !failure && file->next_piece && (piece = file->next_piece(file->pieces)).size;)
        failure = write_bytes(descriptor, piece);
    if (failure || !file->rest) return failure;
    if (fseek(file->rest, 0, SEEK_SET) != 0) return errno;
    uint8_t buffer[COPY_BYTES];
    for (size_t size; !failure && (size = fread(buffer, 1, sizeof buffer, file->rest));)
        failure = write_bytes(descriptor, (Bytes){.data = buffer, .size = size});
    return ferror(file->rest) ? EIO : failure;
}

static int write_file(const Destination *to, const OutputFile *file) {
    if (to->descriptor != NO_DESCRIPTOR) return write_content(to->descriptor, file);
    int descriptor = to->temporary ? open(to->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE)
                                   : open(to->path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) return errno;
    bool keeps_mode = to->temporary && to->exists;
    int failure = keeps_mode && fchmod(descriptor, to->status.st_mode & ACCESSPERMS) != 0
                      ? errno
                      : write_content(descriptor, file);
    return close(descriptor) != 0 && !failure ? errno : failure;
}

// The first output that could not be written.
typedef struct WriteFailure {
    int error, index;
} WriteFailure;

// What has gone into a pipe cannot be taken back, so the usual causes of a later failure are looked for first.
static WriteFailure write_streams(Context *ctx, const Destination *to, const OutputFile *files, int count) {
    for (int i = 0; i < count; i++) {
        if (to[i].exists && S_ISDIR(to[i].status.st_mode)) return (WriteFailure){.error = EISDIR, .index = i};
        if (to[i].temporary && access(path_beside(ctx->arena, to[i].path, "."), W_OK) != 0)
            return (WriteFailure){.error = errno, .index = i};
    }
    WriteFailure failure = {0};
    for (int i = 0; i < count && !failure.error; i++)
        if (!to[i].temporary) failure = (WriteFailure){.error = write_file(&to[i], &files[i]), .index = i};
    return failure;
}

static WriteFailure write_regular_files(const Destination *to, const OutputFile *files, int count) {
    // An interrupt waits until no temporary file is left.
    sigset_t interrupts, before;
    sigemptyset(&interrupts);
    sigaddset(&interrupts, SIGINT);
    sigaddset(&interrupts, SIGTERM);
    sigaddset(&interrupts, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &interrupts, &before);

    WriteFailure failure = {0};
    for (int i = 0; i < count && !failure.error; i++)
        if (to[i].temporary) failure = (WriteFailure){.error = write_file(&to[i], &files[i]), .index = i};
    for (int i = 0; i < count; i++) {
        if (!to[i].temporary) continue;
        if (!failure.error && rename(to[i].temporary, to[i].path) != 0)
            failure = (WriteFailure){.error = errno, .index = i};
        if (failure.error) unlink(to[i].temporary);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static bool write_all(Context *ctx, const Destination *to, const OutputFile *files, int count) {
    WriteFailure failure = write_streams(ctx, to, files, count);
    if (!failure.error) failure = write_regular_files(to, files, count);
    if (failure.error)
        error_at(ctx, NO_SPAN, "cannot write %s: %s", files[failure.index].path, strerror(failure.error));
    return !failure.error;
}

// A terminal and /dev/null can take any number of outputs.
static bool is_same_file(const Destination *a, const Destination *b) {
    if (!a->exists || !b->exists) return str_equal(a->path, b->path);
    return is_same_inode(&a->status, &b->status) && !S_ISCHR(a->status.st_mode);
}

static bool is_input(const Context *ctx, const Destination *destination) {
    if (!destination->exists || !S_ISREG(destination->status.st_mode)) return false;
    vec_each(input, &ctx->files_read) {
        struct stat status;
        if (stat(*input, &status) == 0 && is_same_inode(&status, &destination->status)) return true;
    }
    return false;
}

static bool is_someones_work(Context *ctx, const Destination *destination, const OutputFile *file) {
    if (!file->may_replace || !destination->exists) return false;
    if (!S_ISREG(destination->status.st_mode)) return true;
    Arena *arena = arena_create(ctx);
    int mark = diagnostics_mark(ctx), files_read = ctx->files_read.count;
    Bytes existing;
    bool is_free = file_read(ctx, arena, destination->path, NO_SPAN, &existing) &&
                   (existing.size == 0 || file->may_replace(ctx, existing, file->content));
    // The look at it makes it no input, and a file that cannot be read is simply not ours.
    ctx->files_read.count = files_read;
    diagnostics_retract(ctx, mark);
    arena_destroy(arena);
    return !is_free;
}

static bool check_destination(Context *ctx, const Destination *to, const OutputFile *files, int index) {
    const char *path = files[index].path;
    for (int earlier = 0; earlier < index; earlier++) {
        if (!is_same_file(&to[earlier], &to[index])) continue;
        error_at(ctx, NO_SPAN, "will not write %s: two outputs have that name", path);
        if (!str_equal(files[earlier].path, path)) add_note(ctx, "%s is the same file", files[earlier].path);
        return false;
    }
    if (is_input(ctx, &to[index])) {
        error_at(ctx, NO_SPAN, "will not write %s: it is one of the inputs", path);
        return false;
    }
    if (!is_someones_work(ctx, &to[index], &files[index])) return true;
    error_at(ctx, NO_SPAN, "will not write %s: it exists, and is not as npus wrote it", path);
    if (index > 0) add_note(ctx, "a file of that name goes with %s", files[index - 1].path);
    add_help(ctx, "choose another name for the output, or move that file away");
    return false;
}

bool files_write(Context *ctx, const OutputFile *files, int count) {
    Destination *destinations = NEW_ARRAY(ctx->arena, Destination, count);
    for (int i = 0; i < count; i++) {
        destinations[i] = find_destination(ctx, files[i].path, i);
        if (!check_destination(ctx, destinations, files, i)) return false;
    }
    return write_all(ctx, destinations, files, count);
}

bool file_replace(Context *ctx, const char *path, Bytes content) {
    Destination destination = find_destination(ctx, path, 0);
    return write_all(ctx, &destination, &(OutputFile){.path = path, .content = content}, 1);
}
