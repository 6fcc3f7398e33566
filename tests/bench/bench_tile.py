"""Modelled cycles of ResNet-50's convolutions and BERT-base's matmuls, against the roofline and the advised tiles.

Each layer is compiled alone, in float16, from and to a plain row-major tensor (NCHW for images).
The roofline is worked out here, from the shapes and the target's description. Also shows how compile time grows.
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from harness.large import cpu_seconds
from harness.npub import Npub
from harness.tile import ROOT, Model

ADVISED = [(128, 64, 256, 256), (256, 64, 256, 128), (128, 128, 512, 128)]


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
    rates = {(path["from"], path["to"]): path["bytes_per_cycle"] for path in machine["PATHS"]}
    roles, (count, *sizes) = machine["ROLES"], product.products
    left, right, result = (2 * math.prod(shape) for shape in product.shapes)
    return max(
        count * math.prod(-(-size // 16) for size in sizes) * machine["MATRIX"]["step_cycles"]["float16"],
        (left * product.share_read + right) / rates[roles["main"], roles["stage"]],
        result / rates[roles["sums"], roles["main"]],
    )


def build(program, folder, product, target, pins=None):
    """Returns the modelled cycles, or None if the pins are illegal."""
    model = Model()
    left, right = (np.ones(shape, "float16") for shape in product.shapes[:2])
    call = product.call.format(model.given(left), model.given(right, product.has_weights))
    model.write(folder, f"R.pin_tiles({call}, {pins})" if pins else call)
    command = [program, "compile", "model.npus", "--target", target, "-o", "model.npub", "--stats", "stats.json"]
    if subprocess.run(command, cwd=folder, capture_output=True, check=not pins).returncode:
        return None
    return json.loads((folder / "stats.json").read_text())["cycles"]


def measure(program, folder, product, target):
    """Our cycles as a multiple of the roofline, and of the best advised tiles' on cube-npu."""
    cycles = build(program, folder, product, target)
    least = roofline(product, Npub(folder / "model.npub").manifest["description"])
    unit = 16 * max(product.taps, 1)
    pins = [f"m={m}, k={k}, n={n}, ka={-(-panel // unit) * unit}, kb={panel}" for m, k, panel, n in ADVISED]
    advised = [build(program, folder, product, target, pin) for pin in pins if target == "cube-npu"]
    return cycles / least, cycles / min(filter(None, advised), default=math.nan)


# Each is compiled with its first axis as given, and ten times as long.
GROWING = [
    ("R.matmul({0}, {1})", [(8192, 512), (512, 512)]),
    ("R.pin_tiles(R.matmul({0}, {1}), m=32, k=64, n=32)", [(1024, 512), (512, 512)]),
    ("R.nn.conv2d({0}, {1}, padding=1)", [(4, 64, 56, 56), (64, 64, 3, 3)]),
    ("R.nn.softmax({0})", [(4096, 512)]),
]


def compile_seconds(program, folder, call, shapes):
    """The least CPU time of three compilations, and the number of commands."""
    params = ", ".join(f'x{i}: R.Tensor({shape}, "float16")' for i, shape in enumerate(shapes))
    (folder / "model.npus").write_text(f"@R.function\ndef main({params}):\n    return {call.format('x0', 'x1')}\n")
    seconds = cpu_seconds([program, "compile", "model.npus", "--target", "cube-npu", "-o", "model.npub"], 3, folder)
    return seconds, sum(len(layer["code"]) for layer in Npub(folder / "model.npub").layers)


def show_growth(program, folder):
    print("\nten times the work on cube-npu: commands, and compile time")
    for call, ((length, *rest), *others) in GROWING:
        short, few = compile_seconds(program, folder, call, [(length, *rest), *others])
        long, many = compile_seconds(program, folder, call, [(10 * length, *rest), *others])
        print(f"  {call.format('x', 'w'):48} {many / few:5.1f} times {few:6}, {long / short:5.1f} times {short:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--npus", type=Path, default=ROOT / "build/npus")
    program = parser.parse_args().npus.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for target in ("cube-npu", "example-npu"):
            for network in (resnet50, resnet50_with_run_time_weights, bert_base):
                print(f"\n{network.__name__} on {target}: cycles / roofline, and / advised tiles")
                rows = {product.name: measure(program, folder, product, target) for product in network()}
                ratios, advised = zip(*rows.values(), strict=True)
                rows["geometric mean"] = statistics.geometric_mean(ratios), math.prod(advised) ** (1 / len(advised))
                rows["worst"] = max(ratios), max(advised)
                for label, figures in rows.items():
                    print(f"  {label:28}", *(f"{figure:6.3f}" for figure in figures if not math.isnan(figure)))
        show_growth(program, folder)


if __name__ == "__main__":
    main()
