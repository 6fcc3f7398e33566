// The sides are first compared on values drawn freely for the match's inputs. Most rules pass that, and a hash of the
// match then spares all firings like it. A rule that fails may still be right here, as one that drops an `abs` is after
// a relu. So the values are next drawn further back in the model and run through what lies between, as far back as its
// parameters if need be. Only a difference that is left then can really happen, and is an error.
#include "sema/rewrite/verify/firing.h"

#include "sema/rewrite/verify/draw/fill.h"
#include "sema/rewrite/verify/judge/exhaust.h"

// A check spends about so many multiplications, which is some 50 ms, unless its fewest trials need more.
static const double WORK_PER_CHECK = 1e8;
// Past these, which are minutes of work and most of a machine's memory, a firing is not run.
static const double MOST_WORK = 2e11, MOST_INPUT_BYTES = 1 << 30;
// Drawing an element costs about as much as this many of a matrix product's multiplications.
enum { WORK_PER_DRAWN_ELEMENT = 200 };
// Small inputs are drawn again and again, until they have had so many elements. In a model with very many firings that
// are not alike, all but the first get each plan once.
enum { THOROUGH_CHECKS = 64, FEWEST_TRIALS = 2, MOST_TRIALS = 96, ENOUGH_ELEMENTS = 8192 };
// How many calls before the match are taken in at first, and by what factor that grows.
enum { FIRST_REACH = 16, REACH_GROWTH = 16 };

// How the inputs of one trial are drawn.
typedef struct InputPlan {
    Filling filling;
    enum { SCALE_USUAL, SCALE_TINY, SCALE_TINIER, SCALE_HUNDREDS } scale;
    bool
        is_patchwork; // each tensor has a stretch of every other plan, so that two trials of a large match see them all
} InputPlan;

// In the order of their worth, since a large match gets only the first few.
static const InputPlan PLANS[] = {
    {.filling = FILL_ANY},
    {.filling = FILL_MIXED, .is_patchwork = true},
    {.filling = FILL_NON_FINITE},
    {.filling = FILL_RISING},
    {.filling = FILL_POSITIVE},
    {.filling = FILL_ANY, .scale = SCALE_TINIER},
    {.filling = FILL_LITERALS},
    {.filling = FILL_SMALL},
    {.filling = FILL_LARGE},
    {.filling = FILL_ANY, .scale = SCALE_HUNDREDS},
    {.filling = FILL_QUARTERS},
    {.filling = FILL_NEAR_LITERALS},
    {.filling = FILL_ANY, .scale = SCALE_TINY},
    {.filling = FILL_EDGES},
    {.filling = FILL_MIXED},
    {.filling = FILL_SAME},
};

// The lengths that symbolic dimensions are given in turn. The second dimension gets `step` more, and so on.
static const struct {
    int64_t first, step;
} LENGTHS[] = {{.first = 3, .step = 2}, {.first = 1}, {.first = 16}, {.first = 24, .step = 24}, {.first = 300}};

typedef struct FiringCheck {
    Context *ctx;
    RuleSet *set;
    const Matcher *matcher;
    const Rule *rule;
    Arena *arena;
    Excerpt match;
    bool draws_non_finite;
    Random random;

    // Of the latest attempt.
    Sides sides;
    const Function *feeder; // computes the match's inputs; NULL where those are drawn themselves
    const Value *inputs;    // of the sides
    Judgement judgement;
} FiringCheck;

static double scale_of(InputPlan plan, Scalar storage) {
    if (plan.scale == SCALE_USUAL) return 1;
    return plan.scale == SCALE_HUNDREDS ? 150 : tiny_scale(storage, plan.scale == SCALE_TINIER);
}

// An inexact rule's bound is for values of an ordinary size.
static bool plan_suits(const FiringCheck *check, InputPlan plan) {
    return check->rule->inexact == 0 || (plan.scale == SCALE_USUAL && !plan.is_patchwork);
}

