// Changes to the float function that keep what it computes, and make it lose less in integers.
#pragma once

#include "sema/quantise/layers.h"

// masks.c

// Brings each mask that leads to a softmax down to the size that hides a score. It needs calibration, and keeps the
// ranges of the facts true.
void tame_masks(Quantiser *quantiser);

// packed_state.c

// Where a state is packed from several values, and is only read part by part, makes each of those a state.
void unpack_states(Context *ctx, Function *function);

// channel_group.c

// A change to how some tensors store their channels, which the layers around them make up for.
typedef enum ChannelChange {
    CHANGE_SCALE, // each channel is divided by a positive number
    CHANGE_ORDER, // the channels are permuted
    CHANGE_BASIS, // the channels are mixed by a matrix
} ChannelChange;

// One axis of a node.
typedef struct NodeAxis {
    Node *node;
    int axis;
} NodeAxis;

// A constant that has to change with the channels.
typedef struct ChannelConstant {
    Node *user;
    int operand, axis;
    bool is_reader; // it is the weights of a layer that reads them, and not something that they are made from
} ChannelConstant;

// All the tensors that must undergo a change together, from the layers that write them to those that read them.
typedef struct ChannelGroup {
    int64_t channels;
    VEC(NodeAxis) members;
    VEC(ChannelConstant) constants;
    VEC(WeightedLayer) readers;
    Nodes centrings;         // each `x - mean(x)` over the channels that reads a member
    bool has_norm;           // the mean of a member's squares over the channels is taken
    bool has_clip, has_gate; // a member is clipped from above, or multiplied by another value channel by channel
} ChannelGroup;

// Finds the group of a layer's result. False if the change would alter what the function computes; the group then
// holds only some of its members.
bool find_channel_group(Quantiser *quantiser, Arena *arena, const WeightedLayer *layer, ChannelChange change,
                        ChannelGroup *group);
// Visits each group that can undergo the change, once. The visitor may not remove nodes.
void each_channel_group(Quantiser *quantiser, ChannelChange change,
                        void (*visit)(Quantiser *quantiser, Arena *scratch, const ChannelGroup *group));
// Multiplies each channel of a float32 constant by a factor.
void scale_constant(Context *ctx, const ChannelConstant *constant, const double *factors);
// The axis of an operand that becomes `axis` of the node's result index by index, or -1 if there is none.
int operand_axis(const Node *node, int operand, int axis);

static inline const Tensor *channel_constant(const ChannelConstant *constant) {
    return node_constant(node_operand(constant->user, constant->operand));
}

// balance.c

// Evens out the ranges of channels, as far as the weights around them can make up for it. It needs calibration.
void equalise_channels(Quantiser *quantiser);
// Where channels of very different ranges go through a table to a depthwise layer, sorts them, and cuts them into
// slices that are concatenated again. Rules then move that concat behind the depthwise layer. It needs calibration.
void cut_channels_at_tables(Quantiser *quantiser);

// norms.c

// Moves the gain, the shift and the centring of each norm into the layers around it, and spreads outlying channels.
void fold_norms(Quantiser *quantiser);

// observed.c

// Lets rules read the ranges of the facts through `R.observed`, or with NULL ends that.
void share_observations(Context *ctx, Quantiser *quantiser);
