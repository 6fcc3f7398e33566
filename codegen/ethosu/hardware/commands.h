// The commands of the Ethos-U family, by name. Each generation has its own choice of them, and its own codes and
// fields, which are in the isa.h and isa.c of its folder.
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

// A name that ends in _M1 holds its value minus one.
// clang-format off
#define ETHOSU_COMMANDS(X)                                                                                             \
    X(STOP) X(IRQ) X(CONV) X(DEPTHWISE) X(POOL) X(ELEMENTWISE) X(DMA_START) X(DMA_WAIT) X(KERNEL_WAIT) X(PMU_MASK)     \
    X(IFM_PAD_TOP) X(IFM_PAD_LEFT) X(IFM_PAD_RIGHT) X(IFM_PAD_BOTTOM) X(IFM_DEPTH_M1) X(IFM_PRECISION)                 \
    X(IFM_UPSCALE) X(IFM_ZERO_POINT) X(IFM_WIDTH0_M1) X(IFM_HEIGHT0_M1) X(IFM_HEIGHT1_M1) X(IFM_IB_END)                \
    X(IFM_REGION) X(OFM_WIDTH_M1) X(OFM_HEIGHT_M1) X(OFM_DEPTH_M1) X(OFM_PRECISION) X(OFM_BLK_WIDTH_M1)                \
    X(OFM_BLK_HEIGHT_M1) X(OFM_BLK_DEPTH_M1) X(OFM_ZERO_POINT) X(OFM_WIDTH0_M1) X(OFM_HEIGHT0_M1) X(OFM_HEIGHT1_M1)    \
    X(OFM_REGION) X(KERNEL_WIDTH_M1) X(KERNEL_HEIGHT_M1) X(KERNEL_STRIDE) X(PARALLEL_MODE) X(ACC_FORMAT)               \
    X(ACTIVATION) X(ACTIVATION_MIN) X(ACTIVATION_MAX) X(WEIGHT_REGION) X(SCALE_REGION) X(AB_START) X(BLOCKDEP)         \
    X(DMA0_SRC_REGION) X(DMA0_DST_REGION) X(DMA0_SIZE0) X(DMA0_SIZE1) X(IFM2_BROADCAST) X(IFM2_SCALAR)                 \
    X(IFM2_PRECISION) X(IFM2_ZERO_POINT) X(IFM2_WIDTH0_M1) X(IFM2_HEIGHT0_M1) X(IFM2_HEIGHT1_M1) X(IFM2_IB_START)      \
    X(IFM2_REGION)                                                                                                     \
    X(IFM_BASE0) X(IFM_BASE1) X(IFM_BASE2) X(IFM_BASE3) X(IFM_STRIDE_X) X(IFM_STRIDE_Y) X(IFM_STRIDE_C) X(OFM_BASE0)   \
    X(OFM_BASE1) X(OFM_BASE2) X(OFM_BASE3) X(OFM_STRIDE_X) X(OFM_STRIDE_Y) X(OFM_STRIDE_C) X(WEIGHT_BASE)              \
    X(WEIGHT_LENGTH) X(SCALE_BASE) X(SCALE_LENGTH) X(OFM_SCALE) X(OPA_SCALE) X(OPB_SCALE) X(DMA0_SRC) X(DMA0_DST)      \
    X(DMA0_LEN) X(DMA0_SKIP0) X(DMA0_SKIP1) X(IFM2_BASE0) X(IFM2_BASE1) X(IFM2_BASE2) X(IFM2_BASE3) X(IFM2_STRIDE_X)   \
    X(IFM2_STRIDE_Y) X(IFM2_STRIDE_C) X(WEIGHT1_BASE) X(WEIGHT1_LENGTH) X(SCALE1_BASE) X(SCALE1_LENGTH) \
    X(RESIZE) X(BRANCH) X(IFM_BROADCAST) X(WEIGHT_FORMAT) X(IFM_SCALE) X(IFM2_SCALE) X(OP_SCALAR)                      \
    X(RESIZE_X_SCALE_N_M1) X(RESIZE_Y_SCALE_N_M1) X(RESIZE_X_OFFSET) X(RESIZE_Y_OFFSET) X(RESIZE_X_STEP)               \
    X(RESIZE_Y_STEP) X(WEIGHT2_BASE) X(WEIGHT2_LENGTH) X(WEIGHT3_BASE) X(WEIGHT3_LENGTH) X(DMA0_SRC_STRIDE0)           \
    X(DMA0_SRC_STRIDE1) X(DMA0_DST_STRIDE0) X(DMA0_DST_STRIDE1) X(DMA0_IDX_REGION) X(DMA0_IDX) X(DMA0_IDX_MAX)         \
    X(DMA0_IDX_SKIP1)

// These are numbered densely, so that a command can index an array of register values.
typedef enum EthosuCommand {
#define X(name) ETHOSU_##name,
    ETHOSU_COMMANDS(X)
#undef X
    ETHOSU_COMMAND_COUNT,
} EthosuCommand;
// clang-format on

typedef enum EthosuProduct { ETHOSU_U55, ETHOSU_U65, ETHOSU_U85 } EthosuProduct;

// How one generation encodes a command.
typedef struct EthosuCommandInfo {
    const char *name; // NULL if the generation has no such command
    uint16_t code;
    EthosuFormat format;
    uint16_t parameter_limit;    // the largest parameter; for fields, the bits that may be set
    EthosuProduct first_product; // earlier products of the generation lack it
} EthosuCommandInfo;

// A row of a generation's table of commands.
#define ETHOSU_COMMAND(command, its_code, its_format, limit, product)                                                  \
    [ETHOSU_##command] = {.name = #command,                                                                            \
                          .code = (its_code),                                                                          \
                          .format = ETHOSU_FORMAT_##its_format,                                                        \
                          .parameter_limit = (limit),                                                                  \
                          .first_product = ETHOSU_##product}

enum { ETHOSU_STOP_PARAMETER = 0xFFFF };

// The registers that each of the three feature maps has.
typedef enum EthosuMapRole { ETHOSU_IFM, ETHOSU_IFM2, ETHOSU_OFM, ETHOSU_MAP_COUNT } EthosuMapRole;

enum { ETHOSU_TILES = 4, ETHOSU_BRICK = 16 }; // a brick is the 16 channels that NHCWB16 keeps together

typedef struct EthosuMapRegisters {
    const char *name;
    EthosuCommand precision, zero_point, width0_m1, height0_m1, height1_m1, region;
    EthosuCommand base[ETHOSU_TILES], stride_x, stride_y, stride_c;
} EthosuMapRegisters;

extern const EthosuMapRegisters ethosu_map_registers[ETHOSU_MAP_COUNT];

// These read and write the field of a word that a mask selects.
static inline uint32_t ethosu_field(uint32_t word, uint32_t mask) {
    return (word & mask) >> __builtin_ctz(mask);
}

static inline uint32_t ethosu_pack(uint32_t value, uint32_t mask) {
    return (value << __builtin_ctz(mask)) & mask;
}
