// A partitioned function as the hardware will see it: buffers, and steps that read and write boxes within them.
// It says what is computed. How it is cut up, and where it lies, is for the schedule and the plan.
#pragma once

#include "codegen/ethosu/hardware/cost.h"
#include "codegen/ethosu/ops/native.h"
#include "codegen/partition.h"

enum {
    ETHOSU_MAX_LENGTH = 1 << 16, // of a feature map along any axis
    ETHOSU_MAX_STEPS = 1 << 18,  // about as many as the longest command stream holds
};

typedef struct Buffer {
    const Node *node; // the value that it was made for
    int64_t bytes;
    const void *data;      // of a constant; else NULL
    bool is_exposed;       // it is a tensor of the file, so it is dense and lies in the arena
    struct Buffer *reuses; // the buffer that it is computed over, in place. No step names it then
    int region;
    int index;       // among the program's buffers, unless it is a constant
    int first, last; // the steps that use it
} Buffer;

typedef VEC(Buffer *) Buffers;

// A box of elements within a buffer. Offsets and strides are in bytes.
typedef struct FeatureMap {
    Buffer *buffer; // NULL for an operand that a kernel does not have
    EthosuExtent size;
    int64_t offset, stride_y, stride_x;
    int64_t stride_brick; // from one run of 16 channels to the next
    bool bricks;          // NHCWB16
    Scalar type;
    int32_t zero_point;
} FeatureMap;

// Where a kernel of a chain finds an operand.
typedef enum OperandSource { OPERAND_ABSENT, OPERAND_FROM_MAP, OPERAND_FROM_CHAIN, OPERAND_FROM_SCALAR } OperandSource;

typedef struct KernelOperand {
    OperandSource source;
    int index; // the role of one of the step's maps, or the place in the chain of the kernel that makes it
    int32_t scalar;
    Scalar type;
} KernelOperand;

// A kernel of a chain, with its operands in the order of its call.
typedef struct ChainLink {
    const Node *node;
    const NativeCall *call;
    KernelOperand operands[2];
} ChainLink;

// Weights that several operators use. They are stored once, so no user cuts them into slices, and all read them in the
// order that suits the largest.
typedef struct SharedWeights {
    const struct Step *largest_user;
    int user_count;
    bool scales_lie_apart; // the users differ in their scales or biases
} SharedWeights;

// One kernel's worth of work, before it is cut into stripes and slices. Or, without a call, a turn of the CPU.
typedef struct Step {
    const Node *node; // NULL where the CPU only hands tensors over
    const NativeCall *call;
    struct Filter *filter;        // the constants of a convolution
    const SharedWeights *shared;  // if other operators have the same weights
    const struct Chunk *computed; // in place of those: where they lie in its second map, which earlier steps fill
    const Buffer *operand;        // or a small constant among its maps, which may likewise be copied to SRAM
    FeatureMap maps[ETHOSU_MAP_COUNT];
    EthosuWindow y, x;         // with only the padding that is touched
    EthosuBroadcast broadcast; // of IFM2, which is the only map that repeats
    bool swaps_operands;       // the call's first operand is IFM2
    int32_t scalar;            // the value of IFM2, if `broadcast` says that it is a scalar
    // The hardware is given its rows as columns, since its maps are too narrow to fill the MAC array.
    bool is_sideways;
    bool stores_transposed; // a copy stores its columns as channels. Its OFM is described as it is stored
    const ChainLink *links; // the elementwise kernels that follow it in a chain. Its OFM is then that of the last
    int link_count;
    Buffers held; // what the CPU uses
} Step;

// One `ethos-u` operator.
typedef struct NpuCall {
    const Segment *segment;
    Nodes inputs, outputs; // state that it updates in place is among the inputs alone
    int first, end;        // its steps
} NpuCall;

// Choices that are made before any schedule, and can be judged only by one.
typedef struct PlacementOptions {
    bool reorders;                // the NPU's nodes need not keep the order of the source
    bool copies_early_parts;      // a part of a concat that is made long before the others waits in a buffer of its own
    bool uses_resource_variables; // the user's choice: no call updates state in place
} PlacementOptions;

// What has been worked out for one program of a function, and holds for the others.
typedef struct SearchCache {
    Map weights;         // of convolutions, by a hash of their values
    Map blocks;          // from the hash of a kernel to its best Blocking
    const Tensor *curve; // the table for tanh and sigmoid, where a generation needs one
} SearchCache;

