"""The simulator and timing model of the Ethos-U85, on streams that others compiled."""

import json
import math
import re
import subprocess

import numpy as np
import pytest
from harness import random_graphs, tflite_builder, vela
from harness.compiled import assert_gives, stored
from test_simulator import MODELS, run_vector

# Active cycles on Arm's Corstone-320 virtual platform, from 128 MACs to 2048, for Vela 5.0.0's builds. They are by the
# author of Kwon-GiHwan/mps4_prototyping_board on GitHub (docs/paper/raw_data_report/tables, at a2ea066e47).
LOGGED_CYCLES = {
    "ethos-u-vectors/kws_micronet_m/source.tflite": (368_696, 198_564, 113_986, 89_138, 66_777),
    "models/yolo_fastest_face.tflite": (1_526_850, 811_264, 586_275, 438_859, 354_800),
    "models/rnnoise.tflite": (35_248, 35_206, 54_330, 48_560, 53_012),
    "more-models/micronet_ad_medium.tflite": (730_426, 376_021, 234_552, 140_261, 109_653),
}
LOGGED_SYSTEMS = ("Low", "Low", "Mid", "Mid", "High")
# On that platform the slowest DRAM answers in half the time that Arm's vela.ini gives it.
PLATFORM = """
[System_Config.Low]
inherit=System_Config.Ethos_U85_SYS_DRAM_Low
Dram_read_latency=250
Dram_write_latency=125
[System_Config.Mid]
inherit=System_Config.Ethos_U85_SYS_DRAM_Mid
[System_Config.High]
inherit=System_Config.Ethos_U85_SYS_DRAM_High
"""


def test_the_vendors_stream_gives_its_output(npus, data):
    statistics = run_vector(npus, data, "kws_cnn_s/u85-256", "--memory-mode", "Shared_Sram")
    assert statistics["target"] == "ethos-u85-256"


def test_dis_lists_chains(npus, data):
    listing = npus("dis", data / "ethos-u-vectors/kws_cnn_s/u85-256.tflite").stdout
    assert listing.startswith("built for ethos-u85-256\n")
    assert "in chain buffer 0" in listing
    assert "# error" not in listing


@pytest.mark.parametrize("name", MODELS)
def test_velas_builds_give_the_stored_outputs(npus, data, full, name):
    """The quick share takes the sizes in turn."""
    model, targets = data / f"models/{name}.tflite", vela.U85_TARGETS
    for target in targets if full else [targets[MODELS.index(name) % len(targets)]]:
        assert_gives(npus, stored(model, "in"), stored(model, "out"), compiled=vela.build(model, target))


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        ("TANH", "int16"),
        ("LEAKY_RELU", "int16"),
        ("SOFTMAX", "int16"),
        ("ARG_MAX", "int8"),
        ("REDUCE_MIN", "int8"),
        ("RESIZE_BILINEAR", "int8"),
        ("TRANSPOSE", "int8"),
        ("AVERAGE_POOL_2D", "int8"),
    ],
)
def test_arithmetic_that_the_models_leave_out(npus, operator, dtype):
    content, inputs = random_graphs.random_graph(1, dtype, [operator], length=1)
    (npus.folder / "graph.tflite").write_bytes(content)
    compiled = vela.build(npus.folder / "graph.tflite", "ethos-u85-256")
    assert "on the CPU" not in npus("dis", compiled).stdout
    assert_gives(npus, inputs, tflite_builder.reference(content, inputs), compiled=compiled)


@pytest.mark.slow
def test_a_difference_of_int32_that_vela_has_scaled(npus):
    """That is how Vela compiles the mean of a tensor with a zero point, as ExecuTorch writes it."""
    from harness.tosa_graphs import Writer

    graph = Writer()
    x = graph.input(np.random.default_rng(0).integers(-128, 128, (1, 1, 40, 32), np.int8), zero_point=-12)
    sums = graph.moved("REDUCE_SUM", graph.rescale(x, 1.0, "int32"), [], (1, 1, 40, 1), 3)
    file = graph.finish(graph.rescale(sums, 0.06, "int8", zero_point=33))
    (npus.folder / "mean.tosa").write_bytes(file)
    options = [*vela.flags("ethos-u85-256"), "--output-format=raw"]
    subprocess.run(vela.command(npus.folder / "mean.tosa", npus.folder, options), capture_output=True, check=True)
    assert re.search(r"ELEMENTWISE +SUB", npus("dis", "mean_vela.npz").stdout)
    np.save(npus.folder / "x.npy", graph.inputs[0])
    npus("run", "mean_vela.npz", "-i", "x.npy", "-o", "y.npy")
    assert np.array_equal(np.load(npus.folder / "y.npy").ravel(), graph.reference(file)[0].ravel())


@pytest.mark.slow
def test_timing_is_near_the_virtual_platforms(npus, data, full):
    """The quick share is the 256-MAC runs. The streams are today's Vela's, and so not quite those that were logged."""
    (npus.folder / "platform.ini").write_text(PLATFORM)
    ratios = []
    for name, logged in LOGGED_CYCLES.items():
        model = data / name
        inputs = sorted(model.parent.glob("in?.npy" if model.stem == "source" else f"{model.stem}.in?.npy"))
        for size in range(len(logged)) if full else [1]:
            system = LOGGED_SYSTEMS[size]
            built = vela.build(model, vela.U85_TARGETS[size], extra=[f"--system-config=Ethos_U85_SYS_DRAM_{system}"])
            flags = [word for path in inputs for word in ("-i", path)]
            npus("run", built, *flags, "--config", "platform.ini", "--system-config", system, "--stats", "stats.json")
            ratios.append(json.loads((npus.folder / "stats.json").read_text())["cycles"] / logged[size])
    assert 0.88 < math.exp(np.mean(np.log(ratios))) < 1.10
    assert min(ratios) > 0.7
