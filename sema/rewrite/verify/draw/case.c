// Builds a graph after a pattern's terms, drawing whatever those leave open. The terms are visited from the root down.
// Each call says what would suit its operands (a `Want`), the pattern's own types override that, and a leaf becomes a
// parameter or a constant with drawn values. The calls are then built from the leaves up by the ordinary type rules.
#include "sema/rewrite/verify/draw/sketch.h"

typedef struct Drawer {
    Draw *draw;
    Context *ctx;
    Eval eval;
    const Pattern *pattern;
    const Value *computed;
    Case *drawn;
    Value *values; // by term; unknown until drawn
    DimBindings dims;
    List items;     // what `*xs` has stood for so far
    int repetition; // which of them is being drawn
    Nodes inner;    // the calls
} Drawer;

static Value draw_operand(Drawer *drawer, Term *term, Want want);

static void set_topic(Drawer *drawer, const Term *term, int part) {
    draw_topic(drawer->draw, (uint64_t)term->id << 16 | (uint64_t)(term->repeat ? drawer->repetition : 0),
               (uint64_t)part);
}

static Value draw_leaf(Drawer *drawer, Name name, Want want) {
    Context *ctx = drawer->ctx;
    Case *drawn = drawer->drawn;
    Draw *draw = drawer->draw;
    want.is_constant |= draw_chance(draw, 6);
    Tensor *tensor = draw_tensor(draw, want);
    if (!tensor) return ERROR_VALUE;
    drawn->work += tensor_count(tensor);
    if (want.is_declared && tensor_count(tensor) > SMALL_ELEMENTS / 16) drawn->stated_elements += tensor_count(tensor);
    vec_push(draw->arena, &drawn->tensors, tensor);
    if (want.is_constant) return value_node(build_constant(&draw->builder, tensor));
    vec_push(draw->arena, &drawn->inputs, value_tensor(tensor));
    return value_node(
        function_add_param(ctx, drawn->function, name, type_static(ctx, tensor->dtype, &tensor->shape), NO_SPAN));
}

// Gives values to the dimensions of `type` that have none, after `want` where that can be, and sets `shape`.
static bool draw_dims(Drawer *drawer, const Type *type, const Want *want, Shape *shape) {
    Context *ctx = drawer->ctx;
    for (int i = 0; want->has_shape && want->rank == type->rank && i < type->rank; i++) {
        Name name = dim_as_var(type->dims[i]);
        if (name && !dim_lookup(&drawer->dims, name))
            vec_push(drawer->draw->arena, &drawer->dims, (DimBinding){name, dim_const(want->shape.dims[i])});
    }
    Names names = {0};
    type_collect_vars(drawer->draw->arena, type, false, &names);
    vec_each(name, &names)
        if (!dim_lookup(&drawer->dims, *name))
            vec_push(drawer->draw->arena, &drawer->dims, (DimBinding){*name, dim_const(draw_length(drawer->draw))});
    *shape = (Shape){type->rank};
    for (int i = 0; i < type->rank; i++)
        if ((shape->dims[i] = dim_substitute(ctx, type->dims[i], &drawer->dims).value) < 0) return false;
    return true;
}

// One of the types that a set of element types, or a shape with `...`, stands for: that which suits `want`, if any
// does.
static const Type *draw_choices(Draw *draw, const Type *type, const Want *want) {
    const TypeChoices *choices = type->choices;
    int dtype_index = choices->dtype_count ? choose(draw, choices->dtype_count) : 0;
    for (int i = 0; i < choices->dtype_count; i++)
        if (dtype_fit(want->dtype, choices->dtypes[i]) == FIT_ALWAYS) dtype_index = i;
    bool suits = want->has_shape && want->rank >= choices->dim_count;
    int count = suits ? want->rank - choices->dim_count : choose(draw, MIN(4, MAX_RANK - choices->dim_count + 1));
    if (!suits && choices->has_ellipsis && draw_stress(draw, STRESS_HIGH_RANK))
        count = MIN(MAX(LEAST_HIGH_RANK - choices->dim_count, count), MAX_RANK - choices->dim_count);
    Dim skipped[MAX_RANK];
    for (int i = 0; i < count; i++)
        skipped[i] = dim_const(suits ? want->shape.dims[choices->ellipsis_at + i] : draw_length(draw));
    return type_choose(draw->ctx, type, dtype_index, skipped, count);
}

