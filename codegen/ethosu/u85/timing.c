// The cost of a kernel or a chain on the U85. Its blocks pass through a pipeline (fetch, MAC array, output stage,
// store), and each takes the time of its slowest stage. Every reader has a queue of its own, and moves at most one
// queue of bytes for each latency of its memory. On DRAM that binds long before the port does.
//
// Rates are those of Vela 5.2.0's tables. What is marked as fitted was chosen to suit the cycles that Arm's virtual
// platform logged for the networks in docs/simulator.md.
#include "codegen/ethosu/u85/timing.h"

#include "codegen/ethosu/hardware/traffic.h"
#include "codegen/ethosu/u85/buffers.h"

enum {
    FIXED_CYCLES = 50,     // of every kernel, chain and DMA; fitted
    QUEUE_CYCLES = 50,     // that a request spends inside the NPU, on top of the memory's latency; fitted
    INPUT_STEP_BYTES = 16, // of one pixel, that enter the input buffer in a cycle; fitted
    LEAST_STEP_CYCLES = 4, // for which the array works on a micro-block
    DIVISION_CYCLES = 33,
};

// What all blocks of a kernel have in common.
typedef struct KernelRates {
    const EthosuSystem *system;
    const EthosuWork *work;
    const U85Size *size;
    int slice, jobs;            // the depth of an input slice, and how many a block takes
    double array_cycles;        // for each micro-block
    double decoder_cycles;      // for each output channel
    double output_cycles;       // for each element
    double refetched_share;     // of the input, by each block in depth after the first
    bool waits_for_input;       // the input buffer holds one job, so that fetching and computing take turns
    double serial_output_share; // of the output stage's time that cannot overlap the array's
} KernelRates;

typedef struct BlockTime {
    PortMoves moves;
    double stages[ETHOSU_BOUND_COUNT];
    double fetch; // of the feature maps alone
    double cycles;
    EthosuBound bound;
} BlockTime;

static double queue_cycles(const EthosuSystem *system, int region, int queue_bytes, double bytes) {
    return bytes * (latency_of(system, region, ETHOSU_READ) + QUEUE_CYCLES) / queue_bytes;
}

// What the blocks of a kernel share

static double array_cycles(const KernelRates *rates) {
    const EthosuWork *work = rates->work;
    const EthosuConfig *config = rates->system->config;
    const EthosuExtent *micro = &work->micro_block;
    int element_bytes = work->maps[ETHOSU_IFM].element_bytes;
    double channel_cycles =
        (double)micro->height * micro->width * micro->depth * element_bytes / config->macs / (1 + work->is_sparse);
    if (work_sums_depth(work) && !work->part_kernel_first) {
        int whole = work->ifm_depth / rates->slice, rest = (int)round_up(work->ifm_depth % rates->slice, ETHOSU_BRICK);
        double cycles = whole * MAX(rates->slice * channel_cycles, LEAST_STEP_CYCLES);
        if (rest) cycles += MAX(rest * channel_cycles, LEAST_STEP_CYCLES);
        return cycles * work->y.taps * work->x.taps;
    }
    U85SubKernels kinds = u85_sub_kernels(work);
    double cycles = 0;
    if (!work_sums_depth(work)) {
        int tap_cycles = MAX(element_bytes * micro->depth / ETHOSU_BRICK, 1);
        for (int i = 0; i < 4; i++)
            cycles += (double)kinds.counts[i] * MAX(kinds.taps[i] * tap_cycles, LEAST_STEP_CYCLES);
        return cycles;
    }
    U85WeightLoops loops = u85_weight_loops(config, work);
    double tap_cycles = loops.part * channel_cycles;
    for (int i = 0; i < 4; i++) {
        int last = kinds.taps[i] % loops.taps;
        cycles += kinds.counts[i] *
                  ((kinds.taps[i] - last) * tap_cycles + (last ? MAX(last * tap_cycles, LEAST_STEP_CYCLES) : 0));
    }
    return cycles * divide_up(work->ifm_depth, loops.part);
}

// The standard decoder is the faster the more zeros it meets. The registers do not say how many of the real weights are
// zero, so that is judged from the stream's length.
static double decoder_cycles(const KernelRates *rates) {
    const double least_bits = 4; // that a weight other than zero is taken to need
    const EthosuWork *work = rates->work;
    double ordered = (double)u85_weights_per_channel(rates->system->config, work);
    double bytes = (double)work->weight_bytes / work->ofm.depth;
    if (work->fast_decoder) return ordered / (bytes >= ordered ? 32 : 64);
    double real = (double)work->y.taps * work->x.taps * (work->operation == ETHOSU_CONV ? work->ifm_depth : 1);
    double zero_share = 1 - MIN(real / (1 + work->is_sparse), 8 * bytes / least_bits) / ordered;
    double rate = 8 + 60 * (zero_share - 0.5);
    return ordered / (rates->size->decoders * MIN(MAX(rate, 8), 32));
}

