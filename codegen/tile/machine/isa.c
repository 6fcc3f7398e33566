// The table of opcodes, and the encoding of commands as bytes.
#include "codegen/tile/machine/isa.h"

static const OpcodeInfo opcodes[TILE_OPCODE_COUNT] = {
    [TILE_SET] = {"set", .fields = {"from", "to", "id"}},
    [TILE_WAIT] = {"wait", .fields = {"from", "to", "id"}},
    [TILE_COPY] = {"copy", 2, true},
    [TILE_STORE] = {"store", 3, true, .fields = {"accumulates", "zero_point", "low", "high"}},
    [TILE_EXTRACT] = {"extract", 2,
                      .fields = {"right", "rows", "depth", "first_row", "first_depth", "panel_rows", "transposed"}},
    [TILE_IMG2COL] = {"img2col", 2,
                      .fields = {"rows", "depth", "first_row", "first_depth", "channels", "height", "width",
                                 "out_width", "taps_y", "taps_x", "stride_y", "stride_x", "dilation_y", "dilation_x",
                                 "top", "left", "pad_value"}},
    [TILE_MATMUL] = {"matmul", 6, .fields = {"m", "k", "n", "accumulates", "tf32"}},
    [TILE_CONVERT] = {"convert", 2, true, ON_BOTH},
    [TILE_ADD] = {"add", 3, true, ON_BOTH},
    [TILE_SUBTRACT] = {"subtract", 3, true, ON_BOTH},
    [TILE_MULTIPLY] = {"multiply", 3, true, ON_BOTH},
    [TILE_DIVIDE] = {"divide", 3, true, ON_BOTH},
    [TILE_MAXIMUM] = {"maximum", 3, true, ON_BOTH},
    [TILE_MINIMUM] = {"minimum", 3, true, ON_BOTH},
    [TILE_ABS] = {"abs", 2, true, ON_BOTH},
    [TILE_EXP] = {"exp", 2, true, ON_FLOATS},
    [TILE_LOG] = {"log", 2, true, ON_FLOATS},
    [TILE_SQRT] = {"sqrt", 2, true, ON_FLOATS},
    [TILE_ROUND] = {"round", 2, true, ON_FLOATS},
    [TILE_ROUND_AWAY] = {"round_away", 2, true, ON_FLOATS},
    [TILE_HIGH_MULTIPLY] = {"high_multiply", 3, true, ON_INTEGERS},
    [TILE_SHIFT_LEFT] = {"shift_left", 3, true, ON_INTEGERS},
    [TILE_SHIFT_RIGHT] = {"shift_right", 3, true, ON_INTEGERS},
    [TILE_LEADING_ZEROS] = {"leading_zeros", 2, true, ON_INTEGERS},
    [TILE_LOOKUP] = {"lookup", 3, true, ON_BOTH},
    [TILE_REDUCE_SUM] = {"reduce_sum", 2, true, ON_BOTH},
    [TILE_REDUCE_MAX] = {"reduce_max", 2, true, ON_BOTH},
    [TILE_REDUCE_MIN] = {"reduce_min", 2, true, ON_BOTH},
    [TILE_LESS] = {"less", 3, true, ON_BOTH},
    [TILE_EQUAL] = {"equal", 3, true, ON_BOTH},
    [TILE_MASK] = {"mask", 3, true, ON_BOTH},
    [TILE_BARRIER] = {"barrier"},
};

// Element types by their numbers in a file, which must outlast any change to `Scalar`.
static const Scalar stored_scalars[] = {
    SCALAR_BOOL,           SCALAR_INT8,          SCALAR_INT16,   SCALAR_INT32,         SCALAR_INT64,
    SCALAR_UINT8,          SCALAR_UINT16,        SCALAR_UINT32,  SCALAR_UINT64,        SCALAR_FLOAT16,
    SCALAR_BFLOAT16,       SCALAR_FLOAT32,       SCALAR_FLOAT64, SCALAR_FLOAT8_E4M3FN, SCALAR_FLOAT8_E5M2,
    SCALAR_FLOAT8_E8M0FNU, SCALAR_FLOAT4_E2M1FN,
};

