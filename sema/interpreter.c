// Runs a function node by node, with the operators' reference kernels.
//
// Where a node's types are not static, its type rule runs again on the shapes at hand, so a kernel always knows the
// shape of its result and never checks its operands. Each result has an arena of its own, which is freed after its last
// use. So memory follows the values that are alive, and not the length of the model.
#include "sema/interpreter.h"

#include "sema/ir/builder.h"
#include "sema/ir/provenance.h"

// Calls and branches may be nested this deep together, as each takes room on the C stack.
enum { MAX_DEPTH = 2000 };

// A value that a node has computed.
typedef struct Slot {
    Value value;
    Arena *arena;  // holds the value's data alone, so it can go after the last use; NULL if it must stay
    int uses_left; // of the node
} Slot;

// One call of a function.
typedef struct CallFrame {
    const struct CallFrame *enclosing; // of a nested function
    Map slots;
    DimBindings dims;
} CallFrame;

typedef struct RunClosure {
    const Function *function;
    const CallFrame *enclosing;
    List bound; // its last arguments, from `R.make_closure`
} RunClosure;

typedef struct Interpreter {
    Context *ctx;
    Arena *arena;
    VEC(Slot *) owners; // of arenas
    const Observer *observer;
    CallFrame *activation;
    int depth;
} Interpreter;

static Value run_block(Interpreter *self, const Block *block);

// `stated` tells what the value alone cannot: whether a tuple is a shape, and the kind of a scalar.
static const Type *type_of_data(Context *ctx, Value value, const Type *stated) {
    if (value.kind == VALUE_TENSOR)
        return type_with_device(ctx, type_static(ctx, value.tensor->dtype, &value.tensor->shape), stated->device);
    if (value.kind == VALUE_INT && stated->kind == TYPE_PRIM && stated->dims)
        return type_length(ctx, dim_const(value.integer));
    if (value_is_number(value))
        return stated->kind == TYPE_PRIM ? stated
                                         : type_prim(ctx, value_is_integer(value) ? SCALAR_INT64 : SCALAR_FLOAT64);
    if (value.kind == VALUE_FUNCTION) return value.function->type;
    if (value.kind == VALUE_CLOSURE) return value.closure->function->type;
    if (!value_is_sequence(value)) return type_any();

    const List *list = value.list;
    bool is_shape = stated->kind == TYPE_SHAPE && list->count <= MAX_RANK;
    Dim dims[MAX_RANK];
    const Type **fields = NEW_ARRAY(ctx->arena, const Type *, list->count);
    for (int i = 0; i < list->count; i++) {
        is_shape &= list->items[i].kind == VALUE_INT;
        if (is_shape) dims[i] = dim_const(list->items[i].integer);
        fields[i] = type_of_data(ctx, list->items[i], i < stated->count ? stated->fields[i] : type_any());
    }
    return is_shape ? type_shape(ctx, list->count, dims) : type_tuple(ctx, fields, list->count);
}

static bool check_type(Interpreter *self, Value value, const Node *node) {
    Context *ctx = self->ctx;
    const Type *found = type_of_data(ctx, value, node->type);
    const Type *wanted = type_substitute(ctx, node->type, &self->activation->dims);
    if (found->kind == TYPE_PRIM && found->dims && value.integer < 0) {
        error_at(ctx, node->span, "this scalar is used as a length, and so cannot be %lld", (long long)value.integer);
        return false;
    }
    if (type_fit(found, wanted) != FIT_NEVER && (found->kind != TYPE_ANY || wanted->kind == TYPE_ANY)) return true;
    const char *subject = node->name ? format(ctx->arena, "`%s`", node->name) : "the value";
    error_at(ctx, node->span, "%s must be %s, but is %s", subject, type_text(ctx, wanted), type_text(ctx, found));
    if (!type_equal(wanted, node->type)) add_note(ctx, "it is declared as %s", type_text(ctx, node->type));
    return false;
}

