"""Compares the register settings of our streams for the Ethos-U85 with those of Vela's. In `tests/`:

    python -m ethosu.register_settings ../build/npus DATA vela > ethosu/streams/vela_u85_settings.txt
    python -m ethosu.register_settings ../build/npus DATA ours

Both compile the shared models, and each TFLite operator alone in each type. The first prints what Vela's streams use,
and takes some minutes. The second adds the TOSA graphs, and prints what only ours use, which docs/ethos-u85.md has to
list.

A setting is a short phrase for something that a kernel, a DMA or a wait asks of the hardware. It leaves out addresses
and sizes, but says how they relate where that makes the hardware take another path.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import vela
from harness.random_graphs import ALL_MAKERS, DTYPES, random_graph
from harness.tflite_builder import Model

VELAS_FILE = Path(__file__).parent / "streams/vela_u85_settings.txt"
KERNELS = ("CONV", "DEPTHWISE", "POOL", "ELEMENTWISE", "RESIZE")
UNARY = ("LRELU", "ABS", "CLZ", "NOT")
# Nothing shows what these do on a U85. The simulator refuses the rest of that kind, so no listing has them.
UNKNOWN = {"a stride that is not positive", "upscaling", "RESIZE REPLICATE of 8 bits", "RESIZE REPLICATE of 16 bits"}
COMMAND = re.compile(r"^ +0x\w+ +(\w+) *([^(\n]*?) *(?:\((.*)\))?$", re.MULTILINE)


class Registers(dict):
    """By name, the value as `npus dis` prints it and the words that it explains it with."""

    def number(self, name):
        return int(self[name][0], 0)

    def words(self, name):
        return self[name][1]

    def scales(self, name):
        """Whether a scale is other than 1."""
        multiplier, shift = map(int, self[name][0].split(" >> "))
        return multiplier != 1 << shift

    def bits(self, operand):
        return int(re.search(r"\d+", self.words(f"{operand}_PRECISION")[0])[0])

    def layout(self, operand):
        """NHWC, NHCWB16, "chained" or "not stored"."""
        return self.words(f"{operand}_PRECISION")[1]


def map_settings(registers, operand):
    side, layout = "output" if operand == "OFM" else "input", registers.layout(operand)
    yield f"{side} of {registers.words(f'{operand}_PRECISION')[0]}"
    if registers.number(f"{operand}_ZERO_POINT") and registers.words("ACTIVATION")[1:] == []:
        yield f"{side} of {registers.bits(operand)} bits with a zero point"
    if "NH" not in layout:
        return
    row, pixel, brick = (registers.number(f"{operand}_STRIDE_{axis}") for axis in "YXC")
    rows, columns = (registers.number(f"{operand}_{axis}0_M1") + 1 for axis in ("HEIGHT", "WIDTH"))
    if min(row, pixel, brick) <= 0:
        yield "a stride that is not positive"
    if layout == "NHWC" and min(rows, columns, registers.number("OFM_HEIGHT_M1") + 1) > 1 and row < pixel:
        yield f"{side} with a row stride below its pixel stride"
    if operand == "OFM" and not registers.words("OFM_PRECISION")[-1].startswith("stored as"):
        if rows <= registers.number("OFM_HEIGHT_M1"):
            yield f"a ring of rows in {layout}"
        if columns > registers.number("OFM_WIDTH_M1") + 1:
            yield "a tile that is wider than its map"


def scale_settings(registers, kernel, inputs):
    has_records = "global scale" not in registers.words("OFM_PRECISION")
    rounding = registers.words("OFM_SCALE")[0]
    if has_records or registers.scales("OFM_SCALE") or kernel == "ELEMENTWISE SHR":
        yield f"{kernel} with {rounding}"
    if not kernel.startswith("ELEMENTWISE"):
        return
    for operand in ["IFM", "IFM2"] if kernel.endswith("LRELU") else inputs:
        if registers.scales(f"{operand}_SCALE"):
            yield f"{kernel} with operand scales"
            yield f"an operand scale with {registers.words(f'{operand}_SCALE')[0]}"


def array_settings(registers, kernel):
    accumulators, start, *rest = registers.words("ACC_FORMAT")
    yield f"{kernel} of {registers.bits('IFM')} bits into {accumulators}"
    yield f"accumulators {start}"
    yield from rest
    if kernel in ("CONV", "DEPTHWISE"):
        yield f"{kernel} with the {' and '.join(registers.words('WEIGHT_FORMAT'))}"
        yield f"weights {'in the constants' if registers.number('WEIGHT_REGION') == 0 else 'in SRAM'}"
        if registers.number("WEIGHT_REGION") != registers.number("SCALE_REGION"):
            yield "weights and scales in two regions"


def kernel_settings(registers, family, mode):
    kernel = "MATMUL" if mode == "MATMUL" else family if family in ("CONV", "DEPTHWISE") else f"{family} {mode}"
    is_binary = mode == "MATMUL" or (family == "ELEMENTWISE" and mode not in UNARY)
    inputs, group = ["IFM", "IFM2"][: 1 + is_binary], kernel.split()[0]
    yield f"{kernel} of {registers.bits('IFM')} bits"
    yield f"{group} to {registers.bits('OFM')} bits"
    yield from scale_settings(registers, kernel, inputs)
    for operand in [*inputs, "OFM"]:
        yield from map_settings(registers, operand)
    yield from (f"{group} {word}" for word in registers.words("OFM_PRECISION") if re.match("stored|revers|chain", word))
    yield from (re.sub(r" \d+$", "", word) for word in registers.words("ACTIVATION"))
    if registers.number("IFM_UPSCALE"):
        yield "upscaling"
    if family == "ELEMENTWISE":
        for operand in inputs:
            yield from (f"{operand} {word}" for word in registers.words(f"{operand}_BROADCAST"))
    elif family != "RESIZE":
        yield from array_settings(registers, kernel)


def settings(listing):
    """The settings that the kernels, DMAs and waits of a listing use."""
    registers, found = Registers(), set()
    for name, value, explanation in COMMAND.findall(listing):
        if name in KERNELS:
            found.update(kernel_settings(registers, name, value))
        elif name in ("DMA_WAIT", "KERNEL_WAIT", "BLOCKDEP", "BRANCH"):
            found.add(f"{name} {value}")
        elif name == "DMA_START":
            kinds = [word for side in ("SRC", "DST") for word in registers.words(f"DMA0_{side}_REGION")]
            found.add(", ".join(["DMA", *(word for word in kinds if not word.startswith("region"))]))
        else:
            registers[name] = (value, explanation.split(", "))
    return found


def int32_operators():
    """The bytes of a model with the operators that Vela takes on a U85 and not on a U55, which no random graph has."""
    model = Model()
    a, b = (model.input((6, 4), "int32", 1.0) for _ in range(2))
    truths = [
        model.op(name, [a, b], a.like(dtype="bool")) for name in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL")
    ]
    results = [model.op(name, [a, b], a.like()) for name in ("MINIMUM", "MAXIMUM")]
    results += [model.op(name, [a, model.constant([1])], a.like((6,))) for name in ("REDUCE_MIN", "REDUCE_MAX")]
    results.append(model.op("DIV", [a, b], a.like(), fused_activation_function="NONE"))
    results.append(model.op("SELECT_V2", [truths[0], a, b], a.like()))
    results.append(model.op("GATHER", [a, model.input((3,), "int32")], a.like((3, 4)), axis=0))
    return model.finish(truths + results)


def corpus(data, folder, seeds):
    """Yields each model with the target to build it for."""
    for index, model in enumerate(sorted(data.glob("*models/*.tflite"))):
        yield model, vela.U85_TARGETS[1 + index % 2 * 2]
    (folder / "int32.tflite").write_bytes(int32_operators())
    yield folder / "int32.tflite", "ethos-u85-256"
    cases = [(operator, dtype, seed) for seed in seeds for operator in ALL_MAKERS for dtype in DTYPES]
    for index, (operator, dtype, seed) in enumerate(cases):
        (folder / "graph.tflite").write_bytes(random_graph(seed, dtype, [operator], 1, any_type=True)[0])
        yield folder / "graph.tflite", vela.U85_TARGETS[index % len(vela.U85_TARGETS)]


def tosa_graphs(data):
    return [(graph, "ethos-u85-256") for graph in sorted(data.glob("tosa/*.tosa"))]


def our_corpus(data, folder):
    yield from tosa_graphs(data)
    yield from corpus(data, folder, seeds=range(8))


def listed_settings(program, compiled):
    return settings(subprocess.run([program, "dis", compiled], capture_output=True, text=True, check=False).stdout)


def velas_settings(program, models):
    found = set()
    for model, target in models:
        try:
            found |= listed_settings(program, vela.build(model, target))
        except vela.VelaError:
            continue
    return found


def only_ours(program, models, folder):
    """For each setting that no stream of Vela's has, the first model of ours that does."""
    found, velas, compiled = {}, set(VELAS_FILE.read_text().splitlines()), folder / "ours.tflite"
    for model, target in models:
        command = [program, "compile", model, "--target", target, "--no-verify", "-o", compiled]
        subprocess.run(command, capture_output=True, check=True)
        found = dict.fromkeys(listed_settings(program, compiled) - velas, f"{model.name} on {target}") | found
    return found


def main(program, data, tool):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if tool == "vela":
            lines = velas_settings(program, corpus(Path(data), folder, seeds=range(3)))
        else:
            lines = only_ours(program, our_corpus(Path(data), folder), folder)
    print(*sorted(lines), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
