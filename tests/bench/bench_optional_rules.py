"""What ten optional rules cost in compile time, and what they gain, on each of the public models."""

import json
import os
import subprocess
from pathlib import Path

from harness.large import cpu_seconds

NPUS = Path(__file__).parents[2] / "build/npus"
RULES = ["--rules", Path(__file__).with_name("optional_rules.npus")]
REPEATS, GOAL = 7, 2


def statistics(command):
    return json.loads(subprocess.run([*command, "--stats", "-"], capture_output=True, check=True).stdout)


def main():
    print(f"{'model':24} firings  cycles  compile time (goal: at most {GOAL})")
    for model in sorted(Path(os.environ["NPUS_TEST_DATA"]).glob("models/*.tflite")):
        plain = [NPUS, "compile", model, "--target", "ethos-u55-128"]
        with_rules = statistics(plain + RULES)
        firings = sum(rule["firings"] for rule in with_rules["rules"])
        cycles = with_rules["cycles"] / statistics(plain)["cycles"]
        time = cpu_seconds(plain + RULES, REPEATS) / cpu_seconds(plain, REPEATS)
        print(f"{model.stem:24} {firings:7} {cycles:7.3f} {time:13.2f}")


if __name__ == "__main__":
    main()
