// Evaluates expressions.
#include "sema/eval/frame.h"

enum { FEW_ARGUMENTS = 8 };

typedef VEC(Argument) Arguments;

static Argument eval_argument(Eval *eval, const Expr *expr) {
    return (Argument){.value = eval_expr(eval, expr), .span = expr->span};
}

// In a string, `T` is a dimension like any other name, but `T.min` is still the function.
static Value eval_owner(Eval *eval, const Expr *owner) {
    bool is_namespace = eval->frame->in_dim_string && owner->kind == EXPR_NAME && str_equal(owner->name, "T");
    return is_namespace ? predefined(eval, owner->name) : eval_expr(eval, owner);
}

// Whether the parts of an expression are evaluated even after one has failed.
static bool seeks_more_errors(const Eval *eval) {
    return eval->frame->kind == FRAME_GRAPH && !eval->in_rule && eval->steps_left >= 0;
}

static Value eval_name(Eval *eval, const Expr *expr) {
    if (eval->frame->in_dim_string) return value_dim(eval->arena, dim_var(eval->ctx, expr->name));
    const Binding *binding = scope_find(eval->frame->scope, expr->name);
    Value value = binding ? binding->value : predefined(eval, expr->name);
    if (!binding && value.kind == VALUE_NONE) {
        report_undefined(eval, eval->frame->scope, expr->name, expr->span);
        // Its other uses are the same mistake.
        if (seeks_more_errors(eval)) scope_bind(eval->frame->scope, expr->name, ERROR_VALUE, expr->span);
        return ERROR_VALUE;
    }
    record_reference(eval, expr->span, binding ? binding->span : NO_SPAN, value);
    return binding ? visible_value(eval, binding, expr->span) : value;
}

Value eval_items(Eval *eval, Value value, Span span) {
    if (is_void(value) || value_is_sequence(value)) return value;
    const Type *type = value.kind == VALUE_NODE ? value.node->type : NULL;
    if (type && eval->is_tracing) return UNKNOWN_VALUE;
    if (type && type->kind == TYPE_SHAPE && type->dims) return value_dims(eval->arena, type->dims, type->rank);
    int count = value.kind == VALUE_DICT           ? value.dict->count
                : value.kind == VALUE_STRING       ? (int)strlen(value.string)
                : type && type->kind == TYPE_TUPLE ? type->count
                                                   : -1;
    if (count < 0) return eval_error(eval, span, "%s has no items to go through", describe(value));
    if (!spend_steps(eval, count, span)) return ERROR_VALUE;
    Value items = value_tuple(eval->arena, NULL, count);
    for (int i = 0; i < count; i++) {
        Value *item = &items.list->items[i];
        if (value.kind == VALUE_DICT) *item = value.dict->items[i].key;
        else
            *item =
                eval_subscript(eval, (Argument){.value = value, .span = span}, (Argument){.value = value_int(i)}, span);
        if (failed(*item)) return ERROR_VALUE;
    }
    return items;
}

// A starred value that is unknown stays one unknown item.
static Value eval_starred(Eval *eval, const Expr *expr) {
    Value items = eval_items(eval, eval_expr(eval, expr->value), expr->span);
    if (items.kind == VALUE_UNKNOWN) return value_tuple(eval->arena, &items, 1);
    return failed(items) || spend_steps(eval, items.list->count, expr->span) ? items : ERROR_VALUE;
}

static Value eval_sequence(Eval *eval, const Expr *expr) {
    Value sequence = value_new_list(eval->arena);
    List *list = sequence.list;
    list->items = NEW_ARRAY(eval->arena, Value, expr->count);
    list->capacity = expr->count;
    bool has_failed = false;
    vec_each(item, expr) {
        bool is_starred = (*item)->kind == EXPR_STARRED;
        Value value = is_starred ? eval_starred(eval, *item) : eval_expr(eval, *item);
        has_failed |= failed(value);
        if (has_failed && !seeks_more_errors(eval)) break;
        if (!is_starred || has_failed) vec_push(eval->arena, list, value);
        else
            vec_each(inner, value.list) vec_push(eval->arena, list, *inner);
    }
    if (expr->kind != EXPR_LIST) sequence.kind = VALUE_TUPLE;
    return has_failed ? ERROR_VALUE : sequence;
}

