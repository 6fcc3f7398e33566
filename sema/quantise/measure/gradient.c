// Reverse-mode differentiation of one traced run. It tells what rounding any tensor would do to the outputs, for all
// tensors at the price of about one more run.
//
// Only arithmetic has rules of its own. The derivative of a function of one number is a difference of two runs of its
// kernel, and an operator that moves data is run on the indices of its operands' elements. Any other operator is
// probed with noise, which gives the size of its gradient but not its direction.
#include <math.h>

#include "sema/ops/movement/selection.h"
#include "sema/ops/reduce.h"
#include "sema/quantise/layers.h"
#include "sema/quantise/measure/playback.h"
#include "support/random.h"

// A float32 holds every integer up to this.
enum { MAX_EXACT_INDEX = 1 << 24 };

// The step from one node back to its operands.
typedef struct BackwardStep {
    Context *ctx;
    Arena *scratch;
    const RunTrace *trace;
    Random *random;
    const Node *node;
    const Node *call; // the node itself, or the call that gives the tuple of which it is a field
    const Tensor *result;
    const float *gradient; // of the result
    int64_t count;         // of its elements
} BackwardStep;

typedef struct OperandCursor {
    const Tensor *const *next;
    bool is_complete;
} OperandCursor;

static Value next_operand(void *data, Node *node) {
    OperandCursor *cursor = data;
    const Tensor *tensor = *cursor->next++;
    if (node->kind == NODE_LITERAL) return node->literal;
    cursor->is_complete &= tensor != NULL;
    return value_tensor(tensor);
}

static const Type *type_in_floats(Context *ctx, const Type *type) {
    if (type->kind == TYPE_TUPLE) {
        const Type **fields = NEW_ARRAY(ctx->arena, const Type *, type->count);
        for (int i = 0; i < type->count; i++) fields[i] = type_in_floats(ctx, type->fields[i]);
        return type_tuple(ctx, fields, type->count);
    }
    bool is_other_real =
        type->dtype.quant || (scalar_is_float(type->dtype.storage) && type->dtype.storage != SCALAR_FLOAT32);
    return is_other_real ? type_with_dtype(ctx, type, PLAIN(SCALAR_FLOAT32)) : type;
}

static const Node *call_behind(const Node *node) {
    return node_is(node, "tuple_get") ? node_operand(node, 0) : node;
}

const Tensor *run_on_floats(Context *ctx, Arena *arena, const Node *node, const Tensor *const *operands,
                            const Shape *shape) {
    const Node *source = call_behind(node);
    if (source->kind != NODE_CALL || !source->call.op->run) return NULL;
    Value args[MAX_OP_PARAMS];
    Call call = {.op = source->call.op, .signature = source->call.signature, .args = args};
    OperandCursor cursor = {.next = operands, .is_complete = true};
    for (int i = 0; i < call.signature->count; i++)
        args[i] = value_map_nodes(arena, source->call.args[i], next_operand, &cursor);
    if (!cursor.is_complete) return NULL;
    const Type *type = shape ? type_static(ctx, PLAIN(SCALAR_FLOAT32), shape) : type_in_floats(ctx, source->type);
    int mark = diagnostics_mark(ctx);
    Value result = run_kernel(ctx, arena, &call, type, NO_SPAN);
    diagnostics_retract(ctx, mark);
    if (source != node && value_is_sequence(result)) result = result.list->items[arg_int(&node->call, "index")];
    return result.kind == VALUE_TENSOR ? result.tensor : NULL;
}

static const Tensor *operand_value(const BackwardStep *step, int position) {
    return step->trace->values[node_operand(step->call, position)->index];
}

// NULL for a constant, and for what is not a real tensor.
static float *operand_gradient(const BackwardStep *step, int position) {
    return step->trace->gradients[node_operand(step->call, position)->index];
}

static const Tensor **operand_values(const BackwardStep *step) {
    const Tensor **values = NEW_ARRAY(step->scratch, const Tensor *, step->call->operand_count);
    for (int i = 0; i < step->call->operand_count; i++) values[i] = operand_value(step, i);
    return values;
}

