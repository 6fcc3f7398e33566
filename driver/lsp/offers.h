// The list that a request for completion gets, which several files add to.
#pragma once

#include "driver/lsp/cursor.h"

// The protocol's numbers.
typedef enum ItemKind {
    ITEM_FUNCTION = 3,
    ITEM_VARIABLE = 6,
    ITEM_CLASS = 7,
    ITEM_MODULE = 9,
    ITEM_PROPERTY = 10,
    ITEM_VALUE = 12,
    ITEM_KEYWORD = 14,
} ItemKind;

typedef struct Offers {
    Request *request;
    json_t *items;
    Map labels;
    int rank; // groups that come later sort later
} Offers;

// completion.c
// Returns the new item, or NULL if one of that name hides it. `detail` may be NULL.
json_t *offer(Offers *offers, const char *text, ItemKind kind, const char *detail);
// With `before` set, a variable of this document is offered only if it is bound before that position.
void offer_symbols(Offers *offers, const SymbolTable *table, uint32_t before);
// Which parameter the cursor is at, or the count of the parameters if none fits.
int active_parameter(Context *ctx, const Callable *callable, const Cursor *cursor);

// complete_strings.c
// Offers the element types, modes or weight keys that suit the cursor. Outside a string they come with their quotes.
void offer_strings(Offers *offers, const Cursor *cursor);
// Offers the built-in targets, if the cursor is in a `# target:` comment.
void offer_targets(Offers *offers, const Cursor *cursor);

// complete_imports.c
void offer_imports(Offers *offers, const Cursor *cursor);
