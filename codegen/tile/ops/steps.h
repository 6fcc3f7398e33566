// A model as the few kinds of work that a tile NPU does: views, vector operations and products.
#pragma once

#include "codegen/tile/machine/machine.h"
#include "codegen/tile/schedule/region.h"

typedef enum StepKind {
    STEP_INPUT, // a dense tensor that the host writes
    STEP_CONSTANT,

    STEP_RESHAPE, // it may also give the bits another type
    STEP_PERMUTE,
    STEP_SLICE,
    STEP_BROADCAST,
    STEP_CONCAT,
    STEP_PACK, // its operand in another layout, as weights are in the matrix engine's

    STEP_VECTOR, // one vector command, or TILE_COPY. Operands have its rank, and broadcast or are reduced
    STEP_POOL,   // reduces each window of its first operand; with any other opcode, it takes one tap of each window
    STEP_PRODUCT,

    STEP_OUTPUT, // its operand as a dense tensor that the host reads
    STEP_HOST,   // a function on the host: its operands are STEP_OUTPUTs, and STEP_INPUTs follow it
} StepKind;

// A sliding window along one axis.
typedef struct Sweep1d {
    int64_t taps, stride, dilation, before;
} Sweep1d;

#define NO_WINDOW ((Sweep1d){.taps = 1, .stride = 1, .dilation = 1})

// The input that a tap of window number `index` reads.
static inline int64_t window_place(const Sweep1d *window, int64_t index, int64_t tap) {
    return index * window->stride + tap * window->dilation - window->before;
}

// The input that `count` windows in a row cover.
static inline int64_t window_span(const Sweep1d *window, int64_t count) {
    return (count - 1) * window->stride + (window->taps - 1) * window->dilation + 1;
}

// How many of `length` inputs `count` windows in a row read.
int64_t window_coverage(const Sweep1d *window, int64_t count, int64_t length);

typedef enum TileSize { SIZE_M, SIZE_K, SIZE_N, SIZE_KA, SIZE_KB, SIZE_M1, SIZE_N1, TILE_SIZE_COUNT } TileSize;
typedef enum LoopOrder { ORDER_ANY, ORDER_M_OUTER, ORDER_N_OUTER } LoopOrder;

// The tile sizes of a product, as `R.pin_tiles` has them, with 0 for what is left to the search. One command multiplies
// `m` by `k` by `n`. The operands' panels are `ka` and `kb` deep, and the stage holds `m1` rows and `n1` columns.
typedef struct Tiling {
    int64_t sizes[TILE_SIZE_COUNT];
    LoopOrder order;
    bool splits_k;
} Tiling;

// The keyword of a size.
const char *tile_size_name(TileSize size);

// The operands of a product. Those after the second may be NULL.
//   matmul:      (batch..., M, K) and (batch..., N, K) give (batch..., M, N)
//   convolution: (N, C, spatial...) and (groups, depth taps, outputs of a group, K), where K may be
//                two axes: the inputs of a group, and the taps of a plane
// The bias and the scale have an element for each output channel.
enum { PRODUCT_A, PRODUCT_B, PRODUCT_BIAS, PRODUCT_SCALE, PRODUCT_A_SCALES, PRODUCT_B_SCALES, PRODUCT_OPERANDS };

typedef struct ProductOptions {
    int spatial;                    // 0 for a matmul
    Sweep1d windows[3];             // depth, height and width
    int out_order[MAX_REGION_RANK]; // a convolution's result axes, listed as (N, C, spatial...)
    double pad_value;
    Tf32Mode tf32;
    int32_t zero_point;
    double low, high;
    int64_t macs; // the multiplications that the model asks for, without padding
    bool is_pinned;
    Tiling pinned;
    Span pin_span;
    Nodes absorbed; // the operators before `node` that it also computes
} ProductOptions;

typedef struct TileStep TileStep;
typedef VEC(TileStep *) TileSteps;

