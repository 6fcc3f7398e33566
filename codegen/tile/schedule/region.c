// Computes views on regions: each changes the offset and strides, and moves no data.
#include "codegen/tile/schedule/region.h"

Region region_dense(int memory, Scalar scalar, const Shape *shape) {
    static const int in_order[MAX_REGION_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    Shape flat = {1, {shape_count(shape)}};
    return region_ordered(memory, scalar, shape->rank > MAX_REGION_RANK ? &flat : shape, in_order);
}

Region region_ordered(int memory, Scalar scalar, const Shape *shape, const int *order) {
    Region region = {.memory = memory, .scalar = scalar, .rank = shape->rank};
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        region.axes[order[i]] = (RegionAxis){.length = shape->dims[order[i]], .stride = stride};
        stride *= shape->dims[order[i]];
    }
    return region;
}

Region region_nz(int memory, Scalar scalar, int64_t rows, int64_t columns, int64_t pitch, int64_t lanes) {
    return (Region){.memory = memory,
                    .scalar = scalar,
                    .rank = 2,
                    .axes = {{.length = rows, .stride = lanes},
                             {.length = columns, .stride = 1, .block = lanes, .block_stride = pitch * lanes}}};
}

Region region_immediate(Scalar scalar, double value, const Shape *shape) {
    Region region = {
        .memory = MEMORY_IMMEDIATE, .offset = immediate_bits(scalar, value), .scalar = scalar, .rank = shape->rank};
    for (int i = 0; i < shape->rank; i++) region.axes[i].length = shape->dims[i];
    return region;
}

Shape region_shape(const Region *region) {
    Shape shape = {region->rank};
    for (int i = 0; i < region->rank; i++) shape.dims[i] = region->axes[i].length;
    return shape;
}

bool region_is_dense(const Region *region) {
    Shape shape = region_shape(region);
    int64_t count = shape_count(&shape);
    Region flat = *region;
    return count <= 1 ||
           (region_reshape(&flat, &(Shape){1, {count}}) && flat.axes[0].stride == 1 && flat.axes[0].block == 0);
}

int64_t region_axis_offset(const RegionAxis *axis, int64_t index) {
    if (!axis->block) return index * axis->stride;
    index += axis->phase;
    return index / axis->block * axis->block_stride + index % axis->block * axis->stride;
}

// The stride by which axes are sorted. An axis that never moves counts as the outermost.
static int64_t sorting_stride(const RegionAxis *axis) {
    return axis->length == 1 || axis->stride == 0 ? INT64_MAX : axis->stride;
}

