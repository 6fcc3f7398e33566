// Writes each call's kernels and DMAs in order, with the waits that their addresses call for, and times them.
//
// The NPU runs kernels and DMAs side by side and tracks no addresses. So the emitter remembers the bytes that each
// unfinished command touches, and puts a wait before any command that could meet one of them. It also runs the timing
// model as it goes. After each kernel it starts as many later loads as it can without delaying the next kernel, which
// it finds out on a copy of the timeline.
#include "codegen/ethosu/emit/prefetcher.h"
#include "codegen/ethosu/emit/stream.h"
#include "codegen/ethosu/generation.h"
#include "codegen/ethosu/hardware/timeline.h"
#include "codegen/ethosu/schedule/footprint.h"

// All that a kernel touches which a DMA could write.
typedef struct KernelBoxes {
    Box boxes[2 * ETHOSU_MAP_COUNT + 3];
    int count;
} KernelBoxes;

// What may be unfinished is listed with the newest first, so an index is what a wait for it takes.
typedef struct CallEmitter {
    Stream stream;
    const EthosuGeneration *generation;
    Prefetcher *prefetcher;
    KernelBoxes kernels[ETHOSU_KERNELS_IN_FLIGHT];
    Box transfers[ETHOSU_MAX_DMAS_IN_FLIGHT];
    int kernel_count, transfer_count;
    int transfer_user; // the launch that the newest DMA is for
    EthosuTimeline timeline;
    int timed_words;
} CallEmitter;

static Box table_box(const EthosuConfig *config, int slot, size_t bytes) {
    return box_of_range(ETHOSU_TO_TABLES, table_address(config, slot), (int64_t)bytes);
}

static Box load_target(const Plan *plan, const Load *load) {
    const EthosuSystem *system = plan->program->system;
    if (load->table_slot != NO_SLOT) return table_box(system->config, load->table_slot, load->bytes.size);
    return box_of_range(ethosu_sram_region(system), load->offset, (int64_t)load->bytes.size);
}

static KernelBoxes footprint_of(const Plan *plan, const Launch *launch) {
    const EthosuConfig *config = plan->program->system->config;
    KernelBoxes footprint = {0};
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++)
        footprint.count += launch_boxes(plan, launch, role, footprint.boxes + footprint.count);
    if (launch->load != NO_LOAD)
        footprint.boxes[footprint.count++] = load_target(plan, &plan->loads.items[launch->load]);
    if (launch->scales_load != NO_LOAD)
        footprint.boxes[footprint.count++] = load_target(plan, &plan->loads.items[launch->scales_load]);
    if (step_has_table(launch->step))
        footprint.boxes[footprint.count++] =
            table_box(config, launch->table_slot, tensor_bytes(step_table(launch->step)));
    else if (config->tables_share_banks) footprint.boxes[footprint.count++] = table_box(config, 0, ETHOSU_TABLE_BYTES);
    return footprint;
}

static bool touches(const KernelBoxes *footprint, const Box *box) {
    for (int i = 0; i < footprint->count; i++)
        if (boxes_may_meet(&footprint->boxes[i], box)) return true;
    return false;
}

static void operation(CallEmitter *emitter, EthosuCommand command, int parameter) {
    stream_command(&emitter->stream, command, parameter);
    ethosu_timeline_words(&emitter->timeline, emitter->stream.words.count - emitter->timed_words);
    emitter->timed_words = emitter->stream.words.count;
}

static void wait_for_kernels(CallEmitter *emitter, int unfinished) {
    operation(emitter, ETHOSU_KERNEL_WAIT, unfinished);
    ethosu_timeline_wait_kernels(&emitter->timeline, unfinished);
    emitter->kernel_count = unfinished;
}

static void wait_for_dmas(CallEmitter *emitter, int unfinished) {
    operation(emitter, ETHOSU_DMA_WAIT, unfinished);
    ethosu_timeline_wait_dmas(&emitter->timeline, unfinished);
    emitter->transfer_count = unfinished;
}

static void wait_for_transfers(CallEmitter *emitter, const KernelBoxes *footprint) {
    for (int i = 0; i < emitter->transfer_count; i++)
        if (touches(footprint, &emitter->transfers[i]))
            wait_for_dmas(emitter, MIN(i, emitter->generation->most_dmas_past_wait));
}

// How many DMAs may be unfinished when one for the launch `user` starts. A wait can leave only so many, so any more
// that are for earlier launches are waited for first, or those launches would have to wait for the new one too.
static int dmas_beside(const CallEmitter *emitter, int user) {
    if (emitter->transfer_user != user) return emitter->generation->most_dmas_past_wait;
    return emitter->timeline.system->config->dmas_in_flight - 1;
}

