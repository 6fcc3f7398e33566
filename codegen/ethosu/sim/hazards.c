// Waits, BLOCKDEP, and kernels that overwrite their own input.
#include "codegen/ethosu/sim/hazards.h"

#include "codegen/ethosu/sim/decoder.h"

enum { MAX_ELEMENTS = 1 << 26 };

// The chains or DMAs of one engine that may not have finished.
typedef struct InFlight {
    KernelChain ring[ETHOSU_MAX_DMAS_IN_FLIGHT];
    int newest, count;
} InFlight;

typedef struct Checker {
    const Memory *memory;
    Arena *scratch;
    InFlight kernels, dmas;
    KernelChain chain; // that is being read
} Checker;

// `age` is the number that have been issued since.
static const KernelChain *unfinished(const InFlight *engine, int age) {
    return &engine->ring[floor_mod(engine->newest - age, COUNT_OF(engine->ring))];
}

static void issue(InFlight *engine, const Operation *members, int count, int capacity) {
    engine->newest = (engine->newest + 1) % (int)COUNT_OF(engine->ring);
    engine->ring[engine->newest].count = count;
    memcpy(engine->ring[engine->newest].members, members, (size_t)count * sizeof *members);
    engine->count = MIN(engine->count + 1, capacity);
}

// The lowest byte that two boxes share, or -1.
static int64_t boxes_meet(Arena *scratch, const Operand *a, ElementBox a_box, const Operand *b, ElementBox b_box) {
    Footprint first = box_footprint(scratch, a, &a_box), second = box_footprint(scratch, b, &b_box);
    return footprints_meet(&first, &second);
}

static int64_t operands_meet(Arena *scratch, const Operand *a, const Operand *b) {
    return operands_may_meet(a, b) ? boxes_meet(scratch, a, whole_box(a), b, whole_box(b)) : -1;
}

static const char *place_of(const Operation *operation) {
    return command_place(operation->site.ctx->arena, operation->site.command);
}

// Waits

static bool check_pair(const Checker *checker, const Operation *earlier, int earlier_role, const Operation *later,
                       int later_role, int issued_since) {
    const Operand *theirs = &earlier->operands[earlier_role], *ours = &later->operands[later_role];
    int64_t byte = operands_meet(checker->scratch, theirs, ours);
    if (byte < 0) return true;
    return fault(&later->site, "missing %s %d: its %s shares %s with the %s of %s, which may not have finished",
                 command_is_kernel(earlier->site.command->id) ? "KERNEL_WAIT" : "DMA_WAIT", issued_since, ours->name,
                 memory_place(checker->memory, &later->site, ours, byte), theirs->name, place_of(earlier));
}

static bool loads_table(const Operation *operation) {
    return operation->operands[ETHOSU_OFM].region == REGION_SHRAM;
}

static bool works_in_table_banks(const Operation *operation) {
    return command_is_kernel(operation->site.command->id) && destroys_tables(operation);
}

// Between a DMA and anything else, a byte that either writes must not be touched by the other.
static bool check_wait(const Checker *checker, const Operation *earlier, const Operation *later, int age) {
    for (int role = 0; role < OPERAND_COUNT; role++)
        if (!check_pair(checker, earlier, ETHOSU_OFM, later, role, age) ||
            !check_pair(checker, earlier, role, later, ETHOSU_OFM, age))
            return false;
    if (loads_table(later) && works_in_table_banks(earlier))
        return fault(&later->site, "missing KERNEL_WAIT %d: %s may still be working in the banks of the tables", age,
                     place_of(earlier));
    if (loads_table(earlier) && works_in_table_banks(later))
        return fault(&later->site, "missing DMA_WAIT %d: it works in the banks that %s may still be loading", age,
                     place_of(earlier));
    return true;
}

static bool check_waits(const Checker *checker, const InFlight *engine, const Operation *later) {
    for (int age = 0; age < engine->count; age++) {
        const KernelChain *chain = unfinished(engine, age);
        for (const Operation *earlier = chain->members; earlier <= chain_last(chain); earlier++)
            if (!check_wait(checker, earlier, later, age)) return false;
    }
    return true;
}

// Blocks

