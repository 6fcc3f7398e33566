"""What only the Ethos-U85 runs, or runs in its own way: that it is exact, and which kernels it takes."""

import re

import numpy as np
import pytest
from harness.compiled import assert_gives
from harness.lsp import Client
from test_backend import build

INT32 = '"int32"'
WIDE = 'R.Quant("int16", scale=0.001, zero_point=0)'


def tensor(name, shape, dtype="Q"):
    return f"{name}: R.Tensor({shape}, {dtype})"


def pair(shape, dtype, other_shape=None):
    return f"{tensor('a', shape, dtype)}, {tensor('b', other_shape or shape, dtype)}"


def operations(listing):
    """Each kernel with its mode, as "POOL MAX"."""
    found = re.findall(r"^ +0x\w+ +(CONV|DEPTHWISE|POOL|ELEMENTWISE|RESIZE)\b *(\w*)", listing, re.MULTILINE)
    return [" ".join(words).strip() for words in found]


def on_the_npu(npus, parameters, *body, size=256, flags=()):
    """Returns the listing of a function that is verified against its source and leaves nothing to the CPU."""
    stats, listing = build(npus, parameters, *body, target=f"ethos-u85-{size}", flags=flags)
    assert not stats["cpu_operators"], stats["cpu_operators"]
    return listing


@pytest.mark.parametrize("size", [128, 2048])
@pytest.mark.parametrize("dtype", ["Q", WIDE])
def test_a_product_of_two_computed_matrices_is_one_kernel(npus, dtype, size):
    result = "int8(3.0, 1)" if dtype == "Q" else 'R.Quant("int16", scale=0.5, zero_point=0)'
    body = f"return R.matmul(a, R.permute_dims(b), out_dtype={result})"
    assert operations(on_the_npu(npus, pair((37, 70), dtype, (21, 70)), body, size=size)) == ["CONV MATMUL"]


def test_a_product_waits_for_a_second_matrix_that_was_just_made(npus):
    # The layer's last blocks lie beyond the queries and the keys, as the values of attention do.
    body = (
        'w = R.bitcast(R.astype(R.reshape(R.mod(R.arange(576 * 32), 7), (576, 32)), "int8"), int8(0.01))',
        "packed = R.linear(x, w, out_dtype=int8(0.1))",
        "return R.matmul(packed[:, :64], R.permute_dims(packed[:, 192:256]), out_dtype=int8(3.0, 1))",
    )
    assert operations(on_the_npu(npus, tensor("x", (197, 32)), *body)) == ["CONV WEIGHTS", "CONV MATMUL"]


def test_a_batched_product_has_a_kernel_for_each_matrix(npus):
    listing = on_the_npu(npus, pair((3, 9, 20), "Q", (3, 20, 5)), "return R.matmul(a, b, out_dtype=int8(2.0, 1))")
    assert operations(listing).count("CONV MATMUL") == 3


