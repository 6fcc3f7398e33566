"""Schedules: whatever the goal, budget or memory mode, the outputs stay exact, and the promise about SRAM is kept."""

import re

import numpy as np
import pytest
from harness.compiled import assert_gives, board, compile_model
from harness.random_networks import random_network
from harness.tflite_builder import reference
from harness.vela import TARGETS

MEMORY_MODES = ["Shared_Sram", "Shared_Sram", "Sram_Only", "Dedicated_Sram"]
SHARDS = 4


def least_sram(npus, target, *flags):
    """The size that npus says is the least for model.tflite."""
    refusal = npus("compile", "model.tflite", "--target", target, "-o", "out.tflite", "--sram", 1, *flags, status=1)
    return int(re.search(r"the least is (\d+)", refusal.stderr)[1])


def check_network(npus, seed):
    content, inputs = random_network(seed)
    (npus.folder / "model.tflite").write_bytes(content)
    expected = reference(content, inputs)
    rng = np.random.default_rng(seed)
    target, memory_mode = TARGETS[seed % len(TARGETS)], rng.choice(MEMORY_MODES)
    flags = board(target, memory_mode)

    roomy = compile_model(npus, "model.tflite", target, "--optimise", rng.choice(["speed", "size"]), *flags)
    assert_gives(npus, inputs, expected, *flags)
    least = 1 if memory_mode == "Dedicated_Sram" else least_sram(npus, target, *flags)
    for limit in (least, int(rng.integers(least, max(least, roomy["sram_bytes"]), endpoint=True))):
        assert compile_model(npus, "model.tflite", target, "--sram", limit, *flags)["sram_bytes"] <= limit
        assert_gives(npus, inputs, expected, *flags)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_networks_are_exact_under_any_budget(npus, full, shard):
    for seed in range(shard, 2000 if full else 32, SHARDS):
        try:
            check_network(npus, seed)
        except AssertionError as error:
            raise AssertionError(f"random_network({seed})") from error