// What a declared type says overrides what would suit.
static bool narrow_want(Drawer *drawer, const Type *type, Want *want) {
    if (!type || type->kind != TYPE_TENSOR) return true;
    if (type->choices) type = draw_choices(drawer->draw, type, want);
    DType stated = type->dtype, suited = want->dtype;
    bool is_open =
        stated.quant && !stated.quant->scales && !stated.quant->zero_points && stated.quant->axis == PER_TENSOR;
    bool suits = is_open && suited.quant && (stated.storage == SCALAR_UNKNOWN || stated.storage == suited.storage);
    if ((stated.storage != SCALAR_UNKNOWN || stated.quant) && !suits) want->dtype = stated;
    if (scalar_is_float(want->dtype.storage) != scalar_is_float(suited.storage)) want->low = want->high = 0;
    want->is_constant |= type->is_constant;
    if (type->rank == UNKNOWN_RANK) return true;
    if (type->dims) {
        Shape shape;
        if (!draw_dims(drawer, type, want, &shape)) return false;
        want->shape = shape;
    }
    bool is_stretched = drawer->draw->genome->site.stress == STRESS_LONG_AXIS;
    want->is_declared = type->dims && !is_stretched;
    want->has_shape = type->dims || (want->has_shape && want->rank == type->rank);
    want->rank = type->rank;
    return true;
}

static Value draw_typed(Drawer *drawer, Name name, const Type *type, Want want) {
    Draw *draw = drawer->draw;
    if (type && type->kind == TYPE_TUPLE) {
        Value fields = value_tuple(draw->arena, NULL, type->count);
        for (int i = 0; i < type->count; i++) {
            draw_topic(draw, draw->topic, (uint64_t)i);
            fields.list->items[i] = draw_typed(drawer, name, type->fields[i], want);
        }
        return value_holds(fields, VALUE_ERROR) ? ERROR_VALUE : value_node(build_operand(&draw->builder, fields));
    }
    if (type && type->kind == TYPE_PRIM)
        return scalar_is_float(type->dtype.storage) ? value_float(draw_real(draw)) : value_int(draw_int(draw, 0, 4));
    return narrow_want(drawer, type, &want) ? draw_leaf(drawer, name, want) : ERROR_VALUE;
}

static void see_first(Sketch *sketch, Value value) {
    if (sketch->has_first || value.kind != VALUE_NODE) return;
    const Type *type = value.node->type;
    if (type->kind == TYPE_TUPLE && type->count) type = type->fields[0];
    if (type->kind != TYPE_TENSOR || !type_is_static(type)) return;
    sketch->has_first = true;
    sketch->first = type;
    sketch->shape = type_to_shape(type);
}

// A rank that the attributes of a call imply.
static void imply_rank(const Form *form, const Op *op, Want *want) {
    int index = param_index(form->signature, str_equal(op->name, "permute_dims") ? "axes" : "pad_width");
    const Term *term = index < 0 ? NULL : form->args[index];
    int count = !term                            ? 0
                : term->kind == TERM_LIST        ? term->items.count
                : value_is_sequence(term->value) ? term->value.list->count
                                                 : 0;
    int rank = str_equal(op->name, "permute_dims") ? count : count / 2;
    if (!count || rank == want->rank || rank > MAX_RANK) return;
    want->rank = rank;
    want->has_shape = false;
}