@pytest.mark.parametrize("mode", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("size", [(14, 10), (11, 23), (3, 2)])
def test_a_bilinear_resize_of_any_size_is_one_kernel(npus, size, mode):
    body = f'return R.image.resize2d(x, {size}, layout="NHWC", coordinate_transformation_mode="{mode}")'
    assert operations(on_the_npu(npus, tensor("x", (1, 7, 5, 20)), body)) == ["RESIZE BILINEAR"]


@pytest.mark.parametrize("axes", [(0, 3, 1, 2), (0, 2, 3, 1), (0, 3, 2, 1)])
def test_a_transpose_is_one_transposed_store(npus, axes):
    listing = on_the_npu(npus, tensor("x", (1, 9, 17, 33)), f"return R.permute_dims(x, {axes})")
    assert operations(listing) == ["POOL SUM"]
    assert "stored as HCW" in listing


@pytest.mark.parametrize("axes", [[1], [2], [3], [1, 2]])
def test_a_flip_has_no_negative_stride(npus, axes):
    flips = [f"x = R.flip(x, {axis})" for axis in axes]
    listing = on_the_npu(npus, tensor("x", (1, 5, 6, 7)), *flips, "return x")
    assert "reversed along" in listing or axes == [3], "channels are few here, so each is a kernel of its own"
    assert not re.search(r"STRIDE_. +-", listing)


def test_a_flip_beside_a_shuffle_of_channels_is_no_reversed_convolution(npus):
    """Every compile refuses its own stream if it has one."""
    assert "CONV" not in on_the_npu(npus, tensor("x", (1, 9, 40, 8)), "return R.flip(R.flip(x, 2), 3)")


def test_an_index_of_16_bit_values_takes_no_argmax_pool(npus):
    assert "ARGMAX" not in on_the_npu(npus, tensor("x", (3, 50), WIDE), 'return R.argmax(x, 1, out_dtype="int32")')


@pytest.mark.parametrize(
    ("body", "operation"), [("R.min(x, [1])", "POOL MIN"), ('R.argmax(x, 1, out_dtype="int32")', "POOL ARGMAX_")]
)
def test_a_least_value_or_an_index_is_one_pool(npus, body, operation):
    (only,) = operations(on_the_npu(npus, tensor("x", (3, 200, 5)), f"return {body}"))
    assert only.startswith(operation)


@pytest.mark.parametrize("operator", ["divide", "floor_divide"])
def test_division_of_integers(npus, operator):
    divisors = 'R.const([7, -7, 1, 1000, -3], "int32")'
    listing = on_the_npu(npus, tensor("x", (50, 5), INT32), f"return R.{operator}(x, {divisors})")
    assert "ELEMENTWISE DIV" in operations(listing)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_gather_is_an_indexed_dma(npus, axis):
    parameters = f"{tensor('x', (6, 7, 8))}, {tensor('places', (2, 5, 7))}"
    body = (
        'indices = R.argmax(places, 2, out_dtype="int32")',
        f'return R.nn.relu(R.take(R.nn.relu(x), indices, {axis}, "clip"))',
    )
    assert "indexed" in on_the_npu(npus, parameters, *body)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("R.take(x, indices, 1)", lambda x, indices: x[:, indices]),
        ("R.gather_nd(x, indices)", lambda x, indices: x[indices[:, 0], indices[:, 1]]),
        ("R.gather_nd(x, R.reshape(indices, (2, 2, 1)), 1)", lambda x, indices: x[[[0], [1]], indices]),
    ],
)
def test_a_negative_index_counts_from_the_end(npus, body, expected, dtype):
    parameters = f"{tensor('x', (2, 6, 4))}, {tensor('indices', (2, 2), repr(dtype))}"
    on_the_npu(npus, parameters, f"return {body}")
    x, indices = np.arange(48, dtype="int8").reshape(2, 6, 4), np.array([[-1, 2], [0, -6]], dtype)
    assert_gives(npus, [x, indices], [expected(x, indices)])


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("int64", "int32"),
        ("int64", "int8"),
        ("int32", "int16"),
        ("int32", "bool"),
        ("int8", "int64"),
        ("bool", "int64"),
    ],
)
def test_a_cast_keeps_the_low_bits(npus, source, target):
    on_the_npu(npus, tensor("x", (3, 4), repr(source)), f'return R.astype(x, "{target}")')
    x = np.array([0, 1, -1, 127, 128, -129, 32767, 32768, -32769, 2**31 - 1, -(2**31), 2**40 + 5]).astype(source)
    assert_gives(npus, [x.reshape(3, 4)], [x.reshape(3, 4).astype(target)])


def test_all_and_any_are_pools(npus):
    listing = on_the_npu(npus, tensor("x", (40, 3, 5), '"bool"'), "return R.min(x, [1]), R.max(x, [1])")
    assert sorted(operations(listing)) == ["POOL MAX", "POOL MIN"]


@pytest.mark.parametrize(("layer", "shape"), [("conv", (5, 3, 2, 8)), ("depthwise", (1, 3, 2, 8))])
def test_a_convolution_with_computed_weights(npus, layer, shape):
    parameters = f"{tensor('x', (1, 9, 8, 8))}, {tensor('w', shape, 'int8(0.01)')}"
    on_the_npu(npus, parameters, f'return {layer}(x, w, strides=2, padding="same", out_dtype=int8(0.5))')


