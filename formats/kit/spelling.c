#include "formats/kit/spelling.h"

#include <inttypes.h>

#include "sema/ops/layers/window.h"

const char *const nhwc_helpers[] = {"avg_pool", "conv",     "conv_transpose", "depthwise", "int16",
                                    "int8",     "max_pool", "resize",         "uint8",     NULL};

// A function of nn.nhwc, which stands for an operator on NHWC.
typedef struct Helper {
    const char *name, *op;
    const char *kernel_layout;
    const char *positional[5];
} Helper;

static const Helper helpers[] = {
    {"conv", "nn.conv2d", "OHWI", {"data", "weight", "bias", "out_dtype"}},
    {"depthwise", "nn.conv2d", "IHWO", {"data", "weight", "bias", "out_dtype"}},
    {"conv_transpose", "nn.conv2d_transpose", "OHWI", {"data", "weight", "bias", "out_dtype"}},
    {"max_pool", "nn.max_pool2d", NULL, {"data", "pool_size"}},
    {"avg_pool", "nn.avg_pool2d", NULL, {"data", "pool_size"}},
    {"resize", "image.resize2d", NULL, {"data", "size"}},
};

static bool is_listed(const char *name, const char *const *names) {
    while (*names && !str_equal(*names, name)) names++;
    return *names;
}

bool is_nhwc_helper(const char *name) {
    return is_listed(name, nhwc_helpers);
}

static const char *data_layout(const Call *call) {
    return arg_string(call, arg_given(call, "layout") ? "layout" : "data_layout");
}

static const Helper *helper_for(const Node *node) {
    const Call *call = &node->call;
    for (const Helper *helper = helpers; helper < helpers + COUNT_OF(helpers); helper++) {
        if (!node_is(node, helper->op) || !str_equal(data_layout(call), "NHWC") ||
            !type_is_static(arg_type(call, "data")) ||
            (helper->kernel_layout && !arg_is(call, "kernel_layout", helper->kernel_layout)))
            continue;
        if (!str_equal(helper->name, "depthwise") || dim_is(arg_type(call, "data")->dims[3], arg_int(call, "groups")))
            return helper;
    }
    return NULL;
}

// A tuple of equal items, as one of them.
static Value collapsed(Value value) {
    if (!value_is_sequence(value) || value.list->count == 0) return value;
    vec_each(item, value.list)
        if (!value_equal(*item, value.list->items[0])) return value;
    return value.list->items[0];
}

static bool pads_as_same(const Node *node) {
    const Call *call = &node->call;
    if (node_is(node, "nn.conv2d_transpose")) return false;
    Window window = arg_window(call, 2);
    int64_t taps[2];
    bool is_pool = arg_ints(LENIENT(call), "pool_size", taps, 2) > 0;
    for (int i = 0; i < 2; i++) {
        const WindowAxis *axis = &window.axes[i];
        int64_t reach = ((is_pool ? taps[i] : arg_type(call, "weight")->dims[i + 1].value) - 1) * axis->dilation + 1;
        int64_t total = same_padding(arg_type(call, "data")->dims[i + 1].value, reach, axis->stride);
        if (axis->before != total / 2 || axis->after != total - total / 2) return false;
    }
    return true;
}

static bool is_default_bias(const Node *node) {
    const Tensor *bias = arg_tensor(LENIENT(&node->call), "bias");
    DType data = node_operand(node, 0)->type->dtype;
    if (!bias || !data.quant || bias->dtype.storage != (data.storage == SCALAR_INT16 ? SCALAR_INT64 : SCALAR_INT32))
        return false;
    for (int64_t i = 0; i < tensor_count(bias); i++)
        if (tensor_get_int(bias, i)) return false;
    return true;
}

// Whether the type rule, or the helper, would fill in this very argument.
static bool is_implied(const Node *node, const Helper *helper, const char *param) {
    const Call *call = &node->call;
    if (str_equal(param, "out_layout")) return arg_is(call, param, data_layout(call));
    if (str_equal(param, "roi")) return value_equal(collapsed(arg(call, param)), value_float(0));
    if (str_equal(param, "bias")) return is_default_bias(node);
    if (str_equal(param, "groups")) return helper && str_equal(helper->name, "depthwise");
    if (helper && str_ends_with(param, "layout")) return true;
    if (!str_equal(param, "out_dtype") || !node->type->dtype.quant || node->operand_count == 0) return false;
    DType first = node_operand(node, 0)->type->dtype;
    return str_ends_with(call->op->name, "softmax") ? first.storage == node->type->dtype.storage
                                                    : dtype_equal(first, node->type->dtype);
}

