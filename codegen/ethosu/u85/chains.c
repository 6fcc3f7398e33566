// Joins elementwise steps to the step before them, so that what passes between them stays inside the NPU.
//
// A chain runs as one kernel, whose output stage does the work of each member in turn. So a residual sum hides behind
// the MAC array's time, and its input needs no buffer. But every member makes the stream write its operands' registers
// again, and a 32-bit value passes more slowly than it is stored. Each join is therefore put to the timing model.
#include "codegen/ethosu/u85/u85.h"

typedef struct Chainer {
    Program *program;
    int *uses; // by the index of a buffer: the maps and turns of the CPU that name it
    LoadRate rate;
} Chainer;

// A chain as it is being put together.
typedef struct Candidate {
    Step step;
    ChainLink links[ETHOSU_MAX_LINKS];
    FeatureMap results[ETHOSU_MAX_LINKS]; // where each member but the last would have written
    int unread[ETHOSU_MAX_LINKS];         // the readers of each that are not in the chain
    int memory_reads;
} Candidate;

static bool same_size(const FeatureMap *a, const FeatureMap *b) {
    return memcmp(&a->size, &b->size, sizeof a->size) == 0;
}

static bool same_elements(const FeatureMap *a, const FeatureMap *b) {
    return a->buffer == b->buffer && maps_coincide(a, b);
}

static int64_t element_count(const FeatureMap *map) {
    return (int64_t)map->size.height * map->size.width * map->size.depth;
}

static bool is_dense(const FeatureMap *map) {
    int64_t pixel_bytes = (int64_t)map->size.depth * scalar_bytes(map->type);
    return (map->size.width == 1 || map->stride_x == pixel_bytes) &&
           (map->size.height == 1 || map->stride_y == map->size.width * pixel_bytes);
}

// Gives an elementwise step the shape of the chain. It can take any, if all its maps are dense and none is broadcast.
static bool take_shape(Step *step, const FeatureMap *shape) {
    if (same_size(&step->maps[ETHOSU_OFM], shape)) return true;
    step_each_map(map, step) {
        if (!is_dense(map) || element_count(map) != element_count(shape)) return false;
        map->size = shape->size;
        map->stride_x = (int64_t)map->size.depth * scalar_bytes(map->type);
        map->stride_y = map->size.width * map->stride_x;
    }
    return true;
}

// Finds where a chain has a map that its next member reads, or gives it that map as its second.
static bool find_operand(Candidate *chain, const Step *next, KernelOperand *operand) {
    const FeatureMap *map = &next->maps[operand->index];
    FeatureMap *maps = chain->step.maps;
    bool is_whole = same_size(map, &next->maps[ETHOSU_OFM]);
    for (int i = 0; i <= chain->step.link_count; i++) {
        if (chain->results[i].buffer != map->buffer) continue;
        *operand = (KernelOperand){.source = OPERAND_FROM_CHAIN, .index = i, .type = map->type};
        chain->unread[i]--;
        // A chain buffer is not known to be plain bytes, so it is read with the sign that it was written with.
        return is_whole && same_elements(&chain->results[i], map) &&
               scalar_is_signed_int(chain->results[i].type) == scalar_is_signed_int(map->type);
    }
    chain->memory_reads++;
    const NativeCall *head = chain->step.call;
    if (is_whole && native_is_pointwise(head->kind) && same_elements(&maps[ETHOSU_IFM], map)) {
        operand->index = ETHOSU_IFM;
        return true;
    }
    // A kernel with weights has no DMA left to bring a constant operand to SRAM.
    if (map->buffer->data && head->weights) return false;
    EthosuBroadcast broadcast = operand->index == ETHOSU_IFM2 ? next->broadcast : (EthosuBroadcast){0};
    operand->index = ETHOSU_IFM2;
    if (maps[ETHOSU_IFM2].buffer) return same_elements(&maps[ETHOSU_IFM2], map);
    if (chain->step.broadcast.is_scalar) return false;
    maps[ETHOSU_IFM2] = *map;
    chain->step.broadcast = broadcast;
    return true;
}

// Whether a step writes to a buffer that one of its maps reads, other than element by element.
static bool reads_own_result(const Step *step) {
    return step->maps[ETHOSU_IFM].buffer == step->maps[ETHOSU_OFM].buffer ||
           step->maps[ETHOSU_IFM2].buffer == step->maps[ETHOSU_OFM].buffer;
}

