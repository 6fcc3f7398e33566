// Prints what stands right of a binding's `=`: calls, constants and literals.
#include <inttypes.h>

#include "sema/ir/print/printer.h"

// A scalar that stands beside a tensor is kept as an `R.full` of it, which TVM would not accept.
static bool is_widened_scalar(const Node *node) {
    if (!node_is(node, "full") || node->type->rank != 0 || node->operand_count != 1) return false;
    const Node *scalar = node_operand(node, 0), *user = node->uses->user;
    if (node_is_leaf(scalar) && scalar->kind != NODE_PARAM) return false;
    const OpParam *params =
        user->kind == NODE_CALL && user->call.signature->count > 1 ? user->call.signature->params : NULL;
    return scalar->type->kind == TYPE_PRIM && dtype_equal(scalar->type->dtype, node->type->dtype) && params &&
           params[0].kind == PARAM_TENSOR && params[1].kind == PARAM_TENSOR && user->operand_count == 2 &&
           user->block == node->block;
}

bool is_inlined(const Node *node) {
    if (node->name || node->kind != NODE_CALL || !node->uses || node->uses->next) return false;
    // A call whose binding states another type is kept as the call and then an alias.
    const Node *user = node->uses->user;
    bool is_restated =
        user == node->next && node_is(user, "alias") && !node_is(node, "alias") && user->dataflow == node->dataflow;
    return is_restated || (node_is(node, "tuple") && !node_is(user, "tuple_get")) || is_widened_scalar(node);
}

void print_type(Printer *printer, const Type *type, TypeStyle style) {
    type_print(printer->out, printer->dims.count ? type_substitute(printer->ctx, type, &printer->dims) : type, style);
}

static void print_plain(Printer *printer, Value value) {
    value_print(printer->out, printer->dims.count ? value_freeze(printer->ctx, value, &printer->dims) : value);
}

// Prints the elements from `*next` on, as lists nested from `axis` inwards.
static void print_elements(Text *out, const Tensor *tensor, int axis, int64_t *next) {
    Scalar storage = tensor->dtype.storage;
    if (axis < tensor->shape.rank) {
        text_append(out, "[");
        for (int64_t i = 0; i < tensor->shape.dims[axis]; i++) {
            if (i) text_append(out, ", ");
            print_elements(out, tensor, axis + 1, next);
        }
        text_append(out, "]");
    } else if (scalar_is_float(storage)) {
        float_print(out, tensor_get(tensor, (*next)++), storage);
    } else {
        int64_t value = tensor_get_int(tensor, (*next)++);
        // No integer literal is that large.
        if (storage == SCALAR_UINT64 && value < 0) text_printf(out, "\"%" PRIu64 "\"", (uint64_t)value);
        else value_print(out, storage == SCALAR_BOOL ? value_bool(value) : value_int(value));
    }
}

static void print_written_out(Printer *printer, const Tensor *tensor) {
    int64_t next = 0;
    text_append(printer->out, "R.const(");
    bool is_empty = tensor_count(tensor) == 0;
    bool is_cut = printer->options->abridged && tensor_count(tensor) > LARGEST_INLINE_CONSTANT;
    if (is_empty || is_cut) text_append(printer->out, is_cut ? "..." : "[]");
    else print_elements(printer->out, tensor, 0, &next);
    text_append(printer->out, ", ");
    dtype_print(printer->out, tensor->dtype, is_cut);
    if (is_empty || is_cut) text_printf(printer->out, ", shape=%s", shape_text(printer->scratch, &tensor->shape));
    text_append(printer->out, ")");
}

// Adds a constant to the weights, once, under its old key or one that tells where it is used.
static Name store_constant(Printer *printer, const Node *constant, const Node *user) {
    const Tensor *tensor = constant->constant.tensor;
    const WeightRef *weight = constant->constant.weight;
    Name key = map_get(&printer->stored, tensor), user_name = map_get(&printer->names, user);
    if (key) return key;
    const char *base = weight && weight->file && weight->key ? weight->key : user_name ? user_name : "constant";
    const char *candidate = base;
    Weights *weights = printer->options->weights;
    if (weights_find(printer->ctx, weights, candidate))
        for (int number = weights->in_order.count; weights_find(printer->ctx, weights, candidate); number++)
            candidate = format(printer->scratch, "%s.%d", base, number);
    key = intern(printer->ctx, candidate);
    weights_add(printer->ctx, weights, key, tensor);
    map_put(printer->scratch, &printer->stored, tensor, key);
    return key;
}

static void print_constant(Printer *printer, const Node *constant, const Node *user) {
    Text *out = printer->out;
    const Tensor *tensor = constant->constant.tensor;
    const WeightRef *weight = constant->constant.weight;
    Name path = constant_file(printer, constant);
    if (!path) {
        if (tensor && tensor->data) print_written_out(printer, tensor);
        else text_append(out, weight->key);
        return;
    }
    vec_each(file, &printer->files)
        if (file->path == path) text_append(out, file->variable);
    Name key = tensor->data && printer->options->weights ? store_constant(printer, constant, user) : weight->key;
    if (!key) return; // a .npy file is its one tensor
    text_append(out, tensor->data ? "[" : ".tensor(");
    text_append_quoted(out, key);
    if (!tensor->data) {
        text_printf(out, ", %s, ", shape_text(printer->scratch, &tensor->shape));
        dtype_print(out, tensor->dtype, false);
    }
    text_append(out, tensor->data ? "]" : ")");
}

static void print_wrapped(Printer *printer, const char *before, Value value, const char *after) {
    text_append(printer->out, before);
    print_plain(printer, value);
    text_append(printer->out, after);
}

