// The builtins of TFLite that are one operator of the language. Import reads this table one way, and export the other.
#pragma once

#include "formats/tflite/file/tflite.h"

// What a builtin takes, and so how its inputs and options become arguments.
typedef enum BuiltinForm {
    FORM_UNARY,      // one tensor
    FORM_BINARY,     // two tensors, which broadcast
    FORM_ARITHMETIC, // the same, with a fused activation
    FORM_STORED,     // two tensors, whose stored values it compares whatever their scales
    FORM_REDUCTION,  // a tensor and its axes
    FORM_INDEX,      // a tensor and the one axis along which it finds an index
} BuiltinForm;

typedef struct DirectBuiltin {
    const char *builtin; // TFLite's name
    const char *op;      // the language's name
    BuiltinForm form;
    bool takes_quantised; // whether TFLite has a kernel for quantised tensors
    bool flag_value;      // what the option `flag` is for this row
    const char *flag;     // a bool option that chooses between two rows of one builtin, or NULL
    const char *real;     // a float option that is the operator's parameter of the same name, or NULL
    const char *stem;     // of the names that imported results get; NULL for the operator's name
} DirectBuiltin;

// These give NULL if there is no such row. The first ignores flags.
const DirectBuiltin *direct_for_builtin(const char *builtin);
const DirectBuiltin *direct_for_operator(const TfliteOperator *op);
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
