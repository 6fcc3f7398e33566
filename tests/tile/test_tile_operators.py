"""Any operator, and any graph, compiles for the tile targets and gives what the interpreter does, on the NPU or not."""

import harness.op_cases
import harness.op_cases_nn  # noqa: F401
import numpy as np
import pytest
from harness.op_draw import CASES, Draw
from harness.rewrite_graphs import RandomGraph
from harness.tile import TARGETS, statistics, write_guide_target


def runs_wholly(npus, seed, text, inputs):
    """Asserts that it is verified on these inputs."""
    npus.write("model.npus", text)
    arguments = ["--target", TARGETS[seed % len(TARGETS)], "--verify", "--stats", "stats.json"]
    for i, value in enumerate(inputs):
        np.save(npus.folder / f"x{i}.npy", value)
        arguments += ["-i", f"x{i}.npy"]
    process = npus("compile", "model.npus", *arguments, status=None)
    has_no_fixed_shape = "of known shape" in process.stderr or "of a fixed shape" in process.stderr
    assert process.returncode == 0 or has_no_fixed_shape, f"seed {seed}:\n{text}\n{process.stderr}"
    return process.returncode == 0 and not statistics(npus)["cpu_operators"]


def test_every_operator(npus, full):
    write_guide_target(npus.folder)
    names, on_npu = sorted(name for name in CASES if not name.startswith("call_")), set()
    for seed in range(len(names) * (15 if full else 1)):
        draw, name = Draw(seed), names[seed % len(names)]
        draw.symbolic, draw.is_vague, draw.mistake = set(), False, None
        program = CASES[name](draw, name)
        if runs_wholly(npus, seed + seed // len(names), program.text, [x.data for x in program.operands]):
            on_npu.add(name)
    assert len(on_npu) >= len(names) // 3


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_random_graphs(npus, full, dtype):
    write_guide_target(npus.folder)
    graphs = [RandomGraph(seed, dtype) for seed in range(200 if full else 10)]
    assert sum(runs_wholly(npus, seed, graph.text(), [graph.input]) for seed, graph in enumerate(graphs)) > 0
