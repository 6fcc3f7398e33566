// What the parts of the ONNX importer share.
//
// Each operator is a row in the table at the end of a file in ops/. Its function reads the node in hand through the
// functions here. An attribute that it has not asked for is an error afterwards, so one that a newer opset adds is
// refused and never ignored.
#pragma once

#include "formats/format.h"
#include "formats/kit/arithmetic.h"
#include "formats/kit/graph.h"
#include "formats/onnx/file/onnx.h"

// What a name in the file stands for.
typedef struct OnnxValue {
    Node *node;                    // NULL until an initializer is read, and in the three cases below
    const OnnxTensor *initializer; // or NULL
    bool has_failed;               // the error has been reported, at the node that makes it
    bool is_left_out;              // for an optional input of a function
    const char *why_missing;       // for an output that npus does not compute, which is an error only if it is read
    // If `node` has a quantised type, this is the one in which the file has those numbers: another quantised one, or
    // float32 after a DequantizeLinear. See ops/quantised.c.
    DType file_dtype;
} OnnxValue;

// The names of one graph, or of one call of a function.
typedef struct OnnxScope {
    Map values;                     // OnnxValue, by interned name
    const struct OnnxScope *around; // the scope that a subgraph sees beside its own, or NULL
    Map attributes;                 // within a function: the caller's OnnxAttribute, by interned name
    int64_t opset;                  // of ONNX's own domain
    int depth;
} OnnxScope;

// What all the scopes of one import share.
typedef struct OnnxImport {
    Context *ctx;
    OnnxFile *file;
    ImportGraph *graph;
    Map operators, functions; // OnnxOperator and OnnxFunction, by `operator_key`
    int64_t node_count;       // so far, counting each call of a function and each step of a recurrent layer anew
    int64_t computed_bytes;   // of the constants that folding has made
    int errors_placed;        // the mark of the diagnostics after the last error that names its node
    bool is_over_limit;       // one of the two counts is, so nothing more is imported
    bool is_quantised;        // whether it quantises and dequantises around its layers
    bool has_lost_values;     // a scale is too coarse to be of use, which has been said
} OnnxImport;

// One node while it is being imported.
typedef struct OnnxStep {
    Context *ctx;
    Builder *builder;
    OnnxImport *import;
    OnnxScope *scope;
    const OnnxNode *node;
    const struct OnnxOperator *row;
    const char *name;     // for the line of its result
    int64_t opset;        // the version of its meaning
    Nodes inputs;         // with NULL for one that is left out
    OnnxValue *outputs;   // one for each that the node names
    bool *attribute_read; // one for each attribute
} OnnxStep;

// Builds the node's first output, and passes any others to `set_output`. Reports if it returns NULL.
typedef Node *OnnxBuild(OnnxStep *step);

typedef enum OnnxOperands {
    TAKES_PLAIN,     // tensors, in the element types that the file has
    TAKES_STORED,    // likewise, but it only moves the first one's elements, so that may have a quantised type
    TAKES_QUANTISED, // tensors, of which any may have a quantised type
    TAKES_SEQUENCE,  // the first is a sequence, which the graph has as a tuple
} OnnxOperands;

typedef struct OnnxOperator {
    const char *name; // ONNX's, after its domain and a dot unless that is ONNX's own
    OnnxBuild *build;
    int inputs;       // how many it cannot do without
    const char *op;   // the operator of the language, where one `build` serves several
    const char *stem; // of the name of its result, if not its own name in snake case
    OnnxOperands operands;
} OnnxOperator;

// Each ends with a zeroed row.
extern const OnnxOperator onnx_attention[], onnx_constants[], onnx_control[], onnx_elementwise[], onnx_indexing[],
    onnx_movement[], onnx_norms[], onnx_products[], onnx_quantised[], onnx_recurrent[], onnx_reductions[],
    onnx_resizing[], onnx_windows[];

// ---- step.c: the node in hand

// NULL if that input is left out.
static inline Node *step_input(const OnnxStep *step, int index) {
    return index < step->inputs.count ? step->inputs.items[index] : NULL;
}

// Whether the node names that output.
bool has_output(const OnnxStep *step, int index);
// Does nothing unless it does. Returns whether `node` is not NULL.
bool set_output(OnnxStep *step, int index, Node *node);

