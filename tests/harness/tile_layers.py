"""Seeded random layers for the tile targets, each with NumPy's result and a bound on the error.

Integers are exact. A float product may be off by three roundings of its result and its bias, and by 2^-20 of the sum of
its terms' magnitudes. A float graph may be off by 16 roundings of 1 + its largest value, for each of its operators.
"""

import math
from dataclasses import dataclass

import numpy as np
from harness.tile import UNIT_ROUNDOFF, Model, convolve, pool, softmax, standardised


@dataclass
class Engine:
    rows: int
    columns: int
    depth_bytes: int
    types: tuple
    has_tf32_and_mx: bool = False


ENGINES = {
    "example-npu": Engine(16, 16, 32, ("int8", "int16", "float16", "float32")),
    "cube-npu": Engine(16, 16, 32, ("int8", "float16", "float32"), True),
    "cube-npu-24": Engine(16, 16, 32, ("int8", "float16", "float32"), True),
    "tiny_npu.npus": Engine(8, 8, 16, ("int8", "float16")),
}


def narrow_floats(exponent_bits, fraction_bits):
    """The value of each code, as if none were special."""
    codes = np.arange(2 ** (1 + exponent_bits + fraction_bits))
    exponent, fraction = codes >> fraction_bits & 2**exponent_bits - 1, codes % 2**fraction_bits / 2**fraction_bits
    size = (fraction + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - 2 ** (exponent_bits - 1) + 1)
    return np.where(codes < len(codes) // 2, size, -size)


NARROW = {
    "float8_e4m3fn": narrow_floats(4, 3),
    "float8_e5m2": narrow_floats(5, 2),
    "float4_e2m1fn": narrow_floats(2, 1),
}


def to_tf32(x, ties):
    fraction, exponent = np.frexp(x.astype("float64"))
    steps = np.rint(fraction * 2**11) if ties == "even" else np.trunc(fraction * 2**11 + np.copysign(0.5, fraction))
    return np.ldexp(steps, exponent - 11)


class Layer(Model):
    """After it is made, `result`, `expected` and `bound` are for `check`, and `features` says what it exercises."""

    def __init__(self, seed, engine):
        super().__init__(seed)
        self.engine, self.features = engine, set()
        kinds = [self.matmul] * 3 + [self.convolution] * 4 + [self.graph] * 3
        self.pick(kinds + [self.tf32, self.mx] * engine.has_tf32_and_mx)()

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def number(self, low, high):
        """Small ones are the likeliest."""
        return int(math.exp(self.random.uniform(math.log(low), math.log(high + 1))))

    def maybe(self, feature, odds=0.3):
        if self.random.random() >= odds:
            return False
        self.features.add(feature)
        return True

    def lanes(self, dtype):
        return self.engine.depth_bytes // np.dtype(dtype).itemsize

    def matrix(self, value, constant=False):
        """The text of a matrix that may be stored transposed, or in NZ."""
        swapped = (*range(value.ndim - 2), value.ndim - 1, value.ndim - 2)
        if self.maybe("transposed", 0.25):
            return f"R.permute_dims({self.given(value.transpose(swapped), constant)}, {swapped})"
        lanes = self.lanes(value.dtype)
        if value.shape[-1] % lanes == 0 and self.maybe("nz", 0.6):
            return f"from_nz({self.given(value.reshape(*value.shape[:-1], -1, lanes).swapaxes(-2, -3), constant)})"
        return self.given(value, constant)

    def matmul_shapes(self):
        m, k, n = self.number(1, 300), self.number(1, 700), self.number(1, 300)
        if self.random.random() < 0.3:
            k, n = -(-k // 32) * 32, -(-n // 32) * 32
        batch = [self.number(1, 3) for _ in range(self.pick([0, 0, 1, 2]))]
        own = [[self.pick([length, length, 1]) for length in batch[self.pick([0, 0, 1]) :]] for _ in range(2)]
        return (*own[0], m, k), (*own[1], k, n)

    def pin(self, text, k_unit, ka_unit=None, may_split=False):
        if not self.maybe("pinned"):
            return text
        m, n, k = (unit * self.number(1, 3) for unit in (self.engine.rows, self.engine.columns, k_unit))
        sizes = {"m": m, "n": n, "k": k, "ka": (ka_unit or k) * self.number(1, 2), "kb": k * self.number(1, 3)}
        sizes |= {"outer": self.pick(["m", "n"])} | ({} if ka_unit else {"m1": m * self.number(1, 2), "n1": n})
        pins = [f"{key}={value!r}" for key, value in sizes.items() if self.random.random() < 0.7]
        if may_split and self.maybe("split_k", 0.6):
            pins = [f"k={k}", f"ka={sizes['ka']}", f"kb={sizes['kb']}", "split_k=True"]
        return f"R.pin_tiles({', '.join([text, *pins])})"

    def finish(self, text, sums, magnitudes, dtype, axis):
        """Adds what a product's first step and its store may take on."""
        row = (sums.shape[axis],) + (1,) * (sums.ndim - 1 - axis % sums.ndim)
        parts = np.abs(sums)
        if self.maybe("bias", 0.5):
            bias = self.draw(row, "int16" if dtype == "int32" else dtype).astype(dtype)
            text, sums, parts = (
                f"({text} + {self.given(bias, self.pick([True, False]))})",
                sums + bias,
                parts + abs(bias),
            )
        if dtype == "int32":
            sums, parts, magnitudes = sums.astype("int64").astype("int32"), 0, 0
        if self.maybe("scale"):
            scale = 2.0 ** -self.random.integers(0, 4, self.pick([row, ()]))
            if dtype == "int32":
                text, dtype, scale = f'R.astype({text}, "float32")', "float32", scale * self.pick([1.5, 0.1])
                parts = np.abs(sums.astype("float64"))
            scale = np.asarray(scale).astype(dtype)
            text, sums = (
                f"({text} * {self.given(scale, self.pick([True, True, False]))})",
                sums * scale.astype("float64"),
            )
        if self.maybe("relu", 0.4):
            text, sums = f"R.nn.relu({text})", np.maximum(sums, 0)
        bound = 0 if dtype == "int32" else 3 * UNIT_ROUNDOFF[dtype] * parts + 2**-20 * magnitudes + 2**-24
        if axis == -1 and sums.shape[-1] % 16 == 0 and self.maybe("nz", 0.5):
            text = f"to_nz({text}, 16)"
            sums, bound = [
                np.broadcast_to(x, sums.shape).reshape(*sums.shape[:-1], -1, 16).swapaxes(-2, -3) for x in (sums, bound)
            ]
        self.result, self.expected, self.bound = text, sums, bound

    def product_types(self):
        dtype = self.pick(self.engine.types)
        return dtype, "int32" if "int" in dtype else self.pick([dtype, "float32"])

    def finish_matmul(self, text, a, b, out, k_unit):
        a, b = a.astype("float64"), b.astype("float64")
        self.finish(self.pin(text, k_unit, may_split=out != "float16"), a @ b, abs(a) @ abs(b), out, -1)

    def matmul(self):
        dtype, out = self.product_types()
        a, b = [self.draw(shape, dtype) for shape in self.matmul_shapes()]
        text = f'R.matmul({self.matrix(a)}, {self.matrix(b, self.pick([True, False]))}, out_dtype="{out}")'
        self.finish_matmul(text, a, b, out, self.lanes(dtype))

    def tf32(self):
        self.features.add("tf32")
        a, b = [self.draw(shape, "float32") for shape in self.matmul_shapes()]
        a = (a.view("uint32") & np.uint32(0xFFFFF000)).view("float32")  # half of these are ties
        ties = self.pick(["even", "away"])
        text = f'R.matmul_tf32({self.matrix(a)}, {self.matrix(b, self.pick([True, False]))}, ties="{ties}")'
        self.finish_matmul(text, to_tf32(a, ties), to_tf32(b, ties), "float32", self.lanes("float32"))

    def mx_operand(self, shape, axis, dtype):
        values = NARROW[dtype]
        codes = self.random.choice(np.flatnonzero(abs(values) <= 448), shape).astype("uint8")
        if dtype == "float4_e2m1fn":
            text = f'R.astype({self.given(values[codes].astype("float32"), constant=True)}, "{dtype}")'
        else:
            text = f'R.bitcast({self.matrix(codes)}, "{dtype}")'
        blocks = list(shape)
        blocks[axis] = -(-shape[axis] // 32)
        exponents = self.random.integers(120, 130, blocks).astype("uint8")
        scales = np.take(2.0 ** (exponents - 127.0), np.arange(shape[axis]) // 32, axis)
        return f'{text}, R.bitcast({self.matrix(exponents)}, "float8_e8m0fnu")', values[codes] * scales

    def mx(self):
        self.features.add("mx")
        shapes, types = self.matmul_shapes(), [self.pick(list(NARROW)[:2]), self.pick(list(NARROW))]
        left, a = self.mx_operand(shapes[0], -1, types[0])
        right, b = self.mx_operand(shapes[1], -2, types[1])
        self.finish_matmul(f"R.matmul_mx({left}, {right})", a, b, "float32", math.lcm(64, self.lanes("int8")))

    def window(self, spatial):
        """Taps, strides, padding, dilation, and lengths that hold a window."""
        taps = [self.number(1, [0, 9, 5, 3][spatial]) for _ in range(spatial)]
        strides, dilation = [[self.pick([1, 1, 1, 2, 3]) for _ in taps] for _ in range(2)]
        padding = [self.pick([0, 0, 1, 2, 3]) for _ in taps * 2]
        reach = [
            (count - 1) * gap + 1 - sum(padding[i::spatial])
            for i, (count, gap) in enumerate(zip(taps, dilation, strict=True))
        ]
        return (
            taps,
            strides,
            padding,
            dilation,
            [max(least, self.number(1, [0, 900, 48, 10][spatial])) for least in reach],
        )

    def convolution(self):
        spatial, (dtype, out) = self.pick([1, 2, 2, 2, 3]), self.product_types()
        self.features.add(f"conv{spatial}d")
        taps, strides, padding, dilation, lengths = self.window(spatial)
        groups, inputs, outputs = 1, self.number(1, 100), self.number(1, 100)
        if self.maybe("grouped", 0.4):
            groups, inputs, outputs = self.number(2, 40), self.pick([1, 1, 2, 5, 20]), self.pick([1, 1, 2, 7])
        if self.maybe("whole blocks", 0.3):
            groups, inputs = min(groups, 3), self.lanes(dtype) * self.number(1, 3)
        x = self.draw((self.number(1, 2), groups * inputs, *lengths), dtype)
        w = self.draw((groups * outputs, inputs, *taps), dtype)
        letters, order = "DHW"[3 - spatial :], list(range(spatial + 2))
        if self.maybe("channels last", 0.4):
            order = [0, *order[2:], 1]
        data, kernel = ["".join((first + letters)[axis] for axis in order) for first in ("NC", "OI")]
        operands = f"{self.given(x.transpose(order))}, {self.given(w.transpose(order), self.pick([True, False]))}"
        window = (strides, padding, dilation, groups)
        text = f'R.nn.conv{spatial}d({operands}, *{window}, "{data}", "{kernel}", out_dtype="{out}")'
        text = self.pin(text, self.lanes(dtype), self.lanes(dtype) * math.prod(taps[-2:]))
        sums, sizes = convolve(x, w, *window), convolve(abs(x.astype("float64")), abs(w.astype("float64")), *window)
        self.finish(text, sums.transpose(order), sizes.transpose(order), out, order.index(1))

    def graph(self):
        """Vector work, views and small convolutions, mixed."""
        self.features.add("graph")
        dtype = self.pick(["float16", "float32", "int8", "int32"])
        shape = (self.number(1, 2), self.number(1, 70), self.number(1, 30), self.number(1, 30))
        values, largest = [self.tensor(shape, dtype)], 1
        moves = [self.permute, self.reshape, self.slice, self.concat, self.pad, self.arithmetic, self.pool, self.reduce]
        moves += [self.small_convolution] * 3 * (dtype in self.engine.types)
        moves += [self.activation, self.activation, self.normalise] * ("float" in dtype)
        for _ in range(self.number(2, 9)):
            text, y = self.pick(moves)(*values[-1], values)
            y = y.astype(dtype if "float" in dtype else "int64").astype(dtype)
            if y.size < 200_000:
                values.append((self.bind(text), y))
                largest = max(largest, abs(y.astype("float64")).max())
        self.result, self.expected = values[-1]
        self.bound = 16 * UNIT_ROUNDOFF.get(dtype, 0) * (1 + largest) * len(self.lines)

    def permute(self, name, x, _):
        axes = self.random.permutation(4).tolist()
        return f"R.permute_dims({name}, {axes})", x.transpose(axes)

    def reshape(self, name, x, _):
        shape, (source, target) = list(x.shape), self.random.permutation(4)[:2]
        factor = self.pick([n for n in range(1, shape[source] + 1) if shape[source] % n == 0])
        shape[source] //= factor
        shape[target] *= factor
        return f"R.reshape({name}, {shape})", x.reshape(shape)

    def slice(self, name, x, _):
        axis, step = self.pick(range(4)), self.pick([1, 1, 2, 3])
        start = self.number(1, x.shape[axis]) - 1
        cut = range(start, x.shape[axis], step)
        return f"R.strided_slice({name}, [{axis}], [{start}], [{cut.stop}], [{step}])", x.take(cut, axis)

    def concat(self, name, x, values):
        axis = self.pick(range(4))
        fitting = [v for v in values if np.array_equal(np.delete(v[1].shape, axis), np.delete(x.shape, axis))]
        parts = [self.pick(fitting) for _ in range(self.number(1, 2))]
        parts.insert(self.pick(range(len(parts) + 1)), (name, x))
        return f"R.concat([{', '.join(n for n, _ in parts)}], axis={axis})", np.concatenate([v for _, v in parts], axis)

    def pad(self, name, x, _):
        widths = [self.pick([0, 0, 0, 1, 2]) for _ in range(8)]
        return f"R.nn.pad({name}, {widths}, pad_value=3.0)", np.pad(x, np.reshape(widths, (4, 2)), constant_values=3)

    def arithmetic(self, name, x, values):
        shape = tuple(self.pick([length, 1]) for length in x.shape[self.pick(range(5)) :])
        earlier = [value for value in values if value[1].shape == x.shape]
        other, y = (
            self.pick(earlier) if self.random.random() < 0.5 else self.tensor(shape, x.dtype, self.pick([True, False]))
        )
        cannot_overflow = x.dtype.kind == "i" or float(abs(x).max()) < 9
        op = self.pick(["add", "subtract", "maximum", "minimum"] + ["multiply"] * cannot_overflow)
        return f"R.{op}({name}, {other})", getattr(np, op)(x, y)

    def pool(self, name, x, _):
        kind = self.pick(["max", "avg"]) if x.dtype != "int32" else "max"
        taps = [self.number(1, min(length, 4)) for length in x.shape[2:]]
        window = (taps, [self.number(1, 3), self.number(1, 3)], [self.pick(range(count)) for count in taps * 2], [1, 1])
        return f"R.nn.{kind}_pool2d({name}, *{window})", pool(x, kind, *window)

    def reduce(self, name, x, _):
        axes = tuple(sorted(self.random.permutation(4)[: self.number(1, 2)].tolist()))
        op = self.pick(["max", "min", "mean" if x.dtype.kind == "f" else "sum"])
        wide = x.astype("float64" if x.dtype.kind == "f" else "int64")
        return f"R.{op}({name}, {axes}, keepdims=True)", getattr(np, op)(wide, axes, keepdims=True)

    def small_convolution(self, name, x, _):
        taps, groups = self.pick([1, 3]), self.pick([1, x.shape[1]])
        w = self.draw((groups if groups > 1 else self.number(1, 70), x.shape[1] // groups, taps, taps), x.dtype)
        w = w if x.dtype.kind == "i" else (w / math.sqrt(w[0].size)).astype(x.dtype)
        window = ([self.number(1, 2)] * 2, [taps // 2] * 4, [1, 1], groups)
        return f"R.nn.conv2d({name}, {self.given(w, constant=True)}, *{window})", convolve(x, w, *window)

    def activation(self, name, x, _):
        op, function = self.pick(list(ACTIVATIONS.items()))
        return f"R.{op}({name})", function(x.astype("float64"))

    def normalise(self, name, x, _):
        axis, wide = self.pick(range(4)), x.astype("float64")
        if wide.std(axis).min() < 0.3 or self.random.random() < 0.5:  # a norm would magnify the errors before it
            return f"R.nn.softmax({name}, {axis})", softmax(wide, axis)
        (gain, gamma), (offset, beta) = [
            self.tensor((x.shape[axis],), x.dtype, self.pick([True, False])) for _ in range(2)
        ]
        along = (-1,) + (1,) * (3 - axis)
        y = standardised(wide, axis) * gamma.reshape(along) + beta.reshape(along)
        return f"R.nn.layer_norm({name}, {gain}, {offset}, [{axis}])", y


class Stack(Layer):
    """Products and vector work that each feed the next, as in a cascade. Most are in int8, which is exact."""

    def __init__(self, seed, engine):
        Model.__init__(self, seed)
        self.engine, self.features = engine, set()
        dtype = self.pick(["int8", "int8", "float32" if "float32" in engine.types else "float16"])
        shape = (self.number(1, 3), self.channels(dtype), self.number(3, 40), self.number(2, 20))
        values = [self.tensor(shape, dtype)]
        products = [self.windowed] * 3 + [self.dense]
        others = [self.arithmetic] * 3 + [self.pool] * 2 + [self.permute, self.reshape, self.reduce]
        for _ in range(self.number(3, 7)):
            text, y = self.pick(self.pick([products, products, others]))(*values[-1], values)
            if y.size < 100_000:
                values.append((self.bind(text), y.astype(dtype if "float" in dtype else "int64").astype(dtype)))
        # An inner value that is also a result must reach the main memory whole.
        results = [self.pick(values[1:] or values)] * self.maybe("inner result") + values[-1:]
        self.result = f"R.concat([{', '.join(f'R.reshape({name}, (-1,))' for name, _ in results)}])"
        self.expected = np.concatenate([y.ravel() for _, y in results])
        if len(results) == 1:
            self.result, self.expected = results[0]
        largest = max(abs(y.astype("float64")).max() for _, y in values)
        self.bound = 16 * UNIT_ROUNDOFF.get(dtype, 0) * (1 + largest) * len(self.lines)

    def channels(self, dtype):
        return self.pick([self.number(1, 70), self.lanes(dtype) * self.number(1, 3)])

    def weights(self, shape, dtype, terms):
        w = self.draw(shape, dtype)
        return w if dtype.kind == "i" else (w / math.sqrt(terms)).astype(dtype)

    def windowed(self, name, x, _):
        channels = x.shape[1]
        taps, strides, dilation = (
            [self.pick(sizes) for _ in "HW"] for sizes in ([1, 1, 2, 3], [1, 1, 1, 2], [1, 1, 2])
        )
        padding = [(count - 1) * gap for count, gap in zip(taps, dilation, strict=True)]
        padding = [length // 2 + self.pick([0, 0, 0, 2]) for length in padding] + [
            -(-length // 2) for length in padding
        ]
        groups = self.pick([1, 1, 1, channels, math.gcd(channels, 2)])
        shape = (self.channels(x.dtype) if groups == 1 else channels, channels // groups, *taps)
        w, window = self.weights(shape, x.dtype, math.prod(shape[1:])), (strides, padding, dilation, groups)
        return f"R.nn.conv2d({name}, {self.given(w, constant=True)}, *{window})", convolve(x, w, *window)

    def dense(self, name, x, _):
        batch = self.pick([(), (), x.shape[1:2]])
        w = self.weights((*batch, x.shape[-1], self.number(1, 50)), x.dtype, x.shape[-1])
        return f"R.matmul({name}, {self.given(w, self.pick([True, False]))})", x.astype("float64") @ w


erf = np.vectorize(math.erf)
ACTIVATIONS = {
    "nn.relu": lambda x: np.maximum(x, 0),
    "nn.relu6": lambda x: np.clip(x, 0, 6),
    "nn.leakyrelu": lambda x: np.maximum(x, 0.01 * x),
    "nn.gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "nn.gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "nn.silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "nn.elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "nn.hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
    "erf": erf,
    "abs": np.abs,
    "negative": np.negative,
}
