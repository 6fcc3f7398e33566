"""What stays on the chip between layers, and which engine a depthwise convolution runs on."""

import re

import numpy as np
import pytest
from harness.npub import IMG2COL, Npub
from harness.tile import ROOT, Model, convolve, softmax, standardised, statistics

SAME = ([1, 1], [1] * 4, [1, 1])


def schedules(npus):
    return [layer["schedule"] for layer in Npub(npus.folder / "model.npub").layers]


def bytes_of(*arrays):
    return sum(array.nbytes for array in arrays)


def convolutions(model, size):
    """Two int8 convolutions that wrap, around a map of 64 channels."""
    x, image = model.tensor((1, 32, size, size), "int8")
    (a, first), (b, second) = (model.tensor(shape, "int8", True) for shape in [(64, 32, 1, 1), (32, 64, 3, 3)])
    wide = convolve(image, first, [1, 1], [0] * 4, [1, 1]).astype("int64").astype("int8")
    result = convolve(wide, second, *SAME).astype("int64").astype("int8")
    return f"R.nn.conv2d(R.nn.conv2d({x}, {a}), {b}, *{SAME})", result, bytes_of(image, first, second, result)


@pytest.mark.parametrize(("target", "stage"), [("cube-npu", "L1"), ("example-npu", "CMX")])
def test_a_product_feeds_the_next_through_the_stage(npus, target, stage):
    model = Model()
    text, expected, least = convolutions(model, 48)
    model.check(npus, text, target, expected)
    assert [f"through {stage}" in schedule for schedule in schedules(npus)] == [True]
    assert least <= statistics(npus)["dram_bytes"] < 1.15 * least


def test_a_map_that_the_stage_cannot_hold_passes_in_stripes(npus):
    model = Model()
    text, expected, least = convolutions(model, 96)
    model.check(npus, text, "cube-npu", expected)
    assert int(re.match(r"(\d+) stripes", schedules(npus)[0])[1]) > 1
    assert statistics(npus)["dram_bytes"] < least + 64 * 96 * 96 / 4  # The map would add eight times as much.


def test_without_a_path_the_value_goes_through_the_main_memory(npus):
    model = Model()
    (a, x), (b, w) = model.tensor((512, 64), "float32"), model.tensor((64, 256), "float32", constant=True)
    expected = softmax(x.astype("float64") @ w, -1)
    moved = {}
    for target in ("example-npu", "cube-npu"):
        model.check(npus, f"R.nn.softmax(R.matmul({a}, {b}))", target, expected, 1e-4)
        moved[target] = statistics(npus)["dram_bytes"]
    result = 512 * 256 * 4
    assert moved == {"example-npu": bytes_of(x, w) + result, "cube-npu": bytes_of(x, w) + 3 * result}


@pytest.mark.parametrize("target", ["cube-npu", "example-npu", "cube-npu-24"])
@pytest.mark.parametrize(("shape", "axis"), [((96, 768), 1), ((3, 8192), 1), ((2, 100, 64), 1)])
def test_softmax_and_layer_norm_read_their_input_once(npus, target, shape, axis):
    model = Model()
    x, values = model.tensor(shape, "float16")
    wide = values.astype("float64")
    model.check(npus, f"R.nn.softmax({x}, {axis})", target, softmax(wide, axis), 1e-3)
    assert statistics(npus)["dram_bytes"] == 2 * values.nbytes
    ones, zeros = (f'R.{name}(({shape[axis]},), "float16")' for name in ("ones", "zeros"))
    model.check(npus, f"R.nn.layer_norm({x}, {ones}, {zeros}, [{axis}])", target, standardised(wide, axis), 1e-2)
    assert statistics(npus)["dram_bytes"] <= 2 * values.nbytes + 2 * 4 * shape[axis] + 64


@pytest.mark.parametrize(("shape", "dtype"), [((4, 20000), "float32"), ((4, 24000), "float16")])
def test_a_long_softmax_works_in_place(npus, shape, dtype):
    model = Model()
    x, values = model.tensor(shape, dtype)
    model.check(npus, f"R.nn.softmax({x})", "cube-npu", softmax(values.astype("float64"), 1), 1e-5)
    assert statistics(npus)["dram_bytes"] == 2 * values.nbytes


