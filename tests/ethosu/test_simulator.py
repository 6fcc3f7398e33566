"""The Ethos-U simulator and timing model, on streams that others compiled."""

import json
import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from harness import random_graphs, tflite_builder, vela
from harness.compiled import assert_gives, board, compile_model, stored

VECTORS = [
    "kws_cnn_s/u55-128",
    "kws_cnn_s/u55-256",
    *(
        f"{model}/{npu}"
        for model in ("kws_micronet_m", "yolo_fastest_face")
        for npu in ("u55-128", "u55-256", "u65-256")
    ),
]
MODELS = [
    "mlperf_ad",
    "mlperf_ic",
    "mlperf_kws",
    "mlperf_sww",
    "mlperf_vww",
    "ds_cnn_s_int16",
    "iris_landmark",
    "micro_speech",
    "mnist_lstm",
    "mobilenet_v2_uint8",
    "rnnoise",
    "selfie_segmenter",
    "vit_flowers",
    "yolo_fastest_face",
    "yolo_fastest_person",
]
SEED = 1
# The performance counters that Arm's ML embedded evaluation kit logs for the Corstone-300 virtual platform.
COUNTERS = ("cycles", "axi0_read_beats", "axi0_write_beats", "axi1_read_beats")
MEASURED = {
    "kws_micronet_m": (413_814, 132_130, 48_252, 17_544),
    "yolo_fastest_face": (2_050_339, 678_955, 467_545, 46_895),
}


def run_vector(npus, data, name, *flags):
    """Checks the outputs, and returns the statistics."""
    path = data / f"ethos-u-vectors/{name}.tflite"
    inputs, outputs = ([np.load(file) for file in sorted(path.parent.glob(f"{kind}?.npy"))] for kind in ("in", "out"))
    assert_gives(npus, inputs, outputs, "--stats", "stats.json", *flags, compiled=path)
    return json.loads((npus.folder / "stats.json").read_text())


@pytest.mark.parametrize("name", VECTORS)
def test_shipped_streams_give_their_outputs(npus, data, name):
    run_vector(npus, data, name)


@pytest.mark.parametrize("name", MODELS)
def test_velas_builds_give_the_stored_outputs(npus, data, full, name):
    """The quick share takes the configurations in turn."""
    model, turn = data / f"models/{name}.tflite", MODELS.index(name)
    builds = [(target, goal) for goal in ("Performance", "Size") for target in vela.TARGETS]
    for target, goal in builds if full else [builds[turn % len(builds)]]:
        assert_gives(npus, stored(model, "in"), stored(model, "out"), compiled=vela.build(model, target, goal))


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        ("TANH", "int16"),
        ("LOGISTIC", "int16"),
        ("LEAKY_RELU", "int16"),
        ("SOFTMAX", "int16"),
        ("SUB", "int16"),
        ("ABS", "int8"),
        ("MINIMUM", "uint8"),
        ("AVERAGE_POOL_2D", "int8"),
    ],
)
def test_arithmetic_that_the_models_leave_out(npus, operator, dtype):
    content, inputs = random_graphs.random_graph(SEED, dtype, [operator], length=1)
    (npus.folder / "graph.tflite").write_bytes(content)
    compiled = vela.build(npus.folder / "graph.tflite", "ethos-u55-128")
    assert "on the CPU" not in npus("dis", compiled).stdout
    assert_gives(npus, inputs, tflite_builder.reference(content, inputs), compiled=compiled)


def test_state_lasts_over_a_series_of_inferences(npus, data):
    model = data / "models/mnist_lstm.tflite"
    (first,) = stored(model, "in")
    series = [[first], [first[:, ::-1]], [first]]
    expected = [tflite_builder.run_micro(model.read_bytes(), *series[:count])[0] for count in (1, 2, 3)]
    assert not np.array_equal(expected[0], expected[2])
    assert_gives(npus, [np.stack(series)[:, 0]], [np.stack(expected)], compiled=vela.build(model, "ethos-u55-128"))


