// Prints modules, functions and their statements.
#include "sema/ir/builder.h"
#include "sema/ir/print/printer.h"

enum { INDENT_WIDTH = 4 };

static void print_definition(Printer *printer, Function *function, Name name);
static void print_block(Printer *printer, Block *block, Name result_name);

static void start_line(Printer *printer, const char *text) {
    text_repeat(printer->out, ' ', (size_t)printer->depth * INDENT_WIDTH);
    text_append(printer->out, text);
}

static void print_dict_line(Printer *printer, const char *callee, const Dict *dict) {
    if (dict->count == 0) return;
    start_line(printer, callee);
    vec_each(entry, dict) {
        text_append(printer->out, entry > dict->items ? ", " : "({");
        value_print(printer->out, entry->key);
        text_append(printer->out, ": ");
        print_argument(printer, entry->value, &(Node){0});
    }
    text_append(printer->out, "})\n");
}

// Whether the node would get the same type without an annotation.
static bool has_inferred_type(Printer *printer, const Node *node) {
    if (node_is(node, "alias")) return type_equal(node->type, node_operand(node, 0)->type);
    if (node->kind != NODE_CALL) return true;
    Call call = node->call;
    call.args = COPY_ARRAY(printer->scratch, Value, call.args, call.signature->count);
    int mark = diagnostics_mark(printer->ctx);
    const Type *inferred = call_infer(printer->ctx, &call, node->span, NULL);
    diagnostics_retract(printer->ctx, mark);
    return inferred && type_equal(inferred, node->type);
}

static bool shows_type(Printer *printer, const Node *node) {
    bool says_little = printer->options->terse || node->type->kind == TYPE_CALLABLE || node->type->kind == TYPE_ANY;
    return !says_little || !has_inferred_type(printer, node);
}

static void start_binding(Printer *printer, Name name, const Type *shown_type) {
    start_line(printer, name);
    if (shown_type) {
        text_append(printer->out, ": ");
        print_type(printer, shown_type, TYPE_IN_BODY);
    }
    text_append(printer->out, " = ");
}

static void print_branches(Printer *printer, const Node *node, Name name) {
    start_line(printer, "if ");
    print_operand(printer, node->operand, node);
    text_append(printer->out, ":\n");
    printer->depth++;
    print_block(printer, node->then_block, name);
    printer->depth--;
    start_line(printer, "else:\n");
    printer->depth++;
    print_block(printer, node->else_block, name);
    printer->depth--;
}

// `name` is NULL unless the node must take that one.
static void print_binding(Printer *printer, Node *node, Name name) {
    bool is_bare = !name && !node->name && !node->uses && node->kind == NODE_CALL && !node_is_pure(node) &&
                   node->type->kind == TYPE_TUPLE && node->type->count == 0;
    if (!name && !is_bare) name = name_node(printer, node);
    if (node->kind == NODE_IF) {
        print_branches(printer, node, name);
    } else if (node->kind == NODE_FUNCTION) {
        print_definition(printer, node->function, name);
    } else {
        if (is_bare) start_line(printer, "");
        else start_binding(printer, name, shows_type(printer, node) ? node->type : NULL);
        print_call(printer, node);
        text_append(printer->out, "\n");
    }
}

static bool is_used_outside(const Printer *printer, const Node *node, const Node *head) {
    use_each(use, node) {
        const Node *user = use->user;
        while (is_inlined(user)) user = user->uses->user;
        while (user->block != node->block) user = user->block->owner;
        if (map_get(&printer->dataflow_heads, user) != head) return true;
    }
    return false;
}

// Prints the dataflow block that begins at `head`, and returns the node after it.
static Node *print_dataflow(Printer *printer, Node *head) {
    Node *end = head;
    for (; end->kind != NODE_RETURN && (end->dataflow == head->dataflow || is_inlined(end)); end = end->next)
        map_put(printer->scratch, &printer->dataflow_heads, end, head);
    start_line(printer, "with R.dataflow():\n");
    printer->depth++;
    for (Node *node = head; node != end; node = node->next)
        if (!is_inlined(node)) print_binding(printer, node, NULL);
    start_line(printer, "R.output(");
    int outputs = 0;
    for (const Node *node = head; node != end; node = node->next)
        if (!is_inlined(node) && is_used_outside(printer, node, head))
            text_printf(printer->out, "%s%s", outputs++ ? ", " : "", (Name)map_get(&printer->names, node));
    text_append(printer->out, ")\n");
    printer->depth--;
    return end;
}

// A branch ends by binding `result_name`. A function's body, for which that is NULL, ends in `return`.
static void print_block(Printer *printer, Block *block, Name result_name) {
    const Node *result = block_result(block);
    for (Node *node = block->first; node != block->last;) {
        if (is_inlined(node)) {
            node = node->next;
        } else if (node->dataflow) {
            node = print_dataflow(printer, node);
        } else if (result_name && node == result && node->next == block->last && node->kind != NODE_FUNCTION) {
            print_binding(printer, node, result_name);
            return;
        } else {
            print_binding(printer, node, NULL);
            node = node->next;
        }
    }
    if (result_name) start_binding(printer, result_name, shows_type(printer, result) ? result->type : NULL);
    else start_line(printer, "return ");
    print_operand(printer, result, block->last);
    text_append(printer->out, "\n");
}

// What a function's body must declare before its first binding.
typedef struct Preamble {
    Printer *printer;
    bool calls_module;
} Preamble;

