// LSTM, GRU and RNN.
//
// ONNX has time first, and stacks the weights and states of the two directions. Each direction is imported alone. A
// plain LSTM becomes `R.nn.lstm`. Any other layer is written out step by step, after one product that gives the input's
// share of every gate at every step.
#include "formats/onnx/importer.h"

enum {
    INPUT_X,
    INPUT_WEIGHTS,
    INPUT_RECURRENT,
    INPUT_BIASES,
    INPUT_LENGTHS,
    INPUT_HIDDEN,
    INPUT_CELL,
    INPUT_PEEPHOLES
};
// The order of the gates in ONNX's weights.
enum { LSTM_ADMIT, LSTM_EMIT, LSTM_FORGET, LSTM_UPDATE, LSTM_GATES };
enum { GRU_KEEP, GRU_RESET, GRU_NEW, GRU_GATES };
enum { MAX_ACTIVATIONS = 3 };

// One direction of a layer.
typedef struct RecurrentPass {
    OnnxStep *step;
    Builder *builder;
    const char *name;
    int gates;
    int64_t steps, batch, units;
    bool runs_backwards;
    bool resets_after_product; // a GRU's `linear_before_reset`, which PyTorch sets
    double clip;               // of what goes into an activation; 0 for none
    const char *activations[MAX_ACTIVATIONS];
    Node *x;                           // (time, batch, features)
    Node *weights, *recurrent;         // (gates * units, features) and (gates * units, units)
    Node *input_bias, *recurrent_bias; // (gates * units)
    Node *peepholes;                   // (3 * units), or NULL
    Node *lengths;                     // (batch, 1), or NULL if every sequence has all the steps
    Node *hidden, *cell;               // (batch, units), as they are after the steps so far
} RecurrentPass;

static Node *line(const RecurrentPass *pass, Node *node, const char *role) {
    return named(pass->step->ctx, node, format(pass->step->ctx->arena, "%s_%s", pass->name, role));
}

// The columns of `count` gates, or the items of a vector that belong to them.
static Node *gates_of(const RecurrentPass *pass, Node *node, int first, int count) {
    return node ? sliced_along(pass->builder, node, node->type->rank - 1, first * pass->units,
                               (first + count) * pass->units)
                : NULL;
}

static Node *plus(const RecurrentPass *pass, Node *a, Node *b) {
    return binary_call(pass->builder, "add", a, b);
}

static Node *times(const RecurrentPass *pass, Node *a, Node *b) {
    return binary_call(pass->builder, "multiply", a, b);
}

static Node *activated(const RecurrentPass *pass, int activation, Node *sums) {
    if (pass->clip > 0)
        sums = BUILD(pass->builder, "clip", OPERAND(sums), POSITIONAL(value_float(-pass->clip)),
                     POSITIONAL(value_float(pass->clip)));
    return unary_call(pass->builder, pass->activations[activation], sums);
}

// In the three functions below, `from_input` is the input's share of the gates, and `columns` the transposed recurrent
// weights. They set the next state.

static void rnn_step(RecurrentPass *pass, Node *from_input, Node *columns) {
    pass->hidden =
        activated(pass, 0, plus(pass, from_input, binary_call(pass->builder, "matmul", pass->hidden, columns)));
}

// `new_bias` is the recurrent bias of the new gate, if that has not been added to the input's share.
static void gru_step(RecurrentPass *pass, Node *from_input, Node *const columns[2], Node *new_bias) {
    Builder *builder = pass->builder;
    Node *hidden = pass->hidden;
    Node *sums =
        plus(pass, gates_of(pass, from_input, GRU_KEEP, 2), binary_call(builder, "matmul", hidden, columns[0]));
    Node *gates = line(pass, activated(pass, 0, sums), "gates"), *reset = gates_of(pass, gates, GRU_RESET, 1);
    Node *recalled = pass->resets_after_product
                         ? times(pass, reset, plus(pass, binary_call(builder, "matmul", hidden, columns[1]), new_bias))
                         : binary_call(builder, "matmul", times(pass, reset, hidden), columns[1]);
    Node *new = line(pass, activated(pass, 1, plus(pass, gates_of(pass, from_input, GRU_NEW, 1), recalled)), "new");
    pass->hidden =
        plus(pass, new, times(pass, gates_of(pass, gates, GRU_KEEP, 1), binary_call(builder, "subtract", hidden, new)));
}

static Node *lstm_gate(const RecurrentPass *pass, Node *sums, int gate) {
    Node *own = gates_of(pass, sums, gate, 1);
    if (pass->peepholes) own = plus(pass, own, times(pass, gates_of(pass, pass->peepholes, gate, 1), pass->cell));
    return activated(pass, 0, own);
}

