// The cost of a kernel. Its blocks pass through a pipeline (fetch, MAC array, output stage, store), and each takes the
// time of its slowest stage. Blocks differ only where the output's edges cut them, so at most eight kinds are costed.
//
// The rates are those of Vela's tables. What a block fetches, and how a port serves it, is inferred from the counters
// of Arm's virtual platform; docs/simulator.md compares the two.
#include "codegen/ethosu/u55/timing.h"

#include "codegen/ethosu/hardware/traffic.h"

enum {
    WEIGHT_BYTES_IN_FLIGHT = 1024, // that each core's decoder asks for before the first of them arrive
    STEP_CYCLES = 4,               // for which the MAC array works on one micro-block
    DEEP_SLICE = 32,               // input channels that a convolution holds at once
    SHALLOW_SLICE = 16,            // likewise for 16 bits, or part-kernel-first
};

// These three are fitted to the virtual platform's cycles, and nothing else is.
enum {
    FIXED_CYCLES = 64, // of every kernel and DMA
    BLOCK_CYCLES = 12, // of every block
};
static const double OUTPUT_SLOWDOWN_256 = 1.12; // of the output stage of a core of 256 MACs

// What all blocks of a kernel have in common.
typedef struct Kernel {
    const EthosuSystem *system;
    const EthosuWork *work;
    bool sums_depth;                     // a block reads every input channel
    int slice, jobs;                     // the depth of an input slice, and how many a block takes
    EthosuExtent micro_block;            // as the array is used
    double steps;                        // for each group of output channels
    double output_rate;                  // cycles for each element
    double latency;                      // of reading the input
    double fetch_share;                  // of the blocks that fetch their input; the others find it in SHRAM
    EthosuAccess maps[ETHOSU_MAP_COUNT]; // with the alignment of the rows of a block
} Kernel;

typedef struct BlockCost {
    PortMoves moves;
    double stages[ETHOSU_BOUND_COUNT];
    double fetch; // of the feature maps alone
} BlockCost;

// What the blocks of a kernel share

static bool reads_second_input(const EthosuWork *work) {
    return work->operation == ETHOSU_ELEMENTWISE && !ethosu_is_unary(work->mode) &&
           !work->maps[ETHOSU_IFM2].broadcast.is_scalar;
}

static double sub_kernel_count(const EthosuWork *work) {
    return (double)divide_up(work->y.taps, ETHOSU_SUB_KERNEL / work->y.dilation) *
           divide_up(work->x.taps, ETHOSU_SUB_KERNEL / work->x.dilation);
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

    int core_macs = config->macs / config->cores;
    double rate = rates[bit_length((uint64_t)core_macs) - bit_length(32)];
    if (work->function) rate = MAX(rate, 1);
    return core_macs == 256 ? OUTPUT_SLOWDOWN_256 * rate : rate;
}

// A block's row starts where the block before it, or the padding, leaves off.
static EthosuAccess access_by_blocks(const EthosuWork *work, EthosuMapRole role) {
    EthosuAccess map = work->maps[role];
    if (map.bricks || work->block.width >= work->ofm.width) return map;
    int columns = role == ETHOSU_IFM ? work->block.width * work->x.stride | work->x.pad_before : work->block.width;
    map.alignment = common_alignment(map.alignment, columns * map.stride_x);
    return map;
}

// The two input buffers hold all that a convolution reads for one position, if that is at most two slices of one
// sub-kernel. All the blocks in depth then use what the first has fetched.
static bool keeps_input(const Kernel *kernel) {
    return kernel->work->operation == ETHOSU_CONV && kernel->jobs <= 2 && sub_kernel_count(kernel->work) == 1;
}

static Kernel describe_kernel(const EthosuSystem *system, const EthosuWork *work) {
    Kernel kernel = {.system = system, .work = work, .jobs = 1, .micro_block = system->config->micro_block};
    kernel.sums_depth = work_sums_depth(work);
    if (kernel.sums_depth) {
        bool shallow = work->part_kernel_first || work->maps[ETHOSU_IFM].element_bytes == 2;
        kernel.slice = shallow ? SHALLOW_SLICE : DEEP_SLICE;
        kernel.jobs = divide_up(work->ifm_depth, kernel.slice);
    }
    if (work_has_weights(work) && work->ofm.height == 1 && work->ofm.width % 2 == 0 && work->y.taps == 1) {
        kernel.micro_block.width *= kernel.micro_block.height;
        kernel.micro_block.height = 1;
    }
    kernel.fetch_share = keeps_input(&kernel) ? 1.0 / divide_up(work->ofm.depth, work->block.depth) : 1;
    for (EthosuMapRole role = 0; role < ETHOSU_MAP_COUNT; role++) kernel.maps[role] = access_by_blocks(work, role);
    kernel.steps = array_steps(work, kernel.jobs);
    kernel.output_rate = output_rate(system->config, work);
    kernel.latency = latency_of(system, work->maps[ETHOSU_IFM].region, ETHOSU_READ);
    if (reads_second_input(work))
        kernel.latency = MAX(kernel.latency, latency_of(system, work->maps[ETHOSU_IFM2].region, ETHOSU_READ));
    return kernel;
}