static void fill_by_plan(FiringCheck *check, Tensor *tensor, InputPlan plan, const Literals *literals) {
    Scalar storage = tensor->dtype.storage;
    if (!plan.is_patchwork) {
        Fill fill = {.filling = plan.filling,
                     .same = (double)random_int(&check->random, -1, 1),
                     .scale = scale_of(plan, storage),
                     .literals = literals};
        fill_tensor(tensor, &fill, &check->random);
        return;
    }
    int64_t count = tensor_count(tensor), patches = COUNT_OF(PLANS);
    for (int64_t i = 0; i < patches; i++) {
        int64_t start = count * i / patches, end = count * (i + 1) / patches;
        Tensor patch = {.dtype = tensor->dtype,
                        .shape = {.rank = 1, .dims = {end - start}},
                        .data = (char *)tensor->data + start * scalar_bytes(storage)};
        bool is_plain = !PLANS[i].is_patchwork && PLANS[i].filling != FILL_NON_FINITE;
        fill_by_plan(check, &patch, is_plain ? PLANS[i] : PLANS[0], literals);
    }
}

// A length that the type leaves open is drawn as 3, an open rank as 2 and an open element type as float32.
static Value draw_input(FiringCheck *check, Arena *arena, const Type *type, InputPlan plan, const Literals *literals) {
    if (type->kind == TYPE_TUPLE) {
        Value fields = value_tuple(arena, NULL, type->count);
        for (int i = 0; i < type->count; i++)
            fields.list->items[i] = draw_input(check, arena, type->fields[i], plan, literals);
        return fields;
    }
    Shape shape = {.rank = type->rank == UNKNOWN_RANK ? 2 : type->rank};
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = type->dims ? type->dims[i].value : 3;
    if (type->kind == TYPE_SHAPE) return value_ints(arena, shape.dims, shape.rank);
    if (type->kind == TYPE_PRIM && type->dims) return value_int(type->dims[0].value);
    if (type->kind == TYPE_PRIM)
        return scalar_is_float(type->dtype.storage) ? value_float(random_normal(&check->random))
                                                    : value_int(random_int(&check->random, 1, 3));
    DType dtype = type->dtype.storage == SCALAR_UNKNOWN ? PLAIN(SCALAR_FLOAT32) : type->dtype;
    if (type->kind != TYPE_TENSOR || !shape_fits(&shape, dtype.storage)) return NONE_VALUE;
    Tensor *tensor = tensor_new(arena, dtype, &shape);
    fill_by_plan(check, tensor, plan, literals);
    return value_tensor(tensor);
}

static double count_elements(const Type *type) {
    double count = 1;
    for (int i = 0; type->kind == TYPE_TENSOR && type->dims && i < type->rank; i++)
        count *= (double)type->dims[i].value;
    for (int i = 0; type->kind == TYPE_TUPLE && i < type->count; i++) count += count_elements(type->fields[i]);
    return count;
}

static Leniency leniency_of(const FiringCheck *check) {
    // A model whose own operators leave their domain is not given such inputs.
    return (Leniency){.inexact = check->rule->inexact, .pattern_doubt = DOUBT_POLES};
}

static Judgement no_case(const char *reason) {
    return (Judgement){.verdict = VERDICT_NO_CASE, .reason = reason, .element = -1};
}

static Judgement run_trial(FiringCheck *check, Arena *arena, InputPlan plan, const Literals *literals) {
    Context *ctx = check->ctx;
    const Function *drawn = check->feeder ? check->feeder : check->sides.pattern.function;
    Value *inputs = NEW_ARRAY(arena, Value, drawn->params.count);
    for (int i = 0; i < drawn->params.count; i++)
        inputs[i] = draw_input(check, arena, drawn->params.items[i]->type, plan, literals);
    Leniency leniency = leniency_of(check);
    leniency.is_typical = !check->feeder && plan.filling == FILL_ANY && plan.scale == SCALE_USUAL;
    if (check->feeder) {
        int mark = diagnostics_mark(ctx);
        Value fed = interpret(ctx, arena, check->feeder, inputs, NULL);
        const Diagnostic *error = diagnostics_retract(ctx, mark);
        if (error) return no_case(error->message);
        inputs = check->match.inputs.count == 1 ? COPY_ARRAY(arena, Value, &fed, 1) : fed.list->items;
    }
    check->inputs = inputs;
    return compare_sides(ctx, &check->sides, inputs, leniency);
}

