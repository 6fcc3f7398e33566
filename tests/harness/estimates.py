"""How far the figures of `--random-weights` are from those of a model with its real weights."""

import json
import re
import subprocess

from safetensors.numpy import load_file

FIGURES = ("sram_bytes", "cycles", "flash_bytes")


def strip_to_float(model):
    """Makes of an imported model what a person would write before training: floats, and declared weights."""
    weights = load_file(model.with_suffix(".safetensors"))
    model.with_suffix(".safetensors").unlink()
    text = re.sub(r",\s+int8\([^()]*\)\)\):", ', "float32")):', model.read_text(), count=1)
    text = re.sub(r",\s+(out_dtype=)?int8\([^()]*\)", "", text)
    model.write_text(re.sub(r'W\["(.*?)"\]', lambda key: f'W.tensor("{key[1]}", {weights[key[1]].shape})', text))


def estimate_over_real(program, tflite, quantised, folder):
    """Columns of FIGURES, for speed and then for size. The estimate is for the layers of `tflite`."""

    def figures(goal, *arguments):
        flags = ["--target", "ethos-u55-128", "--io", "int8", "--optimise", goal, "--stats", folder / "stats.json"]
        subprocess.run([program, "compile", *arguments, *flags], check=True, stdout=subprocess.DEVNULL)
        return json.loads((folder / "stats.json").read_text())

    subprocess.run([program, "import", tflite, "-o", folder / "declared.npus"], check=True)
    strip_to_float(folder / "declared.npus")
    columns = ""
    for goal in ("speed", "size"):
        real, estimate = figures(goal, quantised), figures(goal, folder / "declared.npus", "--random-weights")
        columns += "".join(f"{estimate[figure] / real[figure]:8.3f}" for figure in FIGURES)
    return columns


def print_heading(left):
    print(f"{'':{len(left)}}{'estimate over real, for speed':>30}{'and for size':>18}")
    print(left + f"{'SRAM':>8}{'cycles':>8}{'flash':>8}" * 2)
