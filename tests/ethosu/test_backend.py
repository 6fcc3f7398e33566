"""What the Ethos-U back end makes of a graph: which kernels it emits, which calls, and where tensors lie."""

import re
import struct

import numpy as np
import pytest
from harness.compiled import compile_model

PRELUDE = """
from nn.nhwc import conv, depthwise, int8, resize

Q = int8(0.05, 3)


def weights(*shape, seed=0):
    count = shape[0] * shape[1] * shape[2] * shape[3]
    values = R.mod(R.arange(seed, seed + count, dtype="int32") * 37, 19) - 9
    return R.bitcast(R.astype(R.reshape(values, shape), "int8"), int8(0.02))


def layer(x, channels, seed=0, taps=1):
    return conv(x, weights(channels, taps, taps, x.shape[3], seed=seed), out_dtype=Q, padding="same")


def on_cpu(x):
    return R.astype(R.cumsum(R.astype(x, "float32"), axis=-1), Q)


@R.function
"""
UNIT = "int8(1 / 256, -128)"
IMAGE = "x: R.Tensor((1, 6, 6, 16), Q)"


def build(npus, parameters, *body, target="ethos-u55-128", flags=()):
    """Compiles and verifies a function. Returns the statistics and the listing."""
    npus.write("net.npus", PRELUDE + "\n    ".join([f"def main({parameters}):", *body]) + "\n")
    stats = compile_model(npus, "net.npus", target, "--verify", *flags)
    return stats, npus("dis", "out.tflite").stdout


def kernels(listing):
    return re.findall(r"^ +0x\w+ +(CONV|DEPTHWISE|POOL|ELEMENTWISE)\b", listing, re.MULTILINE)


def operators(npus):
    from ai_edge_litert import schema_py_generated as schema  # here, so that the other tests need no peer

    model = schema.ModelT.InitFromPackedBuf((npus.folder / "out.tflite").read_bytes())
    names = {number: name for name, number in vars(schema.BuiltinOperator).items()}
    return [names[model.operatorCodes[op.opcodeIndex].builtinCode] for op in model.subgraphs[0].operators]


# Views


@pytest.mark.parametrize("axis", range(4))
def test_a_concat_of_two_convolutions_is_two_kernels(npus, axis):
    _, listing = build(npus, IMAGE, f"return R.concat([layer(x, 8), layer(x, 8, taps=3)], axis={axis})")
    assert kernels(listing) == ["CONV", "CONV"]


@pytest.mark.parametrize(
    ("result", "copies"),
    [
        ("R.concat([R.concat([a, b], axis=3), R.concat([c, d], axis=3)], axis=1)", 0),
        ("R.concat([R.reshape(v, (1, 36, 8)) for v in (a, b, c, d)], axis=2)", 0),
        ("R.concat([R.permute_dims(a, (0, 2, 1, 3)), b, c, d], axis=3)", 0),
        ("R.reshape(R.permute_dims(R.concat([a, b, c, d], axis=3), (0, 2, 1, 3)), (36, 32))", 0),
        ("R.concat([a, b, c, d, x], axis=3)", 1),
        ("R.concat([a, b, c, d, a], axis=3)", 1),
        ("R.concat([a, b], axis=3), R.concat([c, a, d], axis=2)", 1),
        ("a, R.concat([a, b, c, d], axis=3)", 1),
    ],
)
def test_only_what_cannot_be_made_in_place_is_copied(npus, result, copies):
    layers = [f"{name} = layer(x, 8, taps={taps})" for name, taps in zip("abcd", (1, 2, 3, 4), strict=True)]
    _, listing = build(npus, IMAGE, *layers, f"return {result}")
    assert sorted(kernels(listing)) == ["CONV"] * 4 + ["POOL"] * copies


@pytest.mark.parametrize("view", ["x[:, 1:5, ::2, 3:12]", "R.reshape(x, (2, 9, 1, 32))"])
def test_a_kernel_reads_through_a_view(npus, view):
    _, listing = build(npus, IMAGE, f"return layer({view}, 8)")
    assert kernels(listing) == ["CONV"]


@pytest.mark.parametrize("shape", [(70001,), (70001, 9), (2, 70001, 1), (3, 2, 5, 2, 3, 17)])
def test_any_rank_and_length_is_folded_into_kernels(npus, shape):
    stats, _ = build(npus, f"x: R.Tensor({shape}, Q)", "return R.add(x, x[::-1], out_dtype=int8(0.1))")
    assert not stats["cpu_operators"]