// Compares the sides in hand, which have no symbolic dimensions. It agrees if any trial ran and none differed.
static Judgement run_trials(FiringCheck *check, bool draws_non_finite, double most_work) {
    Context *ctx = check->ctx;
    const Sides *sides = &check->sides;
    const Function *drawn = check->feeder ? check->feeder : sides->pattern.function;
    double elements = 0;
    vec_each(param, &drawn->params) elements += count_elements((*param)->type);
    double work = sides->pattern.work + sides->replacement.work + elements * WORK_PER_DRAWN_ELEMENT +
                  (check->feeder ? side_of_function((Function *)check->feeder).work : 0);
    if (work > most_work || elements * sizeof(float) > MOST_INPUT_BYTES) return no_case("it is too large to run");

    Literals literals = {0};
    literals_add_of_function(check->arena, &literals, sides->pattern.function);
    literals_add_of_function(check->arena, &literals, sides->replacement.function);
    Exhaustion all;
    bool has_floats = sides->pattern.coarsest_float != SCALAR_UNKNOWN;
    if (!check->feeder && !has_floats && exhaustion_prepare(ctx, check->arena, sides, &all)) {
        const Value *vectors;
        Judgement judgement = exhaustion_run(ctx, check->arena, &all, &literals, leniency_of(check), &vectors);
        if (judgement.verdict == VERDICT_AGREES && all.is_complete) return judgement;
        if (judgement.verdict == VERDICT_DIFFERS && judgement.element >= 0) {
            check->inputs = exhaustion_spread(check->arena, sides, vectors, judgement.element);
            return compare_sides(ctx, sides, check->inputs, leniency_of(check));
        }
    }
    const int plan_count = COUNT_OF(PLANS);
    double wanted = plan_count;
    if (check->set->checked_firings.count < THOROUGH_CHECKS) wanted = fmax(wanted, ENOUGH_ELEMENTS / fmax(elements, 1));
    wanted = elements ? fmin(wanted, MOST_TRIALS) : 1;
    Judgement result = no_case("no inputs suit it");
    for (int trial = 0, ran = 0; trial < wanted; trial++) {
        InputPlan plan = PLANS[trial % COUNT_OF(PLANS)];
        if (plan.filling == FILL_NON_FINITE && !draws_non_finite) continue;
        if (plan.filling != FILL_NON_FINITE && ran >= FEWEST_TRIALS && ran * work > WORK_PER_CHECK) break;
        if (!plan_suits(check, plan)) continue;
        ArenaMark mark = arena_mark(check->arena);
        Judgement judgement = run_trial(check, check->arena, plan, &literals);
        if (judgement.verdict == VERDICT_DIFFERS) return judgement;
        arena_rewind(check->arena, mark);
        ran += judgement.verdict == VERDICT_AGREES;
        if (result.verdict == VERDICT_NO_CASE) result = judgement;
    }
    return result;
}

