// `owner[index]`, on sequences, dicts, weight files, tuples of the graph and tensors.
#include <inttypes.h>

#include "sema/eval/frame.h"

static bool slice_holds(const Slice *slice, ValueKind kind) {
    return slice->start.kind == kind || slice->stop.kind == kind || slice->step.kind == kind;
}

static bool check_slice(Eval *eval, const Slice *slice, Span span) {
    const Value parts[] = {slice->start, slice->stop, slice->step};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].kind != VALUE_NONE && parts[i].kind != VALUE_UNKNOWN && !value_is_dim(parts[i]))
            return !failed(eval_error(eval, span, "a slice is made of integers, not of %s", describe(parts[i])));
    if (slice->step.kind != VALUE_INT || slice->step.integer != 0) return true;
    return !failed(eval_error(eval, span, "the step of a slice cannot be 0"));
}

static int64_t slice_end(Value given, int64_t length, int64_t step, bool is_start) {
    int64_t low = step < 0 ? -1 : 0, high = low + length;
    if (given.kind == VALUE_NONE) return is_start == (step > 0) ? low : high;
    return clamp(given.integer < 0 ? given.integer + length : given.integer, low, high);
}

static Value slice_items(Eval *eval, Value owner, const Slice *slice, Span span) {
    if (!check_slice(eval, slice, span)) return ERROR_VALUE;
    if (slice_holds(slice, VALUE_UNKNOWN)) return UNKNOWN_VALUE;
    if (slice_holds(slice, VALUE_DIM)) return eval_refuse(eval, span, "only a tensor can be sliced symbolically");
    bool is_string = owner.kind == VALUE_STRING;
    int64_t length = is_string ? (int64_t)strlen(owner.string) : owner.list->count;
    int64_t step = slice->step.kind == VALUE_NONE ? 1 : clamp(slice->step.integer, -INT32_MAX, INT32_MAX);
    int64_t stop = slice_end(slice->stop, length, step, false);
    Value items = value_new_list(eval->arena);
    Text text = {.arena = eval->arena};
    for (int64_t i = slice_end(slice->start, length, step, true); step > 0 ? i < stop : i > stop; i += step) {
        if (!spend_steps(eval, 1, span)) return ERROR_VALUE;
        if (is_string) text_append_bytes(&text, owner.string + i, 1);
        else vec_push(eval->arena, items.list, owner.list->items[i]);
    }
    items.kind = owner.kind;
    return is_string ? value_string(eval->ctx, text_string(&text)) : items;
}

static Value index_items(Eval *eval, Value owner, Value index, Span span) {
    const Slice *slice = value_as(index, OBJECT_SLICE);
    if (slice) return slice_items(eval, owner, slice, span);
    if (!value_is_integer(index)) return eval_error(eval, span, "an index must be an integer, not %s", describe(index));
    int64_t length = owner.kind == VALUE_STRING ? (int64_t)strlen(owner.string) : owner.list->count;
    // A pattern's `*xs` is one item that stands for any number.
    if (eval->is_tracing && (index.integer < -length || index.integer >= length)) return UNKNOWN_VALUE;
    if (index.integer < -length || index.integer >= length)
        return eval_refuse(eval, span, "index %" PRId64 " is out of range for %s of length %" PRId64, index.integer,
                           describe(owner), length);
    int64_t at = floor_mod(index.integer, length);
    return owner.kind == VALUE_STRING ? value_name(intern_range(eval->ctx, owner.string + at, 1))
                                      : owner.list->items[at];
}

static Value look_up(Eval *eval, const Dict *dict, Argument key, Span span) {
    if (!spend_on_value(eval, key.value, span) || !spend_steps(eval, dict->count / 8, span)) return ERROR_VALUE;
    const Value *found = dict_get(dict, key.value);
    if (found || eval->is_tracing) return found ? *found : UNKNOWN_VALUE;
    return eval_error(eval, key.span, "the dict has no key %s", value_text(eval->ctx, key.value));
}

// The arguments of `R.strided_slice` for a subscript, and the axes to drop and to add afterwards.
typedef struct SubscriptParts {
    Argument tensor;
    Value axes, begin, end, strides;
    Value dropped, added;
    bool has_strides;
    Value picked;    // the tensor among the indices, or None
    int picked_axis; // which axis it picks along, once the others have been dropped and added
} SubscriptParts;

static void append(Eval *eval, Value list, Value item) {
    vec_push(eval->arena, list.list, item);
}