static void lstm_step(RecurrentPass *pass, Node *from_input, Node *columns) {
    Node *sums =
        line(pass, plus(pass, from_input, binary_call(pass->builder, "matmul", pass->hidden, columns)), "gates");
    Node *kept = times(pass, lstm_gate(pass, sums, LSTM_FORGET), pass->cell);
    Node *added =
        times(pass, lstm_gate(pass, sums, LSTM_ADMIT), activated(pass, 1, gates_of(pass, sums, LSTM_UPDATE, 1)));
    pass->cell = line(pass, plus(pass, kept, added), "cell");
    pass->hidden =
        times(pass, lstm_gate(pass, sums, LSTM_EMIT), unary_call(pass->builder, pass->activations[2], pass->cell));
}

// `within` for the sequences that have that step, and `beyond` for those that have ended.
static Node *masked(const RecurrentPass *pass, int64_t time, Node *within, Node *beyond) {
    Builder *builder = pass->builder;
    if (!pass->lengths) return within;
    Node *has_step = binary_call(builder, "greater", pass->lengths, number_like(builder, pass->lengths, (double)time));
    return BUILD(builder, "where", OPERAND(has_step), OPERAND(within), OPERAND(beyond));
}

// Gives the hidden state after each step, as (time, batch, units).
static Node *written_out(RecurrentPass *pass) {
    // About this many calls make a step.
    enum { NODES_IN_A_STEP = 16 };
    Builder *builder = pass->builder;
    if (!count_nodes(pass->step->import, pass->steps * NODES_IN_A_STEP)) return NULL;
    Node *bias = plus(pass, pass->input_bias, pass->recurrent_bias), *new_bias = NULL;
    if (pass->resets_after_product) {
        Node *parts[] = {gates_of(pass, bias, GRU_KEEP, 2), gates_of(pass, pass->input_bias, GRU_NEW, 1)};
        bias = concatenated(builder, parts, 2, 0);
        new_bias = gates_of(pass, pass->recurrent_bias, GRU_NEW, 1);
    }
    Node *rows =
        with_shape(builder, pass->x, &(Shape){.rank = 2, .dims = {pass->steps * pass->batch, node_length(pass->x, 2)}});
    Node *product = binary_call(builder, "matmul", rows, with_axes_swapped(builder, pass->weights, 0, 1));
    Node *from_inputs = line(pass, plus(pass, product, bias), "inputs");
    Node *columns = with_axes_swapped(builder, pass->recurrent, 0, 1), *gru_columns[2] = {0};
    if (pass->gates == GRU_GATES) {
        gru_columns[0] = gates_of(pass, columns, GRU_KEEP, 2);
        gru_columns[1] = gates_of(pass, columns, GRU_NEW, 1);
    }
    Node **outputs = NEW_ARRAY(pass->step->ctx->arena, Node *, pass->steps);
    for (int64_t i = 0; i < pass->steps; i++) {
        int64_t time = pass->runs_backwards ? pass->steps - 1 - i : i;
        Node *hidden = pass->hidden, *cell = pass->cell;
        Node *from_input = sliced_along(builder, from_inputs, 0, time * pass->batch, (time + 1) * pass->batch);
        if (pass->gates == LSTM_GATES) lstm_step(pass, from_input, columns);
        else if (pass->gates == GRU_GATES) gru_step(pass, line(pass, from_input, "input"), gru_columns, new_bias);
        else rnn_step(pass, from_input, columns);
        if (!line(pass, pass->hidden, "hidden")) return NULL;
        outputs[time] = masked(pass, time, pass->hidden, number_like(builder, hidden, 0));
        pass->hidden = masked(pass, time, pass->hidden, hidden);
        if (cell) pass->cell = masked(pass, time, pass->cell, cell);
    }
    return with_shape(builder, concatenated(builder, outputs, (int)pass->steps, 0),
                      &(Shape){.rank = 3, .dims = {pass->steps, pass->batch, pass->units}});
}

static bool is_plain_lstm(const RecurrentPass *pass) {
    return pass->gates == LSTM_GATES && !pass->peepholes && !pass->lengths && pass->clip <= 0 &&
           str_equal(pass->activations[0], "sigmoid") && str_equal(pass->activations[1], "tanh") &&
           str_equal(pass->activations[2], "tanh");
}

// Cuts the rows of the weights, or a bias, into the tuple that `R.nn.lstm` takes.
static Value by_gate(const RecurrentPass *pass, Node *stacked) {
    static const int order[] = {LSTM_ADMIT, LSTM_FORGET, LSTM_UPDATE, LSTM_EMIT};
    Value gates = value_tuple(pass->step->ctx->arena, NULL, LSTM_GATES);
    for (int i = 0; i < LSTM_GATES; i++)
        gates.list->items[i] =
            value_node(sliced_along(pass->builder, stacked, 0, order[i] * pass->units, (order[i] + 1) * pass->units));
    return gates;
}

