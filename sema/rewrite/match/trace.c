// Turns a pattern's function into terms, by running it once with the ordinary evaluator.
//
// Each tensor parameter is a placeholder node, and each attribute an unknown value. A hook takes over the calls of
// operators: it records a term for the call, and returns a new placeholder that stands for it. So helpers, loops and
// infix operators all work in a pattern, and the matcher never sees them. Whatever only a match can tell, such as a
// shape, is unknown, and so is all that is computed from it. An argument of that kind becomes a TERM_COMPUTED, and
// asserts are passed over. Both are dealt with when the function runs again after a match, in replay.c.
#include "sema/rewrite/match/validate.h"

// The matcher recurses for each term, and this many stay within a thread's stack.
enum { MAX_PATTERN_TERMS = 2000 };

typedef struct Tracer {
    Context *ctx;
    Pattern *pattern;
    Map terms; // of placeholder nodes
} Tracer;

Eval rule_eval(Loader *loader, Class *target, Arena *arena) {
    Eval eval = eval_new(loader);
    eval.arena = arena;
    eval.in_rule = true;
    eval.target = target;
    return eval;
}

static Term *term_new(Tracer *tracer, TermKind kind, Span span) {
    Term *term = NEW(tracer->ctx->arena, Term);
    *term = (Term){.kind = kind, .id = tracer->pattern->terms.count, .span = span};
    vec_push(tracer->ctx->arena, &tracer->pattern->terms, term);
    return term;
}

static Term *term_around(Tracer *tracer, TermKind kind, Term *first, Term *second, Span span) {
    Term *term = term_new(tracer, kind, span);
    term->repeat = first->repeat;
    vec_push(tracer->ctx->arena, &term->items, first);
    if (second) vec_push(tracer->ctx->arena, &term->items, second);
    return term;
}

static void set_type(Tracer *tracer, Term *term, const Type *type) {
    Names used = {0};
    type_collect_vars(tracer->ctx->arena, type, false, &used);
    type_collect_vars(tracer->ctx->arena, type, true, &tracer->pattern->dims);
    term->type = type;
    term->has_dims = used.count > 0;
}

// The node that stands for a term while the pattern runs.
static Value placeholder(Tracer *tracer, Term *term) {
    Context *ctx = tracer->ctx;
    Node *node = NEW(ctx->arena, Node);
    *node = (Node){.kind = NODE_PARAM, .name = term->name, .span = term->span, .type = term->type};
    if (!node->type) node->type = type_any();
    map_put(ctx->arena, &tracer->terms, node, term);
    return value_node(node);
}

static Value unknown(Term *term) {
    return (Value){.kind = VALUE_UNKNOWN, .wildcard = term};
}

static Term *term_of(Tracer *tracer, Value value, Span span);

static Term *call_term(Tracer *tracer, Value callee, const Argument *arguments, int count, Span span) {
    Arena *arena = tracer->ctx->arena;
    TermArguments traced = {0};
    for (int i = 0; i < count; i++) {
        const Argument *argument = &arguments[i];
        Term *term = term_of(tracer, argument->value, argument->span.end ? argument->span : span);
        Name keyword = argument->keyword ? intern(tracer->ctx, argument->keyword) : NULL;
        if (term->repeat == REPEAT_SECOND && traced.count && vec_last(&traced).term->repeat == REPEAT_ITEM)
            vec_last(&traced).is_spread = true;
        else vec_push(arena, &traced, (TermArgument){.keyword = keyword, .term = term});
    }
    Term *call = term_new(tracer, TERM_CALL, span);
    call->arguments = traced;
    vec_each(argument, &traced)
        if (!argument->is_spread) call->repeat = MAX(call->repeat, argument->term->repeat);
    if (callee.kind == VALUE_OP) {
        vec_push(arena, &call->ops, callee.op);
    } else {
        call->callee = callee.wildcard;
        call->ops = call->callee->ops;
    }
    return call;
}

// The term for a node that a shorthand has expanded into.
static Term *expanded_term(Tracer *tracer, Node *node, Span span) {
    const Call *call = &node->call;
    Argument arguments[MAX_OP_PARAMS];
    for (int i = 0; i < call->signature->count; i++)
        arguments[i] = (Argument){.keyword = call->signature->params[i].name, .value = call->args[i], .span = span};
    Term *term = call_term(tracer, (Value){.kind = VALUE_OP, .op = call->op}, arguments, call->signature->count, span);
    term->is_inner = true;
    map_put(tracer->ctx->arena, &tracer->terms, node, term);
    return term;
}