// One kernel of a chain, as the output stage sees it.
typedef struct OutputPass {
    bool is_binary, divides, is_last;
    int input_bytes, output_bytes;
} OutputPass;

// Returns the elements that leave the output stage in a cycle.
static double output_rate(const KernelRates *rates, OutputPass pass) {
    static const double by_size[4][U85_SIZE_COUNT] = {
        {2, 4, 8, 16, 32}, {2, 4, 8, 8, 16}, {2, 4, 4, 4, 8}, {1, 2, 2, 2, 4}};
    static const double wide_binary[U85_SIZE_COUNT] = {1, 2, 4, 4, 8}, half[U85_SIZE_COUNT] = {1, 2, 4, 8, 16};
    const EthosuWork *work = rates->work;
    int size = u85_size_index(rates->system->config);
    if (pass.divides) return 1.0 / DIVISION_CYCLES;
    double rate = by_size[bit_length((uint64_t)pass.output_bytes) - 1][size];
    if (!pass.is_last && MAX(pass.input_bytes, pass.output_bytes) == 4) return half[size];
    if (pass.is_binary && pass.input_bytes == 4)
        rate = pass.output_bytes >= 4 ? MIN(rate, wide_binary[size]) : half[size];
    if (work->operation == ETHOSU_RESIZE &&
        (pass.input_bytes == 2 || work->sampling_x.unit < rates->system->config->macs / 512 * work->sampling_x.step))
        rate = MIN(rate, half[size]);
    bool scatters = work->transposition == ETHOSU_WHC || work->transposition == ETHOSU_WCH ||
                    work->transposition == ETHOSU_CWH || work->reversal == ETHOSU_REVERSE_W;
    return scatters ? MIN(rate, half[size]) : rate;
}

static double output_cycles(const KernelRates *rates) {
    const EthosuWork *work = rates->work;
    if (work->maps[ETHOSU_OFM].storage == ETHOSU_NOWHERE) return 0;
    double cycles = 0;
    for (int i = 0; i <= work->link_count; i++) {
        bool is_elementwise = i > 0 || work->operation == ETHOSU_ELEMENTWISE, is_last = i == work->link_count;
        int mode = i > 0 ? (int)work->links[i - 1].mode : work->mode;
        OutputPass pass = {
            .is_binary = is_elementwise && !ethosu_is_unary(mode),
            .divides = is_elementwise && mode == ETHOSU_EW_DIV,
            .is_last = is_last,
            .input_bytes = i > 0 ? work->links[i - 1].input_bytes : work->maps[ETHOSU_IFM].element_bytes,
            .output_bytes = is_last ? work->maps[ETHOSU_OFM].element_bytes : work->links[i].input_bytes,
        };
        cycles += 1 / output_rate(rates, pass);
    }
    return cycles;
}

// The input buffer keeps the last slices that a block has read, and the next block in depth starts on those.
static void find_reuse(KernelRates *rates) {
    const EthosuWork *work = rates->work;
    int64_t held = rates->size->input_bytes / u85_input_bytes(rates->system->config, work);
    bool is_one_sub_kernel =
        work->y.taps <= ETHOSU_SUB_KERNEL / work->y.dilation && work->x.taps <= ETHOSU_SUB_KERNEL / work->x.dilation;
    if (is_one_sub_kernel) rates->refetched_share = MAX(1 - (double)held / rates->jobs, 0);
    rates->waits_for_input = held < 2;
    double blocks = (double)rates->size->accumulator_bytes / (double)u85_accumulator_bytes(work);
    rates->serial_output_share = MAX(2 - blocks, 0);
}

static KernelRates describe_kernel(const EthosuSystem *system, const EthosuWork *work) {
    KernelRates rates = {
        .system = system, .work = work, .size = u85_size(system->config), .jobs = 1, .refetched_share = 1};
    if (work_sums_depth(work)) {
        rates.slice = u85_slice_depth(system->config, work);
        rates.jobs = divide_up(work->ifm_depth, rates.slice);
        find_reuse(&rates);
    }
    if (u85_uses_array(work) && !work_is_pool(work, ETHOSU_POOL_NONE)) rates.array_cycles = array_cycles(&rates);
    if (work_has_weights(work)) rates.decoder_cycles = decoder_cycles(&rates);
    rates.output_cycles = output_cycles(&rates);
    return rates;
}

