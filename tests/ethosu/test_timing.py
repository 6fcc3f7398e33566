"""The timing model of the U55 and U65, against logged runs of Arm's virtual platform."""

import csv
import json

import numpy as np

BEATS = ("axi0_read_beats", "axi0_write_beats", "axi1_read_beats")


def test_the_model_follows_the_logged_runs(npus, data):
    folder = data / "fvp-runs"
    cycles, beats = [], []
    for run in csv.DictReader((folder / "runs.tsv").read_text().splitlines(), delimiter="\t"):
        board = ["--system-config", run["system_config"], "--memory-mode", run["memory_mode"]]
        npus("run", folder / run["file"], "--config", folder / "vela.ini", *board, "--stats", "stats.json")
        modelled = json.loads((npus.folder / "stats.json").read_text())
        cycles.append(modelled["cycles"] / int(run["logged_cycles"]) - 1)
        beats += [modelled[key] / int(run[f"logged_{key}"]) - 1 for key in BEATS if run[f"logged_{key}"] != "-"]
    assert len(cycles) == 36
    assert np.sqrt(np.mean(np.square(cycles))) < 0.035
    assert np.abs(cycles).max() < 0.10
    assert np.abs(beats).max() < 0.03
