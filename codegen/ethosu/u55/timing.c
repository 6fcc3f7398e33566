// The cost of a kernel. Its blocks pass through a pipeline (fetch, MAC array, output stage, store), and each takes the
// time of its slowest stage. Blocks differ only where the output's edges cut them, so at most eight kinds are costed.
#include "codegen/ethosu/u55/timing.h"

#include <math.h>

enum {
    FIXED_CYCLES = 100, // of every kernel and DMA
    STEP_CYCLES = 4,    // for which the MAC array works on one micro-block
    DEEP_SLICE = 32,    // input channels that a convolution holds at once
    SHALLOW_SLICE = 16, // likewise for 16 bits, or part-kernel-first
};

// What a block moves over the ports.
typedef struct Moves {
    double beats[ETHOSU_PORT_COUNT][ETHOSU_DIRECTION_COUNT];
    double bursts[ETHOSU_PORT_COUNT][ETHOSU_DIRECTION_COUNT];
} Moves;

// Blocks of one size along one axis.
typedef struct Cut {
    int size, count;
    double input; // the rows or columns that one fetches, on average
} Cut;

// What all blocks of a kernel have in common.
typedef struct Kernel {
    const EthosuSystem *system;
    const EthosuWork *work;
    bool sums_depth;          // a block reads every input channel
    int slice, jobs;          // the depth of an input slice, and how many a block takes
    EthosuExtent micro_block; // as the array is used
    double steps;             // for each group of output channels
    double output_rate;       // cycles for each element
    double latency;           // of reading the input
} Kernel;

typedef struct BlockCost {
    Moves moves;
    double stages[ETHOSU_BOUND_COUNT];
    double fetch; // of the feature maps alone
} BlockCost;

static int divide_up(int a, int b) {
    return (a + b - 1) / b;
}

// Ports

// Moves `count` runs of consecutive bytes, each in whole beats and bursts.
static void move_runs(const EthosuSystem *system, Moves *moves, int region, EthosuDirection direction, double count,
                      double bytes) {
    EthosuPortId port = ethosu_region_port(system, region);
    moves->beats[port][direction] += count * ceil(bytes / system->config->beat_bytes);
    moves->bursts[port][direction] += count * ceil(bytes / system->ports[port].burst_bytes);
}

// Moves bytes in runs so long that their ends do not matter.
static void move_stream(const EthosuSystem *system, Moves *moves, int region, EthosuDirection direction, double bytes) {
    EthosuPortId port = ethosu_region_port(system, region);
    moves->beats[port][direction] += bytes / system->config->beat_bytes;
    moves->bursts[port][direction] += bytes / system->ports[port].burst_bytes;
}

static void move_box(const EthosuSystem *system, Moves *moves, const EthosuAccess *map, EthosuDirection direction,
                     double rows, double columns, int depth) {
    int pixel_bytes = depth * map->element_bytes;
    if (map->bricks) {
        int brick_bytes = divide_up(depth, ETHOSU_BRICK) * ETHOSU_BRICK * map->element_bytes;
        move_stream(system, moves, map->region, direction, rows * columns * brick_bytes);
    } else if (map->stride_x == pixel_bytes && (direction == ETHOSU_READ || depth <= ETHOSU_BRICK)) {
        move_runs(system, moves, map->region, direction, rows, columns * pixel_bytes);
    } else {
        move_runs(system, moves, map->region, direction, rows * columns, pixel_bytes);
    }
}

// A port is bound by its bytes, or by how many bursts it can wait for at once.
static double port_cycles(const EthosuSystem *system, const Moves *moves, EthosuPortId id) {
    const EthosuPort *port = &system->ports[id];
    double beats = moves->beats[id][ETHOSU_READ] + moves->beats[id][ETHOSU_WRITE];
    double cycles = beats * system->config->beat_bytes / port->bytes_per_cycle;
    for (int direction = 0; direction < ETHOSU_DIRECTION_COUNT; direction++) {
        double waiting = moves->bursts[id][direction] * port->latency[direction] / port->bursts_in_flight[direction];
        cycles = MAX(cycles, waiting);
    }
    return cycles;
}

static double slower_port_cycles(const EthosuSystem *system, const Moves *moves) {
    double first = port_cycles(system, moves, ETHOSU_AXI0), second = port_cycles(system, moves, ETHOSU_AXI1);
    return MAX(first, second);
}

static int latency_of(const EthosuSystem *system, int region, EthosuDirection direction) {
    return system->ports[ethosu_region_port(system, region)].latency[direction];
}

// What the blocks of a kernel share

static bool has_weights(const EthosuWork *work) {
    return work->operation == ETHOSU_CONV || work->operation == ETHOSU_DEPTHWISE;
}

