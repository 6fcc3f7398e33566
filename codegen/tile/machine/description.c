// Turns the constants of a target file into the JSON from which a machine is read.
#include "codegen/tile/machine/description.h"

#include "codegen/tile/compile.h"
#include "codegen/tile/machine/builtins.h"
#include "codegen/tile/machine/encoding.h"

enum { DEEPEST = 12 }; // levels of nesting; a valid description has at most eight

typedef struct Converter {
    Arena *arena;
    Map spans; // from a JSON object to the Span of the call that made its dict
} Converter;

static json_t *json_of(Converter *converter, Value value, int depth);

static json_t *object_of(Converter *converter, const Dict *dict, int depth) {
    vec_each(entry, dict)
        if (entry->key.kind != VALUE_STRING) return NULL;
    json_t *object = json_object();
    vec_each(entry, dict) {
        Span span;
        if (declared_span(entry, &span))
            map_put(converter->arena, &converter->spans, object, COPY_ARRAY(converter->arena, Span, &span, 1));
        else json_object_set_new(object, entry->key.string, json_of(converter, entry->value, depth + 1));
    }
    return object;
}

// Null stands for None, and for what JSON cannot hold.
static json_t *json_of(Converter *converter, Value value, int depth) {
    json_t *json = NULL;
    switch (depth < DEEPEST ? value.kind : VALUE_NONE) {
    case VALUE_BOOL: json = json_boolean(value.integer); break;
    case VALUE_INT: json = json_integer(value.integer); break;
    case VALUE_FLOAT: json = json_real(value.real); break;
    case VALUE_STRING: json = json_string(value.string); break;
    case VALUE_TUPLE:
    case VALUE_LIST:
        json = json_array();
        vec_each(item, value.list) json_array_append_new(json, json_of(converter, *item, depth + 1));
        break;
    case VALUE_DICT: json = object_of(converter, value.dict, depth); break;
    default: break;
    }
    return json ? json : json_null();
}

static Span span_of_part(const Target *target, const Map *spans, const char *constant, const json_t *part) {
    const Span *span = part ? map_get(spans, part) : NULL;
    const Binding *binding = target_constant(target, constant);
    return span ? *span : binding ? binding->span : target->definition->span;
}

Machine *target_machine(const Target *target) {
    Context *ctx = target->loader->ctx;
    Machine *machine = map_get(&ctx->caches, target);
    if (machine) return machine;
    json_t *description = json_owned(ctx, json_object());
    Converter converter = {.arena = ctx->arena};
    for (const char *const *name = machine_constants; *name; name++) {
        const Binding *constant = target_constant(target, *name);
        if (constant && constant->value.kind != VALUE_NONE)
            json_object_set_new(description, *name, json_of(&converter, constant->value, 0));
    }
    // The name is spelt as on the command line, where `a-b` names the target `a_b`.
    char *name = COPY_ARRAY(ctx->arena, char, target->definition->name, strlen(target->definition->name) + 1);
    for (char *c = name; (c = strchr(c, '_'));) *c = '-';

    MachineFault fault;
    machine = machine_read(ctx, name, description, &fault);
    if (machine) {
        machine->spans = converter.spans;
        map_put(ctx->arena, &ctx->caches, target, machine);
        return machine;
    }
    error_at(ctx, span_of_part(target, &converter.spans, fault.constant, fault.part), "%s", fault.message);
    if (fault.other) add_label(ctx, span_of_part(target, &converter.spans, fault.constant, fault.other), "the other");
    if (fault.whole)
        add_label(ctx, span_of_part(target, &converter.spans, fault.constant, fault.whole), "in this instruction");
    return NULL;
}

bool check_encodable(const Target *target, const Machine *machine, const Command *command, const char *layer) {
    if (machine_can_encode(machine, command)) return true;
    Context *ctx = target->loader->ctx;
    const json_t *blamed;
    const char *fault = encoding_fault(ctx->arena, machine, command, &blamed);
    error_at(ctx, span_of_part(target, &machine->spans, "ENCODING", blamed), "`%s` cannot encode the layer `%s`: %s",
             machine->name, layer, fault);
    return false;
}

bool tile_is_target(const Target *target) {
    return target_constant(target, "MEMORIES") || target_constant(target, "MATRIX");
}

// A constant that may be left out would silently have its default.
static void warn_of_misspelling(const Target *target) {
    vec_each(binding, &target->definition->members->bindings) {
        NearName near = {.word = binding->name};
        bool is_known = false;
        for (const char *const *name = machine_constants; *name; name++) {
            is_known |= str_equal(*name, binding->name);
            near_name_consider(&near, *name);
        }
        if (is_known || !near.best) continue;
        warning_at(target->loader->ctx, binding->span, "`%s` is no part of a tile NPU's description", binding->name);
        add_suggestion(target->loader->ctx, binding->span, near.best);
    }
}

// Only the offload table reads these, so a .npub does not hold them.
static bool check_dtypes(const Target *target) {
    Context *ctx = target->loader->ctx;
    const Binding *dtypes = target_constant(target, "DTYPES");
    if (!dtypes) return true;
    if (!value_is_sequence(dtypes->value)) {
        error_at(ctx, dtypes->span, "DTYPES must be a tuple of element types, such as (\"int8\", \"float16\")");
        return false;
    }
    for (int i = 0; i < dtypes->value.list->count; i++) {
        Value name = dtypes->value.list->items[i];
        Scalar scalar = name.kind == VALUE_STRING ? scalar_named(name.string) : SCALAR_UNKNOWN;
        if (scalar != SCALAR_UNKNOWN && opcode_takes(TILE_CONVERT, scalar)) continue;
        error_at(ctx, dtypes->span, "DTYPES[%d] must name an element type that an int32 or a float32 can hold", i);
        return false;
    }
    return true;
}

bool tile_check_target(const Target *target) {
    warn_of_misspelling(target);
    return target_machine(target) && check_dtypes(target);
}
