// Runs, checks, times and lists a .npub, from nothing but its bytes.
#pragma once

#include "codegen/compiled.h"
#include "sema/interpreter.h"

// A compiled file, with its command streams decoded.
typedef struct TileProgram TileProgram;
// An NPU and its memories, with a program loaded.
typedef struct TileSimulator TileSimulator;

// Whether the bytes begin as a .npub or an image does.
bool tile_is_compiled(Bytes file);

// Fails for a damaged file. `path` is for messages. All lives as long as the context, and so must `file`.
TileProgram *tile_program_load(Context *ctx, const char *path, Bytes file);
// The model's inputs in order, as tensors without data. State is not among them.
Tensors tile_program_inputs(Context *ctx, const TileProgram *program);
// Times the program in another of its target's power modes than it was compiled for. Reports if there is none.
bool tile_program_set_power(Context *ctx, TileProgram *program, const char *power);

// Lists the target, the tensors, and the commands of each layer.
void tile_disassemble(Context *ctx, const TileProgram *program, Text *out);
// The same as JSON, which docs/commands.md describes.
void tile_list_json(Context *ctx, const TileProgram *program, Text *out);

// Fills in the figures, the operators on the CPU and the timeline. Fails for a stream that would deadlock.
bool tile_measure(Context *ctx, const TileProgram *program, Statistics *statistics);
// The same for what the back end made, with each layer's kernels, cycles, MACs and bound. Operators on the CPU are
// left as they are.
bool tile_measure_compiled(Context *ctx, Compiled *compiled);

// State starts at zero. NULL if the operators on the host cannot be loaded.
TileSimulator *tile_simulator_create(Context *ctx, const TileProgram *program);
// Runs one inference, with every check on. An input may come with the plain storage of its type. State is kept for the
// next. Outputs are put in `arena`.
bool tile_simulate(TileSimulator *simulator, Arena *arena, const Tensor *const *inputs, Tensors *outputs);
