#include "support/tensor/rows.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/file.h"
#include "support/tensor/npy.h"
#include "support/tensor/npz.h"

enum {
    MAX_HEADER_BYTES = 128 << 10, // version 1 of the format allows half of this, and NumPy writes 128 bytes
    COPY_BYTES = 64 << 10,
    WINDOW_BYTES = 32 << 20,
};

typedef struct NpyFile {
    FILE *stream, *pipe; // the second is open only while it is copied to the first
    NpyHeader header;
    // In Fortran order the elements of a row lie all over the file, so each takes a read of its own. Those reads
    // fetch the following rows too, into a window that holds them in the file's order.
    uint8_t *window;
    int64_t window_first, window_rows, window_capacity; // all in rows
} NpyFile;

static void close_streams(void *resource) {
    NpyFile *file = resource;
    if (file->stream) fclose(file->stream);
    if (file->pipe) fclose(file->pipe);
    file->stream = file->pipe = NULL;
}

// Puts a temporary file, with all that the pipe gives, in its place. On failure `errno` has the cause.
static bool copy_pipe(NpyFile *file) {
    file->pipe = file->stream;
    file->stream = tmpfile();
    if (!file->stream) return false;
    uint8_t buffer[COPY_BYTES];
    while (!feof(file->pipe)) {
        size_t size = fread(buffer, 1, sizeof buffer, file->pipe);
        if (ferror(file->pipe) || fwrite(buffer, 1, size, file->stream) != size) return false;
        // What is no .npy file may be endless, as a device is, and its start is enough for the message.
        if (ftello(file->stream) == COPY_BYTES && memcmp(buffer + 1, "NUMPY", strlen("NUMPY")) != 0) break;
    }
    return fflush(file->stream) == 0;
}

// On failure `errno` has the cause.
static bool open_seekable(NpyFile *file, const char *path, int64_t *file_bytes) {
    struct stat status;
    file->stream = fopen(path, "rbe");
    if (!file->stream || fstat(fileno(file->stream), &status) != 0) return false;
    if (!S_ISREG(status.st_mode) && (!copy_pipe(file) || fstat(fileno(file->stream), &status) != 0)) return false;
    *file_bytes = status.st_size;
    return true;
}

static bool read_at(Context *ctx, const RowReader *reader, int64_t offset, int64_t size, uint8_t *to) {
    while (size > 0) {
        ssize_t done = pread(fileno(reader->file->stream), to, (size_t)size, offset);
        if (done <= 0) {
            error_in(ctx, NULL, "cannot read %s: %s", reader->name, done ? strerror(errno) : "it has become shorter");
            return false;
        }
        to += done;
        offset += done;
        size -= done;
    }
    return true;
}

static bool read_header(Context *ctx, const RowReader *reader, int64_t file_bytes) {
    NpyHeader *header = &reader->file->header;
    Arena *scratch = arena_create(ctx);
    int64_t size = MIN(file_bytes, MAX_HEADER_BYTES);
    uint8_t *start = NEW_ARRAY(scratch, uint8_t, size);
    bool is_sound = read_at(ctx, reader, 0, size, start) &&
                    npy_read_header(ctx, reader->name, (Bytes){.data = start, .size = (size_t)size}, header) &&
                    npy_check_size(ctx, reader->name, header, file_bytes);
    arena_destroy(scratch);
    return is_sound;
}

// The archive that a path names, or NULL if it names none. `array` gets what follows the colon, or NULL.
static const char *archive_of(Context *ctx, const char *path, const char **array) {
    static const char MARK[] = ".npz:";
    const char *mark = file_exists(path) ? NULL : strcasestr(path, MARK);
    *array = mark ? mark + strlen(MARK) : NULL;
    if (mark) return intern_range(ctx, path, (size_t)(*array - 1 - path));
    return path_has_extension(path, ".npz") && file_exists(path) ? intern(ctx, path) : NULL;
}

// Arrays with names could belong to any input, or be labels, so their order is not trusted.
static const char *only_array(const Npz *npz) {
    enum { MOST_LISTED = 8 };
    if (npz->names.count == 1) return npz->names.items[0];
    Context *ctx = npz->ctx;
    Text names = {.arena = ctx->arena};
    for (int i = 0; i < MIN(npz->names.count, MOST_LISTED); i++)
        text_printf(&names, "%s`%s`", i ? ", " : ": ", npz->names.items[i]);
    error_in(ctx, npz->path, "this .npz file has %d arrays%s", npz->names.count, text_string(&names));
    if (npz->names.count > 0)
        add_help(ctx, "name the one that is meant, as in `%s:%s`", npz->path, npz->names.items[0]);
    return NULL;
}

static bool unpack_array(Context *ctx, NpyFile *file, const char *archive, const char *array, int64_t *file_bytes) {
    Npz *npz = npz_open(ctx, archive);
    if (!npz) return false;
    if (!array) array = only_array(npz);
    if (array && !(file->stream = tmpfile())) error_in(ctx, NULL, "cannot unpack %s: %s", archive, strerror(errno));
    bool is_unpacked = file->stream && npz_extract(npz, array, file->stream);
    if (is_unpacked) *file_bytes = ftello(file->stream);
    npz_close(npz);
    return is_unpacked;
}

bool add_array_paths(Context *ctx, const char *path, ArrayPaths *paths) {
    const char *array, *archive = archive_of(ctx, path, &array);
    int positional = 0;
    if (archive && !array) {
        Npz *npz = npz_open(ctx, archive);
        if (!npz) return false;
        // These are the names that `numpy.savez` gives to arrays that have none.
        while (positional < npz->names.count &&
               str_equal(npz->names.items[positional], format(ctx->arena, "arr_%d", positional)))
            positional++;
        if (positional < npz->names.count) positional = 0;
        npz_close(npz);
    }
    for (int i = 0; i < positional; i++) vec_push(ctx->arena, paths, format(ctx->arena, "%s:arr_%d", path, i));
    if (positional == 0) vec_push(ctx->arena, paths, path);
    return true;
}

