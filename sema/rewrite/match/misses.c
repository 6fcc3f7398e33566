// Puts into words why an attempt failed, for `--explain` and for the reason why an operator stays on the CPU.
#include "sema/rewrite/match/goal.h"

Span found_span(const MatchGoal *goal) {
    bool has_place = goal->found.kind == VALUE_NODE && !node_is_leaf(goal->found.node);
    return has_place ? goal->found.node->span : goal->holder->span;
}

const char *found_text(Context *ctx, Value found) {
    if (found.kind != VALUE_NODE) return value_text(ctx, found);
    const Tensor *tensor = node_constant(found.node);
    if (found.node->kind == NODE_CALL && !found.node->name && !node_has_trait(found.node, OP_STRUCTURAL))
        return format(ctx->arena, "the result of %s", callee_text(ctx, found.node));
    if (!tensor || tensor_count(tensor) != 1) return node_text(ctx, found.node);
    if (tensor->shape.rank)
        return format(ctx->arena, "the %s constant %.8g of shape %s", dtype_text(ctx->arena, tensor->dtype),
                      tensor_get(tensor, 0), shape_text(ctx->arena, &tensor->shape));
    return format(ctx->arena, "the %s constant %.8g", dtype_text(ctx->arena, tensor->dtype), tensor_get(tensor, 0));
}

bool record_miss(Matcher *matcher, int progress, Span pattern_span, Span span, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    *matcher->miss = (Miss){.progress = progress,
                            .reason = vformat(matcher->ctx->arena, format, arguments),
                            .pattern_span = pattern_span,
                            .span = span};
    va_end(arguments);
    return false;
}

bool record_refusal(Matcher *matcher, int progress, const Refusal *refusal) {
    if (!matcher->miss || progress <= matcher->miss->progress) return false;
    bool has_values = refusal->values && *refusal->values;
    record_miss(matcher, progress, refusal->span, matcher->anchor->span, has_values ? "%s (%s)" : "%s",
                refusal->message, refusal->values);
    matcher->miss->is_guard = true;
    return false;
}
