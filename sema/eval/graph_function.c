// Builds the graph of an @R.function by running its body.
#include "sema/eval/frame.h"

static bool option_is(const Closure *closure, const char *name, bool wanted) {
    const Value *option = dict_get_string(&closure->decorator.options, name);
    return option && option->integer == wanted;
}

static Value eval_in_signature(Eval *eval, const Expr *annotation) {
    eval->frame->in_signature = true;
    Value value = eval_expr(eval, annotation);
    eval->frame->in_signature = false;
    return value_as(value, OBJECT_WILDCARD) ? value : value_of_type(to_type(eval, value, annotation->span));
}

Value eval_annotation(Eval *eval, const Closure *closure, const Expr *annotation) {
    Frame *outer = eval->frame, frame = {.kind = FRAME_CALL, .scope = closure->scope, .unit = closure->unit};
    eval->frame = &frame;
    Value value = eval_in_signature(eval, annotation);
    eval->frame = outer;
    return value;
}

static const Type *signature_type(Eval *eval, const Expr *annotation) {
    return to_type(eval, eval_in_signature(eval, annotation), annotation->span);
}

static bool add_param(Eval *eval, const ClosureParam *param) {
    GraphBody *graph = eval->graph;
    const Type *type = NULL;
    if (param->kind != CLOSURE_PLAIN || param->has_default) {
        eval_error(eval, param->span, "an `@R.function` takes plain parameters, with no defaults");
    } else if (!param->annotation) {
        eval_error(eval, param->span, "the parameter `%s` needs a type", param->name);
        if (str_equal(param->name, "self")) add_help(eval->ctx, "the functions of a module take no `self`");
        else add_help(eval->ctx, "for example `%s: R.Tensor((1, 8), \"float32\")`", param->name);
    } else {
        type = signature_type(eval, param->annotation);
    }
    if (type && type->dtype.quant && !(type->dtype.quant->scales && type->dtype.quant->zero_points)) {
        eval_error(eval, param->annotation->span, "only in a pattern may a quantised type leave out its scale");
        type = NULL;
    }
    Node *node = function_add_param(eval->ctx, graph->function, param->name, type ? type : type_any(), param->span);
    int known = graph->dims.count;
    type_collect_vars(eval->ctx->arena, node->type, true, &graph->dims);
    for (int i = known; i < graph->dims.count; i++) {
        Name name = graph->dims.items[i];
        if (!scope_find_own(eval->frame->scope, name))
            scope_bind(eval->frame->scope, name, value_dim(eval->ctx->arena, dim_var(eval->ctx, name)),
                       param->annotation->span);
    }
    bind_name(eval, param->name, type ? value_node(node) : ERROR_VALUE, param->span);
    graph->has_lost_dims |= !type;
    return type;
}

// Gives the function its parameters and, for calls within its own body, a first type.
static bool declare(Eval *eval, const Closure *closure, const Type **stated) {
    Function *function = eval->graph->function;
    bool is_sound = true;
    vec_each(param, &closure->params) is_sound &= add_param(eval, param);
    for (int i = 0; is_sound && i < closure->params.count; i++)
        is_sound = check_dims_defined(eval, value_of_type(function->params.items[i]->type),
                                      closure->params.items[i].annotation->span);
    *stated = closure->result_annotation ? signature_type(eval, closure->result_annotation) : type_any();
    function_set_type(eval->ctx, function, *stated ? *stated : type_any());
    return is_sound && *stated;
}

static bool check_purity(const GraphBody *graph, const Closure *closure) {
    Context *ctx = graph->builder.ctx;
    const Function *function = graph->function;
    const Value *forced = dict_get_string(&function->attrs, "relax.force_pure");
    bool is_forced = forced && value_is_integer(*forced) && forced->integer;
    if (is_forced && !function->is_pure) {
        error_at(ctx, closure->decorator.span, "`relax.force_pure` needs a function that is declared pure");
        return false;
    }
    if (!graph->first_impure || !function->is_pure || is_forced) return true;
    error_at(ctx, graph->first_impure->span, "`%s` is pure, but this call has an effect", function->name);
    add_help(ctx, "declare it with `@R.function(pure=False)`");
    return false;
}

static bool check_initial_state(Context *ctx, const Function *function) {
    const Value *initial = dict_get_string(&function->attrs, "initial_state");
    if (!initial) return true;
    int states = function_state_count(function);
    bool is_sound = value_is_sequence(*initial) && initial->list->count == states;
    for (int i = 0; is_sound && i < states; i++) {
        Value item = initial->list->items[i];
        const Type *type = function->params.items[function->params.count - states + i]->type;
        is_sound = item.kind == VALUE_NONE ||
                   (item.kind == VALUE_NODE && node_constant(item.node) && type_equal(item.node->type, type));
    }
    if (!is_sound)
        error_at(ctx, function->span,
                 "`\"initial_state\"` needs, for each state of `%s`, None or a constant of its type", function->name);
    return is_sound;
}