// False if the argument can be left out.
static bool spell_argument(Context *ctx, const Node *node, const Helper *helper, const OpParam *param,
                           SpeltArgument *spelt) {
    static const char *const per_axis[] = {"dilation", "output_padding", "padding", "pool_size", "strides", NULL};
    const char *name = param->name;
    Value value = arg(&node->call, name), fallback = param->fallback;
    if (arg_given(&node->call, "dilation") && is_listed(name, per_axis))
        value = collapsed(value), fallback = collapsed(fallback);
    if (!param->is_required && !str_equal(name, "pool_size") &&
        (value_equal(value, fallback) || is_implied(node, helper, name)))
        return false;
    if (helper && str_equal(name, "padding") && pads_as_same(node)) value = value_string(ctx, "same");
    bool is_weight = str_equal(name, "weight") || (node_is(node, "matmul") && str_equal(name, "x2"));
    const char *role = is_weight                                   ? "w"
                       : str_equal(name, "bias")                   ? "b"
                       : name[0] == 'x' || str_equal(name, "data") ? "value"
                                                                   : name;
    *spelt = (SpeltArgument){helper && str_starts_with(name, "coordinate") ? "coordinates" : name, role, value};
    return true;
}

static bool is_relu6(const Node *node) {
    return node_is(node, "clip") && value_equal(arg(&node->call, "min"), value_int(0)) &&
           value_equal(arg(&node->call, "max"), value_int(6));
}

Spelling spell_call(Context *ctx, const Node *node) {
    const Signature *signature = node->call.signature;
    const Helper *helper = helper_for(node);
    Spelling spelling = {helper ? helper->name : is_relu6(node) ? "nn.relu6" : node->call.op->name};

    // First the parameters that may go by position, then the others.
    int order[MAX_OP_PARAMS], positional = 0, count;
    if (helper)
        for (; helper->positional[positional]; positional++)
            order[positional] = param_index(signature, helper->positional[positional]);
    else
        for (; positional < signature->count; positional++) {
            const OpParam *param = &signature->params[positional];
            if (!param->is_required && (param->kind != PARAM_TENSOR || param->is_extension) &&
                !(node_is(node, "permute_dims") && positional == 1))
                break;
            order[positional] = positional;
        }
    count = positional;
    for (int i = 0; i < signature->count; i++)
        if (helper ? !is_listed(signature->params[i].name, helper->positional) : i >= positional) order[count++] = i;

    for (int i = 0; i < count; i++) {
        const OpParam *param = &signature->params[order[i]];
        SpeltArgument *spelt = &spelling.arguments[spelling.count];
        if ((is_relu6(node) && param->kind == PARAM_NUMBER) || !spell_argument(ctx, node, helper, param, spelt))
            continue;
        if (i < positional && i == spelling.count) spelt->keyword = NULL;
        spelling.count++;
    }
    return spelling;
}

const char *spell_subscript(Context *ctx, const Node *node) {
    const Call *call = &node->call;
    if (node_is(node, "tuple_get")) return value_text(ctx, arg(call, "index"));
    if (!node_is(node, "strided_slice") || !type_is_static(node->type) || !type_is_static(arg_type(call, "x")))
        return NULL;
    Text text = {ctx->arena};
    List axes = arg_list(call, "axes");
    int64_t next = 0;
    for (int i = 0; i < axes.count; i++, next++) {
        int64_t axis = axes.items[i].integer, begin = arg_list(call, "begin").items[i].integer;
        int64_t stride = arg_list(call, "strides").items[i].integer, count = node->type->dims[axis].value;
        if (axis < next || stride < 1 || count < 1) return NULL;
        if (i) text_append(&text, ", ");
        if (i == 0 && axis > 1 && axis == node->type->rank - 1) text_append(&text, "..., "), next = axis;
        for (; next < axis; next++) text_append(&text, ":, ");
        text_printf(&text, "%" PRId64 ":%" PRId64, begin, begin + (count - 1) * stride + 1);
        if (stride > 1) text_printf(&text, ":%" PRId64, stride);
    }
    return axes.count ? text_string(&text) : NULL;
}
