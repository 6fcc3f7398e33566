// Every access to a simulated memory, with the check that nothing is read before it is written.
#include "codegen/tile/sim/chip.h"

static void check_written(Chip *chip, int memory, int64_t address, int64_t size) {
    const uint8_t *written = chip->memories[memory].written, *gap = memchr(written + address, 0, (size_t)size);
    if (!gap || chip->unwritten_memory != MEMORY_ABSENT) return;
    chip->unwritten_memory = memory;
    chip->unwritten_address = gap - written;
}

const void *strip_read(Chip *chip, ElementRun strip) {
    int64_t size = scalar_bytes(strip.scalar);
    if (strip.stride <= 1) {
        check_written(chip, strip.memory, strip.address, (strip.stride ? strip.count : 1) * size);
    } else {
        for (int64_t i = 0; i < strip.count; i++)
            check_written(chip, strip.memory, strip.address + i * strip.stride * size, size);
    }
    return chip->memories[strip.memory].bytes + strip.address;
}

void *strip_write(Chip *chip, ElementRun strip) {
    int64_t size = scalar_bytes(strip.scalar);
    uint8_t *written = chip->memories[strip.memory].written + strip.address;
    if (strip.stride == 1) {
        memset(written, 1, (size_t)(strip.count * size));
    } else {
        for (int64_t i = 0; i < strip.count; i++) memset(written + i * strip.stride * size, 1, (size_t)size);
    }
    return chip->memories[strip.memory].bytes + strip.address;
}

#define EACH_ELEMENT(...)                                                                                              \
    for (int64_t i = 0, at = 0; i < strip.count; i++, at += strip.stride) __VA_ARGS__;                                 \
    break

void strip_load(Chip *chip, ElementRun strip, double *values) {
    if (strip.memory == MEMORY_IMMEDIATE) {
        double value = scalar_round(strip.scalar, immediate_value(strip.scalar, (int32_t)strip.address));
        for (int64_t i = 0; i < strip.count; i++) values[i] = value;
        return;
    }
    const void *data = strip_read(chip, strip);
    switch (strip.scalar) {
    case SCALAR_INT8: EACH_ELEMENT(values[i] = ((const int8_t *)data)[at]);
    case SCALAR_INT32: EACH_ELEMENT(values[i] = ((const int32_t *)data)[at]);
    case SCALAR_FLOAT16: EACH_ELEMENT(values[i] = chip->halves[((const uint16_t *)data)[at]]);
    case SCALAR_FLOAT32: EACH_ELEMENT(values[i] = ((const float *)data)[at]);
    default: EACH_ELEMENT(values[i] = scalar_load(strip.scalar, data, at));
    }
}

void strip_store(Chip *chip, ElementRun strip, const double *values) {
    void *data = strip_write(chip, strip);
    switch (strip.scalar) {
    case SCALAR_FLOAT32: EACH_ELEMENT(((float *)data)[at] = (float)values[i]);
    default: EACH_ELEMENT(scalar_store(strip.scalar, data, at, values[i]));
    }
}

bool next_strips(WalkCursor *cursor, ElementRun strips[3]) {
    if (cursor->is_done) return false;
    const Command *command = cursor->command;
    int last = command->rank - 1;
    int32_t count = MIN(command->extents[last] - cursor->index[last], LONGEST_STRIP);
    for (int i = 0; i < opcode_info(command->opcode)->operand_count; i++) {
        const TileOperand *operand = &command->operands[i];
        int64_t offset = 0;
        for (int axis = 0; axis <= last; axis++) offset += (int64_t)cursor->index[axis] * operand->strides[axis];
        strips[i] = (ElementRun){.memory = operand->memory,
                                 .scalar = operand->scalar,
                                 .address = operand->address + offset * scalar_bytes(operand->scalar),
                                 .stride = operand->strides[last],
                                 .count = count};
    }
    int axis = last;
    for (cursor->index[last] += count; axis > 0 && cursor->index[axis] == command->extents[axis]; axis--) {
        cursor->index[axis] = 0;
        cursor->index[axis - 1]++;
    }
    cursor->is_done = cursor->index[0] == command->extents[0];
    return true;
}
