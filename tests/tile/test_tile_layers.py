"""Random layers on the tile targets equal NumPy. The simulator checks every stream for races as it runs."""

import random

import pytest
from harness.tile import assert_within, statistics
from harness.tile_encodings import random_encoding
from harness.tile_layers import ENGINES, Engine, Layer, Stack

GROUPS, QUICK, FULL = 6, 180, 2004
FEATURES = {"mx", "tf32", "split_k", "nz", "pinned", "transposed", "grouped", "conv1d", "conv3d", "scale", "graph"}


def layer_of(seed):
    target = list(ENGINES)[seed % len(ENGINES)]
    return Layer(seed, ENGINES[target]), target


def check(npus, seed, layer, target):
    try:
        return layer.check(npus, layer.result, target, layer.expected, layer.bound)
    except AssertionError as error:
        error.add_note(f"seed {seed} on {target}:\n{(npus.folder / 'model.npus').read_text()}")
        raise


def random_target(seed, sizes=(2**20,)):
    """The text and the engine of a variant of cube-npu, with other cores, arrays, encoding, pipes and memories."""
    pick = random.Random(seed).choice
    rows, columns = (pick([3, 4, 8, 12, 16, 32]) for _ in range(2))
    engine = Engine(rows, columns, pick([8, 16, 24, 32, 64]), ("int8", "int16", "float16", "float32"), True)
    cores = {"count": pick([1, 1, 1, 2, 3, 7]), "main_bytes_per_cycle": pick([4, 100]), "cache_bytes": pick([0, 4096])}
    roles = ["stage", "left", "right", "sums", "bias", "scale", "vector", "left_scales", "right_scales"]
    pipes = ["a", "b", "c", "d", "e"][: pick([1, 2, 5])]
    paths = [{"from": a, "to": b, "pipe": pick(pipes), "bytes_per_cycle": pick([2, 64])} for a in "MXY" for b in "MXY"]
    matrix = {"pipe": pick(pipes), "rows": rows, "columns": columns, "depth_bytes": engine.depth_bytes}
    matrix["scale_bits"] = pick([7, 23])
    limits = {"alignment": pick([8, 64]), "burst_bytes": pick([1, 128]), "flag_ids": pick([1, 3])}
    text = f"""from targets.cube_npu import *

@R.target
class variant(cube_npu):
    MEMORIES = {{"M": {{"bytes": 2**26}}, "X": {{"bytes": {pick(sizes)}}}, "Y": {{"bytes": {pick(sizes)}}}}}
    ROLES = { ({"main": "M"} | {role: pick("XY") for role in roles}) }
    PATHS = {paths}
    MATRIX = dict(cube_npu.MATRIX, step_cycles=dict(cube_npu.MATRIX["step_cycles"], int16=2), **{matrix})
    VECTOR = dict(cube_npu.VECTOR, pipe="{pick(pipes)}")
    LAYOUTS = {{"left": "{pick(["ZZ", "NZ"])}", "image": "{pick(["ND", "NC1HWC0"])}"}}
    LIMITS = {limits}
    CORES = {cores}
{random_encoding(seed, [12]) if seed % 3 == 1 else ""}
"""
    return text, engine


def test_random_layers_on_random_targets(npus, full):
    for seed in range(500 if full else 30):
        text, engine = random_target(seed)
        npus.write("variant.npus", text)
        check(npus, seed, Layer(seed, engine), "variant.npus")


def test_random_stacks_run_as_cascades(npus, full):
    schedules = ""
    for seed in range(1000 if full else 40):
        text, engine = random_target(seed, [20000, 60000, 2**20])
        npus.write("variant.npus", text)
        target = "variant.npus" if seed % 2 else list(ENGINES)[seed // 2 % len(ENGINES)]
        stream = check(npus, seed, Stack(seed, ENGINES.get(target, engine)), target)
        schedules += "".join(layer["schedule"] for layer in stream.layers)
    for words in ("through L1", "through CMX", "through SRAM", "through X", "stripes of", "cores; "):
        assert words in schedules


def test_random_layers_on_cramped_targets(npus, full):
    """What does not fit stays on the host, and only pinned tiles may be an error."""
    on_npu = []
    for seed in range(300 if full else 15):
        text, engine = random_target(seed, [300, 1001, 2500, 6000, 17000])
        npus.write("variant.npus", text)
        layer = Layer(seed, engine)
        process = layer.compile(npus, layer.result, "variant.npus", status=None)
        if process.returncode == 0:
            on_npu.append(not statistics(npus)["cpu_operators"])
            assert_within(layer.run(npus)[0], layer.expected, layer.bound)
        else:
            assert "pinned" in layer.features, (seed, process.stderr)
            assert "the nearest legal choice is" in process.stderr
    assert set(on_npu) == {True, False}


@pytest.mark.parametrize("group", range(GROUPS))
def test_random_layers(npus, full, group):
    for seed in range(group, FULL if full else QUICK, GROUPS):
        layer, target = layer_of(seed)
        check(npus, seed, layer, target)


def test_the_quick_share_has_every_feature():
    assert set().union(*(layer_of(seed)[0].features for seed in range(QUICK))) >= FEATURES
