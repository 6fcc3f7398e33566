"""Our streams for the Ethos-U85 are exact, over its five sizes and the memory modes."""

import numpy as np
import pytest
from harness import vela
from harness.compiled import assert_gives, compile_model, stored
from harness.random_graphs import DTYPES, MAKERS, random_graph
from harness.tflite_builder import reference
from test_random_graphs import assert_no_more_on_the_cpu, compile_in_any_mode
from test_simulator import MODELS

QUICK_GRAPHS, ALL_GRAPHS = 60, 5000
BATCHES = 4
MEMORY_MODES = ["Dedicated_Sram_384KB", "Shared_Sram", "Sram_Only"]


def check_graph(npus, seed, **choices):
    """Everything about the case follows from the seed, which a failure names."""
    content, inputs = random_graph(seed, **choices)
    (npus.folder / "model.tflite").write_bytes(content)
    rng = np.random.default_rng(seed)
    target = rng.choice(vela.U85_TARGETS).item()
    flags = ["--memory-mode", rng.choice(MEMORY_MODES).item()]
    try:
        stats = compile_in_any_mode(npus, rng, target, flags)
        assert_gives(npus, inputs, reference(content, inputs))
        assert_no_more_on_the_cpu(npus, target, stats)
    except AssertionError as failure:
        raise AssertionError(f"seed {seed}, {target}, {choices}: {failure}") from None


@pytest.mark.slow
@pytest.mark.parametrize("operator", MAKERS)
def test_each_operator_alone(npus, full, operator):
    first = 100 * list(MAKERS).index(operator)
    for seed in range(first, first + (30 if full else 1)):
        dtype = DTYPES[seed % len(DTYPES)]
        if random_graph(seed, dtype, [operator], 1):
            check_graph(npus, seed, dtype=dtype, operators=[operator], length=1)


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(BATCHES))
def test_graphs(npus, full, batch):
    for seed in range(batch, ALL_GRAPHS if full else QUICK_GRAPHS, BATCHES):
        check_graph(npus, seed, at_limits=seed % 13 == 0)


@pytest.mark.parametrize("name", MODELS)
def test_models_give_the_stored_outputs(npus, data, full, name):
    """The quick share takes the sizes and modes in turn."""
    model = data / f"models/{name}.tflite"
    builds = [(target, mode) for mode in MEMORY_MODES for target in vela.U85_TARGETS]
    for target, mode in builds if full else [builds[MODELS.index(name) % len(builds)]]:
        compile_model(npus, model, target, "--memory-mode", mode, "--no-verify")
        assert_gives(npus, stored(model, "in"), stored(model, "out"))
