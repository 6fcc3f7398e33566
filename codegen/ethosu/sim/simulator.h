// Runs, checks, times and lists a .tflite that was compiled for an Ethos-U, from nothing but its bytes.
#pragma once

#include "codegen/compiled.h"
#include "codegen/ethosu/config.h"
#include "formats/tflite/file/tflite.h"
#include "sema/interpreter.h"

// A compiled file, with its command streams decoded.
typedef struct EthosuProgram EthosuProgram;
// An NPU and its memory, with a program loaded.
typedef struct EthosuSimulator EthosuSimulator;

// Whether any operator is a call of the NPU.
bool ethosu_is_compiled(const TfliteModel *model);

// Fails for a file that the runtime or the driver would refuse, or whose commands cannot be decoded. A file that
// never calls the NPU loads too. `path` is for messages. All lives as long as the context, and so must `model`.
EthosuProgram *ethosu_program_load(Context *ctx, const char *path, const TfliteModel *model);
// What it was built for; NULL if it never calls the NPU.
const EthosuConfig *ethosu_program_config(const EthosuProgram *program);

// Lists the operators, and the commands of each stream.
void ethosu_disassemble(Context *ctx, const EthosuProgram *program, Text *out);
// The same as JSON, which docs/commands.md describes.
void ethosu_list_json(Context *ctx, const EthosuProgram *program, Text *out);

// Fills in the figures, the operators on the CPU and the timeline. Fails for a kernel that the NPU cannot run.
bool ethosu_measure(Context *ctx, const EthosuProgram *program, const EthosuSystem *system, Statistics *statistics);
// The same for what the back end made. That has left in the timeline one activity for each kernel and DMA, in the order
// of the streams, with only its `layer`. This adds their times, and each layer's kernels, cycles, MACs and bound.
// Operators on the CPU are left as they are.
bool ethosu_measure_compiled(Context *ctx, const EthosuSystem *system, Compiled *compiled);

// State starts as TFLite Micro resets it. NULL if a stream breaks a rule of the hardware.
EthosuSimulator *ethosu_simulator_create(Context *ctx, const EthosuProgram *program, const EthosuSystem *system);
// The bytes of a tensor of the first subgraph as they are now, written or not. NULL for a constant.
const void *ethosu_simulator_peek(const EthosuSimulator *simulator, int32_t tensor);
// Until the next reset; see `cpu_runtime_use_stand_ins`.
void ethosu_simulator_use_stand_ins(EthosuSimulator *simulator, Nodes calls);
// Puts the state back to what it was at the start.
void ethosu_simulator_reset(EthosuSimulator *simulator);
// Runs one inference, with every check on. `inputs` and `outputs` are those of the model's first subgraph, and an input
// may come with the plain storage of its type. State is kept for the next. Outputs are put in `arena`.
bool ethosu_simulate(EthosuSimulator *simulator, Arena *arena, const Tensor *const *inputs, Tensors *outputs);
