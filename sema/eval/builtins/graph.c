// Constants and literals of the graph, and what a function says about itself.
#include <math.h>
#include <stdlib.h>

#include "sema/eval/frame.h"
#include "sema/ops/quantised/bounds.h"
#include "sema/ops/signature.h"

static Value first_element(Value value, Shape *shape) {
    while (value_is_sequence(value) && shape->rank < MAX_RANK) {
        shape->dims[shape->rank++] = value.list->count;
        value = value.list->count ? value.list->items[0] : value_float(0);
    }
    return value;
}

// The upper half of that range has no integer literals, so it is written in strings.
static bool is_uint64(const char *text) {
    static const char largest[] = "18446744073709551615";
    size_t digits = strspn(text, "0123456789");
    return digits && !text[digits] &&
           (digits < strlen(largest) || (digits == strlen(largest) && strcmp(text, largest) <= 0));
}

// Nested lists cannot say that a constant has, say, no rows of three.
static bool read_empty_shape(BuiltinCall *call, Shape *shape) {
    Value lengths = call->args[2];
    bool is_sound = shape->rank == 1 && shape->dims[0] == 0 && value_is_sequence(lengths) &&
                    !value_holds(lengths, VALUE_DIM) && lengths.list->count <= MAX_RANK;
    for (shape->rank = 0; is_sound && shape->rank < lengths.list->count; shape->rank++)
        shape->dims[shape->rank] = lengths.list->items[shape->rank].integer;
    if (is_sound && shape_fits(shape, SCALAR_INT8) && shape_count(shape) == 0) return true;
    return !failed(builtin_error(call, "takes a `shape` only for `[]`, and then one with no elements"));
}

static bool store_element(BuiltinCall *call, Tensor *tensor, int64_t index, Value value) {
    Scalar scalar = tensor->dtype.storage;
    if (value.kind == VALUE_NODE && value.node->kind == NODE_LITERAL) value = value.node->literal;
    if (value.kind == VALUE_STRING && scalar == SCALAR_UINT64 && is_uint64(value.string)) {
        ((uint64_t *)tensor->data)[index] = strtoull(value.string, NULL, 10);
        return true;
    }
    if (value.kind == VALUE_STRING) value = call_named(call->eval, "float", value, call->spans[0]);
    if (failed(value)) return false;
    if (!value_is_number(value))
        return !failed(builtin_error(call, "takes numbers in lists of equal lengths, not %s", describe(value)));
    double real = trunc(value_to_double(value));
    bool fits = !scalar_is_int(scalar) ||
                (value_is_integer(value) ? value.integer >= scalar_min(scalar) && value.integer <= scalar_max(scalar)
                                         : real >= (double)scalar_min(scalar) &&
                                               real < ldexp(1, scalar_bits(scalar) - scalar_is_signed_int(scalar)));
    if (!fits)
        return !failed(eval_refuse(call->eval, call->spans[0], "%s cannot hold the number %s", scalar_name(scalar),
                                   value_text(call->ctx, value)));
    if (value_is_integer(value)) tensor_set_int(tensor, index, value.integer);
    else tensor_set(tensor, index, value.real);
    return true;
}

static bool store_elements(BuiltinCall *call, Tensor *tensor, int axis, int64_t *next, Value value) {
    if (axis == tensor->shape.rank) return store_element(call, tensor, (*next)++, value);
    if (!value_is_sequence(value) || value.list->count != tensor->shape.dims[axis])
        return !failed(builtin_error(call, "needs lists of equal lengths"));
    vec_each(item, value.list)
        if (!store_elements(call, tensor, axis + 1, next, *item)) return false;
    return true;
}

static Value constant(BuiltinCall *call) {
    Shape shape = {0};
    Value value = call->args[0], first = first_element(value, &shape);
    if (value.kind == VALUE_DIM)
        return eval_refuse(call->eval, call->spans[0], "a constant cannot hold the symbolic `%s`",
                           value_text(call->ctx, value));
    bool is_shaped = call->args[2].kind != VALUE_NONE;
    if (is_shaped && !read_empty_shape(call, &shape)) return ERROR_VALUE;
    bool has_floats = value_holds(value, VALUE_FLOAT) || value_holds(value, VALUE_STRING) || first.kind == VALUE_FLOAT;
    DType dtype = PLAIN(has_floats ? SCALAR_FLOAT32 : value_holds(value, VALUE_INT) ? SCALAR_INT32 : SCALAR_BOOL);
    if (call->args[1].kind == VALUE_DTYPE) dtype = *call->args[1].dtype;
    const Type *type = type_static(call->ctx, dtype, &shape);
    if (!type_is_static(type)) return builtin_expected(call, 1, "an element type with a storage and a scale");
    if (dtype.storage == SCALAR_COMPLEX64) return builtin_error(call, "cannot make complex numbers");
    if (!shape_fits(&shape, dtype.storage) || !spend_steps(call->eval, shape_count(&shape) / 4, call->span))
        return builtin_error(call, "is too large");
    if (!check_channels(call->eval, type, call->span)) return ERROR_VALUE;
    Tensor *tensor = tensor_new(call->ctx->arena, dtype, &shape);
    return is_shaped || store_elements(call, tensor, 0, &(int64_t){0}, value)
               ? eval_constant(call->eval, tensor, call->span)
               : ERROR_VALUE;
}

