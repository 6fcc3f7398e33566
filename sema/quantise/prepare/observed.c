// The compile-time function by which the quantiser's rules see what calibration found.
#include "sema/eval/builtins/builtin.h"
#include "sema/eval/frame.h"
#include "sema/quantise/prepare/prepare.h"

void share_observations(Context *ctx, Quantiser *quantiser) {
    map_put(ctx->arena, &ctx->caches, quantiser_builtins, quantiser);
}

static Value observed(BuiltinCall *call) {
    if (call->eval->is_tracing) return UNKNOWN_VALUE;
    if (call->args[0].kind != VALUE_NODE) return builtin_expected(call, 0, "a value of the graph");
    const Quantiser *quantiser = map_get(&call->ctx->caches, quantiser_builtins);
    const Fact *fact = quantiser ? map_get(&quantiser->facts, node_resolve(call->args[0].node)) : NULL;
    if (!fact || !fact->channel_lows) return call->args[1];
    return value_tuple(call->eval->arena, (Value[]){value_float(fact->range.low), value_float(fact->range.high)}, 2);
}

const Builtin quantiser_builtins[] = {
    {.name = "R.observed",
     .signature = "value, default",
     .doc = "In the quantiser's own rules, the least and the greatest element that a value had on the samples; else "
            "`default`.",
     .call = observed},
    {0},
};
