// Unrolls a schedule into launches, and adds the loads of their weights and tables.
#include "codegen/ethosu/schedule/cascade.h"
#include "codegen/ethosu/schedule/plan.h"

typedef struct TableSlot {
    const Tensor *table; // that starts here and is whole; or NULL
    int free_from;       // the launch after the last that used the slot
} TableSlot;

typedef struct Sequencer {
    Plan *plan;
    TableSlot slots[ETHOSU_TABLE_SLOTS];
    bool was_upward; // the last cascade whose result replaced an input of its own size
} Sequencer;

// What stays the same over the stripes of a step.
typedef struct StepSetup {
    Blocking blocking;
    const Chunk *chunk;
    int load;
} StepSetup;

// Tables

static int slots_of(const Tensor *table) {
    return (int)(tensor_bytes(table) / ETHOSU_TABLE_SLOT_BYTES);
}

static void forget_tables(Sequencer *sequencer) {
    for (int slot = 0; slot < ETHOSU_TABLE_SLOTS; slot++)
        sequencer->slots[slot] = (TableSlot){.free_from = sequencer->plan->launches.count + 1};
}

static int find_table(const Sequencer *sequencer, const Tensor *table) {
    for (int slot = 0; slot < ETHOSU_TABLE_SLOTS; slot++) {
        const Tensor *held = sequencer->slots[slot].table;
        if (held && slots_of(held) == slots_of(table) && memcmp(held->data, table->data, tensor_bytes(table)) == 0)
            return slot;
    }
    return NO_SLOT;
}

// Takes the slots that have been idle longest, so that the DMA can be early.
static int load_table(Sequencer *sequencer, const Tensor *table) {
    Plan *plan = sequencer->plan;
    int count = slots_of(table), now = plan->launches.count;
    Load load = {.bytes = {table->data, tensor_bytes(table)}, .first_use = now, .last_use = now, .start = now + 1};
    for (int first = 0; first < ETHOSU_TABLE_SLOTS; first += count) {
        int free_from = 0;
        for (int slot = first; slot < first + count; slot++)
            free_from = MAX(free_from, sequencer->slots[slot].free_from);
        if (free_from >= load.start) continue;
        load.start = free_from;
        load.table_slot = first;
    }
    for (int slot = 0; slot < load.table_slot + count; slot++) {
        TableSlot *other = &sequencer->slots[slot];
        if (other->table && slot + slots_of(other->table) > load.table_slot) other->table = NULL;
    }
    sequencer->slots[load.table_slot].table = table;
    vec_push(plan->arena, &plan->loads, load);
    return load.table_slot;
}

static int use_table(Sequencer *sequencer, const Step *step) {
    if (!step_has_table(step)) {
        if (sequencer->plan->program->system->config->tables_share_banks) forget_tables(sequencer);
        return NO_SLOT;
    }
    const Tensor *table = step_table(step);
    int first = find_table(sequencer, table);
    if (first == NO_SLOT) first = load_table(sequencer, table);
    for (int slot = first; slot < first + slots_of(table); slot++)
        sequencer->slots[slot].free_from = sequencer->plan->launches.count + 1;
    return first;
}

// Kernels

static void use_chunk(Launch *launch, StepSetup *setup) {
    if (!setup->chunk) setup->chunk = filter_encode(launch->step, &launch->work, launch->part.channel);
    launch->chunk = setup->chunk;
    for (int i = 0; i < ETHOSU_MAX_WEIGHT_STREAMS; i++) {
        launch->work.weight_bytes += setup->chunk->weights[i].bytes;
        launch->work.scale_bytes += setup->chunk->scales[i].bytes;
    }
}

// Returns the load that brings these bytes for the next launch, which is `load` unless that is NO_LOAD.
static int use_load(Plan *plan, int load, Bytes bytes) {
    int now = plan->launches.count;
    if (load == NO_LOAD) {
        load = plan->loads.count;
        vec_push(plan->arena, &plan->loads,
                 (Load){.bytes = bytes, .table_slot = NO_SLOT, .first_use = now, .start = now});
    }
    plan->loads.items[load].last_use = now;
    return load;
}

static void stage_constants(Plan *plan, Launch *launch, StepSetup *setup) {
    const EthosuSystem *system = plan->program->system;
    const Buffer *operand = launch->step->operand;
    bool is_first = setup->load == NO_LOAD;
    Bytes bytes = operand ? (Bytes){operand->data, (size_t)operand->bytes} : launch->chunk->bytes;
    launch->load = setup->load = use_load(plan, setup->load, bytes);
    if (step_stages_own_scales(system, launch->step))
        launch->scales_load = use_load(plan, is_first ? NO_LOAD : setup->load + 1, launch->chunk->own_scales);
    step_stage_work(system, launch->step, &launch->work);
}

static void add_kernel(Sequencer *sequencer, const Group *group, int step, Part part, StepSetup *setup) {
    Plan *plan = sequencer->plan;
    const EthosuSystem *system = plan->program->system;
    Launch launch = {.step = &plan->program->steps.items[step],
                     .group = group,
                     .part = part,
                     .load = NO_LOAD,
                     .scales_load = NO_LOAD};
    launch.work = step_work(system, launch.step, part);
    work_set_blocking(&launch.work, &setup->blocking);
    if (launch.step->filter) use_chunk(&launch, setup);
    if (group->is_staged && (launch.step->filter || launch.step->operand)) stage_constants(plan, &launch, setup);
    if (launch.step->computed) {
        launch.moves_codes = !setup->chunk;
        launch.chunk = setup->chunk = launch.step->computed;
    }
    launch.table_slot = use_table(sequencer, launch.step);
    launch.cost = ethosu_kernel_cost(system, &launch.work);
    vec_push(plan->arena, &plan->launches, launch);
}

