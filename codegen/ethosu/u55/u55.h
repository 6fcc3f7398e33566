// The code generator's functions for the Ethos-U55 and U65. generation.h says what each entry of the table does.
#pragma once

#include "codegen/ethosu/emit/stream.h"
#include "codegen/ethosu/generation.h"
#include "codegen/ethosu/u55/isa.h"

// The banks of the internal buffer at which its sections begin or end.
typedef struct Banks {
    int input_end, second_input, accumulators;
} Banks;

// Lays out the internal buffer for a kernel. Returns false if its block does not fit.
bool u55_lay_out_banks(const EthosuConfig *config, const EthosuWork *work, Banks *banks);

void u55_add_coded_steps(Program *program, const Node *node, const NativeCall *call, const View inputs[2],
                         const View *output, Buffer *buffer);
void u55_choose_block(const EthosuSystem *system, const WeightProfile *profile, EthosuWork *work,
                      const Blocking *settled);
void u55_begin_stream(Stream *stream);
void u55_set_kernel(Stream *stream, const Launch *launch, int position);
// The U85 has inherited these registers.
void u55_set_window(Stream *stream, const EthosuWork *work);
void u55_set_transfer(Stream *stream, const Box *source, const Box *target);
