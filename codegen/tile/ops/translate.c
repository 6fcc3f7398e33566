// Finds each operator's translation, and asks whether the machine can run the steps that it makes.
#include "codegen/tile/ops/translate.h"

#include "codegen/tile/machine/encoding.h"
#include "codegen/tile/schedule/chain.h"
#include "codegen/tile/schedule/tiling.h"
#include "sema/ops/op.h"

// A product takes on at most a pin, a bias, a change of type, a scale, a clamp or two, and another change of type.
enum { LONGEST_EPILOGUE = 8 };

TileStep *translate_refuse(Translator *translator, const char *message, ...) {
    va_list arguments;
    va_start(arguments, message);
    translator->refusal = vformat(translator->builder.ctx->arena, message, arguments);
    va_end(arguments);
    return NULL;
}

TileStep *translated(Translator *translator, Node *node) {
    StepBuilder *builder = &translator->builder;
    TileStep *step = map_get(&translator->steps, node);
    if (step) return step;
    Shape shape = type_to_shape(node->type);
    const Tensor *constant = node_constant(node);
    Scalar scalar = node->type->dtype.storage;
    step = constant ? step_constant(builder, scalar, &shape, constant->data)
                    : step_new(builder, STEP_INPUT, scalar, &shape, NULL, 0);
    step->node = node;
    map_put(builder->arena, &translator->steps, node, step);
    return step;
}

TileStep *translated_operand(Translator *translator, const Call *call, int position) {
    return translated(translator, call->args[position].node);
}

TileStep *translated_arg(Translator *translator, const Call *call, const char *name) {
    return translated(translator, arg_node(call, name));
}

// What is native

static const char *tensor_refusal(const Type *type) {
    static_assert(MAX_REGION_RANK == 8, "the message below has this number");
    if (type->kind != TYPE_TENSOR || !type_is_static(type)) return "the NPU takes only tensors of known shape";
    if (type->rank > MAX_REGION_RANK) return "the NPU takes at most 8 axes";
    if (stored_type_number(type->dtype.storage) < 0) return "the NPU does not hold this type";
    Shape shape = type_to_shape(type);
    if (!shape_fits(&shape, type->dtype.storage)) return "a tensor is too large";
    return shape_count(&shape) == 0 ? "the NPU takes no empty tensors" : NULL;
}

// Why the NPU cannot hold a call's operands or its result, or NULL.
static const char *type_refusal(const Node *node) {
    bool is_tuple = node->type->kind == TYPE_TUPLE;
    const char *refusal = is_tuple ? NULL : tensor_refusal(node->type);
    for (int i = 0; is_tuple && i < node->type->count && !refusal; i++) refusal = tensor_refusal(node->type->fields[i]);
    for (int i = 0; i < node->operand_count && !refusal; i++) refusal = tensor_refusal(node_operand(node, i)->type);
    return refusal;
}

// NULL unless the call is native.
static const Translatable *find_translatable(const Node *node) {
    bool is_quantised =
        node->type->dtype.quant || (node->operand_count > 0 && node_operand(node, 0)->type->dtype.quant);
    const Translatable *const families[] = {translatable_movement, translatable_vector, translatable_products};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const Translatable *entry = families[i]; entry->op_name; entry++)
            if (node_is(node, entry->op_name))
                return (is_quantised && !entry->takes_quantised) || (entry->takes && !entry->takes(node)) ? NULL
                                                                                                          : entry;
    return NULL;
}

// No rule could help a call whose tensors the NPU cannot hold.
bool translate_needs_rule(const Node *node) {
    return !find_translatable(node) && !type_refusal(node);
}

// Translating

static void record_step(Translator *translator, const Node *node, TileStep *step) {
    step->is_shared |= node_use_count(node) > 1;
    map_put(translator->builder.arena, &translator->steps, node, step);
}

static void record_fields(Translator *translator, const Node *node, const Node *tuple) {
    TileStep **fields = NEW_ARRAY(translator->builder.arena, TileStep *, tuple->operand_count);
    for (int i = 0; i < tuple->operand_count; i++) fields[i] = translated(translator, node_operand(tuple, i));
    map_put(translator->builder.arena, &translator->steps, node, fields);
}

static bool translate_native(Translator *translator, const Node *node) {
    const Translatable *entry = find_translatable(node);
    const char *refusal = type_refusal(node);
    if (refusal) return translate_refuse(translator, "%s", refusal);
    if (!entry) return translate_refuse(translator, "the NPU cannot compute R.%s here", node->call.op->name);
    translator->native = node;
    TileStep *step = entry->translate(translator, &node->call, entry->variant);
    if (step) record_step(translator, node, step);
    return step != NULL;
}

// The steps of all the native calls belong to `node`, which is what messages and reports name.
static bool translate_selection(Translator *translator, const Node *node, const NativeSelection *selection) {
    if (selection->refusal) return translate_refuse(translator, "%s", selection->refusal);
    const Function *function = selection->function;
    for (int i = 0; i < function->params.count; i++)
        record_step(translator, function->params.items[i], translated(translator, selection->operands.items[i]));
    Node *result = block_result(function->body);
    block_each(native, function->body) {
        bool is_tuple_of_results = native == result && node_is(native, "tuple");
        if (!is_tuple_of_results && !translate_native(translator, native)) return false;
    }
    if (node->type->kind == TYPE_TUPLE) record_fields(translator, node, result);
    else record_step(translator, node, translated(translator, result));
    return true;
}

