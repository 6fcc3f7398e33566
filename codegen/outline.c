// The graph is copied twice: once to gather the matches into functions, and once to gather the calls of those.
#include "codegen/outline.h"

#include "codegen/partition.h"
#include "sema/ir/transform.h"

// A function that is being copied, piece by piece.
typedef struct Outliner {
    Context *ctx;
    Module *module;
    Map *counts; // by the name of each function: the last number that was put after it
    Function *copy;
    Builder builder;
    Map images;
} Outliner;

static Outliner start_copy(Context *ctx, Module *module, Map *counts, const Function *function) {
    Function *copy = function_new(ctx, function->name, function->span);
    copy->attrs = function->attrs;
    copy->is_pure = function->is_pure;
    Outliner outliner = {ctx, module, counts, copy, builder_at_end(ctx, copy->body)};
    vec_each(param, &function->params)
        map_put(ctx->arena, &outliner.images, *param,
                function_add_param(ctx, copy, (*param)->name, (*param)->type, (*param)->span));
    return outliner;
}

static Function *finish_copy(Outliner *outliner, const Function *function) {
    Node *result = block_result(function->body), *image = map_get(&outliner->images, result);
    if (!image) image = build_copy(&outliner->builder, result, &outliner->images, NULL);
    if (image) function_finish(outliner->ctx, outliner->copy, image);
    return image ? outliner->copy : NULL;
}

static bool copy_nodes(Builder *builder, const Nodes *nodes, Map *images) {
    vec_each(node, nodes) {
        builder->span = (*node)->span;
        if (!build_copy(builder, *node, images, NULL)) return false;
    }
    return true;
}

// A private function, named `stem` with a number where that is taken.
static Function *add_function(Outliner *outliner, const char *stem, Span span) {
    Context *ctx = outliner->ctx;
    Name name = intern(ctx, stem);
    int *count = map_get(outliner->counts, name);
    while (map_get(outliner->counts, name)) name = intern(ctx, format(ctx->arena, "%s_%d", stem, ++*count));
    map_put(ctx->arena, outliner->counts, name, NEW(ctx->arena, int));
    Function *function = function_new(ctx, name, span);
    function->is_private = true;
    function->module = outliner->module;
    vec_push(ctx->arena, &outliner->module->functions, function);
    return function;
}

// Moves `nodes` into `callee`, and calls that. What they read becomes its parameters, but for constants.
static bool call_outlined(Outliner *outliner, const Nodes *nodes, Function *callee) {
    Context *ctx = outliner->ctx;
    Map inner = {0}, members = {0};
    VEC(Argument) arguments = {0};
    Nodes outputs = {0}, results = {0};
    vec_push(ctx->arena, &arguments, (Argument){.value = {VALUE_FUNCTION, .function = callee}});
    vec_each(node, nodes) map_put(ctx->arena, &members, *node, *node);
    vec_each(node, nodes) {
        for (int i = 0; i < (*node)->operand_count; i++) {
            Node *operand = node_operand(*node, i), *image = map_get(&outliner->images, operand);
            if (!image || map_get(&inner, operand)) continue;
            map_put(ctx->arena, &inner, operand,
                    function_add_param(ctx, callee, operand->name, operand->type, operand->span));
            vec_push(ctx->arena, &arguments, (Argument)OPERAND(image));
        }
        bool is_output = false;
        use_each(use, *node) is_output |= !map_get(&members, use->user);
        if (is_output) vec_push(ctx->arena, &outputs, *node);
        callee->is_pure &= node_is_pure(*node);
    }
    Builder builder = builder_at_end(ctx, callee->body);
    if (!copy_nodes(&builder, nodes, &inner)) return false;
    vec_each(output, &outputs) vec_push(ctx->arena, &results, map_get(&inner, *output));
    function_finish(ctx, callee,
                    results.count == 1 ? results.items[0] : build_tuple(&builder, results.items, results.count));

    outliner->builder.span = vec_last(nodes)->span;
    Node *call = build_op(&outliner->builder, "invoke", arguments.items, arguments.count);
    for (int i = 0; call && i < outputs.count; i++) {
        Node *image = outputs.count == 1 ? call : build_field(&outliner->builder, call, i);
        image->name = outputs.items[i]->name;
        map_put(ctx->arena, &outliner->images, outputs.items[i], image);
    }
    return call;
}

static void set_attribute(Context *ctx, Function *function, const char *key, Value value) {
    dict_set(ctx->arena, &function->attrs, value_string(ctx, key), value);
}

