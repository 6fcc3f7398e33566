// Hovers and inlay hints.
#include <inttypes.h>

#include "driver/lsp/cursor.h"
#include "driver/lsp/tasks.h"
#include "parser/token.h"

static void describe_size(Text *out, const Type *type) {
    if (type->kind != TYPE_TENSOR || !type_is_static(type)) return;
    int64_t bytes = type_bytes(type), elements = bytes / scalar_bytes(type->dtype.storage);
    text_printf(out, "\n\n%" PRId64 " element%s, %" PRId64 " byte%s", elements, plural(elements), bytes, plural(bytes));
    if (bytes >= 1 << 20) text_printf(out, " (%.1f MiB)", (double)bytes / (1 << 20));
    else if (bytes >= 1 << 10) text_printf(out, " (%.1f KiB)", (double)bytes / (1 << 10));
}

// Whether a value is small enough to show. A list may even hold itself.
static bool fits_hover(Value value, int *room) {
    if (--*room < 0 || value.kind >= VALUE_ELLIPSIS) return false;
    for (int i = 0; value_is_sequence(value) && i < value.list->count; i++)
        if (!fits_hover(value.list->items[i], room)) return false;
    for (int i = 0; value.kind == VALUE_DICT && i < value.dict->count; i++)
        if (!fits_hover(value.dict->items[i].value, room)) return false;
    return true;
}

static void describe_meaning(Request *request, Text *out, Name name, Meaning meaning) {
    Callable callable = callable_of(request, meaning);
    const Class *class = value_as(meaning.value, OBJECT_CLASS);
    int room = 64;
    if (callable.name) {
        text_printf(out, "```npus\n%s\n```", callable_label(request->scratch, &callable));
        if (callable.doc) text_printf(out, "\n\n%s", callable.doc);
    } else if (class) {
        const char *summary = rule_summary(request, class);
        text_printf(out, "```npus\nclass %s\n```", class->name);
        if (class->doc) text_printf(out, "\n\n%s", class->doc);
        if (summary) text_printf(out, "\n\n%s", summary);
    } else if (meaning.value.kind == VALUE_NODE) {
        text_printf(out, "```npus\n%s: ", name);
        type_print(out, meaning.value.node->type, TYPE_IN_MESSAGE);
        text_append(out, "\n```");
        describe_size(out, meaning.value.node->type);
    } else if (meaning.value.kind == VALUE_DIM) {
        text_printf(out, "```npus\n%s\n```\n\nA symbolic dimension", dim_text(request->ctx, *meaning.value.dim));
    } else if (meaning.value.kind == VALUE_DTYPE && meaning.value.dtype->storage == SCALAR_UNKNOWN) {
        text_append(out, "The element type");
    } else if (fits_hover(meaning.value, &room)) {
        text_printf(out, "```npus\n%s = ", name);
        value_print(out, meaning.value);
        text_append(out, "\n```");
    }
}

static void describe_keyword(Request *request, Text *out, const Cursor *cursor, Name name) {
    Callable callable = callable_of(request, meaning_of(request, cursor->callee, cursor->word.start));
    vec_each(parameter, &callable.parameters)
        if (parameter_name(request->ctx, *parameter) == name)
            text_printf(out, "```npus\n%s\n```\n\nA parameter of `%s`", *parameter, callable.name);
}

json_t *on_hover(Request *request) {
    Document *document = request->document;
    Cursor cursor = cursor_at(request, request->span.start);
    if (cursor.word.start == cursor.word.end) return NULL;
    Name name = span_text(request->ctx, cursor.word);
    Text text = {.arena = request->scratch};
    Scanner after = {.cursor = source_at(document->source, cursor.word.end)};
    if (cursor.starts_argument && !cursor.is_in_text && scan_token(&after).kind == TOKEN_ASSIGN) {
        describe_keyword(request, &text, &cursor, name);
    } else if (!describe_pattern_variable(request, &text, cursor.word.start)) {
        bool is_named = !cursor.is_in_text && (cursor.path.count || !cursor.follows_dot);
        if (is_named) vec_push(request->scratch, &cursor.path, name);
        Meaning meaning = meaning_of(request, is_named ? cursor.path : (Names){0}, cursor.word.start);
        Value found = value_at(document, cursor.word.start);
        if (found.kind != VALUE_UNKNOWN) meaning.value = found;
        describe_meaning(request, &text, name, meaning);
    }
    if (text.length == 0) return NULL;
    return json_pack("{s{ss so} so}", "contents", "kind", "markdown", "value", json_text(text.data), "range",
                     range_json(document, cursor.word));
}

// Shorter than the type's own text: `(1, n, 8) int8`.
static void print_brief_type(Text *out, const Type *type) {
    if (type->kind == TYPE_TUPLE) {
        text_append(out, "[");
        for (int i = 0; i < type->count; i++) {
            if (i) text_append(out, ", ");
            print_brief_type(out, type->fields[i]);
        }
        text_append(out, "]");
    } else if (type->kind == TYPE_TENSOR && type->dims) {
        value_print(out, value_dims(out->arena, type->dims, type->rank));
        text_printf(out, " %s%s", type->dtype.quant ? "quantised " : "", scalar_name(type->dtype.storage));
    } else {
        type_print(out, type, TYPE_IN_MESSAGE);
    }
}

// A client that cannot be told to ask again gets its one answer when the model has been compiled.
static void add_found_hints(Request *request, json_t *hints) {
    Document *document = request->document;
    if (!document->server->may_refresh_hints && document->unit->module && chosen_target(document))
        wait_for_tasks(request);
    int first_line = locate(request->ctx, request->span.start).line,
        last_line = locate(request->ctx, request->span.end).line;
    size_t index;
    json_t *hint;
    json_array_foreach(found_so_far(document, "hints"), index, hint) {
        json_int_t line = 1 + json_integer_value(json_object_get(json_object_get(hint, "position"), "line"));
        if (line >= first_line && line <= last_line) json_array_append(hints, hint);
    }
}

json_t *on_inlay_hint(Request *request) {
    enum { HINT_TYPE = 1 };
    Document *document = request->document;
    json_t *hints = json_array();
    const FileIndex *index = index_source(document, document->source);
    vec_each(occurrence, &index->occurrences) {
        if (!occurrence->is_unannotated || !spans_touch(occurrence->span, request->span)) continue;
        Value value = value_at(document, occurrence->span.start);
        if (value.kind != VALUE_NODE || value.node->type->kind == TYPE_ANY) continue;
        Text label = {.arena = request->scratch};
        text_append(&label, ": ");
        print_brief_type(&label, value.node->type);
        json_array_append_new(hints, json_pack("{so so si}", "position", position_json(document, occurrence->span.end),
                                               "label", json_text(label.data), "kind", HINT_TYPE));
    }
    add_found_hints(request, hints);
    return hints;
}
