// How a decoder reads registers. One that the stream has not set reads as 0, and the walk notes its name.
#pragma once

#include "codegen/ethosu/sim/operation.h"

static inline const DecodedCommand *read_register(CommandWalk *walk, EthosuCommand id) {
    static const EthosuCommandInfo no_info = {.name = ""};
    static const DecodedCommand zero = {.info = &no_info};
    if (walk->registers[id]) return walk->registers[id];
    if (!walk->unset) walk->unset = ethosu_command_info(walk->site.program->config, id)->name;
    return &zero;
}

static inline int parameter(CommandWalk *walk, EthosuCommand id) {
    return read_register(walk, id)->parameter;
}

static inline int field(CommandWalk *walk, EthosuCommand id, uint32_t mask) {
    return (int)ethosu_field((uint32_t)parameter(walk, id), mask);
}

static inline int number(CommandWalk *walk, EthosuCommand id, bool is_signed) {
    return is_signed ? (int16_t)parameter(walk, id) : parameter(walk, id);
}

// No region is as long as the greatest int, so cutting a length there hides no fault.
static inline int length(CommandWalk *walk, EthosuCommand id) {
    const DecodedCommand *command = read_register(walk, id);
    return command->parameter || command->payload > INT32_MAX ? INT32_MAX & -ETHOSU_ALIGNMENT : (int)command->payload;
}

static inline int64_t address(CommandWalk *walk, EthosuCommand id) {
    return command_address(read_register(walk, id));
}

// The IFM has no registers for its height and width: they follow from the output.
static inline int input_length(const EthosuWindow *window, int outputs, EthosuUpscale upscale) {
    int rows = window_span(window, outputs) - window->pad_before - window->pad_after;
    return upscale && rows > 0 ? (rows + 1) / 2 : rows;
}

// Reads where a feature map lies, once its type and layout are known.
void read_addressing(CommandWalk *walk, Operation *kernel, EthosuMapRole role);
