// Turns the operators of a graph into steps. Only native operators have a translation here. The rules of
// stdlib/targets/tile/select.npus have said all the others in those.
#pragma once

#include "codegen/tile/ops/steps.h"
#include "sema/rewrite/select.h"

// Start with a `builder` and `selections`.
typedef struct Translator {
    StepBuilder builder;   // its node is the model's operator that is being translated
    const Map *selections; // from each call that is not native to its NativeSelection
    const Node *native;    // the call in hand: the builder's node, or one of its selection
    Map steps;             // Node* to its Step*, or for a tuple to an array of them
    const char *refusal;   // why the newest node could not be translated
    bool has_failed;       // an error has been reported
} Translator;

// Whether a call must be said in native operators before it can be translated.
bool translate_needs_rule(const Node *node);
// Why the machine cannot run a call, or NULL. The keys of `refusals` are the nodes before it that stay on the host.
const char *translate_refusal(Context *ctx, const Machine *machine, const Map *selections, const Map *refusals,
                              Node *node);
// `node` is a field of a tuple, or a call that is not refused. False after an error.
bool translate_node(Translator *translator, Node *node);
// The step of a tensor. One that has not been translated is a constant, or is taken to come from the host.
TileStep *translated(Translator *translator, Node *node);

// ---- For the files that translate a family of operators.

// Returns the step of the call's result, or refuses.
typedef TileStep *Translation(Translator *translator, const Call *call, int variant);

typedef struct Translatable {
    const char *op_name;
    Translation *translate;
    int variant;
    bool takes_quantised;
    bool (*takes)(const Node *node); // NULL, or whether this very call is native
} Translatable;

// Each ends with a zeroed entry.
extern const Translatable translatable_movement[], translatable_vector[], translatable_products[];

// Returns NULL.
TileStep *translate_refuse(Translator *translator, const char *message, ...) PRINTF_LIKE(2, 3);
// The step of the argument at that position, or of that name.
TileStep *translated_operand(Translator *translator, const Call *call, int position);
TileStep *translated_arg(Translator *translator, const Call *call, const char *name);

static inline const Type *translated_type(const Translator *translator) {
    return translator->native->type;
}
