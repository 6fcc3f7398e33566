// Goes through the nodes of a graph. A node that fails marks its outputs, and the walk goes on, so that one run lists
// every operator that is not supported and no error that follows from another.
#include "formats/onnx/importer.h"

// Functions that call each other could double the graph at each level, and a few bytes can ask for a huge constant.
enum { MAX_NODES = 250000 };
#define MAX_COMPUTED_BYTES ((int64_t)2 << 30)

static bool is_standard_domain(const char *domain) {
    return !*domain || str_equal(domain, "ai.onnx");
}

int64_t standard_opset(OnnxOpset *const *opsets, size_t count, int64_t fallback) {
    for (size_t i = 0; i < count; i++)
        if (is_standard_domain(opsets[i]->domain)) return opsets[i]->version;
    return fallback;
}

static Name operator_key(Context *ctx, const char *domain, const char *name, const char *overload) {
    if (!is_standard_domain(domain)) name = format(ctx->arena, "%s.%s", domain, name);
    return intern(ctx, *overload ? format(ctx->arena, "%s:%s", name, overload) : name);
}

void register_operators(OnnxImport *import) {
    const OnnxOperator *const tables[] = {
        onnx_attention, onnx_constants, onnx_control,   onnx_elementwise, onnx_indexing, onnx_movement, onnx_norms,
        onnx_products,  onnx_quantised, onnx_recurrent, onnx_reductions,  onnx_resizing, onnx_windows};
    Context *ctx = import->ctx;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const OnnxOperator *row = tables[i]; row->name; row++)
            map_put(ctx->arena, &import->operators, intern(ctx, row->name), row);
    const OnnxModel *model = import->file->model;
    for (size_t i = 0; i < model->n_functions; i++) {
        const OnnxFunction *function = model->functions[i];
        map_put(ctx->arena, &import->functions, operator_key(ctx, function->domain, function->name, function->overload),
                function);
    }
}

const OnnxOperator *standard_operator(const OnnxImport *import, const char *name) {
    return map_get(&import->operators, intern(import->ctx, name));
}

bool count_nodes(OnnxImport *import, int64_t count) {
    import->node_count += count;
    if (import->node_count <= MAX_NODES) return true;
    import->is_over_limit = true;
    return import_error(&import->graph->builder,
                        "the model has more than %d nodes, with its functions and recurrent layers written out",
                        MAX_NODES);
}

OnnxValue *define_value(Context *ctx, OnnxScope *scope, const char *name) {
    OnnxValue *value = NEW(ctx->arena, OnnxValue);
    map_put(ctx->arena, &scope->values, intern(ctx, name), value);
    return value;
}

OnnxValue *find_value(Context *ctx, const OnnxScope *scope, const char *name) {
    Name key = intern(ctx, name);
    for (; scope; scope = scope->around) {
        OnnxValue *value = map_get(&scope->values, key);
        if (value) return value;
    }
    return NULL;
}

const OnnxValue *read_value(OnnxImport *import, const OnnxScope *scope, const char *name) {
    Builder *builder = &import->graph->builder;
    OnnxValue *value = find_value(import->ctx, scope, name);
    if (!value || value->is_left_out) {
        import_error(builder, "it needs `%s`, which no earlier node makes", onnx_shown(import->ctx, name));
        return NULL;
    }
    if (value->why_missing) import_error(builder, "%s", value->why_missing);
    if (value->initializer && !value->node && !value->has_failed) {
        const Tensor *tensor = onnx_read_tensor(import->file, value->initializer);
        value->node = tensor ? build_constant(builder, tensor) : NULL;
        value->has_failed = !tensor;
    }
    return value->node ? value : NULL;
}

