// The methods of lists, dicts, strings and integers.
#include "sema/eval/frame.h"

static bool may_change_self(BuiltinCall *call) {
    if (call->self.kind == VALUE_TUPLE) return !failed(eval_error(call->eval, call->span, "a tuple cannot be changed"));
    return may_change(call->eval, call->self, call->span);
}

static Value list_append(BuiltinCall *call) {
    if (!may_change_self(call)) return ERROR_VALUE;
    vec_push(call->eval->arena, call->self.list, call->args[0]);
    return NONE_VALUE;
}

static Value list_extend(BuiltinCall *call) {
    Value items = eval_items(call->eval, call->args[0], call->spans[0]);
    if (items.kind == VALUE_UNKNOWN) return list_append(call);
    if (failed(items) || !may_change_self(call) || !spend_steps(call->eval, items.list->count, call->span))
        return ERROR_VALUE;
    for (int i = 0, count = items.list->count; i < count; i++)
        vec_push(call->eval->arena, call->self.list, items.list->items[i]);
    return NONE_VALUE;
}

static Value list_insert(BuiltinCall *call) {
    List *list = call->self.list;
    if (!may_change_self(call)) return ERROR_VALUE;
    int64_t given = call->args[0].integer, at = clamp(given < 0 ? given + list->count : given, 0, list->count);
    vec_push(call->eval->arena, list, NONE_VALUE);
    memmove(&list->items[at + 1], &list->items[at], (size_t)(list->count - 1 - at) * sizeof(Value));
    list->items[at] = call->args[1];
    return NONE_VALUE;
}

static Value list_pop(BuiltinCall *call) {
    List *list = call->self.list;
    int64_t at = call->args[0].integer;
    if (!may_change_self(call)) return ERROR_VALUE;
    if (at < -list->count || at >= list->count) return eval_refuse(call->eval, call->span, "the index is out of range");
    at = floor_mod(at, list->count);
    Value item = list->items[at];
    memmove(&list->items[at], &list->items[at + 1], (size_t)(--list->count - at) * sizeof(Value));
    return item;
}

static Value list_index(BuiltinCall *call) {
    for (int i = 0; i < call->self.list->count; i++)
        if (value_equal(call->self.list->items[i], call->args[0])) return value_int(i);
    return eval_refuse(call->eval, call->span, "%s is not in %s", value_text(call->ctx, call->args[0]),
                       value_text(call->ctx, call->self));
}

static Value list_count(BuiltinCall *call) {
    int count = 0;
    vec_each(item, call->self.list) count += value_equal(*item, call->args[0]);
    return value_int(count);
}

enum { KEYS, VALUES, ITEMS };

static Value dict_view(BuiltinCall *call) {
    Arena *arena = call->eval->arena;
    Value view = value_new_list(arena);
    vec_each(entry, call->self.dict) {
        Value pair[] = {entry->key, entry->value};
        vec_push(arena, view.list,
                 call->builtin->variant == ITEMS ? value_tuple(arena, pair, 2) : pair[call->builtin->variant]);
    }
    return view;
}

static Value dict_lookup(BuiltinCall *call) {
    const Value *found = dict_get(call->self.dict, call->args[0]);
    return found ? *found : call->args[1];
}

static Value dict_pop(BuiltinCall *call) {
    Dict *dict = call->self.dict;
    if (!may_change_self(call)) return ERROR_VALUE;
    Value popped = dict_lookup(call);
    int kept = 0;
    vec_each(entry, dict)
        if (!value_equal(entry->key, call->args[0])) dict->items[kept++] = *entry;
    dict->count = kept;
    return popped;
}

static Value string_test(BuiltinCall *call) {
    return value_bool(
        (call->builtin->variant ? str_ends_with : str_starts_with)(call->self.string, call->args[0].string));
}

static Value string_index(BuiltinCall *call) {
    const char *found = strstr(call->self.string, call->args[0].string);
    if (found) return value_int(found - call->self.string);
    return eval_refuse(call->eval, call->span, "\"%s\" is not in \"%s\"", call->args[0].string, call->self.string);
}

static Value string_join(BuiltinCall *call) {
    Value items = eval_items(call->eval, call->args[0], call->spans[0]);
    if (is_void(items)) return passed_on(items);
    Text text = {.arena = call->eval->arena};
    vec_each(item, items.list) {
        if (item->kind != VALUE_STRING) return builtin_expected(call, 0, "strings");
        if (!spend_steps(call->eval, (int64_t)(strlen(item->string) + strlen(call->self.string)), call->span))
            return ERROR_VALUE;
        text_printf(&text, "%s%s", item > items.list->items ? call->self.string : "", item->string);
    }
    return value_string(call->ctx, text_string(&text));
}

static Value int_bit_length(BuiltinCall *call) {
    int64_t value = call->self.integer;
    return value_int(bit_length(value < 0 ? -(uint64_t)value : (uint64_t)value));
}

const Builtin method_builtins[] = {
    {"list.append", "item", "Adds an item at the end.", list_append, .only_holds = true},
    {"list.extend", "items", "Adds items at the end.", list_extend, .only_holds = true},
    {"list.insert", "index: int, item", "Adds an item before a position.", list_insert},
    {"list.pop", "index: int = -1", "Takes an item out.", list_pop},
    {"list.index", "item", "The first position of an item.", list_index},
    {"list.count", "item", "How often an item occurs.", list_count},
    {"dict.keys", "", "The keys.", dict_view, KEYS},
    {"dict.values", "", "The values.", dict_view, VALUES},
    {"dict.items", "", "The pairs of key and value.", dict_view, ITEMS},
    {"dict.get", "key, default = None", "The value of a key, or a default.", dict_lookup},
    {"dict.pop", "key, default = None", "Takes a key out, and gives its value or a default.", dict_pop},
    {"str.startswith", "prefix: str", "Whether a string starts with another.", string_test, false},
    {"str.endswith", "suffix: str", "Whether a string ends with another.", string_test, true},
    {"str.index", "part: str", "The first position of one string in another.", string_index},
    {"str.join", "items", "Strings with this one between them.", string_join},
    {"int.bit_length", "", "The number of bits that an integer needs, without its sign.", int_bit_length},
    {0},
};
