"""How the time and memory of a compile grow with the buffers that are in use at once: ten times as many."""

import sys
import tempfile
from pathlib import Path

from harness.large import cpu_seconds, peak_kilobytes

NPUS = Path(__file__).parents[2] / "build/npus"
COUNTS, REPEATS, MAX_RATIO = (1000, 10_000), 3, 12

CHAIN = """
from nn.nhwc import int8


@R.function
def main(x: R.Tensor((1, 4, 4, 16), int8(0.1))):
    kept = []
    for _ in range({count}):
        x = R.nn.max_pool2d(x, 3, padding=1, layout="NHWC")
        kept.append(x)
"""
ENDINGS = {
    "read again last first": "    for y in reversed(kept):\n        x = R.maximum(x, y)\n    return x\n",
    "read again in order": "    for y in kept:\n        x = R.maximum(x, y)\n    return x\n",
    "all outputs": "    return kept\n",
}


def main():
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name, ending in ENDINGS.items():
            seconds, kilobytes = [], []
            for count in COUNTS:
                model = Path(folder, "model.npus")
                model.write_text(CHAIN.format(count=count) + ending)
                command = [NPUS, "compile", model, "--target", "ethos-u55-128", "-o", Path(folder, "out.tflite")]
                seconds.append(cpu_seconds(command, REPEATS))
                kilobytes.append(peak_kilobytes(command))
            time_ratio, memory_ratio = seconds[1] / seconds[0], kilobytes[1] / kilobytes[0]
            ratios += [time_ratio, memory_ratio]
            print(
                f"{name}: {COUNTS[0]} buffers take {seconds[0]:.3f} s and {kilobytes[0] // 1024} MiB; "
                f"ten times as many {time_ratio:.1f}x the time and {memory_ratio:.1f}x the memory"
            )
    if max(ratios) > MAX_RATIO:
        sys.exit(f"ten times the buffers must cost at most {MAX_RATIO} times as much")


if __name__ == "__main__":
    main()
