#include "sema/rewrite/check.h"

#include "sema/rewrite/match/index.h"
#include "sema/rewrite/match/overlap.h"
#include "sema/rewrite/target.h"
#include "sema/rewrite/verify/examples.h"

// Runs both sides of a rule on its declared types. What depends on a match is unknown, and so is never an error.
typedef struct Trial {
    Context *ctx;
    bool judges_types;  // if not, it judges only how the calls are written
    bool judges_counts; // whether it knows the counts of arguments, which `*xs` leaves open
    Diagnostic *error;  // the first that an operator gave
} Trial;

static Value typed_node(Context *ctx, const Type *type, Name name, Span span) {
    Node *node = NEW(ctx->arena, Node);
    if (type && type->dtype.quant && !(type->dtype.quant->scales && type->dtype.quant->zero_points))
        type = type_with_dtype(ctx, type, PLAIN(SCALAR_UNKNOWN));
    *node = (Node){NODE_PARAM, .type = type ? type : type_any(), .name = name, .span = span};
    return value_node(node);
}

// A call may be refused only because too little is known: a number takes the type of the tensor beside it, an
// attribute is read against the shape, and an extension may need everything.
static bool can_judge(const Op *op, Value value, bool has_more_than_tensors) {
    if (value_is_sequence(value))
        vec_each(item, value.list)
            if (!can_judge(op, *item, has_more_than_tensors)) return false;
    if (value.kind != VALUE_NODE) return value.kind != VALUE_UNKNOWN && value.kind != VALUE_ELLIPSIS;
    const Type *type = value.node->type;
    if (op->traits & OP_EXTENSION) return type_is_static(type);
    if (type->kind != TYPE_TENSOR || !has_more_than_tensors) return type->kind != TYPE_ANY;
    return type->dims && type->dtype.storage != SCALAR_UNKNOWN;
}

// Reports a keyword that the operator lacks, and too many or too few arguments.
static void check_spelling(const Trial *trial, const Op *op, const Argument *arguments, int count, Span span) {
    Argument *blanks = COPY_ARRAY(trial->ctx->arena, Argument, arguments, count);
    for (int i = 0; i < count; i++) {
        bool is_starred = blanks[i].keyword ? str_starts_with(blanks[i].keyword, "**")
                                            : !trial->judges_counts || blanks[i].value.kind == VALUE_UNKNOWN;
        if (is_starred) return;
        blanks[i].value = (Value){.kind = VALUE_UNKNOWN};
    }
    Value args[MAX_OP_PARAMS];
    Span spans[MAX_OP_PARAMS];
    call_bind(trial->ctx, op, blanks, count, span, &(Call){.args = args}, spans);
}

static Value try_call(Eval *eval, Value callee, const Argument *arguments, int count, Span span) {
    Trial *trial = eval->hook_data;
    if (callee.kind != VALUE_OP) return typed_node(trial->ctx, NULL, NULL, span);
    bool is_judged = trial->judges_types, has_more = false, is_symbolic = false;
    for (int i = 0; i < count; i++) {
        has_more |= arguments[i].value.kind != VALUE_NODE && !str_equal(callee.op->name, "astype");
        is_symbolic |= value_holds(arguments[i].value, VALUE_DIM);
    }
    for (int i = 0; is_judged && i < count; i++) is_judged = can_judge(callee.op, arguments[i].value, has_more);
    int mark = diagnostics_mark(trial->ctx);
    Value result = is_judged ? eval_operator(eval, callee.op, arguments, count, span) : ERROR_VALUE;
    // A dimension that a call cannot take as a symbol may be a number in the match.
    if (!is_judged || (is_symbolic && result.kind == VALUE_ERROR)) {
        diagnostics_retract(trial->ctx, mark);
        check_spelling(trial, callee.op, arguments, count, span);
        result = typed_node(trial->ctx, NULL, NULL, span);
    }
    Diagnostic *error = diagnostics_retract(trial->ctx, mark);
    if (!trial->error) trial->error = error;
    return result;
}

static const Type *type_of_result(Context *ctx, Value result) {
    if (result.kind == VALUE_NODE) return result.node->type;
    if (!value_is_sequence(result)) return type_any();
    const Type **fields = NEW_ARRAY(ctx->arena, const Type *, result.list->count);
    for (int i = 0; i < result.list->count; i++) fields[i] = type_of_result(ctx, result.list->items[i]);
    return type_tuple(ctx, fields, result.list->count);
}