static Value draw_item(Drawer *drawer, Term *term, int repetition, Want want) {
    int outer = drawer->repetition;
    const Term *spread = drawer->pattern->spread;
    drawer->repetition = repetition;
    vec_each(each, &drawer->pattern->terms)
        if ((*each)->repeat) drawer->values[(*each)->id].kind = VALUE_UNKNOWN;
    if (repetition < drawer->items.count) drawer->values[spread->id] = drawer->items.items[repetition];
    Value item = draw_operand(drawer, term, want);
    if (repetition == drawer->items.count) vec_push(drawer->draw->arena, &drawer->items, drawer->values[spread->id]);
    drawer->repetition = outer;
    return item;
}

// A list of operands. Without a sketch, they are the pattern's outputs.
static Value draw_list(Drawer *drawer, const Term *list, Sketch *sketch, int index) {
    Draw *draw = drawer->draw;
    Value values = value_new_list(draw->arena);
    vec_each(item, &list->items) {
        bool is_repeated = (*item)->repeat && !list->repeat;
        draw_topic(draw, UINT64_MAX, UINT64_MAX);
        int count = is_repeated ? (sketch ? 1 : 2) + choose(draw, 3) : 1;
        for (int i = 0; i < count; i++) {
            draw_topic(draw, (uint64_t)(*item)->id, MAX_OP_PARAMS + (uint64_t)values.list->count);
            Want want = sketch ? draw_want(draw, sketch, index) : ANY_TENSOR;
            Value value = is_repeated ? draw_item(drawer, *item, i, want) : draw_operand(drawer, *item, want);
            if (value.kind == VALUE_ERROR) return value;
            if (sketch) see_first(sketch, value);
            vec_push(draw->arena, values.list, value);
        }
    }
    return values;
}

// An attribute such as `groups=c` may name a dimension before any operand has given that a value.
static void bind_dims_of(Drawer *drawer, Value stated, Value drawn) {
    for (int i = 0; value_is_sequence(stated) && value_is_sequence(drawn) && i < stated.list->count; i++)
        if (i < drawn.list->count) bind_dims_of(drawer, stated.list->items[i], drawn.list->items[i]);
    Name name = stated.kind == VALUE_DIM ? dim_as_var(*stated.dim) : NULL;
    if (name && drawn.kind == VALUE_INT && drawn.integer >= 0 && !dim_lookup(&drawer->dims, name))
        vec_push(drawer->draw->arena, &drawer->dims, (DimBinding){.variable = name, .value = dim_const(drawn.integer)});
}

// The value that an attribute's term gives, where `drawn` is what would suit.
static Value settle_attribute(Drawer *drawer, Term *term, Value drawn) {
    Value *known = &drawer->values[term->id];
    if (drawer->computed[term->id].kind != VALUE_UNKNOWN) return drawer->computed[term->id];
    if (term->kind == TERM_LITERAL) {
        bind_dims_of(drawer, term->value, drawn);
        return value_freeze(drawer->ctx, term->value, &drawer->dims);
    }
    if (term_is_parameter(term) && known->kind != VALUE_UNKNOWN) return *known;
    if (term->kind == TERM_VALUE && term->type && term->type->kind == TYPE_SHAPE && term->type->dims) {
        Shape shape;
        drawn = draw_dims(drawer, term->type, &ANY_TENSOR, &shape)
                    ? value_ints(drawer->draw->arena, shape.dims, shape.rank)
                    : ERROR_VALUE;
    }
    if (term->kind == TERM_VALUE && term->type && term->type->kind == TYPE_PRIM && value_is_number(drawn))
        drawn = scalar_is_float(term->type->dtype.storage) ? value_float(value_to_double(drawn))
                                                           : value_int((int64_t)value_to_double(drawn));
    if (term->kind == TERM_LIST) {
        Value list = value_tuple(drawer->draw->arena, NULL, term->items.count);
        for (int i = 0; i < term->items.count; i++) {
            Value element = value_is_sequence(drawn) && i < drawn.list->count ? drawn.list->items[i]
                                                                              : value_int(draw_int(drawer->draw, 0, 3));
            list.list->items[i] = settle_attribute(drawer, term->items.items[i], element);
        }
        return list;
    }
    return *known = drawn;
}

