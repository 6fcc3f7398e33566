#include "formats/tflite/stand_in.h"

#include <math.h>

#include "sema/ops/elements.h"

// Each element is a weighted sum over its share of every operand. The weights are odd, so that no single change is lost
// when an integer wraps.
static void make_up(Arena *scratch, List operands, Tensor *out) {
    int64_t length = tensor_count(out);
    double *sums = NEW_ARRAY(scratch, double, length), total_weight = 1;
    for (int i = 0; i < operands.count && length > 0; i++) {
        const Tensor *operand = operands.items[i].tensor;
        int64_t count = tensor_count(operand);
        for (int64_t k = 0; count > 0 && k < MAX(count, length); k++) {
            double weight = (double)(2 * ((k / length + i) % 8) + 1), value = tensor_get(operand, k % count);
            sums[k % length] += isfinite(value) ? weight * value : 0;
            total_weight += k % length ? 0 : weight;
        }
    }
    Scalar storage = out->dtype.storage;
    // A plain integer may be an index, so it is 0 or 1.
    double low = out->dtype.quant ? (double)scalar_min(storage) : 0,
           high = out->dtype.quant ? (double)scalar_max(storage) : 1;
    for (int64_t k = 0; k < length; k++)
        tensor_set(out, k,
                   scalar_is_float(storage) ? sums[k] / total_weight
                                            : low + fmod(round(fabs(sums[k])), high - low + 1));
}

static bool run_stand_in(Run *run) {
    const Type *type = arg(run->call, "out_ty").type;
    for (int i = 0; i < (type->kind == TYPE_TUPLE ? type->count : 1); i++)
        make_up(run->scratch, arg_list(run->call, "inputs"), &run->out[i]);
    return true;
}

Nodes opaque_calls(Context *ctx, const Function *function) {
    Nodes calls = {0};
    block_each(node, function->body)
        if (node_is(node, "tflite.operator")) vec_push(ctx->arena, &calls, node);
    return calls;
}

void use_stand_ins(Context *ctx, Nodes calls) {
    vec_each(node, &calls) {
        Op *runnable = COPY_ARRAY(ctx->arena, Op, (*node)->call.op, 1);
        runnable->run = run_stand_in;
        (*node)->call.op = runnable;
    }
}

static bool has_inputs(const Node *call, const TfliteSubgraph *graph, const TfliteOperator *op) {
    List operands = arg_list(&call->call, "inputs");
    int next = 0;
    vec_each(tensor, &op->inputs) {
        if (*tensor == TFLITE_NO_TENSOR) continue;
        if (next == operands.count) return false;
        const Type *type = operands.items[next++].node->type;
        const Tensor *value = &graph->tensors.items[*tensor].value;
        Shape shape = type_to_shape(type);
        if (!dtype_equal(type->dtype, value->dtype) || !shape_equal(&shape, &value->shape)) return false;
    }
    return next == operands.count;
}

bool stands_in_for(Nodes calls, const TfliteSubgraph *graph, const TfliteOperator *op) {
    vec_each(call, &calls)
        if (arg_is(&(*call)->call, "name", tflite_operator_name(op)) && has_inputs(*call, graph, op)) return true;
    return false;
}
