"""Every compile compares its stream with the source, on inputs that reach all that the model tells apart."""

import subprocess
import sys

import numpy as np
import pytest

COMPILE = ("compile", "net.npus", "--target", "ethos-u55-128")
DOUBLED = """
@R.function
def main(x: R.Tensor((1, 256), "float32")):
    q = R.astype(PREPARED, R.Quant("int8", 0.5, 0))
    return R.astype(R.add(q, q, out_dtype=R.Quant("int8", 1.0, 0)), "float32")
"""


def doubled(prepared="x"):
    return DOUBLED.replace("PREPARED", prepared)


def test_the_summary_says_what_was_checked(npus):
    npus.write("net.npus", doubled())
    assert "\nchecked: on 1 input, the simulated outputs equal the source's bit for bit\n" in npus(*COMPILE).stdout
    assert "\nverified: on 5 inputs" in npus(*COMPILE, "--verify").stdout
    assert "\nnot checked: `--no-verify`" in npus(*COMPILE, "--no-verify").stdout
    np.save(npus.folder / "x.npy", np.zeros((3, 256), np.float32))
    assert "\nchecked: on 3 inputs" in npus(*COMPILE, "-i", "x.npy").stdout
    npus(*COMPILE, "--verify", "--no-verify", status=2)


def test_state_is_checked_over_two_inferences(npus):
    npus.write(
        "net.npus",
        """
Q = R.Quant("int8", 0.5, 0)

@R.function
def main(x: R.Tensor((1, 16), Q), total: R.Tensor((1, 16), Q)):
    R.func_attr({"state": 1})
    updated = R.add(total, x, out_dtype=Q)
    return updated, updated
""",
    )
    assert "checked: on 2 inputs" in npus(*COMPILE).stdout


@pytest.mark.parametrize("target", ["ethos-u55-128", "example-npu"])
@pytest.mark.parametrize(
    "body", ['R.take(R.const([1, 2, 3], "int32"), x)', "R.const(7) // (x * x * x * x - x * x + x)"]
)
def test_inputs_that_the_model_has_no_answer_for_are_drawn_again(npus, body, target):
    npus.write("net.npus", f'@R.function\ndef main(x: R.Tensor((4096,), "int32")):\n    return {body}\n')
    assert "checked: on 1 input" in npus(*COMPILE[:3], target).stdout


def test_a_model_with_no_answer_at_all_is_not_called_checked(npus):
    body = 'R.take(R.const([1, 2, 3], "int32"), R.abs(x) + 5)'
    npus.write("net.npus", f'@R.function\ndef main(x: R.Tensor((4,), "int32")):\n    return {body}\n')
    assert "not checked: the outputs" in npus(*COMPILE).stdout
    assert "cannot be verified" in npus(*COMPILE, "--verify", status=1).stderr


@pytest.mark.parametrize("model", ["net.npus", "net.tflite", "integers.tflite"])
def test_inputs_that_mostly_saturate_get_a_warning(npus, model):
    npus.write("net.npus", doubled())
    npus(*COMPILE, "-o", "net.tflite")
    npus(*COMPILE, "--io", "int8", "-o", "integers.tflite")
    np.save(npus.folder / "pixels.npy", np.arange(256, dtype=np.float32))
    np.save(npus.folder / "scaled.npy", np.arange(256, dtype=np.float32) / 3 - 40)
    warned = npus("run", model, "-i", "pixels.npy").stderr
    assert "75% of the values of `pixels.npy` saturate" in warned
    assert "from 0 to 255, and the model takes -64 to 63.5" in warned
    assert "warning" not in npus("run", model, "-i", "scaled.npy").stderr


def test_a_range_is_followed_through_the_model_s_own_scaling(npus):
    npus.write("net.npus", doubled("(100 - x) / 4"))
    np.save(npus.folder / "x.npy", np.full(256, 400, np.float32))
    assert "the model takes -154 to 356" in npus("run", "net.npus", "-i", "x.npy").stderr


def test_inputs_that_overflow_get_a_warning(npus):
    npus.write("net.npus", '@R.function\ndef main(x: R.Tensor((3,), "float16")):\n    return -x\n')
    np.save(npus.folder / "x.npy", np.float32([1, 1e6, np.inf]))
    assert "1 value of `x.npy` overflowed in the conversion to float16" in npus("run", "net.npus", "-i", "x.npy").stderr


HOST = """
import ctypes, locale, sys
locale.setlocale(locale.LC_NUMERIC, "comma")
library = ctypes.CDLL(sys.argv[1])
library.npus_create.restype = library.npus_load.restype = library.npus_compile.restype = ctypes.c_void_p
library.npus_text.restype = library.npus_statistics.restype = library.npus_summary.restype = ctypes.c_char_p
npus = ctypes.c_void_p(library.npus_create())
library.npus_set(npus, b"target", b"example-npu")
model = ctypes.c_void_p(library.npus_load(npus, b"net.npus"))
compiled = ctypes.c_void_p(library.npus_compile(model))
for text in library.npus_text(model), library.npus_summary(compiled), library.npus_statistics(compiled):
    print(text.decode(), end="")
assert locale.localeconv()["decimal_point"] == ","
"""


@pytest.mark.slow
def test_the_library_ignores_a_decimal_comma(npus):
    npus.write("net.npus", '@R.function\ndef main(x: R.Tensor((4,), "float32")):\n    return x * 2.75 + 0.5\n')
    npus.write("comma.txt", 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    # It warns of the categories that are left out, and then has status 1.
    subprocess.run(["localedef", "-c", "-i", "comma.txt", "./comma"], cwd=npus.folder, capture_output=True, check=False)
    host = [sys.executable, "-c", HOST, npus.build / "libnpus.so"]
    hosted = subprocess.run(
        host, cwd=npus.folder, env={"LOCPATH": npus.folder}, capture_output=True, text=True, check=True
    )
    printed = npus("print", "net.npus").stdout
    summary = npus(*COMPILE[:3], "example-npu", "--stats", "stats.json").stdout
    assert "2.75" in printed
    assert hosted.stdout == printed + summary + (npus.folder / "stats.json").read_text()