static bool translate_call(Translator *translator, Node *node) {
    translator->builder.node = node;
    const NativeSelection *selection = map_get(translator->selections, node);
    return selection ? translate_selection(translator, node, selection) : translate_native(translator, node);
}

bool translate_node(Translator *translator, Node *node) {
    if (node_is(node, "tuple_get")) {
        TileStep **fields = map_get(&translator->steps, node_operand(node, 0));
        record_step(translator, node, fields[arg_int(&node->call, "index")]);
        return true;
    }
    if (translate_call(translator, node)) return true;
    if (!translator->has_failed)
        error_at(translator->builder.ctx, node->span, "%s cannot run on the NPU: %s",
                 node_text(translator->builder.ctx, node), translator->refusal);
    return false;
}

// What the machine can run

static const char *vector_refusal(Context *ctx, Arena *scratch, const Machine *machine, TileStep *step) {
    const char *name = opcode_info(step->opcode)->name;
    if (!machine->vector.exists) return "the chip has no vector engine";
    if (!machine_has_command(machine, step->opcode)) return format(ctx->arena, "the chip has no command `%s`", name);
    for (int i = -1; i < step->operands.count; i++) {
        Scalar scalar = i < 0 ? step->scalar : step->operands.items[i]->scalar;
        if (!opcode_takes(step->opcode, scalar))
            return format(ctx->arena, "the vector engine's `%s` does not take %s", name, scalar_name(scalar));
    }
    if (chain_is_possible(scratch, machine, &(TileSteps){&step, 1})) return NULL;
    return format(ctx->arena, "its smallest tile does not fit %s", machine_memory(machine, ROLE_VECTOR)->name);
}

// The views within a product's translation are strides of its operands. Any other view may turn out to need a copy.
static bool may_need_copy(const TileStep *step, bool is_in_product) {
    if (step->kind == STEP_PACK) return !step_is_constant_view(step->operands.items[0]);
    return step->kind >= STEP_RESHAPE && step->kind <= STEP_CONCAT && !is_in_product;
}

static const char *steps_refusal(Context *ctx, const StepBuilder *builder, int first) {
    const Machine *machine = builder->machine;
    bool has_product = false;
    for (int i = first; i < builder->steps.count; i++) has_product |= builder->steps.items[i]->kind == STEP_PRODUCT;
    const char *refusal = NULL;
    for (int i = first; i < builder->steps.count && !refusal; i++) {
        TileStep *step = builder->steps.items[i];
        if (step->kind == STEP_PRODUCT && step->product.spatial && !machine_has_command(machine, TILE_IMG2COL))
            refusal = "the chip has no command `img2col`";
        else if (step->kind == STEP_PRODUCT) refusal = product_refusal(ctx->arena, machine, step);
        else if (step->kind == STEP_VECTOR || step->kind == STEP_POOL)
            refusal = vector_refusal(ctx, builder->arena, machine, step);
    }
    for (int i = first; i < builder->steps.count && !refusal && machine->roles[ROLE_VECTOR] == MEMORY_ABSENT; i++)
        if (may_need_copy(builder->steps.items[i], has_product))
            refusal = "it may need a copy, and the chip has no memory for copies to pass through";
    return refusal;
}

// Translates the calls on the NPU that lead to `node` and to nothing else, up to `depth` calls back.
static void translate_producers(Translator *trial, const Map *refusals, const Node *node, int depth) {
    for (int i = 0; i < node->operand_count && depth > 0; i++) {
        Node *producer = node_operand(node, i);
        if (producer->kind != NODE_CALL || node_is_plumbing(producer) || node_use_count(producer) > 1 ||
            map_get(refusals, producer))
            continue;
        translate_producers(trial, refusals, producer, depth - 1);
        translate_call(trial, producer);
    }
}

// The answer comes from translating the call, checking each step, and throwing the steps away.
static const char *trial_refusal(Context *ctx, const Machine *machine, const Map *selections, const Map *refusals,
                                 Node *node, int depth) {
    Arena *scratch = arena_create(ctx);
    Translator trial = {.builder = {.ctx = ctx, .arena = scratch, .machine = machine}, .selections = selections};
    int mark = diagnostics_mark(ctx);
    translate_producers(&trial, refusals, node, depth);
    diagnostics_retract(ctx, mark); // a pin among them reports when it is translated in earnest
    int first = trial.builder.steps.count;
    const char *refusal = translate_call(&trial, node) ? steps_refusal(ctx, &trial.builder, first) : trial.refusal;
    arena_destroy(scratch);
    return refusal;
}

// What the vector engine cannot do, the product before it may still take on.
const char *translate_refusal(Context *ctx, const Machine *machine, const Map *selections, const Map *refusals,
                              Node *node) {
    const char *refusal = type_refusal(node);
    use_each(use, node) {
        if (!refusal && node->type->kind == TYPE_TUPLE && !node_is(use->user, "tuple_get"))
            refusal = "its tuple is used whole";
    }
    if (refusal || node_is(node, "pin_tiles")) return refusal;
    refusal = trial_refusal(ctx, machine, selections, refusals, node, 0);
    return refusal && trial_refusal(ctx, machine, selections, refusals, node, LONGEST_EPILOGUE) ? refusal : NULL;
}
