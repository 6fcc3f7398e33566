// Gives numbers and strings their values.
#include <ctype.h>
#include <stdlib.h>

#include "parser/build.h"

Phrase build_constant_expr(Parser *p, Token token) {
    ExprKind kind = token.kind == TOKEN_NONE ? EXPR_NONE : token.kind == TOKEN_ELLIPSIS ? EXPR_ELLIPSIS : EXPR_BOOL;
    Expr *expr = new_expr(p, kind, token.span);
    expr->integer = token.kind == TOKEN_TRUE;
    return (Phrase){.expr = expr, .span = token.span};
}

static int digit_value(char c) {
    return isdigit((unsigned char)c) ? c - '0' : tolower((unsigned char)c) - 'a' + 10;
}

// Returns the value of an integer literal, or UINT64_MAX if it is larger.
static uint64_t integer_value(Token token) {
    int letter = token.length > 2 ? tolower((unsigned char)token.text[1]) : 0;
    uint64_t radix = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10, value = 0;
    for (uint32_t i = radix == 10 ? 0 : 2; i < token.length; i++) {
        if (token.text[i] == '_') continue;
        if (__builtin_mul_overflow(value, radix, &value) ||
            __builtin_add_overflow(value, digit_value(token.text[i]), &value))
            return UINT64_MAX;
    }
    return value;
}

static double float_value(Parser *p, Token token) {
    p->buffer.length = 0;
    for (uint32_t i = 0; i < token.length; i++)
        if (token.text[i] != '_') text_append_bytes(&p->buffer, token.text + i, 1);
    return strtod(text_string(&p->buffer), NULL);
}

static void refuse_integer(Parser *p, Span span) {
    syntax_error(p, span, "this integer is too large: integers are signed and have 64 bits");
}

void check_unsigned_literal(Parser *p) {
    if (p->unsigned_literal) refuse_integer(p, p->unsigned_literal->span);
    p->unsigned_literal = NULL;
}

Phrase build_number(Parser *p, Token token) {
    Expr *expr = new_expr(p, token.kind == TOKEN_FLOAT ? EXPR_FLOAT : EXPR_INT, token.span);
    if (token.kind == TOKEN_FLOAT) {
        expr->real = float_value(p, token);
        return (Phrase){.expr = expr, .span = token.span};
    }
    uint64_t value = integer_value(token);
    expr->integer = (int64_t)value;
    if (expr->integer == INT64_MIN) {
        check_unsigned_literal(p);
        p->unsigned_literal = expr;
    } else if (value > INT64_MAX) {
        refuse_integer(p, token.span);
    }
    return (Phrase){.expr = expr, .span = token.span};
}

static void append_utf8(Text *text, uint32_t code) {
    static const uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    uint8_t bytes[4] = {(uint8_t)(leads[tail] | code >> 6 * tail)};
    for (int i = 1; i <= tail; i++) bytes[i] = 0x80 | (code >> 6 * (tail - i) & 0x3F);
    text_append_bytes(text, bytes, (size_t)tail + 1);
}

// Decodes an escape that gives a character by its number. `c` follows the backslash.
static const char *decode_code_point(Parser *p, Token literal, const char *c) {
    uint32_t code = 0;
    if (isdigit((unsigned char)*c)) {
        for (int i = 0; i < 3 && *c >= '0' && *c <= '7'; i++) code = code * 8 + (uint32_t)(*c++ - '0');
    } else {
        char letter = *c++;
        int wanted = letter == 'x' ? 2 : letter == 'u' ? 4 : 8, found = 0;
        for (; found < wanted && isxdigit((unsigned char)*c); found++) code = code * 16 + (uint32_t)digit_value(*c++);
        if (found < wanted) syntax_error(p, literal.span, "`\\%c` needs %d hexadecimal digits", letter, wanted);
    }
    if (code == 0) syntax_error(p, literal.span, "a string cannot hold a NUL character");
    else if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        syntax_error(p, literal.span, "U+%04X is not a character", code);
    else append_utf8(&p->buffer, code);
    return c;
}

