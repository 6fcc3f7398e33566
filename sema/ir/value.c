#include "sema/ir/value.h"

#include <inttypes.h>
#include <math.h>

#include "sema/ops/op.h"

Value value_string(Context *ctx, const char *text) {
    return value_name(intern(ctx, text));
}

Value value_dtype(Arena *arena, DType dtype) {
    return (Value){.kind = VALUE_DTYPE, .dtype = COPY_ARRAY(arena, DType, &dtype, 1)};
}

Value value_dim(Arena *arena, Dim dim) {
    return dim_is_static(dim) ? value_int(dim.value)
                              : (Value){.kind = VALUE_DIM, .dim = COPY_ARRAY(arena, Dim, &dim, 1)};
}

Value value_tuple(Arena *arena, const Value *items, int count) {
    List *list = NEW(arena, List);
    *list = (List){.items = items ? COPY_ARRAY(arena, Value, items, count) : NEW_ARRAY(arena, Value, count),
                   .count = count,
                   .capacity = count};
    return (Value){.kind = VALUE_TUPLE, .list = list};
}

Value value_ints(Arena *arena, const int64_t *items, int count) {
    Value tuple = value_tuple(arena, NULL, count);
    for (int i = 0; i < count; i++) tuple.list->items[i] = value_int(items[i]);
    return tuple;
}

Value value_dims(Arena *arena, const Dim *items, int count) {
    Value tuple = value_tuple(arena, NULL, count);
    for (int i = 0; i < count; i++) tuple.list->items[i] = value_dim(arena, items[i]);
    return tuple;
}

Value value_new_list(Arena *arena) {
    return (Value){.kind = VALUE_LIST, .list = COPY_ARRAY(arena, List, &(List){.arena = arena}, 1)};
}

Value value_new_dict(Arena *arena) {
    return (Value){.kind = VALUE_DICT, .dict = COPY_ARRAY(arena, Dict, &(Dict){.arena = arena}, 1)};
}

Value *dict_get(const Dict *dict, Value key) {
    vec_each(entry, dict)
        if (value_equal(entry->key, key)) return &entry->value;
    return NULL;
}

Value *dict_get_string(const Dict *dict, const char *key) {
    vec_each(entry, dict)
        if (entry->key.kind == VALUE_STRING && str_equal(entry->key.string, key)) return &entry->value;
    return NULL;
}

void dict_set(Arena *arena, Dict *dict, Value key, Value value) {
    Value *slot = dict_get(dict, key);
    if (slot) *slot = value;
    else vec_push(arena, dict, (DictEntry){.key = key, .value = value});
}

static bool numbers_equal(Value a, Value b) {
    if (value_is_integer(a) && value_is_integer(b)) return a.integer == b.integer;
    double x = value_to_double(a), y = value_to_double(b);
    return x == y || (isnan(x) && isnan(y));
}

static bool lists_equal(const List *a, const List *b) {
    if (a->count != b->count) return false;
    for (int i = 0; i < a->count; i++)
        if (!value_equal(a->items[i], b->items[i])) return false;
    return true;
}

static bool dicts_equal(const Dict *a, const Dict *b) {
    if (a->count != b->count) return false;
    vec_each(entry, a) {
        const Value *other = dict_get(b, entry->key);
        if (!other || !value_equal(entry->value, *other)) return false;
    }
    return true;
}

static bool index_maps_equal(const IndexMap *a, const IndexMap *b) {
    if (a->indices.count != b->indices.count || a->results.count != b->results.count) return false;
    for (int i = 0; i < a->indices.count; i++)
        if (a->indices.items[i] != b->indices.items[i]) return false;
    for (int i = 0; i < a->results.count; i++)
        if (!dim_equal(a->results.items[i], b->results.items[i])) return false;
    return true;
}

// The text of a string, or the name of a plain element type. Otherwise NULL.
static const char *as_word(Value value) {
    if (value.kind == VALUE_STRING) return value.string;
    return value.kind == VALUE_DTYPE && !value.dtype->quant ? scalar_name(value.dtype->storage) : NULL;
}

bool value_equal(Value a, Value b) {
    if (value_is_number(a) && value_is_number(b)) return numbers_equal(a, b);
    if (value_is_sequence(a) && value_is_sequence(b)) return lists_equal(a.list, b.list);
    if (as_word(a) && as_word(b)) return as_word(a) == as_word(b) || str_equal(as_word(a), as_word(b));
    if (a.kind != b.kind) return false;
    switch (a.kind) {
    case VALUE_NONE:
    case VALUE_ELLIPSIS: return true;
    case VALUE_DICT: return dicts_equal(a.dict, b.dict);
    case VALUE_DTYPE: return dtype_equal(*a.dtype, *b.dtype);
    case VALUE_DIM: return dim_equal(*a.dim, *b.dim);
    case VALUE_TYPE: return type_equal(a.type, b.type);
    case VALUE_INDEX_MAP: return index_maps_equal(a.index_map, b.index_map);
    case VALUE_TENSOR: return tensor_equal(a.tensor, b.tensor);
    default: return a.object == b.object;
    }
}

