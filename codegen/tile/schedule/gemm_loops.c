// Emits the loops of a tiled product.
//
// The loops never decide what to load. They ask for each tile where they need it, and each ring acts as a first-in,
// first-out cache: a request names its content by a tag, and commands are emitted only if no slot holds that tag. So
// every loop order and every ring size reuses all that it can, with one piece of code. The flags that keep a slot from
// being overwritten too early are added afterwards, by emit/flags.c.
#include <math.h>

#include "codegen/tile/schedule/gemm.h"
#include "codegen/tile/schedule/ranges.h"

// Names the content of a slot: which operand of the batch, and which part of it.
typedef struct Tag {
    int64_t source, row, depth;
} Tag;

typedef struct Cache {
    const SlotRing *ring;
    Tag *tags;          // what each slot holds
    int64_t filled;     // how many times a slot has been filled
    int64_t newest_hit; // the slot that was asked for last
} Cache;

struct RingCaches {
    Cache rings[RING_COUNT];
};

// One operand of one product.
typedef struct Side {
    Region matrix; // (rows, K); for an image, (C, H, W); for weights to gather, (rows, C, taps)
    Region scales;
    int64_t source; // a number that two sides share only if they have the same `matrix`
} Side;

typedef struct Loops {
    Emitter *emitter;
    const Gemm *gemm;
    const Tiling *tiling;
    Cache *caches;

    int64_t batch[MAX_RANK], batch_number; // in the whole product
    Region out, rows[2];                   // (M, N), and the bias and the scale
    IndexRange taps;                       // the depth taps that do not fall in the padding
    IndexRange depth;                      // the part of K that is summed before a store
} Loops;

// Finds the slot that holds `tag`, or takes the oldest slot for it. Returns true in the second case, in which the
// caller must fill the slot.
static bool claim_slot(Loops *loops, int kind, Tag tag, Scalar scalar, TileOperand *slot) {
    Cache *cache = &loops->caches[kind];
    const SlotRing *ring = cache->ring;
    ASSERT(ring->slots > 0);
    int64_t used = MIN(cache->filled, ring->slots), tries = 0;
    // Slots are mostly asked for in the order in which they were filled.
    while (tries < used && memcmp(&cache->tags[(cache->newest_hit + tries) % used], &tag, sizeof tag) != 0) tries++;
    bool is_new = tries == used;
    cache->newest_hit = is_new ? cache->filled++ % ring->slots : (cache->newest_hit + tries) % used;
    cache->tags[cache->newest_hit] = tag;
    *slot = (TileOperand){.memory = loops->gemm->machine->roles[ring->role],
                          .scalar = scalar,
                          .address = (int32_t)(ring->address + cache->newest_hit * ring->slot_bytes)};
    return is_new;
}

static Region dense_at(TileOperand slot, const Shape *shape) {
    Region region = region_dense(slot.memory, slot.scalar, shape);
    region.offset = slot.address;
    return region;
}

static Region cut(Region matrix, IndexRange rows, IndexRange columns) {
    region_slice(&matrix, 0, rows.start, rows.count);
    region_slice(&matrix, 1, columns.start, columns.count);
    return matrix;
}

// The panel of an operand that holds depth `k`.
static IndexRange panel_around(const Loops *loops, int side, int64_t k) {
    int64_t extent = loops->tiling->sizes[SIZE_KA + side], start = k / extent * extent;
    return (IndexRange){start, MIN(extent, loops->gemm->k - start)};
}

static IndexRange mx_blocks(IndexRange depth) {
    return (IndexRange){depth.start / MX_BLOCK, ceil_div(depth.count, MX_BLOCK)};
}

// MX scales follow their panel in its slot.
static Region staged_scales(const Loops *loops, int side, TileOperand slot, IndexRange rows, IndexRange panel) {
    slot.scalar = SCALAR_FLOAT8_E8M0FNU;
    slot.address += (int32_t)gemm_panel_bytes(loops->gemm, loops->tiling, side);
    return dense_at(slot, &(Shape){2, {rows.count, mx_blocks(panel).count}});
}

// A panel keeps the orientation in which its operand is stored.
static bool lies_transposed(const Loops *loops, const Side *from) {
    return from->matrix.rank == 2 && extract_transposes(loops->gemm, &from->matrix);
}

