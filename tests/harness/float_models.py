"""Writes small float models with seeded weights and samples, quantises them, and measures the result."""

import re

import numpy as np
from harness.compiled import compile_model, simulate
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
    return decibels(*(simulate(npus, [samples], 1, compiled=name)[0] for name in (model, "q.npus")))


def reported(process):
    return float(re.search(r"output 0: (\S+) dB", process.stdout)[1])


def decibels(exact, found):
    return 10 * np.log10(np.sum(exact.astype(float) ** 2) / np.sum((found - exact).astype(float) ** 2))


def quantise_on(npus, model, inputs, *flags):
    """Returns the first output's signal to noise, on the samples."""
    arguments = []
    for index, samples in enumerate(inputs):
        np.save(npus.folder / f"samples{index}.npy", samples)
        arguments += ["-i", f"samples{index}.npy"]
    npus("quantize", model, *arguments, "-o", "q.npus", *flags)
    return decibels(*(simulate(npus, inputs, 1, compiled=name)[0] for name in (model, "q.npus")))


def cpu_operators(npus, target="ethos-u55-128"):
    """Those that are not conversions from or to float."""
    operators = compile_model(npus, "q.npus", target, "--verify")["cpu_operators"]
    return [operator["name"] for operator in operators if "R.astype" not in operator["name"]]
