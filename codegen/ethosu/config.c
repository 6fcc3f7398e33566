// The table of configurations, and the system that each is taken to sit in unless the user describes another.
#include "codegen/ethosu/config.h"

const EthosuConfig ethosu_configs[ETHOSU_CONFIG_COUNT] = {
    // name, word, U65, MACs, cores, micro-block, banks, IFM and accumulator granules, beat, DMAs
    {"ethos-u55-32", 0x00001005, false, 32, 1, {1, 1, 4}, 16, {2, 4}, {4, 4}, 8, 1},
    {"ethos-u55-64", 0x00001006, false, 64, 1, {1, 1, 8}, 16, {2, 4}, {4, 8}, 8, 1},
    {"ethos-u55-128", 0x00001807, false, 128, 1, {1, 2, 8}, 24, {4, 8}, {8, 12}, 8, 1},
    {"ethos-u55-256", 0x00003008, false, 256, 1, {2, 2, 8}, 48, {8, 16}, {16, 20}, 8, 1},
    {"ethos-u65-256", 0x10003008, true, 256, 1, {2, 2, 8}, 48, {8, 16}, {16, 20}, 16, 2},
    {"ethos-u65-512", 0x10006009, true, 512, 2, {2, 2, 8}, 48, {8, 16}, {16, 20}, 16, 2},
};

static const EthosuSystem u55_system = {
    .name = "Ethos_U55_High_End_Embedded",
    .memory_mode = "Shared_Sram",
    .clock_hz = 500e6,
    .ports = {{"Sram", 8, 32, {32, 32}, {8, 8}}, {"OffChipFlash", 1, 128, {64, 64}, {2, 2}}},
    .constants_port = ETHOSU_AXI1,
    .arena_port = ETHOSU_AXI0,
    .fast_port = ETHOSU_AXI0,
};

static const EthosuSystem u65_system = {
    .name = "Ethos_U65_High_End",
    .memory_mode = "Dedicated_Sram_384KB",
    .clock_hz = 1e9,
    .ports = {{"Sram", 16, 32, {32, 32}, {16, 16}}, {"Dram", 3.75, 128, {500, 250}, {24, 12}}},
    .constants_port = ETHOSU_AXI1,
    .arena_port = ETHOSU_AXI1,
    .fast_port = ETHOSU_AXI0,
    .sram_bytes = 384 << 10,
};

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
    EthosuSystem system = config->is_u65 ? u65_system : u55_system;
    system.config = config;
    return system;
}
