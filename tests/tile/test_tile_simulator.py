"""The .npub reader and the simulator find every kind of fault that is put into a good stream."""

import copy
import re
import struct

import numpy as np
import pytest
from harness.npub import CONVERT, COPY, EXTRACT, IMG2COL, MATMUL, SET, STORE, WAIT, Npub
from harness.tile import TARGETS, Model


def compiled(npus, target="cube-npu"):
    """A convolution in several tiles with a bias, then vector work."""
    model = Model()
    x, w, b = [model.tensor(shape, "float16", constant)[0] for shape, constant in SHAPES]
    y = model.bind(f"R.pin_tiles(R.nn.conv2d({x}, {w}, padding=1) + {b}, m=16, k=144, n=16)")
    model.compile(npus, f"R.sigmoid({y})", target)
    return model, Npub(npus.folder / "model.npub")


SHAPES = [((1, 20, 6, 8), False), ((24, 20, 3, 3), True), ((24, 1, 1), True)]


def refusal(npus, model, stream):
    stream.write(npus.folder / "damaged.npub")
    return model.run(npus, "damaged.npub", status=1).stderr


def test_a_stream_written_as_documented_runs(npus):
    model, stream = compiled(npus)
    stream.write(npus.folder / "again.npub")
    np.testing.assert_array_equal(model.run(npus, "again.npub"), model.run(npus))


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_every_wait_is_needed(npus, target):
    model, good = compiled(npus, target)
    assert len(good.commands(WAIT)) > 20
    races = 0
    for index, flag in enumerate(good.commands(WAIT)):
        stream = copy.deepcopy(good)
        turn = sum(wait.fields == flag.fields for wait in good.commands(WAIT)[:index])
        its_set = [command for command in stream.commands(SET) if command.fields == flag.fields][turn]
        stream.remove(stream.commands(WAIT)[index])
        assert re.search(": (race|deadlock|a flag is left raised): ", refusal(npus, model, stream))

        # Without its set too the flags balance, and only the order is lost. If another flag then happens to give that
        # order, the result must be right.
        stream.remove(its_set)
        stream.write(npus.folder / "unordered.npub")
        process = model.run(npus, "unordered.npub", status=None)
        races += ": race: " in process.stderr
        assert process.returncode == 0 or ": race: " in process.stderr
    assert races >= 0.9 * len(good.commands(WAIT))


def setting(opcode, path, value, index=0):
    """Damages one number of a command. `path` is an index into its fields, or an operand's index and attribute."""

    def damage(stream):
        command = stream.commands(opcode)[index]
        if isinstance(path, int):
            command.fields[path] = value
        else:
            setattr(command.operands[path[0]], path[1], value)

    return damage


def removing(opcode, index):
    return lambda stream: stream.remove(stream.commands(opcode)[index])


def store_over_constants(stream):
    stream.commands(STORE)[0].operands[0].address = stream.manifest["work_bytes"]