static void add_slices(Sequencer *sequencer, const Group *group) {
    Part whole = step_whole(&sequencer->plan->program->steps.items[group->first]);
    int slice = group->slice ? group->slice : whole.channels;
    for (int channel = 0; channel < whole.channels; channel += slice) {
        Part part = {.rows = whole.rows, .channel = channel, .channels = MIN(slice, whole.channels - channel)};
        StepSetup setup = {.blocking = estimate_kernel(sequencer->plan->schedule.estimator, group->first, part.rows,
                                                       part.channels, group->is_staged)
                                           .blocking,
                           .load = NO_LOAD};
        add_kernel(sequencer, group, group->first, part, &setup);
    }
}

static void add_cascade(Sequencer *sequencer, const Group *group, bool is_upward) {
    Plan *plan = sequencer->plan;
    Cascade cascade = cascade_ending_at(plan->program, group->last, group->last - group->first + 1, is_upward);
    ASSERT(cascade.count == group->last - group->first + 1);
    const Buffer *result = plan->program->steps.items[group->last].maps[ETHOSU_OFM].buffer;
    StepSetup setups[MAX_CASCADE];
    for (int i = 0; i < cascade.count; i++) {
        Part whole = step_whole(&plan->program->steps.items[group->last - i]);
        int rows = (int)MIN((int64_t)cascade.paces[i].ratio * group->stripe, whole.rows);
        setups[i] = (StepSetup){.blocking = estimate_kernel(sequencer->plan->schedule.estimator, group->last - i, rows,
                                                            whole.channels, group->is_staged)
                                                .blocking,
                                .load = NO_LOAD};
        const Ring *ring = &cascade.rings[i];
        if (!ring->buffer || ring_bytes(ring, group->stripe) == ring->buffer->bytes) continue;
        Storage *storage = &plan->storage[ring->buffer->index];
        storage->bytes = ring_bytes(ring, group->stripe);
        storage->ring_rows = (int)(storage->bytes / ring->row_bytes);
        storage->prefers_top = !plan->storage[result->index].prefers_top;
    }
    int round, end;
    for (cascade_rounds(&cascade, group->first, group->stripe, &round, &end); round < end; round++)
        for (int step = group->first; step <= group->last; step++) {
            Part part = cascade_part(&cascade, step, group->stripe, round);
            if (part.rows) add_kernel(sequencer, group, step, part, &setups[group->last - step]);
        }
}

// Groups

// Returns the largest buffer that a group reads from earlier ones, or NULL if there is none.
static const Buffer *main_input(const Program *program, const Group *group) {
    const Buffer *largest = NULL;
    for (int index = group->first; index <= group->last; index++) {
        step_each_map(map, &program->steps.items[index]) {
            const Buffer *buffer = map->buffer;
            if (!buffer->data && buffer->first < group->first && (!largest || buffer->bytes > largest->bytes))
                largest = buffer;
        }
    }
    return largest;
}

// A cascade reads rows well before it writes them, so its result can start at the same end of the region as its input,
// and leave all the rest in one piece. Rows are taken from that end if the result is smaller, and from the other if it
// is larger. If the two are as large, the result may have to lie a little to one side, and the sides take turns.
static bool runs_upward_in_place(Sequencer *sequencer, const Buffer *input, const Buffer *result) {
    if (input->bytes == result->bytes) return sequencer->was_upward = !sequencer->was_upward;
    return (result->bytes > input->bytes) != sequencer->plan->storage[input->index].prefers_top;
}

// Any other result goes to the end that its input is not at. Stripes start from there, so that the result grows
// towards the input as that shrinks away from it.
static void add_group(Sequencer *sequencer, const Group *group) {
    Plan *plan = sequencer->plan;
    const Program *program = plan->program;
    const Buffer *input = main_input(program, group),
                 *result = program->steps.items[group->last].maps[ETHOSU_OFM].buffer;
    bool input_on_top = !input || plan->storage[input->index].prefers_top;
    bool replaces = input && input->last < result->first && result->first >= group->first;
    if (result->first >= group->first) plan->storage[result->index].prefers_top = replaces == input_on_top;
    if (!group->stripe) {
        add_slices(sequencer, group);
        return;
    }
    int count = group->last - group->first + 1;
    bool is_upward = replaces ? runs_upward_in_place(sequencer, input, result) : !input_on_top;
    add_cascade(sequencer, group, is_upward && cascade_ending_at(program, group->last, count, true).count == count);
}

Plan *plan_sequence(const Schedule *schedule, bool shows_progress) {
    const Program *program = schedule->program;
    Arena *arena = arena_create(program->ctx);
    Plan *plan = NEW(arena, Plan);
    *plan = (Plan){.arena = arena,
                   .program = program,
                   .schedule = *schedule,
                   .storage = NEW_ARRAY(arena, Storage, program->buffers.count)};
    vec_each(buffer, &program->buffers) {
        plan->storage[(*buffer)->index] = (Storage){.bytes = (*buffer)->bytes, .first = -1, .prefers_top = true};
    }
    Sequencer sequencer = {.plan = plan};
    vec_each(group, &schedule->groups) {
        const Step *step = &program->steps.items[group->first];
        if (shows_progress) report_progress(program->ctx, "encoding weights", group->first, program->steps.count);
        if (step->call) {
            add_group(&sequencer, group);
        } else {
            forget_tables(&sequencer);
            vec_push(arena, &plan->launches,
                     (Launch){.step = step, .group = group, .load = NO_LOAD, .scales_load = NO_LOAD});
        }
    }
    return plan;
}
