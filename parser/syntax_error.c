// Puts syntax errors into words.
#include "parser/build.h"

// A text with more than this many is probably not a program at all.
enum { MAX_SYNTAX_ERRORS = 50 };

static bool may_report(Parser *p) {
    if (p->errors++ < MAX_SYNTAX_ERRORS) return true;
    if (p->errors == MAX_SYNTAX_ERRORS + 1) add_note(p->ctx, "the rest of the file is not read: too many errors");
    lexer_stop(p->lexer);
    return false;
}

bool syntax_error(Parser *p, Span span, const char *format, ...) {
    if (p->line_failed) return false;
    p->line_failed = true;
    if (!may_report(p)) return false;
    va_list arguments;
    va_start(arguments, format);
    vreport(p->ctx, SEVERITY_ERROR, p->has_fixed_span ? p->fixed_span : span, format, arguments);
    va_end(arguments);
    return true;
}

void layout_error(Parser *p, Span span, const char *message) {
    if (may_report(p)) error_at(p->ctx, span, "%s", message);
}

static const char *describe_token(Parser *p, Token token) {
    switch (token.kind) {
    case TOKEN_END: return "the end of the text";
    case TOKEN_NEWLINE: return "the end of the line";
    case TOKEN_STRING: return "a string";
    default: return format(p->scratch, "`%s`", intern_range(p->ctx, token.text, token.length));
    }
}

static const char *describe_expected(Parser *p, const bool *expected) {
    static const struct {
        int kind;
        const char *words;
    } choices[] = {
        {TOKEN_NAME, "a name"},

        {TOKEN_COLON, "`:`"},
        {TOKEN_RPAREN, "`)`"},
        {TOKEN_RBRACKET, "`]`"},
        {TOKEN_RBRACE, "`}`"},
        {TOKEN_ELSE, "`else`"},
        {TOKEN_IN, "`in`"},
        {TOKEN_IMPORT, "`import`"},
        {TOKEN_LPAREN, "`(`"},
        {TOKEN_NEWLINE, "the end of the line"},
        {TOKEN_END, "the end of the text"},
    };
    if (expected[TOKEN_PASS]) return "a statement";
    if (expected[TOKEN_INTEGER]) return "an expression";
    // Lemon has reduced any list that could end here, so it no longer knows that the list could also go on.
    bool in_list = expected[TOKEN_RPAREN] || expected[TOKEN_RBRACKET] || expected[TOKEN_RBRACE];
    bool awaits_item = p->previous.kind == TOKEN_COMMA || token_opens(p->previous.kind);
    Text words = {.arena = p->scratch};
    if (in_list) text_append(&words, awaits_item ? "an item" : "`,`");
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (expected[choices[i].kind]) text_printf(&words, "%s%s", words.length ? " or " : "", choices[i].words);
    return words.length ? text_string(&words) : "an operator";
}

static void report_stray(Parser *p, Token token) {
    const uint8_t *bytes = (const uint8_t *)token.text;
    uint32_t code = token.length == 1 ? bytes[0] : bytes[0] & (0x7Fu >> token.length);
    for (uint32_t i = 1; i < token.length; i++) code = code << 6 | (bytes[i] & 0x3F);
    bool is_plain = code > ' ' && code < 0x7F;
    const char *character = is_plain ? describe_token(p, token) : format(p->scratch, "U+%04X", code);
    if (!syntax_error(p, token.span, "unexpected character %s", character)) return;
    if (code >= 0x2018 && code <= 0x201F) add_help(p->ctx, "strings take straight quotes: `\"`");
    if ((code >= 0x2010 && code <= 0x2015) || code == 0x2212) add_help(p->ctx, "the minus sign is `-`");
    if (code == 0xA0 || (code >= 0x2000 && code <= 0x200B)) add_help(p->ctx, "replace it by a plain space");
}

static bool is_keyword(Token token) {
    return token.kind != TOKEN_NAME && token.kind != TOKEN_STRING && token.kind != TOKEN_NEWLINE &&
           *token.text >= 'a' && *token.text <= 'z';
}

static bool begins_operand(int kind) {
    return kind == TOKEN_NAME || kind == TOKEN_INTEGER || kind == TOKEN_FLOAT || kind == TOKEN_STRING;
}

static void offer_insertion(Parser *p, const char *text, const char *help) {
    add_help(p->ctx, "%s", help);
    vec_last(&p->ctx->diagnostics)->fix =
        (Label){.span = {.start = p->previous.span.end, .end = p->previous.span.end}, .message = text};
}

static void advise(Parser *p, Token token, const bool *expected) {
    if (token.kind == TOKEN_NEWLINE && expected[TOKEN_COLON]) offer_insertion(p, ":", "end the line with `:`");
    else if (token.kind == TOKEN_ASSIGN && expected[TOKEN_COLON]) add_help(p->ctx, "to compare, write `==`");
    else if (begins_operand(token.kind) && p->lexer->depth && !expected[TOKEN_ELSE] && !expected[TOKEN_IN])
        offer_insertion(p, ",", "a comma may be missing");
    else if (is_keyword(token) && expected[TOKEN_NAME] && !expected[TOKEN_INTEGER])
        add_note(p->ctx, "%s is a keyword", describe_token(p, token));
    else if (token.op == OPERATOR_FLOOR_DIVIDE && expected[TOKEN_PASS]) add_help(p->ctx, "comments begin with `#`");
}

static void report_misplaced(Parser *p, Token token, const bool *expected) {
    Span bracket = token_opens(token.kind) ? NO_SPAN : lexer_open_bracket(p->lexer);
    bool is_unclosed = bracket.start && !lexer_brackets_close(p->lexer);
    Span span = token.kind == TOKEN_NEWLINE ? (Span){.start = token.span.end, .end = token.span.end} : token.span;
    if (!syntax_error(p, span, "expected %s, found %s", describe_expected(p, expected), describe_token(p, token)))
        return;
    if (p->has_fixed_span) return;
    if (is_unclosed) add_label(p->ctx, bracket, "this bracket is never closed");
    else advise(p, token, expected);
}

void report_unexpected(Parser *p, Token token, const bool *expected) {
    if (token.kind == TOKEN_STRAY) {
        report_stray(p, token);
    } else if (token.kind == TOKEN_RESERVED) {
        syntax_error(p, token.span, "Python's keyword %s is not part of the language", describe_token(p, token));
    } else if (token.kind != TOKEN_INVALID) {
        report_misplaced(p, token, expected);
    } else if (syntax_error(p, token.span, "%s", p->lexer->scanner.problem) && !p->has_fixed_span) {
        add_label(p->ctx, p->lexer->mismatched, "opened here");
    }
}
