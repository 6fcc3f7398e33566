"""Our streams for the Ethos-U85 are exact, over its five sizes and the memory modes, and use no unlisted setting."""

import re

import numpy as np
import pytest
import register_settings
from conftest import ROOT
from harness import vela
from harness.compiled import assert_gives, compile_model, stored
from harness.random_graphs import DTYPES, MAKERS, random_graph
from harness.tflite_builder import reference
from test_random_graphs import assert_no_more_on_the_cpu, compile_in_any_mode

QUICK_GRAPHS, ALL_GRAPHS = 60, 5000
BATCHES = 4
MEMORY_MODES = ["Dedicated_Sram_384KB", "Shared_Sram", "Sram_Only"]
BUILDS = [(target, mode) for mode in MEMORY_MODES for target in vela.U85_TARGETS]
# For each folder of the test data, the files that have stored outputs.
SHARED = ["models/*.tflite", "more-models/*.tflite", "cases/tflite/*.tflite", "tosa/*.tosa"]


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


@pytest.mark.slow
def test_a_limit_that_size_meets_is_met(npus):
    """This layer is smallest with an optional rule that does not pay for speed."""
    content, _ = random_graph(10563, operators=["FULLY_CONNECTED"], length=1, at_limits=True)
    (npus.folder / "model.tflite").write_bytes(content)
    for mode in MEMORY_MODES[1:]:
        build = [npus, "model.tflite", "ethos-u85-512", "--memory-mode", mode]
        least = compile_model(*build, "--optimise", "size")["sram_bytes"]
        assert compile_model(*build, "--sram", least)["sram_bytes"] <= least


@pytest.mark.slow
@pytest.mark.parametrize("pattern", SHARED)
def test_models_give_the_stored_outputs(npus, data, full, pattern):
    """The quick share takes the sizes and modes in turn."""
    models = sorted(data.glob(pattern))
    assert models
    for index, model in enumerate(models):
        for target, mode in BUILDS if full else [BUILDS[index % len(BUILDS)]]:
            stats = compile_model(npus, model, target, "--memory-mode", mode, "--no-verify")
            assert_gives(npus, stored(model, "in"), stored(model, "out"), "--memory-mode", mode)
            if model.suffix == ".tosa":
                assert stats["cpu_operators"] == []
            elif full:
                assert_no_more_on_the_cpu(npus, target, stats, model)


@pytest.mark.parametrize("name", ["mlperf_ic", "mnist_lstm"])
def test_a_model_is_exact_in_every_build(npus, data, name):
    model = data / f"models/{name}.tflite"
    compile_model(npus, model, "ethos-u85-512")
    assert_gives(npus, stored(model, "in"), stored(model, "out"))


@pytest.mark.slow
def test_the_docs_list_each_setting_that_only_we_use(npus, data, full):
    """The quick share is of the TOSA graphs, which use more of the chip than the other models do."""
    section = (ROOT / "docs/ethos-u85.md").read_text().partition("### Used, though no stream of Vela's has them")[2]
    listed = set(re.findall(r"`([^`]+)`", section.partition("\n#")[0]))
    models = register_settings.our_corpus(data, npus.folder) if full else register_settings.tosa_graphs(data)
    ours = register_settings.only_ours(npus.program, models, npus.folder)
    assert ours, "the comparison finds nothing"
    assert {setting: model for setting, model in ours.items() if setting not in listed} == {}
    assert not listed & register_settings.UNKNOWN
