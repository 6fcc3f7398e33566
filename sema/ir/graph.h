// The typed SSA graph that runs from the checker to the back ends.
#pragma once

#include "sema/ir/call.h"

typedef struct Block Block;
typedef struct Module Module;
typedef struct Provenance Provenance;

typedef enum NodeKind {
    // Leaves, which stand in no block.
    NODE_PARAM,
    NODE_CONSTANT,
    NODE_LITERAL, // a shape, scalar, string, element type or function: see `build_literal`

    NODE_CALL,     // of an operator. Tuples, fields, casts and calls of functions are operators too
    NODE_IF,       // its one operand is the condition
    NODE_FUNCTION, // a nested function, whose body may use the nodes around it
    NODE_RETURN,   // ends every block; its one operand is the block's result
} NodeKind;

// One operand of a node, and a link in the list of that operand's uses.
typedef struct Use {
    Node **slot; // where the user's arguments hold the operand
    Node *user;
    struct Use *next, **link;
} Use;

// One firing of a rule. The nodes that it made share it, and `before` leads back through the earlier firings.
typedef struct Origin {
    Name rule;
    Span rule_span;
    const struct Origin *before; // that of the node which the rule replaced
} Origin;

// Where a constant came from.
typedef struct WeightRef {
    Name file; // as a path that can be opened from the working directory; NULL for `metadata[...]`
    Name key;  // NULL for a .npy file
} WeightRef;

struct Node {
    NodeKind kind;
    int index;    // for a pass's own use; `function_number` fills it
    int dataflow; // 0, or a number shared by the nodes of one `with R.dataflow()` block
    int operand_count;
    int use_count; // the length of `uses`
    const Type *type;
    Name name;            // a hint, not unique; NULL for an inner expression
    Span span;            // in the model. A node made by a rule keeps that of the node it replaced
    const Origin *origin; // NULL unless a rule made it
    // The model's operators whose work it does, which `node_sources` lists. NULL while it is only itself.
    const Provenance *provenance;

    Use *operands;   // in the order of the arguments
    Use *uses;       // those by aliases first, and otherwise in no order
    Use *last_alias; // among them, or NULL
    Block *block;
    Node *previous, *next;

    union {
        Call call;
        struct {
            const Tensor *tensor;    // without data if the weight is only declared; NULL if even its type is unknown
            const WeightRef *weight; // NULL unless it was read from a file
        } constant;
        Value literal;
        struct {
            Node *operand; // of NODE_IF and NODE_RETURN
            Block *then_block, *else_block;
        };
        Function *function;
    };
};

typedef VEC(Node *) Nodes;

// Nodes in an order in which they can run. `last` is always a NODE_RETURN.
struct Block {
    Node *first, *last;
    Function *function;
    Node *owner; // the `if` or nested function that holds it, or NULL
};

struct Function {
    Name name;
    Span span;
    Nodes params;
    Block *body;      // NULL for R.ExternFunc
    Name symbol;      // of R.ExternFunc
    const Type *type; // a callable
    // R.func_attr, less `global_symbol` where that is the name. {"state": n} marks the last n parameters as
    // state that outlives an inference: the last n results are their next values.
    Dict attrs;
    bool is_private, is_pure;
    Module *module; // NULL for a nested function, and for one that no module has adopted yet
};

struct Module {
    Name name; // of the class; NULL for bare functions
    VEC(Function *) functions;
    Dict attrs;
    Dict global_infos;  // {"vdevice": ((target, id, scope), ...)}
    int dataflow_count; // how many numbers have been given to dataflow blocks
};

// Loops over a block's nodes, less its NODE_RETURN. The loop's body may remove `node`.
#define block_each(node, block)                                                                                        \
    for (Node *node = (block)->first, *node##_next; (node##_next = node->next); node = node##_next)
#define use_each(use, node) for (const Use *use = (node)->uses; use; use = use->next)

static inline Node *node_operand(const Node *node, int index) {
    ASSERT(index >= 0 && index < node->operand_count);
    return *node->operands[index].slot;
}

static inline bool node_is_leaf(const Node *node) {
    return node->kind < NODE_CALL;
}

static inline Node *block_result(const Block *block) {
    return block->last->operand;
}

// Whether it is a call of the operator of that name, such as "nn.relu". `node_has_trait` asks for a kind of operator.
bool node_is(const Node *node, const char *op_name);
// Whether the node is a call of any of `op_names`, which end with NULL.
bool node_is_any(const Node *node, const char *const *op_names);
// Whether the node has no effect but its result.
bool node_is_pure(const Node *node);
int node_use_count(const Node *node);
// Counts the uses of a node as `node_use_count` does, but looks through each alias to the uses of that.
int node_reader_count(const Node *node);
// The node behind any aliases that leave its type as it is.
Node *node_resolve(const Node *node);
// The number behind a scalar literal, or the dimension that an int64 scalar is: the one that its type states, or for a
// parameter the variable of its name. Any other value is returned as it is.
Value scalar_as_number(Context *ctx, Value value);
// The tensor of a constant that has its data, else NULL. It sees through aliases.
const Tensor *node_constant(const Node *node);
// Writes the blocks that a node holds, and returns how many: at most two.
int node_blocks(const Node *node, Block *blocks[2]);
// Describes a node for a message, as "`f3` (R.linear)".
const char *node_text(Context *ctx, const Node *node);
// The operator of a call, as `node_text` shows it: "R.linear".
const char *callee_text(Context *ctx, const Node *node);
// Adds the dimensions that are defined where `position` stands.
void collect_vars_before(Context *ctx, const Node *position, Names *names);
// Adds to the newest diagnostic which rules made the node.
void note_origin(Context *ctx, const Origin *origin);

// Puts a new node, whose operands are set, into the uses of its operands, and before `position` if there is one.
void node_insert(Context *ctx, Node *node, Node *position);
void node_set_operand(Node *node, int index, Node *operand);
void node_replace_uses(Node *node, Node *replacement);
// Takes a node out of its block, and out of the uses of its operands.
void node_remove(Node *node);

Block *block_new(Context *ctx, Function *function, Node *owner);
void block_set_result(Block *block, Node *result);

// A pure public function with no parameters and an empty body. `function_finish` gives it its type.
Function *function_new(Context *ctx, Name name, Span span);
Node *function_add_param(Context *ctx, Function *function, Name name, const Type *type, Span span);
// Sets the body's result and works out the function's type from it.
void function_finish(Context *ctx, Function *function, Node *result);
// Gives the function a type with that result, less the dimensions that only its body defines.
void function_set_type(Context *ctx, Function *function, const Type *result);
// How many parameters, and results, are state.
int function_state_count(const Function *function);
// Numbers, from 0 in `index`, the parameters, then each node after the leaves that it is the first to use.
// Returns the nodes in that order.
Nodes function_number(Arena *arena, Function *function);

// Returns the function of that name, or NULL.
Function *module_find(const Module *module, const char *name);
// Adds, as private functions under names of their own, those that the module calls but does not hold.
void module_adopt_callees(Context *ctx, Module *module);
