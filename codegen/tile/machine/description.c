// Turns the constants of a target file into the JSON from which a machine is read.
#include "codegen/tile/machine/description.h"

#include "codegen/tile/compile.h"

enum { DEEPEST = 8 }; // levels of nesting; a valid description has at most three

// Null stands for what JSON cannot hold, and no part of a description may be null.
static json_t *json_of(Value value, int depth) {
    json_t *json = NULL;
    switch (depth < DEEPEST ? value.kind : VALUE_NONE) {
    case VALUE_BOOL: json = json_boolean(value.integer); break;
    case VALUE_INT: json = json_integer(value.integer); break;
    case VALUE_FLOAT: json = json_real(value.real); break;
    case VALUE_STRING: json = json_string(value.string); break;
    case VALUE_TUPLE:
    case VALUE_LIST:
        json = json_array();
        vec_each(item, value.list) json_array_append_new(json, json_of(*item, depth + 1));
        break;
    case VALUE_DICT:
        json = json_object();
        vec_each(entry, value.dict) {
            if (entry->key.kind != VALUE_STRING) {
                json_decref(json);
                return json_null();
            }
            json_object_set_new(json, entry->key.string, json_of(entry->value, depth + 1));
        }
        break;
    default: break;
    }
    return json ? json : json_null();
}

Machine *target_machine(const Target *target) {
    Context *ctx = target->loader->ctx;
    json_t *description = json_owned(ctx, json_object());
    for (const char *const *name = machine_constants; *name; name++) {
        const Binding *constant = target_constant(target, *name);
        if (constant) json_object_set_new(description, *name, json_of(constant->value, 0));
    }
    // The name is spelt as on the command line, where `a-b` names the target `a_b`.
    char *name = COPY_ARRAY(ctx->arena, char, target->definition->name, strlen(target->definition->name) + 1);
    for (char *c = name; (c = strchr(c, '_'));) *c = '-';

    MachineFault fault;
    Machine *machine = machine_read(ctx, name, description, &fault);
    if (machine) return machine;
    const Binding *blamed = target_constant(target, fault.constant);
    error_at(ctx, blamed ? blamed->span : target->definition->span, "%s", fault.message);
    return NULL;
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
