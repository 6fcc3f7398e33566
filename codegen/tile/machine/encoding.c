// Turns commands into a chip's instruction words, and back, by one declaration.
#include "codegen/tile/machine/encoding.h"

#include <inttypes.h>

// The value of a slot that makes no difference, such as the stride along an axis of length 1. Its bits are left 0.
#define ANY_VALUE INT64_MIN

// Slots

const char *slot_name(Arena *arena, Opcode opcode, int slot) {
    const OpcodeInfo *info = opcode_info(opcode);
    if (slot < SLOT_FIELDS) return info->is_walk ? format(arena, "extent%d", slot - SLOT_EXTENTS) : NULL;
    if (slot < SLOT_OPERANDS) return info->fields[slot - SLOT_FIELDS];
    static const char *const parts[PART_STRIDES] = {"memory", "type", "address"};
    int operand = (slot - SLOT_OPERANDS) / OPERAND_PARTS, part = (slot - SLOT_OPERANDS) % OPERAND_PARTS;
    if (operand >= info->operand_count) return NULL;
    if (part < PART_STRIDES) return format(arena, "%s.%s", operand_name(opcode, operand), parts[part]);
    return info->is_walk ? format(arena, "%s.stride%d", operand_name(opcode, operand), part - PART_STRIDES) : NULL;
}

const char *slot_value_name(const Machine *machine, Opcode opcode, int slot, int64_t value) {
    if (opcode_is_flag(opcode) && (slot == FIELD_SLOT(flag.from) || slot == FIELD_SLOT(flag.to)))
        return value < machine->pipes.count ? machine->pipes.items[value] : NULL;
    if (slot < SLOT_OPERANDS) return NULL;
    int part = (slot - SLOT_OPERANDS) % OPERAND_PARTS;
    if (part == PART_TYPE)
        return value < SCALAR_COUNT && stored_type_number((Scalar)value) >= 0 ? scalar_name((Scalar)value) : NULL;
    int64_t memory = value + MEMORY_ABSENT;
    if (part != PART_MEMORY || memory >= machine->memories.count) return NULL;
    if (memory < 0) return memory == MEMORY_ABSENT ? "absent" : "immediate";
    return machine->memories.items[memory].name;
}

Role usual_role(Opcode opcode, int operand, bool is_right) {
    static const Role matmul[] = {ROLE_SUMS, ROLE_LEFT, ROLE_RIGHT, ROLE_BIAS, ROLE_LEFT_SCALES, ROLE_RIGHT_SCALES};
    static const Role store[] = {ROLE_MAIN, ROLE_SUMS, ROLE_SCALE};
    switch (opcode) {
    case TILE_COPY: return ROLE_COUNT;
    case TILE_STORE: return store[operand];
    case TILE_MATMUL: return matmul[operand];
    case TILE_EXTRACT:
    case TILE_IMG2COL: return operand > 0 ? ROLE_STAGE : is_right ? ROLE_RIGHT : ROLE_LEFT;
    default: return ROLE_VECTOR;
    }
}

bool operand_is_optional(Opcode opcode, int operand) {
    return (opcode == TILE_STORE && operand == 2) || (opcode == TILE_MATMUL && operand >= MATMUL_BIAS);
}

int leading_operand(Opcode opcode) {
    return opcode == TILE_MATMUL ? MATMUL_LEFT : 0;
}

static void command_to_slots(const Command *command, int64_t values[SLOT_COUNT]) {
    const OpcodeInfo *info = opcode_info(command->opcode);
    for (int slot = 0; slot < SLOT_COUNT; slot++) values[slot] = ANY_VALUE;
    for (int i = 0; info->is_walk && i < MAX_WALK_RANK; i++)
        values[SLOT_EXTENTS + i] = i < command->rank ? command->extents[command->rank - 1 - i] : 1;
    for (int i = 0; info->fields[i]; i++) values[SLOT_FIELDS + i] = command->fields[i];
    // An empty image gives padding wherever it lies.
    if (command->opcode == TILE_IMG2COL && (command->img2col.height == 0 || command->img2col.width == 0))
        values[FIELD_SLOT(img2col.padding[0])] = values[FIELD_SLOT(img2col.padding[1])] = ANY_VALUE;

    for (int i = 0; i < info->operand_count; i++) {
        const TileOperand *operand = &command->operands[i];
        int64_t *parts = &values[operand_slot(i, 0)];
        parts[PART_MEMORY] = operand->memory - MEMORY_ABSENT;
        if (operand->memory == MEMORY_ABSENT) continue;
        parts[PART_TYPE] = operand->scalar;
        parts[PART_ADDRESS] = operand->address;
        for (int j = 0; j < command->rank && operand->memory != MEMORY_IMMEDIATE; j++)
            if (values[SLOT_EXTENTS + j] > 1) parts[PART_STRIDES + j] = operand->strides[command->rank - 1 - j];
    }
}

