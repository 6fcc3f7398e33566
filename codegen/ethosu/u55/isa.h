// The instruction set of the Ethos-U55 and U65: command words, registers, their fields and the driver's payload.
#pragma once

#include "support/base.h"

// A command word holds a code in its low half and a parameter in its high half.
enum {
    ETHOSU_OPCODE_MASK = 0x3FF,
    ETHOSU_HAS_PAYLOAD = 0x4000, // part of the code: a 32-bit word follows
    ETHOSU_PARAMETER_SHIFT = 16,
    ETHOSU_MAX_STREAM_BYTES = 16 << 20,
};

// What a command's parameter and payload mean.
typedef enum EthosuFormat {
    ETHOSU_FORMAT_OPERATION, // does something; all others set a register, which keeps its value
    ETHOSU_FORMAT_NUMBER,    // the payload if there is one, else the parameter
    ETHOSU_FORMAT_FIELDS,    // the parameter, made of fields
    ETHOSU_FORMAT_ADDRESS,   // the payload, with bits 32 to 39 in the parameter
    ETHOSU_FORMAT_STRIDE,    // likewise, but signed
    ETHOSU_FORMAT_SCALE,     // an unsigned multiplier in the payload, and a right shift in the parameter
} EthosuFormat;

// X(name, code, format, largest parameter, only on the U65). A name that ends in _M1 holds its value minus one.
// clang-format off
#define ETHOSU_COMMANDS(X)                              \
    X(STOP,               0x0000, OPERATION, 0xFFFF, 0) \
    X(IRQ,                0x0001, OPERATION, 0xFFFF, 0) \
    X(CONV,               0x0002, OPERATION, 0,      0) \
    X(DEPTHWISE,          0x0003, OPERATION, 0,      0) \
    X(POOL,               0x0005, OPERATION, 2,      0) \
    X(ELEMENTWISE,        0x0006, OPERATION, 9,      0) \
    X(DMA_START,          0x0010, OPERATION, 0,      0) \
    X(DMA_WAIT,           0x0011, OPERATION, 15,     0) \
    X(KERNEL_WAIT,        0x0012, OPERATION, 3,      0) \
    X(PMU_MASK,           0x0013, OPERATION, 1,      0) \
    X(IFM_PAD_TOP,        0x0100, NUMBER,    127,    0) \
    X(IFM_PAD_LEFT,       0x0101, NUMBER,    127,    0) \
    X(IFM_PAD_RIGHT,      0x0102, NUMBER,    255,    0) \
    X(IFM_PAD_BOTTOM,     0x0103, NUMBER,    255,    0) \
    X(IFM_DEPTH_M1,       0x0104, NUMBER,    0xFFFF, 0) \
    X(IFM_PRECISION,      0x0105, FIELDS,    0xC34D, 0) \
    X(IFM_UPSCALE,        0x0107, NUMBER,    2,      0) \
    X(IFM_ZERO_POINT,     0x0109, NUMBER,    0xFFFF, 0) \
    X(IFM_WIDTH0_M1,      0x010A, NUMBER,    0xFFFF, 0) \
    X(IFM_HEIGHT0_M1,     0x010B, NUMBER,    0xFFFF, 0) \
    X(IFM_HEIGHT1_M1,     0x010C, NUMBER,    0xFFFF, 0) \
    X(IFM_IB_END,         0x010D, NUMBER,    63,     0) \
    X(IFM_REGION,         0x010F, NUMBER,    7,      0) \
    X(OFM_WIDTH_M1,       0x0111, NUMBER,    0xFFFF, 0) \
    X(OFM_HEIGHT_M1,      0x0112, NUMBER,    0xFFFF, 0) \
    X(OFM_DEPTH_M1,       0x0113, NUMBER,    0xFFFF, 0) \
    X(OFM_PRECISION,      0x0114, FIELDS,    0xC147, 0) \
    X(OFM_BLK_WIDTH_M1,   0x0115, NUMBER,    63,     0) \
    X(OFM_BLK_HEIGHT_M1,  0x0116, NUMBER,    31,     0) \
    X(OFM_BLK_DEPTH_M1,   0x0117, NUMBER,    127,    0) \
    X(OFM_ZERO_POINT,     0x0118, NUMBER,    0xFFFF, 0) \
    X(OFM_WIDTH0_M1,      0x011A, NUMBER,    0xFFFF, 0) \
    X(OFM_HEIGHT0_M1,     0x011B, NUMBER,    0xFFFF, 0) \
    X(OFM_HEIGHT1_M1,     0x011C, NUMBER,    0xFFFF, 0) \
    X(OFM_REGION,         0x011F, NUMBER,    7,      0) \
    X(KERNEL_WIDTH_M1,    0x0120, NUMBER,    0xFFFF, 0) \
    X(KERNEL_HEIGHT_M1,   0x0121, NUMBER,    0xFFFF, 0) \
    X(KERNEL_STRIDE,      0x0122, FIELDS,    0x027F, 0) \
    X(PARALLEL_MODE,      0x0123, NUMBER,    1,      1) \
    X(ACC_FORMAT,         0x0124, NUMBER,    2,      0) \
    X(ACTIVATION,         0x0125, FIELDS,    0x701F, 0) \
    X(ACTIVATION_MIN,     0x0126, NUMBER,    0xFFFF, 0) \
    X(ACTIVATION_MAX,     0x0127, NUMBER,    0xFFFF, 0) \
    X(WEIGHT_REGION,      0x0128, NUMBER,    7,      0) \
    X(SCALE_REGION,       0x0129, NUMBER,    7,      0) \
    X(AB_START,           0x012D, NUMBER,    63,     0) \
    X(BLOCKDEP,           0x012F, NUMBER,    3,      0) \
    X(DMA0_SRC_REGION,    0x0130, FIELDS,    0x0707, 0) \
    X(DMA0_DST_REGION,    0x0131, FIELDS,    0x0707, 0) \
    X(DMA0_SIZE0,         0x0132, NUMBER,    0xFFFF, 1) \
    X(DMA0_SIZE1,         0x0133, NUMBER,    0xFFFF, 1) \
    X(IFM2_BROADCAST,     0x0180, FIELDS,    0x00C7, 0) \
    X(IFM2_SCALAR,        0x0181, NUMBER,    0xFFFF, 0) \
    X(IFM2_PRECISION,     0x0185, FIELDS,    0x004D, 0) \
    X(IFM2_ZERO_POINT,    0x0189, NUMBER,    0xFFFF, 0) \
    X(IFM2_WIDTH0_M1,     0x018A, NUMBER,    0xFFFF, 0) \
    X(IFM2_HEIGHT0_M1,    0x018B, NUMBER,    0xFFFF, 0) \
    X(IFM2_HEIGHT1_M1,    0x018C, NUMBER,    0xFFFF, 0) \
    X(IFM2_IB_START,      0x018D, NUMBER,    63,     0) \
    X(IFM2_REGION,        0x018F, NUMBER,    7,      0) \
    X(IFM_BASE0,          0x4000, ADDRESS,   0xFF,   0) \
    X(IFM_BASE1,          0x4001, ADDRESS,   0xFF,   0) \
    X(IFM_BASE2,          0x4002, ADDRESS,   0xFF,   0) \
    X(IFM_BASE3,          0x4003, ADDRESS,   0xFF,   0) \
    X(IFM_STRIDE_X,       0x4004, STRIDE,    0xFFFF, 0) \
    X(IFM_STRIDE_Y,       0x4005, STRIDE,    0xFFFF, 0) \
    X(IFM_STRIDE_C,       0x4006, STRIDE,    0xFFFF, 0) \
    X(OFM_BASE0,          0x4010, ADDRESS,   0xFF,   0) \
    X(OFM_BASE1,          0x4011, ADDRESS,   0xFF,   0) \
    X(OFM_BASE2,          0x4012, ADDRESS,   0xFF,   0) \
    X(OFM_BASE3,          0x4013, ADDRESS,   0xFF,   0) \
    X(OFM_STRIDE_X,       0x4014, STRIDE,    0xFFFF, 0) \
    X(OFM_STRIDE_Y,       0x4015, STRIDE,    0xFFFF, 0) \
    X(OFM_STRIDE_C,       0x4016, STRIDE,    0xFFFF, 0) \
    X(WEIGHT_BASE,        0x4020, ADDRESS,   0xFF,   0) \
    X(WEIGHT_LENGTH,      0x4021, NUMBER,    0,      0) \
    X(SCALE_BASE,         0x4022, ADDRESS,   0xFF,   0) \
    X(SCALE_LENGTH,       0x4023, NUMBER,    0,      0) \
    X(OFM_SCALE,          0x4024, SCALE,     63,     0) \
    X(OPA_SCALE,          0x4025, SCALE,     63,     0) \
    X(OPB_SCALE,          0x4026, NUMBER,    0,      0) \
    X(DMA0_SRC,           0x4030, ADDRESS,   0xFF,   0) \
    X(DMA0_DST,           0x4031, ADDRESS,   0xFF,   0) \
    X(DMA0_LEN,           0x4032, ADDRESS,   0xFF,   0) \
    X(DMA0_SKIP0,         0x4033, STRIDE,    0xFFFF, 1) \
    X(DMA0_SKIP1,         0x4034, STRIDE,    0xFFFF, 1) \
    X(IFM2_BASE0,         0x4080, ADDRESS,   0xFF,   0) \
    X(IFM2_BASE1,         0x4081, ADDRESS,   0xFF,   0) \
    X(IFM2_BASE2,         0x4082, ADDRESS,   0xFF,   0) \
    X(IFM2_BASE3,         0x4083, ADDRESS,   0xFF,   0) \
    X(IFM2_STRIDE_X,      0x4084, STRIDE,    0xFFFF, 0) \
    X(IFM2_STRIDE_Y,      0x4085, STRIDE,    0xFFFF, 0) \
    X(IFM2_STRIDE_C,      0x4086, STRIDE,    0xFFFF, 0) \
    X(WEIGHT1_BASE,       0x4090, ADDRESS,   0xFF,   1) \
    X(WEIGHT1_LENGTH,     0x4091, NUMBER,    0,      1) \
    X(SCALE1_BASE,        0x4092, ADDRESS,   0xFF,   1) \
    X(SCALE1_LENGTH,      0x4093, NUMBER,    0,      1)

