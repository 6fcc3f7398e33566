// The six configurations of the Ethos-U55 and U65, and the memory system around one.
#pragma once

#include "codegen/ethosu/u55/isa.h"

typedef struct EthosuExtent {
    int height, width, depth;
} EthosuExtent;

typedef struct EthosuConfig {
    const char *name; // "ethos-u55-128"
    uint32_t word;    // by which the driver's payload names it
    bool is_u65;
    int macs; // in a cycle, over all cores
    int cores;
    EthosuExtent micro_block;   // of the output
    int banks;                  // of each core's internal buffer (SHRAM)
    int ifm_granule[2];         // in banks: for 8 or 16 bits, and for 32
    int accumulator_granule[2]; // in banks: by EthosuAccumulator
    int beat_bytes;             // of the bus
    int dmas_in_flight;
} EthosuConfig;

enum { ETHOSU_CONFIG_COUNT = 6 };

extern const EthosuConfig ethosu_configs[ETHOSU_CONFIG_COUNT];

// NULL if there is none.
const EthosuConfig *ethosu_config_named(const char *name);
const EthosuConfig *ethosu_config_of_word(uint32_t word);

// Where slot 0 of the lookup tables lies in the internal buffer.
static inline int ethosu_table_address(const EthosuConfig *config) {
    return (config->banks - ETHOSU_TABLE_BANKS) * ETHOSU_BANK_BYTES;
}

// Whether a kernel that has no table works in the tables' banks, and so destroys them.
static inline bool ethosu_tables_share_banks(const EthosuConfig *config) {
    return config->banks <= 16;
}

// The NPU has two bus ports. The first leads to SRAM, and the second to flash or DRAM.
typedef enum EthosuPortId { ETHOSU_AXI0, ETHOSU_AXI1, ETHOSU_PORT_COUNT } EthosuPortId;
typedef enum EthosuDirection { ETHOSU_READ, ETHOSU_WRITE, ETHOSU_DIRECTION_COUNT } EthosuDirection;

typedef struct EthosuPort {
    const char *memory; // as Vela calls it: "Sram", "Dram", "OnChipFlash" or "OffChipFlash"
    double bytes_per_cycle;
    int burst_bytes;
    int latency[ETHOSU_DIRECTION_COUNT]; // in cycles
    int bursts_in_flight[ETHOSU_DIRECTION_COUNT];
} EthosuPort;

// An NPU on its board.
typedef struct EthosuSystem {
    const EthosuConfig *config;
    const char *name, *memory_mode; // as in Vela's configuration files
    double clock_hz;
    EthosuPort ports[ETHOSU_PORT_COUNT];
    EthosuPortId constants_port; // the commands lie there too
    EthosuPortId arena_port, fast_port;
    int64_t sram_bytes; // the most that the arena, or the fast region if there is one, may take; 0 for no limit
} EthosuSystem;

// Ethos_U55_High_End_Embedded with Shared_Sram, or Ethos_U65_High_End with Dedicated_Sram_384KB.
EthosuSystem ethosu_default_system(const EthosuConfig *config);

// Whether the fast region is a memory of its own. If not, a stream must leave it alone: it overlays the arena.
static inline bool ethosu_has_fast_region(const EthosuSystem *system) {
    return system->fast_port != system->arena_port;
}

static inline EthosuPortId ethosu_region_port(const EthosuSystem *system, int region) {
    if (region == ETHOSU_REGION_CONSTANTS) return system->constants_port;
    return region == ETHOSU_REGION_FAST ? system->fast_port : system->arena_port;
}