static bool add_link(const Chainer *chainer, Candidate *chain, Step next) {
    Step *step = &chain->step;
    const FeatureMap *result = &step->maps[ETHOSU_OFM];
    if (step->link_count == ETHOSU_MAX_LINKS || !next.call || !native_is_pointwise(next.call->kind) ||
        step_reorders(&next) || result->buffer->is_exposed || (next.call->stage.table && step_table(step)) ||
        !take_shape(&next, result))
        return false;
    chain->results[step->link_count] = *result;
    chain->unread[step->link_count] = chainer->uses[result->buffer->index] - 1;
    ChainLink link = step_head(&next);
    // An identity is a sum with zero.
    if (next.call->kind == NATIVE_IDENTITY)
        link.operands[1] = (KernelOperand){.source = OPERAND_FROM_SCALAR, .type = link.operands[0].type};
    for (KernelOperand *operand = link.operands; operand < link.operands + 2; operand++)
        if (operand->source == OPERAND_FROM_MAP && !find_operand(chain, &next, operand)) return false;
    if (link.operands[0].source != OPERAND_FROM_CHAIN && link.operands[1].source != OPERAND_FROM_CHAIN) return false;
    chain->links[step->link_count++] = link;
    step->links = chain->links;
    step->maps[ETHOSU_OFM] = next.maps[ETHOSU_OFM];
    return chain->memory_reads <= U85_MAX_CHAIN_INPUTS && !reads_own_result(step);
}

static bool is_closed(const Candidate *chain) {
    for (int i = 0; i < chain->step.link_count; i++)
        if (chain->unread[i]) return false;
    return true;
}

// The cycles of a step whose maps are all in SRAM, or those of its commands if they take longer to fetch.
static double step_cycles(const Chainer *chainer, const Step *step, int memory_reads) {
    enum {
        MEMBER_BYTES = 48,
        MAP_BYTES = 80
    }; // of commands: for each kernel, and for each map whose registers are lost
    const EthosuSystem *system = chainer->program->system;
    EthosuWork work = step_work(system, step, step_whole(step));
    for (int role = 0; role < ETHOSU_MAP_COUNT; role++) work.maps[role].region = ethosu_sram_region(system);
    for (int i = 0; i < work.link_count; i++) work.links[i].operand.region = ethosu_sram_region(system);
    work.weight_region = work.scale_region = ethosu_sram_region(system);
    ethosu_choose_block(chainer->program, NULL, &work, NULL);
    int bytes = MEMBER_BYTES * (1 + step->link_count) + (step->link_count ? MAP_BYTES * (memory_reads + 1) : 0);
    EthosuCost cost = ethosu_kernel_cost(system, &work);
    // Each byte of commands takes flash too, which the scheduler prices at a cycle. The time on the port to SRAM stands
    // for the room that the maps take there, and for the DRAM that they go to if there is none.
    return MAX(cost.cycles, bytes * chainer->rate.command_byte_cycles) + bytes + cost.ports[system->fast_port].busy;
}

// No stream of Arm's compiler begins a chain with a matrix product.
static bool can_begin_chain(const Step *step) {
    return step->call && !native_takes_rows(step->call->kind) && step->call->kind != NATIVE_RESIZE &&
           !step_reorders(step);
}

// Returns the step at `first`, with as many of those after it as are worth joining to it.
static Step longest_worthwhile(const Chainer *chainer, const Step *first, const Step *end) {
    if (!can_begin_chain(first)) return *first;
    Candidate chain = {.step = *first, .memory_reads = 1 + (first->maps[ETHOSU_IFM2].buffer != NULL)};
    Step best = *first;
    double apart = 0, best_gain = 0;
    for (const Step *next = first + 1, *costed = first; next < end && add_link(chainer, &chain, *next); next++) {
        if (!is_closed(&chain)) continue;
        for (; costed <= next; costed++) apart += step_cycles(chainer, costed, 0);
        double gain = apart - step_cycles(chainer, &chain.step, chain.memory_reads);
        if (gain <= best_gain) continue;
        best_gain = gain;
        best = chain.step;
        best.links = COPY_ARRAY(chainer->program->ctx->arena, ChainLink, chain.links, best.link_count);
    }
    return best;
}

void u85_form_chains(Program *program) {
    Arena *arena = program->ctx->arena;
    Chainer chainer = {
        .program = program, .uses = NEW_ARRAY(arena, int, program->buffers.count), .rate = load_rate(program->system)};
    vec_each(step, &program->steps) {
        vec_each(held, &step->held) chainer.uses[(*held)->index]++;
        step_each_map(map, step) {
            if (!map->buffer->data) chainer.uses[map->buffer->index]++;
        }
    }
    Step *steps = program->steps.items;
    int *new_places = NEW_ARRAY(arena, int, program->steps.count + 1), count = 0;
    for (int i = 0; i < program->steps.count; i += 1 + steps[count++].link_count) {
        new_places[i] = count;
        steps[count] = longest_worthwhile(&chainer, &steps[i], steps + program->steps.count);
    }
    new_places[program->steps.count] = count;
    program->steps.count = count;
    vec_each(call, &program->calls) {
        call->first = new_places[call->first];
        call->end = new_places[call->end];
    }
}
