"""Masks in all their forms cost no precision."""

import numpy as np
import pytest
from harness.compiled import compile_model, simulate
from harness.float_models import cpu_operators, decibels, quantise, quantise_on, reported

TARGET = "ethos-u55-128"
NARROW = ("--activations", "int8")

# How `scores` come to be masked, by `keep`, which is 1 or 0, or by `added`, which is 0 or FILL.
MASKS = {
    "computed": "scores + (1 - keep) * FILL",
    "subtracted": "scores - (1 - keep) * -FILL",
    "input": "scores + added",
    "then_scaled": "R.reshape((scores + added) / 3, (6, 6))",
    "two_masks": "scores + added + R.triu(R.full((6, 6), R.const(FILL)), 1)",
    "chosen": "R.where(keep > 0.5, scores, FILL)",
    "floored": "R.maximum(scores + R.broadcast_to(added, (1, 6, 6)), FILL) * R.const([[0.5], [2.0]] * 3)",
}
ATTENTION = """FILL = float("{fill}")

@R.function
def main(x: R.Tensor((1, 6, 8), "float32"), {second}: R.Tensor((1, 1, 6), "float32")):
    scores = R.matmul(x, R.permute_dims(x, (0, 2, 1))) * 0.2
    return R.matmul(R.nn.softmax({masked}), x)
"""


@pytest.mark.parametrize("name", MASKS)
def test_masks_cost_no_precision(npus, name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(48, 1, 6, 8)).astype("float32")
    keep = np.arange(6) < rng.integers(1, 7, (48, 1, 1, 1))
    second = "added" if "added" in MASKS[name] else "keep"
    # Zero times infinity is no number, and twice the least float is none either.
    extreme = "-inf" if "* FILL" not in MASKS[name] and "* -FILL" not in MASKS[name] else np.finfo("float32").min
    for fill in -1e4, -1e9, extreme:
        npus.write("net.npus", ATTENTION.format(fill=fill, second=second, masked=MASKS[name]))
        mask = keep if second == "keep" else np.where(keep, 0, float(fill))
        assert quantise_on(npus, "net.npus", [x, mask.astype("float32")], *NARROW) > 29, fill
    assert all("R.greater" in name or "R.where" in name for name in cpu_operators(npus))


@pytest.mark.parametrize("test", ["keep > 0.5", "R.equal(keep, 1)", "R.logical_not(keep < 1)"])
def test_a_mask_that_is_compared_can_be_an_int8_input(npus, test):
    rng = np.random.default_rng(0)
    x, keep = rng.normal(size=(48, 1, 6, 8)), np.arange(6) < rng.integers(1, 7, (48, 1, 1, 1))
    npus.write("net.npus", ATTENTION.format(fill=-1e9, second="keep", masked=f"R.where({test}, scores, FILL)"))
    np.save(npus.folder / "samples.npy", x.astype("float32"))
    np.save(npus.folder / "keep.npy", keep.astype("float32"))
    process = quantise(npus, "-i", "keep.npy", "--io", "int8")
    assert reported(process) > 29 and process.stderr == ""
    assert compile_model(npus, "q.npus", TARGET, "--verify")["cpu_operators"] == []


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("mask_input_1e9", "input.npus"),
        ("mask_then_scale_1", "input.npus"),
        ("mask_keras_attention", "mask_keras_attention.tflite"),
        ("partly_quantised_1", "partly_quantised_1.tflite"),
    ],
)
def test_cases_that_other_quantisers_fail_on(npus, data, case, model):
    folder = data / "faults" / case
    samples = [word for path in sorted(folder.glob("*cal[0-9].npy")) for word in ("-i", path)]
    npus("quantize", folder / model, *samples, "--io", "int8", "-o", "q.tflite")
    assert compile_model(npus, "q.tflite", TARGET, "--verify")["cpu_operators"] == []
    inputs, (expected,) = (
        [np.load(path) for path in sorted(folder.glob(f"*{kind}[0-9].npy"))] for kind in ("in", "out")
    )
    npus("quantize", folder / model, *samples, "-o", "q.npus")
    assert decibels(expected, simulate(npus, inputs, 1, compiled="q.npus")[0]) > 30


def test_a_mask_that_is_made_from_a_position(npus, data):
    folder = data / "faults/run_time_mask"
    assert quantise_on(npus, folder / "model.npus", [np.load(folder / name) for name in ("s.npy", "pos.npy")]) > 30


def test_a_wholly_masked_row_spoils_no_other(npus):
    rng = np.random.default_rng(0)
    x, keep = rng.normal(size=(48, 1, 6, 8)), np.arange(6) < rng.integers(0, 7, (48, 1, 1, 1))
    npus.write("net.npus", ATTENTION.format(fill=-1e9, second="keep", masked=MASKS["computed"]))
    assert not keep.any(axis=3).all()
    assert quantise_on(npus, "net.npus", [x.astype("float32"), keep.astype("float32")]) > 29
