// Groups kernels into cascades.
//
// Every kernel is first scheduled as if it ran alone. Then each run of linked kernels, up to the longest that a cascade
// may be, is planned as one and timed. Dynamic programming picks the cheapest way to cover the model with those. It
// matters where the cuts fall: the values that are cut go through the main memory, and some are far larger than others.
#include "codegen/tile/schedule/layers.h"

#include <inttypes.h>

#include "codegen/tile/machine/timing.h"

// These are judgements.
enum {
    // A cascade has more commands. So a link through the main memory, which only makes the engines overlap, must save
    // this fraction of the cycles, and so must each halving of the stripes.
    LEAST_GAIN_DIVISOR = 32,
    // Traffic that the engines hide still takes energy and bandwidth. It costs this fraction of the time that it takes.
    TRAFFIC_DIVISOR = 4,
    // A cascade that is slower than its kernels in turn by this fraction is not made any longer.
    HOPELESS_DIVISOR = 8,
    // Where an engine is always busy, a cascade saves only traffic, and the engine waits a little between its kernels.
    // It may be this fraction slower for that.
    TOLERANCE_DIVISOR = 128,
};

typedef struct LayerCost {
    int64_t cycles; // INT64_MAX for what cannot run
    int64_t price;  // what the search minimises: the cycles, and the charges above
} LayerCost;

static const LayerCost CANNOT_RUN = {.cycles = INT64_MAX, .price = INT64_MAX};

typedef struct TimedCascade {
    TileCascade cascade;
    LayerCost cost;
} TimedCascade;

// The cheapest way that is known to run the kernels before some point.
typedef struct Cover {
    int64_t price;
    TileLayer last;
} Cover;

typedef struct Grouper {
    Arena *arena, *scratch;
    const Machine *machine;
    KernelSchedule *alone; // by kernel; without steps for the host's
    LayerCost *costs;  // by kernel, when it runs alone; 0 if it can be in no cascade, as it then adds to every cover
    int64_t *overlaps; // by kernel: the cycles that it saves by starting while the one before is still running
} Grouper;