// NULL if there is none. These all report an attribute of another kind, and then act as if there were none.
const OnnxAttribute *find_attribute(OnnxStep *step, const char *name, OnnxAttributeKind kind);
// It is limited to the range of int32, as all integers here are, so that arithmetic on it cannot overflow.
int64_t attribute_int(OnnxStep *step, const char *name, int64_t fallback);
double attribute_float(OnnxStep *step, const char *name, double fallback);
const char *attribute_text(OnnxStep *step, const char *name, const char *fallback);
// The place of the attribute's text among `choices`, which end with NULL. The first is the default. -1 after an error.
int attribute_choice(OnnxStep *step, const char *name, const char *const *choices);
// For an attribute that has no bearing on inference in the types that npus takes.
void ignore_attribute(OnnxStep *step, const char *name);
// Reads the attribute `axis`, and makes it count from the front.
bool attribute_axis(OnnxStep *step, int64_t fallback, int rank, int64_t *axis);
// The attribute that one in a function's body refers to, or else the one given. NULL if the caller has left it out.
const OnnxAttribute *resolve_attribute(Context *ctx, const OnnxScope *scope, const OnnxAttribute *attribute);

typedef struct OnnxInts {
    int64_t *items;
    int count;
    bool is_given;
} OnnxInts;

OnnxInts attribute_ints(OnnxStep *step, const char *name);
// Reads integers that must be known now: from input `index` if that is there, and else from the attribute `name`,
// where older opsets have them.
bool known_ints(OnnxStep *step, int index, const char *name, OnnxInts *ints);
// Likewise for just one. `value` stays as it is if there is none.
bool known_int(OnnxStep *step, int index, const char *name, int64_t *value);
// Makes each count from the front, and sets its bit in `axes`. Reports one that is out of range or there twice.
bool check_axes(OnnxStep *step, OnnxInts *ints, int rank, uint32_t *axes);
// Computes a constant that stands behind a DequantizeLinear, for a use that does not want it quantised. Any other node
// is given back.
Node *folded(OnnxStep *step, Node *node);
// The data of a constant, which may stand behind a DequantizeLinear. NULL, in silence, for any other node.
const Tensor *known_tensor(OnnxStep *step, Node *node);
// The same for input `index`, which is there. Reports if it depends on the model's inputs.
const Tensor *required_tensor(OnnxStep *step, int index, const char *name);

// ---- nodes.c: the walk through a graph

// Imports a graph's initializers and nodes into `scope`, which has its inputs. Returns whether all went well.
bool import_onnx_graph(OnnxImport *import, OnnxScope *scope, const OnnxGraph *graph);
bool import_onnx_nodes(OnnxImport *import, OnnxScope *scope, OnnxNode *const *nodes, size_t count);
OnnxValue *define_value(Context *ctx, OnnxScope *scope, const char *name);
// NULL if the name has no meaning yet.
OnnxValue *find_value(Context *ctx, const OnnxScope *scope, const char *name);
// The value with its node. NULL if it has failed earlier, and after an error if it cannot be had.
const OnnxValue *read_value(OnnxImport *import, const OnnxScope *scope, const char *name);
// Counts nodes against the limit of an import, and reports once that is passed.
bool count_nodes(OnnxImport *import, int64_t count);
void register_operators(OnnxImport *import);
// NULL if there is no such operator in ONNX's own domain.
const OnnxOperator *standard_operator(const OnnxImport *import, const char *name);
// The version of ONNX's own domain, or `fallback`.
int64_t standard_opset(OnnxOpset *const *opsets, size_t count, int64_t fallback);

// ---- ops/control.c
// Writes out the body of a function that the model defines.
bool import_function_call(OnnxStep *step, const OnnxFunction *function);

// ---- ops/quantised.c
// Dequantises to float32. A constant is not folded, since weights must stay quantised until the rules have seen them.
Node *real_values(Builder *builder, Node *node);
// The value in the element type that the file gives it. With `keeps_scale`, that is quantised if the node's is.
Node *in_file_type(Builder *builder, const OnnxValue *value, bool keeps_scale);

// ---- tidy.c
// Runs the rules that join steps into layers, and then gives each layer one line of the text.
bool tidy_onnx_function(Loader *loader, Function *function, bool is_quantised);

// ---- names.c
// The name of the layer that the node is, or is a step of.
const char *layer_name(const OnnxStep *step);