// Compares the sides on what `behind` computes, or with NULL on free inputs, for each choice of symbolic lengths.
static Judgement compare_for_all_lengths(FiringCheck *check, const Excerpt *behind) {
    Context *ctx = check->ctx;
    Names names = {0};
    excerpt_collect_vars(check->arena, &check->match, &names);
    if (behind) excerpt_collect_vars(check->arena, behind, &names);
    Judgement result = no_case(NULL);
    for (size_t choice = 0; choice < (names.count ? COUNT_OF(LENGTHS) : 1); choice++) {
        DimBindings dims = {0};
        for (int i = 0; i < names.count; i++) {
            Dim length = dim_const(LENGTHS[choice].first + i * LENGTHS[choice].step);
            vec_push(check->arena, &dims, (DimBinding){.variable = names.items[i], .value = length});
        }
        int mark = diagnostics_mark(ctx);
        check->feeder = behind ? excerpt_function(ctx, behind, 0, behind->results.count, &dims) : NULL;
        bool is_built =
            (check->feeder || !behind) && sides_of_match(ctx, check->arena, &check->match, &dims, &check->sides);
        const Diagnostic *error = diagnostics_retract(ctx, mark);
        const Node *opaque = check->sides.pattern.opaque_call;
        if (!opaque) opaque = check->sides.replacement.opaque_call;
        if (is_built && opaque) return no_case(format(ctx->arena, "%s cannot be run", callee_text(ctx, opaque)));
        // Nothing says that a model's inputs are finite where the model itself asks whether they are.
        bool draws_non_finite =
            check->draws_non_finite && (!behind || (check->sides.pattern.tests_finiteness && !behind->nodes.count));
        double most_work = result.verdict == VERDICT_AGREES ? WORK_PER_CHECK : MOST_WORK;
        Judgement judgement = is_built ? run_trials(check, draws_non_finite, most_work)
                                       : no_case(error ? error->message : "its types are not known");
        if (judgement.verdict == VERDICT_DIFFERS) return judgement;
        if (result.verdict == VERDICT_NO_CASE) result = judgement;
    }
    return result;
}

typedef enum Remark { REMARK_UNCHECKED, REMARK_ONLY_HERE } Remark;

// A rule gets each kind of remark once, however often it fires.
static bool is_first_remark(FiringCheck *check, Remark remark) {
    const void *key = hash_key(hash_mix(hash_mix(0, (uintptr_t)check->rule), remark));
    if (map_get(&check->set->checked_firings, key)) return false;
    map_put(check->ctx->arena, &check->set->checked_firings, key, check->rule);
    return true;
}

// Builds the error for the difference in hand, and takes it out of the context's diagnostics.
static Diagnostic *describe_fault(FiringCheck *check) {
    Context *ctx = check->ctx;
    const Rule *rule = check->rule;
    const Node *anchor = check->matcher->anchor;
    int mark = diagnostics_mark(ctx);
    error_at(ctx, anchor->span, "the rule `%s` changes the result of %s: %s", rule->definition->name,
             node_text(ctx, anchor), check->judgement.reason);
    add_label(ctx, rule->definition->span, "this is the rule");
    note_inputs(ctx, &check->sides.pattern, check->inputs, &check->judgement);
    if (check->judgement.excess > 0)
        add_note(ctx, "the rule allows a difference of %g, and this one is %.3g", rule->inexact,
                 check->judgement.excess);
    add_help(ctx,
             "mend the rule or add a guard. If it approximates, give %s bound with `inexact=`; if it is meant to "
             "change the model, write `@R.rewriter(changes_model=True)`",
             rule->inexact > 0 ? "a wider" : "a");
    return diagnostics_retract(ctx, mark);
}

static const void *reach_key(const FiringCheck *check, uint64_t match_hash, const Excerpt *behind) {
    return hash_key(hash_mix(match_hash * 3, excerpt_hash(check->ctx, check->arena, behind)));
}

