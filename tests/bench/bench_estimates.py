"""How far `--random-weights` is from the figures of real, trained models.

Each int8 model is imported and stripped to what a person would write before training: floats, and declared weights.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
MODELS = [
    "micro_speech",
    "mlperf_ad",
    "mlperf_ic",
    "mlperf_kws",
    "mlperf_sww",
    "mlperf_vww",
    "yolo_fastest_face",
    "yolo_fastest_person",
]
FIGURES = ("sram_bytes", "cycles", "flash_bytes")


def strip_to_float(model):
    weights = load_file(model.with_suffix(".safetensors"))
    model.with_suffix(".safetensors").unlink()
    text = re.sub(r",\s+int8\([^()]*\)\)\):", ', "float32")):', model.read_text(), count=1)
    text = re.sub(r",\s+(out_dtype=)?int8\([^()]*\)", "", text)
    model.write_text(re.sub(r'W\["(.*?)"\]', lambda key: f'W.tensor("{key[1]}", {weights[key[1]].shape})', text))


def ratios(program, model, goal, folder):
    def figures(*arguments):
        command = [
            program,
            "compile",
            *arguments,
            "--target",
            "ethos-u55-128",
            "--optimise",
            goal,
            "--stats",
            folder / "stats.json",
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads((folder / "stats.json").read_text())

    subprocess.run([program, "import", model, "-o", folder / "net.npus"], check=True)
    strip_to_float(folder / "net.npus")
    real, estimate = figures(model), figures(folder / "net.npus", "--random-weights", "--io", "int8")
    return [estimate[figure] / real[figure] for figure in FIGURES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/npus")
    parser.add_argument("--data", type=Path, default=os.environ.get("NPUS_TEST_DATA"))
    arguments = parser.parse_args()
    if not arguments.data:
        print("skipped: give --data, or set NPUS_TEST_DATA")
        return
    print(f"{'':22}{'--optimise speed':>24}{'--optimise size':>24}")
    print(f"{'estimate over real':22}" + f"{'SRAM':>8}{'cycles':>8}{'flash':>8}" * 2)
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            model = arguments.data / "models" / f"{name}.tflite"
            found = [
                ratio for goal in ("speed", "size") for ratio in ratios(arguments.program, model, goal, Path(folder))
            ]
            print(f"{name:22}" + "".join(f"{ratio:8.3f}" for ratio in found))


if __name__ == "__main__":
    main()
