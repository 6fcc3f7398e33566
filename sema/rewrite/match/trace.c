// Runs a pattern's function on placeholders, and records the calls that it makes as terms.
#include "sema/rewrite/match/pattern.h"

// How high a pattern may be, so that the matcher can recurse.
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
        if (term->repeat == REPEAT_ECHO && traced.count && vec_last(&traced).term->repeat == REPEAT_ITEM)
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
        if (item->repeat == REPEAT_ECHO && items.count && vec_last(&items)->repeat == REPEAT_ITEM) {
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

// Checks the arguments that are attributes as any call's are checked.
static bool check_literals(Context *ctx, Term *term, const Op *op) {
    const Form *form = term_form(ctx, term, op);
    Argument arguments[MAX_OP_PARAMS];
    int count = 0;
    bool has_literals = false;
    for (int i = 0; i < form->signature->count; i++) {
        const OpParam *param = &form->signature->params[i];
        if (param->is_rest || param->kind == PARAM_KEYWORDS) return true;
        const Term *given = form->args[i];
        bool is_checked = given && given->kind == TERM_LITERAL && !given->has_dims && !param_is_operand(param);
        has_literals |= is_checked;
        arguments[count++] = (Argument){.keyword = param->name,
                                        .value = is_checked ? given->value : unknown(NULL),
                                        .span = (given ? given : term)->span};
    }
    Value args[MAX_OP_PARAMS];
    Span spans[MAX_OP_PARAMS];
    return !has_literals || call_bind(ctx, op, arguments, count, term->span, &(Call){.args = args}, spans);
}

// Of a set of operators, it is enough that one takes the arguments.
static bool check_call(Context *ctx, Term *term) {
    vec_each(op, &term->ops)
        if (!term_form(ctx, term, *op)->misfit) return check_literals(ctx, term, *op);
    if (!term->ops.count) return true;
    const Op *first = term->ops.items[0];
    error_at(ctx, term->span, "`R.%s` %s", first->name, term_form(ctx, term, first)->misfit);
    return false;
}

static bool is_cast(Value callee, const Argument *arguments, int count) {
    return callee.kind == VALUE_OP && str_equal(callee.op->name, "match_cast") && count == 2 &&
           arguments[1].value.kind == VALUE_TYPE;
}

// Whether the term is a call that no integer can come out of, as `R.sigmoid(x)` is.
static bool is_float_function(Context *ctx, Term *term) {
    term = term_call(term);
    if (term->kind != TERM_CALL || term->ops.count != 1 || !(term->ops.items[0]->traits & OP_POINTWISE)) return false;
    if (term->arguments.count != 1) return false;
    Node integers = {.kind = NODE_PARAM, .type = type_tensor(ctx, PLAIN(SCALAR_INT32), UNKNOWN_RANK, NULL)};
    Builder builder = builder_at_end(ctx, function_new(ctx, NULL, term->span)->body);
    int mark = diagnostics_mark(ctx);
    BUILD(&builder, term->ops.items[0]->name, OPERAND(&integers));
    return diagnostics_retract(ctx, mark);
}

// People write `a | b` for a choice, and it would be a pattern that never matches.
static bool check_bitwise_or(Context *ctx, const Term *call) {
    if (call->ops.count != 1 || !str_equal(call->ops.items[0]->name, "bitwise_or")) return true;
    vec_each(argument, &call->arguments) {
        if (!is_float_function(ctx, argument->term)) continue;
        error_at(ctx, call->span, "`|` is `R.bitwise_or`, which does not take floats");
        add_help(ctx, "for a choice between two patterns, write `a or b`");
        return false;
    }
    return true;
}

static bool check_size(const Tracer *tracer, Span span) {
    if (tracer->pattern->terms.count <= MAX_PATTERN_TERMS) return true;
    error_at(tracer->ctx, span, "this pattern is too large: it has more than %d parts", MAX_PATTERN_TERMS);
    return false;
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
    if (!check_call(ctx, term) || !check_bitwise_or(ctx, term)) return ERROR_VALUE;
    if (callee.kind == VALUE_OP && callee.op->expand) {
        Term *expansion = expansion_term(tracer, callee.op, arguments, count, span);
        if (expansion) term = term_around(tracer, TERM_EITHER, term, expansion, span);
        if (!expansion && !callee.op->expands) {
            error_at(ctx, span, "`R.%s` is a shorthand, whose attributes a pattern cannot capture", callee.op->name);
            add_note(ctx, "%s", callee.op->doc);
            return ERROR_VALUE;
        }
    }
    return placeholder(tracer, term);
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
static Value stand_in(Tracer *tracer, Term *term) {
    Context *ctx = tracer->ctx;
    if (term->kind == TERM_ATTRS) {
        Value dict = value_new_dict(ctx->arena);
        dict_set(ctx->arena, dict.dict, value_string(ctx, format(ctx->arena, "**%s", term->name)), unknown(term));
        return dict;
    }
    if (term->kind != TERM_VALUE) return unknown(term);
    if (term->repeat == REPEAT_NONE) return placeholder(tracer, term);
    Term *echo = term_new(tracer, TERM_ANY, term->span);
    echo->repeat = REPEAT_ECHO;
    echo->type = term->type;
    return value_tuple(ctx->arena, (Value[]){placeholder(tracer, term), placeholder(tracer, echo)}, 2);
}

// Gives each term within `term` its depth of calls, from 1. The others keep 0.
static int measure(Pattern *pattern, Term *term, int *depths) {
    if (depths[term->id]) return depths[term->id];
    int depth = 1;
    vec_each(item, &term->items) {
        int inner = measure(pattern, *item, depths);
        depth = MAX(depth, inner);
    }
    vec_each(argument, &term->arguments) {
        int inner = measure(pattern, argument->term, depths);
        depth = MAX(depth, inner);
    }
    if (term->callee) measure(pattern, term->callee, depths);
    pattern->must_replay |= term->kind == TERM_COMPUTED;
    if (term->kind == TERM_CHAIN) depth += term->items.count - 1;
    return depths[term->id] = depth + (term->kind == TERM_CALL || term->kind == TERM_LIST);
}

// The calls that stand for a list of operands, as in `R.concat(R.split(x, 2))`. The graph has their fields in between.
static int count_whole_tuples(Context *ctx, const Pattern *pattern) {
    int count = 0;
    vec_each(term, &pattern->terms) {
        if ((*term)->kind != TERM_CALL || !(*term)->ops.count) continue;
        const Form *form = term_form(ctx, *term, (*term)->ops.items[0]);
        for (int i = 0; i < form->signature->count; i++)
            count +=
                param_takes_several(&form->signature->params[i]) && form->args[i] && form->args[i]->kind == TERM_CALL;
    }
    return count;
}

// Whether the term is a call in each of its alternatives.
static bool is_computation(Term *term) {
    term = term_uncast(term);
    if (term->kind != TERM_CHOICE) return term->kind == TERM_CALL || term->kind == TERM_EITHER;
    return is_computation(term->items.items[0]) && is_computation(term->items.items[1]);
}

static bool check_result(Context *ctx, Pattern *pattern) {
    const Closure *definition = pattern->definition;
    const Term *result = term_uncast(pattern->result);
    if (result->kind != TERM_LIST && !is_computation(pattern->result)) {
        error_at(ctx, definition->span, "a pattern must return a call of an operator, or a tuple of those");
        if (result->kind == TERM_COMPUTED)
            add_help(ctx,
                     "it cannot choose its calls by what it matches: write `a or b`, or a `pattern_NAME` for each");
        return false;
    }
    if (result->repeat != REPEAT_NONE) {
        error_at(ctx, result->span, "`%s` can be matched only as a whole", pattern->spread->name);
        add_help(ctx, "pass it as a list or with a star, or loop over it in a list comprehension");
        return false;
    }
    int mark = diagnostics_mark(ctx);
    int *depths = NEW_ARRAY(ctx->arena, int, pattern->terms.count);
    pattern->depth = measure(pattern, pattern->result, depths) - 1 + count_whole_tuples(ctx, pattern);
    for (int i = 0; i < definition->params.count; i++) {
        const Term *param = pattern->terms.items[i];
        if (depths[i]) continue;
        error_at(ctx, param->span, "nothing gives `%s` a value", param->name);
        add_note(ctx, "a parameter must stand on its own as an argument of a call that the pattern's result uses");
        if (pattern->must_replay && param->kind == TERM_VALUE)
            add_help(ctx, "a pattern cannot loop over a value of the graph: unpack it, as in `a, b = R.split(x, 2)`");
    }
    return !errors_since(ctx, mark);
}

// A dimension gets its value where it stands alone.
static bool check_dims(Context *ctx, const Pattern *pattern) {
    vec_each(term, &pattern->terms) {
        Names used = {0};
        if ((*term)->type) type_collect_vars(ctx->arena, (*term)->type, false, &used);
        vec_each(name, &used) {
            if (names_contain(&pattern->dims, *name)) continue;
            error_at(ctx, (*term)->span, "nothing gives the dimension `%s` a value", *name);
            add_help(ctx, "it must stand alone in some shape; a guard can say the rest, as in `assert m %% 2 == 0`");
            return false;
        }
    }
    return true;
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
    for (int i = 0; i < definition->params.count; i++) values[i] = stand_in(&tracer, pattern->terms.items[i]);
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
    return check_result(ctx, pattern) && check_dims(ctx, pattern) ? pattern : NULL;
}
