"""Seeded random TOSA graphs, written by TOSA's own serialiser and run by its reference model."""

import math
from dataclasses import dataclass

import numpy as np
import tosa_reference_model
import tosa_serializer as ts

DTYPES = {"bool": "BOOL", "int8": "INT8", "int16": "INT16", "int32": "INT32", "int64": "INT48", "float32": "FP32"}
NAN = ts.NanPropagationMode.PROPAGATE


def tosa_type(dtype):
    return getattr(ts.DType, DTYPES[dtype])


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    dtype: str
    zero_point: int = 0


class Writer:
    """Writes one graph, an operator at a time."""

    def __init__(self, version=(1, 0)):
        self.serialiser = ts.TosaSerializer("", targetMajor=version[0], targetMinor=version[1], targetDraft=False)
        self.block = self.serialiser.currRegion.currBasicBlock
        self.count, self.inputs, self.outputs, self.operators = 0, [], [], set()

    def declare(self, stem, shape, dtype, zero_point=0):
        self.count += 1
        value = Value(f"{stem}_{self.count}", tuple(int(n) for n in shape), dtype, zero_point)
        self.block.addTensor(value.name, list(value.shape), tosa_type(dtype))
        return value

    def input(self, array, zero_point=0):
        value = self.declare("input", array.shape, str(array.dtype), zero_point)
        self.block.addInput(value.name)
        self.inputs.append(array)
        return value

    def constant(self, values, dtype, zero_point=0):
        array = np.asarray(values, dtype)
        self.count += 1
        self.serialiser.addConst(list(array.shape), tosa_type(dtype), array, f"constant_{self.count}")
        return Value(f"constant_{self.count}", array.shape, dtype, zero_point)

    def shape(self, lengths):
        self.count += 1
        self.serialiser.addConst([len(lengths)], ts.DType.SHAPE, [int(n) for n in lengths], f"shape_{self.count}")
        return Value(f"shape_{self.count}", (len(lengths),), "shape")

    def zero_point(self, x):
        return self.constant([x.zero_point], x.dtype)

    def add(self, operator, inputs, shape, dtype, *attributes, zero_point=0):
        result = self.declare(operator.lower(), shape, dtype, zero_point)
        options = ts.TosaSerializerAttribute()
        setters = {name.lower(): name for name in dir(options)}
        getattr(options, setters[operator.replace("_", "").lower() + "attribute"])(*attributes)
        self.serialiser.addOperator(getattr(ts.Op, operator), [x.name for x in inputs], [result.name], options)
        self.operators.add(operator)
        return result

    def moved(self, operator, x, others, shape, *attributes):
        return self.add(operator, [x, *others], shape, x.dtype, *attributes, zero_point=x.zero_point)

    def rescale(self, x, factors, dtype, zero_point=0, rounding="SINGLE_ROUND", unsigned=(False, False)):
        """`factors` is one real number, or one for each channel."""
        bits = 15 if x.dtype == "int64" else 31
        fractions, exponents = np.frexp(np.atleast_1d(factors).astype("float64"))
        multipliers = self.constant(np.floor(fractions * 2**bits), "int16" if bits == 15 else "int32")
        inputs = [x, multipliers, self.constant(bits - exponents, "int8"), self.zero_point(x)]
        options = bits == 31, getattr(ts.RoundingMode, rounding), np.ndim(factors) > 0, *unsigned
        inputs.append(self.constant([zero_point], dtype))
        return self.add("RESCALE", inputs, x.shape, dtype, *options, zero_point=zero_point)

    def finish(self, *outputs):
        for value in outputs:
            self.block.addOutput(value.name)
        self.outputs = outputs
        return self.serialiser.serialize()

    def reference(self, file):
        """The reference model's outputs, or None if TOSA leaves them undefined, as when a sum overflows."""
        arrays, status = tosa_reference_model.run(file, self.inputs, verbosity="NONE")
        if status != tosa_reference_model.GraphStatus.TOSA_VALID:
            return None
        return [np.frombuffer(a.tobytes(), x.dtype).reshape(x.shape) for a, x in zip(arrays, self.outputs, strict=True)]


