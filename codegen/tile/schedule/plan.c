// Turns steps into kernels, and gives each value a home: its region of the main memory.
//
// Planning makes five passes. It drops the steps that nothing needs, and groups neighbouring vector steps into chains.
// Going backwards, it lets each reader offer a home to its operand, so that a part of a concat or an output is written
// straight to where it belongs. Going forwards, it turns views into regions of their operands' homes, and adds a copy
// only where strides cannot express one. Last, it packs the areas by their lifetimes.
#include "codegen/tile/schedule/plan.h"

#include "codegen/memory.h"
#include "codegen/tile/schedule/chain.h"

// Each step that joins a chain has the whole chain checked again, so this bounds the time that planning takes.
enum { LONGEST_CHAIN = 96 };

typedef struct Planner {
    StepBuilder *builder;
    Arena *arena;
    const Machine *machine;
    TileSteps steps; // those that are needed
    TilePlan plan;
    Map constant_areas; // from a constant's data to its Area, so that it is stored once
} Planner;

static bool is_chained(const TileStep *step) {
    return step->kind == STEP_VECTOR || step->kind == STEP_POOL;
}

static void keep_needed_steps(Planner *planner, const TileSteps *kept) {
    const TileSteps *all = &planner->builder->steps;
    vec_each(step, kept) (*step)->uses++;
    for (int i = all->count - 1; i >= 0; i--) {
        TileStep *step = all->items[i];
        step->uses += step->kind == STEP_HOST;
        vec_each(operand, &step->operands)
            if (*operand && step->uses > 0) (*operand)->uses++;
    }
    vec_each(step, all)
        if ((*step)->uses > 0) vec_push(planner->arena, &planner->steps, *step);
}

static bool can_be_chain(const Planner *planner, const TileSteps *steps) {
    return steps->count <= LONGEST_CHAIN && chain_is_possible(planner->arena, planner->machine, steps);
}

// Starts a chain with the last step of `full`, for which that has no room. The steps of one operator pass more between
// them than operators do, so the new chain takes all those of this step's operator if it can.
static TileSteps *split_chain(Planner *planner, TileSteps *full) {
    int first = full->count - 1;
    while (first > 0 && full->items[first - 1]->node == vec_last(full)->node) first--;
    TileSteps before = {.items = full->items, .count = first};
    TileSteps rest = {.items = full->items + first, .count = full->count - first};
    if (first == 0 || !can_be_chain(planner, &rest) || !can_be_chain(planner, &before)) first = full->count - 1;
    TileSteps *chain = NEW(planner->arena, TileSteps);
    for (int i = first; i < full->count; i++) {
        vec_push(planner->arena, chain, full->items[i]);
        full->items[i]->chain = chain;
    }
    full->count = first;
    return chain;
}

// A step joins the open chain if it can. Anything else that reads the chain, or needs the chip, closes it.
static void form_chains(Planner *planner) {
    TileSteps *open = NULL;
    vec_each(each, &planner->steps) {
        TileStep *step = *each;
        if (!is_chained(step)) {
            bool closes = step->kind == STEP_PRODUCT || step->kind == STEP_HOST;
            vec_each(operand, &step->operands) closes |= *operand && (*operand)->chain == open;
            if (closes) open = NULL;
            continue;
        }
        if (!open) open = NEW(planner->arena, TileSteps);
        vec_push(planner->arena, open, step);
        step->chain = open;
        if (open->count > 1 && !can_be_chain(planner, open)) open = split_chain(planner, open);
    }
}

static Region in_new_area(Planner *planner, Region region, int64_t bytes, const TileStep *step) {
    region.area = NEW(planner->arena, Area);
    *region.area = (Area){.bytes = bytes, .node = step->node};
    return region;
}

static Region dense_home(Planner *planner, const TileStep *step) {
    Region region = region_dense(planner->machine->roles[ROLE_MAIN], step->scalar, &step->shape);
    return in_new_area(planner, region, shape_count(&step->shape) * scalar_bytes(step->scalar), step);
}