// Undoes a broadcast: adds `full`, which has `shape`, to an array of the smaller shape `own`.
static void add_unbroadcast(Arena *scratch, const float *full, const Shape *shape, const Shape *own, float *to) {
    if (shape_count(own) == shape_count(shape)) {
        add_floats(to, full, shape_count(shape));
        return;
    }
    Selection selection = select_broadcast(scratch, own, shape);
    Shape rows = *shape;
    int64_t length = rows.dims[--rows.rank], index[MAX_RANK] = {0};
    bool is_row_summed = own->rank == 0 || own->dims[own->rank - 1] != length;
    do {
        float *row = to;
        for (int axis = 0; axis < rows.rank; axis++) row += selection.offsets[axis][index[axis]];
        if (is_row_summed) {
            float sum = 0;
            for (int64_t i = 0; i < length; i++) sum += full[i];
            *row += sum;
        } else {
            add_floats(row, full, length);
        }
        full += length;
    } while (shape_next(&rows, index));
}

static const float *spread_operand(const BackwardStep *step, int position) {
    return broadcast(step->scratch, operand_value(step, position), &step->result->shape)->data;
}

// The gradient of one operand of a function of two numbers, before its broadcast is undone.
static const float *binary_gradient(const BackwardStep *step, int position) {
    const Node *node = step->node;
    const float *g = step->gradient, *y = step->result->data;
    if (node_is(node, "add") || (node_is(node, "subtract") && position == 0)) return g;
    float *full = NEW_ARRAY(step->scratch, float, step->count);
    int64_t count = step->count;
    if (node_is(node, "subtract")) {
        for (int64_t i = 0; i < count; i++) full[i] = -g[i];
    } else if (node_is(node, "multiply")) {
        const float *other = spread_operand(step, 1 - position);
        for (int64_t i = 0; i < count; i++) full[i] = g[i] * other[i];
    } else if (node_is(node, "divide")) {
        const float *divisor = spread_operand(step, 1);
        for (int64_t i = 0; i < count; i++) full[i] = (position == 0 ? g[i] : -g[i] * y[i]) / divisor[i];
    } else if (node_is(node, "squared_difference")) {
        const float *own = spread_operand(step, position), *other = spread_operand(step, 1 - position);
        for (int64_t i = 0; i < count; i++) full[i] = 2 * g[i] * (own[i] - other[i]);
    } else {
        const float *own = spread_operand(step, position);
        for (int64_t i = 0; i < count; i++) full[i] = own[i] == y[i] ? g[i] : 0;
    }
    return full;
}

static bool through_binary(const BackwardStep *step) {
    static const char *const known[] = {"add",     "subtract", "multiply", "divide", "squared_difference",
                                        "minimum", "maximum",  NULL};
    if (!node_is_any(step->node, known)) return false;
    for (int i = 0; i < 2; i++)
        if (operand_gradient(step, i))
            add_unbroadcast(step->scratch, binary_gradient(step, i), &step->result->shape,
                            &operand_value(step, i)->shape, operand_gradient(step, i));
    return true;
}

// Rounding counts as having the derivative 1, so that noise is followed through the quantised parts of a model.
static bool through_identity(const BackwardStep *step) {
    if (!node_has_trait(step->node, OP_RESHAPE) && !node_is(step->node, "astype") && !node_is(step->node, "bitcast"))
        return false;
    if (operand_gradient(step, 0)) add_floats(operand_gradient(step, 0), step->gradient, step->count);
    return true;
}

VECTORISED static void add_slopes(float *restrict to, const float *g, const float *x, const float *moved_x,
                                  const float *y, const float *moved_y, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] += g[i] * (moved_y[i] - y[i]) / (moved_x[i] - x[i]);
}