// What `**rest` holds for a parameter, if another call has drawn that; else `drawn`, which it then keeps.
static Value settle_rest(Drawer *drawer, const Term *rest, Name name, Value drawn) {
    Value *dict = &drawer->values[rest->id];
    if (dict->kind == VALUE_UNKNOWN) *dict = value_new_dict(drawer->draw->arena);
    const Value *known = dict_get(dict->dict, value_name(name));
    if (known) return *known;
    dict_set(drawer->draw->arena, dict->dict, value_name(name), drawn);
    return drawn;
}

// For a parameter that takes several tensors, where the pattern does not spell out their list.
static Value draw_several(Drawer *drawer, Sketch *sketch, int index) {
    Draw *draw = drawer->draw;
    uint64_t topic = draw->topic;
    Value tensors = value_tuple(draw->arena, NULL, draw_operand_count(draw, sketch));
    for (int i = 0; i < tensors.list->count; i++) {
        draw_topic(draw, topic, (uint64_t)i);
        Name name = intern(drawer->ctx, format(draw->arena, "%s%d", sketch->call.signature->params[index].name, i));
        tensors.list->items[i] = draw_leaf(drawer, name, draw_want(draw, sketch, index));
        see_first(sketch, tensors.list->items[i]);
    }
    return tensors;
}

static Value draw_operand_argument(Drawer *drawer, const Form *form, Sketch *sketch, int index) {
    Draw *draw = drawer->draw;
    const OpParam *param = &form->signature->params[index];
    Term *term = form->args[index];
    if (term && term->kind == TERM_LIST) return draw_list(drawer, term, sketch, index);
    bool is_spread = !term && form->spread && index >= form->spread_start && !param->is_extension;
    if (!term && !is_spread && !form->rest) return param->fallback;
    bool is_open =
        !term || term->kind == TERM_ANY || (term->kind == TERM_ATTR && drawer->values[term->id].kind == VALUE_UNKNOWN);
    if (is_open && draw_absence(draw, sketch, param))
        return term ? settle_attribute(drawer, term, NONE_VALUE) : NONE_VALUE;
    if (is_open && param->kind == PARAM_TENSORS && !is_spread) return draw_several(drawer, sketch, index);
    Want want = draw_want(draw, sketch, index);
    if (index == 0) imply_rank(form, sketch->call.op, &want);
    if (is_spread) return draw_item(drawer, form->spread, index - form->spread_start, want);
    return term ? draw_operand(drawer, term, want)
                : settle_rest(drawer, form->rest, param->name, draw_leaf(drawer, param->name, want));
}

static Value draw_argument(Drawer *drawer, const Form *form, Sketch *sketch, int index) {
    const OpParam *param = &form->signature->params[index];
    Term *term = form->args[index];
    if (param_is_operand(param)) return draw_operand_argument(drawer, form, sketch, index);
    if (param->kind == PARAM_KEYWORDS || (!term && !form->rest)) return param->fallback;
    if (term && term->kind == TERM_CALL) return draw_operand(drawer, term, ANY_TENSOR);
    bool is_stated = term && term->kind == TERM_LITERAL && !term->has_dims;
    Value drawn = is_stated ? NONE_VALUE : draw_attribute(drawer->draw, sketch, index);
    return term ? settle_attribute(drawer, term, drawn) : settle_rest(drawer, form->rest, param->name, drawn);
}

static const Op *draw_op(Drawer *drawer, Term *term) {
    Value *callee = term->callee ? &drawer->values[term->callee->id] : NULL;
    if (callee && callee->kind == VALUE_OP) return callee->op;
    const Ops *ops = term->ops.count ? &term->ops : op_all(drawer->ctx);
    const Op *op = ops->items[choose(drawer->draw, ops->count)];
    if (callee) *callee = (Value){VALUE_OP, .op = op};
    return op;
}

