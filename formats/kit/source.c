#include "formats/kit/source.h"

#include <ctype.h>
#include <math.h>

#include "formats/kit/spelling.h"
#include "parser/format.h"
#include "parser/token.h"

// A value with no name is written where it is used, to this depth. A plain vector of this length is written out.
enum { MAX_NESTING = 4, MAX_INLINE_ELEMENTS = 4 };

typedef struct Writer {
    Context *ctx;
    Text out;
    Weights weights;
    Map keys;       // by tensor
    Map names;      // by node
    Map taken;      // by name
    Names helpers;  // what the text needs from nn.nhwc
    Name statement; // the name that is being bound
} Writer;

static void write_node(Writer *writer, const Node *node, const char *role);

static void write_helper(Writer *writer, const char *helper) {
    Name name = intern(writer->ctx, helper);
    if (!names_contain(&writer->helpers, name)) vec_push(writer->ctx->arena, &writer->helpers, name);
    text_append(&writer->out, helper);
}

static void write_dtype(Writer *writer, DType dtype) {
    if (!dtype.quant || dtype_per_channel(dtype) || !is_nhwc_helper(scalar_name(dtype.storage))) {
        dtype_print(&writer->out, dtype, false);
        return;
    }
    write_helper(writer, scalar_name(dtype.storage));
    int exponent;
    bool is_fraction = frexpf(dtype_scale(dtype, 0), &exponent) == 0.5f && exponent <= -6 && exponent > -20;
    text_append(&writer->out, "(");
    if (is_fraction) text_printf(&writer->out, "1 / %d", 1 << (1 - exponent));
    else float_print(&writer->out, dtype_scale(dtype, 0), SCALAR_FLOAT32);
    if (dtype_zero_point(dtype, 0)) text_printf(&writer->out, ", %d", dtype_zero_point(dtype, 0));
    text_append(&writer->out, ")");
}

static void write_type(Writer *writer, const Type *type) {
    if (type->kind == TYPE_TENSOR && type_is_static(type)) {
        text_printf(&writer->out, "R.Tensor(%s, ", dims_text(writer->ctx, type->dims, type->rank));
        write_dtype(writer, type->dtype);
        text_append(&writer->out, ")");
    } else if (type->kind == TYPE_TUPLE) {
        text_append(&writer->out, "R.Tuple(");
        for (int i = 0; i < type->count; i++) {
            if (i) text_append(&writer->out, ", ");
            write_type(writer, type->fields[i]);
        }
        text_append(&writer->out, ")");
    } else {
        type_print(&writer->out, type, TYPE_IN_SIGNATURE);
    }
}

static void write_small_constant(Writer *writer, const Tensor *tensor) {
    Text *out = &writer->out;
    Scalar storage = tensor->dtype.storage;
    text_append(out, tensor->shape.rank ? "R.const([" : "R.const(");
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        if (i) text_append(out, ", ");
        if (scalar_is_float(storage)) float_print(out, tensor_get(tensor, i), storage);
        else
            value_print(out, (storage == SCALAR_BOOL ? value_bool(tensor_get_int(tensor, i))
                                                     : value_int(tensor_get_int(tensor, i))));
    }
    text_printf(out, "%s, \"%s\")", tensor->shape.rank ? "]" : "", scalar_name(storage));
}

// Its key is the name of the line that first uses it, and its role there: "conv1.w".
static void write_constant(Writer *writer, const Tensor *tensor, const char *role) {
    Context *ctx = writer->ctx;
    int64_t count = tensor_count(tensor);
    if (!tensor->dtype.quant && tensor->dtype.storage != SCALAR_UINT64 && tensor->shape.rank <= 1 && count > 0 &&
        count <= MAX_INLINE_ELEMENTS && !str_equal(role, "b")) {
        write_small_constant(writer, tensor);
        return;
    }
    const char *key = map_get(&writer->keys, tensor);
    if (!key) {
        key = format(ctx->arena, "%s.%s", writer->statement, role);
        for (int number = 2; weights_find(ctx, &writer->weights, key); number++)
            key = format(ctx->arena, "%s.%s%d", writer->statement, role, number);
        weights_add(ctx, &writer->weights, key, tensor);
        map_put(ctx->arena, &writer->keys, tensor, key);
    }
    text_printf(&writer->out, "W[\"%s\"]", key);
}

