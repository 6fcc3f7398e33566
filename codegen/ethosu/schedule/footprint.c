// The boxes of a launch, and which blocks of one kernel the first jobs of the next must wait for.
#include "codegen/ethosu/schedule/footprint.h"

#include "codegen/ethosu/generation.h"

// Some elements of a step's feature map.
typedef struct MapArea {
    Part part;
    int column, columns;
} MapArea;

static Pieces pieces_of(const Plan *plan, const FeatureMap *map, Part part) {
    int64_t in_row =
        part.channel / ETHOSU_BRICK * map->stride_brick + part.channel % ETHOSU_BRICK * scalar_bytes(map->type);
    int ring_rows = map->buffer->data ? 0 : plan->storage[map->buffer->index].ring_rows;
    if (!ring_rows)
        return (Pieces){.part = part,
                        .count = 1,
                        .first_rows = part.rows,
                        .bases = {map->offset + part.row * map->stride_y + in_row}};
    ASSERT(part.rows <= ring_rows);
    int row = (int)((map->offset / map->stride_y + part.row) % ring_rows), first_rows = MIN(part.rows, ring_rows - row);
    in_row += map->offset % map->stride_y;
    return (Pieces){.part = part,
                    .count = first_rows < part.rows ? 2 : 1,
                    .first_rows = first_rows,
                    .bases = {row * map->stride_y + in_row, in_row}};
}

Pieces launch_pieces(const Plan *plan, const Launch *launch, EthosuMapRole role) {
    return pieces_of(plan, &launch->step->maps[role], step_part_used(launch->step, role, launch->part));
}

static int area_boxes(const Plan *plan, const FeatureMap *map, MapArea area, Box boxes[2]) {
    if (!map->buffer || map->buffer->data || area.part.rows <= 0 || area.columns <= 0) return 0;
    int lanes = map->bricks ? area.part.channel % ETHOSU_BRICK : 0;
    area.part.channel -= lanes;
    area.part.channels += lanes;
    Pieces pieces = pieces_of(plan, map, area.part);
    int64_t origin = plan->storage[map->buffer->index].offset + area.column * map->stride_x;
    for (int i = 0; i < pieces.count; i++) {
        Part piece = {.rows = i ? area.part.rows - pieces.first_rows : pieces.first_rows,
                      .channels = area.part.channels};
        boxes[i] = map_box(map, origin + pieces.bases[i], piece, area.columns);
    }
    return pieces.count;
}

int launch_boxes(const Plan *plan, const Launch *launch, EthosuMapRole role, Box boxes[2]) {
    const FeatureMap *map = &launch->step->maps[role];
    return area_boxes(plan, map, (MapArea){step_part_used(launch->step, role, launch->part), 0, map->size.width},
                      boxes);
}

// BLOCKDEP
//
// With a BLOCKDEP of n, job i of a kernel may start while the last n - i blocks of the kernel before it are still
// unwritten. The largest safe n is therefore the least sum of a job's index and the distance from the end of a block
// that the job reads.

// A box in the hardware's axes, from the origin of what a kernel uses of a map.
typedef struct Tile {
    EthosuExtent origin, size;
} Tile;

static int64_t blocks_along(int length, int block) {
    return ceil_div(length, block);
}

// Blocks go depth first, then width, then height.
static Tile block_at(const EthosuWork *work, int64_t index) {
    int64_t deep = blocks_along(work->ofm.depth, work->block.depth),
            wide = blocks_along(work->ofm.width, work->block.width);
    return (Tile){{(int)(index / deep / wide) * work->block.height, (int)(index / deep % wide) * work->block.width,
                   (int)(index % deep) * work->block.depth},
                  work->block};
}

// Cuts a range down to `length`. An axis of one element is one that repeats, so every range meets it.
static void cut_range(int *begin, int *count, int length) {
    int end = length == 1 ? 1 : MIN(*begin + *count, length);
    *begin = length == 1 ? 0 : MAX(*begin, 0);
    *count = end - *begin;
}

static int tile_boxes(const Plan *plan, const Launch *launch, EthosuMapRole role, Tile tile, Box boxes[2]) {
    const FeatureMap *map = &launch->step->maps[role];
    Part used = step_part_used(launch->step, role, launch->part);
    MapArea area = {
        {tile.origin.height, tile.size.height, tile.origin.depth, tile.size.depth}, tile.origin.width, tile.size.width};
    if (launch->step->is_sideways)
        area = (MapArea){
            {area.column, area.columns, area.part.channel, area.part.channels}, area.part.row, area.part.rows};
    cut_range(&area.part.row, &area.part.rows, used.rows);
    cut_range(&area.column, &area.columns, map->size.width);
    cut_range(&area.part.channel, &area.part.channels, used.channels);
    area.part.row += used.row;
    area.part.channel += used.channel;
    return area_boxes(plan, map, area, boxes);
}

