#include "sema/rewrite/replace.h"

#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"
#include "sema/rewrite/match/twins.h"

static Value *replacement_arguments(Matcher *matcher, Eval *eval, const Rule *rule, DimBindings *dims) {
    const Closure *closure = rule->replacement;
    Value *values = NEW_ARRAY(matcher->scratch, Value, closure->params.count);
    for (int i = 0; i < closure->params.count; i++) {
        const ClosureParam *param = &closure->params.items[i];
        int index = rule_capture_index(rule, matcher->pattern, i);
        if (index >= 0) values[i] = matcher->captures[index];
        else if (param->kind == CLOSURE_KEYWORDS) values[i] = value_new_dict(matcher->scratch);
        else values[i] = param->kind == CLOSURE_REST ? value_tuple(matcher->scratch, NULL, 0) : param->fallback;

        // The replacement may have names of its own for the dimensions.
        if (!param->annotation || index < 0 || !matcher->pattern->terms.items[index]->has_dims) continue;
        Value annotation = eval_annotation(eval, closure, param->annotation);
        if (annotation.kind == VALUE_TYPE && values[i].kind == VALUE_NODE)
            type_bind_dims(matcher->ctx, annotation.type, values[i].node->type, dims);
    }
    vec_each(dim, &matcher->dims)
        if (!dim_lookup(dims, dim->variable)) vec_push(matcher->scratch, dims, *dim);
    return values;
}

// The rules of the quantise phase must still see the stored values behind a dequantised constant.
static Value build_unless_dequantising(Eval *eval, Value callee, const Argument *arguments, int count, Span span) {
    bool is_cast = str_equal(callee.op->name, "astype") && count == 2 && arguments[0].value.kind == VALUE_NODE;
    Value float32 = {VALUE_DTYPE, .dtype = &PLAIN(SCALAR_FLOAT32)};
    eval->builder->fold =
        !(is_cast && arguments[0].value.node->type->dtype.quant && value_equal(arguments[1].value, float32));
    Value result = eval_operator(eval, callee.op, arguments, count, span);
    eval->builder->fold = true;
    return result;
}

typedef struct FoldTracer {
    OperatorHook *build; // or NULL
    Replacement *replacement;
} FoldTracer;

// Records the call behind each constant that is computed, since the rounding in that call is the replacement's too.
static Value build_and_trace(Eval *eval, Value callee, const Argument *arguments, int count, Span span) {
    const FoldTracer *tracer = eval->hook_data;
    Value result = tracer->build ? tracer->build(eval, callee, arguments, count, span)
                                 : eval_operator(eval, callee.op, arguments, count, span);
    Builder *builder = eval->builder;
    if (result.kind != VALUE_NODE || result.node->kind != NODE_CONSTANT || !builder || !builder->fold) return result;
    const Node *before = builder->position->previous;
    builder->fold = false;
    Value call = eval_operator(eval, callee.op, arguments, count, span);
    builder->fold = true;
    // A constant that has uses was there before, and the call has merely picked it.
    if (call.kind == VALUE_NODE && call.node->kind == NODE_CALL && !result.node->uses)
        map_put(eval->arena, &tracer->replacement->folds, result.node, call.node);
    while (builder->position->previous != before) {
        vec_push(eval->arena, &tracer->replacement->folded_calls, builder->position->previous);
        node_remove(builder->position->previous);
    }
    return result;
}

