"""Our .tflite files in Arm's own TFLite Micro and core driver, under QEMU. harness/corstone.py says how."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from harness.compiled import board, compile_model, stored
from harness.corstone import Corstone, FirmwareError
from harness.tflite_builder import Model, Tensor, random_values, run_micro

pytestmark = pytest.mark.slow

U55, U65 = "ethos-u55-128", "ethos-u65-256"
MODELS = [
    *["ds_cnn_s_int16", "iris_landmark", "micro_speech", "mlperf_ad", "mlperf_ic", "mlperf_kws", "mlperf_sww"],
    *["mlperf_vww", "mnist_lstm", "mobilenet_v2_uint8", "rnnoise", "selfie_segmenter", "vit_flowers"],
    *["yolo_fastest_face", "yolo_fastest_person"],
]


def assert_equal(found, expected):
    for one, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, wanted, strict=True)


def assert_exact(corstone, model):
    (outputs,) = corstone.run("out.tflite", stored(model, "in"))
    assert corstone.jobs > 0
    assert_equal(outputs, stored(model, "out"))


@pytest.mark.parametrize("target", [U55, U65])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_exact(npus, need, data, name, target):
    model = data / f"models/{name}.tflite"
    compile_model(npus, model, target, "--no-verify")
    assert_exact(Corstone(npus, need, target), model)


@pytest.mark.parametrize("target", [U55, U65])
@pytest.mark.parametrize("name", ["models/mnist_lstm", "more-models/wake_word_streaming"])
def test_state_follows_tflite_micro_over_several_inferences(npus, need, data, name, target):
    model = data / f"{name}.tflite"
    (first,) = stored(model, "in")
    rng = np.random.default_rng(1)
    # The last operators saturate on noise and would hide a fault, so the logits are compared.
    content = without_last_operators(model.read_bytes(), 2 if "wake_word" in name else 1)
    (npus.folder / "model.tflite").write_bytes(content)
    inferences = [[first], *([random_values(rng, first.shape, first.dtype)] for _ in range(4))]
    expected = [run_micro(content, *inferences[: count + 1]) for count in range(len(inferences))]
    assert not np.array_equal(expected[-1], run_micro(content, inferences[-1])), "the state has no effect"

    compile_model(npus, "model.tflite", target)
    for found, wanted in zip(Corstone(npus, need, target).run("out.tflite", *inferences), expected, strict=True):
        assert_equal(found, wanted)


def without_last_operators(content, count):
    """The model, with the input of the last `count` operators that lead to its output as the output."""
    model = Model()
    model.file = schema.ModelT.InitFromPackedBuf(content)
    model.file.signatureDefs = None
    graph = model.file.subgraphs[0]
    (output,) = graph.outputs
    for _ in range(count):
        (last,) = (op for op in graph.operators if op.outputs is not None and output in op.outputs)
        graph.operators.remove(last)
        output = last.inputs[0]
    return model.finish([Tensor((), "int8", index=output)])


def test_dedicated_sram_is_exact_when_the_driver_has_no_fast_memory(npus, need, data):
    model = data / "models/rnnoise.tflite"
    assert compile_model(npus, model, U65)["sram_bytes"] > 0
    assert_exact(Corstone(npus, need, U65, fast_memory=False), model)


@pytest.mark.parametrize("mode", ["Shared_Sram", "Dedicated_Sram"])
def test_the_firmware_recognises_the_memory_mode(npus, need, data, mode):
    model = data / "models/micro_speech.tflite"
    compile_model(npus, model, U65, *board(U65, mode))
    corstone = Corstone(npus, need, U65)
    assert_exact(corstone, model)
    assert mode in corstone.log.read_text().split("memory mode likely to be:")[1].splitlines()[0]


def test_firmware_without_resource_variables_stops_at_start_up(npus, need, data):
    model = data / "models/mnist_lstm.tflite"
    compile_model(npus, model, U55, "--state", "resource")
    with pytest.raises(FirmwareError, match="VAR_HANDLE requires resource variables"):
        Corstone(npus, need, U55).run("out.tflite", stored(model, "in"))


def test_the_driver_refuses_a_stream_for_another_npu(npus, need, data):
    model = data / "models/micro_speech.tflite"
    compile_model(npus, model, "ethos-u55-256")
    with pytest.raises(FirmwareError, match=r"ethos-u \(number 0\) failed to invoke"):
        Corstone(npus, need, U55).run("out.tflite", stored(model, "in"))