// Makes FractalZ of weights on their way to the stage. A panel may start and end within a block of channels.
static void gather_weights(Loops *loops, TileOperand slot, Region weights, IndexRange rows, IndexRange panel) {
    int64_t lanes = loops->gemm->lanes, taps = weights.axes[2].length, fractal = rows.count * lanes;
    for (int64_t first = panel.start / lanes, at = first, end = first + panel.count / lanes; at < end;) {
        int64_t tap = at % taps, count = MIN(taps - tap, end - at), blocks = count == taps ? (end - at) / taps : 1;
        Region source = cut(weights, rows, (IndexRange){at / taps * lanes, blocks * lanes});
        region_slice(&source, 2, tap, count);
        Region staged = {
            .memory = slot.memory,
            .area = NULL,
            .offset = slot.address + (at - first) * fractal * scalar_bytes(slot.scalar),
            .scalar = slot.scalar,
            .rank = 3,
            .axes = {{.length = rows.count, .stride = lanes},
                     {.length = blocks * lanes, .stride = 1, .block = lanes, .block_stride = taps * fractal},
                     {.length = count, .stride = fractal}}};
        emit_transfer(loops->emitter, &staged, &source);
        at += blocks * count;
    }
}

// Makes sure that a panel is in the stage, and returns its slot.
static TileOperand stage_panel(Loops *loops, int side, const Side *from, IndexRange rows, IndexRange panel) {
    TileOperand slot;
    if (!claim_slot(loops, RING_PANELS + side, (Tag){.source = from->source, .row = rows.start, .depth = panel.start},
                    from->matrix.scalar, &slot))
        return slot;
    if (loops->gemm->gathers_weights) {
        gather_weights(loops, slot, from->matrix, rows, panel);
        return slot;
    }
    Region source = cut(from->matrix, rows, panel);
    if (lies_transposed(loops, from)) region_transpose(&source);
    int64_t height = source.axes[0].length;
    Region staged = region_nz(slot.memory, slot.scalar, height, source.axes[1].length, height, loops->gemm->lanes);
    staged.offset = slot.address;
    emit_transfer(loops->emitter, &staged, &source);
    if (from->scales.memory == MEMORY_ABSENT) return slot;
    staged = staged_scales(loops, side, slot, rows, panel);
    source = cut(from->scales, rows, mx_blocks(panel));
    emit_transfer(loops->emitter, &staged, &source);
    return slot;
}

// The place `offset` bytes into the buffer that holds a resident operand.
static TileOperand resident_at(const Region *resident, int64_t offset) {
    return (TileOperand){
        .memory = resident->memory, .scalar = resident->scalar, .address = (int32_t)(resident->area->address + offset)};
}

// Makes sure that a tile is in the engine's left or right memory, and returns its slot.
static TileOperand fetch_matrix_tile(Loops *loops, int side, const Side *from, IndexRange rows, IndexRange depth) {
    TileOperand operands[2];
    Tag tag = {.source = from->source, .row = rows.start, .depth = depth.start};
    if (!claim_slot(loops, RING_TILES + side, tag, from->matrix.scalar, &operands[0])) return operands[0];
    ExtractFields window = {.is_right = side, .rows = (int32_t)rows.count, .depth = (int32_t)depth.count};
    if (side == PRODUCT_A && gemm_is_resident(loops->gemm)) {
        Region resident = from->matrix;
        region_slice(&resident, 0, rows.start, rows.count);
        operands[1] = resident_at(&resident, 0);
        window.first_row = (int32_t)(resident.offset / loops->gemm->machine->matrix.depth_bytes);
        window.first_depth = (int32_t)depth.start;
        window.panel_rows = (int32_t)loops->gemm->resident_rows.count;
    } else {
        IndexRange panel = panel_around(loops, side, depth.start);
        operands[1] = stage_panel(loops, side, from, rows, panel);
        window.first_depth = (int32_t)(depth.start - panel.start);
        window.is_transposed = lies_transposed(loops, from);
        window.panel_rows = (int32_t)(window.is_transposed ? panel.count : rows.count);
    }
    emit_command(loops->emitter, (Command){.opcode = TILE_EXTRACT, .extract = window}, operands);
    return operands[0];
}