// A dict behind `**` that is unknown stays one unknown entry, under a key that no parameter has.
static Value eval_double_starred(Eval *eval, const Expr *expr) {
    Value value = eval_expr(eval, expr->value);
    if (value.kind == VALUE_UNKNOWN) {
        Value dict = value_new_dict(eval->arena);
        dict_set(eval->arena, dict.dict, value_string(eval->ctx, "**"), value);
        return dict;
    }
    if (failed(value) || value.kind == VALUE_DICT) return value;
    return eval_error(eval, expr->span, "`**` needs a dict, not %s", describe(value));
}

static bool add_entry(Eval *eval, Dict *dict, const Expr *pair) {
    Value key = eval_expr(eval, pair->left);
    if (failed(key) || !spend_on_value(eval, key, pair->span) || !spend_steps(eval, dict->count / 8, pair->span))
        return false;
    Value value = eval_expr(eval, pair->right);
    dict_set(eval->arena, dict, value_is_sequence(key) ? value_freeze(eval->ctx, key, NULL) : key, value);
    return !failed(value);
}

static Value eval_dict(Eval *eval, const Expr *expr) {
    Value dict = value_new_dict(eval->arena);
    vec_each(item, expr) {
        if ((*item)->kind == EXPR_PAIR) {
            if (!add_entry(eval, dict.dict, *item)) return ERROR_VALUE;
            continue;
        }
        Value other = eval_double_starred(eval, *item);
        if (failed(other) || !spend_steps(eval, (int64_t)other.dict->count * other.dict->count / 8, expr->span))
            return ERROR_VALUE;
        vec_each(entry, other.dict) dict_set(eval->arena, dict.dict, entry->key, entry->value);
    }
    return dict;
}

// Runs the clauses of a comprehension from `index` on. Returns `result`, or what it becomes on a failure.
static Value comprehend(Eval *eval, const Expr *expr, int index, Value result) {
    if (index == expr->count && result.kind == VALUE_DICT)
        return add_entry(eval, result.dict, expr->value) ? result : ERROR_VALUE;
    if (index == expr->count) {
        Value item = eval_expr(eval, expr->value);
        vec_push(eval->arena, result.list, item);
        return failed(item) ? item : result;
    }
    const Expr *clause = expr->items[index];
    if (clause->kind == EXPR_IF) {
        Truth truth = eval_truth(eval, eval_expr(eval, clause->value), clause->value->span);
        if (truth > TRUTH_TRUE) return truth == TRUTH_FAILED ? ERROR_VALUE : UNKNOWN_VALUE;
        return truth ? comprehend(eval, expr, index + 1, result) : result;
    }
    Value items = eval_items(eval, eval_expr(eval, clause->right), clause->right->span);
    if (is_void(items)) return passed_on(items);
    for (int i = 0; i < items.list->count && !is_void(result); i++)
        result = spend_steps(eval, 1, clause->span) && assign(eval, clause->left, items.list->items[i])
                     ? comprehend(eval, expr, index + 1, result)
                     : ERROR_VALUE;
    return result;
}

static Value eval_comprehension(Eval *eval, const Expr *expr) {
    Frame *outer = eval->frame, frame = *outer;
    frame.kind = FRAME_CALL;
    frame.scope = scope_new(eval->arena, outer->scope);
    eval->frame = &frame;
    eval->depth += expr->count;
    Value empty = expr->kind == EXPR_DICT_COMP ? value_new_dict(eval->arena) : value_new_list(eval->arena);
    Value result = comprehend(eval, expr, 0, empty);
    eval->depth -= expr->count;
    eval->frame = outer;
    return result;
}

static bool add_keywords(Eval *eval, const Expr *expr, Arguments *arguments) {
    Value dict = eval_double_starred(eval, expr);
    if (failed(dict) || !spend_steps(eval, dict.dict->count, expr->span)) return false;
    vec_each(entry, dict.dict) {
        if (entry->key.kind != VALUE_STRING)
            return !failed(eval_error(eval, expr->span, "a keyword must be a string, not %s", describe(entry->key)));
        vec_push(eval->arena, arguments,
                 (Argument){.keyword = entry->key.string, .value = entry->value, .span = expr->span});
    }
    return true;
}

