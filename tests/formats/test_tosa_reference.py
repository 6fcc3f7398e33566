"""Random TOSA graphs against TOSA's reference model, and graphs that must be refused."""

import numpy as np
import pytest
from harness.compiled import assert_gives, compile_model
from harness.tosa_graphs import RandomGraph, Writer

GROUPS = 4
TARGETS = ["ethos-u55-128", "ethos-u85-256", "ethos-u55-32", "ethos-u65-256"]


def graphs(npus, seeds, for_npu):
    """Writes each graph in turn, and gives it with its outputs. A few have none, as TOSA leaves them undefined."""
    defined = 0
    for seed in seeds:
        graph = RandomGraph(seed, for_npu)
        if (expected := graph.reference(graph.file)) is not None:
            defined += 1
            print(f"seed {seed}")
            (npus.folder / "graph.tosa").write_bytes(graph.file)
            yield graph, expected
    assert defined >= 0.95 * len(seeds)


@pytest.mark.parametrize("group", range(GROUPS))
def test_random_graphs_run_whole_on_an_ethos_u(npus, full, group):
    for graph, expected in graphs(npus, range(group, 2040 if full else 80, GROUPS), for_npu=True):
        assert compile_model(npus, "graph.tosa", TARGETS[group], "--no-verify")["cpu_operators"] == []
        assert_gives(npus, graph.inputs, expected)


@pytest.mark.parametrize("target", [None, "cube-npu"])
def test_every_operator_of_the_integer_profile(npus, full, target):
    seen = set()
    for graph, expected in graphs(npus, range((500 if full else 30) * (1 if target else 4)), for_npu=False):
        if target:
            compile_model(npus, "graph.tosa", target, "--no-verify", output="out.npub")
        assert_gives(npus, graph.inputs, expected, compiled="out.npub" if target else "graph.tosa")
        seen |= graph.operators
    assert len(seen) == 52 or target or not full


def refusal(npus, writer, *outputs):
    (npus.folder / "graph.tosa").write_bytes(writer.finish(*outputs))
    return npus("check", "graph.tosa", status=1).stderr


def test_all_that_cannot_be_imported_is_listed_in_one_run(npus):
    writer = Writer()
    x, words = writer.input(np.zeros(4, "float32")), writer.input(np.zeros(4, "int32"))
    wrong = writer.add("ABS", [words], (5,), "int32")
    shifted = writer.add("MUL", [wrong, wrong, writer.input(np.zeros(1, "int8"))], (5,), "int32")
    message = refusal(npus, writer, writer.add("TANH", [x], (4,), "float32"), shifted)
    assert "`input_1`: it has float32 values, and npus reads only TOSA's integer profile" in message
    assert "`abs_3` (ABS): it gives (4,) int32 where the file says (5,) int32" in message
    assert "(MUL): its shift must be constant" in message
    assert "(TANH): it is no operator of TOSA's integer profile" in message


@pytest.mark.parametrize(
    ("shape", "version", "cause"),
    [
        ((4,), (0, 80), "TOSA version 0.80, and npus reads version 1"),
        ((1,) * 7, (1, 0), "rank of at most 6"),
        ((-1, 3), (1, 1), "length is not fixed"),
        ((2**16, 2**16), (1, 0), "larger than 2 GiB"),
    ],
)
def test_limits(npus, shape, version, cause):
    writer = Writer(version)
    x = writer.declare("x", shape, "int8")
    writer.block.addInput(x.name)
    assert cause in refusal(npus, writer, x)
