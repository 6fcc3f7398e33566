#include "sema/rewrite/verify/judge/sides.h"

#include "sema/rewrite/verify/judge/rounding.h"

static double element_count(const Type *type) {
    double count = type->kind == TYPE_TENSOR;
    for (int i = 0; type->kind == TYPE_TENSOR && type->dims && i < type->rank; i++)
        if (dim_is_static(type->dims[i])) count *= (double)type->dims[i].value;
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->count; i++) count += element_count(type->fields[i]);
    return count;
}

static void see_type(RuleSide *side, const Type *type) {
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->count; i++) see_type(side, type->fields[i]);
    Scalar storage = type->dtype.storage;
    if (scalar_is_float(storage) && float_tolerance(storage) > float_tolerance(side->coarsest_float))
        side->coarsest_float = storage;
}

RuleSide side_of_function(Function *function) {
    RuleSide side = {.function = function, .is_elementwise = true};
    vec_each(param, &function->params) see_type(&side, (*param)->type);
    block_each(node, function->body) {
        if (!node_is_runnable(node)) {
            side.opaque_call = node;
            continue;
        }
        const Op *op = node->call.op;
        double count = element_count(node->type);
        double first = node->operand_count > 0 ? element_count(node_operand(node, 0)->type) : 0;
        double second = node->operand_count > 1 ? element_count(node_operand(node, 1)->type) : 0;
        see_type(&side, node->type);
        side.work += op_is_elementwise(op) ? count : first + count * terms_per_element(first, second, count);
        side.is_elementwise &= op_is_elementwise(op) || node_is(node, "alias");
        side.sums_products |= op_sums_products(op);
        side.quantises |= node_is(node, "astype") && node->type->dtype.quant &&
                          scalar_is_float(node_operand(node, 0)->type->dtype.storage);
        side.selects |= node_is(node, "where");
        side.has_composite |= op_is_composite(op);
        side.tests_finiteness |= node_is_any(node, (const char *[]){"isnan", "isinf", "isfinite", NULL});
    }
    return side;
}

bool sides_of_match(Context *ctx, Arena *arena, const Excerpt *match, const DimBindings *dims, Sides *sides) {
    int count = match->results.count / 2;
    Function *pattern = excerpt_function(ctx, match, 0, count, dims);
    Function *replacement = pattern ? excerpt_function(ctx, match, count, count, dims) : NULL;
    if (!replacement) return false;
    *sides = (Sides){.pattern = side_of_function(pattern), .replacement = side_of_function(replacement)};
    sides->unfolded = sides->replacement;
    if (!match->replacement->folds.count || sides->pattern.coarsest_float == SCALAR_UNKNOWN) return true;
    // A call such as R.zeros_like is folded although its operand is not a constant, and may then bring in an input.
    Excerpt unfolded = excerpt_unfold(arena, match);
    size_t size = (size_t)match->inputs.count * sizeof(Node *);
    if (unfolded.inputs.count != match->inputs.count ||
        (size && memcmp(unfolded.inputs.items, match->inputs.items, size) != 0))
        return true;
    // Some operators take nothing but a constant, and the replacement must then do as it is.
    int mark = diagnostics_mark(ctx);
    Function *function = excerpt_function(ctx, &unfolded, count, count, dims);
    diagnostics_retract(ctx, mark);
    if (function) sides->unfolded = side_of_function(function);
    return true;
}
