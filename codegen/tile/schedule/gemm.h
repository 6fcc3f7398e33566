// A matmul or a convolution as a batch of matrix products, and the buffers that a tiling of it needs.
#pragma once

#include "codegen/tile/emit/emitter.h"
#include "codegen/tile/machine/encoding.h"
#include "codegen/tile/ops/steps.h"
#include "codegen/tile/schedule/space.h"

// The axes of a convolution's batch. It has more than one row only if each output row is a product of its own.
enum { BATCH_GROUPS, BATCH_IMAGES, BATCH_PLANES, BATCH_ROWS };

// A product, or the share of one that a core or a stripe computes.
typedef struct Gemm {
    const Machine *machine;
    ChipSpace space;
    const ProductOptions *options;
    Scalar scalar;
    int64_t lanes;                          // the elements that one step of the engine takes along K
    int64_t m, k, n;                        // the sizes of one product; in a 3-D convolution, `k` covers one depth tap
    int64_t k_unit;                         // a tile's depth along K is a multiple of this
    int64_t ka_unit;                        // the depth of the left operand's panels is a multiple of this
    Shape batches;                          // the products, each of those sizes
    Region operands[PRODUCT_OPERANDS], out; // with MEMORY_ABSENT for those left out; an image is (N, C, D, H, W)
    Sweep1d windows[3];
    int64_t out_width;
    bool gathers_weights; // the weights are not stored in FractalZ, so their loads must rearrange them

    // In a share, `m`, `n` and `batches` are its own sizes, and these say where it lies in the whole.
    int64_t first_row, first_column, first_batch[MAX_RANK];
    int64_t whole_m, whole_n;
    Shape whole_batches;
    bool starts_mid_row; // some share of a convolution starts within a row of the image

    // If the left operand is resident: the rows of the image, or of all the batch's matrices, that the stage holds.
    IndexRange resident_rows;
} Gemm;

// Describes a product step. Its operands need not have homes yet, if the question is only whether it fits.
Gemm gemm_of(const Machine *machine, const TileStep *step);

static inline bool gemm_is_convolution(const Gemm *gemm) {
    return gemm->options->spatial > 0;
}

static inline bool gemm_has(const Gemm *gemm, int operand) {
    return gemm->operands[operand].memory != MEMORY_ABSENT;
}

// Whether the kernel before has left the left operand in the stage, in NZ or C1HWC0, so that it needs no panels.
static inline bool gemm_is_resident(const Gemm *gemm) {
    return gemm->operands[PRODUCT_A].memory == gemm->machine->roles[ROLE_STAGE];
}

// A product can be shared out along each axis of its batch, then along its rows, and last along its columns.
static inline int gemm_axis_count(const Gemm *gemm) {
    return gemm->batches.rank + 2;
}

int64_t gemm_axis_length(const Gemm *gemm, int axis);
// Keeps only a range of one of those axes.
void gemm_narrow(Gemm *gemm, int axis, IndexRange range);
// Whether ranges of that axis of the step's result are shares of the product, and if so keeps only one of them.
bool gemm_has_stripes(const TileStep *step, int result_axis);
void gemm_narrow_to_stripe(Gemm *gemm, const TileStep *step, int result_axis, IndexRange range);

// The depth taps that an output plane needs.
IndexRange gemm_depth_taps(const Gemm *gemm, int64_t plane);

// The buffers of a product. All but the last come in pairs: for the left operand and the right one, or for the bias and
// the scale. A panel is a block of an operand in the stage, and a tile is the part of a panel that one matmul command
// reads.
typedef enum RingKind {
    RING_PANELS,
    RING_TILES = RING_PANELS + 2,
    RING_MX_SCALES = RING_TILES + 2,
    RING_STAGED_ROWS = RING_MX_SCALES + 2,
    RING_ROWS = RING_STAGED_ROWS + 2,
    RING_SUMS = RING_ROWS + 2,
    RING_COUNT,
} RingKind;

// A ring buffer: slots of one size that are used in turn, so that one can be filled while another is read.
typedef struct SlotRing {
    Role role;
    int64_t address, slot_bytes, slots;
} SlotRing;

// A number that a command would need, and that its field cannot hold.
typedef struct RangeFault {
    const BitField *field; // NULL if there is no such number
    Opcode opcode;
    int64_t value;
} RangeFault;

// A tiling with every size chosen. The stage holds `m1` rows of the left operand and `n1` columns of the right one,
// with all of K; where one is 0, that operand's panels only pass through.
typedef struct GemmPlan {
    Tiling tiling;
    SlotRing rings[RING_COUNT];
    RangeFault beyond_range; // if the plan does not fit the chip's instructions
    int overflowing_memory;  // if the plan does not fit, the memory that is too small
    int64_t needed_bytes;    // the bytes that the plan needs of that memory
} GemmPlan;

// Lays out the least buffers, and then doubles those that there is room for. False if even the least do not fit.
bool gemm_plan(const Gemm *gemm, const Tiling *tiling, GemmPlan *plan);
// How many products a block of the right operand meets before the next: all of a convolution's images, planes and rows.
int64_t gemm_batches_per_block(const Gemm *gemm, const Tiling *tiling);
// `pinned`, with the smallest size that is legal in place of each that it leaves open.
Tiling gemm_least_tiling(const Gemm *gemm, const Tiling *pinned);
// The bytes of an operand's panel, without MX scales. `side` is PRODUCT_A or PRODUCT_B.
int64_t gemm_panel_bytes(const Gemm *gemm, const Tiling *tiling, int side);

// The most rows and columns of the output image that a tile of `m` pixels spans.
void gemm_tile_outputs(const Gemm *gemm, int64_t m, int64_t outputs[2]);
// The pixels of the largest window that such a tile reads.
int64_t gemm_window_pixels(const Gemm *gemm, int64_t m);

// What the slots of a plan's rings hold on one core.
typedef struct RingCaches RingCaches;

RingCaches *ring_caches_new(Arena *arena, const GemmPlan *plan);
// `plan` is for this share or a larger one. Weights that an earlier share with the same `caches` left in the stage are
// not loaded again.
void emit_gemm(Emitter *emitter, const Gemm *gemm, const GemmPlan *plan, RingCaches *caches);
