#include "sema/eval/eval.h"

// Up to this many names, a search is quicker than an index.
enum { MOST_SEARCHED = 16 };

Scope *scope_new(Arena *arena, Scope *parent) {
    return COPY_ARRAY(arena, Scope, (&(Scope){.parent = parent, .arena = arena}), 1);
}

Binding *scope_find_own(const Scope *scope, Name name) {
    if (scope->bindings.count > MOST_SEARCHED) {
        uintptr_t position = (uintptr_t)map_get(&scope->index, name);
        return position ? &scope->bindings.items[position - 1] : NULL;
    }
    vec_each(binding, &scope->bindings)
        if (binding->name == name) return binding;
    return NULL;
}

Binding *scope_find(const Scope *scope, Name name) {
    Binding *binding = NULL;
    for (; scope && !binding; scope = scope->parent) binding = scope_find_own(scope, name);
    return binding;
}

void scope_bind(Scope *scope, Name name, Value value, Span span) {
    Binding binding = {.name = name, .value = value, .span = span}, *existing = scope_find_own(scope, name);
    if (existing) {
        *existing = binding;
        return;
    }
    vec_push(scope->arena, &scope->bindings, binding);
    if (scope->bindings.count <= MOST_SEARCHED) return;
    for (size_t i = scope->index.count; i < (size_t)scope->bindings.count; i++)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the index holds positions, counted from 1
        map_put(scope->arena, &scope->index, scope->bindings.items[i].name, (void *)(i + 1));
}
