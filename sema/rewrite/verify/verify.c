// The search for cases. A fresh genome is varied for as long as that brings it no further from a match, and those
// that have matched are varied for more.
#include "sema/rewrite/verify/verify.h"

#include "sema/ir/print/print.h"
#include "sema/rewrite/replace.h"
#include "sema/rewrite/verify/compare.h"

enum {
    DRAWS_PER_CASE = 150,
    LONGEST_CLIMB = 120,
    MOST_MENTIONS = 256,
    MOST_SHRINKS = 4000,
    USUAL_ATTRIBUTE = 300,
    PROGRESS_DRAWN = 1 << 12
};

// Large cases are drawn only until they have cost this much for each case that is wanted. Where the pattern states
// large shapes, the search stops at the second figure, once it has a few cases.
enum { LARGE_WORK_PER_CASE = 2000, MOST_WORK_PER_CASE = 250000, FEWEST_CASES = 4 };

typedef enum Verdict { VERDICT_NO_CASE, VERDICT_AGREES, VERDICT_DIFFERS } Verdict;

// What came of one genome.
typedef struct Trial {
    Verdict verdict;
    int progress;       // towards a case
    const char *reason; // why it is none, or how the sides differ
    Diagnostic *error;  // that the rule's own code ran into
    Case drawn;
    Choices choices;
} Trial;

typedef struct Verifier {
    Context *ctx;
    Loader *loader;
    const Rule *rule;
    const Pattern *pattern;
    Arena *arena; // of the trial in hand
    ArenaMark empty;
    Matcher matcher;
    Mentions mentions;
    Random random;
    int64_t most_elements, largest_attribute;
} Verifier;

static void mention(Verifier *verifier, Value value) {
    if (value_is_sequence(value))
        vec_each(item, value.list) mention(verifier, *item);
    if (!value_is_number(value) || value.kind == VALUE_BOOL || verifier->mentions.count == MOST_MENTIONS) return;
    vec_each(known, &verifier->mentions)
        if (value_equal(*known, value)) return;
    vec_push(verifier->ctx->arena, &verifier->mentions, value);
}

typedef struct Reader {
    Verifier *verifier;
    const Closure *closure;
    Map *seen;
} Reader;

static void read_closure(Verifier *verifier, const Closure *closure, Map *seen);

static void read_expr(const Expr *expr, void *data) {
    Reader *reader = data;
    Verifier *verifier = reader->verifier;
    if (expr->kind == EXPR_INT) mention(verifier, value_int(expr->integer));
    if (expr->kind == EXPR_FLOAT) mention(verifier, value_float(expr->real));
    if (expr->kind == EXPR_BINARY && expr->op == OPERATOR_POWER && expr->left->kind == EXPR_INT &&
        expr->right->kind == EXPR_INT)
        mention(verifier,
                value_int((int64_t)fmin(pow((double)expr->left->integer, (double)expr->right->integer), INT32_MAX)));
    const Binding *binding = expr->kind == EXPR_NAME ? scope_find(reader->closure->scope, expr->name) : NULL;
    if (expr->kind == EXPR_ATTRIBUTE && verifier->matcher.target)
        binding = scope_find_own(verifier->matcher.target->members, expr->name);
    if (binding) mention(verifier, binding->value);
    if (binding && value_as(binding->value, OBJECT_CLOSURE))
        read_closure(verifier, value_as(binding->value, OBJECT_CLOSURE), reader->seen);
    expr_each_child(expr, read_expr, data);
}

static void read_suite(Reader *reader, Suite suite) {
    vec_each(stmt, &suite) {
        if ((*stmt)->value) read_expr((*stmt)->value, reader);
        read_suite(reader, (*stmt)->body);
        read_suite(reader, (*stmt)->otherwise);
    }
}

// Gathers the numbers in a function, in the constants that it names, and in the functions that it calls.
static void read_closure(Verifier *verifier, const Closure *closure, Map *seen) {
    if (!closure->definition || map_get(seen, closure)) return;
    map_put(verifier->ctx->arena, seen, closure, closure);
    read_suite(&(Reader){verifier, closure, seen}, closure->definition->definition->body);
}

