// Finds the link between two kernels, and lays it out.
//
// A kernel that computes a stripe still addresses its operands and results as whole tensors. So a link on the chip gets
// a home with the whole tensor's shape, whose offset and strides put just the stripe's part inside its buffer. The
// reader decides the layout, and the writer's home is that layout seen back through the views between them.
#include "codegen/tile/schedule/link.h"

#include "codegen/tile/schedule/plan.h"

// The axes of a convolution's image.
enum { IMAGE_NUMBER, IMAGE_CHANNEL, IMAGE_ROW, IMAGE_COLUMN, IMAGE_RANK };

static bool is_reordering(const TileStep *step) {
    return step->kind == STEP_RESHAPE || step->kind == STEP_PERMUTE;
}

static bool is_member(const TileSteps *steps, const TileStep *step) {
    vec_each(member, steps)
        if (*member == step) return true;
    return false;
}

static int references(const TileSteps *steps, const TileStep *operand) {
    int count = 0;
    vec_each(step, steps)
        vec_each(each, &(*step)->operands) count += *each == operand;
    return count;
}

static bool is_written_by(const KernelSchedule *kernels, int count, const Area *area) {
    for (int i = 0; i < count; i++)
        vec_each(step, kernels[i].steps)
            if ((*step)->has_home && (*step)->home.area == area) return true;
    return false;
}

// The one buffer in which a chain holds a step, or NULL if it reads that step in two ways or as a table.
static const TileBuffer *only_buffer(const Chain *chain, const TileStep *step) {
    const TileBuffer *found = NULL;
    vec_each(buffer, &chain->buffers) {
        if (buffer->step != step) continue;
        if (found || buffer->is_table) return NULL;
        found = buffer;
    }
    return found;
}

bool find_link(const KernelSchedule *before, int count, const KernelSchedule *reader, Link *link) {
    TileStep *read = NULL;
    vec_each(step, reader->steps) {
        vec_each(each, &(*step)->operands) {
            TileStep *operand = *each;
            if (!operand || is_member(reader->steps, operand) || !is_written_by(before, count, operand->home.area))
                continue;
            if ((read && read != operand) || ((*step)->kind == STEP_PRODUCT && each != (*step)->operands.items))
                return false;
            read = operand;
        }
    }
    bool is_product = kernel_is_product(reader->steps);
    if (!read || (!is_product && !only_buffer(&reader->chain, read))) return false;

    TileStep *written = read;
    int known_uses = references(reader->steps, read);
    bool is_private = true;
    for (; is_reordering(written); written = written->operands.items[0], known_uses = 1)
        is_private &= written->uses == known_uses;
    const TileSteps *writer = before[count - 1].steps;
    if (!is_member(writer, written) || written->home.area != read->home.area) return false;
    *link = (Link){.written = written,
                   .read = read,
                   .written_home = written->home,
                   .read_home = read->home,
                   .is_private = is_private && written->uses == known_uses + references(writer, written),
                   .product = is_product ? reader->steps->items[0] : NULL,
                   .memory = read->home.memory,
                   .axis = NO_AXIS};
    return true;
}

// Whether `extract` or `img2col` could read the product's left operand from one buffer in the stage.
static bool can_be_resident(const Machine *machine, const TileStep *product) {
    if (product->product.spatial == 0) return !product->operands.items[PRODUCT_A_SCALES];
    // Each group must start on a block of channels, at an address where an image may.
    const TileStep *image = product->operands.items[PRODUCT_A];
    int64_t groups = product->operands.items[PRODUCT_B]->shape.dims[0], channels = image->shape.dims[IMAGE_CHANNEL];
    bool has_whole_blocks = channels / groups % machine_lanes(machine, image->scalar) == 0 &&
                            machine->matrix.depth_bytes % machine->alignment == 0;
    if (product->product.spatial != 2 || (groups > 1 && !has_whole_blocks)) return false;
    return MAX(channels, image->shape.dims[IMAGE_ROW]) <= LARGEST_WINDOW;
}