// Takes the position along one axis out of `index`.
static Range next_axis(int64_t *index, int block, int length) {
    int64_t blocks = ceil_div(length, block), start = *index % blocks * block;
    *index /= blocks;
    return (Range){start, MIN(start + block, length)};
}

static ElementBox output_block(const EthosuWork *work, int64_t index) {
    ElementBox box;
    box.c = next_axis(&index, work->block.depth, work->ofm.depth);
    box.x = next_axis(&index, work->block.width, work->ofm.width);
    box.y = next_axis(&index, work->block.height, work->ofm.height);
    return box;
}

static Range input_range(const EthosuWindow *window, EthosuUpscale upscale, Range outputs, int length) {
    int64_t start = outputs.start * window->stride - window->pad_before;
    int64_t end = start + window_span(window, (int)(outputs.end - outputs.start));
    if (upscale) {
        start = floor_div(start + (upscale == ETHOSU_UPSCALE_ZEROS), 2);
        end = floor_div(end + 1, 2);
    }
    return (Range){MAX(start, 0), MIN(end, length)};
}

// What a block of the output is computed from.
static ElementBox input_box(const Operation *kernel, EthosuMapRole role, ElementBox block) {
    const EthosuWork *work = &kernel->work;
    ElementBox whole = whole_box(&kernel->operands[role]);
    EthosuBroadcast broadcast = work->maps[role].broadcast;
    if (work->operation == ETHOSU_RESIZE)
        return (ElementBox){sampled_range(&work->sampling_y, block.y), sampled_range(&work->sampling_x, block.x),
                            block.c};
    if (role == ETHOSU_IFM2 && work_is_matmul(work)) return (ElementBox){whole.y, block.c, whole.c};
    if (role == ETHOSU_IFM2 || work->operation == ETHOSU_ELEMENTWISE)
        return (ElementBox){broadcast.rows ? whole.y : block.y, broadcast.columns ? whole.x : block.x,
                            broadcast.channels ? whole.c : block.c};
    return (ElementBox){input_range(&work->y, work->upscale, block.y, (int)whole.y.end),
                        input_range(&work->x, work->upscale, block.x, (int)whole.x.end),
                        work_sums_depth(work) ? whole.c : block.c};
}

// A job is a block, or for a kernel that sums over the input's channels, one slice of those for a block.
static ElementBox job_box(const Operation *kernel, EthosuMapRole role, int64_t job, int64_t slices) {
    const EthosuWork *work = &kernel->work;
    ElementBox block = output_block(work, job / slices), box = input_box(kernel, role, block);
    if (slices == 1 || (role == ETHOSU_IFM2 && !work_is_matmul(work))) return box;
    bool is_downward = site_decoder(&kernel->site)->alternates_slices && block.c.start / work->block.depth % 2;
    int64_t depth = kernel_job_depth(kernel), slice = is_downward ? slices - 1 - job % slices : job % slices;
    box.c = (Range){slice * depth, MIN((slice + 1) * depth, work->ifm_depth)};
    return box;
}

// Job i may start while the last BLOCKDEP - i blocks of the kernel before are still unwritten.
static bool check_jobs(const Checker *checker, const Operation *previous, const Operation *kernel, EthosuMapRole role) {
    const Operand *produced = &previous->operands[ETHOSU_OFM], *input = &kernel->operands[role];
    if (!operands_may_meet(produced, input)) return true;
    int slice = kernel_job_depth(kernel);
    int64_t slices = slice ? ceil_div(kernel->work.ifm_depth, slice) : 1, blocks = work_block_count(&previous->work);
    if (kernel->blockdep && work_reorders(&previous->work))
        return operands_meet(checker->scratch, produced, input) < 0 ||
               fault(&kernel->site,
                     "BLOCKDEP is %d and may be at most 0: the order in which %s stores its %s is not known",
                     kernel->blockdep, place_of(previous), input->name);
    for (int allowed = 0; allowed < kernel->blockdep; allowed++) {
        for (int job = 0; job <= allowed && job < slices * work_block_count(&kernel->work); job++) {
            int from_end = allowed - job;
            if (from_end >= blocks) continue;
            ElementBox read = job_box(kernel, role, job, slices);
            ElementBox written = output_block(&previous->work, blocks - 1 - from_end);
            int64_t byte = boxes_meet(checker->scratch, input, read, produced, written);
            if (byte >= 0)
                return fault(&kernel->site, "BLOCKDEP is %d and may be at most %d: job %d reads %s before %s writes it",
                             kernel->blockdep, allowed, job, memory_place(checker->memory, &kernel->site, input, byte),
                             place_of(previous));
        }
    }
    return true;
}

