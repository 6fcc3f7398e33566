// Operators of an imported model that the language lacks.
#include "sema/ops/infer.h"

static bool is_static_tensor(const Type *type) {
    return type->kind == TYPE_TENSOR && type_is_static(type);
}

static bool check_tensors(Infer *in, const char *param) {
    const Type *type = arg(in->call, param).type;
    bool fits = type->kind == TYPE_TUPLE || is_static_tensor(type);
    for (int i = 0; fits && i < type->count; i++) fits = is_static_tensor(type->fields[i]);
    return fits || infer_error(in, param, "%s needs tensors of known shape and type in `%s`", infer_name(in), param);
}

static const Type *infer_opaque(Infer *in) {
    if (!check_tensors(in, "out_ty") || (arg_given(in->call, "intermediates") && !check_tensors(in, "intermediates")))
        return NULL;
    if (arg_given(in->call, "options") && arg(in->call, "options").kind != VALUE_DICT)
        return infer_error(in, "options", "%s needs a dict of `options`", infer_name(in));
    const char *custom = arg_string(in->call, "custom");
    if (custom && (strlen(custom) % 2 || custom[strspn(custom, "0123456789abcdefABCDEF")]))
        return infer_error(in, "custom", "%s needs pairs of hexadecimal digits in `custom`", infer_name(in));
    for (int i = 0; i < 2; i++) {
        const char *param = i ? "absent" : "variables";
        Value places = arg(in->call, param);
        if (!value_is_sequence(places)) infer_set(in, param, value_tuple(in->ctx->arena, &places, 1));
    }
    return arg(in->call, "out_ty").type;
}

const Op tflite_ops[] = {
    {"tflite.operator",
     "name: str, inputs: Operands, out_ty: type, options: value = None, custom: str = None, version: int = 1, absent: "
     "ints = (), variables: ints = (), intermediates: type = None, subgraphs: Tensor = None",
     "An operator of TFLite that npus passes through to the compiled file, and cannot run.",
     OP_QUANTISED | OP_PER_CHANNEL | OP_EXTENSION, infer_opaque},
    {0},
};
