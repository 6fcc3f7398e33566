#include "sema/ops/op.h"

#include "sema/ops/signature.h"

const Signature *op_signature(Context *ctx, const Op *op) {
    Signature *signature = map_get(&ctx->caches, &op->signature);
    if (signature) return signature;
    signature = signature_parse(ctx, op->signature);
    for (int i = 0; i < signature->count; i++)
        if (signature->params[i].kind == PARAM_ANY) signature->params[i].kind = PARAM_OPERANDS;
    map_put(ctx->arena, &ctx->caches, &op->signature, signature);
    return signature;
}