static void note_needs(Node *node, void *data) {
    Preamble *preamble = data;
    Printer *printer = preamble->printer;
    bool is_typed = !node_is_leaf(node) && !type_is_static(node->type) && shows_type(printer, node);
    node_collect_vars(printer->scratch, node, is_typed, &printer->declared);
    preamble->calls_module |= node->kind == NODE_LITERAL && node->literal.kind == VALUE_FUNCTION;
}

static void print_body(Printer *printer, Function *function) {
    int known_dims = printer->declared.count;
    Preamble preamble = {.printer = printer};
    if (!printer->options->terse)
        vec_each(param, &function->params)
            type_collect_vars(printer->scratch, (*param)->type, true, &printer->declared);
    visit_nodes(function->body, false, note_needs, &preamble);
    for (int i = known_dims; i < printer->declared.count; i++) {
        const Dim *renamed = dim_lookup(&printer->dims, printer->declared.items[i]);
        start_line(printer, renamed ? dim_as_var(*renamed) : printer->declared.items[i]);
        text_append(printer->out, " = T.int64()\n");
    }
    print_dict_line(printer, "R.func_attr", &function->attrs);
    if (preamble.calls_module && printer->class_name) {
        start_line(printer, "cls = ");
        text_printf(printer->out, "%s\n", printer->class_name);
    }
    print_block(printer, function->body, NULL);
}

static void print_param(Printer *printer, const Node *param) {
    const Type *type = param->type;
    // An int64 scalar is the dimension of its own name, with no more said.
    if (type->kind == TYPE_PRIM && type->dims && dim_as_var(*type->dims) == param->name &&
        !dim_lookup(&printer->dims, param->name)) {
        map_put(printer->scratch, &printer->names, param, param->name);
        vec_push(printer->scratch, &printer->declared, param->name);
        type = type_prim(printer->ctx, SCALAR_INT64);
    } else {
        name_node(printer, param);
    }
    text_printf(printer->out, "%s: ", (Name)map_get(&printer->names, param));
    print_type(printer, type, TYPE_IN_SIGNATURE);
}

static void print_definition(Printer *printer, Function *function, Name name) {
    Text *out = printer->out;
    int outer_dims = printer->declared.count;
    bool is_private = function->is_private && !function->body->owner;
    start_line(printer, "@R.function");
    if (is_private) text_append(out, function->is_pure ? "(private=True)" : "(pure=False, private=True)");
    else if (!function->is_pure) text_append(out, "(pure=False)");
    text_append(out, "\n");
    start_line(printer, "def ");
    text_printf(out, "%s(", name);
    vec_each(param, &function->params) {
        if (param > function->params.items) text_append(out, ", ");
        print_param(printer, *param);
    }
    text_append(out, ") -> ");
    print_type(printer, function->type->result, TYPE_IN_SIGNATURE);
    text_append(out, ":\n");
    printer->depth++;
    print_body(printer, function);
    printer->depth--;
    printer->declared.count = outer_dims;
}

static void print_global(Printer *printer, Function *function) {
    Name name = map_get(&printer->names, function);
    printer->local_names = (Map){0};
    if (function->body) {
        print_definition(printer, function, name);
        return;
    }
    start_binding(printer, name, NULL);
    text_append(printer->out, "R.ExternFunc(");
    text_append_quoted(printer->out, function->symbol);
    text_append(printer->out, ")\n");
}

static void print_global_infos(Printer *printer, const Dict *infos) {
    if (infos->count == 0) return;
    Text *out = printer->out;
    start_line(printer, "I.module_global_infos({");
    vec_each(entry, infos) {
        if (entry > infos->items) text_append(out, ", ");
        value_print(out, entry->key);
        text_append(out, ": [");
        vec_each(info, entry->value.list) {
            if (info > entry->value.list->items) text_append(out, ", ");
            // Each kind is kept as the tuple of its arguments, and no two kinds take as many.
            static const char *const kinds[] = {"I.dummy_global_info", "", "R.device_mesh", "I.vdevice"};
            if (info->kind == VALUE_TUPLE && (size_t)info->list->count < COUNT_OF(kinds))
                text_append(out, kinds[info->list->count]);
            value_print(out, *info);
        }
        text_append(out, "]");
    }
    text_append(out, "})\n");
}

static void print_class_head(Printer *printer, const Module *module) {
    text_printf(printer->out, "@I.ir_module\nclass %s:\n", printer->class_name);
    printer->depth++;
    print_dict_line(printer, "I.module_attrs", &module->attrs);
    print_global_infos(printer, &module->global_infos);
    bool has_lines = module->attrs.count || module->global_infos.count;
    if (has_lines && module->functions.count) text_append(printer->out, "\n");
    if (!has_lines && !module->functions.count) start_line(printer, "pass\n");
}

void module_print(Context *ctx, const Module *module, const PrintOptions *options, Text *out) {
    Printer printer = {.ctx = ctx, .scratch = arena_create(ctx), .options = options, .out = out};
    // Bare functions see only those before them, so several go into a class.
    printer.class_name = module->name ? module->name : module->functions.count > 1 ? "Module" : NULL;
    name_globals(&printer, module);
    vec_each(file, &printer.files) {
        text_printf(out, "%s = R.weights(", file->variable);
        text_append_quoted(out, file->path);
        text_append(out, file == &vec_last(&printer.files) ? ")\n\n" : ")\n");
    }
    if (printer.class_name) print_class_head(&printer, module);
    vec_each(function, &module->functions) {
        if (function > module->functions.items) text_append(out, "\n");
        print_global(&printer, *function);
    }
    arena_destroy(printer.scratch);
}

void function_print(Context *ctx, Function *function, const PrintOptions *options, Text *out) {
    module_print(ctx, &(Module){.functions = {.items = &function, .count = 1, .capacity = 1}}, options, out);
}
