// The syntax tree: a subset of Python's, with no meaning attached. It lives in the context's arena.
#pragma once

#include "support/name.h"
#include "support/source.h"

// No expression is higher than this, and no block deeper, so a walker may recurse.
enum { MAX_EXPR_HEIGHT = 400, MAX_BLOCK_DEPTH = 100 };

typedef struct Expr Expr;
typedef struct Stmt Stmt;

typedef enum Operator {
    OPERATOR_NONE,
    // Binary, in `left op right`.
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_POWER,
    OPERATOR_MATMUL,
    OPERATOR_SHIFT_LEFT,
    OPERATOR_SHIFT_RIGHT,
    OPERATOR_BIT_AND,
    OPERATOR_BIT_OR,
    OPERATOR_BIT_XOR,
    // Logical.
    OPERATOR_AND,
    OPERATOR_OR,
    // Unary.
    OPERATOR_NEGATE,
    OPERATOR_PLUS,
    OPERATOR_INVERT,
    OPERATOR_NOT,
    // Comparisons.
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
    OPERATOR_IS,
    OPERATOR_IS_NOT,
} Operator;

// Beside each kind are the fields that it uses. `items` always comes with `count`.
typedef enum ExprKind {
    EXPR_NONE,
    EXPR_ELLIPSIS,
    EXPR_BOOL,        // integer: 0 or 1
    EXPR_INT,         // integer: not negative, but for -9223372036854775808, which is one literal
    EXPR_FLOAT,       // real
    EXPR_STRING,      // string: decoded, with adjacent literals joined; it holds no NUL
    EXPR_FSTRING,     // items: the pieces to turn into text and join
    EXPR_NAME,        // name
    EXPR_ATTRIBUTE,   // value.name
    EXPR_CALL,        // value(items)
    EXPR_SUBSCRIPT,   // value[index]; several indices are one tuple
    EXPR_UNARY,       // op value
    EXPR_BINARY,      // left op right
    EXPR_LOGICAL,     // left op right, for `and` and `or`
    EXPR_COMPARE,     // value items: the first operand, then an EXPR_COMPARISON for each further one
    EXPR_CONDITIONAL, // items[0] if items[1] else items[2]
    EXPR_LAMBDA,      // lambda parameters: value
    EXPR_TUPLE,       // (items)
    EXPR_LIST,        // [items]
    EXPR_SET,         // {items}
    EXPR_DICT,        // {items}: each is an EXPR_PAIR or an EXPR_DOUBLE_STARRED
    EXPR_LIST_COMP,   // [value items]: the items are an EXPR_FOR, then any of EXPR_FOR and EXPR_IF
    EXPR_GENERATOR,   // (value items), likewise
    EXPR_DICT_COMP,   // {value items}, likewise; the value is an EXPR_PAIR

    // These stand only within one of the above.
    EXPR_STARRED,        // *value: in a call, tuple, list or set
    EXPR_DOUBLE_STARRED, // **value: in a call or dict
    EXPR_KEYWORD,        // name=value: in a call; no name comes twice, and no plain argument follows
    EXPR_SLICE,          // items[0]:items[1]:items[2], any of them NULL: as an index, or in a tuple that is one
    EXPR_COMPARISON,     // op value
    EXPR_PAIR,           // left: right
    EXPR_FOR,            // for left in right; `left` is a target
    EXPR_IF,             // if value
} ExprKind;

typedef struct Identifier {
    Name name; // NULL where there is none
    Span span;
} Identifier;

typedef enum ParameterKind {
    PARAMETER_PLAIN,
    PARAMETER_KEYWORD_ONLY,  // after `*` or `*args`; the bare `*` is not in the list
    PARAMETER_REST,          // *args
    PARAMETER_REST_KEYWORDS, // **keywords
} ParameterKind;

typedef struct Parameter {
    ParameterKind kind;
    Name name;
    Span span;           // of the name
    Expr *annotation;    // or NULL
    Expr *default_value; // or NULL
} Parameter;

// The names differ, and the kinds come in the order that Python demands.
typedef struct Parameters {
    Parameter *items;
    int count;
} Parameters;