def test_the_least_integer_over_minus_one_wraps(npus):
    build(npus, pair((3,), INT32), "return R.divide(a, b)", target="ethos-u85-256")
    least = -(2**31)
    assert_gives(npus, [np.int32([least, least, 7]), np.int32([-1, -2, -1])], [np.int32([least, 2**30, -7])])


@pytest.mark.parametrize("mode", ["Shared_Sram", "Dedicated_Sram_384KB"])
def test_a_residual_sum_is_chained_to_its_convolution(npus, mode):
    body = "return R.add(layer(x, 32, taps=3), x, out_dtype=Q)"
    listing = on_the_npu(npus, tensor("x", (1, 32, 32, 32)), body, flags=["--memory-mode", mode])
    assert "int8 in chain buffer 0" in listing


def test_a_copy_that_is_chained_keeps_its_values(npus):
    body = "y = R.add(x, x, out_dtype=x.dtype)", 'return R.take(y, R.const([0, 0, 0], "int32"), axis=0)'
    assert "in chain buffer 0" in on_the_npu(npus, tensor("x", (1, 61, 8, 16), WIDE), *body)


def pruned(channels, depth):
    """Weights with two zeros in every four."""
    kept = f'R.astype(R.mod(R.arange({depth}, dtype="int32"), 4) < 2, "int8")'
    return f'R.bitcast(R.bitcast(weights({channels}, 3, 3, {depth}), "int8") * {kept}, int8(0.02))'


@pytest.mark.parametrize("size", [128, 512, 1024])
def test_weights_with_two_zeros_in_four_are_sparse(npus, size):
    body = f'return conv(x, {pruned(64, 128)}, out_dtype=int8(2.0), padding="same")'
    flags = ["--memory-mode", "Sram_Only"]  # so that the array is the limit, and not a port
    assert "2:4 sparse" in on_the_npu(npus, tensor("x", (1, 24, 24, 128)), body, size=size, flags=flags)


@pytest.mark.parametrize("levels", [3, 15, 255])
def test_the_fast_decoder_takes_weights_that_would_wait_for_the_other(npus, levels):
    """One pixel uses each weight once, so with the weights in SRAM the decoder is the limit."""
    values = f'R.mod(R.arange(64 * 256, dtype="int32") * 37, {levels}) - {levels // 2}'
    w = f'R.bitcast(R.astype(R.reshape({values}, (64, 1, 1, 256)), "int8"), int8(0.02))'
    body = f"return conv(x, {w}, out_dtype=int8(8.0))"
    assert "fast decoder" in on_the_npu(npus, tensor("x", (1, 1, 1, 256)), body, flags=["--memory-mode", "Sram_Only"])


def test_tanh_and_sigmoid_share_a_table_and_are_exact_for_every_input(npus):
    unit = 'out_dtype=R.Quant("int16", scale=1 / 32768, zero_point=0)'
    parameters = tensor("x", (256, 1024), 'R.Quant("int16", scale=1 / 2048, zero_point=0)')
    listing = on_the_npu(npus, parameters, f"return R.sigmoid(x, {unit}), R.tanh(x, {unit})")
    assert listing.count("-> 2048 bytes at SHRAM") == 1


def test_the_editor_marks_only_what_a_u85_leaves_to_the_cpu(npus):
    text = f"@R.function\ndef main({pair((8,), INT32)}):\n    return R.divide(a, b)\n"
    editor, path = Client(npus.program), npus.folder / "net.npus"
    editor.initialise()
    assert editor.open(path, text) == []
    for target, count in [("ethos-u55-128", 1), ("ethos-u85-256", 0)]:
        editor.send("workspace/didChangeConfiguration", {"settings": {"npus": {"target": target}}})
        notes = editor.await_diagnostics(path.as_uri())
        assert ["stays on the CPU" in note["message"] for note in notes] == [True] * count
    assert editor.finish() == 0


@pytest.mark.parametrize(("depth", "stride", "width"), [(8, 1, 64), (8, 2, 64), (3, 1, 63), (4, 1, 64), (24, 1, 64)])
def test_few_channels_of_a_depthwise_kernel_are_a_sparse_convolution(npus, depth, stride, width):
    body = f'return depthwise(x, weights(1, 3, 3, {depth}), strides={stride}, padding="same", out_dtype=int8(0.5))'
    parameters, flags = tensor("x", (1, 64, width, depth)), ["--memory-mode", "Sram_Only"]
    assert "2:4 sparse" in on_the_npu(npus, parameters, body, flags=flags)