static void bind_dims(Interpreter *self, Value value, const Type *stated) {
    type_bind_dims(self->ctx, stated, type_of_data(self->ctx, value, stated), &self->activation->dims);
}

static Slot *find_slot(const CallFrame *activation, const Node *node) {
    for (; activation; activation = activation->enclosing) {
        Slot *slot = map_get(&activation->slots, node);
        if (slot) return slot;
    }
    return NULL;
}

static Slot *store(Interpreter *self, const Node *node, Value value) {
    Slot *slot = NEW(self->arena, Slot);
    *slot = (Slot){.value = value, .uses_left = node_use_count(node)};
    map_put(self->arena, &self->activation->slots, node, slot);
    if (self->observer && self->observer->see) self->observer->see(self->observer->data, node, value);
    return slot;
}

// Puts integers in place of symbolic dimensions.
static Value with_lengths(Interpreter *self, Value value, Span span) {
    if (self->activation->dims.count) value = value_freeze(self->ctx, value, &self->activation->dims);
    if (!value_holds(value, VALUE_DIM)) return value;
    error_at(self->ctx, span, "the value of %s is not known when the graph runs", value_text(self->ctx, value));
    return ERROR_VALUE;
}

static Value fetch(void *interpreter, Node *node) {
    Interpreter *self = interpreter;
    if (node->kind == NODE_LITERAL) return with_lengths(self, node->literal, node->span);
    if (node->kind != NODE_CONSTANT) return find_slot(self->activation, node)->value;
    if (node_constant(node)) return value_tensor(node->constant.tensor);
    const WeightRef *weight = node->constant.weight;
    if (weight && weight->file) {
        error_at(self->ctx, node->span, "the weight `%s` has no data: there is no file `%s`",
                 weight->key ? weight->key : weight->file, weight->file);
        add_help(self->ctx, "`--random-weights` stands in for weights that do not exist yet");
    } else {
        error_at(self->ctx, node->span, "this constant was printed without its data");
    }
    return ERROR_VALUE;
}

static Value call_function(Interpreter *self, const Function *function, const CallFrame *enclosing,
                           const Value *arguments) {
    CallFrame *caller = self->activation, *callee = NEW(self->arena, CallFrame);
    callee->enclosing = enclosing;
    for (int i = 0; enclosing && i < enclosing->dims.count; i++)
        vec_push(self->ctx->arena, &callee->dims, enclosing->dims.items[i]);
    self->activation = callee;
    const Nodes *params = &function->params;
    bool fits = true;
    for (int i = 0; i < params->count; i++) bind_dims(self, arguments[i], params->items[i]->type);
    for (int i = 0; fits && i < params->count; i++) {
        fits = check_type(self, arguments[i], params->items[i]);
        if (fits) store(self, params->items[i], arguments[i]);
    }
    Value result = fits ? run_block(self, function->body) : ERROR_VALUE;
    Node declared = {.type = function->type->result, .span = function->body->last->span};
    bool is_proved = type_fit(block_result(function->body)->type, declared.type) == FIT_ALWAYS;
    if (result.kind != VALUE_ERROR && !is_proved && !check_type(self, result, &declared)) result = ERROR_VALUE;
    self->activation = caller;
    return result;
}

// The callee with `args` put before the arguments that it has. Its function is NULL after an error.
static RunClosure bind_arguments(Interpreter *self, const Node *node, Value callee, const List *args) {
    RunClosure closure = callee.kind == VALUE_CLOSURE ? *callee.closure : (RunClosure){0};
    if (callee.kind == VALUE_FUNCTION && callee.function->body) closure.function = callee.function;
    if (!closure.function)
        error_at(self->ctx, node->span, "%s is not a function of the graph, and cannot be run",
                 callee.kind == VALUE_FUNCTION || callee.kind == VALUE_STRING
                     ? format(self->arena, "the external `%s`", value_text(self->ctx, callee))
                     : "this");
    List all = {0};
    vec_each(item, args) vec_push(self->arena, &all, *item);
    vec_each(item, &closure.bound) vec_push(self->arena, &all, *item);
    closure.bound = all;
    return closure;
}

