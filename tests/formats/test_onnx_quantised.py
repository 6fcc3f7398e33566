"""Single layers as ONNX Runtime's quantiser writes them. Each is within a step of ONNX Runtime, and runs on the NPU."""

import json
import logging

import numpy as np
import onnx
import pytest
from harness import float_models
from harness.onnx_models import decibels, model, node, port, run, runtime_outputs, save
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

pytestmark = pytest.mark.slow

SHAPE = (1, 4, 6, 16)
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: RANDOM.standard_normal(shape).astype(np.float32)
    for name, shape in {
        "w": (6, 4, 3, 3), "b": (6,), "depthwise": (4, 1, 3, 3), "up": (4, 6, 2, 2), "line": (6, 4, 3),
        "dense": (16, 6), "rows": (6, 384), "gamma": (16,), "beta": (16,), "c": (4,), "d": (4,), "slopes": (4, 1, 1),
    }.items()
}  # fmt: skip
WEIGHTS |= {"variance": np.float32([0.5, 1, 2, 3]), "scales": np.float32([1, 1, 2, 2]), "six": np.float32(6)}
WEIGHTS |= {"zero": np.float32(0), "flat": np.int64([1, 4, 96]), "pads": np.int64([0, 0, 1, 2, 0, 0, 2, 0])}
WEIGHTS |= {"axes": np.int64([2, 3]), "picks": np.int64([3, 0])}
# Each reads `x`, and perhaps `z`, and gives `y`.
LAYERS = {
    "conv": [node("Conv", "x w b", "v", pads=[1, 1, 1, 1]), node("Relu", "v", "y")],
    "depthwise": [node("Conv", "x depthwise", "v", group=4, strides=[2, 2]), node("Clip", "v zero six", "y")],
    "conv1d": [node("Reshape", "x flat", "v"), node("Conv", "v line b", "y", dilations=[2])],
    "transposed": [node("ConvTranspose", "x up b", "y", strides=[2, 2])],
    "gemm": [node("Flatten", "x", "v"), node("Gemm", "v rows b", "y", transB=1)],
    "dense": [node("MatMul", "x dense", "y")],
    "add": [node("Add", "x z", "y")],
    "bias": [node("Add", "x gamma", "y")],
    "mul": [node("Mul", "x z", "y")],
    "concat": [node("Concat", "x z", "y", axis=1)],
    "max_pool": [node("MaxPool", "x", "y", kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])],
    "average_pool": [node("AveragePool", "x", "y", kernel_shape=[2, 2], strides=[2, 2])],
    "global_pool": [node("GlobalAveragePool", "x", "y")],
    "mean": [node("ReduceMean", "x axes", "y")],
    "sigmoid": [node("Sigmoid", "x", "y")],
    "leaky_relu": [node("LeakyRelu", "x", "y", alpha=0.1)],
    "prelu": [node("PRelu", "x slopes", "y")],
    "hard_swish": [node("HardSwish", "x", "y")],
    "hard_sigmoid": [node("HardSigmoid", "x", "y")],
    "gelu": [node("Gelu", "x", "y")],
    "softmax": [node("Softmax", "x", "y")],
    "nearest": [node("Resize", "x - scales", "y")],
    "bilinear": [node("Resize", "x - scales", "y", mode="linear")],
    "pad": [node("Pad", "x pads", "y")],
    "shuffle": [node("DepthToSpace", "x", "y", blocksize=2, mode="CRD")],
    "batch_norm": [node("BatchNormalization", "x c d d variance", "y")],
    "layer_norm": [node("LayerNormalization", "x gamma beta", "y")],
    "instance_norm": [node("InstanceNormalization", "x c d", "y")],
}
FORMS = {
    "int8": {"per_channel": True},
    "uint8": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "operators": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8, "reduce_range": True},
    "int16": {"activation_type": QuantType.QInt16, "extra_options": {"ActivationSymmetric": True}},
    "uint16": {"activation_type": QuantType.QUInt16, "per_channel": True},
}
# The QOperator form has no operator for the others, and leaves them in floats.
WITH_OPERATORS = "conv depthwise conv1d gemm dense add bias mul concat average_pool sigmoid leaky_relu softmax"
# The other 16-bit kernels interpolate in tables, which moves a result by more than one of its 65,536 steps.
EXACT_IN_16_BITS = "conv depthwise conv1d transposed gemm dense add mul concat max_pool global_pool nearest pad"
CASES = [(layer, form) for layer in LAYERS for form in FORMS if form != "operators" or layer in WITH_OPERATORS.split()]


