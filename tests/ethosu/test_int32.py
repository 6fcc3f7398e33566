"""Arithmetic on int32 stays on the NPU, and wraps as in TFLite's reference kernels."""

import numpy as np
import pytest
from harness import vela
from harness.compiled import assert_gives, compile_model
from harness.tflite_builder import Model, random_values, reference

# Each side of every place where a half, a carry or the word itself overflows.
CORNERS = [high * 2**16 + low for high in (-(2**15), -(2**14), 0, 2**14, 2**15) for low in (-(2**15), 0, 2**15)]
EDGES = np.array([n + d for n in CORNERS for d in (-1, 0, 1) if -(2**31) <= n + d < 2**31], np.int32)
QUANTISATIONS = pytest.mark.parametrize("quantisation", [(), (0.37, 5)], ids=["plain", "quantised"])


def words(seed, count):
    """The edges, then numbers of every magnitude."""
    rng = np.random.default_rng(seed)
    return np.concatenate([EDGES, random_values(rng, count, "int32") >> rng.integers(0, 31, count, np.int32)])


def check(npus, full, model, result, inputs):
    content = model.finish([result])
    (npus.folder / "model.tflite").write_bytes(content)
    for target in vela.TARGETS + vela.U85_TARGETS if full else ["ethos-u55-128", "ethos-u85-256"]:
        assert compile_model(npus, "model.tflite", target)["cpu_operators"] == []
        assert_gives(npus, inputs, reference(content, inputs))


@QUANTISATIONS
@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("builtin", ["ADD", "SUB", "MUL"])
def test_every_pair(npus, full, builtin, activation, quantisation):
    inputs = [words(0, 40).reshape(-1, 1), words(1, 30).reshape(1, -1)]
    model = Model()
    a, b = [model.input(values.shape, "int32", *quantisation) for values in inputs]
    result = model.op(builtin, [a, b], a.like((a.shape[0], b.shape[1])), fused_activation_function=activation)
    check(npus, full, model, result, inputs)


@pytest.mark.parametrize("shape", [(), (2, 1, 3, 5, 7)])
@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("builtin", ["ADD", "SUB", "MUL"])
def test_with_a_constant(npus, full, builtin, is_first, shape):
    model = Model()
    x, constant = model.input(shape, "int32"), model.constant(-2_000_000_011)
    result = model.op(builtin, [constant, x] if is_first else [x, constant], x.like(), fused_activation_function="NONE")
    check(npus, full, model, result, model.random_inputs(np.random.default_rng(0)))


@QUANTISATIONS
def test_negative(npus, full, quantisation):
    values = words(0, 40)
    model = Model()
    x = model.input(values.shape, "int32", *quantisation)
    check(npus, full, model, model.op("NEG", [x], x.like()), [values])


@pytest.mark.parametrize(
    ("shape", "axes"), [((2, 3, 5, 7), [3]), ((2, 3, 5, 7), [1, 2]), ((4, 3, 5), [0, 2]), ((3, 70_001), [1])]
)
def test_sum(npus, full, shape, axes):
    model = Model()
    x = model.input(shape, "int32")
    result = x.like(n for axis, n in enumerate(shape) if axis not in axes)
    (values,) = model.random_inputs(np.random.default_rng(0))
    values[0], values[-1, ..., 1:] = 2**31 - 1, -(2**31)
    check(npus, full, model, model.op("SUM", [x, model.constant(axes)], result, keep_dims=False), [values])


def test_quantising_plain_integers_stays_on_the_cpu(npus):
    model = Model()
    x = model.input((1, 8), "int32")
    result = model.op("QUANTIZE", [x], x.like(dtype="int8", scale=0.5, zero_point=0))
    (npus.folder / "model.tflite").write_bytes(model.finish([result]))
    [operator] = compile_model(npus, "model.tflite", "ethos-u55-128")["cpu_operators"]
    assert "QUANTIZE" in operator["name"]
