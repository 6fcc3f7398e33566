"""Float functions between conversions, comparisons and choices stay on the NPU, and equal the interpreter."""

import numpy as np
import pytest
from harness.compiled import assert_gives, compile_model, simulate

HEADER = """
from nn.nhwc import int8, int16, uint8


def real(x):
    return R.astype(x, "float32")


@R.function
"""


def check(npus, types, result, target="ethos-u55-128"):
    """Tries every value of one narrow input, or every pair of values of two bytes. Returns the statistics."""
    rng, inputs = np.random.default_rng(0), []
    for index, dtype in enumerate(types):
        storage = dtype.strip('"').split("(")[0]
        places = np.arange(65536) >> 8 * index if len(types) <= 2 else rng.integers(0, 65536, 65536)
        if storage == "int32" or (storage == "int16" and index):
            places = np.where(np.arange(65536) % 3, rng.integers(-(2**31), 2**31, 65536), inputs[0] if index else 0)
        inputs.append((places % 2 if storage == "bool" else places).astype(storage))
    params = ", ".join(f"{name}: R.Tensor((65536,), {dtype})" for name, dtype in zip("xyz", types, strict=False))
    npus.write("model.npus", f"{HEADER}def main({params}):\n    return {result}\n")
    stats = compile_model(npus, "model.npus", target)
    expected = simulate(npus, inputs, 1, compiled="model.npus")
    assert len(np.unique(expected[0])) > 1
    assert_gives(npus, inputs, expected)
    return stats


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("int8(0.03, -2)", "R.astype(R.nn.elu(real(x)), int8(0.018, -89))"),
        ("uint8(0.03, 100)", "R.astype(-real(x), int8(0.03, 5))"),
        ("int8(0.05)", "R.astype(real(x) * R.tanh(R.nn.softplus(real(x))) + 0.25, int16(0.0003))"),
        ("int8(0.05)", "R.astype(R.where(real(x) > 1.0, R.sin(real(x)), R.power(real(x), 2.0)), uint8(0.1, 9))"),
        ("int8(0.05)", 'R.astype(R.floor(real(x) * 1000.0), "int32")'),
        ("int8(0.05)", "R.abs(real(x)) <= 2.5"),
        ("int16(0.001)", "R.astype(R.abs(real(x)), int16(0.001))"),
        ("int16(0.001)", "R.astype(-real(x), int16(0.001))"),
        ("int16(0.001)", "real(x) >= 0.0"),
        ('"bool"', "R.astype((1.0 - real(x)) * -100.0, int8(0.5, 127))"),
        ('"uint8"', 'R.astype(x, "int8")'),
        ('"int8"', 'R.astype(x, "int16")'),
        ('"int16"', 'R.astype(x, "int32")'),
    ],
)
def test_a_function_of_one_narrow_tensor(npus, dtype, result):
    assert check(npus, [dtype], result)["cpu_operators"] == []


def test_a_change_of_sign_needs_no_table_and_no_floats(npus):
    stats = check(npus, ['"uint8"'], "R.nn.relu(R.astype(real(x), int8(1.0, -128)))")
    assert (stats["cpu_operators"], stats["kernels"], stats["dmas"]) == ([], 1, 0)
    assert stats["sram_bytes"] <= 2 * 65536


@pytest.mark.parametrize(
    ("types", "result", "reason"),
    [
        (["int16(0.0001)"], "R.astype(R.sin(real(x)), int16(0.0001))", "no table of 512 straight segments"),
        (["int8(0.1)"] * 2, "R.astype(real(x) * real(y), int8(0.5))", "not a function of one 8-bit or 16-bit tensor"),
    ],
)
def test_what_no_table_holds_says_so(npus, types, result, reason):
    assert reason in check(npus, types, result)["cpu_operators"][-1]["reason"]


@pytest.mark.parametrize(
    ("op", "types"),
    [
        ("less", ["int8(0.05, 3)"] * 2),
        ("equal", ["int8(0.001, 3)"] * 2),
        ("greater_equal", ["int8(0.05, 3)", "int8(0.017, -100)"]),
        ("not_equal", ["uint8(0.5, 3)", "uint8(0.25, 200)"]),
        ("less_equal", ["int16(0.01)"] * 2),
        ("greater", ['"uint8"'] * 2),
        ("equal", ['"int32"'] * 2),
        ("less", ['"int32"'] * 2),
        ("logical_and", ['"bool"'] * 2),
        ("logical_or", ['"bool"'] * 2),
        ("logical_xor", ['"bool"'] * 2),
    ],
)
def test_a_condition_of_two_tensors(npus, op, types):
    assert check(npus, types, f"R.{op}(x, y)")["cpu_operators"] == []


@pytest.mark.parametrize("op", ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
def test_the_u85_compares_int32_in_one_kernel(npus, op):
    stats = check(npus, ['"int32"'] * 2, f"R.{op}(x, y)", "ethos-u85-256")
    assert (stats["cpu_operators"], stats["kernels"]) == ([], 1)


@pytest.mark.parametrize("dtype", ["int8(0.05, 3)", "uint8(0.05, 3)", "int16(0.01)", '"int32"'])
@pytest.mark.parametrize("target", ["ethos-u65-256", "ethos-u85-512"])
def test_a_choice(npus, dtype, target):
    result = "R.where(R.logical_and(R.logical_not(R.flip(z, 0)), R.not_equal(x, y)), x, y)"
    assert check(npus, [dtype, dtype, '"bool"'], result, target)["cpu_operators"] == []
