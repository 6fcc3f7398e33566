"""How to call the operators of neural networks, for the comparison with TVM."""

import numpy as np
from harness.networks import softmax
from harness.op_draw import ANY, INTEGERS, case

WIDE_FLOATS = ["float32", "float32", "float64"]


def spatial_axes(op):
    return "DHW"[3 - int(next(letter for letter in op if letter.isdigit())) :]


def laid_out(layout, lengths):
    return [lengths[letter] for letter in layout]


def image_layout(d, spatial):
    return d.choice([f"NC{spatial}", f"N{spatial}C"])


def padding(d, count, most):
    return d.choice([d.randint(0, most), d.ints(count, 0, most), d.ints(2 * count, 0, most)])


@case("nn.conv1d nn.conv2d nn.conv3d nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose")
def convolution(d, op):
    spatial, is_transposed = spatial_axes(op), op.endswith("transpose")
    count, groups, dtype = len(spatial), d.choice([1, 1, 2]), d.choice(WIDE_FLOATS)
    inputs, outputs = d.ints(2, 1, 3)
    image = {"N": d.randint(1, 2), "C": inputs * groups} | {axis: d.randint(5, 7) for axis in spatial}
    kernel = {axis: d.randint(2, 3) for axis in spatial}
    options = d.some(strides=d.ints(count, 1, 2), padding=padding(d, count, 1))
    if is_transposed:
        kernel |= {"I": inputs * groups, "O": outputs}
        layouts = f"NC{spatial}", f"IO{spatial}"
        options |= d.some(output_padding=[stride - 1 for stride in options.get("strides", [1] * count)])
    else:
        kernel |= {"I": inputs, "O": outputs * groups}
        layouts = image_layout(d, spatial), d.choice([f"OI{spatial}", f"{spatial}IO", f"O{spatial}I"])
        options |= d.some(dilation=d.ints(count, 1, 2))
    x, w = d.tensor(laid_out(layouts[0], image), dtype, -1, 1), d.tensor(laid_out(layouts[1], kernel), dtype, -1, 1)
    return d.call(op, x, w, groups=groups, data_layout=layouts[0], kernel_layout=layouts[1], **options)


def draw_image(d, op):
    spatial = spatial_axes(op)
    layout = image_layout(d, spatial)
    lengths = {"N": d.randint(1, 2), "C": d.randint(1, 3)} | {axis: d.randint(5, 7) for axis in spatial}
    return d.tensor(laid_out(layout, lengths), d.choice(WIDE_FLOATS)), layout, len(spatial)


@case("nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d")
def pool(d, op):
    x, layout, count = draw_image(d, op)
    options = d.some(strides=d.ints(count, 1, 2), padding=padding(d, count, 1), ceil_mode=d.chance())
    options |= d.some(count_include_pad=d.chance()) if "avg" in op else d.some(dilation=d.ints(count, 1, 2))
    return d.call(op, x, d.ints(count, 2, 3), layout=layout, **options)


@case("nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d")
def adaptive_pool(d, op):
    x, layout, count = draw_image(d, op)
    return d.call(op, x, layout=layout, **d.some(output_size=d.ints(count, 1, 5)))


@case("image.resize2d image.resize3d")
def resize(d, op):
    x, layout, count = draw_image(d, op)
    method = d.choice(["nearest_neighbor", "linear", "cubic"][: 5 - count])
    mode = d.choice(["half_pixel", "align_corners", "asymmetric"])
    options = {"method": method, "coordinate_transformation_mode": mode, "rounding_method": "floor"}
    return d.call(op, x, [d.choice([2, 3, 5, 9]) for _ in range(count)], layout=layout, **options)


@case("image.affine_grid")
def affine_grid(d, op):
    count = d.randint(2, 3)
    theta = d.tensor([d.randint(1, 3), count, count + 1], d.choice(WIDE_FLOATS))
    return d.call(op, theta, d.ints(count, 2, 5), **d.some(align_corners=d.chance()))


@case("image.grid_sample")
def grid_sample(d, op):
    count, batch = d.randint(2, 3), d.randint(1, 2)
    x = d.tensor([batch, 2, *d.ints(count, 2, 5)], "float32")
    grid = d.tensor([batch, count, *d.ints(count, 1, 4)], "float32", -1.6, 1.6)
    method = d.choice(["nearest", "bilinear", "bicubic"][: 5 - count])
    options = d.some(method=method, padding_mode=d.choice(["zeros", "border", "reflection"]), align_corners=d.chance())
    return d.call(op, x, grid, layout="NCHW" if count == 2 else "NCDHW", **options)


@case("matmul linear")
def product(d, op):
    (rows, inner, columns), batch, dtype = d.shape(3, 3), d.shape(0, 2), d.choice([*WIDE_FLOATS, "int32", "int8"])
    left = d.tensor([*batch, rows, inner] if d.chance(0.8) else [inner], dtype)
    if op == "linear":
        return d.call(op, left, d.tensor([columns, inner], dtype), *([d.tensor([columns], dtype)] * d.randint(0, 1)))
    right = d.tensor([*d.broadcastable(batch), inner, columns] if d.chance(0.8) else [inner], dtype)
    return d.call(op, left, right, **(d.some(out_dtype="int32") if dtype == "int8" else {}))


@case("nn.softmax nn.log_softmax")
def normalised_exponential(d, op):
    shape = d.shape(1)
    return d.call(op, d.tensor(shape, d.choice(WIDE_FLOATS)), **d.some(axis=d.axis(len(shape))))


@case("astype")
def astype(d, op):
    return d.call(op, d.tensor(d.shape(), d.choice(ANY), 0, 100), d.choice(ANY))


