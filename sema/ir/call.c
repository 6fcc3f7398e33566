#include "sema/ir/call.h"

#include <stdio.h>

#include "sema/ops/op.h"

int param_index(const Signature *signature, const char *name) {
    for (int i = 0; i < signature->count; i++) {
        Name candidate = signature->params[i].name;
        if (candidate[0] == name[0] && str_equal(candidate, name)) return i;
    }
    return -1;
}

Value arg(const Call *call, const char *name) {
    int index = param_index(call->signature, name);
    if (index >= 0) return call->args[index];
#ifdef NPUS_CHECKED
    // This is an ASSERT whose message has the two names.
    if (!call->is_lenient) {
        char message[128];
        snprintf(message, sizeof message, "`R.%s` has a parameter `%s`", call->op->name, name);
        __assert_fail(message, __FILE__, __LINE__, __func__);
    }
#endif
    return NONE_VALUE;
}

bool arg_given(const Call *call, const char *name) {
    return arg(LENIENT(call), name).kind != VALUE_NONE;
}

int64_t arg_int(const Call *call, const char *name) {
    Value value = arg(call, name);
    return value_is_integer(value) ? value.integer : 0;
}

double arg_float(const Call *call, const char *name) {
    Value value = arg(call, name);
    return value_is_number(value) ? value_to_double(value) : 0;
}

const char *arg_string(const Call *call, const char *name) {
    Value value = arg(call, name);
    return value.kind == VALUE_STRING ? value.string : NULL;
}

bool arg_is(const Call *call, const char *name, const char *string) {
    const char *given = arg_string(call, name);
    return given && str_equal(given, string);
}

DType arg_dtype(const Call *call, const char *name) {
    Value value = arg(call, name);
    return value.kind == VALUE_DTYPE ? *value.dtype : PLAIN(SCALAR_UNKNOWN);
}

int arg_ints(const Call *call, const char *name, int64_t *items, int capacity) {
    Value value = arg(call, name);
    if (value.kind == VALUE_NONE) return 0;
    List list = value_is_sequence(value) ? *value.list : (List){.items = &value, .count = 1};
    for (int i = 0; i < MIN(list.count, capacity); i++) items[i] = list.items[i].integer;
    return MIN(list.count, capacity);
}

List arg_list(const Call *call, const char *name) {
    Value value = arg(call, name);
    return value_is_sequence(value) ? *value.list : (List){0};
}

Node *arg_node(const Call *call, const char *name) {
    Value value = arg(call, name);
    return value.kind == VALUE_NODE ? value.node : NULL;
}

const Type *arg_type(const Call *call, const char *name) {
    const Node *node = arg_node(call, name);
    return node ? node->type : NULL;
}

const Tensor *arg_tensor(const Call *call, const char *name) {
    Value value = arg(call, name);
    if (value.kind == VALUE_TENSOR) return value.tensor;
    return value.kind == VALUE_NODE ? node_constant(value.node) : NULL;
}
