"""Models for the tile targets, written beside their values in NumPy."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
from harness.npub import Npub
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
GUIDE_TARGET, GUIDE_CHIP = "tiny_npu.npus", "tiny_chip.npus"  # the second is the first, with an encoding
TARGETS = ("example-npu", "cube-npu", GUIDE_TARGET)
UNIT_ROUNDOFF = {"float16": 2**-11, "float32": 2**-24}


def write_guide_target(folder):
    guide = (ROOT / "docs/tile-npus.md").read_text()
    for name in (GUIDE_TARGET, GUIDE_CHIP):
        (folder / name).write_text(re.search(rf"```python\n(# {name}\n.*?)```", guide, re.DOTALL)[1])


class Model:
    """Gathers the text of a function, with its inputs and constants."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.inputs, self.constants, self.lines = {}, {}, []

    def draw(self, shape, dtype):
        if np.issubdtype(dtype, np.integer):
            return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        return np.asarray(self.random.normal(size=shape)).astype(dtype)

    def given(self, value, constant=False):
        """The text of a new input or constant that has this value."""
        name = f"t{len(self.inputs) + len(self.constants)}"
        (self.constants if constant else self.inputs)[name] = np.array(value, order="C")
        return f'W["{name}"]' if constant else name

    def tensor(self, shape, dtype, constant=False):
        value = self.draw(shape, dtype)
        return self.given(value, constant), value

    def bind(self, text):
        self.lines.append(f"v{len(self.lines)} = {text}")
        return f"v{len(self.lines) - 1}"

    def write(self, folder, result):
        params = ", ".join(f'{name}: R.Tensor({x.shape}, "{x.dtype}")' for name, x in self.inputs.items())
        head = ["from targets.tile.layouts import *", 'W = R.weights("model.safetensors")', "@R.function"]
        body = [f"    {line}" for line in [*self.lines, f"return {result}"]]
        (folder / "model.npus").write_text("\n".join([*head, f"def main({params}):", *body, ""]))
        save_file(self.constants, folder / "model.safetensors")
        for name, value in self.inputs.items():
            np.save(folder / f"{name}.npy", value)

    def compile(self, npus, result, target, *options, status=0):
        self.write(npus.folder, result)
        write_guide_target(npus.folder)
        arguments = ["model.npus", "--target", target, "-o", "model.npub", "--stats", "stats.json", *options]
        return npus("compile", *arguments, status=status)

    def run(self, npus, file="model.npub", outputs=1, status=0):
        """Returns the outputs, or for any other `status` than 0 the process."""
        arguments = [item for name in self.inputs for item in ("-i", f"{name}.npy")]
        arguments += [item for i in range(outputs) for item in ("-o", f"out{i}.npy")]
        process = npus("run", file, *arguments, status=status)
        return process if status != 0 else [np.load(npus.folder / f"out{i}.npy") for i in range(outputs)]

    def check(self, npus, result, target, expected, bound=0, options=()):
        """Asserts that it runs wholly on the NPU, with no element further than `bound` from `expected`."""
        self.compile(npus, result, target, *options)
        assert statistics(npus)["cpu_operators"] == []
        assert_within(self.run(npus)[0], expected, bound)
        return Npub(npus.folder / "model.npub")


def statistics(npus):
    return json.loads((npus.folder / "stats.json").read_text())


def assert_within(found, expected, bound):
    assert found.shape == expected.shape
    excess = np.abs(found.astype("float64") - expected.astype("float64")) - bound
    assert np.all(excess <= 0), f"{np.sum(~(excess <= 0))} of {excess.size} differ, by up to {np.max(excess)} too much"


def windows(x, taps, strides, padding, dilation, fill):
    """For each tap of a window over the axes after the second: its index, and what it reads at every position."""
    spatial = len(taps)
    x = np.pad(x, [(0, 0), (0, 0), *zip(padding[:spatial], padding[spatial:], strict=True)], constant_values=fill)
    room = [length - (count - 1) * gap for length, count, gap in zip(x.shape[2:], taps, dilation, strict=True)]
    for tap in itertools.product(*map(range, taps)):
        cuts = zip(tap, dilation, room, strides, strict=True)
        yield tap, x[(..., *(slice(i * gap, i * gap + length, step) for i, gap, length, step in cuts))]


def convolve(x, w, strides, padding, dilation, groups=1):
    """In float64, which is exact for the integers here. Channels come first."""
    total = 0
    grouped = w.astype("float64").reshape(groups, -1, *w.shape[1:])
    for tap, seen in windows(x.astype("float64"), w.shape[2:], strides, padding, dilation, 0):
        sums = grouped[(..., *tap)] @ seen.reshape(len(x), groups, w.shape[1], -1)
        total = total + sums.reshape(len(x), len(w), *seen.shape[2:])
    return total


def pool(x, kind, taps, strides, padding, dilation):
    seen = [part for _, part in windows(x.astype("float64"), taps, strides, padding, dilation, np.nan)]
    return (np.nanmax if kind == "max" else np.nanmean)(seen, axis=0)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)