static TileOperand fetch_mx_scales(Loops *loops, int side, const Side *from, IndexRange rows, IndexRange depth) {
    TileOperand slot = {.memory = MEMORY_ABSENT};
    Tag tag = {.source = from->source, .row = rows.start, .depth = depth.start};
    if (from->scales.memory == MEMORY_ABSENT ||
        !claim_slot(loops, RING_MX_SCALES + side, tag, from->scales.scalar, &slot))
        return slot;
    IndexRange panel = panel_around(loops, side, depth.start);
    TileOperand staged = stage_panel(loops, side, from, rows, panel);
    IndexRange blocks = mx_blocks((IndexRange){depth.start - panel.start, depth.count});
    Region source = cut(staged_scales(loops, side, staged, rows, panel), (IndexRange){0, rows.count}, blocks);
    Region target = dense_at(slot, &(Shape){2, {rows.count, blocks.count}});
    emit_transfer(loops->emitter, &target, &source);
    return slot;
}

// The part of the image that a tile of output pixels reads, as img2col is told of it. `inside` gets its rows and
// columns.
static Img2colFields image_window(const Loops *loops, const Region *image, IndexRange pixels, IndexRange inside[2]) {
    const Gemm *gemm = loops->gemm;
    int64_t width = gemm->out_width, first = loops->batch[BATCH_ROWS] * width + pixels.start,
            last = first + pixels.count - 1;
    IndexRange outputs[2] = {{first / width, last / width - first / width + 1}, {0, width}};
    bool is_resident = gemm_is_resident(gemm);
    if (outputs[0].count == 1 && !is_resident) outputs[1] = (IndexRange){first % width, pixels.count};
    Img2colFields fields = {.rows = (int32_t)pixels.count,
                            .first_row = (int32_t)(first % width - outputs[1].start),
                            .out_width = (int32_t)outputs[1].count,
                            .pad_value = immediate_bits(gemm->scalar, gemm->options->pad_value)};
    for (int i = 0; i < 2; i++) {
        const Sweep1d *window = &gemm->windows[1 + i];
        int64_t start = outputs[i].start * window->stride - window->before, length = image->axes[1 + i].length;
        inside[i].start = clamp(start, 0, length);
        inside[i].count = clamp(start + window_span(window, outputs[i].count), 0, length) - inside[i].start;
        if (is_resident) inside[i] = i == 0 ? gemm->resident_rows : (IndexRange){.start = 0, .count = length};
        fields.taps[i] = (int32_t)window->taps;
        fields.stride[i] = (int32_t)window->stride;
        fields.dilation[i] = (int32_t)window->dilation;
        fields.padding[i] = (int32_t)(inside[i].start - start);
    }
    fields.height = (int32_t)inside[0].count;
    fields.width = (int32_t)inside[1].count;
    return fields;
}

// Does the same for a convolution's left operand, which img2col unfolds from a staged part of the image.
static TileOperand fetch_image_tile(Loops *loops, const Side *from, IndexRange pixels, IndexRange depth) {
    const Gemm *gemm = loops->gemm;
    TileOperand operands[2];
    if (!claim_slot(loops, RING_TILES, (Tag){.source = from->source, .row = pixels.start, .depth = depth.start},
                    gemm->scalar, &operands[0]))
        return operands[0];
    bool is_resident = gemm_is_resident(gemm);
    IndexRange panel =
        is_resident ? (IndexRange){.start = 0, .count = gemm->k} : panel_around(loops, PRODUCT_A, depth.start);
    IndexRange inside[2];
    Img2colFields fields = image_window(loops, &from->matrix, pixels, inside);
    int64_t taps = gemm->ka_unit / gemm->lanes, first_channel = panel.start / taps;
    fields.channels = (int32_t)MIN(panel.count / taps, from->matrix.axes[0].length - first_channel);
    fields.first_depth = (int32_t)(depth.start - panel.start);
    fields.depth = (int32_t)depth.count;
    if (is_resident) {
        Region resident = from->matrix;
        region_slice(&resident, 1, inside[0].start, inside[0].count);
        operands[1] = resident_at(&resident, resident.offset);
    } else if (claim_slot(loops, RING_PANELS, (Tag){.source = from->source, .row = pixels.start, .depth = panel.start},
                          gemm->scalar, &operands[1])) {
        Region source = cut(from->matrix, (IndexRange){first_channel, fields.channels}, inside[0]);
        region_slice(&source, 2, inside[1].start, inside[1].count);
        int64_t row = inside[1].count * gemm->lanes;
        Region staged = {
            .memory = operands[1].memory,
            .area = NULL,
            .offset = operands[1].address,
            .scalar = gemm->scalar,
            .rank = 3,
            .axes = {
                {.length = fields.channels, .stride = 1, .block = gemm->lanes, .block_stride = inside[0].count * row},
                {.length = inside[0].count, .stride = row},
                {.length = inside[1].count, .stride = gemm->lanes}}};
        emit_transfer(loops->emitter, &staged, &source);
    }
    emit_command(loops->emitter, (Command){.opcode = TILE_IMG2COL, .img2col = fields}, operands);
    return operands[0];
}

