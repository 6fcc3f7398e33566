// Brings matmuls and convolutions into one form, a batch of matrix products, and lays out the buffers of a tiling.
#include "codegen/tile/schedule/gemm.h"

#include "codegen/tile/schedule/ranges.h"

enum { DEPTH, HEIGHT, WIDTH, IMAGE_AXES = 2 };

// The sizes in this list are judgements, not measurements of a chip. They affect only speed.
enum {
    PANEL_SHARE = 8,  // a panel of whole image rows may take this fraction of the stage
    EXTRA_PANELS = 4, // beyond double buffering
    EXTRA_ROW_SLOTS = 6,
    EXTRA_SUMS_SLOTS = 2,
};

static Region home_of(const Machine *machine, const TileStep *step) {
    if (!step) return (Region){.memory = MEMORY_ABSENT};
    return step->has_home ? step->home : region_dense(machine->roles[ROLE_MAIN], step->scalar, &step->shape);
}

// Batches that share their right operand are more rows of one product.
static void set_up_matmul(Gemm *gemm) {
    Region a = gemm->operands[PRODUCT_A], out = gemm->out, *b = &gemm->operands[PRODUCT_B];
    Shape shape = region_shape(&a);
    int batch_rank = shape.rank - 2;
    gemm->k = shape.dims[batch_rank + 1];
    gemm->n = out.axes[batch_rank + 1].length;
    int64_t rows = shape_product(&shape, 0, batch_rank + 1);
    bool is_shared = !gemm_has(gemm, PRODUCT_A_SCALES);
    for (int i = 0; i < batch_rank; i++)
        is_shared &= b->axes[i].length == 1 || (b->axes[i].stride == 0 && !b->axes[i].block);
    if (is_shared && region_reshape(&a, &(Shape){2, {rows, gemm->k}}) &&
        region_reshape(&out, &(Shape){2, {rows, gemm->n}})) {
        gemm->operands[PRODUCT_A] = a;
        gemm->out = out;
        for (; batch_rank > 0; batch_rank--) region_pick(b, 0, 0);
    }
    gemm->m = gemm->out.axes[batch_rank].length;
    gemm->batches = shape;
    gemm->batches.rank = batch_rank;
    gemm->k_unit = gemm->ka_unit =
        gemm_has(gemm, PRODUCT_A_SCALES) ? common_multiple(2 * MX_BLOCK, gemm->lanes) : gemm->lanes;
}

// Makes the rows of an (N, C, D, H, W) region into one long row.
static bool join_rows(Region *image) {
    Shape shape = region_shape(image);
    shape.dims[IMAGE_AXES + WIDTH] *= shape.dims[IMAGE_AXES + HEIGHT];
    shape.dims[IMAGE_AXES + HEIGHT] = 1;
    return region_reshape(image, &shape);
}

// A window of one tap needs no pixel that it steps over, and no halo.
static void simplify_pointwise(Gemm *gemm) {
    Region *image = &gemm->operands[PRODUCT_A];
    bool is_pointwise = true;
    for (int i = HEIGHT; i <= WIDTH; i++) {
        Sweep1d *window = &gemm->windows[i];
        int axis = IMAGE_AXES + i;
        bool is_single = window->taps == 1 && window->before == 0;
        if (is_single && image->axes[axis].stride > 1 && region_subsample(image, axis, window->stride))
            window->stride = 1;
        is_pointwise &= is_single && window->stride == 1 && image->axes[axis].length == gemm->out.axes[axis].length;
    }
    Region joined_image = *image, joined_out = gemm->out;
    if (!is_pointwise || !join_rows(&joined_image) || !join_rows(&joined_out)) return;
    *image = joined_image;
    gemm->out = joined_out;
}

