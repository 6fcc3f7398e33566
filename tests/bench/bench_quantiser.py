"""Compares `npus quantize` with TensorFlow's post-training quantiser, and `--random-weights` with the real weights.

It needs `tensorflow-cpu==2.19.0` and `safetensors`, in an environment of their own. Six Keras networks are trained
briefly on seeded synthetic data, and converted to float .tflite files. Both tools calibrate on the same samples. The
signal-to-noise ratio of each result is taken on other samples, in TensorFlow's reference kernels.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness.estimates import estimate_over_real, print_heading

try:
    import tensorflow as tf
    from tensorflow.keras import Input, Model, layers
except ImportError:
    print("skipped: this benchmark needs TensorFlow")
    raise SystemExit from None

ROOT = Path(__file__).parents[2]
CALIBRATION_SAMPLES, TEST_SAMPLES, TRAINING_SAMPLES, CLASSES = 100, 50, 640, 10


def block(x, layer, activation="relu"):
    x = layers.BatchNormalization(momentum=0.8)(layer(x))
    return layers.Activation(activation)(x) if activation else x


def conv(channels, size, strides=1):
    return layers.Conv2D(channels, size, strides, "same", use_bias=False)


def depthwise(strides=1):
    return layers.DepthwiseConv2D(3, strides, "same", use_bias=False)


def classify(x):
    return layers.Dense(CLASSES)(layers.GlobalAveragePooling2D()(x))


def ds_cnn(x):
    x = block(x, conv(64, (10, 4), 2))
    for _ in range(4):
        x = block(block(x, depthwise()), conv(64, 1))
    return layers.Softmax()(classify(x))


def resnet(x):
    x = block(x, conv(16, 3))
    for channels, strides in ((16, 1), (32, 2), (64, 2)):
        y = block(block(x, conv(channels, 3, strides)), conv(channels, 3), None)
        x = layers.ReLU()(y + (x if strides == 1 else conv(channels, 1, strides)(x)))
    return classify(x)


def mobilenet(x):
    x = block(x, conv(16, 3, 2), "relu6")
    for channels, strides in ((16, 1), (24, 2), (24, 1), (32, 2), (32, 1), (32, 1)):
        y = block(block(x, conv(4 * x.shape[-1], 1), "relu6"), depthwise(strides), "hard_silu")
        y = block(y, conv(channels, 1), None)
        x = x + y if x.shape == y.shape else y
    return classify(block(x, conv(128, 1), "relu6"))


def autoencoder(x):
    for width in (128, 128, 8, 128, 128):
        x = block(x, layers.Dense(width))
    return layers.Dense(320)(x)


def unet(x):
    fine = block(x, conv(8, 3))
    coarse = block(layers.MaxPooling2D()(fine), conv(16, 3))
    up = block(coarse, layers.Conv2DTranspose(8, 2, 2))
    return layers.Conv2D(3, 1, activation="tanh")(block(layers.Concatenate()([fine, up]), conv(8, 3)))


def transformer(x):
    x = layers.Dense(32)(x)
    for _ in range(2):
        y = layers.LayerNormalization()(x)
        query, key, value = (layers.Dense(32)(y) for _ in range(3))
        x = x + layers.Dense(32)(layers.Dot((2, 1))([layers.Softmax()(layers.Dot(2)([query, key]) / 32**0.5), value]))
        x = x + layers.Dense(32)(layers.Dense(64, activation="relu")(layers.LayerNormalization()(x)))
    return layers.Dense(CLASSES)(layers.GlobalAveragePooling1D()(x))


NETWORKS = {
    ds_cnn: (49, 10, 1),
    resnet: (32, 32, 3),
    mobilenet: (32, 32, 3),
    autoencoder: (320,),
    unet: (32, 32, 3),
    transformer: (16, 20),
}


def trained(network, shape):
    """The network with a batch of one, and samples that it has not seen: a pattern for each class, under noise."""
    tf.keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=TRAINING_SAMPLES + CALIBRATION_SAMPLES + TEST_SAMPLES)
    patterns = rng.normal(size=(CLASSES, *shape)) + rng.normal(size=(CLASSES, shape[-1]))[:, *[None] * (len(shape) - 1)]
    samples = (0.3 * patterns[labels] + 0.3 * rng.normal(size=(len(labels), *shape))).astype("float32")
    x = Input(shape)
    model = Model(x, network(x))
    targets = samples if model.output_shape[1:] == shape else np.eye(CLASSES)[labels]
    model.compile(tf.keras.optimizers.Adam(3e-3), "mse")
    model.fit(samples[:TRAINING_SAMPLES], targets[:TRAINING_SAMPLES], epochs=2, verbose=0)
    single = Input(shape, batch_size=1)
    return Model(single, model(single)), samples[TRAINING_SAMPLES:, None]


def convert(model, samples=None):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if samples is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([sample] for sample in samples)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    return converter.convert()


def outputs(content, samples):
    resolver = tf.lite.experimental.OpResolverType.BUILTIN_REF
    interpreter = tf.lite.Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    results = []
    for sample in samples:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], sample)
        interpreter.invoke()
        results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return np.array(results, "float64")


def decibels(exact, found):
    return 10 * np.log10(np.sum(exact**2) / np.sum((found - exact) ** 2))


def measure(program, network, shape, folder):
    model, samples = trained(network, shape)
    calibration, test = samples[:CALIBRATION_SAMPLES], samples[CALIBRATION_SAMPLES:]
    (folder / "float.tflite").write_bytes(convert(model))
    np.save(folder / "samples.npy", calibration)
    command = [program, "quantize", "float.tflite", "-i", "samples.npy", "-o", "ours.tflite"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    exact = outputs((folder / "float.tflite").read_bytes(), test)
    ours = decibels(exact, outputs((folder / "ours.tflite").read_bytes(), test))
    theirs = decibels(exact, outputs(convert(model, calibration), test))
    ratios = estimate_over_real(program, folder / "float.tflite", folder / "ours.tflite", folder)
    return f"{network.__name__:12}{ours:10.1f}{theirs:16.1f}{ratios}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/npus")
    program = parser.parse_args().program.resolve()
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(program, network, shape, Path(folder)) for network, shape in NETWORKS.items()]
    print_heading(f"{'network':12}{'npus, dB':>10}{'TensorFlow, dB':>16}")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
