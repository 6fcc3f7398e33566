"""`--compress` coarsens and prunes weights, and keeps the quality."""

import numpy as np
from harness.compiled import compile_model, simulate
from harness.float_models import decibels, quantise, signal_to_noise, write_model
from safetensors.numpy import load_file

TARGET = "ethos-u55-128"
U85 = "ethos-u85-256"


def test_compressing_saves_flash_and_keeps_the_quality(npus):
    samples = write_model(npus, (1, 8, 64), 'return R.linear(R.nn.relu(R.linear(x, w("a", 128, 64))), w("b", 64, 128))')
    flash = []
    for flags in (), ("--compress",), ("--compress", "--quality", "10"):
        quantise(npus, *flags)
        flash.append(compile_model(npus, "q.npus", TARGET)["flash_bytes"])
        assert signal_to_noise(npus, samples) > (10 if "10" in flags else 18)
    assert flash[1] < 0.8 * flash[0] and flash[2] < 0.85 * flash[1]


def test_compressed_weights_keep_the_quality_on_new_inputs(npus):
    # With fewer samples than inputs, rounding errors can hide where no sample looks. The offset is no signal either.
    samples = write_model(npus, (1, 200), 'return R.linear(x, w("a", 100, 200)) + 20', count=164)
    np.save(npus.folder / "samples.npy", samples[:64])
    quantise(npus, "--compress")
    exact, found = (simulate(npus, [samples[64:]], 1, compiled=name)[0] for name in ("net.npus", "q.npus"))
    assert 18 < decibels(exact - 20, found - 20) < 21


def is_two_of_four(weights):
    return (np.count_nonzero(weights.reshape(-1, 4), axis=1) <= 2).all()


def test_compressing_prunes_a_layer_where_the_npu_skips_zeros(npus):
    # `busy` has few weights and most of the MACs, and its result counts for little.
    body = """busy = R.nn.conv2d(x, w("a", 32, 64, 3, 3), padding=1, data_layout="NHWC")
        pooled = R.mean(R.tanh(busy) * 0.1 + x[..., :32], (1, 2))
        return R.linear(pooled, w("b", 2000, 32))"""
    samples = write_model(npus, (1, 24, 24, 64), body, count=32)
    cycles = []
    for target in TARGET, U85:
        stdout = quantise(npus, "--compress", "--target", target).stdout
        is_pruned = is_two_of_four(load_file(npus.folder / "q.safetensors")["busy.w"])
        assert is_pruned == ("1 layer is pruned" in stdout) == (target == U85)
        cycles.append(compile_model(npus, "q.npus", U85)["cycles"])
    assert signal_to_noise(npus, samples) > 18 and cycles[1] < 0.8 * cycles[0]


def test_weights_that_were_pruned_in_training_keep_their_pattern(npus):
    body = """y = R.nn.hard_swish(R.nn.conv2d(x, w("a", 16, 4, 1, 1)))
        mixed = R.nn.conv2d(R.nn.conv2d(y, w("d", 16, 1, 3, 3), groups=16), w("b", 8, 16, 1, 1))
        return R.linear(R.nn.rms_norm(R.permute_dims(mixed, (0, 2, 3, 1)), p("g", 8), -1), w("o", 4, 8))"""
    spread = np.random.default_rng(0).permutation(np.geomspace(0.1, 10, 16)).reshape(-1, 1, 1, 1)
    pattern = np.tile([1, 0, 1, 0], 4).reshape(16, 1, 1)
    write_model(npus, (1, 4, 8, 8), body, a=spread, d=1 / spread, b=pattern)
    quantise(npus)
    assert is_two_of_four(load_file(npus.folder / "q.safetensors")["mixed.w"])
