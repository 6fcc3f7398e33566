// What the runtime and Arm's driver expect around a command stream.
#pragma once

#include "support/base.h"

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
    ETHOSU_PAYLOAD_HEADER_WORDS = 8, // magic, configuration action and its two words, three no-ops, commands action
};

static inline uint32_t ethosu_commands_action(uint32_t words) {
    return ETHOSU_ACTION_COMMANDS | (words >> 16) << 8 | (words & 0xFFFF) << 16;
}

static inline uint32_t ethosu_commands_action_words(uint32_t action) {
    return (action >> 8 & 0xFF) << 16 | action >> 16;
}
