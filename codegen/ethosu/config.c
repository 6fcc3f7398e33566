// The table of configurations, and the system that each is taken to sit in unless the user describes another.
#include "codegen/ethosu/config.h"

static const EthosuSystem u55_system = {
    .name = "Ethos_U55_High_End_Embedded",
    .memory_mode = "Shared_Sram",
    .clock_hz = 500e6,
    .ports[ETHOSU_AXI0] = {.memory = "Sram",
                           .bytes_per_cycle = 8,
                           .count = 1,
                           .burst_bytes = 32,
                           .latency = {32, 32},
                           .bursts_in_flight = {8, 8}},
    .ports[ETHOSU_AXI1] = {.memory = "OffChipFlash",
                           .bytes_per_cycle = 1.12, // nominally 1: see `follow_virtual_platform` in vela_ini.c
                           .count = 1,
                           .burst_bytes = 64,
                           .latency = {64, 64},
                           .bursts_in_flight = {2, 2}},
    .constants_port = ETHOSU_AXI1,
    .arena_port = ETHOSU_AXI0,
    .fast_port = ETHOSU_AXI0,
};

static const EthosuSystem u65_system = {
    .name = "Ethos_U65_High_End",
    .memory_mode = "Dedicated_Sram_384KB",
    .clock_hz = 1e9,
    .ports[ETHOSU_AXI0] = {.memory = "Sram",
                           .bytes_per_cycle = 16,
                           .count = 1,
                           .burst_bytes = 32,
                           .latency = {32, 32},
                           .bursts_in_flight = {16, 16}},
    .ports[ETHOSU_AXI1] = {.memory = "Dram",
                           .bytes_per_cycle = 3.75,
                           .count = 1,
                           .burst_bytes = 128,
                           .latency = {500, 250},
                           .bursts_in_flight = {24, 12}},
    .constants_port = ETHOSU_AXI1,
    .arena_port = ETHOSU_AXI1,
    .fast_port = ETHOSU_AXI0,
    .sram_bytes = 384 << 10,
};

static const EthosuSystem u85_system = {
    .name = "Ethos_U85_SYS_DRAM_Mid",
    .memory_mode = "Dedicated_Sram_384KB",
    .clock_hz = 1e9,
    .ports[ETHOSU_AXI0] = {.memory = "Sram",
                           .bytes_per_cycle = 32,
                           .count = 2,
                           .burst_bytes = 64,
                           .latency = {32, 32},
                           .bursts_in_flight = {16, 16}},
    .ports[ETHOSU_AXI1] = {.memory = "Dram",
                           .bytes_per_cycle = 12,
                           .count = 1,
                           .burst_bytes = 128,
                           .latency = {500, 250},
                           .bursts_in_flight = {64, 32}},
    .constants_port = ETHOSU_AXI1,
    .arena_port = ETHOSU_AXI1,
    .fast_port = ETHOSU_AXI0,
    .sram_bytes = 384 << 10,
};

// clang-format off
#define ETHOS_U55 \
    .product = ETHOSU_U55, .architecture = &ethosu_u55_architecture, .default_system = &u55_system, \
    .port_counts = {1, 1}, .beat_bytes = 8, .dmas_in_flight = 1, .dma_alignment = 16
#define ETHOS_U65 \
    .product = ETHOSU_U65, .architecture = &ethosu_u55_architecture, .default_system = &u65_system, \
    .port_counts = {1, 1}, .beat_bytes = 16, .dmas_in_flight = 2, .dma_alignment = 1
#define ETHOS_U85 \
    .product = ETHOSU_U85, .architecture = &ethosu_u85_architecture, .default_system = &u85_system, \
    .cores = 1, .beat_bytes = 16, .dmas_in_flight = 4, .dma_alignment = 1
// The tables lie at the top of a SHRAM of so many KiB. The smallest has no room to keep them apart.
#define SHRAM(kib) \
    .shram.banks = (kib), .table_address = (kib) * 1024 - ETHOSU_TABLE_BYTES, .tables_share_banks = (kib) <= 16

const EthosuConfig ethosu_configs[ETHOSU_CONFIG_COUNT] = {
    {ETHOS_U55, .name = "ethos-u55-32", .word = 0x00001005, .macs = 32, .cores = 1, .micro_block = {1, 1, 4},
     SHRAM(16), .shram.ifm_granule = {2, 4}, .shram.accumulator_granule = {4, 4}},
    {ETHOS_U55, .name = "ethos-u55-64", .word = 0x00001006, .macs = 64, .cores = 1, .micro_block = {1, 1, 8},
     SHRAM(16), .shram.ifm_granule = {2, 4}, .shram.accumulator_granule = {4, 8}},
    {ETHOS_U55, .name = "ethos-u55-128", .word = 0x00001807, .macs = 128, .cores = 1, .micro_block = {1, 2, 8},
     SHRAM(24), .shram.ifm_granule = {4, 8}, .shram.accumulator_granule = {8, 12}},
    {ETHOS_U55, .name = "ethos-u55-256", .word = 0x00003008, .macs = 256, .cores = 1, .micro_block = {2, 2, 8},
     SHRAM(48), .shram.ifm_granule = {8, 16}, .shram.accumulator_granule = {16, 20}},
    {ETHOS_U65, .name = "ethos-u65-256", .word = 0x10003008, .macs = 256, .cores = 1, .micro_block = {2, 2, 8},
     SHRAM(48), .shram.ifm_granule = {8, 16}, .shram.accumulator_granule = {16, 20}},
    {ETHOS_U65, .name = "ethos-u65-512", .word = 0x10006009, .macs = 512, .cores = 2, .micro_block = {2, 2, 8},
     SHRAM(48), .shram.ifm_granule = {8, 16}, .shram.accumulator_granule = {16, 20}},
    {ETHOS_U85, .name = "ethos-u85-128", .word = 0x20000117, .macs = 128, .micro_block = {1, 2, 8},
     .port_counts = {2, 1}},
    {ETHOS_U85, .name = "ethos-u85-256", .word = 0x20000118, .macs = 256, .micro_block = {2, 2, 8},
     .port_counts = {2, 1}},
    {ETHOS_U85, .name = "ethos-u85-512", .word = 0x20001119, .macs = 512, .micro_block = {2, 2, 16},
     .port_counts = {2, 1}},
    {ETHOS_U85, .name = "ethos-u85-1024", .word = 0x2000251A, .macs = 1024, .micro_block = {2, 2, 32},
     .port_counts = {2, 2}},
    {ETHOS_U85, .name = "ethos-u85-2048", .word = 0x2000261B, .macs = 2048, .micro_block = {2, 2, 64},
     .port_counts = {4, 2}},
};
// clang-format on

const EthosuConfig *ethosu_config_named(const char *name) {
    for (int i = 0; i < ETHOSU_CONFIG_COUNT; i++)
        if (str_equal(ethosu_configs[i].name, name)) return &ethosu_configs[i];
    return NULL;
}

const EthosuConfig *ethosu_config_of_word(uint32_t word) {
    for (int i = 0; i < ETHOSU_CONFIG_COUNT; i++)
        if (ethosu_configs[i].word == word) return &ethosu_configs[i];
    return NULL;
}

EthosuSystem ethosu_default_system(const EthosuConfig *config) {
    EthosuSystem system = *config->default_system;
    system.config = config;
    return system;
}
