#include "sema/ir/builder.h"

#include "sema/interpreter.h"
#include "sema/ops/signature.h"

Builder builder_at_end(Context *ctx, Block *block) {
    return (Builder){.ctx = ctx, .position = block->last, .span = block->last->span};
}

Builder builder_before(Context *ctx, Node *node) {
    return (Builder){
        .ctx = ctx, .position = node, .span = node->span, .origin = node->origin, .dataflow = node->dataflow};
}

static Node *new_node(const Builder *builder, NodeKind kind, const Type *type) {
    Node *node = NEW(builder->ctx->arena, Node);
    *node = (Node){.kind = kind, .type = type, .span = builder->span, .origin = builder->origin};
    if (!node_is_leaf(node)) node->dataflow = builder->dataflow;
    return node;
}

Node *build_constant(Builder *builder, const Tensor *tensor) {
    Node *node = new_node(builder, NODE_CONSTANT, type_static(builder->ctx, tensor->dtype, &tensor->shape));
    node->constant.tensor = tensor;
    return node;
}

Node *build_scalar(Builder *builder, Scalar scalar, double value) {
    Tensor *tensor = tensor_new(builder->ctx->arena, PLAIN(scalar), &(Shape){0});
    tensor_set(tensor, 0, value);
    return build_constant(builder, tensor);
}

Node *build_literal(Builder *builder, Value value, const Type *type) {
    Node *node = new_node(builder, NODE_LITERAL, type);
    node->literal = value_freeze(builder->ctx, value, NULL);
    return node;
}

Node *build_operand(Builder *builder, Value value) {
    Context *ctx = builder->ctx;
    switch (value.kind) {
    case VALUE_NODE:
        // A tuple of constants that was computed outside any function is in no block, so each user builds its own.
        if (builder->position && node_is(value.node, "tuple") && !value.node->block)
            return build_operand(builder, value.node->call.args[0]);
        return value.node;
    case VALUE_ERROR: return NULL;
    case VALUE_TENSOR: return build_constant(builder, value.tensor);
    case VALUE_BOOL: return build_literal(builder, value, type_prim(ctx, SCALAR_BOOL));
    case VALUE_INT: return build_literal(builder, value, type_prim(ctx, SCALAR_INT64));
    case VALUE_FLOAT: return build_literal(builder, value, type_prim(ctx, SCALAR_FLOAT64));
    case VALUE_DIM:
        return build_literal(builder, value,
                             type_prim(ctx, dim_is_comparison(*value.dim) ? SCALAR_BOOL : SCALAR_INT64));
    case VALUE_STRING:
    case VALUE_DTYPE: return build_literal(builder, value, type_any());
    case VALUE_FUNCTION: return build_literal(builder, value, value.function->type);
    case VALUE_NONE: return build_tuple(builder, NULL, 0);
    case VALUE_TUPLE:
    case VALUE_LIST: {
        const Op *op = op_find(ctx, "tuple");
        return build_call(builder, &(Call){.op = op, .signature = op_signature(ctx, op), .args = &value}, builder->span,
                          NULL);
    }
    default: error_at(ctx, builder->span, "%s is not a value of the graph", value_describe(value)); return NULL;
    }
}

bool call_bind_in(Context *ctx, Arena *arena, const Op *op, const Argument *arguments, int count, Span span, Call *call,
                  Span *arg_spans) {
    call->op = op;
    call->signature = op_signature(ctx, op);
    Callee callee = {.signature = call->signature, .prefix = "R.", .name = op->name, .span = span};
    return signature_bind(ctx, arena, &callee, arguments, count, call->args, arg_spans);
}

bool call_bind(Context *ctx, const Op *op, const Argument *arguments, int count, Span span, Call *call,
               Span *arg_spans) {
    return call_bind_in(ctx, ctx->arena, op, arguments, count, span, call, arg_spans);
}