static void print_literal(Printer *printer, const Node *node) {
    Value value = node->literal;
    if (node->type->kind == TYPE_SHAPE) {
        value.kind = VALUE_LIST;
        print_wrapped(printer, "R.shape(", value, ")");
    } else if (value.kind == VALUE_DIM) {
        print_wrapped(printer, "R.prim_value(", value, ")");
    } else if (node->type->kind == TYPE_PRIM) {
        text_printf(printer->out, "R.prim_value(T.%s(", scalar_name(node->type->dtype.storage));
        print_wrapped(printer, "", value, "))");
    } else if (value.kind == VALUE_FUNCTION) {
        Name name = map_get(&printer->names, value.function);
        text_printf(printer->out, "%s%s", printer->class_name ? "cls." : "", name ? name : value.function->name);
    } else if (node->type->kind == TYPE_CALLABLE) {
        print_wrapped(printer, "R.ExternFunc(", value, ")");
    } else {
        print_wrapped(printer, value.kind == VALUE_DTYPE ? "R.dtype(" : "R.str(", value, ")");
    }
}

void print_operand(Printer *printer, const Node *node, const Node *user) {
    if (node->kind == NODE_CONSTANT) print_constant(printer, node, user);
    else if (node->kind == NODE_LITERAL) print_literal(printer, node);
    else if (is_inlined(node) && is_widened_scalar(node)) print_operand(printer, node_operand(node, 0), user);
    else if (is_inlined(node)) print_call(printer, node);
    else text_append(printer->out, map_get(&printer->names, node));
}

static void print_items(Printer *printer, const List *items, const Node *user) {
    vec_each(item, items) {
        if (item > items->items) text_append(printer->out, ", ");
        print_argument(printer, *item, user);
    }
}

void print_argument(Printer *printer, Value value, const Node *user) {
    if (value.kind == VALUE_NODE) {
        print_operand(printer, value.node, user);
    } else if (value_is_sequence(value)) {
        text_append(printer->out, "(");
        print_items(printer, value.list, user);
        text_append(printer->out, value.list->count == 1 ? ",)" : ")");
    } else {
        print_plain(printer, value);
    }
}

static void print_structural(Printer *printer, const Node *node) {
    const Value *args = node->call.args;
    if (node_is(node, "tuple") && node->operand_count == 0) {
        text_append(printer->out, "R.tuple()");
        return;
    }
    print_argument(printer, args[0], node);
    if (node_is(node, "tuple_get")) print_wrapped(printer, "[", args[1], "]");
    if (!node_is(node, "invoke")) return;
    text_append(printer->out, "(");
    print_items(printer, args[1].list, node);
    text_append(printer->out, ")");
}

static bool is_left_out(const Printer *printer, const OpParam *param, Value value) {
    if (param->is_rest) return value.list->count == 0;
    if (param->kind == PARAM_KEYWORDS) return value.kind != VALUE_DICT || value.dict->count == 0;
    if (param->is_required || !value_equal(value, param->fallback)) return false;
    return printer->options->terse || param->is_extension || value.kind == VALUE_NONE;
}

// Operands go by position, and attributes by name.
static int count_positional(const Node *node) {
    const Signature *signature = node->call.signature;
    for (int i = 0; i < signature->count; i++)
        if (signature->params[i].is_rest) return i + 1;
    if (node_is(node, "match_cast")) return 2;
    int count = 0;
    for (const OpParam *param = signature->params; count < signature->count; param++, count++)
        if (!param->is_required || param->is_extension || (count > 0 && param->kind > PARAM_NUMBER)) break;
    return count;
}

static void print_keywords(Printer *printer, const Dict *keywords, const Node *user) {
    vec_each(entry, keywords) {
        text_printf(printer->out, "%s%s=", entry > keywords->items ? ", " : "", entry->key.string);
        print_argument(printer, entry->value, user);
    }
}

// TVM takes the several results of an opaque call as a list, not as a tuple type.
static void print_result_types(Printer *printer, const Type *type) {
    if (type->kind != TYPE_TUPLE || type->count < 2) {
        size_t start = printer->out->length;
        print_type(printer, type, TYPE_IN_BODY);
        // Nor does every such call take a bare `R.Any` or `R.Tensor`.
        if (!strchr(text_string(printer->out) + start, '(')) text_append(printer->out, "()");
        return;
    }
    for (int i = 0; i < type->count; i++) {
        text_append(printer->out, i ? ", " : "[");
        print_type(printer, type->fields[i], TYPE_IN_BODY);
    }
    text_append(printer->out, "]");
}

void print_call(Printer *printer, const Node *node) {
    const Call *call = &node->call;
    if (call->op->traits & OP_STRUCTURAL) {
        print_structural(printer, node);
        return;
    }
    text_append(printer->out, "R.");
    text_append(printer->out, call->op->name);
    text_append(printer->out, "(");
    int positional = count_positional(node), printed = 0;
    for (int i = 0; i < call->signature->count; i++) {
        const OpParam *param = &call->signature->params[i];
        Value value = call->args[i];
        if ((i >= positional || param->is_rest) && is_left_out(printer, param, value)) continue;
        if (printed++) text_append(printer->out, ", ");
        if (i >= positional && param->kind != PARAM_KEYWORDS) text_printf(printer->out, "%s=", param->name);
        if (param->is_rest) print_items(printer, value.list, node);
        else if (param->kind == PARAM_KEYWORDS) print_keywords(printer, value.dict, node);
        else if (value.kind == VALUE_TYPE && i >= positional) print_result_types(printer, value.type);
        else if (str_equal(param->name, "inplace_indices"))
            print_plain(printer, (Value){.kind = VALUE_LIST, .list = value.list}); // TVM takes no tuple
        else print_argument(printer, value, node);
    }
    text_append(printer->out, ")");
}
