// Decides where int16 pays.
//
// The classes are ranked by the noise that widening removes over its price, so a choice of widths is just how many of
// them are int16. Noises add, which predicts the quality of each choice. The best one is built and measured, the
// predictions are scaled to fit that measurement, and so on until they point to a choice that has been tried.

#include "sema/quantise/build/translate.h"

// The samples that a model is measured on also set its ranges, so other inputs fare worse. The search therefore aims
// above the quality that is asked for. Beyond that it takes precision only while it is cheap, and none past AMPLE_DB.
#define MARGIN_DB 3.0
#define AMPLE_DB 33.0
// What a decibel is worth, as a share of the model's cost: below the quality, within the margin, and beyond it.
#define REQUIRED_DB_WORTH 100.0
#define MARGIN_DB_WORTH 0.08
#define AMPLE_DB_WORTH 0.01

enum { MAX_PREDICTED_TRIALS = 3, MAX_BISECTIONS = 3 };

typedef struct WidthTrial {
    int wide_count;
    MeasuredModel candidate;
    double cost;
} WidthTrial;

typedef struct WidthSearch {
    Quantiser *quantiser;
    const FloatOutputs *reference;
    VEC(WidthClass *) ranked; // those that are not fixed
    double *noises, *prices;  // for each number of wide classes
    VEC(WidthTrial) trials;
} WidthSearch;

static double benefit(const WidthClass *class) {
    return class->noise / (class->price + 1e-6);
}

static void rank_classes(WidthSearch *search) {
    Quantiser *quantiser = search->quantiser;
    Arena *arena = quantiser->ctx->arena;
    double fixed_noise = 1e-12;
    vec_each(class, &quantiser->width_classes) (*class)->noise = 0;
    vec_each(node, &quantiser->nodes) {
        const Fact *fact = fact_of(quantiser, *node);
        if (fact->rounder && is_always_narrow(quantiser, *node)) fixed_noise += fact->noise;
        else if (fact->rounder) width_class_of(quantiser, *node)->noise += fact->noise;
        if (fact->rounded) fixed_noise += fact->rounded->noise;
    }
    vec_each(class, &quantiser->width_classes) {
        if ((*class)->is_fixed && (*class)->storage == SCALAR_INT8) fixed_noise += (*class)->noise;
        if ((*class)->is_fixed) continue;
        // An insertion sort keeps equals in the order of the graph.
        vec_push(arena, &search->ranked, *class);
        WidthClass **place = &vec_last(&search->ranked);
        for (; place > search->ranked.items && benefit(place[-1]) < benefit(*class); place--) *place = place[-1];
        *place = *class;
    }
    int count = search->ranked.count;
    search->noises = NEW_ARRAY(arena, double, count + 1);
    search->prices = NEW_ARRAY(arena, double, count + 1);
    search->noises[count] = fixed_noise;
    for (int i = count - 1; i >= 0; i--) search->noises[i] = search->noises[i + 1] + search->ranked.items[i]->noise;
    for (int i = 0; i < count; i++) search->prices[i + 1] = search->prices[i] + search->ranked.items[i]->price;
}

// The price of a choice, and of what its quality lacks.
static double cost_of(const WidthSearch *search, int wide_count, double decibels, double centred_db) {
    double required = search->quantiser->options.quality_db;
    decibels = fmax(decibels, -1000);
    centred_db = fmax(centred_db, -1000);
    return search->prices[wide_count] + REQUIRED_DB_WORTH * fmax(required - decibels, 0) +
           MARGIN_DB_WORTH * fmax(fmax(required, DEFAULT_QUALITY_DB) + MARGIN_DB - centred_db, 0) +
           AMPLE_DB_WORTH * fmax(AMPLE_DB - centred_db, 0);
}

