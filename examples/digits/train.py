"""Trains digits.npus, and writes its weights and samples. Needs numpy, safetensors and scikit-learn.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository,
1998, CC BY 4.0), in the copy that scikit-learn ships.
"""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from sklearn.datasets import load_digits

Array = np.ndarray[Any, Any]
FOLDER = Path(__file__).parent
SHAPES = {"conv1": (16, 3, 3, 1), "conv2": (32, 3, 3, 16), "scores": (10, 512)}
STRIDES = {"conv1": 1, "conv2": 2}
HELD_OUT, CALIBRATION = 400, 200
EPOCHS, BATCH, RATE, MOMENTUM, DECAY = 40, 32, 0.03, 0.9, 1e-3


def taps(stride: int) -> list[tuple[slice, slice, slice]]:
    """For each position in a 3 by 3 window, the pixels of the padded input that it meets."""
    return [np.s_[:, y : y + 8 : stride, x : x + 8 : stride] for y in range(3) for x in range(3)]


def forward(weights: dict[str, Array], images: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each layer's input as rows of a matrix product, and its output."""
    inputs, outputs = {}, {}
    x = images
    for name, shape in SHAPES.items():
        if name in STRIDES:
            padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
            inputs[name] = np.concatenate([padded[tap] for tap in taps(STRIDES[name])], axis=-1)
        else:
            inputs[name] = x.reshape(len(x), -1)
        x = inputs[name] @ weights[f"{name}.w"].reshape(shape[0], -1).T + weights[f"{name}.b"]
        x = outputs[name] = np.maximum(x, 0) if name in STRIDES else x
    return inputs, outputs


def gradients(weights: dict[str, Array], images: Array, labels: Array) -> dict[str, Array]:
    inputs, outputs = forward(weights, images)
    chances = np.exp(outputs["scores"] - outputs["scores"].max(axis=1, keepdims=True))
    error = (chances / chances.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(labels)
    found = {}
    for name, shape in reversed(SHAPES.items()):
        if name in STRIDES:
            error = error.reshape(outputs[name].shape) * (outputs[name] > 0)
        rows = error.reshape(-1, shape[0])
        found[f"{name}.w"] = (rows.T @ inputs[name].reshape(len(rows), -1)).reshape(shape)
        found[f"{name}.b"] = rows.sum(axis=0)
        error = error @ weights[f"{name}.w"].reshape(shape[0], -1)
        if name in STRIDES:
            padded = np.zeros((len(labels), 10, 10, shape[-1]))
            for tap, part in zip(taps(STRIDES[name]), np.split(error, 9, axis=-1), strict=True):
                padded[tap] += part
            error = padded[:, 1:-1, 1:-1]
    return found


def train(random: np.random.Generator, images: Array, labels: Array) -> dict[str, Array]:
    weights: dict[str, Array] = {}
    for name, shape in SHAPES.items():
        weights[f"{name}.w"] = random.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:]))
        weights[f"{name}.b"] = np.zeros(shape[0])
    velocity = {name: np.zeros_like(value) for name, value in weights.items()}
    for epoch in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(labels)), len(labels) // BATCH):
            for name, gradient in gradients(weights, images[batch], labels[batch]).items():
                velocity[name] = MOMENTUM * velocity[name] + gradient + DECAY * weights[name]
                weights[name] -= RATE * (1 - epoch / EPOCHS) * velocity[name]
    return weights


def main() -> None:
    random = np.random.default_rng(0)
    digits = load_digits()
    order = random.permutation(len(digits.target))
    images, labels = (digits.images[order, :, :, None] / 16).astype(np.float32), digits.target[order].astype(np.int64)
    weights = train(random, images[HELD_OUT:], labels[HELD_OUT:])
    save_file({name: value.astype(np.float32) for name, value in weights.items()}, FOLDER / "digits.safetensors")
    # The pixels are sixteenths, which float16 holds exactly.
    np.save(FOLDER / "calibration.npy", images[-CALIBRATION:].astype(np.float16))
    np.save(FOLDER / "held_out.npy", images[:HELD_OUT].astype(np.float16))
    np.save(FOLDER / "labels.npy", labels[:HELD_OUT])


if __name__ == "__main__":
    main()