// An expression takes only 32 bytes, as a large model has millions. `vec_each(item, expr)` visits its items.
struct Expr {
    ExprKind kind : 8;
    Operator op : 8;
    unsigned height : 15;   // 1 for a leaf
    bool parenthesised : 1; // whether it stands in parentheses, which only a tuple's or generator's span includes
    int count;
    Span span;
    union {
        Expr *value, *left;
        int64_t integer;
        double real;
    };
    union {
        Name name, string;
        Expr *right, *index;
        Expr **items;
        Parameters *parameters;
    };
};

typedef struct Exprs {
    Expr **items;
    int count;
} Exprs;

// The statements of a block.
typedef struct Suite {
    Stmt **items;
    int count;
} Suite;

typedef struct Identifiers {
    Identifier *items;
    int count;
} Identifiers;

// A function or a class.
typedef struct Definition {
    Name name;
    Span span;                  // of the name
    Exprs decorators;           // without their `@`
    Parameters type_parameters; // `[n, m: int]`
    Parameters parameters;
    Expr *returns;                 // the annotation, or NULL
    Exprs bases;                   // of a class
    Suite parsed_body;             // `definition_body` gives it
    struct DeferredBody *deferred; // NULL unless the body has still to be parsed
    bool has_errors;               // whether a syntax error lies anywhere within the body
} Definition;

// Returns the statements of a function or a class, and parses them first if that was put off.
Suite definition_body(const Definition *definition);

// `a.b as c` in an import.
typedef struct ImportItem {
    Identifier path;  // with its dots
    Identifier alias; // or none
} ImportItem;

typedef struct Import {
    int level;         // the dots that lead a relative module
    Identifier module; // after `from`, less those dots; none in `import a` and `from . import a`
    ImportItem *items; // none for `*`
    int count;
} Import;

// A target is a name, attribute or subscript, or a tuple or list of targets, one of which may be starred.
typedef enum StmtKind {
    STMT_EXPR,      // value
    STMT_ASSIGN,    // targets[0] = targets[1] = value
    STMT_ANNOTATED, // target: annotation = value; the value may be NULL
    STMT_AUGMENTED, // target op= value
    STMT_RETURN,    // return value; it may be NULL
    STMT_ASSERT,    // assert value, message; the message may be NULL
    STMT_IF,        // if value: body else: otherwise; an `elif` is an `else` that holds one STMT_IF
    STMT_FOR,       // for target in value: body
    STMT_WHILE,     // while value: body
    STMT_WITH,      // with value as target: body; the target may be NULL; `with a, b:` is two, nested
    STMT_BREAK,
    STMT_CONTINUE,
    STMT_PASS,
    STMT_DEF,         // definition
    STMT_CLASS,       // definition
    STMT_IMPORT,      // import
    STMT_FROM_IMPORT, // import
    STMT_ERROR,       // bound: a syntax error that has been reported, and the names it may have meant to bind
} StmtKind;

struct Stmt {
    StmtKind kind;
    Operator op;
    Span span; // all of it, with decorators and blocks
    Expr *value;
    union {
        Exprs targets;
        Identifiers bound;
        Definition *definition;
        Import *import;
        Expr *message;
        struct {
            Expr *target, *annotation;
        };
    };
    Suite body, otherwise;
};

typedef struct SyntaxTree {
    Source *source;
    Suite body;
    bool has_errors;
} SyntaxTree;

// Gives an operator as it is written, such as "+" or "not in".
const char *operator_spelling(Operator op);
// Names a kind of expression for a message, as "a tuple" or "a call".
const char *expr_kind_name(ExprKind kind);

// Where the name of an EXPR_NAME, EXPR_ATTRIBUTE or EXPR_KEYWORD stands.
Span expr_name_span(const Expr *expr);

// Calls `visit` on each expression directly within `expr`.
void expr_each_child(const Expr *expr, void (*visit)(const Expr *child, void *data), void *data);

void target_each_name(const Expr *target, void (*visit)(Identifier name, void *data), void *data);
// Calls `visit` on each name that `stmt` itself binds, leaving out those bound within its blocks.
void stmt_each_bound_name(Context *ctx, const Stmt *stmt, void (*visit)(Identifier name, void *data), void *data);

// The string that opens a block, or NULL.
const char *suite_docstring(Suite suite);