// Numbered densely, so that a command can index an array of register values.
typedef enum EthosuCommand {
#define X(name, ...) ETHOSU_##name,
    ETHOSU_COMMANDS(X)
#undef X
    ETHOSU_COMMAND_COUNT,
} EthosuCommand;
// clang-format on

typedef struct EthosuCommandInfo {
    const char *name;
    uint16_t code;
    EthosuFormat format;
    uint16_t parameter_limit; // the largest parameter; for fields, the bits that may be set
    bool u65_only;
} EthosuCommandInfo;

extern const EthosuCommandInfo ethosu_commands[ETHOSU_COMMAND_COUNT];

// The registers that each of the three feature maps has.
typedef enum EthosuMapRole { ETHOSU_IFM, ETHOSU_IFM2, ETHOSU_OFM, ETHOSU_MAP_COUNT } EthosuMapRole;

enum { ETHOSU_TILES = 4, ETHOSU_BRICK = 16 }; // a brick is the 16 channels that NHCWB16 keeps together

typedef struct EthosuMapRegisters {
    const char *name;
    EthosuCommand precision, zero_point, width0_m1, height0_m1, height1_m1, region;
    EthosuCommand base[ETHOSU_TILES], stride_x, stride_y, stride_c;
} EthosuMapRegisters;