uint64_t value_hash(Value value) {
    uint64_t hash = 0;
    if (value_is_number(value)) {
        double real = value_to_double(value) + 0.0; // the sum makes -0 into 0
        return isnan(real) ? 0 : hash_bytes(0, &real, sizeof real);
    }
    if (as_word(value)) return hash_bytes(1, as_word(value), strlen(as_word(value)));
    switch (value.kind) {
    case VALUE_TUPLE:
    case VALUE_LIST:
        vec_each(item, value.list) hash = hash_mix(hash + 1, value_hash(*item));
        return hash;
    case VALUE_DICT:
        vec_each(entry, value.dict) hash += hash_mix(value_hash(entry->key), value_hash(entry->value));
        return hash;
    case VALUE_DIM: return dim_hash(*value.dim);
    case VALUE_NODE:
    case VALUE_FUNCTION:
    case VALUE_OP: return hash_mix(0, (uintptr_t)value.object);
    default: return value.kind;
    }
}

bool value_holds(Value value, ValueKind kind) {
    if (value.kind == kind) return true;
    for (int i = 0; value_is_sequence(value) && i < value.list->count; i++)
        if (value_holds(value.list->items[i], kind)) return true;
    for (int i = 0; value.kind == VALUE_DICT && i < value.dict->count; i++)
        if (value_holds(value.dict->items[i].key, kind) || value_holds(value.dict->items[i].value, kind)) return true;
    return false;
}

Value value_map_nodes(Arena *arena, Value value, Value (*map)(void *data, Node *node), void *data) {
    if (value.kind == VALUE_NODE) return map(data, value.node);
    if (!value_is_sequence(value) || !value_holds(value, VALUE_NODE)) return value;
    Value mapped = value_tuple(arena, value.list->items, value.list->count);
    vec_each(item, mapped.list) *item = value_map_nodes(arena, *item, map, data);
    return mapped;
}

static const IndexMap *substitute_index_map(Context *ctx, const IndexMap *map, const DimBindings *bindings) {
    if (!bindings) return map;
    DimBindings free_vars = {0};
    vec_each(binding, bindings)
        if (!names_contain(&map->indices, binding->variable)) vec_push(ctx->arena, &free_vars, *binding);
    IndexMap *copy = NEW(ctx->arena, IndexMap);
    copy->indices = map->indices;
    vec_each(result, &map->results) vec_push(ctx->arena, &copy->results, dim_substitute(ctx, *result, &free_vars));
    return copy;
}

Value value_freeze(Context *ctx, Value value, const DimBindings *bindings) {
    Value frozen = value;
    switch (value.kind) {
    case VALUE_TUPLE:
    case VALUE_LIST:
        frozen = value_tuple(ctx->arena, value.list->items, value.list->count);
        vec_each(item, frozen.list) *item = value_freeze(ctx, *item, bindings);
        return frozen;
    case VALUE_DICT:
        frozen = value_new_dict(ctx->arena);
        vec_each(entry, value.dict)
            vec_push(ctx->arena, frozen.dict,
                     (DictEntry){.key = value_freeze(ctx, entry->key, bindings),
                                 .value = value_freeze(ctx, entry->value, bindings)});
        return frozen;
    case VALUE_DTYPE: return value_dtype(ctx->arena, *value.dtype);
    case VALUE_DIM: return value_dim(ctx->arena, dim_substitute(ctx, *value.dim, bindings));
    case VALUE_TYPE: return value_of_type(type_substitute(ctx, value.type, bindings));
    case VALUE_INDEX_MAP: frozen.index_map = substitute_index_map(ctx, value.index_map, bindings); return frozen;
    default: return value;
    }
}

void value_collect_vars(Arena *arena, Value value, Names *names) {
    if (value.kind == VALUE_DIM) dim_collect_vars(arena, *value.dim, names);
    if (value.kind == VALUE_TYPE) type_collect_vars(arena, value.type, false, names);
    if (value.kind == VALUE_NODE && value.node->kind == NODE_LITERAL)
        value_collect_vars(arena, value.node->literal, names);
    for (int i = 0; value_is_sequence(value) && i < value.list->count; i++)
        value_collect_vars(arena, value.list->items[i], names);
    for (int i = 0; value.kind == VALUE_DICT && i < value.dict->count; i++)
        value_collect_vars(arena, value.dict->items[i].value, names);
    if (value.kind != VALUE_INDEX_MAP) return;
    Names used = {0};
    vec_each(result, &value.index_map->results) dim_collect_vars(arena, *result, &used);
    vec_each(name, &used)
        if (!names_contain(&value.index_map->indices, *name) && !names_contain(names, *name))
            vec_push(arena, names, *name);
}