// Brings some columns of the bias (`which` is 0) or of the scale (1) through the stage to the engine.
static TileOperand fetch_row(Loops *loops, int which, IndexRange columns) {
    Region source = loops->rows[which];
    TileOperand slot = {.memory = MEMORY_ABSENT}, staged;
    if (source.memory == MEMORY_ABSENT) return slot;
    Tag tag = {.source = gemm_is_convolution(loops->gemm) ? loops->batch[BATCH_GROUPS] : 0, .row = columns.start};
    if (!claim_slot(loops, RING_ROWS + which, tag, source.scalar, &slot)) return slot;
    bool is_new = claim_slot(loops, RING_STAGED_ROWS + which, tag, source.scalar, &staged);
    Shape shape = {1, {columns.count}};
    Region near = dense_at(slot, &shape), far = dense_at(staged, &shape);
    region_slice(&source, 0, columns.start, columns.count);
    if (is_new) emit_transfer(loops->emitter, &far, &source);
    emit_transfer(loops->emitter, &near, &far);
    return slot;
}

static void find_matmul_sides(const Loops *loops, Side sides[2]) {
    const Gemm *gemm = loops->gemm;
    for (int side = 0; side < 2; side++) {
        Side *found = &sides[side];
        *found = (Side){.matrix = gemm->operands[side], .scales = gemm->operands[PRODUCT_A_SCALES + side]};
        bool has_mx = found->scales.memory != MEMORY_ABSENT;
        for (int i = 0; i < gemm->batches.rank; i++) {
            region_pick(&found->matrix, 0, loops->batch[i]);
            if (has_mx) region_pick(&found->scales, 0, loops->batch[i]);
        }
        found->source = has_mx ? loops->batch_number : found->matrix.offset;
    }
}

static void find_convolution_sides(const Loops *loops, int64_t tap, Side sides[2]) {
    const Gemm *gemm = loops->gemm;
    Region image = gemm->operands[PRODUCT_A], weights = gemm->operands[PRODUCT_B];
    int64_t channels = image.axes[1].length / gemm->whole_batches.dims[0],
            plane = window_place(&gemm->windows[0], loops->batch[BATCH_PLANES], tap);
    int64_t planes = image.axes[2].length;
    region_pick(&image, 0, loops->batch[BATCH_IMAGES]);
    region_slice(&image, 0, loops->batch[BATCH_GROUPS] * channels, channels);
    region_pick(&image, 1, clamp(plane, 0, planes - 1));
    if (plane < 0 || plane >= planes) region_slice(&image, 1, 0, 0);
    region_pick(&weights, 0, loops->batch[BATCH_GROUPS]);
    region_pick(&weights, 0, tap);
    int64_t taps = gemm->windows[0].taps;
    sides[PRODUCT_A] =
        (Side){.matrix = image, .scales = {.memory = MEMORY_ABSENT}, .source = loops->batch_number * taps + tap};
    sides[PRODUCT_B] = (Side){
        .matrix = weights, .scales = {.memory = MEMORY_ABSENT}, .source = loops->batch[BATCH_GROUPS] * taps + tap};
}