// A convolution is a product whose rows are output pixels, whose columns are output channels, and whose depth is the
// input channels times the taps. Those of one or two spatial axes are given three.
static void set_up_convolution(Gemm *gemm) {
    Region *image = &gemm->operands[PRODUCT_A];
    const Region *weights = &gemm->operands[PRODUCT_B];
    region_permute(&gemm->out, gemm->options->out_order);
    for (int added = gemm->options->spatial; added < 3; added++) {
        region_insert(image, IMAGE_AXES, 1);
        region_insert(&gemm->out, IMAGE_AXES, 1);
    }
    memcpy(gemm->windows, gemm->options->windows, sizeof gemm->windows);
    if (!gemm_is_resident(gemm)) simplify_pointwise(gemm);
    Shape out = region_shape(&gemm->out);
    gemm->n = weights->axes[2].length;
    gemm->gathers_weights = weights->rank == 5;
    gemm->k = weights->axes[3].length * (gemm->gathers_weights ? weights->axes[4].length : 1);
    gemm->k_unit = gemm->lanes;
    gemm->ka_unit = gemm->lanes * gemm->windows[HEIGHT].taps * gemm->windows[WIDTH].taps;
    gemm->out_width = out.dims[IMAGE_AXES + WIDTH];
    gemm->m = out.dims[IMAGE_AXES + HEIGHT] * gemm->out_width;
    gemm->batches = (Shape){4, {weights->axes[0].length, out.dims[0], out.dims[IMAGE_AXES + DEPTH], 1}};

    // A tile that runs on from one row into the next needs the whole width of the image in its panel.
    Region joined = gemm->out;
    int64_t rows = MIN(window_span(&gemm->windows[HEIGHT], 2), image->axes[IMAGE_AXES + HEIGHT].length);
    int64_t panel = rows * image->axes[IMAGE_AXES + WIDTH].length * gemm->machine->matrix.depth_bytes;
    bool has_room = gemm_is_resident(gemm) || panel <= machine_memory(gemm->machine, ROLE_STAGE)->bytes / PANEL_SHARE;
    if (has_room && gemm_can_join_rows(gemm) && join_rows(&joined)) {
        gemm->out = joined;
    } else {
        gemm->batches.dims[BATCH_ROWS] = out.dims[IMAGE_AXES + HEIGHT];
        gemm->m = gemm->out_width;
    }
}

Gemm gemm_of(const Machine *machine, const TileStep *step) {
    ASSERT(step->kind == STEP_PRODUCT);
    Scalar scalar = step->operands.items[PRODUCT_A]->scalar;
    Gemm gemm = {.machine = machine,
                 .space = whole_chip(machine),
                 .options = &step->product,
                 .scalar = scalar,
                 .lanes = machine_lanes(machine, scalar),
                 .out = home_of(machine, step)};
    for (int i = 0; i < PRODUCT_OPERANDS; i++) gemm.operands[i] = home_of(machine, step->operands.items[i]);
    gemm.windows[DEPTH] = NO_WINDOW;
    if (gemm_is_convolution(&gemm)) set_up_convolution(&gemm);
    else set_up_matmul(&gemm);
    gemm.whole_m = gemm.m;
    gemm.whole_n = gemm.n;
    gemm.whole_batches = gemm.batches;
    return gemm;
}

int64_t gemm_axis_length(const Gemm *gemm, int axis) {
    return axis < gemm->batches.rank ? gemm->batches.dims[axis] : axis == gemm->batches.rank ? gemm->m : gemm->n;
}

void gemm_narrow(Gemm *gemm, int axis, IndexRange range) {
    ASSERT(range.count > 0 && range.start + range.count <= gemm_axis_length(gemm, axis));
    if (axis < gemm->batches.rank) {
        gemm->first_batch[axis] += range.start;
        gemm->batches.dims[axis] = range.count;
    } else if (axis == gemm->batches.rank) {
        gemm->first_row += range.start;
        gemm->m = range.count;
        gemm->starts_mid_row = gemm_is_convolution(gemm) && range.count % gemm->out_width != 0;
    } else {
        gemm->first_column += range.start;
        gemm->n = range.count;
    }
}

// A stripe of a 2-D convolution is some images, or some rows of all the images. That of a matmul lies along the first
// axis that is longer than 1, so that its rows follow one another whether or not the batch is one product.
bool gemm_has_stripes(const TileStep *step, int result_axis) {
    const ProductOptions *options = &step->product;
    if (options->spatial == 0)
        return result_axis < step->shape.rank - 1 && shape_product(&step->shape, 0, result_axis) == 1;
    return options->spatial == 2 && (result_axis == options->out_order[0] || result_axis == options->out_order[2]);
}

void gemm_narrow_to_stripe(Gemm *gemm, const TileStep *step, int result_axis, IndexRange range) {
    ASSERT(gemm_has_stripes(step, result_axis));
    int axis = MIN(result_axis, gemm->batches.rank);
    if (gemm_is_convolution(gemm))
        axis = result_axis == gemm->options->out_order[0] ? BATCH_IMAGES
               : gemm->batches.dims[BATCH_ROWS] > 1       ? BATCH_ROWS
                                                          : gemm->batches.rank;
    int64_t per_index = gemm_axis_length(gemm, axis) / step->shape.dims[result_axis];
    gemm_narrow(gemm, axis, (IndexRange){.start = range.start * per_index, .count = range.count * per_index});
}