// Fails in silence if an input has failed earlier.
static bool read_inputs(OnnxStep *step) {
    const OnnxNode *node = step->node;
    OnnxOperands takes = step->row->operands;
    for (size_t i = 0; i < MAX(node->n_inputs, (size_t)step->row->inputs); i++) {
        const OnnxValue *known = i < node->n_inputs ? find_value(step->ctx, step->scope, node->inputs[i]) : NULL;
        if (i >= node->n_inputs || !*node->inputs[i] || (known && known->is_left_out)) {
            if (i < (size_t)step->row->inputs) return import_error(step->builder, "it lacks input %zu", i);
            vec_push(step->ctx->arena, &step->inputs, NULL);
            continue;
        }
        const OnnxValue *value = read_value(step->import, step->scope, node->inputs[i]);
        if (!value) return false;
        bool wants_sequence = takes == TAKES_SEQUENCE && i == 0;
        if ((value->node->type->kind == TYPE_TUPLE) != wants_sequence)
            return import_error(step->builder, "its input %zu is not a %s", i, wants_sequence ? "sequence" : "tensor");
        bool is_as_held = takes == TAKES_QUANTISED || (takes == TAKES_STORED && i == 0);
        Node *input = is_as_held ? value->node : in_file_type(step->builder, value, false);
        if (!input) return false;
        vec_push(step->ctx->arena, &step->inputs, input);
        for (size_t k = 0; takes == TAKES_STORED && i == 0 && k < node->n_outputs; k++)
            step->outputs[k].file_dtype = value->file_dtype;
    }
    return true;
}

static bool check_attributes_read(const OnnxStep *step) {
    for (size_t i = 0; i < step->node->n_attributes; i++)
        if (!step->attribute_read[i])
            return import_error(step->builder, "npus does not take its attribute `%s`",
                                onnx_shown(step->ctx, step->node->attributes[i]->name));
    return true;
}

// Checks the size of an output, and gives it a line in the text.
static bool finish_output(OnnxStep *step, int index) {
    Context *ctx = step->ctx;
    OnnxValue *output = &step->outputs[index];
    Node *node = output->node;
    if (!node) {
        output->why_missing =
            format(ctx->arena, "it needs output %d of a %s, which npus does not compute", index, step->row->name);
        return true;
    }
    if (node->type->kind == TYPE_TUPLE) return true;
    Shape shape = node_shape(node);
    if (!type_is_static(node->type) || !shape_fits(&shape, node->type->dtype.storage))
        return import_error(step->builder, "its result, %s, is larger than 2 GiB", type_text(ctx, node->type));
    // A tensor with no elements is known whatever it is made of, so what reads it can be folded.
    if (shape_count(&shape) == 0)
        output->node = build_constant(step->builder, tensor_new(ctx->arena, node->type->dtype, &shape));
    else named(ctx, node, step->name);
    if (node_constant(node) && node != step_input(step, 0)) step->import->computed_bytes += type_bytes(node->type);
    if (step->import->computed_bytes <= MAX_COMPUTED_BYTES) return true;
    step->import->is_over_limit = true;
    return import_error(step->builder, "the constants that the model computes take more than 2 GiB");
}

static bool build_operator(OnnxStep *step) {
    int mark = diagnostics_mark(step->ctx);
    if (!read_inputs(step)) return false;
    step->name = layer_name(step);
    if (!set_output(step, 0, step->row->build(step)) || errors_since(step->ctx, mark) || !check_attributes_read(step))
        return false;
    for (int i = 0; i < (int)step->node->n_outputs; i++)
        if (!finish_output(step, i)) return false;
    return true;
}

static bool refuse_operator(const OnnxStep *step, Name key) {
    static const struct {
        const char *name, *help;
    } advice[] = {
        {.name = "DynamicQuantizeLinear",
         .help =
             "an NPU needs fixed scales: give npus the float model and `npus quantize` it, or use `quantize_static`"},
        {.name = "NonMaxSuppression", .help = "export the model without its post-processing"},
        {.name = "NonZero",
         .help = "its shape depends on the data; in PyTorch, `torch.where(mask, a, b)` keeps shapes fixed"},
    };
    import_error(step->builder, "npus has no operator `%s`", onnx_shown(step->ctx, key));
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (str_equal(advice[i].name, key)) add_help(step->ctx, "%s", advice[i].help);
    return false;
}

static const char *place_of(Context *ctx, const OnnxNode *node) {
    const char *op = onnx_shown(ctx, node->op_type);
    if (*node->name) return format(ctx->arena, "node `%s` (%s)", onnx_shown(ctx, node->name), op);
    if (node->n_outputs == 0) return format(ctx->arena, "a node (%s)", op);
    return format(ctx->arena, "the node that makes `%s` (%s)", onnx_shown(ctx, node->outputs[0]), op);
}

