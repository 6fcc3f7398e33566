"""`npus check` beside TVM's parser on one function, start-up left out on both sides; then on far longer ones."""

import subprocess
import tempfile
import time
from pathlib import Path

import tvm
from harness.large import cpu_seconds, long_function

NPUS = Path(__file__).parents[2] / "build/npus"
COMPARED = 5000


def tvm_seconds(text):
    start = time.process_time()
    tvm.script.from_source(text)
    return time.process_time() - start


def measure(path, bindings):
    """Seconds and peak KiB. GNU time keeps Python's own memory out of that."""
    path.write_text(long_function(bindings))
    command = [NPUS, "check", path]
    peak = subprocess.run(["time", "-f%M", *command], capture_output=True, check=True).stderr
    return cpu_seconds(command, 20 if bindings <= 10**4 else 3), int(peak)


def main():
    tvm_seconds(long_function(10))
    theirs = min(tvm_seconds(long_function(COMPARED)) for _ in range(2))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.npus"
        idle_seconds, idle_kib = measure(path, 1)
        ours = measure(path, COMPARED)[0] - idle_seconds
        print(f"{COMPARED} bindings: npus {ours * 1e3:.1f} ms, TVM {theirs * 1e3:.0f} ms")
        print(f"TVM takes {theirs / ours:.0f} times as long")
        print(f"{'bindings':>10} {'µs each':>8} {'bytes each':>11}")
        for bindings in (10**4, 10**5, 10**6):
            seconds, kib = measure(path, bindings)
            each = (seconds - idle_seconds) * 1e6 / bindings
            print(f"{bindings:10} {each:8.2f} {(kib - idle_kib) * 1024 // bindings:11}")


if __name__ == "__main__":
    main()
