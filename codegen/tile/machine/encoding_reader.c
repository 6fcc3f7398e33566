// Reads and checks the constant ENCODING. It may come from a damaged file, so nothing about it is trusted.
#include <inttypes.h>

#include "codegen/tile/machine/encoding.h"

enum { WIDEST_FIELD = 64, WIDEST_WORD = 512, MOST_FORMS = 16 };

typedef struct EncodingReader {
    Context *ctx;
    Machine *machine;
    TileEncoding *encoding;
    MachineFault *fault;
    json_t *opcode_field;

    // Of the instruction that is being read.
    Instruction *instruction;
    const char *command_name;
    VEC(const BitField *) placed; // the fields that have bits
} EncodingReader;

// Blames a part of the declaration, and returns false.
PRINTF_LIKE(3, 4) static bool refuse(EncodingReader *reader, const json_t *part, const char *message, ...) {
    va_list arguments;
    va_start(arguments, message);
    *reader->fault = (MachineFault){
        .constant = "ENCODING", .part = part, .message = vformat(reader->ctx->arena, message, arguments)};
    va_end(arguments);
    return false;
}

PRINTF_LIKE(3, 4) static bool refuse_field(EncodingReader *reader, const BitField *field, const char *message, ...) {
    va_list arguments;
    va_start(arguments, message);
    const char *fault = vformat(reader->ctx->arena, message, arguments);
    va_end(arguments);
    const json_t *part = json_is_object(field->declaration) ? field->declaration : reader->instruction->declaration;
    refuse(reader, part, "in `%s`, the field `%s` %s", reader->command_name, field->name, fault);
    if (part != reader->instruction->declaration) reader->fault->whole = reader->instruction->declaration;
    return false;
}

// Fields

static bool slot_has_names(const EncodingReader *reader, int slot) {
    for (int value = 0; slot != NO_SLOT && value < NAMED_VALUES; value++)
        if (slot_value_name(reader->machine, reader->instruction->opcode, slot, value)) return true;
    return false;
}

// Gives -1 if the slot has no value of that name.
static int named_value(const EncodingReader *reader, int slot, const char *name) {
    for (int value = 0; name && value < NAMED_VALUES; value++) {
        const char *known = slot_value_name(reader->machine, reader->instruction->opcode, slot, value);
        if (known && str_equal(known, name)) return value;
    }
    return -1;
}

static bool refuse_name(EncodingReader *reader, const BitField *field, int slot, const char *name) {
    Text names = {.arena = reader->ctx->arena};
    for (int value = 0; value < NAMED_VALUES; value++) {
        const char *known = slot_value_name(reader->machine, reader->instruction->opcode, slot, value);
        if (known) text_printf(&names, "%s\"%s\"", names.length ? ", " : "", known);
    }
    return refuse_field(reader, field, "takes only the names %s%s", text_string(&names),
                        name ? format(reader->ctx->arena, ", and not \"%s\"", name) : "");
}

// Without `given`, the codes are those of a .npub, as far as the field is wide enough.
static bool read_codes(EncodingReader *reader, BitField *field, int slot, json_t *given) {
    int64_t *codes = NEW_ARRAY(reader->ctx->arena, int64_t, NAMED_VALUES);
    bool is_type = slot >= SLOT_OPERANDS && (slot - SLOT_OPERANDS) % OPERAND_PARTS == PART_TYPE;
    field->codes = codes;
    for (int value = 0; value < NAMED_VALUES; value++) {
        bool has_default = !given && slot_value_name(reader->machine, reader->instruction->opcode, slot, value);
        codes[value] = !has_default ? NO_CODE : is_type ? stored_type_number((Scalar)value) : value;
        if (codes[value] > field->most) codes[value] = NO_CODE;
    }
    if (given && json_object_size(given) == 0) return refuse_field(reader, field, "needs a dict as its `codes`");
    const char *name;
    json_t *code;
    json_object_foreach(given, name, code) {
        int value = named_value(reader, slot, name);
        // A variant of a chip may lack a pipe. A misspelt one is found later, as a pipe that has no code.
        if (value < 0 && opcode_is_flag(reader->instruction->opcode)) continue;
        if (value < 0) return refuse_name(reader, field, slot, name);
        json_int_t bits = json_integer_value(code);
        if (!json_is_integer(code) || bits < 0 || bits > field->most)
            return refuse_field(reader, field, "needs a code from 0 to %" PRId64 " for \"%s\"", field->most, name);
        for (int other = 0; other < NAMED_VALUES; other++)
            if (codes[other] == bits) return refuse_field(reader, field, "gives two names the code %lld", bits);
        codes[value] = bits;
    }
    return true;
}