// The type that a side gives, as far as it is known. NULL after an error.
static const Type *try_side(Loader *loader, Arena *scratch, Class *target, const Pattern *pattern, Closure *side,
                            const Value *values, const DimBindings *dims) {
    Context *ctx = loader->ctx;
    Trial trial = {.ctx = ctx,
                   .judges_types = side == pattern->definition || side->decorator.kind == DECORATOR_FUNCTION,
                   .judges_counts = !pattern->spread};
    Builder builder = builder_at_end(ctx, function_new(ctx, side->name, side->span)->body);
    Eval eval = rule_eval(loader, target, scratch);
    eval.builder = &builder;
    eval.is_tracing = true;
    eval.operator_hook = try_call;
    eval.hook_data = &trial;
    int mark = diagnostics_mark(ctx);
    Value result = eval_body(&eval, side, values, dims);
    const Type *type = type_of_result(ctx, result);
    diagnostics_retract(ctx, mark); // such as a branch on what only a match will tell
    if (trial.error) {
        vec_push(ctx->arena, &ctx->diagnostics, trial.error);
        return NULL;
    }
    if (result.kind == VALUE_NONE && !eval.has_skipped_guards) {
        error_at(ctx, side->span, "`%s` returns nothing", side->name);
        return NULL;
    }
    if (!side->result_annotation) return type;
    Value declared = eval_annotation(&eval, side, side->result_annotation);
    if (declared.kind != VALUE_TYPE) return declared.kind == VALUE_ERROR ? NULL : type;
    const Type *stated = type_substitute(ctx, declared.type, dims);
    if (type_fit(type, stated) != FIT_NEVER) return type_fit(type, stated) == FIT_ALWAYS ? type : stated;
    error_at(ctx, side->result_annotation->span, "`%s` returns %s, not %s", side->name, type_text(ctx, type),
             type_text(ctx, stated));
    return NULL;
}

// What stands for a parameter of the pattern while a side is tried.
static Value trial_value(Context *ctx, Arena *scratch, const Term *param) {
    if (param->kind == TERM_VALUE && param->repeat == REPEAT_NONE)
        return typed_node(ctx, param->type, param->name, param->span);
    Value unknown = {.kind = VALUE_UNKNOWN};
    if (param->kind == TERM_VALUE) return value_tuple(scratch, (Value[]){typed_node(ctx, NULL, NULL, param->span)}, 1);
    if (param->kind != TERM_ATTRS) return unknown;
    Value dict = value_new_dict(scratch);
    dict_set(scratch, dict.dict, value_string(ctx, format(ctx->arena, "**%s", param->name)), unknown);
    return dict;
}

// An annotation of the replacement's must say what the pattern's does. Its own names for dimensions go in `dims`.
static bool check_annotation(Loader *loader, const Rule *rule, const ClosureParam *param, const Term *term,
                             DimBindings *dims) {
    Context *ctx = loader->ctx;
    Eval eval = eval_new(loader);
    Value stated = eval_annotation(&eval, rule->replacement, param->annotation);
    if (stated.kind == VALUE_ERROR) return false;
    bool agrees = stated.kind != VALUE_TYPE && term->kind != TERM_VALUE;
    if (stated.kind == VALUE_TYPE && term->type) {
        type_bind_dims(ctx, stated.type, term->type, dims);
        agrees = type_equal(type_substitute(ctx, stated.type, dims), term->type) &&
                 (term->type->is_constant || !stated.type->is_constant);
    }
    if (agrees) return true;
    error_at(ctx, param->annotation->span, "`%s` has another type in `replacement` than in the pattern", param->name);
    add_label(ctx, term->span, "it pairs with this%s%s", term->type ? ", of type " : "",
              term->type ? type_text(ctx, term->type) : "");
    add_help(ctx, "a replacement may leave its annotations out");
    return false;
}

static bool is_declared_pure(const Closure *closure) {
    const Value *option = dict_get_string(&closure->decorator.options, "pure");
    return !option || option->integer;
}

static Value *trial_values(Context *ctx, Arena *scratch, const Pattern *pattern, DimBindings *dims) {
    Value *values = NEW_ARRAY(scratch, Value, pattern->definition->params.count);
    for (int i = 0; i < pattern->definition->params.count; i++)
        values[i] = trial_value(ctx, scratch, pattern->terms.items[i]);
    vec_each(name, &pattern->dims) vec_push(ctx->arena, dims, (DimBinding){*name, dim_var(ctx, *name)});
    return values;
}

