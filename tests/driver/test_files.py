"""No file of the user's is lost, and outputs go where their names say."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

LAYER = """
@R.function
def main(x: R.Tensor((1, 8), R.Quant("int8", 0.5, 1))):
    w = R.const([[(3 * i + j) % 7 - 3 for i in range(8)] for j in range(8)], R.Quant("int8", 0.25, 0))
    return R.linear(x, w, out_dtype=x.dtype)
"""
COMPILE = ("compile", "net.npus", "--target", "ethos-u55-128")


@pytest.fixture(autouse=True)
def net(npus):
    return npus.write("net.npus", LAYER)


def listing(npus):
    return sorted(path.name for path in npus.folder.iterdir())


def start(npus, *arguments, **options):
    return subprocess.Popen([npus.program, *map(str, arguments)], cwd=npus.folder, **options)


@pytest.mark.parametrize("command", [("import", "net.tflite"), ("rewrite", "net.npus")])
def test_weights_replace_only_what_npus_wrote(npus, command):
    npus("export", "net.npus", "-o", "net.tflite")
    weights = npus.folder / "model.safetensors"
    save_file({"trained": np.ones(3, np.float32)}, weights)
    before = weights.read_bytes()
    assert "model.safetensors: it exists" in npus(*command, "-o", "model.npus", status=1).stderr
    assert weights.read_bytes() == before
    assert "model.npus" not in listing(npus)

    weights.unlink()
    npus(*command, "-o", "model.npus")
    npus.write("net.npus", LAYER.replace("% 7", "% 5"))
    npus("export", "net.npus", "-o", "net.tflite")
    npus(*command, "-o", "model.npus")
    npus("diff", "model.npus", "net.npus" if command[0] == "rewrite" else "net.tflite")

    # Weights that were trained further are the user's, even if the metadata was carried over.
    with safe_open(weights, "np") as file:
        metadata = file.metadata()
    tensors = load_file(weights)
    save_file({name: tensor + 1 for name, tensor in tensors.items()}, weights, metadata)
    npus(*command, "-o", "model.npus", status=1)
    # The very same tensors lose nothing, whoever wrote them.
    save_file(tensors, weights)
    npus(*command, "-o", "model.npus")


def test_a_header_replaces_only_what_npus_wrote(npus):
    header = npus.write("net.h", "int written_by_hand;\n")
    assert "net.h: it exists" in npus(*COMPILE, "-o", "net.c", status=1).stderr
    assert (header.read_text(), listing(npus)) == ("int written_by_hand;\n", ["net.h", "net.npus"])
    header.unlink()
    npus(*COMPILE, "-o", "net.c")
    npus(*COMPILE, "-o", "net.c", "--self-test")
    assert "self_test" in header.read_text()


@pytest.mark.parametrize("other", ["out.tflite", "./out.tflite", "folder/../out.tflite", "link"])
def test_two_outputs_cannot_name_one_file(npus, other):
    (npus.folder / "folder").mkdir()
    (npus.folder / "link").symlink_to("out.tflite")
    assert "two outputs" in npus(*COMPILE, "-o", "out.tflite", "--stats", other, status=1).stderr
    assert listing(npus) == ["folder", "link", "net.npus"]


def test_two_outputs_cannot_share_standard_output(npus):
    process = npus(*COMPILE, "--stats", "-", "--report", "/dev/stdout", status=1)
    assert ("two outputs" in process.stderr, process.stdout) == (True, "")
    npus(*COMPILE, "--stats", os.devnull, "--report", os.devnull)


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1", "log"])
def test_standard_output_is_added_to_and_holds_the_file_alone(npus, name):
    log = npus.write("log", "earlier\n")
    with log.open("a") as stream:
        process = npus(*COMPILE, "--stats", name, stdout=stream, stderr=subprocess.PIPE, capture_output=False)
    earlier, rest = log.read_text().split("\n", 1)
    assert earlier == "earlier"
    assert json.loads(rest)["cycles"] > 0
    assert "modelled" in process.stderr
    assert listing(npus) == ["log", "net.npus"]


def test_a_dash_is_a_standard_stream(npus):
    compiled = npus("compile", "-", *COMPILE[2:], "-o", "-", input=LAYER.encode(), text=False).stdout
    (npus.folder / "out.tflite").write_bytes(compiled)
    np.save(npus.folder / "x.npy", np.arange(8, dtype=np.int8))
    npus("run", "net.npus", "-i", "x.npy", "-o", "y.npy")
    piped = npus("run", "out.tflite", "-i", "-", "-o", "-", input=(npus.folder / "x.npy").read_bytes(), text=False)
    assert piped.stdout == (npus.folder / "y.npy").read_bytes()
    # No weights can stand beside a pipe, so the text holds them.
    npus("export", "net.npus", "-o", "plain.tflite")
    npus("diff", "plain.tflite", npus.write("imported.npus", npus("import", "plain.tflite", "-o", "-").stdout))
    assert npus("fmt", "-", input="x  =  1\n").stdout == "x = 1\n"
    assert not [name for name in listing(npus) if name.startswith("-")]


@pytest.mark.parametrize("exists", [False, True])
def test_a_link_is_followed(npus, exists):
    (npus.folder / "real").mkdir()
    if exists:
        npus.write("real/out.tflite", "old")
    link = npus.folder / "out.tflite"
    link.symlink_to("real/out.tflite")
    npus(*COMPILE, "-o", link)
    assert link.is_symlink()
    assert (npus.folder / "real/out.tflite").read_bytes()[4:8] == b"TFL3"


@pytest.mark.parametrize(
    "words",
    [
        (*COMPILE, "-o", "x.h"),
        (*COMPILE, "-o", "x.H"),
        (*COMPILE, "-o", "x.onnx"),
        (*COMPILE[:3], "cube-npu", "-o", "x.h"),
        ("export", "net.npus", "-o", "x.c"),
        ("rewrite", "net.npus", "-o", "x.safetensors"),
    ],
)
def test_a_file_is_what_its_extension_says(npus, words):
    assert "is written as" in npus(*words, status=1).stderr
    assert listing(npus) == ["net.npus"]


def test_a_closed_pipe_leaves_nothing_behind(npus):
    reader, writer = os.pipe()
    os.close(reader)
    assert start(npus, *COMPILE, "-o", "out.tflite", "--report", "-", stdout=writer).wait() != 0
    os.close(writer)
    assert listing(npus) == ["net.npus"]


def test_a_blocked_write_can_be_interrupted(npus):
    os.mkfifo(npus.folder / "pipe")
    process = start(npus, *COMPILE, "-o", "out.tflite", "--stats", "pipe")
    try:
        # Opening a pipe that nobody reads is the only thing that the program sleeps in.
        while process.poll() is None and Path(f"/proc/{process.pid}/stat").read_text().split()[2] != "S":
            time.sleep(0.01)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    finally:
        process.kill()
    assert listing(npus) == ["net.npus", "pipe"]


@pytest.mark.slow
def test_a_series_takes_the_memory_of_one_sample(npus):
    npus.write(
        "wide.npus", '@R.function\ndef main(x: R.Tensor((1, 262144), "float32")):\n    return R.reshape(x, (-1,))\n'
    )
    peaks = []
    for count in (10, 100):
        np.save(npus.folder / "x.npy", np.arange(count, dtype=np.float32)[:, None] * np.ones(262144, np.float32))
        timed = ["time", "-f", "%M", npus.program, "run", "wide.npus", "-i", "x.npy", "-o", "y.npy"]
        peaks.append(int(subprocess.run(timed, cwd=npus.folder, capture_output=True, check=True).stderr))
        assert np.array_equal(np.load(npus.folder / "y.npy"), np.load(npus.folder / "x.npy"))
    assert peaks[1] < peaks[0] + 8 * 1024, "90 more samples of 1 MiB each"
