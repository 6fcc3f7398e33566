// What the files of the printer share: names.c, expr.c and print.c.
#pragma once

#include "sema/ir/print/print.h"
#include "sema/ops/op.h"

// A constant of more elements goes to `options->weights`, or is abridged.
enum { LARGEST_INLINE_CONSTANT = 8 };

// A file that constants are read from, and the variable that stands for it.
typedef struct WeightVariable {
    Name path, variable;
} WeightVariable;

typedef struct Printer {
    Context *ctx;
    Arena *scratch;
    const PrintOptions *options;
    Text *out;
    int depth;
    Name class_name; // NULL for bare functions

    Map names;          // of nodes and functions
    Map global_names;   // those that no variable may take
    Map local_names;    // those that the current function has taken, each with the last suffix tried for it
    DimBindings dims;   // new names for the dimensions that cannot keep theirs
    Names declared;     // the dimensions that the functions around this point have declared
    Map stored;         // from a tensor to its key in `options->weights`
    Map dataflow_heads; // from a node to the first of its `with R.dataflow()` block
    VEC(WeightVariable) files;
} Printer;

// Chooses the names that hold for the whole text: those of functions, dimensions and weight files.
void name_globals(Printer *printer, const Module *module);
// Gives a node a name that its function does not use yet.
Name name_node(Printer *printer, const Node *node);
// Calls `visit` on each node of a block and of its branches, with the leaves that they use.
void visit_nodes(Block *block, bool enter_functions, void (*visit)(Node *node, void *data), void *data);
// The dimensions that a node's arguments use, and with `typed` its type.
void node_collect_vars(Arena *arena, const Node *node, bool typed, Names *names);
// The path by which the text reads a constant, or NULL if the constant is written out.
Name constant_file(Printer *printer, const Node *constant);

// Whether a node is written where it is used, with no binding of its own.
bool is_inlined(const Node *node);
void print_type(Printer *printer, const Type *type, TypeStyle style);
void print_operand(Printer *printer, const Node *node, const Node *user);
// A value that may hold operands of `user`.
void print_argument(Printer *printer, Value value, const Node *user);
void print_call(Printer *printer, const Node *node);
