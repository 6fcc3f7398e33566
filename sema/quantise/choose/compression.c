// Gives up precision in the weights for less flash, as far as the quality allows.
//
// Doubling a layer's step saves a bit of each weight and quadruples their noise. So the most bits are saved for a given
// noise when every layer adds the same noise for each of its weights, and a search is only for that one number. It also
// sets the rate at which noise buys bits, and a layer is pruned to two weights in four where that buys more.
#include "sema/quantise/build/translate.h"

// At this coarseness a weight has the values from -4 to 4.
#define MAX_COARSENESS 32.0
// What varies in the outputs must measure this much above the quality, as the ranges were fitted to the samples.
// Their whole signal would not do: an offset that all of a classifier's scores share can be 14 dB of it.
#define MARGIN_DB 1.0
// The search aims a little higher still, and ends with any result that is within the tolerance of that.
#define AIM_DB 0.2
#define TOLERANCE_DB 0.3
enum { MAX_TRIALS = 4 };

typedef struct Compression {
    Quantiser *quantiser;
    const FloatOutputs *reference;
    VEC(RoundedLayer *) layers; // those whose weights may change
    double fine_noise;          // measured, with all of them at their finest
    double room;                // the noise that may be added to that
} Compression;

static double coarseness_for(const RoundedLayer *rounded, double noise_per_weight) {
    double allowed = noise_per_weight * (double)tensor_count(rounded->layer.weights);
    return fmin(fmax(sqrt(allowed / (rounded->noise + 1e-30)), 1), MAX_COARSENESS);
}

// The noise for each weight at which coarsening is predicted to add `noise` in all.
static double noise_per_weight_for(const Compression *compression, double noise) {
    double low = 1e-30, high = 1;
    while (high > low * 1.01) {
        double middle = sqrt(low * high), added = 0;
        vec_each(layer, &compression->layers) added += (*layer)->noise * (pow(coarseness_for(*layer, middle), 2) - 1);
        if (added > noise) high = middle;
        else low = middle;
    }
    return low;
}

// `noise` is what the coarser steps and the pruning are predicted to add together.
static void coarsen_layers(const Compression *compression, double noise) {
    vec_each(layer, &compression->layers) noise -= (*layer)->is_pruned ? (*layer)->pruning_noise : 0;
    double noise_per_weight = noise_per_weight_for(compression, noise);
    int done = 0;
    vec_each(layer, &compression->layers) {
        double coarseness = noise > 0 ? coarseness_for(*layer, noise_per_weight) : 1;
        if ((*layer)->coarseness != coarseness) round_layer(compression->quantiser, *layer, coarseness);
        report_progress(compression->quantiser->ctx, "coarsening weights", ++done, compression->layers.count);
    }
}

static void set_pruned(Quantiser *quantiser, RoundedLayer *rounded, bool is_pruned) {
    if (rounded->is_pruned == is_pruned) return;
    rounded->is_pruned = is_pruned;
    round_layer(quantiser, rounded, rounded->coarseness);
}

// What each layer costs on the target as it is rounded now. One that the NPU cannot run costs nothing.
static const Cost *price_layers(const Compression *compression) {
    Quantiser *quantiser = compression->quantiser;
    TranslationLog log = {0};
    if (!translate(quantiser, &log)) return NULL;
    Cost *costs = NEW_ARRAY(quantiser->ctx->arena, Cost, compression->layers.count);
    for (int i = 0; i < compression->layers.count; i++) {
        const Node *image = map_get(&log.images, compression->layers.items[i]->layer.sum);
        if (!price_operator_alone(quantiser, image, &costs[i])) costs[i] = (Cost){0};
    }
    return costs;
}

static Cost total_cost(const Compression *compression, const Cost *costs) {
    Cost total = {.cycles = 1, .flash_bytes = 1};
    for (int i = 0; i < compression->layers.count; i++) {
        total.cycles += costs[i].cycles;
        total.flash_bytes += costs[i].flash_bytes;
    }
    return total;
}

// An NPU that skips the zeros saves cycles too, and a share of the cycles counts as much as that share of the flash.
static double bytes_saved(Cost before, Cost after, Cost total) {
    return before.flash_bytes - after.flash_bytes + (before.cycles - after.cycles) * total.flash_bytes / total.cycles;
}