extern const EthosuMapRegisters ethosu_map_registers[ETHOSU_MAP_COUNT];

// Fields, as masks for `ethosu_field` and `ethosu_pack`.
enum {
    ETHOSU_PRECISION_SIGNED = 0x0001,
    ETHOSU_PRECISION_IFM_SIZE = 0x000C, // log2 of an element's bytes, for IFM2 too
    ETHOSU_PRECISION_OFM_SIZE = 0x0006,
    ETHOSU_PRECISION_BRICKS = 0x0040,       // NHCWB16 in place of NHWC
    ETHOSU_PRECISION_OPERAND_MODE = 0x0300, // IFM only
    ETHOSU_PRECISION_GLOBAL_SCALE = 0x0100, // OFM only: OFM_SCALE in place of a record for each channel
    ETHOSU_PRECISION_ROUNDING = 0xC000,     // of the scaled operand for the IFM, of the result for the OFM

    ETHOSU_STRIDE_X_LOW = 0x0001, // the two bits of each stride minus one lie apart
    ETHOSU_STRIDE_Y_LOW = 0x0002,
    ETHOSU_STRIDE_PART_KERNEL_FIRST = 0x0004,
    ETHOSU_STRIDE_DILATE_X = 0x0008,
    ETHOSU_STRIDE_DILATE_Y = 0x0010,
    ETHOSU_STRIDE_SMALL_SUB_KERNELS = 0x0020,
    ETHOSU_STRIDE_X_HIGH = 0x0040,
    ETHOSU_STRIDE_Y_HIGH = 0x0200,