// The value of a slot for which the instruction has no field. It depends only on slots that must have one.
static int64_t implied_value(const Machine *machine, const Instruction *instruction, const int64_t *values, int slot) {
    Opcode opcode = instruction->opcode;
    if (slot < SLOT_FIELDS) return 1;
    ASSERT(slot >= SLOT_OPERANDS);
    int operand = (slot - SLOT_OPERANDS) / OPERAND_PARTS, part = (slot - SLOT_OPERANDS) % OPERAND_PARTS;
    if (part == PART_MEMORY) {
        if (!instruction->fields[operand_slot(operand, PART_ADDRESS)]) return 0;
        bool is_right = opcode == TILE_EXTRACT && values[FIELD_SLOT(extract.is_right)];
        return machine->roles[usual_role(opcode, operand, is_right)] - MEMORY_ABSENT;
    }
    if (part != PART_TYPE) return 0;
    Scalar leading = (Scalar)values[operand_slot(leading_operand(opcode), PART_TYPE)];
    if (opcode != TILE_MATMUL || operand == MATMUL_RIGHT) return leading;
    return operand >= MATMUL_LEFT_SCALES ? SCALAR_FLOAT8_E8M0FNU : accumulator_of(leading);
}

// Fields

// A field that reaches past int32 takes a negative number as its 32 bits, which is how an immediate fits.
static int64_t as_field_sees(const BitField *field, int64_t value) {
    return value < field->least && field->most >= UINT32_MAX ? (uint32_t)value : value;
}

bool field_holds(const BitField *field, int64_t value) {
    if (field->codes) return value >= 0 && value < NAMED_VALUES && field->codes[value] != NO_CODE;
    value = as_field_sees(field, value);
    return value >= field->least && value <= field->most && (value - field->offset) % field->unit == 0;
}

void put_bits(uint8_t *bits, int first_bit, int width, uint64_t value) {
    for (int done = 0, count; done < width; done += count) {
        int at = first_bit + done;
        count = MIN(8 - at % 8, width - done);
        bits[at / 8] |= (uint8_t)((value >> done & ((1u << count) - 1)) << at % 8);
    }
}

static uint64_t take_bits(const uint8_t *bits, int first_bit, int width) {
    uint64_t value = 0;
    for (int done = 0, count; done < width; done += count) {
        int at = first_bit + done;
        count = MIN(8 - at % 8, width - done);
        value |= (uint64_t)(bits[at / 8] >> at % 8 & ((1u << count) - 1)) << done;
    }
    return value;
}

static void write_field(const BitField *field, int64_t value, uint8_t *bits) {
    int64_t stored = field->codes ? field->codes[value] : (as_field_sees(field, value) - field->offset) / field->unit;
    put_bits(bits, field->first_bit, field->width, (uint64_t)stored);
}

// Returns ANY_VALUE if the bits stand for no value that the field may have.
static int64_t read_field(const BitField *field, const uint8_t *bits) {
    if (field->width == 0) return field->least;
    uint64_t stored = take_bits(bits, field->first_bit, field->width);
    if (field->is_signed && field->width < 64 && stored >> (field->width - 1)) stored |= UINT64_MAX << field->width;
    for (int value = 0; field->codes && value < NAMED_VALUES; value++)
        if (field->codes[value] != NO_CODE && (uint64_t)field->codes[value] == stored) return value;
    int64_t value;
    if (field->codes || __builtin_mul_overflow((int64_t)stored, field->unit, &value) ||
        __builtin_add_overflow(value, field->offset, &value) || value < field->least || value > field->most)
        return ANY_VALUE;
    return (int32_t)(uint32_t)value;
}

// What fits

bool machine_has_command(const Machine *machine, Opcode opcode) {
    if (opcode_is_vector(opcode) && !machine->vector.exists) return false;
    return !machine->encoding || machine->encoding->forms[opcode].count > 0;
}