// One node for each root. False, with an error, if the value has another form.
static bool split_result(Matcher *matcher, Builder *builder, Value value, Nodes *results) {
    Context *ctx = matcher->ctx;
    const Rule *rule = matcher->pattern->owner;
    if (value.kind != VALUE_NODE && !value_holds(value, VALUE_NODE) && matcher->anchor->type->kind != TYPE_SHAPE &&
        matcher->anchor->type->kind != TYPE_PRIM) {
        error_at(ctx, rule->replacement->span, "the replacement of `%s` returns %s, not a value of the graph",
                 rule->definition->name, value_describe(value));
        return false;
    }
    Node *node = build_operand(builder, value);
    if (!node) return false;
    if (!matcher->pattern->is_separate) {
        vec_push(matcher->scratch, results, node);
        return true;
    }
    if (node->type->kind != TYPE_TUPLE || node->type->count != matcher->roots.count) {
        error_at(ctx, rule->replacement->span, "the replacement of `%s` must return %d values, and returns %s",
                 rule->definition->name, matcher->roots.count, type_text(ctx, node->type));
        return false;
    }
    for (int i = 0; i < matcher->roots.count; i++) {
        Node *field = build_field(builder, node, i);
        if (!field) return false;
        vec_push(matcher->scratch, results, field);
    }
    return true;
}

static bool is_result(const Replacement *replacement, const Node *node) {
    vec_each(result, &replacement->results)
        if (*result == node) return true;
    return false;
}

// Gathers the nodes after `before`, less aliases and what is not used.
static void gather_made(Matcher *matcher, Node *before, Replacement *replacement) {
    Node *position = matcher->position;
    Node *first = before ? before->next : position->block->first;
    vec_each(result, &replacement->results) *result = node_shortcut(*result);
    for (Node *node = first; node != position; node = node->next) {
        node->dataflow = position->dataflow;
        Node *shortcut = node_shortcut(node);
        if (shortcut != node) node_replace_uses(node, shortcut);
    }
    for (Node *node = position->previous, *previous; node != before; node = previous) {
        previous = node->previous;
        if (!replacement->results.count || (node_is_dead(node) && !is_result(replacement, node))) node_remove(node);
    }
    for (Node *node = before ? before->next : position->block->first; node != position; node = node->next)
        vec_push(matcher->scratch, &replacement->made, node);
}

static bool check_result(Matcher *matcher, Node *root, Node *result, const Origin *origin) {
    Context *ctx = matcher->ctx;
    const Rule *rule = matcher->pattern->owner;
    if (result->type == root->type || type_fit(result->type, root->type) == FIT_ALWAYS) return true;
    // An opaque call may state less than is known of it, as a binding's annotation may say more.
    if (result->origin == origin && result->kind == NODE_CALL && type_fit(root->type, result->type) == FIT_ALWAYS) {
        result->type = root->type;
        return true;
    }
    error_at(ctx, rule->replacement->span, "the rule `%s` changes the type of what it replaces",
             rule->definition->name);
    add_label(ctx, rule->replacement->span, "this gives %s", type_text(ctx, result->type));
    add_label(ctx, root->span, "%s has type %s", node_text(ctx, root), type_text(ctx, root->type));
    note_provenance(ctx, root);
    if (type_fit(result->type, root->type) == FIT_MAYBE)
        add_help(ctx, "if the two are equal for a reason that the shapes do not show, say so with `R.match_cast`");
    return false;
}

static bool check_made(Matcher *matcher, const Replacement *replacement) {
    Context *ctx = matcher->ctx;
    const Rule *rule = matcher->pattern->owner;
    vec_each(node, &replacement->made) {
        if (node_is_pure(*node)) continue;
        error_at(ctx, rule->replacement->span, "the replacement of `%s` makes an impure call, %s",
                 rule->definition->name, node_text(ctx, *node));
        return false;
    }
    return true;
}

// Why a replacement that is sound is not wanted, or NULL.
static const char *objection(const Matcher *matcher, const Replacement *replacement, const Origin *origin) {
    vec_each(node, &replacement->made)
        if ((*node)->kind == NODE_IF && (*node)->dataflow)
            return "the replacement has an `if`, which a dataflow block cannot hold";
    for (int i = 0; i < matcher->roots.count; i++)
        if (!node_restates(replacement->results.items[i], matcher->roots.items[i], origin)) return NULL;
    return "the replacement is the same as what it would replace";
}

