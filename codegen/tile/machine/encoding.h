// A chip's own instruction words, as the constant ENCODING of its target declares them. docs/tile-encodings.md is the
// guide.
#pragma once

#include "codegen/tile/machine/machine.h"

enum { LONGEST_INSTRUCTION = 256 }; // bytes

// Every number of a command has a slot, and a field of an instruction holds one slot. Extents and strides count from
// the innermost axis of a walk.
enum { PART_MEMORY, PART_TYPE, PART_ADDRESS, PART_STRIDES, OPERAND_PARTS = PART_STRIDES + MAX_WALK_RANK };
enum {
    NO_SLOT = -1,
    SLOT_EXTENTS,
    SLOT_FIELDS = SLOT_EXTENTS + MAX_WALK_RANK,
    SLOT_OPERANDS = SLOT_FIELDS + MAX_FIELDS,
    SLOT_COUNT = SLOT_OPERANDS + MAX_OPERANDS * OPERAND_PARTS,
};

static inline int operand_slot(int operand, int part) {
    return SLOT_OPERANDS + operand * OPERAND_PARTS + part;
}

// The slot of one of a command's fields: FIELD_SLOT(matmul.k).
#define FIELD_SLOT(member)                                                                                             \
    (SLOT_FIELDS + (int)((offsetof(Command, member) - offsetof(Command, fields)) / sizeof(int32_t)))

// Memories, element types and pipes have names, which a field turns into codes. In a slot they are these values: a
// memory's index less MEMORY_ABSENT, a `Scalar`, and a pipe's index.
enum { NAMED_VALUES = MAX_MEMORIES + SCALAR_COUNT, NO_CODE = -1 };

typedef struct BitField {
    const char *name;
    const json_t *declaration;
    int first_bit, width; // a width of 0 means that the instruction always has the value `least`
    bool is_signed;
    int64_t unit, offset; // the value is what the bits say, times `unit`, plus `offset`
    int64_t least, most;
    const int64_t *codes; // NULL, or the bits for each of NAMED_VALUES values
} BitField;

typedef struct Instruction {
    Opcode opcode;
    const json_t *declaration;
    int bytes;
    int rank;                           // how many extents it has
    const BitField *fields[SLOT_COUNT]; // NULL where the slot's value follows from the rest
    // Bit masks of the instruction, with its least bit first: the bits that tell it from the others, their values, and
    // all the bits that have a meaning.
    uint8_t key_mask[LONGEST_INSTRUCTION], key[LONGEST_INSTRUCTION], used[LONGEST_INSTRUCTION];
} Instruction;

typedef VEC(const Instruction *) Instructions;

struct TileEncoding {
    int word_bytes;
    bool is_big_endian;
    Instructions forms[TILE_OPCODE_COUNT]; // a command takes the first that holds it
};

// Reads the machine's ENCODING, if it has one. It also cuts the memories and the flags down to what the fields reach.
bool encoding_read(Context *ctx, Machine *machine, MachineFault *fault);

// How a declaration names a slot, or NULL if the command has no such slot.
const char *slot_name(Arena *arena, Opcode opcode, int slot);
// The name of a slot's value, or NULL if the slot holds numbers or the machine has no such value.
const char *slot_value_name(const Machine *machine, Opcode opcode, int slot, int64_t value);
// The role of the memory in which an operand usually lies, or ROLE_COUNT if it has none.
Role usual_role(Opcode opcode, int operand, bool is_right);
bool operand_is_optional(Opcode opcode, int operand);
// The operand whose type the others have, unless they say otherwise.
int leading_operand(Opcode opcode);

bool field_holds(const BitField *field, int64_t value);
// Sets `width` bits, which are 0 so far.
void put_bits(uint8_t *bits, int first_bit, int width, uint64_t value);

// All of the following also take a machine without an encoding, which can say anything.

// Whether the chip has that command at all.
bool machine_has_command(const Machine *machine, Opcode opcode);
// If no instruction of that command holds the value in that slot, the field of the first. Otherwise NULL.
const BitField *encoding_refuses(const Machine *machine, Opcode opcode, int slot, int64_t value);
// The greatest value that some instruction of the command holds in that slot.
int64_t encoding_most(const Machine *machine, Opcode opcode, int slot);
bool instruction_holds(const Machine *machine, const Instruction *instruction, const Command *command);
// Whether one instruction holds the command as it is.
bool machine_can_encode(const Machine *machine, const Command *command);
// Says why none does, and gives the declaration that is to blame.
const char *encoding_fault(Arena *arena, const Machine *machine, const Command *command, const json_t **blamed);

// The command must be one that the machine can encode.
void machine_encode(const Machine *machine, const Command *command, Text *out);
// Takes one command from the front of `bytes`. False if they do not hold one. Its meaning is not checked.
bool machine_decode(Arena *arena, const Machine *machine, Bytes *bytes, Command *command);