class RandomGraph(Writer):
    """A few layers on 4-D tensors of one narrow type. With `for_npu`, only those that an Ethos-U55 must take whole."""

    def __init__(self, seed, for_npu):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.dtype = self.pick("int8", "int8", "int8", "int16")
        self.spread = 40 if self.dtype == "int8" else 6000  # the typical size of a value, which each layer keeps
        layers = [name for name in dir(self) if name.startswith("npu_") or (not for_npu and name.startswith("any_"))]
        weights = np.array([1 if name.startswith("npu_") else 4 for name in layers])
        self.values = [self.fresh((self.pick(1, 1, 1, 2), *self.lengths(2, 9), self.pick(1, 3, 8, 17)))]
        for _ in range(self.integer(1, 4)):
            layer = getattr(self, self.random.choice(layers, p=weights / weights.sum()))
            self.values.append(layer(self.values[-1]))
        self.file = self.finish(*self.values[self.pick(-1, -1, max(-2, 1 - len(self.values))) :][::-1])

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def integer(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def lengths(self, count, most):
        return [self.integer(1, most) for _ in range(count)]

    def array(self, shape, dtype):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def some_zero_point(self):
        return self.pick(0, -128, self.integer(-128, 127), self.integer(-20, 20)) if self.dtype == "int8" else 0

    def fresh(self, shape, may_be_constant=False):
        array, zero_point = self.array(shape, self.dtype), self.some_zero_point()
        if may_be_constant and self.pick(True, False):
            return self.constant(array, self.dtype, zero_point)
        return self.input(array, zero_point)

    def beside(self, x):
        """An earlier value of the shape of `x`, or a new one that broadcasts against it."""
        earlier = [y for y in self.values if y.shape == x.shape]
        if earlier and self.pick(True, False, False):
            return self.pick(*earlier)
        return self.fresh(self.pick(x.shape, (1, 1, 1, 1), [self.pick(1, n) for n in x.shape]), may_be_constant=True)

    def reread(self, x):
        """Now and then an operator names another zero point than the producer did."""
        return Value(x.name, x.shape, x.dtype, self.pick(*[x.zero_point] * 5, self.some_zero_point()))

    def narrow(self, x, factor, channels=None):
        factors = factor * self.random.uniform(0.3, 1.5, channels)
        rounding = (
            "SINGLE_ROUND" if x.dtype == "int64" or channels else self.pick(*["SINGLE_ROUND"] * 4, "DOUBLE_ROUND")
        )
        return self.rescale(x, factors, self.dtype, self.some_zero_point(), rounding)

    def widen(self, x, factor=1.0):
        return self.rescale(self.reread(x), factor, "int32")

    def convolution(self, operator, x, weights, shape, *attributes):
        wide = "int32" if x.dtype == "int8" else "int64"
        x = self.reread(x)
        w = self.constant(self.array(weights, "int8"), "int8", self.pick(0, 0, 0, self.integer(-9, 9)))
        bias = self.constant(self.random.integers(-99, 99, self.pick(1, *[shape[-1]] * 4)) * self.spread, wide)
        inputs = [x, w, bias, self.zero_point(x), self.zero_point(w)]
        sums = self.add(operator, inputs, shape, wide, *attributes, False, tosa_type(wide))
        factor = 0.008 / math.sqrt(math.prod(weights) / shape[-1])
        channels = self.pick(None, shape[-1], shape[-1])
        if len(shape) != 4 or self.pick(True, True, True, False):
            return self.narrow(sums, factor, channels)
        # Before a residual sum, ExecuTorch joins the rescale that narrows with the one that widens again.
        lift = 2.0**11
        words = self.rescale(sums, lift * factor * self.random.uniform(0.3, 1.5, channels), "int32")
        return self.narrow(self.binary("ADD", words, self.widen(self.fresh(shape), lift)), 0.6 / lift)

    def window(self, x, dilates):
        """Taps, strides, dilations, padding and the result's size, such that the last window ends with the padding."""
        axes = []
        for length in x.shape[1:3]:
            while True:
                taps, stride, gap = (
                    self.integer(1, 4),
                    self.pick(1, 1, 2, 3, 4),
                    self.pick(1, 1, 2, 3) if dilates else 1,
                )
                before, after = [self.pick(0, self.integer(0, taps - 1)) for _ in range(2)]
                room = before + length + after - (taps - 1) * gap - 1
                if room >= 0 and room % stride == 0:
                    axes.append((taps, stride, gap, [before, after], room // stride + 1))
                    break
        taps, strides, gaps, padding, size = map(list, zip(*axes, strict=True))
        return taps, strides, gaps, padding[0] + padding[1], size

    def npu_conv(self, x):
        taps, strides, gaps, padding, size = self.window(x, True)
        outputs = self.pick(1, 5, 16, 20)
        shape = (x.shape[0], *size, outputs)
        return self.convolution("CONV2D", x, (outputs, *taps, x.shape[3]), shape, padding, strides, gaps)

    def npu_depthwise(self, x):
        taps, strides, gaps, padding, size = self.window(x, True)
        times = self.pick(1, 1, 2, 3)
        shape = (x.shape[0], *size, x.shape[3] * times)
        return self.convolution("DEPTHWISE_CONV2D", x, (*taps, x.shape[3], times), shape, padding, strides, gaps)

    def npu_transposed_conv(self, x):
        taps, strides, outputs = self.lengths(2, 4), self.lengths(2, 3), self.pick(1, 4, 17)
        padding = [self.integer(-((taps[i // 2] - 1) // 2), self.pick(0, 0, 2)) for i in range(4)]
        size = [(x.shape[1 + i] - 1) * strides[i] + sum(padding[2 * i : 2 * i + 2]) + taps[i] for i in range(2)]
        shape = (x.shape[0], *size, outputs)
        return self.convolution("TRANSPOSE_CONV2D", x, (outputs, *taps, x.shape[3]), shape, padding, strides)

    def npu_pool(self, x):
        taps, strides, _, padding, size = self.window(x, False)
        shape = (x.shape[0], *size, x.shape[3])
        if self.pick(True, False):
            return self.moved("MAX_POOL2D", x, [], shape, taps, strides, padding, NAN)
        x, after = self.reread(x), self.reread(x)
        inputs, options = [x, self.zero_point(x), self.zero_point(after)], (taps, strides, padding, ts.DType.INT32)
        return self.add("AVG_POOL2D", inputs, shape, x.dtype, *options, zero_point=after.zero_point)

    def reshape(self, x, shape):
        return self.moved("RESHAPE", x, [self.shape(shape)], shape)

    def matmul(self, x):
        batch, rows, depth, columns = x.shape[0], x.shape[1] * x.shape[2], x.shape[3], self.pick(1, 7, 24)
        a, b = self.reshape(x, (batch, rows, depth)), self.fresh((batch, depth, columns), may_be_constant=True)
        wide = "int32" if x.dtype == "int8" else "int64"
        sums = self.add("MATMUL", [a, b, self.zero_point(a), self.zero_point(b)], (batch, rows, columns), wide)
        factor, shape = 0.2 / self.spread / math.sqrt(depth), (*x.shape[:3], columns)
        if wide == "int64":  # which TOSA cannot reshape
            return self.reshape(self.narrow(sums, factor), shape)
        return self.narrow(self.reshape(sums, shape), factor)

    def npu_matmul(self, x):
        return self.matmul(x) if x.dtype == "int8" else self.npu_conv(x)

    def binary(self, operator, a, b, *attributes, dtype=None, extra=()):
        a, b = self.pick((a, b), (b, a))
        return self.add(operator, [a, b, *extra], np.broadcast_shapes(a.shape, b.shape), dtype or a.dtype, *attributes)

    def multiply(self, a, b, shift=0):
        return self.binary("MUL", a, b, dtype="int32", extra=[self.constant([shift], "int8")])

    def npu_sum(self, x):
        lift = 2.0 ** self.pick(19, 19, 19, 8) if x.dtype == "int8" else 2.0**11
        a, b = self.pick((x, self.beside(x)), (self.beside(x), x))
        a, b = self.widen(a, lift), self.widen(b, lift * self.pick(1, *self.random.uniform(0.01, 1, 3)))
        return self.narrow(self.binary(self.pick("ADD", "SUB"), a, b), 0.6 / lift)

    def npu_product(self, x):
        a, b = self.pick((x, self.beside(x)), *[(self.widen(x), self.widen(self.beside(x)))] * 3)
        return self.narrow(self.multiply(a, b), 0.3 / self.spread)

    def npu_extreme(self, x):
        a, b = self.widen(x), self.widen(self.beside(x), self.pick(1, self.random.uniform(0.5, 2)))
        return self.narrow(self.binary(self.pick("MAXIMUM", "MINIMUM"), a, b, NAN), 1)

    def npu_words(self, x):
        """Several operators in int32, with no rescale between them."""
        a, b = self.widen(x), self.widen(self.beside(x), 0.37)
        y = self.binary(self.pick("ADD", "SUB"), self.multiply(a, b, self.pick(0, 5)), a)
        y = self.pick(y, self.add("ABS", [y], y.shape, "int32"), self.binary("MAXIMUM", y, b, NAN))
        return self.narrow(y, 1 / self.spread, self.pick(None, y.shape[3]))

    def npu_unary(self, x):
        if self.pick(True, False):
            return self.narrow(self.add("ABS", [self.widen(x)], x.shape, "int32"), 1)
        after = self.reread(x)
        inputs = [x, self.zero_point(x), self.zero_point(after)]
        return self.add("NEGATE", inputs, x.shape, x.dtype, zero_point=after.zero_point)

    def npu_reduce(self, x):
        operator = self.pick("REDUCE_SUM", "REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN")
        y, attributes = (self.widen(x, self.pick(1, 1, 1, 2.5)), []) if operator == "REDUCE_SUM" else (x, [NAN])
        for axis in self.random.permutation(4)[: self.integer(1, 2)]:
            y = self.moved(operator, y, [], (*y.shape[:axis], 1, *y.shape[axis + 1 :]), int(axis), *attributes)
        return self.narrow(y, math.prod(y.shape) / math.prod(x.shape)) if operator == "REDUCE_SUM" else y

    def npu_rescale(self, x):
        if x.dtype == "int8" and self.pick(True, False, False):
            unsigned = self.rescale(x, 0.9, "int8", self.some_zero_point(), unsigned=(False, True))
            return self.rescale(unsigned, 1.1, "int8", self.some_zero_point(), unsigned=(True, False))
        return self.narrow(self.reread(x), 1, self.pick(None, x.shape[3]))

    def npu_table(self, x):
        if x.dtype == "int8":
            table = self.constant(self.array(256, "int8"), "int8")
            return self.add("TABLE", [x, table], x.shape, "int8", zero_point=self.some_zero_point())
        fine = self.add("TABLE", [x, self.constant(self.array(513, "int16") // 2, "int16")], x.shape, "int32")
        return self.rescale(fine, self.pick(2**-7, 2**-7, 0.011), "int16")

    def npu_clamp(self, x):
        limits = [list(end.tobytes()) for end in np.sort(self.array(2, x.dtype))]
        return self.moved("CLAMP", x, [], x.shape, *limits, NAN)

    def npu_transpose(self, x):
        axes = [int(axis) for axis in self.random.permutation(4)]
        y = self.moved("TRANSPOSE", x, [], [x.shape[axis] for axis in axes], axes)
        return y if y.shape[0] <= 2 else self.reshape(y, (1, y.shape[0] * y.shape[1], *y.shape[2:]))

    def npu_slice(self, x):
        starts = [self.integer(0, n // 2) for n in x.shape]
        size = [self.integer(1, n - start) for n, start in zip(x.shape, starts, strict=True)]
        y = self.moved("SLICE", x, [self.shape(starts), self.shape(size)], size)
        return self.pick(y, self.moved("REVERSE", y, [], size, self.integer(0, 3)))

    def npu_pad(self, x):
        widths = [0, 0, *[self.integer(0, 2) for _ in range(4)], 0, self.pick(0, 0, 3)]
        value = self.constant([self.pick(x.zero_point, x.zero_point, 77)], x.dtype)
        shape = [n + widths[2 * i] + widths[2 * i + 1] for i, n in enumerate(x.shape)]
        return self.moved("PAD", x, [self.shape(widths), value], shape)

    def npu_join(self, x):
        axis = self.integer(1, 3)
        if self.pick(True, False, False):
            repeats = [2 if i == axis else 1 for i in range(4)]
            return self.moved("TILE", x, [self.shape(repeats)], np.multiply(x.shape, repeats))
        other = self.fresh((*x.shape[:axis], self.integer(1, 5), *x.shape[axis + 1 :]), may_be_constant=True)
        shape = (*x.shape[:axis], x.shape[axis] + other.shape[axis], *x.shape[axis + 1 :])
        return self.moved("CONCAT", x, [other], shape, axis)

    def npu_resize(self, x):
        scale, offset, border, size = [], [], [], []
        for length in x.shape[1:3]:
            whole, step = self.pick((2, 1), (4, 2), (4, 1), (3, 2), (2, 3))
            start = self.pick(0, -1)
            end = next(end for end in range(whole - 1, -9, -1) if ((length - 1) * whole - start + end) % step == 0)
            end += step if (length - 1) * whole - start + end < 0 else 0
            scale, offset, border = [*scale, whole, step], [*offset, start], [*border, end]
            size.append(((length - 1) * whole - start + end) // step + 1)
        others, shape = [self.shape(scale), self.shape(offset), self.shape(border)], (x.shape[0], *size, x.shape[3])
        if x.dtype == "int16" or self.pick(True, False):
            return self.moved("RESIZE", x, others, shape, ts.ResizeMode.NEAREST)
        blend = self.add("RESIZE", [x, *others], shape, "int32", ts.ResizeMode.BILINEAR)
        return self.narrow(blend, 1 / (scale[0] * scale[2]))

    def compare(self, x, *operators):
        return self.binary(self.pick(*operators), self.widen(x), self.widen(self.beside(x)), dtype="bool")

    def select(self, condition, x):
        return self.add("SELECT", [condition, x, self.beside(x)], x.shape, x.dtype, zero_point=x.zero_point)

    def npu_select(self, x):
        return self.select(self.compare(x, "GREATER", "GREATER_EQUAL"), x)

    def any_matmul(self, x):
        return self.matmul(x)

    def any_logic(self, x):
        a, b = self.compare(x, "EQUAL", "GREATER"), self.compare(x, "GREATER_EQUAL")
        y = self.binary(self.pick("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR"), a, b)
        y = self.add("LOGICAL_NOT", [y], y.shape, "bool")
        return self.select(
            self.pick(y, self.add(self.pick("REDUCE_ALL", "REDUCE_ANY"), [y], (*y.shape[:3], 1), "bool", 3)), x
        )

    def any_bits(self, x):
        y = self.binary(self.pick("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"), x, self.beside(x))
        return self.add("BITWISE_NOT", [y], y.shape, y.dtype)

    def any_shift(self, x):
        counts = self.constant(self.random.integers(0, 8, self.pick(x.shape, (1, 1, 1, 1))), x.dtype)
        operator = self.pick("ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT")
        rounds = [self.pick(True, False)] if operator == "ARITHMETIC_RIGHT_SHIFT" else []
        return self.add(operator, [x, counts], x.shape, x.dtype, *rounds)

    def any_cast(self, x):
        words = self.add("CAST", [x], x.shape, "int32")
        divisor = self.constant(np.full((1, 1, 1, 1), self.pick(-7, 3)), "int32")
        choices = [
            self.add("CLZ", [words], x.shape, "int32"),
            self.add("INTDIV", [words, divisor], x.shape, "int32"),
            self.multiply(words, self.constant(self.array(x.shape, "int32"), "int32")),
            self.add("CAST", [words], x.shape, "bool"),
        ]
        return self.moved("IDENTITY", self.add("CAST", [self.pick(*choices)], x.shape, x.dtype), [], x.shape)

    def any_argmax(self, x):
        axis = self.integer(0, 3)
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        return self.narrow(self.reshape(self.add("ARGMAX", [x], shape, "int32", axis, NAN), (1, *shape)), 1)

    def any_gather(self, x):
        batch, rows, depth = x.shape[0], x.shape[1] * x.shape[2], x.shape[3]
        values, count = self.reshape(x, (batch, rows, depth)), self.integer(1, rows)
        indices = self.input(np.array([self.random.permutation(rows)[:count] for _ in range(batch)], "int32"))
        if self.pick(True, False):
            y = self.moved("GATHER", values, [indices], (batch, count, depth))
        else:
            y = self.moved("SCATTER", values, [indices, self.fresh((batch, count, depth))], values.shape)
        return self.reshape(y, (batch, 1, *y.shape[1:]))

    def any_conv3d(self, x):
        volume, taps = self.reshape(x, (1, *x.shape)), self.lengths(3, 2)
        size = [n + 2 - k for n, k in zip(x.shape[:3], taps, strict=True)]
        window = [1, 0, 0, 1, 1, 0], [1, 1, 1], [1, 1, 1]
        y = self.convolution("CONV3D", volume, (3, *taps, x.shape[3]), (1, *size, 3), *window)
        return self.reshape(y, (1, size[0] * size[1], size[2], 3))