    ETHOSU_ACTIVATION_FUNCTION = 0x001F,
    ETHOSU_ACTIVATION_RANGE = 0x7000,

    ETHOSU_BROADCAST_H = 0x0001,
    ETHOSU_BROADCAST_W = 0x0002,
    ETHOSU_BROADCAST_C = 0x0004,
    ETHOSU_BROADCAST_SWAP = 0x0040,   // operand A is IFM2, and B is the IFM
    ETHOSU_BROADCAST_SCALAR = 0x0080, // IFM2 is the register IFM2_SCALAR

    ETHOSU_DMA_REGION = 0x0007,
    ETHOSU_DMA_SHRAM = 0x0100,
    ETHOSU_DMA_DIMENSIONS = 0x0600,
    ETHOSU_DMA_TO_TABLES = ETHOSU_DMA_SHRAM | 3, // the DMA0_DST_REGION that loads a lookup table
};

static inline uint32_t ethosu_field(uint32_t word, uint32_t mask) {
    return (word & mask) >> __builtin_ctz(mask);
}

static inline uint32_t ethosu_pack(uint32_t value, uint32_t mask) {
    return (value << __builtin_ctz(mask)) & mask;
}

// The parameters of POOL and ELEMENTWISE.
typedef enum EthosuPoolMode { ETHOSU_POOL_MAX, ETHOSU_POOL_AVERAGE, ETHOSU_POOL_REDUCE_SUM } EthosuPoolMode;

typedef enum EthosuElementwiseMode {
    ETHOSU_EW_MUL,
    ETHOSU_EW_ADD,
    ETHOSU_EW_SUB,
    ETHOSU_EW_MIN,
    ETHOSU_EW_MAX,
    ETHOSU_EW_LRELU,
    ETHOSU_EW_ABS,
    ETHOSU_EW_CLZ,
    ETHOSU_EW_SHR,
    ETHOSU_EW_SHL,
} EthosuElementwiseMode;

static inline bool ethosu_is_unary(EthosuElementwiseMode mode) {
    return mode >= ETHOSU_EW_LRELU && mode <= ETHOSU_EW_CLZ;
}

