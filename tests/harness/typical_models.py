"""Networks of well-known shapes with made-up weights, as TFLite's converter would write them.

They stand for kinds of model that the public ones in the test data lack: unrolled recurrent layers, shared heads,
1-D convolutions, U-Nets and others. Their results mean nothing, but their cycles, SRAM and flash are those of the kind.
"""

import math

import numpy as np
from harness.tflite_builder import Model, Tensor

MODELS = {}


def typical(function):
    MODELS[function.__name__] = function
    return function


def build(name):
    """Returns the bytes of the .tflite file."""
    net = Net()
    return net.model.finish(MODELS[name](net))


def pair(value):
    return value if isinstance(value, tuple) else (value, value)


class Net:
    """Layers in int8. Each result has a scale of its own, and layers with one `shared` name share weights."""

    def __init__(self):
        self.model = Model()
        self.rng = np.random.default_rng(0)
        self.shared = {}

    def input(self, *shape):
        return self.model.input(shape, "int8", 1 / 128, -1)

    def result(self, shape, activation="NONE"):
        zero_point = int(self.rng.integers(-20, 20)) if activation == "NONE" else -128
        return Tensor(tuple(shape), "int8", float(np.float32(self.rng.uniform(0.03, 0.06))), zero_point)

    def operands(self, x, shape, axis, shared, by_channel=True):
        """The input, weights and bias of a layer whose output channels lie along `axis` of its weights."""
        channels = shape[axis]
        weights = self.shared.get(shared)
        if weights is None:
            scales = self.rng.uniform(0.02, 0.04, channels if by_channel else None)
            scales = scales / math.sqrt(math.prod(shape) / channels)
            values = np.clip(np.round(self.rng.laplace(0, 22, shape)), -127, 127)
            weights = self.model.constant(values, "int8", scales, axis=axis)
        if shared:
            self.shared[shared] = weights
        return [x, weights, self.model.constant(self.rng.normal(0, 500, channels), "int32", x.scale * weights.scale)]

    def window(self, builtin, inputs, channels, size, stride, padding, activation, dilation=1, **options):
        (stride_h, stride_w), (dilation_h, dilation_w) = pair(stride), pair(dilation)
        lost = [0, 0] if padding == "SAME" else [(size[0] - 1) * dilation_h, (size[1] - 1) * dilation_w]
        height, width = (math.ceil((inputs[0].shape[1 + i] - lost[i]) / pair(stride)[i]) for i in range(2))
        result = self.result((1, height, width, channels), activation)
        if "POOL" in builtin:
            result = inputs[0].like(result.shape)
        else:
            options |= {"dilation_h_factor": dilation_h, "dilation_w_factor": dilation_w}
        options |= {"stride_h": stride_h, "stride_w": stride_w, "fused_activation_function": activation}
        return self.model.op(builtin, inputs, result, padding=padding, **options)

    def conv(self, x, channels, size=1, stride=1, activation="RELU", padding="SAME", dilation=1, shared=None):
        inputs = self.operands(x, (channels, *pair(size), x.shape[3]), 0, shared)
        return self.window("CONV_2D", inputs, channels, pair(size), stride, padding, activation, dilation)

    def depthwise(self, x, size=3, stride=1, activation="RELU", padding="SAME", dilation=1, shared=None):
        inputs = self.operands(x, (1, *pair(size), x.shape[3]), 3, shared)
        window = pair(size), stride, padding, activation, dilation
        return self.window("DEPTHWISE_CONV_2D", inputs, x.shape[3], *window, depth_multiplier=1)

    def pool(self, x, size=2, stride=2, padding="VALID", kind="MAX"):
        options = {"filter_height": pair(size)[0], "filter_width": pair(size)[1]}
        return self.window(f"{kind}_POOL_2D", [x], x.shape[3], pair(size), stride, padding, "NONE", **options)

    def dense(self, x, channels, activation="NONE", shared=None):
        inputs = self.operands(x, (channels, x.shape[-1]), 0, shared, by_channel=False)
        result = self.result((*x.shape[:-1], channels), activation)
        return self.model.op(
            "FULLY_CONNECTED", inputs, result, fused_activation_function=activation, keep_num_dims=len(x.shape) > 2
        )

    def conv_transpose(self, x, channels, size):
        _, weights, bias = self.operands(x, (channels, size, size, x.shape[3]), 0, None)
        shape = (1, 2 * x.shape[1], 2 * x.shape[2], channels)
        inputs = [self.model.constant(shape), weights, x, bias]
        return self.model.op("TRANSPOSE_CONV", inputs, self.result(shape), padding="SAME", stride_h=2, stride_w=2)

    def binary(self, builtin, a, b, activation="NONE"):
        result = self.result(np.broadcast_shapes(a.shape, b.shape), activation)
        return self.model.op(builtin, [a, b], result, fused_activation_function=activation)

    def add(self, a, b, activation="NONE"):
        return self.binary("ADD", a, b, activation)

    def multiply(self, a, b):
        return self.binary("MUL", a, b)

    def constant(self, *shape):
        return self.model.constant(self.rng.integers(-127, 127, shape), "int8", 0.01)

    def unary(self, builtin, x, **options):
        return self.model.op(builtin, [x], self.result(x.shape), **options)

    def sigmoid(self, x):
        return self.model.op("LOGISTIC", [x], x.like(scale=1 / 256, zero_point=-128))

    def tanh(self, x):
        return self.model.op("TANH", [x], x.like(scale=1 / 128, zero_point=0))

    def softmax(self, x):
        return self.model.op("SOFTMAX", [x], x.like(scale=1 / 256, zero_point=-128), beta=1.0)

    def mean(self, x, axes):
        shape = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
        return self.model.op("MEAN", [x, self.model.constant(axes)], self.result(shape), keep_dims=True)

    def reshape(self, x, *shape):
        shape = np.empty(x.shape, bool).reshape(shape).shape
        return self.model.op("RESHAPE", [x, self.model.constant(shape)], x.like(shape))

    def transpose(self, x, *axes):
        return self.model.op("TRANSPOSE", [x, self.model.constant(axes)], x.like([x.shape[axis] for axis in axes]))

    def slice(self, x, axis, begin, end):
        starts, shape = [0] * len(x.shape), list(x.shape)
        starts[axis], shape[axis] = begin, end - begin
        return self.model.op("SLICE", [x, self.model.constant(starts), self.model.constant(shape)], x.like(shape))

    def split(self, x, count):
        parts = [x.like((*x.shape[:-1], x.shape[-1] // count))] * count
        return self.model.op("SPLIT", [self.model.constant(len(x.shape) - 1), x], parts, num_splits=count)

    def concat(self, parts, axis=-1):
        """The last part gives the scale, and the converter requantises any part that has another."""
        shape, last = list(parts[0].shape), parts[-1]
        shape[axis] = sum(part.shape[axis] for part in parts)
        parts = [
            part
            if (part.scale, part.zero_point) == (last.scale, last.zero_point)
            else self.model.op("QUANTIZE", [part], last.like(part.shape))
            for part in parts
        ]
        return self.model.op("CONCATENATION", parts, last.like(shape), axis=axis)

    def upsample(self, x, factor=2, builtin="RESIZE_NEAREST_NEIGHBOR"):
        size = factor * x.shape[1], factor * x.shape[2]
        result = x.like((1, *size, x.shape[3]))
        return self.model.op(builtin, [x, self.model.constant(size)], result, half_pixel_centers=True)

    def classify(self, x, classes):
        return self.softmax(self.dense(self.reshape(self.mean(x, [1, 2]), 1, -1), classes))


# Recurrent and streaming


def lstm_cell(net, x, hidden, cell, name):
    units = hidden.shape[-1]
    gates = net.add(net.dense(x, 4 * units, shared=f"{name} input"), net.dense(hidden, 4 * units, shared=name))
    admit, forget, news, emit = net.split(gates, 4)
    cell = net.add(net.multiply(net.sigmoid(forget), cell), net.multiply(net.sigmoid(admit), net.tanh(news)))
    return net.multiply(net.sigmoid(emit), net.tanh(cell)), cell


@typical
def unrolled_lstm(net):
    x, hidden, cell = net.input(1, 25, 10), net.input(1, 96), net.input(1, 96)
    for step in range(25):
        hidden, cell = lstm_cell(net, net.reshape(net.slice(x, 1, step, step + 1), 1, -1), hidden, cell, "lstm")
    return [net.softmax(net.dense(hidden, 12))]


@typical
def unrolled_gru(net):
    x, hidden, outputs = net.input(1, 16, 40), net.input(1, 48), []
    for step in range(16):
        given = net.split(net.dense(net.reshape(net.slice(x, 1, step, step + 1), 1, -1), 144, shared="input"), 3)
        held = net.split(net.dense(hidden, 144, shared="state"), 3)
        update, reset = (net.sigmoid(net.add(given[i], held[i])) for i in range(2))
        news = net.tanh(net.add(given[2], net.multiply(reset, held[2])))
        hidden = net.add(net.multiply(update, hidden), net.multiply(net.binary("SUB", net.constant(1), update), news))
        outputs.append(hidden)
    return [net.dense(net.concat(outputs), 8)]


@typical
def fused_lstm(net):
    x, units = net.input(1, 32, 9), 64
    states = [Tensor((1, units), "int8", 1 / 128, 0), Tensor((1, units), "int16", 2.0**-12, 0)]
    forward = [net.operands(x, (units, 9), 0, None, by_channel=False) for _ in range(4)]
    recurrent = [net.operands(states[0], (units, units), 0, None, by_channel=False) for _ in range(4)]
    inputs = [x, *(layer[1] for layer in forward + recurrent), None, None, None, *(layer[2] for layer in forward)]
    inputs += [None, None, *(net.model.add(state, variable=True) for state in states), None, None, None, None]
    options = {"fused_activation_function": "TANH", "cell_clip": 10.0, "intermediates": [states[0].like((0,))] * 5}
    y = net.model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, states[0].like((1, 32, units)), **options)
    return [net.softmax(net.dense(net.reshape(net.slice(y, 1, 31, 32), 1, -1), 6))]


@typical
def noise_suppressor(net):
    """One frame of two LSTMs, whose state the caller keeps."""
    x = spectrum = net.input(1, 257)
    states = []
    for layer in range(2):
        x, cell = lstm_cell(net, x, net.input(1, 128), net.input(1, 128), f"lstm {layer}")
        states += [x, cell]
    return [net.multiply(net.sigmoid(net.dense(x, 257)), spectrum), *states]


@typical
def streaming_convolutions(net):
    x, states = net.conv(net.input(1, 1, 1, 40), 64), []
    for taps in (5, 9, 13, 21):
        window = net.concat([net.model.input((1, taps - 1, 1, 64), "int8", x.scale, x.zero_point), x], 1)
        states.append(net.slice(window, 1, 1, taps))
        x = net.conv(net.depthwise(window, (taps, 1), activation="NONE", padding="VALID"), 64)
    return [net.sigmoid(net.dense(net.reshape(x, 1, -1), 1)), *states]


# Sound and other signals


@typical
def wav2letter(net):
    x = net.conv(net.input(1, 1, 296, 39), 100, (1, 48), (1, 2), "NONE")
    for channels, taps in [(100, 7)] * 4 + [(250, 16), (250, 1)]:
        x = net.conv(net.unary("LEAKY_RELU", x, alpha=0.2), channels, (1, taps), activation="NONE")
    return [net.conv(x, 29, activation="NONE")]


@typical
def temporal_resnet(net):
    x = net.conv(net.input(1, 98, 1, 40), 16, (3, 1))
    for channels in (24, 32, 48):
        y = net.conv(net.conv(x, channels, (9, 1), (2, 1)), channels, (9, 1), activation="NONE")
        x = net.add(y, net.conv(x, channels, 1, (2, 1)), "RELU")
    return [net.classify(x, 12)]


@typical
def dilated_tcn(net):
    x = net.conv(net.input(1, 1, 256, 3), 32, (1, 5))
    for dilation in (1, 2, 4, 8):
        x = net.add(x, net.conv(net.conv(x, 32, (1, 3), dilation=(1, dilation)), 32, (1, 3), dilation=(1, dilation)))
    return [net.classify(x, 5)]


@typical
def gesture_cnn(net):
    x = net.pool(net.conv(net.input(1, 128, 3, 1), 8, (4, 3)), 3, 3)
    x = net.pool(net.conv(x, 16, (4, 1)), (3, 1), (3, 1))
    return [net.softmax(net.dense(net.dense(net.reshape(x, 1, -1), 16, "RELU"), 4))]


@typical
def keyword_cnn(net):
    x = net.conv(net.conv(net.input(1, 49, 10, 1), 28, (10, 4), padding="VALID"), 30, (10, 4), (2, 1), padding="VALID")
    return [net.softmax(net.dense(net.dense(net.dense(net.reshape(x, 1, -1), 16), 128, "RELU"), 12))]


# Classification


@typical
def plain_cnn(net):
    x = net.input(1, 64, 64, 3)
    for channels in (16, 32, 64, 64):
        x = net.pool(net.conv(x, channels, 3))
    return [net.softmax(net.dense(net.dense(net.reshape(x, 1, -1), 64, "RELU"), 10))]


@typical
def lenet(net):
    x = net.pool(net.conv(net.pool(net.conv(net.input(1, 28, 28, 1), 6, 5)), 16, 5, padding="VALID"))
    return [net.softmax(net.dense(net.dense(net.dense(net.reshape(x, 1, -1), 120, "RELU"), 84, "RELU"), 10))]


@typical
def mobilenet_v1(net):
    x = net.conv(net.input(1, 128, 128, 3), 16, 3, 2)
    for channels, stride in [(32, 1), (64, 2), (64, 1), (128, 2), (128, 1), (256, 2), *[(256, 1)] * 5, (512, 2)]:
        x = net.conv(net.depthwise(x, 3, stride), channels)
    return [net.classify(x, 100)]


def inverted_residual(net, x, wide, channels, size, stride, activation=None, excites=False, dilation=1):
    def activated(layer, *arguments, **options):
        y = layer(*arguments, activation="NONE" if activation else "RELU", **options)
        return net.unary(activation, y) if activation else y

    y = x if wide == x.shape[3] else activated(net.conv, x, wide)
    y = activated(net.depthwise, y, size, stride, dilation=dilation)
    if excites:
        y = net.multiply(y, net.sigmoid(net.conv(net.conv(net.mean(y, [1, 2]), wide // 4), wide, activation="NONE")))
    y = net.conv(y, channels, activation="NONE")
    return net.add(x, y) if y.shape == x.shape else y


@typical
def mobilenet_v2(net):
    x = net.conv(net.input(1, 96, 96, 3), 16, 3, 2)
    x = inverted_residual(net, x, 16, 8, 3, 1)
    for channels, stride, count in [(8, 2, 2), (16, 2, 3), (24, 2, 4), (32, 1, 3), (56, 2, 3), (112, 1, 1)]:
        for index in range(count):
            x = inverted_residual(net, x, 6 * x.shape[3], channels, 3, 1 if index else stride)
    return [net.classify(net.conv(x, 1280), 10)]


@typical
def mobilenet_v3(net):
    x = net.unary("HARD_SWISH", net.conv(net.input(1, 160, 160, 3), 16, 3, 2, "NONE"))
    x = inverted_residual(net, x, 16, 16, 3, 2, excites=True)
    x = inverted_residual(net, inverted_residual(net, x, 72, 24, 3, 2), 88, 24, 3, 1)
    for wide, channels, stride in [(96, 40, 2), (240, 40, 1), (120, 48, 1), (288, 96, 2), (576, 96, 1)]:
        x = inverted_residual(net, x, wide, channels, 5, stride, "HARD_SWISH", excites=True)
    return [net.classify(net.unary("HARD_SWISH", net.conv(x, 576, activation="NONE")), 100)]


@typical
def resnet(net):
    x = net.pool(net.conv(net.input(1, 112, 112, 3), 32, 7, 2), 3, 2, "SAME")
    for channels, stride in [(32, 1), (64, 2), (64, 1), (128, 2), (128, 1)]:
        y = net.conv(net.conv(x, channels, 3, stride), channels, 3, activation="NONE")
        x = net.add(y, x if stride == 1 else net.conv(x, channels, 1, stride, "NONE"), "RELU")
    return [net.classify(x, 100)]


@typical
def squeezenet(net):
    x = net.conv(net.input(1, 128, 128, 3), 64, 3, 2, padding="VALID")
    for narrow in (16, 32, 48):
        x = net.pool(x, 3, 2)
        for _ in range(2):
            y = net.conv(x, narrow)
            last = net.conv(y, 4 * narrow, 3)
            inputs = net.operands(y, (4 * narrow, 1, 1, narrow), 0, None)
            options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "fused_activation_function": "RELU"}
            x = net.concat([net.model.op("CONV_2D", inputs, last.like(), **options), last])
    return [net.softmax(net.mean(net.conv(x, 100), [1, 2]))]


@typical
def shufflenet(net):
    def branch(x, channels, stride):
        return net.conv(net.depthwise(x, 3, stride, "NONE"), channels)

    x = net.pool(net.conv(net.input(1, 128, 128, 3), 24, 3, 2), 3, 2, "SAME")
    for half in (24, 48, 96):
        for index in range(3):
            kept, changed = net.split(x, 2) if index else (branch(x, half, 2), x)
            x = net.concat([kept, branch(net.conv(changed, half), half, 1 if index else 2)])
            x = net.reshape(net.transpose(net.reshape(x, 1, -1, 2, half), 0, 1, 3, 2), *x.shape)
    return [net.classify(net.conv(x, 512), 10)]


# Detection, segmentation and enhancement


@typical
def yolo_v8(net):
    def conv(x, *arguments):
        y = net.conv(x, *arguments, activation="NONE")
        return net.multiply(y, net.sigmoid(y))

    def cross_stage(x, channels):
        both = conv(x, channels)
        half = net.slice(both, 3, channels // 2, channels)
        return conv(net.concat([both, net.add(half, conv(conv(half, channels // 2, 3), channels // 2, 3))]), channels)

    levels = [conv(net.input(1, 160, 160, 3), 16, 3, 2)]
    for channels in (32, 64, 96, 128):
        levels.append(cross_stage(conv(levels[-1], channels, 3, 2), channels))
    pooled = [conv(levels.pop(), 64)]
    for _ in range(3):
        pooled.append(net.pool(pooled[-1], 5, 1, "SAME"))
    necks = [conv(net.concat(pooled), 128)]
    for channels in (96, 64):
        necks.append(cross_stage(net.concat([net.upsample(necks[-1]), levels.pop()]), channels))
    heads = [net.reshape(net.conv(conv(x, 32, 3), 20, activation="NONE"), 1, -1, 20) for x in necks]
    return [net.sigmoid(net.transpose(net.concat(heads, 1), 0, 2, 1))]


@typical
def shared_heads(net):
    """A feature pyramid whose levels share the weights of their heads, as RetinaNet's do."""
    levels = [net.conv(net.depthwise(net.conv(net.input(1, 128, 128, 3), 16, 3, 2), 3, 2), 24)]
    for channels in (32, 48, 64, 96):
        levels.append(inverted_residual(net, levels[-1], 4 * levels[-1].shape[3], channels, 3, 2))
    x, heads = None, []
    for level in levels[:0:-1]:
        x = net.conv(level, 64) if x is None else net.add(net.conv(level, 64), net.upsample(x))
        y = net.conv(net.conv(x, 64, 3, shared="first"), 64, 3, shared="second")
        heads.append(net.reshape(net.conv(y, 24, 3, activation="NONE", shared="boxes"), 1, -1, 4))
    return [net.concat(heads, 1)]


@typical
def unet(net):
    x, skips = net.input(1, 96, 96, 3), []
    for channels in (8, 16, 32):
        skips.append(net.conv(net.conv(x, channels, 3), channels, 3))
        x = net.pool(skips[-1])
    x = net.conv(net.conv(x, 64, 3), 64, 3)
    for channels in (32, 16, 8):
        x = net.conv(net.conv(net.concat([net.conv_transpose(x, channels, 2), skips.pop()]), channels, 3), channels, 3)
    return [net.sigmoid(net.conv(x, 1, activation="NONE"))]


@typical
def deeplab(net):
    x = inverted_residual(net, net.conv(net.input(1, 128, 128, 3), 16, 3, 2), 16, 8, 3, 1)
    for channels, stride, dilation in [(16, 2, 1), (16, 1, 1), (24, 2, 1), (32, 1, 2), (32, 1, 2), (64, 1, 4)]:
        x = inverted_residual(net, x, 6 * x.shape[3], channels, 3, stride, dilation=dilation)
    x = net.concat([net.upsample(net.conv(net.mean(x, [1, 2]), 64), 16), net.conv(x, 64)])
    return [net.upsample(net.conv(net.conv(x, 64), 4, activation="NONE"), 4, "RESIZE_BILINEAR")]


@typical
def super_resolution(net):
    x = first = net.conv(net.input(1, 64, 64, 1), 16, 5)
    for _ in range(3):
        x = net.conv(x, 16, 3)
    x = net.conv(net.add(x, first), 4, 5, activation="NONE")
    return [net.model.op("DEPTH_TO_SPACE", [x], x.like((1, 128, 128, 1)), block_size=2)]


# Attention


def layer_norm(net, x):
    centred = net.binary("SUB", x, net.mean(x, [2]))
    squares = net.mean(net.multiply(centred, centred), [2])
    variance = net.add(squares, net.constant(1), "RELU")
    scaled = net.multiply(centred, net.unary("RSQRT", variance))
    return net.add(net.multiply(scaled, net.constant(x.shape[2])), net.constant(x.shape[2]))


@typical
def transformer(net):
    tokens, width, heads = 50, 64, 2
    x = net.add(net.dense(net.input(1, tokens, 40), width), net.constant(1, tokens, width))
    for _ in range(2):
        query, key, value = (
            net.transpose(net.reshape(net.dense(x, width), 1, tokens, heads, -1), 0, 2, 1, 3) for _ in range(3)
        )
        scores = net.model.op("BATCH_MATMUL", [query, key], net.result((1, heads, tokens, tokens)), adj_y=True)
        y = net.model.op("BATCH_MATMUL", [net.softmax(scores), value], net.result(value.shape), adj_y=False)
        x = layer_norm(net, net.add(x, net.dense(net.reshape(net.transpose(y, 0, 2, 1, 3), *x.shape), width)))
        x = layer_norm(net, net.add(x, net.dense(net.dense(x, 4 * width, "RELU"), width)))
    return [net.dense(net.mean(x, [1]), 12)]
