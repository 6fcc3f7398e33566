"""How the time and the memory of `npus quantize` grow with the number of samples."""

import tempfile
from pathlib import Path

import numpy as np
from harness.large import usage_of
from safetensors.numpy import save_file

NPUS = Path(__file__).parents[2] / "build/npus"
COUNTS, SHAPE = (600, 6000), (1, 96, 96, 3)
MODEL = f"""W = R.weights("net.safetensors")

@R.function
def main(x: R.Tensor({SHAPE}, "float32")):
    y = R.nn.relu(R.nn.conv2d(x, W["conv"], strides=2, data_layout="NHWC", kernel_layout="OHWI"))
    return R.linear(R.mean(y, (1, 2)), W["dense"])
"""


def write_samples(path, count, rng):
    """Writes a block at a time, since a child's peak memory starts from that of this process."""
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, *SHAPE)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(count // 10):
            file.write(rng.standard_normal((10, *SHAPE), "float32").tobytes())


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        weights = {
            "conv": rng.standard_normal((16, 3, 3, 3), "float32"),
            "dense": rng.standard_normal((10, 16), "float32"),
        }
        save_file(weights, folder / "net.safetensors")
        (folder / "net.npus").write_text(MODEL)
        usages = []
        for count in COUNTS:
            write_samples(folder / "samples.npy", count, rng)
            usages.append(usage_of([NPUS, "quantize", "net.npus", "-i", "samples.npy", "-o", "q.npus"], folder))
        megabytes = (folder / "samples.npy").stat().st_size / 1e6
    few, many = (usage.ru_utime + usage.ru_stime for usage in usages)
    print(f"{COUNTS[0]} samples take {few:.2f} s and at most {usages[0].ru_maxrss / 1024:.0f} MB")
    print(f"ten times as many, a file of {megabytes:.0f} MB, take {many / few:.1f}x the time", end=" ")
    print(f"and {usages[1].ru_maxrss / usages[0].ru_maxrss:.2f}x the memory")


if __name__ == "__main__":
    main()