static bool import_node(OnnxImport *import, OnnxScope *scope, const OnnxNode *node) {
    Context *ctx = import->ctx;
    Name key = operator_key(ctx, node->domain, node->op_type, node->overload);
    const OnnxFunction *function = map_get(&import->functions, key);
    OnnxStep step = {.ctx = ctx,
                     .builder = &import->graph->builder,
                     .import = import,
                     .scope = scope,
                     .node = node,
                     .row = map_get(&import->operators, key),
                     .opset = scope->opset,
                     .outputs = NEW_ARRAY(ctx->arena, OnnxValue, MAX(node->n_outputs, 1)),
                     .attribute_read = NEW_ARRAY(ctx->arena, bool, node->n_attributes)};
    int mark = diagnostics_mark(ctx);
    bool succeeded = count_nodes(import, 1) && (step.row   ? build_operator(&step)
                                                : function ? import_function_call(&step, function)
                                                           : refuse_operator(&step, key));
    // The nodes of a subgraph or a function have been blamed for their own errors.
    mark = MAX(mark, import->errors_placed);
    if (errors_since(ctx, mark)) {
        import_blame(import->graph, mark, place_of(ctx, node));
        import->errors_placed = diagnostics_mark(ctx);
    }
    for (size_t i = 0; i < node->n_outputs; i++)
        if (*node->outputs[i])
            *define_value(ctx, scope, node->outputs[i]) = succeeded ? step.outputs[i] : (OnnxValue){.has_failed = true};
    return succeeded;
}

typedef VEC(const OnnxNode *) OnnxNodes;

// The first input that has no meaning yet, or NULL.
static Name awaited_input(Context *ctx, const OnnxScope *scope, const OnnxNode *node) {
    for (size_t i = 0; i < node->n_inputs; i++)
        if (*node->inputs[i] && !find_value(ctx, scope, node->inputs[i])) return intern(ctx, node->inputs[i]);
    return NULL;
}

// ONNX wants the nodes in running order, but tools that edit graphs do not always keep to that, and runtimes do not
// mind. So a node that comes too early waits for the name that it lacks. Whatever still waits at the end is imported
// all the same, which reports that name.
bool import_onnx_nodes(OnnxImport *import, OnnxScope *scope, OnnxNode *const *nodes, size_t count) {
    Context *ctx = import->ctx;
    Map waiting = {0}, imported = {0}; // OnnxNodes by the name that they wait for; a set of nodes
    OnnxNodes ready = {0};
    bool succeeded = true;
    for (size_t next = 0; (next < count || ready.count > 0) && !import->is_over_limit;) {
        const OnnxNode *node = ready.count > 0 ? vec_pop(&ready) : nodes[next++];
        Name awaited = awaited_input(ctx, scope, node);
        if (awaited) {
            if (!map_get(&waiting, awaited)) map_put(ctx->arena, &waiting, awaited, NEW(ctx->arena, OnnxNodes));
            OnnxNodes *queue = map_get(&waiting, awaited);
            vec_push(ctx->arena, queue, node);
            continue;
        }
        succeeded &= import_node(import, scope, node);
        map_put(ctx->arena, &imported, node, node);
        for (size_t i = 0; waiting.count > 0 && i < node->n_outputs; i++) {
            OnnxNodes *queue = map_get(&waiting, intern(ctx, node->outputs[i]));
            while (queue && queue->count > 0) vec_push(ctx->arena, &ready, vec_pop(queue));
        }
    }
    for (size_t i = 0; i < count && !import->is_over_limit; i++)
        if (!map_get(&imported, nodes[i])) succeeded &= import_node(import, scope, nodes[i]);
    return succeeded && !import->is_over_limit;
}

bool import_onnx_graph(OnnxImport *import, OnnxScope *scope, const OnnxGraph *graph) {
    for (size_t i = 0; i < graph->n_initializers; i++)
        define_value(import->ctx, scope, graph->initializers[i]->name)->initializer = graph->initializers[i];
    return import_onnx_nodes(import, scope, graph->nodes, graph->n_nodes);
}
