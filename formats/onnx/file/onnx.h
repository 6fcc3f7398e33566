// An ONNX file as plain data: the messages of onnx.proto, and the tensors in them.
#pragma once

#include <onnx.pb-c.h>

#include "support/context.h"
#include "support/tensor/tensor.h"

typedef Onnx__Attribute OnnxAttribute;
typedef Onnx__Function OnnxFunction;
typedef Onnx__Graph OnnxGraph;
typedef Onnx__Model OnnxModel;
typedef Onnx__Node OnnxNode;
typedef Onnx__Opset OnnxOpset;
typedef Onnx__Port OnnxPort;
typedef Onnx__Tensor OnnxTensor;

// The values of an attribute's `kind`.
typedef enum OnnxAttributeKind {
    ONNX_REAL = 1,
    ONNX_INTEGER = 2,
    ONNX_TEXT = 3,
    ONNX_TENSOR = 4,
    ONNX_GRAPH = 5,
    ONNX_REALS = 6,
    ONNX_INTEGERS = 7,
    ONNX_TEXTS = 8,
} OnnxAttributeKind;

typedef struct OnnxFile {
    Context *ctx;
    const char *path;
    const OnnxModel *model; // it has a graph
    size_t memory_left;     // the bytes that unpacking may still take
    Map external_files;     // by the interned location: the Bytes of each that has been read
} OnnxFile;

// Reports and returns NULL unless the bytes are a model. Nothing but its structure has been checked then.
OnnxFile *onnx_read(Context *ctx, const char *path, Bytes bytes);

// The functions below report a cause alone, as a clause, and leave it to the caller to say where in the file it is.

// The graph in an attribute.
const OnnxGraph *onnx_read_subgraph(OnnxFile *file, const OnnxAttribute *attribute);
// Checks the data against the shape, and fetches it from a file beside the model if it is external.
const Tensor *onnx_read_tensor(OnnxFile *file, const OnnxTensor *source);
// The storage for one of ONNX's numbered element types. Reports and gives SCALAR_UNKNOWN if npus does not take it.
Scalar onnx_scalar(Context *ctx, int64_t element_type);

// A name from the file as a message can show it: without control characters or broken UTF-8, and cut short if long.
const char *onnx_shown(Context *ctx, const char *name);
