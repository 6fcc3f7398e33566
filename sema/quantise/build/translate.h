// Builds the quantised function from the float one, and from what was chosen for each of its values.
#pragma once

#include "sema/quantise/choose/choose.h"

// What became of the float function's nodes.
typedef struct TranslationLog {
    Nodes float_operators; // those that have no quantised form
    Map images;            // from each call to the node that gives its value
} TranslationLog;

// `log` may be NULL.
Function *translate(Quantiser *quantiser, TranslationLog *log);

// labels.c

// Notes the names of the function's values by their places in the source, before rules replace the nodes.
Map names_by_place(Context *ctx, const Function *function);
// Gives the nodes that lost their names to rules the names of their places.
void restore_names(const Function *function, const Map *names);
// Gives a unique label to each value that will have a line in the quantised model.
void label_values(Quantiser *quantiser);
// The label of the line that computes the value.
Name label_of(Quantiser *quantiser, const Node *node);

// The rest is shared by the files of this folder.

// What a value of the float function has become.
typedef struct ValueImages {
    Node *own;          // quantised or not
    Node *plain;        // converted to the value's own float type, once that is needed
    Node *int8, *int16; // likewise
    double least_scale; // of a rounding point: any finer, and the arithmetic that leads to it would overflow
} ValueImages;

typedef struct ImageBuilder {
    Quantiser *quantiser;
    Context *ctx;
    Builder builder;
    Arena *scratch;
    Map images; // by node
} ImageBuilder;

ValueImages *images_of(ImageBuilder *translator, const Node *node);
// The image of a float tensor in that storage, and in whatever type it has or would best have.
Node *image_at_width(ImageBuilder *translator, const Node *node, Scalar storage);
// The image in that very type.
Node *image_as(ImageBuilder *translator, const Node *node, DType dtype);
// The storage in which a node's operator reads its operands.
Scalar operand_storage(ImageBuilder *translator, const Node *node);
// The type in which an operator that reads `storage` gives the node's value, which is at most `largest` in size for any
// operands of their types.
DType result_dtype(ImageBuilder *translator, const Node *node, Scalar storage, double largest);
// The largest real number that the type holds, in size.
double largest_real(DType dtype);

// layer.c

// The layer's biases as integers, for an input of that type.
const Tensor *quantised_biases(Arena *arena, const RoundedLayer *rounded, DType x);
// These give NULL, in silence, if the node is no layer or LSTM with constant weights.
Node *translate_layer(ImageBuilder *translator, const Node *sum);
Node *translate_lstm(ImageBuilder *translator, const Node *node);

// gated.c

// How many passes over its elements the node takes in int16, if it is an activation that is built in steps. Else 0.
int gated_step_count(const Quantiser *quantiser, const Node *node);
// NULL unless it is such an activation, and is int16.
Node *translate_gated(ImageBuilder *translator, const Node *node);
