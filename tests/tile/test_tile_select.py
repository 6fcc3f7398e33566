"""The rules that say a model's operators in those of the engines, and chips that lack the vector engine."""

import numpy as np
import pytest
from harness.compiled import assert_gives, compile_model, stored
from harness.tile import GUIDE_TARGET, Model, assert_within, convolve, statistics, write_guide_target
from harness.tile_layers import ENGINES, Layer

HALVED_SIGMOID = """
@R.rewriter(phase="select"{options})
class Mine:
    def pattern(x: R.Tensor(dtype="float32")):
        return R.sigmoid(x)

    def replacement(x):
        return R.tanh(x * 0.5) * 0.5 + {offset}
"""


def host_operators(npus):
    return {entry["name"]: entry["reason"] for entry in statistics(npus)["cpu_operators"]}


def test_the_graph_of_native_operators_runs_and_compiles_as_the_model_does(npus):
    model = Model()
    x = f'R.bitcast({model.tensor((1, 6, 5, 8), "int8")[0]}, R.Quant("int8", 0.05, 7))'
    w = f'R.bitcast({model.tensor((8, 3, 3, 8), "int8", constant=True)[0]}, R.Quant("int8", 0.001))'
    y = model.bind(f'R.nn.conv2d({x}, {w}, padding=1, data_layout="NHWC", kernel_layout="OHWI")')
    model.write(npus.folder, f'R.nn.softmax(R.nn.avg_pool2d({y}, 2, layout="NHWC"))')
    npus("compile", "model.npus", "--target", "example-npu", "--dump-after", "select", "-o", "native.npus")
    text = (npus.folder / "native.npus").read_text()
    assert all(
        name in text for name in ("R.matrix.conv(", "R.matrix.requantise(", "R.vector.pool(", "R.vector.lookup(")
    )
    assert "R.nn." not in text
    expected = model.run(npus, "model.npus")
    np.testing.assert_array_equal(model.run(npus, "native.npus"), expected)
    assert compile_model(npus, "native.npus", "example-npu", output="model.npub")["cpu_operators"] == []
    np.testing.assert_array_equal(model.run(npus), expected)


def test_a_users_rule_beats_ours_and_is_checked(npus):
    model = Model()
    x, value = model.tensor((4, 50), "float32")
    npus.write("mine.npus", HALVED_SIGMOID.format(options=", inexact=1e-5", offset=0.5))
    model.check(npus, f"R.sigmoid({x})", "cube-npu", 1 / (1 + np.exp(-value)), 1e-6, ["--rules", "mine.npus"])
    assert " exp " not in npus("dis", "model.npub").stdout

    npus.write("mine.npus", HALVED_SIGMOID.format(options="", offset=0.25))
    assert (
        "`Mine` changes the result"
        in model.compile(npus, f"R.sigmoid({x})", "cube-npu", "--rules", "mine.npus", status=1).stderr
    )


def test_without_its_rule_an_operator_stays_on_the_host(npus):
    model = Model()
    model.compile(npus, f"R.tanh({model.tensor((9,), 'float16')[0]})", "cube-npu", "--disable-rule", "VectorTanh")
    assert host_operators(npus) == {"R.tanh": "the NPU cannot compute R.tanh on float16"}


@pytest.mark.parametrize("scales", [(0.5, 0.02), (0.001, 0.001)])
def test_quantised_bytes_compare_by_their_real_values(npus, scales):
    model, codes = Model(), np.arange(-128, 128, dtype="int8")
    a, b = [
        f'R.bitcast({model.given(x)}, R.Quant("int8", {s}, 3))'
        for x, s in zip((codes[:, None], codes), scales, strict=True)
    ]
    model.write(npus.folder, f"R.less({a}, {b})")
    expected = model.run(npus, "model.npus")[0]
    assert not np.array_equal(expected, codes[:, None] < codes)
    model.check(npus, f"R.less({a}, {b})", "cube-npu", expected)


def test_an_infinite_slope_leaves_positive_values_alone(npus):
    model, values = Model(), np.array([[2, 0, 3]], "float32")
    slopes = model.given(np.array([np.inf, 2, np.nan], "float32"))
    model.check(npus, f"R.nn.prelu({model.given(values)}, {slopes})", "cube-npu", values)


def without_vector_engine(npus, *changes):
    write_guide_target(npus.folder)
    lines = [line for line in (npus.folder / GUIDE_TARGET).read_text().splitlines() if "VECTOR" not in line]
    text = "\n".join(lines)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return npus.write("bare.npus", text + "\n").name


NO_COPIES = [
    ('"vector": "buffer",', ""),
    ('{"from": "buffer", "to": "PSRAM", "pipe": "write", "bytes_per_cycle": 8},', ""),
]


@pytest.mark.parametrize("changes", [[], NO_COPIES])
def test_without_a_vector_engine_products_keep_their_bias_and_relu(npus, changes):
    model = Model()
    (x, image), (w, weights) = model.tensor((1, 8, 6, 6), "float16"), model.tensor((8, 1, 3, 3), "float16", True)
    b, bias = model.tensor((8, 1, 1), "float16", constant=True)
    y = model.bind(f"R.nn.relu(R.nn.conv2d({x}, {w}, groups=8) + {b})")
    text = f"R.permute_dims(R.nn.max_pool2d(R.tanh({y}), 1) + {y})"
    model.compile(npus, text, without_vector_engine(npus, *changes))
    left = host_operators(npus)
    assert ("copies" in left.pop("R.permute_dims", "")) == bool(changes)
    assert left == dict.fromkeys(["R.tanh", "R.nn.max_pool2d", "R.add"], "the chip has no vector engine")
    positive = np.maximum(convolve(image, weights, [1, 1], [0] * 4, [1, 1], 8) + bias, 0)
    assert_within(model.run(npus)[0], (np.tanh(positive) + positive).T, 0.02)


@pytest.mark.parametrize("requantises", [False, True])
def test_without_a_vector_engine_quantised_products_are_exact_on_the_npu(npus, data, requantises):
    target = without_vector_engine(npus, ('"size": 8', f'"fixed_scale": {requantises}, "size": 8'))
    model = data / "models/mlperf_kws.tflite"
    left = " ".join(entry["name"] for entry in compile_model(npus, model, target, output="out.npub")["cpu_operators"])
    assert "conv2d" not in left
    assert ("rescale" in left) != requantises
    assert_gives(npus, stored(model, "in"), stored(model, "out"), compiled="out.npub")


def test_random_layers_without_a_vector_engine(npus, full):
    for seed in range(300 if full else 12):
        layer = Layer(seed, ENGINES[GUIDE_TARGET])
        process = layer.compile(
            npus, layer.result, without_vector_engine(npus, *NO_COPIES[: seed % 2 * 2]), status=None
        )
        assert process.returncode == 0, (seed, process.stderr)
        assert_within(layer.run(npus)[0], layer.expected, layer.bound)