@pytest.mark.parametrize("mode", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("method", ["linear", "nearest_neighbor"])
def test_a_resize_begins_a_cascade(npus, method, mode):
    """Its result alone would take 75 KiB."""
    attributes = f'method="{method}", coordinate_transformation_mode="{mode}", rounding_method="round_prefer_floor"'
    resize = f'R.image.resize2d(x, (50, 48), layout="NHWC", {attributes})'
    flags = ["--memory-mode", "Shared_Sram", "--sram", "40K"]
    listing = on_the_npu(npus, tensor("x", (1, 11, 12, 32)), f"return layer({resize}, 4, taps=3)", flags=flags)
    assert listing.count("RESIZE  ") > 2


def test_shared_weights_are_stored_once_whatever_their_users_sizes(npus):
    parameters = f"{tensor('a', (1, 24, 24, 64))}, {tensor('b', (1, 1, 2, 64))}"
    both, _ = build(npus, parameters, "return layer(a, 64, taps=3), layer(b, 64, taps=3)", target="ethos-u85-1024")
    one, _ = build(npus, parameters, "return layer(a, 64, taps=3)", target="ethos-u85-1024")
    assert both["flash_bytes"] == one["flash_bytes"]


@pytest.mark.parametrize(("depth", "taps", "stride"), [(3, 3, 1), (8, 3, 1), (4, 7, 2)])
def test_a_window_over_few_channels_has_a_kernel_for_each_phase(npus, depth, taps, stride):
    w = f"weights(16, {taps}, {taps}, {depth})"
    body = f'return conv(x, {w}, strides={stride}, padding="same", out_dtype=int8(0.5))'
    parameters, flags = tensor("x", (1, 64, 64, depth)), ["--memory-mode", "Sram_Only"]
    folded, _ = build(npus, parameters, body, target="ethos-u85-256", flags=flags)
    plain, _ = build(npus, parameters, body, target="ethos-u85-256", flags=[*flags, "--disable-rule", "FoldByPhases"])
    assert folded["cycles"] < plain["cycles"]


def test_weights_that_are_used_again_are_loaded_once_and_their_scales_too(npus):
    """Each use has other scales, which a kernel would read from DRAM at 21 cycles a channel."""
    uses = [f"x = conv(x, weights(128, 1, 1, 128), out_dtype=int8({1 + use / 8}))" for use in range(12)]
    stats, listing = build(npus, tensor("x", (1, 1, 1, 128)), *uses, "return x", target="ethos-u85-256")
    assert 16 * stats["axi1_read_beats"] < 1.1 * (stats["flash_bytes"] + stats["command_bytes"])
    assert not re.search(r"SCALE_REGION +0", listing)


def test_a_narrow_map_is_reshaped_to_fill_its_micro_blocks(npus):
    blurred = 'depthwise(layer(x, 128), weights(1, 3, 3, 128), padding="same", out_dtype=Q)'
    body = f"return layer({blurred}, 128, seed=1)"
    listing = on_the_npu(npus, tensor("x", (1, 25, 5, 128)), body)
    assert re.search(r"-> 1x125x128 .*window 1x1", listing)
    assert re.search(r"-> 5x25x128 .*window 3x3", listing)


def test_a_heavy_layer_is_read_in_place_and_by_dma_at_once(npus):
    values = 'R.mod(R.square(R.mod(R.arange(512 * 1024, dtype="int32"), 46337)), 251) - 125'
    w = f'R.bitcast(R.astype(R.reshape({values}, (512, 1, 1, 1024)), "int8"), int8(0.001))'
    stats, listing = build(
        npus, tensor("x", (1, 1, 1, 1024)), f"return conv(x, {w}, out_dtype=int8(1.0))", target="ethos-u85-256"
    )
    assert set(re.findall(r"WEIGHT_REGION +(\d)", listing)) == {"0", "2"}
    assert stats["flash_bytes"] / stats["cycles"] > 5, "either queue alone moves less than 4 bytes a cycle"
