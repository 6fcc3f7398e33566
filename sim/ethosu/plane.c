// Loads and stores of feature maps.
#include "sim/ethosu/plane.h"

// Rows of elements in memory, and the rows of a plane that they correspond to.
typedef struct Transfer {
    uint8_t *bytes;
    int32_t *values;
    int64_t byte_stride, value_stride;
    int64_t rows, length;
} Transfer;

void *workspace_take(Workspace *workspace, int64_t bytes) {
    if (bytes > workspace->bytes) {
        arena_rewind(workspace->arena, (ArenaMark){0});
        workspace->data = NEW_ARRAY(workspace->arena, int64_t, ceil_div(bytes, sizeof(int64_t)));
        workspace->bytes = bytes;
    }
    return workspace->data;
}

Plane plane_in(Workspace *workspace, EthosuExtent extent) {
    return (Plane){workspace_take(workspace, extent_count(extent) * (int64_t)sizeof(int32_t)), extent};
}

// The first unwritten byte of a strip, or -1.
static int64_t unwritten_in(const Memory *memory, const Operand *operand, const Strip *strip) {
    int64_t bytes = (int64_t)strip->channels * operand->element_bytes, found = -1;
    int together = operand->stride_x == bytes ? strip->pixels : 1;
    for (int x = 0; x < strip->pixels && found < 0; x += together) {
        int64_t start = strip->address + x * operand->stride_x;
        found = memory_unwritten(memory, (Range){start, start + bytes * together});
    }
    return found;
}

bool check_written(const Memory *memory, const Operation *operation, int role) {
    const Operand *operand = &operation->operands[role];
    Box box = whole_box(operand);
    for (Strip strip = {0}; operand->name && strip_next(operand, &box, &strip);) {
        int64_t byte = unwritten_in(memory, operand, &strip);
        if (byte >= 0)
            return fault(&operation->site, "its %s reads unwritten memory at %s", operand->name,
                         memory_place(memory, &operation->site, operand, byte));
    }
    return true;
}

static Transfer strip_transfer(const Memory *memory, const Operand *operand, const Strip *strip, int32_t *values,
                               int64_t value_stride) {
    Transfer transfer = {
        memory->bytes + strip->address, values, operand->stride_x, value_stride, strip->pixels, strip->channels};
    if (value_stride == strip->channels && operand->stride_x == value_stride * operand->element_bytes) {
        transfer.length *= transfer.rows;
        transfer.rows = 1;
    }
    return transfer;
}

// Runs `statement` on each `element` in memory and its `value` in the plane. A brick's row has a loop of its own,
// whose fixed length becomes a few vector instructions.
#define FOR_EACH_ELEMENT(transfer, Element, statement)                                                                 \
    for (int64_t row = 0; row < (transfer).rows; row++) {                                                              \
        Element *restrict element = (Element *)((transfer).bytes + row * (transfer).byte_stride);                      \
        int32_t *restrict value = (transfer).values + row * (transfer).value_stride;                                   \
        if ((transfer).length == ETHOSU_BRICK) {                                                                       \
            _Pragma("GCC ivdep") for (int i = 0; i < ETHOSU_BRICK; i++) statement;                                     \
        } else {                                                                                                       \
            for (int64_t i = 0; i < (transfer).length; i++) statement;                                                 \
        }                                                                                                              \
    }

VECTORISED static void widen(const Operand *operand, Transfer transfer) {
    int32_t zero_point = operand->zero_point;
    if (operand->element_bytes == 4) {
        FOR_EACH_ELEMENT(transfer, int32_t, value[i] = element[i])
    } else if (operand->element_bytes == 2 && operand->is_signed) {
        FOR_EACH_ELEMENT(transfer, int16_t, value[i] = element[i] - zero_point)
    } else if (operand->element_bytes == 2) {
        FOR_EACH_ELEMENT(transfer, uint16_t, value[i] = element[i] - zero_point)
    } else if (operand->is_signed) {
        FOR_EACH_ELEMENT(transfer, int8_t, value[i] = element[i] - zero_point)
    } else {
        FOR_EACH_ELEMENT(transfer, uint8_t, value[i] = element[i] - zero_point)
    }
}