@pytest.mark.parametrize("name", MEASURED)
def test_timing_is_near_the_virtual_platforms(npus, data, name):
    statistics = run_vector(npus, data, f"{name}/u55-128")
    for counter, measured in zip(COUNTERS, MEASURED[name], strict=True):
        assert statistics[counter] == pytest.approx(measured, rel=0.03), counter


def test_the_board_sets_the_cycles(npus, data):
    def cycles(*flags):
        return run_vector(npus, data, "kws_cnn_s/u55-128", *flags)["cycles"]

    default = cycles()
    arms = ["--config", vela.arm_config(), "--memory-mode", "Shared_Sram", "--system-config"]
    # Arm's file gives this system half the reads in flight that its virtual platform has.
    assert cycles(*arms, "Ethos_U55_High_End_Embedded") > default
    assert cycles(*arms, "Ethos_U55_Deep_Embedded") == cycles("--system-config", "Ethos_U55_Deep_Embedded") > default
    assert cycles("--memory-mode", "Sram_Only") < default


def test_a_stream_for_dedicated_sram_is_refused_without_it(npus, data):
    folder = data / "ethos-u-vectors/kws_micronet_m"
    flags = board("ethos-u65-256", "Shared_Sram")
    errors = npus("run", folder / "u65-256.tflite", "-i", folder / "in0.npy", *flags, status=1).stderr
    assert "uses region 2, but in the memory mode Shared_Sram that overlays the arena" in errors


def test_dis_lists_calls_and_what_lies_between(npus, data):
    listing = npus("dis", data / "ethos-u-vectors/yolo_fastest_face/u55-128.tflite").stdout
    assert listing.startswith("built for ethos-u55-128\narena: 443312 bytes\n")
    operators = [line for line in listing.splitlines() if line.startswith("operator")]
    assert operators == [
        "operator 0: ethos-u",
        "operator 1: RESIZE_NEAREST_NEIGHBOR, on the CPU",
        "operator 2: ethos-u",
    ]
    assert listing.count("; block ") == 178
    assert "# error" not in listing


def test_a_wait_taken_out_of_a_real_stream_is_missed(npus, data):
    folder = data / "ethos-u-vectors/kws_cnn_s"
    content = bytearray((folder / "u55-128.tflite").read_bytes())
    model = schema.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    payload = model.Buffers(graph.Tensors(graph.Operators(0).Inputs(0)).Buffer()).DataAsNumpy()
    wait = next(line for line in npus("dis", folder / "u55-128.tflite").stdout.splitlines() if "DMA_WAIT" in line)
    header_bytes, pmu_mask = 32, 0x13
    payload[header_bytes + int(wait.split()[0], 16)] = pmu_mask
    (npus.folder / "damaged.tflite").write_bytes(content)
    errors = npus("run", "damaged.tflite", "-i", folder / "in0.npy", "-o", "out.npy", status=1).stderr
    assert "missing DMA_WAIT 0" in errors
    assert not (npus.folder / "out.npy").exists()


def test_our_kernels_work_in_place_with_the_registers_of_their_input(npus, data):
    """The checker asks only that no block reads what another wrote. Vela's streams show no more than this to work."""
    compile_model(npus, data / "models/mlperf_kws.tflite", "ethos-u55-128")
    addressing = re.compile(r"OFM_(REGION|BASE.|STRIDE_.|WIDTH0_M1|HEIGHT._M1)")
    registers, in_place = {}, 0
    for name, value in re.findall(r"^  0x\w+  (\w+) *(.*)", npus("dis", "out.tflite").stdout, re.MULTILINE):
        registers[name] = value
        if name == "ELEMENTWISE" and all(registers[f"IFM_{r}"] == registers[f"OFM_{r}"] for r in ("REGION", "BASE0")):
            in_place += 1
            for register in filter(addressing.fullmatch, registers):
                assert registers[register] == registers[register.replace("OFM", "IFM")], register
    assert in_place > 5
