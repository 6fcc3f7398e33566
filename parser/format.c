// Formats one logical line at a time, from its tokens. Comments and the author's line breaks are read from the gaps
// between them.
//
// A row is a physical line of the output. Tokens are written in order, and when one passes the margin, the best earlier
// place to break is marked and the output is rewound to there. Breaks are only ever added, and the author's are kept,
// so formatting a file again changes nothing.
#include "parser/format.h"

#include "parser/lexer.h"
#include "parser/parser.h"
#include "parser/spacing.h"

enum {
    LINE_WIDTH = 120,
    INDENT_WIDTH = 4,
    FURTHEST_ALIGNMENT = 60, // past this column, a list that must be broken starts on a row of its own
};

typedef struct Formatter {
    Text *out;
    Words words;                      // of the logical line
    int column;                       // in the output
    int level;                        // of the line before
    int columns[MAX_BLOCK_DEPTH + 2]; // how far the source indents each level up to that one
    bool after_header;                // whether a block, or the file, begins here
} Formatter;

// ---- Gaps ----

// One physical line of a gap.
typedef struct GapRow {
    int column;
    const char *comment; // or NULL
    size_t length;
    bool is_last; // the next token follows on it
} GapRow;

static GapRow read_gap_row(const char **cursor) {
    GapRow row = {0};
    const char *c = *cursor;
    for (; *c && strchr(" \t\f\\", *c); c++) row.column = column_after(row.column, *c);
    if (*c == '#') {
        row.comment = c;
        row.length = strcspn(c, "\r\n");
        c += row.length;
        while (strchr(" \t\f", row.comment[row.length - 1])) row.length--;
    }
    row.is_last = *c != '\r' && *c != '\n';
    *cursor = row.is_last ? c : c + 1 + (c[0] == '\r' && c[1] == '\n');
    return row;
}

// Writes the comment that follows a token on its row, and ends the row.
static void finish_row(Formatter *f, const char **gap) {
    GapRow row = read_gap_row(gap);
    if (row.comment) text_append(f->out, "  ");
    text_append_bytes(f->out, row.comment, row.length);
    text_append(f->out, "\n");
}

static void write_comment_row(Formatter *f, GapRow row, int indent) {
    text_repeat(f->out, ' ', (size_t)indent);
    text_append_bytes(f->out, row.comment, row.length);
    text_append(f->out, "\n");
}

static void write_blank_rows(Formatter *f, int count, int level) {
    if (!f->after_header) text_repeat(f->out, '\n', (size_t)MIN(count, level == 0 ? 2 : 1));
    f->after_header = false;
}

// Writes the rows between two statements. A comment may stay in any block that ends here.
static void write_gap_between_lines(Formatter *f, const char *gap, int next_level) {
    int level = MAX(f->level, next_level);
    for (int blanks = 0;;) {
        GapRow row = read_gap_row(&gap);
        if (row.comment) {
            while (level > next_level && row.column < f->columns[level]) level--;
            write_blank_rows(f, blanks, level);
            write_comment_row(f, row, level * INDENT_WIDTH);
        }
        if (row.is_last) {
            if (*gap) write_blank_rows(f, blanks, next_level);
            return;
        }
        blanks = row.comment ? 0 : blanks + 1;
    }
}

// ---- Rows of a logical line ----

static const char *word_end(const Word *word) {
    return word->token.text + word->token.length;
}

// Items line up after their bracket, or hang below it if it ends its row.
static int item_indent(const Formatter *f, int bracket) {
    if (bracket == NO_BRACKET) return (f->level + 1) * INDENT_WIDTH;
    const Word *open = &f->words.items[bracket];
    if (!open[1].starts_row) return open->column + 1;
    // A header's items must not line up with its block.
    bool meets_block = vec_last(&f->words).token.kind == TOKEN_COLON && !f->words.items[open->closer].starts_row &&
                       open->row_indent == f->level * INDENT_WIDTH;
    return open->row_indent + (meets_block ? 2 : 1) * INDENT_WIDTH;
}

static void start_row(Formatter *f, Word *word) {
    const char *gap = word_end(word - 1);
    int indent = item_indent(f, word->bracket);
    if (word->bracket == NO_BRACKET) text_append(f->out, " \\");
    finish_row(f, &gap);
    while (gap < word->token.text) {
        GapRow row = read_gap_row(&gap);
        if (row.comment) write_comment_row(f, row, indent);
    }
    f->column = word->row_indent = token_closes(word->token.kind) ? f->words.items[word->bracket].row_indent : indent;
    text_repeat(f->out, ' ', (size_t)f->column);
}