def test_an_elementwise_chain_needs_one_buffer(npus):
    body = ["y = R.multiply(x, x, out_dtype=Q)", "return R.add(y, y, out_dtype=int8(0.2))"]
    stats, _ = build(npus, "x: R.Tensor((1, 1, 1, 512), Q)", *body)
    assert stats["sram_bytes"] == 512


# Commands


@pytest.mark.parametrize("target", ["ethos-u55-64", "ethos-u65-512"])
def test_no_register_is_set_to_what_it_holds(npus, target):
    body = ["a = layer(x, 32, taps=3)", "b = R.add(a, layer(a, 32), out_dtype=Q)", "return R.tanh(b, out_dtype=Q)"]
    _, listing = build(npus, "x: R.Tensor((1, 24, 8, 16), Q)", *body, target=target, flags=["--optimise", "size"])
    writes = re.findall(r"^ +0x\w+ +((?:IFM|OFM|ACTIVATION|WEIGHT|SCALE|DMA0)\w*) +(\S+)", listing, re.MULTILINE)
    held = {}
    for register, value in writes:
        assert held.get(register) != value, register
        held[register] = value
    assert len(writes) > len(held)


def test_a_reversal_writes_backwards_with_a_stride_of_40_bits_as_in_velas_streams(npus):
    _, listing = build(npus, IMAGE, "return layer(x[:, ::-1], 8)")
    assert kernels(listing) == ["POOL", "CONV"]
    ofm_stride_y = 0x4015
    assert struct.pack("<HHi", ofm_stride_y, 0x00FF, -6 * 16) in (npus.folder / "out.tflite").read_bytes()


def test_two_classes_are_swapped_with_no_negative_stride(npus):
    _, listing = build(npus, "x: R.Tensor((1, 2), Q)", "return R.nn.softmax(x)")
    assert not re.search(r"STRIDE_\w +-", listing)


# Schedules


def test_a_long_skip_waits_in_a_buffer_of_its_own(npus):
    body = [
        "skip = layer(x, 16)",
        "y = R.nn.max_pool2d(skip, (8, 8), strides=(8, 8), layout='NHWC')",
        "for seed in range(4):",
        "    y = layer(y, 16, seed, taps=3)",
        "for size in (8, 16, 32):",
        "    y = resize(y, (size, size))",
        "return layer(R.concat([skip, layer(y, 48)], axis=3), 1)",
    ]
    concat_bytes = 32 * 32 * 64
    stats, _ = build(npus, "x: R.Tensor((1, 32, 32, 1), Q)", *body, flags=["--sram", concat_bytes - 1])
    assert stats["sram_bytes"] < concat_bytes


def test_what_frees_room_runs_at_once(npus):
    body = [
        "y = layer(R.nn.max_pool2d(x, (4, 4), strides=(4, 4), layout='NHWC'), 64, taps=3)",
        "return R.add(layer(y, 16), R.nn.avg_pool2d(x, (4, 4), strides=(4, 4), layout='NHWC'), out_dtype=Q)",
    ]
    _, listing = build(npus, "x: R.Tensor((1, 16, 16, 16), Q)", *body, flags=["--sram", "64K"])
    assert kernels(listing)[:2] == ["POOL", "POOL"]


def test_one_dma_brings_the_scalars_of_many_kernels(npus):
    _, listing = build(
        npus, "x: R.Tensor((1, 12), Q)", f"return R.nn.softmax(x, out_dtype={UNIT})", target="ethos-u65-256"
    )
    assert set(re.findall(r"IFM2_REGION +(\d)", listing)) == {"2"}
    assert listing.count("DMA_START") == 2  # the other is for the table


def test_late_weights_come_in_while_early_layers_run(npus):
    def cycles(*tail):
        body = ["for seed in range(4):", "    x = layer(x, 16, seed, taps=3)", "x = x[:, :2, :2]", *tail, "return x"]
        stats, _ = build(npus, "x: R.Tensor((1, 32, 32, 16), Q)", *body, flags=["--sram", "128K"])
        return stats["cycles"], stats["flash_bytes"]

    (head, head_bytes), (both, both_bytes) = cycles(), cycles("for seed in range(4):", "    x = layer(x, 128, seed)")
    assert both - head < (both_bytes - head_bytes) / 2  # flash gives a byte a cycle


