// The registers of each feature map.
#include "codegen/ethosu/hardware/commands.h"

#define MAP_REGISTERS(map)                                                                                             \
    [ETHOSU_##map] = {                                                                                                 \
        .name = #map,                                                                                                  \
        .precision = ETHOSU_##map##_PRECISION,                                                                         \
        .zero_point = ETHOSU_##map##_ZERO_POINT,                                                                       \
        .width0_m1 = ETHOSU_##map##_WIDTH0_M1,                                                                         \
        .height0_m1 = ETHOSU_##map##_HEIGHT0_M1,                                                                       \
        .height1_m1 = ETHOSU_##map##_HEIGHT1_M1,                                                                       \
        .region = ETHOSU_##map##_REGION,                                                                               \
        .base = {ETHOSU_##map##_BASE0, ETHOSU_##map##_BASE1, ETHOSU_##map##_BASE2, ETHOSU_##map##_BASE3},              \
        .stride_x = ETHOSU_##map##_STRIDE_X,                                                                           \
        .stride_y = ETHOSU_##map##_STRIDE_Y,                                                                           \
        .stride_c = ETHOSU_##map##_STRIDE_C,                                                                           \
    }

const EthosuMapRegisters ethosu_map_registers[ETHOSU_MAP_COUNT] = {
    MAP_REGISTERS(IFM),
    MAP_REGISTERS(IFM2),
    MAP_REGISTERS(OFM),
};