// Checks that the replacement's parameters suit the pattern's, that all names are bound, and that both sides are well
// typed and give the same type, as far as the declared types tell.
static void check_sides(Loader *loader, Arena *scratch, Class *target, const Rule *rule, const Pattern *pattern) {
    Context *ctx = loader->ctx;
    Closure *replacement = rule->replacement;
    DimBindings dims = {0}, own_dims = {0};
    Value *captures = trial_values(ctx, scratch, pattern, &dims),
          *values = NEW_ARRAY(scratch, Value, replacement->params.count);
    for (int i = 0; i < replacement->params.count; i++) {
        const ClosureParam *param = &replacement->params.items[i];
        int index = rule_capture_index(rule, pattern, i);
        values[i] = index < 0 ? (Value){.kind = VALUE_UNKNOWN} : captures[index];
        if (index >= 0 && param->annotation &&
            !check_annotation(loader, rule, param, pattern->terms.items[index], &own_dims))
            return;
        int namesake = closure_param_index(pattern->definition, param->name);
        if (namesake < 0 || namesake == index) continue;
        warning_at(ctx, param->span, "`%s` gets what the pattern calls `%s`: parameters pair up by position",
                   param->name, pattern->definition->params.items[index].name);
    }
    vec_each(dim, &dims)
        if (!dim_lookup(&own_dims, dim->variable)) vec_push(ctx->arena, &own_dims, *dim);
    Names names = {0};
    vec_each(dim, &own_dims) vec_push(ctx->arena, &names, dim->variable);
    if (!closure_check_names(loader, pattern->definition, &pattern->dims) ||
        !closure_check_names(loader, replacement, &names))
        return;
    if (is_declared_pure(replacement) != is_declared_pure(pattern->definition)) {
        error_at(ctx, replacement->span, "only one side of `%s` is declared pure", rule->definition->name);
        return;
    }

    const Type *before = try_side(loader, scratch, target, pattern, pattern->definition, captures, &dims);
    const Type *after = before ? try_side(loader, scratch, target, pattern, replacement, values, &own_dims) : NULL;
    if (!after || pattern->spread || replacement->decorator.kind != DECORATOR_FUNCTION ||
        type_fit(after, before) != FIT_NEVER)
        return;
    error_at(ctx, replacement->span, "the rule `%s` changes the type of what it replaces", rule->definition->name);
    add_label(ctx, replacement->span, "this gives %s", type_text(ctx, after));
    add_label(ctx, pattern->definition->span, "this gives %s", type_text(ctx, before));
}

// The first pattern of `index` before `rank` that takes every match of that one, or NULL.
static const Pattern *find_cover(Context *ctx, Arena *scratch, PatternIndex *index, int rank,
                                 bool (*may_hide)(const Pattern *, const Pattern *)) {
    const Pattern *specific = index->patterns.items[rank];
    Ranks ranks = {0};
    index_generalisations(ctx, index, specific, scratch, &ranks);
    vec_each(other, &ranks) {
        const Pattern *general = index->patterns.items[*other];
        if (*other >= rank) break;
        if (may_hide(general, specific) && pattern_covers(ctx, scratch, general, specific)) return general;
    }
    return NULL;
}

// In the last two phases, a rule is passed over when the target refuses its result.
static bool rule_may_hide(const Pattern *general, const Pattern *specific) {
    const Rule *first = general->owner, *second = specific->owner;
    return first != second && first->phase == second->phase && first->phase < PHASE_LOWER &&
           !closure_may_decline(first->replacement);
}

typedef struct Hidden {
    const Pattern *pattern, *cover;
} Hidden;

static void report_hidden(Context *ctx, Hidden hidden, Severity severity) {
    const Rule *rule = hidden.pattern->owner;
    const Class *hider = ((const Rule *)hidden.cover->owner)->definition;
    (severity == SEVERITY_ERROR ? error_at : warning_at)(
        ctx, rule->has_alternatives ? hidden.pattern->definition->span : rule->definition->span,
        "%s`%s` can never fire: `%s` comes first, and hides it", rule->has_alternatives ? "this pattern of " : "",
        rule->definition->name, hider->name);
    add_label(ctx, hider->span, "this matches wherever that does");
    add_help(ctx, "put the narrower rule first");
}

static bool entry_may_hide(const Pattern *general, const Pattern *specific) {
    return general != specific;
}

