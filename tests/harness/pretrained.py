"""Pretrained image classifiers: the ports and images of the test data's `accuracy` folder, and timm's weights."""

import shutil
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Network(NamedTuple):
    repository: str  # under timm/, on Hugging Face
    mean: tuple
    deviation: tuple


NETWORKS = {
    "mobilenetv3_small_100": Network("mobilenetv3_small_100.lamb_in1k", *IMAGENET),
    "mobilenetv2_100": Network("mobilenetv2_100.ra_in1k", *IMAGENET),
    "vit_tiny": Network("vit_tiny_patch16_224.augreg_in21k_ft_in1k", (0.5,) * 3, (0.5,) * 3),
}


def write_network(data, name, folder, every=1):
    """Writes NAME.npus, its weights, calibration.npy and evaluation.npy. `every` thins the images out."""
    network = NETWORKS[name]
    for source in f"{name}.npus", "mobile_blocks.npus":
        shutil.copyfile(data / "accuracy" / source, folder / source)
    weights = hf_hub_download(f"timm/{network.repository}", "model.safetensors")
    shutil.copyfile(weights, folder / f"{network.repository}.safetensors")
    for part in "calibration", "evaluation":
        files = sorted((data / "accuracy" / part).glob("*.jpg"))[::every]
        pixels = (np.stack([Image.open(file) for file in files]) / 255 - network.mean) / network.deviation
        np.save(folder / f"{part}.npy", pixels.transpose(0, 3, 1, 2).astype("float32", order="C"))


def compare(exact, found):
    """The share of samples with the same top class, and the signal to noise in decibels."""
    exact, found = (np.reshape(scores, (len(scores), -1)).astype(float) for scores in (exact, found))
    agreement = np.mean(exact.argmax(axis=1) == found.argmax(axis=1))
    return agreement, 10 * np.log10(np.sum(exact**2) / np.sum((found - exact) ** 2))
