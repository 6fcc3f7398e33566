// Finds the name that the model's author gave to a layer, among the names that exporters give to nodes and weights.
#include <ctype.h>

#include "formats/onnx/importer.h"

// "HardSwish" is `hard_swish`, and "LSTM" is `lstm`.
static const char *operator_stem(Context *ctx, const OnnxOperator *row) {
    if (row->stem) return row->stem;
    const char *dot = strrchr(row->name, '.'), *name = dot ? dot + 1 : row->name;
    Text stem = {.arena = ctx->arena};
    for (const char *c = name; *c; c++) {
        if (c > name && isupper((unsigned char)*c) && islower((unsigned char)c[-1])) text_append(&stem, "_");
        text_repeat(&stem, (char)tolower((unsigned char)*c), 1);
    }
    return text_string(&stem);
}

// The layers of a `Sequential` have numbers for names, so the stem goes in front of those: `conv_0_1`.
static const char *with_stem(Context *ctx, const char *module, const char *stem, bool is_whole_module) {
    if (!*module) return stem;
    const char *name = module;
    if (isdigit((unsigned char)*module)) name = format(ctx->arena, "%s_%s", stem, module);
    else if (!is_whole_module && !strstr(module, stem)) name = format(ctx->arena, "%s_%s", module, stem);
    Name identifier = identifier_from(ctx, name);
    return identifier ? identifier : stem;
}

// PyTorch's older exporter calls a node "/features/features.0/conv/Conv": the modules that it is in, where one in a
// list repeats the list's name, and then its operator. This gives "features.0/conv/".
static const char *module_in_path(Context *ctx, const char *path) {
    Text module = {.arena = ctx->arena};
    for (const char *part = path + 1, *end; (end = strchr(part, '/')); part = end + 1) {
        size_t length = (size_t)(end - part);
        bool is_repeated = strncmp(end + 1, part, length) == 0 && end[1 + length] == '.';
        if (!is_repeated) text_append_bytes(&module, part, length + 1);
    }
    return text_string(&module);
}

static bool is_weight(const Node *node) {
    return node && (node_constant(node) || (node_is(node, "astype") && node_constant(node_operand(node, 0))));
}

// PyTorch calls a parameter "features.0.weight", to which a quantiser may append. This gives "features.0", or NULL.
static const char *module_of_weights(const OnnxStep *step) {
    static const char *const endings[] = {".weight", ".bias", "_weight", "_bias"};
    for (int i = 0; i < step->inputs.count; i++)
        for (size_t k = 0; is_weight(step->inputs.items[i]) && k < COUNT_OF(endings); k++) {
            const char *name = step->node->inputs[i], *ending = strstr(name, endings[k]);
            if (ending && ending > name) return intern_range(step->ctx, name, (size_t)(ending - name));
        }
    return NULL;
}

// TensorFlow joins the names of fused operators with semicolons, and numbers a node's outputs after a colon.
static Name own_name(Context *ctx, const char *name) {
    if (str_starts_with(name, "node_")) name += strlen("node_");
    size_t length = strcspn(name, ";");
    if (length > 2 && name[length - 2] == ':') length -= 2;
    return identifier_from(ctx, intern_range(ctx, name, length));
}

const char *layer_name(const OnnxStep *step) {
    Context *ctx = step->ctx;
    const OnnxNode *node = step->node;
    const char *stem = operator_stem(ctx, step->row);
    if (node->name[0] == '/') {
        bool has_weights =
            step->inputs.count > 1 && is_weight(step->inputs.items[1]) && step->inputs.items[1]->type->rank > 1;
        return with_stem(ctx, module_in_path(ctx, node->name), stem, has_weights);
    }
    const char *module = module_of_weights(step);
    // An Add that has a parameter is the bias of a dense layer, whose MatMul has lost the name of its weights.
    if (module) return with_stem(ctx, module, str_equal(node->op_type, "Add") ? "fc" : stem, true);
    Name name = own_name(ctx, node->name);
    if (!name && node->n_outputs > 0) name = own_name(ctx, node->outputs[0]);
    return name ? name : stem;
}
