"""Real ONNX exports, whole and damaged. Nothing here needs the `onnx` package."""

import json
import random
import shutil

import numpy as np
import pytest

FLOAT_MODELS = ["dtln", "encoder", "gru", "mnist", "mobilenet_v3", "resnet8", "ultraface_slim"]
# With the least signal to noise, in dB, of the whole model against ONNX Runtime. One step in one layer is about 45.
QUANTISED_MODELS = {"ds_cnn_qop": 30, "kws_tf2onnx": 30, "mobilenet_v2_qdq": 30, "unet_qdq": 40}


def inputs_of(data, name):
    return [word for path in sorted(data.glob(f"onnx/{name}.in*.npy")) for word in ("-i", path)]


def worst_decibels(npus, data, name, path):
    wanted = [np.load(path).astype(np.float64) for path in sorted(data.glob(f"onnx/{name}.out*.npy"))]
    outputs = [word for index in range(len(wanted)) for word in ("-o", f"out{index}.npy")]
    npus("run", path, *inputs_of(data, name), *outputs)
    ratios = []
    for index, right in enumerate(wanted):
        found = np.load(npus.folder / f"out{index}.npy")
        assert found.shape == right.shape
        ratios.append(np.sum(right**2) / max(np.sum((found - right) ** 2), 1e-30))
    return 10 * np.log10(min(ratios))


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_a_float_model_and_its_text_give_what_onnx_runtime_gives(npus, data, name):
    assert worst_decibels(npus, data, name, data / f"onnx/{name}.onnx") > 100
    npus("import", data / f"onnx/{name}.onnx", "-o", "model.npus")
    npus("diff", data / f"onnx/{name}.onnx", "model.npus")


@pytest.mark.parametrize("name", QUANTISED_MODELS)
def test_a_quantised_model_goes_straight_to_the_npu(npus, data, name):
    path = data / f"onnx/{name}.onnx"
    npus("compile", path, "--target", "ethos-u55-128", "-o", "edges.tflite")
    assert worst_decibels(npus, data, name, "edges.tflite") > QUANTISED_MODELS[name]
    simulated = np.load(npus.folder / "out0.npy")
    worst_decibels(npus, data, name, path)
    assert np.array_equal(simulated, np.load(npus.folder / "out0.npy"))
    npus("compile", path, "--target", "ethos-u55-128", "--io", "int8", "-o", "whole.tflite", "--stats", "stats.json")
    assert json.loads((npus.folder / "stats.json").read_text())["cpu_operators"] == []


def test_the_text_has_a_line_for_each_layer_under_its_own_name(npus, data):
    npus("import", data / "onnx/resnet8.onnx", "-o", "model.npus")
    text = (npus.folder / "model.npus").read_text()
    assert '    conv_0_0 = R.nn.relu(R.nn.conv2d(x, W["conv_0_0.w"], padding=1) + W["conv_0_0.b"])\n' in text
    npus("import", data / "onnx/ultraface_slim.onnx", "-o", "faces.npus")
    text = (npus.folder / "faces.npus").read_text()
    assert "base_net_0_0 = R.nn.conv2d(input," in text
    assert text.endswith("return (scores, boxes)\n")


def test_a_model_is_known_by_its_bytes_whatever_its_name(npus, data):
    shutil.copy(data / "onnx/mnist.onnx", npus.folder / "MODEL.bin")
    assert worst_decibels(npus, data, "mnist", "MODEL.bin") > 100


def test_external_data_that_is_missing_or_cut_short_is_one_error(npus, data):
    shutil.copy(data / "onnx/resnet8.onnx", npus.folder)
    errors = npus("check", "resnet8.onnx", status=1).stderr
    assert errors.count("error:") == 1
    assert "the file `resnet8.onnx.data`, which holds its weights, is not beside the model" in errors
    (npus.folder / "resnet8.onnx.data").write_bytes((data / "onnx/resnet8.onnx.data").read_bytes()[:5000])
    assert "it is cut short" in npus("check", "resnet8.onnx", status=1).stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\3\4archive/data.pkl", "zip archive"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\xff" * 40, "this is not an ONNX model"),
        (b"\x08\x08\x12\x07pytorch", "has no graph"),
    ],
)
def test_another_kind_of_file_is_named(npus, content, cause):
    (npus.folder / "model.onnx").write_bytes(content)
    assert cause in npus("check", "model.onnx", status=1).stderr


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("net.pt", b"PK\3\4\0archive/data.pkl", "torch.onnx.export"),
        ("net.pth", b"\x80\2\x8a\0", "torch.onnx.export"),
        ("net.pte", b"\x1c\0\0\0ET12", "replace_vela"),
    ],
)
def test_a_file_of_pytorchs_own_gets_the_way_on(npus, name, content, advice):
    (npus.folder / name).write_bytes(content)
    for command in (["check"], ["import", "-o", "net.npus"], ["compile", "--target", "ethos-u55-128"]):
        assert advice in npus(*command, name, status=1).stderr


def test_a_file_of_countless_empty_nodes_is_refused(npus):
    nodes = b"\x0a\x00" * (1 << 22)
    (npus.folder / "model.onnx").write_bytes(b"\x08\x08\x3a\x80\x80\x80\x04" + nodes)
    assert "too many parts" in npus("check", "model.onnx", status=1).stderr


def test_a_truncated_file_is_refused(npus, data):
    whole = (data / "onnx/gru.onnx").read_bytes()
    for length in [*range(3, len(whole), 997), *range(len(whole) - 4, len(whole))]:
        (npus.folder / "model.onnx").write_bytes(whole[:length])
        assert "cut short" in npus("check", "model.onnx", status=1).stderr


@pytest.mark.parametrize("name", ["gru", "mnist", "ds_cnn_qop"])
def test_a_damaged_file_is_read_or_refused(npus, data, name, full):
    whole, generator = (data / f"onnx/{name}.onnx").read_bytes(), random.Random(name)
    refusals = 0
    for _ in range(1000 if full else 30):
        damaged = bytearray(whole)
        for _ in range(3):  # The nodes come first, and the inputs and outputs last.
            damaged[generator.randrange(-300, 1500)] = generator.choice([0, 1, 2, 3, 127, 255])
        (npus.folder / "model.onnx").write_bytes(damaged)
        refusals += npus("check", "model.onnx", status=None).returncode
    assert refusals > 0
