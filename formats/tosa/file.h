// The main block of a .tosa file as plain data. The reader has checked its structure, but not what its operators mean.
#pragma once

#include "support/context.h"
#include "support/tensor/tensor.h"

// No tensor of a TOSA graph has more axes.
enum { TOSA_MAX_RANK = 6 };

// A tensor, or a shape, which is a constant vector of int64.
typedef struct TosaTensor {
    const char *name;
    // The type is plain, with 4 bits held in int8 and 48 in int64. Only a constant has data.
    Tensor value;
    const char *foreign_type; // the name of its type if that is not an integer or bool, else NULL
} TosaTensor;

typedef VEC(const TosaTensor *) TosaTensors;

typedef struct TosaInts {
    int64_t items[TOSA_MAX_RANK];
    int count;
} TosaInts;

typedef enum TosaRounding { TOSA_ROUND_ONCE = 1, TOSA_ROUND_EITHER_WAY, TOSA_ROUND_TWICE } TosaRounding;
typedef enum TosaResizeMode { TOSA_NEAREST = 1, TOSA_BILINEAR } TosaResizeMode;

// The attributes of every operator together. Those that an operator lacks are zero.
typedef struct TosaOptions {
    int64_t axis;
    TosaInts kernel, stride, dilation;
    TosaInts pad;          // before and after for each spatial axis in turn
    TosaInts axes;         // of a transpose
    Bytes least, greatest; // a clamp's limits, each as an element of the operand's type
    bool rounds;           // of an arithmetic shift
    uint32_t mode;         // a TosaRounding or a TosaResizeMode
    bool input_is_unsigned, output_is_unsigned;
} TosaOptions;

typedef struct TosaOperator {
    uint32_t code; // the operator's number in the format
    TosaOptions options;
    TosaTensors inputs, outputs;
} TosaOperator;

typedef struct TosaGraph {
    VEC(TosaOperator) operators; // in the order of the file
    TosaTensors inputs, outputs;
} TosaGraph;

bool tosa_recognise(Bytes file);
// Reports and returns NULL if the file is damaged. Names point into `file`, which must outlive the graph.
TosaGraph *tosa_read(Context *ctx, const char *path, Bytes file);