static bool reads_second_input(const EthosuWork *work) {
    return work->operation == ETHOSU_ELEMENTWISE && !ethosu_is_unary(work->mode) &&
           !(work->broadcast & ETHOSU_BROADCAST_SCALAR);
}

// The sum over the sub-kernels of their taps, taken `together` at a time, or of `least` where that is more.
static double sub_kernel_steps(const EthosuWork *work, int together, int least) {
    int rows = ETHOSU_SUB_KERNEL / work->y.dilation, columns = ETHOSU_SUB_KERNEL / work->x.dilation;
    int heights[2] = {rows, work->y.taps % rows}, downs[2] = {work->y.taps / rows, heights[1] > 0};
    int widths[2] = {columns, work->x.taps % columns}, acrosses[2] = {work->x.taps / columns, widths[1] > 0};
    double steps = 0;
    for (int y = 0; y < 2; y++)
        for (int x = 0; x < 2; x++)
            steps += (double)downs[y] * acrosses[x] * MAX(divide_up(heights[y] * widths[x], together), least);
    return steps;
}

static double array_steps(const EthosuWork *work, int slices) {
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes;
    switch (work->operation) {
    case ETHOSU_CONV:
        if (!work->part_kernel_first) return (double)work->y.taps * work->x.taps * slices;
        return sub_kernel_steps(work, element_bytes == 1 ? 4 : 2, 1) * divide_up(work->ifm_depth, ETHOSU_IFM_GROUP);
    case ETHOSU_DEPTHWISE: return sub_kernel_steps(work, 4, 1);
    case ETHOSU_POOL: return sub_kernel_steps(work, 1, STEP_CYCLES) * element_bytes * slices;
    default: return 0;
    }
}

// Cycles for each element that leaves the output stage of one core.
static double output_rate(const EthosuConfig *config, const EthosuWork *work) {
    static const double max_pool[] = {1, 0.5, 0.25, 0.125}, plain[] = {2, 1, 0.5, 0.25};
    static const double product[] = {3, 1.5, 0.75, 0.375}, wide_product[] = {3, 1.5, 0.75, 0.5};
    static const double simple_sum[] = {4, 2, 1, 0.5}, scaled_sum[] = {6, 3, 1.5, 0.75};
    static const double int32_unary[] = {2, 1, 0.75, 0.625}, int32_binary[] = {3, 1.5, 1.25, 1.125};

    bool elementwise = work->operation == ETHOSU_ELEMENTWISE;
    const double *rates = plain;
    if (elementwise && work->maps[ETHOSU_IFM].element_bytes == 4)
        rates = ethosu_is_unary(work->mode) ? int32_unary : int32_binary;
    else if (elementwise && (work->mode == ETHOSU_EW_ADD || work->mode == ETHOSU_EW_SUB))
        rates = work->operand_mode == ETHOSU_SCALE_BOTH ? simple_sum : scaled_sum;
    else if (work->operation == ETHOSU_POOL && work->mode == ETHOSU_POOL_MAX) rates = max_pool;
    else if (elementwise ? work->mode == ETHOSU_EW_MUL : work->accumulator == ETHOSU_ACC_INT40)
        rates = work->maps[ETHOSU_OFM].element_bytes == 4 ? wide_product : product;

    double rate = rates[bit_length((uint64_t)(config->macs / config->cores)) - bit_length(32)];
    return work->has_function ? MAX(rate, 1) : rate;
}

static Kernel describe_kernel(const EthosuSystem *system, const EthosuWork *work) {
    Kernel kernel = {.system = system, .work = work, .jobs = 1, .micro_block = system->config->micro_block};
    kernel.sums_depth =
        work->operation == ETHOSU_CONV || (work->operation == ETHOSU_POOL && work->mode == ETHOSU_POOL_REDUCE_SUM);
    if (kernel.sums_depth) {
        bool shallow = work->part_kernel_first || work->maps[ETHOSU_IFM].element_bytes == 2;
        kernel.slice = shallow ? SHALLOW_SLICE : DEEP_SLICE;
        kernel.jobs = divide_up(work->ifm_depth, kernel.slice);
    }
    if (has_weights(work) && work->ofm.height == 1 && work->ofm.width % 2 == 0 && work->y.taps == 1) {
        kernel.micro_block.width *= kernel.micro_block.height;
        kernel.micro_block.height = 1;
    }
    kernel.steps = array_steps(work, kernel.jobs);
    kernel.output_rate = output_rate(system->config, work);
    kernel.latency = latency_of(system, work->maps[ETHOSU_IFM].region, ETHOSU_READ);
    if (reads_second_input(work))
        kernel.latency = MAX(kernel.latency, latency_of(system, work->maps[ETHOSU_IFM2].region, ETHOSU_READ));
    return kernel;
}