// The fields of a tuple node, as a tuple of nodes.
static Value spread(Builder *builder, Node *tuple) {
    Value fields = value_tuple(builder->ctx->arena, NULL, tuple->type->count);
    const Node *source = node_resolve(tuple);
    for (int i = 0; i < tuple->type->count; i++)
        fields.list->items[i] =
            value_node(node_is(source, "tuple") ? node_operand(source, i) : build_field(builder, tuple, i));
    return fields;
}

// The argument as the graph keeps it: a copy, with nodes where the parameter takes operands.
static Value keep_argument(Builder *builder, const Call *call, int index, Span span) {
    const OpParam *param = &call->signature->params[index];
    Value value = call->args[index];
    bool takes_several = param->kind == PARAM_TENSORS || param->kind == PARAM_OPERANDS;
    if (value.kind == param->fallback.kind && value.object == param->fallback.object && !param->is_required)
        return value;
    if (param->kind == PARAM_OPERAND) return value_node(build_operand(builder, value));
    value = takes_several && value.kind == VALUE_NODE ? spread(builder, value.node)
                                                      : value_freeze(builder->ctx, value, NULL);

    List items = takes_several && value_is_sequence(value) ? *value.list : (List){.items = &value, .count = 1};
    vec_each(item, &items) {
        if (param->kind == PARAM_OPERANDS) *item = value_node(build_operand(builder, *item));
        if (item->kind == VALUE_ERROR) return ERROR_VALUE;
        bool is_tensor = item->kind == VALUE_NODE && item->node->type->kind != TYPE_PRIM;
        bool is_missing = param->kind <= PARAM_TENSORS ? !is_tensor : value_holds(*item, VALUE_ELLIPSIS);
        if (!is_missing) continue;
        error_at(builder->ctx, span, "`%s` of `R.%s` must be %s, not %s", param->name, call->op->name,
                 param_kind_text(param->kind), value_describe(*item));
        return ERROR_VALUE;
    }
    return value;
}

static Value known_data(void *is_known, Node *node) {
    if (node_constant(node)) return value_tensor(node_constant(node));
    node = node_resolve(node);
    if (node->kind == NODE_LITERAL) return node->literal;
    *(bool *)is_known = false;
    return NONE_VALUE;
}

// Fills `data` if the call's result can be computed now.
static bool can_fold(const Builder *builder, const Call *call, const Type *type, Value *data) {
    // A larger result would cost more as a constant than as the call that makes it.
    enum { MAX_FOLDED_BYTES = 256 << 20 };
    if (!call->op->run || call->op->traits & OP_IMPURE || type->kind == TYPE_ANY || type->device) return false;
    if (builder->position && type_is_static(type) && type_bytes(type) > MAX_FOLDED_BYTES) return false;
    bool is_known = true;
    for (int i = 0; is_known && i < call->signature->count; i++) {
        data[i] = value_map_nodes(builder->ctx->arena, call->args[i], known_data, &is_known);
        is_known &= !value_holds(data[i], VALUE_DIM);
    }
    return is_known;
}

static Node *build_data(Builder *builder, Value data, const Type *type) {
    if (data.kind == VALUE_ERROR) return NULL;
    if (data.kind == VALUE_TENSOR) return build_constant(builder, data.tensor);
    if (type->kind != TYPE_TUPLE) return build_literal(builder, data, type);
    Value fields = value_tuple(builder->ctx->arena, NULL, type->count);
    for (int i = 0; i < type->count; i++)
        fields.list->items[i] = value_node(build_data(builder, data.list->items[i], type->fields[i]));
    return build_operand(builder, fields);
}

static bool expands(const Call *call) {
    return call->op->expand && (!call->op->expands || call->op->expands(call));
}

