"""What `export` writes must run in TFLite's own kernels, and be taken by Vela."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from harness import vela
from harness.compiled import simulate
from harness.tflite_builder import reference, run_litert, run_micro

# LiteRT's reference kernels have no CEIL, ROUND or ELU of any type.
UNARY = "abs negative sign square floor sqrt rsqrt exp log sigmoid sin cos tanh nn.gelu nn.gelu_tanh nn.silu"
UNARY += " nn.hard_swish nn.relu nn.relu6 nn.leakyrelu"
BINARY = "add subtract multiply divide minimum maximum squared_difference"
CALLS = [f"R.{op}(x, out_dtype=Q)" for op in UNARY.split()] + [f"R.{op}(x, y, out_dtype=Q)" for op in BINARY.split()]
CALLS += [f"R.{op}(x, axis=1, out_dtype=Q)" for op in ("sum", "mean", "max", "min")]
CALLS += [
    "R.nn.softmax(x)",
    "R.nn.log_softmax(x)",
    "R.nn.prelu(x, y, out_dtype=Q)",
    "R.clip(x, 0.5, 1.5)",
    "R.less(x, y)",
]
CALLS += ["R.matmul(x, R.permute_dims(y, (0, 1, 3, 2)), out_dtype=Q)", "R.argmax(x, axis=3, out_dtype='int32')"]
CALLS += ["R.bitcast(x, Q)", "R.where(R.equal(x, y), x, y)", "R.flip(x, 1)", "R.tile(x, (1, 2, 1, 1))"]
TYPES = {
    "int8": ("int8(1 / 64, -100)", "int8(1 / 16, -20)", -70, 60),
    "uint8": ("uint8(1 / 64, 28)", "uint8(1 / 16, 108)", 58, 188),
    "int16": ("int16(1 / 8192)", "int16(1 / 2048)", 4000, 20000),
}


def operands(storage, given, result):
    return f"""from nn.nhwc import {storage}
Q = {result}
@R.function
def main(x: R.Tensor((1, 3, 4, 2), {given}), y: R.Tensor((1, 3, 4, 2), {given})):
"""


def exported(npus, model="model.npus"):
    npus("export", model, "-o", "out.tflite")
    return (npus.folder / "out.tflite").read_bytes()


def operators_of(content):
    file = schema.ModelT.InitFromPackedBuf(content)
    names = {number: name for name, number in vars(schema.BuiltinOperator).items()}
    return [names[file.operatorCodes[op.opcodeIndex].builtinCode] for op in file.subgraphs[0].operators]


def assert_near(found, wanted, steps):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    assert np.abs(found.astype(np.float64) - wanted).max() <= steps


@pytest.mark.slow
@pytest.mark.parametrize("storage", TYPES)
def test_every_quantised_operator_runs_in_tflite(npus, storage):
    given, result, low, high = TYPES[storage]
    # In int16, npus has no log_softmax, and its table for a floor slopes at each jump.
    calls = [call for call in CALLS if storage != "int16" or not call.startswith(("R.nn.log_softmax", "R.floor"))]
    npus.write("model.npus", operands(storage, given, result) + f"    return {', '.join(calls)}\n")
    inputs = list(np.random.default_rng(0).integers(low, high, (2, 1, 3, 4, 2)).astype(storage))
    wanted = simulate(npus, inputs, len(calls), compiled="model.npus")
    for call, found, right in zip(calls, reference(exported(npus), inputs), wanted, strict=True):
        # Our int16 functions interpolate in a table, where floats do not.
        assert_near(found, right, 0 if "bitcast" in call else 2 if storage == "int16" else 1)


@pytest.mark.parametrize("call", ["R.tanh(x, out_dtype=Q)", "R.nn.relu6(x, out_dtype=Q)", "R.nn.hard_swish(x)"])
@pytest.mark.parametrize("storage", ["int8", "int16"])
def test_tflite_micro_is_not_given_scales_that_it_ignores(npus, storage, call):
    given, result, low, high = TYPES[storage]
    npus.write("model.npus", operands(storage, given, result) + f"    return {call}\n")
    inputs = list(np.random.default_rng(0).integers(low, high, (2, 1, 3, 4, 2)).astype(storage))
    assert_near(run_micro(exported(npus), inputs)[0], simulate(npus, inputs, 1, compiled="model.npus")[0], 1)


@pytest.mark.parametrize("zero_point", [-128, -100, 127])
def test_a_change_of_scale_is_exact_and_no_reshape(npus, zero_point):
    npus.write("model.npus", f"""from nn.nhwc import int8