static Term *list_term(Tracer *tracer, const List *values, Span span) {
    Terms items = {0};
    Repeat repeat = REPEAT_NONE;
    vec_each(value, values) {
        Term *item = term_of(tracer, *value, span);
        if (item->repeat == REPEAT_SECOND && items.count && vec_last(&items)->repeat == REPEAT_ITEM) {
            repeat = REPEAT_NONE;
        } else {
            repeat = MAX(repeat, item->repeat);
            vec_push(tracer->ctx->arena, &items, item);
        }
    }
    Term *list = term_new(tracer, TERM_LIST, span);
    list->items = items;
    list->repeat = repeat;
    return list;
}

static Term *term_of(Tracer *tracer, Value value, Span span) {
    if (value.kind == VALUE_ELLIPSIS) return term_new(tracer, TERM_ANY, span);
    if (value.kind == VALUE_UNKNOWN) return value.wildcard ? value.wildcard : term_new(tracer, TERM_COMPUTED, span);
    if (value.kind == VALUE_NODE) {
        Term *term = map_get(&tracer->terms, value.node);
        if (term) return term;
        if (value.node->kind == NODE_CALL) return expanded_term(tracer, value.node, span);
    }
    bool holds_terms =
        value_holds(value, VALUE_NODE) || value_holds(value, VALUE_UNKNOWN) || value_holds(value, VALUE_ELLIPSIS);
    if (value_is_sequence(value) && holds_terms) return list_term(tracer, value.list, span);
    Term *literal = term_new(tracer, TERM_LITERAL, span);
    bool is_wrapped = value.kind == VALUE_NODE && value.node->kind == NODE_LITERAL;
    literal->value = value_freeze(tracer->ctx, is_wrapped ? value.node->literal : value, NULL);
    Names used = {0};
    value_collect_vars(tracer->ctx->arena, literal->value, &used);
    literal->has_dims = used.count > 0;
    return literal;
}

// What a shorthand such as R.linear stands for in a graph, or NULL if that cannot be told yet.
static Term *expansion_term(Tracer *tracer, const Op *op, const Argument *arguments, int count, Span span) {
    Context *ctx = tracer->ctx;
    Argument *tensors = COPY_ARRAY(ctx->arena, Argument, arguments, count);
    for (int i = 0; i < count; i++) {
        Value *value = &tensors[i].value;
        bool is_passed_on = !op->expands && tensors[i].keyword && str_equal(tensors[i].keyword, "out_dtype");
        if (!is_passed_on && (value_holds(*value, VALUE_UNKNOWN) || value_holds(*value, VALUE_ELLIPSIS))) return NULL;
        Term *term = value->kind == VALUE_NODE ? map_get(&tracer->terms, value->node) : NULL;
        if (!term) continue;
        // A pattern's types may lack what a type rule would read, so it gets tensors of which nothing is known.
        *value = placeholder(tracer, term);
        value->node->type = type_tensor(ctx, PLAIN(SCALAR_UNKNOWN), UNKNOWN_RANK, NULL);
    }
    int mark = diagnostics_mark(ctx);
    Builder builder = builder_at_end(ctx, function_new(ctx, NULL, span)->body);
    Node *node = build_op(&builder, op->name, tensors, count);
    diagnostics_retract(ctx, mark);
    return node && node->kind == NODE_CALL && node->call.op != op ? term_of(tracer, value_node(node), span) : NULL;
}

static bool is_cast(Value callee, const Argument *arguments, int count) {
    return callee.kind == VALUE_OP && str_equal(callee.op->name, "match_cast") && count == 2 &&
           arguments[1].value.kind == VALUE_TYPE;
}

static bool check_size(const Tracer *tracer, Span span) {
    if (tracer->pattern->terms.count <= MAX_PATTERN_TERMS) return true;
    error_at(tracer->ctx, span, "this pattern is too large: it has more than %d parts", MAX_PATTERN_TERMS);
    return false;
}

// Whether each of the operators is sure to give one tensor.
static bool give_tensors(const Ops *ops) {
    static const char *const others[] = {"median",          "meshgrid",   "nn.batch_norm", "nn.dropout",
                                         "nn.lstm",         "null_value", "shape_of",      "split",
                                         "tensor_to_shape", "topk",       "unique"};
    vec_each(op, ops) {
        if (!(*op)->run && !(*op)->expand) return false;
        for (size_t i = 0; i < COUNT_OF(others); i++)
            if (str_equal((*op)->name, others[i])) return false;
    }
    return ops->count > 0;
}