static Value run_invoke(Interpreter *self, const Node *node, RunClosure call) {
    const Function *function = call.function;
    if (!function) return ERROR_VALUE;
    if (function->params.count != call.bound.count)
        error_at(self->ctx, node->span, "`%s` takes %d argument%s, not %d", function->name, function->params.count,
                 plural(function->params.count), call.bound.count);
    else if (self->depth >= MAX_DEPTH)
        error_at(self->ctx, node->span, "calls and branches are nested more than %d deep", MAX_DEPTH);
    else return call_function(self, function, call.enclosing, call.bound.items);
    return ERROR_VALUE;
}

static bool is_structure(const Node *node) {
    const Op *op = node->call.op;
    return op->traits & OP_STRUCTURAL ||
           (!op->run && (node_is(node, "match_cast") || str_ends_with(op->name, "_closure")));
}

static Value run_structure(Interpreter *self, const Node *node, const Value *args) {
    if (node_is(node, "tuple")) return args[0];
    if (node_is(node, "tuple_get")) return args[0].list->items[args[1].integer];
    if (node_is(node, "alias") || node_is(node, "match_cast")) {
        if (args[1].kind == VALUE_NONE) return args[0];
        bind_dims(self, args[0], node->type);
        return check_type(self, args[0], node) ? args[0] : ERROR_VALUE;
    }
    RunClosure call = bind_arguments(self, node, args[0], args[1].list);
    if (call.function && node_is(node, "make_closure"))
        return (Value){.kind = VALUE_CLOSURE, .closure = COPY_ARRAY(self->arena, RunClosure, &call, 1)};
    Value result = run_invoke(self, node, call);
    bool is_checked = result.kind == VALUE_ERROR || node_is(node, "invoke");
    return is_checked || check_type(self, result, node) ? result : ERROR_VALUE;
}

// A node that stands for an operand's data, for the type rule to see.
static Value stand_in(void *interpreter, Node *node) {
    Interpreter *self = interpreter;
    Value data = fetch(self, node);
    Node *copy = NEW(self->arena, Node);
    *copy = (Node){.kind = NODE_LITERAL,
                   .type = type_of_data(self->ctx, data, node->type),
                   .name = node->name,
                   .span = node->span};
    if (data.kind == VALUE_TENSOR) {
        copy->kind = NODE_CONSTANT;
        copy->constant.tensor = data.tensor;
    } else {
        copy->literal = data;
    }
    return value_node(copy);
}

// Runs the type rule on the shapes at hand, and leaves `call` in the normal form for those.
static const Type *infer_again(Interpreter *self, const Node *node, Call *call) {
    Value args[MAX_OP_PARAMS];
    for (int i = 0; i < call->signature->count; i++) {
        bool is_operand = call->signature->params[i].kind < PARAM_SHAPE || value_holds(call->args[i], VALUE_TENSOR);
        args[i] = is_operand ? value_map_nodes(self->arena, node->call.args[i], stand_in, self) : call->args[i];
    }
    const Type *type =
        call_infer(self->ctx, &(Call){.op = call->op, .signature = call->signature, .args = args}, node->span, NULL);
    for (int i = 0; type && i < call->signature->count; i++)
        call->args[i] = value_map_nodes(self->arena, args[i], fetch, self);
    return type;
}

static bool fetch_arguments(Interpreter *self, const Node *node, Call *call, bool *is_static) {
    *is_static = type_is_static(node->type);
    for (int i = 0; i < node->operand_count; i++) *is_static &= type_is_static(node_operand(node, i)->type);
    for (int i = 0; i < call->signature->count; i++) {
        Value value = value_map_nodes(self->arena, node->call.args[i], fetch, self);
        if (value_holds(value, VALUE_DIM) || value.kind == VALUE_INDEX_MAP) {
            *is_static = false;
            value = with_lengths(self, value, node->span);
        }
        if (value_holds(value, VALUE_ERROR)) return false;
        call->args[i] = value;
    }
    return true;
}