// The values of registers and fields.
typedef enum EthosuRounding { ETHOSU_ROUND_DOUBLE, ETHOSU_ROUND_TRUNCATE, ETHOSU_ROUND_NATURAL } EthosuRounding;
typedef enum EthosuUpscale { ETHOSU_UPSCALE_NONE, ETHOSU_UPSCALE_NEAREST, ETHOSU_UPSCALE_ZEROS } EthosuUpscale;
typedef enum EthosuAccumulator { ETHOSU_ACC_INT32, ETHOSU_ACC_INT40, ETHOSU_ACC_FLOAT16 } EthosuAccumulator;

// How ADD and SUB scale their operands: both by 16-bit multipliers, or one of them by OPA_SCALE.
typedef enum EthosuOperandMode { ETHOSU_SCALE_BOTH, ETHOSU_SCALE_A, ETHOSU_SCALE_B } EthosuOperandMode;

enum {
    ETHOSU_FUNCTION_NONE = 0,
    ETHOSU_FUNCTION_TANH = 3,
    ETHOSU_FUNCTION_SIGMOID = 4,
    ETHOSU_FUNCTION_TABLE = 16, // plus the table's first slot

    ETHOSU_RANGE_OF_OFM = 0,
    ETHOSU_RANGE_UINT8 = 2,
    ETHOSU_RANGE_INT8 = 3,
    ETHOSU_RANGE_INT16 = 5,

    ETHOSU_STOP_PARAMETER = 0xFFFF,
};

// Sizes that all configurations share.
enum {
    ETHOSU_ALIGNMENT = 16, // of bricks, weight streams, DMA and the regions themselves
    ETHOSU_SCALE_RECORD_BYTES = 10,
    ETHOSU_BANK_BYTES = 1024,
    ETHOSU_OUTPUT_BANKS = 2, // the lowest banks of the internal buffer (SHRAM)
    ETHOSU_TABLE_BANKS = 2,  // the highest
    ETHOSU_TABLE_SLOTS = 8,
    ETHOSU_TABLE_SLOT_BYTES = 256,
    ETHOSU_SUB_KERNEL = 8, // a larger window is taken in pieces of this side, dilation included
    ETHOSU_IFM_GROUP = 8,  // the depth of an input micro-block
    ETHOSU_MAX_BLOCK_HEIGHT = 32,
    ETHOSU_MAX_BLOCK_WIDTH = 64,
    ETHOSU_MAX_BLOCK_DEPTH = 128,
    ETHOSU_MAX_BLOCKDEP = 3,
    ETHOSU_KERNELS_IN_FLIGHT = 2,
    ETHOSU_MAX_CORES = 2,
};

// The regions, as the runtime binds them to the operator's inputs after the payload.
enum { ETHOSU_REGION_CONSTANTS, ETHOSU_REGION_ARENA, ETHOSU_REGION_FAST, ETHOSU_REGION_COUNT = 8 };

// The driver's payload is the magic word and then actions, each with its kind in the low byte.
enum {
    ETHOSU_PAYLOAD_MAGIC = 0x31504F43, // "COP1"
    ETHOSU_ACTION_KIND = 0xFF,
    ETHOSU_ACTION_CONFIG = 1,   // the configuration word and the architecture word follow
    ETHOSU_ACTION_COMMANDS = 2, // the command words follow, at a multiple of 16 bytes
    ETHOSU_ACTION_NOP = 5,
    ETHOSU_CONFIG_ACTION_WORD = 0x00100000 | ETHOSU_ACTION_CONFIG,
    ETHOSU_ARCHITECTURE_WORD = 0x10060000, // 1.0.6
    ETHOSU_PAYLOAD_HEADER_WORDS = 8, // magic, configuration action and its two words, three no-ops, commands action
};

static inline uint32_t ethosu_commands_action(uint32_t words) {
    return ETHOSU_ACTION_COMMANDS | (words >> 16) << 8 | (words & 0xFFFF) << 16;
}

static inline uint32_t ethosu_commands_action_words(uint32_t action) {
    return (action >> 8 & 0xFF) << 16 | action >> 16;
}
