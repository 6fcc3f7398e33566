"""How far `--random-weights` is from the figures of real, trained models.

Each int8 model is imported and stripped to what a person would write before training: floats, and declared weights.
"""

import argparse
import os
import tempfile
from pathlib import Path

from harness.estimates import estimate_over_real, print_heading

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/npus")
    parser.add_argument("--data", type=Path, default=os.environ.get("NPUS_TEST_DATA"))
    arguments = parser.parse_args()
    if not arguments.data:
        print("skipped: give --data, or set NPUS_TEST_DATA")
        return
    print_heading(f"{'model':22}")
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            model = arguments.data / "models" / f"{name}.tflite"
            print(f"{name:22}{estimate_over_real(arguments.program, model, model, Path(folder))}")


if __name__ == "__main__":
    main()
