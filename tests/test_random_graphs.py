"""Random TFLite graphs are exact on every Ethos-U, in every mode and budget, with no more on the CPU than Vela."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from harness import vela
from harness.compiled import assert_gives, compile_model, repeating_kernels
from harness.random_graphs import DTYPES, MAKERS, random_graph
from harness.tflite_builder import reference

QUICK_GRAPHS, ALL_GRAPHS = 200, 5000
BATCH = 50


def cpu_operator_count(path):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    return sum(model.operatorCodes[op.opcodeIndex].customCode != b"ethos-u" for op in model.subgraphs[0].operators)


def compile_in_any_mode(npus, rng, target):
    mode = rng.choice(["speed", "size", "budget"])
    stats = compile_model(npus, "model.tflite", target, "--optimise", "speed" if mode == "speed" else "size")
    if mode == "budget" and stats["sram_bytes"]:
        budget = int(stats["sram_bytes"] * rng.uniform(1, 1.5))
        stats = compile_model(npus, "model.tflite", target, "--sram", budget)
        assert stats["sram_bytes"] <= budget
    return stats


def check_graph(npus, seed, **choices):
    """Everything about the case follows from the seed, which a failure names."""
    content, inputs = random_graph(seed, **choices)
    source = npus.folder / "model.tflite"
    source.write_bytes(content)
    rng = np.random.default_rng(seed)
    target = rng.choice(vela.TARGETS).item()
    case = f"seed {seed}, {target}, {choices}"
    try:
        stats = compile_in_any_mode(npus, rng, target)
        assert_gives(npus, inputs, reference(content, inputs))
        assert not repeating_kernels(npus)
    except AssertionError as failure:
        raise AssertionError(f"{case}: {failure}") from None

    if stats["cpu_operators"]:
        try:
            allowed = cpu_operator_count(vela.build(source, target))
        except vela.VelaError:
            return
        assert cpu_operator_count(npus.folder / "out.tflite") <= allowed, (case, stats["cpu_operators"])


@pytest.mark.slow
@pytest.mark.parametrize("operator", MAKERS)
def test_each_operator_alone(npus, full, operator):
    for dtype in DTYPES:
        for seed in range(30 if full else 2):
            if random_graph(seed, dtype, [operator], 1):
                check_graph(npus, seed, dtype=dtype, operators=[operator], length=1)


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(QUICK_GRAPHS // BATCH))
def test_graphs(npus, full, batch):
    for seed in range(batch, ALL_GRAPHS if full else QUICK_GRAPHS, QUICK_GRAPHS // BATCH):
        check_graph(npus, seed)


def test_a_few_graphs_in_every_build(npus):
    for seed in range(ALL_GRAPHS, ALL_GRAPHS + 20):
        check_graph(npus, seed)