// Emits a DMA for the launch `user`. `touched` holds its target, and its source unless that is constant.
static void emit_transfer(CallEmitter *emitter, Box source, Box target, Box touched, int user) {
    Plan *plan = emitter->stream.plan;
    const EthosuSystem *system = plan->program->system;
    emitter->generation->set_transfer(&emitter->stream, &source, &target);
    for (int i = 0; i < emitter->kernel_count; i++)
        if (touches(&emitter->kernels[i], &touched)) wait_for_kernels(emitter, i);
    wait_for_transfers(emitter, &(KernelBoxes){.boxes = {touched}, .count = 1});
    // A full engine holds the new DMA back by itself.
    int allowed = dmas_beside(emitter, user);
    if (emitter->transfer_count > allowed && allowed < system->config->dmas_in_flight - 1)
        wait_for_dmas(emitter, allowed);

    EthosuCost cost = ethosu_dma_cost(system, source.region, target.region, target.run);
    operation(emitter, ETHOSU_DMA_START, 0);
    ethosu_timeline_dma(&emitter->timeline, &cost, NULL);
    vec_push(plan->arena, &plan->command_users, user);
    memmove(emitter->transfers + 1, emitter->transfers, sizeof emitter->transfers - sizeof(Box));
    emitter->transfers[0] = touched;
    emitter->transfer_user = user;
    emitter->transfer_count = MIN(emitter->transfer_count + 1, system->config->dmas_in_flight);
}

static void emit_load(CallEmitter *emitter, const Load *load) {
    Box target = load_target(emitter->stream.plan, load);
    emit_transfer(emitter, stream_load_source(&emitter->stream, load), target, target, load->first_use);
}

// Computed weights go from the first half of their buffer to the second.
static void emit_codes(CallEmitter *emitter, int user) {
    const Plan *plan = emitter->stream.plan;
    const Buffer *buffer = plan->launches.items[user].step->maps[ETHOSU_IFM2].buffer;
    int64_t base = plan->storage[buffer->index].offset, half = buffer->bytes / 2;
    emit_transfer(emitter, box_of_range(buffer->region, base, half), box_of_range(buffer->region, base + half, half),
                  box_of_range(buffer->region, base, buffer->bytes), user);
}

// A gather is a DMA, which BLOCKDEP does not order. So all before it is finished first, and all after it waits for it.
static double emit_gather(CallEmitter *emitter, int index) {
    Plan *plan = emitter->stream.plan;
    const Launch *launch = &plan->launches.items[index];
    emitter->generation->set_kernel(&emitter->stream, launch, 0);
    if (emitter->kernel_count) wait_for_kernels(emitter, 0);
    if (emitter->transfer_count) wait_for_dmas(emitter, 0);
    operation(emitter, ETHOSU_DMA_START, 0);
    ethosu_timeline_dma(&emitter->timeline, &launch->cost, NULL);
    vec_push(plan->arena, &plan->command_users, index);
    wait_for_dmas(emitter, 0);
    return emitter->timeline.now;
}

// Returns when it will end.
static double emit_kernel(CallEmitter *emitter, int index) {
    Plan *plan = emitter->stream.plan;
    const Launch *launch = &plan->launches.items[index];
    if (launch->work.operation == ETHOSU_DMA_START) return emit_gather(emitter, index);
    KernelBoxes footprint = footprint_of(plan, launch);
    int blockdep = launch[-1].step->call ? launch_blockdep(plan, launch - 1, launch) : 0;
    emitter->generation->set_kernel(&emitter->stream, launch, 0);
    stream_set(&emitter->stream, ETHOSU_BLOCKDEP, blockdep);
    wait_for_transfers(emitter, &footprint);

    operation(emitter, launch->work.operation, launch->work.mode);
    for (int i = 0; i < launch->work.link_count; i++) {
        emitter->generation->set_kernel(&emitter->stream, launch, 1 + i);
        operation(emitter, ETHOSU_ELEMENTWISE, launch->work.links[i].mode);
    }
    EthosuInterval time = ethosu_timeline_kernel(&emitter->timeline, &launch->cost, blockdep);
    vec_push(plan->arena, &plan->command_users, index);
    emitter->kernels[1] = emitter->kernels[0];
    emitter->kernels[0] = footprint;
    emitter->kernel_count = MIN(emitter->kernel_count + 1, ETHOSU_KERNELS_IN_FLIGHT);
    return time.end;
}

// Starting a DMA holds up the commands until the engine is free. That must not keep the next kernel from following on.
static bool would_hold_up(const CallEmitter *emitter, const Load *load, double kernel_end) {
    enum { LOAD_WORDS = 10, KERNEL_WORDS = 30 }; // the command words that typically go before each
    EthosuTimeline trial = emitter->timeline;
    ethosu_timeline_words(&trial, LOAD_WORDS);
    ethosu_timeline_wait_dmas(&trial, dmas_beside(emitter, load->first_use));
    ethosu_timeline_words(&trial, KERNEL_WORDS);
    return trial.now > kernel_end;
}

// A kernel that keeps the port to the constants busy would lose as much time as a load gained, and a later one may not.
static bool fills_constants_port(const Plan *plan, const Launch *launch) {
    return launch->cost.bound == ETHOSU_BOUND_AXI0 + plan->program->system->constants_port;
}