// Draws, and draws again with the arguments that the pattern turns out to compute.
static bool draw_match(Verifier *verifier, const Genome *genome, Trial *trial) {
    enum { MOST_REDRAWS = 4 };
    Context *ctx = verifier->ctx;
    const Pattern *pattern = verifier->pattern;
    Matcher *matcher = &verifier->matcher;
    matcher->computed = NEW_ARRAY(verifier->arena, Value, pattern->terms.count);
    for (int i = 0; i < pattern->terms.count; i++) matcher->computed[i].kind = VALUE_UNKNOWN;
    for (int redraws = 0; redraws < MOST_REDRAWS; redraws++) {
        Draw draw = {
            ctx, verifier->arena, genome, &verifier->mentions, verifier->most_elements, verifier->largest_attribute};
        int mark = diagnostics_mark(ctx);
        bool is_drawn = draw_case(&draw, verifier->loader, pattern, matcher->computed, &trial->drawn);
        const Diagnostic *error = diagnostics_retract(ctx, mark);
        trial->choices = draw.choices;
        trial->progress = trial->drawn.calls;
        if (!is_drawn) trial->reason = error ? error->message : "the operands do not suit the operators";
        else if (!node_is_pure(trial->drawn.root)) trial->reason = "an impure call is never rewritten";
        if (trial->reason) return false;
        *matcher->miss = (Miss){0};
        if (match_pattern(matcher, pattern, trial->drawn.root)) return true;
        if (matcher->miss->progress != PROGRESS_COMPUTED) break;
    }
    return false;
}

static void compare_sides(Verifier *verifier, const Replacement *replacement, Trial *trial) {
    Context *ctx = verifier->ctx;
    Case *drawn = &trial->drawn;
    block_set_result(drawn->function->body, replacement->results.items[0]);
    Outcome after = run_case(ctx, verifier->arena, drawn);
    block_set_result(drawn->function->body, drawn->root);
    replacement_discard(replacement);
    Outcome before = run_case(ctx, verifier->arena, drawn);
    trial->progress = PROGRESS_DRAWN + PROGRESS_REPLACEMENT + 1;
    trial->reason = before.failure;
    if (before.failure) return;
    trial->reason = find_difference(ctx, verifier->arena, drawn, verifier->rule->inexact, before, after);
    trial->verdict = !trial->reason ? VERDICT_AGREES : before.has_left_range ? VERDICT_NO_CASE : VERDICT_DIFFERS;
}

// The result lasts until the next trial.
static Trial try_genome(Verifier *verifier, const Genome *genome) {
    Context *ctx = verifier->ctx;
    Matcher *matcher = &verifier->matcher;
    arena_rewind(verifier->arena, verifier->empty);
    Trial trial = {0};
    Miss miss = {0};
    Replacement replacement;
    matcher->miss = &miss;
    matcher->has_failed = false;
    int mark = diagnostics_mark(ctx);
    if (draw_match(verifier, genome, &trial) && replacement_build(matcher, &replacement)) {
        compare_sides(verifier, &replacement, &trial);
    } else if (!trial.reason) {
        trial.progress = PROGRESS_DRAWN + miss.progress;
        trial.reason = miss.reason;
    }
    trial.error = diagnostics_retract(ctx, mark);
    // Computing with constants may fail in the rule just as the source would when it ran.
    if (trial.error && !run_case(ctx, verifier->arena, &trial.drawn).failure) trial.verdict = VERDICT_DIFFERS;
    matcher->miss = NULL;
    return trial;
}

// A case that is not run costs only its drawing, which counts where the pattern has made that large.
static int64_t work_of(const Trial *trial) {
    enum { DECLINED_SHARE = 64 }; // of the work, for a replacement that gives up
    if (trial->progress < PROGRESS_DRAWN + PROGRESS_REPLACEMENT) return trial->drawn.stated_elements;
    return trial->drawn.work / (trial->progress == PROGRESS_DRAWN + PROGRESS_REPLACEMENT ? DECLINED_SHARE : 1);
}

typedef struct Specimen {
    Genome genome;
    int used[GENE_COUNT], used_count; // the genes that it reads, in order
} Specimen;

static void note_genes(Specimen *specimen, const Trial *trial) {
    specimen->used_count = MIN(trial->choices.count, GENE_COUNT);
    for (int i = 0; i < specimen->used_count; i++) specimen->used[i] = trial->choices.items[i].gene;
}

static void mutate(Verifier *verifier, const Specimen *from, Genome *to, int changes, bool favours_last) {
    enum { LAST_CHOICES = 40 };
    Random *random = &verifier->random;
    *to = from->genome;
    for (int i = 0; i < changes && from->used_count; i++) {
        int first = favours_last && random_int(random, 0, 1) ? MAX(from->used_count - LAST_CHOICES, 0) : 0;
        // Guards often ask for the plain case.
        to->genes[from->used[random_int(random, first, from->used_count - 1)]] =
            random_int(random, 0, 3) ? (uint32_t)random_bits(random) : 0;
    }
}