// `c` follows the backslash. Returns what follows the escape.
static const char *decode_escape(Parser *p, Token literal, const char *c) {
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    if (*c == '\r' || *c == '\n') return c + 1 + (c[0] == '\r' && c[1] == '\n');
    if (strchr("01234567xuU", *c)) return decode_code_point(p, literal, c);
    if (*c == 'N') syntax_error(p, literal.span, "`\\N{...}` is not supported: write the character, or `\\u`");
    const char *letter = strchr(letters, *c);
    text_append_bytes(&p->buffer, letter ? meanings + (letter - letters) : "\\", 1);
    return letter ? c + 1 : c;
}

static void push_text(Parser *p, Span span, const char *text, size_t length) {
    Expr *piece = new_expr(p, EXPR_STRING, span);
    piece->string = intern_range(p->ctx, text, length);
    vec_push(p->scratch, &p->expressions, piece);
}

static void flush_text(Parser *p, Span span) {
    push_text(p, span, text_string(&p->buffer), p->buffer.length);
    p->buffer.length = 0;
}

// Reads a field of an f-string. `c` follows its brace. Returns what follows the field.
static const char *read_field(Parser *p, Token literal, const char *c, const char *end) {
    Scanner scanner = {.cursor = c};
    for (int depth = 0;;) {
        Token token = scan_token(&scanner);
        if (scanner.cursor > end) {
            syntax_error(p, literal.span, "a `{` in this f-string is never closed");
            return end;
        }
        if (depth == 0 && token.kind == TOKEN_RBRACE) break;
        if (depth == 0 && token.kind != TOKEN_COMPARE && strchr(":!=", *token.text)) {
            syntax_error(p, literal.span, "a field of an f-string takes no format, only a value: `{x}`");
            return end;
        }
        depth += token_opens(token.kind) - token_closes(token.kind);
    }
    Expr *field = parse_field(p, literal, c, (size_t)(scanner.cursor - 1 - c));
    if (field) vec_push(p->scratch, &p->expressions, field);
    return scanner.cursor;
}

static void decode_string(Parser *p, Token literal, const char *c, const char *end, bool is_raw, bool has_fields) {
    p->buffer.length = 0;
    while (c < end) {
        char next = *c++;
        if (next == '\\' && !is_raw) {
            c = decode_escape(p, literal, c);
        } else if (next == '\r') {
            if (*c != '\n') text_append(&p->buffer, "\n");
        } else if (!has_fields || (next != '{' && next != '}')) {
            text_append_bytes(&p->buffer, &next, 1);
        } else if (*c == next) {
            text_append_bytes(&p->buffer, c++, 1);
        } else if (next == '}') {
            syntax_error(p, literal.span, "a `}` in an f-string is written `}}`");
        } else {
            if (p->buffer.length) flush_text(p, literal.span);
            c = read_field(p, literal, c, end);
        }
    }
    if (p->buffer.length || !has_fields) flush_text(p, literal.span);
}

void extend_string(Parser *p, Sequence *pieces, Token literal) {
    pieces->span = pieces->span.end ? span_join(pieces->span, literal.span) : literal.span;
    bool is_raw = false, has_fields = false;
    const char *start = literal.text, *end = literal.text + literal.length;
    for (; isalpha((unsigned char)*start); start++) {
        is_raw |= tolower((unsigned char)*start) == 'r';
        has_fields |= tolower((unsigned char)*start) == 'f';
    }
    int quotes = end - start >= 6 && start[1] == start[0] && start[2] == start[0] ? 3 : 1;
    start += quotes;
    end -= quotes;
    size_t length = (size_t)(end - start);
    if (has_fields || memchr(start, '\\', length) || memchr(start, '\r', length))
        decode_string(p, literal, start, end, is_raw, has_fields);
    else push_text(p, literal.span, start, length);
}

Phrase build_string(Parser *p, Sequence pieces) {
    for (int i = pieces.first; i < p->expressions.count; i++)
        if (p->expressions.items[i]->kind != EXPR_STRING)
            return build_headed(p, EXPR_FSTRING, (Phrase){0}, pieces, pieces.span, pieces.span);
    if (p->expressions.count != pieces.first + 1) {
        p->buffer.length = 0;
        for (int i = pieces.first; i < p->expressions.count; i++)
            text_append(&p->buffer, p->expressions.items[i]->string);
        p->expressions.count = pieces.first;
        flush_text(p, pieces.span);
    }
    Expr *string = vec_pop(&p->expressions);
    string->span = pieces.span;
    return (Phrase){.expr = string, .span = pieces.span};
}
