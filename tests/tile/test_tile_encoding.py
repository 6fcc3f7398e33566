"""A chip's own instruction words: what is written is what the guide says, and what `run` and `dis` decode."""

import json
import re
import subprocess

import numpy as np
import pytest
from harness import tiny_chip
from harness.compiled import assert_gives, compile_model, stored
from harness.tile import GUIDE_CHIP, Model, assert_within, convolve, statistics, write_guide_target
from harness.tile_encodings import random_encoding
from harness.tile_layers import ENGINES, Layer, Stack


def variant(npus, *changes):
    """Writes the guide's chip with some text replaced, and gives its file's name."""
    write_guide_target(npus.folder)
    text = (npus.folder / GUIDE_CHIP).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return npus.write("variant.npus", text).name


def commands(npus, file="model.npub"):
    return json.loads(npus("dis", file, "--format", "json").stdout)["commands"]


def dense_layer(model, m=40, k=70, n=24):
    (a, left), (b, right) = model.tensor((m, k), "int8"), model.tensor((k, n), "int8", constant=True)
    return f'R.abs(R.matmul({a}, {b}, out_dtype="int32")) + 5', abs(left.astype("int32") @ right) + 5


def image_of(npus, model, text, target=GUIDE_CHIP):
    model.compile(npus, text, target)
    npus("compile", "model.npus", "--target", target, "-o", "model.bin")
    return (npus.folder / "model.bin").read_bytes()


def test_a_separate_interpreter_of_the_words_gives_the_stored_output_of_mlperf_kws(npus, data):
    write_guide_target(npus.folder)
    model = data / "models/mlperf_kws.tflite"
    assert compile_model(npus, model, GUIDE_CHIP, output="kws.bin")["cpu_operators"] == []
    inputs, expected = stored(model, "in"), stored(model, "out")
    assert tiny_chip.infer((npus.folder / "kws.bin").read_bytes(), inputs) == [y.tobytes() for y in expected]
    assert_gives(npus, inputs, expected, compiled="kws.bin")


def test_the_separate_interpreter_agrees_on_floats_and_transposes(npus):
    model = Model()
    (a, left), (b, right) = model.tensor((50, 30), "float16"), model.tensor((50, 20), "float16")
    image = image_of(npus, model, f"R.tanh(R.matmul(R.permute_dims({a}), {b}) * 0.1)")
    found = np.frombuffer(tiny_chip.infer(image, [left, right])[0], "float16").reshape(30, 20)
    assert_within(found, np.tanh(left.T.astype("float64") @ right * 0.1), 2e-3)


def test_run_and_dis_decode_the_very_words_of_an_image(npus):
    model = Model()
    text, expected = dense_layer(model)
    image = bytearray(image_of(npus, model, text))
    for add in [command for command in commands(npus, "model.bin") if command["name"] == "add"]:
        assert add["operands"]["second"] == {"type": "int32", "value": 5}
        start = tiny_chip.read_image(image).streams[0][0] + add["offset"]
        assert add["words"] == " ".join(f"{word:08x}" for word in np.frombuffer(image, "<u4", 7, start))
        image[start] += 1  # from add to subtract

    (npus.folder / "model.bin").write_bytes(image)
    listing = npus("dis", "model.bin")
    assert " subtract " in listing.stdout
    assert "have been changed since it was compiled" in listing.stderr
    np.testing.assert_array_equal(model.run(npus, "model.bin")[0], expected - 10)


def test_a_damaged_image_is_refused(npus):
    model = Model()
    image = image_of(npus, model, dense_layer(model)[0])
    start = tiny_chip.read_image(image).streams[0][0]
    for content, words in [
        (image[:40], "cut short"),
        (image[:-1], "cut short"),
        (image[:12] + b"\1" + image[13:], "its tables and its manifest disagree"),
        (image[:start] + b"\x3f" + image[start + 1 :], "command 0, in layer"),
        (image[:start] + bytes([image[start] | 0x80]) + image[start + 1 :], "cannot be decoded"),
    ]:
        (npus.folder / "model.bin").write_bytes(content)
        assert words in npus("dis", "model.bin", status=1).stderr


