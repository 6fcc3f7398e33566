// What the reader and the writer of .tflite files share. They use FlatBuffers, whose only library here is in C++.
//
// An arena that runs out of memory jumps over their frames. So no local has a destructor, and nothing comes from
// `new`: even the builder and its buffer live in the arena.
#pragma once

#include "tflite_generated.h"

#define _Noreturn [[noreturn]]
extern "C" {
#include "formats/tflite/file/tflite.h"
}

namespace fb = flatbuffers;

namespace schema {

constexpr uint32_t SCHEMA_VERSION = 3;

constexpr struct {
    TensorType type;
    Scalar scalar;
} SCALARS[] = {
    {TensorType::BOOL, SCALAR_BOOL},         {TensorType::INT8, SCALAR_INT8},
    {TensorType::INT16, SCALAR_INT16},       {TensorType::INT32, SCALAR_INT32},
    {TensorType::INT64, SCALAR_INT64},       {TensorType::UINT8, SCALAR_UINT8},
    {TensorType::UINT16, SCALAR_UINT16},     {TensorType::UINT32, SCALAR_UINT32},
    {TensorType::UINT64, SCALAR_UINT64},     {TensorType::FLOAT16, SCALAR_FLOAT16},
    {TensorType::FLOAT32, SCALAR_FLOAT32},   {TensorType::FLOAT64, SCALAR_FLOAT64},
    {TensorType::BFLOAT16, SCALAR_BFLOAT16}, {TensorType::INT4, SCALAR_INT8},
    {TensorType::RESOURCE, SCALAR_INT32},    {TensorType::COMPLEX64, SCALAR_COMPLEX64},
};

template <typename T> uint32_t length(const fb::Vector<T> *vector) {
    return vector ? vector->size() : 0;
}

// The table of options that a builtin takes, and its fields as flatc's type tables describe them.
Options options_of(Builtin builtin);
const fb::TypeTable *fields_of(Options options);
TfliteOptionKind kind_of(const fb::TypeTable *fields, int index);
int default_of(const fb::TypeTable *fields, int index);
// The enumeration of a field, or the table of a union's member. NULL if it has none.
const fb::TypeTable *type_at(const fb::TypeTable *table, int index);

int64_t value_at(const fb::TypeTable *enumeration, size_t index);
// These two give -1 for what is not there.
int index_of_value(const fb::TypeTable *enumeration, int64_t value);
int index_of_name(const fb::TypeTable *table, const char *name);

// Puts the elements that a sparse tensor stores in their places in `dense`. False if `sparsity` does not fit the two.
bool scatter_sparse(const Sparsity *sparsity, Bytes stored, ::Tensor *dense);

} // namespace schema