// A new home for a step. The results of a convolution are kept in NC1HWC0, or with three spatial axes in NDC1HWC0,
// which is how the next convolution loads them.
static Region own_home(Planner *planner, const TileStep *step) {
    int channels = step->channel_axis, rank = step->shape.rank;
    if (channels < 1 || !planner->machine->blocks_images) return dense_home(planner, step);
    Region region = {.memory = planner->machine->roles[ROLE_MAIN], .scalar = step->scalar, .rank = rank};
    int64_t count = step->shape.dims[channels],
            lanes = MIN(MAX(machine_lanes(planner->machine, step->scalar), 1), count);
    int64_t stride = lanes;
    for (int axis = rank - 1, inner = 0; axis >= 0; axis--) {
        if (axis == channels) continue;
        if (inner++ == MIN(rank - 2, 2)) {
            region.axes[channels] =
                count > lanes ? (RegionAxis){.length = count, .stride = 1, .block = lanes, .block_stride = stride}
                              : (RegionAxis){.length = count, .stride = 1};
            stride *= ceil_div(count, lanes);
        }
        region.axes[axis] = (RegionAxis){.length = step->shape.dims[axis], .stride = stride};
        stride *= step->shape.dims[axis];
    }
    return in_new_area(planner, region, stride * scalar_bytes(step->scalar), step);
}

static void set_home(TileStep *step, Region home) {
    step->home = home;
    step->has_home = true;
}

bool region_before_view(const TileStep *view, Region *home) {
    ASSERT(view->kind == STEP_RESHAPE || view->kind == STEP_PERMUTE);
    if (view->kind == STEP_RESHAPE) {
        home->scalar = view->operands.items[0]->scalar;
        return region_reshape(home, &view->operands.items[0]->shape);
    }
    int inverse[MAX_REGION_RANK];
    for (int i = 0; i < view->shape.rank; i++) inverse[view->axes[i]] = i;
    region_permute(home, inverse);
    return true;
}

// Has whatever computes `step` write it straight to `home`, if that can be done.
static bool offer_home(TileStep *step, Region home) {
    if (step->has_home) return false;
    Region before = home;
    switch (step->kind) {
    case STEP_RESHAPE:
    case STEP_PERMUTE:
        if (!region_before_view(step, &before) || !offer_home(step->operands.items[0], before)) return false;
        break;
    case STEP_CONCAT:
    case STEP_VECTOR:
    case STEP_POOL:
    case STEP_PRODUCT: break;
    default: return false;
    }
    set_home(step, home);
    return true;
}

// The part of a concat's home for operand `index`, which starts at `start`. Moves `start` on to the next part.
static Region concat_part(const TileStep *concat, int index, int64_t *start) {
    Region part = concat->home;
    int64_t length = concat->operands.items[index]->shape.dims[concat->slice.axis];
    region_slice(&part, concat->slice.axis, *start, length);
    *start += length;
    return part;
}

// Readers come first, so that a concat, a reshape or the host gets its operands as it needs them.
static void offer_homes(Planner *planner) {
    for (int i = planner->steps.count - 1; i >= 0; i--) {
        TileStep *step = planner->steps.items[i];
        if (step->kind == STEP_OUTPUT) offer_home(step->operands.items[0], dense_home(planner, step));
        if (step->kind == STEP_RESHAPE) offer_home(step, dense_home(planner, step));
        bool is_written = step->kind == STEP_CONCAT || step->kind == STEP_PRODUCT ||
                          (is_chained(step) && chain_stores(step->chain, step));
        if (is_written && !step->has_home) set_home(step, own_home(planner, step));
        for (int64_t j = 0, start = 0; step->kind == STEP_CONCAT && j < step->operands.count; j++)
            offer_home(step->operands.items[j], concat_part(step, (int)j, &start));
    }
}

// Extends the lifetime of a step's area to the kernel that is being added.
static void use_area(Planner *planner, const TileStep *step) {
    ASSERT(step->has_home);
    Area *area = step->home.area;
    int now = planner->plan.kernels.count;
    if (!area->is_used && area->data) vec_push(planner->arena, &planner->plan.constant_areas, area);
    if (!area->is_used && !area->data) vec_push(planner->arena, &planner->plan.areas, area);
    if (!area->is_used) area->first = now;
    area->is_used = true;
    area->last = now;
}

