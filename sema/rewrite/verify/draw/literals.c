#include "sema/rewrite/verify/draw/literals.h"

#include <math.h>

enum { MOST_LITERALS = 256 };

void literals_add(Arena *arena, Literals *literals, Value value) {
    if (value_is_sequence(value))
        vec_each(item, value.list) literals_add(arena, literals, *item);
    if (!value_is_number(value) || value.kind == VALUE_BOOL || literals->count == MOST_LITERALS) return;
    vec_each(known, literals)
        if (value_equal(*known, value)) return;
    vec_push(arena, literals, value);
}

typedef struct LiteralReader {
    Context *ctx;
    const Class *target;
    const Closure *closure; // whose code is being read
    Map *seen;              // the closures that have been read
    Literals *literals;
    const Names *dims;  // or NULL
    bool *reads_shapes; // is set where the code names one of those, or asks for a shape
} LiteralReader;

static void read_closure(LiteralReader reader, const Closure *closure);

// Whether the expression is arithmetic on literals alone, such as `-2**15` or `1 / 6`. `number` is then its value.
static bool fold_expr(const Expr *expr, double *number) {
    double left = 0, right = 0;
    if (expr->kind == EXPR_INT || expr->kind == EXPR_FLOAT) {
        *number = expr->kind == EXPR_INT ? (double)expr->integer : expr->real;
        return true;
    }
    if (expr->kind == EXPR_UNARY && expr->op == OPERATOR_NEGATE && fold_expr(expr->value, &left)) {
        *number = -left;
        return true;
    }
    if (expr->kind != EXPR_BINARY || !fold_expr(expr->left, &left) || !fold_expr(expr->right, &right)) return false;
    switch (expr->op) {
    case OPERATOR_ADD: *number = left + right; return true;
    case OPERATOR_SUBTRACT: *number = left - right; return true;
    case OPERATOR_MULTIPLY: *number = left * right; return true;
    case OPERATOR_DIVIDE: *number = left / right; return true;
    case OPERATOR_POWER: *number = pow(left, right); return true;
    case OPERATOR_SHIFT_LEFT: *number = left * exp2(right); return true;
    default: return false;
    }
}

static void read_expr(const Expr *expr, void *data) {
    const LiteralReader *reader = data;
    Arena *arena = reader->ctx->arena;
    double number;
    if (fold_expr(expr, &number)) {
        bool is_whole = expr->kind != EXPR_FLOAT && number == rint(number) && fabs(number) <= 0x1p53;
        literals_add(arena, reader->literals, is_whole ? value_int((int64_t)number) : value_float(number));
    }
    if (expr->kind == EXPR_STRING && (str_equal(expr->string, "inf") || str_equal(expr->string, "-inf")))
        literals_add(arena, reader->literals, value_float(INFINITY));
    if (reader->dims && expr->kind == EXPR_NAME) *reader->reads_shapes |= names_contain(reader->dims, expr->name);
    if (reader->dims && expr->kind == EXPR_ATTRIBUTE)
        *reader->reads_shapes |= str_equal(expr->name, "shape") || str_equal(expr->name, "ndim") ||
                                 str_equal(expr->name, "nbytes") || str_equal(expr->name, "size");
    const Binding *binding = expr->kind == EXPR_NAME ? scope_find(reader->closure->scope, expr->name) : NULL;
    if (expr->kind == EXPR_ATTRIBUTE && reader->target) binding = scope_find_own(reader->target->members, expr->name);
    if (binding) literals_add(arena, reader->literals, binding->value);
    if (binding && value_as(binding->value, OBJECT_CLOSURE))
        read_closure(*reader, value_as(binding->value, OBJECT_CLOSURE));
    expr_each_child(expr, read_expr, data);
}

static void read_suite(LiteralReader *reader, Suite suite) {
    vec_each(stmt, &suite) {
        if ((*stmt)->value) read_expr((*stmt)->value, reader);
        read_suite(reader, (*stmt)->body);
        read_suite(reader, (*stmt)->otherwise);
    }
}

static void read_closure(LiteralReader reader, const Closure *closure) {
    if (map_get(reader.seen, closure)) return;
    map_put(reader.ctx->arena, reader.seen, closure, closure);
    reader.closure = closure;
    if (closure->definition) read_suite(&reader, definition_body(closure->definition->definition));
    else read_expr(closure->lambda_body, &reader);
}

Literals literals_of_rule(Context *ctx, const Class *target, const Closure *pattern, const Closure *replacement) {
    Literals literals = {0};
    LiteralReader reader = {.ctx = ctx, .target = target, .seen = &(Map){0}, .literals = &literals};
    read_closure(reader, pattern);
    read_closure(reader, replacement);
    return literals;
}

bool closure_reads_shapes(Context *ctx, const Closure *closure, const Names *dims) {
    bool reads_shapes = false;
    LiteralReader reader = {
        .ctx = ctx, .seen = &(Map){0}, .literals = &(Literals){0}, .dims = dims, .reads_shapes = &reads_shapes};
    read_closure(reader, closure);
    return reads_shapes;
}

void literals_add_of_function(Arena *arena, Literals *literals, const Function *function) {
    block_each(node, function->body) {
        for (int i = 0; node->kind == NODE_CALL && i < node->call.signature->count; i++) {
            Value argument = node->call.args[i];
            const Tensor *tensor = argument.kind == VALUE_NODE ? node_constant(argument.node) : NULL;
            if (tensor && tensor_count(tensor) == 1) literals_add(arena, literals, value_float(tensor_real(tensor, 0)));
            if (node->call.signature->params[i].kind == PARAM_NUMBER || argument.kind == VALUE_FLOAT)
                literals_add(arena, literals, argument);
        }
    }
}