static Node *whole_lstm(RecurrentPass *pass) {
    Builder *builder = pass->builder;
    Node *x = with_axes_swapped(builder, pass->x, 0, 1);
    Node *lstm =
        BUILD(builder, "nn.lstm", OPERAND(pass->runs_backwards ? flipped(builder, x, 1) : x), OPERAND(pass->hidden),
              OPERAND(pass->cell), POSITIONAL(by_gate(pass, pass->weights)), POSITIONAL(by_gate(pass, pass->recurrent)),
              POSITIONAL(by_gate(pass, plus(pass, pass->input_bias, pass->recurrent_bias))));
    if (!named(pass->step->ctx, lstm, pass->name)) return NULL;
    Node *outputs = build_field(builder, lstm, 0);
    pass->hidden = build_field(builder, lstm, 1);
    pass->cell = build_field(builder, lstm, 2);
    return with_axes_swapped(builder, pass->runs_backwards ? flipped(builder, outputs, 1) : outputs, 0, 1);
}

// ---- Reading the node

typedef struct OnnxRecurrence {
    RecurrentPass shared; // what both directions have
    int directions;
    bool has_batch_first;
} OnnxRecurrence;

// One direction's part of an input, whose shape is `part` behind the axis of directions. Zeros if it is left out.
static Node *part_for(const OnnxRecurrence *layer, int index, int direction, const Shape *part) {
    OnnxStep *step = layer->shared.step;
    Builder *builder = step->builder;
    Node *stacked = step_input(step, index);
    if (!stacked) return filled(builder, part, layer->shared.x->type->dtype.storage, 0);
    if (!check_input_rank(builder, stacked, part->rank + 1)) return NULL;
    if (layer->has_batch_first && (index == INPUT_HIDDEN || index == INPUT_CELL))
        stacked = with_axes_swapped(builder, stacked, 0, 1);
    Shape wanted = {.rank = part->rank + 1, .dims = {layer->directions, part->dims[0], part->dims[1]}},
          own = node_shape(stacked);
    if (!shape_equal(&own, &wanted))
        return import_error(builder, "its input %d has the shape %s, not %s", index, shape_text(step->ctx->arena, &own),
                            shape_text(step->ctx->arena, &wanted));
    return with_shape(builder, sliced_along(builder, stacked, 0, direction, direction + 1), part);
}

static bool read_activations(const OnnxRecurrence *layer, int direction, RecurrentPass *pass) {
    static const char *const names[] = {"Sigmoid", "Tanh", "Relu"}, *const ops[] = {"sigmoid", "tanh", "nn.relu"};
    int count = MAX(pass->gates - 1, 1);
    const OnnxAttribute *given = find_attribute(pass->step, "activations", ONNX_TEXTS);
    if (given && given->n_texts < (size_t)count * (size_t)layer->directions)
        return import_error(pass->builder, "it has too few activations");
    for (int i = 0; i < count; i++) {
        pass->activations[i] = given ? NULL : i == 0 && count > 1 ? "sigmoid" : "tanh";
        const ProtobufCBinaryData *name = given ? &given->texts[direction * count + i] : NULL;
        for (size_t k = 0; name && k < COUNT_OF(names); k++)
            if (name->len == strlen(names[k]) && strncasecmp((const char *)name->data, names[k], name->len) == 0)
                pass->activations[i] = ops[k];
        if (!pass->activations[i])
            return import_error(pass->builder, "it has another activation than Sigmoid, Tanh and Relu");
    }
    return true;
}

static bool read_direction(const OnnxRecurrence *layer, int direction, RecurrentPass *pass) {
    int64_t width = pass->gates * pass->units;
    Shape state = {.rank = 2, .dims = {pass->batch, pass->units}};
    pass->weights =
        part_for(layer, INPUT_WEIGHTS, direction, &(Shape){.rank = 2, .dims = {width, node_length(pass->x, 2)}});
    pass->recurrent = part_for(layer, INPUT_RECURRENT, direction, &(Shape){.rank = 2, .dims = {width, pass->units}});
    Node *biases = part_for(layer, INPUT_BIASES, direction, &(Shape){.rank = 1, .dims = {2 * width}});
    pass->input_bias = gates_of(pass, biases, 0, pass->gates);
    pass->recurrent_bias = gates_of(pass, biases, pass->gates, pass->gates);
    pass->hidden = part_for(layer, INPUT_HIDDEN, direction, &state);
    if (!pass->weights || !pass->recurrent || !biases || !pass->hidden || !read_activations(layer, direction, pass))
        return false;
    if (pass->gates != LSTM_GATES) return true;
    pass->cell = part_for(layer, INPUT_CELL, direction, &state);
    if (!pass->cell || !step_input(pass->step, INPUT_PEEPHOLES)) return pass->cell;
    pass->peepholes = part_for(layer, INPUT_PEEPHOLES, direction, &(Shape){.rank = 1, .dims = {3 * pass->units}});
    return pass->peepholes;
}

