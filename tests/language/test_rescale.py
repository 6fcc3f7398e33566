"""`R.rescale` gives what its formula does in Python's own integers, in the interpreter and on every back end."""

import numpy as np
import pytest
from harness.compiled import assert_gives, compile_model

FILES = {"ethos-u55-128": "out.tflite", "cube-npu": "out.npub", None: "model.npus"}
SCALES = [(1, 0), (3, 1), (5, 4), (2**30, 31), (2**30, 33), (2**31 - 1, 31), (1518500250, 54), (2**31 - 1, 62), (0, 9)]


def rescaled(value, multiplier, shift, rounding):
    second = (2**30 if value >= 0 else -(2**30)) if rounding == "double" and shift > 31 else 0
    return (value * multiplier + (1 << shift >> 1) + second) >> shift


def check(npus, target, parameter, results, x, expected):
    npus.write("model.npus", f"@R.function\ndef main(x: {parameter}):\n    return {', '.join(results)}\n")
    if target:
        assert compile_model(npus, "model.npus", target, output=FILES[target])["cpu_operators"] == []
    assert_gives(npus, [x], expected, compiled=FILES[target])


@pytest.mark.parametrize("target", FILES)
@pytest.mark.parametrize(("source", "zero_point"), [("int8", -7), ("int16", 0), ("int32", 0)])
def test_one_scale(npus, target, source, zero_point):
    limits = np.iinfo(source)
    x = np.array([limits.min, limits.max, *range(-20, 21), *(limits.max // n for n in (-300, -3, 7, 500))], source)
    cases = [(*scale, rounding) for scale in SCALES for rounding in ("natural", "double")]
    results = [f'R.rescale(x, ({m}, {s}), R.Quant("int8", 1.0, 3), rounding="{rounding}")' for m, s, rounding in cases]
    expected = [
        np.clip([rescaled(int(v) - zero_point, *case) + 3 for v in x], -128, 127).astype("i1") for case in cases
    ]
    dtype = f'R.Quant("{source}", 0.5, {zero_point})' if source != "int32" else '"int32"'
    check(npus, target, f"R.Tensor({x.shape}, {dtype})", results, x, expected)


@pytest.mark.parametrize("target", FILES)
def test_a_scale_for_each_index_of_an_axis(npus, target):
    x = np.random.default_rng(0).integers(-(2**20), 2**20, (3, 50), "int32")
    rows = [[2**30, 36], [1234567890, 40], [2**31 - 1, 29]]
    expected = [[rescaled(int(v), *row, "natural") for v in values] for values, row in zip(x, rows, strict=True)]
    result = f'R.rescale(x, R.const({rows}, "int64"), "int16", axis=0)'
    check(npus, target, 'R.Tensor((3, 50), "int32")', [result], x, [np.clip(expected, -32768, 32767).astype("int16")])


def test_only_arithmetic_that_could_overflow_takes_the_long_way(npus):
    def cycles(operand):
        text = f'@R.function\ndef main(x: R.Tensor((512,), "int16")):\n    y = {operand}\n    return y * y\n'
        return compile_model(npus, npus.write("model.npus", text), "ethos-u55-128")["cycles"]

    bounded, unbounded = cycles('R.rescale(x, (1, 0), "int32")'), cycles('R.rescale(x, (2, 0), "int32")')
    assert 5 * bounded < unbounded
    x = np.linspace(-32768, 32767, 512).astype("int16")
    assert_gives(npus, [x], [(2 * x.astype("int32")) ** 2])
