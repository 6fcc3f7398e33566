"""NumPy versions of the blocks in stdlib/nn and of the example networks, which draw their weights as they go."""

import math
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file


class Weights:
    """A scope of seeded weights. All scopes of a network fill one dict, `tensors`."""

    def __init__(self, seed=0, dtype="float32"):
        self.random = np.random.default_rng(seed)
        self.dtype, self.tensors, self.prefix = dtype, {}, ""

    def scope(self, name):
        inner = Weights.__new__(Weights)
        inner.__dict__ = self.__dict__ | {"prefix": f"{self.prefix}{name}."}
        return inner

    def draw(self, name, shape, spread=0.1, centre=0.0):
        if self.prefix + name not in self.tensors:
            self.tensors[self.prefix + name] = self.random.normal(centre, spread, shape).astype(self.dtype)
        return self.tensors[self.prefix + name].astype("float64")


def relu(x):
    return np.maximum(x, 0)


def relu6(x):
    return np.clip(x, 0, 6)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def dense(x, w, features):
    return x @ w.draw("weight", (features, x.shape[-1]), x.shape[-1] ** -0.5).T + w.draw("bias", features)


def normalise(x, w, mean, variance):
    return (x - mean) / np.sqrt(variance + 1e-5) * w.draw("weight", x.shape[-1], centre=1) + w.draw("bias", x.shape[-1])


def batch_norm(x, w):
    return normalise(x, w, w.draw("running_mean", x.shape[-1]), w.draw("running_var", x.shape[-1], centre=1))


def layer_norm(x, w):
    return normalise(x, w, x.mean(-1, keepdims=True), x.var(-1, keepdims=True))


def windows(x, size, strides):
    """The windows of a convolution with "same" padding, as (batch, row, column, channel, height, width)."""
    missing = [max((n - 1) // strides * strides + k - n, 0) for n, k in zip(x.shape[1:3], size, strict=True)]
    padded = np.pad(x, [(0, 0), *((total // 2, total - total // 2) for total in missing), (0, 0)])
    return np.lib.stride_tricks.sliding_window_view(padded, size, axis=(1, 2))[:, ::strides, ::strides]


def conv_block(x, w, channels, size=(1, 1), strides=1, activation=relu):
    kernel = w.draw("weight", (channels, *size, x.shape[3]), (math.prod(size) * x.shape[3] / 1.5) ** -0.5)
    y = np.tensordot(windows(x, size, strides), kernel, axes=([4, 5, 3], [1, 2, 3]))
    return activation(batch_norm(y, w.scope("norm")))


def depthwise_block(x, w, strides=1, activation=relu):
    y = np.einsum("nyxchw,hwc->nyxc", windows(x, (3, 3), strides), w.draw("weight", (1, 3, 3, x.shape[3]), 0.4)[0])
    return activation(batch_norm(y, w.scope("norm")))


def squeeze_excite(x, w):
    squeezed = relu(dense(x.mean((1, 2)), w.scope("squeeze"), x.shape[3] // 4))
    return x * sigmoid(dense(squeezed, w.scope("excite"), x.shape[3]))[:, None, None]


def inverted_residual(x, w, channels, expansion=6, strides=1, excite=False):
    y = conv_block(x, w.scope("expand"), x.shape[3] * expansion, activation=relu6) if expansion > 1 else x
    y = depthwise_block(y, w.scope("depthwise"), strides, relu6)
    y = squeeze_excite(y, w.scope("se")) if excite else y
    y = conv_block(y, w.scope("project"), channels, activation=lambda same: same)
    return x + y if x.shape == y.shape and strides == 1 else y


def gate_inputs(x, w, hidden, count):
    width = count * hidden.shape[1]
    return (np.split(dense(v, w.scope(name), width), count, 1) for v, name in ((x, "input"), (hidden, "hidden")))


def lstm_cell(x, w, hidden, cell):
    i, f, g, o = (a + b for a, b in zip(*gate_inputs(x, w, hidden, 4), strict=True))
    cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(cell), cell


def gru_cell(x, w, hidden):
    (xr, xz, xn), (hr, hz, hn) = gate_inputs(x, w, hidden, 3)
    z = sigmoid(xz + hz)
    return (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * hidden


def attention(x, w, heads, causal=False):
    q, k, v = (dense(x, w.scope(n), x.shape[2]).reshape(*x.shape[:2], heads, -1) for n in ("query", "key", "value"))
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(q.shape[3])
    if causal:
        scores = np.where(np.tri(x.shape[1], dtype=bool), scores, -np.inf)
    return dense(np.einsum("bhqk,bkhd->bqhd", softmax(scores), v).reshape(x.shape), w.scope("output"), x.shape[2])


def transformer_block(x, w, heads, hidden, causal=False):
    x = x + attention(layer_norm(x, w.scope("norm1")), w.scope("attention"), heads, causal)
    up = dense(layer_norm(x, w.scope("norm2")), w.scope("mlp.up"), hidden)
    return x + dense(up * (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2, w.scope("mlp.down"), x.shape[2])


def ds_cnn(x, w):
    x = conv_block(x, w.scope("stem"), 64, (10, 4), 2)
    for i in range(4):
        x = conv_block(depthwise_block(x, w.scope(f"blocks.{i}.depthwise")), w.scope(f"blocks.{i}.pointwise"), 64)
    return softmax(dense(x.mean((1, 2)), w.scope("classifier"), 12))


def mobilenet_v2(x, w):
    x = conv_block(x, w.scope("stem"), 32, (3, 3), 2, relu6)
    for stage, (channels, blocks) in enumerate([(16, 1), (24, 2), (32, 3), (64, 4), (96, 3), (160, 3), (320, 1)]):
        for i in range(blocks):
            strides = 2 if i == 0 and channels in (24, 32, 64, 160) else 1
            x = inverted_residual(x, w.scope(f"stages.{stage}.{i}"), channels, 6 if stage else 1, strides)
    x = conv_block(x, w.scope("head"), 1280, activation=relu6)
    return dense(x.mean((1, 2)), w.scope("classifier"), 1000)


def transformer(x, w):
    x = dense(x, w.scope("embedding"), 64) + w.draw("positions", (32, 64))
    for i in range(2):
        x = transformer_block(x, w.scope(f"blocks.{i}"), 4, 256)
    return dense(layer_norm(x, w.scope("norm")).mean(1), w.scope("classifier"), 12)


# Each example's function and the shape of its input.
EXAMPLES = {
    "ds_cnn": (ds_cnn, (1, 49, 10, 1)),
    "mobilenet_v2": (mobilenet_v2, (1, 224, 224, 3)),
    "transformer": (transformer, (1, 32, 40)),
}


def write_example(name, folder, dtype="float32"):
    """Writes NAME.npus in that element type, seeded weights, and an input `x.npy`. Returns the right output."""
    network, shape = EXAMPLES[name]
    weights = Weights(dtype=dtype)
    x = weights.random.normal(size=shape).astype(dtype)
    expected = network(x.astype("float64"), weights)
    source = (Path(__file__).parents[2] / "examples" / f"{name}.npus").read_text()
    (folder / f"{name}.npus").write_text(source.replace('DTYPE = "float32"', f'DTYPE = "{dtype}"'))
    save_file(weights.tensors, folder / f"{name}.safetensors")
    np.save(folder / "x.npy", x)
    return expected