static int best_predicted(const WidthSearch *search) {
    double shift = 0, centred_shift = 0;
    if (search->trials.count) {
        const WidthTrial *last = &vec_last(&search->trials);
        double predicted = decibels_of(search->noises[last->wide_count]);
        shift = fmin(fmax(last->candidate.quality.decibels - predicted, -200), 200);
        centred_shift = fmin(fmax(last->candidate.quality.centred_db - predicted, -200), 200);
    }
    int best = 0;
    double least = INFINITY;
    for (int count = 0; count <= search->ranked.count; count++) {
        double predicted = decibels_of(search->noises[count]);
        double cost = cost_of(search, count, predicted + shift, predicted + centred_shift);
        if (cost < least) best = count;
        least = fmin(least, cost);
    }
    return best;
}

static void set_widths(const WidthSearch *search, int wide_count) {
    for (int i = 0; i < search->ranked.count; i++)
        search->ranked.items[i]->storage = i < wide_count ? SCALAR_INT16 : SCALAR_INT8;
}

bool build_and_measure(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *candidate) {
    candidate->function = translate(quantiser, NULL);
    return candidate->function &&
           measure_quality(quantiser, reference, candidate->function, false, &candidate->quality);
}

static bool was_tried(const WidthSearch *search, int wide_count) {
    vec_each(trial, &search->trials)
        if (trial->wide_count == wide_count) return true;
    return false;
}

static bool try_widths(WidthSearch *search, int wide_count) {
    if (was_tried(search, wide_count)) return true;
    WidthTrial trial = {.wide_count = wide_count};
    set_widths(search, wide_count);
    if (!build_and_measure(search->quantiser, search->reference, &trial.candidate)) return false;
    trial.cost = cost_of(search, wide_count, trial.candidate.quality.decibels, trial.candidate.quality.centred_db);
    vec_push(search->quantiser->ctx->arena, &search->trials, trial);
    return true;
}

static const WidthTrial *best_trial(const WidthSearch *search) {
    const WidthTrial *best = search->trials.items;
    vec_each(trial, &search->trials)
        if (trial->cost < best->cost) best = trial;
    return best;
}

static bool best_is_good_enough(const WidthSearch *search) {
    return best_trial(search)->candidate.quality.decibels >= search->quantiser->options.quality_db;
}

// The predictions have missed some noise. If widening everything removes it, bisection finds less that does too.
static bool widen_blindly(WidthSearch *search) {
    int too_few = 0;
    vec_each(trial, &search->trials) too_few = MAX(too_few, trial->wide_count);
    if (!try_widths(search, search->ranked.count)) return false;
    for (int i = 0; i < MAX_BISECTIONS && best_is_good_enough(search); i++) {
        int middle = (too_few + best_trial(search)->wide_count) / 2;
        if (!try_widths(search, middle)) return false;
        if (best_trial(search)->wide_count != middle) too_few = middle;
    }
    return true;
}

// A trial takes about as long as calibrating, so none is made for a gain of less than a hundredth of the cost.
static bool is_worth_trying(const WidthSearch *search, int wide_count) {
    vec_each(trial, &search->trials) {
        bool is_alike = fabs(search->prices[trial->wide_count] - search->prices[wide_count]) < 0.01 &&
                        fabs(decibels_of(search->noises[trial->wide_count] / search->noises[wide_count])) < 0.3;
        if (is_alike && best_is_good_enough(search)) return false;
    }
    return !was_tried(search, wide_count);
}

bool search_widths(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *best) {
    WidthSearch search = {.quantiser = quantiser, .reference = reference};
    rank_classes(&search);
    while (search.trials.count < MAX_PREDICTED_TRIALS && is_worth_trying(&search, best_predicted(&search)))
        if (!try_widths(&search, best_predicted(&search))) return false;
    if (!best_is_good_enough(&search) && !widen_blindly(&search)) return false;
    set_widths(&search, best_trial(&search)->wide_count);
    *best = best_trial(&search)->candidate;
    return true;
}