// From a range of the result to that of the input, which is fetched in whole micro-blocks.
static void widen(int *begin, int *count, const EthosuWindow *window, bool upscaled, int micro) {
    int first = *begin * window->stride - window->pad_before;
    int end = first + (*count - 1) * window->stride + window_span(window);
    *begin = (int)floor_div(first, 1 << upscaled);
    *count = (int)round_up(floor_div(end + upscaled, 1 << upscaled) - *begin + upscaled, micro);
}

// A job is a block, or for a kernel that sums over the input's depth, one slice of that for a block.
static int job_boxes(const Plan *plan, const Launch *launch, int job, Box boxes[4]) {
    const EthosuWork *work = &launch->work;
    const EthosuConfig *config = plan->program->system->config;
    const EthosuExtent *micro = &work->micro_block;
    int job_depth = ethosu_generation(config)->job_depth(config, work);
    int slices = work_sums_depth(work) ? (int)ceil_div(work->ifm_depth, job_depth) : 1;
    if (job / slices >= work_block_count(work)) return 0;
    Tile tile = block_at(work, job / slices);
    int count = step_uses_whole(launch->step, ETHOSU_IFM2) ? launch_boxes(plan, launch, ETHOSU_IFM2, boxes)
                                                           : tile_boxes(plan, launch, ETHOSU_IFM2, tile, boxes);
    if (step_uses_whole(launch->step, ETHOSU_IFM)) return count + launch_boxes(plan, launch, ETHOSU_IFM, boxes + count);
    bool is_downward = ethosu_generation(config)->alternates_slices && tile.origin.depth / work->block.depth % 2;
    widen(&tile.origin.height, &tile.size.height, &work->y, work->upscale, micro->height);
    widen(&tile.origin.width, &tile.size.width, &work->x, work->upscale, micro->width);
    if (work_sums_depth(work)) {
        tile.origin.depth = (is_downward ? slices - 1 - job % slices : job % slices) * job_depth;
        tile.size.depth = job_depth;
    }
    return count + tile_boxes(plan, launch, ETHOSU_IFM, tile, boxes + count);
}

// For the elementwise kernels of a chain, job i is block i, however many jobs its first kernel takes for a block.
static int link_boxes(const Plan *plan, const Launch *launch, int job, Box boxes[2]) {
    if (job >= work_block_count(&launch->work) || step_uses_whole(launch->step, ETHOSU_IFM2)) return 0;
    return tile_boxes(plan, launch, ETHOSU_IFM2, block_at(&launch->work, job), boxes);
}

static bool any_meet(const Box *a, int a_count, const Box *b, int b_count) {
    for (int i = 0; i < a_count; i++)
        for (int j = 0; j < b_count; j++)
            if (boxes_may_meet(&a[i], &b[j])) return true;
    return false;
}

// Whether a kernel repeats an operand that lies within the bytes which the kernel before it writes. A matrix
// product repeats its second operand for every row.
static bool repeats_last_result(const Plan *plan, const Launch *previous, const Launch *launch) {
    const EthosuBroadcast *broadcast = &launch->work.maps[ETHOSU_IFM2].broadcast;
    if (!broadcast->rows && !broadcast->columns && !broadcast->channels && !work_is_matmul(&launch->work)) return false;
    Box read[2], written[2];
    int reads = launch_boxes(plan, launch, ETHOSU_IFM2, read),
        writes = launch_boxes(plan, previous, ETHOSU_OFM, written);
    for (const Box *a = read; a < read + reads; a++)
        for (const Box *b = written; b < written + writes; b++)
            if (a->region == b->region && a->base < box_end(b) && b->base < box_end(a)) return true;
    return false;
}

int launch_blockdep(const Plan *plan, const Launch *previous, const Launch *launch) {
    // It is not known when the hardware fetches an operand that it repeats, or in which order it writes a reversed
    // result. Arm's compiler lets no job start early in either case.
    const FeatureMap *result = &previous->step->maps[ETHOSU_OFM];
    if (repeats_last_result(plan, previous, launch) || result->stride_y < 0 || result->stride_x < 0 ||
        previous->step->stores_transposed)
        return 0;
    // This kernel would work in the banks that the last one's table is still being read from.
    if (plan->program->system->config->tables_share_banks && step_has_table(previous->step) &&
        !step_has_table(launch->step))
        return 0;
    int blockdep = plan->program->system->config->architecture->max_blockdep;
    int64_t blocks = work_block_count(&previous->work);
    for (int job = 0; job < blockdep; job++) {
        Box read[6], written[2];
        int reads = job_boxes(plan, launch, job, read);
        if (launch->step->link_count) reads += link_boxes(plan, launch, job, read + reads);
        for (int from_end = 0; reads && job + from_end < blockdep && from_end < blocks; from_end++) {
            Tile block = block_at(&previous->work, blocks - 1 - from_end);
            if (any_meet(read, reads, written, tile_boxes(plan, previous, ETHOSU_OFM, block, written)))
                blockdep = job + from_end;
        }
    }
    return blockdep;
}
