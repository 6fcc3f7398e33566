// Where the elements of a tensor lie. Slices, transposes and broadcasts only change this description, and with blocked
// axes it covers NZ, NC1HWC0 and FractalZ as well.
#pragma once

#include "codegen/tile/machine/isa.h"
#include "sema/ir/graph.h"

enum { MAX_REGION_RANK = 8 };

typedef struct IndexRange {
    int64_t start, count;
} IndexRange;

// A piece of the main memory, or the buffer on the chip through which one kernel of a cascade feeds the next.
typedef struct Area {
    int64_t bytes;
    const uint8_t *data; // a constant's bytes, or NULL
    const Node *node;    // the node that the area was made for
    bool is_used;
    int first, last; // the first and the last kernel that use it
    int64_t address;
} Area;

// With j = phase + i, index i lies at (j / block) * block_stride + (j % block) * stride. Strides count elements.
typedef struct RegionAxis {
    int64_t length, stride;
    int64_t block, block_stride, phase; // all 0 for a plain axis
} RegionAxis;

typedef struct Region {
    int memory;
    Area *area;     // what `offset` counts from, or NULL for the start of the memory
    int64_t offset; // in bytes; for MEMORY_IMMEDIATE, the number's bits
    Scalar scalar;
    int rank;
    RegionAxis axes[MAX_REGION_RANK];
} Region;

// A region in row-major order at offset 0. A shape with too many axes is flattened.
Region region_dense(int memory, Scalar scalar, const Shape *shape);
// A dense region whose axes lie in `order`, outermost first.
Region region_ordered(int memory, Scalar scalar, const Shape *shape, const int *order);
// A matrix in NZ: blocks of `lanes` columns follow one another, each with room for `pitch` rows.
Region region_nz(int memory, Scalar scalar, int64_t rows, int64_t columns, int64_t pitch, int64_t lanes);
// The one number `value` at every index.
Region region_immediate(Scalar scalar, double value, const Shape *shape);

Shape region_shape(const Region *region);
bool region_is_dense(const Region *region);
// The distance of an index from the region's `offset`, in elements.
int64_t region_axis_offset(const RegionAxis *axis, int64_t index);
// Writes the axes from that with the longest stride to that with the shortest.
void region_order(const Region *region, int *order);

// These change a region.
void region_slice(Region *region, int axis, int64_t start, int64_t count);
// Takes one index of an axis, and drops the axis.
void region_pick(Region *region, int axis, int64_t index);
// Adds an axis along which the elements repeat.
void region_insert(Region *region, int axis, int64_t length);
// Axis i becomes what axis `axes[i]` was.
void region_permute(Region *region, const int *axes);
void region_transpose(Region *region);
// Repeats along the axes of length 1.
void region_broadcast(Region *region, const Shape *shape);
// These two leave it as it was, and return false, if strides cannot express the result.
bool region_subsample(Region *region, int axis, int64_t step);
bool region_reshape(Region *region, const Shape *shape);

// Copies at compile time. `to` and `from` have one shape, and their offsets count from the two pointers.
void region_copy(const Region *to, uint8_t *to_data, const Region *from, const uint8_t *from_data);
