"""Seeded random TFLite graphs, rich in data movement between the operators that compute.

Each maker takes a graph and a tensor, and adds an operator that reads the tensor. It returns the result, or None if
the operator does not suit the tensor. Scales are drawn so that few results saturate.
"""

import math

import numpy as np
from harness.tflite_builder import Model, Tensor, random_values

DTYPES = ("int8", "uint8", "int16")
MAX_ELEMENTS = 20_000
MAX_WEIGHTS = 1_000_000
MAX_WINDOW_WORK = 2_000_000  # the elements of an input, times the taps of a long window
# On both sides of where Vela or the hardware draws a line: windows, argmax, pools, means and feature maps.
LIMITS = [n + step for n in (64, 128, 256, 4096, 65536) for step in (-1, 0, 1)]
COMPUTING, MOVING, WITHOUT_REFERENCE = {}, {}, {}


class Graph:
    """A graph that is being drawn, in one of these kinds or in none.

    at_limits: one axis is long.
    any_type: it may hold what the reference kernels cannot run.
    extreme: scales may be millions of times too fine or too coarse, and biases near the ends of their type.
    from_constants: it starts from a constant, so that some operators have no other operands.
    """

    def __init__(self, rng, dtype, at_limits=False, any_type=False, extreme=False, from_constants=False):
        self.rng = rng
        self.dtype = dtype
        self.at_limits = at_limits
        self.any_type = any_type
        self.extreme = extreme
        self.from_constants = from_constants
        self.max_elements = 15 * MAX_ELEMENTS if at_limits else MAX_ELEMENTS
        self.model = Model()
        self.tensors = []

    def number(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def length(self):
        return self.pick([1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 33])

    def shape(self):
        rank = self.pick([1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4, 4, 5])
        while True:
            shape = [self.length() for _ in range(rank)]
            if rank >= 4:
                shape[0] = self.pick([1, 1, 1, 1, 2, 3])
            if self.at_limits:
                shape = [self.pick([1, 1, min(n, 3), n]) for n in shape]
                shape[self.number(int(rank >= 4), rank - 1)] = self.pick(LIMITS)
            if math.prod(shape) <= self.max_elements // (2 if self.at_limits else 4):
                return tuple(shape)

    def result(self, shape, scale, dtype=None):
        """A tensor with about this scale, and any zero point that its type allows."""
        dtype = dtype or self.dtype
        limits = np.iinfo(dtype)
        middle = (limits.min + limits.max + 1) // 2
        zero_point = self.pick([limits.min, middle, self.number(limits.min, limits.max), middle + self.number(-30, 30)])
        if self.extreme and self.chance(0.6):
            scale = min(max(scale * 2.0 ** self.number(-26, 26), 1e-12), 1e12)
        return Tensor(tuple(shape), dtype, float(scale * self.rng.uniform(0.6, 1.6)), zero_point * (dtype != "int16"))

    def fresh(self, like, constant=False):
        """A new input or constant."""
        if constant:
            values = random_values(self.rng, like.shape, like.dtype)
            return self.model.constant(values, like.dtype, like.scale, like.zero_point)
        self.tensors.append(self.model.input(like.shape, like.dtype, like.scale, like.zero_point))
        return self.tensors[-1]

    def partner(self, like, same_type=False):
        """A tensor of this shape: one that the graph has already, or a new one."""
        known = [t for t in self.tensors if (t.shape, t.dtype) == (like.shape, like.dtype)]
        known = [t for t in known if not same_type or (t.scale, t.zero_point) == (like.scale, like.zero_point)]
        if known and self.chance(0.6):
            return self.pick(known)
        return self.fresh(like if same_type else self.result(like.shape, like.scale, like.dtype), self.chance(0.5))

    def op(self, builtin, inputs, results, **options):
        """Adds an operator, unless its result would be empty or large. Lists and numbers become constants."""
        for result in results if isinstance(results, list) else [results]:
            if min(result.shape, default=1) < 1 or math.prod(result.shape) > self.max_elements:
                return None
        inputs = [x if x is None or isinstance(x, Tensor) else self.model.constant(x) for x in inputs]
        made = self.model.op(builtin, inputs, results, **options)
        self.tensors += made if isinstance(made, list) else [made]
        return self.pick(made) if isinstance(made, list) else made

    def activation(self):
        return {"fused_activation_function": self.pick(["NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])}


def maker(family, *builtins, dtypes=DTYPES, ranks=range(1, 6)):
    def register(function):
        for builtin in builtins:
            family[builtin] = lambda g, x, builtin=builtin: (
                function(g, x, builtin) if (x.dtype in dtypes or g.any_type) and len(x.shape) in ranks else None
            )
        return function

    return register


def unit_scale(dtype, span):
    """The scale at which a type covers `span`."""
    return span / (np.iinfo(dtype).max - np.iinfo(dtype).min + 1)


def replaced(shape, axis, *lengths):
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


# Layers with weights


def weights_and_bias(g, x, shape, axis, per_channel=True):
    """Also gives the scale of the result."""
    channels = shape[axis]
    taps = math.prod(shape) // channels
    values = np.clip(np.rint(g.rng.normal(0, 45, shape)), -127, 127) * (g.rng.random(shape) < g.pick([1, 1, 0.4]))
    scale = g.rng.uniform(0.004, 0.02, channels if per_channel and x.dtype != "uint8" and g.chance(0.7) else 1)
    if x.dtype == "uint8":
        zero_point = g.number(100, 156)
        w = g.model.constant(np.clip(values + zero_point, 0, 255), "uint8", scale, zero_point)
    else:
        w = g.model.constant(values, "int8", scale, axis=axis)
    is_wide = x.dtype == "int16"
    bias = g.rng.normal(0, (500_000 if is_wide else 2000) * math.sqrt(taps), channels)
    if g.extreme and g.chance(0.5):
        limit = 2.0 ** (g.number(36, 42) if is_wide else 31) - 1
        bias[g.number(0, channels - 1)] = g.pick([-1, 1]) * (limit - 2 ** g.number(0, 28))
    b = g.model.constant(bias, "int64" if is_wide else "int32", np.float32(x.scale) * np.float32(scale))
    return w, b, x.scale * scale.mean() * 80 * math.sqrt(taps)


def window(g, x, largest, dilates):
    """The taps, the options and the result's height and width."""
    padding = g.pick(["SAME", "VALID"])
    taps, strides, dilations, size = [], [], [], []
    for length in x.shape[1:3]:
        taps.append(g.pick([1, 2, 3, 3, 3, 5, g.number(1, largest)]))
        if g.at_limits and length >= LIMITS[0] and g.chance(0.5):
            taps[-1] = min(g.pick(LIMITS[:9]), max(MAX_WINDOW_WORK // math.prod(x.shape), 1))
        taps[-1] = min(taps[-1], length) if padding == "VALID" else taps[-1]
        strides.append(g.pick([1, 1, 1, 1, 2, 2, 3, g.number(4, 7)]))
        dilations.append(g.pick([1, 1, 1, 1, 1, 2, g.number(3, 6)]) if dilates else 1)
        room = length if padding == "SAME" else length - (taps[-1] - 1) * dilations[-1]
        size.append(-(-room // strides[-1]))
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]} | g.activation()
    if dilates:
        options |= {"dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1]}
    return taps, options, (x.shape[0], *size)


@maker(COMPUTING, "CONV_2D", ranks=[4])
def convolution(g, x, builtin):
    taps, options, size = window(g, x, 10, dilates=True)
    groups = g.pick([n for n in range(1, 9) if x.shape[3] % n == 0]) if g.chance(0.2) else 1
    channels = groups * -(-g.length() // groups)
    if channels * math.prod(taps) * x.shape[3] > MAX_WEIGHTS:
        return None
    w, b, scale = weights_and_bias(g, x, (channels, *taps, x.shape[3] // groups), 0)
    return g.op(builtin, [x, w, b], g.result((*size, channels), scale, x.dtype), **options)


@maker(COMPUTING, "DEPTHWISE_CONV_2D", ranks=[4])
def depthwise_convolution(g, x, builtin):
    taps, options, size = window(g, x, 10, dilates=True)
    multiplier = g.pick([1, 1, 1, 2, 3])
    if multiplier * math.prod(taps) * x.shape[3] > MAX_WEIGHTS:
        return None
    w, b, scale = weights_and_bias(g, x, (1, *taps, x.shape[3] * multiplier), 3)
    result = g.result((*size, w.shape[3]), scale, x.dtype)
    return g.op(builtin, [x, w, b], result, depth_multiplier=multiplier, **options)


@maker(COMPUTING, "TRANSPOSE_CONV", ranks=[4])
def transposed_convolution(g, x, builtin):
    taps, padding = [g.number(1, 5), g.number(1, 5)], g.pick(["SAME", "VALID"])
    strides = g.pick([(2, 2), (2, 2), (1, 1), (g.number(1, 4), g.number(1, 4))])
    size = [n * s + max(k - s, 0) * (padding == "VALID") for n, s, k in zip(x.shape[1:3], strides, taps, strict=True)]
    channels = g.length()
    if channels * math.prod(taps) * x.shape[3] > MAX_WEIGHTS:
        return None
    w, b, scale = weights_and_bias(g, x, (channels, *taps, x.shape[3]), 0)
    result = g.result((x.shape[0], *size, w.shape[0]), scale / math.sqrt(math.prod(strides)), x.dtype)
    return g.op(builtin, [result.shape, w, x, b], result, padding=padding, stride_h=strides[0], stride_w=strides[1])


@maker(COMPUTING, "FULLY_CONNECTED")
def fully_connected(g, x, builtin):
    keeps = g.chance(0.5)
    depth = x.shape[-1] if keeps else math.prod(x.shape[-g.number(1, len(x.shape)) :])
    w, b, scale = weights_and_bias(g, x, (min(g.length(), MAX_WEIGHTS // depth), depth), 0, per_channel=g.chance(0.4))
    if x.dtype == "int8" and np.size(w.scale) == 1 and g.chance(0.3):
        w = g.partner(Tensor(w.shape, "int8", w.scale[0]), same_type=True)
    shape = (*x.shape[:-1], w.shape[0]) if keeps else (math.prod(x.shape) // depth, w.shape[0])
    inputs = [x, w, b if g.chance(0.7) else None]
    return g.op(builtin, inputs, g.result(shape, scale, x.dtype), keep_num_dims=keeps, **g.activation())


@maker(COMPUTING, "BATCH_MATMUL", dtypes=["int8", "int16"], ranks=[2, 3, 4])
def batch_matmul(g, x, builtin):
    if math.prod(x.shape[:-2]) > 12:
        return None
    turns_x, turns_y = g.chance(0.25), g.chance(0.4)
    rows, depth = x.shape[-2:][:: -1 if turns_x else 1]
    columns = g.pick([rows, g.length()])
    batch = tuple(g.pick([n, n, 1]) for n in x.shape[g.number(0, len(x.shape) - 2) : -2])
    batch = x.shape[:-2] if turns_x else batch  # the reference cannot both transpose and broadcast
    y = g.partner(x.like(batch + (depth, columns)[:: -1 if turns_y else 1]))
    result = g.result(
        (*x.shape[:-2], rows, columns), x.scale * y.scale * np.iinfo(x.dtype).max * math.sqrt(depth), x.dtype
    )
    return g.op(builtin, [x, y], result, adj_x=turns_x, adj_y=turns_y)


# Pools, reductions and resizing


@maker(COMPUTING, "MAX_POOL_2D", "AVERAGE_POOL_2D", ranks=[4])
def pool(g, x, builtin):
    taps, options, size = window(g, x, 11, dilates=False)
    return g.op(builtin, [x], x.like((*size, x.shape[3])), filter_height=taps[0], filter_width=taps[1], **options)


@maker(COMPUTING, "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
def reduction(g, x, builtin):
    rank, keeps = len(x.shape), g.chance(0.5)
    axes = [1, 2] if rank == 4 and g.chance(0.4) else g.rng.permutation(rank)[: g.number(1, min(rank, 3))].tolist()
    keeps = keeps or len(axes) == rank
    shape = [1 if axis in axes else n for axis, n in enumerate(x.shape) if keeps or axis not in axes]
    # The reference's SUM wraps in int16, and is wrong where the scales differ.
    if builtin == "SUM" and x.dtype == "int16" and not g.any_type:
        return None
    result = g.result(shape, x.scale / 2, x.dtype) if builtin == "MEAN" and g.chance(0.8) else x.like(shape)
    return g.op(builtin, [x, axes], result, keep_dims=keeps)


@maker(COMPUTING, "ARG_MAX", "ARG_MIN", dtypes=["int8", "uint8"], ranks=[2, 3, 4])
def index_of_extreme(g, x, builtin):
    axis, dtype = g.pick([len(x.shape) - 1, g.number(0, len(x.shape) - 1)]), g.pick(["int32", "int32", "int64"])
    return g.op(builtin, [x, axis], Tensor(replaced(x.shape, axis), dtype), output_type=dtype.upper())


@maker(COMPUTING, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", ranks=[4])
def resize(g, x, builtin):
    mode = g.pick(["align_corners", "half_pixel_centers", "neither"])
    ends = int(mode == "align_corners")
    factors = [g.pick([2, 2, 2, 4, 8])] * 2 if g.chance(0.8) else [g.number(1, 4), g.number(1, 4)]
    size = [(n - ends) * factor + ends for n, factor in zip(x.shape[1:3], factors, strict=True)]
    size = [g.length(), g.length()] if g.chance(0.15) else size
    options = {"align_corners": bool(ends), "half_pixel_centers": mode == "half_pixel_centers"}
    return g.op(builtin, [x, size], x.like((x.shape[0], *size, x.shape[3])), **options)


# Functions of each element


def broadcast_shape(g, shape):
    return g.pick([shape, shape, (), shape[-1:], tuple(g.pick([n, 1]) for n in shape)])


@maker(COMPUTING, "ADD", "SUB", "MUL", ranks=[1, 2, 3, 4, 5])
def arithmetic(g, x, builtin):
    shape = broadcast_shape(g, x.shape) if g.chance(0.9) else tuple(g.number(2, 5) if n == 1 else 1 for n in x.shape)
    y = g.partner(x.like(shape))
    scale = x.scale * y.scale * np.iinfo(x.dtype).max if builtin == "MUL" else x.scale + y.scale
    result = g.result(np.broadcast_shapes(x.shape, y.shape), scale, x.dtype)
    return g.op(builtin, g.pick([[x, y], [y, x]]), result, **g.activation())


@maker(COMPUTING, "MAXIMUM", "MINIMUM")
def extreme_of_two(g, x, builtin):
    y = g.partner(x.like(broadcast_shape(g, x.shape)), same_type=True)
    return g.op(builtin, g.pick([[x, y], [y, x]]), x.like())


@maker(COMPUTING, "SQUARED_DIFFERENCE", dtypes=["int8"], ranks=[1, 2, 3, 4])
def squared_difference(g, x, builtin):
    y = g.partner(x.like(broadcast_shape(g, x.shape)))
    return g.op(builtin, [x, y], g.result(x.shape, (x.scale + y.scale) ** 2 * 60, x.dtype))


@maker(COMPUTING, "PRELU", dtypes=["int8", "uint8"], ranks=[2, 3, 4])
def prelu(g, x, builtin):
    shape = g.pick([x.shape[-1:], (1,) * (len(x.shape) - 2) + x.shape[-1:], x.shape[1:], (1,)])
    slope = g.fresh(g.result(shape, g.pick([0.002, 0.01]), x.dtype), constant=g.chance(0.85))
    return g.op(builtin, [x, slope], g.result(x.shape, x.scale, x.dtype))


@maker(COMPUTING, "RELU", "RELU6", "RELU_N1_TO_1")
@maker(COMPUTING, "RELU_0_TO_1", "HARD_SWISH", "GELU", dtypes=["int8", "uint8"])
@maker(COMPUTING, "ABS", dtypes=["int8", "int16"])
@maker(WITHOUT_REFERENCE, "NEG", "ELU", dtypes=[])
def activation(g, x, builtin):
    if builtin == "RELU_N1_TO_1" and x.dtype == "int16" and not g.any_type:
        return None
    keeps = builtin in ("RELU6", "RELU_N1_TO_1", "RELU_0_TO_1") or g.chance(0.3)
    return g.op(builtin, [x], x.like() if keeps else g.result(x.shape, x.scale, x.dtype))


@maker(COMPUTING, "LEAKY_RELU")
def leaky_relu(g, x, builtin):
    result = x.like() if g.chance(0.3) else g.result(x.shape, x.scale, x.dtype)
    return g.op(builtin, [x], result, alpha=g.pick([0.1, 0.2, 0.01, 1.5, -0.3]))


@maker(COMPUTING, "EXP", dtypes=["int8", "int16"])
def exponential(g, x, builtin):
    return g.op(builtin, [x], g.result(x.shape, unit_scale(x.dtype, 20), x.dtype))


@maker(COMPUTING, "RSQRT", "LOG", dtypes=["int8", "int16"])
def function_of_positive(g, x, builtin):
    if x.dtype == "int16" and 128 * x.scale > 0.9:  # the reference's table of logarithms would wrap at its first step
        return None
    lowest = int(np.iinfo(x.dtype).min)
    x = g.op("ABS", [x], x.like()) if x.dtype == "int16" else g.op("QUANTIZE", [x], x.like(zero_point=lowest))
    if x is None:
        return None
    span = 8 / math.sqrt(x.scale / unit_scale(x.dtype, 1)) if builtin == "RSQRT" else 10
    return g.op(builtin, [x], g.result(x.shape, unit_scale(x.dtype, span), x.dtype))


@maker(COMPUTING, "LOGISTIC", "TANH", "SOFTMAX")
def squashing(g, x, builtin):
    lowest = int(np.iinfo(x.dtype).min)
    scale, zero_point = (1 / 128, lowest + 128) if builtin == "TANH" else (1 / 256, lowest)
    result = x.like(scale=2**-15, zero_point=0) if x.dtype == "int16" else x.like(scale=scale, zero_point=zero_point)
    # The reference ends the process on a long flat row, or on a scale that its fixed point cannot hold.
    if not 1e-4 < x.scale * np.iinfo(x.dtype).max / 128 < 8 or (builtin == "SOFTMAX" and x.shape[-1] > 250):
        return None
    if builtin == "SOFTMAX" and x.dtype == "int16" and len(x.shape) > 4:
        return None
    return g.op(builtin, [x], result, **({"beta": g.pick([1.0, 1.0, 0.6])} if builtin == "SOFTMAX" else {}))


@maker(COMPUTING, "L2_NORMALIZATION", dtypes=["int8", "uint8"], ranks=[1, 2, 3, 4])
def l2_normalisation(g, x, builtin):
    if x.shape[-1] > 8000:  # the squares of a longer row could overflow
        return None
    return g.op(builtin, [x], x.like(scale=1 / 128, zero_point=128 * (x.dtype == "uint8")))


@maker(COMPUTING, "LESS", "GREATER_EQUAL", "EQUAL", dtypes=["int8", "uint8"], ranks=[1, 2, 3, 4])
def choice_by_comparison(g, x, builtin):
    y = g.partner(x.like(broadcast_shape(g, x.shape)), same_type=x.dtype == "int16")
    if not 1e-7 < min(x.scale, y.scale) <= max(x.scale, y.scale) < 1:  # the reference would end the process
        return None
    condition = g.op(builtin, [x, y], Tensor(x.shape, "bool"))
    return g.op("SELECT_V2", [condition, x, g.partner(x.like(), same_type=True)], x.like())


@maker(COMPUTING, "QUANTIZE")
def requantise(g, x, builtin):
    others = {"int8": ["uint8"], "uint8": ["int8"], "int16": ["int8"]}[x.dtype]
    dtype = g.pick([x.dtype, x.dtype, *others])
    return g.op(builtin, [x], g.result(x.shape, x.scale * unit_scale(dtype, 1) / unit_scale(x.dtype, 1), dtype))


# Data movement


@maker(MOVING, "RESHAPE")
def reshape(g, x, builtin):
    shape, rest = [1] * g.pick([1, 2, 3, 4, 4, 4, 5]), math.prod(x.shape)
    first = int(len(shape) >= 4 and g.chance(0.8))
    for factor in range(2, rest + 1):
        while rest % factor == 0:
            shape[g.number(first, len(shape) - 1)] *= factor
            rest //= factor
    return g.op(builtin, [x, shape], x.like(shape))


@maker(MOVING, "EXPAND_DIMS", ranks=[1, 2, 3, 4])
def expand_dims(g, x, builtin):
    axis = g.number(0, len(x.shape))
    return g.op(builtin, [x, axis], x.like((*x.shape[:axis], 1, *x.shape[axis:])))


@maker(MOVING, "SQUEEZE", ranks=[2, 3, 4, 5])
def squeeze(g, x, builtin):
    if 1 not in x.shape:
        return None
    axis = g.pick([axis for axis, n in enumerate(x.shape) if n == 1])
    return g.op(builtin, [x], x.like(replaced(x.shape, axis)), squeeze_dims=[axis])


@maker(MOVING, "TRANSPOSE", ranks=[2, 3, 4, 5])
def transpose(g, x, builtin):
    axes = g.rng.permutation(len(x.shape)).tolist()
    if len(axes) == 4 and g.chance(0.6):
        axes = [0, *(axis for axis in axes if axis)]
    return g.op(builtin, [x, axes], x.like(x.shape[axis] for axis in axes))


@maker(MOVING, "CONCATENATION")
def concatenation(g, x, builtin):
    axis, same_type = g.number(0, len(x.shape) - 1), x.dtype != "uint8" or g.chance(0.5)
    lengths = [g.pick([x.shape[axis], g.length()]) for _ in range(g.number(1, 3))]
    parts = [g.partner(x.like(replaced(x.shape, axis, n)), same_type) for n in lengths]
    parts.insert(g.number(0, len(parts)), x)
    return g.op(builtin, parts, x.like(replaced(x.shape, axis, x.shape[axis] + sum(lengths))), axis=axis)


@maker(MOVING, "PACK", ranks=[1, 2, 3, 4])
def pack(g, x, builtin):
    axis, parts = g.number(0, len(x.shape)), [x] + [g.partner(x.like(), True) for _ in range(g.number(0, 2))]
    result = x.like((*x.shape[:axis], len(parts), *x.shape[axis:]))
    return g.op(builtin, parts, result, axis=axis, values_count=len(parts))


@maker(MOVING, "UNPACK", ranks=[2, 3, 4, 5])
def unpack(g, x, builtin):
    axis = g.number(0, len(x.shape) - 1)
    count = x.shape[axis]
    return g.op(builtin, [x], [x.like(replaced(x.shape, axis))] * count, axis=axis, num=count) if count < 6 else None


@maker(MOVING, "SPLIT", "SPLIT_V")
def split(g, x, builtin):
    axis = g.number(0, len(x.shape) - 1)
    length = x.shape[axis]
    if builtin == "SPLIT":
        count = g.pick([n for n in range(1, 5) if length % n == 0])
        return g.op(builtin, [axis, x], [x.like(replaced(x.shape, axis, length // count))] * count, num_splits=count)
    sizes = np.diff(sorted({0, length, g.number(0, length), g.number(0, length)})).tolist()
    return g.op(builtin, [x, sizes, axis], [x.like(replaced(x.shape, axis, n)) for n in sizes], num_splits=len(sizes))


@maker(MOVING, "SLICE", "STRIDED_SLICE")
def slicing(g, x, builtin):
    begin = [g.pick([0, g.number(0, n - 1)]) for n in x.shape]
    end = [g.pick([n, g.number(first + 1, n)]) for first, n in zip(begin, x.shape, strict=True)]
    if builtin == "SLICE":
        sizes = np.subtract(end, begin).tolist()
        return g.op(builtin, [x, begin, sizes], x.like(sizes))
    steps = [g.pick([1, 1, 1, 1, 2, 3, -1, -2]) for _ in x.shape]
    shape = [len(range(first, last, abs(step))) for first, last, step in zip(begin, end, steps, strict=True)]
    for axis, step in enumerate(steps):
        if step < 0:
            begin[axis], end[axis] = end[axis] - 1, begin[axis] - 1 - x.shape[axis]
    return g.op(builtin, [x, begin, end, steps], x.like(shape), begin_mask=0)


@maker(MOVING, "PAD", "PADV2", "MIRROR_PAD")
def pad(g, x, builtin):
    mode = g.pick(["REFLECT", "SYMMETRIC"])
    limits = [min(n - (mode == "REFLECT"), 3) if builtin == "MIRROR_PAD" else 3 for n in x.shape]
    widths = [[g.number(0, limit), g.number(0, limit)] if g.chance(0.6) else [0, 0] for limit in limits]
    if len(widths) == 4 and g.chance(0.6):
        widths[0] = widths[3] = [0, 0]
    inputs = [x, widths] + ([g.fresh(x.like(()), constant=True)] if builtin == "PADV2" else [])
    result = x.like(n + sum(width) for n, width in zip(x.shape, widths, strict=True))
    return g.op(builtin, inputs, result, **({"mode": mode} if builtin == "MIRROR_PAD" else {}))


@maker(MOVING, "TILE", dtypes=["int8", "uint8"])
def tile(g, x, builtin):
    repeats = [g.pick([1, 1, 2, 3]) for _ in x.shape]
    return g.op(builtin, [x, repeats], x.like(np.multiply(x.shape, repeats).tolist()))


@maker(MOVING, "REVERSE_V2")
def reverse(g, x, builtin):
    return g.op(builtin, [x, [g.number(0, len(x.shape) - 1)]], x.like())


@maker(MOVING, "GATHER")
def gather(g, x, builtin):
    axis = g.number(0, len(x.shape) - 1)
    indices = g.rng.integers(0, x.shape[axis], g.number(1, 6)).tolist()
    return g.op(builtin, [x, indices], x.like(replaced(x.shape, axis, len(indices))), axis=axis)


@maker(MOVING, "SPACE_TO_DEPTH", "DEPTH_TO_SPACE", dtypes=["int8", "uint8"], ranks=[4])
def shuffle(g, x, builtin):
    batch, height, width, depth = x.shape
    side = 2 if builtin == "DEPTH_TO_SPACE" else 0.5
    shape = np.array([batch, height * side, width * side, depth / side**2])
    return None if (shape % 1).any() else g.op(builtin, [x], x.like(shape.astype(int).tolist()), block_size=2)


MAKERS = COMPUTING | MOVING
ALL_MAKERS = MAKERS | WITHOUT_REFERENCE
# Drawn more often, as they are in real models.
COMMON = ["CONV_2D"] * 5 + ["DEPTHWISE_CONV_2D", "ADD", "MAX_POOL_2D", "AVERAGE_POOL_2D", "FULLY_CONNECTED"] * 2
COMMON_MOVES = ["CONCATENATION", "RESHAPE", "TRANSPOSE", "STRIDED_SLICE", "PAD"] * 2


def grow(rng, dtype, operators, length, **kinds):
    """A graph of `length` draws, or None if none of them suited it."""
    g = Graph(rng, dtype, **kinds)
    x = g.fresh(g.result(g.shape(), unit_scale(dtype, 12)), g.from_constants)
    g.tensors += [x] * g.from_constants
    for _ in range(length):
        is_moving = g.chance(0.45)
        choices = operators or ([*MOVING, *COMMON_MOVES] if is_moving else [*COMPUTING, *COMMON])
        quantised = [tensor for tensor in g.tensors if tensor.scale is not None]
        source = x if x.scale is not None and g.chance(0.8) else g.pick(quantised)
        x = next(filter(None, (ALL_MAKERS[g.pick(choices)](g, source) for _ in range(8))), x)

    read = {index for operator in g.model.graph.operators for index in operator.inputs}
    written = {index for operator in g.model.graph.operators for index in operator.outputs}
    made = [tensor for tensor in g.tensors if tensor.index in written]
    outputs = [tensor for tensor in made if tensor.index not in read or g.chance(0.1)]
    return (g.model.finish(outputs), g.model.random_inputs(rng)) if outputs else None


def random_graph(seed, dtype=None, operators=None, length=None, **kinds):
    """The bytes of a .tflite, and inputs for it; None if none of `operators` takes `dtype`.

    By default it has 1 to 8 operators of any kind. `kinds` are those of `Graph`.
    """
    rng = np.random.default_rng(seed)
    for _ in range(100):
        drawn = dtype or rng.choice(["int8", *DTYPES]).item()
        graph = grow(rng, drawn, operators, length or rng.integers(1, 9), **kinds)
        if graph:
            return graph
    return None