struct TileStep {
    StepKind kind;
    Scalar scalar;
    Shape shape;
    TileSteps operands;
    Node *node;       // the node that the step helps to compute
    int channel_axis; // the channels' axis if the value derives from a convolution, else -1
    int64_t macs;     // of a vector step: the multiplications of a convolution that it does
    bool is_shared;   // several operators read it
    union {
        const void *data;          // constant
        int axes[MAX_REGION_RANK]; // permute
        struct {
            int axis; // concat too
            int64_t start, step;
        } slice;
        struct {
            Region layout, scatter; // the result, and where the operand lies within it; the rest is zeros
            int64_t bytes;
        } pack;
        struct {
            Opcode opcode;
            Sweep1d windows[MAX_REGION_RANK]; // of a pool
            int64_t tap[MAX_REGION_RANK];     // which tap of the window a pool takes, if it does not reduce
            double pad_value;                 // what such a tap gives outside the input
        };
        ProductOptions product;
    };

    // Filled by planning.
    int uses;
    bool has_home;
    Region home;
    TileSteps *chain; // the chain that a vector step or pool belongs to
};

static inline bool step_is_tap(const TileStep *step) {
    return step->kind == STEP_POOL && !opcode_is_reduction(step->opcode);
}

typedef struct StepBuilder {
    Context *ctx;
    Arena *arena;
    const Machine *machine;
    TileSteps steps; // in an order in which they can run
    Node *node;      // the node that new steps belong to
} StepBuilder;

// `operands` may hold NULL.
TileStep *step_new(StepBuilder *builder, StepKind kind, Scalar scalar, const Shape *shape, TileStep *const *operands,
                   int count);
// `data` must outlive the steps.
TileStep *step_constant(StepBuilder *builder, Scalar scalar, const Shape *shape, const void *data);
TileStep *step_number(StepBuilder *builder, Scalar scalar, double value);

// Whether it is a constant, or elements of one in another arrangement.
bool step_is_constant_view(const TileStep *step);
TileStep *step_reshape(StepBuilder *builder, TileStep *x, const Shape *shape);
// Puts axes of length 1 in front.
TileStep *step_at_rank(StepBuilder *builder, TileStep *x, int rank);
// Lays all the elements of `x` along one of `rank` axes.
TileStep *step_along(StepBuilder *builder, TileStep *x, int axis, int rank);
TileStep *step_permute(StepBuilder *builder, TileStep *x, const int *axes);
// Swaps the last two axes.
TileStep *step_transpose(StepBuilder *builder, TileStep *x);
TileStep *step_slice(StepBuilder *builder, TileStep *x, int axis, int64_t start, int64_t count, int64_t step);
TileStep *step_broadcast(StepBuilder *builder, TileStep *x, const Shape *shape);
TileStep *step_concat(StepBuilder *builder, TileStep *const *parts, int count, int axis);
// `source` is scattered into so many zeros, which are then seen as `layout`.
TileStep *step_pack(StepBuilder *builder, TileStep *source, const Region *scatter, const Region *layout,
                    int64_t elements);

TileStep *step_convert(StepBuilder *builder, TileStep *x, Scalar scalar);
TileStep *step_unary(StepBuilder *builder, Opcode opcode, TileStep *x);
TileStep *step_binary(StepBuilder *builder, Opcode opcode, TileStep *a, TileStep *b);
// A binary step whose second operand is a number of the type of `x`.
TileStep *step_with(StepBuilder *builder, Opcode opcode, TileStep *x, double number);
// An infinite limit is none.
TileStep *step_clamp(StepBuilder *builder, TileStep *x, double low, double high);
// `table` has LOOKUP_ENTRIES entries, by the bits of an index.
TileStep *step_lookup(StepBuilder *builder, TileStep *indices, Scalar scalar, const void *table);
// Bit i of `axes` stands for axis i, which is left with length 1. A sum has the type of the matrix engine's.
TileStep *step_reduce(StepBuilder *builder, Opcode opcode, TileStep *x, uint32_t axes);
