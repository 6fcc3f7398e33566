// Python's own functions, as far as compile-time code needs them.
#include <math.h>
#include <stdlib.h>

#include "sema/eval/frame.h"

static Value items_of(BuiltinCall *call, int index) {
    return eval_items(call->eval, call->args[index], call->spans[index]);
}

static Value copy_as(Eval *eval, ValueKind kind, Value items, Span span) {
    if (is_void(items)) return passed_on(items);
    if (!spend_steps(eval, items.list->count / 4, span)) return ERROR_VALUE;
    Value copy = value_tuple(eval->arena, items.list->items, items.list->count);
    copy.kind = kind;
    copy.list->arena = eval->arena;
    return copy;
}

static Value make_sequence(BuiltinCall *call) {
    return copy_as(call->eval, (ValueKind)call->builtin->variant, items_of(call, 0), call->span);
}

static Value make_dict(BuiltinCall *call) {
    Eval *eval = call->eval;
    Value dict = value_new_dict(eval->arena), source = call->args[0];
    Value pairs = source.kind == VALUE_DICT ? value_new_list(eval->arena) : items_of(call, 0);
    if (is_void(pairs)) return passed_on(pairs);
    if (source.kind == VALUE_DICT)
        vec_each(entry, source.dict) vec_push(eval->arena, dict.dict, *entry);
    vec_each(pair, pairs.list) {
        if (!value_is_sequence(*pair) || pair->list->count != 2) return builtin_expected(call, 0, "a dict or pairs");
        if (!spend_on_value(eval, *pair, call->span) || !spend_steps(eval, dict.dict->count / 8, call->span))
            return ERROR_VALUE;
        dict_set(eval->arena, dict.dict, pair->list->items[0], pair->list->items[1]);
    }
    vec_each(entry, call->args[1].dict) dict_set(eval->arena, dict.dict, entry->key, entry->value);
    return spend_steps(eval, dict.dict->count, call->span) ? dict : ERROR_VALUE;
}

static Value length(BuiltinCall *call) {
    Value value = call->args[0];
    if (call->eval->is_tracing && value.kind != VALUE_STRING &&
        (!spend_on_value(call->eval, value, call->span) || value.kind == VALUE_NODE ||
         value_holds(value, VALUE_UNKNOWN)))
        return UNKNOWN_VALUE;
    if (value.kind == VALUE_NODE && value.node->type->kind == TYPE_TUPLE) return value_int(value.node->type->count);
    if (value.kind == VALUE_NODE && value.node->type->kind == TYPE_TENSOR && value.node->type->rank > 0 &&
        value.node->type->dims)
        return value_dim(call->eval->arena, value.node->type->dims[0]);
    Value items = items_of(call, 0);
    return failed(items) ? items : value_int(items.list->count);
}

static Value range(BuiltinCall *call) {
    bool has_start = call->args[1].kind != VALUE_NONE;
    for (int i = 0; i < 3; i++)
        if (call->args[i].kind == VALUE_DIM)
            return eval_refuse(call->eval, call->spans[i], "a loop runs at compile time, so `%s` must be a number",
                               value_text(call->ctx, call->args[i]));
    int64_t start = has_start ? call->args[0].integer : 0, stop = call->args[has_start].integer,
            step = call->args[2].integer;
    if (step == 0) return builtin_error(call, "cannot step by 0");
    double count = fmax(ceil(((double)stop - (double)start) / (double)step), 0);
    if (!spend_steps(call->eval, (int64_t)fmin(count, INT32_MAX), call->span)) return ERROR_VALUE;
    Value items = value_tuple(call->eval->arena, NULL, (int)count);
    for (int i = 0; i < items.list->count; i++)
        items.list->items[i] = value_int((int64_t)((uint64_t)start + (uint64_t)i * (uint64_t)step));
    return items;
}

static Value enumerate(BuiltinCall *call) {
    Value items = copy_as(call->eval, VALUE_TUPLE, items_of(call, 0), call->span);
    for (int i = 0; !is_void(items) && i < items.list->count; i++) {
        Value pair[] = {number_binary(call->eval, OPERATOR_ADD, call->args[1], value_int(i), call->span),
                        items.list->items[i]};
        if (failed(pair[0])) return ERROR_VALUE;
        items.list->items[i] = value_tuple(call->eval->arena, pair, 2);
    }
    return items;
}

