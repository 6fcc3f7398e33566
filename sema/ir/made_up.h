// The mark of a model whose weights or scales were made up, so that it is good only for its size and speed. It is an
// attribute of the function, and so goes with every copy, into the model's text, and from there into compiled files.
#pragma once

#include "sema/ir/graph.h"

// The attribute's name, and that of the same mark in a .tflite's metadata, a .npub's manifest and the statistics.
#define MADE_UP_MARK "made_up_weights"

static inline bool function_is_made_up(const Function *function) {
    return dict_get_string(&function->attrs, MADE_UP_MARK) != NULL;
}

static inline void function_mark_made_up(Context *ctx, Function *function) {
    // Copies of a function share the entries of its attributes.
    Dict attrs = {0};
    vec_each(entry, &function->attrs) dict_set(ctx->arena, &attrs, entry->key, entry->value);
    dict_set(ctx->arena, &attrs, value_string(ctx, MADE_UP_MARK), value_bool(true));
    function->attrs = attrs;
}
