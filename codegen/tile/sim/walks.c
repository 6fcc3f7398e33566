// The commands that walk their operands: copies, stores and the vector engine's.
#include <math.h>

#include "codegen/tile/sim/chip.h"

void execute_copy(Chip *chip, const Command *command) {
    size_t size = (size_t)scalar_bytes(command->operands[0].scalar);
    ElementRun strips[3];
    for (WalkCursor cursor = {.command = command}; next_strips(&cursor, strips);) {
        const uint8_t *from = strip_read(chip, strips[1]);
        uint8_t *to = strip_write(chip, strips[0]);
        if (strips[0].stride == 1 && strips[1].stride == 1) {
            memmove(to, from, strips[0].count * size);
            continue;
        }
        for (int64_t i = 0; i < strips[0].count; i++)
            memmove(to + i * strips[0].stride * size, from + i * strips[1].stride * size, size);
    }
}

static int32_t wrapped(int64_t value) {
    return (int32_t)(uint32_t)value;
}

// Computes a * b / 2^31, with halves rounded up.
static int64_t high_multiply(int64_t a, int64_t b) {
    return MIN(floor_div(a * b + (1 << 30), (int64_t)1 << 31), INT32_MAX);
}

static int64_t shift_left(int64_t value, int64_t by) {
    return wrapped((int64_t)((uint64_t)value << clamp(by, 0, 32)));
}

// Shifts right, with halves rounded away from zero.
static int64_t shift_right(int64_t value, int64_t by) {
    int64_t divisor = (int64_t)1 << clamp(by, 0, 62);
    return (value + (value < 0 ? -divisor : divisor) / 2) / divisor;
}

// The word has a mantissa in its low half and an exponent in its high one.
static int64_t rescaled(int64_t sum, int64_t word) {
    int64_t exponent = word >> 32;
    return shift_right(high_multiply(shift_left(sum, exponent), wrapped(word)), -exponent);
}

static void scale_sums(Chip *chip, const Command *command, ElementRun scales, double *sums) {
    const void *words = strip_read(chip, scales);
    uint32_t kept = UINT32_MAX << (23 - chip->machine->matrix.scale_bits);
    for (int64_t i = 0, at = 0; i < scales.count; i++, at += scales.stride) {
        if (scales.scalar == SCALAR_INT64)
            sums[i] = (double)(rescaled((int64_t)sums[i], ((const int64_t *)words)[at]) + command->store.zero_point);
        else
            sums[i] = (float)sums[i] *
                      (float)immediate_value(SCALAR_FLOAT32, (int32_t)(((const uint32_t *)words)[at] & kept));
    }
}

void execute_store(Chip *chip, const Command *command) {
    const TileOperand *operands = command->operands;
    Scalar limits = operands[2].scalar == SCALAR_FLOAT32 ? SCALAR_FLOAT32 : operands[1].scalar;
    double low = immediate_value(limits, command->store.low), high = immediate_value(limits, command->store.high);
    double sums[LONGEST_STRIP], before[LONGEST_STRIP];
    ElementRun strips[3];
    for (WalkCursor cursor = {.command = command}; next_strips(&cursor, strips);) {
        strip_load(chip, strips[1], sums);
        if (operands[2].memory != MEMORY_ABSENT) scale_sums(chip, command, strips[2], sums);
        for (int64_t i = 0; i < strips[0].count; i++) sums[i] = sums[i] < low ? low : sums[i] > high ? high : sums[i];
        if (command->store.accumulates) {
            strip_load(chip, strips[0], before);
            for (int64_t i = 0; i < strips[0].count; i++) sums[i] += before[i];
        }
        strip_store(chip, strips[0], sums);
    }
}

// Doubles hold every lane exactly, and rounding their result gives what the narrower type would.
static double compute(Opcode opcode, bool is_float, double a, double b) {
    switch (opcode) {
    case TILE_ADD:
    case TILE_REDUCE_SUM: return a + b;
    case TILE_SUBTRACT: return a - b;
    case TILE_MULTIPLY: return is_float ? a * b : wrapped((int64_t)a * (int64_t)b);
    case TILE_DIVIDE: return is_float ? a / b : b == 0 ? 0 : trunc(a / b);
    case TILE_MAXIMUM:
    case TILE_REDUCE_MAX: return a >= b || isnan(a) ? a : b;
    case TILE_MINIMUM:
    case TILE_REDUCE_MIN: return a <= b || isnan(a) ? a : b;
    case TILE_ABS: return fabs(a);
    case TILE_EXP: return exp(a);
    case TILE_LOG: return log(a);
    case TILE_SQRT: return sqrt(a);
    case TILE_ROUND: return rint(a);
    case TILE_ROUND_AWAY: return round(a);
    case TILE_HIGH_MULTIPLY: return (double)high_multiply((int64_t)a, (int64_t)b);
    case TILE_SHIFT_LEFT: return (double)shift_left((int64_t)a, (int64_t)b);
    case TILE_SHIFT_RIGHT: return (double)shift_right((int64_t)a, (int64_t)b);
    case TILE_LEADING_ZEROS: return 32 - bit_length((uint32_t)(int64_t)a);
    case TILE_LESS: return a < b;
    case TILE_EQUAL: return a == b;
    case TILE_MASK: return b != 0 ? a : -0.0;
    default: return a;
    }
}

static void execute_lookup(Chip *chip, const Command *command) {
    const TileOperand *table = &command->operands[2];
    double entries[LOOKUP_ENTRIES], values[LONGEST_STRIP];
    strip_load(chip,
               (ElementRun){.memory = table->memory,
                            .scalar = table->scalar,
                            .address = table->address,
                            .stride = 1,
                            .count = LOOKUP_ENTRIES},
               entries);
    ElementRun strips[3];
    for (WalkCursor cursor = {.command = command}; next_strips(&cursor, strips);) {
        const uint8_t *indices = strip_read(chip, strips[1]);
        for (int64_t i = 0; i < strips[0].count; i++) values[i] = entries[indices[i * strips[1].stride]];
        strip_store(chip, strips[0], values);
    }
}

void execute_vector(Chip *chip, const Command *command) {
    Opcode opcode = command->opcode;
    if (opcode == TILE_LOOKUP) {
        execute_lookup(chip, command);
        return;
    }
    bool is_float = scalar_is_float(command->operands[0].scalar), reduces = opcode_is_reduction(opcode);
    double a[LONGEST_STRIP], b[LONGEST_STRIP] = {0};
    ElementRun strips[3];
    for (WalkCursor cursor = {.command = command}; next_strips(&cursor, strips);) {
        // A reduction combines its source with what the destination holds.
        int64_t count = strips[0].count;
        bool folds = reduces && strips[0].stride == 0;
        if (folds) strips[0].count = 1;
        strip_load(chip, strips[!reduces], a);
        if (reduces || opcode_info(opcode)->operand_count == 3) strip_load(chip, strips[reduces ? 1 : 2], b);
        for (int64_t i = 0; i < count; i++) a[folds ? 0 : i] = compute(opcode, is_float, a[folds ? 0 : i], b[i]);
        strip_store(chip, strips[0], a);
    }
}