static Value zip(BuiltinCall *call) {
    Eval *eval = call->eval;
    List columns = *call->args[0].list;
    int rows = columns.count ? INT32_MAX : 0;
    vec_each(column, &columns) {
        *column = eval_items(eval, *column, call->span);
        if (is_void(*column)) return passed_on(*column);
        rows = MIN(rows, column->list->count);
    }
    Value zipped = value_tuple(eval->arena, NULL, rows);
    for (int row = 0; row < rows; row++) {
        Value tuple = zipped.list->items[row] = value_tuple(eval->arena, NULL, columns.count);
        for (int i = 0; i < columns.count; i++) tuple.list->items[i] = columns.items[i].list->items[row];
    }
    return zipped;
}

static void reverse(List *list) {
    for (int i = 0, j = list->count - 1; i < j; i++, j--) {
        Value held = list->items[i];
        list->items[i] = list->items[j];
        list->items[j] = held;
    }
}

static Value reversed(BuiltinCall *call) {
    Value items = copy_as(call->eval, VALUE_TUPLE, items_of(call, 0), call->span);
    if (!is_void(items)) reverse(items.list);
    return items;
}

static Value key_of(BuiltinCall *call, Value item) {
    if (call->args[1].kind == VALUE_NONE) return item;
    return eval_call(call->eval, call->args[1], &(Argument){.value = item, .span = call->span}, 1, call->span);
}

static Truth holds(BuiltinCall *call, Operator op, Value a, Value b) {
    Value result = eval_compare(call->eval, op, (Argument){.value = a, .span = call->span},
                                (Argument){.value = b, .span = call->span}, call->span);
    return eval_truth(call->eval, result, call->span);
}

static Value sorted(BuiltinCall *call) {
    Value items = copy_as(call->eval, VALUE_LIST, items_of(call, 0), call->span);
    if (is_void(items)) return items;
    Value *values = items.list->items, *keys = NEW_ARRAY(call->eval->arena, Value, items.list->count);
    for (int i = 0; i < items.list->count; i++) {
        Value item = values[i], key = key_of(call, item);
        if (is_void(key)) return passed_on(key);
        int low = 0, high = i;
        while (low < high) {
            int middle = (low + high) / 2;
            Truth precedes = holds(call, call->args[2].integer ? OPERATOR_GREATER : OPERATOR_LESS, key, keys[middle]);
            if (precedes > TRUTH_TRUE) return precedes == TRUTH_FAILED ? ERROR_VALUE : UNKNOWN_VALUE;
            if (precedes) high = middle;
            else low = middle + 1;
        }
        if (!spend_steps(call->eval, 1 + (i - low) / 16, call->span)) return ERROR_VALUE;
        memmove(&keys[low + 1], &keys[low], (size_t)(i - low) * sizeof *keys);
        memmove(&values[low + 1], &values[low], (size_t)(i - low) * sizeof *values);
        keys[low] = key;
        values[low] = item;
    }
    return items;
}

static Value extreme(BuiltinCall *call) {
    Operator op = (Operator)call->builtin->variant;
    const List *given = call->args[0].list;
    Value items = given->count == 1 ? eval_items(call->eval, given->items[0], call->span) : call->args[0];
    if (is_void(items)) return passed_on(items);
    if (items.list->count == 0)
        return call->args[2].kind != VALUE_NONE ? call->args[2] : builtin_error(call, "needs an item");
    Value best = items.list->items[0], best_key = key_of(call, best);
    for (int i = 1; i < items.list->count && !is_void(best_key); i++) {
        Value item = items.list->items[i], key = key_of(call, item);
        if (call->args[1].kind == VALUE_NONE && value_is_dim(key) && value_is_dim(best_key)) {
            Dim dim = (op == OPERATOR_LESS ? dim_min : dim_max)(call->ctx, value_to_dim(key), value_to_dim(best_key));
            best = best_key = value_dim(call->eval->arena, dim);
            continue;
        }
        Truth is_better = holds(call, op, key, best_key);
        if (is_better > TRUTH_TRUE) return is_better == TRUTH_FAILED ? ERROR_VALUE : UNKNOWN_VALUE;
        if (is_better) best = item, best_key = key;
    }
    return is_void(best_key) ? passed_on(best_key) : best;
}

