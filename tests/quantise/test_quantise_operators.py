"""Any operator on floats is quantised, left in float or refused, and a result is as good as the summary says."""

import re

import numpy as np
import pytest
from harness import op_cases, op_cases_nn  # noqa: F401 - they fill CASES
from harness.op_draw import CASES, Draw

SAMPLES = 8


def draw_on_floats(op, seed):
    """The first static call from `seed` on whose first operand holds floats, or None."""
    for attempt in range(6):
        draw = Draw(seed * 6 + attempt)
        draw.symbolic, draw.is_vague, draw.mistake = set(), False, None
        program = CASES[op](draw, op)
        if program.is_pure and program.operands and program.operands[0].data.dtype.kind == "f":
            return program
    return None


def write_call(npus, program, rng, constant_count):
    """Writes the call, with that many of its last operands as constants. Returns the flags that give the samples."""
    params, lines, flags = [], [], []
    for index, operand in enumerate(program.operands):
        data = np.nan_to_num(operand.data, posinf=3, neginf=-3)
        if index >= len(program.operands) - constant_count:
            np.save(npus.folder / f"{operand.name}.npy", data)
            lines.append(f'{operand.name} = R.weights("{operand.name}.npy")')
            continue
        samples = [data * rng.uniform(0.5, 1, data.shape) if data.dtype.kind == "f" else data for _ in range(SAMPLES)]
        np.save(npus.folder / f"{operand.name}.npy", np.array(samples, data.dtype))
        params.append(f"{operand.name}: {operand.annotation}")
        flags += ["-i", f"{operand.name}.npy"]
    npus.write(
        "net.npus",
        "\n".join([*lines, "@R.function", f"def main({', '.join(params)}):", f"    return {program.call}\n"]),
    )
    return flags


@pytest.mark.slow
@pytest.mark.parametrize("op", sorted(op for op in CASES if not op.startswith("call_")))
def test_drawn_call(npus, full, op):
    for seed in range(6 if full else 1):
        program = draw_on_floats(op, seed)
        if not program:
            continue
        flags = write_call(npus, program, np.random.default_rng(seed), (seed + 1) % 2 * (len(program.operands) - 1))
        widths = ["--activations", "int16"] * (seed % 3 == 2)
        process = npus("quantize", "net.npus", *flags, *widths, "-o", "q.npus", status=None)
        if process.returncode:
            assert re.search("too far from|not finite|no samples|depends on the data|net.npus:", process.stderr)
            continue
        claimed = re.search(r"output 0: (\S+) dB", process.stdout)
        if not claimed or "output 1" in process.stdout:
            npus("check", "q.npus")
            continue
        for model in "net", "q":
            npus("run", f"{model}.npus", *flags, "-o", f"{model}_out.npy")
        exact, found = (np.load(npus.folder / f"{model}_out.npy").astype(float) for model in ("net", "q"))
        measured = 10 * np.log10(np.sum(exact**2) / np.sum((found - exact) ** 2))
        assert measured >= 18 and measured == pytest.approx(float(claimed[1]), abs=0.06)