int link_chip_memory(const Machine *machine, const Link *link, const KernelSchedule *writer) {
    if (!link->is_private || (link->product && !can_be_resident(machine, link->product))) return MEMORY_ABSENT;
    Role from = kernel_is_product(writer->steps) ? ROLE_SUMS : ROLE_VECTOR,
         to = link->product ? ROLE_STAGE : ROLE_VECTOR;
    bool is_in_place = from == ROLE_VECTOR && machine->roles[to] == machine->roles[from];
    return is_in_place || machine_path(machine, from, to)->bytes_per_cycle > 0 ? machine->roles[to] : MEMORY_ABSENT;
}

int64_t stripe_axis_length(const KernelSchedule *kernel, int axis) {
    const TileStep *first = kernel->steps->items[0];
    bool is_product = kernel_is_product(kernel->steps);
    const Shape *space = is_product ? &first->shape : &kernel->chain.space;
    if (axis >= space->rank || space->dims[axis] == 1) return 0;
    return (is_product ? gemm_has_stripes(first, axis) : !(kernel->chain.reduced_axes >> axis & 1)) ? space->dims[axis]
                                                                                                    : 0;
}

// The axis of a view's operand that is `axis` of the view, or NO_AXIS if a reshape splits or joins it.
static int axis_before_view(const TileStep *view, int axis) {
    if (view->kind == STEP_PERMUTE) return view->axes[axis];
    const Shape *before = &view->operands.items[0]->shape;
    for (int i = 0; i < before->rank; i++)
        if (before->dims[i] == view->shape.dims[axis] &&
            shape_product(before, 0, i) == shape_product(&view->shape, 0, axis))
            return i;
    return NO_AXIS;
}

bool link_follow_axis(Link *link, const KernelSchedule *writer, const KernelSchedule *reader, int *axis) {
    link->axis = *axis;
    link->window = NO_WINDOW;
    if (*axis == NO_AXIS) return true;
    if (!link->product) {
        const TileStep *pool = only_buffer(&reader->chain, link->read)->pool;
        if ((pool ? pool : link->read)->shape.dims[*axis] != reader->chain.space.dims[*axis]) return false;
        if (pool) link->window = pool->windows[*axis];
    } else if (link->product->product.spatial > 0) {
        link->axis = *axis == link->product->product.out_order[0] ? IMAGE_NUMBER : IMAGE_ROW;
        if (link->axis == IMAGE_ROW) link->window = link->product->product.windows[1];
    }
    *axis = link->axis;
    for (const TileStep *view = link->read; view != link->written && *axis != NO_AXIS; view = view->operands.items[0])
        *axis = axis_before_view(view, *axis);
    return *axis != NO_AXIS && stripe_axis_length(writer, *axis) == link->written->shape.dims[*axis];
}

static Shape stripe_shape(const Link *link, int64_t count) {
    Shape shape = link->read->shape;
    if (link->axis != NO_AXIS) shape.dims[link->axis] = count;
    return shape;
}

// All the matrices of a batch, one under another in NZ.
static Region matrices_in_nz(const Machine *machine, const Link *link, const Shape *shape, int64_t *elements) {
    Scalar scalar = link->read->scalar;
    int64_t lanes = machine_lanes(machine, scalar), depth = shape->dims[shape->rank - 1];
    int64_t rows = shape_product(shape, 0, shape->rank - 1);
    Region region = region_nz(link->memory, scalar, shape->dims[shape->rank - 2], depth, rows, lanes);
    region_slice(&region, 1, 0, depth); // One block is a plain axis.
    for (int axis = shape->rank - 3; axis >= 0; axis--) {
        region_insert(&region, 0, shape->dims[axis]);
        region.axes[0].stride = shape_product(shape, axis + 1, shape->rank - 1) * lanes;
    }
    *elements = rows * round_up(depth, lanes);
    return region;
}