static bool build(Matcher *matcher, bool traces_folds, Replacement *replacement) {
    Context *ctx = matcher->ctx;
    const Rule *rule = matcher->pattern->owner;
    Node *before = matcher->position->previous, *anchor = matcher->anchor;
    Origin *origin = NEW(ctx->arena, Origin);
    *origin = (Origin){rule->definition->name, rule->definition->span, anchor->origin};
    Builder builder = builder_before(ctx, matcher->position);
    builder.span = anchor->span;
    builder.origin = origin;
    builder.dataflow = 0;
    builder.fold = true;

    int mark = diagnostics_mark(ctx);
    Eval eval = rule_eval(matcher->loader, matcher->target, matcher->scratch);
    eval.is_terse = !matcher->miss;
    eval.builder = &builder;
    if (rule->phase == PHASE_QUANTISE) eval.operator_hook = build_unless_dequantising;
    *replacement = (Replacement){0};
    FoldTracer tracer = {.build = eval.operator_hook, .replacement = replacement};
    if (traces_folds) {
        eval.operator_hook = build_and_trace;
        eval.hook_data = &tracer;
    }
    DimBindings dims = {0};
    Value *arguments = replacement_arguments(matcher, &eval, rule, &dims);
    Value value = run_side(matcher, &eval, rule->replacement, arguments, &dims);
    bool is_built = value.kind != VALUE_ERROR && !eval.refusal.message && !errors_since(ctx, mark) &&
                    split_result(matcher, &builder, value, &replacement->results);
    if (!is_built) replacement->results.count = 0;
    gather_made(matcher, before, replacement);
    if (!is_built) {
        matcher->has_failed = errors_since(ctx, mark) || !eval.refusal.message;
        if (!matcher->has_failed) return record_refusal(matcher, PROGRESS_REPLACEMENT, &eval.refusal);
        if (!errors_since(ctx, mark))
            error_at(ctx, rule->replacement->span, "this replacement uses a name that has errors");
        add_label(ctx, anchor->span, "the rule `%s` was replacing %s", rule->definition->name, node_text(ctx, anchor));
        return false;
    }

    bool is_sound = check_made(matcher, replacement);
    for (int i = 0; is_sound && i < matcher->roots.count; i++)
        is_sound = check_result(matcher, matcher->roots.items[i], replacement->results.items[i], origin);
    matcher->has_failed = !is_sound;
    const char *reason = is_sound ? objection(matcher, replacement, origin) : "";
    if (reason) {
        replacement_discard(replacement);
        return MISS(matcher, PROGRESS_REPLACEMENT, rule->replacement->span, anchor->span, "%s", reason);
    }
    // A new node takes over the name of the one that it replaces. No other keeps a name from the rule's code, which
    // could be mistaken for one of the model's.
    vec_each(node, &replacement->made) (*node)->name = NULL;
    for (int i = 0; i < matcher->roots.count; i++) {
        Node *result = replacement->results.items[i];
        if (result->origin != origin || node_is_leaf(result)) continue;
        result->name = matcher->roots.items[i]->name;
        result->span = matcher->roots.items[i]->span;
    }
    Nodes matched = {0};
    vec_each(met, &matcher->calls) vec_push(matcher->scratch, &matched, met->node);
    replacement->eliminated = provenance_hand_over(ctx, matcher->scratch, &matched, &replacement->made, origin);
    return true;
}

bool replacement_build(Matcher *matcher, Replacement *replacement) {
    const Rule *rule = matcher->pattern->owner;
    return build(matcher, !rule->definition->unit->is_stdlib, replacement);
}

bool replacement_build_traced(Matcher *matcher, Replacement *replacement) {
    return build(matcher, true, replacement);
}

void replacement_discard(const Replacement *replacement) {
    for (int i = replacement->made.count - 1; i >= 0; i--) node_remove(replacement->made.items[i]);
}