static bool place_field(EncodingReader *reader, const BitField *field) {
    Instruction *instruction = reader->instruction;
    int end = field->first_bit + field->width;
    if (end > 8 * instruction->bytes) return refuse_field(reader, field, "passes the end of the instruction");
    vec_each(each, &reader->placed) {
        const BitField *other = *each;
        int first = MAX(field->first_bit, other->first_bit), word_bits = 8 * reader->encoding->word_bytes;
        if (first >= MIN(end, other->first_bit + other->width)) continue;
        refuse_field(reader, field, "overlaps `%s` at bit %d of word %d", other->name, first % word_bits,
                     first / word_bits);
        reader->fault->other = other->declaration;
        return false;
    }
    vec_push(reader->ctx->arena, &reader->placed, field);
    put_bits(instruction->used, field->first_bit, field->width, UINT64_MAX);
    return true;
}

// What `R.bits` was given.
typedef struct BitsArguments {
    json_int_t word, first_bit, width, unit, offset, least, most;
    int is_signed;
    json_t *codes, *value;
} BitsArguments;

// No number of a command has more than 32 bits, so a wider field has the range of one that has just enough.
static bool read_bits(EncodingReader *reader, BitField *field, BitsArguments *given) {
    *given = (BitsArguments){.unit = 1, .least = INT32_MIN, .most = UINT32_MAX};
    if (json_unpack_ex((json_t *)field->declaration, NULL, JSON_STRICT, "{sI sI sI s?b s?I s?I s?I s?I s?o s?o}",
                       "word", &given->word, "first", &given->first_bit, "width", &given->width, "signed",
                       &given->is_signed, "unit", &given->unit, "offset", &given->offset, "least", &given->least,
                       "most", &given->most, "codes", &given->codes, "value", &given->value) != 0)
        return refuse_field(reader, field,
                            "must be an `R.bits(word, first, width)`, or the one value that it always has");
    int word_bits = 8 * reader->encoding->word_bytes, words = reader->instruction->bytes / reader->encoding->word_bytes;
    if (given->word < 0 || given->word >= words)
        return refuse_field(reader, field, "is in word %lld, but the instruction has words 0 to %d", given->word,
                            words - 1);
    if (given->first_bit < 0 || given->first_bit >= word_bits)
        return refuse_field(reader, field, "must start at a bit from 0 to %d of its word", word_bits - 1);
    if (given->width < 1 || given->width > WIDEST_FIELD)
        return refuse_field(reader, field, "must be from 1 to %d bits wide", WIDEST_FIELD);
    if (given->unit < 1 || given->unit > 1 << 24 || given->offset < INT32_MIN || given->offset > INT32_MAX)
        return refuse_field(reader, field, "needs a `unit` from 1 to 2**24, and an `offset` within int32");
    field->first_bit = (int)(given->word * word_bits + given->first_bit);
    field->width = (int)given->width;
    field->is_signed = given->is_signed;
    field->unit = given->unit;
    field->offset = given->offset;
    int64_t count = (int64_t)1 << MIN(field->width - field->is_signed, 33);
    field->least = MAX(MAX((field->is_signed ? -count : 0) * field->unit + field->offset, given->least), INT32_MIN);
    field->most = MIN(MIN((count - 1) * field->unit + field->offset, given->most), UINT32_MAX);
    if (field->least > field->most) return refuse_field(reader, field, "has no value from its `least` to its `most`");
    return place_field(reader, field);
}

