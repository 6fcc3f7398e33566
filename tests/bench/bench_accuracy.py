"""Quantises three pretrained classifiers with no flag but `--io int8`, beside ONNX Runtime's `quantize_static`.

Both calibrate on the same 64 images, and are compared with the float model on 200 others. NPUS_TEST_DATA must name a
folder with `accuracy`, and the weights come from Hugging Face. Names of networks as arguments choose among them.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from harness.large import usage_of
from harness.pretrained import NETWORKS, compare, write_network
from harness.pretrained_onnx import onnx_model
from onnxruntime import quantization
from safetensors.numpy import load_file

NPUS = Path(os.environ.get("NPUS", Path(__file__).parents[2] / "build/npus"))
COMPRESSED = "mobilenetv2_100"
MANY_SAMPLES = "mobilenetv3_small_100"


class Goal(NamedTuple):
    agreement: float
    decibels: float
    cycle_ratio: float
    int8_cycles: float  # modelled on ethos-u55-128, of the all-int8 model that release 0.1 makes


GOALS = {
    "mobilenetv3_small_100": Goal(agreement=0.95, decibels=18, cycle_ratio=1.15, int8_cycles=3.72e6),
    "mobilenetv2_100": Goal(agreement=0.97, decibels=20, cycle_ratio=1.02, int8_cycles=7.26e6),
    "vit_tiny": Goal(agreement=0.95, decibels=18, cycle_ratio=0.90, int8_cycles=30.7e6),
}


class Images(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.images = iter(images)

    def get_next(self):
        image = next(self.images, None)
        return None if image is None else {"x": image[None]}


def run_onnx(path, images):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Without this, 8-bit products saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    return np.stack([session.run(None, {"x": image[None]})[0] for image in images])


def npus(folder, *arguments):
    subprocess.run([NPUS, *arguments], cwd=folder, check=True, capture_output=True)


def quantise(folder, name, samples, *flags):
    """Returns the seconds of CPU time, and the megabytes of memory."""
    usage = usage_of([NPUS, "quantize", f"{name}.npus", "-i", samples, "--io", "int8", "-o", "q.npus", *flags], folder)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure_ours(folder, name, exact, *flags):
    """Returns the seconds of CPU time, and the bytes of flash."""
    seconds, megabytes = quantise(folder, name, "calibration.npy", *flags)
    npus(folder, "compile", "q.npus", "--target", "ethos-u55-128", "--stats", "stats.json")
    npus(folder, "run", "q.npus", "-i", "evaluation.npy", "-o", "logits.npy")
    figures = json.loads((folder / "stats.json").read_text())
    # The last type in the text is that of the logits.
    scale, zero_point = re.findall(r"int8\(([\d.e-]+)(?:, (-?\d+))?\)", (folder / "q.npus").read_text())[-1]
    agreement, ratio = compare(
        exact, (np.load(folder / "logits.npy").astype(int) - int(zero_point or 0)) * float(scale)
    )
    print(
        f"  {' '.join(['npus', *flags]):16} {agreement:6.1%} {ratio:5.1f} dB; {figures['cycles']:,} modelled cycles,",
        f"{figures['cycles'] / GOALS[name].int8_cycles:.2f} of 0.1's;",
        f"{figures['sram_bytes']:,} bytes of SRAM, {figures['flash_bytes']:,} of flash,",
        f"{len(figures['cpu_operators'])} operators on the CPU; {seconds:.0f} s of CPU time",
        f"and {megabytes:.0f} MB to quantise",
        flush=True,
    )
    return seconds, figures["flash_bytes"]


def measure(data, name, folder):
    write_network(data, name, folder)
    calibration, images = (np.load(folder / f"{part}.npy", mmap_mode="r") for part in ("calibration", "evaluation"))
    onnx.save(onnx_model(name, load_file(folder / f"{NETWORKS[name].repository}.safetensors")), folder / "float.onnx")
    exact = run_onnx(folder / "float.onnx", images)
    np.save(folder / "first.npy", images[:1])
    npus(folder, "run", f"{name}.npus", "-i", "first.npy", "-o", "logits.npy")
    assert compare(exact[:1], np.load(folder / "logits.npy"))[1] > 60, "the two float models differ"

    print(f"{name}: agreement with the float model, and the logits' signal to noise", flush=True)
    goal = GOALS[name]
    print(f"  {'the goal':16} {goal.agreement:6.1%} {goal.decibels:5.1f} dB; {goal.cycle_ratio:.2f} of 0.1's cycles")
    seconds, flash = measure_ours(folder, name, exact)
    if name == COMPRESSED:
        _, compressed = measure_ours(folder, name, exact, "--compress")
        print(f"  --compress takes {1 - compressed / flash:.0%} off the flash; the goal is 20%, at 93% agreement")
    if name == MANY_SAMPLES:
        np.save(folder / "many.npy", np.tile(calibration, (10, 1, 1, 1)))
        many_seconds, megabytes = quantise(folder, name, "many.npy")
        print(f"  ten times the samples take {many_seconds / seconds:.1f} times the time, and {megabytes:.0f} MB")
    quantization.quantize_static(folder / "float.onnx", folder / "int8.onnx", Images(calibration), per_channel=True)
    agreement, ratio = compare(exact, run_onnx(folder / "int8.onnx", images))
    print(f"  {'ONNX Runtime':16} {agreement:6.1%} {ratio:5.1f} dB", flush=True)


def main():
    if not os.environ.get("NPUS_TEST_DATA"):
        print("skipped: NPUS_TEST_DATA is not set")
        return
    for name in sys.argv[1:] or NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(os.environ["NPUS_TEST_DATA"]), name, Path(folder))


if __name__ == "__main__":
    main()