static void store_tile(Loops *loops, TileOperand sums, IndexRange rows, IndexRange columns) {
    const ProductOptions *options = loops->gemm->options;
    const MatrixEngine *engine = &loops->gemm->machine->matrix;
    TileOperand scale = fetch_row(loops, 1, columns);
    Region regions[3] = {cut(loops->out, rows, columns),
                         region_nz(sums.memory, sums.scalar, rows.count, columns.count,
                                   round_up(rows.count, engine->rows), engine->columns),
                         {.memory = MEMORY_ABSENT}};
    regions[1].offset = sums.address;
    if (scale.memory != MEMORY_ABSENT) {
        regions[2] = dense_at(scale, &(Shape){1, {columns.count}});
        region_insert(&regions[2], 0, rows.count);
    }
    Scalar limits = scale.scalar == SCALAR_FLOAT32 ? SCALAR_FLOAT32 : sums.scalar;
    double most = limits == SCALAR_INT32 ? (double)INT32_MAX : INFINITY;
    StoreFields fields = {.accumulates = loops->depth.start > 0,
                          .zero_point = options->zero_point,
                          .low = immediate_bits(limits, fmax(options->low, -most - 1)),
                          .high = immediate_bits(limits, fmin(options->high, most))};
    emit_walks(loops->emitter, (Command){.opcode = TILE_STORE, .store = fields}, regions);
}

// Sums one tile of the result over the depth taps and over K, and stores it.
static void emit_tile(Loops *loops, IndexRange rows, IndexRange columns) {
    const Gemm *gemm = loops->gemm;
    TileOperand operands[MAX_OPERANDS];
    claim_slot(loops, RING_SUMS, (Tag){.source = loops->caches[RING_SUMS].filled}, accumulator_of(gemm->scalar),
               &operands[MATMUL_SUMS]);
    MatmulFields fields = {.m = (int32_t)rows.count, .n = (int32_t)columns.count, .tf32 = gemm->options->tf32};
    for (int64_t tap = loops->taps.start; tap < loops->taps.start + loops->taps.count; tap++) {
        Side sides[2];
        if (gemm_is_convolution(gemm)) find_convolution_sides(loops, tap, sides);
        else find_matmul_sides(loops, sides);
        for (int64_t k = loops->depth.start, end = k + loops->depth.count; k < end; k += fields.k) {
            IndexRange depth = {k, MIN(loops->tiling->sizes[SIZE_K], end - k)};
            for (int side = 0; side < 2; side++) {
                IndexRange panel = panel_around(loops, side, k);
                depth.count = MIN(depth.count, panel.start + panel.count - k);
            }
            operands[MATMUL_LEFT] = gemm_is_convolution(gemm) ? fetch_image_tile(loops, &sides[0], rows, depth)
                                                              : fetch_matrix_tile(loops, 0, &sides[0], rows, depth);
            operands[MATMUL_LEFT_SCALES] = fetch_mx_scales(loops, 0, &sides[0], rows, depth);
            operands[MATMUL_RIGHT] = fetch_matrix_tile(loops, 1, &sides[1], columns, depth);
            operands[MATMUL_RIGHT_SCALES] = fetch_mx_scales(loops, 1, &sides[1], columns, depth);
            operands[MATMUL_BIAS] =
                fields.accumulates ? (TileOperand){.memory = MEMORY_ABSENT} : fetch_row(loops, 0, columns);
            fields.k = (int32_t)depth.count;
            emit_command(loops->emitter, (Command){.opcode = TILE_MATMUL, .matmul = fields}, operands);
            fields.accumulates = true;
        }
    }
    store_tile(loops, operands[MATMUL_SUMS], rows, columns);
}

static int64_t block_length(const Tiling *tiling, int side) {
    return round_up(MAX(tiling->sizes[SIZE_M1 + side], 1), tiling->sizes[side ? SIZE_N : SIZE_M]);
}

// The outer operand goes by in blocks of what the stage holds of it. Each tile of the other meets a whole block.
static void emit_product(Loops *loops, IndexRange columns) {
    const Tiling *tiling = loops->tiling;
    int outer = tiling->order == ORDER_N_OUTER, inner = 1 - outer;
    int64_t starts[2] = {loops->gemm->first_row, columns.start};
    int64_t ends[2] = {starts[0] + loops->gemm->m, starts[1] + columns.count};
    int64_t steps[2] = {tiling->sizes[SIZE_M], tiling->sizes[SIZE_N]}, block = block_length(tiling, outer), at[2];
    for (int64_t first = starts[outer]; first < ends[outer]; first += block)
        for (at[inner] = starts[inner]; at[inner] < ends[inner]; at[inner] += steps[inner])
            for (at[outer] = first; at[outer] < MIN(first + block, ends[outer]); at[outer] += steps[outer])
                emit_tile(loops, (IndexRange){at[0], MIN(steps[0], ends[0] - at[0])},
                          (IndexRange){at[1], MIN(steps[1], ends[1] - at[1])});
}

