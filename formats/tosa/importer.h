// What the files that import a family of TOSA's operators share.
//
// TOSA has no scales, and gives zero points to operators. npus gives both to types. So a tensor of int8 or int16 gets
// the scale 1, and the zero point that its producer or its first reader names. An operator that wants another reads it
// through a bitcast. Wider tensors are plain, and all scaling is spelt out with `R.rescale`.
#pragma once

#include "formats/kit/arithmetic.h"
#include "formats/kit/graph.h"
#include "formats/tosa/file.h"

typedef struct TosaImporter {
    Context *ctx;
    ImportGraph *graph;
    Builder *builder;
    Map nodes;              // from each TosaTensor that has been computed to its Node
    Map zero_points;        // from a TosaTensor to the constant that holds the zero point which its reader names
    const TosaOperator *op; // the one in hand
    const char *function;   // the `function` of its row
} TosaImporter;

// How an operator is imported.
typedef struct TosaImport {
    const char *name; // as TOSA spells it
    uint32_t code;
    int inputs; // how many it takes, or 0 for one or more
    Node *(*build)(TosaImporter *importer);
    const char *function; // for a `build` that serves several operators, ours that does the work
    // For the first two inputs, the position of the input that holds the zero point, or 0 if there is none.
    int zero_point_of[2];
    bool keeps_zero_point; // its result holds the values of its narrow inputs as they are
} TosaImport;

// Each ends with a zeroed row.
extern const TosaImport tosa_layer_imports[], tosa_elementwise_imports[], tosa_movement_imports[];

// An input of the operator in hand, in the type that its producer gave it.
Node *tosa_input(TosaImporter *importer, int index);
// The same, as plain integers.
Node *tosa_plain_input(TosaImporter *importer, int index);
// The same, with the zero point that input `zero_point_index` holds.
Node *tosa_centred_input(TosaImporter *importer, int index, int zero_point_index);
// The data of an input that must be a constant. Reports and returns NULL if it is not.
const Tensor *tosa_constant(TosaImporter *importer, int index, const char *what);
// Reads a constant input of exactly `count` integers. Reports if it is anything else.
bool tosa_ints(TosaImporter *importer, int index, const char *what, int64_t *items, int count);
// Reads a constant input whose elements are all one zero point.
bool tosa_zero_point(TosaImporter *importer, int index, int64_t *zero_point);

// The storage and shape that the file declares for the result.
static inline const Tensor *tosa_result(const TosaImporter *importer) {
    return &importer->op->outputs.items[0]->value;
}

// The type of values in that storage: quantised with the scale 1 if it has 8 or 16 bits, and otherwise plain.
DType tosa_dtype(TosaImporter *importer, Scalar storage, int64_t zero_point);
// The type that the readers of a tensor would like it to have.
DType tosa_wanted_dtype(TosaImporter *importer, const TosaTensor *tensor);
// The same bits, with that zero point.
Node *with_zero_point(TosaImporter *importer, Node *node, int64_t zero_point);
// Takes the zero point of `node` off, adds that of `dtype`, and saturates.
Node *recentred(Builder *builder, Node *node, DType dtype);