// One block

static double read_beats(const PortMoves *moves) {
    return moves->beats[ETHOSU_AXI0][ETHOSU_READ] + moves->beats[ETHOSU_AXI1][ETHOSU_READ];
}

// Reads a box of a map, and returns the cycles that its reader's queue takes over that.
static double read_box(const KernelRates *rates, const EthosuAccess *map, int queue_bytes, double rows, double columns,
                       int depth, PortMoves *moves) {
    if (map->storage != ETHOSU_IN_MEMORY || !depth) return 0;
    double before = read_beats(moves);
    move_box(rates->system, moves, map, ETHOSU_READ, map->broadcast.rows ? 1 : rows,
             map->broadcast.columns ? 1 : columns, map->broadcast.channels ? 1 : depth);
    return queue_cycles(rates->system, map->region, queue_bytes,
                        (read_beats(moves) - before) * rates->system->config->beat_bytes);
}

// Returns the cycles that the IFM takes to arrive. `share` is how much of it is not in the input buffer already.
static double fetch_ifm(const KernelRates *rates, const BlockRun *y, const BlockRun *x, int depth, double share,
                        PortMoves *moves) {
    const EthosuWork *work = rates->work;
    const EthosuAccess *ifm = &work->maps[ETHOSU_IFM];
    const U85Queues *queues = &rates->size->queues;
    if (ifm->storage != ETHOSU_IN_MEMORY) return 0;
    if (!u85_uses_array(work)) return read_box(rates, ifm, queues->operand, y->input, x->input, depth, moves);
    double rows = share * y->input, cycles = 0;
    if (work_sums_depth(work)) {
        int whole = work->ifm_depth / rates->slice;
        depth = work->ifm_depth;
        cycles += read_box(rates, ifm, queues->ifm, rows * whole, x->input, rates->slice, moves);
        cycles += read_box(rates, ifm, queues->ifm, rows, x->input, depth % rates->slice, moves);
    } else {
        cycles = read_box(rates, ifm, queues->ifm, rows, x->input, depth, moves);
    }
    double steps = rows * x->input * divide_up(depth * ifm->element_bytes, INPUT_STEP_BYTES);
    return MAX(cycles, steps);
}

// Returns the cycles of the slowest of the other feature maps that a block reads.
static double fetch_operands(const KernelRates *rates, const BlockRun *y, const BlockRun *x, int depth,
                             PortMoves *moves) {
    const EthosuWork *work = rates->work;
    const EthosuAccess *ifm2 = &work->maps[ETHOSU_IFM2];
    int queue_bytes = rates->size->queues.operand;
    double cycles = work_is_matmul(work) ? read_box(rates, ifm2, queue_bytes, 1, depth, work->ifm_depth, moves)
                                         : read_box(rates, ifm2, queue_bytes, y->size, x->size, depth, moves);
    for (int i = 0; i < work->link_count; i++) {
        double link = read_box(rates, &work->links[i].operand, queue_bytes, y->size, x->size, depth, moves);
        cycles = MAX(cycles, link);
    }
    return cycles;
}

// Weights and scales are read again at every position of a block. Returns the cycles of the slower of their queues.
static double fetch_constants(const KernelRates *rates, int depth, PortMoves *moves) {
    const EthosuWork *work = rates->work;
    const U85Queues *queues = &rates->size->queues;
    double part = (double)depth / work->ofm.depth;
    double weight_bytes = part * (double)work->weight_bytes, scale_bytes = part * (double)work->scale_bytes;
    move_stream(rates->system, moves, work->weight_region, ETHOSU_READ, weight_bytes);
    move_stream(rates->system, moves, work->scale_region, ETHOSU_READ, scale_bytes);
    double weights = queue_cycles(rates->system, work->weight_region,
                                  work->fast_decoder ? queues->fast_weights : queues->weights, weight_bytes);
    double scales = queue_cycles(rates->system, work->scale_region, queues->scales, scale_bytes);
    return MAX(weights, scales);
}

static int input_latency(const KernelRates *rates) {
    int latency = 0;
    for (const EthosuAccess *map = rates->work->maps; map < rates->work->maps + ETHOSU_OFM; map++)
        if (map->storage == ETHOSU_IN_MEMORY)
            latency = MAX(latency, latency_of(rates->system, map->region, ETHOSU_READ));
    return latency;
}