static void enter_convolution_batch(Loops *loops) {
    const Gemm *gemm = loops->gemm;
    int64_t first_channel = loops->batch[BATCH_GROUPS] * gemm->whole_n;
    region_pick(&loops->out, 0, loops->batch[BATCH_IMAGES]);
    region_slice(&loops->out, 0, first_channel, gemm->whole_n);
    region_pick(&loops->out, 1, loops->batch[BATCH_PLANES]);
    region_pick(&loops->out, 1, loops->batch[BATCH_ROWS]);
    region_transpose(&loops->out);
    for (int i = 0; i < 2; i++)
        if (loops->rows[i].memory != MEMORY_ABSENT) region_slice(&loops->rows[i], 0, first_channel, gemm->whole_n);
}

// Emits those columns of every product of the batch.
static void emit_batches(Loops *loops, IndexRange columns) {
    const Gemm *gemm = loops->gemm;
    const Tiling *tiling = loops->tiling;
    int64_t slice = tiling->splits_k ? MIN(tiling->sizes[SIZE_KA], tiling->sizes[SIZE_KB]) : gemm->k;
    int64_t index[MAX_RANK] = {0};
    do {
        loops->batch_number = 0;
        for (int i = 0; i < gemm->batches.rank; i++) {
            loops->batch[i] = gemm->first_batch[i] + index[i];
            loops->batch_number = loops->batch_number * gemm->whole_batches.dims[i] + loops->batch[i];
        }
        loops->out = gemm->out;
        loops->rows[0] = gemm->operands[PRODUCT_BIAS];
        loops->rows[1] = gemm->operands[PRODUCT_SCALE];
        loops->taps = gemm_depth_taps(gemm, loops->batch[BATCH_PLANES]);
        if (gemm_is_convolution(gemm)) enter_convolution_batch(loops);
        else
            for (int i = 0; i < gemm->batches.rank; i++) region_pick(&loops->out, 0, loops->batch[i]);
        for (int64_t k = 0; k < gemm->k; k += slice) {
            loops->depth = (IndexRange){k, MIN(slice, gemm->k - k)};
            emit_product(loops, columns);
        }
    } while (shape_next(&gemm->batches, index));
}

RingCaches *ring_caches_new(Arena *arena, const GemmPlan *plan) {
    RingCaches *caches = NEW(arena, RingCaches);
    for (int i = 0; i < RING_COUNT; i++)
        caches->rings[i] = (Cache){.ring = &plan->rings[i], .tags = NEW_ARRAY(arena, Tag, plan->rings[i].slots)};
    return caches;
}

// Between two shares, another product may use the engine's memories, and the left operand may change.
static void forget_all_but_weights(RingCaches *caches) {
    for (int kind = 0; kind < RING_COUNT; kind++) {
        Cache *cache = &caches->rings[kind];
        if (cache->ring->role == ROLE_STAGE && kind != RING_PANELS + PRODUCT_A) continue;
        for (int64_t slot = 0; slot < cache->ring->slots; slot++) cache->tags[slot] = (Tag){.row = -1};
    }
}

void emit_gemm(Emitter *emitter, const Gemm *gemm, const GemmPlan *plan, RingCaches *caches) {
    const Tiling *tiling = &plan->tiling;
    Loops loops = {.emitter = emitter, .gemm = gemm, .tiling = tiling, .caches = caches->rings};
    int64_t block = gemm_batches_per_block(gemm, tiling) > 1 ? block_length(tiling, PRODUCT_B) : gemm->n;
    for (int64_t first = 0; first < gemm->n; first += block)
        emit_batches(&loops, (IndexRange){gemm->first_column + first, MIN(block, gemm->n - first)});
    forget_all_but_weights(caches);
}
