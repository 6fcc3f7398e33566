// Few random graphs get past a pattern's types and guards, so the search climbs: a fresh genome is varied for as long
// as that brings it no further from a match. Those that have matched are kept as specimens, and varied for more cases.
// Last, specimens are put under each stress in turn, which changes one thing about them and leaves the rest matching.
#include "sema/rewrite/verify/search.h"

// These were raised until every standard rule got its cases.
enum { DRAWS_PER_CASE = 150, LONGEST_CLIMB = 120, USUAL_ATTRIBUTE = 300, STRESSED_DRAWS_PER_CASE = 6 };
// Large cases are drawn only until they have cost this much for each case that is wanted. Where the pattern states
// large shapes, the search stops at the second figure, once it has a few cases. The unit is that of `trial_work`.
enum { LARGE_WORK_PER_CASE = 2000, MOST_WORK_PER_CASE = 250000, FEWEST_CASES = 4 };
// Each stress may cost this much for each of its cases, and one case so many multiplications more than an ordinary one.
enum { STRESS_WORK_PER_CASE = 12000, MOST_STRETCHED_WORK = 30000000 };

typedef struct Specimen {
    Genome genome;
    int used[GENE_COUNT], used_count; // the genes that it reads, in order
    StressSites sites;
    double work; // of its sides
} Specimen;

typedef struct Search {
    Tester *tester;
    Arena *arena;
    Coverage *coverage;
    Specimen current; // of the climb in hand
    int progress, climbed;
    VEC(Specimen *) matched;
    int cases, best_progress;
    int64_t work;
    const char *best_reason;
} Search;

static void keep_specimen(Specimen *specimen, const Genome *genome, const CaseTrial *trial) {
    specimen->genome = *genome;
    specimen->used_count = MIN(trial->choices.count, GENE_COUNT);
    for (int i = 0; i < specimen->used_count; i++) specimen->used[i] = trial->choices.items[i].gene;
}

static void mutate(Random *random, const Specimen *from, Genome *to, int changes, bool favours_last) {
    enum { LAST_CHOICES = 40 };
    *to = from->genome;
    for (int i = 0; i < changes && from->used_count; i++) {
        int first = favours_last && random_int(random, 0, 1) ? MAX(from->used_count - LAST_CHOICES, 0) : 0;
        int gene = from->used[random_int(random, first, from->used_count - 1)];
        // Guards often ask for the plain case.
        to->genes[gene] = random_int(random, 0, 3) ? (uint32_t)random_bits(random) : 0;
    }
}

static const Specimen *random_specimen(Search *search) {
    return search->matched.items[random_int(&search->tester->random, 0, search->matched.count - 1)];
}

// Half the draws go on from a case that has matched, once there is one. Returns whether this one is a step of a climb.
static bool next_genome(Search *search, Genome *genome) {
    Random *random = &search->tester->random;
    if (search->matched.count && random_int(random, 0, 1) && search->climbed % 8 == 0) {
        const Specimen *parent = random_specimen(search);
        mutate(random, parent, genome, (int)random_int(random, 2, 4 + parent->used_count / 6), false);
        return false;
    }
    if (search->climbed == 0) {
        *genome = (Genome){0};
        for (int i = 0; i < GENE_COUNT; i++) genome->genes[i] = (uint32_t)random_bits(random);
        search->progress = -1;
    } else {
        mutate(random, &search->current, genome, (int)random_int(random, 1, 8), search->progress < PROGRESS_DRAWN);
    }
    search->climbed = (search->climbed + 1) % LONGEST_CLIMB;
    return true;
}

static void add_case(Search *search, const Genome *genome, const CaseTrial *trial) {
    search->cases++;
    coverage_add(search->coverage, search->tester, genome, trial);
    if (search->matched.count == DEFAULT_VERIFY_CASES) return;
    Specimen *specimen = NEW(search->arena, Specimen);
    keep_specimen(specimen, genome, trial);
    specimen->sites.count = trial->sites.count;
    specimen->sites.items = COPY_ARRAY(search->arena, StressSite, trial->sites.items, trial->sites.count);
    specimen->work = trial->sides.pattern.work + trial->sides.replacement.work;
    vec_push(search->arena, &search->matched, specimen);
}