static bool through_pointwise(const BackwardStep *step) {
    bool is_prelu = node_is(step->node, "nn.prelu") && !operand_gradient(step, 1);
    if (!(node_has_trait(step->node, OP_POINTWISE) || is_prelu) || !operand_gradient(step, 0)) return false;
    const Tensor **operands = operand_values(step);
    const float *x = operands[0]->data;
    Tensor *moved = tensor_new(step->scratch, operands[0]->dtype, &operands[0]->shape);
    float *moved_x = moved->data;
    // The move is small beside each value, and large beside the rounding of float32. It goes away from zero, so that
    // it crosses no bend there. Near a pole at zero only the first matters.
    float least_move = has_pole_at_zero(step->node, node_operand(step->node, 0)) ? 1e-30F : 0x1p-13F;
    for (int64_t i = 0; i < step->count; i++) moved_x[i] = x[i] * (1 + 0x1p-9F) + copysignf(least_move, x[i]);
    operands[0] = moved;
    const Tensor *moved_y = run_on_floats(step->ctx, step->scratch, step->node, operands, NULL);
    if (moved_y)
        add_slopes(operand_gradient(step, 0), step->gradient, x, moved_x, step->result->data, moved_y->data,
                   step->count);
    return moved_y != NULL;
}

static bool through_reduction(const BackwardStep *step) {
    const Node *node = step->node;
    if (!node_is_any(node, (const char *[]){"sum", "mean", "min", "max", NULL}) || !operand_gradient(step, 0))
        return false;
    const Tensor *operand = operand_value(step, 0);
    Tensor kept = {.dtype = operand->dtype, .shape = operand->shape, .data = (void *)step->gradient};
    for (int axis = 0; axis < kept.shape.rank; axis++)
        if (reduced_axes(&node->call) >> axis & 1) kept.shape.dims[axis] = 1;
    const float *g = broadcast(step->scratch, &kept, &operand->shape)->data, *x = operand->data;
    float *to = operand_gradient(step, 0);
    int64_t count = tensor_count(operand);
    if (node_is(node, "sum") || node_is(node, "mean")) {
        float share = node_is(node, "mean") ? (float)step->count / (float)count : 1;
        for (int64_t i = 0; i < count; i++) to[i] += g[i] * share;
        return true;
    }
    kept.data = step->result->data;
    const float *extremes = broadcast(step->scratch, &kept, &operand->shape)->data;
    for (int64_t i = 0; i < count; i++) to[i] += x[i] == extremes[i] ? g[i] : 0;
    return true;
}

static bool through_softmax(const BackwardStep *step) {
    if (!node_is(step->node, "nn.softmax") || !operand_gradient(step, 0)) return false;
    const Shape *shape = &step->result->shape;
    int axis = (int)arg_int(&step->node->call, "axis");
    int64_t length = shape->dims[axis], stride = shape_product(shape, axis + 1, shape->rank);
    const float *g = step->gradient, *y = step->result->data;
    float *to = operand_gradient(step, 0), beta = (float)arg_float(&step->node->call, "beta");
    for (int64_t row = 0; row < step->count / length; row++) {
        int64_t first = row / stride * length * stride + row % stride, end = first + length * stride;
        float mean = 0;
        for (int64_t i = first; i < end; i += stride) mean += g[i] * y[i];
        for (int64_t i = first; i < end; i += stride) to[i] += beta * y[i] * (g[i] - mean);
    }
    return true;
}

static bool only_moves_data(const Node *call) {
    static const char *const moves[] = {"concat",
                                        "stack",
                                        "split",
                                        "take",
                                        "where",
                                        "tile",
                                        "repeat",
                                        "flip",
                                        "broadcast_to",
                                        "gather_nd",
                                        "gather_elements",
                                        "slice_scatter",
                                        "nn.pixel_shuffle",
                                        "dynamic_slice",
                                        NULL};
    return node_has_trait(call, OP_VIEW) || node_is_any(call, moves) ||
           (node_is(call, "nn.pad") && arg_float(&call->call, "pad_value") == 0) ||
           (node_is(call, "image.resize2d") && arg_is(&call->call, "method", "nearest_neighbor"));
}

