"""`npus quantize`: its operators, formats, warnings and refusals."""

import os
import pty
import re
import subprocess

import numpy as np
import pytest
from conftest import ROOT
from harness.compiled import compile_model, simulate
from harness.float_models import quantise, reported, signal_to_noise, write_model
from harness.networks import EXAMPLES, write_example
from harness.tflite_builder import Model, run_litert
from harness.tflite_cases import build, float_layers
from safetensors.numpy import load_file

TARGET = "ethos-u55-128"

# Each is the shape of `x`, and a body.
BODIES = {
    "nchw": (
        (1, 3, 12, 12),
        """y = R.nn.conv2d(x, w("a", 8, 3, 3, 3), padding=1) + w("b", 8, 1, 1)
        y = R.nn.relu(R.nn.batch_norm(y, p("g", 8), w("s", 8), w("m", 8), p("v", 8), axis=1, training=False)[0])
        y = R.concat([R.nn.max_pool2d(y, 2, 2), R.nn.conv2d(y, w("c", 8, 1, 2, 2), strides=2, groups=8)], axis=1)
        y = R.nn.conv2d_transpose(y, w("t", 16, 4, 2, 2), strides=2, bias=w("u", 4))
        return R.linear(R.nn.batch_flatten(R.nn.adaptive_avg_pool2d(R.abs(y), 1)), w("f", 5, 4))""",
    ),
    "conv1d": (
        (1, 4, 30),
        """y = R.nn.conv1d(x, w("a", 6, 4, 3), dilation=2)
        return R.nn.avg_pool1d(R.nn.max_pool1d(y * R.sigmoid(y), 2, 2), 3)""",
    ),
    "causal_attention": (
        (1, 6, 4, 8),
        """return R.nn.attention(x, x[:, :, :2] * 0.5, R.tanh(x[:, :, 2:]), causal_mask="TopLeft")""",
    ),
    "norms": (
        (1, 8, 5, 5),
        """a = R.nn.group_norm(x, p("g", 8), w("b", 8), 2, 1, [2, 3])
        b = R.nn.instance_norm(x, p("g", 8), w("b", 8), 1, [2, 3])
        return R.nn.rms_norm(R.nn.dropout(a)[0] - b / 3, p("r", 5))""",
    ),
    "moves": (
        (1, 6, 6, 4),
        """a, b = R.split(R.nn.pad(x, [0, 0, 1, 1, 0, 0, 0, 0], pad_value=5.0), 2, axis=3)
        y = R.maximum(R.nn.prelu(a, w("s", 2), axis=3), R.nn.leakyrelu(b, 0.2))
        return R.image.resize2d(1.5 - y, (16, 12), layout="NHWC")""",
    ),
}


def assert_only_edges_on_cpu(statistics):
    assert ["R.astype" in operator["name"] for operator in statistics["cpu_operators"]] == [True, True]


@pytest.mark.parametrize("name", BODIES)
def test_quantised_model_is_close_and_runs_on_the_npu(npus, name):
    samples = write_model(npus, *BODIES[name])
    process = quantise(npus)
    assert process.stderr == ""
    narrow = signal_to_noise(npus, samples)
    assert narrow > 25
    assert reported(process) == pytest.approx(narrow, abs=0.06)
    npus("fmt", "--check", "q.npus")
    assert compile_model(npus, "q.npus", TARGET, "--verify", "--io", "int8")["cpu_operators"] == []
    quantise(npus, "--activations", "int16")
    assert signal_to_noise(npus, samples) > narrow + 5


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_example_is_wholly_on_the_npu_and_as_estimated(npus, name, full):
    write_example(name, npus.folder)
    np.save(npus.folder / "samples.npy", np.load(npus.folder / "x.npy"))
    assert reported(quantise(npus, "--activations", "int8", model=f"{name}.npus")) > 24
    real = compile_model(npus, "q.npus", TARGET, "--verify", "-i", "x.npy")
    assert_only_edges_on_cpu(real)
    estimate = compile_model(
        npus, ROOT / "examples" / f"{name}.npus", TARGET, "--random-weights", "--activations", "int8"
    )
    assert_only_edges_on_cpu(estimate)
    assert estimate["macs"] == real["macs"]
    assert estimate["flash_bytes"] == pytest.approx(real["flash_bytes"], rel=0.05)
    # These follow from a search, whose path can turn on a few bytes of weights: a change to it may move them.
    for figure in ("sram_bytes", "cycles"):
        assert estimate[figure] == pytest.approx(real[figure], rel=0.05 if full else 0.25)


def test_scheme_is_tflites(npus):
    write_model(npus, *BODIES["nchw"])
    quantise(npus)
    text, weights = (npus.folder / "q.npus").read_text(), load_file(npus.folder / "q.safetensors")
    assert "batch_norm" not in text and "R.add" not in text and text.count("R.astype") <= 3
    assert weights["conv1.w"].dtype == "int8" and weights["conv1.b"].dtype == "int32"
    assert set(np.abs(weights["conv1.w"]).max(axis=(1, 2, 3))) <= {126, 127}
    assert weights["conv1.w:scale"].shape == (8,) and not weights["conv1.w:zero_point"].any()


