#include "codegen/tile/schedule/ranges.h"

#include <inttypes.h>

enum { HEIGHT, WIDTH }; // in the order of img2col's pairs of fields

typedef struct RangeCheck {
    const Gemm *gemm;
    RangeFault fault;
} RangeCheck;

static void need(RangeCheck *check, Opcode opcode, int slot, int64_t value) {
    const BitField *field = check->fault.field ? NULL : encoding_refuses(check->gemm->machine, opcode, slot, value);
    if (field) check->fault = (RangeFault){.field = field, .opcode = opcode, .value = value};
}

static int64_t image_length(const Gemm *gemm, int axis) {
    return gemm->operands[PRODUCT_A].axes[3 + axis].length;
}

static const Sweep1d *image_window(const Gemm *gemm, int axis) {
    return &gemm->windows[1 + axis];
}

// Where the last step starts within a panel.
static int64_t last_start(const Gemm *gemm, const Tiling *tiling, int side) {
    const int64_t *sizes = tiling->sizes;
    int64_t panel = MIN(sizes[SIZE_KA + side], gemm->k), other = sizes[SIZE_KB - side];
    bool steps_evenly = other >= gemm->k || (other % sizes[SIZE_K] == 0 && panel % sizes[SIZE_K] == 0);
    int64_t step = steps_evenly ? sizes[SIZE_K] : gemm->lanes;
    return (panel - 1) / step * step;
}

bool extract_transposes(const Gemm *gemm, const Region *matrix) {
    const RegionAxis *axes = &matrix->axes[matrix->rank - 2];
    return axes[0].stride == 1 && axes[1].stride > 1 &&
           !encoding_refuses(gemm->machine, TILE_EXTRACT, FIELD_SLOT(extract.is_transposed), true) &&
           !encoding_refuses(gemm->machine, TILE_EXTRACT, FIELD_SLOT(extract.panel_rows), gemm->k_unit);
}

static void check_extract(RangeCheck *check, const Tiling *tiling, int side, int64_t rows, int64_t depth) {
    const Gemm *gemm = check->gemm;
    bool is_turned = !gemm->gathers_weights && extract_transposes(gemm, &gemm->operands[side]);
    need(check, TILE_EXTRACT, FIELD_SLOT(extract.rows), rows);
    need(check, TILE_EXTRACT, FIELD_SLOT(extract.depth), depth);
    need(check, TILE_EXTRACT, FIELD_SLOT(extract.first_depth), last_start(gemm, tiling, side));
    need(check, TILE_EXTRACT, FIELD_SLOT(extract.panel_rows),
         is_turned ? MIN(tiling->sizes[SIZE_KA + side], gemm->k) : rows);
}

static void check_img2col(RangeCheck *check, const Tiling *tiling, int64_t pixels, int64_t depth) {
    const Gemm *gemm = check->gemm;
    int64_t width = gemm->out_width, panel = MIN(tiling->sizes[SIZE_KA], gemm->k);
    int64_t outputs[2];
    gemm_tile_outputs(gemm, pixels, outputs);
    bool starts_at_edge = outputs[HEIGHT] == 1 || (pixels % width == 0 && !gemm->starts_mid_row);
    int64_t channels = gemm->operands[PRODUCT_A].axes[1].length / gemm->whole_batches.dims[BATCH_GROUPS];
    need(check, TILE_IMG2COL, FIELD_SLOT(img2col.rows), pixels);
    need(check, TILE_IMG2COL, FIELD_SLOT(img2col.depth), depth);
    need(check, TILE_IMG2COL, FIELD_SLOT(img2col.first_row), starts_at_edge ? 0 : width - 1);
    need(check, TILE_IMG2COL, FIELD_SLOT(img2col.first_depth), last_start(gemm, tiling, PRODUCT_A));
    need(check, TILE_IMG2COL, FIELD_SLOT(img2col.channels), MIN(panel / gemm->ka_unit * gemm->lanes, channels));
    need(check, TILE_IMG2COL, FIELD_SLOT(img2col.out_width), outputs[WIDTH]);
    need(check, TILE_IMG2COL, FIELD_SLOT(img2col.pad_value), immediate_bits(gemm->scalar, gemm->options->pad_value));
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const Sweep1d *window = image_window(gemm, axis);
        need(check, TILE_IMG2COL, FIELD_SLOT(img2col.height) + axis,
             MIN(window_span(window, outputs[axis]), image_length(gemm, axis)));
        need(check, TILE_IMG2COL, FIELD_SLOT(img2col.taps) + axis, window->taps);
        need(check, TILE_IMG2COL, FIELD_SLOT(img2col.stride) + axis, window->stride);
        need(check, TILE_IMG2COL, FIELD_SLOT(img2col.dilation) + axis, window->dilation);
        need(check, TILE_IMG2COL, FIELD_SLOT(img2col.padding) + axis, window->before);
    }
}

RangeFault gemm_range_fault(const Gemm *gemm, const Tiling *tiling) {
    RangeCheck check = {.gemm = gemm};
    if (!gemm->machine->encoding) return check.fault;
    const int64_t *sizes = tiling->sizes;
    int64_t m = MIN(sizes[SIZE_M], gemm->m), k = MIN(sizes[SIZE_K], gemm->k), n = MIN(sizes[SIZE_N], gemm->n);
    need(&check, TILE_MATMUL, FIELD_SLOT(matmul.m), m);
    need(&check, TILE_MATMUL, FIELD_SLOT(matmul.k), k);
    need(&check, TILE_MATMUL, FIELD_SLOT(matmul.n), n);
    need(&check, TILE_MATMUL, FIELD_SLOT(matmul.tf32), gemm->options->tf32);
    need(&check, TILE_STORE, FIELD_SLOT(store.accumulates), tiling->splits_k);
    if (gemm_is_convolution(gemm)) check_img2col(&check, tiling, m, k);
    else check_extract(&check, tiling, PRODUCT_A, m, k);
    check_extract(&check, tiling, PRODUCT_B, n, k);
    return check.fault;
}

const char *range_fault_text(Arena *arena, RangeFault fault) {
    return format(arena, "need `%s` to be %" PRId64 " in the instruction `%s`, which holds %" PRId64 " to %" PRId64,
                  fault.field->name, fault.value, opcode_info(fault.opcode)->name, fault.field->least,
                  fault.field->most);
}

int64_t gemm_deepest_encodable(const Gemm *gemm) {
    const Machine *machine = gemm->machine;
    int64_t most = MIN(encoding_most(machine, TILE_MATMUL, FIELD_SLOT(matmul.k)),
                       encoding_most(machine, TILE_EXTRACT, FIELD_SLOT(extract.depth)));
    return gemm_is_convolution(gemm) ? MIN(most, encoding_most(machine, TILE_IMG2COL, FIELD_SLOT(img2col.depth)))
                                     : most;
}

bool gemm_can_join_rows(const Gemm *gemm) {
    RangeCheck check = {.gemm = gemm};
    int64_t rows = (gemm->machine->matrix.rows + gemm->out_width - 2) / gemm->out_width + 1;
    need(&check, TILE_IMG2COL, FIELD_SLOT(img2col.height),
         MIN(window_span(image_window(gemm, HEIGHT), rows), image_length(gemm, HEIGHT)));
    need(&check, TILE_IMG2COL, FIELD_SLOT(img2col.width), image_length(gemm, WIDTH));
    need(&check, TILE_IMG2COL, FIELD_SLOT(img2col.out_width), gemm->out_width);
    need(&check, TILE_IMG2COL, FIELD_SLOT(img2col.first_row), gemm->out_width - 1);
    return !check.fault.field;
}