@R.function
def main(x: R.Tensor((1, 256), int8(0.0123, -100))):
    return R.bitcast(x, int8(7.7, {zero_point}))
""")  # fmt: skip
    codes = np.arange(-128, 128, dtype=np.int8)[None]
    assert_near(run_litert(exported(npus), [codes])[0], codes, 0)
    assert "RESHAPE" not in operators_of(exported(npus))


def test_a_layer_of_mixed_widths_is_computed_in_floats(npus):
    npus.write("model.npus", """from nn.nhwc import int8, int16
@R.function
def main(x: R.Tensor((3, 2), int8(0.1, 5))):
    w = R.const([[1, -2], [30, 4]], R.Quant("int8", [0.5, 0.25], [0, 0], axis=0))
    return R.linear(x, w, R.const([100, -7], "int32"), out_dtype=int16(0.01))
""")  # fmt: skip
    inputs = [np.int8([[1, 2], [-100, 100], [5, 5]])]
    assert_near(run_litert(exported(npus), inputs)[0], simulate(npus, inputs, 1, compiled="model.npus")[0], 1)


@pytest.mark.slow
@pytest.mark.parametrize(("storage", "other"), [("int8", "int16"), ("int16", "int8")])
def test_operators_that_change_the_width_give_the_same_in_tflite(npus, storage, other):
    given, _, low, high = TYPES[storage]
    head = f"from nn.nhwc import {other}\n" + operands(storage, given, TYPES[other][1]) + "    return "
    calls = [call for call in CALLS if "out_dtype=Q" in call and "floor" not in call]
    # Not every operator of the language can.
    calls = [call for call in calls if npus("check", npus.write("one.npus", head + call), status=None).returncode == 0]
    assert "R.mean(x, axis=1, out_dtype=Q)" in calls
    npus.write("model.npus", head + ", ".join(calls))
    inputs = list(np.random.default_rng(0).integers(low, high, (2, 1, 3, 4, 2)).astype(storage))
    wanted = simulate(npus, inputs, len(calls), compiled="model.npus")
    for call, found, right in zip(calls, reference(exported(npus), inputs), wanted, strict=True):
        assert np.abs(found.astype(int) - right).max() <= 2, call


LACKING = [
    "R.nn.selu(x)",
    "R.nn.softplus(x * 30)",
    "R.erf(x)",
    'R.nn.pad(x, (0, 0, 0, 0, 2, 1, 0, 3), "replicate")',
    'R.nn.pad(x, (0, 0, 0, 0, 2, 1, 0, 3), "circular")',
    "R.nn.max_pool3d(R.reshape(x, (1, 2, 4, 3, 4)), 2, (2, 1, 2), padding=1)",
    "R.nn.avg_pool3d(R.reshape(x, (1, 2, 4, 3, 4)), (3, 1, 2))",
    "R.nn.conv1d_transpose(R.reshape(x, (1, 4, 24)), weights(4, 2, 3), strides=2)",
    "R.reshape(x, (2, 2, 2, 2, 2, 3))[1:, :, ::-1, :, :, ::2]",
    "R.where(weights(2, 1, 1, 3) > 0, R.reshape(x, (2, 2, 2, 2, 2, 3)), 0.0)",
    'R.gather_elements(x, R.topk(x, 2, axis=1, dtype="int64")[1] - 4, axis=1)',
    'R.image.resize2d(x, (7, 9), method="cubic")',
    "R.nn.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)",
    "R.nn.lstm(R.reshape(x, (2, 6, 8)), weights(2, 3), weights(2, 3), gates(3, 8), gates(3, 3), gates(3))[0]",
    "real(R.nn.conv3d(stored(R.reshape(x, (1, 2, 4, 3, 4))), stored(weights(2, 2, 1, 2, 2)), "
    'bias=R.const([900, -2000], "int32"), out_dtype=int8(0.1)))',
    "real(R.add(stored(x), R.const(-128, int8(1e36, 127)), out_dtype=int8(1e36, 127))) / 1e38",
]


@pytest.mark.parametrize("call", LACKING)
def test_what_tflite_lacks_is_written_with_what_it_has(npus, call):
    npus.write("model.npus", f"""from nn.nhwc import int8
