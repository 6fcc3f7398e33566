// The function that is run or compiled, as the options want it.
#include <stdlib.h>

#include "driver/model.h"
#include "sema/ir/edges.h"
#include "sema/ir/transform.h"
#include "sema/quantise/quantise.h"

Function *model_entry(NpusModel *model) {
    Context *ctx = model->npus->ctx;
    const Module *module = model_module(model);
    if (!module) return NULL;
    const char *wanted = model->npus->options.entry;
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

bool read_dims(Npus *npus, const Function *function, DimBindings *dims) {
    Context *ctx = npus->ctx;
    Names defined = {0};
    vec_each(param, &function->params) type_collect_vars(ctx->arena, (*param)->type, true, &defined);
    vec_each(item, &npus->options.dims) {
        const char *equals = strchr(*item, '=');
        char *end = NULL;
        long long length = equals ? strtoll(equals + 1, &end, 10) : -1;
        if (length < 0 || length > INT32_MAX || end == equals + 1 || *end) {
            error_in(ctx, NULL, "`--dim` takes a name and a length, such as `n=4`, not `%s`", *item);
            return false;
        }
        Name name = intern_range(ctx, *item, (size_t)(equals - *item));
        if (!names_contain(&defined, name) || dim_lookup(dims, name)) {
            error_at(ctx, function->span,
                     dim_lookup(dims, name) ? "`--dim` gives `%s` twice" : "the parameters have no dimension `%s`",
                     name);
            return false;
        }
        vec_push(ctx->arena, dims, (DimBinding){name, dim_const(length)});
    }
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
    Context *ctx = model->npus->ctx;
    const Options *options = &model->npus->options;
    Function *entry = model_entry(model);
    DimBindings dims = {0};
    if (!entry || !read_dims(model->npus, entry, &dims)) return NULL;
    Function *flat = options->results ? flatten_with_results(ctx, entry, options->results, &dims)
                                      : function_flatten(ctx, entry, &dims);
    if (flat && options->random_weights && !function_invent_weights(ctx, flat)) return NULL;
    if (flat && options->random_weights && needs_integers) flat = quantise_for_estimate(model->npus, flat);
    if (flat && options->io && str_equal(options->io, "int8")) function_drop_float_edges(ctx, flat);
    return flat;
}
