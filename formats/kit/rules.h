// Lets an importer or an exporter leave its rewriting to rules in the standard library.
#pragma once

#include "sema/rewrite/rules.h"

// Applies one phase of the rules that a file defines or imports. `module` is as in an import: "rules.export".
bool run_standard_rules(Loader *loader, const char *module, Phase phase, Function *function);
