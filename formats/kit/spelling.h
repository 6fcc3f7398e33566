// The shortest way to write a call: through a function of nn.nhwc where one fits, and without what goes without saying.
#pragma once

#include "sema/ops/op.h"

typedef struct SpeltArgument {
    const char *keyword; // NULL if positional
    const char *role;    // for the key of a constant: "w", "b", or the parameter's name
    Value value;
} SpeltArgument;

typedef struct Spelling {
    const char *callee; // a function of nn.nhwc, or an operator without its `R.`
    SpeltArgument arguments[MAX_OP_PARAMS];
    int count;
} Spelling;

Spelling spell_call(Context *ctx, const Node *node);
// What stands in the brackets, for a field of a tuple or a slice that Python can write. Else NULL.
const char *spell_subscript(Context *ctx, const Node *node);

// What nn.nhwc defines, in alphabetical order up to a NULL.
extern const char *const nhwc_helpers[];
bool is_nhwc_helper(const char *name);