// Makes some bits part of what tells this instruction from the others.
static bool add_key(EncodingReader *reader, const BitField *field, const json_t *value) {
    json_int_t bits = json_integer_value(value);
    if (!json_is_integer(value) || bits < 0 || bit_length((uint64_t)bits) > field->width)
        return refuse(reader, reader->instruction->declaration, "in `%s`, the value of `%s` must fit its %d bits",
                      reader->command_name, field->name, field->width);
    put_bits(reader->instruction->key_mask, field->first_bit, field->width, UINT64_MAX);
    put_bits(reader->instruction->key, field->first_bit, field->width, (uint64_t)bits);
    return true;
}

static int slot_named(const EncodingReader *reader, const char *name, const char **nearest) {
    NearName near = {.word = name};
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        const char *known = slot_name(reader->ctx->arena, reader->instruction->opcode, slot);
        if (known && str_equal(known, name)) return slot;
        if (known) near_name_consider(&near, known);
    }
    *nearest = near.best;
    return NO_SLOT;
}

static bool read_fixed_value(EncodingReader *reader, BitField *field, int slot) {
    int64_t value = json_integer_value(field->declaration);
    if (slot_has_names(reader, slot)) {
        value = named_value(reader, slot, json_string_value(field->declaration));
        if (value < 0) return refuse_name(reader, field, slot, json_string_value(field->declaration));
    } else if (!json_is_integer(field->declaration) || value < INT32_MIN || value > INT32_MAX) {
        return refuse_field(reader, field,
                            "must be an `R.bits(word, first, width)`, or the one integer that it always has");
    }
    field->least = field->most = value;
    return true;
}

static bool read_field(EncodingReader *reader, const char *name, const json_t *declaration) {
    BitField *field = NEW(reader->ctx->arena, BitField);
    *field = (BitField){.name = name, .declaration = declaration, .unit = 1};
    BitsArguments given = {0};
    const char *nearest = NULL;
    int slot = slot_named(reader, name, &nearest);
    if (json_is_object(declaration) && !read_bits(reader, field, &given)) return false;
    if (slot == NO_SLOT && given.value) return add_key(reader, field, given.value);
    if (slot == NO_SLOT)
        return refuse_field(reader, field, "is no part of that command%s",
                            nearest ? format(reader->ctx->arena, "; did you mean `%s`?", nearest) : "");
    if (given.value) return refuse_field(reader, field, "belongs to the command, so it cannot have a `value`");
    reader->instruction->fields[slot] = field;
    if (field->width == 0) return read_fixed_value(reader, field, slot);
    if (!slot_has_names(reader, slot))
        return !given.codes || refuse_field(reader, field, "holds a number, so it cannot have `codes`");
    if (field->is_signed || field->unit != 1 || field->offset != 0)
        return refuse_field(reader, field, "holds a name, so it takes `codes` and no sign, unit or offset");
    return read_codes(reader, field, slot, given.codes);
}

// Instructions

static bool require_slot(EncodingReader *reader, int slot) {
    const Instruction *instruction = reader->instruction;
    return instruction->fields[slot] ||
           refuse(reader, instruction->declaration, "`%s` lacks the field `%s`: give it bits, or the one value it has",
                  reader->command_name, slot_name(reader->ctx->arena, instruction->opcode, slot));
}

// A tile at the edge of a tensor may have any size.
static bool check_size_fields(EncodingReader *reader) {
    Instruction *instruction = reader->instruction;
    const OpcodeInfo *info = opcode_info(instruction->opcode);
    for (int i = 0; info->is_walk && i < MAX_WALK_RANK; i++)
        if (i == 0 || instruction->fields[SLOT_EXTENTS + i]) instruction->rank = i + 1;
    for (int slot = SLOT_EXTENTS; slot < SLOT_OPERANDS; slot++) {
        bool is_extent = slot < SLOT_FIELDS;
        if (is_extent ? slot - SLOT_EXTENTS >= instruction->rank : !info->fields[slot - SLOT_FIELDS]) continue;
        if (!require_slot(reader, slot)) return false;
        const BitField *field = instruction->fields[slot];
        if (field->unit != 1)
            return refuse_field(reader, field, "cannot have a `unit`: only addresses and strides can");
        if (is_extent && !field_holds(field, 1)) return refuse_field(reader, field, "must be able to hold 1");
    }
    return true;
}