// Images in C1HWC0, each starting where `img2col` may.
static Region images_in_blocks(const Machine *machine, const Link *link, const Shape *shape, int64_t *elements) {
    Scalar scalar = link->read->scalar;
    const int64_t *dims = shape->dims;
    int64_t lanes = machine_lanes(machine, scalar), row = dims[IMAGE_COLUMN] * lanes, block = dims[IMAGE_ROW] * row;
    int64_t image = round_up(ceil_div(dims[IMAGE_CHANNEL], lanes) * block, machine->alignment / scalar_bytes(scalar));
    Region region = {
        .memory = link->memory,
        .scalar = scalar,
        .rank = IMAGE_RANK,
        .axes = {[IMAGE_NUMBER] = {.length = dims[IMAGE_NUMBER], .stride = image},
                 [IMAGE_CHANNEL] = {.length = dims[IMAGE_CHANNEL], .stride = 1, .block = lanes, .block_stride = block},
                 [IMAGE_ROW] = {.length = dims[IMAGE_ROW], .stride = row},
                 [IMAGE_COLUMN] = {.length = dims[IMAGE_COLUMN], .stride = lanes}}};
    region_slice(&region, IMAGE_CHANNEL, 0, dims[IMAGE_CHANNEL]); // One block is a plain axis.
    *elements = dims[IMAGE_NUMBER] * image;
    return region;
}

// A dense layout with the axes in the order of the planned home, but with the stripes' axis outermost. The stripes then
// have separate ranges of addresses, which is what flags keep apart.
static Region dense_by_stripes(const Link *link, const Shape *shape, int64_t *elements) {
    int planned[MAX_REGION_RANK], order[MAX_REGION_RANK], count = 0;
    region_order(&link->read_home, planned);
    if (link->axis != NO_AXIS) order[count++] = link->axis;
    for (int i = 0; i < shape->rank; i++)
        if (planned[i] != link->axis) order[count++] = planned[i];
    *elements = shape_count(shape);
    return region_ordered(link->memory, link->read->scalar, shape, order);
}

static Region lay_out(const Machine *machine, const Link *link, const Shape *shape, int64_t *elements) {
    if (!link->product || link->memory == machine->roles[ROLE_MAIN]) return dense_by_stripes(link, shape, elements);
    return (link->product->product.spatial ? images_in_blocks : matrices_in_nz)(machine, link, shape, elements);
}

int64_t link_bytes(const Machine *machine, const Link *link, int64_t count) {
    int64_t elements;
    Shape shape = stripe_shape(link, count);
    lay_out(machine, link, &shape, &elements);
    return round_up(elements * scalar_bytes(link->read->scalar), machine->alignment);
}

bool link_set_homes(const Machine *machine, const Link *link, Area *buffer, IndexRange range) {
    if (!link->is_private) return true;
    bool is_on_chip = link->memory != machine->roles[ROLE_MAIN];
    int64_t elements;
    Shape shape = is_on_chip ? stripe_shape(link, range.count) : link->read->shape;
    Region home = lay_out(machine, link, &shape, &elements);
    home.area = is_on_chip ? buffer : link->read_home.area;
    if (is_on_chip && link->axis != NO_AXIS) {
        RegionAxis *axis = &home.axes[link->axis];
        axis->length = link->read->shape.dims[link->axis];
        home.offset -= range.start * axis->stride * scalar_bytes(home.scalar);
    }
    link->read->home = home;
    for (const TileStep *view = link->read; view != link->written; view = view->operands.items[0])
        if (!region_before_view(view, &home)) return false;
    link->written->home = home;
    return true;
}

void link_restore_homes(const Link *link) {
    link->read->home = link->read_home;
    link->written->home = link->written_home;
}

IndexRange link_resident_rows(const Link *link, IndexRange range) {
    Shape shape = stripe_shape(link, range.count);
    if (link->product->product.spatial == 0)
        return (IndexRange){.start = 0, .count = shape_product(&shape, 0, shape.rank - 1)};
    return (IndexRange){.start = link->axis == IMAGE_ROW ? range.start : 0, .count = shape.dims[IMAGE_ROW]};
}