// Planes of zeros add nothing, but one tap is always needed to carry the bias.
IndexRange gemm_depth_taps(const Gemm *gemm, int64_t plane) {
    const Sweep1d *window = &gemm->windows[DEPTH];
    IndexRange taps = {0, window->taps};
    if (gemm->options->pad_value != 0) return taps;
    int64_t planes = gemm->operands[PRODUCT_A].axes[IMAGE_AXES + DEPTH].length;
    for (; taps.count > 1 && window_place(window, plane, taps.start) < 0; taps.count--) taps.start++;
    while (taps.count > 1 && window_place(window, plane, taps.start + taps.count - 1) >= planes) taps.count--;
    return taps;
}

int64_t gemm_batches_per_block(const Gemm *gemm, const Tiling *tiling) {
    if (!gemm_is_convolution(gemm) || tiling->order != ORDER_N_OUTER) return 1;
    return shape_product(&gemm->batches, 1, gemm->batches.rank);
}

Tiling gemm_least_tiling(const Gemm *gemm, const Tiling *pinned) {
    Tiling tiling = *pinned;
    int64_t *sizes = tiling.sizes;
    if (!sizes[SIZE_M]) sizes[SIZE_M] = gemm->machine->matrix.rows;
    if (!sizes[SIZE_N]) sizes[SIZE_N] = gemm->machine->matrix.columns;
    if (!sizes[SIZE_K]) sizes[SIZE_K] = gemm->k_unit;
    if (!sizes[SIZE_KA]) sizes[SIZE_KA] = round_up(sizes[SIZE_K], gemm->ka_unit);
    if (!sizes[SIZE_KB]) sizes[SIZE_KB] = sizes[SIZE_K];
    if (tiling.order == ORDER_ANY) tiling.order = ORDER_M_OUTER;
    return tiling;
}

void gemm_tile_outputs(const Gemm *gemm, int64_t m, int64_t outputs[2]) {
    int64_t width = gemm->out_width, rows = (m + width - 2) / width + 1;
    bool stays_in_row = gemm->whole_m == width || (width % m == 0 && !gemm->starts_mid_row);
    if (!gemm->starts_mid_row) rows = m % width == 0 ? m / width : MIN(rows, gemm->m / width);
    outputs[0] = stays_in_row ? 1 : rows;
    outputs[1] = stays_in_row ? m : width;
}

int64_t gemm_window_pixels(const Gemm *gemm, int64_t m) {
    const RegionAxis *image = &gemm->operands[PRODUCT_A].axes[IMAGE_AXES];
    int64_t outputs[2];
    gemm_tile_outputs(gemm, m, outputs);
    return MIN(window_span(&gemm->windows[HEIGHT], outputs[0]), image[HEIGHT].length) *
           MIN(window_span(&gemm->windows[WIDTH], outputs[1]), image[WIDTH].length);
}

int64_t gemm_panel_bytes(const Gemm *gemm, const Tiling *tiling, int side) {
    int64_t rows = side == PRODUCT_A ? MIN(tiling->sizes[SIZE_M], gemm->m) : MIN(tiling->sizes[SIZE_N], gemm->n);
    int64_t depth = MIN(tiling->sizes[SIZE_KA + side], gemm->k);
    if (side == PRODUCT_A && gemm_is_resident(gemm)) return 0;
    if (side == PRODUCT_A && gemm_is_convolution(gemm))
        return gemm_window_pixels(gemm, rows) * (depth / gemm->ka_unit) * gemm->machine->matrix.depth_bytes;
    // A panel lies as its operand does, and either way round needs whole blocks.
    int64_t size = scalar_bytes(gemm->scalar);
    return MAX(rows * round_up(depth, gemm->lanes), depth * round_up(rows, gemm->lanes)) * size;
}

