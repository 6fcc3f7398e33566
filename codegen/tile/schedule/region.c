#include "codegen/tile/schedule/region.h"

Region region_dense(int memory, Scalar scalar, const Shape *shape) {
    static const int in_order[MAX_REGION_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    Shape flat = {1, {shape_count(shape)}};
    return region_ordered(memory, scalar, shape->rank > MAX_REGION_RANK ? &flat : shape, in_order);
}

Region region_ordered(int memory, Scalar scalar, const Shape *shape, const int *order) {
    Region region = {memory, .scalar = scalar, .rank = shape->rank};
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        region.axes[order[i]] = (RegionAxis){shape->dims[order[i]], stride};
        stride *= shape->dims[order[i]];
    }
    return region;
}

Region region_nz(int memory, Scalar scalar, int64_t rows, int64_t columns, int64_t pitch, int64_t lanes) {
    return (Region){memory, .scalar = scalar, .rank = 2, .axes = {{rows, lanes}, {columns, 1, lanes, pitch * lanes}}};
}

Region region_immediate(Scalar scalar, double value, const Shape *shape) {
    Region region = {MEMORY_IMMEDIATE, .offset = immediate_bits(scalar, value), .scalar = scalar, .rank = shape->rank};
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

// An axis that never moves counts as the slowest.
static int64_t pace(const RegionAxis *axis) {
    return axis->length == 1 || axis->stride == 0 ? INT64_MAX : axis->stride;
}

void region_order(const Region *region, int *order) {
    for (int i = 0; i < region->rank; i++) {
        int at = i;
        for (; at > 0 && pace(&region->axes[order[at - 1]]) < pace(&region->axes[i]); at--) order[at] = order[at - 1];
        order[at] = i;
    }
}

void region_slice(Region *region, int axis, int64_t start, int64_t count) {
    RegionAxis *along = &region->axes[axis];
    int64_t phase = along->block ? (along->phase + start) % along->block : 0;
    bool stays_blocked = along->block && phase + count > along->block;
    int64_t skipped = region_axis_offset(along, start) - (stays_blocked ? phase * along->stride : 0);
    region->offset += skipped * scalar_bytes(region->scalar);
    if (stays_blocked) *along = (RegionAxis){count, along->stride, along->block, along->block_stride, phase};
    else *along = (RegionAxis){count, along->stride};
}

void region_pick(Region *region, int axis, int64_t index) {
    region_slice(region, axis, index, 1);
    region->rank--;
    memmove(&region->axes[axis], &region->axes[axis + 1], (size_t)(region->rank - axis) * sizeof *region->axes);
}

void region_insert(Region *region, int axis, int64_t length) {
    memmove(&region->axes[axis + 1], &region->axes[axis], (size_t)(region->rank - axis) * sizeof *region->axes);
    region->axes[axis] = (RegionAxis){length};
    region->rank++;
}

void region_permute(Region *region, const int *axes) {
    Region before = *region;
    for (int i = 0; i < region->rank; i++) region->axes[i] = before.axes[axes[i]];
}

void region_transpose(Region *region) {
    RegionAxis last = region->axes[region->rank - 1];
    region->axes[region->rank - 1] = region->axes[region->rank - 2];
    region->axes[region->rank - 2] = last;
}

void region_broadcast(Region *region, const Shape *shape) {
    for (int i = 0; i < region->rank; i++) {
        if (region->axes[i].length == shape->dims[i]) continue;
        region_slice(region, i, 0, 1);
        region->axes[i] = (RegionAxis){shape->dims[i]};
    }
}

bool region_subsample(Region *region, int axis, int64_t step) {
    RegionAxis *along = &region->axes[axis];
    if (step == 1) return true;
    if (along->block) return false;
    *along = (RegionAxis){ceil_div(along->length, step), step < along->length ? along->stride * step : 0};
    return true;
}

// Adds a run of elements inside those before it, as one with them if it can.
static void add_run(RegionAxis *runs, int *count, RegionAxis run) {
    RegionAxis *outer = *count > 0 ? &runs[*count - 1] : NULL;
    if (run.length == 1) return;
    if (outer && !outer->block && !run.block && outer->stride == run.stride * run.length)
        *outer = (RegionAxis){outer->length * run.length, run.stride};
    else runs[(*count)++] = run;
}

// Splits the innermost `length` indices off the last run.
static bool take_run(RegionAxis *runs, int *count, int64_t length, RegionAxis *taken) {
    RegionAxis *run = &runs[*count - 1];
    if (run->length % length != 0 || (run->block && run->length != length)) return false;
    *taken = *run;
    taken->length = length;
    *run = (RegionAxis){run->length / length, run->stride * length};
    *count -= run->length == 1;
    return true;
}

bool region_reshape(Region *region, const Shape *shape) {
    // An axis that is whole blocks is two runs. A ragged one can only be kept as it is.
    RegionAxis runs[2 * MAX_REGION_RANK];
    int count = 0;
    for (int i = 0; i < region->rank; i++) {
        RegionAxis axis = region->axes[i];
        if (axis.block && axis.phase == 0 && axis.length % axis.block == 0) {
            add_run(runs, &count, (RegionAxis){axis.length / axis.block, axis.block_stride});
            axis = (RegionAxis){axis.block, axis.stride};
        }
        add_run(runs, &count, axis);
    }

    Region result = *region;
    result.rank = shape->rank;
    for (int i = shape->rank - 1; i >= 0; i--) {
        int64_t length = shape->dims[i];
        result.axes[i] = (RegionAxis){1};
        if (length == 1) continue;
        if (count == 0) return false;
        if (take_run(runs, &count, length, &result.axes[i])) continue;
        RegionAxis inner = runs[--count], outer;
        if (count == 0 || inner.block || length % inner.length != 0 ||
            !take_run(runs, &count, length / inner.length, &outer) || outer.block)
            return false;
        result.axes[i] = (RegionAxis){length, inner.stride, inner.length, outer.stride};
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
    int order[MAX_REGION_RANK];
    Region target = *to, source = *from;
    region_order(from, order);
    region_permute(&target, order);
    region_permute(&source, order);
    copy_axis(&target, to_data + to->offset, &source, from_data + from->offset, 0);
}
