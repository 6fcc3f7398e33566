// The .npub file as plain data. docs/npub.md gives its bytes.
#pragma once

#include "codegen/tile/machine/machine.h"
#include "support/tensor/tensor.h"

enum { NPUB_VERSION = 1 };

// A dense tensor in the main memory.
typedef struct NpubTensor {
    const char *name;
    Tensor type; // without data
    int64_t address;
} NpubTensor;

typedef VEC(NpubTensor) NpubTensors;

// A run of commands that computes one or more operators.
typedef struct NpubLayer {
    const char *name;
    const char *patterns; // the entries of the offload table that it covers
    const char *schedule;
    int64_t macs, roofline_cycles, compulsory_bytes;
} NpubLayer;

typedef struct HostOperator {
    const char *name, *reason;
} HostOperator;

// One call of the NPU, or a function for the host. Each ends before the next begins.
typedef struct NpubSegment {
    bool on_host;
    Commands commands;
    Bytes source, weights; // .npus text, and the .safetensors that it reads as HOST_WEIGHTS
    NpubTensors inputs, outputs;
    VEC(HostOperator) operators;

    // Reading fills these in. They have a meaning only where the machine has an encoding.
    Bytes *streams;   // by core
    VEC(Bytes) words; // by command
} NpubSegment;

#define HOST_WEIGHTS "host.safetensors"

typedef struct Npub {
    const Machine *machine;
    const PowerMode *power;
    int64_t work_bytes; // the tensors' part of the main memory, from address 0; the constants follow it
    Bytes constants;
    NpubTensors inputs, outputs;
    int state_count; // the last of the inputs are state, and the last of the outputs its next values
    bool is_made_up; // its weights are random
    VEC(NpubLayer) layers;
    VEC(NpubSegment) segments;

    // Only reading fills these in.
    int64_t command_bytes;
    Bytes manifest, data;
} Npub;

bool npub_has_magic(Bytes file);
Bytes npub_write(Context *ctx, const Npub *npub);
// Writes the checksum of a file into its header.
void npub_seal(uint8_t *file, size_t size);
// Checks all but the meaning of the commands. `file` must live as long as the context.
bool npub_read(Context *ctx, const char *path, Bytes file, Npub *npub);
// The same, for a manifest and its data in another file. Messages call that a `kind`.
bool npub_read_parts(Context *ctx, const char *path, const char *kind, Bytes manifest, Bytes data, Npub *npub);
