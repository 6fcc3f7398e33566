// What the parts of the importer share.
#pragma once

#include "formats/tflite/import/import.h"
#include "sema/ir/builder.h"

// What outlives an inference: a variable tensor, or a resource variable.
typedef struct Variable {
    int32_t tensor;        // of a variable tensor; else TFLITE_NO_TENSOR
    Name resource;         // of a resource variable, as `resource_name` gives it
    const Tensor *initial; // NULL unless a set-up subgraph assigns it
    Node *param;           // NULL until it is read before being written
    Node *value;           // what it holds now
} Variable;

typedef VEC(Variable *) Variables;

typedef struct Importer {
    Context *ctx;
    const char *path;
    const TfliteModel *model;
    const TfliteSubgraph *graph;
    const TfliteOperator *op; // the one in hand
    Builder builder;
    Function *function;
    Node **values; // by tensor
    bool *varying; // by tensor: whether its shape depends on the data
    bool has_varying;
    bool keeps_opaque;   // every operator, also one that the language has
    int depth, inlined;  // how many subgraphs are being written out, and how many operators have been
    Variables variables; // all of them
    Map batchings;       // by the result of a SPACE_TO_BATCH_ND
    Variables state;     // those that are parameters, in order
} Importer;

// Builds an operator's result, or a tuple of them. Returns NULL if it has reported, or in silence to leave it opaque.
typedef Node *ImportFunction(Importer *importer);

typedef struct ImportRow {
    const char *builtin;
    const char *stem; // of the names that its results get
    int inputs;       // how many it cannot do without
    ImportFunction *build;
} ImportRow;

// Each ends with a zeroed entry.
extern const ImportRow layer_imports[], movement_imports[], elementwise_imports[], constant_imports[],
    control_imports[];
// For the builtins of formats/tflite/builtins.h.
ImportFunction import_direct, import_clip;
// Sets the variable tensors among the inputs too.
ImportFunction import_opaque;

// Imports one subgraph. With `importer->function` it makes that function's parameters and result. Without, the
// subgraph must work on constants alone.
bool import_subgraph(Importer *importer, const TfliteSubgraph *graph);
// Two of its steps, for a subgraph whose inputs have values already.
void enter_subgraph(Importer *importer, const TfliteSubgraph *graph);
bool import_operators(Importer *importer);

// The value of any tensor that has one by now.
Node *tensor_value(Importer *importer, int32_t tensor);
// Input `index`, or NULL if that is left out. TFLite ignores the scales of 32- and 64-bit integers, and so does this.
Node *input(Importer *importer, int index);
// The integers in a constant input. Returns how many, or -1 if it is no such thing or has more than `capacity`.
int input_ints(Importer *importer, int index, int64_t *items, int capacity);
// What the file says of result 0.
const Tensor *declared(const Importer *importer);
// `out_dtype=` for a call that gives that result.
Value declared_dtype(const Importer *importer);

// An option that is absent is zero or empty.
TfliteOption option(const Importer *importer, const char *name);
bool option_is(const Importer *importer, const char *name, const char *text);

// These pass on a NULL node, and build nothing if it is as wanted already.
Node *with_dtype(Importer *importer, Node *node, DType dtype);
Node *with_shape(Importer *importer, Node *node, const Shape *shape);
Node *permuted(Importer *importer, Node *node, const int64_t *axes);
// Gives the node the declared element type, then applies the operator's fused activation.
Node *activated(Importer *importer, Node *node);
// Makes a negative axis count from the end. Reports if it is not below `rank`.
bool check_axis(Importer *importer, int64_t *axis, int rank);
Node *import_error(Importer *importer, const char *format, ...) PRINTF_LIKE(2, 3);

#define INTS(importer, ...)                                                                                            \
    value_ints((importer)->ctx->arena, (int64_t[]){__VA_ARGS__}, (int)COUNT_OF(((int64_t[]){__VA_ARGS__})))
#define TEXT(importer, text) value_string((importer)->ctx, (text))

// The name of the variable whose handle is that tensor; NULL if no operator makes it one.
Name resource_name(Context *ctx, const TfliteSubgraph *graph, int32_t handle);
// Added if there is none yet. `resource` is NULL for a variable tensor.
Variable *find_variable(Importer *importer, int32_t tensor, Name resource);
// `like` is the tensor that it is read into.
Node *variable_read(Importer *importer, Variable *variable, const Tensor *like);
// Whether the operator in hand is one of those that serve resource variables, and the step that imports it.
bool is_variable_operator(const TfliteOperator *op);
bool import_variable_operator(Importer *importer);
