"""The C output: built for a Cortex-M55, and run on the host with the simulator behind the driver's interface."""

import re
import subprocess

import numpy as np
import pytest
from conftest import ROOT
from harness import tflite_builder
from harness.compiled import board, stored

pytestmark = pytest.mark.slow

U55, U65 = "ethos-u55-128", "ethos-u65-256"
WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wconversion",
    "-Wshadow",
    "-Wcast-align",
    "-Wdouble-promotion",
    "-Werror",
]
STRICT = ["-std=c99", "-O2", *WARNINGS, f"-I{ROOT}/tests/ethosu/firmware"]
DRIVER_FAILED, DAMAGED, WRONG_OUTPUT = -1, -3, -4


class Board:
    """Builds net.c into programs for the host."""

    def __init__(self, npus):
        self.npus = npus
        self.folder = npus.folder
        self.driver = npus.build / "tests/libsimulated_driver.so"

    def compile(self, model, target, *flags):
        self.npus("compile", model, "--target", target, "-o", "net.c", *flags)
        self.target = target

    def run(self, body, given=b"", npu=None, defines=(), **environment):
        """Runs `body` as the body of `main`, and returns what it printed."""
        self.npus.write("main.c", f'#include <stdio.h>\n#include "net.h"\nint main(void) {{ {body} return 0; }}')
        subprocess.run(["cc", "-c", *STRICT, *defines, "net.c"], cwd=self.folder, check=True)
        subprocess.run(
            ["cc", "main.c", "net.o", self.driver, f"-Wl,-rpath,{self.driver.parent}"], cwd=self.folder, check=True
        )
        environment["NPU"] = npu or self.target
        return subprocess.run(
            [self.folder / "a.out"], input=given, env=environment, stdout=subprocess.PIPE, check=True
        ).stdout

    def infer(self, inferences, like):
        """The outputs of the last inference."""
        inputs = [(f"in{i}", f"NET_INPUT{i}_BYTES") for i in range(len(inferences[0]))]
        outputs = [(f"out{i}", f"NET_OUTPUT{i}_BYTES") for i in range(len(like))]
        body = "".join(f"static double {name}[{size}];" for name, size in inputs + outputs)
        body += f"while ({' && '.join(f'fread({name}, {size}, 1, stdin)' for name, size in inputs)})"
        body += f" if (net_run({', '.join(f'(void *){name}' for name, _ in inputs + outputs)})) return 1;"
        body += "".join(f"fwrite({name}, {size}, 1, stdout);" for name, size in outputs)
        return self.run(body, b"".join(value.tobytes() for values in inferences for value in values))

    def assert_gives(self, inferences, expected):
        assert self.infer(inferences, expected) == b"".join(value.tobytes() for value in expected)

    def self_test(self, **board):
        return int(self.run('printf("%d", net_self_test());', **board))

    def flip_bit(self, array, index):
        source = self.folder / "net.c"
        text = source.read_text()
        start = re.search(rf"uint8_t {array}\w*\[\]", text).end()
        byte = list(re.finditer(r"0x(..),", text[start:]))[index]
        source.write_text(f"{text[: start + byte.start(1)]}{int(byte[1], 16) ^ 1:02x}{text[start + byte.end(1) :]}")


@pytest.fixture
def host(npus):
    return Board(npus)


def small_model(folder, name="input", tail=None):
    """Float in and out, around a fully connected layer. Returns the file's path and its bytes."""
    rng = np.random.default_rng(1)
    model = tflite_builder.Model()
    real = model.input((1, 64), "float32")
    model.graph.tensors[real.index].name = name
    x = model.op("QUANTIZE", [real], real.like(dtype="int8", scale=0.25, zero_point=3))
    weights = model.constant(rng.integers(-127, 128, (24, 64)), "int8", 0.01)
    y = model.op("FULLY_CONNECTED", [x, weights, None], x.like((1, 24), scale=0.5), keep_num_dims=False)
    y = model.op("DEQUANTIZE", [y], real.like((1, 24)))
    content = model.finish([model.op(tail, [y], y.like()) if tail else y])
    (folder / "small.tflite").write_bytes(content)
    return folder / "small.tflite", content


@pytest.mark.parametrize(
    ("name", "target", "flags"),
    [
        ("mlperf_kws", U55, []),
        ("mlperf_vww", U65, []),
        ("ds_cnn_s_int16", U55, board(U55, "Sram_Only")),
        ("rnnoise", U65, board(U65, "Shared_Sram")),
        ("selfie_segmenter", U55, []),
        ("mlperf_ic", "ethos-u85-256", ["--memory-mode", "Shared_Sram"]),
    ],
)
def test_it_gives_the_stored_outputs(host, data, name, target, flags):
    model = data / f"models/{name}.tflite"
    host.compile(model, target, *flags)
    host.assert_gives([stored(model, "in")], stored(model, "out"))


def test_state_lasts_from_one_inference_to_the_next(host, data):
    model = data / "models/mnist_lstm.tflite"
    first = stored(model, "in")
    inferences = [first, [first[0][:, ::-1]]]
    expected = tflite_builder.run_micro(model.read_bytes(), *inferences)
    assert not np.array_equal(expected, tflite_builder.run_micro(model.read_bytes(), inferences[1]))
    host.compile(model, U55, "--self-test")
    host.assert_gives(inferences, expected)
    assert host.run('printf("%d %d", net_self_test(), net_self_test());') == b"0 0"


