"""Extreme scales and biases, and constant operands: a result is exact, or its operator is declined with the cause."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from harness.compiled import assert_gives, compile_model, simulate
from harness.random_graphs import COMPUTING, MAKERS, random_graph
from harness.tflite_builder import Model, Tensor, random_values, reference, reference_if_any, run_micro

TARGET = "ethos-u55-128"
BYTES = np.arange(-128, 128, dtype="int8")
# Where a scale makes TFLite shift by 32 bits or more, or turn a float past 2**31 into an integer, C++ leaves the
# result undefined. npus gives the saturated value there, so these are compared with the interpreter alone.
UNDEFINED_AT_EXTREMES = ("HARD_SWISH", "RSQRT", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")


def compiled(npus, content):
    """The reasons for which operators stay on the CPU."""
    (npus.folder / "model.tflite").write_bytes(content)
    return [operator["reason"] for operator in compile_model(npus, "model.tflite", TARGET)["cpu_operators"]]


def assert_exact(npus, content, inputs, declined_for=None):
    reasons = compiled(npus, content)
    assert declined_for in reasons[0] if declined_for else reasons == []
    expected = reference(content, inputs)
    assert_gives(npus, inputs, expected)
    assert_gives(npus, inputs, expected, compiled="model.tflite")


@pytest.mark.slow
@pytest.mark.parametrize("operator", COMPUTING)
def test_extreme_scales_and_biases(npus, full, operator):
    for seed in range(60 if full else 2):
        content, inputs = random_graph(seed, None, [operator], 1, extreme=True)
        (npus.folder / "model.tflite").write_bytes(content)
        checked = npus("check", "model.tflite", status=None)
        if checked.returncode:
            assert "cannot bring an operand of scale" in checked.stderr, seed
            continue
        reasons = compiled(npus, content)
        output_count = schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
        interpreted = simulate(npus, inputs, output_count, compiled="model.tflite")
        assert_gives(npus, inputs, interpreted)
        expected = None if reasons or operator in UNDEFINED_AT_EXTREMES else reference_if_any(content, inputs)
        if expected is not None:
            np.testing.assert_array_equal(interpreted[-1], expected[-1], err_msg=f"seed {seed}")


@pytest.mark.slow
@pytest.mark.parametrize("operator", MAKERS)
def test_constant_operands(npus, full, operator):
    for seed in range(10 if full else 1):
        content, inputs = random_graph(seed, None, [operator], 1, from_constants=True)
        reasons = compiled(npus, content)
        assert inputs or not reasons, "an operator on constants alone is computed when compiling"
        assert_gives(npus, inputs, reference(content, inputs))


def layer(builtin, dtype, bias, bias_dtype, result_scale, **options):
    """Two channels of 16 weights, all 100."""
    model = Model()
    x = model.input((1, 9, 9, 16), dtype, 0.05, -128 * (dtype == "int8"))
    w = model.constant(np.full((2, 16) if builtin == "FULLY_CONNECTED" else (2, 1, 1, 16), 100), "int8", 0.01)
    b = None if bias is None else model.constant(bias, bias_dtype, np.float32(0.05) * np.float32(0.01))
    inputs = [model.constant([1, 9, 9, 2]), w, x] if builtin == "TRANSPOSE_CONV" else [x, w]
    window = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    options |= {"keep_num_dims": True} if builtin == "FULLY_CONNECTED" else window
    y = model.op(builtin, inputs + [b] * (b is not None), Tensor((1, 9, 9, 2), dtype, result_scale), **options)
    inputs = model.random_inputs(np.random.default_rng(0))
    inputs[0][0, 0, 0] = np.iinfo(dtype).max
    return model.finish([y]), inputs


@pytest.mark.parametrize("builtin", ["CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"])
def test_a_layer_is_declined_just_where_some_input_overflows(npus, builtin):
    highest = 2**31 - 1 - 16 * 100 * 255
    assert_exact(npus, *layer(builtin, "int8", [highest, -(2**31)], "int32", 20000))
    assert_exact(npus, *layer(builtin, "int8", [highest + 1, 0], "int32", 20000), declined_for="some inputs overflow")
    assert_exact(npus, *layer(builtin, "int8", [0, 0], "int32", 5e-8), declined_for="some inputs overflow")
    assert_exact(npus, *layer(builtin, "int16", [0, 0], "int64", 5e-6), declined_for="some inputs overflow")


@pytest.mark.parametrize("builtin", ["FULLY_CONNECTED", "TRANSPOSE_CONV"])
def test_the_type_of_an_absent_bias_says_how_an_int16_layer_rounds(npus, builtin):
    results = []
    for bias_type in ("INT32", "INT64"):
        content, inputs = layer(builtin, "int16", None, None, 0.2777, quantized_bias_type=bias_type)
        assert_exact(npus, content, inputs)
        npus("import", "model.tflite", "-o", "model.npus")
        npus("diff", "model.tflite", "model.npus")
        results.append(reference(content, inputs)[0])
    assert (results[0] != results[1]).any()


def test_a_requantisation_that_overflows_is_declined(npus):
    for scale, declined_for in [(2**-14, None), (2**-18, "TFLite's arithmetic overflows")]:
        model = Model()
        x = model.input((500,), "int16", 1.0)
        content = model.finish([model.op("QUANTIZE", [x], x.like(scale=scale))])
        assert_exact(npus, content, model.random_inputs(np.random.default_rng(0)), declined_for)


@pytest.mark.parametrize("builtin", ["ADD", "SUB"])
def test_a_sum_that_tflite_cannot_scale_is_refused(npus, builtin):
    model = Model()
    a, b = model.input((4,), "int8", 0.03), model.input((4,), "int8", 3e6, 127)
    content = model.finish([model.op(builtin, [a, b], a.like(), fused_activation_function="NONE")])
    (npus.folder / "model.tflite").write_bytes(content)
    errors = npus("compile", "model.tflite", "--target", TARGET, status=1).stderr
    assert "cannot bring an operand of scale 3e+06 to a result of scale 0.03" in errors


@pytest.mark.parametrize(("dtype", "shape"), [("int8", ()), ("int8", (64,)), ("int16", ()), ("uint8", (4, 1))])
def test_a_product_with_a_huge_constant_is_as_in_tflite(npus, dtype, shape):
    rng, model = np.random.default_rng(0), Model()
    x = model.input((4, 64), dtype, 3.9e6, 127 * (dtype != "int16"))
    fill = model.constant(random_values(rng, shape, dtype) | 65, dtype, 3.9e6, 127 * (dtype != "int16"))
    content = model.finish([model.op("MUL", [x, fill], x.like(), fused_activation_function="NONE")])
    assert_exact(npus, content, model.random_inputs(rng))


def test_the_sum_of_a_long_flat_softmax_does_not_overflow(npus):
    model = Model()
    x = model.input((2, 9000), "int8", 0.1)
    assert not compiled(
        npus, model.finish([model.op("SOFTMAX", [x], x.like(scale=1 / 256, zero_point=-128), beta=1.0)])
    )
    rows = np.full((2, 9000), -100, "int8")
    rows[1, [7, 8999]] = 127
    assert_gives(npus, [rows], [np.where(rows == 127, 0, -128).astype("int8")])


@pytest.mark.parametrize(("scale", "zero_point"), [(0.2, -128), (0.2, 5), (1.0, 0), (50.0, -7)])
def test_an_exponential_that_overflows_saturates(npus, scale, zero_point):
    model = Model()
    x = model.input((256,), "int8", scale, -5)
    content = model.finish([model.op("EXP", [x], x.like(scale=0.07, zero_point=zero_point))])
    assert_exact(npus, content, [BYTES])
    exact = np.exp(np.minimum((BYTES + 5.0) * scale, 50)) / 0.07 + zero_point
    assert np.abs(reference(content, [BYTES])[0] - np.minimum(exact, 127)).max() <= 0.501


@pytest.mark.parametrize("height", [3, 4, 7])
def test_a_bilinear_resize_of_one_uint8_row(npus, height):
    model = Model()
    x = model.input((1, 1, 9, 16), "uint8", 0.1, 3)
    inputs = [x, model.constant([height, 18])]
    content = model.finish([model.op("RESIZE_BILINEAR", inputs, x.like((1, height, 18, 16)), half_pixel_centers=True)])
    assert_exact(npus, content, model.random_inputs(np.random.default_rng(0)), "in floats" if height % 2 else None)


def test_tflite_micro_pads_a_space_to_batch_wrongly(npus):
    """It pads with a stored 0, and not with the zero point. A dilated convolution pads with real zeros, as we do."""
    model, rng = Model(), np.random.default_rng(0)
    x, block = model.input((1, 4, 4, 1), "int8", 0.05, -20), model.constant([2, 2])
    content = model.finish(
        [model.op("SPACE_TO_BATCH_ND", [x, block, model.constant([[2, 2]] * 2)], x.like((4, 4, 4, 1)))]
    )
    inputs = model.random_inputs(rng)
    assert_exact(npus, content, inputs)
    assert (reference(content, inputs)[0][0, 0, 0, 0], run_micro(content, inputs)[0][0, 0, 0, 0]) == (-20, 0)


def test_an_int16_reciprocal_root_is_the_reference_table(npus):
    """TFLite Micro computes each value, so the two agree only where the curve is straight enough for a table."""
    model = Model()
    x = model.input((32767,), "int16", 0.001)
    content, inputs = model.finish([model.op("RSQRT", [x], x.like())]), [np.arange(1, 32768, dtype="int16")]
    assert_exact(npus, content, inputs)
    apart = np.abs(reference(content, inputs)[0].astype(int) - run_micro(content, inputs)[0])
    assert apart[:128].max() > 1000
    assert apart[2048:].max() <= 2
