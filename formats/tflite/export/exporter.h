// What the parts of the exporter share.
#pragma once

#include "formats/tflite/export/export.h"
#include "sema/ops/op.h"

struct Exporter {
    Context *ctx;
    Function *function;
    const TfliteModel *source;
    TfliteModel model;        // its first subgraph is a placeholder until the end
    TfliteSubgraph graph;     // the first
    Map tensors;              // by node: a tensor for its value, or for each of its fields
    TfliteIndices offsets;    // in the arena, by tensor
    TfliteIndices kept_apart; // the state of CPU operators, which the runtime keeps outside the plan
    TfliteIndices unused;     // tensors that stay in the file without a use
    const Node *node;         // the call in hand
    const char *refusal;      // why that cannot be written
};

// Appends the operators for `exporter->node`. Returns the tensor that holds its value, which is then put in the node's
// own; TFLITE_NO_TENSOR if it has refused, or has written the node's tensors itself.
typedef int32_t ExportFunction(Exporter *exporter, const Call *call);

typedef struct Export {
    const char *op;
    ExportFunction *write;
} Export;

// Each ends with a zeroed entry.
extern const Export layer_exports[], movement_exports[], elementwise_exports[];
// For the operators of formats/tflite/builtins.h.
ExportFunction export_direct;
ExportFunction export_opaque;

Exporter *new_exporter(Context *ctx, Function *function);
// Why a call cannot be written, or NULL if it can.
const char *export_refusal(Context *ctx, const Node *node);
int32_t refuse(Exporter *exporter, const char *format, ...) PRINTF_LIKE(2, 3);

// The most axes that TFLite's kernels transpose, slice or select along.
enum { KERNEL_MAX_RANK = 5 };

// The tensors of a node: one, or one for each field.
int32_t *node_tensors(Exporter *exporter, const Node *node);
int32_t operand(Exporter *exporter, const char *param);
int32_t first_operand(Exporter *exporter);
// A copy, as the list of tensors may move.
Tensor tensor_at(const Exporter *exporter, int32_t tensor);
// A constant if `value` has data.
int32_t add_value(Exporter *exporter, Tensor value);
int32_t add_ints(Exporter *exporter, const int64_t *items, Shape shape);
int32_t add_vector(Exporter *exporter, const int64_t *items, int count);
int32_t add_scalar(Exporter *exporter, int64_t value);
// A real number, as a constant of no axes.
int32_t add_number(Exporter *exporter, DType dtype, double number);
// The type and shape of the node's value, without data.
Tensor result_like(const Exporter *exporter);

// Appends an operator with one new result, and returns that.
int32_t emit(Exporter *exporter, const char *builtin, Tensor result, const int32_t *inputs, int count);
#define EMIT(exporter, builtin, result, ...)                                                                           \
    emit((exporter), (builtin), (result), (int32_t[]){__VA_ARGS__}, (int)COUNT_OF(((int32_t[]){__VA_ARGS__})))
// Appends an operator that writes the fields of the call in hand.
void add_with_all_results(Exporter *exporter, TfliteOperator op);
// These set an option of the newest operator.
void set_option(Exporter *exporter, TfliteOption option);
void set_int(Exporter *exporter, const char *name, int64_t integer);
void set_bool(Exporter *exporter, const char *name, bool truth);
void set_float(Exporter *exporter, const char *name, double real);
void set_text(Exporter *exporter, const char *name, const char *text);
// The newest operator, if the call in hand is fused and that operator made its first operand and has no activation yet.
TfliteOperator *fusing_producer(Exporter *exporter);

// These make a constant of a constant, and nothing if the tensor is as wanted already.
int32_t reshaped(Exporter *exporter, int32_t tensor, DType dtype, Shape shape);
int32_t transposed(Exporter *exporter, int32_t tensor, const int *axes);
// A quantised tensor in the result's type.
int32_t rescaled(Exporter *exporter, int32_t tensor);
// The first operand, as a vector if the call has no axis.
int32_t along_one_axis(Exporter *exporter, const Call *call, int64_t *axis);
// `widths` has two entries for each axis.
int32_t padded_with(Exporter *exporter, int32_t tensor, const int64_t *widths, double filler);

// Has `updated`, a field of the call in hand, be its operand `state` changed in place. Refuses unless they are the two
// ends of one state of the function.
bool update_in_place(Exporter *exporter, const Node *state, int updated);
// Reads all other state before the first operator, and assigns it after the last. `results` are the function's.
void add_resource_variables(Exporter *exporter, Nodes results);
