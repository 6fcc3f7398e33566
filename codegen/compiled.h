// What a back end makes of a model, as plain data for the summary, the statistics and the report.
#pragma once

#include "sema/ir/graph.h"

// What the user wants of a schedule.
typedef struct Goal {
    bool smallest;      // --optimise size
    int64_t sram_limit; // in bytes; 0 for none
} Goal;

// An operator that stays on the CPU.
typedef struct CpuOperator {
    const Node *node; // NULL where it was read from a compiled file
    const char *name;
    const char *reason;
} CpuOperator;

typedef VEC(CpuOperator) CpuOperators;

// The commands that compute one node of the lowered graph, added up.
typedef struct Layer {
    const Node *node;
    int kernels;
    int64_t cycles, macs, weight_bytes;
    const char *bound;    // what limits it, in a word or two
    const char *schedule; // what was chosen for it, in a line
} Layer;

// A stretch of an inference in which the same buffers are in use.
typedef struct Moment {
    int layer;        // This is an index, or -1 for a turn of the CPU.
    const Node *node; // The CPU computes this. It is NULL where the CPU only hands tensors over.
} Moment;

// A piece of memory and the moments during which it is in use.
typedef struct PlacedBuffer {
    const Node *node; // or NULL
    const char *name;
    const char *memory;
    int64_t offset, bytes;
    int first_moment, last_moment;
} PlacedBuffer;

// One command's time on an engine.
typedef struct Activity {
    const char *engine;
    int layer;          // an index, or -1
    int64_t start, end; // in cycles
} Activity;

// A figure that only one back end has, such as `dram_bytes`.
typedef struct Figure {
    const char *name; // its key in the statistics
    double value;
} Figure;

typedef enum EffectKind {
    EFFECT_NONE,         // The rule never fired.
    EFFECT_MEASURED,     // The figures come from compiling the model without the rule.
    EFFECT_ESTIMATED,    // The figures add up what the cost model gave for each firing.
    EFFECT_NEEDED,       // The model does not compile without the rule.
    EFFECT_NOT_MEASURED, // Too many other rules came before it.
} EffectKind;

// What one of the user's rules did to the compiled model.
typedef struct RuleEffect {
    const char *name; // This is NULL for all the optional rules together.
    Span span;
    bool is_optional;
    int firings;
    EffectKind kind;
    const char *reason; // This says why it never fired.

    // Each figure is that with the rule less that without. Flash counts the commands too.
    int64_t cycles, sram_bytes, flash_bytes;
    int cpu_operators;
    bool is_worse; // The model would meet the goal better without it.
} RuleEffect;

typedef VEC(RuleEffect) RuleEffects;

// Other options, and what the model comes to with them.
typedef struct Advice {
    const char *flags;
    const char *meaning; // This says what the user gives up, or must do.
    int64_t cycles, sram_bytes;
} Advice;

// An engine or a memory of the chip, in words for someone who does not know it.
typedef struct HardwarePart {
    const char *name;
    const char *description;
    int64_t bytes, used_bytes; // Both are 0 for an engine.
} HardwarePart;

// These come from the compiled bytes alone, so they are there for Vela's files too. Cycles are modelled.
typedef struct Statistics {
    const char *target;
    int64_t cycles, macs;
    int64_t sram_bytes, flash_bytes, command_bytes;
    int64_t peak_macs_per_cycle;
    double clock_hz;
    bool is_made_up; // the figures are estimates, from random weights
    VEC(Figure) figures;
    CpuOperators cpu_operators;
    VEC(Activity) timeline;
    VEC(HardwarePart) parts;

    // Only a compilation knows these.
    RuleEffects rule_effects;
    VEC(Advice) advice;
} Statistics;

typedef struct Compiled {
    Bytes file; // the .tflite or .npub
    Statistics statistics;
    VEC(Layer) layers;
    VEC(Moment) moments; // These are in order. If there are none, each layer is one.
    VEC(PlacedBuffer) buffers;
} Compiled;