static bool check_previous_kernel(const Checker *checker, const Operation *kernel) {
    if (!checker->kernels.count) return true;
    const Operation *previous = chain_last(unfinished(&checker->kernels, 0));
    for (int role = OPERAND_WEIGHTS; role < OPERAND_TABLE; role++)
        if (!check_pair(checker, previous, ETHOSU_OFM, kernel, role, 0)) return false;
    if (kernel->blockdep && destroys_tables(kernel) && !destroys_tables(previous))
        return fault(&kernel->site, "BLOCKDEP is %d and may be at most 0: it destroys the table that %s is using",
                     kernel->blockdep, place_of(previous));
    return check_jobs(checker, previous, kernel, ETHOSU_IFM) && check_jobs(checker, previous, kernel, ETHOSU_IFM2);
}

// An operation and itself

static bool report_overwrite(const Checker *checker, const Operation *operation, int role, int64_t byte) {
    const Operand *input = &operation->operands[role];
    return fault(&operation->site, "its %s overwrites %s, which it has still to read as its %s",
                 command_is_kernel(operation->site.command->id) ? "OFM" : "target",
                 memory_place(checker->memory, &operation->site, input, byte), input->name);
}

// Goes through the blocks in order, and fails for one that reads what an earlier one has written.
// `writer` is the last kernel of the chain.
static bool check_block_order(const Checker *checker, const Operation *writer, const Operation *kernel,
                              EthosuMapRole role) {
    const Operand *ofm = &writer->operands[ETHOSU_OFM], *input = &kernel->operands[role];
    bool is_in_place = kernel->work.operation == ETHOSU_ELEMENTWISE && operands_coincide(ofm, input);
    if (is_in_place && !work_reorders(&writer->work)) return true;
    int64_t shared = operands_meet(checker->scratch, ofm, input);
    if (shared < 0) return true;
    if (work_reorders(&writer->work)) return report_overwrite(checker, kernel, role, shared);

    Range bounds = operand_bounds(ofm);
    uint8_t *written = NEW_ARRAY(checker->scratch, uint8_t, bounds.end - bounds.start);
    ArenaMark mark = arena_mark(checker->scratch);
    for (int64_t index = 0; index < work_block_count(&kernel->work); index++) {
        ElementBox block = output_block(&kernel->work, index), box = input_box(kernel, role, block);
        Footprint reads = box_footprint(checker->scratch, input, &box);
        vec_each(range, &reads) {
            int64_t start = MAX(range->start, bounds.start), bytes = MIN(range->end, bounds.end) - start;
            const uint8_t *hit = bytes > 0 ? memchr(written + (start - bounds.start), 1, (size_t)bytes) : NULL;
            if (hit) return report_overwrite(checker, kernel, role, bounds.start + (hit - written));
        }
        Footprint writes = box_footprint(checker->scratch, ofm, &block);
        vec_each(range, &writes)
            memset(written + (range->start - bounds.start), 1, (size_t)(range->end - range->start));
        arena_rewind(checker->scratch, mark);
    }
    return true;
}

static bool check_apart(const Checker *checker, const Operation *writer, const Operation *operation, int role) {
    int64_t byte = operands_meet(checker->scratch, &writer->operands[ETHOSU_OFM], &operation->operands[role]);
    return byte < 0 || report_overwrite(checker, operation, role, byte);
}

static bool check_output(const Checker *checker, const Operation *kernel) {
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    if (!ofm->name) return true;
    ElementBox box = whole_box(ofm);
    Footprint footprint = box_footprint(checker->scratch, ofm, &box);
    EthosuExtent extent = ofm->extent;
    if (ofm->bricks) extent.depth = (int)round_up(extent.depth, ETHOSU_BRICK);
    int64_t missing = extent_count(extent) * ofm->element_bytes;
    vec_each(range, &footprint) missing -= range->end - range->start;
    return !missing || fault(&kernel->site, "the strides of its OFM put several elements in one place");
}

