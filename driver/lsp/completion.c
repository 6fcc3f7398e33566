// Completion and signature help.
#include "driver/lsp/offers.h"
#include "parser/token.h"
#include "sema/eval/frame.h"

json_t *offer(Offers *offers, const char *text, ItemKind kind, const char *detail) {
    Request *request = offers->request;
    Name label = intern(request->ctx, text);
    if (map_get(&offers->labels, label)) return NULL;
    map_put(request->scratch, &offers->labels, label, label);
    json_t *item = json_pack("{ss si so so*}", "label", label, "kind", kind, "sortText",
                             json_sprintf("%d%s", offers->rank, label), "detail", detail ? json_text(detail) : NULL);
    json_array_append_new(offers->items, item);
    return item;
}

static void offer_meaning(Offers *offers, Name name, Meaning meaning) {
    Arena *scratch = offers->request->scratch;
    Callable callable = callable_of(offers->request, meaning);
    Text type = {.arena = scratch};
    if (meaning.value.kind == VALUE_NODE) type_print(&type, meaning.value.node->type, TYPE_IN_MESSAGE);
    bool is_class = meaning.value.kind == VALUE_TYPE || (meaning.symbol && meaning.symbol->definition);
    bool is_module = value_as(meaning.value, OBJECT_NAMESPACE) || value_as(meaning.value, OBJECT_UNIT);
    ItemKind kind = callable.name ? ITEM_FUNCTION : is_class ? ITEM_CLASS : is_module ? ITEM_MODULE : ITEM_VARIABLE;
    json_t *item = offer(offers, name, kind, callable.name ? callable_label(scratch, &callable) : type.data);
    if (item && callable.doc) json_object_set_new(item, "documentation", json_text(callable.doc));
}

static void offer_member(Offers *offers, Namespace *space, const char *rest) {
    Request *request = offers->request;
    Eval eval = eval_new(&request->document->session.loader);
    Name name = intern_range(request->ctx, rest, strcspn(rest, "."));
    Value value = namespace_find(&eval, space, name, NO_SPAN);
    if (value.kind != VALUE_NONE) offer_meaning(offers, name, (Meaning){value});
}

static void offer_namespace(Offers *offers, Namespace *space) {
    static const char *const unlisted[] = {"R", "T", "I", "Tensor", "Constant", "Tuple", "Shape", "Callable", "Any"};
    Request *request = offers->request;
    const char *prefix = *space->path ? format(request->scratch, "%s.", space->path) : "";
    vec_each(op, op_all(request->ctx))
        if (str_starts_with(prefix, "R.") && str_starts_with((*op)->name, prefix + 2))
            offer_member(offers, space, (*op)->name + strlen(prefix + 2));
    vec_each(builtin, builtin_all(request->ctx))
        if (str_starts_with((*builtin)->name, prefix)) offer_member(offers, space, (*builtin)->name + strlen(prefix));
    for (size_t i = 0; i < COUNT_OF(unlisted); i++) offer_member(offers, space, unlisted[i]);
    for (Scalar scalar = SCALAR_BOOL; str_equal(prefix, "T.") && scalar < SCALAR_COUNT; scalar++)
        offer_member(offers, space, scalar_name(scalar));
}

void offer_symbols(Offers *offers, const SymbolTable *table, uint32_t before) {
    Document *document = offers->request->document;
    for (int i = table->symbols.count; i-- > 0;) {
        Symbol *symbol = table->symbols.items[i];
        if (before && symbol->span.end >= before && span_source(document->ctx, symbol->span) == document->source)
            continue;
        offer_meaning(offers, symbol->name, (Meaning){value_at(document, symbol->span.start), symbol});
    }
}

// A variable whose value is not known, as a helper's parameter or a pattern's, is most likely a tensor.
static void offer_attributes(Offers *offers, Value value) {
    Request *request = offers->request;
    Eval eval = eval_new(&request->document->session.loader);
    Node tensor = {.kind = NODE_PARAM, .type = type_tensor(request->ctx, PLAIN(SCALAR_UNKNOWN), UNKNOWN_RANK, NULL)};
    if (is_void(value) || (value.kind == VALUE_NODE && value.node->type->kind == TYPE_ANY)) value = value_node(&tensor);
    Names names = attribute_names(&eval, value);
    vec_each(name, &names) {
        Value method = method_of(&eval, value, *name);
        if (is_void(method)) offer(offers, *name, ITEM_PROPERTY, NULL);
        else offer_meaning(offers, *name, (Meaning){.value = method});
    }
}

