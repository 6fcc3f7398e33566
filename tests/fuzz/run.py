"""Fuzzes each reader with libFuzzer under ASan and UBSan: `./build.sh fuzz [SECONDS] [READER]...`.

The corpus stays in build/fuzz/corpus, and what crashes or hangs goes to build/fuzz/faults. Once its fault is mended,
a small input belongs in tests/fuzz/inputs/READER, which the tests replay.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from fuzz.seeds import READERS, ROOT, write_onnx_seeds, write_seeds

WORK = ROOT / "build/fuzz"
# A request for more memory than this fails, as it would under a cap.
SANITIZER = "allocator_may_return_null=1:max_allocation_size_mb=256:quarantine_size_mb=32:malloc_context_size=2"
LIMITS = ["-timeout=60", "-rss_limit_mb=4096", "-malloc_limit_mb=100000000", "-len_control=20"]
# A run takes time in proportion to its text, and a short program reaches all that a long one does.
LONGEST = {"source": 1500, "rules": 1500, "server": 5000}


def fuzz(reader, seconds):
    corpus = WORK / "corpus" / reader
    command = [
        WORK / "tests/fuzz_readers",
        corpus,
        f"-max_total_time={seconds}",
        f"-max_len={LONGEST.get(reader, 16384)}",
        *LIMITS,
    ]
    # On inputs that reach this many edges, the entropic schedule takes more time than the runs do.
    command += [f"-artifact_prefix={WORK}/faults/{reader}-", "-print_final_stats=1", "-entropic=0"]
    environment = os.environ | {"NPUS_READER": reader, "ASAN_OPTIONS": SANITIZER}
    with (WORK / f"{reader}.log").open("w") as log:
        status = subprocess.run(command, cwd=WORK / "empty", env=environment, stderr=log, check=False).returncode
    text = (WORK / f"{reader}.log").read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", text) or [0]
    edges = re.findall(r"cov: (\d+)", text) or [0]
    verdict = f"FAULT: see {WORK / reader}.log" if status else "clean"
    print(f"{reader:12} {int(runs[-1]):12,} runs {int(edges[-1]):8,} edges  {verdict}", flush=True)
    return status == 0


def main():
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 600
    for folder in ("empty", "faults"):
        (WORK / folder).mkdir(exist_ok=True)
    write_seeds(ROOT / "build/npus", WORK / "corpus")
    write_onnx_seeds(WORK / "corpus")
    with ThreadPoolExecutor(int(os.environ.get("NPUS_FUZZ_JOBS", os.cpu_count()))) as pool:
        return not all(list(pool.map(lambda reader: fuzz(reader, seconds), sys.argv[2:] or READERS)))


if __name__ == "__main__":
    sys.exit(main())