static bool read_lengths(RecurrentPass *pass) {
    Node *lengths = step_input(pass->step, INPUT_LENGTHS);
    const Tensor *known = lengths ? node_constant(lengths) : NULL;
    bool are_all_whole = !lengths || known;
    for (int64_t i = 0; known && i < tensor_count(known); i++) are_all_whole &= tensor_get_int(known, i) == pass->steps;
    if (are_all_whole) return true;
    pass->lengths = with_shape(pass->builder, lengths, &(Shape){.rank = 2, .dims = {pass->batch, 1}});
    return pass->lengths;
}

static bool read_layer(OnnxStep *step, OnnxRecurrence *layer) {
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    Builder *builder = step->builder;
    Node *x = step_input(step, INPUT_X), *recurrent = step_input(step, INPUT_RECURRENT);
    int direction = attribute_choice(step, "direction", (const char *[]){"forward", "reverse", "bidirectional", NULL});
    if (direction < 0 || !check_input_rank(builder, x, 3) || !check_input_rank(builder, recurrent, 3)) return false;
    if (type_bytes(x->type) == 0 || type_bytes(recurrent->type) == 0)
        return import_error(builder, "it has an empty input");
    if (step->opset < 7) return import_error(builder, "npus takes it from opset 7 on");
    if (attribute_int(step, "input_forget", 0)) return import_error(builder, "it couples the input and forget gates");
    // The weights' shape says the same as the first, and the activations that npus takes have no parameters.
    ignore_attribute(step, "hidden_size");
    ignore_attribute(step, "activation_alpha");
    ignore_attribute(step, "activation_beta");
    layer->directions = direction == BIDIRECTIONAL ? 2 : 1;
    layer->has_batch_first = attribute_int(step, "layout", 0);
    if (layer->has_batch_first) x = with_axes_swapped(builder, x, 0, 1);
    int gates = str_equal(step->row->name, "LSTM") ? LSTM_GATES : str_equal(step->row->name, "GRU") ? GRU_GATES : 1;
    layer->shared =
        (RecurrentPass){.step = step,
                        .builder = builder,
                        .name = step->name,
                        .gates = gates,
                        .steps = node_length(x, 0),
                        .batch = node_length(x, 1),
                        .units = node_length(recurrent, 2),
                        .runs_backwards = direction == REVERSE,
                        .resets_after_product = gates == GRU_GATES && attribute_int(step, "linear_before_reset", 0),
                        .clip = attribute_float(step, "clip", 0),
                        .x = x};
    return read_lengths(&layer->shared);
}

// Gives each direction's result the axis of directions, and joins them along it.
static Node *stacked(const OnnxRecurrence *layer, Node *const *results, int axis) {
    Node *parts[2];
    for (int i = 0; i < layer->directions; i++) parts[i] = with_new_axis(layer->shared.builder, results[i], axis);
    return concatenated(layer->shared.builder, parts, layer->directions, axis);
}

static Node *import_recurrent(OnnxStep *step) {
    OnnxRecurrence layer;
    Node *outputs[2] = {0}, *hidden[2] = {0}, *cells[2] = {0};
    if (!read_layer(step, &layer)) return NULL;
    for (int direction = 0; direction < layer.directions; direction++) {
        RecurrentPass pass = layer.shared;
        if (direction == 1) {
            pass.runs_backwards = true;
            pass.name = format(step->ctx->arena, "%s_reverse", pass.name);
        }
        if (!read_direction(&layer, direction, &pass)) return NULL;
        Node *output = is_plain_lstm(&pass) ? whole_lstm(&pass) : written_out(&pass);
        if (!output) return NULL;
        outputs[direction] = layer.has_batch_first ? with_axes_swapped(step->builder, output, 0, 1) : output;
        hidden[direction] = pass.hidden;
        cells[direction] = pass.cell;
    }
    int axis = layer.has_batch_first ? 1 : 0;
    set_output(step, 1, line(&layer.shared, stacked(&layer, hidden, axis), "last"));
    if (cells[0]) set_output(step, 2, line(&layer.shared, stacked(&layer, cells, axis), "last_cell"));
    return line(&layer.shared, stacked(&layer, outputs, axis + 1), "outputs");
}

const OnnxOperator onnx_recurrent[] = {
    {.name = "GRU", .build = import_recurrent, .inputs = 3},
    {.name = "LSTM", .build = import_recurrent, .inputs = 3},
    {.name = "RNN", .build = import_recurrent, .inputs = 3},
    {0},
};
