// The function that is run or compiled, as the options want it.
#include <inttypes.h>
#include <stdlib.h>

#include "driver/model.h"
#include "sema/ir/edges.h"
#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"

Function *model_entry(NpusModel *model) {
    Context *ctx = model->session->ctx;
    const Module *module = model_module(model);
    if (!module) return NULL;
    const char *wanted = model->is_shaped ? NULL : model->session->options->entry;
    Function *named = module_find(module, wanted ? wanted : "main"), *last_public = NULL;
    if (named && named->body) return named;

    Text names = {.arena = ctx->arena};
    int public_count = 0;
    vec_each(function, &module->functions) {
        if (!(*function)->body || (*function)->is_private) continue;
        text_printf(&names, "%s`%s`", public_count++ ? ", " : "", (*function)->name);
        last_public = *function;
    }
    if (!wanted && public_count == 1) return last_public;
    error_in(ctx, model->path, "there is no function `%s`", wanted ? wanted : "main");
    if (public_count) add_help(ctx, "choose one with `--entry`: %s", text_string(&names));
    return NULL;
}

bool parse_dims(const Session *session, DimBindings *dims) {
    Context *ctx = session->ctx;
    vec_each(item, &session->options->dims) {
        const char *equals = strchr(*item, '=');
        char *end = NULL;
        long long length = equals ? strtoll(equals + 1, &end, 10) : -1;
        if (length < 0 || length > INT32_MAX || end == equals + 1 || *end) {
            error_in(ctx, NULL, "`--dim` takes a name and a length, such as `n=4`, not `%s`", *item);
            return false;
        }
        Name name = intern_range(ctx, *item, (size_t)(equals - *item));
        if (dim_lookup(dims, name)) return !error_in(ctx, NULL, "`--dim` gives `%s` twice", name);
        vec_push(ctx->arena, dims, (DimBinding){.variable = name, .value = dim_const(length)});
    }
    return true;
}

bool read_dims(const NpusModel *model, const Function *function, DimBindings *dims) {
    if (model->is_shaped || model->is_imported) return true;
    Context *ctx = model->session->ctx;
    if (!parse_dims(model->session, dims)) return false;
    Names defined = {0};
    vec_each(param, &function->params) type_collect_vars(ctx->arena, (*param)->type, true, &defined);
    vec_each(binding, dims)
        if (!names_contain(&defined, binding->variable))
            return !error_at(ctx, function->span, "the parameters have no dimension `%s`", binding->variable);
    return true;
}

// The last value of that name.
static Node *find_value(Context *ctx, const Function *function, const char *name) {
    NearName near = {.word = name};
    for (Node *node = function->body->last; node; node = node->previous) {
        if (node->name && str_equal(node->name, name)) return node;
        if (node->name) near_name_consider(&near, node->name);
    }
    vec_each(param, &function->params)
        if (str_equal((*param)->name, name)) return *param;
    error_at(ctx, function->span, "`%s` has no value named `%s`", function->name, name);
    if (near.best) add_help(ctx, "did you mean `%s`?", near.best);
    return NULL;
}

// The named values, then the next values of the state.
static Node *chosen_result(Context *ctx, Function *function, const char *names) {
    Nodes results = {0};
    for (const char *end;; names = end + 1) {
        end = strchrnul(names, ',');
        Node *node = find_value(ctx, function, intern_range(ctx, names, (size_t)(end - names)));
        if (!node) return NULL;
        vec_push(ctx->arena, &results, node);
        if (!*end) break;
    }
    int states = function_state_count(function);
    Nodes outputs = states ? function_outputs(ctx, function) : (Nodes){0};
    for (int i = outputs.count - states; i < outputs.count; i++) vec_push(ctx->arena, &results, outputs.items[i]);
    Builder builder = builder_at_end(ctx, function->body);
    return results.count == 1 ? results.items[0] : build_tuple(&builder, results.items, results.count);
}

static Function *flatten_with_results(Context *ctx, Function *function, const char *names, const DimBindings *dims) {
    Node *last = function->body->last->previous, *own = block_result(function->body);
    Node *chosen = chosen_result(ctx, function, names);
    if (chosen) block_set_result(function->body, chosen);
    Function *flat = chosen ? function_flatten(ctx, function, dims) : NULL;
    block_set_result(function->body, own);
    while (function->body->last->previous != last) node_remove(function->body->last->previous);
    return flat;
}

Function *model_flat_entry(NpusModel *model, bool needs_integers) {
    Context *ctx = model->session->ctx;
    const Options *options = model->session->options;
    Function *entry = model_entry(model);
    DimBindings dims = {0};
    if (!entry || !read_dims(model, entry, &dims)) return NULL;
    Function *flat = options->results ? flatten_with_results(ctx, entry, options->results, &dims)
                                      : function_flatten(ctx, entry, &dims);
    if (!flat || (options->random_weights && !make_up_weights(model, flat))) return NULL;
    // A model that is yet to be quantised has no conversions to drop.
    if (needs_integers && needs_made_up_scales(options, flat)) return check_made_up_scales(model, flat) ? flat : NULL;
    if (option_is(options->io, "int8")) function_drop_float_edges(ctx, flat);
    return flat;
}

static bool check_compilable(Context *ctx, const Node *node) {
    if (node->kind == NODE_IF || node->kind == NODE_FUNCTION) {
        error_at(ctx, node->span, "%s cannot be compiled: a command stream has no control flow", node_text(ctx, node));
        return false;
    }
    if (node->kind == NODE_CONSTANT && !node_constant(node)) {
        error_at(ctx, node->span, "this constant has no data");
        if (node->constant.weight && node->constant.weight->file)
            add_help(ctx, "there is no file `%s`; `--random-weights` stands in for it", node->constant.weight->file);
        return false;
    }
    bool is_tensor = node->type->kind == TYPE_TENSOR;
    Shape shape = type_to_shape(node->type);
    if (node->kind == NODE_LITERAL ||
        (type_is_static(node->type) &&
         (is_tensor ? shape_fits(&shape, node->type->dtype.storage) : node->kind != NODE_PARAM)))
        return true;
    Names dims = {0};
    type_collect_vars(ctx->arena, node->type, true, &dims);
    error_at(ctx, node->span,
             "%s is %s, and only tensors of a fixed shape and type, up to %" PRId64 " GiB, can be compiled",
             node_text(ctx, node), type_text(ctx, node->type), MAX_TENSOR_BYTES >> 30);
    if (dims.count && node->kind == NODE_PARAM) add_help(ctx, "fix the length with `--dim %s=...`", dims.items[0]);
    note_provenance(ctx, node);
    return false;
}

bool check_static(Context *ctx, Function *function) {
    Nodes nodes = function_number(ctx->arena, function);
    vec_each(node, &nodes)
        if (!check_compilable(ctx, *node)) return false;
    return true;
}