static bool shares_data(Value result, Value operand) {
    if (result.kind == VALUE_TENSOR && operand.kind == VALUE_TENSOR) {
        const char *start = operand.tensor->data, *data = result.tensor->data;
        return data >= start && data <= start + tensor_bytes(operand.tensor);
    }
    return operand.kind != VALUE_TENSOR || result.kind != VALUE_TENSOR;
}

// Frees each operand that has had its last use, unless the result may still point into it.
static void release_operands(Interpreter *self, const Node *node, Value result) {
    for (int i = 0; i < node->operand_count; i++) {
        Slot *slot = map_get(&self->activation->slots, node_operand(node, i));
        if (!slot || !slot->arena || !node->call.op->run || shares_data(result, slot->value) || --slot->uses_left > 0)
            continue;
        arena_destroy(slot->arena);
        slot->arena = NULL;
    }
}

static bool run_call(Interpreter *self, const Node *node) {
    Value args[MAX_OP_PARAMS], result;
    Call call = {.op = node->call.op, .signature = node->call.signature, .args = args};
    bool is_static;
    if (!fetch_arguments(self, node, &call, &is_static)) return false;
    if (is_structure(node)) {
        result = run_structure(self, node, args);
        return result.kind != VALUE_ERROR && store(self, node, result);
    }
    const Type *type = is_static || !call.op->run ? node->type : infer_again(self, node, &call);
    if (!type) return false;
    Arena *arena = arena_create(self->ctx);
    const Observer *observer = self->observer;
    result = observer && observer->compute ? observer->compute(observer->data, arena, node, &call, type)
                                           : run_kernel(self->ctx, arena, &call, type, node->span);
    // A symbolic type may assume what the data denies, as that a squeezed axis has length 1.
    if (result.kind == VALUE_ERROR || (!is_static && !check_type(self, result, node))) {
        arena_destroy(arena);
        return false;
    }
    Slot *slot = store(self, node, result);
    slot->arena = arena;
    vec_push(self->arena, &self->owners, slot);
    release_operands(self, node, result);
    return true;
}

static bool run_node(Interpreter *self, const Node *node) {
    if (node->kind == NODE_CALL) return run_call(self, node);
    if (node->kind == NODE_FUNCTION) {
        RunClosure closure = {.function = node->function, .enclosing = self->activation};
        return store(self, node,
                     (Value){.kind = VALUE_CLOSURE, .closure = COPY_ARRAY(self->arena, RunClosure, &closure, 1)});
    }
    Value condition = fetch(self, node->operand);
    if (condition.kind == VALUE_ERROR) return false;
    if (condition.kind == VALUE_TENSOR ? tensor_count(condition.tensor) != 1 : !value_is_number(condition)) {
        error_at(self->ctx, node->span, "the condition must have one element, but is %s",
                 type_text(self->ctx, type_of_data(self->ctx, condition, node->operand->type)));
        return false;
    }
    bool holds = (condition.kind == VALUE_TENSOR ? tensor_get(condition.tensor, 0) : value_to_double(condition)) != 0;
    int outer_dims = self->activation->dims.count;
    Value result = run_block(self, holds ? node->then_block : node->else_block);
    self->activation->dims.count = outer_dims;
    return result.kind != VALUE_ERROR && store(self, node, result);
}

static Value run_block(Interpreter *self, const Block *block) {
    self->depth++;
    block_each(node, block) {
        if (run_node(self, node)) continue;
        if (node->kind == NODE_CALL && !node_is(node, "invoke")) note_provenance(self->ctx, node);
        return ERROR_VALUE;
    }
    self->depth--;
    return fetch(self, block_result(block));
}