// A load must not be under way when computed weights have to be moved.
static bool would_delay_codes(const CallEmitter *emitter, const Load *load, int now, double kernel_end) {
    const Plan *plan = emitter->stream.plan;
    const EthosuSystem *system = plan->program->system;
    EthosuTimeline trial = emitter->timeline;
    ethosu_timeline_wait_dmas(&trial, 0);
    Box target = load_target(plan, load);
    double load_end = trial.now + ethosu_dma_cost(system, ETHOSU_REGION_CONSTANTS, target.region, target.run).cycles;
    for (int next = now + 1; next < load->first_use && kernel_end < load_end; next++) {
        if (plan->launches.items[next].moves_codes) return true;
        kernel_end += plan->launches.items[next].cost.cycles;
    }
    return false;
}

// Whether some load of a call will be late, if none starts before its first kernel.
static bool loads_lag(const Plan *plan, const Load *load, int first, int end) {
    LoadRate rate = load_rate(plan->program->system);
    double loaded = rate.transfer_cycles, computed = 0;
    for (int now = first; load < plan->loads.items + plan->loads.count && load->first_use < end; load++) {
        for (; now < load->first_use; now++) computed += plan->launches.items[now].cost.cycles;
        loaded += (double)load->bytes.size * rate.byte_cycles;
        if (loaded > computed) return true;
    }
    return false;
}

// The first kernel of a call sets every register, which takes long to fetch. Where commands do not fill their port, a
// load can run meanwhile. That delays the kernel by the load's own commands, so it pays only if loads are the limit.
static void start_load_early(CallEmitter *emitter, int first, int end) {
    const Plan *plan = emitter->stream.plan;
    const Load *load = prefetcher_next(emitter->prefetcher);
    if (plan->program->system->config->architecture->command_queue_bytes && load && load->first_use > first &&
        loads_lag(plan, load, first, end) && prefetcher_start(emitter->prefetcher, first))
        emit_load(emitter, load);
}

// Emits a kernel, after the loads that it lacks and before those that can run while it does.
// `end` is the launch at which the call ends.
static void emit_launch(CallEmitter *emitter, int now, int end) {
    const Plan *plan = emitter->stream.plan;
    Prefetcher *prefetcher = emitter->prefetcher;
    const Load *load;
    while ((load = prefetcher_next(prefetcher)) && load->first_use == now && prefetcher_start(prefetcher, now))
        emit_load(emitter, load);
    ASSERT(!load || load->first_use > now);
    if (plan->launches.items[now].moves_codes) emit_codes(emitter, now);
    double kernel_end = emit_kernel(emitter, now);
    while ((load = prefetcher_next(prefetcher)) && load->first_use < MIN(end, now + MAX_LOAD_HORIZON)) {
        bool can_wait = load->first_use > now + 1;
        if (can_wait && fills_constants_port(plan, &plan->launches.items[now])) break;
        if (can_wait && (would_hold_up(emitter, load, kernel_end) || would_delay_codes(emitter, load, now, kernel_end)))
            break;
        if (!prefetcher_start(prefetcher, now)) break;
        emit_load(emitter, load);
    }
}

// The call's launches are those from `first` up to `end`.
static void emit_call(Plan *plan, Prefetcher *prefetcher, int first, int end) {
    const Program *program = plan->program;
    const EthosuConfig *config = program->system->config;
    CallEmitter emitter = {.stream = {.plan = plan},
                           .generation = ethosu_generation(config),
                           .prefetcher = prefetcher,
                           .timeline = ethosu_timeline_start(program->system),
                           .timed_words = ETHOSU_PAYLOAD_HEADER_WORDS};
    const uint32_t header[ETHOSU_PAYLOAD_HEADER_WORDS] = {
        ETHOSU_PAYLOAD_MAGIC, ETHOSU_CONFIG_ACTION_WORD, config->word,     config->architecture->version,
        ETHOSU_ACTION_NOP,    ETHOSU_ACTION_NOP,         ETHOSU_ACTION_NOP};
    for (size_t i = 0; i < COUNT_OF(header); i++) vec_push(plan->arena, &emitter.stream.words, header[i]);
    if (emitter.generation->begin_stream) emitter.generation->begin_stream(&emitter.stream);

    start_load_early(&emitter, first, end);
    for (int now = first; now < end; now++) emit_launch(&emitter, now, end);
    operation(&emitter, ETHOSU_STOP, ETHOSU_STOP_PARAMETER);
    plan->cycles += ethosu_timeline_finish(&emitter.timeline);

    uint32_t *words = emitter.stream.words.items, count = (uint32_t)emitter.stream.words.count;
    words[ETHOSU_PAYLOAD_HEADER_WORDS - 1] = ethosu_commands_action(count - ETHOSU_PAYLOAD_HEADER_WORDS);
    vec_push(plan->arena, &plan->payloads, (Bytes){(const uint8_t *)words, count * sizeof *words});
}

void plan_emit(Plan *plan) {
    Prefetcher *prefetcher = prefetcher_create(plan);
    const Step *steps = plan->program->steps.items;
    int first = 0, end = 0;
    vec_each(call, &plan->program->calls) {
        while (plan->launches.items[first].step < &steps[call->first]) first++;
        while (plan->launches.items[end].step < &steps[call->end]) end++;
        emit_call(plan, prefetcher, first, end);
    }
}