static Value trace_call(Eval *eval, Value callee, const Argument *arguments, int count, Span span) {
    Tracer *tracer = eval->hook_data;
    Context *ctx = tracer->ctx;
    if (callee.kind != VALUE_OP && (!callee.wildcard || ((Term *)callee.wildcard)->kind != TERM_OP)) {
        error_at(ctx, span, "a pattern can call only operators, plain functions and its `R.Op` parameters");
        return ERROR_VALUE;
    }
    if (callee.kind == VALUE_OP && str_equal(callee.op->name, "invoke")) {
        error_at(ctx, span, "a pattern cannot call an @R.function");
        add_help(ctx, "a plain `def` becomes part of the pattern that calls it");
        return ERROR_VALUE;
    }
    if (!check_size(tracer, span)) return ERROR_VALUE;
    if (is_cast(callee, arguments, count)) {
        Term *cast = term_around(tracer, TERM_CAST, term_of(tracer, arguments[0].value, span), NULL, span);
        set_type(tracer, cast, arguments[1].value.type);
        return placeholder(tracer, cast);
    }
    Argument *lowered = COPY_ARRAY(ctx->arena, Argument, arguments, count);
    for (int i = 0; i < count; i++) {
        lowered[i].value = lower_closure(eval, arguments[i].value, arguments[i].span);
        if (lowered[i].value.kind == VALUE_ERROR) return ERROR_VALUE;
    }
    Term *term = call_term(tracer, callee, lowered, count, span);
    if (!traced_call_is_valid(ctx, term)) return ERROR_VALUE;
    bool is_tensor = give_tensors(&term->ops);
    if (callee.kind == VALUE_OP && callee.op->expand) {
        Term *expansion = expansion_term(tracer, callee.op, arguments, count, span);
        if (expansion) term = term_around(tracer, TERM_EITHER, term, expansion, span);
        if (!expansion && !callee.op->expands) {
            error_at(ctx, span, "`R.%s` is a shorthand, whose attributes a pattern cannot capture", callee.op->name);
            add_note(ctx, "%s", callee.op->doc);
            return ERROR_VALUE;
        }
    }
    // This decides whether `result[0]` is a slice or the field of a tuple.
    Value result = placeholder(tracer, term);
    if (is_tensor) result.node->type = type_tensor(ctx, PLAIN(SCALAR_UNKNOWN), UNKNOWN_RANK, NULL);
    return result;
}

static void mark_in_choice(Term *term) {
    if (term->is_in_choice) return;
    term->is_in_choice = true;
    vec_each(item, &term->items) mark_in_choice(*item);
    vec_each(argument, &term->arguments) mark_in_choice(argument->term);
}

static Term *choice_term(Tracer *tracer, Term *first, Term *second, Span span) {
    if (second->kind == TERM_COMPUTED || second->kind == TERM_ATTRS || second->kind == TERM_OP) {
        error_at(tracer->ctx, span, "each side of `or` must be a call, a value of the graph or a fixed number");
        return NULL;
    }
    tracer->pattern->has_choices = true;
    mark_in_choice(first);
    mark_in_choice(second);
    return term_around(tracer, TERM_CHOICE, first, second, span);
}

// A sum or a product is matched as it is written, from left to right, and failing that in any other grouping.
static Term *chain_term(Tracer *tracer, const Op *op, const Terms *operands, Span span) {
    ASSERT(operands->count <= MAX_REGROUPED_OPERANDS);
    Term *written = operands->items[0];
    for (int i = 1; i < operands->count; i++) {
        Argument pair[] = {{.value = unknown(written)}, {.value = unknown(operands->items[i])}};
        written = call_term(tracer, (Value){.kind = VALUE_OP, .op = op}, pair, COUNT_OF(pair), span);
        written->is_inner = true;
    }
    Term *chain = term_new(tracer, TERM_CHAIN, span);
    chain->ops = written->ops;
    chain->items = *operands;
    return term_around(tracer, TERM_EITHER, written, chain, span);
}

static Value trace_form(Eval *eval, PatternForm form, const Argument *arguments, int count, Span span) {
    Tracer *tracer = eval->hook_data;
    Context *ctx = tracer->ctx;
    if (!check_size(tracer, span)) return ERROR_VALUE;
    if (form == PATTERN_NEAR) {
        Term *near = term_of(tracer, arguments[0].value, span);
        near->tolerance = value_to_double(arguments[1].value);
        return placeholder(tracer, near);
    }
    Terms operands = {0};
    for (int i = 0; i < count; i++) {
        Term *operand = term_of(tracer, arguments[i].value, arguments[i].span);
        if (operand->repeat != REPEAT_NONE && form == PATTERN_CHOICE) {
            error_at(ctx, span, "the items of `*%s` cannot stand in a choice", tracer->pattern->spread->name);
            return ERROR_VALUE;
        }
        if (operand->repeat != REPEAT_NONE)
            return eval_fold(eval, form == PATTERN_SUM ? OPERATOR_ADD : OPERATOR_MULTIPLY, arguments, count, span);
        vec_push(ctx->arena, &operands, operand);
    }
    Term *term = form == PATTERN_CHOICE
                     ? choice_term(tracer, operands.items[0], operands.items[1], span)
                     : chain_term(tracer, op_find(ctx, form == PATTERN_SUM ? "add" : "multiply"), &operands, span);
    return term ? placeholder(tracer, term) : ERROR_VALUE;
}

