// Parses each file named on standard input, and prints a line of JSON for it: the tree, or null if it has errors.
#include <jansson.h>
#include <stdio.h>

#include "parser/parser.h"
#include "support/context.h"

static json_t *dump_expr(Context *ctx, const Expr *expr);

static json_t *dump_exprs(Context *ctx, Exprs exprs) {
    json_t *list = json_array();
    vec_each(item, &exprs) json_array_append_new(list, dump_expr(ctx, *item));
    return list;
}

static json_t *dump_parameters(Context *ctx, const Parameters *parameters) {
    json_t *list = json_array();
    vec_each(item, parameters)
        json_array_append_new(list, json_pack("[isoo]", item->kind, item->name, dump_expr(ctx, item->annotation),
                                              dump_expr(ctx, item->default_value)));
    return list;
}

typedef struct Children {
    Context *ctx;
    json_t *list;
} Children;

static void dump_child(const Expr *child, void *data) {
    const Children *children = data;
    json_array_append_new(children->list, dump_expr(children->ctx, child));
}

static json_t *dump_detail(Context *ctx, const Expr *expr) {
    switch (expr->kind) {
    case EXPR_BOOL:
    case EXPR_INT: return json_integer(expr->integer);
    case EXPR_FLOAT: return json_sprintf("%.17g", expr->real);
    case EXPR_STRING:
    case EXPR_NAME:
    case EXPR_ATTRIBUTE:
    case EXPR_KEYWORD: return json_string(expr->name);
    case EXPR_LAMBDA: return dump_parameters(ctx, expr->parameters);
    case EXPR_SLICE: return json_pack("[bbb]", !!expr->items[0], !!expr->items[1], !!expr->items[2]);
    default: return json_string(operator_spelling(expr->op));
    }
}

// [kind, detail, children...]
static json_t *dump_expr(Context *ctx, const Expr *expr) {
    if (!expr) return json_null();
    Children children = {ctx, json_pack("[so]", expr_kind_name(expr->kind), dump_detail(ctx, expr))};
    expr_each_child(expr, dump_child, &children);
    return children.list;
}

static json_t *dump_suite(Context *ctx, Suite suite);

static json_t *dump_definition(Context *ctx, const Definition *definition) {
    return json_pack("[soooooo]", definition->name, dump_exprs(ctx, definition->decorators),
                     dump_parameters(ctx, &definition->type_parameters), dump_parameters(ctx, &definition->parameters),
                     dump_expr(ctx, definition->returns), dump_exprs(ctx, definition->bases),
                     dump_suite(ctx, definition_body(definition)));
}

static json_t *dump_parts(Context *ctx, const Stmt *stmt) {
    switch (stmt->kind) {
    case STMT_ASSIGN: return dump_exprs(ctx, stmt->targets);
    case STMT_DEF:
    case STMT_CLASS: return dump_definition(ctx, stmt->definition);
    case STMT_IMPORT:
    case STMT_FROM_IMPORT: {
        json_t *parts = json_pack("[is?]", stmt->import->level, stmt->import->module.name);
        vec_each(item, stmt->import)
            json_array_append_new(parts, json_pack("[ss?]", item->path.name, item->alias.name));
        return parts;
    }
    case STMT_ASSERT: return json_pack("[o]", dump_expr(ctx, stmt->message));
    case STMT_AUGMENTED: return json_pack("[os]", dump_expr(ctx, stmt->target), operator_spelling(stmt->op));
    case STMT_ANNOTATED: return json_pack("[oo]", dump_expr(ctx, stmt->target), dump_expr(ctx, stmt->annotation));
    default: return stmt->target ? json_pack("[o]", dump_expr(ctx, stmt->target)) : json_array();
    }
}

// [kind, value, parts, body, otherwise] for each statement
static json_t *dump_suite(Context *ctx, Suite suite) {
    json_t *list = json_array();
    vec_each(item, &suite) {
        const Stmt *stmt = *item;
        json_array_append_new(list, json_pack("[ioooo]", stmt->kind, dump_expr(ctx, stmt->value), dump_parts(ctx, stmt),
                                              dump_suite(ctx, stmt->body), dump_suite(ctx, stmt->otherwise)));
    }
    return list;
}

// With any argument, it parses the bodies of functions lazily.
int main(int argument_count, char **arguments) {
    (void)arguments;
    char path[4096];
    while (fgets(path, sizeof path, stdin)) {
        path[strcspn(path, "\n")] = '\0';
        Context *ctx = context_create();
        Source *source = source_load(ctx, path);
        if (!source) return 1;
        const SyntaxTree *tree = argument_count > 1 ? parse_file_lazily(ctx, source) : parse_file(ctx, source);
        if (tree->has_errors != errors_since(ctx, 0)) return 1;
        json_t *dump = tree->has_errors ? json_null() : dump_suite(ctx, tree->body);
        json_dumpf(dump, stdout, JSON_ENCODE_ANY | JSON_COMPACT);
        putchar('\n');
        json_decref(dump);
        context_destroy(ctx);
    }
    return 0;
}