// Splits an axis into whole blocks and a last, smaller one. Returns how many of these two kinds there are.
static int cut_axis(int length, int block, Cut cuts[2]) {
    int count = 0;
    if (length >= block) cuts[count++] = (Cut){.size = block, .count = length / block};
    if (length % block) cuts[count++] = (Cut){.size = length % block, .count = 1};
    return count;
}

// Each sub-kernel fetches the block anew, with its own halo. Padding is not fetched.
static void find_inputs(Cut *cuts, int count, const EthosuWindow *window, EthosuUpscale upscale) {
    int pieces = divide_up(window->taps, ETHOSU_SUB_KERNEL / window->dilation);
    for (int i = 0; i < count; i++) {
        double input = (double)pieces * ((cuts[i].size - 1) * window->stride + 1);
        input += (window->taps - pieces) * window->dilation;
        int padding = (i == 0 ? window->pad_before : 0) + (i == count - 1 ? window->pad_after : 0);
        input -= (double)padding / cuts[i].count;
        cuts[i].input = upscale ? ceil(MAX(input, 1) / 2) : MAX(input, 1);
    }
}

// One block

static void fetch_inputs(const Kernel *kernel, const Cut *y, const Cut *x, int depth, Moves *moves) {
    const EthosuWork *work = kernel->work;
    const EthosuAccess *ifm = &work->maps[ETHOSU_IFM];
    if (kernel->sums_depth) {
        int whole = work->ifm_depth / kernel->slice, rest = work->ifm_depth % kernel->slice;
        if (whole) move_box(kernel->system, moves, ifm, ETHOSU_READ, y->input * whole, x->input, kernel->slice);
        if (rest) move_box(kernel->system, moves, ifm, ETHOSU_READ, y->input, x->input, rest);
    } else {
        move_box(kernel->system, moves, ifm, ETHOSU_READ, y->input, x->input, depth);
    }
    if (reads_second_input(work))
        move_box(kernel->system, moves, &work->maps[ETHOSU_IFM2], ETHOSU_READ,
                 work->broadcast & ETHOSU_BROADCAST_H ? 1 : y->size, work->broadcast & ETHOSU_BROADCAST_W ? 1 : x->size,
                 work->broadcast & ETHOSU_BROADCAST_C ? 1 : depth);
}

static BlockCost cost_block(const Kernel *kernel, const Cut *y, const Cut *x, int depth) {
    const EthosuSystem *system = kernel->system;
    const EthosuWork *work = kernel->work;
    const EthosuExtent *micro = &kernel->micro_block;
    BlockCost block = {0};

    fetch_inputs(kernel, y, x, depth, &block.moves);
    block.fetch = slower_port_cycles(system, &block.moves);
    move_box(system, &block.moves, &work->maps[ETHOSU_OFM], ETHOSU_WRITE, y->size, x->size, depth);

    int plane = divide_up(y->size, micro->height) * divide_up(x->size, micro->width);
    int groups = divide_up(divide_up(depth, system->config->cores), micro->depth);
    double steps = kernel->steps * groups;
    if (has_weights(work)) {
        int passes = work->operation == ETHOSU_DEPTHWISE ? work->maps[ETHOSU_IFM].element_bytes : 1;
        block.stages[ETHOSU_BOUND_MACS] = steps * STEP_CYCLES * plane * passes;
        block.stages[ETHOSU_BOUND_WEIGHT_DECODER] = steps * STEP_CYCLES * micro->depth;
        double part = (double)depth / work->ofm.depth;
        move_stream(system, &block.moves, work->weight_region, ETHOSU_READ, part * (double)work->weight_bytes);
        move_stream(system, &block.moves, work->scale_region, ETHOSU_READ, part * (double)work->scale_bytes);
    } else {
        block.stages[ETHOSU_BOUND_MACS] = steps * plane;
    }
    block.stages[ETHOSU_BOUND_OUTPUT_STAGE] = kernel->output_rate * y->size * x->size * groups * micro->depth;
    block.stages[ETHOSU_BOUND_AXI0] = port_cycles(system, &block.moves, ETHOSU_AXI0);
    block.stages[ETHOSU_BOUND_AXI1] = port_cycles(system, &block.moves, ETHOSU_AXI1);

    // One of the two input buffers is asked for, filled and used before it can be asked for again.
    double use = work->operation == ETHOSU_ELEMENTWISE
                     ? block.stages[ETHOSU_BOUND_OUTPUT_STAGE]
                     : MAX(block.stages[ETHOSU_BOUND_MACS], block.stages[ETHOSU_BOUND_WEIGHT_DECODER]);
    block.stages[ETHOSU_BOUND_LATENCY] = (kernel->jobs * kernel->latency + block.fetch + use) / 2;
    return block;
}