static void print_sequence(Text *out, Value value) {
    bool is_list = value.kind == VALUE_LIST;
    text_append(out, is_list ? "[" : "(");
    vec_each(item, value.list) {
        if (item > value.list->items) text_append(out, ", ");
        value_print(out, *item);
    }
    text_append(out, is_list ? "]" : value.list->count == 1 ? ",)" : ")");
}

static void print_dict(Text *out, const Dict *dict) {
    text_append(out, "{");
    vec_each(entry, dict) {
        if (entry > dict->items) text_append(out, ", ");
        value_print(out, entry->key);
        text_append(out, ": ");
        value_print(out, entry->value);
    }
    text_append(out, "}");
}

static void print_index_map(Text *out, const IndexMap *map) {
    text_append(out, "T.index_map(lambda");
    for (int i = 0; i < map->indices.count; i++) text_printf(out, "%s%s", i ? ", " : " ", map->indices.items[i]);
    text_append(out, ": ");
    value_print(out, value_dims(out->arena, map->results.items, map->results.count));
    text_append(out, ")");
}

static void print_node(Text *out, const Node *node) {
    if (node->name) text_append(out, node->name);
    else if (node->kind == NODE_LITERAL) value_print(out, node->literal);
    else if (node->kind == NODE_CALL) text_printf(out, "R.%s(...)", node->call.op->name);
    else text_append(out, node->kind == NODE_CONSTANT ? "R.const(...)" : "...");
}

void value_print(Text *out, Value value) {
    switch (value.kind) {
    case VALUE_NONE: text_append(out, "None"); break;
    case VALUE_BOOL: text_append(out, value.integer ? "True" : "False"); break;
    case VALUE_INT: text_printf(out, "%" PRId64, value.integer); break;
    case VALUE_FLOAT: float_print(out, value.real, SCALAR_FLOAT64); break;
    case VALUE_STRING: text_append_quoted(out, value.string); break;
    case VALUE_TUPLE:
    case VALUE_LIST: print_sequence(out, value); break;
    case VALUE_DICT: print_dict(out, value.dict); break;
    case VALUE_DTYPE: dtype_print(out, *value.dtype, false); break;
    case VALUE_DIM: dim_print(out, *value.dim); break;
    case VALUE_TYPE: type_print(out, value.type, TYPE_IN_BODY); break;
    case VALUE_INDEX_MAP: print_index_map(out, value.index_map); break;
    case VALUE_FUNCTION: text_append(out, value.function->name); break;
    case VALUE_NODE: print_node(out, value.node); break;
    case VALUE_OP: text_printf(out, "R.%s", value.op->name); break;
    default: text_append(out, "..."); break;
    }
}

const char *value_text(Context *ctx, Value value) {
    Text text = {.arena = ctx->arena};
    if (value.kind == VALUE_DTYPE) dtype_print(&text, *value.dtype, true);
    else value_print(&text, value);
    return text_string(&text);
}

const char *value_describe(Value value) {
    static const char *const types[] = {
        [TYPE_ANY] = "a value of unknown type",
        [TYPE_TENSOR] = "a tensor",
        [TYPE_TUPLE] = "a tuple",
        [TYPE_SHAPE] = "a shape",
        [TYPE_PRIM] = "a scalar",
        [TYPE_CALLABLE] = "a function",
    };
    static const char *const kinds[] = {
        [VALUE_NONE] = "None",
        [VALUE_BOOL] = "a bool",
        [VALUE_INT] = "an integer",
        [VALUE_FLOAT] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_LIST] = "a list",
        [VALUE_DICT] = "a dict",
        [VALUE_DTYPE] = "an element type",
        [VALUE_DIM] = "a symbolic dimension",
        [VALUE_TYPE] = "a type",
        [VALUE_INDEX_MAP] = "an index map",
        [VALUE_FUNCTION] = "a function",
        [VALUE_TENSOR] = "a tensor",
        [VALUE_CLOSURE] = "a function",
        [VALUE_OP] = "an operator",
        [VALUE_ELLIPSIS] = "`...`",
        [VALUE_OBJECT] = "a compile-time object",
        [VALUE_UNKNOWN] = "a wildcard",
        [VALUE_ERROR] = "an error",
    };
    return value.kind == VALUE_NODE ? types[value.node->type->kind] : kinds[value.kind];
}
