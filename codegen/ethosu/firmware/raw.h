// Vela's raw format, which ExecuTorch reads: an .npz with one command stream, its constants, and the places of its
// inputs and outputs in one scratch buffer. It says what a compiled .tflite with one operator does, so it is written
// from such a file and read as one.
#pragma once

#include "codegen/backend.h"
#include "codegen/ethosu/sim/simulator.h"

// The runtime takes every output from the scratch, after one call of the NPU. So this makes the NPU copy each result
// that is a constant, and one result of a function that computes nothing. ExecuTorch makes such partitions.
bool raw_copy_idle_results(Context *ctx, Function *function);

bool raw_recognise(const ModelFile *file);
// Gives the .tflite that a raw file stands for. Reports if the file is damaged.
bool raw_read(Context *ctx, const ModelFile *file, Bytes *tflite);
// Reports what the format cannot hold: an operator on the CPU, or state. `on_cpu` has the reasons, and may be NULL.
bool raw_write(Context *ctx, const char *path, const EthosuProgram *program, const CpuOperators *on_cpu, Bytes *file);
