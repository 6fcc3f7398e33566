// `R.tabulate`: finds out whether a value is a function of each element of one narrow tensor, and if so computes it for
// every value that such an element can have. The function may be any graph of elementwise calls, so no pattern could
// describe it.
#include "sema/eval/builtins/builtin.h"
#include "sema/interpreter.h"

// A walk over more calls than this gives up, which bounds the time and the stack that it takes.
enum { MAX_TABULATED_CALLS = 64 };

typedef struct Tabulator {
    Context *ctx;
    Arena *scratch;
    Span span;
    int calls_left;
    Map sources; // from a node to the narrow tensor that it is a function of
    Map tables;  // from a node to its Tensor of results
    const Node *source;
} Tabulator;

static bool is_elementwise(const Node *node) {
    if (node->kind != NODE_CALL || node->type->kind != TYPE_TENSOR || dtype_per_channel(node->type->dtype))
        return false;
    for (const Op *op = binary_ops; op->name; op++)
        if (op == node->call.op) return true;
    return node_has_trait(node, OP_POINTWISE);
}

static bool is_constant_number(const Node *node) {
    const Tensor *constant = node_constant(node);
    return constant && tensor_count(constant) == 1 && !dtype_per_channel(constant->dtype);
}

static const Node *source_of(Tabulator *tabulator, const Node *node);

// Returns the one source that all the operands of an elementwise call have, but for constant numbers. Otherwise NULL.
static const Node *shared_source(Tabulator *tabulator, const Node *call) {
    if (!is_elementwise(call) || tabulator->calls_left-- <= 0) return NULL;
    const Node *shared = NULL;
    for (int i = 0; i < call->operand_count; i++) {
        if (is_constant_number(node_operand(call, i))) continue;
        const Node *source = source_of(tabulator, node_resolve(node_operand(call, i)));
        if (!source || (shared && source != shared)) return NULL;
        shared = source;
    }
    return shared;
}

// The walk ends at the first narrow integer. It goes on through a bool, which is the source only if that fails.
static const Node *source_of(Tabulator *tabulator, const Node *node) {
    DType dtype = node->type->dtype;
    if (node->type->kind != TYPE_TENSOR || dtype_per_channel(dtype)) return NULL;
    if (dtype.storage == SCALAR_INT8 || dtype.storage == SCALAR_UINT8 || dtype.storage == SCALAR_INT16) return node;
    const Node *source = map_get(&tabulator->sources, node);
    if (!source) source = shared_source(tabulator, node);
    if (!source && dtype.storage == SCALAR_BOOL) source = node;
    if (source) map_put(tabulator->scratch, &tabulator->sources, node, source);
    return source;
}

// Every value of the source, from the least. A bool has one for each byte.
static Tensor *all_values(Arena *arena, DType dtype) {
    int64_t count = (int64_t)1 << (8 * scalar_bytes(dtype.storage));
    Tensor *values = tensor_new(arena, dtype, &(Shape){.rank = 1, .dims = {count}});
    for (int64_t i = 0; i < count; i++)
        tensor_set_int(values, i, dtype.storage == SCALAR_BOOL ? i > 0 : scalar_min(dtype.storage) + i);
    return values;
}

static Value table_of(void *data, Node *operand) {
    Tabulator *tabulator = data;
    const Node *node = node_resolve(operand);
    if (is_constant_number(node)) {
        Tensor *number = COPY_ARRAY(tabulator->scratch, Tensor, node_constant(node), 1);
        number->shape.rank = 0;
        return value_tensor(number);
    }
    const Tensor *known = map_get(&tabulator->tables, node);
    if (known) return value_tensor(known);

    Value args[MAX_OP_PARAMS];
    Call call = {.op = node->call.op, .signature = node->call.signature, .args = args};
    for (int i = 0; i < call.signature->count; i++) {
        args[i] = value_map_nodes(tabulator->scratch, node->call.args[i], table_of, tabulator);
        if (value_holds(args[i], VALUE_ERROR) || value_holds(args[i], VALUE_DIM)) return ERROR_VALUE;
    }
    const Tensor *inputs = map_get(&tabulator->tables, tabulator->source);
    const Type *type = type_static(tabulator->ctx, node->type->dtype, &inputs->shape);
    Value results = run_kernel(tabulator->ctx, tabulator->scratch, &call, type, tabulator->span);
    if (results.kind == VALUE_TENSOR) map_put(tabulator->scratch, &tabulator->tables, node, results.tensor);
    return results;
}

static Value tabulate(BuiltinCall *call) {
    if (call->args[0].kind != VALUE_NODE) return builtin_expected(call, 0, "a tensor");
    Context *ctx = call->ctx;
    Node *node = node_resolve(call->args[0].node);
    Tabulator tabulator = {
        .ctx = ctx, .scratch = arena_create(ctx), .span = call->span, .calls_left = MAX_TABULATED_CALLS};
    tabulator.source = shared_source(&tabulator, node);
    Value found = NONE_VALUE;
    if (tabulator.source) {
        int mark = diagnostics_mark(ctx);
        map_put(tabulator.scratch, &tabulator.tables, tabulator.source,
                all_values(tabulator.scratch, tabulator.source->type->dtype));
        Value results = table_of(&tabulator, node);
        // A kernel may fail for a value that the model never gives it, as in a division by zero.
        if (errors_since(ctx, mark)) diagnostics_retract(ctx, mark);
        if (results.kind == VALUE_TENSOR) {
            Tensor *table = tensor_new(ctx->arena, results.tensor->dtype, &results.tensor->shape);
            memcpy(table->data, results.tensor->data, tensor_bytes(table));
            Value pair[] = {value_node((Node *)tabulator.source), eval_constant(call->eval, table, call->span)};
            found = value_tuple(call->eval->arena, pair, COUNT_OF(pair));
        }
    }
    arena_destroy(tabulator.scratch);
    return found;
}

const Builtin tabulate_builtins[] = {
    {.name = "R.tabulate",
     .signature = "value",
     .doc =
         "If elementwise calls compute a value from one 8-bit, int16 or bool tensor and constant numbers: that tensor, "
         "and the results for all its values from the least. Otherwise None.",
     .call = tabulate},
    {0},
};
