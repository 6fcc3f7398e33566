// Groups kernels into cascades.
//
// Every kernel is first scheduled as if it ran alone. Then each in turn is offered to the layer before it. It joins if
// the two are faster as one cascade than one after the other, as the timing model finds by running both.
#include "codegen/tile/schedule/layers.h"

#include <inttypes.h>

// A cascade takes longer to compile and has more commands. So one that only makes the engines overlap must save this
// share of the cycles, and so must each halving of the stripes. It is a judgement.
enum { LEAST_GAIN_DIVISOR = 32 };

typedef struct Grouper {
    Arena *arena, *scratch;
    const Machine *machine;
    KernelSchedule *alone; // by kernel
} Grouper;

typedef struct TimedCascade {
    TileCascade cascade;
    int64_t cycles;
} TimedCascade;

static bool is_on_host(const TilePlan *plan, int kernel) {
    return plan->kernels.items[kernel].steps.items[0]->kind == STEP_HOST;
}

// Pinned tiles are the user's schedule, and a copy has no engine that could read or write a link in place.
static bool may_cascade(const KernelSchedule *kernel) {
    const TileStep *first = kernel->steps->items[0];
    return kernel_is_product(kernel->steps) ? !first->product.is_pinned : first->opcode != TILE_COPY;
}

void emit_layer(Emitter *emitter, const TileLayer *layer) {
    if (layer->alone) {
        emit_kernel(emitter, layer->alone);
        return;
    }
    bool is_complete = emit_cascade(emitter, layer->cascade);
    ASSERT(is_complete); // it was when it was timed
}

static int64_t cycles_in_turn(const Grouper *grouper, const TileLayer *layer, KernelSchedule *next) {
    ArenaMark mark = arena_mark(grouper->scratch);
    Emitter trial = {.arena = grouper->scratch, .machine = grouper->machine};
    emit_layer(&trial, layer);
    if (grouper->machine->cores.count > 1) emit_barrier(&trial);
    emit_kernel(&trial, next);
    int64_t cycles = emitter_cycles(&trial);
    arena_rewind(grouper->scratch, mark);
    return cycles;
}

// Plans the cascade with stripes of that length. Returns its cycles, or INT64_MAX if it cannot run so.
static int64_t time_stripes(const Grouper *grouper, TileCascade *cascade, int64_t length) {
    if (!cascade_plan(grouper->arena, cascade, length)) return INT64_MAX;
    ArenaMark mark = arena_mark(grouper->scratch);
    Emitter trial = {.arena = grouper->scratch, .machine = grouper->machine};
    int64_t cycles = emit_cascade(&trial, cascade) && !trial.is_unencodable ? emitter_cycles(&trial) : INT64_MAX;
    arena_rewind(grouper->scratch, mark);
    return cycles;
}

// Stripes of a matmul's rows are whole fractals.
static int64_t stripe_unit(const TileCascade *cascade) {
    for (int i = 0; i < cascade->count; i++) {
        const TileStep *step = cascade->kernels[i].steps->items[0];
        if (step->kind == STEP_PRODUCT && step->product.spatial == 0 && cascade->axes[i] == step->shape.rank - 2)
            return cascade->machine->matrix.rows;
    }
    return 1;
}

// Starts from so many stripes, and doubles them until they fit, and then for as long as that helps. Returns whether any
// fitted.
static bool search_stripes(const Grouper *grouper, const TileCascade *unplanned, int64_t stripes, TimedCascade *best) {
    int last = unplanned->count - 1, axis = unplanned->axes[last];
    int64_t whole = axis == NO_AXIS ? 1 : stripe_axis_length(&unplanned->kernels[last], axis);
    int64_t unit = stripe_unit(unplanned), to_beat = INT64_MAX;
    for (int64_t previous = 0, length; (length = round_up(ceil_div(whole, stripes), unit)) != previous; stripes *= 2) {
        TileCascade trial = *unplanned;
        int64_t cycles = time_stripes(grouper, &trial, length);
        if (cycles < best->cycles) *best = (TimedCascade){.cascade = trial, .cycles = cycles};
        if (to_beat < INT64_MAX && cycles >= to_beat) break;
        if (cycles < INT64_MAX) to_beat = cycles - cycles / LEAST_GAIN_DIVISOR;
        previous = length;
    }
    return to_beat < INT64_MAX;
}

// Tries the outermost axis along which stripes fit. If there is none, the kernels may still fit whole.
static void search_axes(const Grouper *grouper, TileCascade *cascade, int64_t stripes, TimedCascade *best) {
    for (int axis = 0; axis < MAX_REGION_RANK; axis++)
        if (cascade_follow_axis(cascade, axis) && search_stripes(grouper, cascade, stripes, best)) return;
    if (cascade->links[cascade->count - 2].memory != grouper->machine->roles[ROLE_MAIN] &&
        cascade_follow_axis(cascade, NO_AXIS))
        search_stripes(grouper, cascade, 1, best);
}

