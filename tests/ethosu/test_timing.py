"""The timing model of the U55 and U65, against logged runs of Arm's virtual platform."""

import csv
import json
import re
import struct

import numpy as np
from harness.compiled import assert_gives, stored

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
        assert 0 < modelled["cycles_lower_bound"] < int(run["logged_cycles"])
    assert len(cycles) == 36
    assert np.sqrt(np.mean(np.square(cycles))) < 0.035
    assert np.abs(cycles).max() < 0.10
    assert np.abs(beats).max() < 0.03


def test_a_max_pool_ignores_the_scale_that_vela_5_0_gives_it(npus, data):
    """The files of the logged runs have had that scale set to 1, so this puts a ninth back."""
    path, model = data / "fvp-runs/yolo_fastest_face.u55-128.tflite", data / "models/yolo_fastest_face.tflite"
    content, listing = bytearray(path.read_bytes()), npus("dis", path).stdout
    commands = content.index(b"COP1") + 32
    offsets = re.findall(r"(0x\w+) +OFM_SCALE .*\n(?:(?!.*OFM_SCALE).*\n){0,8}?.*POOL +MAX", listing)
    assert len(offsets) == 3
    for offset in offsets:
        struct.pack_into("<HI", content, commands + int(offset, 16) + 2, 35, 2**35 // 9)
    (npus.folder / "out.tflite").write_bytes(content)
    assert npus("dis", "out.tflite").stdout.count(f"{2**35 // 9} >> 35") == 3
    assert_gives(npus, stored(model, "in"), stored(model, "out"))
