// The codes of the Ethos-U85's commands, and the tables that describe its hardware.
#include "codegen/ethosu/u85/isa.h"

#include "codegen/ethosu/u85/timing.h"

// Each row has a name, a code, a format, the largest parameter, and the product that has the command.
// clang-format off
static const EthosuCommandInfo COMMANDS[ETHOSU_COMMAND_COUNT] = {
    ETHOSU_COMMAND(STOP,                0x0000, OPERATION, 0xFFFF, U85),
    ETHOSU_COMMAND(IRQ,                 0x0001, OPERATION, 0xFFFF, U85),
    ETHOSU_COMMAND(CONV,                0x0002, OPERATION, 1,      U85),
    ETHOSU_COMMAND(DEPTHWISE,           0x0003, OPERATION, 0,      U85),
    ETHOSU_COMMAND(POOL,                0x0005, OPERATION, 7,      U85),
    ETHOSU_COMMAND(ELEMENTWISE,         0x0006, OPERATION, 42,     U85),
    ETHOSU_COMMAND(RESIZE,              0x0007, OPERATION, 2,      U85),
    ETHOSU_COMMAND(DMA_START,           0x0010, OPERATION, 0,      U85),
    ETHOSU_COMMAND(DMA_WAIT,            0x0011, OPERATION, 3,      U85),
    ETHOSU_COMMAND(KERNEL_WAIT,         0x0012, OPERATION, 1,      U85),
    ETHOSU_COMMAND(PMU_MASK,            0x0013, OPERATION, 1,      U85),
    ETHOSU_COMMAND(IFM_PAD_TOP,         0x0100, NUMBER,    127,    U85),
    ETHOSU_COMMAND(IFM_PAD_LEFT,        0x0101, NUMBER,    127,    U85),
    ETHOSU_COMMAND(IFM_PAD_RIGHT,       0x0102, NUMBER,    255,    U85),
    ETHOSU_COMMAND(IFM_PAD_BOTTOM,      0x0103, NUMBER,    255,    U85),
    ETHOSU_COMMAND(IFM_DEPTH_M1,        0x0104, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM_PRECISION,       0x0105, FIELDS,    0xC04D, U85),
    ETHOSU_COMMAND(IFM_UPSCALE,         0x0107, NUMBER,    2,      U85),
    ETHOSU_COMMAND(IFM_BROADCAST,       0x0108, FIELDS,    0x000F, U85),
    ETHOSU_COMMAND(IFM_ZERO_POINT,      0x0109, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM_WIDTH0_M1,       0x010A, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM_HEIGHT0_M1,      0x010B, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM_HEIGHT1_M1,      0x010C, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM_REGION,          0x010F, NUMBER,    7,      U85),
    ETHOSU_COMMAND(OFM_WIDTH_M1,        0x0111, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_HEIGHT_M1,       0x0112, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_DEPTH_M1,        0x0113, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_PRECISION,       0x0114, FIELDS,    0xFF47, U85),
    ETHOSU_COMMAND(OFM_BLK_WIDTH_M1,    0x0115, NUMBER,    127,    U85),
    ETHOSU_COMMAND(OFM_BLK_HEIGHT_M1,   0x0116, NUMBER,    127,    U85),
    ETHOSU_COMMAND(OFM_BLK_DEPTH_M1,    0x0117, NUMBER,    1023,   U85),
    ETHOSU_COMMAND(OFM_ZERO_POINT,      0x0118, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_WIDTH0_M1,       0x011A, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_HEIGHT0_M1,      0x011B, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_HEIGHT1_M1,      0x011C, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_REGION,          0x011F, NUMBER,    7,      U85),
    ETHOSU_COMMAND(KERNEL_WIDTH_M1,     0x0120, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(KERNEL_HEIGHT_M1,    0x0121, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(KERNEL_STRIDE,       0x0122, FIELDS,    0x027F, U85),
    ETHOSU_COMMAND(ACC_FORMAT,          0x0124, FIELDS,    0x0771, U85),
    ETHOSU_COMMAND(ACTIVATION,          0x0125, FIELDS,    0x10FF, U85),
    ETHOSU_COMMAND(ACTIVATION_MIN,      0x0126, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(ACTIVATION_MAX,      0x0127, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(WEIGHT_REGION,       0x0128, NUMBER,    7,      U85),
    ETHOSU_COMMAND(SCALE_REGION,        0x0129, NUMBER,    7,      U85),
    ETHOSU_COMMAND(RESIZE_X_SCALE_N_M1, 0x012A, NUMBER,    2047,   U85),
    ETHOSU_COMMAND(RESIZE_Y_SCALE_N_M1, 0x012B, NUMBER,    2047,   U85),
    ETHOSU_COMMAND(RESIZE_X_OFFSET,     0x012C, FIELDS,    0x0FFF, U85),
    ETHOSU_COMMAND(RESIZE_Y_OFFSET,     0x012D, FIELDS,    0x0FFF, U85),
    ETHOSU_COMMAND(WEIGHT_FORMAT,       0x012E, FIELDS,    0x0011, U85),
    ETHOSU_COMMAND(BLOCKDEP,            0x012F, NUMBER,    7,      U85),
    ETHOSU_COMMAND(DMA0_SRC_REGION,     0x0130, FIELDS,    0x0F07, U85),
    ETHOSU_COMMAND(DMA0_DST_REGION,     0x0131, FIELDS,    0x0907, U85),
    ETHOSU_COMMAND(DMA0_SIZE0,          0x0132, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(DMA0_SIZE1,          0x0133, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(DMA0_IDX_REGION,     0x0134, NUMBER,    7,      U85),
    ETHOSU_COMMAND(IFM2_BROADCAST,      0x0180, FIELDS,    0x000F, U85),
    ETHOSU_COMMAND(IFM2_PRECISION,      0x0185, FIELDS,    0xC04D, U85),
    ETHOSU_COMMAND(IFM2_ZERO_POINT,     0x0189, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM2_WIDTH0_M1,      0x018A, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM2_HEIGHT0_M1,     0x018B, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM2_HEIGHT1_M1,     0x018C, NUMBER,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM2_REGION,         0x018F, NUMBER,    7,      U85),
    ETHOSU_COMMAND(IFM_BASE0,           0x4000, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(IFM_BASE1,           0x4001, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(IFM_BASE2,           0x4002, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(IFM_BASE3,           0x4003, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(IFM_STRIDE_X,        0x4004, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM_STRIDE_Y,        0x4005, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM_STRIDE_C,        0x4006, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_BASE0,           0x4010, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(OFM_BASE1,           0x4011, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(OFM_BASE2,           0x4012, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(OFM_BASE3,           0x4013, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(OFM_STRIDE_X,        0x4014, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_STRIDE_Y,        0x4015, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(OFM_STRIDE_C,        0x4016, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(WEIGHT_BASE,         0x4020, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(WEIGHT_LENGTH,       0x4021, NUMBER,    0,      U85),
    ETHOSU_COMMAND(SCALE_BASE,          0x4022, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(SCALE_LENGTH,        0x4023, NUMBER,    0,      U85),
    ETHOSU_COMMAND(OFM_SCALE,           0x4024, SCALE,     0xE7FF, U85),
    ETHOSU_COMMAND(IFM_SCALE,           0x4025, SCALE,     0x27FF, U85),
    ETHOSU_COMMAND(IFM2_SCALE,          0x4026, SCALE,     0x27FF, U85),
    ETHOSU_COMMAND(OP_SCALAR,           0x4027, NUMBER,    0,      U85),
    ETHOSU_COMMAND(DMA0_SRC,            0x4030, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(DMA0_DST,            0x4031, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(DMA0_LEN,            0x4032, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(DMA0_SRC_STRIDE0,    0x4033, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(DMA0_SRC_STRIDE1,    0x4034, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(DMA0_DST_STRIDE0,    0x4035, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(DMA0_DST_STRIDE1,    0x4036, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(DMA0_IDX,            0x4037, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(DMA0_IDX_MAX,        0x4038, NUMBER,    0,      U85),
    ETHOSU_COMMAND(DMA0_IDX_SKIP1,      0x4039, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM2_BASE0,          0x4080, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(IFM2_BASE1,          0x4081, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(IFM2_BASE2,          0x4082, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(IFM2_BASE3,          0x4083, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(IFM2_STRIDE_X,       0x4084, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM2_STRIDE_Y,       0x4085, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(IFM2_STRIDE_C,       0x4086, STRIDE,    0xFFFF, U85),
    ETHOSU_COMMAND(WEIGHT1_BASE,        0x4090, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(WEIGHT1_LENGTH,      0x4091, NUMBER,    0,      U85),
    ETHOSU_COMMAND(WEIGHT2_BASE,        0x4092, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(WEIGHT2_LENGTH,      0x4093, NUMBER,    0,      U85),
    ETHOSU_COMMAND(WEIGHT3_BASE,        0x4094, ADDRESS,   0xFF,   U85),
    ETHOSU_COMMAND(WEIGHT3_LENGTH,      0x4095, NUMBER,    0,      U85),
    ETHOSU_COMMAND(RESIZE_X_STEP,       0x4096, FIELDS,    0x7FFF, U85),
    ETHOSU_COMMAND(RESIZE_Y_STEP,       0x4097, FIELDS,    0x7FFF, U85),
    ETHOSU_COMMAND(BRANCH,              0x4100, OPERATION, 1,      U85),
};

// These are in the order of the configurations, from 128 MACs to 2048.
const U85Size u85_sizes[U85_SIZE_COUNT] = {
    {.decoders = 1, .micro_blocks = {{1, 2, 8}, {1, 1, 16}},
     .input_bytes = 8 << 10, .accumulator_bytes = 8 << 10, .chain_bytes = 768,
     .queues = {.dma = 1024, .ifm = 1664, .operand = 1024, .weights = 2048, .fast_weights = 2048, .scales = 256}},
    {.decoders = 1, .micro_blocks = {{2, 2, 8}, {1, 4, 8}, {1, 2, 16}},
     .input_bytes = 16 << 10, .accumulator_bytes = 16 << 10, .chain_bytes = 1536,
     .queues = {.dma = 1664, .ifm = 2048, .operand = 1664, .weights = 2048, .fast_weights = 2048, .scales = 256}},
    {.decoders = 2, .micro_blocks = {{2, 2, 16}, {1, 4, 16}},
     .input_bytes = 16 << 10, .accumulator_bytes = 32 << 10, .chain_bytes = 3072,
     .queues = {.dma = 2048, .ifm = 2048, .operand = 2048, .weights = 4096, .fast_weights = 4096, .scales = 256}},
    {.decoders = 4, .micro_blocks = {{2, 2, 32}, {1, 4, 32}, {2, 4, 16}},
     .input_bytes = 16 << 10, .accumulator_bytes = 64 << 10, .chain_bytes = 6144,
     .queues = {.dma = 4096, .ifm = 4096, .operand = 4096, .weights = 6656, .fast_weights = 3328, .scales = 256}},
    {.decoders = 4, .micro_blocks = {{2, 2, 64}, {1, 4, 64}, {4, 4, 16}},
     .input_bytes = 32 << 10, .accumulator_bytes = 128 << 10, .chain_bytes = 12288,
     .queues = {.dma = 4096, .ifm = 4096, .operand = 4096, .weights = 8192, .fast_weights = 4096, .scales = 256}},
};
// clang-format on

const EthosuExtent u85_micro_block_planes[U85_MICRO_BLOCK_CODES] = {{1, 1}, {1, 2}, {1, 4}, {2, 2}, {2, 4}, {4, 4}};

const U85TableKind u85_table_kinds[U85_FUNCTION_COUNT] = {
    [U85_TABLE_UINT8] = {.name = "uint8 table", .index_bytes = 1, .entry_bytes = 1, .bytes = 256},
    [U85_TABLE_INT8] = {.name = "int8 table", .index_bytes = 1, .entry_bytes = 1, .bytes = 256},
    [U85_TABLE_INT8_TO_16] = {.name = "int8 to int16 table", .index_bytes = 1, .entry_bytes = 2, .bytes = 512},
    [U85_TABLE_INT8_TO_32] = {.name = "int8 to int32 table", .index_bytes = 1, .entry_bytes = 4, .bytes = 1024},
    [U85_TABLE_INT16] = {.name = "int16 table", .index_bytes = 2, .entry_bytes = 2, .bytes = 2048},
    [U85_TABLE_INT16_TO_32] = {.name = "int16 to int32 table", .index_bytes = 2, .entry_bytes = 4, .bytes = 2048},
    [U85_TABLE_TANH] = {.name = "tanh table", .index_bytes = 2, .entry_bytes = 2, .bytes = 2048},
    [U85_TABLE_SIGMOID] = {.name = "sigmoid table", .index_bytes = 2, .entry_bytes = 2, .bytes = 2048},
};

const uint8_t u85_rounding_codes[ETHOSU_ROUND_TO_ZERO + 1] = {
    [ETHOSU_ROUND_DOUBLE] = 0, [ETHOSU_ROUND_NATURAL] = 1, [ETHOSU_ROUND_DOUBLE_UP] = 2,
    [ETHOSU_ROUND_AWAY] = 3,   [ETHOSU_ROUND_TO_ZERO] = 4, [ETHOSU_ROUND_TRUNCATE] = 5,
};

const uint8_t u85_transposition_codes[ETHOSU_CWH + 1] = {
    [ETHOSU_HWC] = 0, [ETHOSU_WHC] = 1, [ETHOSU_HCW] = 2, [ETHOSU_WCH] = 3, [ETHOSU_CHW] = 6, [ETHOSU_CWH] = 7,
};

const EthosuCommand u85_weight_registers[ETHOSU_MAX_WEIGHT_STREAMS][2] = {
    {ETHOSU_WEIGHT_BASE, ETHOSU_WEIGHT_LENGTH},
    {ETHOSU_WEIGHT1_BASE, ETHOSU_WEIGHT1_LENGTH},
    {ETHOSU_WEIGHT2_BASE, ETHOSU_WEIGHT2_LENGTH},
    {ETHOSU_WEIGHT3_BASE, ETHOSU_WEIGHT3_LENGTH},
};

#define INPUT_REGISTERS(map)                                                                                           \
    ETHOSU_##map##_PRECISION, ETHOSU_##map##_ZERO_POINT, ETHOSU_##map##_REGION, ETHOSU_##map##_BASE0,                  \
        ETHOSU_##map##_BASE1, ETHOSU_##map##_BASE2, ETHOSU_##map##_BASE3, ETHOSU_##map##_WIDTH0_M1,                    \
        ETHOSU_##map##_HEIGHT0_M1, ETHOSU_##map##_HEIGHT1_M1, ETHOSU_##map##_STRIDE_X, ETHOSU_##map##_STRIDE_Y,        \
        ETHOSU_##map##_STRIDE_C

const EthosuCommand u85_lost_in_chain[U85_LOST_REGISTERS] = {ETHOSU_OFM_PRECISION, INPUT_REGISTERS(IFM),
                                                             INPUT_REGISTERS(IFM2)};

const EthosuArchitecture ethosu_u85_architecture = {
    .id = ETHOSU_GENERATION_U85,
    .version = 0x20007000, // 2.0.0
    .commands = COMMANDS,
    .max_blockdep = 7,
    .scalar_bytes = 4,
    .command_queue_bytes = 128, // fitted to the virtual platform
    .kernel_cost = u85_kernel_cost,
    .dma_cost = u85_dma_cost,
};
