// Matches `sum([a, b, c])` or `math.prod([a, b, c])` with a sum or a product that the model has grouped in any way.
//
// The model's sum is a tree of additions. It is first cut into as many subtrees as the pattern has terms, and the terms
// are then paired with those subtrees in every order. There is more than one cut where the tree has leaves to spare,
// and a term then meets a whole subtree, as `x` must where the input of a GELU is itself a product. Only plain numbers
// are regrouped, since each quantised operator rounds and saturates.
#include "sema/rewrite/match/goal.h"

// A subtree of the model's sum.
typedef struct ChainOperand {
    Value value;
    Node *holder; // the addition that has it as an operand
} ChainOperand;

// The goal of pairing the terms from `base.number` on with the operands that are still free.
typedef struct Pairing {
    MatchGoal base;
    const ChainOperand *operands;
    unsigned taken; // a bit for each operand
} Pairing;

static bool pair_next_term(Matcher *matcher, const MatchGoal *goal) {
    const Pairing *pairing = (const Pairing *)goal;
    const Terms *terms = &goal->term->items;
    if (goal->number == terms->count) return solve(matcher, goal->next);
    Checkpoint start = checkpoint(matcher);
    for (int i = 0; i < terms->count; i++) {
        if (pairing->taken & 1u << i) continue;
        Pairing rest = *pairing;
        rest.base.number++;
        rest.taken |= 1u << i;
        const ChainOperand *operand = &pairing->operands[i];
        MatchGoal pair = {.step = match_term,
                          .term = terms->items[goal->number],
                          .found = operand->value,
                          .holder = operand->holder,
                          .next = &rest.base};
        if (solve(matcher, &pair)) return true;
        if (!may_retry(matcher)) return false;
        backtrack(matcher, start);
    }
    return false;
}

// The addition behind `value`, if it may be regrouped. Otherwise NULL.
static Node *open_link(Matcher *matcher, const MatchGoal *goal, Value value) {
    MatchGoal inner = *goal;
    inner.found = value_node(node_resolve(value.node));
    Node *node = open_call(matcher, &inner);
    if (!node || node->call.op != goal->term->ops.items[0] || node->type->dtype.quant) return NULL;
    DType dtype = node->type->dtype;
    bool is_one_type = dtype_equal(node_operand(node, 0)->type->dtype, dtype) &&
                       dtype_equal(node_operand(node, 1)->type->dtype, dtype);
    return is_one_type && dtype.storage != SCALAR_UNKNOWN ? node : NULL;
}

// Tries each cut that leaves the first `settled` of `operands` whole.
static bool cut_further(Matcher *matcher, const MatchGoal *goal, ChainOperand *operands, int count, int settled) {
    if (count == goal->term->items.count) {
        Pairing pairing = {.base = {.step = pair_next_term, .term = goal->term, .next = goal->next},
                           .operands = operands};
        return solve(matcher, &pairing.base);
    }
    Checkpoint start = checkpoint(matcher);
    for (int i = settled; i < count && !matcher->has_failed; i++) {
        ChainOperand whole = operands[i];
        Node *link = open_link(matcher, goal, whole.value);
        if (!link) continue;
        vec_push(matcher->scratch, &matcher->calls,
                 (MatchedCall){.term = goal->term, .node = link, .written = count == 1 ? goal->written : NULL});
        operands[i] = (ChainOperand){.value = link->call.args[0], .holder = link};
        operands[count] = (ChainOperand){.value = link->call.args[1], .holder = link};
        if (cut_further(matcher, goal, operands, count + 1, i)) return true;
        operands[i] = whole;
        backtrack(matcher, start);
    }
    return false;
}

bool match_chain(Matcher *matcher, const MatchGoal *goal) {
    if (goal->found.kind != VALUE_NODE) return false;
    ChainOperand *operands = NEW_ARRAY(matcher->scratch, ChainOperand, goal->term->items.count);
    operands[0] = (ChainOperand){.value = goal->found, .holder = goal->holder};
    return cut_further(matcher, goal, operands, 1, 0);
}
