// Copies nodes and functions. A copy is built through the builder, and so has its type inferred anew from its operands.
//
// That makes copying the way to specialise a function too. With lengths given for its dimensions, the static shapes
// flow forwards from the parameters. Flattening inlines each call on the way, with the callee's dimensions bound to the
// caller's lengths, and drops each cast and branch whose outcome has become known.
#include "sema/ir/provenance.h"
#include "sema/ir/transform.h"
#include "sema/ir/verifier.h"

enum { MAX_INLINE_DEPTH = 64, MAX_INLINED_CALLS = 1 << 20 };

typedef struct Copier {
    Builder *builder;
    Map *images;
    DimBindings *dims;
    bool flattens;
    int depth;          // of inlined calls
    int *inlined_calls; // in all
} Copier;

static Node *copy_node(Copier *copier, const Node *node);

static Node *copy_leaf(Copier *copier, const Node *leaf) {
    Context *ctx = copier->builder->ctx;
    Node *copy = COPY_ARRAY(ctx->arena, Node, leaf, 1);
    copy->uses = copy->last_alias = NULL;
    copy->use_count = 0;
    if (leaf->kind == NODE_LITERAL && leaf->literal.kind != VALUE_FUNCTION) {
        copy->literal = value_freeze(ctx, leaf->literal, copier->dims);
        copy->type = type_substitute(ctx, leaf->type, copier->dims);
    }
    return copy;
}

static Node *image_of(Copier *copier, Node *node) {
    if (node->kind == NODE_LITERAL) return copy_leaf(copier, node);
    Node *image = map_get(copier->images, node);
    if (image || node->kind != NODE_CONSTANT || !copier->flattens) return image ? image : node;
    // The copy has constants of its own, so that their uses are its own too.
    image = copy_leaf(copier, node);
    map_put(copier->builder->ctx->arena, copier->images, node, image);
    return image;
}

static Value map_to_image(void *copier, Node *node) {
    return value_node(image_of(copier, node));
}

// Copies the nodes of `block` to where the builder stands, and returns the image of its result.
static Node *copy_contents(Copier *copier, const Block *block) {
    Builder *builder = copier->builder, saved = *builder;
    bool succeeded = true;
    for (const Node *node = block->first; succeeded && node->next; node = node->next) {
        if (copier->flattens)
            *builder = (Builder){
                .ctx = builder->ctx, .position = builder->position, .span = node->span, .origin = node->origin};
        succeeded = copy_node(copier, node);
    }
    *builder = saved;
    return succeeded ? image_of(copier, block_result(block)) : NULL;
}

static Node *copy_into(const Copier *copier, const Block *source, Block *target) {
    Builder builder = *copier->builder;
    builder.position = target->last;
    builder.dataflow = 0;
    Copier inner = *copier;
    inner.builder = &builder;
    Node *result = copy_contents(&inner, source);
    if (result) block_set_result(target, result);
    return result;
}

// Returns 1 or 0 for a condition that is known now, and -1 for one that is not.
static int known_condition(const Node *condition) {
    if (node_constant(condition)) return tensor_get_int(node_constant(condition), 0) != 0;
    bool is_number = condition->kind == NODE_LITERAL && value_is_number(condition->literal);
    return is_number ? value_to_double(condition->literal) != 0 : -1;
}

static Node *copy_if(Copier *copier, const Node *node) {
    Node *condition = image_of(copier, node->operand);
    int known = copier->flattens ? known_condition(condition) : -1;
    if (known >= 0) return copy_contents(copier, known ? node->then_block : node->else_block);
    Node *copy = build_if(copier->builder, condition);
    if (!copy || !copy_into(copier, node->then_block, copy->then_block) ||
        !copy_into(copier, node->else_block, copy->else_block))
        return NULL;
    finish_if(copier->builder->ctx, copy);
    return copy;
}