def test_tflite_in_and_out(npus):
    model = Model()
    content = model.finish(float_layers(model))
    (npus.folder / "float.tflite").write_bytes(content)
    samples = np.random.default_rng(0).normal(size=(64, 8, 8, 3)).astype("float32")
    np.save(npus.folder / "samples.npy", samples)
    quantise(npus, model="float.tflite", output="q.tflite")
    quantised = (npus.folder / "q.tflite").read_bytes()
    for exact, found in zip(run_litert(content, [samples[:1]]), run_litert(quantised, [samples[:1]]), strict=True):
        np.testing.assert_allclose(found, exact, atol=0.1 * np.abs(exact).max())
    quantise(npus, "--io", "int8", model="float.tflite")
    assert "float32" not in (npus.folder / "q.npus").read_text()


def test_a_rule_makes_a_dynamic_range_model_float_again(npus):
    model, rng = Model(), np.random.default_rng(0)

    def weights(*shape):
        return model.constant(rng.integers(-127, 128, shape), "int8", 0.003)

    x, bias = model.input((1, 6, 6, 4), "float32"), model.constant([1, 0, -1, 2], "float32")
    window = {"stride_h": 2, "stride_w": 1, "fused_activation_function": "RELU6"}
    y = model.op("CONV_2D", [x, weights(4, 3, 3, 4), bias], x.like((1, 3, 6, 4)), padding="SAME", **window)
    y = model.op("FULLY_CONNECTED", [y, weights(5, 72), None], x.like((1, 5)), keep_num_dims=False)
    content, samples = model.finish([y]), rng.normal(size=(64, *x.shape)).astype("float32")
    (npus.folder / "hybrid.tflite").write_bytes(content)
    np.save(npus.folder / "samples.npy", samples)
    assert '"CONV_2D") cannot be run' in quantise(npus, model="hybrid.tflite", status=1).stderr
    quantise(npus, "--rules", ROOT / "examples/dynamic_range.npus", model="hybrid.tflite")
    (exact,), (found,) = run_litert(content, [samples[0]]), simulate(npus, [samples[0]], 1, compiled="q.npus")
    np.testing.assert_allclose(found, exact, atol=0.05 * np.abs(exact).max())


def test_lstm_keeps_its_state_quantised(npus):
    (npus.folder / "float.tflite").write_bytes(build("lstm-float32-False")[1])
    samples = np.random.default_rng(0).normal(size=(64, 2, 4, 3)).astype("float32")
    np.save(npus.folder / "samples.npy", samples)
    assert quantise(npus, model="float.tflite").stderr == ""
    assert signal_to_noise(npus, samples, "float.tflite") > 25
    assert_only_edges_on_cpu(compile_model(npus, "q.npus", TARGET, "--verify"))


def test_percentile_ignores_an_outlier(npus):
    samples = write_model(npus, ("n", 500), "return R.abs(x)")
    narrow = ("--activations", "int8")
    np.save(npus.folder / "samples.npy", np.concatenate([samples, 100 * np.eye(1, 500, dtype="float32")[None]]))
    quantise(npus, *narrow)
    assert signal_to_noise(npus, samples) < 22
    quantise(npus, *narrow, "--percentile", "99.99", "--quality", "0")
    assert signal_to_noise(npus, samples) > 35


def test_report_counts_equal_classes(npus):
    samples = write_model(npus, (1, 300), "return R.argmax(R.tanh(x), axis=1)")
    stdout = quantise(npus, "--activations", "int8", "--quality", "0").stdout
    exact, found = (simulate(npus, [samples], 1, compiled=name)[0] for name in ("net.npus", "q.npus"))
    assert 0 < np.mean(exact == found) < 1 and f"equal in {np.mean(exact == found):.1%}" in stdout


def test_warnings(npus):
    write_model(npus, (1, 9), "dead = R.nn.relu(x - 99)\n        return R.cumsum(dead + x, axis=1)", count=3)
    stderr = quantise(npus).stderr
    assert stderr.count("warning") == 3 and "too few samples: 3" in stderr
    assert "`dead` (R.nn.relu) is constant" in stderr and re.search("R.cumsum.* stays in float", stderr)


@pytest.mark.parametrize(
    ("body", "samples", "words"),
    [
        ("return x + x", np.float32([[1, 2], [3, np.nan]]), "sample 1 is not finite"),
        ("return x + x", np.float64([[1e300, 2]]), "sample 0 is not finite"),
        ("return x + x", np.zeros((5, 3), "float32"), "holds no samples for `x`"),
        ("return x + x", np.zeros((0, 2), "float32"), "holds no samples for `x`"),
        ("return R.log(x)", np.float32([[1, 2], [3, -1]]), "is not finite on sample 1"),
        ('return R.astype(x, R.Quant("int8", 1, 0))', np.float32([[1, 2]]), "quantised already"),
    ],
)
def test_refusals(npus, body, samples, words):
    write_model(npus, (1, 2), body)
    np.save(npus.folder / "samples.npy", samples)
    assert words in quantise(npus, status=1).stderr
    assert not (npus.folder / "q.npus").exists()


@pytest.mark.slow
def test_progress_shows_on_a_terminal(npus):
    write_model(npus, (1, 200, 200), "for _ in range(200):\n            x = R.tanh(x)\n        return x", count=200)
    terminal, attached = pty.openpty()
    command = [npus.program, "quantize", "net.npus", "-i", "samples.npy", "-o", "q.npus"]
    with subprocess.Popen(command, cwd=npus.folder, stderr=attached, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(attached)
        shown = os.read(terminal, 100)
        process.kill()
    assert b"calibrating" in shown