// Returns false if it has found a counterexample, which is then in `genome`.
static bool try_ordinary_cases(Search *search, int wanted, Genome *genome) {
    Tester *tester = search->tester;
    int64_t effort = MAX(wanted, DEFAULT_VERIFY_CASES);
    tester->most_work = INFINITY;
    for (int64_t draws = 0; search->cases < wanted && draws < effort * DRAWS_PER_CASE; draws++) {
        bool is_spent = search->work > effort * MOST_WORK_PER_CASE;
        if (is_spent && (search->cases >= FEWEST_CASES || draws > LONGEST_CLIMB)) break;
        if (search->cases && draws > (int64_t)wanted * DRAWS_PER_CASE / 3) break;
        bool has_had_large = search->cases && search->work > (int64_t)wanted * LARGE_WORK_PER_CASE;
        tester->most_elements = has_had_large ? SMALL_ELEMENTS : LARGE_ELEMENTS;
        // A huge stride or window makes a costly case, so those come only where a guard seems to ask for one.
        if (!search->cases)
            tester->largest_attribute = draws < DEFAULT_VERIFY_CASES * 10 ? USUAL_ATTRIBUTE : LARGE_ELEMENTS;
        bool is_climbing = next_genome(search, genome);
        CaseTrial trial = try_genome(tester, genome);
        if (trial.judgement.verdict == VERDICT_DIFFERS) return false;
        search->work += trial_work(&trial);
        if (trial.progress > search->best_progress) {
            search->best_progress = trial.progress;
            search->best_reason = trial.judgement.reason;
        }
        if (trial.judgement.verdict == VERDICT_AGREES) {
            add_case(search, genome, &trial);
            if (is_climbing) search->climbed = 0;
        } else if (is_climbing && trial.progress >= search->progress) {
            search->progress = trial.progress;
            keep_specimen(&search->current, genome, &trial);
        }
    }
    return true;
}

// Picks one of the places at which the stress can act on the specimen. False if there is none.
static bool choose_site(Random *random, const Specimen *specimen, Stress stress, StressSite *chosen) {
    int count = 0;
    vec_each(site, &specimen->sites)
        if (site->stress == stress && random_int(random, 0, count++) == 0) *chosen = *site;
    return count > 0;
}

// Returns false if it has found a counterexample, which is then in `genome`.
static bool try_stressed_cases(Search *search, Stress stress, int wanted, Genome *genome) {
    Tester *tester = search->tester;
    int cases = 0;
    int64_t work = 0;
    tester->most_elements = LARGE_ELEMENTS;
    for (int64_t draws = 0; cases < wanted && draws < (int64_t)wanted * STRESSED_DRAWS_PER_CASE; draws++) {
        if (work > (int64_t)wanted * STRESS_WORK_PER_CASE && cases >= FEWEST_CASES / 2) break;
        if (work > (int64_t)wanted * MOST_WORK_PER_CASE) break;
        const Specimen *parent = random_specimen(search);
        *genome = parent->genome;
        if (!choose_site(&tester->random, parent, stress, &genome->site)) continue;
        genome->stress_seed = random_bits(&tester->random);
        tester->most_work = parent->work + MOST_STRETCHED_WORK;
        CaseTrial trial = try_genome(tester, genome);
        if (trial.judgement.verdict == VERDICT_DIFFERS) return false;
        work += trial_work(&trial);
        if (trial.judgement.verdict != VERDICT_AGREES) continue;
        cases++;
        coverage_add(search->coverage, tester, genome, &trial);
    }
    return true;
}

RuleOutcome search_pattern(Tester *tester, int wanted, Coverage *coverage, const char **closest) {
    Arena *arena = arena_create(tester->ctx);
    Search *search = NEW(arena, Search);
    search->tester = tester;
    search->arena = arena;
    search->coverage = coverage;
    search->best_progress = -1;
    Genome genome;
    bool holds = try_ordinary_cases(search, wanted, &genome);
    for (Stress stress = STRESS_NONE + 1; holds && search->cases && stress < STRESS_COUNT; stress++) {
        // An approximation's bound is for values of an ordinary size, and tiny ones may be lost in a narrower type.
        if ((stress == STRESS_TINY || stress == STRESS_HUGE) && tester->rule->inexact > 0) continue;
        // There are many edges, of which each case tries one.
        holds = try_stressed_cases(search, stress, stress == STRESS_EDGE ? wanted : (wanted + 3) / 4, &genome);
    }
    RuleOutcome outcome = !holds ? RULE_REFUTED : search->cases ? RULE_PASSED : RULE_NO_CASE;
    *closest = search->best_reason;
    arena_destroy(arena);
    if (!holds) report_counterexample(tester, &genome);
    return outcome;
}
