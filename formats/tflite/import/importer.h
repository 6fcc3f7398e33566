// What the parts of TFLite's importer share.
#pragma once

#include "formats/kit/graph.h"
#include "formats/tflite/import/import.h"

// What outlives an inference: a variable tensor, or a resource variable.
typedef struct TfliteVariable {
    int32_t tensor;        // of a variable tensor; else TFLITE_NO_TENSOR
    Name resource;         // of a resource variable, as `resource_name` gives it
    const Tensor *initial; // NULL unless a set-up subgraph assigns it
    Node *param;           // NULL until it is read before being written
    Node *value;           // what it holds now
} TfliteVariable;

typedef VEC(TfliteVariable *) TfliteVariables;

typedef struct TfliteImporter {
    Context *ctx;
    ImportGraph *graph;
    Builder *builder; // the graph's
    const TfliteModel *model;
    const TfliteSubgraph *subgraph;
    const TfliteOperator *op;  // the one that is being imported
    Node **values;             // by tensor
    bool *varying;             // by tensor: whether its shape depends on the data
    bool has_varying;          // whether any tensor's does
    bool keeps_opaque;         // whether every operator stays opaque, also one that the language has
    int depth;                 // how many subgraphs of control flow are being written out
    int inlined_operators;     // how many of their operators have been
    TfliteVariables variables; // all of them
    TfliteVariables state;     // those that are parameters, in order
    Map batchings;             // by the result of a SPACE_TO_BATCH_ND: what that was given
} TfliteImporter;

static inline TfliteImporter tflite_importer(ImportGraph *graph, const TfliteModel *model) {
    return (TfliteImporter){.ctx = graph->ctx, .graph = graph, .builder = &graph->builder, .model = model};
}

// Builds an operator's result, or a tuple of them. Returns NULL if it has reported, or in silence to leave it opaque.
typedef Node *BuiltinImportFunction(TfliteImporter *importer);

typedef struct BuiltinImport {
    const char *builtin;
    const char *stem; // of the names that its results get
    int required_inputs;
    BuiltinImportFunction *build;
} BuiltinImport;

// Each ends with a zeroed entry.
extern const BuiltinImport layer_imports[], movement_imports[], block_imports[], elementwise_imports[],
    constant_imports[], control_imports[];
// For the builtins of formats/tflite/builtins.h.
BuiltinImportFunction import_direct, import_clip;
// Sets the variable tensors among the inputs too.
BuiltinImportFunction import_opaque;

// Imports a subgraph as the graph's function.
Module *import_subgraph(TfliteImporter *importer, const TfliteSubgraph *graph);
// Two of its steps, for a subgraph whose inputs have values already.
void enter_subgraph(TfliteImporter *importer, const TfliteSubgraph *graph);
bool import_operators(TfliteImporter *importer);

// The value of any tensor that has one by now.
Node *tensor_value(TfliteImporter *importer, int32_t tensor);
// Input `index`, or NULL if that is left out. TFLite ignores the scales of 32- and 64-bit integers, and so does this.
Node *builtin_input(TfliteImporter *importer, int index);
// The integers in a constant input. Returns how many, or -1 if it is no such thing or has more than `capacity`.
int builtin_input_ints(TfliteImporter *importer, int index, int64_t *items, int capacity);
// What the file says of result 0.
const Tensor *declared_result(const TfliteImporter *importer);
// `out_dtype=` for a call that gives that result.
Value declared_dtype(const TfliteImporter *importer);

// An option that is absent is zero or empty.
TfliteOption builtin_option(const TfliteImporter *importer, const char *name);
bool builtin_option_is(const TfliteImporter *importer, const char *name, const char *text);

// Gives the node the declared element type, then applies the operator's fused activation.
Node *with_fused_activation(TfliteImporter *importer, Node *node);
// Pads as `padded` does. TFLite copies stored values, so a quantised `x` is first given the result's type.
Node *padded_as_declared(TfliteImporter *importer, Node *x, const int64_t *widths, const char *mode, double value);

// The name of the variable whose handle is that tensor; NULL if no operator makes it one.
Name resource_name(Context *ctx, const TfliteSubgraph *graph, int32_t handle);
// Added if there is none yet. `resource` is NULL for a variable tensor.
TfliteVariable *find_variable(TfliteImporter *importer, int32_t tensor, Name resource);
// `like` is the tensor that it is read into.
Node *variable_read(TfliteImporter *importer, TfliteVariable *variable, const Tensor *like);
// Whether the operator in hand is one of those that serve resource variables, and the step that imports it.
bool is_variable_operator(const TfliteOperator *op);
bool import_variable_operator(TfliteImporter *importer);