def depthwise(model, image, inner="{}", outer="{}"):
    channels = image.shape[1]
    w, kernel = model.tensor((channels, 1, 3, 3), image.dtype, constant=True)
    return outer.format(f"R.nn.conv2d({inner.format(model.given(image))}, {w}, *{SAME}, {channels})"), kernel


@pytest.mark.parametrize(
    ("target", "dtype", "channels", "is_product"),
    [
        ("cube-npu", "int8", 64, True),
        ("cube-npu", "float32", 64, False),
        ("example-npu", "int8", 37, False),  # 37 channels have no divisor that could share a fractal
    ],
)
def test_a_depthwise_convolution_takes_the_faster_engine(npus, target, dtype, channels, is_product):
    model = Model()
    image = model.draw((1, channels, 20, 20), dtype)
    text, kernel = depthwise(model, image)
    expected = convolve(image, kernel, *SAME, channels)
    expected, bound = (expected.astype("int64").astype(dtype), 0) if dtype == "int8" else (expected, 1e-5)
    assert bool(model.check(npus, text, target, expected, bound).commands(IMG2COL)) == is_product
    cycles = statistics(npus)["cycles"]
    model.check(npus, f"R.pin_tiles({text})", target, expected, bound)  # A pin keeps it on the matrix engine.
    assert cycles <= statistics(npus)["cycles"]


def test_a_quantised_depthwise_convolution_is_exact_on_the_vector_engine(npus):
    model = Model()
    x = f'R.bitcast({model.tensor((1, 37, 9, 9), "int8")[0]}, R.Quant("int8", 0.05, -7))'
    scales = [0.001 * 1.3**i for i in range(37)]  # The largest make factors above 1.
    w = f'R.bitcast({model.tensor((37, 1, 3, 3), "int8", True)[0]}, R.Quant("int8", {scales}, 0, axis=0))'
    model.write(npus.folder, text := f'R.nn.conv2d({x}, {w}, *{SAME}, 37, out_dtype=R.Quant("int8", 0.3, 5))')
    expected = model.run(npus, "model.npus")[0]
    assert not model.check(npus, text, "example-npu", expected).commands(IMG2COL)


@pytest.mark.parametrize(
    ("inner", "outer", "shares_fractals"),
    [
        ("R.nn.relu6({})", "R.nn.conv2d(R.nn.relu6({} + 1.0), POINTWISE)", True),
        ("R.nn.relu({})", "R.nn.conv2d(R.nn.relu6({} + 1.0), POINTWISE)", False),
        ("R.nn.relu6({})", "R.nn.relu6({} + 1.0)", False),
        ("R.nn.relu6({})", "R.nn.conv2d({}, R.reshape(POINTWISE, (32, 8, 1, 1)), groups=2)", False),
    ],
)
def test_floats_share_a_fractal_only_where_no_result_changes(npus, inner, outer, shares_fractals):
    model = Model()
    image = model.draw((1, 16, 24, 24), "float32")
    image[0, 1, 3, 3], image[0, 6, 11, 4], image[0, 9, 20, 20] = np.inf, np.nan, -np.inf
    text, _ = depthwise(model, image, inner, outer)
    text = text.replace("POINTWISE", model.tensor((16, 16, 1, 1), "float32", constant=True)[0])
    model.compile(npus, text, "cube-npu")
    windows = [command for command in Npub(npus.folder / "model.npub").commands(IMG2COL) if command.fields[8] == 3]
    assert bool(windows) == shares_fractals
    found, expected = model.run(npus)[0], model.run(npus, "model.npus")[0]
    assert 0 < np.isnan(expected).sum() < expected.size / 10
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_most_of_mobilenets_maps_stay_on_the_chip(npus):
    model = ROOT / "examples/mobilenet_v2.npus"
    npus("compile", model, "--target", "cube-npu", "--random-weights", "--no-verify", "--stats", "stats.json")
    figures = statistics(npus)
    assert figures["dram_bytes"] < 2.5 * figures["flash_bytes"]
