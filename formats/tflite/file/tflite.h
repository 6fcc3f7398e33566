// A whole .tflite file as plain data.
#pragma once

#include "support/context.h"
#include "support/tensor/tensor.h"

// Stands for an optional operand that is left out.
enum { TFLITE_NO_TENSOR = -1 };

typedef VEC(int32_t) TfliteIndices;

typedef struct TfliteTensor {
    const char *name;
    Tensor value;       // its data is NULL unless it is a constant; 4-bit ones are read as int8, sparse ones dense
    bool is_variable;   // keeps its value from one inference to the next
    bool is_resource;   // the handle of a resource variable, held here as int32
    uint32_t free_axes; // a bit for each axis whose length is only a placeholder; not written
} TfliteTensor;

typedef enum TfliteOptionKind {
    TFLITE_OPTION_INT,
    TFLITE_OPTION_BOOL, // in `integer`
    TFLITE_OPTION_FLOAT,
    TFLITE_OPTION_TEXT, // a string, or the name of an enumerator such as "SAME"
    TFLITE_OPTION_INTS,
} TfliteOptionKind;

// A field of an operator's options, named as in formats/tflite/file/tflite.fbs.
typedef struct TfliteOption {
    const char *name;
    TfliteOptionKind kind;
    int64_t integer;
    double real;
    const char *text;
    TfliteIndices ints;
} TfliteOption;

typedef struct TfliteOperator {
    const char *name;                             // of the builtin, such as "CONV_2D"; "CUSTOM" for a custom operator
    int version;                                  // raised to the first that runtimes know, if it is lower
    TfliteIndices inputs, outputs, intermediates; // tensors of the subgraph; only an input may be TFLITE_NO_TENSOR
    VEC(TfliteOption) options; // reading gives every field but absent strings and lists; writing needs only some
    const char *custom_name;   // such as "ethos-u"; NULL for a builtin
    Bytes custom_options;
} TfliteOperator;

typedef struct TfliteSubgraph {
    const char *name;
    VEC(TfliteTensor) tensors;
    VEC(TfliteOperator) operators; // in the order in which they run
    TfliteIndices inputs, outputs;
} TfliteSubgraph;

typedef struct TfliteMetadata {
    const char *name; // such as "OfflineMemoryAllocation"
    Bytes data;
} TfliteMetadata;

typedef struct TflitePort {
    const char *name;
    int32_t tensor;
} TflitePort;

typedef VEC(TflitePort) TflitePorts;

// The names by which an application finds the inputs and outputs of a subgraph.
typedef struct TfliteSignature {
    const char *key;
    int32_t subgraph;
    TflitePorts inputs, outputs;
} TfliteSignature;

typedef struct TfliteModel {
    const char *description;
    VEC(TfliteSubgraph) subgraphs; // at least one, and the first is the one that runs
    VEC(TfliteMetadata) metadata;
    VEC(TfliteSignature) signatures;
    bool has_attached_files; // such as labels, in a zip archive after the model; they are neither read nor written
} TfliteModel;

// Whether `file` begins as a .tflite does.
bool tflite_recognise(Bytes file);

// Checks every tensor index and buffer size. No string of the result is NULL but `custom_name`. Constants point
// into `file`, which must be aligned to 16 bytes and outlive the result. `path` is for messages.
TfliteModel *tflite_read(Context *ctx, Arena *arena, const char *path, Bytes file);

// Constants are aligned to 16 bytes, and those at one address share a buffer. A NULL string is left out. Fails for
// a builtin, an option or an element type that TFLite lacks.
bool tflite_write(Context *ctx, Arena *arena, const TfliteModel *model, Bytes *file);

// Why TFLite has no such builtin or would not take its options; NULL if all is well.
const char *tflite_operator_fault(Arena *arena, const TfliteOperator *op);

// NULL if the operator has no such option.
const TfliteOption *tflite_option(const TfliteOperator *op, const char *name);

// NULL if the model has no entry of that name.
static inline const Bytes *tflite_metadata(const TfliteModel *model, const char *name) {
    for (int i = 0; i < model->metadata.count; i++)
        if (str_equal(model->metadata.items[i].name, name)) return &model->metadata.items[i].data;
    return NULL;
}

static inline const char *tflite_operator_name(const TfliteOperator *op) {
    return op->custom_name ? op->custom_name : op->name;
}

static inline bool tflite_is_custom(const TfliteOperator *op, const char *custom_name) {
    return op->custom_name && str_equal(op->custom_name, custom_name);
}
