#include "codegen/tile/machine/builtins.h"

#define PLACE_KEY "declared at"

// An argument that has its default is left out, which keeps the description short in a compiled file.
static Value declaration(BuiltinCall *call, const char *const *keys, const Value *defaults) {
    Arena *arena = call->eval->arena;
    Value result = value_new_dict(arena);
    for (int i = 0; keys[i]; i++)
        if (!defaults || !value_equal(call->args[i], defaults[i]))
            dict_set(arena, result.dict, value_string(call->ctx, keys[i]), call->args[i]);
    dict_set(arena, result.dict, value_string(call->ctx, PLACE_KEY),
             value_ints(arena, (int64_t[]){call->span.start, call->span.end}, 2));
    return result;
}

static Value bits(BuiltinCall *call) {
    static const char *const keys[] = {"word",  "first", "width", "signed", "unit", "offset",
                                       "least", "most",  "codes", "value",  NULL};
    const Value defaults[COUNT_OF(keys)] = {NONE_VALUE,        NONE_VALUE,   NONE_VALUE,
                                            value_bool(false), value_int(1), value_int(0)};
    return declaration(call, keys, defaults);
}

static Value instruction(BuiltinCall *call) {
    return declaration(call, (const char *[]){"opcode", "words", "fields", NULL}, NULL);
}

bool declared_span(const DictEntry *entry, Span *span) {
    Value place = entry->value;
    if (!str_equal(entry->key.string, PLACE_KEY) || place.kind != VALUE_TUPLE || place.list->count != 2) return false;
    *span = (Span){.start = (uint32_t)place.list->items[0].integer, .end = (uint32_t)place.list->items[1].integer};
    return true;
}

const Builtin tile_builtins[] = {
    {.name = "R.bits",
     .signature =
         "word: int, first: int, width: int, signed: bool = False, unit: int = 1, offset: int = 0, least: int = None, "
         "most: int = None, codes = None, value: int = None",
     .doc =
         "A field of an instruction, for a tile NPU's `ENCODING`. Its number is its bits, times `unit`, plus `offset`.",
     .call = bits},
    {.name = "R.instruction",
     .signature = "opcode: int, words: int, fields",
     .doc =
         "An instruction of so many words, for a tile NPU's `ENCODING`. `fields` maps the parts of a command to their "
         "`R.bits`.",
     .call = instruction},
    {0},
};
