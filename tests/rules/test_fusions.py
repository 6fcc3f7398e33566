"""`rules.fusions` on layers as exporters spell them out. Each case must fuse, and keep its result."""

import re

import numpy as np
import pytest
from safetensors.numpy import save_file

X = (2, 5, 8)
WEIGHTS = {
    "g": (8,), "b": (8,), "g3": (1, 1, 8), "wide": (5, 8), "w": (8, 6), "down": (8, 2), "up": (2, 6), "bias": (6,),
    "mask": (5, 5), "k3": (4, 4, 3, 3), "k1": (4, 4, 1, 1), "d3": (4, 1, 3, 3), "d1": (4, 1, 1, 1),
    "c": (4,), "e": (4,),
}  # fmt: skip
PRELUDE = """from rules.fusions import *
from rules.shapes import *

W = R.weights("w.safetensors")


def mean(x):
    return R.mean(x, -1, keepdims=True)


def norm(x):
    return R.nn.batch_norm(x, W["c"], W["e"], W["e"] * 2, R.abs(W["c"]) + 1, axis=1, training=False)[0]


def keys(x):
    return R.permute_dims(x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])
"""
CENTRED = "d = x - mean(x)"
IMAGE, HEADS = (1, 4, 6, 6), (2, 3, 5, 8)
VIEWS = {"permute_dims", "reshape"}

CASES = {
    "gelu of PyTorch": (X, "x * (R.erf(x / 1.4142135381698608) + 1) * 0.5", ["nn.gelu"]),
    "gelu of Keras": (X, "0.5 * x * (1 + R.erf(x * 0.70710678))", ["nn.gelu"]),
    "gelu of JAX": (X, "x * (R.erf(x / 1.41421) + 1) / 2", ["nn.gelu"]),
    "gelu of a product": (X, "h = x * W['g']; 0.5 * (h * (1 + R.erf(h / 1.4142135)))", ["multiply", "nn.gelu"]),
    "gelu of GPT-2": (X, "0.5 * x * (1 + R.tanh(0.7978845608 * (x + 0.044715 * x**3)))", ["nn.gelu_tanh"]),
    "gelu by products": (X, "x * (0.5 * (1 + R.tanh(0.79788456 * (x + 0.044715 * (x * (x * x))))))", ["nn.gelu_tanh"]),
    "fast gelu": (X, "0.5 * x * (1 + R.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x)))", ["nn.gelu_tanh"]),
    "not a gelu": (X, "x * 0.5 * (1 + R.erf(x / 1.5))", ["multiply", "divide", "erf", "add", "multiply"]),
    "silu": (X, "R.sigmoid(x) * x", ["nn.silu"]),
    "silu by exp": (X, "x / (R.exp(-x) + 1)", ["nn.silu"]),
    "hard-swish of TensorFlow": (X, "x * R.nn.relu6(x + 3) * 0.16667", ["nn.hard_swish"]),
    "hard-swish of timm": (X, "x * (R.clip(x + 3, 0, 6) / 6)", ["nn.hard_swish"]),
    "hard-swish of ONNX": (X, "x * R.clip(x * 0.16666667 + 0.5, 0, 1)", ["nn.hard_swish"]),
    "layer norm of ONNX": (X, f"{CENTRED}; d / R.sqrt(mean(d**2) + 1e-5) * W['g'] + W['b']", ["nn.layer_norm"]),
    "layer norm with no weights": (X, f"{CENTRED}; (x - mean(x)) * R.rsqrt(mean(d * d) + 1e-6)", ["nn.layer_norm"]),
    "layer norm of Flax": (
        X,
        f"{CENTRED}; d * (R.rsqrt(mean(R.square(d)) + 1e-6) * W['g3']) + W['g3']",
        ["nn.layer_norm"],
    ),
    "layer norm of Keras": (
        X,
        "m = mean(x); k = R.rsqrt(mean(R.squared_difference(x, m)) + 1e-3) * W['g']; x * k + (W['b'] - m * k)",
        ["nn.layer_norm"],
    ),
    "layer norm and a wider factor": (
        X,
        f"{CENTRED}; d / R.sqrt(mean(d * d) + 1e-5) * W['wide']",
        ["nn.layer_norm", "multiply"],
    ),
    "rms norm of Llama": (X, "W['g'] * (x * R.rsqrt(mean(x**2) + 1e-6))", ["nn.rms_norm"]),
    "rms norm of ONNX": (X, "x * (1 / R.sqrt(mean(x * x) + 1e-6)) * W['g']", ["nn.rms_norm"]),
    "attention of BERT": (
        HEADS,
        "R.nn.softmax(x @ keys(x) / 2.828427 + W['mask']) @ R.exp(x)",
        ["exp", "nn.attention"],
    ),
    "attention of ONNX": (HEADS, "R.nn.softmax((x * 0.5946) @ (keys(x) * 0.5946)) @ x", ["nn.attention"]),
    "attention of one head": (X, "R.nn.softmax(x @ keys(x) * 0.35 + W['mask']) @ x", ["nn.attention"]),
    "RepVGG": (
        IMAGE,
        "norm(R.nn.conv2d(x, W['k3'], padding=1)) + norm(R.nn.conv2d(x, W['k1'])) + norm(x)",
        ["nn.conv2d", "add"],
    ),
    "RepVGG with a stride": (
        IMAGE,
        "norm(R.nn.conv2d(x, W['k1'], strides=2)) + norm(R.nn.conv2d(x, W['k3'], strides=2, padding=1))",
        ["nn.conv2d", "add"],
    ),
    "MobileOne": (
        IMAGE,
        "x + R.nn.conv2d(x, W['d1'], groups=4, bias=W['c']) + R.nn.conv2d(x, W['d3'], groups=4, padding=1)",
        ["nn.conv2d", "add"],
    ),
    "LoRA": (X, "x @ W['w'] + W['bias'] + x @ W['down'] @ W['up'] * 2", ["matmul", "add"]),
}


