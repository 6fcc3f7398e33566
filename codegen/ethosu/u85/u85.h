// The code generator's functions for the Ethos-U85. generation.h says what each entry of the table does.
#pragma once

#include "codegen/ethosu/emit/stream.h"
#include "codegen/ethosu/generation.h"
#include "codegen/ethosu/ops/definitions.h"
#include "codegen/ethosu/u85/buffers.h"

// The mode of ELEMENTWISE that computes a call. An identity is a sum with zero.
EthosuElementwiseMode u85_elementwise_mode(const NativeCall *call);

void u85_form_chains(Program *program);
void u85_choose_block(const EthosuSystem *system, const WeightProfile *profile, EthosuWork *work,
                      const Blocking *settled);
void u85_estimate_weights(const EthosuConfig *config, WeightProfile profile, EthosuWork *work);
EncodedFilter u85_encode_weights(const EthosuConfig *config, const EthosuWork *work, const FilterSlice *filter,
                                 Arena *arena, Arena *scratch);
bool u85_same_weight_order(const EthosuWork *a, const EthosuWork *b);
void u85_set_kernel(Stream *stream, const Launch *launch, int position);
void u85_set_transfer(Stream *stream, const Box *source, const Box *target);
