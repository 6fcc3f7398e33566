// Weights by name, from .safetensors and .npy files.
#include <inttypes.h>

#include "sema/eval/frame.h"
#include "support/file.h"
#include "support/tensor/npy.h"

static Value weight_node(Eval *eval, const Tensor *tensor, WeightRef source, Span span) {
    Value node = eval_constant(eval, tensor, span);
    node.node->constant.weight = COPY_ARRAY(eval->ctx->arena, WeightRef, &source, 1);
    return node;
}

static Value open_weights(BuiltinCall *call) {
    Context *ctx = call->ctx;
    Loader *loader = call->eval->loader;
    Name path = intern(ctx, path_beside(ctx->arena, call->eval->frame->unit->source->path, call->args[0].string));
    Bytes file;
    if (str_ends_with(path, ".npy")) {
        const Tensor *tensor =
            file_read(ctx, ctx->arena, path, call->spans[0], &file) ? npy_read(ctx, ctx->arena, path, file) : NULL;
        return tensor ? weight_node(call->eval, tensor, (WeightRef){.file = path}, call->span) : ERROR_VALUE;
    }
    const Weights *weights = map_get(&loader->weights, canonical_path(ctx, path));
    if (!weights && file_exists(path)) {
        Weights *read = NEW(ctx->arena, Weights);
        if (!file_read(ctx, ctx->arena, path, call->spans[0], &file) || !weights_from_file(ctx, path, file, read))
            return ERROR_VALUE;
        loader_provide_weights(loader, path, read);
        weights = read;
    }
    return value_object(COPY_ARRAY(
        ctx->arena, WeightFile,
        (&(WeightFile){
            .object = {.kind = OBJECT_WEIGHTS}, .path = path, .weights = weights, .prefix = "", .span = call->span}),
        1));
}

static Value with_prefix(Eval *eval, const WeightFile *file, const char *prefix) {
    WeightFile *inner = COPY_ARRAY(eval->arena, WeightFile, file, 1);
    inner->prefix = prefix;
    return value_object(inner);
}

// TVM prints a large constant as `metadata[kind][index]`, and by default without even its type.
static Value metadata_lookup(Eval *eval, const WeightFile *file, Value key, Span span) {
    Context *ctx = eval->ctx;
    if (key.kind != (file->prefix ? VALUE_INT : VALUE_STRING))
        return eval_error(eval, span, "a constant is written `metadata[\"relax.expr.Constant\"][index]`");
    Name text =
        intern(ctx, format(eval->arena, "%s[%s]", file->prefix ? file->prefix : "metadata", value_text(ctx, key)));
    if (!file->prefix) return with_prefix(eval, file, text);
    Value node = weight_node(eval, &(Tensor){0}, (WeightRef){.key = text}, span);
    node.node->constant.tensor = NULL;
    node.node->type = type_tensor(ctx, PLAIN(SCALAR_UNKNOWN), UNKNOWN_RANK, NULL);
    return node;
}

static Name full_key(Eval *eval, const WeightFile *file, Value key) {
    Text text = {.arena = eval->arena};
    text_append(&text, file->prefix ? file->prefix : "");
    append_str(&text, key);
    return intern(eval->ctx, text_string(&text));
}

Value weight_lookup(Eval *eval, const WeightFile *file, Value key, Span span) {
    Context *ctx = eval->ctx;
    if (!file->path) return metadata_lookup(eval, file, key, span);
    if (key.kind != VALUE_STRING)
        return eval_error(eval, span, "a weight is named by a string, not by %s", describe(key));
    Name name = full_key(eval, file, key);
    const Tensor *tensor = file->weights ? weights_find(ctx, file->weights, name) : NULL;
    if (tensor) return weight_node(eval, tensor, (WeightRef){.file = file->path, .key = name}, span);
    if (!file->weights) {
        // One missing file is one error, however many weights are asked of it.
        if (map_get(&eval->loader->missing_files, file->path)) return ERROR_VALUE;
        map_put(ctx->arena, &eval->loader->missing_files, file->path, file->path);
        eval_error(eval, file->span, "there is no file `%s`", file->path);
        add_label(ctx, span, "the type of `%s` would come from it", name);
        add_help(ctx, "a weight that does not exist yet is declared with `.tensor(name, shape, dtype)`");
        return ERROR_VALUE;
    }
    eval_error(eval, span, "`%s` has no weight `%s`", file->path, name);
    NearName near = {.word = name};
    vec_each(weight, &file->weights->in_order) near_name_consider(&near, weight->key);
    if (near.best) add_help(ctx, "did you mean `%s`?", near.best);
    return ERROR_VALUE;
}

static Value declare_weight(BuiltinCall *call) {
    Context *ctx = call->ctx;
    const WeightFile *file = value_as(call->self, OBJECT_WEIGHTS);
    Value lengths = call->args[1];
    Tensor declared = {.dtype = *call->args[2].dtype};
    if (!file->path || !value_is_sequence(lengths) || value_holds(lengths, VALUE_DIM) || lengths.list->count > MAX_RANK)
        return builtin_error(call, "needs a file of weights and a static shape");
    vec_each(length, lengths.list) declared.shape.dims[declared.shape.rank++] = length->integer;
    if (!shape_fits(&declared.shape, declared.dtype.storage))
        return builtin_error(call, "needs a shape of at most %" PRId64 " GiB, with no negative length",
                             MAX_TENSOR_BYTES >> 30);
    const Type *wanted = type_static(ctx, declared.dtype, &declared.shape);
    if (!type_is_static(wanted)) return builtin_expected(call, 2, "an element type with a storage and a scale");
    if (!check_channels(call->eval, wanted, call->span)) return ERROR_VALUE;
    WeightRef source = {.file = file->path, .key = full_key(call->eval, file, call->args[0])};
    const Tensor *found = file->weights ? weights_find(ctx, file->weights, source.key) : NULL;
    // A trained weight that has as many elements is only stored or laid out otherwise, and nothing stands in for it.
    bool is_stale = !found || tensor_count(found) != tensor_count(&declared);
    if (!file->weights || (is_stale && call->eval->loader->allows_stale_weights))
        return weight_node(call->eval, COPY_ARRAY(ctx->arena, Tensor, &declared, 1), source, call->span);

    Value stored = weight_lookup(call->eval, file, call->args[0], call->span);
    if (failed(stored) || type_equal(stored.node->type, wanted)) return stored;
    return eval_error(call->eval, call->span, "`%s` is declared as %s, but in `%s` it is %s", source.key,
                      type_text(ctx, wanted), file->path, type_text(ctx, stored.node->type));
}

static Value weight_scope(BuiltinCall *call) {
    const WeightFile *file = value_as(call->self, OBJECT_WEIGHTS);
    return with_prefix(call->eval, file, format(call->eval->arena, "%s.", full_key(call->eval, file, call->args[0])));
}

const Builtin weight_builtins[] = {
    {"R.weights", "path: str", "The weights of a .safetensors file, as `W[name]`, or the one tensor of a .npy file.",
     open_weights},
    {"weights.tensor", "name: str, shape: shape, dtype: dtype = \"float32\"",
     "A weight of this type. The model checks even while there is no file.", declare_weight},
    {"weights.scope", "prefix: value", "The weights whose names start with `prefix` and a dot.", weight_scope},
    {0},
};
