// Says what a variable of a rule stands for. A rule's functions have no values until there is a match, so this reads
// their text.
#include "driver/lsp/cursor.h"

static bool is_pattern(const Stmt *stmt) {
    return stmt->kind == STMT_DEF &&
           (str_equal(stmt->definition->name, "pattern") || str_starts_with(stmt->definition->name, "pattern_"));
}

static const Stmt *definition_around(Suite suite, uint32_t position) {
    vec_each(stmt, &suite)
        if (((*stmt)->kind == STMT_DEF || (*stmt)->kind == STMT_CLASS) && span_contains((*stmt)->span, position))
            return *stmt;
    return NULL;
}

static const Parameter *parameter_named(const Stmt *function, Name name) {
    vec_each(parameter, &function->definition->parameters)
        if (parameter->name == name) return parameter;
    return NULL;
}

// Parameters pair up by position if the rule has one pattern, and by name if it has several.
static const Parameter *paired_parameter(Suite members, const Stmt *replacement, const Parameter *own) {
    const Stmt *only = NULL;
    const Parameter *namesake = NULL;
    int patterns = 0;
    vec_each(member, &members) {
        if (!is_pattern(*member)) continue;
        patterns++;
        only = *member;
        if (!namesake) namesake = parameter_named(*member, own->name);
    }
    if (patterns != 1) return namesake;
    int position = (int)(own - replacement->definition->parameters.items);
    const Parameters *parameters = &only->definition->parameters;
    return position < parameters->count ? &parameters->items[position] : NULL;
}

static const char *what_it_matches(const Parameter *parameter, const char *annotation) {
    static const char *const meanings[][2] = {
        {"R.Attrs", "all the arguments that its call does not name"},
        {"R.Attr", "an attribute, an element of one, or an operand that may be absent"},
        {"R.Op", "any of these operators"},
        {"R.Constant", "a tensor of this type that is known at compile time"},
    };
    if (parameter->kind == PARAMETER_REST_KEYWORDS) return meanings[0][1];
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (str_starts_with(annotation, meanings[i][0])) return meanings[i][1];
    return *annotation ? "a value that is provably of this type" : "any value";
}

static void describe_wildcard(Context *ctx, Text *out, Name name, const Parameter *parameter) {
    const char *annotation = parameter->annotation ? span_text(ctx, parameter->annotation->span) : "";
    bool is_many = parameter->kind == PARAMETER_REST;
    text_printf(out, "```npus\n%s%s%s%s\n```\n\nA pattern variable",
                is_many                                      ? "*"
                : parameter->kind == PARAMETER_REST_KEYWORDS ? "**"
                                                             : "",
                name, *annotation ? ": " : "", annotation);
    if (parameter->name != name) text_printf(out, ", called `%s` in the pattern", parameter->name);
    text_printf(out, ". It matches %s%s.", is_many ? "any number of operands, each " : "",
                what_it_matches(parameter, annotation));
}

static bool describe_assignment(Context *ctx, Text *out, const Stmt *function, Span binding) {
    Suite body = definition_body(function->definition);
    vec_each(stmt, &body) {
        if ((*stmt)->kind != STMT_ASSIGN || !span_contains((*stmt)->span, binding.start)) continue;
        text_printf(out, "```npus\n%s\n```\n\nComputed anew for each match.", span_text(ctx, (*stmt)->span));
        return true;
    }
    return false;
}

bool describe_pattern_variable(Request *request, Text *out, uint32_t position) {
    const FileIndex *index = index_source(request->document, request->document->source);
    const Occurrence *occurrence = occurrence_at(index, position);
    const Stmt *class = definition_around(index->body, position);
    if (!occurrence || !occurrence->symbol || !class || class->kind != STMT_CLASS) return false;
    Suite members = definition_body(class->definition);
    const Stmt *function = definition_around(members, position);
    if (!function || !(is_pattern(function) || str_equal(function->definition->name, "replacement"))) return false;

    const Symbol *symbol = occurrence->symbol;
    if (!span_contains(class->span, symbol->span.start)) return false;
    if (describe_assignment(request->ctx, out, function, binding_before(index, symbol, position))) return true;
    const Parameter *parameter = symbol->is_parameter ? parameter_named(function, symbol->name) : NULL;
    if (parameter && !is_pattern(function)) parameter = paired_parameter(members, function, parameter);
    if (parameter) describe_wildcard(request->ctx, out, symbol->name, parameter);
    bool is_dimension = !symbol->is_parameter && strchr("\"'", *source_at(index->source, symbol->span.start - 1));
    if (is_dimension)
        text_printf(out, "```npus\n%s\n```\n\nA length that the pattern's types take from each match.", symbol->name);
    return parameter || is_dimension;
}
