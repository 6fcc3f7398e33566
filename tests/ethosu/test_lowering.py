"""The Ethos-U rules that random graphs seldom reach. Each case must use its rule, stay on the NPU and be exact."""

import json
import zlib

import numpy as np
import pytest
import supported_operators
from harness import tflite_cases, typical_models, vela
from harness.compiled import assert_gives, simulate
from harness.random_graphs import DTYPES, Graph, unit_scale, weights_and_bias
from harness.tflite_builder import Tensor, reference, run_micro

CASES = []


def case(rule, *variants, dtypes=DTYPES):
    """Registers a function from a graph and a variant's arguments to the graph's result."""

    def register(function):
        for arguments in variants or [()]:
            for dtype in dtypes:
                name = "-".join([rule, function.__name__, *map(str, arguments), dtype]).replace(" ", "")
                CASES.append(pytest.param(rule, function, arguments, dtype, zlib.crc32(name.encode()), id=name))
        return function

    return register


def source(g, *shape):
    return g.fresh(g.result(shape, unit_scale(g.dtype, 12)))


def windows(x, taps, strides, dilation, padding):
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
    spans = [1 if padding == "SAME" else (k - 1) * d + 1 for k, d in zip(taps, dilation, strict=True)]
    size = [(n - span) // s + 1 for n, span, s in zip(x.shape[1:3], spans, strides, strict=True)]
    return (x.shape[0], *size), options


def convolve(g, x, channels, taps, strides=(1, 1), dilation=(1, 1), padding="SAME", **options):
    """A depthwise convolution if `channels` is None."""
    shape = (channels, *taps, x.shape[3]) if channels else (1, *taps, x.shape[3])
    w, b, scale = weights_and_bias(g, x, shape, 0 if channels else 3)
    size, window = windows(x, taps, strides, dilation, padding)
    options |= window | {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    if not channels:
        options["depth_multiplier"] = 1
    result = g.result((*size, channels or x.shape[3]), scale)
    return g.model.op("CONV_2D" if channels else "DEPTHWISE_CONV_2D", [x, w, b], result, **options)


@case("DilateByPhases", ((2, 30, 41, 5), 6, (3, 3), (1, 1), (12, 36)), ((1, 9, 20, 9), None, (2, 3), (2, 1), (1, 5)))
@case("DilateWeights", ((1, 15, 16, 5), None, (3, 2), (2, 2), (4, 3)))
@case("StrideIntoDepth", ((1, 35, 33, 3), 8, (11, 11), (4, 4)), ((1, 32, 48, 3), 9, (16, 16), (16, 16)))
@case("LongStride", ((1, 22, 63, 4), None, (3, 7), (5, 6)))
@case("WidePadding", ((1, 1, 200, 2), 3, (1, 301)))
@case("LongMap", ((1, 1, 65_537, 1), 2, (1, 5), (1, 2)), ((1, 66_000, 2, 1), None, (3, 2)), dtypes=["int8"])
@case("DeepOutput", ((1, 2, 1, 65_537), None, (2, 1)), ((1, 1, 1, 2), 65_540, (1, 1)), dtypes=["int8"])
@case("Sideways", ((1, 90, 3, 2), 3, (70, 2)))
@case("UnfoldChannels", ((1, 20, 21, 16), 16, (3, 3)), ((2, 15, 16, 24), 40, (3, 3), (2, 1)), dtypes=["int8", "uint8"])
@case("GatherTaps", ((1, 49, 10, 1), 64, (10, 4), (2, 2)), ((2, 20, 21, 2), 80, (5, 5)))
@case("FoldColumns", ((1, 49, 40, 1), 8, (10, 8), (2, 2)), ((2, 32, 40, 8), 2, (1, 1)), ((1, 48, 48, 1), 2, (3, 3)))
def convolution(g, shape, *window):
    return convolve(g, source(g, *shape), *window)


@case("FoldColumns")
def first_layer_that_starts_a_column_early(g):
    return convolve(g, convolve(g, source(g, 1, 32, 64, 3), 16, (3, 3)), None, (3, 3))


@case("UnfoldChannels", dtypes=["int8", "uint8"])
def three_parts_of_sixteen_channels(g):
    return convolve(g, source(g, 1, 16, 16, 48), 16, (3, 3))


@case("DilateByPhases", (48, 3, "SAME"), (45, 2, "SAME"), (45, 4, "SAME"), (43, 3, "VALID"), (7, 5, "SAME"))
def padding_of_a_wide_dilation(g, width, taps, padding):
    return convolve(g, source(g, 1, 2, width, 8), 4, (1, taps), dilation=(1, 8), padding=padding)


@case("FillByClamping", (4,), (20,))
def padded_channels(g, count):
    x = convolve(g, source(g, 1, 9, 10, 8), 20, (1, 1))
    return g.op("PAD", [x, [[0, 0], [0, 0], [0, 0], [0, count]]], x.like((1, 9, 10, 20 + count)))


@case("WidePadding", ((3, 3), [40, 2], [3, 0]), ((1, 1), [1, 1], [1, 1]), ((2, 3), [0, 2], [1, 5]))
def padding_as_wide_as_the_kernel(g, taps, rows, columns):
    x = source(g, 1, 5, 6, 9)
    padded = g.op("PAD", [x, [[0, 0], rows, columns, [0, 0]]], x.like((1, 5 + sum(rows), 6 + sum(columns), 9)))
    return convolve(g, padded, 4, taps, padding="VALID")


@case("Flip", (1,), (2,), (3,))
def reversed_then_computed(g, axis):
    x = source(g, 1, 7, 9, 16)
    flipped = g.op("REVERSE_V2", [x, [axis]], x.like())
    summed = [flipped, convolve(g, g.op("REVERSE_V2", [x, [1]], x.like()), None, (3, 3))]
    return g.op("ADD", summed, g.result(x.shape, 2 * x.scale), fused_activation_function="NONE")


@case("LargePaddedAverage", ("AVERAGE", (1, 14, 13, 3), (11, 9), (2, 1), "SAME"))
@case("LongStride", ("AVERAGE", (1, 20, 60, 3), (5, 5), (5, 5), "VALID"), ("MAX", (2, 9, 9, 3), (4, 4), (4, 4), "SAME"))
@case("Sideways", ("MAX", (1, 300, 9, 9), (257, 1), (1, 1), "VALID"))
@case(
    "SeparatePool", ("MAX", (1, 13, 12, 40), (5, 9), (1, 1), "SAME"), ("MAX", (2, 30, 31, 9), (7, 7), (2, 1), "VALID")
)
@case("WidePoolPadding", ("MAX", (1, 2, 400, 9), (2, 300), (1, 1), "SAME"), dtypes=["int16"])
@case("LongMap", ("MAX", (1, 70_000, 2, 1), (1, 2), (1, 1), "VALID"))
@case("LongMap", ("AVERAGE", (1, 1, 140_000, 1), (1, 3), (1, 1), "SAME"), dtypes=["int8"])
def pool(g, kind, shape, taps, strides, padding):
    x = source(g, *shape)
    size, options = windows(x, taps, strides, (1, 1), padding)
    result = x.like((*size, shape[3]))
    return g.model.op(f"{kind}_POOL_2D", [x], result, filter_height=taps[0], filter_width=taps[1], **options)


@case("AbsorbPoolPadding", dtypes=["int8"])
def padded_max_pool(g):
    x = g.fresh(Tensor((1, 6, 7, 3), "int8", 0.1, -128))
    padded = g.op("PAD", [x, [[0, 0], [1, 2], [2, 0], [0, 0]]], x.like((1, 9, 9, 3)))
    options = {"filter_height": 3, "filter_width": 3, "stride_h": 2, "stride_w": 2, "padding": "VALID"}
    return g.op("MAX_POOL_2D", [padded], x.like((1, 4, 4, 3)), **options)


@case("MeanOrSum", ("MEAN", (1, 260, 270, 2), [1, 2]), ("MEAN", (2, 300, 230), [1, 2]), dtypes=["int8", "uint8"])
@case("MeanOrSum", ("MEAN", (1, 5000, 3), [1]), ("MEAN", (3, 4, 5, 6, 2), [0, 2, 4]))
@case("Extreme", ("REDUCE_MAX", (2, 70_000), [1]), ("REDUCE_MIN", (40, 101), [1]))
def reduction(g, builtin, shape, axes):
    x = source(g, *shape)
    result = x.like(1 if axis in axes else n for axis, n in enumerate(shape))
    return g.op(builtin, [x, axes], result.like(scale=x.scale * 1.1) if builtin == "MEAN" else result, keep_dims=True)


@case("IndexOfExtreme", (3, 1001), (300, 128), (300, 21), dtypes=["int8", "uint8"])
def argmax(g, rows, count):
    return g.op("ARG_MAX", [source(g, rows, count), 1], Tensor((rows,), "int32"), output_type="INT32")


@case("PReluOfTwoTaps", (0.001,), (0.003,), (0.012,), dtypes=["int8", "uint8"])
def prelu(g, slope_scale):
    x = source(g, 1, 64, 64, 24)
    slope = g.fresh(Tensor((24,), g.dtype, slope_scale, 128 * (g.dtype == "uint8")), constant=True)
    return g.model.op("PRELU", [x, slope], x.like(scale=x.scale * 0.77, zero_point=np.iinfo(g.dtype).min + 90))


@case("Choose", (True,), (False,))
def causal_mask(g, is_constant):
    x = source(g, 1, 4, 12, 12)
    other = g.fresh(x.like(() if is_constant else x.shape), is_constant)
    return g.op("SELECT_V2", [g.model.constant(np.tri(12), "bool"), x, other], x.like())


@case("SkipSignChange", (8,), (None,), dtypes=["int8"])
def unsigned_input(g, channels):
    x = g.fresh(Tensor((1, 20, 20, 3), "uint8", 0.05, 120))
    return convolve(g, g.op("QUANTIZE", [x], x.like(dtype="int8", zero_point=-8)), channels, (3, 3), (2, 2))


@case("Tabulate", (0.003, 0.0005), (0.015, 0.00005), dtypes=["int16"])
def exponential_that_overflows(g, scale, result_scale):
    x = g.fresh(Tensor((300, 1000), "int16", scale))
    return g.model.op("EXP", [x], x.like(scale=result_scale))


@case("SoftmaxOfTwo", (40, 50, 2), dtypes=["int8", "uint8"])
@case("Softmax", (3, 67, 70))
def softmax(g, *shape):
    x = source(g, *shape)
    result = x.like(scale=2**-15) if g.dtype == "int16" else x.like(scale=1 / 256, zero_point=np.iinfo(g.dtype).min)
    return g.op("SOFTMAX", [x], result, beta=1.0)


@case("ResizeInWords", ((1, 7, 5, 3), (12, 13)), dtypes=["int8"])
@case("ResizeInWords", ((1, 3, 4, 3), (24, 32)))
def bilinear(g, shape, size):
    x = source(g, *shape)
    return g.op("RESIZE_BILINEAR", [x, size], x.like((1, *size, 3)), half_pixel_centers=True)


@case("CodedLinear", (40, 36, 101, -128), (9, 70, 17, 127), (12, 600, 50, 5), (300, 40, 1, 0), dtypes=["int8"])
@case("LinearOfActivations", (2, 300, 40, 3), dtypes=["int8"])
def product_of_activations(g, rows, depth, columns, zero_point):
    a, b = source(g, rows, depth), g.fresh(Tensor((depth, columns), "int8", 0.01, zero_point))
    return g.op("BATCH_MATMUL", [a, b], Tensor((rows, columns), "int8", a.scale * 2 * depth, 3), adj_x=False)


@case("WideLinear", *[(9, 40, 33, 2.0**n, False) for n in (2, 11, 13, 14, 16, 19)], dtypes=["int16"])
@case("WideLinear", (2, 700, 5, 2.0**20, False), (3, 300, 20, 2.0**19, True), dtypes=["int16"])
def product_of_wide_matrices(g, rows, depth, columns, ratio, is_constant):
    """The ratio of the scales decides how far the sums are shifted, and so which digits are kept."""
    a, b = source(g, rows, depth), g.fresh(Tensor((depth, columns), "int16", 0.001), is_constant)
    if ratio < depth:  # TFLite would overflow
        a, b = source(g, rows, 3), g.fresh(Tensor((3, columns), "int16", 0.001))
    return g.op("BATCH_MATMUL", [a, b], Tensor((rows, columns), "int16", a.scale * 0.001 * ratio * 1.3), adj_x=False)


@case("L2Normalise", (300, 1), (300, 2), (50, 3, 130), (3, 8000), dtypes=["int8", "uint8"])
def unit_rows(g, *shape):
    x = g.fresh(Tensor(shape, g.dtype, 0.1, 128 * (g.dtype == "uint8")))
    return g.model.op("L2_NORMALIZATION", [x], x.like(scale=1 / 128))


@case("SplitLongSum", (1, 3000, 2), dtypes=["int8", "uint8"])
@case("DeepInput", (2, 70_001, 3), dtypes=["int8"])
def fully_connected(g, rows, depth, channels):
    x = source(g, rows, depth)
    w, b, scale = weights_and_bias(g, x, (channels, depth), 0, per_channel=False)
    result = g.result((rows, channels), 4 * scale)
    return g.model.op("FULLY_CONNECTED", [x, w, b], result, fused_activation_function="NONE")


def clear_channels(g, tensor_index, axis, channels):
    """Gives some channels of a constant the value zero."""
    tensor = g.model.graph.tensors[tensor_index]
    buffer = g.model.file.buffers[tensor.buffer]
    buffer.data = buffer.data.copy()
    values = buffer.data.reshape(*tensor.shape, -1)
    np.moveaxis(values, axis, 0)[channels] = tensor.quantization.zeroPoint[0]


@case("DropUnusedChannels", ("depthwise",))
@case("DropDeadChannels", ("nothing",), ("pool",))
def pruned(g, between):
    x = convolve(g, source(g, 1, 8, 8, 9), 20, (1, 1))
    _, w, b = g.model.graph.operators[0].inputs
    clear_channels(g, w, 0, [2, 3, 19])
    clear_channels(g, b, 0, [2, 19])
    if between == "depthwise":
        x = convolve(g, x, None, (3, 3))
    if between == "pool":
        options = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2, "padding": "VALID"}
        x = g.op("AVERAGE_POOL_2D", [x], x.like((1, 4, 4, 20)), **options)
    y = convolve(g, x, 10, (3, 3))
    clear_channels(g, g.model.graph.operators[-1].inputs[1], 3, [0, 7, 19])
    return y


@case("ElementwiseOfOneTensor", dtypes=["int8", "uint8"])
def swish(g):
    x = convolve(g, source(g, 1, 8, 8, 9), 9, (1, 1))
    gate = g.op("LOGISTIC", [x], x.like(scale=1 / 256, zero_point=np.iinfo(g.dtype).min))
    return g.op("MUL", [gate, x], g.result(x.shape, x.scale), fused_activation_function="NONE")


@case("IdentityBeforeConcat", dtypes=["int8", "uint8"])
def joined_then_scaled(g):
    x = source(g, 1, 12, 12, 9)
    y = convolve(g, x, 9, (1, 1))
    both = g.op("CONCATENATION", [y, g.fresh(y.like())], y.like((1, 12, 12, 18)), axis=3)
    number = g.fresh(g.result((), 0.01), constant=True)
    return g.op("MUL", [both, number], g.result(both.shape, both.scale), fused_activation_function="NONE")


def dimmed(rng, values):
    """Long rows of noise all reduce to the same, so each index of the outer axes gets a range of its own."""
    gains = rng.uniform(0.2, 1, (values.shape[0], *[1] * (values.ndim - 2), values.shape[-1] if values.ndim > 2 else 1))
    gains = gains if gains.size < 50 else gains[..., :1]
    return (np.abs(values.astype(float) + 0.5) * gains).astype(values.dtype)


def compile_explained(npus, content, target):
    """The explanation, and the statistics."""
    model = npus.folder / "model.tflite"
    model.write_bytes(content)
    explanation = npus(
        "compile", model, "--target", target, "-o", "out.tflite", "--stats", "s.json", "--explain-all"
    ).stderr
    return explanation, json.loads((npus.folder / "s.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "function", "arguments", "dtype", "seed"), CASES)
def test_rule(npus, full, rule, function, arguments, dtype, seed):
    g = Graph(np.random.default_rng(seed), dtype)
    content = g.model.finish([function(g, *arguments)])
    inputs = [dimmed(g.rng, values) if function is reduction else values for values in g.model.random_inputs(g.rng)]
    expected = reference(content, inputs)
    assert len(np.unique(expected[0])) > 1, "the case would hide errors"
    for target in vela.TARGETS if full or rule == "CodedLinear" else ["ethos-u55-128"]:
        explanation, stats = compile_explained(npus, content, target)
        assert f"`{rule}` rewrote" in explanation or target != "ethos-u55-128"
        assert stats["cpu_operators"] == []
        assert_gives(npus, inputs, expected)


@pytest.mark.parametrize("name", ["lstm-int8-False", "lstm-int8-True", "lstm-int16-False"])
def test_lstm_keeps_its_state_as_tflite_micro_does(npus, name):
    model, content, _ = tflite_cases.build(name)
    rng = np.random.default_rng(0)
    inferences = [model.random_inputs(rng) for _ in range(3)]
    assert compile_explained(npus, content, "ethos-u55-64")[1]["cpu_operators"] == []
    (series,) = simulate(npus, [np.stack([inputs[0] for inputs in inferences])], 1)
    np.testing.assert_array_equal(series[-1], run_micro(content, *inferences)[0])


def test_an_lstm_whose_last_step_is_read_holds_no_other(npus):
    content = typical_models.build("fused_lstm")
    inputs = [np.random.default_rng(0).integers(-128, 128, (1, 32, 9), np.int8)]
    assert compile_explained(npus, content, "ethos-u55-128")[1]["sram_bytes"] < 32 * 64
    assert_gives(npus, inputs, run_micro(content, inputs))


def random_lstm(g):
    batch, steps, depth, units = g.number(1, 3), g.number(1, 9), g.length(), g.length()
    time_major, is_wide = g.chance(0.4), g.dtype == "int16"
    outer = (steps, batch) if time_major else (batch, steps)
    x = source(g, *outer, depth)
    hidden = g.result((batch, units), unit_scale(g.dtype, 3))
    cell = Tensor(hidden.shape, "int16", 2.0 ** g.number(-14, -9))
    states = [g.model.add(state, variable=True) for state in (hidden, cell)]

    def weights(columns):
        return g.model.constant(g.rng.integers(-127, 128, (units, columns)), "int8", g.rng.uniform(0.001, 0.005))

    forward, recurrent = [weights(depth) for _ in range(4)], [weights(units) for _ in range(4)]
    scales = [x.scale * w.scale for w in forward]
    biases = [g.model.constant(g.rng.normal(0, 1 / s, units), "int64" if is_wide else "int32", s) for s in scales]
    inputs = [x, *forward, *recurrent, None, None, None, *biases, None, None, *states, None, None, None, None]
    options = {"fused_activation_function": "TANH", "cell_clip": g.pick([0.0, 0.8, 10.0]), "time_major": time_major}
    return g.model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, hidden.like((*outer, units)), **options)


@pytest.mark.slow
def test_random_lstms_are_as_in_tflite_micro(npus, full):
    for seed in range(120 if full else 6):
        g = Graph(np.random.default_rng(seed), ["int8", "int16"][seed % 2])
        content = g.model.finish([random_lstm(g)])
        inputs = g.model.random_inputs(g.rng)
        assert compile_explained(npus, content, g.pick(vela.TARGETS))[1]["cpu_operators"] == [], seed
        assert_gives(npus, inputs, run_micro(content, inputs))


@pytest.mark.parametrize("builtin", ["ADD", "SUB"])
def test_factored_sums_are_exact_for_every_pair(npus, builtin):
    values = np.arange(-128, 128, dtype=np.int8)
    inputs = [values.reshape(-1, 1), values.reshape(1, -1)]
    factored = 0
    for seed in range(12):
        g = Graph(np.random.default_rng(seed), "int8")
        a, b = source(g, 256, 1), source(g, 1, 256)
        result = a.like((256, 256), scale=2 * a.scale) if seed % 3 == 0 else g.result((256, 256), 2 * a.scale)
        content = g.model.finish([g.model.op(builtin, [a, b], result, fused_activation_function="NONE")])
        factored += "`FactorSum` rewrote" in compile_explained(npus, content, "ethos-u55-128")[0]
        assert_gives(npus, inputs, reference(content, inputs))
    assert factored == 12


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u85-256"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_short_rows_of_small_values_are_normalised_exactly(npus, dtype, target):
    g = Graph(np.random.default_rng(0), dtype)
    content = g.model.finish([unit_rows(g, 4096, 3)])
    steps = g.rng.integers(-128, 128, (4096, 3)) >> g.rng.integers(0, 9, (4096, 1))
    inputs = [(steps + 128 * (dtype == "uint8")).astype(dtype)]
    assert compile_explained(npus, content, target)[1]["cpu_operators"] == []
    assert_gives(npus, inputs, reference(content, inputs))


def test_an_operator_past_every_limit_says_why_it_stays_on_the_cpu(npus):
    g = Graph(np.random.default_rng(0), "uint8")
    content = g.model.finish([bilinear(g, (1, 7, 5, 3), (12, 13))])
    (operator,) = compile_explained(npus, content, "ethos-u55-128")[1]["cpu_operators"]
    assert "TFLite blends uint8 in floats" in operator["reason"]
    inputs = g.model.random_inputs(g.rng)
    assert_gives(npus, inputs, reference(content, inputs))


@pytest.mark.slow
def test_the_table_of_supported_operators_is_fresh(npus):
    assert supported_operators.PAGE.read_text() == supported_operators.page(npus.program)
