"""Compiles the TOSA graphs that ExecuTorch wrote, and puts our streams and Vela's through the one timing model.

Vela's streams are those that lie beside the graphs, in the folder `tosa` of NPUS_TEST_DATA. One that gives wrong
outputs is left out of the means. The benchmark fails if a stream of ours is not exact.

It also shows how the time to import grows with the operators and with the bytes.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness.compiled import stored
from harness.large import cpu_seconds
from harness.tosa_graphs import Writer

NPUS = Path(os.environ.get("NPUS", Path(__file__).parents[2] / "build/npus"))
TARGET = "ethos-u55-128"
COLUMNS = {"cycles": "cycles", "arena_bytes": "scratch", "flash": "constants + commands"}


def simulated(compiled, graph, folder):
    """The figures of a raw file, or None unless it gives the stored outputs."""
    expected = stored(graph, "out")
    outputs = [folder / f"out{index}.npy" for index in range(len(expected))]
    command = [NPUS, "run", compiled, "--stats", folder / "stats.json"]
    command += [word for path in sorted(graph.parent.glob(f"{graph.stem}.in[0-9].npy")) for word in ("-i", path)]
    command += [word for path in outputs for word in ("-o", path)]
    if subprocess.run(command, capture_output=True, check=False).returncode != 0:
        return None
    # Vela's files give every tensor six axes.
    if not all(np.array_equal(np.load(path).ravel(), y.ravel()) for path, y in zip(outputs, expected, strict=True)):
        return None
    figures = json.loads((folder / "stats.json").read_text())
    return figures | {"flash": figures["flash_bytes"] + figures["command_bytes"]}


def measure(velas_file, folder):
    """Our figures, and Vela's."""
    graph = velas_file.with_name(velas_file.name.replace(".vela.npz", ".tosa"))
    command = [NPUS, "compile", graph, "--target", TARGET, "-o", folder / "ours.npz"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    ours = simulated(folder / "ours.npz", graph, folder) or sys.exit(f"not exact: {graph}")
    return ours, simulated(velas_file, graph, folder)


def import_seconds(steps, length, folder):
    """For a chain of sums with a constant of that length, each between two rescales."""
    writer, random = Writer(), np.random.default_rng(0)
    x = writer.input(np.zeros(length, "int8"))
    for _ in range(steps):
        terms = [writer.rescale(x, 3.0, "int32"), writer.constant(random.integers(-99, 99, length), "int32")]
        x = writer.rescale(writer.add("ADD", terms, x.shape, "int32"), 0.3, "int8")
    (folder / "chain.tosa").write_bytes(writer.finish(x))
    return cpu_seconds([NPUS, "import", folder / "chain.tosa", "-o", folder / "chain.npus"], repeats=3)


def show_growth():
    with tempfile.TemporaryDirectory() as folder:
        for what, sizes in {"operators": [(300, 4), (3000, 4)], "bytes": [(10, 100_000), (10, 1_000_000)]}.items():
            small, large = (import_seconds(*size, Path(folder)) for size in sizes)
            print(f"ten times the {what} take {large / small:.1f} times as long to import")


def main():
    show_growth()
    if not os.environ.get("NPUS_TEST_DATA"):
        print("skipped: NPUS_TEST_DATA is not set")
        return
    print(f"| graph | cycles, ours / Vela's | {' | '.join(COLUMNS.values())} |\n|---|{'---:|' * (len(COLUMNS) + 1)}")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(Path(os.environ["NPUS_TEST_DATA"]).glob("tosa/*.vela.npz")):
            name, (ours, theirs) = path.name.removesuffix(".vela.npz"), measure(path, Path(folder))
            if theirs:
                rows.append([ours[column] / theirs[column] for column in COLUMNS])
                ratios = " | ".join(f"{ratio:.2f}" for ratio in rows[-1])
                print(f"| {name} | {ours['cycles']:,} / {theirs['cycles']:,} | {ratios} |")
            else:
                print(f"| {name} | {ours['cycles']:,} / wrong outputs |{' |' * len(COLUMNS)}")
    for title, combine in {"geometric mean": statistics.geometric_mean, "worst": max}.items():
        print(f"| **{title}** | | {' | '.join(f'**{combine(column):.2f}**' for column in zip(*rows, strict=True))} |")


if __name__ == "__main__":
    main()
