// A whole LSTM layer as one operator, since on quantised tensors it rounds in a way of its own: TFLite Micro's.
#include <math.h>

#include "sema/ops/infer.h"
#include "sema/ops/layers/product.h"
#include "sema/ops/quantised/fixed_point.h"

enum { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES };

static bool check_shape(Infer *in, const char *param, const Type *type, const Dim *wanted, int rank) {
    return type_fit(type, type_tensor(in->ctx, PLAIN(SCALAR_UNKNOWN), rank, wanted)) != FIT_NEVER ||
           infer_error(in, param, "%s needs the shape %s in `%s`, not %s", infer_name(in),
                       dims_text(in->ctx, wanted, rank), param, type_text(in->ctx, type));
}

// `storage` is what a quantised layer needs there. A float layer needs its own type throughout.
static bool check_dtype(Infer *in, const char *param, DType found, Scalar storage, bool is_quantised) {
    DType layer = arg_type(in->call, "data")->dtype;
    if (!layer.quant) storage = layer.storage, is_quantised = false;
    if (found.storage == SCALAR_UNKNOWN || layer.storage == SCALAR_UNKNOWN) return true;
    return (found.storage == storage && !found.quant == !is_quantised && !dtype_per_channel(found)) ||
           infer_error(in, param, "%s needs %s %s in `%s`, not %s", infer_name(in),
                       is_quantised ? "per-tensor quantised" : "plain", scalar_name(storage), param,
                       dtype_text(in->ctx->arena, found));
}

// `dims` may be NULL.
static bool check_gates(Infer *in, const char *param, const Dim *dims, int rank, Scalar storage) {
    Value gates = arg(in->call, param);
    if (!value_is_sequence(gates) || gates.list->count != GATES)
        return infer_error(in, param, "%s needs four tensors in `%s`: for the input, forget, cell and output gates",
                           infer_name(in), param);
    vec_each(gate, gates.list)
        if (!check_dtype(in, param, gate->node->type->dtype, storage, rank == 2) ||
            (dims && !check_shape(in, param, gate->node->type, dims, rank)))
            return false;
    return true;
}

static const Type *infer_lstm(Infer *in) {
    const Type *x = arg_type(in->call, "data"), *hidden = arg_type(in->call, "hidden"),
               *cell = arg_type(in->call, "cell");
    bool is_wide = x->dtype.storage == SCALAR_INT16, has_dims = x->dims && hidden->dims;
    Scalar storage = is_wide ? SCALAR_INT16 : SCALAR_INT8;
    if (!infer_rank(in, "data", 3) || !infer_rank(in, "hidden", 2) || (!x->dtype.quant && !infer_float(in, "data")) ||
        !check_dtype(in, "data", x->dtype, storage, true) || !check_dtype(in, "hidden", hidden->dtype, storage, true) ||
        !check_dtype(in, "cell", cell->dtype, SCALAR_INT16, true))
        return NULL;
    const Quant *quant = cell->dtype.quant;
    if (quant && quant->scales && quant->zero_points &&
        (quant->zero_points[0] != 0 || quant->scales[0] < 0x1p-30 || quant->scales[0] > 1))
        return infer_error(in, "cell", "%s needs a cell state with zero point 0 and a scale from 2**-30 to 1",
                           infer_name(in));
    Dim batch = {0}, steps = {0}, inputs = {0}, units = {0};
    if (has_dims) batch = x->dims[0], steps = x->dims[1], inputs = x->dims[2], units = hidden->dims[1];
    Dim state[] = {batch, units}, forward[] = {units, inputs}, recurrent[] = {units, units},
        result[] = {batch, steps, units};
    if ((has_dims && (!check_shape(in, "hidden", hidden, state, 2) || !check_shape(in, "cell", cell, state, 2))) ||
        !check_gates(in, "weights", has_dims ? forward : NULL, 2, SCALAR_INT8) ||
        !check_gates(in, "recurrent", has_dims ? recurrent : NULL, 2, SCALAR_INT8) ||
        !check_gates(in, "biases", has_dims ? &units : NULL, 1, is_wide ? SCALAR_INT64 : SCALAR_INT32))
        return NULL;
    const Type *fields[] = {type_tensor(in->ctx, hidden->dtype, 3, has_dims ? result : NULL),
                            type_tensor(in->ctx, hidden->dtype, 2, hidden->dims),
                            type_tensor(in->ctx, cell->dtype, 2, has_dims ? state : NULL)};
    return type_tuple(in->ctx, fields, 3);
}

typedef struct Cell {
    Tensor *hidden, *state;
    double clip; // of the state, in stored units
    uint16_t curve[CURVE_POINTS];
    Multiplier forget, admit, emit;
    int state_exponent; // the state's scale is 2^(state_exponent - 12)
} Cell;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static void float_step(const Cell *cell, const double *gates, int64_t unit) {
    double state = sigmoid(gates[FORGET_GATE]) * tensor_get(cell->state, unit) +
                   sigmoid(gates[INPUT_GATE]) * tanh(gates[CELL_GATE]);
    if (cell->clip > 0 && fabs(state) > cell->clip) state = copysign(cell->clip, state);
    tensor_set(cell->state, unit, state);
    tensor_set(cell->hidden, unit, sigmoid(gates[OUTPUT_GATE]) * tanh(state));
}

