"""The offload table of example-npu: each of TVM's 22 patterns is chosen where it should be, and computes right."""

import numpy as np
import pytest
from harness.tile import UNIT_ROUNDOFF, Model, convolve, pool, softmax, statistics
from harness.tile_layers import ACTIVATIONS

IMAGE = (2, 20, 9, 11)


def convolution(shape, groups=1, after="{}", function=lambda y: y):
    def build(model, x, value):
        spatial = len(shape) - 2
        if spatial == 1:
            x, value = f"R.reshape({x}, (2, 20, 99))", value.reshape(2, 20, 99)
        w, weights = model.tensor(shape, value.dtype, constant=True)
        window = ([1] * spatial, [1] * 2 * spatial, [1] * spatial, groups)
        return after.format(f"R.nn.conv{spatial}d({x}, {w}, *{window})"), function(convolve(value, weights, *window))

    return build


def product(constant, after="{}", function=lambda y: y):
    def build(model, x, value):
        w, weights = model.tensor((11, 7), value.dtype, constant)
        return after.format(f"R.matmul({x}, {w})"), function(value.astype("float64") @ weights)

    return build


def pooling(kind):
    window = ([3, 3], [2, 2], [1, 1, 1, 1], [1, 1])
    return lambda model, x, value: (f"R.nn.{kind}_pool2d({x}, *{window})", pool(value, kind, *window))


def batch_norm(model, x, value):
    gamma, beta, mean, variance = [abs(model.draw((20, 1, 1), value.dtype)) + 1 for _ in range(4)]
    names = ", ".join(model.given(vector.ravel(), constant=True) for vector in (gamma, beta, mean, variance))
    expected = (value.astype("float64") - mean) / np.sqrt(variance.astype("float64") + 1e-5) * gamma + beta
    return f"R.nn.batch_norm({x}, {names}, axis=1, training=False)[0]", expected


def activation(name):
    return lambda model, x, value: (f"R.{name}({x})", ACTIVATIONS[name](value.astype("float64")))


def arithmetic(name):
    def build(model, x, value):
        other = abs(model.draw((20, 1, 11), value.dtype)) + 1
        return f"R.{name}({x}, {model.given(other)})", getattr(np, name)(value.astype("float64"), other)

    return build


def affine(model, dtype):
    scales, zeros = np.linspace(0.02, 0.1, 11).astype(dtype), np.arange(-5, 6, dtype="int8")
    return f"{model.given(scales, constant=True)}, {model.given(zeros, constant=True)}", scales, zeros


def quantize(model, x, value):
    text, scales, zeros = affine(model, value.dtype)
    return f"R.quantize({x}, {text})", np.clip(np.rint(value / scales) + zeros, -128, 127).astype("int8")


def dequantize(model, _, value):
    (text, scales, zeros), (x, codes) = affine(model, value.dtype), model.tensor(IMAGE, "int8")
    return f'R.dequantize({x}, {text}, out_dtype="{value.dtype}")', (codes.astype("float64") - zeros) * scales


RELU = {"after": "R.nn.relu({})", "function": ACTIVATIONS["nn.relu"]}
PATTERNS = {
    "conv2d_relu_fused": convolution((20, 1, 3, 3), groups=20, **RELU),  # it outranks depthwise_conv2d
    "matmul_relu_fused": product(constant=True, **RELU),  # and this dense
    "depthwise_conv2d": convolution((40, 1, 3, 3), groups=20),
    "conv2d": convolution((24, 20, 3, 3)),
    "conv1d": convolution((24, 20, 3)),
    "matmul": product(constant=False),
    "dense": product(constant=True),
    "avg_pool2d": pooling("avg"),
    "max_pool2d": pooling("max"),
    "batch_norm": batch_norm,
    "softmax": lambda model, x, value: (f"R.nn.softmax({x}, 1)", softmax(value.astype("float64"), 1)),
    "gelu": activation("nn.gelu"),
    "tanh": activation("tanh"),
    "sigmoid": activation("sigmoid"),
    "relu6": activation("nn.relu6"),
    "relu": activation("nn.relu"),
    **{name: arithmetic(name) for name in ("divide", "subtract", "multiply", "add")},
    "dequantize": dequantize,
    "quantize": quantize,
}


@pytest.mark.parametrize("dtype", UNIT_ROUNDOFF)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_pattern_is_chosen_and_right(npus, pattern, dtype):
    model = Model()
    value = model.draw(IMAGE, dtype) * 3
    result, expected = PATTERNS[pattern](model, model.given(value), value)
    bound = 0 if pattern == "quantize" else UNIT_ROUNDOFF[dtype] * abs(expected) + 2**-21 * abs(expected).max()
    compiled = model.check(npus, result, "example-npu", expected, bound)
    assert [layer["patterns"] for layer in compiled.layers] == [f"example_npu.{pattern}"]


def test_a_relu_is_not_fused_if_its_operand_is_needed(npus):
    model = Model()
    (x, a), (w, b) = model.tensor((8, 8), "int16"), model.tensor((8, 8), "int16")
    y, sums = model.bind(f"R.matmul({x}, {w})"), a @ b
    compiled = model.check(npus, f"R.nn.relu({y}) - {y}", "example-npu", np.maximum(sums, 0) - sums)
    patterns = "example_npu.matmul, example_npu.relu, example_npu.subtract"
    assert ", ".join(layer["patterns"] for layer in compiled.layers) == patterns


@pytest.mark.parametrize(
    ("shape", "dtype", "text", "reason"),
    [
        ((4, 4), "float64", "R.nn.relu({0})", "does not compute in this type"),
        ((4, 4), "int32", "R.matmul({0}, {0})", "matrix engine does not take this type"),
        ((4, 4), "float32", "R.matmul_tf32({0}, {0})", "no TF32"),
        ((1, 1, 301, 300), "float32", "R.nn.max_pool2d({0}, (300, 300))", "overflows the vector memory"),
        ((1, 1, 200, 200), "float16", "R.nn.conv2d({0}, {0})", "bytes of CMX, which has 524288"),
    ],
)
def test_what_the_npu_cannot_hold_stays_on_the_host(npus, shape, dtype, text, reason):
    model = Model()
    model.compile(npus, text.format(model.tensor(shape, dtype)[0]), "example-npu")
    assert [reason in operator["reason"] for operator in statistics(npus)["cpu_operators"]] == [True]
    np.testing.assert_array_equal(model.run(npus), model.run(npus, "model.npus"))