// An index that may be out of range gets a slice of its own, which refuses that once the lengths are known.
static bool select_checked(Eval *eval, SubscriptParts *selection, int axis, Slice slice, Span span) {
    Argument arguments[] = {selection->tensor,
                            {.value = value_int(axis), .span = span},
                            {.value = slice.start, .span = span},
                            {.value = slice.stop.kind == VALUE_NONE ? value_int(INT64_MAX) : slice.stop, .span = span},
                            {.keyword = "assume_inbound", .value = value_bool(true), .span = span}};
    selection->tensor.value = call_operator(eval, "strided_slice", arguments, COUNT_OF(arguments), span);
    return !failed(selection->tensor.value);
}

static bool select_axis(Eval *eval, SubscriptParts *selection, int axis, Value index, const Type *type, Span span) {
    const Slice *given = value_as(index, OBJECT_SLICE);
    if (given && !check_slice(eval, given, span)) return false;
    if (!given && !value_is_dim(index))
        return !failed(eval_error(eval, span,
                                  "a tensor is indexed by integers, slices and a tensor of integers, not by %s",
                                  describe(index)));
    int position = axis < 0 ? axis + type->rank : axis;
    Dim length = type->dims && !eval->is_tracing ? type->dims[position] : dim_const(INT64_MAX);
    if (index.kind == VALUE_INT && dim_is_static(length) &&
        (index.integer >= length.value || index.integer < -length.value))
        return !failed(eval_refuse(eval, span, "index %" PRId64 " is out of range for an axis of length %" PRId64,
                                   index.integer, length.value));
    Slice slice = given ? *given : (Slice){.start = index};
    if (!given && !dim_is(value_to_dim(index), -1))
        slice.stop = value_dim(eval->arena, dim_add(eval->ctx, value_to_dim(index), dim_const(1)));
    if (!given) append(eval, selection->dropped, value_int(axis));
    if (!given && !eval->is_tracing && (index.kind == VALUE_DIM || !type->dims || !dim_is_static(length)))
        return select_checked(eval, selection, axis, slice, span);
    if (slice.start.kind == VALUE_NONE && slice.stop.kind == VALUE_NONE && slice.step.kind == VALUE_NONE) return true;

    bool descends = slice.step.kind == VALUE_INT && slice.step.integer < 0;
    append(eval, selection->axes, value_int(axis));
    append(eval, selection->begin, slice.start.kind != VALUE_NONE ? slice.start : value_int(descends ? -1 : 0));
    append(eval, selection->end,
           slice.stop.kind != VALUE_NONE ? slice.stop : value_int(descends ? -INT64_MAX : INT64_MAX));
    append(eval, selection->strides, slice.step.kind != VALUE_NONE ? slice.step : value_int(1));
    selection->has_strides |= slice.step.kind != VALUE_NONE;
    return true;
}

static bool is_index_tensor(Value index) {
    return index.kind == VALUE_LIST || (index.kind == VALUE_NODE && index.node->type->kind != TYPE_PRIM);
}

// NumPy pairs several tensors of indices up, and moves the picked axis to the front if an integer stands apart from the
// tensor. PyTorch does not move it. Neither case is guessed at.
static bool check_index_tensors(Eval *eval, List indices, Span span) {
    int tensors = 0, runs = 0;
    bool is_in_run = false;
    vec_each(index, &indices) {
        bool picks = is_index_tensor(*index) || value_is_dim(*index);
        tensors += is_index_tensor(*index);
        runs += picks && !is_in_run;
        is_in_run = picks;
    }
    if (tensors == 0 || (tensors == 1 && runs == 1)) return true;
    eval_error(eval, span, "a subscript takes one tensor of indices, with any integers right beside it");
    add_help(eval->ctx, "index in two steps, or use `R.index_tensor` to pair indices up");
    return false;
}

static bool select_picked(Eval *eval, SubscriptParts *selection, Value index, int result_axis, Span span) {
    if (index.kind == VALUE_LIST) index = call_named(eval, "R.const", index, span);
    if (index.kind == VALUE_NODE && index.node->type->dtype.storage == SCALAR_BOOL) {
        eval_error(eval, span, "a mask as an index would give a shape that depends on the data");
        add_help(eval->ctx, "`R.where(mask, x, other)` keeps the shape");
        return false;
    }
    selection->picked = index;
    selection->picked_axis = result_axis;
    return !failed(index);
}

