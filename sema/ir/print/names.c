// Chooses the names in a printed graph. A node's own is only a hint: it may be missing, taken or no identifier.
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "parser/token.h"
#include "sema/ir/print/printer.h"
#include "support/file.h"

static Name as_identifier(Printer *printer, const char *hint) {
    if (is_identifier(hint)) return intern(printer->ctx, hint);
    Text text = {.arena = printer->scratch};
    if (!*hint || isdigit((unsigned char)*hint)) text_append(&text, "v");
    for (const char *c = hint; *c; c++) text_repeat(&text, isalnum((unsigned char)*c) ? *c : '_', 1);
    if (!is_identifier(text_string(&text))) text_append(&text, "_");
    return intern(printer->ctx, text_string(&text));
}

static int *find_taken(const Printer *printer, Name name) {
    int *suffix = map_get(&printer->local_names, name);
    return suffix ? suffix : map_get(&printer->global_names, name);
}

static void take(Printer *printer, Map *names, Name name) {
    map_put(printer->scratch, names, name, NEW(printer->scratch, int));
}

static Name claim(Printer *printer, Map *names, const char *hint) {
    Name base = as_identifier(printer, hint), name = base;
    int *suffix = find_taken(printer, base);
    while (suffix && find_taken(printer, name))
        name = intern(printer->ctx, format(printer->scratch, "%s_%d", base, ++*suffix));
    take(printer, names, name);
    return name;
}

Name name_node(Printer *printer, const Node *node) {
    const char *hint = node->kind == NODE_FUNCTION && !node->name ? node->function->name : node->name;
    Name name = claim(printer, &printer->local_names, hint ? hint : node->kind == NODE_PARAM ? "x" : "v");
    map_put(printer->scratch, &printer->names, node, name);
    return name;
}

void visit_nodes(Block *block, bool enter_functions, void (*visit)(Node *node, void *data), void *data) {
    for (Node *node = block->first; node; node = node->next) {
        for (int i = 0; i < node->operand_count; i++)
            if (node_is_leaf(node_operand(node, i))) visit(node_operand(node, i), data);
        if (node->kind == NODE_RETURN || (node->kind == NODE_FUNCTION && !enter_functions)) continue;
        visit(node, data);
        Block *blocks[2];
        for (int i = 0, count = node_blocks(node, blocks); i < count; i++)
            visit_nodes(blocks[i], enter_functions, visit, data);
    }
}

void node_collect_vars(Arena *arena, const Node *node, bool typed, Names *names) {
    if (typed) type_collect_vars(arena, node->type, false, names);
    for (int i = 0; node->kind == NODE_CALL && i < node->call.signature->count; i++)
        value_collect_vars(arena, node->call.args[i], names);
    if (node->kind == NODE_LITERAL) value_collect_vars(arena, node->literal, names);
}

Name constant_file(Printer *printer, const Node *constant) {
    const Tensor *tensor = constant->constant.tensor;
    const WeightRef *weight = constant->constant.weight;
    bool has_data = tensor && tensor->data;
    if (has_data && tensor->dtype.storage == SCALAR_FLOAT4_E2M1FN) return NULL; // no weights file holds it
    if (has_data && printer->options->weights)
        return tensor_count(tensor) > LARGEST_INLINE_CONSTANT ? intern(printer->ctx, printer->options->weights_path)
                                                              : NULL;
    if (!weight || !weight->file) return NULL;
    // In full, because nobody knows where the text will be saved. Weights that were never on disk are written out.
    char path[PATH_MAX];
    if (realpath(weight->file, path)) return intern(printer->ctx, path);
    if (has_data) return NULL;
    if (weight->file[0] == '/' || !realpath(".", path)) return weight->file;
    return intern(printer->ctx, format(printer->scratch, "%s/%s", path, weight->file));
}

typedef struct Survey {
    Printer *printer;
    Names dims, files;
} Survey;

static void survey_node(Node *node, void *data);

static Value survey_constant(void *survey, Node *node) {
    survey_node(node, survey);
    return value_node(node);
}

static void survey_attributes(Survey *survey, const Dict *attributes) {
    vec_each(entry, attributes) value_map_nodes(survey->printer->scratch, entry->value, survey_constant, survey);
}

static void survey_head(Survey *survey, const Function *function) {
    vec_each(param, &function->params) survey_node(*param, survey);
    survey_attributes(survey, &function->attrs);
}

static void survey_node(Node *node, void *data) {
    Survey *survey = data;
    Arena *scratch = survey->printer->scratch;
    node_collect_vars(scratch, node, true, &survey->dims);
    if (node->kind == NODE_FUNCTION) survey_head(survey, node->function);
    Name file = node->kind == NODE_CONSTANT ? constant_file(survey->printer, node) : NULL;
    if (file && !names_contain(&survey->files, file)) vec_push(scratch, &survey->files, file);
}

void name_globals(Printer *printer, const Module *module) {
    Context *ctx = printer->ctx;
    Map *globals = &printer->global_names;
    static const char *const predefined[] = {"I", "R", "T", "cls", "float", "metadata"};
    for (size_t i = 0; i < COUNT_OF(predefined); i++) take(printer, globals, intern(ctx, predefined[i]));
    if (printer->class_name) printer->class_name = claim(printer, globals, printer->class_name);

    Survey survey = {.printer = printer};
    survey_attributes(&survey, &module->attrs);
    vec_each(function, &module->functions) {
        Name name = as_identifier(printer, (*function)->name);
        map_put(printer->scratch, &printer->names, *function, name);
        if (!printer->class_name) take(printer, globals, name);
        survey_head(&survey, *function);
        if ((*function)->body) visit_nodes((*function)->body, true, survey_node, &survey);
    }
    vec_each(dim, &survey.dims) {
        Name name = claim(printer, globals, *dim);
        if (name != *dim)
            vec_push(printer->scratch, &printer->dims, (DimBinding){.variable = *dim, .value = dim_var(ctx, name)});
    }
    vec_each(file, &survey.files)
        vec_push(printer->scratch, &printer->files,
                 (WeightVariable){.path = *file, .variable = claim(printer, globals, "W")});
}
