// Prepares a pattern of several outputs to be found as separate bindings.
#include "sema/rewrite/match/pattern.h"

// Up to this many outputs are tried in every order. More would have too many orders.
enum { MOST_PERMUTED = 4 };

static bool term_holds(const Term *term, const Term *part) {
    if (term == part || term->callee == part) return true;
    vec_each(item, &term->items)
        if (term_holds(*item, part)) return true;
    vec_each(argument, &term->arguments)
        if (term_holds(argument->term, part)) return true;
    return false;
}

static bool is_shared(const Terms *outputs, const Term *part) {
    int count = 0;
    vec_each(output, outputs) count += term_holds(*output, part);
    return count > 1;
}

// Whether the types differ only in the names of dimensions.
static bool types_are_alike(const Type *a, const Type *b) {
    if (!a || !b || a->kind != TYPE_TENSOR || b->kind != TYPE_TENSOR || a->choices || b->choices)
        return a == b || (a && b && type_equal(a, b));
    if (a->rank != b->rank || !a->dims != !b->dims || a->is_constant != b->is_constant ||
        a->dtype.storage != b->dtype.storage || !a->dtype.quant != !b->dtype.quant)
        return false;
    for (int i = 0; a->dims && i < a->rank; i++)
        if (!dim_equal(a->dims[i], b->dims[i]) && !(dim_as_var(a->dims[i]) && dim_as_var(b->dims[i]))) return false;
    return true;
}

// Whether two terms are written alike, but for parameters that only one output has.
static bool terms_are_alike(const Terms *outputs, const Term *a, const Term *b) {
    if (a == b) return true;
    if (a->kind != b->kind || a->items.count != b->items.count || a->arguments.count != b->arguments.count ||
        a->ops.count != b->ops.count || a->callee != b->callee || !value_equal(a->value, b->value) ||
        a->tolerance != b->tolerance || !types_are_alike(a->type, b->type) || is_shared(outputs, a) ||
        is_shared(outputs, b))
        return false;
    for (int i = 0; i < a->ops.count; i++)
        if (a->ops.items[i] != b->ops.items[i]) return false;
    for (int i = 0; i < a->items.count; i++)
        if (!terms_are_alike(outputs, a->items.items[i], b->items.items[i])) return false;
    for (int i = 0; i < a->arguments.count; i++) {
        const TermArgument *first = &a->arguments.items[i], *second = &b->arguments.items[i];
        if (first->keyword != second->keyword || !terms_are_alike(outputs, first->term, second->term)) return false;
    }
    return true;
}

static int *sort_into_kinds(Context *ctx, const Terms *outputs) {
    int *kinds = NEW_ARRAY(ctx->arena, int, outputs->count);
    for (int i = 0; i < outputs->count; i++) {
        kinds[i] = outputs->count > MOST_PERMUTED ? 0 : i;
        while (kinds[i] < i && !terms_are_alike(outputs, outputs->items[kinds[i]], outputs->items[i])) kinds[i]++;
    }
    return kinds;
}

static Ops find_inner_ops(Context *ctx, const Pattern *pattern) {
    Ops ops = {0};
    vec_each(inner, &pattern->terms) {
        bool is_operand = false;
        vec_each(outer, &pattern->terms)
            if ((*inner)->kind == TERM_CALL && (*outer)->kind == TERM_CALL && *outer != *inner)
                is_operand = is_operand || term_holds(*outer, *inner);
        if (!is_operand) continue;
        vec_each(op, &(*inner)->ops) vec_push(ctx->arena, &ops, *op);
        if (!(*inner)->ops.count) vec_push(ctx->arena, &ops, NULL);
    }
    return ops;
}

Pattern *pattern_separate(Context *ctx, const Pattern *pattern) {
    if (pattern->result->kind != TERM_LIST) return NULL;
    const Terms *outputs = &pattern->result->items;
    vec_each(output, outputs) {
        TermKind kind = term_uncast(*output)->kind;
        bool is_alone = (*output)->repeat == REPEAT_NONE || outputs->count == 1;
        if ((kind != TERM_CALL && kind != TERM_EITHER && kind != TERM_CHOICE) || !is_alone) return NULL;
    }
    Pattern *separate = COPY_ARRAY(ctx->arena, Pattern, pattern, 1);
    separate->is_separate = true;
    separate->output_kinds = sort_into_kinds(ctx, outputs);
    separate->inner_ops = find_inner_ops(ctx, pattern);
    return separate;
}
