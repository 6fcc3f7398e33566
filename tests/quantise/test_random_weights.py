"""`--random-weights` sizes a network, and nothing that it makes can pass for real."""

import json

import numpy as np
import pytest
from harness.compiled import compile_model, simulate
from harness.float_models import quantise, write_model
from safetensors.numpy import load_file, save_file

TARGET = "ethos-u55-128"
LAYERS = 'return R.linear(R.nn.relu(R.linear(x, w("a", 8, 16))), w("b", 4, 8))'
WARNING = "was made with `--random-weights`"


def write_untrained(npus):
    samples = write_model(npus, (1, 16), LAYERS)
    (npus.folder / "net.safetensors").unlink()
    np.save(npus.folder / "x.npy", samples[0])


def test_they_stand_in_for_a_changed_layer(npus):
    samples = write_model(npus, (1, 16), LAYERS)
    npus.write("net.npus", (npus.folder / "net.npus").read_text().replace("8", "600"))
    assert "is declared as" in npus("compile", "net.npus", "--target", TARGET, status=1).stderr
    process = npus("compile", "net.npus", "--target", TARGET, "--random-weights")
    assert "estimates" in process.stdout and "12,000" in process.stdout
    assert "2 weights are made up: `a`, `b`" in process.stderr
    first, second = (simulate(npus, [samples], 1, "--random-weights", compiled="net.npus")[0] for _ in range(2))
    assert np.array_equal(first, second) and 0.3 < first.std() < 3


@pytest.mark.parametrize(("target", "output"), [(TARGET, "out.tflite"), ("cube-npu", "out.npub")])
def test_a_compiled_file_and_its_figures_are_marked(npus, target, output):
    write_untrained(npus)
    figures = compile_model(npus, "net.npus", target, "--random-weights", "--report", "r.html", output=output)
    assert figures["made_up_weights"] is True and "random weights" in (npus.folder / "r.html").read_text()
    assert WARNING in npus("run", output, "-i", "x.npy", "--stats", "again.json").stderr
    assert json.loads((npus.folder / "again.json").read_text())["made_up_weights"] is True


def test_the_mark_survives_every_other_form(npus):
    write_untrained(npus)
    estimate = ("compile", "net.npus", "--target", TARGET, "--random-weights")
    npus(*estimate, "-o", "net.c")
    assert all("RANDOM WEIGHTS" in (npus.folder / name).read_text() for name in ("net.c", "net.h"))
    npus(*estimate, "--dump-after", "simplify", "-o", "dumped.npus")
    npus("export", "net.npus", "--random-weights", "-o", "exported.tflite")
    npus("import", "exported.tflite", "-o", "imported.npus")
    npus("quantize", "imported.npus", "-i", "samples.npy", "-o", "quantised.npus")
    for model in "dumped.npus", "quantised.npus":
        process = npus("compile", model, "--target", TARGET)
        assert WARNING in process.stderr and "estimates, from random weights" in process.stdout


def test_quantize_gives_the_model_that_compile_estimates(npus):
    write_untrained(npus)
    estimate = compile_model(npus, "net.npus", TARGET, "--random-weights", "--io", "int8")
    assert "`--random-weights` stands in" in quantise(npus, status=1).stderr
    for samples in (), ("-i", "samples.npy"):
        process = npus("quantize", "net.npus", "--random-weights", "--io", "int8", *samples, "-o", "q.npus")
        assert "only for estimates" in process.stdout and "2 weights are made up" in process.stderr
        figures = compile_model(npus, "q.npus", TARGET)
        assert all(figures[key] == estimate[key] for key in ("cycles", "sram_bytes", "made_up_weights"))


def test_quantize_never_calibrates_trained_weights_on_noise(npus):
    write_model(npus, (1, 16), LAYERS)
    assert "real samples" in npus("quantize", "net.npus", "--random-weights", "-o", "q.npus", status=1).stderr
    assert "signal to noise" in quantise(npus, "--random-weights").stdout
    assert "made_up_weights" not in compile_model(npus, "q.npus", TARGET)


def test_a_real_model_is_not_marked(npus):
    write_model(npus, (1, 16), LAYERS)
    assert "made_up_weights" not in compile_model(npus, "net.npus", "cube-npu", "--random-weights", output="out.npub")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda weights: {f"module.{key}": value for key, value in weights.items()}, "its `module.a` has that shape"),
        (lambda weights: {"first": weights["a"], "b": weights["b"]}, "its `first` has that shape"),
        (lambda weights: {key: value.astype("float16") for key, value in weights.items()}, "is declared as"),
        (lambda weights: {key: value.T.copy() for key, value in weights.items()}, "is declared as"),
    ],
    ids=["prefix", "key", "type", "transposed"],
)
def test_they_never_replace_trained_weights(npus, change, words):
    write_model(npus, (1, 16), LAYERS)
    save_file(change(load_file(npus.folder / "net.safetensors")), npus.folder / "net.safetensors")
    assert words in npus("compile", "net.npus", "--target", TARGET, "--random-weights", status=1).stderr


def test_trained_weights_are_calibrated_on_noise_only_for_figures(npus):
    write_model(npus, (1, 16), LAYERS)
    estimate = ("compile", "net.npus", "--target", TARGET, "--random-weights")
    process = npus(*estimate)
    assert "calibrated on noise" in process.stderr and "estimates" in process.stdout
    assert "npus quantize" in npus(*estimate, "-o", "out.tflite", status=1).stderr
    assert not (npus.folder / "out.tflite").exists()


MERGE = """@R.rewriter
class MergeLayers:
    def pattern(x: R.Tensor(dtype="float32"), a: R.Constant, b: R.Constant):
        return R.nn.conv2d(x, a) + R.nn.conv2d(x, b)

    def replacement(x, a, b):
        return R.nn.conv2d(x, a + b)
"""


def test_rules_see_the_float_model(npus):
    write_model(npus, (1, 8, 4, 4), 'return R.nn.conv2d(x, w("a", 8, 8, 1, 1)) + R.nn.conv2d(x, w("b", 8, 8, 1, 1))')
    (npus.folder / "net.safetensors").unlink()
    plain = compile_model(npus, "net.npus", TARGET, "--random-weights")
    merged = compile_model(npus, "net.npus", TARGET, "--random-weights", "--rules", npus.write("rule.npus", MERGE))
    assert plain["macs"] - merged["macs"] == 8 * 8 * 4 * 4
