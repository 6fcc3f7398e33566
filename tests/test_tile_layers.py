"""Random layers on the tile targets equal NumPy. The simulator checks every stream for races as it runs."""

import pytest
from harness.tile import TARGETS
from harness.tile_layers import Layer

GROUPS, QUICK, FULL = 6, 180, 2004
FEATURES = {"mx", "tf32", "split_k", "nz", "pinned", "transposed", "grouped", "conv1d", "conv3d", "scale", "graph"}


def layer_of(seed):
    target = TARGETS[seed % len(TARGETS)]
    return Layer(seed, target), target


@pytest.mark.parametrize("group", range(GROUPS))
def test_random_layers(npus, full, group):
    for seed in range(group, FULL if full else QUICK, GROUPS):
        layer, target = layer_of(seed)
        try:
            layer.check(npus, layer.result, target, layer.expected, layer.bound)
        except AssertionError as error:
            error.add_note(f"seed {seed} on {target}:\n{(npus.folder / 'model.npus').read_text()}")
            raise


def test_the_quick_share_has_every_feature():
    assert set().union(*(layer_of(seed)[0].features for seed in range(QUICK))) >= FEATURES