def test_size_does_not_read_large_weights_over_and_over(npus):
    body = ["for seed in range(3):", "    x = layer(x, 96, seed, taps=3)", "return x"]
    stats, _ = build(npus, "x: R.Tensor((1, 10, 10, 96), Q)", *body, flags=["--optimise", "size"])
    assert stats["cycles"] < 2 * stats["flash_bytes"] + stats["macs"] / 128


# The CPU's share


def test_branches_on_the_cpu_share_the_calls_around_them(npus):
    branches = [f"{name} = layer(on_cpu(layer(x, 8, taps={taps})), 8)" for name, taps in (("a", 1), ("b", 3))]
    stats, _ = build(npus, IMAGE, *branches, "return R.add(a, b, out_dtype=Q), layer(x, 4, taps=2)")
    assert operators(npus) == ["CUSTOM", *["DEQUANTIZE", "CUMSUM", "QUANTIZE"] * 2, "CUSTOM"]
    assert len(stats["cpu_operators"]) == 6


def test_no_call_is_made_for_a_reshape_alone(npus):
    build(
        npus,
        IMAGE,
        "y = R.reshape(on_cpu(x), (1, 36, 1, 16))",
        "return layer(R.reshape(y, (1, 6, 3, 32)), 8), on_cpu(y)",
    )
    assert operators(npus).count("CUSTOM") == 1


def test_tensors_of_the_cpu_share_the_arena(npus):
    stats, _ = build(npus, IMAGE, "return layer(on_cpu(layer(on_cpu(layer(x, 16)), 16)), 16)")
    assert stats["sram_bytes"] == 2 * 6 * 6 * 16 * 4


@pytest.mark.parametrize(("result", "calls"), [("total", 1), ('R.astype(total, "float32")', 1), ("on_cpu(total)", 2)])
def test_state_is_updated_in_place_and_guarded_from_later_kernels(npus, result, calls):
    body = ['R.func_attr({"state": 1})', "total = R.add(x, state, out_dtype=Q)", f"return {result}, total"]
    build(npus, "x: R.Tensor((1, 4), Q), state: R.Tensor((1, 4), Q)", *body)
    assert operators(npus).count("CUSTOM") == calls
    assert "ASSIGN_VARIABLE" not in operators(npus)

    np.save(npus.folder / "series.npy", np.int8([[4, 5, 6, 7], [13, 3, -7, 23], [0, 9, 9, 9]]))
    for model in ("net.npus", "out.tflite"):
        npus("run", model, "-i", "series.npy", "-o", f"{model}.npy")
    found = np.load(npus.folder / "out.tflite.npy")
    np.testing.assert_array_equal(found, np.load(npus.folder / "net.npus.npy"))
    assert len(np.unique(found, axis=0)) == 3


def test_too_many_kernels_are_refused_at_their_line(npus):
    head = "def main(x: R.Tensor((300000, 3, 3, 1), Q)):"
    npus.write("net.npus", f"{PRELUDE}{head}\n    y = layer(x, 1, taps=3)\n    return y\n")
    refusal = npus("compile", "net.npus", "--target", "ethos-u55-128", status=1).stderr
    assert "more than a command stream holds" in refusal
    assert "net.npus:" in refusal


@pytest.mark.parametrize("target", ["ethos-u55-32", "ethos-u65-512"])
@pytest.mark.parametrize(
    ("shape", "result", "count"),
    [
        ((2, 19, 300), "R.permute_dims(x, (0, 2, 1))", 6),
        ((1, 3, 40, 40), "R.astype(R.permute_dims(x, (0, 2, 3, 1)), R.Quant('int16', scale=0.001))", 1),
        ((90, 2, 29), "R.permute_dims(x, (0, 2, 1))", 1),
        ((90, 24), "x[:, ::-1]", 1),
    ],
)
def test_a_large_copy_that_moves_the_last_axis_uses_the_mac_array(npus, target, shape, result, count):
    _, listing = build(npus, f"x: R.Tensor({shape}, Q)", f"return {result}", target=target, flags=["--sram", "1M"])
    assert kernels(listing) == ["CONV"] * count
