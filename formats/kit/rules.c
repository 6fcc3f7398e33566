#include "formats/kit/rules.h"

#include "sema/rewrite/fixpoint.h"

bool run_standard_rules(Loader *loader, const char *module, Phase phase, Function *function) {
    const Unit *unit = load_stdlib(loader, module);
    ASSERT(unit);
    RuleSet rules = {.loader = loader};
    return !unit->has_failed && rules_add(&rules, unit) && rewrite_function(&rules, phase, function);
}
