// Reads and writes .npz archives with libzip.
#include "support/tensor/npz.h"

#include <errno.h>
#include <zip.h>

#include "support/tensor/npy.h"

static const char SUFFIX[] = ".npy";

enum {
    PIECE_BYTES = 64 << 10,
    MOST_COMPRESSION = 1032,     // that deflate can reach, so a larger stated size is false
    FIRST_DOS_DATE = 1 << 5 | 1, // the first of January 1980
};

static void discard_archive(void *resource) {
    npz_close(resource);
}

void npz_close(Npz *npz) {
    if (npz->archive) zip_discard(npz->archive);
    npz->archive = NULL;
}

static Npz *npz_new(Context *ctx, const char *path) {
    Npz *npz = NEW(ctx->arena, Npz);
    *npz = (Npz){.ctx = ctx, .path = path};
    context_own(ctx, npz, discard_archive);
    return npz;
}

// Takes the source over, which is NULL after a failure that `error` describes.
static Npz *open_source(Npz *npz, zip_source_t *source, zip_error_t *error) {
    Context *ctx = npz->ctx;
    npz->archive = source ? zip_open_from_source(source, ZIP_RDONLY, error) : NULL;
    if (!npz->archive) {
        char cause[128];
        snprintf(cause, sizeof cause, "%s", zip_error_strerror(error));
        bool has_no_index = zip_error_code_zip(error) == ZIP_ER_NOZIP;
        zip_source_free(source);
        zip_error_fini(error);
        error_in(ctx, npz->path, "cannot read this as an .npz file: %s",
                 has_no_index ? "it is cut short, or is no zip archive" : cause);
        return NULL;
    }
    for (zip_int64_t i = 0, count = zip_get_num_entries(npz->archive, 0); i < count; i++) {
        const char *name = zip_get_name(npz->archive, (zip_uint64_t)i, 0);
        if (name && str_ends_with(name, SUFFIX))
            vec_push(ctx->arena, &npz->names, intern_range(ctx, name, strlen(name) - strlen(SUFFIX)));
    }
    return npz;
}

Npz *npz_open(Context *ctx, const char *path) {
    Npz *npz = npz_new(ctx, path);
    zip_error_t error;
    zip_error_init(&error);
    return open_source(npz, zip_source_file_create(path, 0, -1, &error), &error);
}

Npz *npz_open_bytes(Context *ctx, const char *path, Bytes file) {
    Npz *npz = npz_new(ctx, path);
    zip_error_t error;
    zip_error_init(&error);
    return open_source(npz, zip_source_buffer_create(file.data, file.size, false, &error), &error);
}

bool npz_has(const Npz *npz, const char *name) {
    vec_each(known, &npz->names)
        if (str_equal(*known, name)) return true;
    return false;
}

// Gives the name that an array has in the archive. Reports and returns NULL if there is no such array.
static const char *member_name(const Npz *npz, const char *name) {
    if (npz_has(npz, name)) return format(npz->ctx->arena, "%s%s", name, SUFFIX);
    error_in(npz->ctx, npz->path, "this .npz file has no array `%s`", name);
    NearName near = {.word = name};
    vec_each(known, &npz->names) near_name_consider(&near, *known);
    if (near.best) add_help(npz->ctx, "did you mean `%s`?", near.best);
    return NULL;
}

bool npz_extract(const Npz *npz, const char *name, FILE *out) {
    const char *member = member_name(npz, name);
    if (!member) return false;
    // Nothing is reported while the member is open, since a report may run out of memory and never come back.
    char cause[128] = "";
    zip_file_t *file = zip_fopen(npz->archive, member, 0);
    if (!file) snprintf(cause, sizeof cause, "%s", zip_strerror(npz->archive));
    uint8_t piece[PIECE_BYTES];
    for (zip_int64_t size; !*cause && (size = zip_fread(file, piece, sizeof piece)) != 0;) {
        if (size < 0) snprintf(cause, sizeof cause, "%s", zip_file_strerror(file));
        else if (fwrite(piece, 1, (size_t)size, out) != (size_t)size)
            snprintf(cause, sizeof cause, "%s", strerror(errno));
    }
    if (file) zip_fclose(file);
    if (!*cause && fflush(out) != 0) snprintf(cause, sizeof cause, "%s", strerror(errno));
    if (*cause) error_in(npz->ctx, npz->path, "cannot unpack the array `%s`: %s", name, cause);
    return !*cause;
}

static void close_stream(void *resource) {
    FILE **stream = resource;
    if (*stream) fclose(*stream);
    *stream = NULL;
}

bool npz_read(const Npz *npz, const char *name, Bytes *npy) {
    Context *ctx = npz->ctx;
    const char *member = member_name(npz, name);
    zip_stat_t status;
    if (!member) return false;
    if (zip_stat(npz->archive, member, 0, &status) != 0 || status.size > (zip_uint64_t)MAX_TENSOR_BYTES ||
        status.size / MOST_COMPRESSION > status.comp_size) {
        error_in(ctx, npz->path, "the array `%s` is damaged, or larger than 2 GiB", name);
        return false;
    }
    // The stream ends what it is given with a zero byte, so that needs room.
    uint8_t *data = arena_alloc(ctx->arena, status.size / 16 + 1, 16);
    FILE **stream = NEW(ctx->arena, FILE *);
    context_own(ctx, (void *)stream, close_stream);
    if (!(*stream = fmemopen(data, status.size + 1, "w"))) context_out_of_memory(ctx);
    bool is_read = npz_extract(npz, name, *stream);
    close_stream((void *)stream);
    *npy = (Bytes){.data = data, .size = status.size};
    return is_read;
}

static void free_source(void *source) {
    zip_source_free(source);
}

// In memory, libzip fails only for want of more.
static void require(Context *ctx, bool holds) {
    if (!holds) context_out_of_memory(ctx);
}

Bytes npz_write(Context *ctx, const NpzArray *arrays, int count) {
    Npz *npz = npz_new(ctx, NULL);
    zip_source_t *whole = zip_source_buffer_create(NULL, 0, false, NULL);
    require(ctx, whole);
    context_own(ctx, whole, free_source);
    npz->archive = zip_open_from_source(whole, ZIP_TRUNCATE, NULL);
    require(ctx, npz->archive);
    zip_source_keep(whole); // The archive has taken a reference of its own.

    for (int i = 0; i < count; i++) {
        const char *name = format(ctx->arena, "%s%s", arrays[i].name, SUFFIX);
        Bytes npy = npy_write(ctx->arena, arrays[i].tensor);
        zip_source_t *source = zip_source_buffer(npz->archive, npy.data, npy.size, false);
        zip_int64_t index = source ? zip_file_add(npz->archive, name, source, 0) : -1;
        if (index < 0) zip_source_free(source);
        require(ctx, index >= 0 && zip_set_file_compression(npz->archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
                         zip_file_set_dostime(npz->archive, (zip_uint64_t)index, 0, FIRST_DOS_DATE, 0) == 0);
    }
    require(ctx, zip_close(npz->archive) == 0);
    npz->archive = NULL;

    zip_stat_t status;
    require(ctx, zip_source_stat(whole, &status) == 0 && zip_source_open(whole) == 0);
    uint8_t *data = NEW_ARRAY(ctx->arena, uint8_t, status.size);
    require(ctx, zip_source_read(whole, data, status.size) == (zip_int64_t)status.size);
    zip_source_close(whole);
    return (Bytes){.data = data, .size = status.size};
}
