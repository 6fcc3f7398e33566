// The fields of the Ethos-U85's registers, and the sizes of its buffers. KERNEL_STRIDE is as on the U55.
#pragma once

#include "codegen/ethosu/u55/isa.h"

// These are the fields of registers, as masks for `ethosu_field` and `ethosu_pack`.
enum {
    U85_PRECISION_SIGNED = 0x0001,
    U85_PRECISION_IFM_SIZE = 0x000C, // log2 of an element's bytes, for IFM2 too
    U85_PRECISION_OFM_SIZE = 0x0006,
    U85_PRECISION_BRICKS = 0x0040,
    U85_PRECISION_GLOBAL_SCALE = 0x0100, // this and the next two are the OFM's alone
    U85_PRECISION_REVERSAL = 0x0600,     // an EthosuReversal
    U85_PRECISION_TRANSPOSITION = 0x3800,
    U85_PRECISION_STORAGE = 0xC000,

    U85_BROADCAST_H = 0x0001,
    U85_BROADCAST_W = 0x0002,
    U85_BROADCAST_C = 0x0004,
    U85_BROADCAST_SCALAR = 0x0008, // the operand is the register OP_SCALAR

    U85_SCALE_SHIFT = 0x003F,
    U85_SCALE_DOUBLE_SHIFT = 0x07C0, // double rounding first rounds this many bits below bit 31
    U85_SCALE_ROUNDING = 0xE000,

    U85_ACC_48_BITS = 0x0001,
    U85_ACC_START = 0x0030, // an EthosuAccumulatorStart
    U85_ACC_NO_OUTPUT = 0x0040,
    U85_ACC_MICRO_BLOCK = 0x0700, // an index into `u85_micro_block_planes`

    U85_ACTIVATION_FUNCTION = 0x001F,
    U85_ACTIVATION_TABLE = 0x00E0, // counted in tables of its own size
    U85_ACTIVATION_NO_CLAMP = 0x1000,

    U85_WEIGHT_FAST = 0x0001,
    U85_WEIGHT_SPARSE = 0x0010,

    U85_RESIZE_OFFSET = 0x0FFF, // signed
    // A step is a quotient in the parameter and a remainder in the payload: for one output, and across a block.
    U85_STEP_ONE_QUOTIENT = 0x000F,
    U85_STEP_BLOCK_QUOTIENT = 0x7FF0,
    U85_STEP_ONE_REMAINDER = 0x000007FF,
    U85_STEP_BLOCK_REMAINDER = 0x07FF0000,

    U85_DMA_REGION = 0x0007,
    U85_DMA_TABLES = 0x0100,
    U85_DMA_DIMENSIONS = 0x0600, // minus one; the source's alone
    U85_DMA_INDEXED = 0x0800,
    U85_DMA_TO_TABLES = U85_DMA_TABLES | 3, // the DMA0_DST_REGION that loads a lookup table
};

typedef enum U85Storage { U85_STORAGE_TILES, U85_STORAGE_STACKED, U85_STORAGE_CHAIN, U85_STORAGE_NONE } U85Storage;

typedef enum U85Function {
    U85_NO_TABLE = 0,
    U85_TABLE_UINT8 = 1,
    U85_TABLE_INT8 = 4,
    U85_TABLE_INT8_TO_16 = 5,
    U85_TABLE_INT8_TO_32 = 7,
    U85_TABLE_INT16 = 8,
    U85_TABLE_INT16_TO_32 = 9,
    U85_TABLE_TANH = 10,
    U85_TABLE_SIGMOID = 11,
    U85_FUNCTION_COUNT = 32,
} U85Function;

typedef struct U85TableKind {
    const char *name; // NULL if there is no such function
    int index_bytes, entry_bytes, bytes;
} U85TableKind;

enum {
    U85_MAX_BLOCK_SIDE = 128,
    U85_MAX_BLOCK_DEPTH = 1024,
    U85_MAX_CHAIN_INPUTS = 3,   // from memory
    U85_DECODER_CHANNELS = 4,   // output channels go to the weight decoders in turn, so many at a time
    U85_FAST_HEADER_BYTES = 32, // of a stream for the fast decoder, whose length is a multiple of this too
    U85_FAST_OFFSET_BYTE = 13,  // of that header; the palette follows, with 9 bits to an entry
    U85_FAST_PALETTE_SIZE = 16,
    U85_MAX_SPARSE_WEIGHT = 127,
    U85_MICRO_BLOCK_CODES = 6,
    U85_LOST_REGISTERS = 27,
    U85_SIZE_COUNT = 5,
};

extern const U85TableKind u85_table_kinds[U85_FUNCTION_COUNT];
extern const EthosuExtent u85_micro_block_planes[U85_MICRO_BLOCK_CODES];       // without their depth
extern const uint8_t u85_rounding_codes[ETHOSU_ROUND_TO_ZERO + 1];             // by EthosuRounding
extern const uint8_t u85_transposition_codes[ETHOSU_CWH + 1];                  // by EthosuTransposition
extern const EthosuCommand u85_weight_registers[ETHOSU_MAX_WEIGHT_STREAMS][2]; // each decoder's base and length
// The registers that hold no known value after a kernel of a chain.
extern const EthosuCommand u85_lost_in_chain[U85_LOST_REGISTERS];

// The bytes that each reader can have asked for and not yet received.
typedef struct U85Queues {
    int dma;
    int ifm;     // of a convolution or a pool
    int operand; // of an elementwise kernel or a resize, and any IFM2
    int weights, fast_weights, scales;
} U85Queues;

// What depends on the number of MACs.
typedef struct U85Size {
    int decoders;                 // of weights
    EthosuExtent micro_blocks[3]; // those that it lacks are zeros
    int input_bytes, accumulator_bytes, chain_bytes;
    U85Queues queues;
} U85Size;

extern const U85Size u85_sizes[U85_SIZE_COUNT];

static inline int u85_size_index(const EthosuConfig *config) {
    return bit_length((uint64_t)config->macs) - bit_length(128);
}

static inline const U85Size *u85_size(const EthosuConfig *config) {
    return &u85_sizes[u85_size_index(config)];
}