static bool call_composite(Outliner *outliner, const Composite *composite) {
    Function *callee = add_function(outliner, composite->entry->name, composite->root->span);
    set_attribute(outliner->ctx, callee, "Composite", value_name(composite->entry->composite));
    set_attribute(outliner->ctx, callee, "Primitive", value_int(1));
    return call_outlined(outliner, &composite->nodes, callee);
}

// The node that stands for all those of its composite.
static Node *head_of(const Offload *offload, Node *node) {
    const Composite *composite = map_get(&offload->by_node, node);
    return composite ? composite->root : node;
}

// Each piece is copied where its head stands, or later: one that reads an inner value of a composite waits for that.
static bool copy_composites(Outliner *outliner, const Offload *offload, Function *function) {
    Arena *arena = outliner->ctx->arena;
    int *awaited = NEW_ARRAY(arena, int, function_number(arena, function).count);
    block_each(node, function->body)
        use_each(use, node)
            if (use->user->kind != NODE_RETURN && head_of(offload, use->user) != head_of(offload, node))
                awaited[head_of(offload, use->user)->index]++;
    Nodes ready = {0};
    block_each(position, function->body) {
        if (head_of(offload, position) == position && !awaited[position->index]) vec_push(arena, &ready, position);
        while (ready.count) {
            Node *head = vec_pop(&ready);
            const Composite *composite = map_get(&offload->by_node, head);
            Nodes nodes = composite ? composite->nodes : (Nodes){&head, 1};
            if (composite ? !call_composite(outliner, composite)
                          : !copy_nodes(&outliner->builder, &nodes, &outliner->images))
                return false;
            vec_each(node, &nodes)
                use_each(use, *node) {
                    Node *user = head_of(offload, use->user);
                    if (user->kind == NODE_RETURN || user == head) continue;
                    if (--awaited[user->index] == 0 && user->index <= position->index) vec_push(arena, &ready, user);
                }
        }
    }
    return true;
}

static bool copy_regions(Outliner *outliner, Function *function, Name target) {
    Context *ctx = outliner->ctx;
    Map on_cpu = {0};
    block_each(node, function->body)
        if (!node_is(node, "invoke")) map_put(ctx->arena, &on_cpu, node, "");
    Partition partition = partition_function(ctx, function, &on_cpu);
    vec_each(segment, &partition.segments) {
        Function *callee =
            segment->on_npu ? add_function(outliner, format(ctx->arena, "on_%s", target), function->span) : NULL;
        if (callee) set_attribute(ctx, callee, "Codegen", value_name(target));
        if (callee ? !call_outlined(outliner, &segment->nodes, callee)
                   : !copy_nodes(&outliner->builder, &segment->nodes, &outliner->images))
            return false;
    }
    // The tuples of results are in no segment.
    block_each(node, function->body)
        if (node_is(node, "tuple") && !map_get(&outliner->images, node) &&
            !copy_nodes(&outliner->builder, &(Nodes){&node, 1}, &outliner->images))
            return false;
    return true;
}

static void report_cpu_operators(Target *target, Function *function, const Map *reasons) {
    Context *ctx = target->loader->ctx;
    Offload offload = target_offload(target, function);
    block_each(node, function->body) {
        if (node_is_plumbing(node) || map_get(&offload.by_node, node)) continue;
        const char *reason = map_get(reasons, node);
        if (!reason)
            reason = target_accepts(target, node) ? "its match overlaps another, or would make a cycle"
                                                  : target_refusal(target, node);
        note_at(ctx, NO_SPAN, "%s: %s stays on the CPU: %s", span_place(ctx, node->span), node_text(ctx, node), reason);
    }
}

Module *outline_offload(Target *target, Function *function, const Map *reasons) {
    Context *ctx = target->loader->ctx;
    int mark = diagnostics_mark(ctx);
    report_cpu_operators(target, function, reasons);
    // What is built from here on shares constants with `source`, so that must be a copy.
    Function *source = errors_since(ctx, mark) ? NULL : function_flatten(ctx, function, NULL);
    if (!source) return NULL;
    Module *module = NEW(ctx->arena, Module);
    Map counts = {0};
    map_put(ctx->arena, &counts, function->name, NEW(ctx->arena, int));
    vec_push(ctx->arena, &module->functions, NULL); // the entry comes first

    Offload offload = target_offload(target, source);
    Outliner outliner = start_copy(ctx, module, &counts, source);
    source = copy_composites(&outliner, &offload, source) ? finish_copy(&outliner, source) : NULL;
    if (!source) return NULL;
    outliner = start_copy(ctx, module, &counts, source);
    if (!copy_regions(&outliner, source, target->definition->name) || !finish_copy(&outliner, source)) return NULL;
    outliner.copy->module = module;
    module->functions.items[0] = outliner.copy;
    return module;
}
