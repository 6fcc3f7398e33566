"""What PyTorch has and TFLite lacks stays on the NPU, equals the interpreter, and is near the same call in floats."""

import numpy as np
import pytest
from harness.compiled import compile_model, simulate

TYPES = {"int8": "int8(0.05, -7)", "uint8": "uint8(0.05, 131)", "int16": "int16(0.0002)"}
MODEL = """
from nn.nhwc import int8, int16, uint8

Q = {q}


def weights(*shape):
    steps = R.reshape(R.arange(math.prod(shape), dtype="int32") * 7919 % 251 - 125, shape)
    return R.bitcast(R.astype(steps, "int8"), int8(0.001))


def layer(x, w, **q):
    return {call}


@R.function
def main(x: R.Tensor({shape}, Q)):
    return layer(x, weights, out_dtype=Q)


@R.function
def real(x: R.Tensor({shape}, Q)):
    return R.astype(layer(R.astype(x, "float32"), lambda *shape: R.astype(weights(*shape), "float32")), Q)
"""
ROWS, IMAGE, VOLUME = (2, 6, 13), (2, 6, 9, 11), (2, 6, 5, 4, 7)
RESIZES = [
    f'R.image.resize2d(x, {size}, method="{method}", coordinate_transformation_mode="{mode}")'
    for size, method, mode in [
        ((18, 22), "linear", "pytorch_half_pixel"),
        ((1, 7), "linear", "pytorch_half_pixel"),
        ((13, 17), "linear", "align_corners"),
        ((7, 29), "linear", "half_pixel"),
        ((18, 22), "cubic", "half_pixel"),
        ((13, 7), "cubic", "align_corners"),
        ((1, 14), "cubic", "pytorch_half_pixel"),
        ((14, 30), "nearest_neighbor", "asymmetric"),
        ((5, 25), "nearest_neighbor", "half_pixel"),
    ]
]
CALLS = [
    "R.nn.conv2d_transpose(x, w(6, 4, 3, 3), strides=2, dilation=2, **q)",
    "R.nn.conv2d_transpose(x, w(6, 3, 3, 2), strides=(2, 3), padding=1, output_padding=1, groups=2, **q)",
    "R.nn.conv2d_transpose(x, w(6, 1, 4, 4), strides=2, padding=1, groups=6, **q)",
    "R.nn.conv2d_transpose(x, w(6, 2, 2, 3), padding=(1, 2), dilation=(3, 2), groups=3, **q)",
    "R.nn.conv2d_transpose(x, w(6, 1, 1, 1), strides=2, groups=3, **q)",
    "R.nn.conv1d_transpose(x, w(6, 5, 4), strides=2, padding=1, output_padding=1, **q)",
    "R.nn.conv1d_transpose(x, w(6, 2, 3), strides=3, dilation=2, groups=2, **q)",
    "R.nn.conv3d(x, w(4, 6, 3, 3, 3), padding=1, **q)",
    "R.nn.conv3d(x, w(4, 3, 2, 1, 3), strides=2, dilation=(2, 1, 1), groups=2, **q)",
    "R.nn.max_pool2d(x, 2, 1, dilation=2)",
    "R.nn.max_pool2d(x, (3, 2), (2, 3), padding=1, dilation=(2, 3), ceil_mode=True)",
    "R.nn.max_pool2d(x, 2, 2, ceil_mode=True)",
    "R.nn.max_pool1d(x, 3, 2, padding=1, dilation=2)",
    "R.nn.avg_pool1d(x, 4, 3, padding=2, ceil_mode=True)",
    "R.nn.avg_pool2d(x, 3, 1, padding=1, count_include_pad=True)",
    "R.nn.avg_pool2d(x, 4, 4, padding=1, ceil_mode=True, count_include_pad=True)",
    "R.nn.avg_pool2d(x, 2, 2, ceil_mode=True, count_include_pad=True)",
    "R.nn.avg_pool2d(x, 3, 2, padding=2, dilation=2)",
    "R.nn.avg_pool2d(x, 9, 5, padding=4, count_include_pad=True)",
    "R.nn.adaptive_avg_pool2d(x, (4, 4))",
    "R.nn.adaptive_avg_pool2d(x, (7, 6))",
    "R.nn.adaptive_avg_pool2d(x, (20, 3))",
    "R.nn.adaptive_avg_pool1d(x, 5)",
    "R.nn.conv2d(R.nn.pad(x, [0, 0, 0, 0, -1, 2, 1, -2]), w(4, 6, 3, 3), **q)",
    "R.nn.max_pool2d(R.nn.pad(x, [0, 0, 0, 0, -1, 1, 1, -2], pad_value=-1e9), 3)",
    'R.nn.pad(x, [0, -1, -2, 1, 3, -1, -2, 2], "reflect")',
    'R.nn.pad(x, [0, 0, 0, 0, -3, 2, 2, -1], "replicate")',
    *RESIZES,
]


def cases():
    for index, call in enumerate(CALLS):
        for dtype in TYPES:
            # TFLite blends uint8 in floats, and has no uint8 layer with int8 weights.
            if dtype != "uint8" or not ("linear" in call or "w(" in call):
                marks = [] if dtype == "int8" else [pytest.mark.slow]
                yield pytest.param(call, dtype, id=f"{index}-{call[2 : call.index('(')]}-{dtype}", marks=marks)


@pytest.mark.parametrize(("call", "dtype"), list(cases()))
def test_call(npus, call, dtype):
    shape = ROWS if "1d" in call else VOLUME if "3d" in call else IMAGE
    npus.write("model.npus", MODEL.format(q=TYPES[dtype], call=call, shape=shape))
    for target in ["ethos-u85-256", "ethos-u55-128"] if dtype == "int8" else ["ethos-u65-512"]:
        assert compile_model(npus, "model.npus", target, "--verify")["cpu_operators"] == []
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, endpoint=True)
    (found,) = simulate(npus, [x], 1)
    (wanted,) = simulate(npus, [x], 1, "--entry", "real", compiled="model.npus")
    # A resize finds its places in steps of 1/1024, and TFLite's drift by up to half a step for each result.
    tolerance = 1 + (limits.max - limits.min) // 50 * ("linear" in call or "cubic" in call)
    assert np.abs(found.astype(int) - wanted).max() <= tolerance
    assert len(np.unique(found)) > 20
