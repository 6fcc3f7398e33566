"""State that the NPU updates in place: when it may be overwritten, and what it takes of the arena."""

import numpy as np
import pytest
from harness.compiled import assert_gives, compile_model, simulate

HEAD = """
from nn.nhwc import int8

Q = int8(0.5, -3)
T = R.Tensor((4, 16), Q)


@R.function
def main(x: T, a: T, b: T):
    R.func_attr({"state": 2})
"""
# In each, a next value is ready before the last read of the old one, or is a view of state.
BODIES = {
    "read after its next value": ["n = R.add(x, x)", "y = R.add(R.add(n, b), a)", "return y, n, R.add(y, x)"],
    "read through a late view": [
        "v = R.reshape(a, (16, 4))",
        "n = R.add(x, x)",
        "y = R.add(R.reshape(R.add(n, b), (16, 4)), v)",
        "return y, n, R.subtract(x, n)",
    ],
    "swapped": ["return R.subtract(a, b), R.add(b, x), R.subtract(a, x)"],
    "a view of the other": ["return R.add(a, b), R.add(x, x), a[::-1]"],
    "a view of itself": ["return R.add(a, b), R.concat([a[1:], x[:1]]), R.add(b, x)[::-1]"],
    "one value for both": ["n = R.add(x, a)", "return R.subtract(a, b), n, n"],
    "an output too": ["n = R.add(x, a)", "return n, n, R.add(b, n)"],
    "an output that is a view of the old": ["n = R.add(x, b)", "return a[1:], n, R.add(n, a)"],
}


@pytest.mark.parametrize("name", BODIES)
def test_old_state_is_read_before_it_is_overwritten(npus, name):
    npus.write("net.npus", HEAD + "".join(f"    {line}\n" for line in BODIES[name]))
    series = [np.random.default_rng(0).integers(-20, 20, (5, 4, 16), np.int8)]
    expected = simulate(npus, series, 1, compiled="net.npus")
    assert compile_model(npus, "net.npus", "ethos-u55-128")["cpu_operators"] == []
    assert_gives(npus, series, expected)


def test_a_streaming_model_holds_its_state_once(npus):
    layers, rows, channels = 6, 15, 64
    lines = [
        "from nn.nhwc import int8",
        "Q = int8(0.5)",
        "@R.function",
        f"def main(x: R.Tensor((1, {channels}), Q),",
        *(f"         past{i}: R.Tensor(({rows}, {channels}), Q)," for i in range(layers)),
        "):",
        f'    R.func_attr({{"state": {layers}}})',
    ]
    for i in range(layers):
        lines += [f"    window = R.concat([past{i}, x])", f"    next{i} = window[1:]"]
        lines += ["    x = R.max(window, axis=0, keepdims=True)"]
    lines.append(f"    return x, {', '.join(f'next{i}' for i in range(layers))}")
    npus.write("net.npus", "\n".join(lines) + "\n")
    state, window = layers * rows * channels, (rows + 1) * channels
    assert compile_model(npus, "net.npus", "ethos-u55-128")["sram_bytes"] < state + 2 * window
