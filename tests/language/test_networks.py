"""The example networks and the blocks of stdlib/nn, against NumPy."""

import numpy as np
import pytest
from conftest import ROOT
from harness import networks
from safetensors.numpy import save_file


def run(npus, model):
    npus("run", model, "-i", "x.npy", "-o", "y.npy")
    return np.load(npus.folder / "y.npy")


@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [
        ("ds_cnn", "float32", 1e-5),
        ("transformer", "float32", 1e-5),
        ("transformer", "float16", 1e-2),
        pytest.param("mobilenet_v2", "float32", 1e-4, marks=pytest.mark.slow),
    ],
)
def test_example_matches_numpy(npus, name, dtype, tolerance):
    expected = networks.write_example(name, npus.folder, dtype)
    found = run(npus, f"{name}.npus")
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", networks.EXAMPLES)
def test_example_checks_without_its_weights(npus, name):
    assert npus("check", ROOT / "examples" / f"{name}.npus").stderr == ""


def last_lstm_state(x, w):
    hidden = cell = np.zeros((2, 5))
    for step in range(x.shape[1]):
        hidden, cell = networks.lstm_cell(x[:, step], w, hidden, cell)
    return np.concatenate([hidden, cell])


def last_gru_state(x, w):
    hidden = np.zeros((2, 5))
    for step in range(x.shape[1]):
        hidden = networks.gru_cell(x[:, step], w, hidden)
    return hidden


BLOCKS = {
    "lstm": ("R.concat(unroll(lstm_cell, x, W, (ZERO, ZERO))[-1])", (2, 4, 3), last_lstm_state),
    "gru": ("unroll(gru_cell, x, W, ZERO)[-1]", (2, 4, 3), last_gru_state),
    "squeeze_excite": (
        "inverted_residual(x, W, 8, expansion=2, excite=True)",
        (2, 5, 6, 8),
        lambda x, w: networks.inverted_residual(x, w, 8, 2, excite=True),
    ),
    "causal_transformer": (
        "transformer_block(x, W, 2, 12, causal=True)",
        (2, 5, 8),
        lambda x, w: networks.transformer_block(x, w, 2, 12, causal=True),
    ),
}


@pytest.mark.parametrize("block", BLOCKS)
def test_block_matches_numpy_for_any_batch(npus, block):
    call, shape, reference = BLOCKS[block]
    weights = networks.Weights()
    x = weights.random.normal(size=shape).astype("float32")
    expected = reference(x, weights)
    save_file(weights.tensors, npus.folder / "w.safetensors")
    np.save(npus.folder / "x.npy", x)
    npus.write(
        "block.npus",
        f"""
from nn.recurrent import gru_cell, lstm_cell, unroll
from nn.transformer import transformer_block
from nn.vision import inverted_residual

W = R.weights("w.safetensors")

@R.function
def main(x: R.Tensor({("n", *shape[1:])}, "float32")):
    ZERO = R.zeros((x.shape[0], 5), "float32")
    return {call}
""",
    )
    np.testing.assert_allclose(run(npus, "block.npus"), expected, atol=1e-5)
