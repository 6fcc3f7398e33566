// Loads and stores of feature maps.
#include "codegen/ethosu/sim/plane.h"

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
        // Pages that are never touched cost nothing, and room to spare saves touching new ones.
        workspace->bytes = MAX(2 * bytes, 1 << 20);
        workspace->data = NEW_ARRAY(workspace->arena, int64_t, ceil_div(workspace->bytes, sizeof(int64_t)));
    }
    return workspace->data;
}

Plane plane_in(Workspace *workspace, EthosuExtent extent, Range rows) {
    extent.height = (int)(rows.end - rows.start);
    return (Plane){workspace_take(workspace, extent_count(extent) * (int64_t)sizeof(int32_t)), extent, (int)rows.start};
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
    ElementBox box = whole_box(operand);
    for (Strip strip = {0}; operand->name && strip_next(operand, &box, &strip);) {
        int64_t byte = unwritten_in(memory, operand, &strip);
        if (byte >= 0)
            return fault(&operation->site, "its %s reads unwritten memory at %s", operand->name,
                         memory_place(memory, &operation->site, operand, byte));
    }
    return true;
}

static Transfer strip_transfer(const Operand *operand, const Strip *strip, int32_t *values, int64_t value_stride) {
    Transfer transfer = {.bytes = operand_at(operand, strip->address),
                         .byte_stride = operand->stride_x,
                         .value_stride = value_stride,
                         .rows = strip->pixels,
                         .length = strip->channels};
    transfer.values = values;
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
            for (int i = 0; i < ETHOSU_BRICK; i++) statement;                                                          \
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

static void zero_pixels(const Plane *plane, int y, int x, int count) {
    memset(plane_pixel(plane, y, x), 0, (size_t)count * (size_t)plane->extent.depth * sizeof(int32_t));
}

// `y` counts the rows of the padded, upscaled map.
static void load_row(const EthosuWork *work, const Operand *operand, const Plane *plane, int y) {
    int step = work->upscale ? 2 : 1, unpadded = y - work->y.pad_before;
    int left = work->x.pad_before, right = plane->extent.width - work->x.pad_after;
    bool is_padding = unpadded < 0 || y >= window_span(&work->y, work->ofm.height) - work->y.pad_after;
    if (is_padding || work->upscale == ETHOSU_UPSCALE_ZEROS) zero_pixels(plane, y, 0, plane->extent.width);
    if (is_padding || (work->upscale == ETHOSU_UPSCALE_ZEROS && unpadded % 2)) return;
    zero_pixels(plane, y, 0, left);
    zero_pixels(plane, y, right, work->x.pad_after);

    ElementBox box = whole_box(operand);
    box.y = (Range){unpadded / step, unpadded / step + 1};
    for (Strip strip = {0}; strip_next(operand, &box, &strip);) {
        int32_t *values = plane_pixel(plane, y, left + strip.x * step) + strip.c;
        widen(operand, strip_transfer(operand, &strip, values, (int64_t)step * plane->extent.depth));
    }
    for (int x = left + 1; work->upscale == ETHOSU_UPSCALE_NEAREST && x < right; x += 2)
        memcpy(plane_pixel(plane, y, x), plane_pixel(plane, y, x - 1), (size_t)plane->extent.depth * sizeof(int32_t));
}

Plane plane_load_window(const Operation *kernel, const Plane *ofm, Workspace *workspace) {
    const EthosuWork *work = &kernel->work;
    const Operand *operand = &kernel->operands[ETHOSU_IFM];
    EthosuExtent extent = operand->extent;
    extent.width = window_span(&work->x, work->ofm.width);
    int top = ofm->top * work->y.stride;
    Range rows = {top, top + window_span(&work->y, ofm->extent.height)};
    Plane plane = plane_in(workspace, extent, rows);
    for (int y = plane.top; y < rows.end; y++) load_row(work, operand, &plane, y);
    return plane;
}

Plane plane_load_rows(const Operand *operand, Range rows, Workspace *workspace) {
    ElementBox box = whole_box(operand);
    if (operand->extent.height > 1) box.y = rows;
    Plane plane = plane_in(workspace, operand->extent, box.y);
    for (Strip strip = {0}; strip_next(operand, &box, &strip);)
        widen(operand,
              strip_transfer(operand, &strip, plane_pixel(&plane, strip.y, strip.x) + strip.c, plane.extent.depth));
    return plane;
}

const int32_t *plane_broadcast_row(const Plane *operand, const Plane *ofm, int y, int32_t *spare) {
    EthosuExtent extent = operand->extent;
    int width = ofm->extent.width, depth = ofm->extent.depth;
    const int32_t *values = plane_pixel(operand, extent.height > 1 ? y : operand->top, 0);
    if (extent.width == width && extent.depth == depth) return values;
    for (int x = 0; x < width && (extent.height > 1 || y == ofm->top); x++) {
        const int32_t *pixel = values + (extent.width > 1 ? x * extent.depth : 0);
        int32_t *lanes = spare + x * depth, first = *pixel;
        if (extent.depth > 1) memcpy(lanes, pixel, (size_t)depth * sizeof *lanes);
        else
            for (int c = 0; c < depth; c++) lanes[c] = first;
    }
    return spare;
}

void plane_store(Memory *memory, const Operand *ofm, const Plane *plane) {
    ElementBox box = whole_box(ofm);
    box.y = (Range){plane->top, plane->top + plane->extent.height};
    for (Strip strip = {0}; strip_next(ofm, &box, &strip);) {
        int32_t *values = plane_pixel(plane, strip.y, strip.x) + strip.c;
        narrow(ofm->element_bytes, strip_transfer(ofm, &strip, values, plane->extent.depth));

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
