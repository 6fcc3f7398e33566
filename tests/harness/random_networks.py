"""Seeded random convolutional networks, tall and deep enough that a tight budget makes stripes and cascades of them.

Each block takes a graph and a feature map, and returns the next one, or None if it does not suit that map.
"""

import numpy as np
from harness.random_graphs import DTYPES, Graph, unit_scale, weights_and_bias


def depth(g):
    return g.pick([3, 8, 16, 16, 24, 32, 32, 47, 64])


def window(g, x, keeps_size):
    """The taps, the options and the shape of the result, less its depth."""
    padding = "SAME" if keeps_size else g.pick(["SAME", "SAME", "VALID"])
    taps = [min(g.pick([1, 2, 3, 3, 3, 5]), length) for length in x.shape[1:3]]
    strides = [1 if keeps_size else g.pick([1, 1, 1, 2, 2, 3]) for _ in taps]
    rooms = [n if padding == "SAME" else n - k + 1 for n, k in zip(x.shape[1:3], taps, strict=True)]
    size = [-(-room // stride) for room, stride in zip(rooms, strides, strict=True)]
    return taps, {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}, (1, *size)


def convolution(g, x, channels=None, keeps_size=False):
    taps, options, size = window(g, x, keeps_size)
    if options["padding"] == "SAME" and options["stride_h"] == 1 and g.chance(0.15):
        options["dilation_h_factor"] = 2
    w, b, scale = weights_and_bias(g, x, (channels or depth(g), *taps, x.shape[3]), 0)
    return g.op("CONV_2D", [x, w, b], g.result((*size, w.shape[0]), scale, x.dtype), **options)


def depthwise(g, x, keeps_size=False):
    taps, options, size = window(g, x, keeps_size)
    w, b, scale = weights_and_bias(g, x, (1, *taps, x.shape[3]), 3)
    result = g.result((*size, x.shape[3]), scale, x.dtype)
    return g.op("DEPTHWISE_CONV_2D", [x, w, b], result, depth_multiplier=1, **options)


def pool(g, x, keeps_size=False):
    taps, options, size = window(g, x, keeps_size)
    builtin = g.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
    return g.op(builtin, [x], x.like((*size, x.shape[3])), filter_height=taps[0], filter_width=taps[1], **options)


def activation(g, x):
    if x.dtype == "uint8":
        return None
    return g.op("LEAKY_RELU", [x], g.result(x.shape, x.scale, x.dtype), alpha=g.rng.uniform(0.1, 0.6))


def branch(g, x, channels):
    """One to three layers that keep the height and width."""
    for _ in range(g.number(0, 2)):
        x = g.pick([convolution, depthwise, pool])(g, x, keeps_size=True) or x
    return convolution(g, x, channels, keeps_size=True)


def residual(g, x):
    y = branch(g, x, x.shape[3])
    return y and g.op("ADD", g.pick([[x, y], [y, x]]), g.result(x.shape, x.scale + y.scale, x.dtype))


def gate(g, x):
    y = g.partner(x.like(g.pick([x.shape, x.shape[3:], (*x.shape[:3], 1), (1, x.shape[1], 1, 1)])))
    return g.op("MUL", [x, y], g.result(x.shape, x.scale * y.scale * np.iinfo(x.dtype).max, x.dtype))


def joined(g, x):
    axis = g.pick([3, 3, 3, 2, 1])
    parts = [g.pick([depthwise, pool])(g, x, keeps_size=True), pool(g, x, keeps_size=True), x]
    parts = [part for part in parts if (part.scale, part.zero_point) == (x.scale, x.zero_point)]
    shape = [length * len(parts) if index == axis else length for index, length in enumerate(x.shape)]
    return g.op("CONCATENATION", parts[:: g.pick([1, -1])], x.like(shape), axis=axis)


def cropped(g, x):
    begin = [0, *(g.number(0, length // 4) for length in x.shape[1:3]), 16 * (x.shape[3] > 16 and g.chance(0.5))]
    size = [length - start - g.number(0, (length - start) // 4) for length, start in zip(x.shape, begin, strict=True)]
    return g.op("SLICE", [x, begin, size], x.like(size))


def doubled(g, x):
    size = [2 * x.shape[1], 2 * x.shape[2]]
    return g.op("RESIZE_NEAREST_NEIGHBOR", [x, size], x.like((1, *size, x.shape[3])), align_corners=False)


BLOCKS = [convolution] * 4 + [depthwise, residual] * 2 + [pool, activation, gate, joined, cropped, doubled]


def random_network(seed):
    """The bytes of a .tflite, and inputs for it."""
    rng = np.random.default_rng(seed)
    g = Graph(rng, rng.choice(["int8", "int8", *DTYPES]).item())
    size = g.pick([(g.number(8, 40), g.number(2, 12))] * 4 + [(g.number(20, 90), 1), (1, g.number(20, 90))])
    x = g.fresh(g.result((1, *size, g.pick([1, 3, 8, 16])), unit_scale(g.dtype, 12)))
    x = convolution(g, x, 8, keeps_size=True)
    for _ in range(g.number(1, 7)):
        x = g.pick(BLOCKS)(g, x) or x

    read = {index for operator in g.model.graph.operators for index in operator.inputs}
    made = [tensor for tensor in g.tensors if tensor not in g.model.inputs]
    outputs = [tensor for tensor in made if tensor.index not in read or g.chance(0.05)]
    return g.model.finish(outputs), g.model.random_inputs(rng)