static bool add_arguments(Eval *eval, const Expr *expr, Arguments *arguments) {
    if (expr->kind == EXPR_DOUBLE_STARRED) return add_keywords(eval, expr, arguments);
    if (expr->kind == EXPR_STARRED) {
        Value items = eval_starred(eval, expr);
        if (failed(items)) return false;
        if (arguments->count && vec_last(arguments).keyword)
            return !failed(eval_error(eval, expr->span, "`*` must come before the keyword arguments"));
        vec_each(item, items.list) vec_push(eval->arena, arguments, (Argument){.value = *item, .span = expr->span});
        return true;
    }
    bool is_keyword = expr->kind == EXPR_KEYWORD;
    Argument argument = eval_argument(eval, is_keyword ? expr->value : expr);
    if (is_keyword)
        argument = (Argument){.keyword = expr->name,
                              .value = argument.value,
                              .span = argument.span,
                              .keyword_span = expr_name_span(expr)};
    vec_push(eval->arena, arguments, argument);
    return !failed(argument.value);
}

static Value eval_call_expr(Eval *eval, const Expr *expr) {
    Value callee = eval_expr(eval, expr->value);
    if (failed(callee)) return callee;
    Argument few[FEW_ARGUMENTS];
    Arguments arguments = {.items = few, .count = 0, .capacity = FEW_ARGUMENTS};
    bool is_sound = true;
    vec_each(item, expr)
        if (is_sound || seeks_more_errors(eval)) is_sound &= add_arguments(eval, *item, &arguments);
    return is_sound ? eval_call(eval, callee, arguments.items, arguments.count, expr->span) : ERROR_VALUE;
}

// In a pattern, `a or b` on values of the graph matches either.
static Value eval_choice(Eval *eval, const Expr *expr, Value left) {
    Argument alternatives[] = {{.value = left, .span = expr->left->span}, eval_argument(eval, expr->right)};
    if (failed(alternatives[1].value)) return ERROR_VALUE;
    return eval->pattern_hook(eval, PATTERN_CHOICE, alternatives, COUNT_OF(alternatives), expr->span);
}

static Value eval_logical(Eval *eval, const Expr *expr) {
    Value left = eval_expr(eval, expr->left);
    bool decides = expr->op == OPERATOR_OR;
    bool is_absent = left.kind == VALUE_UNKNOWN && eval->pattern_hook && !eval->is_tracing;
    if (decides && eval->pattern_hook && (left.kind == VALUE_NODE || is_absent)) return eval_choice(eval, expr, left);
    // The rest of a guard must hold even where its first part speaks of an alternative that did not match.
    if (is_absent) return eval_expr(eval, expr->right);
    // Where the left side cannot be proved, the right one may still decide.
    if (left.kind == VALUE_DIM && dim_is_comparison(*left.dim))
        return join_truths(eval, decides, left, eval_expr(eval, expr->right), expr->right->span);
    Truth truth = eval_truth(eval, left, expr->left->span);
    if (truth > TRUTH_TRUE) return truth == TRUTH_FAILED ? ERROR_VALUE : UNKNOWN_VALUE;
    return (truth == TRUTH_TRUE) == decides ? left : eval_expr(eval, expr->right);
}

static Value eval_comparisons(Eval *eval, const Expr *expr) {
    Argument left = eval_argument(eval, expr->value);
    Value all = failed(left.value) ? ERROR_VALUE : value_bool(true);
    for (int i = 0; i < expr->count && (all.kind == VALUE_DIM || (all.kind == VALUE_BOOL && all.integer)); i++) {
        Argument right = eval_argument(eval, expr->items[i]->value);
        Value result = eval_compare(eval, expr->items[i]->op, left, right, expr->span);
        all = expr->count == 1 ? result : join_truths(eval, false, all, result, expr->span);
        left = right;
    }
    return all;
}

static Value eval_conditional(Eval *eval, const Expr *expr) {
    Truth truth = eval_truth(eval, eval_expr(eval, expr->items[1]), expr->items[1]->span);
    if (truth > TRUTH_TRUE) return truth == TRUTH_FAILED ? ERROR_VALUE : UNKNOWN_VALUE;
    return eval_expr(eval, expr->items[truth ? 0 : 2]);
}

