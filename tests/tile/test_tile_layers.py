"""Random layers on the tile targets equal NumPy. The simulator checks every stream for races as it runs."""

import random

import pytest
from harness.tile import TARGETS, assert_within, statistics
from harness.tile_layers import ENGINES, Engine, Layer

GROUPS, QUICK, FULL = 6, 180, 2004
FEATURES = {"mx", "tf32", "split_k", "nz", "pinned", "transposed", "grouped", "conv1d", "conv3d", "scale", "graph"}


def layer_of(seed):
    target = TARGETS[seed % len(TARGETS)]
    return Layer(seed, ENGINES[target]), target


def check(npus, seed, layer, target):
    try:
        layer.check(npus, layer.result, target, layer.expected, layer.bound)
    except AssertionError as error:
        error.add_note(f"seed {seed} on {target}:\n{(npus.folder / 'model.npus').read_text()}")
        raise


def random_target(seed, sizes=(2**20,)):
    """The text of a variant of cube-npu, with other fractals, limits, pipes and sharing of memories; and its engine."""
    pick = random.Random(seed).choice
    engine = Engine(
        pick([3, 4, 8, 12, 16, 32]), pick([8, 16, 24, 32, 64]), ("int8", "int16", "float16", "float32"), True
    )
    roles = ["stage", "left", "right", "sums", "bias", "scale", "vector", "left_scales", "right_scales"]
    pipes = ["a", "b", "c", "d", "e"][: pick([1, 2, 5])]
    paths = [{"from": a, "to": b, "pipe": pick(pipes), "bytes_per_cycle": pick([2, 64])} for a in "MXY" for b in "MXY"]
    matrix = {"pipe": pick(pipes), "size": engine.size, "depth_bytes": engine.depth_bytes, "scale_bits": pick([7, 23])}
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
"""
    return text, engine


def test_random_layers_on_random_targets(npus, full):
    for seed in range(500 if full else 30):
        text, engine = random_target(seed)
        npus.write("variant.npus", text)
        check(npus, seed, Layer(seed, engine), "variant.npus")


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
