// Finds each operator's translation, and asks whether the machine can run the steps that it makes.
#include "codegen/tile/ops/translate.h"

#include "codegen/tile/machine/encoding.h"
#include "codegen/tile/schedule/chain.h"
#include "codegen/tile/schedule/tiling.h"
#include "sema/interpreter.h"
#include "sema/ir/builder.h"
#include "sema/ops/op.h"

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

TileStep *translate_fields(Translator *translator, TileStep **fields) {
    map_put(translator->builder.arena, &translator->steps, translator->builder.node, fields);
    return fields[0];
}

const Tensor *translate_by_kernel(Translator *translator, const Call *call, Tensor *operand, DType dtype,
                                  const Shape *shape) {
    Context *ctx = translator->builder.ctx;
    Arena *arena = translator->builder.arena;
    Call trial = {.op = call->op,
                  .signature = call->signature,
                  .args = COPY_ARRAY(arena, Value, call->args, call->signature->count)};
    trial.args[0] = value_tensor(operand);
    int mark = diagnostics_mark(ctx);
    Value result = run_kernel(ctx, arena, &trial, type_static(ctx, dtype, shape), NO_SPAN);
    const Diagnostic *failure = diagnostics_retract(ctx, mark);
    if (failure) translate_refuse(translator, "%s", failure->message);
    return failure ? NULL : result.tensor;
}

uint32_t axes_argument(const Call *call, const char *name) {
    int64_t axes[MAX_RANK];
    uint32_t bits = 0;
    for (int count = arg_ints(call, name, axes, MAX_RANK); count-- > 0;) bits |= 1u << axes[count];
    return bits;
}

bool layout_axes(Translator *translator, const char *layout, int *axes) {
    if (strpbrk(layout, "0123456789")) return translate_refuse(translator, "the layout %s has blocks", layout);
    int count = 0;
    for (const char *letter = strchr(layout, 'O') ? "OIDHW" : "NCDHW"; *letter; letter++)
        if (strchr(layout, *letter)) axes[count++] = (int)(strchr(layout, *letter) - layout);
    return true;
}

static const Translatable *find_translatable(const Op *op) {
    const Translatable *const families[] = {translatable_movement,   translatable_arithmetic, translatable_products,
                                            translatable_reductions, translatable_masks,      translatable_rescales};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const Translatable *entry = families[i]; entry->op_name; entry++)
            if (str_equal(entry->op_name, op->name)) return entry;
    return NULL;
}

static TileStep *translate_call(Translator *translator, Node *node) {
    const Call *call = &node->call;
    const Translatable *entry = find_translatable(call->op);
    DType first = node->operand_count > 0 ? node_operand(node, 0)->type->dtype : PLAIN(SCALAR_UNKNOWN);
    bool is_quantised = first.quant || node->type->dtype.quant;
    Translation *translation = !entry ? NULL : is_quantised ? entry->quantised : entry->plain;
    if (translation) return translation(translator, call, entry->variant);
    if (first.quant && call->op->traits & OP_POINTWISE) return quantised_by_table(translator, call, 0);
    return translate_refuse(translator, "the tile back end cannot generate R.%s%s", call->op->name,
                            entry ? " on quantised tensors" : "");
}

bool translate_node(Translator *translator, Node *node) {
    translator->builder.node = node;
    TileStep *step = NULL;
    if (node_is(node, "tuple_get")) {
        TileStep **fields = map_get(&translator->steps, node_operand(node, 0));
        step = fields[arg_int(&node->call, "index")];
    } else {
        step = translate_call(translator, node);
    }
    if (!step && !translator->has_failed)
        error_at(translator->builder.ctx, node->span, "%s cannot run on the NPU: %s",
                 node_text(translator->builder.ctx, node), translator->refusal);
    if (!step || node->type->kind == TYPE_TUPLE) return step != NULL;
    step->is_shared |= node_use_count(node) > 1;
    map_put(translator->builder.arena, &translator->steps, node, step);
    return true;
}

static const char *type_refusal(Arena *arena, const Type *type, bool may_be_tuple) {
    for (int i = 0; may_be_tuple && type->kind == TYPE_TUPLE; i++) {
        const char *refusal = i < type->count ? type_refusal(arena, type->fields[i], false) : NULL;
        if (refusal || i == type->count) return refusal;
    }
    if (type->kind != TYPE_TENSOR || !type_is_static(type)) return "the NPU takes only tensors of known shape";
    if (type->rank > MAX_REGION_RANK) return format(arena, "the NPU takes at most %d axes", MAX_REGION_RANK);
    Shape shape = type_to_shape(type);
    if (!shape_fits(&shape, type->dtype.storage)) return "a tensor is too large";
    return shape_count(&shape) == 0 ? "the NPU takes no empty tensors" : NULL;
}

static const char *step_refusal(Context *ctx, Arena *scratch, const Machine *machine, TileStep *step) {
    if (step->kind == STEP_PRODUCT && step->product.spatial && !machine_has_command(machine, TILE_IMG2COL))
        return "the chip has no command `img2col`";
    if (step->kind == STEP_PRODUCT) return product_refusal(ctx->arena, machine, step);
    if (step->kind != STEP_VECTOR && step->kind != STEP_POOL) return NULL;

    if (!machine->vector.exists) return "the chip has no vector engine";
    if (!machine_has_command(machine, step->opcode))
        return format(ctx->arena, "the chip has no command `%s`", opcode_info(step->opcode)->name);
    for (int i = -1; i < step->operands.count; i++) {
        Scalar scalar = i < 0 ? step->scalar : step->operands.items[i]->scalar;
        if (!opcode_takes(step->opcode, scalar))
            return format(ctx->arena, "the vector engine's `%s` does not take %s", opcode_info(step->opcode)->name,
                          scalar_name(scalar));
    }
    if (chain_is_possible(scratch, machine, &(TileSteps){&step, 1})) return NULL;
    return format(ctx->arena, "its smallest tile does not fit %s", machine_memory(machine, ROLE_VECTOR)->name);
}

// The answer comes from translating the call alone, checking each step, and throwing the steps away.
const char *translate_refusal(Context *ctx, const Machine *machine, Node *node) {
    const char *refusal = type_refusal(ctx->arena, node->type, true);
    for (int i = 0; i < node->operand_count && !refusal; i++)
        refusal = type_refusal(ctx->arena, node_operand(node, i)->type, false);
    use_each(use, node) {
        if (!refusal && node->type->kind == TYPE_TUPLE && !node_is(use->user, "tuple_get"))
            refusal = "its tuple is used whole";
    }
    if (refusal || node_is(node, "pin_tiles")) return refusal;

    Arena *scratch = arena_create(ctx);
    Translator trial = {.builder = {.ctx = ctx, .arena = scratch, .machine = machine, .node = node}};
    refusal = translate_call(&trial, node) ? NULL : trial.refusal;
    vec_each(step, &trial.builder.steps)
        if (!refusal) refusal = step_refusal(ctx, scratch, machine, *step);
    arena_destroy(scratch);
    return refusal;
}