// Makes the term for a parameter. False if its annotation is wrong.
static bool add_parameter(Tracer *tracer, Eval *eval, const ClosureParam *param) {
    Context *ctx = tracer->ctx;
    Term *term = term_new(tracer, param->kind == CLOSURE_KEYWORDS ? TERM_ATTRS : TERM_VALUE, param->span);
    term->name = param->name;
    if (param->kind == CLOSURE_REST) {
        term->repeat = REPEAT_ITEM;
        tracer->pattern->spread = term;
    }
    bool is_starred = param->kind == CLOSURE_REST || param->kind == CLOSURE_KEYWORDS;
    if (!param->annotation && is_starred) return true;
    if (!param->annotation) {
        error_at(ctx, param->span, "`%s` needs an annotation that says what it matches", param->name);
        add_help(ctx, "write `%s: R.Tensor` for any tensor, or `%s: R.Attr` for an attribute", param->name,
                 param->name);
        return false;
    }
    Value annotation = eval_annotation(eval, tracer->pattern->definition, param->annotation);
    if (annotation.kind == VALUE_ERROR) return false;
    const Wildcard *wildcard = value_as(annotation, OBJECT_WILDCARD);
    if (param->kind == CLOSURE_KEYWORDS || (wildcard && is_starred)) {
        error_at(ctx, param->annotation->span, "`*xs` takes only a type, and `**rest` takes no annotation");
        return false;
    }
    if (wildcard) {
        term->kind = wildcard->kind == WILDCARD_ATTR ? TERM_ATTR : wildcard->kind == WILDCARD_OP ? TERM_OP : TERM_ATTRS;
        term->ops = wildcard->ops;
    } else {
        set_type(tracer, term, annotation.type);
    }
    return true;
}

// What the pattern's body gets for a parameter.
static Value parameter_placeholder(Tracer *tracer, Term *term) {
    Context *ctx = tracer->ctx;
    if (term->kind == TERM_ATTRS) {
        Value dict = value_new_dict(ctx->arena);
        dict_set(ctx->arena, dict.dict, value_string(ctx, format(ctx->arena, "**%s", term->name)), unknown(term));
        return dict;
    }
    if (term->kind != TERM_VALUE) return unknown(term);
    if (term->repeat == REPEAT_NONE) return placeholder(tracer, term);
    Term *second = term_new(tracer, TERM_ANY, term->span);
    second->repeat = REPEAT_SECOND;
    second->type = term->type;
    return value_tuple(ctx->arena, (Value[]){placeholder(tracer, term), placeholder(tracer, second)}, 2);
}

Pattern *pattern_trace(Loader *loader, Class *target, Closure *definition, void *owner) {
    Context *ctx = loader->ctx;
    Pattern *pattern = NEW(ctx->arena, Pattern);
    *pattern = (Pattern){.definition = definition, .owner = owner};
    Tracer tracer = {.ctx = ctx, .pattern = pattern};
    Eval eval = rule_eval(loader, target, ctx->arena);

    bool is_sound = true;
    vec_each(param, &definition->params) is_sound &= add_parameter(&tracer, &eval, param);
    if (!is_sound) return NULL;
    Value *values = NEW_ARRAY(ctx->arena, Value, definition->params.count);
    for (int i = 0; i < definition->params.count; i++)
        values[i] = parameter_placeholder(&tracer, pattern->terms.items[i]);
    DimBindings dims = {0};
    vec_each(name, &pattern->dims)
        vec_push(ctx->arena, &dims, (DimBinding){.variable = *name, .value = dim_var(ctx, *name)});

    eval.is_tracing = true;
    eval.operator_hook = trace_call;
    eval.pattern_hook = trace_form;
    eval.hook_data = &tracer;
    int mark = diagnostics_mark(ctx);
    Value result = eval_body(&eval, definition, values, &dims);
    if (eval.refusal.message) error_at(ctx, eval.refusal.span, "%s", eval.refusal.message);
    if (result.kind == VALUE_ERROR || errors_since(ctx, mark)) return NULL;
    pattern->result = term_of(&tracer, result, definition->span);
    pattern->must_replay = eval.has_skipped_guards;
    return pattern_finish(ctx, pattern) ? pattern : NULL;
}
