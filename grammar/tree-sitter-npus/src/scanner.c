// Layout for tree-sitter: line ends and blocks as Python has them, but a bracket left open ends with its line.
#include <stddef.h>
#include <string.h>

#include "tree_sitter/alloc.h"
#include "tree_sitter/parser.h"

// In the order of `externals` in grammar.js.
enum Token { NEWLINE, INDENT, DEDENT, JOINED_LINE, COMMENT, FIRST_OPENER, FIRST_CLOSER = FIRST_OPENER + 3 };

static const char BRACKETS[] = "([{)]}";

enum { MAX_LEVELS = 128, TAB_WIDTH = 8, CUT_REPEATS = 16 };

// Only the levels that are in use are saved, so `levels` comes last.
typedef struct Scanner {
    uint16_t column; // of the newest line that holds code
    uint16_t brackets;
    bool will_close; // whether the open brackets are known to be closed further on
    bool has_ended;
    uint16_t repeats; // of a line end that cuts a statement short
    uint16_t level_count;
    uint16_t levels[MAX_LEVELS];
} Scanner;

static bool at(const TSLexer *lexer, const char *characters) {
    return lexer->lookahead > 0 && lexer->lookahead < 0x80 && strchr(characters, lexer->lookahead);
}

static bool take(TSLexer *lexer, int32_t character) {
    if (lexer->lookahead != character) return false;
    lexer->advance(lexer, false);
    return true;
}

static void take_rest_of_line(TSLexer *lexer) {
    while (!lexer->eof(lexer) && !at(lexer, "\r\n")) lexer->advance(lexer, false);
}

static uint16_t take_indentation(TSLexer *lexer) {
    unsigned column = 0;
    for (; at(lexer, " \t\f"); lexer->advance(lexer, false))
        column = at(lexer, " ") ? column + 1 : at(lexer, "\t") ? (column / TAB_WIDTH + 1) * TAB_WIDTH : 0;
    return (uint16_t)column;
}

static void take_string(TSLexer *lexer) {
    int32_t quote = lexer->lookahead;
    int opening = 0;
    while (opening < 3 && take(lexer, quote)) opening++;
    for (int closing = 0; opening != 2 && closing < opening && !lexer->eof(lexer); lexer->advance(lexer, false)) {
        if (opening == 1 && at(lexer, "\r\n")) return;
        closing = lexer->lookahead == quote ? closing + 1 : 0;
        if (take(lexer, '\\')) take(lexer, '\r');
    }
}

