#include "codegen/tile/emit/firmware.h"

#include <inttypes.h>

#include "codegen/c_arrays.h"
#include "codegen/tile/machine/image.h"
#include "support/template.h"

static void describe_tensors(Text *out, const char *macro, const char *role, const NpubTensors *tensors) {
    Arena *arena = out->arena;
    for (int i = 0; i < tensors->count; i++) {
        const NpubTensor *tensor = &tensors->items[i];
        DType dtype = tensor->type.dtype;
        const char *name = format(arena, "%s_%s%d", macro, role, i);
        text_printf(out, "\n// \"%s\": %s %s\n", c_comment_text(arena, tensor->name), scalar_name(dtype.storage),
                    shape_text(arena, &tensor->type.shape));
        text_printf(out, "#define %s_ADDRESS %" PRId64 "\n", name, tensor->address);
        text_printf(out, "#define %s_BYTES %zu\n", name, tensor_bytes(&tensor->type));
        if (!dtype.quant || dtype_per_channel(dtype)) continue;
        text_printf(out, "#define %s_SCALE %.8ef\n", name, (double)dtype_scale(dtype, 0));
        text_printf(out, "#define %s_ZERO_POINT (%d)\n", name, dtype_zero_point(dtype, 0));
    }
}

static void describe_host_segment(Text *out, const char *macro, int index, const NpubSegment *segment) {
    text_printf(out, "\n// The host runs segment %d:\n", index);
    vec_each(entry, &segment->operators) text_printf(out, "//   %s\n", c_comment_text(out->arena, entry->name));
    describe_tensors(out, macro, format(out->arena, "SEGMENT%d_INPUT", index), &segment->inputs);
    describe_tensors(out, macro, format(out->arena, "SEGMENT%d_OUTPUT", index), &segment->outputs);
}

// Adds an array for each stream, and gives the rows of the table that lists them.
static const char *add_streams(Arena *arena, const Npub *npub, CArrayStream *arrays) {
    Text rows = {.arena = arena};
    for (int i = 0; i < npub->segments.count; i++) {
        text_append(&rows, "    {");
        for (int core = 0; core < npub->machine->cores.count; core++) {
            Bytes stream = npub->segments.items[i].streams[core];
            const char *name = stream.size ? format(arena, "stream%d_%d", i, core) : "0";
            text_printf(&rows, "%s{%s, %zu}", core ? ", " : "", name, stream.size);
            CArray array = {.declaration = format(arena, "static const uint8_t %s[] PLACED", name), .bytes = stream};
            if (stream.size) vec_push(arena, &arrays->arrays, array);
        }
        text_append(&rows, "},\n");
    }
    return npub->segments.count ? text_string(&rows) : "    {{0, 0}},\n";
}

static void add_c_files(Arena *arena, const Npub *npub, const char *path, OutputFiles *files) {
    const char *name = c_prefix(arena, path), *macro = c_capitals(arena, name);
    const char *header_path = path_with_extension(arena, path, ".h");
    CArrayStream *arrays = NEW(arena, CArrayStream);
    arrays->piece.arena = arena;
    CArray constants = {.declaration = format(arena, "const uint8_t %s_constants[] PLACED", name),
                        .bytes = npub->constants};
    vec_push(arena, &arrays->arrays, constants);
    const char *rows = add_streams(arena, npub, arrays);
    const char *table =
        format(arena, "const struct %s_stream %s_streams[][%s_CORE_COUNT] = {\n%s};\n", name, name, macro, rows);
    arrays->ending = (Bytes){(const uint8_t *)table, strlen(table)};

    Text tensors = {.arena = arena}, head = {.arena = arena}, header = {.arena = arena};
    describe_tensors(&tensors, macro, "INPUT", &npub->inputs);
    describe_tensors(&tensors, macro, "OUTPUT", &npub->outputs);
    for (int i = 0; i < npub->segments.count; i++)
        if (npub->segments.items[i].on_host) describe_host_segment(&tensors, macro, i, &npub->segments.items[i]);
    const Substitution values[] = {
        {"name", name},
        {"NAME", macro},
        {"header", path_basename(header_path)},
        {"target", c_comment_text(arena, npub->machine->name)},
        {"made_up", npub->is_made_up ? "yes" : ""},
        {"work_bytes", format(arena, "%" PRId64, npub->work_bytes)},
        {"constants_bytes", format(arena, "%zu", npub->constants.size)},
        {"input_count", format(arena, "%d", npub->inputs.count)},
        {"output_count", format(arena, "%d", npub->outputs.count)},
        {"state_count", format(arena, "%d", npub->state_count)},
        {"segment_count", format(arena, "%d", npub->segments.count)},
        {"core_count", format(arena, "%d", npub->machine->cores.count)},
        {"tensors", text_string(&tensors)},
        {0},
    };
    template_fill(&head, "codegen/tile/emit/model.c.template", values);
    template_fill(&header, "codegen/tile/emit/model.h.template", values);
    OutputFile source = {
        .path = path, .content = text_bytes(&head), .next_piece = c_array_stream_next, .pieces = arrays};
    vec_push(arena, files, source);
    OutputFile beside = {.path = header_path, .content = text_bytes(&header), .may_replace = c_is_generated_header};
    vec_push(arena, files, beside);
}

static void warn_of_host_operators(Context *ctx, const Npub *npub, const char *path) {
    int count = 0;
    vec_each(segment, &npub->segments) count += segment->operators.count;
    if (count == 0) return;
    warning_at(ctx, NO_SPAN, "%s has no instructions for %d operator%s, which the firmware must compute itself", path,
               count, plural(count));
    add_help(ctx, "`npus dis` shows what the host does between the streams, and at which addresses");
}

bool save_for_firmware(Context *ctx, const Npub *npub, const char *path, OutputFiles *files) {
    if (!npub->machine->encoding) {
        error_in(ctx, path, "`%s` has no ENCODING, so there are no instruction words to write", npub->machine->name);
        add_help(ctx, "declare one in the target's file, or write a .npub, which npus can simulate");
        return false;
    }
    if (path_has_extension(path, ".bin")) {
        vec_push(ctx->arena, files, (OutputFile){.path = path, .content = image_write(ctx->arena, npub)});
    } else {
        if (!c_check_path(ctx, path)) return false;
        add_c_files(ctx->arena, npub, path, files);
    }
    warn_of_host_operators(ctx, npub, path);
    return true;
}