static void write_value(Writer *writer, Value value, const char *role) {
    Text *out = &writer->out;
    if (value.kind == VALUE_NODE) {
        write_node(writer, value.node, role);
    } else if (value.kind == VALUE_DTYPE) {
        write_dtype(writer, *value.dtype);
    } else if (value.kind == VALUE_TYPE) {
        write_type(writer, value.type);
    } else if (value.kind == VALUE_FLOAT && value.real == (float)value.real &&
               (str_equal(role, "alpha") || str_equal(role, "epsilon"))) {
        float_print(out, value.real, SCALAR_FLOAT32);
    } else if (value_is_sequence(value)) {
        text_append(out, "(");
        for (int i = 0; i < value.list->count; i++) {
            if (i) text_append(out, ", ");
            write_value(writer, value.list->items[i], role);
        }
        text_append(out, value.list->count == 1 ? ",)" : ")");
    } else if (value.kind == VALUE_DICT) {
        text_append(out, "{");
        vec_each(entry, value.dict) {
            text_printf(out, "%s%s: ", entry > value.dict->items ? ", " : "", value_text(writer->ctx, entry->key));
            write_value(writer, entry->value, role);
        }
        text_append(out, "}");
    } else {
        value_print(out, value);
    }
}

// Python's sign for a call of arithmetic on floats, or NULL.
static const char *infix_sign(const Node *node) {
    static const char *const ops[] = {"add", "subtract", "multiply", "divide"}, *const signs[] = {"+", "-", "*", "/"};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (node_is(node, ops[i]) && scalar_is_float(node->type->dtype.storage)) return signs[i];
    return NULL;
}

enum { SUM_PRECEDENCE, PRODUCT_PRECEDENCE, SUBSCRIPT_PRECEDENCE };

static int precedence(const char *sign) {
    return *sign == '*' || *sign == '/' ? PRODUCT_PRECEDENCE : SUM_PRECEDENCE;
}

// Writes an operand, in brackets if it is arithmetic that binds less tightly than `least_precedence`.
static void write_bracketed(Writer *writer, const Node *node, int least_precedence, const char *role) {
    const char *sign = map_get(&writer->names, node) ? NULL : infix_sign(node);
    bool needs_brackets = sign && precedence(sign) < least_precedence;
    if (needs_brackets) text_append(&writer->out, "(");
    write_node(writer, node, role);
    if (needs_brackets) text_append(&writer->out, ")");
}

// A number takes the type of the tensor beside it, so it needs no `R.const`.
static void write_infix_operand(Writer *writer, const Node *call, int side) {
    const Node *operand = node_operand(call, side), *other = node_operand(call, 1 - side);
    const Tensor *constant = operand->kind == NODE_CONSTANT ? node_constant(operand) : NULL;
    if (constant && constant->shape.rank == 0 && isfinite(tensor_get(constant, 0)) && other->kind != NODE_CONSTANT) {
        float_print(&writer->out, tensor_get(constant, 0), constant->dtype.storage);
        return;
    }
    bool follows_layer =
        node_is(other, "matmul") || (other->kind == NODE_CALL && str_starts_with(other->call.op->name, "nn.conv"));
    write_bracketed(writer, operand, precedence(infix_sign(call)) + side,
                    follows_layer && node_is(call, "add") ? "b" : "value");
}

static void write_call(Writer *writer, const Node *node) {
    Text *out = &writer->out;
    if (infix_sign(node)) {
        write_infix_operand(writer, node, 0);
        text_printf(out, " %s ", infix_sign(node));
        write_infix_operand(writer, node, 1);
        return;
    }
    const char *subscript = spell_subscript(writer->ctx, node);
    if (subscript) {
        write_bracketed(writer, node_operand(node, 0), SUBSCRIPT_PRECEDENCE, "value");
        text_printf(out, "[%s]", subscript);
        return;
    }
    if (node_is(node, "tuple")) {
        write_value(writer, node->call.args[0], "value");
        return;
    }
    Spelling spelling = spell_call(writer->ctx, node);
    if (is_nhwc_helper(spelling.callee)) write_helper(writer, spelling.callee);
    else text_printf(out, "R.%s", spelling.callee);
    text_append(out, "(");
    for (int i = 0; i < spelling.count; i++) {
        const SpeltArgument *argument = &spelling.arguments[i];
        if (i) text_append(out, ", ");
        if (argument->keyword) text_printf(out, "%s=", argument->keyword);
        write_value(writer, argument->value, argument->role);
    }
    text_append(out, ")");
}

static void write_node(Writer *writer, const Node *node, const char *role) {
    Name name = map_get(&writer->names, node);
    if (name) text_append(&writer->out, name);
    else if (node->kind == NODE_CONSTANT) write_constant(writer, node->constant.tensor, role);
    else if (node->kind != NODE_LITERAL) write_call(writer, node);
    else write_value(writer, node->literal, role);
}

static bool is_free(const Writer *writer, Name name) {
    bool is_predefined = strchr("IRTW", name[0]) && !name[1];
    return !map_get(&writer->taken, name) && !is_predefined && !is_nhwc_helper(name) && !str_equal(name, "float");
}

