"""`--nhwc` and `--carry`, which change the inputs and outputs of a model as it is imported."""

import json

import numpy as np
import pytest


def stats_of(npus, *arguments):
    npus("compile", *arguments, "--target", "ethos-u55-128", "--stats", "stats.json", "-o", "out.tflite")
    return json.loads((npus.folder / "stats.json").read_text())


def run_on(npus, model, inputs, count, *options):
    for index, value in enumerate(inputs):
        np.save(npus.folder / f"in{index}.npy", value)
    files = [word for index in range(len(inputs)) for word in ("-i", f"in{index}.npy")]
    npus("run", model, *files, *(word for index in range(count) for word in ("-o", f"out{index}.npy")), *options)
    return [np.load(npus.folder / f"out{index}.npy") for index in range(count)]


@pytest.mark.parametrize(("names", "moves_input", "moves_output"), [("all", 1, 1), ("x", 1, 0), ("y", 0, 1)])
def test_channels_last_gives_the_same_values(npus, data, names, moves_input, moves_output):
    model, x = data / "onnx/unet_qdq.onnx", np.load(data / "onnx/unet_qdq.in0.npy")
    (wanted,) = run_on(npus, model, [x], 1)
    (found,) = run_on(npus, model, [np.moveaxis(x, 1, -1) if moves_input else x], 1, "--nhwc", names)
    np.testing.assert_array_equal(found, np.moveaxis(wanted, 1, -1) if moves_output else wanted, strict=True)


def test_channels_last_spares_the_transpose_at_the_input(npus, data):
    model = data / "onnx/mobilenet_v2_qdq.onnx"
    first, last = stats_of(npus, model, "--io", "int8"), stats_of(npus, model, "--io", "int8", "--nhwc", "all")
    assert last["cpu_operators"] == []
    assert last["cycles"] < first["cycles"]
    npus("export", model, "--nhwc", "all", "-o", "plain.tflite")
    npus("import", "plain.tflite", "-o", "plain.npus")
    assert "permute_dims" not in (npus.folder / "plain.npus").read_text()


@pytest.mark.parametrize(
    ("name", "pair"), [("gru", "y=gru_last"), ("gru", "1=1"), ("dtln", "input_3=tf_op_layer_stack_2")]
)
def test_a_carried_output_is_the_next_input(npus, data, name, pair):
    model, x = data / f"onnx/{name}.onnx", np.load(data / f"onnx/{name}.in0.npy")
    state, wanted = np.zeros_like(np.load(data / f"onnx/{name}.in1.npy")), []
    series = np.stack([x, x / 2, x * 2])
    for frame in series:
        output, state = run_on(npus, model, [frame, state], 2)
        wanted.append(output)
    np.testing.assert_array_equal(run_on(npus, model, [series], 1, "--carry", pair)[0], wanted)
    npus("import", model, "--carry", pair, "-o", "model.npus")
    assert 'R.func_attr({"state": 1})' in (npus.folder / "model.npus").read_text()


def test_the_state_of_a_quantised_model_stays_on_the_npu(npus):
    npus.write("cell.npus", """from nn.nhwc import int8
@R.function
def main(h: R.Tensor((1, 8), "float32"), x: R.Tensor((1, 8), "float32")):
    total = R.add(R.astype(h, int8(0.25)), R.astype(x, int8(0.5)), out_dtype=int8(0.5))
    return R.astype(total, "float32")
""")  # fmt: skip
    npus("export", "cell.npus", "-o", "cell.tflite")
    assert stats_of(npus, "cell.tflite", "--carry", "h=0", "--io", "int8")["cpu_operators"] == []
    (sums,) = run_on(npus, "out.tflite", [np.full((3, 1, 8), 2, np.int8)], 1)
    assert sums[:, 0, 0].tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--carry", "y"], "takes an input and an output"),
        (["--carry", "h=1"], "its inputs are `x`, `y`"),
        (["--carry", "y=2"], "the model has no output `2`"),
        (["--carry", "x=1"], "cannot be given an output that is"),
        (["--carry", "y=1", "--carry", "1=1"], "gives the input `y` twice"),
        (["--nhwc", "all"], "no input or output of four axes"),
        (["--nhwc", "x,z"], "no input or output `z`"),
    ],
)
def test_a_wrong_edge_is_refused(npus, data, options, words):
    assert words in npus("import", data / "onnx/gru.onnx", "-o", "model.npus", *options, status=1).stderr


def test_the_options_are_not_dropped_for_a_file_that_is_not_imported(npus):
    npus.write("model.npus", '@R.function\ndef main(x: R.Tensor((1, 2, 3, 4), "float32")):\n    return x\n')
    assert "apply as a .tflite" in npus("export", "model.npus", "--nhwc", "all", "-o", "x.tflite", status=1).stderr
