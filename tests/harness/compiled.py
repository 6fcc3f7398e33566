"""Compiles a model, runs the result in the simulator, and reads what the test data says it must give."""

import json
import re

import numpy as np


def stored(model, kind):
    """The arrays that lie beside a model: its inputs for "in", and its outputs for "out"."""
    return [np.load(path) for path in sorted(model.parent.glob(f"{model.stem}.{kind}[0-9].npy"))]


def board(target, memory_mode):
    """The flags for one of the memory modes of Arm's own configuration file."""
    has_dram = target.startswith("ethos-u65") or memory_mode == "Dedicated_Sram"
    system = "Ethos_U65_High_End" if has_dram else "Ethos_U55_High_End_Embedded"
    return ["--config", "Arm/vela.ini", "--system-config", system, "--memory-mode", memory_mode]


def compile_model(npus, model, target, *flags, output="out.tflite"):
    """Returns the statistics."""
    npus("compile", model, "--target", target, "-o", output, "--stats", "stats.json", *flags)
    return json.loads((npus.folder / "stats.json").read_text())


def simulate(npus, inputs, output_count, *flags, compiled="out.tflite"):
    arguments = []
    for index, value in enumerate(inputs):
        np.save(npus.folder / f"in{index}.npy", value)
        arguments += ["-i", f"in{index}.npy"]
    for index in range(output_count):
        arguments += ["-o", f"out{index}.npy"]
    npus("run", compiled, *arguments, *flags)
    return [np.load(npus.folder / f"out{index}.npy") for index in range(output_count)]


def assert_gives(npus, inputs, expected, *flags, compiled="out.tflite"):
    """That the file gives these very outputs, with no complaint from the simulator's checks."""
    for found, wanted in zip(simulate(npus, inputs, len(expected), *flags, compiled=compiled), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def repeating_kernels(npus, compiled="out.tflite"):
    """The kernels that repeat their first input by a stride of 0, which nothing shows the hardware to allow."""
    strides, found = {}, []
    for line in npus("dis", compiled).stdout.splitlines():
        if register := re.match(r" +0x\w+ +IFM_STRIDE_([XY]) +(-?\d+)", line):
            strides[register[1]] = int(register[2])
        elif size := re.match(r" +# (?P<Y>\d+)x(?P<X>\d+)x\d+ ", line):
            found += [line for axis in "XY" if int(size[axis]) > 1 and strides[axis] == 0]
    return found
