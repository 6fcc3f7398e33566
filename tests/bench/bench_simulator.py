"""Times the Ethos-U simulator, with its checks on, beside TFLite's reference kernels.

Ours is the whole of `npus run`: starting, reading the file, checking the streams, decoding the weights and one
inference. Theirs is one `invoke` of an interpreter that is loaded already. Each is the least CPU time of several
runs, taken in turns.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from harness import vela
from harness.compiled import stored
from harness.large import cpu_seconds

ROOT = Path(__file__).parents[2]
MODELS = ["mobilenet_v2_uint8", "yolo_fastest_person", "selfie_segmenter", "vit_flowers"]
TARGET = "ethos-u55-128"


def time_simulator(program, model, compiled, folder):
    expected = stored(model, "out")
    outputs = [folder / f"out{index}.npy" for index in range(len(expected))]
    command = [program, "run", compiled, "-i", model.with_suffix(".in0.npy"), *(f"-o{path}" for path in outputs)]
    seconds = cpu_seconds(command, 1)
    for path, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(np.load(path), wanted)
    return seconds


def time_reference(interpreter, model):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], stored(model, "in")[0])
    start = time.process_time()
    interpreter.invoke()
    return time.process_time() - start


def measure(program, model, folder, repeats):
    """Seconds for the reference kernels, for our stream and for Vela's."""
    ours = folder / "ours.tflite"
    subprocess.run([program, "compile", model, "--target", TARGET, "-o", ours], check=True, capture_output=True)
    streams = [ours, vela.build(model, TARGET)]
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF, num_threads=1)
    interpreter.allocate_tensors()
    rounds = [
        [time_reference(interpreter, model), *(time_simulator(program, model, stream, folder) for stream in streams)]
        for _ in range(repeats)
    ]
    return np.min(rounds, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/npus")
    parser.add_argument("--repeats", type=int, default=15)
    options = parser.parse_args()
    if not os.environ.get("NPUS_TEST_DATA"):
        print("skipped: NPUS_TEST_DATA is not set")
        return
    print("| model | reference kernels | simulator on our stream | on Vela's stream |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            model = Path(os.environ["NPUS_TEST_DATA"]).resolve() / f"models/{name}.tflite"
            reference, *simulated = measure(options.program, model, Path(folder), options.repeats)
            cells = [f"{1e3 * seconds:.0f} ms, {reference / seconds:.1f} times as fast" for seconds in simulated]
            print(f"| `{name}` | {1e3 * reference:.0f} ms | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