// Strings get double quotes where that needs no escape, and line ends within them become `\n`.
static void write_token(Formatter *f, Token token) {
    bool requote = token.kind == TOKEN_STRING && !memchr(token.text, '"', token.length);
    size_t open = requote ? strcspn(token.text, "'") : 0;
    size_t quotes = token.length - open >= 6 && str_starts_with(token.text + open, "'''") ? 3 : 1;
    for (size_t i = 0; i < token.length; i++) {
        char c = token.text[i];
        if (c == '\r' && token.text[i + 1] == '\n') continue;
        if (c == '\r') c = '\n';
        if (requote && i >= open && (i < open + quotes || i >= token.length - quotes)) c = '"';
        text_repeat(f->out, c, 1);
        f->column = c == '\n' ? 0 : f->column + ((c & 0xC0) != 0x80);
    }
}

// Rates the place before a word within brackets for a line break. It gives 0 where there can be none.
static int break_merit(const Word *word) {
    int kind = word->token.kind;
    if (token_closes(kind)) return 0;
    if (word[-1].token.kind == TOKEN_COMMA || kind == TOKEN_FOR) return 2;
    return kind == TOKEN_IF || kind == TOKEN_ELSE || kind == TOKEN_AND || kind == TOKEN_OR ||
           (kind == TOKEN_STRING && word[-1].token.kind == TOKEN_STRING);
}

// Finds the word that should begin a new row, now that the one at `overflow` has passed the margin: the last good
// place in the outermost bracket that has one. Returns 0 if there is none.
static int choose_break(const Words *words, int row_start, int overflow) {
    int best = 0, best_merit = 0, hanging = 0;
    for (int i = overflow; i > MAX(row_start, overflow - 2 * LINE_WIDTH); i--) {
        const Word *word = &words->items[i];
        if (word->bracket == NO_BRACKET) break;
        if (words->items[word->bracket].closer < overflow) continue;
        if (i == word->bracket + 1 && !token_closes(word->token.kind)) hanging = i;
        int merit = break_merit(word);
        if (merit && (!best || word->bracket < words->items[best].bracket || merit > best_merit)) {
            best = i;
            best_merit = merit;
        }
    }
    if (!best) return hanging;
    const Word *open = &words->items[words->items[best].bracket];
    bool is_far = words->items[best].bracket >= row_start && open->column > FURTHEST_ALIGNMENT;
    return is_far ? words->items[best].bracket + 1 : best;
}

static void write_line(Formatter *f) {
    f->column = f->words.items[0].row_indent = f->level * INDENT_WIDTH;
    text_repeat(f->out, ' ', (size_t)f->column);
    for (int i = 0, row_start = 0; i < f->words.count; i++) {
        Word *word = &f->words.items[i];
        word->offset = f->out->length;
        if (word->starts_row) {
            row_start = i;
            start_row(f, word);
        } else if (i > 0) {
            word->row_indent = word[-1].row_indent;
            text_repeat(f->out, ' ', word->is_spaced);
            f->column += word->is_spaced;
        }
        word->column = f->column;
        write_token(f, word->token);
        // Punctuation that follows the last bracket counts as part of it.
        int last = word->bracket == NO_BRACKET && word->token.kind == TOKEN_COLON ? i - 1 : i;
        int next_row = f->column > LINE_WIDTH ? choose_break(&f->words, row_start, last) : 0;
        if (!next_row) continue;
        f->words.items[next_row].starts_row = true;
        f->out->length = f->words.items[next_row].offset;
        i = next_row - 1;
    }
}

// Reads the tokens of the next logical line. There are none at the end of the text.
static void read_line(Lexer *lexer, Arena *scratch, Words *words) {
    words->count = 0;
    for (Token token = lexer_next(lexer); token.kind != TOKEN_END && token.kind != TOKEN_NEWLINE;
         token = lexer_next(lexer)) {
        if (token.kind == TOKEN_INDENT || token.kind == TOKEN_DEDENT) continue;
        const char *gap = words->count ? word_end(&vec_last(words)) : NULL;
        vec_push(scratch, words, (Word){.token = token, .starts_row = gap && !read_gap_row(&gap).is_last});
    }
}

bool format_source(Context *ctx, Source *source, Text *out) {
    if (parse_file(ctx, source)->has_errors) return false;
    Arena *scratch = arena_create(ctx);
    Formatter f = {.out = out, .after_header = true};
    Lexer lexer;
    lexer_start(&lexer, source->text, source->base, false);
    for (const char *gap = source->text;;) {
        read_line(&lexer, scratch, &f.words);
        write_gap_between_lines(&f, gap, lexer.level);
        if (f.words.count == 0) break;
        f.level = lexer.level;
        f.columns[f.level] = lexer.levels[f.level].column;
        space_words(&f.words);
        write_line(&f);
        gap = word_end(&vec_last(&f.words));
        finish_row(&f, &gap);
        f.after_header = vec_last(&f.words).token.kind == TOKEN_COLON || f.words.items[0].token.kind == TOKEN_AT;
    }
    arena_destroy(scratch);
    return true;
}