// One block

static void fetch_inputs(const Kernel *kernel, const BlockRun *y, const BlockRun *x, int depth, PortMoves *moves) {
    const EthosuWork *work = kernel->work;
    const EthosuAccess *ifm = &kernel->maps[ETHOSU_IFM];
    if (kernel->sums_depth) {
        int whole = work->ifm_depth / kernel->slice, rest = work->ifm_depth % kernel->slice;
        double rows = y->input * kernel->fetch_share;
        if (whole) move_box(kernel->system, moves, ifm, ETHOSU_READ, rows * whole, x->input, kernel->slice);
        if (rest) move_box(kernel->system, moves, ifm, ETHOSU_READ, rows, x->input, rest);
    } else {
        move_box(kernel->system, moves, ifm, ETHOSU_READ, y->input, x->input, depth);
    }
    const EthosuAccess *ifm2 = &kernel->maps[ETHOSU_IFM2];
    if (reads_second_input(work))
        move_box(kernel->system, moves, ifm2, ETHOSU_READ, ifm2->broadcast.rows ? 1 : y->size,
                 ifm2->broadcast.columns ? 1 : x->size, ifm2->broadcast.channels ? 1 : depth);
}

static BlockCost cost_block(const Kernel *kernel, const BlockRun *y, const BlockRun *x, int depth) {
    const EthosuSystem *system = kernel->system;
    const EthosuWork *work = kernel->work;
    const EthosuExtent *micro = &kernel->micro_block;
    BlockCost block = {0};

    fetch_inputs(kernel, y, x, depth, &block.moves);
    block.fetch = slower_port_cycles(system, &block.moves);
    move_box(system, &block.moves, &kernel->maps[ETHOSU_OFM], ETHOSU_WRITE, y->size, x->size, depth);

    int plane = divide_up(y->size, micro->height) * divide_up(x->size, micro->width);
    int groups = divide_up(divide_up(depth, system->config->cores), micro->depth);
    double steps = kernel->steps * groups;
    if (work_has_weights(work)) {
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
    if (work_has_weights(work)) {
        double bytes = (double)depth / work->ofm.depth * (double)work->weight_bytes;
        double waiting = bytes * latency_of(system, work->weight_region, ETHOSU_READ) /
                         (WEIGHT_BYTES_IN_FLIGHT * system->config->cores);
        double *port = &block.stages[ETHOSU_BOUND_AXI0 + ethosu_region_port(system, work->weight_region)];
        *port = MAX(*port, waiting);
    }

    // One of the two input buffers is asked for, filled and used before it can be asked for again.
    double use = work->operation == ETHOSU_ELEMENTWISE
                     ? block.stages[ETHOSU_BOUND_OUTPUT_STAGE]
                     : MAX(block.stages[ETHOSU_BOUND_MACS], block.stages[ETHOSU_BOUND_WEIGHT_DECODER]);
    block.stages[ETHOSU_BOUND_LATENCY] = (kernel->fetch_share * kernel->jobs * kernel->latency + block.fetch + use) / 2;
    return block;
}

// Fill and drain are what the ends of the pipeline add to the time of the slowest stage.

static double fill_cycles(const Kernel *kernel, const BlockCost *first) {
    double latency = kernel->latency;
    if (work_has_weights(kernel->work))
        latency = MAX(latency, latency_of(kernel->system, kernel->work->weight_region, ETHOSU_READ));
    // The MAC array starts once it has the first slice of the first sub-kernel.
    double fetches = kernel->jobs * sub_kernel_count(kernel->work);
    return latency + MIN(first->fetch, first->stages[ETHOSU_BOUND_MACS]) / fetches;
}

static double drain_cycles(const Kernel *kernel, const BlockCost *last) {
    double before = MAX(last->stages[ETHOSU_BOUND_MACS], last->stages[ETHOSU_BOUND_WEIGHT_DECODER]);
    before = MAX(before, last->fetch);
    return latency_of(kernel->system, kernel->work->maps[ETHOSU_OFM].region, ETHOSU_WRITE) +
           MIN(before, last->stages[ETHOSU_BOUND_OUTPUT_STAGE]);
}

// The output stage takes every result, and the MAC array every product. A depthwise kernel has one input channel for
// each output, so it can use only that share of the array.
static double least_cycles(const Kernel *kernel, int64_t macs) {
    const EthosuConfig *config = kernel->system->config;
    const EthosuWork *work = kernel->work;
    double results = (double)work->ofm.height * work->ofm.width * work->ofm.depth;
    double macs_per_cycle = (double)config->macs / work->maps[ETHOSU_IFM].element_bytes;
    if (work->operation == ETHOSU_DEPTHWISE) macs_per_cycle /= ETHOSU_IFM_GROUP;
    return MAX((double)macs / macs_per_cycle, results * kernel->output_rate / config->cores);
}

EthosuCost u55_kernel_cost(const EthosuSystem *system, const EthosuWork *work) {
    Kernel kernel = describe_kernel(system, work);
    BlockRun rows[2], columns[2], depths[2];
    int row_kinds = cut_axis(work->ofm.height, work->block.height, rows);
    int column_kinds = cut_axis(work->ofm.width, work->block.width, columns);
    int depth_kinds = cut_axis(work->ofm.depth, work->block.depth, depths);
    find_inputs(rows, row_kinds, &work->y, work->upscale);
    find_inputs(columns, column_kinds, &work->x, work->upscale);

    EthosuCost cost = {.macs = needed_macs(work)};
    cost.least_cycles = least_cycles(&kernel, cost.macs);
    double spent[ETHOSU_BOUND_COUNT] = {0};
    int kinds = row_kinds * column_kinds * depth_kinds;
    for (int kind = 0; kind < kinds; kind++) {
        const BlockRun *z = &depths[kind % depth_kinds], *x = &columns[kind / depth_kinds % column_kinds];
        const BlockRun *y = &rows[kind / depth_kinds / column_kinds];
        BlockCost block = cost_block(&kernel, y, x, z->size);
        double count = (double)y->count * x->count * z->count;
        EthosuBound bound = slowest_stage(block.stages);
        spent[bound] += count * (block.stages[bound] + BLOCK_CYCLES);
        add_moves(&cost, system, &block.moves, count);
        if (kind == 0) cost.fill = fill_cycles(&kernel, &block);
        if (kind == kinds - 1) cost.drain = drain_cycles(&kernel, &block);
    }
    spent[ETHOSU_BOUND_LATENCY] += FIXED_CYCLES + cost.fill + cost.drain;
    for (int bound = 0; bound < ETHOSU_BOUND_COUNT; bound++) cost.cycles += spent[bound];
    cost.bound = slowest_stage(spent);
    return cost;
}

EthosuCost u55_dma_cost(const EthosuSystem *system, int source_region, int target_region, int64_t bytes) {
    PortMoves moves = {0};
    move_runs(system, &moves, source_region, ETHOSU_READ, 1, (double)bytes, ETHOSU_ALIGNMENT);
    if (target_region != ETHOSU_TO_TABLES)
        move_runs(system, &moves, target_region, ETHOSU_WRITE, 1, (double)bytes, ETHOSU_ALIGNMENT);

    EthosuCost cost = {.fill = FIXED_CYCLES + latency_of(system, source_region, ETHOSU_READ)};
    add_moves(&cost, system, &moves, 1);
    // Kernels mostly read, so where a memory writes at the same time, the DMA's writes are not in their way.
    for (int port = 0; port < ETHOSU_PORT_COUNT; port++)
        if (!moves.beats[port][ETHOSU_READ] && reads_while_writing(system, &system->ports[port]))
            cost.ports[port].busy = 0;
    double spent[ETHOSU_BOUND_COUNT] = {
        [ETHOSU_BOUND_AXI0] = cost.ports[ETHOSU_AXI0].busy,
        [ETHOSU_BOUND_AXI1] = cost.ports[ETHOSU_AXI1].busy,
        [ETHOSU_BOUND_LATENCY] = cost.fill,
    };
    cost.cycles = cost.fill + slower_port_cycles(system, &moves);
    cost.bound = slowest_stage(spent);
    return cost;
}