static bool check_address(EncodingReader *reader, int operand) {
    const Instruction *instruction = reader->instruction;
    const BitField *field = instruction->fields[operand_slot(operand, PART_ADDRESS)];
    if (!field_holds(field, 0)) return refuse_field(reader, field, "must be able to hold 0");
    if (field->unit == 1) return true;
    if (instruction->rank > 0) return refuse_field(reader, field, "cannot have a `unit`: a walk may start at any byte");
    for (int is_right = 0; is_right <= (instruction->opcode == TILE_EXTRACT); is_right++) {
        int64_t alignment = machine_alignment(reader->machine, usual_role(instruction->opcode, operand, is_right));
        if (alignment % field->unit != 0)
            return refuse_field(reader, field, "needs a `unit` that divides %" PRId64 ", at which its tiles may start",
                                alignment);
    }
    return true;
}

static bool check_operand(EncodingReader *reader, int operand) {
    const Instruction *instruction = reader->instruction;
    const BitField *const *parts = &instruction->fields[operand_slot(operand, 0)];
    Opcode opcode = instruction->opcode;
    if (operand_is_optional(opcode, operand) && !parts[PART_MEMORY] && !parts[PART_ADDRESS]) return true;
    bool needs_type = operand == leading_operand(opcode) || opcode == TILE_STORE || opcode == TILE_CONVERT ||
                      (operand == 1 && (opcode == TILE_LOOKUP || opcode == TILE_REDUCE_SUM));
    if (!require_slot(reader, operand_slot(operand, PART_ADDRESS)) ||
        (needs_type && !require_slot(reader, operand_slot(operand, PART_TYPE))) ||
        (opcode == TILE_COPY && !require_slot(reader, operand_slot(operand, PART_MEMORY))))
        return false;
    const BitField *memory = parts[PART_MEMORY];
    bool is_immediate = memory && memory->width == 0 && memory->least == MEMORY_IMMEDIATE - MEMORY_ABSENT;
    bool has_strides = !is_immediate && (opcode != TILE_LOOKUP || operand != 2);
    for (int i = 0; i < MAX_WALK_RANK; i++) {
        if (i < instruction->rank && has_strides && !require_slot(reader, operand_slot(operand, PART_STRIDES + i)))
            return false;
        if (i >= instruction->rank && parts[PART_STRIDES + i])
            return refuse_field(reader, parts[PART_STRIDES + i], "has no `extent%d` to go with it", i);
    }
    return check_address(reader, operand);
}

// Two instructions can be told apart if some bit is fixed in both, and differs.
static bool check_distinct(EncodingReader *reader) {
    const Instruction *instruction = reader->instruction;
    for (Opcode opcode = 0; opcode < TILE_OPCODE_COUNT; opcode++) {
        vec_each(each, &reader->encoding->forms[opcode]) {
            const Instruction *other = *each;
            bool differs = false;
            for (int i = 0; i < instruction->bytes; i++)
                differs |= (instruction->key[i] ^ other->key[i]) & instruction->key_mask[i] & other->key_mask[i];
            if (differs) continue;
            refuse(reader, instruction->declaration, "`%s` has the opcode of `%s`, and no other bits tell them apart",
                   reader->command_name, opcode_info(opcode)->name);
            reader->fault->other = other->declaration;
            return false;
        }
    }
    return true;
}