static bool at_word(const TSLexer *lexer) {
    int32_t c = lexer->lookahead;
    return c >= 0x80 || c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

// Takes a word, and tells whether it is one that no expression holds.
static bool take_statement_keyword(TSLexer *lexer) {
    char word[12] = " ";
    size_t length = 1;
    for (; at_word(lexer); lexer->advance(lexer, false))
        if (length + 2 < sizeof word) word[length++] = lexer->lookahead < 0x80 ? (char)lexer->lookahead : '?';
    word[length] = ' ';
    return strstr(" assert class def elif import pass return while with ", word) != NULL;
}

static bool brackets_close(TSLexer *lexer, int open) {
    while (open > 0 && !lexer->eof(lexer)) {
        if (at(lexer, "#")) {
            take_rest_of_line(lexer);
        } else if (at(lexer, "\"'")) {
            take_string(lexer);
        } else if (at_word(lexer)) {
            if (take_statement_keyword(lexer)) return false;
        } else {
            open += at(lexer, "([{") - at(lexer, ")]}");
            lexer->advance(lexer, false);
        }
    }
    return open == 0;
}

static uint16_t current_level(const Scanner *scanner) {
    return scanner->level_count ? scanner->levels[scanner->level_count - 1] : 0;
}

// A line end is given out even where the grammar has no use for one. It is then repeated, so that the parser finds it
// cheaper to give up the half-typed statement than to skip on into the next line.
static enum Token scan_line_end(Scanner *scanner, TSLexer *lexer, bool is_expected) {
    take(lexer, '\r');
    take(lexer, '\n');
    lexer->mark_end(lexer);
    uint16_t column = take_indentation(lexer);
    bool is_blank = at(lexer, "#\r\n");
    scanner->has_ended = lexer->eof(lexer);
    if (scanner->brackets && !scanner->has_ended) {
        scanner->will_close = scanner->will_close || brackets_close(lexer, scanner->brackets);
        if (scanner->will_close) return JOINED_LINE;
    }
    scanner->repeats = is_expected ? 0 : CUT_REPEATS;
    scanner->brackets = 0;
    scanner->will_close = false;
    if (!is_blank) scanner->column = scanner->has_ended ? 0 : column;
    return NEWLINE;
}

static int scan_bracket(Scanner *scanner, TSLexer *lexer) {
    int token = FIRST_OPENER + (int)(strchr(BRACKETS, lexer->lookahead) - BRACKETS);
    if (token < FIRST_CLOSER) scanner->brackets++;
    else if (scanner->brackets) scanner->brackets--;
    lexer->advance(lexer, false);
    lexer->mark_end(lexer);
    return token;
}

// Returns the token, or -1 to leave the text to the generated lexer.
static int scan(Scanner *scanner, TSLexer *lexer, const bool *valid) {
    lexer->mark_end(lexer);
    if (scanner->repeats) {
        scanner->repeats--;
        return NEWLINE;
    }
    // While it recovers from an error, the parser offers every token.
    bool is_recovering = valid[INDENT] && valid[DEDENT];
    if (valid[DEDENT] && scanner->column < current_level(scanner)) {
        scanner->level_count--;
        return DEDENT;
    }
    while (at(lexer, " \t\f\\")) {
        bool is_escape = at(lexer, "\\");
        lexer->advance(lexer, true);
        if (is_escape && !at(lexer, "\r\n")) return -1;
        if (is_escape && at(lexer, "\r")) lexer->advance(lexer, true);
        if (is_escape && at(lexer, "\n")) lexer->advance(lexer, true);
    }
    if (at(lexer, "#")) {
        take_rest_of_line(lexer);
        lexer->mark_end(lexer);
        return COMMENT;
    }
    if (at(lexer, "\r\n") || (lexer->eof(lexer) && !scanner->has_ended))
        return (int)scan_line_end(scanner, lexer, valid[NEWLINE] && !is_recovering);
    if (valid[INDENT] && !is_recovering && scanner->column > current_level(scanner) &&
        scanner->level_count < MAX_LEVELS) {
        lexer->mark_end(lexer);
        scanner->levels[scanner->level_count++] = scanner->column;
        return INDENT;
    }
    return at(lexer, BRACKETS) ? scan_bracket(scanner, lexer) : -1;
}

bool tree_sitter_npus_external_scanner_scan(void *payload, TSLexer *lexer, const bool *valid) {
    int token = scan(payload, lexer, valid);
    lexer->result_symbol = (TSSymbol)token;
    return token >= 0;
}

void *tree_sitter_npus_external_scanner_create(void) {
    return ts_calloc(1, sizeof(Scanner));
}

void tree_sitter_npus_external_scanner_destroy(void *payload) {
    ts_free(payload);
}

unsigned tree_sitter_npus_external_scanner_serialize(void *payload, char *buffer) {
    const Scanner *scanner = payload;
    size_t size = offsetof(Scanner, levels) + scanner->level_count * sizeof *scanner->levels;
    memcpy(buffer, scanner, size);
    return (unsigned)size;
}

void tree_sitter_npus_external_scanner_deserialize(void *payload, const char *buffer, unsigned length) {
    memset(payload, 0, offsetof(Scanner, levels));
    if (length) memcpy(payload, buffer, length);
}
