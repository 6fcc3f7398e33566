// One pattern covers another if it matches the other's terms as it would match a graph, with each of its own terms
// standing for one of the other's. Guards cannot be compared by their meaning, so a guard counts as met only where the
// other pattern has it word for word. Every doubt is settled as "does not cover", since covering makes a rule an error.
#include "sema/rewrite/match/overlap.h"

static void find_plain_call(const Expr *expr, void *found) {
    if (expr->kind == EXPR_CALL) {
        const Expr *head = expr->value;
        while (head->kind == EXPR_ATTRIBUTE) head = head->value;
        *(bool *)found |= head->kind != EXPR_NAME || !(str_equal(head->name, "R") || str_equal(head->name, "T"));
    }
    expr_each_child(expr, find_plain_call, found);
}

static bool has_assert(Context *ctx, const Closure *closure, const char *condition) {
    Suite body = definition_body(closure->definition->definition);
    vec_each(stmt, &body)
        if ((*stmt)->kind == STMT_ASSERT && str_equal(span_text(ctx, (*stmt)->value->span), condition)) return true;
    return false;
}

// An assert that `excused` has too, word for word, does not count.
static bool suite_may_decline(Context *ctx, Suite suite, const Closure *excused) {
    vec_each(each, &suite) {
        const Stmt *stmt = *each;
        bool may_decline = false;
        if (stmt->kind == STMT_ASSERT)
            may_decline = !excused || !has_assert(ctx, excused, span_text(ctx, stmt->value->span));
        else if (stmt->value) find_plain_call(stmt->value, &may_decline);
        if (may_decline || suite_may_decline(ctx, stmt->body, NULL) || suite_may_decline(ctx, stmt->otherwise, NULL))
            return true;
    }
    return false;
}

bool closure_may_decline(const Closure *closure) {
    return suite_may_decline(NULL, definition_body(closure->definition->definition), NULL);
}

typedef struct Cover {
    Context *ctx;
    const Pattern *general;
    Term **images; // for each term of the general pattern, the one of the other that it has taken
    DimBindings dims;
} Cover;

static bool covers(Cover *cover, Term *general, Term *specific);

static bool type_covers(Cover *cover, const Term *general, const Term *specific) {
    const Type *wanted = general->type;
    if (!wanted || wanted->kind == TYPE_ANY) return true;
    const Type *found = specific->type;
    if (!found)
        return wanted->kind == TYPE_TENSOR && wanted->rank == UNKNOWN_RANK && !wanted->is_constant &&
               !wanted->choices && wanted->dtype.storage == SCALAR_UNKNOWN && !wanted->dtype.quant;
    if (wanted->is_constant && !found->is_constant) return false;
    for (int i = 0; found->choices && i < found->choices->dtype_count; i++)
        if (found->choices->dtypes[i].quant) return false;
    if (wanted->choices && found->dtype.quant) return false;
    // A rule for any tensor may decline a quantised one, and type_fit needs the scales of what it judges.
    if (found->dtype.quant && !(wanted->dtype.quant && (!wanted->dtype.quant->scales || found->dtype.quant->scales) &&
                                (!wanted->dtype.quant->zero_points || found->dtype.quant->zero_points)))
        return false;
    if (!general->has_dims) return type_fit(found, wanted) == FIT_ALWAYS;
    type_bind_dims(cover->ctx, wanted, found, &cover->dims);
    return type_fit(found, type_substitute(cover->ctx, wanted, &cover->dims)) == FIT_ALWAYS;
}

// One parameter of an operator. A NULL term is one that the call does not name.
static bool argument_covers(Cover *cover, const Form *general, const Form *specific, int index, int other) {
    Term *wide = general->args[index], *narrow = specific->args[other];
    const OpParam *param = &general->signature->params[index];
    if (wide && narrow) return covers(cover, wide, narrow);
    if (!wide && general->rest) return true;
    if (!wide && narrow)
        return narrow->kind == TERM_LITERAL && !narrow->tolerance && value_equal(narrow->value, param->fallback);
    if (wide && (wide->kind == TERM_ANY || (wide->kind == TERM_ATTR && !cover->images[wide->id]))) {
        cover->images[wide->id] = wide; // so that a second use of it covers nothing
        return true;
    }
    return !specific->rest && (!wide || (wide->kind == TERM_LITERAL && value_equal(wide->value, param->fallback)));
}

static bool form_covers(Cover *cover, const Form *general, const Form *specific, bool is_swapped) {
    if (general->misfit || general->spread || specific->spread || general->extras.count) return false;
    if (specific->extras.count && !general->rest) return false;
    for (int i = 0; i < general->signature->count; i++)
        if (!argument_covers(cover, general, specific, i, is_swapped && i < 2 ? 1 - i : i)) return false;
    return true;
}

static bool call_covers(Cover *cover, Term *general, Term *specific) {
    if (specific->kind != TERM_CALL || !specific->ops.count) return false;
    vec_each(op, &specific->ops)
        if (!term_accepts_op(general, *op)) return false;
    if (general->callee && !covers(cover, general->callee, specific->callee ? specific->callee : specific))
        return false;
    enum { MOST_SAVED = 64 };
    vec_each(op, &specific->ops) {
        const Form *wide = term_form(cover->ctx, general, *op), *narrow = term_form(cover->ctx, specific, *op);
        Term *saved[MOST_SAVED];
        size_t size = (size_t)cover->general->terms.count * sizeof *saved;
        bool can_swap = (*op)->traits & OP_COMMUTATIVE && size <= sizeof saved;
        int dims = cover->dims.count;
        if (can_swap) memcpy(saved, cover->images, size);
        if (narrow->misfit || form_covers(cover, wide, narrow, false)) continue;
        if (!can_swap) return false;
        memcpy(cover->images, saved, size);
        cover->dims.count = dims;
        if (!form_covers(cover, wide, narrow, true)) return false;
    }
    return true;
}