typedef struct Program {
    Context *ctx;
    const EthosuSystem *system;
    Function *function;
    Partition partition;
    VEC(Step) steps; // the first and the last are the CPU's, and so is one on each side of a call
    Buffers buffers; // without constants
    VEC(NpuCall) calls;
    Map tensors;     // from a node to its exposed buffer
    Nodes variables; // the parameters that a call, or an LSTM on the CPU, overwrites with their next value
    PlacementOptions options;
    SearchCache *cache;
    bool is_reordered;       // some nodes are not in the order of the source
    int64_t early_bytes;     // the most room that a concat holds for other parts while an early one waits
    const Node *too_long_at; // the first node whose steps were left out, as there were too many
} Program;

// Gives each value of a partitioned function a place, and adds the copies that this needs. Reports and returns NULL if
// there are too many steps.
Program *ethosu_program_build(Context *ctx, Function *function, const Partition *partition, const EthosuSystem *system,
                              PlacementOptions options, SearchCache *cache);
// The nodes of a segment in an order that keeps few bytes alive, and producers next to their consumers.
Nodes ethosu_order_nodes(Arena *arena, const Segment *segment);
// Lets elementwise steps work in place, finds each buffer's life, and chooses its region and layout.
void ethosu_choose_layouts(Program *program);
// Sets `operand` in the steps that have one, and moves that to a buffer which a DMA can copy.
void ethosu_gather_operands(Program *program);
// Once layouts are chosen: the SRAM that buffers take at each step if every step runs whole, and the most of that.
const int64_t *ethosu_live_bytes(Arena *arena, const Program *program);
int64_t ethosu_peak_bytes(Arena *arena, const Program *program);

// The region that the schedule's budget is for.
static inline int ethosu_sram_region(const EthosuSystem *system) {
    return ethosu_has_fast_region(system) ? ETHOSU_REGION_FAST : ETHOSU_REGION_ARENA;
}

// Whether weights are read any faster for being copied to SRAM.
static inline bool ethosu_can_stage(const EthosuSystem *system) {
    return system->constants_port != system->fast_port;
}

static inline Buffer *buffer_storage(Buffer *buffer) {
    return buffer->reuses ? buffer->reuses : buffer;
}

static inline bool step_has_own_scales(const Step *step) {
    return step->shared && step->shared->scales_lie_apart;
}

// Returns what is the same for all steps that one copy of their constants in SRAM can serve, or NULL if there are none.
static inline const void *step_constants(const Step *step) {
    if (step->shared) return step->shared;
    return step->filter ? (const void *)step->filter : step->operand;
}

// Loops over the maps that a step has, the OFM last.
#define step_each_map(map, step)                                                                                       \
    for (__typeof__(*(step)->maps) *map = (step)->maps; map < (step)->maps + ETHOSU_MAP_COUNT; map++)                  \
        if (map->buffer)

// The rows or columns that one position of a window covers.
static inline int window_span(const EthosuWindow *window) {
    return (window->taps - 1) * window->dilation + 1;
}

// Whether two maps have the same elements at the same offsets in their buffers.
static inline bool maps_coincide(const FeatureMap *a, const FeatureMap *b) {
    return a->offset == b->offset && memcmp(&a->size, &b->size, sizeof a->size) == 0 &&
           scalar_bytes(a->type) == scalar_bytes(b->type) && (a->size.height == 1 || a->stride_y == b->stride_y) &&
           (a->size.width == 1 || a->stride_x == b->stride_x);
}

// The bytes from the start of a row of the map to its end, if its stride along the row is not negative.
static inline int64_t map_row_bytes(const FeatureMap *map) {
    int element_bytes = scalar_bytes(map->type);
    int64_t last_pixel = (map->size.width - 1) * map->stride_x;
    if (!map->bricks) return last_pixel + map->size.depth * element_bytes;
    return last_pixel + (map->size.depth - 1) / ETHOSU_BRICK * map->stride_brick + ETHOSU_BRICK * element_bytes;
}

// Whether each row of the map lies within one row of its buffer, when that is read as rows of `stride_y` bytes.
static inline bool map_has_rows(const FeatureMap *map) {
    return map->stride_y > 0 && map->stride_x >= 0 && map->offset % map->stride_y + map_row_bytes(map) <= map->stride_y;
}
