// `def`, `class` and their decorators.
#include "sema/eval/frame.h"

Closure *closure_new(Eval *eval, Name name, Span span, const Parameters *parameters) {
    Closure *closure = NEW(eval->arena, Closure);
    *closure = (Closure){.object = {.kind = OBJECT_CLOSURE},
                         .name = name,
                         .span = span,
                         .scope = eval->frame->scope,
                         .unit = eval->frame->unit};
    closure->params.items = NEW_ARRAY(eval->arena, ClosureParam, parameters->count);
    closure->params.capacity = parameters->count;
    vec_each(parameter, parameters) {
        ClosureParam param = {.name = parameter->name,
                              .span = parameter->span,
                              .kind = (ClosureParamKind)parameter->kind,
                              .annotation = parameter->annotation};
        param.has_default = parameter->default_value;
        if (param.has_default) param.fallback = eval_expr(eval, parameter->default_value);
        if (failed(param.fallback)) return NULL;
        vec_push(eval->arena, &closure->params, param);
    }
    return closure;
}

static bool read_decorator(Eval *eval, const Definition *definition, bool is_class, Decorator *decorator) {
    vec_each(item, &definition->decorators) {
        Span span = (*item)->span;
        Value value = eval_expr(eval, *item);
        const BoundBuiltin *bare = value_as(value, OBJECT_BUILTIN);
        if (bare && builtin_is_decorator(bare->builtin)) value = eval_call(eval, value, NULL, 0, span);
        if (failed(value)) return false;
        const Decorator *given = value_as(value, OBJECT_DECORATOR);
        if (!given) return !failed(eval_error(eval, span, "%s is not a decorator", describe(value)));
        if (decorator->kind != DECORATOR_NONE)
            return !failed(eval_error(eval, span, "a definition takes one decorator"));
        if (is_class == (given->kind == DECORATOR_FUNCTION || given->kind == DECORATOR_OFFLOAD))
            return !failed(eval_error(eval, span, "this decorator is for a %s", is_class ? "function" : "class"));
        *decorator = *given;
    }
    return true;
}

// `def main[n](...)` puts its dimensions in a scope around the function.
static Scope *scope_with_dims(Eval *eval, const Parameters *type_parameters) {
    if (type_parameters->count == 0) return eval->frame->scope;
    Scope *scope = scope_new(eval->arena, eval->frame->scope);
    vec_each(parameter, type_parameters)
        scope_bind(scope, parameter->name, value_dim(eval->arena, dim_var(eval->ctx, parameter->name)),
                   parameter->span);
    return scope;
}

static bool is_graph_function(Value value) {
    const Closure *closure = value_as(value, OBJECT_CLOSURE);
    return closure && closure->decorator.kind == DECORATOR_FUNCTION;
}

static bool check_first_definition(Eval *eval, const Closure *closure) {
    const Frame *frame = eval->frame;
    const Binding *earlier = scope_find_own(frame->scope, closure->name);
    const Closure *other = earlier ? value_as(earlier->value, OBJECT_CLOSURE) : NULL;
    bool is_own = other && other->unit == closure->unit && other->owner == closure->owner;
    if (!is_own || (frame->kind != FRAME_CLASS && !is_graph_function(earlier->value))) return true;
    error_at(eval->ctx, closure->span, "`%s` is defined twice", closure->name);
    add_label(eval->ctx, earlier->span, "first here");
    return false;
}

// Such a function would be checked only for its names, and be no part of the graph.
static void warn_of_missing_decorator(Context *ctx, const Closure *closure) {
    bool is_typed = closure->params.count > 0;
    vec_each(param, &closure->params)
        is_typed &= param->annotation && str_starts_with(span_text(ctx, param->annotation->span), "R.");
    if (!is_typed || !(closure->owner ? closure->owner->module != NULL : str_equal(closure->name, "main"))) return;
    warning_at(ctx, closure->span, "`%s` has no decorator, so it runs at compile time and only if it is called",
               closure->name);
    add_help(ctx, "`@R.function` makes it a function of the graph");
}

Flow run_def(Eval *eval, const Stmt *stmt) {
    Context *ctx = eval->ctx;
    Frame *frame = eval->frame;
    const Definition *definition = stmt->definition;
    Closure *closure = closure_new(eval, definition->name, definition->span, &definition->parameters);
    if (!closure || !read_decorator(eval, definition, false, &closure->decorator)) return FLOW_FAILED;
    closure->definition = stmt;
    closure->result_annotation = definition->returns;
    closure->scope = scope_with_dims(eval, &definition->type_parameters);
    closure->owner = frame->class;
    DecoratorKind kind = closure->decorator.kind,
                  owner_kind = frame->class ? frame->class->decorator.kind : DECORATOR_NONE;
    if (kind == DECORATOR_OFFLOAD && owner_kind != DECORATOR_TARGET) {
        eval_error(eval, closure->decorator.span, "`@R.offload` belongs in an `@R.target` class");
        return FLOW_FAILED;
    }
    if (frame->kind >= FRAME_CALL && kind == DECORATOR_FUNCTION)
        return build_nested_closure(eval, closure) ? FLOW_NEXT : FLOW_FAILED;
    if (frame->kind < FRAME_CALL && !check_first_definition(eval, closure)) return FLOW_FAILED;

    bind_name(eval, closure->name, value_object(closure), closure->span);
    if (frame->class) vec_push(ctx->arena, &frame->class->methods, closure);
    if (frame->kind >= FRAME_CALL || owner_kind == DECORATOR_REWRITER || owner_kind == DECORATOR_TARGET)
        return FLOW_NEXT;
    if (kind == DECORATOR_NONE) warn_of_missing_decorator(ctx, closure);
    vec_push(ctx->arena, &frame->unit->unbuilt, closure);
    if (kind == DECORATOR_FUNCTION && !frame->class && !frame->unit->module)
        frame->unit->module = NEW(ctx->arena, Module);
    return FLOW_NEXT;
}