def rewritten(npus, weights, shape, body, prelude=PRELUDE):
    """The operators that are left, less views. The result must be as it was."""
    save_file({key: value.astype("float32") for key, value in weights.items()}, npus.folder / "w.safetensors")
    *steps, result = body.split("; ")
    lines = "".join(f"    {line}\n" for line in [*steps, f"return {result}"])
    npus.write("m.npus", f'{prelude}\n\n@R.function\ndef main(x: R.Tensor({shape}, "float32")):\n{lines}')
    npus("rewrite", "m.npus", "-o", "after.npus")
    np.save(npus.folder / "x.npy", np.random.default_rng(2).normal(size=shape).astype("float32") * 2)
    for name in ("m", "after"):
        npus("run", f"{name}.npus", "-i", "x.npy", "-o", f"{name}.npy")
    np.testing.assert_allclose(np.load(npus.folder / "after.npy"), np.load(npus.folder / "m.npy"), rtol=1e-4, atol=5e-5)
    calls = re.findall(r"^ +\w+: .* = R\.([\w.]+)\(", (npus.folder / "after.npus").read_text(), re.MULTILINE)
    return [name for name in calls if name not in VIEWS | {"const"}]


@pytest.mark.parametrize("name", CASES)
def test_fusion(npus, name):
    shape, body, wanted = CASES[name]
    rng = np.random.default_rng(1)
    assert rewritten(npus, {key: rng.normal(size=size) for key, size in WEIGHTS.items()}, shape, body) == wanted


@pytest.mark.parametrize(("rank", "wanted"), [(3, ["matmul", "matmul"]), (15, ["matmul"])])
def test_a_weight_of_low_rank_is_split(npus, rank, wanted):
    rng = np.random.default_rng(1)
    weight = rng.normal(size=(32, rank)) @ rng.normal(size=(rank, 20))
    prelude = 'from rules.fusions.low_rank import SplitLowRank\n\nW = R.weights("w.safetensors")\n'
    assert rewritten(npus, {"w": weight / 8}, (2, 32), "x @ W['w']", prelude) == wanted