static void add_kernel(Planner *planner, TileSteps steps) {
    vec_each(step, &steps) {
        if ((*step)->has_home) use_area(planner, *step);
        vec_each(operand, &(*step)->operands)
            if (*operand && (*operand)->has_home && !chain_inlines(*step, *operand)) use_area(planner, *operand);
    }
    vec_push(planner->arena, &planner->plan.kernels, (TileKernel){steps});
}

static void add_lone_kernel(Planner *planner, TileStep *step) {
    add_kernel(planner, (TileSteps){COPY_ARRAY(planner->arena, TileStep *, &step, 1), 1, 1});
}

static void add_copy(Planner *planner, const TileStep *cause, Region to, Region from) {
    planner->builder->node = cause->node;
    Shape shape = region_shape(&from);
    TileStep *source = step_new(planner->builder, STEP_INPUT, from.scalar, &shape, NULL, 0);
    TileStep *copy = step_new(planner->builder, STEP_VECTOR, from.scalar, &shape, &source, 1);
    copy->opcode = TILE_COPY;
    copy->uses = 1;
    set_home(source, from);
    set_home(copy, to);
    add_lone_kernel(planner, copy);
}

// The operand of `step` in a dense area of its own. A constant is copied at compile time, unless the host reads it.
static Region dense_copy(Planner *planner, const TileStep *step) {
    const TileStep *operand = step->operands.items[0];
    Region copy = dense_home(planner, operand);
    if (!operand->home.area->data || step->kind == STEP_OUTPUT) {
        add_copy(planner, step, copy, operand->home);
        return copy;
    }
    uint8_t *data = NEW_ARRAY(planner->arena, uint8_t, copy.area->bytes);
    region_copy(&copy, data, &operand->home, operand->home.area->data);
    copy.area->data = data;
    return copy;
}

static Region constant_home(Planner *planner, const TileStep *step) {
    Region home = dense_home(planner, step);
    Area *known = map_get(&planner->constant_areas, step->data);
    home.area->data = step->data;
    if (known && known->bytes == home.area->bytes) home.area = known;
    else map_put(planner->arena, &planner->constant_areas, step->data, home.area);
    return home;
}

// Turns the home of a view's operand into the view's. False if strides cannot express it.
static bool apply_view(const TileStep *view, Region *home) {
    switch (view->kind) {
    case STEP_RESHAPE: home->scalar = view->scalar; return region_reshape(home, &view->shape);
    case STEP_PERMUTE: region_permute(home, view->axes); return true;
    case STEP_BROADCAST: region_broadcast(home, &view->shape); return true;
    default: {
        int axis = view->slice.axis;
        region_slice(home, axis, view->slice.start, (view->shape.dims[axis] - 1) * view->slice.step + 1);
        return region_subsample(home, axis, view->slice.step);
    }
    }
}

static Region view_home(Planner *planner, const TileStep *view) {
    Region home = view->operands.items[0]->home;
    if (apply_view(view, &home)) return home;
    home = dense_copy(planner, view);
    bool is_expressed = apply_view(view, &home);
    ASSERT(is_expressed); // strides can express any view of a dense tensor
    return home;
}

// A constant is packed at compile time. Anything else is scattered by a copy, after the gaps have been zeroed.
static Region packed_home(Planner *planner, const TileStep *step) {
    const Region *source = &step->operands.items[0]->home;
    Region home = in_new_area(planner, step->pack.layout, step->pack.bytes, step), scatter = step->pack.scatter;
    scatter.area = home.area;
    if (source->area->data) {
        uint8_t *data = NEW_ARRAY(planner->arena, uint8_t, step->pack.bytes);
        region_copy(&scatter, data, source, source->area->data);
        home.area->data = data;
        return home;
    }
    Shape all = {1, {step->pack.bytes / scalar_bytes(step->scalar)}};
    if (all.dims[0] > shape_count(&step->operands.items[0]->shape)) {
        Region zeros = constant_home(planner, step_number(planner->builder, step->scalar, 0));
        Region whole = region_dense(home.memory, step->scalar, &all);
        region_insert(&zeros, 0, all.dims[0]);
        whole.area = home.area;
        add_copy(planner, step, whole, zeros);
    }
    add_copy(planner, step, scatter, *source);
    return home;
}

