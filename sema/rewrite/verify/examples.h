// The tests that a rule carries: its `@R.function`s named `example_NAME`, `result_NAME` and `unchanged_NAME`.
#pragma once

#include "sema/rewrite/rules.h"

// Whether a method of a rule's class is one of those.
bool is_example_method(const Closure *method);
// Builds their graphs, and reports a result that has no example.
bool examples_check(Loader *loader, const Rule *rule);
// Applies the rule, and no other, to each example. Reports those that fail, and returns whether none did. `fired` and
// `count` get how many must fire and how many there are.
bool examples_run(const RuleSet *set, Rule *rule, int *fired, int *count);
