"""Whole models on the tile targets."""

import numpy as np
import pytest
from harness.compiled import assert_gives, compile_model, stored
from harness.networks import write_example
from harness.random_graphs import random_graph
from harness.random_networks import random_network
from harness.tflite_builder import reference
from harness.tile import TARGETS, assert_within, write_guide_target

BUILT_IN = TARGETS[:2]


@pytest.mark.slow
@pytest.mark.parametrize("target", BUILT_IN)
@pytest.mark.parametrize("name", ["mobilenet_v2", "transformer"])
def test_example_runs_wholly_in_float16(npus, name, target):
    expected = write_example(name, npus.folder, "float16")
    assert compile_model(npus, f"{name}.npus", target, output="out.npub")["cpu_operators"] == []
    npus("run", "out.npub", "-i", "x.npy", "-o", "y.npy")
    assert_within(np.load(npus.folder / "y.npy"), expected, 0.005 * abs(expected).max())


def assert_exact(npus, model, target):
    figures = compile_model(npus, model, target, output="out.npub")
    assert_gives(npus, stored(model, "in"), stored(model, "out"), compiled="out.npub")
    assert figures["cycles"] >= figures["roofline_cycles"] / 2  # layers overlap
    assert figures["dram_bytes"] >= figures["compulsory_dram_bytes"]
    return figures["cpu_operators"]


@pytest.mark.parametrize("target", BUILT_IN)
@pytest.mark.parametrize("name", ["mlperf_ic", "mlperf_vww"])
def test_mlperf_runs_wholly_and_bit_for_bit(npus, data, name, target):
    assert assert_exact(npus, data / f"models/{name}.tflite", target) == []


@pytest.mark.slow
@pytest.mark.parametrize("target", BUILT_IN)
def test_other_models_are_exact(npus, data, full, target):
    quick = [data / f"models/{name}.tflite" for name in ("mnist_lstm", "rnnoise")]
    for model in sorted(data.glob("models/*.tflite")) if full else quick:
        assert_exact(npus, model, target)


def test_int16_products_run_on_an_engine_that_takes_them(npus, data):
    left = assert_exact(npus, data / "models/ds_cnn_s_int16.tflite", "example-npu")
    assert [entry["name"].split("R.")[-1] for entry in left] == ["nn.softmax)"]


@pytest.mark.parametrize("draw", [random_graph, random_network])
def test_random_quantised_graphs_equal_tflite(npus, full, draw):
    write_guide_target(npus.folder)
    for seed in range(600 if full else 30):
        content, inputs = draw(seed)
        (npus.folder / "model.tflite").write_bytes(content)
        try:
            compile_model(npus, "model.tflite", TARGETS[seed % len(TARGETS)], output="out.npub")
            assert_gives(npus, inputs, reference(content, inputs), compiled="out.npub")
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