class Samples(CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


def quantised(npus, nodes, feed, **options):
    used = {name for item in nodes for name in item.input}
    proto = model(nodes, feed, "y", {name: value for name, value in WEIGHTS.items() if name in used})
    proto.graph.output[0].CopyFrom(port("y", runtime_outputs(proto, list(feed.values()))[0]))
    if "quant_format" not in options:  # By default some operators are left in floats, or follow their input.
        options["op_types_to_quantize"] = [item.op_type for item in nodes]
        options["extra_options"] = options.get("extra_options", {}) | {"ForceQuantizeNoInputCheck": True}
    logging.disable(logging.WARNING)
    quantize_static(npus.folder / save(npus, proto, "float.onnx"), npus.folder / "model.onnx", Samples(feed), **options)
    return onnx.load(npus.folder / "model.onnx")


def step_of_result(proto):
    last = next(item for item in proto.graph.node if item.output[0] == "y")
    assert last.op_type == "DequantizeLinear"
    return next(numpy_helper.to_array(item) for item in proto.graph.initializer if item.name == last.input[1])


def cpu_operators(npus, *options):
    npus("compile", "model.onnx", "--target", "ethos-u55-128", "--io", "int8", "--stats", "stats.json", *options)
    return json.loads((npus.folder / "stats.json").read_text())["cpu_operators"]


@pytest.mark.parametrize(("layer", "form"), CASES)
def test_a_layer_is_within_a_step_and_runs_on_the_npu(npus, layer, form):
    generator = np.random.default_rng(1)
    names = [name for name in "xz" if any(name in item.input for item in LAYERS[layer])]
    feed = {
        name: (generator.standard_normal(SHAPE) * (1 + index) + 0.3).astype(np.float32)
        for index, name in enumerate(names)
    }
    proto = quantised(npus, LAYERS[layer], feed, **FORMS[form])
    wanted, found = runtime_outputs(proto, list(feed.values()))[0], run(npus, "model.onnx", feed.values(), 1)[0]
    steps = np.abs(found - wanted).max() / step_of_result(proto)
    if form in ("int16", "uint16"):
        # A symmetric type stands in for uint16 with twice the step, so the inputs differ by a step already.
        assert steps < (1.1 if form == "int16" and layer in EXACT_IN_16_BITS.split() else 100)
    else:
        assert steps < 1.01
    assert cpu_operators(npus) == []


# The quantiser leaves the first steps of each in floats, unless it is told otherwise.
CHAINS = {
    "mean": [node("ReduceMean", "c0 axes", "y")],
    "tanh_pool": [
        node("Tanh", "c0", "v"),
        node("AveragePool", "v", "u", kernel_shape=[2, 2]),
        node("Conv", "u w", "y"),
    ],
    "layer_norm": [
        node("ReduceMean", "c0 last", "mean"),
        node("Sub", "c0 mean", "deviation"),
        node("Pow", "deviation two", "square"),
        node("ReduceMean", "square last", "variance1"),
        node("Add", "variance1 epsilon", "raised"),
        node("Sqrt", "raised", "root"),
        node("Div", "deviation root", "normal"),
        node("Add", "normal gamma", "y"),
    ],
    "sequence": [
        node("Reshape", "c0 flat", "v"),
        node("Elu", "v", "e"),
        node("MaxPool", "e", "p", kernel_shape=[2], strides=[2]),
        node("ConvTranspose", "p spread", "t", strides=[2]),
        node("BatchNormalization", "t c d d variance", "n"),
        node("Conv", "n line", "y"),
    ],
    "volume": [
        node("Reshape", "c0 solid", "v"),
        node("Conv", "v cube b", "u"),
        node("MaxPool", "u", "y", kernel_shape=[2, 2, 2]),
    ],
}
WEIGHTS |= {
    "last": np.int64([3]),
    "two": np.float32(2),
    "epsilon": np.float32(1e-5),
    "solid": np.int64([1, 4, 6, 4, 4]),
}
WEIGHTS |= {
    name: RANDOM.standard_normal(shape).astype(np.float32)
    for name, shape in {"mix": (4, 4, 1, 1), "spread": (4, 4, 2), "cube": (6, 4, 2, 2, 2)}.items()
}


@pytest.mark.parametrize("chain", CHAINS)
def test_steps_that_the_quantiser_leaves_in_floats_run_on_the_npu(npus, chain):
    feed = {"x": np.random.default_rng(1).standard_normal(SHAPE).astype(np.float32)}
    proto = quantised(npus, [node("Conv", "x mix", "c0"), *CHAINS[chain]], feed, quant_format=QuantFormat.QDQ)
    wanted, found = runtime_outputs(proto, [feed["x"]])[0], run(npus, "model.onnx", [feed["x"]], 1)[0]
    assert np.abs(found - wanted).max() < (1e-3 if chain == "mean" else 2.01 * step_of_result(proto))
    assert cpu_operators(npus) == []


@pytest.mark.parametrize("axis", [1, 3])
def test_a_log_softmax_that_the_quantiser_leaves_in_floats_runs_on_the_npu(npus, axis):
    feed = {"x": np.random.default_rng(1).standard_normal(SHAPE).astype(np.float32)}
    nodes = [node("Conv", "x mix", "v"), node("LogSoftmax", "v", "y", axis=axis)]
    proto = quantised(npus, nodes, feed, quant_format=QuantFormat.QDQ)
    wanted, found = runtime_outputs(proto, [feed["x"]])[0], run(npus, "model.onnx", [feed["x"]], 1)[0]
    assert np.abs(found - wanted).max() < 0.005
    assert cpu_operators(npus) == []


# The product with a constant for each channel keeps a function from being one table.
SCALED = node("Mul", "c0 slopes", "v")
WITHOUT_KERNELS = {
    "selu": [SCALED, node("Selu", "v", "u")],
    "softplus": [SCALED, node("Softplus", "v", "u")],
    "erf": [SCALED, node("Erf", "v", "u")],
    "selu_into_floats": [node("Selu", "c0", "v"), node("Mul", "v slopes", "u")],
    "cubic": [node("Resize", "c0 - scales", "u", mode="cubic")],
    "counted_padding": [SCALED, node("AveragePool", "v", "u", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)],
    "uneven_padding": [SCALED, node("AveragePool", "v", "u", kernel_shape=[3, 3], pads=[2, 0, 0, 1])],
    "overhang": [SCALED, node("AveragePool", "v", "u", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)],
    "padded_line": [
        SCALED,
        node("Reshape", "v flat", "line1"),
        node("AveragePool", "line1", "p", kernel_shape=[4], pads=[3, 1]),
        node("Unsqueeze", "p last", "u"),
    ],
}


@pytest.mark.parametrize("chain", WITHOUT_KERNELS)
def test_floats_that_tflite_has_no_kernel_for_compile(npus, chain):
    feed = {"x": np.random.default_rng(1).standard_normal(SHAPE).astype(np.float32)}
    nodes = [node("Conv", "x mix", "c0"), *WITHOUT_KERNELS[chain], node("Conv", "u mix", "y")]
    proto = quantised(npus, nodes, feed, quant_format=QuantFormat.QDQ, op_types_to_quantize=["Conv"])
    npus("compile", "model.onnx", "--target", "ethos-u55-128", "-o", "model.tflite")
    wanted, found = runtime_outputs(proto, [feed["x"]])[0], run(npus, "model.tflite", [feed["x"]], 1)[0]
    assert np.abs(found - wanted).max() < 1.01 * step_of_result(proto)


def test_a_mask_that_has_ruined_a_scale_is_named(npus):
    weights = {"mask": np.float32([0, -3e38]), "s": np.float32(1.2e36), "z": np.int8(127)}
    nodes = [node("Add", "x mask", "v"), node("QuantizeLinear", "v s z", "q"), node("DequantizeLinear", "q s z", "y")]
    warning = npus("check", save(npus, model(nodes, {"x": [2]}, "y", weights))).stderr
    assert "`v` is quantised in steps of 1.2e+36" in warning and "npus quantize" in warning


def test_a_convolution_is_rounded_once(npus):
    feed = {"x": np.random.default_rng(2).standard_normal((1, 4, 60, 60)).astype(np.float32)}
    proto = quantised(npus, [node("Conv", "x w b", "y")], feed, per_channel=True)
    wanted, found = runtime_outputs(proto, [feed["x"]])[0], run(npus, "model.onnx", [feed["x"]], 1)[0]
    # Rounding twice moves about 60 of these 20,000.
    assert np.count_nonzero(found != wanted) <= 3


def test_a_layer_norm_follows_rows_of_very_different_sizes(npus):
    sizes = np.geomspace(1, 1 / 8, 24).reshape(1, 4, 6, 1)
    feed = {"x": (np.random.default_rng(3).standard_normal(SHAPE) * sizes + 1).astype(np.float32)}
    proto = quantised(npus, LAYERS["layer_norm"], feed)
    wanted, found = runtime_outputs(proto, [feed["x"]])[0], run(npus, "model.onnx", [feed["x"]], 1)[0]
    assert np.abs(found - wanted).max() < 1.01 * step_of_result(proto)


def test_weights_that_training_left_in_floats_and_integer_edges(npus):
    weights = {"s": np.float32(0.05), "z": np.uint8(100), "ws": np.float32([0.02] * 6), "wz": np.zeros(6, np.int8)}
    nodes = [
        node("Transpose", "image", "moved", perm=[0, 3, 1, 2]),
        node("DequantizeLinear", "moved s z", "x"),
        node("QuantizeLinear", "w ws wz", "wq", axis=0),
        node("DequantizeLinear", "wq ws wz", "wd", axis=0),
        node("Conv", "x wd b", "v"),
        node("QuantizeLinear", "v s z", "y"),
    ]
    image = np.random.default_rng(4).integers(90, 110, (1, 5, 5, 4), np.uint8)
    proto = model(nodes, {"image": image}, "y", weights | {name: WEIGHTS[name] for name in "wb"})
    found, wanted = run(npus, save(npus, proto), [image], 1)[0], runtime_outputs(proto, [image])[0]
    assert found.dtype == np.uint8
    assert np.abs(found.astype(int) - wanted).max() <= 1
    assert cpu_operators(npus) == []


@pytest.mark.parametrize("mask", ["causal", "given"])
def test_attention_of_opset_23_quantises_onto_the_npu(npus, mask):
    generator = np.random.default_rng(5)
    angles = generator.uniform(0, 6, (1, 6, 8)).astype(np.float32)
    weights = {"cos": np.cos(angles), "sin": np.sin(angles), "gamma": WEIGHTS["gamma"] / 2}
    nodes = [
        node("RMSNormalization", "x gamma", "normed"),
        node("RotaryEmbedding", "normed cos sin", "rotated"),
        node("Attention", "rotated rotated x" + " seen" * (mask == "given"), "y", is_causal=int(mask == "causal")),
    ]
    samples = {"x": generator.standard_normal((32, *SHAPE)).astype(np.float32)}
    if mask == "given":
        samples["seen"] = (generator.random((32, 6, 6)) < 0.5) | np.eye(6, dtype=bool)
    feed = {name: value[0] for name, value in samples.items()}
    proto = model(nodes, feed, "y", weights, opset=23)
    assert float_models.quantise_on(npus, save(npus, proto), list(samples.values())) > 25
    found, wanted = run(npus, "q.npus", feed.values(), 1)[0], runtime_outputs(proto, list(feed.values()))[0]
    assert decibels(found, wanted) > 25
    assert float_models.cpu_operators(npus) == []