static Function *copy_header(const Copier *copier, const Function *function) {
    Context *ctx = copier->builder->ctx;
    Function *copy = function_new(ctx, function->name, function->span);
    copy->attrs = *value_freeze(ctx, (Value){.kind = VALUE_DICT, .dict = (Dict *)&function->attrs}, NULL).dict;
    copy->is_private = function->is_private;
    copy->is_pure = function->is_pure;
    vec_each(param, &function->params) {
        const Type *type = type_substitute(ctx, (*param)->type, copier->dims);
        map_put(ctx->arena, copier->images, *param,
                function_add_param(ctx, copy, (*param)->name, type, (*param)->span));
    }
    function_set_type(ctx, copy, type_substitute(ctx, function->type->result, copier->dims));
    return copy;
}

static bool copy_body(const Copier *copier, const Function *function, Function *copy) {
    Node *result = copy_into(copier, function->body, copy->body);
    if (result) function_finish(copier->builder->ctx, copy, result);
    return result;
}

static Node *copy_nested_function(const Copier *copier, const Node *node) {
    Node *copy = build_nested_function(copier->builder, copy_header(copier, node->function));
    map_put(copier->builder->ctx->arena, copier->images, node, copy);
    Copier inner = *copier;
    inner.flattens = false; // it is flattened where it is called
    return copy_body(&inner, node->function, copy->function) ? copy : NULL;
}

// `value` as one of type `wanted`, whose undefined dimensions it defines. A cast remains only if that needs a check.
static Node *settle_cast(Copier *copier, Node *value, const Type *wanted) {
    Context *ctx = copier->builder->ctx;
    Names defined = {0}, own = {0};
    type_collect_vars(ctx->arena, wanted, true, &own);
    if (own.count) collect_vars_before(ctx, copier->builder->position, &defined);
    DimBindings found = {0};
    type_bind_dims(ctx, wanted, value->type, &found);
    vec_each(binding, &found)
        if (!dim_lookup(copier->dims, binding->variable) && !names_contain(&defined, binding->variable))
            vec_push(ctx->arena, copier->dims, *binding);
    wanted = type_substitute(ctx, wanted, copier->dims);
    if (type_fit(value->type, wanted) == FIT_ALWAYS) return value;
    return BUILD(copier->builder, "match_cast", OPERAND(value), {.value = value_of_type(wanted)});
}

static const Function *function_behind(const Node *callee) {
    if (callee->kind == NODE_FUNCTION) return callee->function;
    bool is_function = callee->kind == NODE_LITERAL && callee->literal.kind == VALUE_FUNCTION;
    return is_function && callee->literal.function->body ? callee->literal.function : NULL;
}

// The callee's dimensions in the caller's terms. Those that no argument tells get names that the caller lacks.
static DimBindings bind_callee_dims(const Copier *copier, const Function *callee, List args) {
    Context *ctx = copier->builder->ctx;
    DimBindings dims = {0};
    Names own = {0};
    for (int i = 0; i < args.count; i++) {
        type_bind_dims(ctx, callee->params.items[i]->type, args.items[i].node->type, &dims);
        type_collect_vars(ctx->arena, callee->params.items[i]->type, true, &own);
    }
    block_each(node, callee->body)
        if (node_is(node, "match_cast") && !callee->body->owner) type_collect_vars(ctx->arena, node->type, true, &own);
    vec_each(name, &own) {
        if (dim_lookup(&dims, *name)) continue;
        Name fresh = intern(ctx, format(ctx->arena, "%s_call%d", *name, *copier->inlined_calls));
        vec_push(ctx->arena, &dims, (DimBinding){.variable = *name, .value = dim_var(ctx, fresh)});
    }
    return dims;
}