static bool check_inputs_survive(const Checker *checker, const Operation *writer, const Operation *kernel) {
    for (int role = OPERAND_WEIGHTS; role < OPERAND_TABLE; role++)
        if (!check_apart(checker, writer, kernel, role)) return false;
    return check_block_order(checker, writer, kernel, ETHOSU_IFM) &&
           check_block_order(checker, writer, kernel, ETHOSU_IFM2);
}

// Strides of zero let a small memory hold a vast feature map.
static bool check_size(const Operation *operation) {
    const EthosuWork *work = &operation->work;
    double most =
        (double)window_span(&work->y, work->ofm.height) * window_span(&work->x, work->ofm.width) * work->ifm_depth;
    bool is_kernel = command_is_kernel(operation->site.command->id);
    for (const Operand *map = operation->operands; map < operation->operands + ETHOSU_MAP_COUNT; map++) {
        double elements = (double)map->extent.height * map->extent.width * (is_kernel ? map->extent.depth : 1);
        most = MAX(most, elements);
    }
    return most <= MAX_ELEMENTS ||
           fault(&operation->site, "the simulator takes feature maps of at most %d elements", MAX_ELEMENTS);
}

static bool check_dma(Checker *checker, const Operation *dma) {
    // An engine that holds one DMA finishes it before it takes the next.
    int capacity = dma->site.program->config->dmas_in_flight;
    if (capacity == 1) checker->dmas.count = 0;
    // Vela copies some tensors onto themselves, which changes no byte in any order.
    bool is_idle = operands_coincide(&dma->operands[ETHOSU_IFM], &dma->operands[ETHOSU_OFM]);
    if (!check_size(dma) || (!is_idle && !check_apart(checker, dma, dma, ETHOSU_IFM)) ||
        !check_apart(checker, dma, dma, ETHOSU_IFM2) || !check_waits(checker, &checker->kernels, dma) ||
        !check_waits(checker, &checker->dmas, dma))
        return false;
    issue(&checker->dmas, dma, 1, capacity);
    return true;
}

// A chain starts when its last kernel is issued.
static bool check_chain(Checker *checker, const KernelChain *chain) {
    const Operation *last = chain_last(chain);
    for (const Operation *member = chain->members; member <= last; member++)
        if (!check_size(member)) return false;
    if (!check_output(checker, last)) return false;
    for (const Operation *member = chain->members; member <= last; member++)
        if (!check_inputs_survive(checker, last, member) || !check_waits(checker, &checker->dmas, member) ||
            !check_previous_kernel(checker, member))
            return false;
    issue(&checker->kernels, chain->members, chain->count, ETHOSU_KERNELS_IN_FLIGHT);
    return true;
}

static bool check_operation(Checker *checker, Operation *operation) {
    const DecodedCommand *command = operation->site.command;
    if (!memory_bind(checker->memory, operation)) return false;
    if (command->id == ETHOSU_DMA_START) return check_dma(checker, operation);
    if (command_is_kernel(command->id))
        return !chain_add(&checker->chain, operation) || check_chain(checker, &checker->chain);
    if (command->id == ETHOSU_KERNEL_WAIT || command->id == ETHOSU_DMA_WAIT) {
        InFlight *engine = command->id == ETHOSU_DMA_WAIT ? &checker->dmas : &checker->kernels;
        engine->count = MIN(engine->count, command->parameter);
    }
    return true;
}

bool check_hazards(Context *ctx, const Memory *memory, const DecodedCall *call) {
    Checker checker = {.memory = memory, .scratch = arena_create(ctx)};
    ArenaMark mark = arena_mark(checker.scratch);
    CommandWalk walk = walk_start(ctx, memory->program, call);
    bool is_safe = true;
    for (Operation operation; is_safe && walk_next(&walk, &operation);) {
        is_safe = check_operation(&checker, &operation);
        arena_rewind(checker.scratch, mark);
    }
    arena_destroy(checker.scratch);
    return is_safe && !walk.failed;
}