void unit_add_class(Context *ctx, Unit *unit, Class *class) {
    if (class->decorator.kind != DECORATOR_REWRITER && class->decorator.kind != DECORATOR_TARGET) return;
    Classes *classes = class->decorator.kind == DECORATOR_REWRITER ? &unit->rewriters : &unit->targets;
    if (map_get(&unit->listed, class)) return;
    map_put(ctx->arena, &unit->listed, class, class);
    vec_push(ctx->arena, classes, class);
}

// Gives `class` the members of `base` that it does not define. The functions among them see its own members first.
static void inherit(Context *ctx, Class *class, const Class *base) {
    Class own = *class;
    class->methods.items = NULL;
    class->methods.count = class->methods.capacity = 0;
    vec_each(method, &base->methods) {
        Binding *member = scope_find_own(class->members, (*method)->name);
        if (member->value.object != &(*method)->object) continue;
        Closure *copy = COPY_ARRAY(ctx->arena, Closure, *method, 1);
        copy->owner = class;
        copy->scope = COPY_ARRAY(ctx->arena, Scope, class->members, 1);
        copy->scope->parent = (*method)->scope;
        member->value = value_object(copy);
        vec_push(ctx->arena, &class->methods, copy);
    }
    vec_each(method, &own.methods) vec_push(ctx->arena, &class->methods, *method);
}

static bool read_base(Eval *eval, const Definition *definition, const Class **base) {
    if (definition->bases.count == 0) return true;
    Span span = definition->bases.items[definition->bases.count - 1]->span;
    Value value = eval_expr(eval, definition->bases.items[0]);
    *base = value_as(value, OBJECT_CLASS);
    if (*base && !(*base)->module && definition->bases.count == 1) return true;
    if (!failed(value)) eval_error(eval, span, "a class can extend one target, rule or plain class");
    return false;
}

static bool start_module(Eval *eval, Class *class) {
    Unit *unit = class->unit;
    if (unit->module && unit->module->name) {
        eval_error(eval, class->span, "a file holds one module, and this one has `%s` already", unit->module->name);
        return false;
    }
    unit->module = class->module = NEW(eval->ctx->arena, Module);
    class->module->name = class->name;
    return true;
}

// `f = R.ExternFunc("f")` in a module is one of its functions.
static void adopt_external_functions(Context *ctx, Class *class) {
    vec_each(member, &class->members->bindings) {
        const Node *node = member->value.kind == VALUE_NODE ? member->value.node : NULL;
        if (!node || node->kind != NODE_LITERAL || node->type->kind != TYPE_CALLABLE) continue;
        Function function = {.name = member->name,
                             .span = member->span,
                             .symbol = node->literal.string,
                             .type = node->type,
                             .module = class->module};
        member->value = (Value){.kind = VALUE_FUNCTION, .function = COPY_ARRAY(ctx->arena, Function, &function, 1)};
        vec_push(ctx->arena, &class->module->functions, member->value.function);
    }
}

Flow run_class(Eval *eval, const Stmt *stmt) {
    Context *ctx = eval->ctx;
    Frame *outer = eval->frame;
    const Definition *definition = stmt->definition;
    if (outer->kind != FRAME_FILE) {
        eval_error(eval, definition->span, "a class belongs at the top level of a file");
        return FLOW_FAILED;
    }
    const Class *base = NULL;
    Class *class = NEW(ctx->arena, Class);
    *class = (Class){.object = {.kind = OBJECT_CLASS},
                     .name = definition->name,
                     .span = definition->span,
                     .doc = suite_docstring(definition_body(definition)),
                     .members = scope_new(ctx->arena, outer->scope),
                     .unit = outer->unit};
    if (!read_decorator(eval, definition, true, &class->decorator) || !read_base(eval, definition, &base) ||
        (class->decorator.kind == DECORATOR_MODULE && !start_module(eval, class)))
        return FLOW_FAILED;
    if (base)
        vec_each(member, &base->members->bindings)
            scope_bind(class->members, member->name, member->value, member->span);
    bind_name(eval, class->name, value_object(class), class->span);

    Frame frame = {.kind = FRAME_CLASS, .scope = class->members, .unit = outer->unit, .class = class};
    eval->frame = &frame;
    Flow flow = run_suite(eval, definition_body(definition));
    eval->frame = outer;
    if (base) inherit(ctx, class, base);
    if (class->module) adopt_external_functions(ctx, class);
    if (flow == FLOW_FAILED || frame.has_failed || definition->has_errors) outer->has_failed = true;
    else unit_add_class(ctx, outer->unit, class);
    return FLOW_NEXT;
}