static bool read_instruction(EncodingReader *reader, Opcode opcode, json_t *declaration) {
    Instruction *instruction = reader->instruction = NEW(reader->ctx->arena, Instruction);
    *instruction = (Instruction){.opcode = opcode, .declaration = declaration};
    reader->placed.count = 0;
    json_t *number, *fields;
    json_int_t words, most_words = LONGEST_INSTRUCTION / reader->encoding->word_bytes;
    if (json_unpack_ex(declaration, NULL, JSON_STRICT, "{so sI so}", "opcode", &number, "words", &words, "fields",
                       &fields) != 0 ||
        !json_is_object(fields))
        return refuse(reader, declaration,
                      "the encoding of `%s` must be an `R.instruction` with a dict of fields, a list of those, or None",
                      reader->command_name);
    if (words < 1 || words > most_words)
        return refuse(reader, declaration, "`%s` must have from 1 to %lld words", reader->command_name, most_words);
    instruction->bytes = (int)words * reader->encoding->word_bytes;

    BitField *opcode_field = NEW(reader->ctx->arena, BitField);
    *opcode_field = (BitField){.name = "opcode", .declaration = reader->opcode_field};
    if (!read_bits(reader, opcode_field, &(BitsArguments){0}) || !add_key(reader, opcode_field, number)) return false;
    const char *name;
    json_t *field;
    json_object_foreach(fields, name, field) {
        if (!read_field(reader, name, field)) return false;
    }
    if (!check_size_fields(reader)) return false;
    for (int i = 0; i < opcode_info(opcode)->operand_count; i++)
        if (!check_operand(reader, i)) return false;
    if (!check_distinct(reader)) return false;
    vec_push(reader->ctx->arena, &reader->encoding->forms[opcode], instruction);
    return true;
}

// Commands

static bool can_be_used(const Machine *machine, Opcode opcode) {
    return opcode == TILE_BARRIER ? machine->cores.count > 1 : machine->vector.exists || !opcode_is_vector(opcode);
}

// The operators that need one of these can stay on the host.
static bool may_be_lacking(Opcode opcode) {
    return opcode == TILE_IMG2COL || (opcode_is_vector(opcode) && opcode != TILE_CONVERT);
}

static bool read_command(EncodingReader *reader, const char *name, json_t *forms) {
    NearName near = {.word = name};
    Opcode opcode = 0;
    for (; opcode < TILE_OPCODE_COUNT && !str_equal(opcode_info(opcode)->name, name); opcode++)
        near_name_consider(&near, opcode_info(opcode)->name);
    if (opcode == TILE_OPCODE_COUNT)
        return refuse(reader, forms, "there is no command `%s`%s", name,
                      near.best ? format(reader->ctx->arena, "; did you mean `%s`?", near.best) : "");
    reader->command_name = name;
    if (json_is_null(forms))
        return may_be_lacking(opcode) || !can_be_used(reader->machine, opcode) ||
               refuse(reader, NULL, "the command `%s` cannot be None: the compiler cannot do without it", name);
    if (!json_is_array(forms)) return read_instruction(reader, opcode, forms);
    if (json_array_size(forms) < 1 || json_array_size(forms) > MOST_FORMS)
        return refuse(reader, NULL, "the command `%s` must have from 1 to %d instructions", name, MOST_FORMS);
    for (size_t i = 0; i < json_array_size(forms); i++)
        if (!read_instruction(reader, opcode, json_array_get(forms, i))) return false;
    return true;
}

static bool check_complete(EncodingReader *reader, const json_t *commands) {
    Text missing = {.arena = reader->ctx->arena};
    bool all_may_be_lacking = true;
    for (Opcode opcode = 0; opcode < TILE_OPCODE_COUNT; opcode++) {
        const char *name = opcode_info(opcode)->name;
        if (!can_be_used(reader->machine, opcode) || json_object_get(commands, name)) continue;
        text_printf(&missing, "%s`%s`", missing.length ? ", " : "", name);
        all_may_be_lacking &= may_be_lacking(opcode);
    }
    return missing.length == 0 ||
           refuse(reader, NULL, "ENCODING has no instruction for %s%s", text_string(&missing),
                  all_may_be_lacking ? "; a command that the chip lacks is declared as None" : "");
}

// Any two pipes may need a flag. Only as many ids are used as the fields hold.
static bool fit_flags(EncodingReader *reader) {
    Machine *machine = reader->machine;
    for (Opcode opcode = TILE_SET; opcode <= TILE_WAIT; opcode++)
        machine->flag_ids = clamp(encoding_most(machine, opcode, FIELD_SLOT(flag.id)) + 1, 1, machine->flag_ids);
    int pipes = machine->pipes.count;
    for (int i = 0; i < 2 * pipes * pipes * machine->flag_ids; i++) {
        Command command = {.opcode = i % 2 ? TILE_WAIT : TILE_SET,
                           .flag = {.from = i / 2 % pipes, .to = i / 2 / pipes % pipes, .id = i / 2 / pipes / pipes}};
        if (command.flag.from == command.flag.to || machine_can_encode(machine, &command)) continue;
        const json_t *blamed;
        const char *fault = encoding_fault(reader->ctx->arena, machine, &command, &blamed);
        return refuse(reader, blamed, "%s", fault);
    }
    return true;
}