// Pinned tiles are the user's schedule, and a copy has no engine that could read or write a link in place.
static bool may_cascade(const KernelSchedule *kernel) {
    if (!kernel->steps) return false;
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

static LayerCost cost_of(const Emitter *trial) {
    if (trial->is_unencodable) return CANNOT_RUN;
    const Machine *machine = trial->machine;
    int64_t bytes = 0, cycles = emitter_cycles(trial);
    vec_each(command, &trial->commands) bytes += command_main_bytes(machine, *command);
    int64_t traffic = path_cycles(machine_path(machine, ROLE_MAIN, ROLE_STAGE), bytes) / machine->cores.count;
    return (LayerCost){.cycles = cycles, .price = cycles + traffic / TRAFFIC_DIVISOR};
}

// Times `count` kernels that run one after another.
static LayerCost time_in_turn(const Grouper *grouper, int first, int count) {
    ArenaMark mark = arena_mark(grouper->scratch);
    Emitter trial = {.arena = grouper->scratch, .machine = grouper->machine};
    for (int i = first; i < first + count; i++) {
        if (i > first && grouper->machine->cores.count > 1) emit_barrier(&trial);
        emit_kernel(&trial, &grouper->alone[i]);
    }
    LayerCost cost = cost_of(&trial);
    arena_rewind(grouper->scratch, mark);
    return cost;
}

// Plans the cascade with stripes of that length, and times it.
static LayerCost time_stripes(const Grouper *grouper, TileCascade *cascade, int64_t length) {
    if (!cascade_plan(grouper->arena, cascade, length)) return CANNOT_RUN;
    ArenaMark mark = arena_mark(grouper->scratch);
    Emitter trial = {.arena = grouper->scratch, .machine = grouper->machine};
    LayerCost cost = emit_cascade(&trial, cascade) ? cost_of(&trial) : CANNOT_RUN;
    arena_rewind(grouper->scratch, mark);
    bool only_overlaps = false;
    for (int i = 0; i < cascade->count - 1; i++)
        only_overlaps |= cascade->links[i].memory == grouper->machine->roles[ROLE_MAIN];
    if (only_overlaps && cost.cycles < INT64_MAX) cost.price += cost.cycles / LEAST_GAIN_DIVISOR;
    return cost;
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

// Stripes that do not fit are cheap to try, and each one more computes its halo again. So the first that fit are sought
// in small steps. Each core gets as many as the others.
static int64_t more_stripes(const Machine *machine, int64_t stripes, bool have_fitted) {
    return have_fitted ? stripes : round_up(ceil_div(stripes, 4), machine->cores.count);
}

// Starts from so many stripes, and adds more until they fit, and then for as long as that helps. False if none fit.
static bool search_stripes(const Grouper *grouper, const TileCascade *unplanned, int64_t stripes, TimedCascade *best) {
    int last = unplanned->count - 1, axis = unplanned->axes[last];
    int64_t whole = axis == NO_AXIS ? 1 : stripe_axis_length(&unplanned->kernels[last], axis);
    int64_t unit = stripe_unit(unplanned), to_beat = INT64_MAX;
    for (int64_t previous = 0; previous != unit;
         stripes += more_stripes(grouper->machine, stripes, to_beat < INT64_MAX)) {
        int64_t length = round_up(ceil_div(whole, stripes), unit);
        if (length == previous) continue;
        previous = length;
        TileCascade trial = *unplanned;
        LayerCost cost = time_stripes(grouper, &trial, length);
        if (cost.price < best->cost.price) *best = (TimedCascade){.cascade = trial, .cost = cost};
        if (cost.price >= to_beat && to_beat < INT64_MAX) break;
        if (cost.price < INT64_MAX) to_beat = cost.price - cost.price / LEAST_GAIN_DIVISOR;
    }
    return to_beat < INT64_MAX;
}

// Tries the outermost axis along which stripes fit. If there is none, the kernels may still fit whole.
static void search_axes(const Grouper *grouper, TileCascade *cascade, int64_t stripes, TimedCascade *best) {
    for (int axis = 0; axis < MAX_REGION_RANK; axis++)
        if (cascade_follow_axis(cascade, axis) && search_stripes(grouper, cascade, stripes, best)) return;
    bool is_on_chip = cascade->links[cascade->count - 2].memory != grouper->machine->roles[ROLE_MAIN];
    if (is_on_chip && cascade_follow_axis(cascade, NO_AXIS)) search_stripes(grouper, cascade, 1, best);
}

// A link through the main memory lets the two engines overlap, but many cores could not share it without barriers.
static bool can_overlap(const Machine *machine, const KernelSchedule *writer) {
    return machine->cores.count == 1 && kernel_is_product(writer[0].steps) != kernel_is_product(writer[1].steps);
}

// Whether a kernel and the next could gain from being in one cascade.
static bool feeds_next(const Machine *machine, const KernelSchedule *writer) {
    Link link;
    return may_cascade(&writer[0]) && may_cascade(&writer[1]) && find_link(writer, 1, &writer[1], &link) &&
           (can_overlap(machine, writer) || link_chip_memory(machine, &link, writer) != MEMORY_ABSENT);
}

// Adds one more kernel to the cascade that starts at kernel `first`. The new link is on the chip if the cascade then
// takes about `in_turn` cycles or fewer.
static TimedCascade extend_cascade(const Grouper *grouper, TileCascade cascade, int first, int64_t in_turn) {
    const Machine *machine = grouper->machine;
    const KernelSchedule *kernels = &grouper->alone[first], *writer = &kernels[cascade.count - 1];
    TimedCascade best = {.cost = CANNOT_RUN};
    Link *link = &cascade.links[cascade.count - 1];
    if (!find_link(kernels, cascade.count, writer + 1, link)) return best;
    cascade.count++;
    memcpy(cascade.kernels, kernels, (size_t)cascade.count * sizeof *kernels);

    int64_t stripes = MAX(cascade.stripes, machine->cores.count);
    link->memory = link_chip_memory(machine, link, writer);
    if (link->memory != MEMORY_ABSENT && (machine->cores.count == 1 || cascade_is_closed(&cascade)))
        search_axes(grouper, &cascade, stripes, &best);
    if (can_overlap(machine, writer) && best.cost.cycles - in_turn > in_turn / TOLERANCE_DIVISOR) {
        link->memory = machine->roles[ROLE_MAIN];
        search_axes(grouper, &cascade, MAX(stripes, 2), &best);
    }
    return best;
}

// Times the kernels that could be in a cascade, each alone and each with the one before it. Returns, by kernel, whether
// it could share one with the next.
static bool *time_neighbours(Grouper *grouper, int count) {
    bool *feeds = NEW_ARRAY(grouper->arena, bool, count);
    for (int i = 0; i + 1 < count; i++) {
        if (!feeds_next(grouper->machine, &grouper->alone[i])) continue;
        LayerCost both = time_in_turn(grouper, i, 2);
        if (both.cycles == INT64_MAX) continue;
        if (i == 0 || !feeds[i - 1]) grouper->costs[i] = time_in_turn(grouper, i, 1);
        grouper->costs[i + 1] = time_in_turn(grouper, i + 1, 1);
        grouper->overlaps[i + 1] = grouper->costs[i].cycles + grouper->costs[i + 1].cycles - both.cycles;
        feeds[i] = true;
    }
    return feeds;
}

// `covers` has an entry for each number of kernels. Offers those that end with this layer.
static void offer_layer(const Grouper *grouper, Cover *covers, TileLayer layer, LayerCost cost) {
    int64_t price = covers[layer.first].price + cost.price - grouper->overlaps[layer.first];
    Cover *known = &covers[layer.first + layer.count];
    if (known->last.count == 0 || price < known->price) *known = (Cover){.price = price, .last = layer};
}

// Offers the cascades that start at a kernel.
static void offer_cascades(const Grouper *grouper, Cover *covers, const bool *feeds, int first) {
    TimedCascade timed = {.cascade = {.machine = grouper->machine, .count = 1}};
    int64_t in_turn = grouper->costs[first].cycles;
    for (int next = first + 1; next < first + LONGEST_CASCADE && feeds[next - 1]; next++) {
        in_turn += grouper->costs[next].cycles - grouper->overlaps[next];
        timed = extend_cascade(grouper, timed.cascade, first, in_turn);
        if (timed.cost.cycles - in_turn > in_turn / HOPELESS_DIVISOR) return;
        if (timed.cost.cycles - in_turn > in_turn / TOLERANCE_DIVISOR) continue;
        TileLayer layer = {.first = first,
                           .count = timed.cascade.count,
                           .cascade = COPY_ARRAY(grouper->arena, TileCascade, &timed.cascade, 1)};
        offer_layer(grouper, covers, layer, timed.cost);
    }
}

// In a cascade, the areas of all its kernels are alive at once. That must not make a model too large that would fit.
static bool has_room_for_cascades(const Machine *machine, const TilePlan *plan) {
    int64_t unshared = 0;
    vec_each(area, &plan->areas)
        unshared += round_up((*area)->bytes + 1, MAX(machine->alignment, machine->burst_bytes));
    int64_t most = MIN(unshared, (LONGEST_CASCADE + 1) * plan->work_bytes);
    return most + (int64_t)plan->constants.size <= machine_memory(machine, ROLE_MAIN)->bytes;
}

static TileLayers group_kernels(Context *ctx, Grouper *grouper, const TilePlan *plan) {
    int count = plan->kernels.count;
    const bool *feeds = has_room_for_cascades(grouper->machine, plan) ? time_neighbours(grouper, count) : NULL;
    Cover *covers = NEW_ARRAY(grouper->arena, Cover, count + 1);
    for (int first = 0; first < count; first++) {
        report_progress(ctx, "fusing", first, count);
        KernelSchedule *alone = grouper->alone[first].steps ? &grouper->alone[first] : NULL;
        offer_layer(grouper, covers, (TileLayer){.first = first, .count = 1, .alone = alone}, grouper->costs[first]);
        if (feeds) offer_cascades(grouper, covers, feeds, first);
    }
    TileLayers layers = {0};
    for (int end = count; end > 0; end = covers[end].last.first) vec_push(grouper->arena, &layers, covers[end].last);
    for (int low = 0, high = layers.count - 1; low < high; low++, high--) {
        TileLayer later = layers.items[low];
        layers.items[low] = layers.items[high];
        layers.items[high] = later;
    }
    return layers;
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
    int count = plan->kernels.count;
    Grouper grouper = {.arena = arena,
                       .machine = machine,
                       .alone = NEW_ARRAY(arena, KernelSchedule, count),
                       .costs = NEW_ARRAY(arena, LayerCost, count),
                       .overlaps = NEW_ARRAY(arena, int64_t, count)};
    for (int i = 0; i < count; i++) {
        report_progress(ctx, "tiling", i, count);
        const TileSteps *steps = &plan->kernels.items[i].steps;
        if (steps->items[0]->kind != STEP_HOST && !schedule_kernel(ctx, arena, machine, steps, &grouper.alone[i]))
            return false;
    }
    grouper.scratch = arena_create(ctx);
    *layers = group_kernels(ctx, &grouper, plan);
    arena_destroy(grouper.scratch);
    if (layers->count < count) plan_areas_by_layer(&grouper, layers, plan);
    return true;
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
