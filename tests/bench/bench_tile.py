"""Modelled cycles of ResNet-50's convolutions and BERT-base's matmuls, against the roofline and the advised tiles.

Each layer is compiled alone, in float16, from and to a plain row-major tensor (NCHW for images).
The roofline is worked out here, from the shapes and the target's description. Also gives the
figures of two whole networks, and shows how compile time grows. `--earlier` compares with another build of npus.
"""

import argparse
import functools
import json
import math
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from harness.large import cpu_seconds
from harness.npub import Npub
from harness.tile import ROOT, Model

ADVISED = [(128, 64, 256, 256), (256, 64, 256, 128), (128, 128, 512, 128)]
ONE_CORE = ("cube-npu", "example-npu")


@dataclass
class Product:
    name: str
    call: str
    shapes: list  # of the operands and the result
    products: tuple  # how many, and their M, K and N, with a convolution's channels padded to a fractal
    taps: int = 0  # of a convolution
    share_read: float = 1  # of the left operand: a stride may step over pixels
    has_weights: bool = True


def convolution(size, inputs, outputs, kernel, stride=1):
    out = size // stride
    return Product(
        f"{kernel}x{kernel}/{stride} {size}x{size} {inputs}>{outputs}",
        f"R.nn.conv2d({{}}, {{}}, strides={stride}, padding={kernel // 2})",
        [(1, inputs, size, size), (outputs, inputs, kernel, kernel), (1, outputs, out, out)],
        (1, out * out, -(-inputs // 16) * 16 * kernel**2, outputs),
        kernel**2,
        min(kernel / stride, 1) ** 2,
    )


def resnet50():
    """Its 23 distinct convolutions."""
    yield convolution(224, 3, 64, 7, 2)
    yield from (convolution(56, *sizes) for sizes in [(64, 64, 1), (64, 64, 3), (64, 256, 1), (256, 64, 1)])
    for size, width in [(56, 128), (28, 256), (14, 512)]:
        yield convolution(size, 2 * width, width, 1)
        yield convolution(size, width, width, 3, 2)
        yield convolution(size, 2 * width, 4 * width, 1, 2)
        yield convolution(size // 2, width, 4 * width, 1)
        yield convolution(size // 2, 4 * width, width, 1)
        yield convolution(size // 2, width, width, 3)


def resnet50_with_run_time_weights():
    return (replace(product, has_weights=False) for product in resnet50())


def matmul(m, k, n, heads=1):
    shapes = [(heads, m, k), (heads, k, n), (heads, m, n)]
    return Product(f"{heads} of {m}x{k}x{n}", "R.matmul({}, {})", shapes, (heads, m, k, n), has_weights=heads == 1)


def bert_base():
    for tokens in (128, 384, 512):
        yield from (matmul(tokens, k, n) for k, n in [(768, 768), (768, 3072), (3072, 768)])
        yield from (matmul(tokens, 64, tokens, heads=12), matmul(tokens, tokens, 64, heads=12))


def roofline(product, machine):
    """Of the whole chip: the engines and paths of all its cores, and the main memory that they share."""
    rates = {(path["from"], path["to"]): path["bytes_per_cycle"] for path in machine["PATHS"]}
    roles, (count, *sizes), cores = machine["ROLES"], product.products, machine.get("CORES", {})
    left, right, result = (2 * math.prod(shape) for shape in product.shapes)
    read = left * product.share_read + right
    on_one_core = max(
        count * math.prod(-(-size // 16) for size in sizes) * machine["MATRIX"]["step_cycles"]["float16"],
        read / rates[roles["main"], roles["stage"]],
        result / rates[roles["sums"], roles["main"]],
    )
    return max(on_one_core / cores.get("count", 1), (read + result) / cores.get("main_bytes_per_cycle", math.inf))


def bound_with_loads(product, machine):
    """The longer of the roofline and the time in which a core loads its operands, under the best grid of cores."""
    rates = {(path["from"], path["to"]): path["bytes_per_cycle"] for path in machine["PATHS"]}
    roles, cores = machine["ROLES"], machine.get("CORES", {}).get("count", 1)
    left, right = (2 * math.prod(shape) for shape in product.shapes[:2])
    grids = [
        (b, m, cores // b // m) for b in range(1, min(product.products[0], cores) + 1) for m in range(1, cores // b + 1)
    ]
    least = min((left * product.share_read / m + right / n) / b for b, m, n in grids)
    return max(roofline(product, machine), least / rates[roles["main"], roles["stage"]])


def figures_of(program, folder, model, target, *options, check=True):
    """The statistics of a compilation, or None if it fails. It is not verified, where the build has that choice."""
    unchecked = [option for option in ["--no-verify"] if option in compile_help(program)]
    command = [program, "compile", model, "--target", target, "-o", "model.npub", "--stats", "stats.json"]
    if subprocess.run([*command, *unchecked, *options], cwd=folder, capture_output=True, check=check).returncode:
        return None
    return json.loads((folder / "stats.json").read_text())


@functools.cache
def compile_help(program):
    return subprocess.run([program, "compile", "--help"], capture_output=True, text=True, check=True).stdout


def build(program, folder, product, target, pins=None):
    """Returns the modelled cycles, or None if the pins are illegal."""
    model = Model()
    left, right = (np.ones(shape, "float16") for shape in product.shapes[:2])
    call = product.call.format(model.given(left), model.given(right, product.has_weights))
    model.write(folder, f"R.pin_tiles({call}, {pins})" if pins else call)
    figures = figures_of(program, folder, "model.npus", target, check=not pins)
    return figures and figures["cycles"]


def measure(program, earlier, folder, product, target):
    """Our cycles over the roofline, the bound with loads, the best advised tiles' and the earlier build's."""
    cycles = build(program, folder, product, target)
    machine = Npub(folder / "model.npub").manifest["description"]
    unit = 16 * max(product.taps, 1)
    pins = [f"m={m}, k={k}, n={n}, ka={-(-panel // unit) * unit}, kb={panel}" for m, k, panel, n in ADVISED]
    advised = [build(program, folder, product, target, pin) for pin in pins if target == "cube-npu"]
    before = build(earlier, folder, product, target) if earlier and target in ONE_CORE else math.nan
    references = (
        roofline(product, machine),
        bound_with_loads(product, machine),
        min(filter(None, advised), default=math.nan),
        before,
    )
    return [cycles / reference for reference in references]


def show_layers(program, earlier, folder, target):
    for network in (resnet50, resnet50_with_run_time_weights, bert_base):
        print(f"\n{network.__name__} on {target}: cycles over roofline, bound with loads, advised tiles, earlier build")
        rows = {product.name: measure(program, earlier, folder, product, target) for product in network()}
        columns = list(zip(*rows.values(), strict=True))
        rows["geometric mean"] = [math.prod(column) ** (1 / len(column)) for column in columns]
        rows["worst"] = [max(column) for column in columns]
        for label, figures in rows.items():
            print(f"  {label:28}", *("     -" if math.isnan(figure) else f"{figure:6.3f}" for figure in figures))


def show_networks(program, folder, target):
    print(f"\nexamples on {target}: cycles, and bytes of DRAM")
    for name in ("mobilenet_v2", "transformer"):
        figures = figures_of(program, folder, ROOT / f"examples/{name}.npus", target, "--random-weights")
        print(f"  {name:28} {figures['cycles']:10,} {figures['dram_bytes']:12,}")


# Each is compiled with its first axis as given, and ten times as long.
GROWING = [
    ("R.matmul({0}, {1})", [(8192, 512), (512, 512)]),
    ("R.pin_tiles(R.matmul({0}, {1}), m=32, k=64, n=32)", [(1024, 512), (512, 512)]),
    ("R.nn.conv2d({0}, {1}, padding=1)", [(4, 64, 56, 56), (64, 64, 3, 3)]),
    ("R.nn.softmax({0})", [(4096, 512)]),
    ("R.matmul(R.nn.gelu(R.matmul({0}, {1})), {1})", [(2048, 256), (256, 256)]),
]


def compile_seconds(program, folder, target, call, shapes):
    """The least CPU time of three compilations, and the number of commands."""
    params = ", ".join(f'x{i}: R.Tensor({shape}, "float16")' for i, shape in enumerate(shapes))
    (folder / "model.npus").write_text(f"@R.function\ndef main({params}):\n    return {call.format('x0', 'x1')}\n")
    command = [program, "compile", "model.npus", "--target", target, "-o", "model.npub", "--no-verify"]
    seconds = cpu_seconds(command, 3, folder)
    return seconds, sum(len(layer["code"]) for layer in Npub(folder / "model.npub").layers)


def show_growth(program, folder, target):
    print(f"\nten times the work on {target}: commands, and compile time")
    for call, ((length, *rest), *others) in GROWING:
        short, few = compile_seconds(program, folder, target, call, [(length, *rest), *others])
        long, many = compile_seconds(program, folder, target, call, [(10 * length, *rest), *others])
        print(f"  {call.format('x', 'w'):48} {many / few:5.1f} times {few:6}, {long / short:5.1f} times {short:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--npus", type=Path, default=ROOT / "build/npus")
    parser.add_argument("--earlier", type=Path, help="another build, such as the last release")
    parser.add_argument("--targets", nargs="+", default=[*ONE_CORE, "cube-npu-24"])
    arguments = parser.parse_args()
    program, earlier = arguments.npus.resolve(), arguments.earlier and arguments.earlier.resolve()
    with tempfile.TemporaryDirectory() as name:
        for target in arguments.targets:
            show_layers(program, earlier, Path(name), target)
            show_networks(program, Path(name), target)
            show_growth(program, Path(name), target)


if __name__ == "__main__":
    main()