static Value shape_literal(BuiltinCall *call) {
    Value lengths = call->args[0];
    if (lengths.kind == VALUE_NODE) return lengths;
    if (lengths.list->count > MAX_RANK) return builtin_error(call, "takes at most %d lengths", MAX_RANK);
    if (!check_dims_defined(call->eval, lengths, call->spans[0])) return ERROR_VALUE;
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < lengths.list->count; axis++) dims[axis] = value_to_dim(lengths.list->items[axis]);
    Builder builder = eval_builder(call->eval, call->span);
    return value_node(build_literal(&builder, lengths, type_shape(call->ctx, lengths.list->count, dims)));
}

static Value literal(BuiltinCall *call) {
    return value_node(to_operand(call->eval, call->args[0], call->span));
}

static Value scalar_literal(BuiltinCall *call) {
    Value value = call->args[0];
    bool is_scalar = value.kind == VALUE_NODE ? value.node->type->kind == TYPE_PRIM
                                              : value_is_number(value) || value.kind == VALUE_DIM;
    return is_scalar ? literal(call) : builtin_expected(call, 0, "a number");
}

static Value tuple(BuiltinCall *call) {
    return call->eval->is_tracing ? call->args[0] : literal(call);
}

static Value tuple_field(BuiltinCall *call) {
    return eval_subscript(call->eval, (Argument){NULL, call->args[0], call->spans[0]},
                          (Argument){NULL, call->args[1], call->spans[1]}, call->span);
}

static Value external_function(BuiltinCall *call) {
    Builder builder = eval_builder(call->eval, call->span);
    return value_node(build_literal(&builder, call->args[0], type_callable(call->ctx, NULL, -1, type_any(), false)));
}

static Value unchanged(BuiltinCall *call) {
    return call->args[0];
}

static Value dataflow(BuiltinCall *call) {
    return builtin_error(call, "opens a block: write `with R.dataflow():`");
}

static Value output(BuiltinCall *call) {
    Eval *eval = call->eval;
    GraphBody *graph = eval->graph;
    if (eval->frame->kind == FRAME_CALL) return NONE_VALUE;
    if (!graph || !graph->builder.dataflow) return builtin_error(call, "belongs at the end of a dataflow block");
    if (graph->output_span.start) return builtin_error(call, "comes once in a block");
    vec_each(item, call->args[0].list) {
        if (item->kind != VALUE_NODE) continue;
        Node *node = item->node;
        if (!node->name || node->kind == NODE_PARAM ||
            (!node_is_leaf(node) && node->dataflow != graph->builder.dataflow))
            return builtin_error(call, "takes only names that its own block binds, not %s", node_text(call->ctx, node));
        map_put(call->ctx->arena, &graph->outputs, node, node);
    }
    graph->output_span = call->span;
    return NONE_VALUE;
}

static bool check_symbol(BuiltinCall *call, const Function *function, Value symbol) {
    const Unit *unit = call->eval->graph->unit;
    bool is_in_module = unit->module && unit->module->name && !function->body->owner;
    if (function->is_private) return !failed(builtin_error(call, "cannot give a private function a `global_symbol`"));
    if (!is_in_module || value_equal(symbol, value_name(function->name))) return true;
    return !failed(builtin_error(call, "must give `%s` its own name as `global_symbol`", function->name));
}

// With plain values for literals. The only other nodes that it may hold are constants, and not in a dict of its own.
static bool as_attribute(Value *value, bool takes_constants) {
    const Node *node = value->kind == VALUE_NODE ? node_resolve(value->node) : NULL;
    if (node) *value = node->kind == NODE_LITERAL ? node->literal : value_node((Node *)node);
    bool is_sound = value->kind != VALUE_NODE || (takes_constants && value->node->kind == NODE_CONSTANT);
    if (value_is_sequence(*value))
        vec_each(item, value->list) is_sound &= as_attribute(item, takes_constants);
    if (value->kind == VALUE_DICT)
        vec_each(entry, value->dict) is_sound &= as_attribute(&entry->value, false);
    return is_sound;
}

