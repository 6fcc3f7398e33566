"""Builds every model with npus and with Vela, and puts both streams through the one timing model.

Prints each figure of ours as a share of Vela's, and fails if a stream of ours is not exact.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import vela
from harness.compiled import stored

ROOT = Path(__file__).parents[2]
DOC, CHART = ROOT / "docs/performance.md", ROOT / "docs/images/vela.svg"
DOC_TABLES = re.compile(r"(?<=<!-- tables -->\n).*(?=<!-- end of tables -->)", re.DOTALL)
GOALS = {"speed": "Performance", "size": "Size"}
COLUMNS = {
    "cycles": "cycles",
    "sram": "SRAM",
    "flash": "constants + commands",
    "time": "compile time",
    "memory": "peak memory",
}
RUNS = [("ethos-u55-128", "speed"), ("ethos-u55-128", "size"), ("ethos-u55-256", "speed"), ("ethos-u65-256", "speed")]


@dataclass
class Row:
    model: str
    ours: dict
    theirs: dict

    def ratio(self, column):
        return self.ours[column] / self.theirs[column]


def timed(command, folder, repeats):
    """The CPU seconds of the cheapest run, and its peak memory in KiB. GNU time keeps Python's own out of that."""
    seconds = []
    for _ in range(repeats):
        process = subprocess.Popen(["time", "-f%M", "-o", folder / "memory", *command], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"failed: {' '.join(map(str, command))}")
        seconds.append(usage.ru_utime + usage.ru_stime)
    return {"time": min(seconds), "memory": int((folder / "memory").read_text())}