static bool select_axes(Eval *eval, SubscriptParts *selection, const Type *type, List indices, Span span) {
    int ellipses = 0, taken = 0, made = 0; // the last two count the axes of the operand and of the result
    vec_each(index, &indices) {
        ellipses += index->kind == VALUE_ELLIPSIS;
        taken += index->kind != VALUE_ELLIPSIS && index->kind != VALUE_NONE;
        made += index->kind == VALUE_NONE || value_as(*index, OBJECT_SLICE) || is_index_tensor(*index);
    }
    if (!check_index_tensors(eval, indices, span)) return false;
    if (ellipses > 1) return !failed(eval_error(eval, span, "a subscript can have only one `...`"));
    if (type->rank != UNKNOWN_RANK && !eval->is_tracing && taken > type->rank)
        return !failed(eval_error(eval, span, "a tensor of rank %d cannot take %d indices", type->rank, taken));
    int axis = 0, result_axis = 0;
    vec_each(index, &indices) {
        if (index->kind == VALUE_ELLIPSIS) {
            // After `...`, axes are counted from the end.
            axis -= taken;
            result_axis -= made;
        } else if (index->kind == VALUE_NONE) {
            append(eval, selection->added, value_int(result_axis++));
        } else if (is_index_tensor(*index)) {
            if (!select_picked(eval, selection, *index, result_axis++, span)) return false;
            axis++;
        } else {
            if (!select_axis(eval, selection, axis++, *index, type, span)) return false;
            result_axis += value_as(*index, OBJECT_SLICE) != NULL;
        }
    }
    return true;
}

static Value slice_tensor(Eval *eval, Argument tensor, Value index, Span span) {
    SubscriptParts s = {.tensor = tensor};
    Value *lists[] = {&s.axes, &s.begin, &s.end, &s.strides, &s.dropped, &s.added};
    for (size_t i = 0; i < COUNT_OF(lists); i++) *lists[i] = value_new_list(eval->arena);
    if (!select_axes(eval, &s, tensor.value.node->type,
                     index.kind == VALUE_TUPLE ? *index.list : (List){.items = &index, .count = 1}, span))
        return ERROR_VALUE;
    tensor = s.tensor;
    Argument slice[] = {tensor,
                        {.value = s.axes, .span = span},
                        {.value = s.begin, .span = span},
                        {.value = s.end, .span = span},
                        {.value = s.strides, .span = span}};
    if (s.axes.list->count) tensor.value = call_operator(eval, "strided_slice", slice, s.has_strides ? 5 : 4, span);
    if (s.dropped.list->count && !failed(tensor.value))
        tensor.value =
            call_operator(eval, "squeeze", (Argument[]){tensor, {.value = s.dropped, .span = span}}, 2, span);
    if (s.added.list->count && !failed(tensor.value))
        tensor.value =
            call_operator(eval, "expand_dims", (Argument[]){tensor, {.value = s.added, .span = span}}, 2, span);
    Argument take[] = {tensor, {.value = s.picked, .span = span}, {.value = value_int(s.picked_axis), .span = span}};
    if (s.picked.kind != VALUE_NONE && !failed(tensor.value))
        tensor.value = call_operator(eval, "take", take, COUNT_OF(take), span);
    return tensor.value;
}

static Value subscript_node(Eval *eval, Argument owner, Argument index, Span span) {
    const Type *type = owner.value.node->type;
    bool is_one = value_is_integer(index.value) || index.value.kind == VALUE_UNKNOWN;
    if (type->kind == TYPE_SHAPE && type->dims && !eval->is_tracing)
        return index_items(eval, value_dims(eval->arena, type->dims, type->rank), index.value, span);
    if (type->kind == TYPE_TENSOR || (eval->is_tracing && !is_one)) return slice_tensor(eval, owner, index.value, span);
    if (type->kind == TYPE_TUPLE && !is_one) {
        Value fields = eval_items(eval, owner.value, span);
        return failed(fields) ? fields : index_items(eval, fields, index.value, span);
    }
    return call_operator(eval, "tuple_get", (Argument[]){owner, index}, 2, span);
}

Value eval_subscript(Eval *eval, Argument owner, Argument index, Span span) {
    Value value = owner.value;
    if (failed(value) || failed(index.value)) return ERROR_VALUE;
    if (!eval->is_tracing && value_holds(index.value, VALUE_UNKNOWN)) return UNKNOWN_VALUE;
    if (value.kind == VALUE_NODE) return subscript_node(eval, owner, index, span);
    if (is_void(value) || is_void(index.value)) return UNKNOWN_VALUE;
    if (value_is_sequence(value) || value.kind == VALUE_STRING) return index_items(eval, value, index.value, span);
    if (value.kind == VALUE_DICT) return look_up(eval, value.dict, index, span);
    if (value_as(value, OBJECT_WEIGHTS)) return weight_lookup(eval, value_as(value, OBJECT_WEIGHTS), index.value, span);
    eval_error(eval, span, "%s cannot be indexed", describe(value));
    if (value.kind == VALUE_TYPE) add_help(eval->ctx, "a type takes parentheses: `R.Tensor((1, 8), \"float32\")`");
    return ERROR_VALUE;
}