// In a pattern, a sum or a product of values of the graph matches them in any order and grouping.
static Value fold_in_pattern(BuiltinCall *call, const List *items, bool has_start) {
    VEC(Argument) operands = {0};
    if (has_start) vec_push(call->eval->arena, &operands, (Argument){.value = call->args[1], .span = call->spans[1]});
    vec_each(item, items) vec_push(call->eval->arena, &operands, (Argument){.value = *item, .span = call->spans[0]});
    PatternForm form = call->builtin->variant == OPERATOR_ADD ? PATTERN_SUM : PATTERN_PRODUCT;
    return call->eval->pattern_hook(call->eval, form, operands.items, operands.count, call->span);
}

static Value fold(BuiltinCall *call) {
    Value items = items_of(call, 0);
    if (is_void(items)) return passed_on(items);
    bool has_start = call->spans[1].start != call->span.start;
    int count = items.list->count + has_start;
    if (call->eval->pattern_hook && count > 1 && count <= MAX_REGROUPED_OPERANDS && value_holds(items, VALUE_NODE))
        return fold_in_pattern(call, items.list, has_start);
    // A sum of tensors starts with the first of them, and not with a 0 to add to it.
    bool starts_with_item = items.list->count && items.list->items[0].kind == VALUE_NODE && !has_start;
    Value total = starts_with_item ? items.list->items[0] : call->args[1];
    for (int i = starts_with_item; i < items.list->count; i++)
        total =
            eval_binary(call->eval, (Operator)call->builtin->variant, (Argument){.value = total, .span = call->span},
                        (Argument){.value = items.list->items[i], .span = call->span}, call->span);
    return total;
}

// `variant` is the truth that decides. An item that cannot be proved matters only if no other decides.
static Value quantify(BuiltinCall *call) {
    Value items = items_of(call, 0), result = value_bool(!call->builtin->variant);
    if (is_void(items)) return passed_on(items);
    vec_each(item, items.list) {
        result = join_truths(call->eval, call->builtin->variant, result, *item, call->span);
        if (is_void(result) || (result.kind == VALUE_BOOL && result.integer == call->builtin->variant)) break;
    }
    return result;
}

static Value absolute(BuiltinCall *call) {
    Value value = call->args[0];
    if (value.kind == VALUE_NODE)
        return call_operator(call->eval, "abs", &(Argument){.value = value, .span = call->span}, 1, call->span);
    if (value.kind == VALUE_DIM)
        return value_dim(call->eval->arena,
                         dim_max(call->ctx, *value.dim, dim_sub(call->ctx, dim_const(0), *value.dim)));
    if (!value_is_number(value)) return builtin_expected(call, 0, "a number");
    return eval_unary(call->eval, signbit(value_to_double(value)) ? OPERATOR_NEGATE : OPERATOR_PLUS, value, call->span);
}

static Value to_float(BuiltinCall *call) {
    Value value = call->args[0];
    if (value_is_number(value)) return value_float(value_to_double(value));
    char *end = NULL;
    double real = value.kind == VALUE_STRING ? strtod(value.string, &end) : 0;
    return end && end > value.string && !*end ? value_float(real) : builtin_expected(call, 0, "a number or its text");
}

static Value to_bool(BuiltinCall *call) {
    Truth truth = eval_truth(call->eval, call->args[0], call->span);
    return truth == TRUTH_FAILED ? ERROR_VALUE : truth == TRUTH_UNKNOWN ? UNKNOWN_VALUE : value_bool(truth);
}

static Value to_string(BuiltinCall *call) {
    Text text = {.arena = call->eval->arena};
    append_str(&text, call->args[0]);
    return spend_steps(call->eval, (int64_t)text.length / 8, call->span) ? value_string(call->ctx, text_string(&text))
                                                                         : ERROR_VALUE;
}