FAULTS = [
    (setting(MATMUL, (0, "address"), 128 * 1024), "overflow: operand 0 ends at byte 132096 of L0C, which holds 131072"),
    (setting(COPY, (1, "address"), 1 << 30), "overflow: operand 1 ends at"),
    (store_over_constants, "overflow: it writes over the constants"),
    (setting(MATMUL, (1, "address"), 32), "misalignment: operand 1 must start at a multiple of 512 bytes"),
    (setting(EXTRACT, (1, "address"), 8), "misalignment: operand 1 must start at a multiple of 32 bytes"),
    (setting(COPY, (1, "address"), 1), "misalignment: operand 1 does not start on an element"),
    (setting(MATMUL, (1, "place"), 3), "operand 1 must be in L0A"),
    (setting(MATMUL, (1, "place"), 60), "a memory that the target lacks"),
    (setting(MATMUL, (1, "type"), 2), "the matrix engine does not take int16"),
    (setting(COPY, (0, "place"), 4), "no path from GM to L0A"),
    (setting(CONVERT, (0, "type"), 12), "`convert` does not take float64"),
    (setting(MATMUL, 4, 1), "`tf32` must be from 0 to 0"),
    (setting(IMG2COL, 7, 0), "`out_width` must be from 1"),
    (setting(IMG2COL, 3, 1600), "passes the image's last channel"),
    (setting(SET, 2, 8), "`id` must be from 0 to 7"),
    (removing(SET, 0), "deadlock: a pipe waits for a flag that is never set"),
    (removing(COPY, 0), "unwritten read: nothing has written byte 0 of L1"),
    (removing(MATMUL, 0), "unwritten read: nothing has written byte 0 of L0C"),
    (removing(STORE, 0), "of GM"),
    (removing(COPY, -1), "unwritten read: nothing wrote byte"),
    (lambda stream: setattr(stream, "version", 2), "has version 2, and this npus reads version 1"),
    (lambda stream: stream.manifest.update(extra=1), "in the manifest"),
    (lambda stream: stream.manifest.update(state=2), "its state does not match"),
    (lambda stream: stream.manifest.update(power="turbo"), "no power mode `turbo`"),
    (lambda stream: stream.manifest.update(constants=[0, 1 << 20]), "lies outside the file"),
    (lambda stream: stream.manifest["inputs"][0].update(address=1 << 20), "lies outside the work area"),
    (lambda stream: stream.manifest["outputs"][0].update(shape=[-1]), "has no valid type"),
    (lambda stream: stream.manifest["description"]["PATHS"].pop(), 'PATHS lacks one from "UB" to "GM"'),
    (lambda stream: stream.layers[-1]["code"][-1].operands.pop(), "cannot be decoded"),
]


def test_each_fault_is_named(npus):
    model, good = compiled(npus)
    for damage, words in FAULTS:
        stream = copy.deepcopy(good)
        damage(stream)
        assert words in refusal(npus, model, stream)


def test_a_file_that_is_cut_or_changed_is_refused(npus):
    compiled(npus)
    good = (npus.folder / "model.npub").read_bytes()
    for content, words in [(good[:10], "no header"), (good[:100], "cut short"), (good[:-1] + b"\1", "checksum")]:
        (npus.folder / "damaged.npub").write_bytes(content)
        assert words in npus("dis", "damaged.npub", status=1).stderr
    assert struct.unpack_from("<I", good, 8)[0] % 16 == 0


def test_no_number_in_a_command_crashes_the_simulator(npus, full):
    model, good = compiled(npus)
    outcomes = set()
    for _ in range(3000 if full else 120):
        stream = copy.deepcopy(good)
        commands = stream.commands(model.random.choice([COPY, STORE, EXTRACT, IMG2COL, MATMUL, CONVERT, SET]))
        command = commands[model.random.integers(len(commands))]
        value = int(model.random.choice([0, 1, 2, 3, 7, 16, 33, 512, 65536, 1 << 24, 2**31 - 1, 2**32 - 1]))
        lists = [command.fields, command.extents, *(operand.strides for operand in command.operands)]
        places = [(numbers.__setitem__, i) for numbers in lists for i in range(len(numbers))]
        places += [(operand.__setattr__, key) for operand in command.operands for key in ("place", "type", "address")]
        change, key = places[model.random.integers(len(places))]
        change(key, value)
        stream.write(npus.folder / "damaged.npub")
        outcomes.add(model.run(npus, "damaged.npub", status=None).returncode)
    assert outcomes == {0, 1}


def test_dis_lists_every_command(npus):
    _, stream = compiled(npus)
    lines = npus("dis", "model.npub").stdout.splitlines()
    assert lines[0] == "npub 1 for cube-npu, in power mode nominal"
    listed = [line.split()[1:3] for line in lines if line.startswith("  ")]
    assert len(listed) == sum(len(layer["code"]) for layer in stream.layers)
    assert listed.count(["M", "matmul"]) == len(stream.commands(MATMUL)) == 3 * 2 * 2