static bool covers(Cover *cover, Term *general, Term *specific) {
    if (general->kind == TERM_ANY) return true;
    if (general->repeat != specific->repeat) return false;
    if (cover->images[general->id]) return cover->images[general->id] == specific;
    if (term_is_parameter(general) || general->kind == TERM_CALL) cover->images[general->id] = specific;
    switch (general->kind) {
    case TERM_VALUE:
        return specific->kind != TERM_ATTR && specific->kind != TERM_ANY && type_covers(cover, general, specific);
    case TERM_CALL: return call_covers(cover, general, term_uncast(specific));
    case TERM_CAST: return type_covers(cover, general, specific) && covers(cover, general->items.items[0], specific);
    case TERM_EITHER:
        return specific->kind == TERM_EITHER && covers(cover, general->items.items[0], specific->items.items[0]);
    case TERM_LITERAL:
        return specific->kind == TERM_LITERAL && !general->has_dims && value_equal(general->value, specific->value) &&
               general->tolerance >= specific->tolerance;
    case TERM_CHOICE:
    case TERM_CHAIN:
    case TERM_COMPUTED: return false;
    case TERM_LIST:
        if (specific->kind != TERM_LIST || specific->items.count != general->items.count) return false;
        for (int i = 0; i < general->items.count; i++)
            if (!covers(cover, general->items.items[i], specific->items.items[i])) return false;
        return true;
    default: return true;
    }
}

bool pattern_covers(Context *ctx, Arena *scratch, const Pattern *general, const Pattern *specific) {
    if (general->is_separate != specific->is_separate) return false;
    ArenaMark mark = arena_mark(scratch);
    Cover cover = {.ctx = ctx, .general = general, .images = NEW_ARRAY(scratch, Term *, general->terms.count)};
    bool is_covered = covers(&cover, general->result, specific->result);
    // Guards are comparable only if they speak of the same things by the same names.
    for (int i = 0; is_covered && general->must_replay && i < general->definition->params.count; i++)
        is_covered = general->terms.items[i]->kind == TERM_ATTRS ||
                     (cover.images[i] && cover.images[i]->name == general->terms.items[i]->name);
    arena_rewind(scratch, mark);
    return is_covered && (!general->must_replay ||
                          !suite_may_decline(ctx, definition_body(general->definition->definition->definition),
                                             specific->definition));
}

static bool terms_overlap(Context *ctx, Term *a, Term *b);

static bool forms_overlap(Context *ctx, const Form *a, const Form *b) {
    if (a->misfit || b->misfit) return false;
    for (int i = 0; i < a->signature->count; i++) {
        Term fallback = {.kind = TERM_LITERAL, .value = a->signature->params[i].fallback};
        Term *first = a->args[i] || a->rest || a->spread ? a->args[i] : &fallback;
        Term *second = b->args[i] || b->rest || b->spread ? b->args[i] : &fallback;
        if (first && second && !terms_overlap(ctx, first, second)) return false;
    }
    return true;
}

static bool types_overlap(const Term *a, const Term *b) {
    const Type *first = a->type, *second = b->type;
    if (!first || !second || first->kind != TYPE_TENSOR || second->kind != TYPE_TENSOR) return true;
    bool is_known = first->dtype.storage != SCALAR_UNKNOWN && second->dtype.storage != SCALAR_UNKNOWN;
    if (is_known && (first->dtype.storage != second->dtype.storage || !first->dtype.quant != !second->dtype.quant))
        return false;
    if (first->rank == UNKNOWN_RANK || second->rank == UNKNOWN_RANK) return true;
    for (int i = 0; first->rank == second->rank && first->dims && second->dims && i < first->rank; i++)
        if (dim_is_static(first->dims[i]) && dim_differs(first->dims[i], second->dims[i])) return false;
    return first->rank == second->rank;
}

static bool terms_overlap(Context *ctx, Term *a, Term *b) {
    if (term_uncast(b)->kind == TERM_CHOICE && term_uncast(a)->kind != TERM_CHOICE) return terms_overlap(ctx, b, a);
    if (term_uncast(a)->kind == TERM_CHOICE) {
        const Terms *alternatives = &term_uncast(a)->items;
        return terms_overlap(ctx, alternatives->items[0], b) || terms_overlap(ctx, alternatives->items[1], b);
    }
    a = term_call(a);
    b = term_call(b);
    if (a->kind == TERM_LITERAL && b->kind == TERM_LITERAL) return value_equal(a->value, b->value);
    if (a->kind == TERM_LITERAL && (b->kind == TERM_CALL || b->kind == TERM_VALUE))
        return b->kind == TERM_VALUE && a->value.kind != VALUE_NONE;
    if (b->kind == TERM_LITERAL && a->kind != TERM_LITERAL) return terms_overlap(ctx, b, a);
    if (a->kind != TERM_CALL || b->kind != TERM_CALL) return types_overlap(a, b);
    if (!a->ops.count) return true;
    vec_each(op, &a->ops)
        if (term_accepts_op(b, *op) && forms_overlap(ctx, term_form(ctx, a, *op), term_form(ctx, b, *op))) return true;
    return false;
}

bool patterns_overlap(Context *ctx, const Pattern *a, const Pattern *b) {
    return terms_overlap(ctx, a->result, b->result);
}