const BitField *encoding_refuses(const Machine *machine, Opcode opcode, int slot, int64_t value) {
    if (!machine->encoding) return NULL;
    const Instructions *forms = &machine->encoding->forms[opcode];
    vec_each(form, forms)
        if (!(*form)->fields[slot] || field_holds((*form)->fields[slot], value)) return NULL;
    return forms->count > 0 ? forms->items[0]->fields[slot] : NULL;
}

int64_t encoding_most(const Machine *machine, Opcode opcode, int slot) {
    if (!machine->encoding || !machine_has_command(machine, opcode)) return INT32_MAX;
    int64_t most = 0;
    vec_each(form, &machine->encoding->forms[opcode])
        if ((*form)->fields[slot]) most = MAX(most, (*form)->fields[slot]->most);
    return MIN(most, INT32_MAX);
}

// The first slot whose value the instruction cannot hold, or NO_SLOT.
static int misfit(const Machine *machine, const Instruction *instruction, const int64_t *values) {
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (values[slot] == ANY_VALUE) continue;
        const BitField *field = instruction->fields[slot];
        if (field ? !field_holds(field, values[slot])
                  : values[slot] != implied_value(machine, instruction, values, slot))
            return slot;
    }
    return NO_SLOT;
}

bool instruction_holds(const Machine *machine, const Instruction *instruction, const Command *command) {
    int64_t values[SLOT_COUNT];
    command_to_slots(command, values);
    return misfit(machine, instruction, values) == NO_SLOT;
}

static const Instruction *find_form(const Machine *machine, Opcode opcode, const int64_t *values) {
    vec_each(form, &machine->encoding->forms[opcode])
        if (misfit(machine, *form, values) == NO_SLOT) return *form;
    return NULL;
}

bool machine_can_encode(const Machine *machine, const Command *command) {
    if (!machine->encoding) return true;
    int64_t values[SLOT_COUNT];
    command_to_slots(command, values);
    return find_form(machine, command->opcode, values) != NULL;
}

// The blame goes to the instruction that holds the most slots before it fails. A walk's extents and strides are not
// blamed, since splitting it would mend those.
const char *encoding_fault(Arena *arena, const Machine *machine, const Command *command, const json_t **blamed) {
    Command element = *command;
    element.rank = MIN(command->rank, 1);
    element.extents[0] = 1;
    int64_t values[SLOT_COUNT];
    command_to_slots(&element, values);
    const char *name = opcode_info(command->opcode)->name;
    const Instruction *nearest = NULL;
    int slot = NO_SLOT;
    vec_each(form, &machine->encoding->forms[command->opcode]) {
        if (misfit(machine, *form, values) <= slot) continue;
        slot = misfit(machine, *form, values);
        nearest = *form;
    }
    *blamed = nearest ? nearest->declaration : NULL;
    if (!nearest) return format(arena, "no instruction holds this `%s`", name);

    const BitField *field = nearest->fields[slot];
    if (field && field->width > 0) *blamed = field->declaration;
    const char *value = slot_value_name(machine, command->opcode, slot, MAX(values[slot], 0));
    const char *range = !field ? "for which it has no field"
                        : value
                            ? "which its field cannot say"
                            : format(arena, "and its field holds %" PRId64 " to %" PRId64, field->least, field->most);
    return format(arena, "a `%s` needs %s as its `%s`, %s", name,
                  value ? format(arena, "\"%s\"", value) : format(arena, "%" PRId64, values[slot]),
                  slot_name(arena, command->opcode, slot), range);
}

// Bytes

// Where byte `index` of an instruction, counted from its least bit, stands in the stream.
static size_t stream_place(const TileEncoding *encoding, int index) {
    int within = index % encoding->word_bytes;
    return (size_t)(encoding->is_big_endian ? index - within + encoding->word_bytes - 1 - within : index);
}

void machine_encode(const Machine *machine, const Command *command, Text *out) {
    if (!machine->encoding) {
        command_encode(command, out);
        return;
    }
    int64_t values[SLOT_COUNT];
    command_to_slots(command, values);
    const Instruction *instruction = find_form(machine, command->opcode, values);
    ASSERT(instruction);
    uint8_t bits[LONGEST_INSTRUCTION], stream[LONGEST_INSTRUCTION];
    memcpy(bits, instruction->key, (size_t)instruction->bytes);
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (instruction->fields[slot] && values[slot] != ANY_VALUE)
            write_field(instruction->fields[slot], values[slot], bits);
    for (int i = 0; i < instruction->bytes; i++) stream[stream_place(machine->encoding, i)] = bits[i];
    text_append_bytes(out, stream, (size_t)instruction->bytes);
}