static BlockTime time_block(const KernelRates *rates, const BlockRun *y, const BlockRun *x, int depth,
                            double fetched_share) {
    const EthosuSystem *system = rates->system;
    const EthosuWork *work = rates->work;
    const EthosuExtent *micro = &work->micro_block;
    BlockTime block = {0};
    double *stages = block.stages;

    double ifm = fetch_ifm(rates, y, x, depth, fetched_share, &block.moves);
    double operands = fetch_operands(rates, y, x, depth, &block.moves),
           ports = slower_port_cycles(system, &block.moves);
    block.fetch = MAX(MAX(ifm, operands), ports);
    double constants = work->weight_bytes || work->scale_bytes ? fetch_constants(rates, depth, &block.moves) : 0;
    if (work->maps[ETHOSU_OFM].storage == ETHOSU_IN_MEMORY) {
        EthosuExtent stored = ethosu_stored_extent((EthosuExtent){y->size, x->size, depth}, work->transposition);
        move_box(system, &block.moves, &work->maps[ETHOSU_OFM], ETHOSU_WRITE, stored.height, stored.width,
                 stored.depth);
    }

    int groups = divide_up(depth, micro->depth);
    int lanes = system->config->macs <= 256 ? 4 : ETHOSU_BRICK; // to which the output stage rounds the depth up; fitted
    stages[ETHOSU_BOUND_MACS] =
        rates->array_cycles * divide_up(y->size, micro->height) * divide_up(x->size, micro->width) * groups;
    stages[ETHOSU_BOUND_WEIGHT_DECODER] = rates->decoder_cycles * groups * micro->depth;
    stages[ETHOSU_BOUND_OUTPUT_STAGE] = rates->output_cycles * y->size * x->size * (double)round_up(depth, lanes);
    stages[ETHOSU_BOUND_AXI0] = port_cycles(system, &block.moves, ETHOSU_AXI0);
    stages[ETHOSU_BOUND_AXI1] = port_cycles(system, &block.moves, ETHOSU_AXI1);
    stages[ETHOSU_BOUND_LATENCY] = MAX(MAX(ifm, operands), constants);
    block.bound = slowest_stage(stages);

    // Where a buffer does not hold two blocks, the stages on its two sides take turns.
    double array = stages[ETHOSU_BOUND_MACS], output = stages[ETHOSU_BOUND_OUTPUT_STAGE];
    if (rates->waits_for_input) array += block.fetch + fetched_share * rates->jobs * input_latency(rates);
    double computing = MAX(array, output) + rates->serial_output_share * MIN(array, output);
    block.cycles = MAX(stages[block.bound], computing);
    return block;
}

// Fill and drain are what the ends of the pipeline add to the time of the slowest stage. A kernel that does not sum
// over channels flows a row of micro-blocks at a time, 16 channels deep, so only that share of a block counts.
static double flowing_share(const EthosuWork *work, const BlockRun *y, int depth) {
    if (work_sums_depth(work)) return 1;
    return 1.0 / (divide_up(y->size, work->micro_block.height) * divide_up(depth, ETHOSU_BRICK));
}

static double fill_cycles(const KernelRates *rates, const BlockTime *first, double share) {
    const EthosuWork *work = rates->work;
    double cycles = input_latency(rates) + share * first->fetch / rates->jobs;
    if (work->weight_bytes) cycles = MAX(cycles, latency_of(rates->system, work->weight_region, ETHOSU_READ));
    if (work->scale_bytes) cycles = MAX(cycles, latency_of(rates->system, work->scale_region, ETHOSU_READ));
    return cycles;
}

static double drain_cycles(const KernelRates *rates, const BlockTime *last, double share) {
    const EthosuAccess *ofm = &rates->work->maps[ETHOSU_OFM];
    if (ofm->storage != ETHOSU_IN_MEMORY) return 0;
    return latency_of(rates->system, ofm->region, ETHOSU_WRITE) +
           share * MIN(last->stages[ETHOSU_BOUND_MACS], last->stages[ETHOSU_BOUND_OUTPUT_STAGE]);
}

static void find_samples(BlockRun *runs, int count, const EthosuSampling *sampling) {
    for (int i = 0; i < count; i++)
        runs[i].input = MIN((double)(runs[i].size - 1) * sampling->step / sampling->unit + 2, sampling->length);
}