static void offer_members(Offers *offers, Meaning owner) {
    Namespace *space = value_as(owner.value, OBJECT_NAMESPACE);
    const Symbol *symbol = symbol_origin(owner.symbol);
    if (space) offer_namespace(offers, space);
    else if (symbol && symbol->inner && !callable_of(offers->request, owner).name)
        offer_symbols(offers, symbol->inner, 0);
    else if (!is_void(owner.value) || (symbol && !symbol->inner)) offer_attributes(offers, owner.value);
}

static void offer_keywords(Offers *offers, const Cursor *cursor) {
    Request *request = offers->request;
    Callable callable = callable_of(request, meaning_of(request, cursor->callee, cursor->word.start));
    for (int i = MAX(cursor->argument - cursor->keywords.count, 0); i < callable.parameters.count; i++) {
        const char *parameter = callable.parameters.items[i];
        Name name = parameter_name(request->ctx, parameter);
        if (*name != '*' && !names_contain(&cursor->keywords, name))
            offer(offers, format(request->scratch, "%s=", name), ITEM_PROPERTY, parameter);
    }
}

static void offer_names(Offers *offers, const Cursor *cursor) {
    static const char *const keywords[] = {"and", "as",   "assert", "class",  "def",  "elif",  "else",   "False",
                                           "for", "from", "if",     "import", "in",   "is",    "lambda", "None",
                                           "not", "or",   "pass",   "return", "True", "while", "with"};
    Document *document = offers->request->document;
    const SymbolTable *innermost = table_at(index_source(document, document->source), cursor->word.start);
    for (const SymbolTable *table = innermost; table; table = table->parent)
        offer_symbols(offers, table, table == innermost ? cursor->word.start : 0);
    offers->rank++;
    offer_namespace(offers, value_as(namespace_named(document->ctx, ""), OBJECT_NAMESPACE));
    for (size_t i = 0; i < COUNT_OF(keywords); i++) offer(offers, keywords[i], ITEM_KEYWORD, NULL);
}

json_t *on_completion(Request *request) {
    Cursor cursor = cursor_at(request, request->span.start);
    Offers offers = {request, json_array()};
    if (cursor.string_start) offer_strings(&offers, &cursor);
    if (cursor.is_in_text) offer_targets(&offers, &cursor);
    // A closing quote asks for completion just as an opening one does.
    if (cursor.is_in_text || cursor.last_token == TOKEN_STRING) return offers.items;
    if (cursor.is_in_import) {
        offer_imports(&offers, &cursor);
        return offers.items;
    }
    if (cursor.follows_dot) {
        offer_members(&offers, meaning_of(request, cursor.path, cursor.word.start));
        return offers.items;
    }
    offer_strings(&offers, &cursor);
    if (cursor.starts_argument) offer_keywords(&offers, &cursor);
    offers.rank++;
    offer_names(&offers, &cursor);
    return offers.items;
}

int active_parameter(Context *ctx, const Callable *callable, const Cursor *cursor) {
    for (int i = 0; i < callable->parameters.count; i++) {
        Name name = parameter_name(ctx, callable->parameters.items[i]);
        bool takes_keywords = str_starts_with(name, "**");
        if (cursor->keyword ? name == cursor->keyword || takes_keywords
                            : i == cursor->argument || (name[0] == '*' && name[1] && !takes_keywords))
            return i;
    }
    return callable->parameters.count;
}

json_t *on_signature_help(Request *request) {
    Cursor cursor = cursor_at(request, request->span.start);
    Callable callable = callable_of(request, meaning_of(request, cursor.callee, cursor.word.start));
    if (!callable.name) return NULL;
    json_t *parameters = json_array();
    vec_each(parameter, &callable.parameters)
        json_array_append_new(parameters, json_pack("{so}", "label", json_text(*parameter)));
    return json_pack("{s[{so so* so}] si si}", "signatures", "label",
                     json_text(callable_label(request->scratch, &callable)), "documentation",
                     callable.doc ? json_text(callable.doc) : NULL, "parameters", parameters, "activeSignature", 0,
                     "activeParameter", active_parameter(request->ctx, &callable, &cursor));
}