static bool same_place(const Region *a, const Region *b) {
    return a->area == b->area && a->offset == b->offset &&
           memcmp(a->axes, b->axes, (size_t)a->rank * sizeof *a->axes) == 0;
}

static void place_step(Planner *planner, TileStep *step) {
    const TileStep *operand = step->operands.count > 0 ? step->operands.items[0] : NULL;
    switch (step->kind) {
    case STEP_INPUT:
        // The kernel before it is the host's, which writes it.
        set_home(step, dense_home(planner, step));
        use_area(planner, step);
        step->home.area->first--;
        break;
    case STEP_CONSTANT: set_home(step, constant_home(planner, step)); break;
    case STEP_PACK: set_home(step, packed_home(planner, step)); break;
    case STEP_CONCAT:
        for (int64_t i = 0, start = 0; i < step->operands.count; i++) {
            Region part = concat_part(step, (int)i, &start), found = step->operands.items[i]->home;
            if (!same_place(&part, &found)) add_copy(planner, step, part, found);
        }
        break;
    case STEP_OUTPUT:
        set_home(step, region_is_dense(&operand->home) && !operand->home.area->data ? operand->home
                                                                                    : dense_copy(planner, step));
        break;
    case STEP_VECTOR:
    case STEP_POOL:
        if (step == vec_last(step->chain)) add_kernel(planner, *step->chain);
        break;
    case STEP_PRODUCT:
    case STEP_HOST: add_lone_kernel(planner, step); break;
    default:
        if (!step->has_home) set_home(step, view_home(planner, step));
    }
}

static int64_t area_alignment(const Machine *machine) {
    return MAX(machine->alignment, machine->burst_bytes);
}

void plan_addresses(Arena *arena, const Machine *machine, TilePlan *plan) {
    int64_t alignment = area_alignment(machine), before = plan->work_bytes;
    Allocation *blocks = NEW_ARRAY(arena, Allocation, plan->areas.count);
    for (int i = 0; i < plan->areas.count; i++) {
        // An area is held for one kernel more than it is used, so that the next can start before the last has drained.
        Area *area = plan->areas.items[i];
        area->first = MAX(area->first, 0);
        blocks[i] = (Allocation){.size = MAX(area->bytes, 1), .first = area->first, .last = area->last + 1};
    }
    plan->work_bytes = round_up(memory_plan(arena, blocks, plan->areas.count, alignment), alignment);
    for (int i = 0; i < plan->areas.count; i++) plan->areas.items[i]->address = blocks[i].offset;
    vec_each(area, &plan->constant_areas) (*area)->address += plan->work_bytes - before;
}

// Lays the constants end to end. Their addresses are those for an empty work area.
static void gather_constants(Planner *planner) {
    TilePlan *plan = &planner->plan;
    int64_t size = 0;
    vec_each(area, &plan->constant_areas) {
        (*area)->address = size;
        size = round_up(size + (*area)->bytes, area_alignment(planner->machine));
    }
    uint8_t *constants = NEW_ARRAY(planner->arena, uint8_t, size);
    vec_each(area, &plan->constant_areas) memcpy(constants + (*area)->address, (*area)->data, (size_t)(*area)->bytes);
    plan->constants = (Bytes){constants, (size_t)size};
}

TilePlan plan_steps(StepBuilder *builder, const TileSteps *kept) {
    Planner planner = {.builder = builder, .arena = builder->arena, .machine = builder->machine};
    keep_needed_steps(&planner, kept);
    form_chains(&planner);
    offer_homes(&planner);
    vec_each(step, &planner.steps) place_step(&planner, *step);
    vec_each(step, kept)
        if ((*step)->kind == STEP_OUTPUT) use_area(&planner, *step);
    gather_constants(&planner);
    plan_addresses(planner.arena, planner.machine, &planner.plan);
    return planner.plan;
}