def simulated(npus, compiled, model, folder):
    """The figures of a compiled file, and whether it gives the stored outputs."""
    expected = stored(model, "out")
    outputs = [folder / f"out{index}.npy" for index in range(len(expected))]
    command = [npus, "run", compiled, "--stats", folder / "stats.json"]
    command += [item for path in sorted(model.parent.glob(f"{model.stem}.in[0-9].npy")) for item in ("-i", path)]
    command += [item for path in outputs for item in ("-o", path)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    figures = json.loads((folder / "stats.json").read_text())
    return {
        "cycles": figures["cycles"],
        "sram": figures["sram_bytes"],
        "flash": figures["flash_bytes"] + figures["command_bytes"],
        "exact": all(np.array_equal(np.load(path), wanted) for path, wanted in zip(outputs, expected, strict=True)),
    }


def measure(options, model, target, goal, folder):
    command = [options.npus, "compile", model, "--target", target, "--optimise", goal, "-o", folder / "ours.tflite"]
    ours = timed(command, folder, max(options.repeats, 1)) | simulated(
        options.npus, folder / "ours.tflite", model, folder
    )
    theirs = simulated(options.npus, vela.build(model, target, GOALS[goal]), model, folder)
    if options.repeats:
        theirs |= timed(vela.command(model, folder, vela.flags(target, GOALS[goal])), folder, options.repeats)
    return Row(model.stem, ours, theirs)


def mean_ratio(rows, column):
    return statistics.geometric_mean(row.ratio(column) for row in rows)


def both(row, column, unit=1):
    return f"{round(row.ours[column] / unit):,} / {round(row.theirs[column] / unit):,}"


def table(target, goal, rows):
    """In Markdown: both tools' figures, and then the ratios."""
    ratios = [column for column in COLUMNS if column in rows[0].theirs]
    amounts = {"cycles": ("cycles, thousands", 1000), "sram": ("SRAM, bytes", 1), "memory": ("peak memory, MiB", 1024)}
    amounts = {column: form for column, form in amounts.items() if column in ratios}
    lines = [["model", *(title for title, _ in amounts.values()), *(COLUMNS[column] for column in ratios)]]
    lines.append(["---", *["---:"] * (len(amounts) + len(ratios))])
    for row in rows:
        figures = [both(row, column, unit) for column, (_, unit) in amounts.items()]
        lines.append([row.model, *figures, *(f"{row.ratio(column):.2f}" for column in ratios)])
    for title, some in {"MLPerf Tiny": [row for row in rows if row.model.startswith("mlperf")], "all": rows}.items():
        if some:
            means = [f"**{mean_ratio(some, column):.2f}**" for column in ratios]
            lines.append([f"**geometric mean, {title}**", *[""] * len(amounts), *means])
    heading = f"### `{target}`: `--optimise {goal}` over Vela's `{GOALS[goal]}`"
    return "\n".join([heading, "", *(f"| {' | '.join(line)} |" for line in lines), ""])


def summary(results):
    lines = ["| npus / Vela | " + " | ".join(COLUMNS.values()) + " | worst model's cycles |"]
    lines.append("|---|" + "---:|" * (len(COLUMNS) + 1))
    for (target, goal), rows in results.items():
        ratios = [*(mean_ratio(rows, column) for column in COLUMNS), max(row.ratio("cycles") for row in rows)]
        lines.append(f"| `{target}`, {goal} | " + " | ".join(f"{ratio:.2f}" for ratio in ratios) + " |")
    return "\n".join([*lines, ""])


def chart(panels):
    """An SVG with a panel of bars for each title and its rows."""
    left, unit, gap, line, top = 140, 200, 70, 24, 60
    colours = {"cycles": "#2a6fbb", "sram": "#e08a1e"}
    models = [row.model for row in next(iter(panels.values()))]
    width, bottom = left + len(panels) * (unit + gap), top + line * (len(models) + 1)
    svg = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 24}" font-family="sans-serif" '
        f'font-size="12"><rect width="100%" height="100%" fill="white"/>'
    ]
    for index, name in enumerate([*models, "geometric mean"]):
        svg.append(f'<text x="{left - 8}" y="{top + line * index + 14}" text-anchor="end">{name}</text>')
    for place, (column, colour) in enumerate(colours.items()):
        svg.append(f'<text x="{left + 110 * place}" y="18" fill="{colour}">■ {COLUMNS[column]} / Vela</text>')
    for panel, (title, rows) in enumerate(panels.items()):
        x = left + panel * (unit + gap)
        svg.append(f'<text x="{x}" y="{top - 12}" font-weight="bold">{title}</text>')
        svg.append(f'<path d="M{x + unit} {top - 4}V{bottom + 4}" stroke="#888" stroke-dasharray="3"/>')
        svg.append(f'<text x="{x + unit}" y="{bottom + 18}" text-anchor="middle">Vela</text>')
        for place, (column, colour) in enumerate(colours.items()):
            for index, ratio in enumerate([*(row.ratio(column) for row in rows), mean_ratio(rows, column)]):
                y = top + line * index + 10 * place
                svg.append(f'<rect x="{x}" y="{y}" width="{ratio * unit:.0f}" height="9" fill="{colour}"/>')
                svg.append(f'<text x="{x + ratio * unit + 3:.0f}" y="{y + 8}" font-size="9">{ratio:.2f}</text>')
    return "\n".join([*svg, "</svg>\n"])


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="only the models whose names hold one of these")
    parser.add_argument("--npus", type=Path, default=ROOT / "build/npus")
    parser.add_argument("--target", help="only this target")
    parser.add_argument("--optimise", choices=GOALS, help="only this goal")
    parser.add_argument("--repeats", type=int, default=2, help="timed runs of each compiler; with 0, Vela is not timed")
    parser.add_argument("--write-doc", action="store_true", help="put the tables and a chart in docs/performance.md")
    options = parser.parse_args()
    if options.write_doc and (options.models or options.target or options.optimise or not options.repeats):
        parser.error("--write-doc takes the whole benchmark")
    return options


def write_doc(results):
    CHART.write_text(chart({f"{target}, {goal}": results[target, goal] for target, goal in RUNS[:2]}))
    parts = [summary(results), f"![Cycles and SRAM as shares of Vela's](images/{CHART.name})\n"]
    parts += [table(*run, rows) for run, rows in results.items()]
    DOC.write_text(DOC_TABLES.sub("\n".join(parts), DOC.read_text()))


def main():
    options = parse_options()
    if not os.environ.get("NPUS_TEST_DATA"):
        print("skipped: NPUS_TEST_DATA is not set")
        return
    models = sorted(Path(os.environ["NPUS_TEST_DATA"]).glob("models/*.tflite"))
    models = [model for model in models if any(part in model.stem for part in options.models or [""])]
    runs = [(options.target, goal) for goal in GOALS] if options.target else RUNS
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for run in (run for run in runs if options.optimise in (None, run[1])):
            results[run] = [measure(options, model, *run, Path(folder)) for model in models]
            print(table(*run, results[run]), flush=True)
    if options.repeats:
        print(summary(results))
    if wrong := [f"{row.model} {run}" for run, rows in results.items() for row in rows if not row.ours["exact"]]:
        sys.exit(f"not exact: {', '.join(wrong)}")
    if options.write_doc:
        write_doc(results)


if __name__ == "__main__":
    main()