static Value eval_format(Eval *eval, const Expr *expr) {
    Text text = {.arena = eval->arena};
    vec_each(item, expr) {
        Value piece = eval_expr(eval, *item);
        if (is_void(piece)) return passed_on(piece);
        if (!spend_on_value(eval, piece, expr->span)) return ERROR_VALUE;
        append_str(&text, piece);
    }
    return spend_steps(eval, (int64_t)text.length / 8, expr->span) ? value_string(eval->ctx, text_string(&text))
                                                                   : ERROR_VALUE;
}

static Value eval_slice(Eval *eval, const Expr *expr) {
    Value parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = expr->items[i] ? eval_expr(eval, expr->items[i]) : NONE_VALUE;
        if (failed(parts[i])) return ERROR_VALUE;
    }
    return value_object(COPY_ARRAY(
        eval->arena, Slice,
        (&(Slice){.object = {.kind = OBJECT_SLICE}, .start = parts[0], .stop = parts[1], .step = parts[2]}), 1));
}

static Value eval_lambda(Eval *eval, const Expr *expr) {
    Closure *closure = closure_new(eval, intern(eval->ctx, "lambda"), expr->span, expr->parameters);
    if (closure) closure->lambda_body = expr->value;
    return value_object(closure);
}

static Value eval_pair(Eval *eval, const Expr *expr) {
    Argument left = eval_argument(eval, expr->left);
    if (failed(left.value) && !seeks_more_errors(eval)) return ERROR_VALUE;
    Argument right = eval_argument(eval, expr->right);
    if (expr->kind == EXPR_SUBSCRIPT) return eval_subscript(eval, left, right, expr->span);
    return eval_binary(eval, expr->op, left, right, expr->span);
}

static Value eval_compound(Eval *eval, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_FSTRING: return eval_format(eval, expr);
    case EXPR_ATTRIBUTE:
        return eval_attribute(eval, eval_owner(eval, expr->value), expr->name, expr_name_span(expr), expr->span);
    case EXPR_CALL: return eval_call_expr(eval, expr);
    case EXPR_SUBSCRIPT:
    case EXPR_BINARY: return eval_pair(eval, expr);
    case EXPR_UNARY: return eval_unary(eval, expr->op, eval_expr(eval, expr->value), expr->span);
    case EXPR_LOGICAL: return eval_logical(eval, expr);
    case EXPR_COMPARE: return eval_comparisons(eval, expr);
    case EXPR_CONDITIONAL: return eval_conditional(eval, expr);
    case EXPR_LAMBDA: return eval_lambda(eval, expr);
    case EXPR_TUPLE:
    case EXPR_LIST:
    case EXPR_SET: return eval_sequence(eval, expr);
    case EXPR_DICT: return eval_dict(eval, expr);
    case EXPR_LIST_COMP:
    case EXPR_GENERATOR:
    case EXPR_DICT_COMP: return eval_comprehension(eval, expr);
    case EXPR_SLICE: return eval_slice(eval, expr);
    default: return eval_error(eval, expr->span, "%s cannot stand here", expr_kind_name(expr->kind));
    }
}

Value eval_expr(Eval *eval, const Expr *expr) {
    if (!spend_steps(eval, 1, expr->span)) return ERROR_VALUE;
    switch (expr->kind) {
    case EXPR_NONE: return NONE_VALUE;
    case EXPR_ELLIPSIS: return (Value){.kind = VALUE_ELLIPSIS};
    case EXPR_BOOL: return value_bool(expr->integer);
    case EXPR_INT: return value_int(expr->integer);
    case EXPR_FLOAT: return value_float(expr->real);
    case EXPR_STRING: return value_name(expr->string);
    case EXPR_NAME: return eval_name(eval, expr);
    default: break;
    }
    if (eval->depth >= MAX_EVAL_DEPTH) return eval_error(eval, expr->span, "compile-time calls are nested too deeply");
    eval->depth++;
    Value value = eval_compound(eval, expr);
    eval->depth--;
    return value;
}