const OpcodeInfo *opcode_info(Opcode opcode) {
    return &opcodes[opcode];
}

const char *operand_name(Opcode opcode, int operand) {
    static const char *const of_matmul[] = {"sums", "left", "right", "bias", "left_scales", "right_scales"};
    if (opcode == TILE_MATMUL) return of_matmul[operand];
    if (operand < 2) return operand == 0 ? "destination" : "source";
    return opcode == TILE_STORE ? "scale" : "second";
}

int stored_type_number(Scalar scalar) {
    for (int number = 0; number < (int)COUNT_OF(stored_scalars); number++)
        if (stored_scalars[number] == scalar) return number;
    return -1;
}

bool scalar_fits_lanes(Scalar scalar) {
    return scalar_bytes(scalar) <= 4 && scalar != SCALAR_BOOL && scalar != SCALAR_UINT32;
}

bool opcode_takes(Opcode opcode, Scalar scalar) {
    if (scalar == SCALAR_BOOL) return opcode == TILE_CONVERT;
    return scalar_fits_lanes(scalar) && opcodes[opcode].domain & (scalar_is_float(scalar) ? ON_FLOATS : ON_INTEGERS);
}

Scalar accumulator_of(Scalar operand) {
    return scalar_is_float(operand) ? SCALAR_FLOAT32 : SCALAR_INT32;
}

int32_t immediate_bits(Scalar scalar, double value) {
    if (!scalar_is_float(scalar)) return (int32_t)(int64_t)value;
    float single = (float)value;
    int32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return bits;
}

double immediate_value(Scalar scalar, int32_t bits) {
    if (!scalar_is_float(scalar)) return bits;
    float single;
    memcpy(&single, &bits, sizeof single);
    return single;
}

#define BEYOND_ANY_MEMORY ((int64_t)1 << 40)

int64_t walk_count(const Command *command) {
    int64_t count = 1;
    for (int i = 0; i < command->rank; i++)
        if (__builtin_mul_overflow(count, command->extents[i], &count) || count > BEYOND_ANY_MEMORY)
            return BEYOND_ANY_MEMORY;
    return count;
}

int64_t walk_span(const Command *command, const TileOperand *operand) {
    int64_t last = 0;
    for (int i = 0; i < command->rank; i++)
        last += MIN((int64_t)(command->extents[i] - 1) * operand->strides[i], BEYOND_ANY_MEMORY);
    return (last + 1) * scalar_bytes(operand->scalar);
}

void sort_axes_by_stride(const Command *command, const TileOperand *operand, int axes[MAX_WALK_RANK]) {
    for (int axis = 0; axis < command->rank; axis++) {
        int place = axis;
        for (; place > 0 && operand->strides[axes[place - 1]] > operand->strides[axis]; place--)
            axes[place] = axes[place - 1];
        axes[place] = axis;
    }
}

ByteRuns byte_runs_first(const Command *command, const TileOperand *operand) {
    int64_t size = scalar_bytes(operand->scalar);
    ByteRuns runs = {.address = operand->address, .bytes = size};
    int axes[MAX_WALK_RANK];
    sort_axes_by_stride(command, operand, axes);
    for (int turn = 0; turn < command->rank; turn++) {
        int axis = axes[turn];
        int64_t step = operand->strides[axis] * size;
        if (step <= runs.bytes) {
            runs.bytes += (command->extents[axis] - 1) * step;
        } else {
            runs.extents[runs.rank] = command->extents[axis];
            runs.steps[runs.rank++] = step;
        }
    }
    return runs;
}

bool byte_runs_next(ByteRuns *runs) {
    for (int axis = 0; axis < runs->rank; axis++) {
        runs->address += runs->steps[axis];
        if (++runs->index[axis] < runs->extents[axis]) return true;
        runs->address -= runs->extents[axis] * runs->steps[axis];
        runs->index[axis] = 0;
    }
    return false;
}

