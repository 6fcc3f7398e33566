"""Compiles a model with npus and with Vela, and puts both streams through the one timing model."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import vela
from harness.compiled import stored


@dataclass(frozen=True)
class Run:
    """A way to compile every model, and the build of Vela's that it is set against."""

    target: str
    goal: str  # "speed", "size", or "same SRAM", which gives npus the arena of Vela's build as its limit

    @property
    def velas_goal(self):
        return "Size" if self.goal == "size" else "Performance"

    def __str__(self):
        return f"`{self.target}`, {self.goal}"


@dataclass
class Comparison:
    """Both sides have `cycles`, `sram` and `flash`. A timed one has `time` and `memory`, and ours `unchecked time`."""

    model: Path
    ours: dict
    theirs: dict

    def ratio(self, column):
        return self.ours[column] / self.theirs["time" if column == "unchecked time" else column]


def timed(command, folder, repeats):
    """The CPU seconds of the cheapest run, and its peak memory in KiB. GNU time keeps Python's own out of that."""
    seconds = []
    for _ in range(repeats):
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(["time", "-f%M", "-o", folder / "memory", *command], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"failed: {' '.join(map(str, command))}\n{(folder / 'log').read_text()}")
        seconds.append(usage.ru_utime + usage.ru_stime)
    return {"time": min(seconds), "memory": int((folder / "memory").read_text())}


class Bench:
    """`repeats` is how often a compiler is timed. With 0, nothing is timed or simulated."""

    def __init__(self, npus, folder, repeats, times_vela_again=False):
        self.npus = npus
        self.folder = folder
        self.repeats = repeats
        self.times_vela_again = times_vela_again

    def figures(self, compiled):
        subprocess.run([self.npus, "run", compiled, "--stats", self.folder / "stats"], check=True, capture_output=True)
        stats = json.loads((self.folder / "stats").read_text())
        return {
            "cycles": stats["cycles"],
            "bound": stats["cycles_lower_bound"],
            "sram": stats["sram_bytes"],
            "flash": stats["flash_bytes"] + stats["command_bytes"],
        }

    def is_exact(self, compiled, model):
        expected = stored(model, "out")
        outputs = [self.folder / f"out{index}.npy" for index in range(len(expected))]
        command = [self.npus, "run", compiled]
        command += [item for path in sorted(model.parent.glob(f"{model.stem}.in[0-9].npy")) for item in ("-i", path)]
        command += [item for path in outputs for item in ("-o", path)]
        subprocess.run(command, check=True, capture_output=True)
        return all(np.array_equal(np.load(path), wanted) for path, wanted in zip(outputs, expected, strict=True))

    def velas(self, model, run, is_timed):
        """Vela's build is kept, and so is what it cost."""
        built = vela.build(model, run.target, run.velas_goal)
        if not is_timed:
            return self.figures(built)
        cost = built.with_suffix(".json")
        if self.times_vela_again or not cost.exists():
            command = vela.command(model, self.folder, vela.flags(run.target, run.velas_goal))
            cost.write_text(json.dumps(timed(command, self.folder, self.repeats)))
        return self.figures(built) | json.loads(cost.read_text())

    def command(self, npus, model, run, sram_bytes):
        goal = ["--sram", str(sram_bytes)] if run.goal == "same SRAM" else ["--optimise", run.goal]
        return [npus, "compile", model, "--target", run.target, *goal, "-o", self.folder / "ours.tflite"]

    def compare(self, model, run, other_npus=None, is_timed=True):
        """With `other_npus`, that program takes Vela's place."""
        compiled = self.folder / "ours.tflite"
        is_timed = is_timed and self.repeats > 0
        repeats = self.repeats if is_timed else 1
        theirs = self.velas(model, run, is_timed)
        command = self.command(self.npus, model, run, theirs["sram"])
        if other_npus:
            cost = timed(self.command(other_npus, model, run, theirs["sram"]), self.folder, repeats)
            theirs = self.figures(compiled) | cost
        unchecked = timed([*command, "--no-verify"], self.folder, repeats)
        ours = self.figures(compiled)
        if self.repeats:
            ours |= timed(command, self.folder, repeats) | {"unchecked time": unchecked["time"]}
            if stored(model, "out") and not self.is_exact(compiled, model):
                sys.exit(f"not exact: {model.stem} for {run}")
        return Comparison(model, ours, theirs)