static bool check_state(Context *ctx, const Function *function) {
    const Value *count = dict_get_string(&function->attrs, "state");
    const Type *result = function->type->result;
    bool is_sound =
        !count || (count->kind == VALUE_INT && count->integer >= 0 && count->integer <= function->params.count);
    int states = function_state_count(function), fields = result->kind == TYPE_TUPLE ? result->count : 0;
    is_sound &= states <= fields;
    for (int i = 1; is_sound && i <= states; i++)
        is_sound = type_equal(function->params.items[function->params.count - i]->type, result->fields[fields - i]);
    if (!is_sound)
        error_at(ctx, function->span,
                 "`\"state\": n` needs the last n results of `%s` to have the types of its last n parameters",
                 function->name);
    return is_sound && check_initial_state(ctx, function);
}

static bool finish(Eval *eval, const Closure *closure, const Type *stated) {
    Context *ctx = eval->ctx;
    Function *function = eval->graph->function;
    Node *result = eval->frame->result.node;
    Fit fit = type_fit(result->type, stated);
    if (fit == FIT_NEVER) {
        error_at(ctx, eval->frame->return_span, "`%s` returns %s, but is declared to return %s", function->name,
                 type_text(ctx, result->type), type_text(ctx, stated));
        add_label(ctx, closure->result_annotation->span, "declared here");
        return false;
    }
    function_finish(ctx, function, result);
    function->body->last->span = eval->frame->return_span;
    if (fit == FIT_MAYBE) function_set_type(ctx, function, stated);
    return check_purity(eval->graph, closure) && check_state(ctx, function);
}

static bool build_function(Eval *eval, const Closure *closure, Function *function, Arena *scope_arena) {
    Frame *outer_frame = eval->frame,
          frame = {.kind = FRAME_GRAPH, .scope = scope_new(scope_arena, closure->scope), .unit = closure->unit};
    GraphBody graph = {.function = function,
                       .unit = closure->unit,
                       .outer = eval->graph,
                       .builder = builder_at_end(eval->ctx, function->body)};
    if (graph.outer)
        vec_each(name, &graph.outer->dims) vec_push(eval->ctx->arena, &graph.dims, *name);
    else collect_vars_before(eval->ctx, function->body->owner, &graph.dims);
    Builder *outer_builder = eval->builder;
    eval->frame = &frame;
    eval->graph = &graph;
    eval->builder = &graph.builder;

    const Type *stated;
    const Definition *definition = closure->definition->definition;
    graph.source = definition_body(definition);
    frame.has_failed = !declare(eval, closure, &stated) || definition->has_errors;
    graph.has_lost_dims |= definition->has_errors || (graph.outer && graph.outer->has_lost_dims);
    Flow flow = run_suite(eval, definition_body(definition));
    if (flow != FLOW_RETURN && flow != FLOW_FAILED && !frame.has_failed)
        eval_error(eval, closure->span, "`%s` must end with a `return`", closure->name);
    bool is_sound = flow == FLOW_RETURN && !frame.has_failed && finish(eval, closure, stated);

    eval->frame = outer_frame;
    eval->graph = (GraphBody *)graph.outer;
    eval->builder = outer_builder;
    return is_sound;
}

static Function *start_function(Context *ctx, const Closure *closure) {
    Function *function = function_new(ctx, closure->name, closure->span);
    function->is_private = option_is(closure, "private", true);
    function->is_pure = !option_is(closure, "pure", false);
    return function;
}

Function *closure_function(Loader *loader, Closure *closure) {
    Context *ctx = loader->ctx;
    if (closure->function) return closure->has_failed || !closure->function->type ? NULL : closure->function;
    closure->function = start_function(ctx, closure);
    closure->is_building = true;
    Eval eval = eval_new(loader);
    eval.depth += 8;
    eval.steps_left += closure->definition->span.end - closure->definition->span.start;
    eval.arena = arena_create(ctx);
    // References point into both arenas, so for those they are one, which stays.
    Arena *scope_arena = loader->references ? eval.arena : arena_create(ctx);
    closure->has_failed = !build_function(&eval, closure, closure->function, scope_arena);
    closure->is_building = false;
    if (!loader->references) {
        arena_destroy(scope_arena);
        arena_destroy(eval.arena);
    }
    return closure->has_failed ? NULL : closure->function;
}

Node *build_nested_closure(Eval *eval, Closure *closure) {
    if (!eval->builder || !eval->builder->position || eval->operator_hook) {
        eval_error(eval, closure->span, "a nested `@R.function` needs a graph to stand in");
        return NULL;
    }
    Builder builder = eval_builder(eval, closure->span);
    Node *node = build_nested_function(&builder, start_function(eval->ctx, closure));
    bind_name(eval, closure->name, value_node(node), closure->span);
    return build_function(eval, closure, node->function, eval->frame->scope->arena) ? node : NULL;
}