@case("quantize dequantize")
def quantisation(d, op):
    shape, storage = d.shape(1), d.choice(["int8", "uint8", "int16"])
    axis = d.randrange(len(shape))
    x, channels = d.tensor(shape, "float32" if op == "quantize" else storage, -90, 90), [shape[axis]]
    scale, zero_point = d.tensor(channels, "float32", 0.3, 2), d.tensor(channels, "int8")
    out_dtype = storage if op == "quantize" else "float32"
    return d.call(op, x, scale, zero_point, axis=d.signed(axis, len(shape)), out_dtype=out_dtype)


@case("nn.batch_norm")
def batch_norm(d, op):
    shape, dtype = d.shape(2), d.choice(WIDE_FLOATS)
    axis = d.randrange(len(shape))
    operands = [d.tensor(shape, dtype), *(d.tensor([shape[axis]], dtype, 0.5, 2) for _ in range(4))]
    options = d.some(epsilon=0.01, center=d.chance(), scale=d.chance(), momentum=0.3)
    return d.call(op, *operands, axis=axis, training=d.chance(), **options)


@case("nn.layer_norm nn.rms_norm")
def layer_norm(d, op):
    shape = d.shape(1)
    axes = sorted(d.sample(range(len(shape)), d.randint(1, min(len(shape), 2))))
    x = d.tensor(shape, "float32")
    weights = [d.tensor([shape[axis] for axis in axes], "float32") for _ in range(1 + (op == "nn.layer_norm"))]

    def root_mean_square():
        factors = weights[0].data.reshape([length if axis in axes else 1 for axis, length in enumerate(shape)])
        return x.data / np.sqrt(np.mean(x.data**2, tuple(axes), keepdims=True) + 0.01) * factors

    options = {"axes": [d.signed(axis, len(shape)) for axis in axes], "epsilon": 0.01}
    return d.call(op, x, *weights, **options, reference=root_mean_square if op == "nn.rms_norm" else None)


@case("nn.group_norm nn.instance_norm")
def channel_norm(d, op):
    spatial, groups = d.shape(1, 2), d.randint(1, 3)
    channels, is_last = groups * d.randint(1, 2), d.chance()
    x = d.tensor([2, *spatial, channels] if is_last else [2, channels, *spatial], "float32")
    options = {"num_groups": groups} if op == "nn.group_norm" else {}
    options["channel_axis"] = len(spatial) + 1 if is_last else 1
    options["axes"] = [axis + 2 - is_last for axis in range(len(spatial))]
    return d.call(op, x, d.tensor([channels], "float32"), d.tensor([channels], "float32"), epsilon=0.01, **options)


def windowed_attention(q, k, v, window):
    """On one sequence of (steps, heads, depth), in which each step sees itself and the `window - 1` before it."""
    k, v = (np.repeat(each, q.shape[1] // each.shape[1], 1) for each in (k, v))
    is_seen = np.tri(len(q), len(k), dtype=bool) & ~np.tri(len(q), len(k), -window, dtype=bool)
    scores = np.where(is_seen, np.einsum("qhd,khd->hqk", q, k) / np.sqrt(q.shape[2]), -np.inf)
    return np.einsum("hqk,khd->qhd", softmax(scores), v)


@case("nn.attention nn.attention_bias")
def attention(d, op):
    d.is_vague = False  # unknown lengths crash TVM
    (batch, queries, heads, depth, value_depth), dtype = d.shape(5, 5), d.choice(WIDE_FLOATS)
    keys, is_windowed = queries + d.randint(0, 2), op == "nn.attention" and d.chance(0.3)
    q = d.tensor([batch, queries, heads * (1 + is_windowed), depth], dtype, -1, 1)
    k, v = d.tensor([batch, keys, heads, depth], dtype, -1, 1), d.tensor([batch, keys, heads, value_depth], dtype)
    if is_windowed:

        def reference():
            return np.stack([windowed_attention(*each, 2) for each in zip(q.data, k.data, v.data, strict=True)])

        return d.call(op, q, k, v, causal_mask="TopLeft", window_size=2, reference=reference)
    bias = [d.tensor([d.choice([batch, 1]), d.choice([heads, 1]), queries, keys], dtype)] if "bias" in op else []
    return d.call(op, q, k, v, *bias, **d.some(scale=0.3, causal_mask=d.choice([None, "TopLeft", "BottomRight"])))


@case("nn.attention_var_len")
def attention_var_len(d, op):
    d.is_vague = False
    starts = np.cumsum([0, *d.shape(2, 3)]).astype("int32")
    q, k, v = (d.tensor([1, starts[-1].item(), 2, 3], "float32") for _ in range(3))

    def reference():
        sequences = zip(*(np.split(each.data[0], starts[1:-1]) for each in (q, k, v)), strict=True)
        return np.concatenate([windowed_attention(*each, 99) for each in sequences])[None]

    return d.call(op, q, k, v, d.given(starts), d.given(np.int32(6)), causal_mask="TopLeft", reference=reference)


@case("nn.cross_entropy_with_logits")
def cross_entropy(d, op):
    shape, dtype = d.shape(1, 3), d.choice(WIDE_FLOATS)
    return d.call(op, d.tensor(shape, dtype), d.tensor(shape, dtype))


@case("nn.nll_loss")
def nll_loss(d, op):
    shape, classes, dtype = d.shape(1, 3), d.randint(2, 5), d.choice(WIDE_FLOATS)
    predictions = d.tensor([shape[0], classes, *shape[1:]], dtype)
    targets = d.tensor(shape, d.choice(INTEGERS[:2]), 0, classes - 1)
    weights = [d.tensor([classes], dtype, 0.5, 2)] if d.chance() else []
    options = d.some(reduction=d.choice(["none", "sum", "mean"]), ignore_index=d.choice([-1, 1]))
    return d.call(op, predictions, targets, *weights, **options)
