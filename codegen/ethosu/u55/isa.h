// The fields of the Ethos-U55's and U65's registers, and the sizes of their internal buffer (SHRAM).
#pragma once

#include "codegen/ethosu/config.h"

// These are the fields of registers, as masks for `ethosu_field` and `ethosu_pack`.
enum {
    U55_PRECISION_SIGNED = 0x0001,
    U55_PRECISION_IFM_SIZE = 0x000C, // log2 of an element's bytes, for IFM2 too
    U55_PRECISION_OFM_SIZE = 0x0006,
    U55_PRECISION_BRICKS = 0x0040,       // NHCWB16 in place of NHWC
    U55_PRECISION_OPERAND_MODE = 0x0300, // IFM only
    U55_PRECISION_GLOBAL_SCALE = 0x0100, // OFM only: OFM_SCALE in place of a record for each channel
    U55_PRECISION_ROUNDING = 0xC000,     // of the scaled operand for the IFM, of the result for the OFM

    U55_STRIDE_X_LOW = 0x0001, // the two bits of each stride minus one lie apart
    U55_STRIDE_Y_LOW = 0x0002,
    U55_STRIDE_PART_KERNEL_FIRST = 0x0004,
    U55_STRIDE_DILATE_X = 0x0008,
    U55_STRIDE_DILATE_Y = 0x0010,
    U55_STRIDE_SMALL_SUB_KERNELS = 0x0020,
    U55_STRIDE_X_HIGH = 0x0040,
    U55_STRIDE_Y_HIGH = 0x0200,

    U55_ACTIVATION_FUNCTION = 0x001F,
    U55_ACTIVATION_RANGE = 0x7000,

    U55_BROADCAST_H = 0x0001,
    U55_BROADCAST_W = 0x0002,
    U55_BROADCAST_C = 0x0004,
    U55_BROADCAST_SWAP = 0x0040,   // operand A is IFM2, and B is the IFM
    U55_BROADCAST_SCALAR = 0x0080, // IFM2 is the register IFM2_SCALAR

    U55_DMA_REGION = 0x0007,
    U55_DMA_SHRAM = 0x0100,
    U55_DMA_DIMENSIONS = 0x0600,
    U55_DMA_TO_TABLES = U55_DMA_SHRAM | 3, // the DMA0_DST_REGION that loads a lookup table
};

// The values of the fields of ACTIVATION.
enum {
    U55_FUNCTION_NONE = 0,
    U55_FUNCTION_TANH = 3,
    U55_FUNCTION_SIGMOID = 4,
    U55_FUNCTION_TABLE = 16, // plus the table's first slot

    U55_RANGE_OF_OFM = 0,
    U55_RANGE_UINT8 = 2,
    U55_RANGE_INT8 = 3,
    U55_RANGE_INT16 = 5,
};

// The other fields take the values of hardware/kernel.h as they are.
_Static_assert(ETHOSU_ROUND_NATURAL == 2 && ETHOSU_ACC_INT40 == 1 && ETHOSU_SCALE_B == 2, "as in the registers");

enum {
    U55_BANK_BYTES = 1024,
    U55_OUTPUT_BANKS = 2, // the lowest banks hold results on their way out
    U55_TABLE_BANKS = 2,  // the highest hold the lookup tables
    U55_MAX_BLOCK_HEIGHT = 32,
    U55_MAX_BLOCK_WIDTH = 64,
    U55_MAX_BLOCK_DEPTH = 128,
    U55_MAX_CORES = 2,
};