static Value copy_out(Arena *arena, Value value) {
    if (value.kind == VALUE_CLOSURE)
        return (Value){.kind = VALUE_FUNCTION, .function = (Function *)value.closure->function};
    if (value.kind == VALUE_TENSOR) {
        Tensor *copy = tensor_new(arena, value.tensor->dtype, &value.tensor->shape);
        memcpy(copy->data, value.tensor->data, tensor_bytes(copy));
        return value_tensor(copy);
    }
    if (!value_is_sequence(value)) return value;
    value = value_tuple(arena, value.list->items, value.list->count);
    vec_each(item, value.list) *item = copy_out(arena, *item);
    return value;
}

// Gives plain storage the quantised type that the parameter has.
static Value as_declared(Arena *arena, Value value, const Type *type) {
    if (value.kind != VALUE_TENSOR || value.tensor->dtype.quant || value.tensor->dtype.storage != type->dtype.storage)
        return value;
    Tensor *tensor = COPY_ARRAY(arena, Tensor, value.tensor, 1);
    tensor->dtype = type->dtype;
    return value_tensor(tensor);
}

Value interpret(Context *ctx, Arena *arena, const Function *function, const Value *arguments,
                const Observer *observer) {
    Interpreter self = {.ctx = ctx, .arena = arena_create(ctx), .observer = observer};
    Value *values = NEW_ARRAY(self.arena, Value, function->params.count);
    for (int i = 0; i < function->params.count; i++)
        values[i] = as_declared(self.arena, arguments[i], function->params.items[i]->type);
    Value result = copy_out(arena, call_function(&self, function, NULL, values));
    vec_each(slot, &self.owners)
        if ((*slot)->arena) arena_destroy((*slot)->arena);
    arena_destroy(self.arena);
    return result;
}

static bool flatten_result(Context *ctx, Arena *arena, Value value, const Type *type, Tensors *outputs) {
    if (value.kind == VALUE_TENSOR) {
        vec_push(arena, outputs, value.tensor);
    } else if (value_is_number(value)) {
        Tensor *scalar = tensor_new(arena, type_of_data(ctx, value, type)->dtype, &(Shape){0});
        if (value_is_integer(value)) tensor_set_int(scalar, 0, value.integer);
        else tensor_set(scalar, 0, value.real);
        vec_push(arena, outputs, scalar);
    } else if (value_is_sequence(value) && type->kind == TYPE_SHAPE) {
        Tensor *shape = tensor_new(arena, PLAIN(SCALAR_INT64), &(Shape){.rank = 1, .dims = {value.list->count}});
        for (int i = 0; i < value.list->count; i++) tensor_set_int(shape, i, value.list->items[i].integer);
        vec_push(arena, outputs, shape);
    } else {
        for (int i = 0; value_is_sequence(value) && i < value.list->count; i++)
            if (!flatten_result(ctx, arena, value.list->items[i], i < type->count ? type->fields[i] : type_any(),
                                outputs))
                return false;
        return value_is_sequence(value);
    }
    return true;
}

bool interpret_tensors(Context *ctx, Arena *arena, const Function *function, const Tensor *const *inputs,
                       const Observer *observer, Tensors *outputs) {
    Value *arguments = NEW_ARRAY(arena, Value, function->params.count);
    for (int i = 0; i < function->params.count; i++) arguments[i] = value_tensor(inputs[i]);
    Value result = interpret(ctx, arena, function, arguments, observer);
    return result.kind != VALUE_ERROR && result_tensors(ctx, arena, function, result, outputs);
}

bool result_tensors(Context *ctx, Arena *arena, const Function *function, Value result, Tensors *outputs) {
    *outputs = (Tensors){0};
    if (flatten_result(ctx, arena, result, function->type->result, outputs)) return true;
    error_at(ctx, function->span, "the result of `%s` holds something that is not a tensor", function->name);
    return false;
}
