// The builtins of TFLite that are one operator of the language. Import reads this table one way, and export the other.
#pragma once

#include "formats/tflite/file/tflite.h"

typedef enum BuiltinForm {
    FORM_UNARY,
    FORM_BINARY,     // broadcasts
    FORM_ARITHMETIC, // the same, with a fused activation
    FORM_STORED,     // binary, on stored values whatever their scales
    FORM_REDUCTION,  // its axes are its second input
} BuiltinForm;

typedef struct DirectBuiltin {
    const char *builtin, *op;
    BuiltinForm form;
    bool takes_quantised; // in TFLite
} DirectBuiltin;

// NULL if there is none.
const DirectBuiltin *direct_for_builtin(const char *builtin);
const DirectBuiltin *direct_for_op(const char *op);

// An activation that is a clip: a builtin, and perhaps also a value of `fused_activation_function`.
typedef struct ClipBuiltin {
    const char *name;
    double low, high;
    bool can_fuse;
} ClipBuiltin;

const ClipBuiltin *clip_named(const char *name);
const ClipBuiltin *clip_between(double low, double high);

// The options that name a subgraph, up to a NULL.
extern const char *const subgraph_options[];

// Where UNIDIRECTIONAL_SEQUENCE_LSTM has its inputs. The first three are each the first of four gates.
enum { LSTM_WEIGHTS = 1, LSTM_RECURRENT = 5, LSTM_BIASES = 12, LSTM_HIDDEN = 18, LSTM_CELL = 19, LSTM_INPUTS = 24 };

// Whether `R.nn.lstm` has that input.
static inline bool lstm_uses_input(int i) {
    return i < LSTM_RECURRENT + 4 || (i >= LSTM_BIASES && i < LSTM_BIASES + 4) || i == LSTM_HIDDEN || i == LSTM_CELL;
}