Node *build_call(Builder *builder, const Call *call, Span span, const Span *arg_spans) {
    Context *ctx = builder->ctx;
    Call kept = {
        .op = call->op, .signature = call->signature, .args = NEW_ARRAY(ctx->arena, Value, call->signature->count)};
    for (int i = 0; i < call->signature->count; i++) {
        kept.args[i] = keep_argument(builder, call, i, arg_spans ? arg_spans[i] : span);
        if (kept.args[i].kind == VALUE_ERROR) return NULL;
    }
    if (!call->op->infer) return call->op->expand(builder, &kept);
    const Type *type = call_infer(ctx, &kept, span, arg_spans);
    if (!type) return NULL;
    if (expands(&kept)) return call->op->expand(builder, &kept);

    bool folds = builder->fold || !builder->position;
    Value data[MAX_OP_PARAMS];
    if (folds && can_fold(builder, &kept, type, data))
        return build_data(
            builder,
            run_kernel(ctx, ctx->arena, &(Call){.op = kept.op, .signature = kept.signature, .args = data}, type, span),
            type);
    if (folds && str_equal(kept.op->name, "tuple_get") && node_is(kept.args[0].node, "tuple"))
        return node_operand(kept.args[0].node, (int)kept.args[1].integer);
    if (!builder->position && !str_equal(kept.op->name, "tuple")) {
        error_at(ctx, span, "outside an `@R.function`, `R.%s` needs constants whose data is at hand", kept.op->name);
        return NULL;
    }
    Node *node = new_node(builder, NODE_CALL, type);
    node->call = kept;
    node_insert(ctx, node, builder->position);
    return node;
}

Node *build_op(Builder *builder, const char *op_name, const Argument *arguments, int count) {
    for (int i = 0; i < count; i++)
        if (value_holds(arguments[i].value, VALUE_ERROR)) return NULL;
    const Op *op = op_find(builder->ctx, op_name);
    if (!op) {
        error_at(builder->ctx, builder->span, "there is no operator `R.%s`", op_name);
        return NULL;
    }
    Value args[MAX_OP_PARAMS];
    Span spans[MAX_OP_PARAMS];
    Call call = {.args = args};
    if (!call_bind(builder->ctx, op, arguments, count, builder->span, &call, spans)) return NULL;
    return build_call(builder, &call, builder->span, NULL);
}

Node *build_tuple(Builder *builder, Node *const *fields, int count) {
    Value tuple = value_tuple(builder->ctx->arena, NULL, count);
    for (int i = 0; i < count; i++) tuple.list->items[i] = value_node(fields[i]);
    return build_operand(builder, tuple);
}

Node *build_field(Builder *builder, Node *tuple, int index) {
    return BUILD(builder, "tuple_get", OPERAND(tuple), {.value = value_int(index)});
}

Node *build_if(Builder *builder, Node *condition) {
    Context *ctx = builder->ctx;
    const Type *type = condition->type;
    bool may_be_one = type->kind == TYPE_TENSOR && !type->dtype.quant &&
                      !(type->dims && dim_differs(dim_product(ctx, type->dims, type->rank), dim_const(1)));
    if (type->kind != TYPE_PRIM && type->kind != TYPE_ANY && !may_be_one) {
        error_at(ctx, builder->span, "the condition of an `if` must be a scalar or a tensor of one element, not %s",
                 type_text(ctx, type));
        return NULL;
    }
    Node *node = new_node(builder, NODE_IF, type_any());
    node->operand = condition;
    node->then_block = block_new(ctx, builder->position->block->function, node);
    node->else_block = block_new(ctx, builder->position->block->function, node);
    node_insert(ctx, node, builder->position);
    return node;
}

// The type of a branch's result, less the dimensions that only its own casts define.
static const Type *branch_type(Context *ctx, const Block *branch) {
    const Type *type = block_result(branch)->type;
    Names inner = {0}, known = {0};
    block_each(node, branch)
        if (node_is(node, "match_cast")) type_collect_vars(ctx->arena, node->type, true, &inner);
    if (inner.count == 0) return type;
    collect_vars_before(ctx, branch->owner, &known);
    return type_forget_dims(ctx, type, &known);
}

void finish_if(Context *ctx, Node *node) {
    node->type = type_join(ctx, branch_type(ctx, node->then_block), branch_type(ctx, node->else_block));
}

Node *build_nested_function(Builder *builder, Function *function) {
    Node *node = new_node(builder, NODE_FUNCTION, function->type ? function->type : type_any());
    node->function = function;
    node->name = function->name;
    function->body->owner = node;
    node_insert(builder->ctx, node, builder->position);
    return node;
}
