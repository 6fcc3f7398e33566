"""What the tile back end makes of a layer, beyond its values: fusion, layouts, tiles, and what it refuses."""

import math
import re

import numpy as np
import pytest
from bench import bench_tile
from harness.npub import ABSENT, ADD, CONVERT, COPY, EXTRACT, MATMUL, STORE, Npub
from harness.tile import (
    GUIDE_TARGET,
    ROOT,
    TARGETS,
    Model,
    assert_within,
    convolve,
    softmax,
    statistics,
    write_guide_target,
)


def int8_matmul(model, m=70, k=200, n=50):
    (a, left), (b, right) = model.tensor((m, k), "int8"), model.tensor((k, n), "int8", constant=True)
    return f'R.matmul({a}, {b}, out_dtype="int32")', left.astype("int32") @ right


@pytest.mark.parametrize(
    ("factor", "target", "layers"), [(3, "cube-npu", 1), (0.1, "cube-npu", 2), (0.1, "example-npu", 1)]
)
def test_bias_scale_and_relu_join_the_product_if_the_scale_word_holds_them(npus, factor, target, layers):
    model = Model()
    text, sums = int8_matmul(model)
    bias, scales = np.arange(50, dtype="int32") * 999, (np.arange(1, 51) * 2.0**-12 * factor).astype("float32")
    text = (
        f'R.astype(R.pin_tiles({text}, k=64) + {model.given(bias)}, "float32") * {model.given(scales, constant=True)}'
    )
    expected = np.maximum((sums + bias).astype("float32") * scales, 0).astype("float16")
    stream = model.check(npus, f'R.astype(R.nn.relu({text}), "float16")', target, expected)
    assert len(stream.layers) == layers
    firsts = [command.operands[3].place != ABSENT for command in stream.commands(MATMUL)]
    assert firsts == [True, False, False, False] * (len(firsts) // 4)


def test_split_k_adds_in_the_main_memory(npus):
    model = Model()
    text, sums = int8_matmul(model)
    stream = model.check(npus, f"R.pin_tiles({text}, m=80, n=48, ka=64, kb=128, split_k=True)", "cube-npu", sums)
    assert [store.fields[0] for store in stream.commands(STORE)] == [0, 0] + [1, 1] * 3


def test_pinned_tiles_are_used_and_held_operands_load_once(npus):
    model = Model()
    text, sums = int8_matmul(model, 96, 256, 128)
    pins = 'm=32, k=64, n=64, ka=128, kb=256, m1=32, n1=128, outer="m"'
    stream = model.check(npus, f"R.pin_tiles({text}, {pins})", "cube-npu", sums)
    assert stream.layers[0]["schedule"] == pins
    assert {tuple(command.fields[:3]) for command in stream.commands(MATMUL)} == {(32, 64, 64)}
    assert (
        statistics(npus)["dram_bytes"]
        == statistics(npus)["compulsory_dram_bytes"]
        == 96 * 256 + 256 * 128 + sums.nbytes
    )


@pytest.mark.parametrize(
    ("pins", "rule", "nearest"),
    [
        ("m=100", "`m` must be a multiple of 16, the rows of the matrix engine, but is 100", "m=96"),
        ("k=20", "`k` must be a multiple of 16, the depth of one step", "k=16"),
        ("k=64, ka=100", "`ka` must be a multiple of 64, which is `k`", "k=64, ka=128"),
        ("n=64, n1=80", "`n1` must be a multiple of 64, which is `n`", "n=64, n1=64"),
        ("m=256, k=256", "need 131072 bytes of L0A, which has 65536", "m=128, k=256"),
        ("m=256, n=192", "need 196608 bytes of L0C, which has 131072", "m=256, n=128"),
        ("m=64, m1=512", "of L1, which has 524288", "m=64, m1=192"),
        ("m=512, k=1024, n=512", "bytes of L1", None),
        ("k=64, split_k=True", "`out_dtype` must be that of the sums", "k=64"),
    ],
)
def test_illegal_tiles_get_the_rule_and_the_nearest_legal_ones(npus, pins, rule, nearest):
    model = Model()
    text = f"R.matmul({model.tensor((512, 1024), 'float16')[0]}, {model.tensor((1024, 512), 'float16')[0]})"
    message = model.compile(npus, f"R.pin_tiles({text}, {pins})", "cube-npu", status=1).stderr
    advice = re.search("the nearest legal choice is (.*)", message)[1]
    assert rule in message
    assert advice == (nearest or advice)
    model.compile(npus, f"R.pin_tiles({text}, {advice})", "cube-npu")


def test_a_pin_on_no_product_is_pointed_out(npus):
    model = Model()
    assert (
        "has no effect" in model.compile(npus, f"R.pin_tiles({model.tensor((4,), 'int8')[0]}, m=16)", "cube-npu").stderr
    )


def test_convolutions_hand_on_nc1hwc0_and_join_in_place(npus):
    model = Model()
    (x, image), (w, weights) = model.tensor((1, 32, 6, 8), "int8"), model.tensor((32, 32, 3, 3), "int8", constant=True)
    (v, others), window = model.tensor((5, 64, 1, 1), "int8", constant=True), ([1, 1], [1] * 4, [1, 1])
    first = convolve(image, weights, *window).astype("int64").astype("int8")
    second = convolve(first, weights, *window).astype("int64").astype("int8")
    expected = convolve(np.concatenate([first, second], 1), others, *window)
    y = model.bind(f"R.nn.conv2d({x}, {w}, padding=1)")
    text = f'R.nn.conv2d(R.concat([{y}, R.nn.conv2d({y}, {w}, padding=1)], axis=1), {v}, padding=1, out_dtype="int32")'
    stream = model.check(npus, text, "cube-npu", expected)
    assert [layer["patterns"] for layer in stream.layers] == ["cube_npu.convolution"] * 3
    loads = [
        c
        for c in stream.layers[1]["code"]
        if c.opcode == COPY and c.operands[1].address < stream.manifest["work_bytes"]
    ]
    assert loads
    assert all(load.operands[1].strides == load.operands[0].strides == [1] for load in loads)


def test_operands_in_the_engines_layouts_need_no_copy(npus):
    model = Model()
    image, weights = model.draw((2, 64, 3, 4, 5), "int8"), model.draw((32, 64, 3, 2), "int8")
    x = model.given(image.reshape(2, 2, 32, 3, 4, 5).transpose(0, 3, 1, 4, 5, 2))
    w = model.given(weights.reshape(32, 2, 32, 3, 2).transpose(1, 3, 4, 0, 2))
    text = f'R.nn.conv3d(from_ndc1hwc0({x}), R.expand_dims(from_fractal_z({w}), 2), out_dtype="int32")'
    sums = convolve(image, weights[:, :, None], [1] * 3, [0] * 6, [1] * 3)
    expected = sums.reshape(2, 2, 16, 3, 2, 4).transpose(0, 3, 1, 4, 5, 2)
    assert len(model.check(npus, f"to_ndc1hwc0({text}, 16)", "cube-npu", expected).layers) == 1


def test_mx_scales_in_pairs(npus):
    model = Model()
    left, right = [model.random.integers(125, 130, (rows, 2, 2), "uint8") for rows in (5, 7)]
    scales = [f'R.bitcast({model.given(codes)}, "float8_e8m0fnu")' for codes in (left, right.transpose(1, 0, 2))]
    pair = model.bind(f"from_paired_scales({', '.join(scales)}, 96)")
    a, b = [f'R.ones({shape}, "float8_e4m3fn")' for shape in ((5, 96), (96, 7))]
    rows, columns = [2.0 ** (codes.reshape(-1, 4)[:, :3] - 127.0) for codes in (left, right)]
    stream = model.check(npus, f"R.matmul_mx({a}, {pair}[0], {b}, {pair}[1])", "cube-npu", 32 * rows @ columns.T)
    assert len(stream.layers) == 1


def test_a_transposed_operand_is_turned_on_its_way_to_the_engine(npus):
    model = Model()
    (a, left), (b, right) = model.tensor((64, 40), "int8"), model.tensor((50, 64), "int8")
    text = f'R.matmul(R.permute_dims({a}), R.permute_dims({b}), out_dtype="int32")'
    stream = model.check(npus, text, "cube-npu", left.T.astype("int32") @ right.T)
    assert len(stream.layers) == 1
    assert {(command.fields[0], command.fields[6]) for command in stream.commands(EXTRACT)} == {(0, 1), (1, 0)}


def test_a_chain_moves_only_its_ends(npus):
    model = Model()
    x, value = model.tensor((600, 512), "float16")
    expected = softmax((value + value * value).astype("float64"), 1)
    stream = model.check(npus, f"R.nn.softmax({x} + {x} * {x})", "cube-npu", expected, 2**-10 * expected + 2**-24)
    assert len(stream.layers) == 1
    assert len(stream.commands(CONVERT)) > 20
    assert statistics(npus)["dram_bytes"] == 2 * value.nbytes


@pytest.mark.parametrize("target", TARGETS)
def test_rows_longer_than_the_vector_memory(npus, target):
    model = Model()
    x, value = model.tensor((2, 100_001), "float32")
    expected = softmax(value.astype("float64"), 1)
    model.check(npus, f"R.nn.softmax({x})", target, expected, 1e-5 * expected)


def test_images_wider_than_the_stage(npus):
    model = Model()
    (x, image), (w, weights) = model.tensor((1, 3, 4, 5000), "int8"), model.tensor((4, 3, 3, 3), "int8")
    window = ([1, 2], [1, 0, 2, 1], [1, 2])
    model.check(
        npus, f'R.nn.conv2d({x}, {w}, *{window}, out_dtype="int32")', GUIDE_TARGET, convolve(image, weights, *window)
    )


COMPOSED = [
    "R.variance(x, (1, 3))",
    "R.std(x, 2, keepdims=True)",
    "R.nn.group_norm(x, v, v, 2, 1, [2, 3])",
    "R.nn.instance_norm(x, v, v, 1, [2, 3], center=False)",
    "R.nn.rms_norm(x, v, 1)",
    "R.nn.layer_norm(x, R.permute_dims(x[0, 0]), R.permute_dims(x[1, 1]), [3, 2])",
    "R.nn.batch_norm(x, v, v, v, v, 1, training=True)[0]",
    "R.nn.batch_norm(x, v, v, v, v, 1, training=True)[2]",
    "R.nn.log_softmax(x, 2)",
    "R.nn.prelu(x, v)",
    "R.squared_difference(x, x[0]) + R.rsqrt(R.exp(x)) + R.log(R.square(x) + 1.0) + R.round(x)",
    "x**3",
    "R.tile(x, (2, 1, 1, 2, 3))",
    "R.repeat(x, 3, 1)",
    "R.stack([x, R.abs(x), x], 2)",
    "R.split(x, [1, 4], 1)[1]",
    'R.image.resize2d(x, (8, 30), method="nearest_neighbor")',
    "R.nn.adaptive_avg_pool2d(x, (2, 1))",
    "R.nn.adaptive_avg_pool2d(x, (3, 4))",
    "R.layout_transform(x, lambda n, c, h, w: (n, c // 4, h, w, c % 4))",
    "R.nn.conv2d(R.layout_transform(x, lambda n, h, w, c: (n, w, h * 10 + c, 0))[:, :3], w[:, :3, :, :1])",
    "R.full_like(x, v[0]) + R.full((10,), 2.5) + R.full_like(x, 3)",
    'R.nn.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=True, out_layout="NHWC")',
    "R.nn.max_pool2d(x, 2, 3, (0, 1), 2, ceil_mode=True)",
    "R.nn.max_pool3d(R.expand_dims(x, 0), 2) + R.nn.avg_pool3d(R.expand_dims(x, 0), 2)",
    'R.nn.attention(x, x[:, :, :2], x[:, :, 2:], causal_mask="TopLeft")',
    "R.nn.attention(x, x, x, x[:, :4, :1, :6], scale=0.2)",
    "R.nn.conv2d_transpose(x, w, strides=(2, 3), padding=(1, 0), output_padding=(1, 2))",
    "R.nn.conv2d_transpose(x, R.reshape(x[0, :, :2, :9], (6, 2, 3, 3)), strides=2, groups=3)",
    'R.nn.conv2d(to_nc1hwc0(x, 2), R.reshape(w, (5, 3, 3, 2, 2)), 1, 0, 1, 1, "NCHW2c", "OIHW2i", "NHWC")',
    'R.nn.max_pool2d(to_nc1hwc0(x, 3), 2, layout="NCHW3c")',
    'R.einsum([x, x[0]], "abij,bkj->kaib") + R.einsum([v, v], "i,i->")',
    'R.matmul(R.astype(x, "float16"), R.permute_dims(x[0, 0]), out_dtype="float32")',
    'R.nn.pad(R.flip(x, 3), [0, 0, 1, 0, 2, 3, 1, 1], "reflect")',
    'R.nn.pixel_shuffle(R.take(x, R.const([5, 0, 1, 2], "int32"), 1), 2)',
    "R.tril(R.nn.dropout(x)[0], 1) + R.ones_like(x) + R.ewise_fma(x, x, x)",
    "R.matmul(x[0, 0, 0], R.permute_dims(x, (0, 1, 3, 2))) + R.matmul(x, x[1, 1, 1])",
    "from_nc1hwc0(R.tanh(to_nc1hwc0(R.nn.conv2d(x[:, :5], w), 3)))",
]


@pytest.mark.parametrize("text", COMPOSED)
def test_operator_runs_on_the_npu_as_in_the_interpreter(npus, text):
    model = Model()
    for name, shape in {"x": (2, 6, 4, 10), "v": (6,), "w": (6, 5, 3, 2)}.items():
        model.lines.append(f"{name} = {model.tensor(shape, 'float32', constant=name == 'w')[0]}")
    model.write(npus.folder, text)
    model.check(npus, text, "example-npu", model.run(npus, "model.npus")[0], 2e-5)


@pytest.mark.parametrize("function", ["tanh", "sigmoid", "erf", "nn.gelu", "nn.gelu_tanh", "nn.silu", "nn.elu"])
def test_curves_hold_over_all_floats(npus, function):
    model = Model()
    sizes = np.concatenate([np.geomspace(1e-20, 1e30, 500), np.linspace(0, 20, 2000)])
    text = f"R.{function}({model.given(np.concatenate([sizes, -sizes]).astype('float32'))})"
    model.write(npus.folder, text)
    expected = model.run(npus, "model.npus")[0]
    model.check(npus, text, "cube-npu", expected, 1e-6 * abs(expected) + (function not in ("tanh", "nn.elu")) * 1e-6)


FLOATS = [0, -0.0, 1, -1, 0.5, -0.5, 2.5, -2.5, 3, -3, 2, 0.3, -7.9, 1e-4, 30, -30, np.inf, -np.inf, np.nan]
INTEGERS = [1, -1, 2, -2, 7, -7, 100, 127, -128]
COMPARISONS = "(a < b, a <= b, a > b, a >= b, R.equal(a, b), R.not_equal(a, b), R.where(a < b, a, b), R.sign(a))"
LOGIC = "(R.logical_and(a, b), R.logical_or(a, b), R.logical_xor(a, b), R.logical_not(a))"


@pytest.mark.parametrize(
    ("values", "dtype", "text"),
    [
        (FLOATS, "float16", COMPARISONS),
        (INTEGERS, "int8", COMPARISONS),
        (FLOATS, "float32", LOGIC),
        ([0, 1], "bool", LOGIC),
        (FLOATS, "float16", "(R.floor(a), R.ceil(a), R.trunc(a), a // b, R.isnan(a), R.isinf(a), R.isfinite(a))"),
        (FLOATS, "float32", "(R.power(a, b), R.log_add_exp(a, b), R.nn.softplus(a, 2.0, 5.0), R.nn.selu(a))"),
        (INTEGERS, "int8", "(a // b, R.mod(a, b), R.floor_mod(a, b), R.left_shift(a, 3), R.right_shift(a, 3), a**3)"),
    ],
)
def test_elementwise_operators_on_every_pair_of_edge_values(npus, values, dtype, text):
    model, values = Model(), np.array(values, dtype)
    model.lines += [f"a = {model.given(values[:, None])}", f"b = {model.given(values)}"]
    model.compile(npus, text, "cube-npu")
    assert statistics(npus)["cpu_operators"] == []
    count = len(Npub(npus.folder / "model.npub").manifest["outputs"])
    for found, expected in zip(model.run(npus, outputs=count), model.run(npus, "model.npus", count), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize(("left", "right"), [(("int8", -7), ("int8", 0)), (("uint8", 3), ("uint8", 200))])
def test_quantised_matmuls_take_zero_points_on_any_engine(npus, target, left, right):
    model = Model()
    a, b = [
        f'R.bitcast({model.tensor(shape, storage)[0]}, R.Quant("{storage}", 0.1, {zero}))'
        for shape, (storage, zero) in [((2, 1, 19, 70), left), ((3, 70, 21), right)]
    ]
    text = f'R.matmul({a}, {b}, out_dtype=R.Quant("{left[0]}", 90.0, 120))'
    model.write(npus.folder, text)
    expected = model.run(npus, "model.npus")[0]
    assert len(np.unique(expected)) > 20
    model.check(npus, text, target, expected)


@pytest.mark.parametrize("bias_type", ["int32", "int64"])
def test_int16_layers_round_as_their_bias_says(npus, bias_type):
    model = Model()
    x = f'R.bitcast({model.tensor((200, 30), "int16")[0]}, R.Quant("int16", 0.01, 0))'
    w = f'R.bitcast({model.tensor((40, 30), "int8", constant=True)[0]}, R.Quant("int8", 0.013, 0))'
    bias = model.given(model.draw((40,), "int16").astype(bias_type), constant=True)
    text = f'R.linear({x}, {w}, {bias}, out_dtype=R.Quant("int16", 0.2, 0))'
    model.write(npus.folder, text)
    model.check(npus, text, "example-npu", model.run(npus, "model.npus")[0])


@pytest.mark.parametrize("pins", ["", "k=48, kb=96"])
def test_weights_that_come_at_run_time_are_read_once_where_they_lie(npus, pins):
    model = Model()
    (x, image), (w, weights) = model.tensor((1, 64, 4, 4), "float16"), model.tensor((32, 64, 3, 3), "float16")
    text = f'R.pin_tiles(R.nn.conv2d({x}, {w}, padding=1, out_dtype="float32"), {pins})'
    stream = model.check(npus, text, "cube-npu", convolve(image, weights, [1, 1], [1] * 4, [1, 1]), 1e-3)
    assert len(stream.layers) == 1
    assert pins or statistics(npus)["dram_bytes"] == image.nbytes + weights.nbytes + 32 * 16 * 4


def test_a_block_of_weights_meets_every_image_before_the_next(npus):
    model = Model()
    (x, images), (w, weights) = model.tensor((5, 32, 4, 8), "int8"), model.tensor((96, 32, 3, 3), "int8", constant=True)
    text = f'R.pin_tiles(R.nn.conv2d({x}, {w}, padding=1, out_dtype="int32"), m=32, n=16, n1=16, outer="n")'
    model.check(npus, text, "cube-npu", sums := convolve(images, weights, [1, 1], [1] * 4, [1, 1]))
    assert statistics(npus)["dram_bytes"] <= weights.nbytes + 6 * images.nbytes + 4 * sums.size


def test_operators_on_the_host_travel_in_the_file(npus):
    model = Model()
    (x, value), (w, table) = model.tensor((6, 40), "float32"), model.tensor((40, 9), "float32", constant=True)
    y = model.bind(f"R.nn.relu(R.sin({x}))")
    rows = model.bind(f"R.take({w}, R.argmax({y}, 1), 0)")
    model.compile(npus, f"({rows} + {rows}, {y}, {x}, {y}, {w})", "cube-npu")
    assert [entry["name"] for entry in statistics(npus)["cpu_operators"]] == ["R.sin", "R.argmax", "v1 (R.take)"]
    (npus.folder / "model.safetensors").unlink()
    positive = np.maximum(np.sin(value), 0)
    expected = [2 * table[positive.argmax(1)], positive, value, positive, table]
    for found, wanted in zip(model.run(npus, outputs=5), expected, strict=True):
        assert_within(found, wanted, 1e-6)
    assert "R.take(" in npus("dis", "model.npub").stdout


def test_state_lasts_from_one_inference_to_the_next(npus):
    npus.write(
        "model.npus",
        '@R.function\ndef main(x: R.Tensor((4,), "int32"), total: R.Tensor((4,), "int32")):\n'
        '    R.func_attr({"state": 1})\n    return (total, total + x)\n',
    )
    series = np.arange(12, dtype="int32").reshape(3, 4)
    np.save(npus.folder / "x.npy", series)
    npus("compile", "model.npus", "--target", "example-npu", "-o", "model.npub")
    npus("run", "model.npub", "-i", "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load(npus.folder / "y.npy"), series.cumsum(0) - series)


def test_power_modes_trade_time_for_energy(npus):
    model = Model()
    text, _ = int8_matmul(model)
    figures = []
    for mode in ([], ["--power", "high_performance"], ["--power", "balanced"], ["--power", "low_power"]):
        model.compile(npus, text, "example-npu", *mode)
        figures.append(statistics(npus))
    default, fast, balanced, frugal = figures
    assert default == balanced
    assert fast["time_us"] < balanced["time_us"] < frugal["time_us"] == pytest.approx(frugal["cycles"] / 400)
    assert fast["energy_uj"] > balanced["energy_uj"] > frugal["energy_uj"]
    assert (
        "high_performance, balanced, low_power"
        in model.compile(npus, text, "example-npu", "--power", "eco", status=1).stderr
    )


@pytest.mark.parametrize("target", TARGETS)
def test_a_limit_on_sram_holds(npus, target):
    model = Model()
    text, sums = int8_matmul(model, 300, 300, 300)
    model.check(npus, f"R.abs({text})", target, abs(sums), options=["--sram", 40_000])
    assert 0 < statistics(npus)["sram_bytes"] <= 40_000


def test_a_limit_that_nothing_fits_is_an_error(npus):
    model = Model()
    message = model.compile(npus, int8_matmul(model)[0], "cube-npu", "--sram", 2000, status=1).stderr
    assert "`--sram` leaves too little" in message


def test_a_stream_without_end_is_refused(npus):
    model = Model()
    x = f"R.broadcast_to({model.tensor((1,), 'float16')[0]}, (8192, 8192))"
    assert (
        "needs more than 2000000 matmul commands"
        in model.compile(npus, f"R.pin_tiles(R.matmul({x}, {x}), m=16, n=16, k=16)", "cube-npu", status=1).stderr
    )


def test_bfloat16(npus):
    model = Model()
    a, b = [model.random.integers(-9, 9, shape).astype("float32") for shape in ((20, 70), (70, 30))]
    left, right = [f'R.astype({model.given(x)}, "bfloat16")' for x in (a, b)]
    model.check(npus, f'R.matmul(R.abs({left}), {right}, out_dtype="float32")', "cube-npu", abs(a) @ b)


def test_the_same_model_gives_the_same_bytes(npus):
    model = Model()
    text, files = int8_matmul(model)[0], set()
    for _ in range(2):
        model.compile(npus, f"R.cumsum({text})", "cube-npu")
        files.add((npus.folder / "model.npub").read_bytes())
    assert len(files) == 1


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"depth_bytes": 16', '"depth_bytes": 18', 'MATRIX["depth_bytes"] must be a multiple of 4'),
        ('"alignment": 16', '"alignment": 24', 'LIMITS["alignment"] must be a power of two'),
        ('"int16"', '"int61"', "DTYPES[1] must name an element type"),
        ("MEMORIES", "MEMORES", "did you mean `MEMORIES`"),
        ('"size": 8, ', "", 'MATRIX["size"] is missing'),
        ('"mhz"', '"clock"', 'POWER["normal"] has an unknown key "clock": it takes "mhz"'),
        ('"sums": "local"', '"sums": "L0C"', 'ROLES["sums"] must be one of "PSRAM", "buffer", "local"'),
        ('"stage": "buffer"', '"stage": "PSRAM"', "must be a memory on the chip"),
        ('"from": "local"', '"from": "buffer"', "PATHS[3] joins the same memories"),
        ('"vector": "buffer"', '"vector": "local"', 'PATHS lacks one from "PSRAM" to "local"'),
        ('"bytes_per_cycle": 32', '"bytes_per_cycle": 0', 'PATHS[1]["bytes_per_cycle"] must be a number from 0.01'),
        ('"size": 8', '"mx": True, "size": 8', 'ROLES["left_scales"] is missing'),
        ('"divide"', '"tanh"', 'unknown key "tanh"'),
        ('POWER = {"normal": {"mhz": 200}}', "", "POWER is missing"),
    ],
)
def test_a_wrong_description_is_explained(npus, old, new, words):
    write_guide_target(npus.folder)
    npus.write("wrong.npus", (npus.folder / GUIDE_TARGET).read_text().replace(old, new))
    message = npus("check", "wrong.npus", status=1).stderr
    assert words in message
    assert "--> wrong.npus:" in message


def test_right_descriptions_get_no_warning(npus):
    write_guide_target(npus.folder)
    npus.write("large.npus", (npus.folder / GUIDE_TARGET).read_text().replace("64 * KB * KB", "16 * KB**3"))
    assert npus("check", GUIDE_TARGET, "large.npus", *ROOT.glob("stdlib/targets/*_npu.npus")).stderr == ""


def test_a_bias_that_has_no_room_in_the_product_is_added_after_it(npus):
    write_guide_target(npus.folder)
    npus.write("cramped.npus", (npus.folder / GUIDE_TARGET).read_text().replace("32 * KB", "512"))
    model = Model()
    (text, sums), (b, bias) = int8_matmul(model, 20, 40, 20), model.tensor((20,), "int32")
    stream = model.check(npus, f"{text} + {b}", "cramped.npus", sums + bias)
    assert stream.commands(ADD)


@pytest.mark.slow
def test_cycles_are_near_the_roofline_and_never_above_the_advised_tiles(npus):
    products = [*bench_tile.resnet50(), *bench_tile.bert_base()][::4]
    ratios = []
    for product in products:
        ratio, _, of_advised, _ = bench_tile.measure(npus.program, None, npus.folder, product, "cube-npu")
        assert of_advised <= 1 <= ratio
        least = bench_tile.roofline(product, Npub(npus.folder / "model.npub").manifest["description"])
        assert statistics(npus)["roofline_cycles"] == pytest.approx(least, abs=1)
        ratios.append(ratio)
    assert math.prod(ratios) ** (1 / len(ratios)) <= 1.25


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize(
    ("dtype", "weights", "groups", "after"),
    [
        ("float32", (8, 1, 3, 3), 8, "{}"),
        ("float16", (8, 1, 3, 3), 8, "{}"),
        ("float16", (8, 1, 3, 3), 8, "R.pin_tiles({}, m=32)"),
        ("float32", (16, 1, 3, 3), 8, "{}"),
        ("float16", (8, 2, 3, 3), 4, "{}"),
    ],
)
def test_an_infinity_or_nan_stays_in_its_group(npus, target, dtype, weights, groups, after):
    model = Model()
    image = model.draw((1, 8, 7, 6), dtype)
    image[0, 1, 3, 3], image[0, 6, 1, 4] = np.inf, np.nan
    (w, kernel), window = model.tensor(weights, dtype, constant=True), ([2, 1], [1] * 4, [1, 2], groups)
    model.compile(npus, after.format(f"R.nn.conv2d({model.given(image)}, {w}, *{window})"), target)
    assert statistics(npus)["cpu_operators"] == []
    with np.errstate(invalid="ignore"):
        expected = convolve(image, kernel, *window)
    assert 0 < np.sum(~np.isfinite(expected)) < expected.size / 4
    np.testing.assert_allclose(model.run(npus)[0], expected, rtol=2e-3, atol=1e-5)
