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


def measure_ours(folder, name, exact, *flags):
    usage = usage_of(
        [NPUS, "quantize", f"{name}.npus", "-i", "calibration.npy", "--io", "int8", "-o", "q.npus", *flags], folder
    )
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
        f"{figures['sram_bytes']:,} bytes of SRAM, {figures['flash_bytes']:,} of flash,",
        f"{len(figures['cpu_operators'])} operators on the CPU; {usage.ru_utime + usage.ru_stime:.0f} s of CPU time",
        f"and {usage.ru_maxrss / 1024:.0f} MB to quantise",
        flush=True,
    )


def measure(data, name, folder):
    write_network(data, name, folder)
    calibration, images = (np.load(folder / f"{part}.npy", mmap_mode="r") for part in ("calibration", "evaluation"))
    onnx.save(onnx_model(name, load_file(folder / f"{NETWORKS[name].repository}.safetensors")), folder / "float.onnx")
    exact = run_onnx(folder / "float.onnx", images)
    np.save(folder / "first.npy", images[:1])
    npus(folder, "run", f"{name}.npus", "-i", "first.npy", "-o", "logits.npy")
    assert compare(exact[:1], np.load(folder / "logits.npy"))[1] > 60, "the two float models differ"

    print(f"{name}: agreement with the float model, and the logits' signal to noise", flush=True)
    measure_ours(folder, name, exact)
    if name == COMPRESSED:
        measure_ours(folder, name, exact, "--compress")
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