static bool through_movement(const BackwardStep *step) {
    if (!only_moves_data(step->call)) return false;
    // The elements that have gradients are numbered from 1, through all the operands. Any other is 0.
    const Tensor **operands = operand_values(step);
    int64_t total = 1;
    for (int i = 0; i < step->call->operand_count; i++) {
        if (!operands[i] || !is_real_tensor(node_operand(step->call, i))) continue;
        Tensor *numbers = tensor_new(step->scratch, operands[i]->dtype, &operands[i]->shape);
        int64_t count = operand_gradient(step, i) ? tensor_count(numbers) : 0;
        if (total + count > MAX_EXACT_INDEX) return false;
        for (int k = 0; k < count; k++) ((float *)numbers->data)[k] = (float)((int)total + k);
        total += count;
        operands[i] = numbers;
    }
    const Tensor *moved = run_on_floats(step->ctx, step->scratch, step->node, operands, NULL);
    if (!moved) return false;
    float *sums = NEW_ARRAY(step->scratch, float, total);
    const float *sources = moved->data;
    for (int64_t i = 0; i < step->count; i++)
        if (sources[i] > 0 && sources[i] < (float)total) sums[(int)sources[i]] += step->gradient[i];
    const float *next = sums + 1;
    for (int i = 0; i < step->call->operand_count; i++) {
        if (!operand_gradient(step, i)) continue;
        add_floats(operand_gradient(step, i), next, tensor_count(operands[i]));
        next += tensor_count(operands[i]);
    }
    return true;
}

static float random_sign(Random *random) {
    return random_bits(random) % 2 ? 1.0F : -1.0F;
}

// Gives the operand a gradient of random signs, so large that white noise there adds what it is seen to add here.
static void probe_operand(const BackwardStep *step, int position) {
    const Tensor **operands = operand_values(step);
    const float *x = operands[position]->data, *y = step->result->data;
    int64_t count = tensor_count(operands[position]);
    float peak = 1e-3F;
    for (int64_t i = 0; i < count; i++) peak = MAX(fabsf(x[i]), peak);
    float move = peak / 512;
    Tensor *moved = tensor_new(step->scratch, operands[position]->dtype, &operands[position]->shape);
    for (int64_t i = 0; i < count; i++) ((float *)moved->data)[i] = x[i] + move * random_sign(step->random);
    operands[position] = moved;
    const Tensor *moved_y = run_on_floats(step->ctx, step->scratch, step->node, operands, NULL);
    double noise = 0;
    for (int64_t i = 0; moved_y && i < step->count; i++) {
        double effect = step->gradient[i] * (((const float *)moved_y->data)[i] - y[i]);
        if (isfinite(effect)) noise += effect * effect;
    }
    float size = (float)sqrt(noise / (double)MAX(count, 1)) / move, *to = operand_gradient(step, position);
    for (int64_t i = 0; i < count; i++) to[i] += size * random_sign(step->random);
}

// A pole or an infinite mask leaves values in a gradient that would spoil all the sums before it.
VECTORISED static void zero_what_is_not_finite(float *gradient, int64_t count) {
    for (int64_t i = 0; i < count; i++) gradient[i] = fabsf(gradient[i]) < 1e30F ? gradient[i] : 0;
}

void backpropagate(Context *ctx, const RunTrace *trace, uint64_t seed) {
    Random random = {.state = ~seed};
    Arena *scratch = arena_create(ctx);
    for (int index = trace->nodes.count - 1; index >= 0; index--) {
        const Node *node = trace->nodes.items[index];
        if (!trace->gradients[index] || element_count(node) == 0) continue;
        zero_what_is_not_finite(trace->gradients[index], element_count(node));
        if (node->kind != NODE_CALL) continue;
        BackwardStep step = {.ctx = ctx,
                             .scratch = scratch,
                             .trace = trace,
                             .random = &random,
                             .node = node,
                             .call = call_behind(node),
                             .result = trace->values[index],
                             .gradient = trace->gradients[index],
                             .count = element_count(node)};
        bool is_done = through_identity(&step) || through_binary(&step) || through_pointwise(&step) ||
                       backpropagate_product(scratch, trace, node) || through_reduction(&step) ||
                       through_softmax(&step) || through_movement(&step);
        for (int i = 0; !is_done && i < step.call->operand_count; i++)
            if (operand_gradient(&step, i)) probe_operand(&step, i);
        arena_rewind(scratch, (ArenaMark){0});
    }
    arena_destroy(scratch);
}