// The output stage takes every result, and the MAC array every product. A depthwise kernel uses an eighth of the array.
static double least_cycles(const KernelRates *rates, int64_t macs) {
    const EthosuWork *work = rates->work;
    double macs_per_cycle =
        (double)rates->system->config->macs * (1 + work->is_sparse) / work->maps[ETHOSU_IFM].element_bytes;
    // Where micro-blocks can be 8 deep, it is as fast on 16 bits as on 8.
    if (work->operation == ETHOSU_DEPTHWISE && rates->system->config->macs <= 256)
        macs_per_cycle = rates->system->config->macs;
    if (work->operation == ETHOSU_DEPTHWISE) macs_per_cycle /= ETHOSU_IFM_GROUP;
    return MAX((double)macs / macs_per_cycle,
               rates->output_cycles * work->ofm.height * work->ofm.width * work->ofm.depth);
}

EthosuCost u85_kernel_cost(const EthosuSystem *system, const EthosuWork *work) {
    if (work->operation == ETHOSU_DMA_START) {
        int64_t row_bytes =
            round_up((int64_t)work->ofm.depth * work->maps[ETHOSU_OFM].element_bytes, system->config->beat_bytes);
        return u85_dma_cost(system, work->maps[ETHOSU_IFM].region, work->maps[ETHOSU_OFM].region,
                            work->ofm.height * row_bytes);
    }
    KernelRates rates = describe_kernel(system, work);
    // The first block in depth is a kind of its own, as it finds nothing in the input buffer.
    BlockRun rows[2], columns[2], depths[3] = {{.size = MIN(work->block.depth, work->ofm.depth), .count = 1}};
    int row_kinds = cut_axis(work->ofm.height, work->block.height, rows);
    int column_kinds = cut_axis(work->ofm.width, work->block.width, columns);
    int depth_kinds = 1 + cut_axis(work->ofm.depth - depths[0].size, work->block.depth, depths + 1);
    if (work->operation == ETHOSU_RESIZE) {
        find_samples(rows, row_kinds, &work->sampling_y);
        find_samples(columns, column_kinds, &work->sampling_x);
    } else {
        find_inputs(rows, row_kinds, &work->y, work->upscale);
        find_inputs(columns, column_kinds, &work->x, work->upscale);
    }

    EthosuCost cost = {.macs = needed_macs(work)};
    cost.least_cycles = least_cycles(&rates, cost.macs);
    double spent[ETHOSU_BOUND_COUNT] = {0};
    BlockTime block = {0};
    for (const BlockRun *y = rows; y < rows + row_kinds; y++)
        for (const BlockRun *x = columns; x < columns + column_kinds; x++)
            for (const BlockRun *z = depths; z < depths + depth_kinds; z++) {
                block = time_block(&rates, y, x, z->size, z == depths ? 1 : rates.refetched_share);
                double count = (double)y->count * x->count * z->count;
                spent[block.bound] += count * block.cycles;
                add_moves(&cost, system, &block.moves, count);
                if (y == rows && x == columns && z == depths)
                    cost.fill = fill_cycles(&rates, &block, flowing_share(work, y, z->size));
            }
    cost.drain = drain_cycles(&rates, &block, flowing_share(work, &rows[row_kinds - 1], depths[depth_kinds - 1].size));
    spent[ETHOSU_BOUND_LATENCY] += FIXED_CYCLES + cost.fill + cost.drain;
    for (int bound = 0; bound < ETHOSU_BOUND_COUNT; bound++) cost.cycles += spent[bound];
    cost.bound = slowest_stage(spent);
    return cost;
}

EthosuCost u85_dma_cost(const EthosuSystem *system, int source_region, int target_region, int64_t bytes) {
    PortMoves moves = {0};
    move_runs(system, &moves, source_region, ETHOSU_READ, 1, (double)bytes, ETHOSU_ALIGNMENT);
    if (target_region != ETHOSU_TO_TABLES)
        move_runs(system, &moves, target_region, ETHOSU_WRITE, 1, (double)bytes, ETHOSU_ALIGNMENT);
    double queue = queue_cycles(system, source_region, u85_size(system->config)->queues.dma, (double)bytes);
    double ports = slower_port_cycles(system, &moves);

    EthosuCost cost = {.fill = FIXED_CYCLES + latency_of(system, source_region, ETHOSU_READ)};
    add_moves(&cost, system, &moves, 1);
    cost.cycles = cost.fill + MAX(queue, ports);
    double spent[ETHOSU_BOUND_COUNT] = {
        [ETHOSU_BOUND_AXI0] = cost.ports[ETHOSU_AXI0].busy,
        [ETHOSU_BOUND_AXI1] = cost.ports[ETHOSU_AXI1].busy,
        [ETHOSU_BOUND_LATENCY] = MAX(cost.fill, queue),
    };
    cost.bound = slowest_stage(spent);
    return cost;
}