static Node *inline_call(const Copier *copier, const Function *callee, List args) {
    Context *ctx = copier->builder->ctx;
    if (copier->depth == MAX_INLINE_DEPTH || ++*copier->inlined_calls > MAX_INLINED_CALLS) {
        error_at(ctx, copier->builder->span, "the calls of `%s` cannot all be inlined", callee->name);
        add_note(ctx, "a function that calls itself can be run, but not compiled");
        return NULL;
    }
    DimBindings dims = bind_callee_dims(copier, callee, args);
    Copier inner = *copier;
    inner.dims = &dims;
    inner.depth++;
    inner.images = &(Map){0};
    for (int i = 0; i < args.count; i++) {
        const Node *param = callee->params.items[i];
        Node *value = settle_cast(&inner, args.items[i].node, param->type);
        if (!value) return NULL;
        map_put(ctx->arena, inner.images, param, value);
    }
    return copy_contents(&inner, callee->body);
}

static Node *copy_call(Copier *copier, const Node *node) {
    Builder *builder = copier->builder;
    Context *ctx = builder->ctx;
    Value args[MAX_OP_PARAMS];
    Call call = {.op = node->call.op, .signature = node->call.signature, .args = args};
    for (int i = 0; i < call.signature->count; i++) {
        args[i] = value_map_nodes(ctx->arena, node->call.args[i], map_to_image, copier);
        bool is_stated_type = args[i].kind == VALUE_TYPE && copier->flattens && node_is(node, "match_cast");
        if (copier->dims->count && !is_stated_type) args[i] = value_freeze(ctx, args[i], copier->dims);
    }
    if (!copier->flattens) return build_call(builder, &call, builder->span, NULL);

    Node *first = call.signature->count && args[0].kind == VALUE_NODE ? args[0].node : NULL;
    if (node_is(node, "alias") || node_is(node, "match_cast"))
        return args[1].kind == VALUE_NONE ? first : settle_cast(copier, first, node->call.args[1].type);
    if (node_is(node, "tuple_get") && node_is(first, "tuple")) return node_operand(first, (int)args[1].integer);
    if (node_is(node, "invoke") && function_behind(first) &&
        function_behind(first)->params.count == args[1].list->count)
        return inline_call(copier, function_behind(first), *args[1].list);
    return build_call(builder, &call, builder->span, NULL);
}

static Node *copy_node(Copier *copier, const Node *node) {
    Context *ctx = copier->builder->ctx;
    Node *copy = node->kind == NODE_CALL ? copy_call(copier, node)
                 : node->kind == NODE_IF ? copy_if(copier, node)
                                         : copy_nested_function(copier, node);
    if (!copy) {
        if (copier->flattens) note_provenance(ctx, node);
        return NULL;
    }
    if (!copy->provenance) copy->provenance = node->provenance;
    if (!copy->name && !node_is_leaf(copy)) copy->name = node->name;
    if (node_is(node, "invoke") && node->name && !node_is_leaf(copy) && !copy->uses) copy->name = node->name;
    map_put(ctx->arena, copier->images, node, copy);
    return copy;
}

Node *build_copy(Builder *builder, const Node *node, Map *images, DimBindings *dims) {
    Copier copier = {.builder = builder, .images = images, .dims = dims ? dims : &(DimBindings){0}};
    return node_is_leaf(node) ? image_of(&copier, (Node *)node) : copy_node(&copier, node);
}

Function *function_flatten(Context *ctx, const Function *function, const DimBindings *dims) {
    DimBindings own_dims = {0};
    for (int i = 0; dims && i < dims->count; i++) vec_push(ctx->arena, &own_dims, dims->items[i]);
    Copier copier = {.builder = &(Builder){.ctx = ctx},
                     .images = &(Map){0},
                     .dims = &own_dims,
                     .flattens = true,
                     .inlined_calls = &(int){0}};
    Function *copy = copy_header(&copier, function);
    copy->module = function->module;
    if (!copy_body(&copier, function, copy)) return NULL;
    function_remove_dead_nodes(ctx, copy);
    function_assert_valid(ctx, copy, "flattening");
    return copy;
}
