// What the timing models of all generations have in common: how blocks cut a kernel, and what they move over the ports.
// The search for blocks spends its time here, so these are inline.
#pragma once

#include <math.h>

#include "codegen/ethosu/hardware/cost.h"

static inline int divide_up(int a, int b) {
    return (a + b - 1) / b;
}

// Ports

// What a block moves over the ports.
typedef struct PortMoves {
    double beats[ETHOSU_PORT_COUNT][ETHOSU_DIRECTION_COUNT];
    double bursts[ETHOSU_PORT_COUNT][ETHOSU_DIRECTION_COUNT];
} PortMoves;

// Moves `count` runs of consecutive bytes. A run costs every beat that it touches, and may start at any multiple of
// `alignment`, so this counts the mean over those starts. A lone run starts at an odd multiple.
static inline void move_runs(const EthosuSystem *system, PortMoves *moves, int region, EthosuDirection direction,
                             double count, double bytes, int alignment) {
    EthosuPortId port = ethosu_region_port(system, region);
    int beat_bytes = system->config->beat_bytes, unit = MIN(alignment, beat_bytes);
    int lead = count == 1 && unit < beat_bytes ? unit : 0;
    unit += lead;
    double touched = ceil((lead + bytes) / unit) * unit + beat_bytes - unit;
    moves->beats[port][direction] += count * touched / beat_bytes;
    moves->bursts[port][direction] += count * ceil(bytes / system->ports[port].burst_bytes);
}

// Moves bytes in runs so long that their ends do not matter.
static inline void move_stream(const EthosuSystem *system, PortMoves *moves, int region, EthosuDirection direction,
                               double bytes) {
    EthosuPortId port = ethosu_region_port(system, region);
    moves->beats[port][direction] += bytes / system->config->beat_bytes;
    moves->bursts[port][direction] += bytes / system->ports[port].burst_bytes;
}

static inline void move_box(const EthosuSystem *system, PortMoves *moves, const EthosuAccess *map,
                            EthosuDirection direction, double rows, double columns, int depth) {
    int pixel_bytes = depth * map->element_bytes;
    if (map->bricks) {
        int brick_bytes = divide_up(depth, ETHOSU_BRICK) * ETHOSU_BRICK * map->element_bytes;
        move_stream(system, moves, map->region, direction, rows * columns * brick_bytes);
    } else if (map->stride_x == pixel_bytes && (direction == ETHOSU_READ || depth <= ETHOSU_BRICK)) {
        move_runs(system, moves, map->region, direction, rows, columns * pixel_bytes, map->alignment);
    } else {
        move_runs(system, moves, map->region, direction, rows * columns, pixel_bytes,
                  common_alignment(map->alignment, columns > 1 ? map->stride_x : 0));
    }
}

// Reads and writes share the rate of a memory, unless that answers at once and as fast as the bus can go.
static inline bool reads_while_writing(const EthosuSystem *system, const EthosuPort *port) {
    return port->latency[ETHOSU_READ] == 0 && port->bytes_per_cycle >= system->config->beat_bytes * port->count;
}

// A port is bound by its bytes, or by how many bursts it can have under way: each holds its place for the latency and
// for its own beats.
static inline double port_cycles(const EthosuSystem *system, const PortMoves *moves, EthosuPortId id) {
    const EthosuPort *port = &system->ports[id];
    const double *beats = moves->beats[id];
    int beat_bytes = system->config->beat_bytes;
    double limiting = reads_while_writing(system, port) ? MAX(beats[ETHOSU_READ], beats[ETHOSU_WRITE])
                                                        : beats[ETHOSU_READ] + beats[ETHOSU_WRITE];
    double cycles = limiting * beat_bytes / port->bytes_per_cycle;
    for (int direction = 0; direction < ETHOSU_DIRECTION_COUNT; direction++) {
        double held = moves->bursts[id][direction] * port->latency[direction] + beats[direction];
        cycles = MAX(cycles, held / port->bursts_in_flight[direction]);
    }
    return cycles;
}

static inline double slower_port_cycles(const EthosuSystem *system, const PortMoves *moves) {
    double first = port_cycles(system, moves, ETHOSU_AXI0), second = port_cycles(system, moves, ETHOSU_AXI1);
    return MAX(first, second);
}

static inline int latency_of(const EthosuSystem *system, int region, EthosuDirection direction) {
    return system->ports[ethosu_region_port(system, region)].latency[direction];
}

// Blocks

// Neighbouring blocks that have one size along an axis.
typedef struct BlockRun {
    int size, count;
    double input; // the rows or columns that one fetches, on average
} BlockRun;

// Splits an axis into whole blocks and a last, smaller one. Returns how many of these two kinds there are.
static inline int cut_axis(int length, int block, BlockRun cuts[2]) {
    int count = 0;
    if (length >= block) cuts[count++] = (BlockRun){.size = block, .count = length / block};
    if (length % block) cuts[count++] = (BlockRun){.size = length % block, .count = 1};
    return count;
}

// Each sub-kernel fetches the block anew, with its own halo. Padding is not fetched.
static inline void find_inputs(BlockRun *cuts, int count, const EthosuWindow *window, EthosuUpscale upscale) {
    int pieces = divide_up(window->taps, ETHOSU_SUB_KERNEL / window->dilation);
    for (int i = 0; i < count; i++) {
        double input = (double)pieces * ((cuts[i].size - 1) * window->stride + 1);
        input += (window->taps - pieces) * window->dilation;
        int padding = (i == 0 ? window->pad_before : 0) + (i == count - 1 ? window->pad_after : 0);
        input -= (double)padding / cuts[i].count;
        cuts[i].input = upscale ? ceil(MAX(input, 1) / 2) : MAX(input, 1);
    }
}

// Totals

static inline EthosuBound slowest_stage(const double stages[ETHOSU_BOUND_COUNT]) {
    int bound = 0;
    for (int stage = 1; stage < ETHOSU_BOUND_COUNT; stage++)
        if (stages[stage] > stages[bound]) bound = stage;
    return bound;
}

static inline void add_moves(EthosuCost *cost, const EthosuSystem *system, const PortMoves *moves, double count) {
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++) {
        cost->ports[port].busy += count * port_cycles(system, moves, port);
        cost->ports[port].beats[ETHOSU_READ] += count * moves->beats[port][ETHOSU_READ];
        cost->ports[port].beats[ETHOSU_WRITE] += count * moves->beats[port][ETHOSU_WRITE];
    }
}

static inline int64_t needed_macs(const EthosuWork *work) {
    if (!work_has_weights(work) && !work_is_matmul(work)) return 0;
    double macs = (double)work->ofm.height * work->ofm.width * work->ofm.depth * work->y.taps * work->x.taps;
    if (work->operation == ETHOSU_CONV) macs *= work->ifm_depth;
    return (int64_t)MIN(macs, 0x1p53);
}