// Whether an operand lies in that memory in commands that the compiler cannot do without.
static bool may_lie_in(const Machine *machine, Opcode opcode, int operand, int memory) {
    if (opcode != TILE_COPY)
        return machine->roles[usual_role(opcode, operand, false)] == memory ||
               machine->roles[usual_role(opcode, operand, opcode == TILE_EXTRACT)] == memory;
    for (int other = 0; other < machine->memories.count; other++)
        if ((operand ? machine->paths[memory][other] : machine->paths[other][memory]).bytes_per_cycle > 0) return true;
    return false;
}

// Only as much of a memory is used as every operand that lies in it can address.
static void fit_memory(Machine *machine, Opcode opcode, int operand, int memory) {
    int64_t reach = 0;
    vec_each(form, &machine->encoding->forms[opcode]) {
        const BitField *const *parts = &(*form)->fields[operand_slot(operand, 0)];
        if (parts[PART_ADDRESS] && (!parts[PART_MEMORY] || field_holds(parts[PART_MEMORY], memory - MEMORY_ABSENT)))
            reach = MAX(reach, parts[PART_ADDRESS]->most + parts[PART_ADDRESS]->unit);
    }
    int64_t *bytes = &machine->memories.items[memory].bytes;
    if (reach > 0 && may_lie_in(machine, opcode, operand, memory)) *bytes = MIN(*bytes, reach);
}

static bool read_word_format(EncodingReader *reader, json_t *declaration, json_t **commands) {
    json_int_t word_bits;
    const char *byte_order = "little";
    json_error_t error;
    if (json_unpack_ex(declaration, &error, JSON_STRICT, "{sI s?s so so}", "word_bits", &word_bits, "byte_order",
                       &byte_order, "opcode", &reader->opcode_field, "commands", commands) != 0 ||
        !json_is_object(*commands))
        return refuse(reader, NULL,
                      "ENCODING must be a dict of \"word_bits\", an integer; \"opcode\", an `R.bits`; \"commands\", a "
                      "dict; and perhaps \"byte_order\"");
    if (word_bits < 8 || word_bits > WIDEST_WORD || word_bits % 8 != 0)
        return refuse(reader, NULL, "ENCODING[\"word_bits\"] must be a multiple of 8, up to %d", WIDEST_WORD);
    if (!str_equal(byte_order, "little") && !str_equal(byte_order, "big"))
        return refuse(reader, NULL, "ENCODING[\"byte_order\"] must be \"little\" or \"big\"");
    *reader->encoding = (TileEncoding){.word_bytes = (int)word_bits / 8, .is_big_endian = str_equal(byte_order, "big")};
    return true;
}

bool encoding_read(Context *ctx, Machine *machine, MachineFault *fault) {
    json_t *declaration = json_object_get(machine->description, "ENCODING"), *commands, *forms;
    if (!declaration) return true;
    EncodingReader reader = {.ctx = ctx, .machine = machine, .encoding = NEW(ctx->arena, TileEncoding), .fault = fault};
    machine->encoding = reader.encoding;
    if (!read_word_format(&reader, declaration, &commands)) return false;
    const char *name;
    json_object_foreach(commands, name, forms) {
        if (!read_command(&reader, name, forms)) return false;
    }
    if (!check_complete(&reader, commands) || !fit_flags(&reader)) return false;
    for (Opcode opcode = 0; opcode < TILE_OPCODE_COUNT; opcode++)
        for (int operand = 0; operand < opcode_info(opcode)->operand_count && can_be_used(machine, opcode); operand++)
            for (int memory = 0; memory < machine->memories.count; memory++)
                fit_memory(machine, opcode, operand, memory);
    return true;
}