def test_c_has_the_bytes_of_the_image(npus):
    model = Model()
    text, _ = dense_layer(model)
    image = image_of(npus, model, f"R.abs(R.cumsum({text}))")
    process = npus("compile", "model.npus", "--target", GUIDE_CHIP, "-o", "net.c")
    assert "no instructions for 1 operator" in process.stderr
    npus.write(
        "main.c",
        """#include <stdio.h>
        #include "net.h"
        int main(void) {
            fprintf(stderr, "%d %d %d", NET_WORK_BYTES, NET_OUTPUT0_ADDRESS, NET_SEGMENT1_INPUT0_BYTES);
            fwrite(net_constants, 1, NET_CONSTANTS_BYTES, stdout);
            for (int i = 0; i < NET_SEGMENT_COUNT; i++)
                if (net_streams[i][0].bytes) fwrite(net_streams[i][0].words, 1, net_streams[i][0].bytes, stdout);
        }""",
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "main.c", "net.c"], cwd=npus.folder, check=True)
    printed = subprocess.run(["./a.out"], cwd=npus.folder, check=True, capture_output=True)
    parts = tiny_chip.read_image(image)
    assert [length > 0 for _, length in parts.streams] == [True, False, True]
    assert printed.stdout == parts.constants + b"".join(image[at : at + length] for at, length in parts.streams)
    assert printed.stderr.decode() == f"{parts.work_bytes} {parts.outputs[0][0]} {40 * 24 * 4}"

    npus("compile", "model.npus", "--target", GUIDE_CHIP, "-o", "net.c")
    npus.write("net.h", "// mine")
    npus("compile", "model.npus", "--target", GUIDE_CHIP, "-o", "net.c", status=1)
    assert (npus.folder / "net.h").read_text() == "// mine"


@pytest.mark.parametrize("name", ["model.bin", "model.c"])
def test_a_target_without_an_encoding_has_no_words_to_write(npus, name):
    model = Model()
    model.write(npus.folder, dense_layer(model)[0])
    assert "has no ENCODING" in npus("compile", "model.npus", "--target", "cube-npu", "-o", name, status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "words", "line"),
    [
        ('"n": R.bits(1, 8, 8)', '"n": R.bits(1, 6, 8)', "`n` overlaps `m` at bit 6 of word 1", "R.bits(1, 6, 8)"),
        (
            '"id": R.bits(0, 16, 1)',
            '"id": R.bits(0, 5, 1)',
            "`id` overlaps `opcode` at bit 5 of word 0",
            "R.bits(0, 5, 1)",
        ),
        ('"id": R.bits(0, 16, 1)', '"id": R.bits(0, 31, 2)', "passes the end", "R.bits(0, 31"),
        ('    "img2col": R.instruction(6, 7, IMG2COL),\n', "", "has no instruction for `img2col`", "ENCODING ="),
        ("R.instruction(7, 4, MATMUL)", "None", "`matmul` cannot be None", "ENCODING ="),
        ('"matmul": R', '"matmull": R', "did you mean `matmul`", "matmull"),
        ("R.instruction(7, 4", "R.instruction(6, 4", "`matmul` has the opcode of `img2col`", "R.instruction(6, 4"),
        ("R.instruction(7, 4", "R.instruction(64, 4", "`opcode` must fit its 6 bits", "R.instruction(64"),
        (', "tf32": 0', "", "`matmul` lacks the field `tf32`", '"matmul":'),
        ('"sums.address"', '"sum.address"', "did you mean `sums.address`", "sum.address"),
        ('"local": 4}', '"local": 3}', "gives two names the code 3", "PLACES"),
        ('"local": 4}', '"lokal": 4}', 'takes only the names "absent", "immediate", "PSRAM"', "PLACES"),
        (', "write": 4', "", 'needs "write" as its', "PIPES"),
        ('"m": R.bits(1, 0, 8)', '"m": R.bits(1, 0, 8, unit=8)', "only addresses and strides", "unit=8"),
        ('"left.address": R.bits(2, 0, 16)', '"left.address": R.bits(2, 0, 8, unit=256)', "divides 128", "unit=256"),
        ("R.bits(6, 0, 16,", "R.bits(7, 0, 16,", "in word 7, but the instruction has words 0 to 6", "pad_value"),
        ('"word_bits": 32', '"word_bits": 30', "a multiple of 8", "ENCODING ="),
    ],
)
def test_a_wrong_encoding_is_an_error_at_its_line(npus, old, new, words, line):
    message = npus("check", variant(npus, (old, new)), status=1).stderr
    assert words in message
    number = int(re.search(r"--> variant.npus:(\d+)", message)[1])
    assert line in (npus.folder / "variant.npus").read_text().splitlines()[number - 1]


