// Keeps the operators and the builtins of a context, in order and by name.
#include "sema/vocabulary.h"

static const OpFamily PORTABLE_OPS[] = {
#define OP_FAMILY(family, heading) {.title = heading, .ops = family},
#include "sema/ops/families.h"
#undef OP_FAMILY
};

static const Builtin *const PORTABLE_BUILTINS[] = {
#define BUILTIN_FAMILY(family) family,
#include "sema/eval/builtins/families.h"
#undef BUILTIN_FAMILY
};

typedef struct Vocabulary {
    OpFamilies families;
    Ops ops;
    Builtins builtins;
    Map ops_by_name, builtins_by_name;
} Vocabulary;

static Vocabulary *vocabulary_of(Context *ctx) {
    Vocabulary *vocabulary = map_get(&ctx->caches, PORTABLE_OPS);
    if (vocabulary) return vocabulary;
    vocabulary = NEW(ctx->arena, Vocabulary);
    map_put(ctx->arena, &ctx->caches, PORTABLE_OPS, vocabulary);
    for (size_t i = 0; i < COUNT_OF(PORTABLE_OPS); i++) vocabulary_add_ops(ctx, PORTABLE_OPS[i]);
    for (size_t i = 0; i < COUNT_OF(PORTABLE_BUILTINS); i++) vocabulary_add_builtins(ctx, PORTABLE_BUILTINS[i]);
    return vocabulary;
}

static void define_name(Context *ctx, Map *by_name, const char *spelling, const void *definition) {
    Name name = intern(ctx, spelling);
    ASSERT(!map_get(by_name, name));
    map_put(ctx->arena, by_name, name, definition);
}

void vocabulary_add_ops(Context *ctx, OpFamily family) {
    Vocabulary *vocabulary = vocabulary_of(ctx);
    vec_push(ctx->arena, &vocabulary->families, family);
    for (const Op *op = family.ops; op->name; op++) {
        vec_push(ctx->arena, &vocabulary->ops, op);
        define_name(ctx, &vocabulary->ops_by_name, op->name, op);
    }
}

void vocabulary_add_builtins(Context *ctx, const Builtin *builtins) {
    Vocabulary *vocabulary = vocabulary_of(ctx);
    for (const Builtin *builtin = builtins; builtin->name; builtin++) {
        vec_push(ctx->arena, &vocabulary->builtins, builtin);
        define_name(ctx, &vocabulary->builtins_by_name, builtin->name, builtin);
    }
}

const OpFamilies *vocabulary_families(Context *ctx) {
    return &vocabulary_of(ctx)->families;
}

const Op *op_find(Context *ctx, const char *name) {
    return map_get(&vocabulary_of(ctx)->ops_by_name, intern(ctx, name));
}

const Ops *op_all(Context *ctx) {
    return &vocabulary_of(ctx)->ops;
}

const Builtin *builtin_find(Context *ctx, const char *name) {
    return map_get(&vocabulary_of(ctx)->builtins_by_name, intern(ctx, name));
}

const Builtins *builtin_all(Context *ctx) {
    return &vocabulary_of(ctx)->builtins;
}
