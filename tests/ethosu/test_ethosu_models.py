"""Real models and the cases from bug reports, compiled for each Ethos-U and memory mode, give their stored outputs.

Without --full, each model gets two of the combinations, chosen so that all of them turn up.
"""

import itertools
import re

import numpy as np
import pytest
from harness.compiled import assert_gives, board, compile_model, stored
from harness.vela import TARGETS

# What each may leave on the CPU: its conversions from and to float.
MODELS = {
    "models/ds_cnn_s_int16": 0,
    "models/iris_landmark": 3,
    "models/micro_speech": 0,
    "models/mlperf_ad": 0,
    "models/mlperf_ic": 0,
    "models/mlperf_kws": 0,
    "models/mlperf_sww": 0,
    "models/mlperf_vww": 0,
    "models/mnist_lstm": 0,
    "models/mobilenet_v2_uint8": 0,
    "models/rnnoise": 0,
    "models/selfie_segmenter": 2,
    "models/vit_flowers": 1,
    "models/yolo_fastest_face": 0,
    "models/yolo_fastest_person": 0,
    "cases/tflite/attention_transpose": 0,
    "cases/tflite/conv_then_rank5_transpose": 0,
    "cases/tflite/leaky_relu_double_rounding": 0,
    "cases/tflite/pad_average_pool_zero_point": 0,
    "cases/tflite/shallow_intermediate_strides": 0,
    "cases/tflite/tensor_in_two_concats": 0,
}
BUILDS = list(itertools.product(TARGETS, ["Shared_Sram", "Sram_Only", "Dedicated_Sram"], ["speed", "size"]))


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_model_is_exact(npus, data, full, name):
    model = data / f"{name}.tflite"
    first = 10 * list(MODELS).index(name)
    for target, memory_mode, goal in BUILDS if full else [BUILDS[(first + 7 * i) % len(BUILDS)] for i in range(2)]:
        flags = board(target, memory_mode)
        stats = compile_model(npus, model, target, "--optimise", goal, *flags)
        assert len(stats["cpu_operators"]) == MODELS[name], (target, memory_mode, goal)
        assert all("floats, and the NPU has none" in operator["reason"] for operator in stats["cpu_operators"])
        assert_gives(npus, stored(model, "in"), stored(model, "out"), *flags)


@pytest.mark.slow
def test_logits_are_exact(npus, data, full):
    """A softmax or a sigmoid that saturates would hide a wrong input."""
    paths = sorted(data.glob("models/*.logits.npy"))
    assert paths
    for index, logits in enumerate(paths):
        model = logits.with_name(logits.name.replace(".logits.npy", ".tflite"))
        npus("import", model, "-o", "model.npus")
        name = re.findall(r"R\.(?:nn\.softmax|sigmoid)\((\w+)", (npus.folder / "model.npus").read_text())[-1]
        for target in TARGETS if full else [TARGETS[index % len(TARGETS)]]:
            compile_model(npus, model, target, "--outputs", name)
            assert_gives(npus, stored(model, "in"), [np.load(logits)])


@pytest.mark.parametrize("goal", ["speed", "size"])
@pytest.mark.parametrize("name", ["mlperf_ic", "mlperf_vww", "mnist_lstm"])
def test_model_is_exact_and_always_the_same(npus, data, name, goal):
    model = data / f"models/{name}.tflite"
    compile_model(npus, model, "ethos-u55-128", "--optimise", goal)
    first = (npus.folder / "out.tflite").read_bytes()
    compile_model(npus, model, "ethos-u55-128", "--optimise", goal)
    assert (npus.folder / "out.tflite").read_bytes() == first
    assert_gives(npus, stored(model, "in"), stored(model, "out"))