static EthosuBound slowest(const double stages[ETHOSU_BOUND_COUNT]) {
    int bound = 0;
    for (int stage = 1; stage < ETHOSU_BOUND_COUNT; stage++)
        if (stages[stage] > stages[bound]) bound = stage;
    return bound;
}

// Fill and drain are what the ends of the pipeline add to the time of the slowest stage.

static double fill_cycles(const Kernel *kernel, const BlockCost *first) {
    double latency = kernel->latency;
    if (has_weights(kernel->work))
        latency = MAX(latency, latency_of(kernel->system, kernel->work->weight_region, ETHOSU_READ));
    return latency + MIN(first->fetch, first->stages[ETHOSU_BOUND_MACS]) / kernel->jobs;
}

static double drain_cycles(const Kernel *kernel, const BlockCost *last) {
    double before = MAX(last->stages[ETHOSU_BOUND_MACS], last->stages[ETHOSU_BOUND_WEIGHT_DECODER]);
    before = MAX(before, last->fetch);
    return latency_of(kernel->system, kernel->work->maps[ETHOSU_OFM].region, ETHOSU_WRITE) +
           MIN(before, last->stages[ETHOSU_BOUND_OUTPUT_STAGE]);
}

static void add_moves(EthosuCost *cost, const EthosuSystem *system, const Moves *moves, double count) {
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++) {
        cost->ports[port].busy += count * port_cycles(system, moves, port);
        cost->ports[port].beats[ETHOSU_READ] += count * moves->beats[port][ETHOSU_READ];
        cost->ports[port].beats[ETHOSU_WRITE] += count * moves->beats[port][ETHOSU_WRITE];
    }
}

static int64_t needed_macs(const EthosuWork *work) {
    if (!has_weights(work)) return 0;
    double macs = (double)work->ofm.height * work->ofm.width * work->ofm.depth * work->y.taps * work->x.taps;
    if (work->operation == ETHOSU_CONV) macs *= work->ifm_depth;
    return (int64_t)MIN(macs, 0x1p53);
}

EthosuCost ethosu_kernel_cost(const EthosuSystem *system, const EthosuWork *work) {
    Kernel kernel = describe_kernel(system, work);
    Cut rows[2], columns[2], depths[2];
    int row_kinds = cut_axis(work->ofm.height, work->block.height, rows);
    int column_kinds = cut_axis(work->ofm.width, work->block.width, columns);
    int depth_kinds = cut_axis(work->ofm.depth, work->block.depth, depths);
    find_inputs(rows, row_kinds, &work->y, work->upscale);
    find_inputs(columns, column_kinds, &work->x, work->upscale);

    EthosuCost cost = {.macs = needed_macs(work)};
    double spent[ETHOSU_BOUND_COUNT] = {0};
    int kinds = row_kinds * column_kinds * depth_kinds;
    for (int kind = 0; kind < kinds; kind++) {
        const Cut *z = &depths[kind % depth_kinds], *x = &columns[kind / depth_kinds % column_kinds];
        const Cut *y = &rows[kind / depth_kinds / column_kinds];
        BlockCost block = cost_block(&kernel, y, x, z->size);
        double count = (double)y->count * x->count * z->count;
        EthosuBound bound = slowest(block.stages);
        spent[bound] += count * block.stages[bound];
        add_moves(&cost, system, &block.moves, count);
        if (kind == 0) cost.fill = fill_cycles(&kernel, &block);
        if (kind == kinds - 1) cost.drain = drain_cycles(&kernel, &block);
    }
    spent[ETHOSU_BOUND_LATENCY] += FIXED_CYCLES + cost.fill + cost.drain;
    for (int bound = 0; bound < ETHOSU_BOUND_COUNT; bound++) cost.cycles += spent[bound];
    cost.bound = slowest(spent);
    return cost;
}

EthosuCost ethosu_dma_cost(const EthosuSystem *system, int source_region, int target_region, int64_t bytes) {
    Moves moves = {0};
    move_runs(system, &moves, source_region, ETHOSU_READ, 1, (double)bytes);
    if (target_region != ETHOSU_TO_SHRAM) move_runs(system, &moves, target_region, ETHOSU_WRITE, 1, (double)bytes);

    EthosuCost cost = {.fill = FIXED_CYCLES + latency_of(system, source_region, ETHOSU_READ)};
    add_moves(&cost, system, &moves, 1);
    double spent[ETHOSU_BOUND_COUNT] = {
        [ETHOSU_BOUND_AXI0] = cost.ports[ETHOSU_AXI0].busy,
        [ETHOSU_BOUND_AXI1] = cost.ports[ETHOSU_AXI1].busy,
        [ETHOSU_BOUND_LATENCY] = cost.fill,
    };
    cost.cycles = cost.fill + slower_port_cycles(system, &moves);
    cost.bound = slowest(spent);
    return cost;
}