// Numbers are unsigned LEB128 of their 32 bits.
static void put_number(Text *out, int32_t number) {
    uint8_t bytes[5];
    size_t count = 0;
    uint32_t rest = (uint32_t)number;
    for (; rest >= 0x80; rest >>= 7) bytes[count++] = (uint8_t)(rest | 0x80);
    bytes[count++] = (uint8_t)rest;
    text_append_bytes(out, bytes, count);
}

static bool take_number(Bytes *bytes, int32_t low, int32_t high, int32_t *number) {
    uint64_t bits = 0;
    for (int shift = 0; shift < 35 && bytes->size > 0; shift += 7) {
        uint8_t byte = *bytes->data++;
        bytes->size--;
        bits |= (uint64_t)(byte & 0x7F) << shift;
        if (byte & 0x80) continue;
        *number = (int32_t)(uint32_t)bits;
        return bits <= UINT32_MAX && *number >= low && *number <= high;
    }
    return false;
}

static void encode_operand(const TileOperand *operand, int rank, Text *out) {
    put_number(out, operand->memory - MEMORY_ABSENT);
    if (operand->memory == MEMORY_ABSENT) return;
    put_number(out, stored_type_number(operand->scalar));
    put_number(out, operand->address);
    for (int i = 0; i < rank && operand->memory != MEMORY_IMMEDIATE; i++) put_number(out, operand->strides[i]);
}

static bool decode_operand(Bytes *bytes, int rank, TileOperand *operand) {
    int32_t place, type;
    if (!take_number(bytes, 0, INT16_MAX, &place)) return false;
    operand->memory = place + MEMORY_ABSENT;
    if (operand->memory == MEMORY_ABSENT) return true;
    if (!take_number(bytes, 0, COUNT_OF(stored_scalars) - 1, &type)) return false;
    operand->scalar = stored_scalars[type];
    if (operand->memory == MEMORY_IMMEDIATE) return take_number(bytes, INT32_MIN, INT32_MAX, &operand->address);
    bool ok = take_number(bytes, 0, INT32_MAX, &operand->address);
    for (int i = 0; ok && i < rank; i++) ok = take_number(bytes, 0, INT32_MAX, &operand->strides[i]);
    return ok;
}

void command_encode(const Command *command, Text *out) {
    ASSERT(command->opcode < TILE_OPCODE_COUNT && command->rank <= MAX_WALK_RANK);
    const OpcodeInfo *info = &opcodes[command->opcode];
    put_number(out, command->opcode);
    if (info->is_walk) put_number(out, command->rank);
    for (int i = 0; i < command->rank; i++) put_number(out, command->extents[i]);
    for (int i = 0; i < info->operand_count; i++) encode_operand(&command->operands[i], command->rank, out);
    for (int i = 0; info->fields[i]; i++) put_number(out, command->fields[i]);
}

bool command_decode(Arena *arena, Bytes *bytes, Command *command) {
    int32_t opcode, rank = 0;
    if (!take_number(bytes, 0, TILE_OPCODE_COUNT - 1, &opcode)) return false;
    const OpcodeInfo *info = &opcodes[opcode];
    if (info->is_walk && !take_number(bytes, 1, MAX_WALK_RANK, &rank)) return false;
    TileOperand *operands = NEW_ARRAY(arena, TileOperand, info->operand_count);
    *command = (Command){.opcode = (Opcode)opcode, .rank = rank, .operands = operands};
    bool ok = true;
    for (int i = 0; ok && i < rank; i++) ok = take_number(bytes, 1, INT32_MAX, &command->extents[i]);
    for (int i = 0; ok && i < info->operand_count; i++) ok = decode_operand(bytes, rank, &operands[i]);
    for (int i = 0; ok && info->fields[i]; i++) ok = take_number(bytes, INT32_MIN, INT32_MAX, &command->fields[i]);
    return ok;
}
