#include "parser/spacing.h"

#include "parser/lexer.h"

// What is known of the comma-separated item that is being read within a bracket.
typedef struct Item {
    int bracket;
    int lambdas; // that have not come to their colon
    bool is_annotated;
    bool is_wide_slice;
} Item;

static int kind_at(const Words *words, int index) {
    return index >= 0 && index < words->count ? words->items[index].token.kind : TOKEN_END;
}

static bool is_simple(int kind) {
    return kind == TOKEN_NAME || kind == TOKEN_INTEGER || kind == TOKEN_FLOAT;
}

static bool ends_operand(int kind) {
    return is_simple(kind) || token_closes(kind) || kind == TOKEN_STRING || kind == TOKEN_NONE || kind == TOKEN_TRUE ||
           kind == TOKEN_FALSE || kind == TOKEN_ELLIPSIS;
}

static void match_brackets(Words *words) {
    int open = NO_BRACKET;
    for (int i = 0; i < words->count; i++) {
        Word *word = &words->items[i];
        word->bracket = open;
        word->is_binary = word->token.op && ends_operand(kind_at(words, i - 1));
        if (token_opens(word->token.kind)) open = i;
        if (!token_closes(word->token.kind)) continue;
        words->items[open].closer = i;
        open = words->items[open].bracket;
    }
}

// Whether the item that begins at `first` holds an operation or a call: `x[i + 1 : n]`, but `x[i:n]`.
static bool is_wide(const Words *words, int first) {
    for (int i = first; kind_at(words, i) != TOKEN_COMMA && !token_closes(kind_at(words, i)); i++)
        if (words->items[i].is_binary || token_opens(kind_at(words, i))) return true;
    return false;
}

static bool is_subscript(const Words *words, int bracket) {
    return kind_at(words, bracket) == TOKEN_LBRACKET && kind_at(words, bracket - 2) != TOKEN_DEF;
}

static Item start_item(const Words *words, int bracket, int first) {
    return (Item){.bracket = bracket, .is_wide_slice = is_subscript(words, bracket) && is_wide(words, first)};
}

static void space_colon(Words *words, int index, Item *item) {
    Word *word = &words->items[index];
    int before = kind_at(words, index - 1);
    if (item->lambdas) {
        item->lambdas--;
        word->is_spaced = false;
    } else if (is_subscript(words, item->bracket)) {
        word->is_spaced = before == TOKEN_COMMA || (item->is_wide_slice && ends_operand(before));
        word->is_tight = !item->is_wide_slice;
    } else {
        item->is_annotated = true;
        word->is_spaced = false;
    }
}

// Whether a power is written without spaces: `2**n` is, and `(a + b) ** 2` is not.
static bool is_tight_power(const Words *words, int index) {
    int right = index + 1 + (kind_at(words, index + 1) == TOKEN_MINUS), end = right + 1;
    while (kind_at(words, end) == TOKEN_DOT) end += 2;
    return is_simple(kind_at(words, index - 1)) && is_simple(kind_at(words, right)) &&
           !token_opens(kind_at(words, end));
}

// Each word comes with a space unless the one before is tight. This takes the space away, or makes the word tight.
static void space_word(Words *words, int index, Item *item) {
    Word *word = &words->items[index];
    int before = kind_at(words, index - 1), after = kind_at(words, index + 1);
    switch (word->token.kind) {
    case TOKEN_LPAREN:
    case TOKEN_LBRACKET: word->is_spaced &= !ends_operand(before); // fall through
    case TOKEN_LBRACE: word->is_tight = true; break;
    case TOKEN_RPAREN:
    case TOKEN_RBRACKET:
    case TOKEN_RBRACE:
    case TOKEN_COMMA:
    case TOKEN_SEMICOLON: word->is_spaced = false; break;
    case TOKEN_COLON: space_colon(words, index, item); break;
    case TOKEN_LAMBDA: item->lambdas++; break;
    case TOKEN_DOT:
        word->is_spaced &= before == TOKEN_FROM || before == TOKEN_INTEGER;
        word->is_tight = after != TOKEN_IMPORT;
        break;
    case TOKEN_ELLIPSIS: word->is_tight = after == TOKEN_NAME; break; // `from ...a`
    case TOKEN_ASSIGN:
        word->is_tight = item->lambdas || (item->bracket != NO_BRACKET && !item->is_annotated);
        word->is_spaced = !word->is_tight;
        break;
    case TOKEN_POWER:
        word->is_tight = !word->is_binary || is_tight_power(words, index);
        word->is_spaced &= !word->is_binary || !word->is_tight;
        break;
    case TOKEN_PLUS:
    case TOKEN_MINUS:
    case TOKEN_TILDE:
    case TOKEN_STAR:
    case TOKEN_AT: word->is_tight = !word->is_binary; break;
    default: break;
    }
}

void space_words(Words *words) {
    match_brackets(words);
    Item items[MAX_BRACKET_DEPTH + 1], *item = items;
    *item = (Item){.bracket = NO_BRACKET};
    for (int i = 0; i < words->count; i++) {
        int kind = kind_at(words, i);
        words->items[i].is_spaced = i > 0 && !words->items[i - 1].is_tight;
        space_word(words, i, item);
        if (token_opens(kind)) *++item = start_item(words, i, i + 1);
        else if (token_closes(kind)) item--;
        else if (kind == TOKEN_COMMA && !item->lambdas) *item = start_item(words, item->bracket, i + 1);
    }
}