// Looks for the difference again on values that the model can really give the match.
static Verdict compare_on_reachable(FiringCheck *check, uint64_t match_hash, Diagnostic **fault) {
    Context *ctx = check->ctx;
    Map *checked = &check->set->checked_firings;
    for (int64_t reach = FIRST_REACH;; reach *= REACH_GROWTH) {
        Excerpt behind = excerpt_behind(check->arena, &check->match.inputs, (int)MIN(reach, INT32_MAX));
        const void *key = reach_key(check, match_hash, &behind);
        if (map_get(checked, key)) return VERDICT_AGREES;
        // Where the inputs are the model's own, the free trials have said all, unless they drew more than those can be.
        if (!behind.nodes.count && (!check->draws_non_finite || check->sides.pattern.tests_finiteness))
            return *fault ? VERDICT_DIFFERS : VERDICT_NO_CASE;
        check->judgement = compare_for_all_lengths(check, &behind);
        if (check->judgement.verdict == VERDICT_AGREES) {
            map_put(ctx->arena, checked, key, check->rule);
            return VERDICT_AGREES;
        }
        if (check->judgement.verdict == VERDICT_DIFFERS) *fault = describe_fault(check);
        if (behind.is_whole) return *fault ? VERDICT_DIFFERS : VERDICT_NO_CASE;
    }
}

static Diagnostic *check_new_firing(FiringCheck *check, uint64_t hash) {
    Context *ctx = check->ctx;
    const Class *definition = check->rule->definition;
    const Node *anchor = check->matcher->anchor;
    Excerpt nearby = excerpt_behind(check->arena, &check->match.inputs, FIRST_REACH);
    if (map_get(&check->set->checked_firings, reach_key(check, hash, &nearby))) return NULL;
    Judgement freely = check->judgement = compare_for_all_lengths(check, NULL);
    Diagnostic *fault = freely.verdict == VERDICT_DIFFERS ? describe_fault(check) : NULL;
    bool is_settled = freely.verdict == VERDICT_AGREES || !check->match.inputs.count ||
                      (!fault && (check->sides.pattern.opaque_call || check->sides.replacement.opaque_call));
    Verdict verdict = is_settled ? freely.verdict : compare_on_reachable(check, hash, &fault);
    if (verdict == VERDICT_DIFFERS) return fault;
    if (is_settled) map_put(ctx->arena, &check->set->checked_firings, hash_key(hash), check->rule);
    if (verdict == VERDICT_NO_CASE && is_first_remark(check, REMARK_UNCHECKED)) {
        note_at(ctx, anchor->span, "the rule `%s` rewrites %s unchecked: %s", definition->name, node_text(ctx, anchor),
                freely.reason);
    } else if (fault && is_first_remark(check, REMARK_ONLY_HERE)) {
        note_at(ctx, anchor->span, "the rule `%s` holds for the values that reached %s, but not for all",
                definition->name, node_text(ctx, anchor));
        add_help(ctx, "`npus verify` shows where it fails");
    }
    return NULL;
}

// A pattern that selects or tests may be there to keep infinities and NaNs out, so it is tried with them.
static bool may_guard_non_finite(const Matcher *matcher) {
    vec_each(met, &matcher->calls)
        if (node_is_any(met->node, (const char *const[]){"where", "isnan", "isinf", "isfinite", NULL})) return true;
    return false;
}

Diagnostic *firing_check(RuleSet *set, const Matcher *matcher, const Replacement *replacement) {
    Context *ctx = matcher->ctx;
    const Rule *rule = matcher->pattern->owner;
    if (set->skips_checks || rule->changes_model || rule->definition->unit->is_stdlib) return NULL;
    Excerpt match = excerpt_of_match(matcher->scratch, matcher, replacement);
    uint64_t hash = hash_mix(excerpt_hash(ctx, matcher->scratch, &match), (uintptr_t)rule);
    if (map_get(&set->checked_firings, hash_key(hash))) return NULL;
    FiringCheck check = {.ctx = ctx,
                         .set = set,
                         .matcher = matcher,
                         .rule = rule,
                         .arena = arena_create(ctx),
                         .match = match,
                         .draws_non_finite = may_guard_non_finite(matcher)};
    Diagnostic *fault = check_new_firing(&check, hash);
    arena_destroy(check.arena);
    return fault;
}

void firing_report(Context *ctx, Diagnostic *fault) {
    vec_push(ctx->arena, &ctx->diagnostics, fault);
}
