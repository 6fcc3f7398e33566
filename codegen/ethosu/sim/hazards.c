// Waits, BLOCKDEP, and kernels that overwrite their own input.
#include "codegen/ethosu/sim/hazards.h"

#include "codegen/ethosu/sim/decoder.h"

enum { MAX_ELEMENTS = 1 << 26 };

// The operations of one engine that may not have finished, the newest first.
typedef struct InFlight {
    Operation items[ETHOSU_MAX_DMAS_IN_FLIGHT];
    int count;
} InFlight;

typedef struct Checker {
    const Memory *memory;
    Arena *scratch;
    InFlight kernels, dmas;
} Checker;

static void issue(InFlight *engine, const Operation *operation, int capacity) {
    engine->count = MIN(engine->count + 1, capacity);
    memmove(engine->items + 1, engine->items, (size_t)(engine->count - 1) * sizeof *operation);
    engine->items[0] = *operation;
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
static bool check_waits(const Checker *checker, const InFlight *engine, const Operation *later) {
    for (int age = 0; age < engine->count; age++) {
        const Operation *earlier = &engine->items[age];
        for (int role = 0; role < OPERAND_COUNT; role++)
            if (!check_pair(checker, earlier, ETHOSU_OFM, later, role, age) ||
                !check_pair(checker, earlier, role, later, ETHOSU_OFM, age))
                return false;
        if (loads_table(later) && works_in_table_banks(earlier))
            return fault(&later->site, "missing KERNEL_WAIT %d: %s may still be working in the banks of the tables",
                         age, place_of(earlier));
        if (loads_table(earlier) && works_in_table_banks(later))
            return fault(&later->site, "missing DMA_WAIT %d: it works in the banks that %s may still be loading", age,
                         place_of(earlier));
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
    if (role == ETHOSU_IFM2)
        return (ElementBox){broadcast.rows ? whole.y : block.y, broadcast.columns ? whole.x : block.x,
                            broadcast.channels ? whole.c : block.c};
    return (ElementBox){input_range(&work->y, work->upscale, block.y, (int)whole.y.end),
                        input_range(&work->x, work->upscale, block.x, (int)whole.x.end),
                        work_sums_depth(work) ? whole.c : block.c};
}

// Job i may start while the last BLOCKDEP - i blocks of the kernel before are still unwritten.
static bool check_jobs(const Checker *checker, const Operation *previous, const Operation *kernel, EthosuMapRole role) {
    const Operand *produced = &previous->operands[ETHOSU_OFM], *input = &kernel->operands[role];
    if (!operands_may_meet(produced, input)) return true;
    int slice = kernel_job_depth(kernel);
    int64_t slices = slice ? ceil_div(input->extent.depth, slice) : 1, blocks = work_block_count(&previous->work);
    for (int allowed = 0; allowed < kernel->blockdep; allowed++) {
        for (int job = 0; job <= allowed && job < slices * work_block_count(&kernel->work); job++) {
            int from_end = allowed - job;
            if (from_end >= blocks) continue;
            ElementBox read = input_box(kernel, role, output_block(&kernel->work, job / slices));
            if (slice) read.c = (Range){job % slices * slice, MIN((job % slices + 1) * slice, input->extent.depth)};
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
    const Operation *previous = &checker->kernels.items[0];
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
                 operation->operands[ETHOSU_OFM].name, memory_place(checker->memory, &operation->site, input, byte),
                 input->name);
}

// Goes through the blocks in order, and fails for one that reads what an earlier one has written.
static bool check_block_order(const Checker *checker, const Operation *kernel, EthosuMapRole role) {
    const Operand *ofm = &kernel->operands[ETHOSU_OFM], *input = &kernel->operands[role];
    if (kernel->work.operation == ETHOSU_ELEMENTWISE && operands_coincide(ofm, input)) return true;
    if (operands_meet(checker->scratch, ofm, input) < 0) return true;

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

static bool check_apart(const Checker *checker, const Operation *operation, int role) {
    int64_t byte = operands_meet(checker->scratch, &operation->operands[ETHOSU_OFM], &operation->operands[role]);
    return byte < 0 || report_overwrite(checker, operation, role, byte);
}

static bool check_output(const Checker *checker, const Operation *kernel) {
    const Operand *ofm = &kernel->operands[ETHOSU_OFM];
    ElementBox box = whole_box(ofm);
    Footprint footprint = box_footprint(checker->scratch, ofm, &box);
    EthosuExtent extent = ofm->extent;
    if (ofm->bricks) extent.depth = (int)round_up(extent.depth, ETHOSU_BRICK);
    int64_t missing = extent_count(extent) * ofm->element_bytes;
    vec_each(range, &footprint) missing -= range->end - range->start;
    if (missing) return fault(&kernel->site, "the strides of its OFM put several elements in one place");

    for (int role = OPERAND_WEIGHTS; role < OPERAND_TABLE; role++)
        if (!check_apart(checker, kernel, role)) return false;
    return check_block_order(checker, kernel, ETHOSU_IFM) && check_block_order(checker, kernel, ETHOSU_IFM2);
}

// Strides of zero let a small memory hold a vast feature map.
static bool check_size(const Operation *kernel) {
    const EthosuWork *work = &kernel->work;
    EthosuExtent padded = {window_span(&work->y, work->ofm.height), window_span(&work->x, work->ofm.width),
                           work->ifm_depth};
    return MAX(extent_count(padded), extent_count(work->ofm)) <= MAX_ELEMENTS ||
           fault(&kernel->site, "the simulator takes feature maps of at most %d elements", MAX_ELEMENTS);
}

static bool check_operation(Checker *checker, Operation *operation) {
    const DecodedCommand *command = operation->site.command;
    if (!memory_bind(checker->memory, operation)) return false;
    if (command->id == ETHOSU_KERNEL_WAIT || command->id == ETHOSU_DMA_WAIT) {
        InFlight *engine = command->id == ETHOSU_DMA_WAIT ? &checker->dmas : &checker->kernels;
        engine->count = MIN(engine->count, command->parameter);
    } else if (command->id == ETHOSU_DMA_START) {
        // An engine that holds one DMA finishes it before it takes the next.
        int capacity = operation->site.program->config->dmas_in_flight;
        if (capacity == 1) checker->dmas.count = 0;
        // Vela copies some tensors onto themselves, which changes no byte in any order.
        bool is_idle = operands_coincide(&operation->operands[ETHOSU_IFM], &operation->operands[ETHOSU_OFM]);
        if ((!is_idle && !check_apart(checker, operation, ETHOSU_IFM)) ||
            !check_waits(checker, &checker->kernels, operation) || !check_waits(checker, &checker->dmas, operation))
            return false;
        issue(&checker->dmas, operation, capacity);
    } else if (command_is_kernel(command->id)) {
        if (!check_size(operation) || !check_output(checker, operation) ||
            !check_waits(checker, &checker->dmas, operation) || !check_previous_kernel(checker, operation))
            return false;
        issue(&checker->kernels, operation, ETHOSU_KERNELS_IN_FLIGHT);
    }
    return true;
}

bool check_hazards(Context *ctx, const Memory *memory, const DecodedCall *call) {
    Checker checker = {memory, arena_create(ctx)};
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