// The gates come in Q3.12, and the curves give Q0.15.
static void quantised_step(const Cell *cell, const double *gates, int64_t unit) {
    int32_t open[GATES];
    for (int gate = 0; gate < GATES; gate++)
        open[gate] = (gate == CELL_GATE ? curve_tanh : curve_sigmoid)(cell->curve,
                                                                      3 * saturate((int64_t)gates[gate], SCALAR_INT16));
    int64_t kept =
        saturate(rescale(open[FORGET_GATE] * (int32_t)tensor_get_int(cell->state, unit), cell->forget), SCALAR_INT16);
    int64_t added = saturate(rescale(open[INPUT_GATE] * open[CELL_GATE], cell->admit), SCALAR_INT16);
    int64_t state = saturate(kept + added, SCALAR_INT16), limit = (int64_t)fmin(cell->clip, INT16_MAX);
    if (cell->clip > 0) state = clamp(state, -limit, limit);
    tensor_set_int(cell->state, unit, state);

    int32_t squashed = curve_tanh(cell->curve, (int64_t)floor(ldexp(3.0 * (double)state, cell->state_exponent) + 0.5));
    int64_t hidden =
        (int64_t)rescale(squashed * open[OUTPUT_GATE], cell->emit) + dtype_zero_point(cell->hidden->dtype, 0);
    tensor_set_int(cell->hidden, unit, saturate(hidden, cell->hidden->dtype.storage));
}

static Cell cell_for(Run *run) {
    Cell cell = {.hidden = &run->out[1], .state = &run->out[2]};
    memcpy(cell.hidden->data, arg_tensor(run->call, "hidden")->data, tensor_bytes(cell.hidden));
    memcpy(cell.state->data, arg_tensor(run->call, "cell")->data, tensor_bytes(cell.state));
    double scale = dtype_scale(cell.state->dtype, 0);
    cell.clip = (float)arg_float(run->call, "cell_clip") / scale;
    curve_table(cell.curve);
    cell.forget = multiplier_of(0x1p-15);
    cell.admit = multiplier_of(0x1p-30 / scale);
    cell.emit = multiplier_of(0x1p-30 / dtype_scale(cell.hidden->dtype, 0));
    cell.state_exponent = (int)lround(log2(scale)) + 12;
    return cell;
}

static const Tensor *gate_tensor(const Run *run, const char *param, int gate) {
    return arg_list(run->call, param).items[gate].tensor;
}

static bool run_lstm(Run *run) {
    const Tensor *x = arg_tensor(run->call, "data");
    Cell cell = cell_for(run);
    bool is_quantised = x->dtype.quant;
    DType gate_dtype = is_quantised ? dtype_quantised(run->scratch, SCALAR_INT16, 0x1p-12, 0) : x->dtype;
    Tensor *forward[GATES], *recurrent[GATES];
    const Tensor *biases[GATES];
    for (int gate = 0; gate < GATES; gate++) {
        forward[gate] = tensor_new(run->scratch, gate_dtype, &run->out->shape);
        recurrent[gate] = tensor_new(run->scratch, gate_dtype, &cell.hidden->shape);
        biases[gate] = gate_tensor(run, "biases", gate);
        linear_kernel(run->scratch, x, gate_tensor(run, "weights", gate), biases[gate], forward[gate]);
    }
    int64_t steps = x->shape.dims[1], units = cell.hidden->shape.dims[1], count = tensor_count(cell.hidden);
    for (int64_t step = 0; step < steps && count > 0; step++) {
        ArenaMark mark = arena_mark(run->scratch);
        for (int gate = 0; gate < GATES; gate++)
            linear_kernel(run->scratch, cell.hidden, gate_tensor(run, "recurrent", gate), NULL, recurrent[gate]);
        arena_rewind(run->scratch, mark);
        for (int64_t unit = 0; unit < count; unit++) {
            int64_t place = (unit / units * steps + step) * units + unit % units;
            double gates[GATES];
            for (int gate = 0; gate < GATES; gate++)
                gates[gate] = tensor_get(forward[gate], place) + tensor_get(recurrent[gate], unit) +
                              (is_quantised ? 0 : tensor_get(biases[gate], unit % units));
            (is_quantised ? quantised_step : float_step)(&cell, gates, unit);
            tensor_set(run->out, place, tensor_get(cell.hidden, unit));
        }
    }
    return true;
}

const Op lstm_ops[] = {
    {"nn.lstm",
     "data: Tensor, hidden: Tensor, cell: Tensor, weights: Tensors, recurrent: Tensors, biases: Tensors, cell_clip: "
     "float = 0.0",
     "An LSTM over (batch, time, features), with its gates in the order input, forget, cell, output. Gives every "
     "step's output, and the last hidden and cell state.",
     OP_QUANTISED | OP_EXTENSION, infer_lstm, run_lstm},
    {0},
};
