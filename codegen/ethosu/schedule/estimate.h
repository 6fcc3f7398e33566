// What kernels are expected to cost, with the best block for each. A search asks for the same ones again and again.
#pragma once

#include "codegen/ethosu/generation.h"
#include "codegen/ethosu/place/part.h"
#include "codegen/ethosu/weights/encoder.h"

// The bytes of commands that are typical of our streams, for the scheduler to count before any is written.
enum {
    KERNEL_COMMAND_BYTES = 96, // to go from one step's kernel to another's
    REPEAT_COMMAND_BYTES = 40, // from one part of a step to the next
    DMA_COMMAND_BYTES = 36,
};

// The cycles that a DMA takes to copy weights to SRAM.
typedef struct LoadRate {
    double byte_cycles; // for each byte
    // Of those, the cycles in which the port to the constants is busy. They are fewer where the DMA's own queue is its
    // limit, as on a U85, and kernels can then read weights in place at the same time.
    double port_byte_cycles;
    double command_byte_cycles; // to fetch a byte of commands
    double transfer_cycles;     // for each DMA, whatever its size
    double sram_byte_cycles;    // for each byte, in which the port to SRAM is busy
} LoadRate;

LoadRate load_rate(const EthosuSystem *system);

// The bytes that can be loaded in `cycles`, of which each port is busy for some.
static inline double bytes_loadable(const LoadRate *rate, double cycles, double constants_busy, double sram_busy) {
    double by_ports =
        MIN((cycles - constants_busy) / rate->port_byte_cycles, (cycles - sram_busy) / rate->sram_byte_cycles);
    return MAX(MIN(by_ports, cycles / rate->byte_cycles), 0);
}

// Gives a kernel its best Blocking, which is searched for only once for each form of kernel. The other arguments are
// those of the generation's `choose_block`.
void ethosu_choose_block(const Program *program, const WeightProfile *profile, EthosuWork *work,
                         const Blocking *settled);

// What a typical kernel costs, among those that compute a step so many rows and channels at a time.
typedef struct Estimate {
    int rows, channels;
    bool is_staged; // its weights are read from SRAM
    Blocking blocking;
    double cycles;
    double sram_busy, constants_busy; // cycles of the ports
    int64_t chunk_bytes;
    struct {
        double cycles, sram_busy, constants_busy;
    } last; // likewise of the step's last kernel, which has what is left over and the same block
} Estimate;

typedef struct Estimator Estimator;

Estimator *estimator_create(Arena *arena, const Program *program);
// Estimates the kernel for the first `channels` channels of `rows` rows from the middle of a step.
Estimate estimate_kernel(Estimator *estimator, int step, int rows, int channels, bool is_staged);
// About how many bytes all steps' weights, scales and constant operands take, with those that are shared counted once.
int64_t estimate_constant_bytes(const Estimator *estimator);
// About how large a step's chunk is, or its constant operand; 0 if it has neither.
int64_t estimate_filter_bytes(const Estimator *estimator, int step);