// Whether the genome still fails, as it is or with other elements in its tensors. It then keeps those.
static bool still_fails(Verifier *verifier, Genome *genome, int *budget) {
    enum { RESEEDINGS = 6, WORK_PER_TRIAL = 20000 };
    Genome varied = *genome;
    for (int i = 0; i <= RESEEDINGS && *budget > 0; i++) {
        Trial trial = try_genome(verifier, &varied);
        *budget -= 1 + (int)MIN(work_of(&trial) / WORK_PER_TRIAL, MOST_SHRINKS);
        if (trial.verdict == VERDICT_DIFFERS) *genome = varied;
        if (trial.verdict != VERDICT_AGREES) return trial.verdict == VERDICT_DIFFERS;
        vec_each(choice, &trial.choices)
            if (choice->options == VALUE_SEEDS) varied.genes[choice->gene] = (uint32_t)random_bits(&verifier->random);
    }
    return false;
}

// Makes each choice of a failing genome as simple as it can be while that still fails.
static void shrink(Verifier *verifier, Genome *genome) {
    enum { OPTIONS_TRIED = 4 };
    int budget = MOST_SHRINKS;
    for (bool has_shrunk = true; has_shrunk && budget > 0;) {
        has_shrunk = false;
        Trial failing = try_genome(verifier, genome);
        int count = failing.choices.count;
        const Choice *choices = COPY_ARRAY(verifier->ctx->arena, Choice, failing.choices.items, count);
        for (int i = 0; i < count; i++) {
            if (choices[i].options == VALUE_SEEDS) continue;
            uint32_t *gene = &genome->genes[choices[i].gene], before = *gene, chosen = before % choices[i].options;
            for (uint32_t option = 0; option < MIN(chosen, OPTIONS_TRIED) && *gene == before; option++) {
                *gene = option;
                if (still_fails(verifier, genome, &budget)) has_shrunk = true;
                else *gene = before;
            }
        }
    }
}

static void report_counterexample(Verifier *verifier, Genome *genome) {
    Context *ctx = verifier->ctx;
    const Class *definition = verifier->rule->definition;
    shrink(verifier, genome);
    Trial trial = try_genome(verifier, genome);
    if (trial.error) {
        error_at(ctx, trial.error->span.end ? trial.error->span : definition->span, "the rule `%s` is wrong: %s",
                 definition->name, trial.error->message);
        vec_each(label, &trial.error->labels) add_label(ctx, label->span, "%s", label->message);
    } else {
        error_at(ctx, definition->span, "the rule `%s` is wrong: %s", definition->name, trial.reason);
    }
    Text graph = {.arena = ctx->arena};
    function_print(ctx, trial.drawn.function, &(PrintOptions){.terse = true}, &graph);
    add_note(ctx, "counterexample:");
    for (const char *line = strstr(text_string(&graph), "def "); line && *line;
         line += strcspn(line, "\n") + (strchr(line, '\n') != NULL))
        add_note(ctx, "    %.*s", (int)MIN(strcspn(line, "\n"), 400), line);
    for (int i = 0; i < trial.drawn.inputs.count; i++)
        add_note(ctx, "with %s = %s", trial.drawn.function->params.items[i]->name,
                 tensor_text(ctx->arena, trial.drawn.inputs.items[i].tensor));
    if (verifier->rule->inexact > 0) add_note(ctx, "the rule allows a difference of %g", verifier->rule->inexact);
}

typedef struct Search {
    Specimen current;
    int progress, climbed;
    VEC(Specimen *) matched;
    int cases, best_progress;
    int64_t work;
    const char *best_reason;
} Search;

// Half the draws go on from a case that has matched, once there is one.
static bool next_genome(Verifier *verifier, Search *search, Genome *genome) {
    Random *random = &verifier->random;
    if (search->matched.count && random_int(random, 0, 1) && search->climbed % 8 == 0) {
        const Specimen *parent = search->matched.items[random_int(random, 0, search->matched.count - 1)];
        mutate(verifier, parent, genome, (int)random_int(random, 2, 4 + parent->used_count / 6), false);
        return false;
    }
    if (search->climbed == 0) {
        for (int i = 0; i < GENE_COUNT; i++) genome->genes[i] = (uint32_t)random_bits(random);
        search->progress = -1;
    } else {
        mutate(verifier, &search->current, genome, (int)random_int(random, 1, 8), search->progress < PROGRESS_DRAWN);
    }
    search->climbed = (search->climbed + 1) % LONGEST_CLIMB;
    return true;
}