bool add_attributes(BuiltinCall *call, Dict *attributes, const Function *function) {
    Value given = call->args[0];
    if (given.kind != VALUE_DICT || !param_coerce(call->ctx, call->eval->arena, PARAM_VALUE, &given))
        return !failed(builtin_expected(call, 0, "a dict of plain data"));
    const Dict *entries = value_freeze(call->ctx, given, NULL).dict;
    vec_each(entry, entries) {
        if (entry->key.kind != VALUE_STRING) return !failed(builtin_error(call, "needs strings as keys"));
        if (dict_get(attributes, entry->key))
            return !failed(builtin_error(call, "sets \"%s\" twice", entry->key.string));
        if (!as_attribute(&entry->value, true))
            return !failed(builtin_error(call, "needs plain data or constants for \"%s\"", entry->key.string));
        bool is_symbol = function && str_equal(entry->key.string, "global_symbol");
        if (is_symbol && !check_symbol(call, function, entry->value)) return false;
        if (!is_symbol || !value_equal(entry->value, value_name(function->name)))
            vec_push(call->ctx->arena, attributes, *entry);
    }
    return true;
}

static Value function_attributes(BuiltinCall *call) {
    Eval *eval = call->eval;
    if (eval->in_rule || eval->is_tracing) return NONE_VALUE;
    if (!eval->graph) return builtin_error(call, "belongs in an `@R.function`");
    return add_attributes(call, &eval->graph->function->attrs, eval->graph->function) ? NONE_VALUE : ERROR_VALUE;
}

static Value uses(BuiltinCall *call) {
    if (call->eval->is_tracing) return UNKNOWN_VALUE;
    if (call->args[0].kind != VALUE_NODE) return builtin_expected(call, 0, "a value of the graph");
    Node *node = node_resolve(call->args[0].node);
    if (call->eval->in_rule) vec_push(call->eval->arena, &call->eval->counted, node);
    return value_int(node_reader_count(node));
}

static Value bounds(BuiltinCall *call) {
    if (call->eval->is_tracing) return UNKNOWN_VALUE;
    const Node *node = call->args[0].kind == VALUE_NODE ? call->args[0].node : NULL;
    Scalar storage = node && node->type->kind == TYPE_TENSOR ? node->type->dtype.storage : SCALAR_UNKNOWN;
    if (!scalar_is_int(storage) || storage == SCALAR_UINT64)
        return eval_refuse(call->eval, call->span, "only a tensor of integers below 2**63 has bounds");
    int64_t ends[2];
    node_bounds(node, ends);
    return value_ints(call->eval->arena, ends, 2);
}

static Value is_constant(BuiltinCall *call) {
    if (call->eval->is_tracing) return UNKNOWN_VALUE;
    return value_bool(call->args[0].kind == VALUE_NODE && node_constant(call->args[0].node));
}

const Builtin graph_builtins[] = {
    {"R.const", "value, dtype: dtype = None, *, shape: shape = None",
     "A constant, from a number or nested lists. For a quantised type these are the stored values.", constant},
    {"R.shape", "value: shape", "A shape as a value.", shape_literal},
    {"R.prim_value", "value", "A number or a dimension as a scalar value.", scalar_literal},
    {"R.str", "value: str", "A string as a value.", literal},
    {"R.dtype", "value: dtype", "An element type as a value.", literal},
    {"R.tuple", "*fields", "A tuple as a value.", tuple, .only_holds = true},
    {"R.TupleGetItem", "tuple_value, index: int", "`tuple_value[index]`.", tuple_field, .only_holds = true},
    {"R.ExternFunc", "name: str", "A function that something else defines.", external_function},
    {"I.meta_var", "value", "Names a value at compile time, without binding it in the graph.", unchanged,
     .only_holds = true},
    {"R.dataflow", "", "Opens a block of pure bindings, in a `with`.", dataflow},
    {"R.output", "*values", "Ends a dataflow block, and names the values that outlive it.", output},
    {"R.func_attr", "attributes", "Sets attributes of the function.", function_attributes},
    {"R.bounds", "value",
     "The least and the greatest stored value that the graph can give an integer tensor. They are those of its type if "
     "its operator could overflow.",
     bounds},
    {"R.uses", "value", "In a guard, how many times the graph uses a value.", uses},
    {"R.is_constant", "value", "Whether a value's elements are known at compile time.", is_constant},
    {0},
};