// Gives each ring the size of its slots, and the fewest slots with which the tiling works.
static void size_rings(const Gemm *gemm, const Tiling *tiling, SlotRing *rings) {
    const Machine *machine = gemm->machine;
    const int64_t *sizes = tiling->sizes;
    int64_t rows[2] = {MIN(sizes[SIZE_M], gemm->m), MIN(sizes[SIZE_N], gemm->n)}, k = MIN(sizes[SIZE_K], gemm->k);
    for (int side = 0; side < 2; side++) {
        int64_t depth = MIN(sizes[SIZE_KA + side], gemm->k), has_mx = gemm_has(gemm, PRODUCT_A_SCALES);
        int64_t strips = ceil_div(MIN(sizes[SIZE_M1 + side], side ? gemm->n : gemm->m), rows[side]);
        int64_t per_strip = tiling->splits_k ? 1 : ceil_div(gemm->k, depth) * gemm->windows[DEPTH].taps;
        int64_t panel = gemm_panel_bytes(gemm, tiling, side) + has_mx * rows[side] * ceil_div(depth, MX_BLOCK);
        rings[RING_PANELS + side] =
            (SlotRing){.role = ROLE_STAGE, .address = 0, .slot_bytes = panel, .slots = MAX(strips * per_strip, 1)};
        rings[RING_TILES + side] = (SlotRing){.role = ROLE_LEFT + side,
                                              .address = 0,
                                              .slot_bytes = fractal_bytes(machine, side, gemm->scalar, rows[side], k),
                                              .slots = 1};
        rings[RING_MX_SCALES + side] = (SlotRing){.role = ROLE_LEFT_SCALES + side,
                                                  .address = 0,
                                                  .slot_bytes = rows[side] * ceil_div(k, MX_BLOCK),
                                                  .slots = has_mx};

        int64_t has_row = gemm_has(gemm, PRODUCT_BIAS + side);
        int64_t row_bytes = rows[1] * scalar_bytes(gemm->operands[PRODUCT_BIAS + side].scalar);
        rings[RING_STAGED_ROWS + side] =
            (SlotRing){.role = ROLE_STAGE, .address = 0, .slot_bytes = row_bytes, .slots = has_row};
        rings[RING_ROWS + side] =
            (SlotRing){.role = ROLE_BIAS + side, .address = 0, .slot_bytes = row_bytes, .slots = has_row};
    }
    if (gemm_is_resident(gemm)) rings[RING_PANELS].slots = 0;
    rings[RING_SUMS] =
        (SlotRing){.role = ROLE_SUMS, .address = 0, .slot_bytes = sums_bytes(machine, rows[0], rows[1]), .slots = 1};
    for (SlotRing *ring = rings; ring < rings + RING_COUNT; ring++)
        ring->slot_bytes = round_up(ring->slot_bytes, machine_alignment(machine, ring->role));
}

// Lays the rings of each memory end to end. Returns false if a memory overflows.
static bool place_rings(const Gemm *gemm, GemmPlan *plan) {
    const Machine *machine = gemm->machine;
    int64_t ends[MAX_MEMORIES];
    memcpy(ends, gemm->space.begin, sizeof ends);
    for (SlotRing *ring = plan->rings; ring < plan->rings + RING_COUNT; ring++) {
        if (ring->slots == 0) continue;
        int64_t *end = &ends[machine->roles[ring->role]];
        ring->address = round_up(*end, machine_alignment(machine, ring->role));
        *end = ring->address + ring->slots * ring->slot_bytes;
    }
    for (int memory = 0; memory < machine->memories.count; memory++) {
        plan->overflowing_memory = memory;
        plan->needed_bytes = ends[memory];
        if (ends[memory] > gemm->space.end[memory]) return false;
    }
    return true;
}

// Lengthens a ring that is in use, if everything then still fits. Returns whether it did.
static bool add_slots(const Gemm *gemm, GemmPlan *plan, int kind, int64_t count) {
    SlotRing *ring = &plan->rings[kind];
    if (ring->slots == 0) return false;
    ring->slots += count;
    if (place_rings(gemm, plan)) return true;
    ring->slots -= count;
    return false;
}

bool gemm_plan(const Gemm *gemm, const Tiling *tiling, GemmPlan *plan) {
    plan->tiling = *tiling;
    size_rings(gemm, tiling, plan->rings);
    plan->beyond_range = gemm_range_fault(gemm, tiling);
    if (plan->beyond_range.field || !place_rings(gemm, plan)) return false;
    int64_t wanted[2] = {2 * plan->rings[RING_PANELS].slots + EXTRA_PANELS,
                         2 * plan->rings[RING_PANELS + 1].slots + EXTRA_PANELS};
    for (int kind = 0; kind < RING_COUNT; kind++) add_slots(gemm, plan, kind, 1);
    // What is left lets loads run further ahead, and evens out the stores.
    for (int side = 0; side < 2; side++) add_slots(gemm, plan, RING_STAGED_ROWS + side, EXTRA_ROW_SLOTS);
    add_slots(gemm, plan, RING_SUMS, EXTRA_SUMS_SLOTS);
    for (int64_t more = 1, grew = true; grew; more += (more + 1) / 2) {
        grew = false;
        for (int side = 0; side < 2; side++)
            if (plan->rings[RING_PANELS + side].slots < wanted[side])
                grew |= add_slots(gemm, plan, RING_PANELS + side, more);
    }
    return place_rings(gemm, plan);
}