void region_order(const Region *region, int *order) {
    for (int i = 0; i < region->rank; i++) {
        int at = i;
        for (; at > 0 && sorting_stride(&region->axes[order[at - 1]]) < sorting_stride(&region->axes[i]); at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
}

void region_slice(Region *region, int axis, int64_t start, int64_t count) {
    RegionAxis *along = &region->axes[axis];
    int64_t phase = along->block ? (along->phase + start) % along->block : 0;
    bool stays_blocked = along->block && phase + count > along->block;
    int64_t skipped = region_axis_offset(along, start) - (stays_blocked ? phase * along->stride : 0);
    region->offset += skipped * scalar_bytes(region->scalar);
    if (stays_blocked)
        *along = (RegionAxis){.length = count,
                              .stride = along->stride,
                              .block = along->block,
                              .block_stride = along->block_stride,
                              .phase = phase};
    else *along = (RegionAxis){.length = count, .stride = along->stride};
}

void region_pick(Region *region, int axis, int64_t index) {
    ASSERT(axis < region->rank);
    region_slice(region, axis, index, 1);
    region->rank--;
    memmove(&region->axes[axis], &region->axes[axis + 1], (size_t)(region->rank - axis) * sizeof *region->axes);
}

void region_insert(Region *region, int axis, int64_t length) {
    ASSERT(region->rank < MAX_REGION_RANK && axis <= region->rank);
    memmove(&region->axes[axis + 1], &region->axes[axis], (size_t)(region->rank - axis) * sizeof *region->axes);
    region->axes[axis] = (RegionAxis){.length = length};
    region->rank++;
}

void region_permute(Region *region, const int *axes) {
    Region before = *region;
    for (int i = 0; i < region->rank; i++) region->axes[i] = before.axes[axes[i]];
}

void region_transpose(Region *region) {
    ASSERT(region->rank >= 2);
    RegionAxis last = region->axes[region->rank - 1];
    region->axes[region->rank - 1] = region->axes[region->rank - 2];
    region->axes[region->rank - 2] = last;
}

void region_broadcast(Region *region, const Shape *shape) {
    for (int i = 0; i < region->rank; i++) {
        if (region->axes[i].length == shape->dims[i]) continue;
        region_slice(region, i, 0, 1);
        region->axes[i] = (RegionAxis){.length = shape->dims[i]};
    }
}

bool region_subsample(Region *region, int axis, int64_t step) {
    RegionAxis *along = &region->axes[axis];
    if (step == 1) return true;
    if (along->block) return false;
    *along = (RegionAxis){.length = ceil_div(along->length, step),
                          .stride = step < along->length ? along->stride * step : 0};
    return true;
}

// Adds a run of elements inside those before it, as one with them if it can.
static void add_run(RegionAxis *runs, int *count, RegionAxis run) {
    RegionAxis *outer = *count > 0 ? &runs[*count - 1] : NULL;
    if (run.length == 1) return;
    if (outer && !outer->block && !run.block && outer->stride == run.stride * run.length)
        *outer = (RegionAxis){.length = outer->length * run.length, .stride = run.stride};
    else runs[(*count)++] = run;
}

// Splits the innermost `length` indices off the last run.
static bool take_run(RegionAxis *runs, int *count, int64_t length, RegionAxis *taken) {
    RegionAxis *run = &runs[*count - 1];
    if (run->length % length != 0 || (run->block && run->length != length)) return false;
    *taken = *run;
    taken->length = length;
    *run = (RegionAxis){.length = run->length / length, .stride = run->stride * length};
    *count -= run->length == 1;
    return true;
}

// The region is first described as the fewest runs, which are stretches of elements at equal distances. The new axes
// are then cut from the runs, from the innermost out. An axis that lies within one run is plain, one that spans two is
// blocked, and one that spans more cannot be expressed.
bool region_reshape(Region *region, const Shape *shape) {
    // An axis that is whole blocks is two runs. A ragged one can only be kept as it is.
    RegionAxis runs[2 * MAX_REGION_RANK];
    int count = 0;
    for (int i = 0; i < region->rank; i++) {
        RegionAxis axis = region->axes[i];
        if (axis.block && axis.phase == 0 && axis.length % axis.block == 0) {
            add_run(runs, &count, (RegionAxis){.length = axis.length / axis.block, .stride = axis.block_stride});
            axis = (RegionAxis){.length = axis.block, .stride = axis.stride};
        }
        add_run(runs, &count, axis);
    }

    Region result = *region;
    result.rank = shape->rank;
    for (int i = shape->rank - 1; i >= 0; i--) {
        int64_t length = shape->dims[i];
        result.axes[i] = (RegionAxis){.length = 1};
        if (length == 1) continue;
        if (count == 0) return false;
        if (take_run(runs, &count, length, &result.axes[i])) continue;
        RegionAxis inner = runs[--count], outer;
        if (count == 0 || inner.block || length % inner.length != 0 ||
            !take_run(runs, &count, length / inner.length, &outer) || outer.block)
            return false;
        result.axes[i] =
            (RegionAxis){.length = length, .stride = inner.stride, .block = inner.length, .block_stride = outer.stride};
    }
    *region = result;
    return true;
}

static void copy_axis(const Region *to, uint8_t *to_data, const Region *from, const uint8_t *from_data, int axis) {
    int64_t size = scalar_bytes(to->scalar);
    for (int64_t i = 0; i < to->axes[axis].length; i++) {
        uint8_t *target = to_data + region_axis_offset(&to->axes[axis], i) * size;
        const uint8_t *source = from_data + region_axis_offset(&from->axes[axis], i) * size;
        if (axis == to->rank - 1) memcpy(target, source, (size_t)size);
        else copy_axis(to, target, from, source, axis + 1);
    }
}

void region_copy(const Region *to, uint8_t *to_data, const Region *from, const uint8_t *from_data) {
    ASSERT(to->rank == from->rank);
    int order[MAX_REGION_RANK];
    Region target = *to, source = *from;
    region_order(from, order);
    region_permute(&target, order);
    region_permute(&source, order);
    copy_axis(&target, to_data + to->offset, &source, from_data + from->offset, 0);
}