// The number of cases that agreed, or -1 after an error.
static int verify_pattern(Verifier *verifier, int wanted, Arena *lasting) {
    Context *ctx = verifier->ctx;
    Search *search = NEW(lasting, Search);
    search->best_progress = -1;
    for (int64_t draws = 0;
         search->cases < wanted && draws < (int64_t)MAX(wanted, DEFAULT_VERIFY_CASES) * DRAWS_PER_CASE; draws++) {
        bool is_spent = search->work > (int64_t)MAX(wanted, DEFAULT_VERIFY_CASES) * MOST_WORK_PER_CASE;
        if (is_spent && (search->cases >= FEWEST_CASES || draws > LONGEST_CLIMB)) break;
        if (search->cases && draws > (int64_t)wanted * DRAWS_PER_CASE / 3) break;
        verifier->most_elements =
            search->cases && search->work > (int64_t)wanted * LARGE_WORK_PER_CASE ? SMALL_ELEMENTS : LARGE_ELEMENTS;
        // A huge stride or window makes a costly case, so those come only where a guard seems to ask for one.
        if (!search->cases)
            verifier->largest_attribute = draws < DEFAULT_VERIFY_CASES * 10 ? USUAL_ATTRIBUTE : LARGE_ELEMENTS;
        Genome genome;
        bool is_climbing = next_genome(verifier, search, &genome);
        Trial trial = try_genome(verifier, &genome);
        if (trial.verdict == VERDICT_DIFFERS) {
            report_counterexample(verifier, &genome);
            return -1;
        }
        search->work += work_of(&trial);
        if (trial.progress > search->best_progress) {
            search->best_progress = trial.progress;
            search->best_reason = trial.reason;
        }
        Specimen *kept = is_climbing && trial.progress >= search->progress ? &search->current : NULL;
        if (kept) search->progress = trial.progress;
        if (trial.verdict == VERDICT_AGREES) {
            search->cases++;
            if (is_climbing) search->climbed = 0;
            kept = search->matched.count < DEFAULT_VERIFY_CASES ? NEW(lasting, Specimen) : NULL;
            if (kept) vec_push(lasting, &search->matched, kept);
        }
        if (!kept) continue;
        kept->genome = genome;
        note_genes(kept, &trial);
    }
    if (search->cases) return search->cases;
    error_at(ctx, verifier->pattern->definition->span, "the rule `%s` is not verified: no case could be drawn for it",
             verifier->rule->definition->name);
    if (search->best_reason) add_note(ctx, "the closest attempt failed so: %s", search->best_reason);
    return 0;
}

// The rule's line of the summary.
static const char *verify_rule(Verifier *verifier, const VerifyOptions *options) {
    Context *ctx = verifier->ctx;
    const Rule *rule = verifier->rule;
    // A rule's cases do not depend on which others are verified.
    verifier->random = (Random){hash_bytes(options->seed, rule->definition->name, strlen(rule->definition->name))};
    int total = 0;
    vec_each(pattern, &rule->patterns) {
        if ((*pattern)->is_separate) continue;
        Map seen = {0};
        verifier->pattern = *pattern;
        verifier->mentions.count = 0;
        read_closure(verifier, (*pattern)->definition, &seen);
        read_closure(verifier, rule->replacement, &seen);
        Arena *lasting = arena_create(ctx);
        int cases = verify_pattern(verifier, options->cases, lasting);
        arena_destroy(lasting);
        if (cases <= 0) return cases ? "WRONG" : "NOT VERIFIED";
        total += cases;
    }
    const char *bound = rule->inexact > 0 ? format(ctx->arena, ", within %g", rule->inexact) : "";
    return format(ctx->arena, "ok, %d case%s%s", total, plural(total), bound);
}

bool rules_verify(RuleSet *set, const VerifyOptions *options, Text *summary) {
    Context *ctx = set->loader->ctx;
    int mark = diagnostics_mark(ctx);
    Verifier verifier = {ctx, set->loader, .arena = arena_create(ctx),
                         .matcher = matcher_new(set->loader, rules_target(set))};
    arena_alloc(verifier.arena, 1, 1); // so that rewinding keeps the first chunk
    verifier.empty = arena_mark(verifier.arena);
    for (int i = 0; i < set->rules.count; i++) {
        Rule *rule = set->rules.items[i];
        if (rule->is_disabled) continue;
        report_progress(ctx, "verifying rules", i, set->rules.count);
        verifier.rule = rule;
        bool is_built = rule_build(set->loader, rules_target(set), rule);
        text_printf(summary, "%s: %s\n", rule->definition->name, is_built ? verify_rule(&verifier, options) : "WRONG");
    }
    matcher_destroy(&verifier.matcher);
    arena_destroy(verifier.arena);
    return !errors_since(ctx, mark);
}