// Roughly how many elements go into one of the result.
static int64_t window_size(const Call *given) {
    const Call *call = LENIENT(given);
    const Type *left = str_equal(call->op->name, "matmul") ? arg_type(call, "x1") : NULL;
    if (left && left->rank > 0 && type_is_static(left)) return 1 + left->dims[left->rank - 1].value / 8;
    const Type *weights = arg_type(call, arg_given(call, "w") ? "w" : "weight");
    int64_t size[MAX_RANK], count = weights && type_is_static(weights) ? 1 + type_bytes(weights) / 8 : 1;
    if (!str_ends_with(call->op->name, "resize2d"))
        for (int i = arg_ints(call, arg_given(call, "size") ? "size" : "pool_size", size, MAX_RANK); i-- > 0;)
            count *= size[i];
    return count;
}

static Value build_sketch(Drawer *drawer, const Call *call) {
    VEC(Argument) arguments = {0};
    bool is_positional = false;
    for (int i = 0; i < call->signature->count; i++) is_positional |= call->signature->params[i].is_rest;
    for (int i = 0; i < call->signature->count; i++) {
        const OpParam *param = &call->signature->params[i];
        if (param->is_rest) {
            vec_each(item, call->args[i].list) vec_push(drawer->draw->arena, &arguments, (Argument){NULL, *item});
            is_positional = false;
        } else if (param->kind != PARAM_KEYWORDS) {
            vec_push(drawer->draw->arena, &arguments, (Argument){is_positional ? NULL : param->name, call->args[i]});
        }
    }
    Value result = eval_operator(&drawer->eval, call->op, arguments.items, arguments.count, NO_SPAN);
    if (result.kind != VALUE_NODE) return ERROR_VALUE;
    const Type *type = result.node->type;
    if (type->kind == TYPE_TENSOR && type_is_static(type)) {
        int64_t elements = type_bytes(type) / scalar_bytes(type->dtype.storage);
        if (elements > (drawer->drawn->stated_elements ? MAX_DECLARED_ELEMENTS : 2 * drawer->draw->most_elements))
            return ERROR_VALUE;
        drawer->drawn->work += elements * window_size(call);
        if (!drawer->drawn->stated_elements && drawer->drawn->work > 32 * drawer->draw->most_elements)
            return ERROR_VALUE;
    }
    drawer->drawn->calls++;
    vec_push(drawer->draw->arena, &drawer->inner, result.node);
    return result;
}

// The arguments of a call are drawn in this order, as the guesses for each rest on those before.
typedef enum DrawTurn {
    TURN_FIRST_OPERAND,
    TURN_LAYOUTS,
    TURN_ATTRIBUTES,
    TURN_OPERANDS,
    TURN_LATE,
    TURN_COUNT
} DrawTurn;

static DrawTurn turn_of(const Op *op, const OpParam *param, int index) {
    if (param_is_operand(param)) return index == 0 ? TURN_FIRST_OPERAND : TURN_OPERANDS;
    if (is_drawn_late(op, param)) return TURN_LATE;
    return strstr(param->name, "layout") ? TURN_LAYOUTS : TURN_ATTRIBUTES;
}

static Value draw_call(Drawer *drawer, Term *term, Want want) {
    set_topic(drawer, term, -1);
    const Op *op = draw_op(drawer, term);
    const Form *form = term_form(drawer->ctx, term, op);
    if (form->misfit || !term_accepts_op(term, op)) return ERROR_VALUE;
    const Signature *signature = form->signature;
    Value args[MAX_OP_PARAMS];
    for (int i = 0; i < signature->count; i++) args[i] = signature->params[i].fallback;
    static const Type scalar = {TYPE_TENSOR, .dtype = {SCALAR_FLOAT32}};
    Sketch sketch = {
        .call = {.op = op, .signature = signature, .args = args, .is_lenient = true}, .first = &scalar, .want = want};
    // The items of a list must agree on its axis, so that is guessed before they are drawn.
    int axis = signature->params[0].kind == PARAM_TENSORS ? param_index(signature, "axis") : -1;
    if (axis >= 0 && form->args[axis])
        args[axis] = settle_attribute(drawer, form->args[axis], value_int(choose(drawer->draw, 5) - 1));
    if (axis >= 0 && !form->args[axis] && form->rest)
        args[axis] =
            settle_rest(drawer, form->rest, signature->params[axis].name, value_int(choose(drawer->draw, 5) - 1));

    for (DrawTurn turn = 0; turn < TURN_COUNT; turn++)
        for (int i = 0; i < signature->count; i++) {
            const OpParam *param = &signature->params[i];
            if (turn_of(op, param, i) != turn) continue;
            set_topic(drawer, term, i);
            args[i] = draw_argument(drawer, form, &sketch, i);
            if (value_holds(args[i], VALUE_ERROR)) return ERROR_VALUE;
            if (param_is_operand(param)) see_first(&sketch, args[i]);
        }
    return build_sketch(drawer, &sketch.call);
}