def test_commands_are_cut_to_narrow_fields(npus):
    target = variant(
        npus,
        ("R.bits(0, 8, 12, offset=1)", "R.bits(0, 8, 3, offset=1)"),
        ("R.bits(0, 20, 12, offset=1)", "R.bits(0, 20, 12, most=5)"),
        ('"m": R.bits(1, 0, 8)', '"m": R.bits(1, 0, 4)'),
        ('"k": R.bits(0, 20, 12)', '"k": R.bits(0, 20, 5, offset=1)'),
        ('"left.address": R.bits(2, 0, 16)', '"left.address": R.bits(2, 0, 4, unit=128)'),
    )
    model = Model()
    text, expected = dense_layer(model)
    model.compile(npus, text, target)
    assert statistics(npus)["cpu_operators"] == []
    np.testing.assert_array_equal(model.run(npus)[0], expected)
    listed = commands(npus)
    walks = [command["extents"] for command in listed if "extents" in command]
    assert max(extents[-1] for extents in walks) == 8
    assert max(extents[0] for extents in walks if len(extents) == 2) == 5
    assert max(c["fields"]["m"] for c in listed if c["name"] == "matmul") == 8
    assert "local 2048" in npus("dis", "model.npub").stdout


def test_a_command_takes_the_first_instruction_that_holds_it(npus):
    short = (
        '{"extent0": R.bits(0, 8, 24), "source.memory": "PSRAM", "destination.memory": "buffer", "source.stride0": 1, '
        '"destination.stride0": 1, "destination.type": R.bits(1, 0, 3, codes=TYPES), "kind": R.bits(1, 3, 2, value=2), '
        '"destination.address": R.bits(1, 16, 16), "source.address": R.bits(2, 0, 32)}'
    )
    general = 'R.instruction(3, 5, walk("destination", "source"))'
    model = Model()
    x, value = model.tensor((900,), "int16")
    model.compile(npus, f"R.abs({x})", variant(npus, (general, f"[R.instruction(8, 3, {short}), {general}]")))
    np.testing.assert_array_equal(model.run(npus)[0], abs(value))
    copies = [command for command in commands(npus) if command["name"] == "copy"]
    assert {(c["operands"]["source"]["memory"], len(c["words"].split())) for c in copies} == {
        ("PSRAM", 3),
        ("buffer", 5),
    }


def test_what_no_instruction_can_say_stays_on_the_host(npus):
    model = Model()
    (x, image), (w, weights) = model.tensor((1, 4, 3, 40), "float16"), model.tensor((4, 4, 1, 17), "float16")
    model.compile(npus, f"R.log(R.abs(R.nn.conv2d({x}, {w})) + 1.0)", GUIDE_CHIP)
    convolution, logarithm = [entry["reason"] for entry in statistics(npus)["cpu_operators"]]
    assert "need `taps_x` to be 17 in the instruction `img2col`, which holds 0 to 15" in convolution
    assert "the chip has no command `log`" in logarithm
    assert_within(model.run(npus)[0], np.log1p(abs(convolve(image, weights, [1, 1], [0] * 4, [1, 1]))), 5e-3)


def test_a_number_that_no_cutting_helps_is_an_error_at_its_field(npus):
    model = Model()
    target = variant(npus, ("high=R.bits(8, 0, 32)", "high=R.bits(8, 0, 16)"))
    message = model.compile(npus, dense_layer(model)[0], target, status=1).stderr
    assert "a `store` needs 2147483647 as its `high`, and its field holds 0 to 65535" in message
    assert "R.bits(8, 0, 16)" in message


def test_pinned_tiles_beyond_a_field_get_the_nearest_legal_ones(npus):
    model = Model()
    text = f"R.matmul({model.tensor((400, 16), 'float16')[0]}, {model.tensor((16, 8), 'float16')[0]})"
    message = model.compile(npus, f"R.pin_tiles({text}, m=320)", GUIDE_CHIP, status=1).stderr
    assert "need `m` to be 320 in the instruction `matmul`" in message
    assert "the nearest legal choice is m=248" in message


def test_random_layers_in_tight_encodings(npus, full):
    """What no instruction can say stays on the host, and only pinned tiles may be an error."""
    on_npu = []
    for seed in range(900 if full else 16):
        base = ["example-npu", "cube-npu", "cube-npu-24"][seed % 3]
        name, layer = base.replace("-", "_"), (Stack if seed % 4 == 3 else Layer)(seed, ENGINES[base])
        encoding = random_encoding(seed, [5, 6, 6, 7, 9], is_tight=True)
        npus.write("encoded.npus", f"from targets.{name} import *\n@R.target\nclass encoded({name}):\n{encoding}")
        try:
            process = layer.compile(npus, layer.result, "encoded.npus", status=None)
            if process.returncode == 0:
                on_npu.append(not statistics(npus)["cpu_operators"])
                assert_within(layer.run(npus)[0], layer.expected, layer.bound)
            else:
                assert "the nearest legal choice is" in process.stderr, process.stderr
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert sum(on_npu) > len(on_npu) // 2
