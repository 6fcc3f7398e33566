"""Graphs for testing the standard rules: random ones that invite them, and a quantised NCHW network."""

import numpy as np


def constant(array):
    return f'R.const({np.asarray(array).tolist()}, "{np.asarray(array).dtype}")'


class RandomGraph:
    """A function of one NCHW image of `dtype`. NumPy arrays stand in for its values, to keep track of shapes."""

    def __init__(self, seed, dtype):
        self.rng = np.random.default_rng(seed)
        self.dtype = dtype
        self.is_float = dtype == "float32"
        self.input = self.data((1, *self.rng.integers(2, 6, 3)))
        self.values = [("x", self.input.shape)]
        self.lines = []
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.lines) < 40:
            name, shape = self.pick(self.values[-3:])
            made = self.pick(steps)(name, shape)
            if made and 0 < np.prod(made[1]) <= 2000:
                self.values.append((f"v{len(self.values)}", tuple(map(int, made[1]))))
                self.lines.append(f"    {self.values[-1][0]} = {made[0]}")
        self.results = [name for name, _ in self.values[-3:] + self.values[10:-3:9]]

    def text(self):
        head = f'@R.function\ndef main(x: R.Tensor({self.input.shape}, "{self.dtype}")):'
        return "\n".join([head, *self.lines, f"    return ({', '.join(self.results)})", ""])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def data(self, shape, scale=1.0):
        values = self.rng.uniform(-scale, scale, shape) if self.is_float else self.rng.integers(-3, 4, shape)
        return np.asarray(values, self.dtype)

    def step_unary(self, x, shape):
        forms = ["R.nn.relu({})", "-{}", "R.abs({})", "R.clip({}, -1, 2)", "R.nn.relu6({})", "R.maximum({}, 0)"]
        forms += ["{} + 0", "{} * 1", "{} - 0", "R.concat([{}], axis=-1)"] + ["R.tanh({})"] * self.is_float
        return self.pick(forms).format(x), shape

    def step_constant(self, x, shape):
        axis = self.rng.integers(len(shape))
        lengths = self.pick([(), shape[-1:], (shape[axis],) + (1,) * (len(shape) - 1 - axis)])
        return f"{x} {self.pick('+*')} {constant(self.data(lengths))}", shape

    def step_binary(self, x, shape):
        other = self.pick([name for name, lengths in self.values if lengths == shape])
        return self.pick(["{} + {}", "{} - {}", "R.maximum({}, {})", "{} + -{}"]).format(x, other), shape

    def step_transpose(self, x, shape):
        axes = tuple(self.rng.permutation(len(shape)).tolist())
        axes = self.pick([axes, (0, 2, 3, 1), (0, 3, 1, 2)]) if len(shape) == 4 else axes
        return f"R.permute_dims({x}, {axes})", [shape[axis] for axis in axes]

    def step_reshape(self, x, shape):
        if len(shape) < 4:
            return f"R.expand_dims({x}, 0)", (1, *shape)
        lengths = self.pick([shape, shape[::-1], (shape[0], int(np.prod(shape[1:])))])
        return f"R.reshape({x}, {lengths})", lengths

    def step_slice(self, x, shape):
        axis = int(self.rng.integers(len(shape)))
        begin, end, step = self.pick([0, 0, 1]), shape[axis] - self.pick([0, 0, 1]), self.pick([1, 1, 2])
        lengths = [len(range(begin, end, step)) if i == axis else n for i, n in enumerate(shape)]
        return f"R.strided_slice({x}, [{axis}], [{begin}], [{end}], [{step}])", lengths

    def step_concat(self, x, shape):
        axis = int(self.rng.integers(len(shape)))
        if shape[axis] > 1 and self.rng.integers(2):
            return f"R.concat(R.split({x}, [1], axis={axis}), axis={axis})", shape
        fits = [(name, s) for name, s in self.values if s[:axis] + s[axis + 1 :] == shape[:axis] + shape[axis + 1 :]]
        other, lengths = self.pick([value for value in fits if len(value[1]) == len(shape)])
        parts = self.pick([f"{x}, {other}", f"{other}, {x}"])
        return f"R.concat([{parts}], axis={axis})", (*shape[:axis], shape[axis] + lengths[axis], *shape[axis + 1 :])

    def step_reduce(self, x, shape):
        axis = int(self.rng.integers(len(shape)))
        return f"R.{self.pick(['sum', 'max'])}({x}, {axis}, keepdims=True)", (*shape[:axis], 1, *shape[axis + 1 :])

    def step_matmuls(self, x, shape):
        first, second = (constant(self.data((shape[-1], 3), 0.5)) for _ in range(2))
        return self.pick([f"R.matmul({x}, {first})", f"R.matmul({x}, {first}) - R.matmul({x}, {second})"]), (
            *shape[:-1],
            3,
        )

    def step_convolution(self, x, shape):
        if len(shape) != 4:
            return None
        batch, channels, height, width = shape
        groups, pad = self.pick([1, channels]), self.pick([0, 1])
        outputs = 3 if groups == 1 else channels
        weights = constant(self.data((outputs, channels // groups, 2, 1), 0.5))
        padded = f"R.nn.pad({x}, [0, 0, 0, 0, {pad}, 0, 0, {pad}])"
        y = f"R.nn.conv2d({padded}, {weights}, padding=(0, 0, 1, 0), groups={groups})"
        if self.is_float and self.rng.integers(2):
            gamma, beta, mean = (constant(self.data(outputs)) for _ in range(3))
            variance = constant(self.data(outputs) + np.float32(2))
            y = f"R.nn.batch_norm({y}, {gamma}, {beta}, {mean}, {variance}, axis=1, training=False)[0]"
        return y, (batch, outputs, height + pad, width + pad)

    def step_pool(self, x, shape):
        return (f"R.nn.max_pool2d({x}, 2, padding=(1, 1, 0, 0))", shape) if len(shape) == 4 else None


def quantised_nchw_network(seed):
    """A small classifier as an exporter writes it: floats between R.dequantize and R.quantize, in NCHW."""
    rng = np.random.default_rng(seed)

    def weights(*shape):
        scales = rng.uniform(0.8, 1.2, shape[0]).astype(np.float32) / np.float32(50 * np.sqrt(np.prod(shape[1:])))
        stored = constant(rng.integers(-127, 128, shape, np.int8))
        return f"R.dequantize({stored}, {constant(scales)}, {constant(np.zeros(shape[0], np.int8))}, axis=0)"

    def bias(count):
        return constant(rng.uniform(-0.3, 0.3, count).astype(np.float32))

    stored_bias = f'R.dequantize({constant(rng.integers(-300, 300, 8, np.int32))}, R.const(0.001), R.const(0, "int32"))'
    return f"""
def stored(x, scale, zero_point):
    return R.quantize(x, R.const(scale, "float32"), R.const(zero_point, "int8"), out_dtype="int8")

def real(x, scale, zero_point):
    return R.dequantize(x, R.const(scale, "float32"), R.const(zero_point, "int8"))

def rounded(x, scale, zero_point):
    return real(stored(x, scale, zero_point), scale, zero_point)

@R.function
def main(image: R.Tensor((1, 3, 16, 16), "int8")):
    x = real(image, 1 / 64, 0)
    stem = R.nn.conv2d(x, {weights(8, 3, 3, 3)}, padding=1) + R.reshape({bias(8)}, (1, 8, 1, 1))
    stem = rounded(R.nn.relu(stem), 0.03, -128)
    pooled = rounded(R.nn.max_pool2d(stem, 2, strides=2), 0.03, -128)
    padded = R.nn.pad(pooled, [0, 0, 0, 0, 1, 1, 1, 1])
    spread = R.nn.conv2d(padded, {weights(8, 1, 3, 3)}, groups=8) + R.reshape({stored_bias}, (8, 1, 1))
    spread = rounded(R.clip(spread, 0, 6), 6 / 255, -128)
    mixed = rounded(R.nn.conv2d(spread, {weights(8, 8, 1, 1)}), 0.1, 3)
    summed = rounded(R.nn.relu(mixed + pooled), 0.06, -128)
    squeezed = rounded(R.nn.adaptive_avg_pool2d(summed, (1, 1)), 0.04, -128)
    gate = rounded(R.sigmoid(rounded(R.nn.conv2d(squeezed, {weights(8, 8, 1, 1)}), 0.1, 0)), 1 / 256, -128)
    gated = rounded(summed * gate, 0.05, -128)
    joined = rounded(R.concat([gated, spread], axis=1), 0.05, -128)
    small = rounded(R.nn.avg_pool2d(joined, 4, strides=4), 0.04, -128)
    logits = R.linear(R.reshape(small, (1, 64)), {weights(10, 64)}, {bias(10)})
    return stored(logits, 0.1, 5)
"""