def test_the_self_test_tells_one_size_of_u85_from_another(host, data):
    host.compile(data / "models/mlperf_kws.tflite", "ethos-u85-1024", "--self-test")
    assert host.self_test() == 0
    assert host.self_test(npu="ethos-u85-512") == DRIVER_FAILED


def test_floats_are_rounded_and_saturated_as_tflite_does(host):
    path, content = small_model(host.folder)
    halves = np.arange(-30, 30, dtype=np.float32) / 8
    inputs = [np.concatenate([halves, np.float32([1e6, -1e6, 0.12499999, -0.12499999])]).reshape(1, 64)]
    host.compile(path, U55)
    host.assert_gives([inputs], tflite_builder.reference(content, inputs))


def test_the_self_test_tells_its_failures_apart(host):
    host.compile(small_model(host.folder)[0], U55, "--self-test")
    assert host.self_test() == 0
    assert host.self_test(npu="ethos-u55-256") == DRIVER_FAILED
    host.flip_bit("test_output0", 5)
    assert host.self_test() == WRONG_OUTPUT
    host.flip_bit("test_output0", 5)
    host.flip_bit("constants", 700)
    assert host.self_test() == DAMAGED


def test_fast_memory_that_the_driver_lacks_is_an_error(host, data):
    host.compile(data / "models/micro_speech.tflite", U65, "--self-test")
    promised = ["-DNET_DRIVER_HAS_FAST_MEMORY"]
    assert host.self_test(defines=promised, FAST_MEMORY="yes") == 0
    assert host.self_test(defines=promised) == DRIVER_FAILED


def test_fast_memory_that_the_model_does_not_use_does_no_harm(host):
    host.compile(small_model(host.folder)[0], U65, "--self-test", *board(U65, "Shared_Sram"))
    assert host.self_test(FAST_MEMORY="yes") == 0


def test_the_array_is_the_tflite(host):
    path, _ = small_model(host.folder, tail="SIN")
    host.npus("compile", path, "--target", U55, "-o", "net.tflite")
    host.compile(path, U55, "--emit", "tflite-array")
    dump = "if ((uintptr_t)net_tflite % 16) return 1; fwrite(net_tflite, NET_TFLITE_BYTES, 1, stdout);"
    assert host.run(dump) == (host.folder / "net.tflite").read_bytes()
    assert "needs: QUANTIZE, ethos-u, DEQUANTIZE, SIN." in (host.folder / "net.h").read_text()


def test_the_arrays_self_test_takes_the_given_input(host):
    path, content = small_model(host.folder)
    given = np.linspace(-2, 2, 64, dtype=np.float32).reshape(1, 64)
    (expected,) = tflite_builder.reference(content, [given])
    np.save(host.folder / "given.npy", given)
    host.compile(path, U55, "--emit", "tflite-array", "--self-test", "-i", "given.npy")
    # `getc` stands in for the interpreter: it reads its status, and the output is in place already.
    body = """static float in[64], out[24];
        if (!fread(out, sizeof out, 1, stdin)) return 1;
        int status = net_self_test((void *[]){in}, (const void *[]){out}, (int (*)(void *))getc, stdin);
        fwrite(in, sizeof in, 1, stdout);
        printf("%d", status);"""
    assert host.run(body, expected.tobytes() + b"\0") == given.tobytes() + b"0"
    assert host.run(body, (expected + 1).tobytes() + b"\0") == given.tobytes() + b"%d" % WRONG_OUTPUT
    assert host.run(body, expected.tobytes() + b"\1") == given.tobytes() + b"%d" % DRIVER_FAILED


def test_the_driver_alone_cannot_run_the_cpus_operators(npus):
    path, _ = small_model(npus.folder, tail="SIN")
    errors = npus("compile", path, "--target", U55, "-o", "net.c", status=1).stderr
    assert "SIN stays on the CPU" in errors
    assert "--emit tflite-array" in errors
    assert not list(npus.folder.glob("net.*"))


@pytest.mark.parametrize("target", [U55, U65])
@pytest.mark.parametrize("emit", [[], ["--emit", "tflite-array"]], ids=["driver", "array"])
@pytest.mark.parametrize("self_test", [[], ["--self-test"]], ids=["plain", "self-test"])
def test_it_builds_for_a_cortex_m55_whatever_the_names(npus, need, target, emit, self_test):
    path, _ = small_model(npus.folder, name='*/ "\n#error injected ??/ \\')
    npus("compile", path, "--target", target, "-o", "2 nets-é.c", *emit, *self_test)
    flags = ["-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard", *STRICT]
    subprocess.run([need("arm-none-eabi-gcc"), *flags, "-c", "2 nets-é.c", "-o", "net.o"], cwd=npus.folder, check=True)
    subprocess.run(["c++", "-fsyntax-only", *WARNINGS, "2 nets-é.h"], cwd=npus.folder, check=True)
    sections = subprocess.check_output(["arm-none-eabi-objdump", "-h", "net.o"], cwd=npus.folder, text=True)
    assert re.search(r"\.rodata\.model_2_nets\w+_constants .* 2\*\*5", sections)
    assert bool(re.search(r"\.bss\.model_2_nets\w+_arena .* 2\*\*5", sections)) == (not emit)