static Value draw_operand(Drawer *drawer, Term *term, Want want) {
    Value *known = &drawer->values[term->id];
    if (drawer->computed[term->id].kind != VALUE_UNKNOWN) return drawer->computed[term->id];
    if (known->kind != VALUE_UNKNOWN) return *known;
    switch (term->kind) {
    case TERM_LITERAL: return value_freeze(drawer->ctx, term->value, &drawer->dims);
    case TERM_CALL: return *known = draw_call(drawer, term, want);
    case TERM_LIST: return draw_list(drawer, term, NULL, 0);
    case TERM_CAST:
        set_topic(drawer, term, 0);
        return narrow_want(drawer, term->type, &want) ? draw_operand(drawer, term->items.items[0], want) : ERROR_VALUE;
    case TERM_EITHER: return draw_operand(drawer, term->items.items[0], want);
    case TERM_CHOICE:
        set_topic(drawer, term, 0);
        return *known = draw_operand(drawer, term->items.items[choose(drawer->draw, term->items.count)], want);
    default: break;
    }
    set_topic(drawer, term, 0);
    // Two wildcards may meet one value.
    const Nodes *params = &drawer->drawn->function->params;
    bool may_share = params->count && !want.is_constant && drawer->draw->genome->site.stress != STRESS_HUGE;
    if (draw_chance(drawer->draw, 24) && may_share) return *known = value_node(vec_last(params));
    Name name = term->name ? term->name : intern(drawer->ctx, "operand");
    if (term->repeat) name = intern(drawer->ctx, format(drawer->draw->arena, "%s%d", name, drawer->repetition));
    return *known = draw_typed(drawer, name, term->type, want);
}

bool draw_case(Draw *draw, Loader *loader, const Pattern *pattern, const Value *computed, Case *drawn) {
    Context *ctx = draw->ctx;
    *drawn = (Case){.function = function_new(ctx, intern(ctx, "main"), NO_SPAN)};
    draw->builder = builder_at_end(ctx, drawn->function->body);
    Drawer drawer = {.draw = draw,
                     .ctx = ctx,
                     .eval = rule_eval(loader, NULL, draw->arena),
                     .pattern = pattern,
                     .computed = computed,
                     .drawn = drawn,
                     .values = NEW_ARRAY(draw->arena, Value, pattern->terms.count)};
    drawer.eval.builder = &draw->builder;
    for (int i = 0; i < pattern->terms.count; i++) drawer.values[i].kind = VALUE_UNKNOWN;
    Value result = draw_operand(&drawer, pattern->result, ANY_TENSOR);
    Node *root = result.kind == VALUE_ERROR ? NULL : build_operand(&draw->builder, result);
    if (!root) return false;
    drawn->root = root;
    // A guard may ask for a value to have another use.
    draw_topic(draw, UINT64_MAX, UINT64_MAX - 1);
    if (draw_chance(draw, 16) && drawer.inner.count > 1)
        build_tuple(&draw->builder, drawer.inner.items, drawer.inner.count - 1);
    function_finish(ctx, drawn->function, root);
    return true;
}