VECTORISED static void narrow(int element_bytes, Transfer transfer) {
    if (element_bytes == 4) {
        FOR_EACH_ELEMENT(transfer, int32_t, element[i] = value[i])
    } else if (element_bytes == 2) {
        FOR_EACH_ELEMENT(transfer, uint16_t, element[i] = (uint16_t)value[i])
    } else {
        FOR_EACH_ELEMENT(transfer, uint8_t, element[i] = (uint8_t)value[i])
    }
}

// Zeroes all that lies outside `inner`.
static void pad(const Plane *plane, const Box *inner) {
    size_t width = (size_t)plane->extent.width, pixel = (size_t)plane->extent.depth * sizeof(int32_t);
    for (int y = 0; y < plane->extent.height; y++) {
        bool is_inner = y >= inner->y.start && y < inner->y.end;
        memset(plane_pixel(plane, y, 0), 0, (is_inner ? (size_t)inner->x.start : width) * pixel);
        if (is_inner) memset(plane_pixel(plane, y, inner->x.end), 0, (width - (size_t)inner->x.end) * pixel);
    }
}

// The input stands at the even rows and columns of `inner`. This fills in the others.
static void upscale(const Plane *plane, const Box *inner, EthosuUpscale mode) {
    size_t bytes = (size_t)plane->extent.depth * sizeof(int32_t);
    for (int64_t y = inner->y.start; y < inner->y.end; y++) {
        for (int64_t x = inner->x.start; x < inner->x.end; x++) {
            int64_t down = (y - inner->y.start) % 2, right = (x - inner->x.start) % 2;
            if (!down && !right) continue;
            if (mode == ETHOSU_UPSCALE_ZEROS) memset(plane_pixel(plane, y, x), 0, bytes);
            else memcpy(plane_pixel(plane, y, x), plane_pixel(plane, y - down, x - right), bytes);
        }
    }
}

Plane plane_load(const Memory *memory, const Operation *kernel, EthosuMapRole role, Workspace *workspace) {
    const EthosuWork *work = &kernel->work;
    const Operand *operand = &kernel->operands[role];
    EthosuExtent extent = operand->extent;
    if (role == ETHOSU_IFM) {
        extent.height = window_span(&work->y, work->ofm.height);
        extent.width = window_span(&work->x, work->ofm.width);
    }
    Plane plane = plane_in(workspace, extent);
    Box inner = {{work->y.pad_before, extent.height - work->y.pad_after},
                 {work->x.pad_before, extent.width - work->x.pad_after}};
    if (work_is_padded(work)) pad(&plane, &inner);

    int step = work->upscale ? 2 : 1;
    Box box = whole_box(operand);
    for (Strip strip = {0}; strip_next(operand, &box, &strip);) {
        int32_t *pixel = plane_pixel(&plane, inner.y.start + strip.y * step, inner.x.start + strip.x * step);
        widen(operand, strip_transfer(memory, operand, &strip, pixel + strip.c, (int64_t)step * extent.depth));
    }
    if (work->upscale) upscale(&plane, &inner, work->upscale);
    return plane;
}

void plane_store(Memory *memory, const Operand *ofm, const Plane *plane) {
    Box box = whole_box(ofm);
    for (Strip strip = {0}; strip_next(ofm, &box, &strip);) {
        int32_t *values = plane_pixel(plane, strip.y, strip.x) + strip.c;
        narrow(ofm->element_bytes, strip_transfer(memory, ofm, &strip, values, plane->extent.depth));

        int64_t bytes = (int64_t)strip.channels * ofm->element_bytes;
        int together = ofm->stride_x == bytes ? strip.pixels : 1;
        if (ofm->bricks && strip.channels < ETHOSU_BRICK)
            memory_mark(memory, (Range){strip.address, strip.address + strip.pixels * ofm->stride_x}, false);
        for (int x = 0; x < strip.pixels; x += together) {
            int64_t start = strip.address + x * ofm->stride_x;
            memory_mark(memory, (Range){start, start + bytes * together}, true);
        }
    }
}
