"""Random TFLite graphs are exact on every Ethos-U, in every mode and budget, with no more on the CPU than Vela."""

import re
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from harness import vela
from harness.compiled import assert_gives, board, compile_model, repeating_kernels
from harness.random_graphs import ALL_MAKERS, DTYPES, MAKERS, random_graph
from harness.tflite_builder import reference

QUICK_GRAPHS, ALL_GRAPHS = 200, 5000
BATCH = 50
MEMORY_MODES = ["Shared_Sram", "Sram_Only", "Dedicated_Sram"]


def cpu_operator_count(path):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    return sum(model.operatorCodes[op.opcodeIndex].customCode != b"ethos-u" for op in model.subgraphs[0].operators)


def compile_in_any_mode(npus, rng, target, flags):
    mode = rng.choice(["speed", "size", "budget"])
    stats = compile_model(npus, "model.tflite", target, "--optimise", "speed" if mode == "speed" else "size", *flags)
    if mode == "budget" and stats["sram_bytes"]:
        budget = int(stats["sram_bytes"] * rng.uniform(1, 1.5))
        stats = compile_model(npus, "model.tflite", target, "--sram", budget, *flags)
        assert stats["sram_bytes"] <= budget
    return stats


def assert_no_more_on_the_cpu(npus, target, stats, model="model.tflite"):
    if not stats["cpu_operators"]:
        return
    try:
        allowed = cpu_operator_count(vela.build(npus.folder / model, target))
    except vela.VelaError:
        return
    assert cpu_operator_count(npus.folder / "out.tflite") <= allowed, stats["cpu_operators"]


def check_graph(npus, seed, **choices):
    """Everything about the case follows from the seed, which a failure names."""
    content, inputs = random_graph(seed, **choices)
    (npus.folder / "model.tflite").write_bytes(content)
    rng = np.random.default_rng(seed)
    target = rng.choice(vela.TARGETS).item()
    flags = board(target, rng.choice(MEMORY_MODES)) if rng.random() < 0.25 else []
    try:
        stats = compile_in_any_mode(npus, rng, target, flags)
        assert_gives(npus, inputs, reference(content, inputs), *flags)
        assert not repeating_kernels(npus)
        assert_no_more_on_the_cpu(npus, target, stats)
    except AssertionError as failure:
        raise AssertionError(f"seed {seed}, {target}, {choices}: {failure}") from None


@pytest.mark.slow
def test_every_operator_that_vela_takes_is_drawn(tmp_path):
    subprocess.run([sys.executable, "-m", "ethosu.vela", "--supported-ops-report"], cwd=tmp_path, check=True)
    table = (tmp_path / "SUPPORTED_OPS.md").read_text().split("## Ethos-U55 and Ethos-U65 TFLite Summary Table")[1]
    listed = set(re.findall(r"^\| ([A-Z][A-Z0-9_]+) \|", table.split("\n## ")[0], re.MULTILINE))
    assert listed - set(ALL_MAKERS) == {"UNIDIRECTIONAL_SEQUENCE_LSTM"}, "which test_lowering.py draws"


@pytest.mark.slow
@pytest.mark.parametrize("operator", ALL_MAKERS)
def test_types_that_the_reference_lacks_are_as_in_the_interpreter(npus, full, operator):
    for dtype in [dtype for dtype in DTYPES if not random_graph(0, dtype, [operator], 1)]:
        for seed in range(10 if full else 1):
            (npus.folder / "model.tflite").write_bytes(random_graph(seed, dtype, [operator], 1, any_type=True)[0])
            stats = compile_model(npus, "model.tflite", "ethos-u55-128")
            assert_no_more_on_the_cpu(npus, "ethos-u55-128", stats)
            if not stats["cpu_operators"]:
                compile_model(npus, "model.tflite", "ethos-u55-128", "--verify")


@pytest.mark.slow
@pytest.mark.parametrize("operator", MAKERS)
def test_each_operator_alone(npus, full, operator):
    for dtype in DTYPES:
        for seed in range(30 if full else 2):
            if random_graph(seed, dtype, [operator], 1):
                check_graph(npus, seed, dtype=dtype, operators=[operator], length=1)


@pytest.mark.slow
@pytest.mark.parametrize("operator", MAKERS)
def test_each_operator_at_the_limits(npus, full, operator):
    choices = {"operators": [operator], "length": 1, "at_limits": True}
    first = 100 * list(MAKERS).index(operator)
    for seed in range(first, first + (20 if full else 1)):
        if random_graph(seed, **choices):
            check_graph(npus, seed, **choices)


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(QUICK_GRAPHS // BATCH))
def test_graphs(npus, full, batch):
    for seed in range(batch, ALL_GRAPHS if full else QUICK_GRAPHS, QUICK_GRAPHS // BATCH):
        check_graph(npus, seed, at_limits=seed % 13 == 0)


def test_a_few_graphs_in_every_build(npus):
    for seed in range(ALL_GRAPHS, ALL_GRAPHS + 20):
        check_graph(npus, seed)
