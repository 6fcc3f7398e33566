"""Schedules: whatever the goal, budget or memory mode, the outputs stay exact, and the promise about SRAM is kept."""

import itertools
import re

import numpy as np
import pytest
from harness import typical_models
from harness.compiled import assert_gives, board, compile_model
from harness.random_networks import random_network
from harness.tflite_builder import reference
from harness.vela import TARGETS

MEMORY_MODES = ["Shared_Sram", "Shared_Sram", "Sram_Only", "Dedicated_Sram"]
SHARDS = 4
SEED_WITH_CHOICES = 5  # a network with several trades between SRAM and cycles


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


@pytest.fixture
def network(npus):
    (npus.folder / "model.tflite").write_bytes(random_network(SEED_WITH_CHOICES)[0])


def test_the_least_size_is_the_least(npus, network):
    least = least_sram(npus, "ethos-u55-128")
    assert compile_model(npus, "model.tflite", "ethos-u55-128", "--sram", least)["sram_bytes"] == least
    kept = (npus.folder / "out.tflite").read_bytes()
    refusal = npus(
        "compile", "model.tflite", "--target=ethos-u55-128", "-o", "out.tflite", "--sram", least - 1, status=1
    )
    assert f"the least is {least}" in refusal.stderr
    assert "this sets the size" in refusal.stderr
    assert (npus.folder / "out.tflite").read_bytes() == kept


def test_each_point_of_a_sweep_can_be_had(npus, network):
    table = npus("compile", "model.tflite", "--target", "ethos-u55-128", "--sweep").stdout
    points = [tuple(map(int, row)) for row in re.findall(r"^ *(\d+) +(\d+)$", table, re.MULTILINE)]
    assert len(points) >= 4
    assert points[0][0] == least_sram(npus, "ethos-u55-128")
    for (size, cycles), (larger, fewer) in itertools.pairwise(points):
        assert size < larger
        assert cycles > fewer
    for size, cycles in points:
        stats = compile_model(npus, "model.tflite", "ethos-u55-128", "--sram", size)
        assert stats["sram_bytes"] <= size
        assert stats["cycles"] <= cycles


def test_each_goal_is_better_at_its_own(npus, network):
    fast, small = (
        compile_model(npus, "model.tflite", "ethos-u55-128", "--optimise", goal) for goal in ("speed", "size")
    )
    assert fast["cycles"] < small["cycles"]
    assert small["sram_bytes"] < fast["sram_bytes"]


@pytest.mark.parametrize("seed", [SEED_WITH_CHOICES, 0, 14, 15])
def test_size_is_the_smallest_point_of_the_sweep_within_its_bound(npus, seed):
    (npus.folder / "model.tflite").write_bytes(random_network(seed)[0])
    sweep = npus("compile", "model.tflite", "--target", "ethos-u55-128", "--sweep")
    bound = int(re.search(r"smallest schedule within (\d+) cycles", sweep.stderr)[1])
    points = [tuple(map(int, row)) for row in re.findall(r"^ *(\d+) +(\d+)$", sweep.stdout, re.MULTILINE)]
    small = compile_model(npus, "model.tflite", "ethos-u55-128", "--optimise", "size")
    assert small["sram_bytes"] == min(size for size, cycles in points if cycles <= bound)
    assert small["cycles"] <= bound


def test_speed_buys_no_cycles_with_more_sram_than_the_plain_schedule_needs(npus, data):
    """Keeping the LSTM's weights in SRAM saves a third of the cycles, and takes several times its feature maps."""
    model = data / "models/mnist_lstm.tflite"
    speed, size = (compile_model(npus, model, "ethos-u55-128", "--optimise", goal) for goal in ("speed", "size"))
    roomy = compile_model(npus, model, "ethos-u55-128", "--sram", "64K")
    assert speed["sram_bytes"] == size["sram_bytes"] < roomy["sram_bytes"] / 2
    assert roomy["cycles"] < 0.75 * speed["cycles"]


TIED_LAYERS = """
from nn.nhwc import int8

STEPS = R.arange(128 * 128, dtype="int32") * 7919 % 251 - 125
W = R.bitcast(R.astype(R.reshape(STEPS, (128, 128)), "int8"), int8(0.01))


@R.function
def main(h: R.Tensor((1, 128), int8(1 / 128))):
    for step in range(20):
        h = R.tanh(R.linear(h, W, out_dtype=int8(0.05 + step / 1000)), out_dtype=int8(1 / 128))
    return h
"""


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u65-512", "ethos-u85-256"])
def test_weights_are_stored_and_fetched_once_whatever_their_scales(npus, target):
    npus.write("model.npus", TIED_LAYERS)
    stats = compile_model(npus, "model.npus", target)
    weights, scales_and_table = 128 * 128, 128 * 10 + 256
    assert stats["flash_bytes"] < 1.1 * weights + 20 * scales_and_table
    assert stats["cycles"] < 5 * weights


def test_layers_of_several_sizes_share_one_copy_of_their_weights(npus):
    content = typical_models.build("shared_heads")
    (npus.folder / "model.tflite").write_bytes(content)
    for goal in ("speed", "size"):
        assert compile_model(npus, "model.tflite", "ethos-u55-128", "--optimise", goal)["flash_bytes"] < len(content)


def test_a_memory_mode_sets_a_limit(npus, network):
    least = least_sram(npus, "ethos-u55-128")
    flags = ["--config", "board.ini", "--memory-mode", "Small"]
    npus.write("board.ini", f"[Memory_Mode.Small]\ninherit=Memory_Mode.Shared_Sram\narena_cache_size={least + 64}\n")
    assert compile_model(npus, "model.tflite", "ethos-u55-128", *flags)["sram_bytes"] <= least + 64
    npus.write("board.ini", "[Memory_Mode.Small]\ninherit=Memory_Mode.Shared_Sram\narena_cache_size=64\n")
    assert "memory mode Small" in npus("compile", "model.tflite", "--target=ethos-u55-128", *flags, status=1).stderr


# Models need less than their largest input and output together, and less than Vela gives them.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "goal", "most"),
    [("mlperf_kws", "size", 13_000), ("mlperf_vww", "size", 32_000), ("yolo_fastest_face", "speed", 70_000)],
)
def test_stripes_and_cascades_save_memory(npus, data, name, goal, most):
    assert compile_model(npus, data / f"models/{name}.tflite", "ethos-u55-128", "--optimise", goal)["sram_bytes"] < most
