// The state of one compilation, which the files that take part in it share.
#pragma once

#include "driver/model.h"
#include "sema/rewrite/cost.h"
#include "sema/rewrite/lower.h"

typedef struct Pipeline {
    NpusModel *model;
    Context *ctx;
    const Options *options;
    const Backend *backend;
    CompileJob job;
    RuleSet rules;
    const Unit *target_unit;
    Function *entry;    // This is flat and shaped by the options. Each attempt lowers a copy.
    bool skips_effects; // Nobody will read what each rule did.

    // Each attempt has these for itself.
    Lowering lowering;
    Compilation *compilation;
    const char *last_step; // If set, lowering stops after this step and leaves the graph in `dump`.
    NpusModel *dump;
} Pipeline;

// pipeline.c
// Loads the target and the rules. With `needs_hardware`, the target must say what chip it is.
bool pipeline_start(NpusModel *model, bool needs_hardware, Pipeline *pipeline);
// The same for a target other than that of the options.
bool pipeline_start_for(NpusModel *model, const char *target_name, bool needs_hardware, Pipeline *pipeline);
// Compiles the entry again with other rules, and reports nothing. It gives NULL if that fails.
Compilation *pipeline_compile_with(const Pipeline *pipeline, RuleSet rules, bool keeps_source);
// Compiles with no check and no advice. Each rule's effect is measured only if it `weighs_rules`.
const Compiled *pipeline_estimate(NpusModel *model, bool weighs_rules);

// Whether a node quantises an input of the model, or turns quantised values into a result of floats.
bool converts_float_input(const Node *node);
bool converts_to_float_result(const Node *node);

// advice.c
// Adds to the compilation's statistics the other options that would help it.
void find_advice(const Pipeline *pipeline);

// rules.c
// Turns off the optional rules where nothing can price them, and warns of the user's that `reason` is why.
void disable_optional_rules(RuleSet *rules, const char *reason);

// pricing.c
// Lets optional rules ask the pipeline's back end what a piece of graph costs.
CostModel *pricing_start(const Pipeline *pipeline);
// Counts the elements that operators on the CPU read and write.
double count_cpu_elements(const CpuOperators *operators);

// rule_effects.c
// Compares the compilation with ones that lack the user's rules, and adds each rule's effect to its statistics. If the
// optional rules have not made the model better, the compilation without them takes its place. That also happens if
// `is_compiled` is false, which says that the back end has failed. It returns whether there is a compilation.
bool weigh_rules(Pipeline *pipeline, bool is_compiled);
// Fills in the selections of a job that has its function and its refusals.
bool select_for_job(const Backend *backend, RuleSet *rules, CompileJob *job);