RowReader *rows_open(Context *ctx, const char *path) {
    RowReader *reader = NEW(ctx->arena, RowReader);
    NpyFile *file = NEW(ctx->arena, NpyFile);
    *reader = (RowReader){.name = intern(ctx, path), .file = file};
    context_own(ctx, file, close_streams);
    int64_t file_bytes = 0;
    const char *array, *archive = archive_of(ctx, path, &array);
    bool is_open =
        archive ? unpack_array(ctx, file, archive, array, &file_bytes) : open_seekable(file, path, &file_bytes);
    if (!is_open && !archive) error_in(ctx, NULL, "cannot read %s: %s", path, strerror(errno));
    if (!is_open || !read_header(ctx, reader, file_bytes)) {
        close_streams(file);
        return NULL;
    }
    vec_push(ctx->arena, &ctx->files_read, archive ? archive : reader->name);
    reader->dtype = PLAIN(file->header.scalar);
    reader->shape = file->header.shape;
    return reader;
}

RowReader *rows_of_tensor(Context *ctx, const Tensor *tensor, const char *name) {
    RowReader *reader = NEW(ctx->arena, RowReader);
    *reader = (RowReader){.name = name, .dtype = tensor->dtype, .shape = tensor->shape, .tensor = tensor};
    return reader;
}

void rows_close(const RowReader *reader) {
    if (reader->file) close_streams(reader->file);
}

static int64_t row_elements(const RowReader *reader) {
    return shape_product(&reader->shape, 1, reader->shape.rank);
}

static bool move_window(Context *ctx, const RowReader *reader, int64_t first, int64_t count) {
    NpyFile *file = reader->file;
    int64_t size = scalar_bytes(reader->dtype.storage), elements = row_elements(reader), rows = reader->shape.dims[0];
    if (count > file->window_capacity) {
        file->window_capacity = clamp(WINDOW_BYTES / (elements * size), count, rows);
        file->window = NEW_ARRAY(ctx->arena, uint8_t, file->window_capacity * elements * size);
    }
    first = MIN(first, rows - file->window_capacity);
    int64_t run_bytes = file->window_capacity * size;
    file->window_rows = 0;
    for (int64_t i = 0; i < elements; i++)
        if (!read_at(ctx, reader, file->header.data_offset + (i * rows + first) * size, run_bytes,
                     file->window + i * run_bytes))
            return false;
    file->window_first = first;
    file->window_rows = file->window_capacity;
    return true;
}

// Copies the rows to `to`, in the file's byte order and memory order.
static bool read_stored(Context *ctx, const RowReader *reader, int64_t first, int64_t count, uint8_t *to) {
    const NpyFile *file = reader->file;
    int64_t size = scalar_bytes(reader->dtype.storage), elements = row_elements(reader);
    if (!file->header.is_fortran_order || reader->shape.rank < 2 || count == reader->shape.dims[0])
        return read_at(ctx, reader, file->header.data_offset + first * elements * size, count * elements * size, to);
    bool is_in_window = first >= file->window_first && first + count <= file->window_first + file->window_rows;
    if (!is_in_window && !move_window(ctx, reader, first, count)) return false;
    for (int64_t i = 0; i < elements; i++)
        memcpy(to + i * count * size, file->window + (i * file->window_rows + first - file->window_first) * size,
               (size_t)(count * size));
    return true;
}

// An array with no axes counts as one row.
static Tensor *read_part(Context *ctx, Arena *arena, const RowReader *reader, int64_t first, const Shape *shape) {
    if (reader->tensor) {
        Tensor *view = COPY_ARRAY(arena, Tensor, reader->tensor, 1);
        view->shape = *shape;
        view->data = (uint8_t *)view->data + first * row_elements(reader) * scalar_bytes(view->dtype.storage);
        return view;
    }
    if (!shape_fits(shape, reader->dtype.storage)) {
        error_in(ctx, reader->name, "%s %s is too large for one tensor: the limit is %" PRId64 " bytes",
                 scalar_name(reader->dtype.storage), shape_text(arena, shape), MAX_TENSOR_BYTES);
        return NULL;
    }
    Tensor *tensor = tensor_new(arena, reader->dtype, shape);
    int64_t count = shape->rank ? shape->dims[0] : 1;
    if (tensor_count(tensor) == 0) return tensor;
    if (npy_is_native(&reader->file->header))
        return read_stored(ctx, reader, first, count, tensor->data) ? tensor : NULL;

    Arena *scratch = arena_create(ctx);
    uint8_t *stored = NEW_ARRAY(scratch, uint8_t, tensor_bytes(tensor));
    bool is_read = read_stored(ctx, reader, first, count, stored);
    if (is_read) npy_decode(&reader->file->header, stored, tensor);
    arena_destroy(scratch);
    return is_read ? tensor : NULL;
}

Tensor *rows_read(Context *ctx, Arena *arena, const RowReader *reader, int64_t first, int64_t count) {
    ASSERT(reader->shape.rank > 0 && first >= 0 && count >= 0 && first + count <= reader->shape.dims[0]);
    Shape shape = reader->shape;
    shape.dims[0] = count;
    return read_part(ctx, arena, reader, first, &shape);
}

Tensor *rows_read_all(Context *ctx, Arena *arena, const RowReader *reader) {
    return read_part(ctx, arena, reader, 0, &reader->shape);
}
