"""What the NPU cannot take still works: it is run, calibrated and written out, or both sides say why not."""

import re

import numpy as np
import pytest
from harness.compiled import compile_model, simulate
from harness.tflite_builder import Model, Tensor, reference


def real(model, *shape):
    return model.constant(np.random.default_rng(0).normal(0, 0.2, shape), "float32")


def gather_in_batches(axis, batch_dims, index_shape):
    def build(model):
        x = model.input((2, 3, 5, 4), "float32")
        scores = model.input((*index_shape, x.shape[axis]), "float32")
        indices = model.op("ARG_MAX", [scores, model.constant(-1)], Tensor(index_shape, "int32"), output_type="INT32")
        shape = (*x.shape[:axis], *index_shape[batch_dims:], *x.shape[axis + 1 :])
        return model.op("GATHER", [x, indices], x.like(shape), axis=axis, batch_dims=batch_dims)

    return build


def computed_slice(model):
    x, scores = model.input((1, 8, 7, 3), "float32"), model.input((2, 4), "float32")
    corner = model.op("ARG_MAX", [scores, model.constant(1)], Tensor((2,), "int32"), output_type="INT32")
    begin = model.op("PAD", [corner, model.constant([[1, 1]])], Tensor((4,), "int32"))
    return model.op("SLICE", [x, begin, model.constant([1, 4, 4, -1])], x.like((1, 4, 4, 3)))


def volume_convolution(model):
    x = model.input((1, 5, 6, 7, 3), "float32")
    options = {"padding": "SAME", "stride_d": 2, "stride_h": 1, "stride_w": 2, "dilation_h_factor": 2}
    inputs = [x, real(model, 2, 3, 3, 3, 4), real(model, 4)]
    return model.op("CONV_3D", inputs, x.like((1, 3, 6, 4, 4)), fused_activation_function="RELU", **options)


BUILDERS = {
    "gather": gather_in_batches(1, 1, (2, 6)),
    "gather_further_on": gather_in_batches(3, 1, (2, 6, 2)),
    "gather_of_one": gather_in_batches(2, 2, (2, 3)),
    "slice": computed_slice,
    "conv3d": volume_convolution,
}


@pytest.mark.parametrize("name", BUILDERS)
def test_it_is_run_exported_and_quantised(npus, name):
    model, rng = Model(), np.random.default_rng(0)
    content = model.finish([BUILDERS[name](model)])
    (npus.folder / "model.tflite").write_bytes(content)
    inputs = model.random_inputs(rng)
    inputs[1:] = [
        rng.permuted(np.arange(scores.size, dtype="float32").reshape(scores.shape) % scores.shape[-1], axis=-1)
        for scores in inputs[1:]
    ]
    (expected,) = reference(content, inputs)
    np.testing.assert_allclose(simulate(npus, inputs, 1, compiled="model.tflite")[0], expected, atol=1e-5)
    npus("export", "model.tflite", "-o", "again.tflite")
    np.testing.assert_allclose(reference((npus.folder / "again.tflite").read_bytes(), inputs)[0], expected, atol=1e-5)

    samples = [argument for index in range(len(inputs)) for argument in ("-i", f"in{index}.npy")]
    npus("quantize", "model.tflite", *samples, "-o", "quantised.npus")
    compile_model(npus, "quantised.npus", "ethos-u55-128")
    np.testing.assert_allclose(simulate(npus, inputs, 1)[0], expected, atol=np.abs(expected).max() / 30)


def test_complex_tensors_pass_between_operators_on_the_cpu(npus):
    model = Model()
    x = model.input((1, 4, 8), "float32")
    spectrum = model.op("RFFT2D", [x, model.constant([4, 8])], Tensor((1, 4, 5), "complex64"))
    flat = model.op("RESHAPE", [spectrum, model.constant([1, 20])], spectrum.like((1, 20)))
    magnitudes = model.op("COMPLEX_ABS", [flat], Tensor((1, 20), "float32"))
    quantised = model.op("QUANTIZE", [magnitudes], Tensor((1, 20), "int8", 0.1, -128))
    content = model.finish([model.op("RELU6", [quantised], quantised.like())])
    (npus.folder / "model.tflite").write_bytes(content)
    stats = compile_model(npus, "model.tflite", "ethos-u55-128", "--verify")
    assert (len(stats["cpu_operators"]), stats["kernels"]) == (4, 1)
    npus("import", "model.tflite", "-o", "model.npus")
    npus("export", "model.npus", "-o", "again.tflite")
    assert (npus.folder / "model.npus").read_text().count('"complex64"') == 2
    npus("diff", "model.tflite", "again.tflite")


def test_no_operator_of_the_language_takes_complex_numbers(npus):
    source = """
@R.function
def main(x: R.Tensor((4,), "complex64"), y: R.Tensor((4,), "float32")):
    a = x + x
    b = R.astype(y, "complex64")
    c = R.const(1, "complex64")
    return a, b, c
"""
    assert npus("check", npus.write("model.npus", source), status=1).stderr.count("complex numbers\n") == 3


def test_rows_that_are_picked_by_their_scores_are_quantised_despite_near_ties(npus, data):
    case = data / "faults/opaque_gather_batch_dims/opaque_gather_batch_dims"
    summary = npus("quantize", f"{case}.tflite", "-i", f"{case}.cal0.npy", "--io", "int8", "-o", "q.tflite").stdout
    assert float(re.search(r"output 0: ([\d.]+) dB", summary)[1]) > 30