static Truth is_instance_of(Value value, Value class) {
    static const struct {
        const char *name;
        ValueKind kind, also;
    } classes[] = {
        {"int", VALUE_INT, VALUE_BOOL},      {"bool", VALUE_BOOL, VALUE_BOOL}, {"float", VALUE_FLOAT, VALUE_FLOAT},
        {"str", VALUE_STRING, VALUE_STRING}, {"dict", VALUE_DICT, VALUE_DICT}, {"tuple", VALUE_TUPLE, VALUE_TUPLE},
        {"list", VALUE_LIST, VALUE_LIST},
    };
    if (class.kind == VALUE_TYPE)
        return value.kind == VALUE_NODE && type_fit(value.node->type, class.type) == FIT_ALWAYS &&
               (!class.type->is_constant || node_constant(value.node));
    const BoundBuiltin *bound = value_as(class, OBJECT_BUILTIN);
    for (size_t i = 0; bound && i < COUNT_OF(classes); i++)
        if (str_equal(classes[i].name, bound->builtin->name))
            return value.kind == classes[i].kind || value.kind == classes[i].also;
    return TRUTH_FAILED;
}

static Value is_instance(BuiltinCall *call) {
    if (call->eval->is_tracing && call->args[0].kind == VALUE_NODE) return UNKNOWN_VALUE;
    List classes = value_is_sequence(call->args[1]) ? *call->args[1].list : (List){.items = &call->args[1], .count = 1};
    vec_each(class, &classes) {
        Truth truth = is_instance_of(call->args[0], *class);
        if (truth != TRUTH_FALSE) return truth == TRUTH_TRUE ? value_bool(true) : builtin_expected(call, 1, "a type");
    }
    return value_bool(false);
}

static Value print(BuiltinCall *call) {
    Text text = {.arena = call->eval->arena};
    vec_each(item, call->args[0].list) {
        if (text.length) text_append(&text, " ");
        append_str(&text, *item);
    }
    note_at(call->ctx, call->span, "%s", text_string(&text));
    return spend_steps(call->eval, 1000, call->span) ? NONE_VALUE : ERROR_VALUE;
}

const Builtin python_builtins[] = {
    {"abs", "x", "The absolute value.", absolute},
    {"all", "items", "Whether every item is true.", quantify, false},
    {"any", "items", "Whether some item is true.", quantify, true},
    {"bool", "x", "Whether a value is true.", to_bool},
    {"dict", "items = (), **more", "A new dict.", make_dict, .only_holds = true},
    {"enumerate", "items, start: int = 0", "Each item with its position.", enumerate},
    {"float", "x", "A float, from a number or from text such as \"inf\".", to_float},
    {"isinstance", "x, types", "Whether a value is an `int`, a `tuple`, an `R.Tensor` and so on.", is_instance},
    {"len", "items", "The number of items.", length, .only_holds = true},
    {"list", "items = ()", "A new list.", make_sequence, VALUE_LIST, true},
    {"math.prod", "items, start = 1", "The product of the items.", fold, OPERATOR_MULTIPLY},
    {"max", "*items, key = None, default = None", "The largest item.", extreme, OPERATOR_GREATER},
    {"min", "*items, key = None, default = None", "The smallest item.", extreme, OPERATOR_LESS},
    {"print", "*values", "Shows values at compile time, as a note.", print},
    {"range", "start: dim, stop: dim = None, step: dim = 1", "Evenly spaced integers.", range},
    {"reversed", "items", "The items, last first.", reversed},
    {"sorted", "items, *, key = None, reverse: bool = False", "A sorted list of the items.", sorted},
    {"str", "x", "A value as text.", to_string},
    {"sum", "items, start = 0", "The sum of the items.", fold, OPERATOR_ADD},
    {"tuple", "items = ()", "A tuple of the items.", make_sequence, VALUE_TUPLE, true},
    {"zip", "*columns", "Tuples of the items at each position.", zip},
    {0},
};
