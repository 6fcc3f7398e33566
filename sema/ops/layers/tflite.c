// Operators of an imported model that the language lacks.
#include "sema/ops/infer.h"

static const Type *infer_opaque(Infer *in) {
    const Type *result = arg(in->call, "out_ty").type;
    if (type_is_static(result)) return result;
    return infer_error(in, "out_ty", "%s needs every length and element type of its result", infer_name(in));
}

const Op tflite_ops[] = {
    {"tflite.operator",
     "name: str, inputs: Operands, out_ty: type, options: value = None, custom: str = None, version: int = 1, absent: "
     "ints = (), variables: ints = (), intermediates: type = None",
     "An operator of TFLite that passes through to the compiled file. `custom` holds a custom operator's options in "
     "hexadecimal; `absent` and `variables` are the places of inputs that are left out or updated in place.",
     OP_QUANTISED | OP_PER_CHANNEL | OP_EXTENSION, infer_opaque},
    {0},
};