// Makes the kernel after a layer a part of it, if that is faster. Returns whether it did.
static bool extend_layer(const Grouper *grouper, TileLayer *layer) {
    const Machine *machine = grouper->machine;
    KernelSchedule *kernels = &grouper->alone[layer->first], *writer = &kernels[layer->count - 1], *reader = writer + 1;
    if (layer->count == LONGEST_CASCADE || !may_cascade(writer) || !may_cascade(reader)) return false;
    TileCascade cascade = layer->cascade ? *layer->cascade : (TileCascade){.machine = machine};
    Link *link = &cascade.links[layer->count - 1];
    if (!find_link(kernels, layer->count, reader, link)) return false;
    cascade.count = layer->count + 1;
    memcpy(cascade.kernels, kernels, (size_t)cascade.count * sizeof *kernels);

    bool has_one_core = machine->cores.count == 1;
    bool can_overlap = has_one_core && kernel_is_product(writer->steps) != kernel_is_product(reader->steps);
    link->memory = link_chip_memory(machine, link, writer);
    bool can_stay = link->memory != MEMORY_ABSENT && (has_one_core || cascade_is_closed(&cascade));
    if (!can_stay && !can_overlap) return false;

    int64_t in_turn = cycles_in_turn(grouper, layer, reader), stripes = MAX(cascade.stripes, machine->cores.count);
    TimedCascade best = {.cycles = in_turn + 1};
    if (can_stay) search_axes(grouper, &cascade, stripes, &best);
    if (can_overlap && best.cascade.count == 0) {
        link->memory = machine->roles[ROLE_MAIN];
        best.cycles = in_turn - in_turn / LEAST_GAIN_DIVISOR;
        search_axes(grouper, &cascade, MAX(stripes, 2), &best);
    }
    if (best.cascade.count == 0) return false;
    *layer = (TileLayer){.first = layer->first,
                         .count = cascade.count,
                         .cascade = COPY_ARRAY(grouper->arena, TileCascade, &best.cascade, 1)};
    return true;
}

// The kernels of a cascade run at the same time, so each area lives through all of a layer that uses it. The links on
// the chip need none.
static void plan_areas_by_layer(const Grouper *grouper, const TileLayers *layers, TilePlan *plan) {
    int *layer_of = NEW_ARRAY(grouper->arena, int, plan->kernels.count + 1);
    vec_each(layer, layers) {
        for (int i = 0; i < layer->count; i++) layer_of[layer->first + i] = (int)(layer - layers->items);
        for (int i = 0; i < layer->count - 1; i++) {
            const Link *link = &layer->cascade->links[i];
            if (link->memory != grouper->machine->roles[ROLE_MAIN]) link->read_home.area->is_used = false;
        }
    }
    layer_of[plan->kernels.count] = layers->count;
    int kept = 0;
    vec_each(each, &plan->areas) {
        Area *area = *each;
        area->first = layer_of[area->first];
        area->last = layer_of[area->last];
        if (area->is_used) plan->areas.items[kept++] = area;
    }
    plan->areas.count = kept;
    plan_addresses(grouper->arena, grouper->machine, plan);
}

bool schedule_layers(Context *ctx, Arena *arena, const Machine *machine, TilePlan *plan, TileLayers *layers) {
    Grouper grouper = {.arena = arena,
                       .scratch = arena_create(ctx),
                       .machine = machine,
                       .alone = NEW_ARRAY(arena, KernelSchedule, plan->kernels.count)};
    // In a cascade, all the areas may be alive at once. That must not make a model too large that would otherwise fit.
    int64_t bytes = (int64_t)plan->constants.size;
    vec_each(area, &plan->areas) bytes += round_up((*area)->bytes + 1, MAX(machine->alignment, machine->burst_bytes));
    int64_t longest_lived = (int64_t)plan->constants.size + (LONGEST_CASCADE + 1) * plan->work_bytes;
    bool has_room = MIN(bytes, longest_lived) <= machine_memory(machine, ROLE_MAIN)->bytes;

    bool ok = true;
    for (int i = 0; ok && i < plan->kernels.count; i++) {
        report_progress(ctx, "tiling", i, plan->kernels.count);
        TileLayer layer = {.first = i, .count = 1, .alone = is_on_host(plan, i) ? NULL : &grouper.alone[i]};
        if (layer.alone) ok = schedule_kernel(ctx, arena, machine, &plan->kernels.items[i].steps, layer.alone);
        bool may_join = ok && has_room && layer.alone && i > 0 && !is_on_host(plan, i - 1);
        if (!may_join || !extend_layer(&grouper, &vec_last(layers))) vec_push(arena, layers, layer);
    }
    arena_destroy(grouper.scratch);
    if (ok && layers->count < plan->kernels.count) plan_areas_by_layer(&grouper, layers, plan);
    return ok;
}

KernelReport report_layer(const Machine *machine, const TileLayer *layer) {
    KernelReport report = {0};
    if (layer->alone) report_kernel(machine, layer->alone, &report);
    else report_cascade(layer->cascade, &report);
    return report;
}

static int core_count(const TileLayer *layer) {
    if (layer->cascade) return (int)ceil_div(layer->cascade->stripes, layer->cascade->stripes_per_core);
    return kernel_is_product(layer->alone->steps) ? product_core_count(&layer->alone->product)
                                                  : chain_core_count(&layer->alone->chain);
}

const char *layer_text(Arena *arena, const Machine *machine, const TileLayer *layer) {
    Text text = {.arena = arena};
    const TileCascade *cascade = layer->cascade;
    if (machine->cores.count > 1) text_printf(&text, "on %d core%s; ", core_count(layer), plural(core_count(layer)));
    if (!cascade) text_append(&text, kernel_text(arena, layer->alone));
    else text_printf(&text, "%" PRId64 " stripe%s of ", cascade->stripes, plural((int)cascade->stripes));
    for (int i = 0; cascade && i < cascade->count; i++) {
        if (i > 0) text_printf(&text, " through %s to ", machine->memories.items[cascade->links[i - 1].memory].name);
        text_printf(&text, "(%s)", kernel_text(arena, &cascade->kernels[i]));
    }
    return text_string(&text);
}