// Finds the instruction at the front of `bytes`, and puts its bits in order. A bit that has no meaning must be 0.
static const Instruction *recognise_instruction(const TileEncoding *encoding, Bytes bytes, uint8_t *bits) {
    for (Opcode opcode = 0; opcode < TILE_OPCODE_COUNT; opcode++) {
        vec_each(each, &encoding->forms[opcode]) {
            const Instruction *form = *each;
            bool matches = (size_t)form->bytes <= bytes.size;
            for (int i = 0; matches && i < form->bytes; i++) {
                bits[i] = bytes.data[stream_place(encoding, i)];
                matches = (bits[i] & (form->key_mask[i] | ~form->used[i])) == form->key[i];
            }
            if (matches) return form;
        }
    }
    return NULL;
}

// ANY_VALUE is below every limit here, so a field whose bits have no meaning fails these checks.
static bool slots_to_operand(const Command *command, const int64_t *parts, TileOperand *operand) {
    if (parts[PART_MEMORY] < 0) return false;
    operand->memory = (int)parts[PART_MEMORY] + MEMORY_ABSENT;
    if (operand->memory == MEMORY_ABSENT) return true;
    bool is_immediate = operand->memory == MEMORY_IMMEDIATE;
    if (parts[PART_TYPE] < 0 || parts[PART_ADDRESS] < (is_immediate ? INT32_MIN : 0)) return false;
    operand->scalar = (Scalar)parts[PART_TYPE];
    operand->address = (int32_t)parts[PART_ADDRESS];
    for (int axis = 0; axis < command->rank && !is_immediate; axis++) {
        int64_t stride = command->extents[axis] > 1 ? parts[PART_STRIDES + command->rank - 1 - axis] : 0;
        if (stride < 0) return false;
        operand->strides[axis] = (int32_t)stride;
    }
    return true;
}

static bool slots_to_command(Arena *arena, Opcode opcode, const int64_t *values, Command *command) {
    const OpcodeInfo *info = opcode_info(opcode);
    TileOperand *operands = NEW_ARRAY(arena, TileOperand, info->operand_count);
    *command = (Command){.opcode = opcode, .rank = info->is_walk ? MAX_WALK_RANK : 0, .operands = operands};
    while (command->rank > 1 && values[SLOT_EXTENTS + command->rank - 1] == 1) command->rank--;
    for (int i = 0; i < command->rank; i++) {
        if (values[SLOT_EXTENTS + i] < 1) return false;
        command->extents[command->rank - 1 - i] = (int32_t)values[SLOT_EXTENTS + i];
    }
    for (int i = 0; info->fields[i]; i++) {
        if (values[SLOT_FIELDS + i] == ANY_VALUE) return false;
        command->fields[i] = (int32_t)values[SLOT_FIELDS + i];
    }
    for (int i = 0; i < info->operand_count; i++)
        if (!slots_to_operand(command, &values[operand_slot(i, 0)], &operands[i])) return false;
    return true;
}

bool machine_decode(Arena *arena, const Machine *machine, Bytes *bytes, Command *command) {
    if (!machine->encoding) return command_decode(arena, bytes, command);
    uint8_t bits[LONGEST_INSTRUCTION];
    const Instruction *instruction = recognise_instruction(machine->encoding, *bytes, bits);
    if (!instruction) return false;
    *bytes = (Bytes){bytes->data + instruction->bytes, bytes->size - (size_t)instruction->bytes};

    int64_t values[SLOT_COUNT] = {0};
    int end = operand_slot(opcode_info(instruction->opcode)->operand_count, 0);
    for (int slot = 0; slot < end; slot++)
        if (instruction->fields[slot]) values[slot] = read_field(instruction->fields[slot], bits);
    if (values[operand_slot(leading_operand(instruction->opcode), PART_TYPE)] == ANY_VALUE) return false;
    for (int slot = 0; slot < end; slot++)
        if (!instruction->fields[slot] && (slot < SLOT_FIELDS || slot >= SLOT_OPERANDS))
            values[slot] = implied_value(machine, instruction, values, slot);
    return slots_to_command(arena, instruction->opcode, values, command);
}
