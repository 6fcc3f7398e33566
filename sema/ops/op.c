#include "sema/ops/op.h"

#include "sema/ops/signature.h"

static const Op *const FAMILIES[] = {
#define OP_FAMILY(family, title) family,
#include "sema/ops/families.h" // NOLINT(readability-duplicate-include)
#undef OP_FAMILY
};

typedef struct Registry {
    Ops ops;
    Map by_name;
} Registry;

static const Registry *registry_of(Context *ctx) {
    Registry *registry = map_get(&ctx->caches, FAMILIES);
    if (registry) return registry;
    registry = NEW(ctx->arena, Registry);
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        for (const Op *op = FAMILIES[i]; op->name; op++) {
            vec_push(ctx->arena, &registry->ops, op);
            map_put(ctx->arena, &registry->by_name, intern(ctx, op->name), op);
        }
    map_put(ctx->arena, &ctx->caches, FAMILIES, registry);
    return registry;
}

const Op *op_find(Context *ctx, const char *name) {
    return map_get(&registry_of(ctx)->by_name, intern(ctx, name));
}

const Ops *op_all(Context *ctx) {
    return &registry_of(ctx)->ops;
}

const Signature *op_signature(Context *ctx, const Op *op) {
    Signature *signature = map_get(&ctx->caches, &op->signature);
    if (signature) return signature;
    signature = signature_parse(ctx, op->signature);
    for (int i = 0; i < signature->count; i++)
        if (signature->params[i].kind == PARAM_ANY) signature->params[i].kind = PARAM_OPERANDS;
    map_put(ctx->arena, &ctx->caches, &op->signature, signature);
    return signature;
}