static void check_entry(Target *target, Arena *scratch, int rank) {
    Context *ctx = target->loader->ctx;
    const Pattern *pattern = target->index->patterns.items[rank];
    const Entry *entry = pattern->owner;
    DimBindings dims = {0};
    Value *values = trial_values(ctx, scratch, pattern, &dims);
    if (!closure_check_names(target->loader, entry->definition, &pattern->dims)) return;
    if (!try_side(target->loader, scratch, target->definition, pattern, entry->definition, values, &dims)) return;
    const Pattern *cover = find_cover(ctx, scratch, target->index, rank, entry_may_hide);
    if (cover) {
        const Entry *hider = cover->owner;
        error_at(ctx, entry->definition->span, "the entry `%s` can never match: `%s` shadows it", entry->name,
                 hider->name);
        add_label(ctx, hider->definition->span, "this matches wherever that does, and %s",
                  hider->priority > entry->priority ? "has a higher priority" : "wins the tie by coming later");
        return;
    }
    for (int i = rank - 1; i >= 0 && target->entries.items[i]->priority == entry->priority; i--) {
        const Entry *rival = target->entries.items[i];
        if (!patterns_overlap(ctx, target->index->patterns.items[i], pattern)) continue;
        warning_at(ctx, rival->definition->span, "`%s` and `%s` overlap at priority %lld, where the later one wins",
                   entry->name, rival->name, (long long)entry->priority);
        add_label(ctx, entry->definition->span, "one call may match this too");
        add_help(ctx, "give one of them another priority");
        return;
    }
}

static bool check_rule(RuleSet *set, Arena *scratch, Rule *rule) {
    int mark = diagnostics_mark(set->loader->ctx);
    if (!rule_build(set->loader, rules_target(set), rule)) return false;
    vec_each(pattern, &rule->patterns)
        if (!(*pattern)->is_separate) check_sides(set->loader, scratch, rules_target(set), rule, *pattern);
    return !errors_since(set->loader->ctx, mark);
}

// Checks the rules of `unit`, or with NULL all but the standard library's. Each is traced, tried and indexed in one
// go, while it is in the processor's cache. A hidden rule is reported with `severity`, if nothing else is wrong.
static bool check_rules(RuleSet *set, const Unit *unit, Severity severity) {
    Context *ctx = set->loader->ctx;
    Arena *scratch = arena_create(ctx);
    PatternIndex *index = NEW(ctx->arena, PatternIndex);
    VEC(Hidden) hidden = {0};
    bool is_sound = true, has_all = true;
    vec_each(each, &set->rules) {
        Rule *rule = *each;
        const Unit *home = rule->definition->unit;
        ArenaMark empty = arena_mark(scratch);
        if (unit ? home == unit : !home->is_stdlib) is_sound &= check_rule(set, scratch, rule);
        if (home == unit) is_sound &= examples_check(set->loader, rule);
        bool is_ready = is_sound && rule->is_built && !rule->has_failed;
        has_all &= is_ready || rule->is_disabled;
        for (int i = 0; is_ready && !rule->is_disabled && i < rule->patterns.count; i++) {
            const Pattern *pattern = rule->patterns.items[i];
            index_add(ctx, index, rule->patterns.items[i]);
            if (pattern->is_separate || (home->is_stdlib && severity != SEVERITY_ERROR)) continue;
            const Pattern *cover = find_cover(ctx, scratch, index, index->patterns.count - 1, rule_may_hide);
            if (cover) vec_push(ctx->arena, &hidden, (Hidden){.pattern = pattern, .cover = cover});
        }
        arena_rewind(scratch, empty);
    }
    arena_destroy(scratch);
    if (!is_sound) return false;
    if (has_all) set->indexes[PHASE_ANY] = index;
    vec_each(each, &hidden) report_hidden(ctx, *each, severity);
    return !hidden.count || severity != SEVERITY_ERROR;
}

static bool check_target(Target *target) {
    Context *ctx = target->loader->ctx;
    int mark = diagnostics_mark(ctx);
    Arena *scratch = arena_create(ctx);
    for (int rank = target->entries.count - 1; rank >= 0; rank--) check_entry(target, scratch, rank);
    arena_destroy(scratch);
    return !errors_since(ctx, mark);
}

bool targets_check(Loader *loader, const Unit *unit) {
    bool is_sound = true;
    vec_each(definition, &unit->targets) {
        if ((*definition)->unit != unit) continue;
        Target *target = target_new(loader, *definition);
        is_sound &= target && check_target(target);
    }
    return is_sound;
}

bool rules_check_before_running(RuleSet *set) {
    return check_rules(set, NULL, SEVERITY_WARNING);
}

bool rules_check(Loader *loader, const Unit *unit) {
    RuleSet set = {.loader = loader, .target = unit->targets.count ? target_of(loader, unit) : NULL};
    return rules_add(&set, unit) && check_rules(&set, unit, SEVERITY_ERROR);
}
