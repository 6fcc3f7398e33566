// Draws graphs that a pattern is likely to match. Every choice is read from a genome, so a case can be varied a
// little to get past a guard, or made simpler once it fails.
#pragma once

#include "sema/rewrite/match/pattern.h"
#include "sema/rewrite/verify/draw/fill.h"
#include "support/random.h"

enum { GENE_COUNT = 1024 };
// The options of the choice that seeds a tensor's elements. No other choice has just as many.
enum { VALUE_SEEDS = 1 << 20 };
enum { SMALL_ELEMENTS = 1 << 12, LARGE_ELEMENTS = 1 << 18, MAX_DECLARED_ELEMENTS = 1 << 25 };

// Ordinary cases have fewer axes than this.
enum { LEAST_HIGH_RANK = 6 };

// A way in which a case that has matched is made unusual. Rare features are not left to chance, and come one at a
// time, since together they would seldom get past the guards.
typedef enum Stress {
    STRESS_NONE,
    STRESS_EDGE,       // one length, attribute, constant, scale or zero point is at or beside a literal of the rule's
    STRESS_LITERALS,   // the inputs hold the rule's literals and their neighbours
    STRESS_TINY,       // all floats are tiny
    STRESS_HUGE,       // one float tensor is near an end of its type's range
    STRESS_NON_FINITE, // the inputs hold infinities and NaNs
    STRESS_LONG_AXIS,
    STRESS_EMPTY_AXIS,
    STRESS_HIGH_RANK,
    STRESS_PER_CHANNEL,
    STRESS_RARE_TYPE, // an open element type is a narrow float or a wide unsigned integer
    STRESS_COUNT,
} Stress;

// A place in the drawing of a case at which a stress can act.
typedef struct StressSite {
    Stress stress;
    uint64_t place;
} StressSite;

typedef VEC(StressSite) StressSites;

typedef struct Genome {
    uint32_t genes[GENE_COUNT]; // a gene of 0 always makes the simplest choice
    StressSite site;            // zeroed for an ordinary case
    uint64_t stress_seed;       // decides what the stress does there
} Genome;

typedef struct Choice {
    int gene;
    uint32_t options;
} Choice;

typedef VEC(Choice) Choices;

// How the elements of a tensor are to be drawn.
typedef struct Contents {
    Tensor *tensor;
    Fill fill;
    double low, high; // if they differ: the range of its values, which overrides `fill`
    Random random;
} Contents;

typedef VEC(Contents) UnfilledInputs;

typedef struct Draw {
    Context *ctx;
    Arena *arena; // for all but the graph itself
    const Genome *genome;
    const Literals *literals;
    int64_t most_elements; // of a tensor whose shape the pattern does not state
    int64_t largest_attribute;
    Choices choices; // as they were made
    UnfilledInputs unfilled;
    StressSites sites; // that have been passed
    uint64_t topic;    // choices are counted within a topic, so that one more does not shift all that follow
    int count;
    Builder builder;
} Draw;

// What would suit the call that a tensor is drawn for.
typedef struct Want {
    int rank; // or UNKNOWN_RANK
    bool has_shape;
    bool is_declared; // the pattern states the shape, so it may be large
    Shape shape;
    DType dtype; // its storage may be unknown, and its scales missing
    bool is_constant;
    bool is_weight; // if quantised, it has no zero point as a rule, and may have a scale for each of `channel_axis`
    int channel_axis;
    bool is_rescaled; // an `R.rescale` reads it, so a quantised product should give its exact sums
    double low, high; // if they differ: the range of its values
} Want;

#define ANY_TENSOR ((Want){.rank = UNKNOWN_RANK})

// Starts a new topic, which `a` and `b` name.
void draw_topic(Draw *draw, uint64_t a, uint64_t b);
// From 0 up to, but not including, `options`.
int choose(Draw *draw, int options);
// Notes that the stress could act here, and returns whether this is the site that the genome has chosen.
bool draw_stress(Draw *draw, Stress stress);
// Whether the genome's inputs hold literals far outside the range in which models work.
bool draws_extreme_literals(const Genome *genome);
// True one time in `odds`.
bool draw_chance(Draw *draw, int odds);
// From `low` to `high`, or now and then near a number that the rule mentions.
int64_t draw_int(Draw *draw, int64_t low, int64_t high);
// An attribute as it is or, if STRESS_EDGE acts here, with one of its integers moved to an edge.
Value draw_edge_within(Draw *draw, Value attribute);
double draw_real(Draw *draw);
int64_t draw_length(Draw *draw);

#define CHOOSE_FROM(draw, T, ...) (((T const[]){__VA_ARGS__})[choose((draw), COUNT_OF(((T const[]){__VA_ARGS__})))])

// Fills in what `partial` leaves open. `scale` is a scale that would suit.
DType draw_dtype(Draw *draw, DType partial, double scale);
// NULL if it would be too large. Unless it is a constant, its elements are left to `fill_inputs`.
Tensor *draw_tensor(Draw *draw, Want want);
// Most drawn cases do not match, and no guard can read an input, so those are filled only for a case that is run.
void fill_inputs(UnfilledInputs *inputs);

// A function that computes what a pattern describes.
typedef struct Case {
    Function *function;
    Node *root;              // its result
    VEC(Value) inputs;       // for its parameters
    VEC(Tensor *) tensors;   // the inputs and the constants
    int64_t work;            // roughly how many elements a run reads
    int64_t stated_elements; // of the tensors that are not small because the pattern says so
    int calls;               // how many of the pattern's were well typed
} Case;

// `computed` has, by term, the arguments that an earlier match has asked for. False if the case is ill typed.
bool draw_case(Draw *draw, Loader *loader, const Pattern *pattern, const Value *computed, Case *drawn);