// The layers are coarsened for `noise` in all, and then cost `dense`. Gives the number that are pruned, or -1.
static int prune_where_it_pays(const Compression *compression, double noise, const Cost *dense) {
    Quantiser *quantiser = compression->quantiser;
    vec_each(layer, &compression->layers)
        set_pruned(quantiser, *layer, can_be_pruned(quantiser, *layer) && (*layer)->pruning_noise < noise);
    const Cost *pruned = price_layers(compression);
    if (!pruned) return -1;

    // This is the slope of a weight's noise, which grows as four to the power of the bits that it gives up.
    double noise_per_byte = 8 * log(4) * noise_per_weight_for(compression, noise);
    Cost total = total_cost(compression, dense);
    int count = 0;
    for (int i = 0; i < compression->layers.count; i++) {
        RoundedLayer *rounded = compression->layers.items[i];
        double affordable = fmin(bytes_saved(dense[i], pruned[i], total) * noise_per_byte, noise);
        set_pruned(quantiser, rounded, rounded->is_pruned && rounded->pruning_noise < affordable);
        if (!rounded->is_pruned) continue;
        noise -= rounded->pruning_noise;
        count++;
    }
    return count;
}

// Measures the model for a predicted noise, and scales that until the quality is just met. The layers are left as they
// are in `best`. If no trial meets the quality, that stays as it is, and `best_noise` is 0.
static bool search_coarseness(const Compression *compression, MeasuredModel *best, double *best_noise) {
    Quantiser *quantiser = compression->quantiser;
    double least_db = quantiser->options.quality_db + MARGIN_DB, noise = compression->room;
    *best_noise = 0;
    for (int i = 0; i < MAX_TRIALS; i++) {
        MeasuredModel candidate;
        coarsen_layers(compression, noise);
        if (!build_and_measure(quantiser, compression->reference, &candidate)) return false;
        double decibels = candidate.quality.centred_db;
        if (decibels >= least_db && noise > *best_noise) {
            *best = candidate;
            *best_noise = noise;
        }
        if (decibels >= least_db && decibels < least_db + AIM_DB + TOLERANCE_DB) break;
        double added = fmax(noise_share_of(decibels) - compression->fine_noise, 1e-30);
        noise *= fmin(fmax(compression->room / added, 1.0 / 16), 16);
    }
    coarsen_layers(compression, *best_noise);
    return true;
}

// Pruning takes noise that coarser steps could have had. So it is kept only if all the layers together then cost less.
static bool try_pruning(const Compression *compression, double dense_noise, MeasuredModel *best) {
    const Cost *dense = price_layers(compression);
    int count = dense ? prune_where_it_pays(compression, dense_noise, dense) : -1;
    if (count <= 0) return count == 0;
    MeasuredModel candidate;
    double noise;
    const Cost *pruned = search_coarseness(compression, &candidate, &noise) ? price_layers(compression) : NULL;
    if (!pruned) return false;
    Cost before = total_cost(compression, dense);
    if (noise > 0 && bytes_saved(before, total_cost(compression, pruned), before) > 0) {
        *best = candidate;
        return true;
    }
    vec_each(layer, &compression->layers) set_pruned(compression->quantiser, *layer, false);
    coarsen_layers(compression, dense_noise);
    return true;
}

bool compress_weights(Quantiser *quantiser, const FloatOutputs *reference, MeasuredModel *best) {
    Compression compression = {
        .quantiser = quantiser, .reference = reference, .fine_noise = noise_share_of(best->quality.centred_db)};
    compression.room = noise_share_of(quantiser->options.quality_db + MARGIN_DB + AIM_DB) - compression.fine_noise;
    if (!(compression.room > 0)) return true;
    vec_each(node, &quantiser->nodes) {
        const Fact *fact = fact_of(quantiser, *node);
        if (fact->rounded && !fact->shares_weights) vec_push(quantiser->ctx->arena, &compression.layers, fact->rounded);
    }
    double noise;
    return search_coarseness(&compression, best, &noise) && (noise == 0 || try_pruning(&compression, noise, best));
}
