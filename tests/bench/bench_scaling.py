"""How compile time grows with a model: a chain of inverted residual blocks, and one ten times as long."""

import tempfile
from pathlib import Path

import numpy as np
from harness.large import cpu_seconds
from harness.random_graphs import Graph
from harness.random_networks import convolution, depthwise

NPUS = Path(__file__).parents[2] / "build/npus"
BLOCKS, REPEATS = (25, 250), 3


def chain(blocks):
    g = Graph(np.random.default_rng(0), "int8")
    x = g.fresh(g.result((1, 20, 12, 16), 0.05))
    for _ in range(blocks):
        y = convolution(g, depthwise(g, convolution(g, x, 64, keeps_size=True), keeps_size=True), 16, keeps_size=True)
        x = g.op("ADD", [x, y], g.result(x.shape, 0.05))
    return g.model.finish([x])


def main():
    with tempfile.TemporaryDirectory() as folder:
        models = [Path(folder) / f"{blocks}.tflite" for blocks in BLOCKS]
        for blocks, model in zip(BLOCKS, models, strict=True):
            model.write_bytes(chain(blocks))
        for goal in ("speed", "size"):
            flags = ["--target", "ethos-u55-128", "--optimise", goal, "-o", Path(folder) / "out.tflite"]
            short, long = (cpu_seconds([NPUS, "compile", model, *flags], REPEATS) for model in models)
            print(f"{goal}: {4 * BLOCKS[0]} layers take {short:.3f} s, ten times as many {long / short:.1f}x that")


if __name__ == "__main__":
    main()