def weights(*shape, start=0):
    return R.sin(R.reshape(R.arange(math.prod(shape), dtype="float32") + start, shape))
def gates(*shape):
    return [weights(*shape, start=gate) for gate in range(4)]
def stored(x):
    return R.astype(x, int8(1 / 32))
def real(x):
    return R.astype(x, "float32")
@R.function
def main(x: R.Tensor((1, 4, 4, 6), "float32")):
    return {call}
""")  # fmt: skip
    inputs = [np.random.default_rng(0).standard_normal((1, 4, 4, 6), np.float32)]
    wanted = simulate(npus, inputs, 1, compiled="model.npus")[0]
    assert_near(run_litert(exported(npus), inputs)[0], wanted, 0.101 if "conv3d" in call else 1e-5)


@pytest.mark.parametrize(("name", "transposes"), [("mobilenet_v3", 1), ("ultraface_slim", 1), ("encoder", None)])
def test_a_float_network_from_pytorch_has_no_transposes_between_its_layers(npus, data, name, transposes):
    content = exported(npus, data / f"onnx/{name}.onnx")
    found = run_litert(content, [np.load(data / f"onnx/{name}.in0.npy")])[0]
    np.testing.assert_allclose(found, np.load(data / f"onnx/{name}.out0.npy"), atol=1e-4)
    operators = operators_of(content)
    if transposes:
        assert operators.count("TRANSPOSE") == transposes
        assert "RSQRT" not in operators


def test_a_batch_norm_goes_into_the_convolution(npus, data):
    assert operators_of(exported(npus, data / "faults/export_batch_norm/model.npus")) == [
        "TRANSPOSE",
        "CONV_2D",
        "TRANSPOSE",
    ]


def test_a_quantised_onnx_model_is_exported_in_integers(npus, data):
    content = exported(npus, data / "onnx/mobilenet_v2_qdq.onnx")
    assert [operators_of(content).count(name) for name in ("QUANTIZE", "DEQUANTIZE", "TRANSPOSE")] == [1, 1, 1]
    found = run_litert(content, [np.load(data / "onnx/mobilenet_v2_qdq.in0.npy")])[0]
    wanted = np.load(data / "onnx/mobilenet_v2_qdq.out0.npy")
    assert np.sum((found - wanted) ** 2) < 1e-3 * np.sum(wanted**2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["int8_div", "int8_neg", "refuses_square", "rescaling_reshape_1"])
def test_what_the_quantiser_writes_runs_in_tflite_and_vela(npus, data, name):
    stem = data / f"faults/export_{name}/export_{name}"
    npus("quantize", f"{stem}.tflite", "-i", f"{stem}.cal0.npy", "-o", "q.tflite")
    found = reference((npus.folder / "q.tflite").read_bytes(), [np.load(f"{stem}.in0.npy")])[0]
    wanted = np.load(f"{stem}.out0.npy")
    assert np.sum((found - wanted) ** 2) < 1e-2 * np.sum(wanted**2)
    assert vela.build(npus.folder / "q.tflite", "ethos-u55-128")
