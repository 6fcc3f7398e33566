#include "sema/rewrite/verify/coverage.h"

#include <inttypes.h>

// Whether the pattern leaves the length of some tensor open.
static bool has_open_length(const Pattern *pattern, const Case *drawn) {
    int stated = 0;
    vec_each(term, &pattern->terms) {
        const Type *type = (*term)->kind == TERM_VALUE ? (*term)->type : NULL;
        stated += type && type->dims && !(*term)->has_dims;
    }
    return drawn->tensors.count > stated;
}

void coverage_add(Coverage *coverage, const Tester *tester, const Genome *genome, const CaseTrial *trial) {
    coverage->cases++;
    coverage->stressed[genome->site.stress]++;
    bool can_stretch = has_open_length(tester->pattern, &trial->drawn);
    vec_each(site, &trial->sites)
        if (can_stretch || (site->stress != STRESS_LONG_AXIS && site->stress != STRESS_EMPTY_AXIS))
            coverage->offered |= 1u << site->stress;
    vec_each(each, &trial->drawn.tensors) {
        const Tensor *tensor = *each;
        coverage->storages |= 1u << tensor->dtype.storage;
        coverage->highest_rank = MAX(coverage->highest_rank, tensor->shape.rank);
        for (int i = 0; i < tensor->shape.rank; i++)
            coverage->longest_axis = MAX(coverage->longest_axis, tensor->shape.dims[i]);
    }
    block_each(node, trial->sides.pattern.function->body)
        if (node->kind == NODE_CALL) map_put(tester->ctx->arena, &coverage->drawn_ops, node->call.op, node->call.op);
    coverage->exhausted_cases += trial->exhausted_inputs > 0;
    bool is_plain = trial->drawn.inputs.count == tester->pattern->definition->params.count;
    if (!is_plain || genome->site.stress == STRESS_EMPTY_AXIS) return;
    coverage->plain_cases_vary |=
        !trial->exhausted_inputs || (coverage->plain_inputs && coverage->plain_hash != trial->exhaustion_hash);
    coverage->plain_inputs = trial->exhausted_inputs;
    coverage->plain_hash = trial->exhaustion_hash;
}

// Whether the pattern leaves nothing open but its shapes and the values of its inputs.
static bool is_closed(const Pattern *pattern) {
    vec_each(each, &pattern->terms) {
        const Term *term = *each;
        if (term->kind == TERM_ANY || term->kind == TERM_CHOICE || term->tolerance > 0 || term->kind == TERM_COMPUTED ||
            (term->kind == TERM_LITERAL && term->has_dims))
            return false;
        if (!term_is_parameter(term)) continue;
        if (term->kind != TERM_VALUE || !term->type || term->type->is_constant || term->repeat) return false;
        if (term->type->choices && term->type->choices->dtype_count) return false;
        DType dtype = term->type->dtype;
        if (dtype.storage == SCALAR_UNKNOWN || (dtype.quant && !(dtype.quant->scales && dtype.quant->zero_points)))
            return false;
    }
    return true;
}

// A set of operators, or one side of an `or`, may never have got past the guards.
static void find_undrawn_ops(Coverage *coverage, const Tester *tester) {
    Arena *arena = tester->ctx->arena;
    vec_each(term, &tester->pattern->terms) {
        vec_each(op, &(*term)->ops) {
            // A shorthand never stands in a graph, and a cast or a field may have been looked through.
            bool leaves_no_node = (*op)->expand || !(*op)->run;
            if (leaves_no_node || map_get(&coverage->drawn_ops, *op)) continue;
            map_put(arena, &coverage->drawn_ops, *op, *op);
            vec_push(arena, &coverage->undrawn_ops, *op);
        }
    }
    coverage->drawn_ops = (Map){0};
}

// All cases that differ only in their shapes give the same elementwise functions, and those agree on every input. That
// is a proof, provided that no open part of the pattern, and no shape, could have led to other functions.
void coverage_finish_pattern(Coverage *coverage, const Tester *tester) {
    bool is_proved = coverage->plain_inputs && !coverage->plain_cases_vary && is_closed(tester->pattern) &&
                     !closure_reads_shapes(tester->ctx, tester->rule->replacement, &tester->pattern->dims);
    find_undrawn_ops(coverage, tester);
    coverage->has_unproved_pattern |= !is_proved;
    coverage->proved_inputs += coverage->plain_inputs;
    coverage->plain_inputs = 0;
    coverage->plain_cases_vary = false;
}

void coverage_print_cases(const Coverage *coverage, Text *out) {
    if (!coverage->has_unproved_pattern) {
        text_printf(out, "proved for all %" PRId64 " inputs", coverage->proved_inputs);
        return;
    }
    text_printf(out, "%d case%s", coverage->cases, plural(coverage->cases));
    if (2 * coverage->exhausted_cases > coverage->cases)
        text_printf(out, ", %d of them proved for all inputs", coverage->exhausted_cases);
}

void coverage_print_gaps(const Coverage *coverage, Text *out) {
    enum { MOST_NAMED_OPS = 3 };
    static const char *const NAMES[STRESS_COUNT] = {
        [STRESS_TINY] = "tiny floats",
        [STRESS_HUGE] = "huge floats",
        [STRESS_NON_FINITE] = "NaNs",
        [STRESS_EMPTY_AXIS] = "empty axes",
        [STRESS_PER_CHANNEL] = "per-channel types",
    };
    if (!coverage->has_unproved_pattern) return;
    Arena *arena = out->arena;
    VEC(const char *) gaps = {0};
    const Ops *undrawn = &coverage->undrawn_ops;
    for (int i = 0; i < MIN(undrawn->count, MOST_NAMED_OPS); i++)
        vec_push(arena, &gaps, format(arena, "R.%s", undrawn->items[i]->name));
    if (undrawn->count > MOST_NAMED_OPS)
        vec_push(arena, &gaps, format(arena, "%d more of its operators", undrawn->count - MOST_NAMED_OPS));
    // What the pattern's own types rule out is no gap.
    if (coverage->offered & 1u << STRESS_LONG_AXIS)
        vec_push(arena, &gaps, format(arena, "lengths over %" PRId64, coverage->longest_axis));
    if (coverage->offered & 1u << STRESS_HIGH_RANK)
        vec_push(arena, &gaps, format(arena, "ranks over %d", coverage->highest_rank));
    for (Stress stress = STRESS_NONE; stress < STRESS_COUNT; stress++)
        if (NAMES[stress] && coverage->offered & 1u << stress && !coverage->stressed[stress])
            vec_push(arena, &gaps, NAMES[stress]);
    if (coverage->offered & 1u << STRESS_RARE_TYPE) {
        Text drawn = {.arena = arena};
        for (Scalar storage = SCALAR_BOOL; storage < SCALAR_COUNT; storage++)
            if (coverage->storages & 1u << storage)
                text_printf(&drawn, "%s%s", drawn.length ? "/" : "", scalar_name(storage));
        vec_push(arena, &gaps, format(arena, "types other than %s", text_string(&drawn)));
    }
    if (!gaps.count) vec_push(arena, &gaps, "most combinations of values");
    text_append(out, "; never drawn were ");
    for (int i = 0; i < gaps.count; i++)
        text_printf(out, "%s%s", i == 0 ? "" : i == gaps.count - 1 ? " and " : ", ", gaps.items[i]);
}
