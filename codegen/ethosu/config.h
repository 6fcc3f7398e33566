// The configurations of the Ethos-U family, and the memory system around one.
#pragma once

#include "codegen/ethosu/hardware/kernel.h"
#include "codegen/ethosu/hardware/payload.h"

// An NPU reaches two memories: SRAM through AXI0, and flash or DRAM through AXI1. Each of these names stands for all
// the ports that lead to its memory, and a configuration says how many those are.
typedef enum EthosuPortId { ETHOSU_AXI0, ETHOSU_AXI1, ETHOSU_PORT_COUNT } EthosuPortId;

typedef struct EthosuSystem EthosuSystem;

// Products of one generation share an instruction set. The U65 belongs to the U55's.
typedef enum EthosuGenerationId {
    ETHOSU_GENERATION_U55,
    ETHOSU_GENERATION_U85,
    ETHOSU_GENERATION_COUNT
} EthosuGenerationId;

// The hardware of a generation. This is all that the code generator and the simulator share: what each does
// differently by generation is in a table of its own, in generation.h and in sim/decoder.h.
typedef struct EthosuArchitecture {
    EthosuGenerationId id;
    uint32_t version;                  // as the driver's payload gives it
    const EthosuCommandInfo *commands; // by EthosuCommand
    int max_blockdep;
    int scalar_bytes;        // of the widest operand that a register can hold
    int command_queue_bytes; // of commands that can be on their way at once; 0 if only the port limits them
    // The timing model: see hardware/cost.h.
    struct EthosuCost (*kernel_cost)(const EthosuSystem *system, const EthosuWork *work);
    struct EthosuCost (*dma_cost)(const EthosuSystem *system, int source_region, int target_region, int64_t bytes);
} EthosuArchitecture;

extern const EthosuArchitecture ethosu_u55_architecture, ethosu_u85_architecture;

// The internal buffer (SHRAM) of one core of a U55 or U65, which the stream divides into sections.
typedef struct EthosuShram {
    int banks;
    int ifm_granule[2];         // in banks: for 8 or 16 bits, and for 32
    int accumulator_granule[2]; // in banks: by EthosuAccumulator
} EthosuShram;

typedef struct EthosuConfig {
    const char *name; // "ethos-u55-128"
    uint32_t word;    // by which the driver's payload names it
    EthosuProduct product;
    const EthosuArchitecture *architecture;
    const EthosuSystem *default_system;
    int macs; // in a cycle, over all cores
    int cores;
    EthosuExtent micro_block; // of the output. Where a kernel can choose among several, this is the squarest
    int port_counts[ETHOSU_PORT_COUNT];
    int beat_bytes; // that one port moves at once
    int dmas_in_flight;
    int dma_alignment;       // in bytes, of a DMA between two regions
    int table_address;       // where slot 0 of the lookup tables lies, as a DMA names it
    bool tables_share_banks; // a kernel that has no table works in the tables' memory, and so destroys them
    EthosuShram shram;       // the sizes of a U85's buffers are in u85/isa.c
} EthosuConfig;

enum { ETHOSU_CONFIG_COUNT = 11 };

extern const EthosuConfig ethosu_configs[ETHOSU_CONFIG_COUNT];

// These return NULL if there is no such configuration.
const EthosuConfig *ethosu_config_named(const char *name);
const EthosuConfig *ethosu_config_of_word(uint32_t word);

static inline const EthosuCommandInfo *ethosu_command_info(const EthosuConfig *config, EthosuCommand command) {
    return &config->architecture->commands[command];
}

static inline bool ethosu_has_command(const EthosuConfig *config, EthosuCommand command) {
    const EthosuCommandInfo *info = ethosu_command_info(config, command);
    return info->name && info->first_product <= config->product;
}

typedef enum EthosuDirection { ETHOSU_READ, ETHOSU_WRITE, ETHOSU_DIRECTION_COUNT } EthosuDirection;

// The way to one memory. The rates are those of all its ports together.
typedef struct EthosuPort {
    const char *memory; // as Vela calls it: "Sram", "Dram", "OnChipFlash" or "OffChipFlash"
    double bytes_per_cycle;
    int count; // of the ports that are used
    int burst_bytes;
    int latency[ETHOSU_DIRECTION_COUNT]; // in cycles
    int bursts_in_flight[ETHOSU_DIRECTION_COUNT];
} EthosuPort;

// An NPU on its board.
struct EthosuSystem {
    const EthosuConfig *config;
    const char *name, *memory_mode; // as in Vela's configuration files
    double clock_hz;
    EthosuPort ports[ETHOSU_PORT_COUNT];
    EthosuPortId constants_port; // the commands lie there too
    EthosuPortId arena_port, fast_port;
    int64_t sram_bytes; // the most that the arena, or the fast region if there is one, may take; 0 for no limit
};

// The system that Vela assumes for this configuration when it is given none.
EthosuSystem ethosu_default_system(const EthosuConfig *config);

// Whether the fast region is a memory of its own. If not, a stream must leave it alone: it overlays the arena.
static inline bool ethosu_has_fast_region(const EthosuSystem *system) {
    return system->fast_port != system->arena_port;
}

static inline EthosuPortId ethosu_region_port(const EthosuSystem *system, int region) {
    if (region == ETHOSU_REGION_CONSTANTS) return system->constants_port;
    return region == ETHOSU_REGION_FAST ? system->fast_port : system->arena_port;
}
