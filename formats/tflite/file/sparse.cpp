// A sparse tensor is a tree with a level for each axis, and one more for each axis that is cut into blocks. A level
// has every index, or lists those that each node above it has. The leaves are the stored elements, in order.
#include "formats/tflite/file/schema.h"

namespace schema {
namespace {

// Element `i` of a vector in any of its three widths; -1 if there is none.
int64_t index_at(Indices type, const void *table, int64_t i) {
    auto at = [&](const auto *indices) -> int64_t {
        if (!indices || i >= length(indices->values())) return -1;
        return indices->values()->Get(fb::uoffset_t(i));
    };
    switch (type) {
    case Indices::Indices32: return at(static_cast<const Indices32 *>(table));
    case Indices::Indices16: return at(static_cast<const Indices16 *>(table));
    case Indices::Indices8: return at(static_cast<const Indices8 *>(table));
    default: return -1;
    }
}

struct Scatter {
    const Sparsity *sparsity;
    Bytes stored;
    ::Tensor *dense;
    int depth;
    int64_t lengths[2 * MAX_RANK], strides[2 * MAX_RANK]; // by axis; those of the blocks follow the tensor's own

    bool measure_axes() {
        const Shape *shape = &dense->shape;
        depth = int(length(sparsity->levels()));
        int blocks = int(length(sparsity->blocked_axes()));
        if (blocks > shape->rank || depth != shape->rank + blocks || int(length(sparsity->order())) != depth)
            return false;
        memcpy(lengths, shape->dims, sizeof shape->dims);
        shape_strides(shape, strides);
        uint64_t seen = 0;
        for (int level = 0; level < depth; level++) {
            int axis = sparsity->order()->Get(level);
            if (axis < 0 || axis >= depth || (seen >> axis & 1)) return false;
            seen |= uint64_t(1) << axis;
            if (axis < shape->rank) continue;
            int whole = sparsity->blocked_axes()->Get(axis - shape->rank);
            int64_t block = sparsity->levels()->Get(level)->length();
            if (whole < 0 || whole >= shape->rank || block < 1 || lengths[whole] % block) return false;
            lengths[axis] = block, strides[axis] = strides[whole];
            lengths[whole] /= block, strides[whole] *= block;
        }
        return true;
    }

    // `node` counts the nodes of its level, and `offset` is its first element in the dense tensor.
    bool visit(int level, int64_t node, int64_t offset) const {
        if (level == depth) {
            size_t size = size_t(scalar_bytes(dense->dtype.storage));
            if (size_t(node) >= stored.size / size) return false;
            memcpy(static_cast<char *>(dense->data) + offset * size, stored.data + node * size, size);
            return true;
        }
        const Level *entry = sparsity->levels()->Get(level);
        int axis = sparsity->order()->Get(level);
        int64_t first = node * lengths[axis], end = first + lengths[axis];
        if (entry->is_listed()) {
            first = index_at(entry->starts_type(), entry->starts(), node);
            end = index_at(entry->starts_type(), entry->starts(), node + 1);
            if (first < 0 || end < first || end - first > lengths[axis]) return false;
        }
        for (int64_t child = first; child < end; child++) {
            int64_t index =
                entry->is_listed() ? index_at(entry->indices_type(), entry->indices(), child) : child - first;
            if (index < 0 || index >= lengths[axis] || !visit(level + 1, child, offset + index * strides[axis]))
                return false;
        }
        return true;
    }
};

} // namespace

bool scatter_sparse(const Sparsity *sparsity, Bytes stored, ::Tensor *dense) {
    Scatter scatter = {sparsity, stored, dense};
    return tensor_count(dense) == 0 || (scatter.measure_axes() && scatter.visit(0, 0, 0));
}

} // namespace schema
