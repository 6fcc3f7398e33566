#include "driver/dot.h"

#include "sema/ops/op.h"

typedef struct Drawing {
    Context *ctx;
    Text *out;
    Text edges; // written last, since an edge inside a cluster would pull both its ends in
    Map ids;    // by node
    int count;  // of nodes and clusters
} Drawing;

const char *type_caption(Context *ctx, const Type *type) {
    if (type->kind == TYPE_TUPLE) return format(ctx->arena, "tuple of %d", type->count);
    if (type->kind != TYPE_TENSOR || !type->dims) return type_text(ctx, type);
    return format(ctx->arena, "%s %s", scalar_name(type->dtype.storage), dims_text(ctx, type->dims, type->rank));
}

// An opaque call is better known by what it calls.
static const char *call_caption(Context *ctx, const Call *call) {
    static const char *const callees[] = {"name", "func"};
    for (size_t i = 0; i < COUNT_OF(callees); i++) {
        Value callee = arg(LENIENT(call), callees[i]);
        if (callee.kind == VALUE_STRING) return format(ctx->arena, "%s %s", call->op->name, callee.string);
    }
    return call->op->name;
}

const char *node_caption(Context *ctx, const Node *node) {
    switch (node->kind) {
    case NODE_PARAM: return "input";
    case NODE_CONSTANT:
        return node->constant.weight && node->constant.weight->key ? node->constant.weight->key : "constant";
    case NODE_LITERAL: return value_text(ctx, node->literal);
    case NODE_CALL: return call_caption(ctx, &node->call);
    case NODE_IF: return "if";
    case NODE_FUNCTION: return "function";
    default: return "result";
    }
}

// Graphviz reads escapes and HTML entities even between quotes.
static void print_escaped(Text *out, const char *text) {
    for (; *text; text++) {
        if (*text == '&') text_append(out, "&amp;");
        else if (*text == '"' || *text == '\\') text_printf(out, "\\%c", *text);
        else text_append_bytes(out, (unsigned char)*text < ' ' ? " " : text, 1);
    }
}

static const char *node_style(const Node *node) {
    if (node->kind == NODE_PARAM || node->kind == NODE_RETURN) return ", fillcolor=\"#e5e7eb\"";
    return node_is_leaf(node) ? ", shape=plaintext, style=\"\", fontcolor=\"#6b7280\"" : "";
}

// Draws the node unless it has been, and returns its identifier.
static const char *draw_node(Drawing *drawing, const Node *node) {
    Context *ctx = drawing->ctx;
    const char *id = map_get(&drawing->ids, node);
    if (id) return id;
    id = format(ctx->arena, "n%d", drawing->count++);
    map_put(ctx->arena, &drawing->ids, node, id);

    Text *out = drawing->out;
    text_printf(out, "    %s [label=\"", id);
    if (node->name && node->kind != NODE_CONSTANT) {
        print_escaped(out, node->name);
        text_append(out, " = ");
    }
    print_escaped(out, node_caption(ctx, node));
    if (node->kind != NODE_RETURN && node->kind != NODE_LITERAL) {
        text_append(out, "\\n");
        print_escaped(out, type_caption(ctx, node->type));
    }
    text_printf(out, "\"%s];\n", node_style(node));
    return id;
}

static void draw_edge(Drawing *drawing, const Node *from, const Node *to, const char *style) {
    const char *tail = draw_node(drawing, from), *head = draw_node(drawing, to);
    text_printf(&drawing->edges, "  %s -> %s%s;\n", tail, head, style);
}

// `function` is NULL for a branch.
static void draw_block(Drawing *drawing, const char *title, const Function *function, const Block *block) {
    text_printf(drawing->out, "  subgraph cluster_%d {\n    label=\"", drawing->count++);
    print_escaped(drawing->out, title ? title : "");
    text_append(drawing->out, "\";\n");
    for (int i = 0; function && i < function->params.count; i++) draw_node(drawing, function->params.items[i]);
    for (const Node *node = block->first; node; node = node->next) {
        draw_node(drawing, node);
        for (int i = 0; i < node->operand_count; i++) draw_edge(drawing, node_operand(node, i), node, "");
        Block *inner[2];
        for (int i = 0, count = node_blocks(node, inner); i < count; i++) {
            if (node->kind == NODE_FUNCTION) draw_block(drawing, node->name, node->function, inner[i]);
            else draw_block(drawing, i ? "else" : "then", NULL, inner[i]);
            draw_edge(drawing, inner[i]->last, node, " [style=dashed]");
        }
    }
    text_append(drawing->out, "  }\n");
}

void module_print_dot(Context *ctx, const Module *module, Text *out) {
    Drawing drawing = {ctx, out, {ctx->arena}};
    text_append(out, "digraph {\n"
                     "  graph [fontname=Helvetica, color=\"#9ca3af\"];\n"
                     "  node [fontname=Helvetica, fontsize=10, shape=box, style=\"rounded,filled\", "
                     "fillcolor=\"#dbeafe\"];\n");
    vec_each(function, &module->functions) {
        if ((*function)->body) draw_block(&drawing, (*function)->name, *function, (*function)->body);
    }
    text_printf(out, "%s}\n", text_string(&drawing.edges));
}