// The parameters and the calls that get a line of their own.
static Nodes named_nodes(Context *ctx, const Function *function) {
    Nodes nodes = {0};
    vec_each(param, &function->params) vec_push(ctx->arena, &nodes, *param);
    block_each(node, function->body) {
        node->index = 1; // how deep its expression is, or 0 if it has a name
        for (int i = 0; i < node->operand_count; i++)
            if (!node_is_leaf(node_operand(node, i))) node->index = MAX(node->index, node_operand(node, i)->index + 1);
        bool is_result = node == block_result(function->body) && node_is(node, "tuple");
        if (!is_result && (node->name || node_use_count(node) != 1 || node->index > MAX_NESTING)) {
            node->index = 0;
            vec_push(ctx->arena, &nodes, node);
        }
    }
    return nodes;
}

static Name stem_of(Context *ctx, const Node *node) {
    return node->name && is_identifier(node->name) ? node->name : intern(ctx, node->kind == NODE_PARAM ? "x" : "v");
}

// Nodes that share a name are numbered from 1.
static void choose_names(Writer *writer, Nodes nodes) {
    typedef struct Stem {
        int uses, last;
    } Stem;
    Context *ctx = writer->ctx;
    Map stems = {0};
    writer->taken = (Map){0};
    vec_each(node, &nodes) {
        if (!map_get(&stems, stem_of(ctx, *node)))
            map_put(ctx->arena, &stems, stem_of(ctx, *node), NEW(ctx->arena, Stem));
        ((Stem *)map_get(&stems, stem_of(ctx, *node)))->uses++;
    }
    vec_each(node, &nodes) {
        Name base = stem_of(ctx, *node), name = base;
        Stem *stem = map_get(&stems, base);
        const char *joint = isdigit((unsigned char)base[strlen(base) - 1]) ? "_" : "";
        while ((name == base && stem->uses > 1) || !is_free(writer, name))
            name = intern(ctx, format(ctx->arena, "%s%s%d", base, joint, ++stem->last));
        map_put(ctx->arena, &writer->taken, name, name);
        map_put(ctx->arena, &writer->names, *node, name);
        (*node)->name = name;
    }
}

static void write_function(Writer *writer, Function *function) {
    Text *out = &writer->out;
    Nodes nodes = named_nodes(writer->ctx, function);
    choose_names(writer, nodes);
    text_printf(out, "\n\n@R.function%s\ndef %s(", function->is_pure ? "" : "(pure=False)", function->name);
    vec_each(param, &function->params) {
        text_printf(out, "%s%s: ", param > function->params.items ? ", " : "", (Name)map_get(&writer->names, *param));
        write_type(writer, (*param)->type);
    }
    text_append(out, "):\n");
    writer->statement = function->name;
    if (function->attrs.count) {
        text_append(out, "    R.func_attr(");
        write_value(writer, (Value){VALUE_DICT, .dict = &function->attrs}, "initial");
        text_append(out, ")\n");
    }
    for (int i = function->params.count; i < nodes.count; i++) {
        writer->statement = map_get(&writer->names, nodes.items[i]);
        text_printf(out, "    %s = ", writer->statement);
        write_call(writer, nodes.items[i]);
        text_append(out, "\n");
    }
    writer->statement = "result";
    text_append(out, "    return ");
    write_node(writer, block_result(function->body), "value");
    text_append(out, "\n");
}

static void write_header(const Writer *writer, const char *comment, const char *weights_path, Text *out) {
    text_append(out, "# ");
    for (const char *c = comment; *c; c++) text_repeat(out, isprint((unsigned char)*c) ? *c : '?', 1);
    text_append(out, "\n");
    const char *lead = "\nfrom nn.nhwc import ";
    for (const char *const *helper = nhwc_helpers; *helper; helper++) {
        if (!names_contain(&writer->helpers, intern(writer->ctx, *helper))) continue;
        text_printf(out, "%s%s", lead, *helper);
        lead = ", ";
    }
    if (writer->helpers.count) text_append(out, "\n");
    if (writer->weights.in_order.count == 0) return;
    text_append(out, "\nW = R.weights(");
    text_append_quoted(out, weights_path);
    text_append(out, ")\n");
}

ModelSource model_source(Context *ctx, const Module *module, const char *comment, const char *weights_path) {
    Writer writer = {ctx, {ctx->arena}};
    vec_each(function, &module->functions) write_function(&writer, *function);
    Text whole = {ctx->arena}, wrapped = {ctx->arena};
    write_header(&writer, comment, weights_path, &whole);
    text_append(&whole, text_string(&writer.out));
    Source *source = source_add(ctx, weights_path, text_bytes(&whole));
    return (ModelSource){text_string(source && format_source(ctx, source, &wrapped) ? &wrapped : &whole),
                         writer.weights};
}

void settle_names(Context *ctx, Function *function) {
    choose_names(&(Writer){.ctx = ctx}, named_nodes(ctx, function));
}
