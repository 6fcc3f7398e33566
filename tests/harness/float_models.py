"""Writes small float models with seeded weights and samples, quantises them, and measures the result."""

import re

import numpy as np
from harness.compiled import simulate
from safetensors.numpy import save_file

# In a model's body, `w(name, *shape)` is a weight, and `p(name, n)` a positive vector.
PRELUDE = """W = R.weights("net.safetensors")

def w(name, *shape):
    return W.tensor(name, shape)

p = w

@R.function
def main(x: R.Tensor({shape}, "float32")):
        {body}
"""


def write_model(npus, shape, body, count=64, **factors):
    """Writes net.npus, its weights and samples.npy, and returns the samples. `factors` multiply the weights."""
    rng, weights = np.random.default_rng(0), {}
    for kind, name, lengths in re.findall(r'\b([wp])\("(\w+)", ([\d, ]+)\)', body):
        size = [int(length) for length in lengths.split(",")]
        weights[name] = (rng.uniform(0.5, 1.5, size) if kind == "p" else rng.normal(0, 0.3, size)).astype("float32")
        weights[name] *= factors.get(name, 1)
    save_file(weights, npus.folder / "net.safetensors")
    npus.write("net.npus", PRELUDE.format(shape=shape, body=body))
    samples = rng.normal(size=(count, *(1 if length == "n" else length for length in shape))).astype("float32")
    np.save(npus.folder / "samples.npy", samples)
    return samples


def quantise(npus, *flags, model="net.npus", output="q.npus", status=0):
    return npus("quantize", model, "-i", "samples.npy", "-o", output, *flags, status=status)


def signal_to_noise(npus, samples, model="net.npus"):
    exact, found = (simulate(npus, [samples], 1, compiled=name)[0].astype(float) for name in (model, "q.npus"))
    return 10 * np.log10(np.sum(exact**2) / np.sum((found - exact) ** 2))


def reported(process):
    return float(re.search(r"output 0: (\S+) dB", process.stdout)[1])
