"""What keeps a quantised model accurate: widths, forms of norms, state, balanced channels, and the quality gate."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from harness.compiled import compile_model, simulate
from harness.float_models import (
    PRELUDE,
    cpu_operators,
    decibels,
    quantise,
    quantise_on,
    reported,
    signal_to_noise,
    write_model,
)
from safetensors.numpy import load_file, save_file

TARGET = "ethos-u55-128"
U85 = "ethos-u85-256"
SMALL = Path(__file__).parent / "small"
NARROW = ("--activations", "int8")
# int8 cannot hold small differences on top of a large offset.
OFFSET = "lifted = R.abs(x + 200)\n        return R.tanh(lifted - 200)"


@pytest.mark.parametrize(("name", "inputs"), [("layer_norm", "x"), ("packed_state", "x"), ("mask", "x keep")])
def test_small_cases_that_fail_as_real_networks_do(npus, name, inputs):
    samples = [np.load(SMALL / f"{name}.{part}.npy") for part in inputs.split()]
    assert quantise_on(npus, SMALL / f"{name}.npus", samples) > 30
    assert cpu_operators(npus) == []


LSTM = """W = R.weights("net.safetensors")

def gates(name):
    return tuple(W[f"{{name}}{{gate}}"] for gate in range(4))

@R.function
def main(x: R.Tensor((1, 1, 8), "float32"), {state}):
    R.func_attr({{"state": {count}}})
    y, h, c = R.nn.lstm(x, R.reshape({h}, (1, 16)), R.reshape({c}, (1, 16)), gates("w"), gates("r"), gates("b"))
    h, c = R.reshape(h, (1, 1, 16)), R.reshape(c, (1, 1, 16))
    return y, {results}
"""
STATES = {
    "packed": dict(
        state='s: R.Tensor((1, 2, 16), "float32")', count=1, h="s[:, :1]", c="s[:, 1:]", results="R.concat([h, c], 1)"
    ),
    "reshaped": dict(
        state='a: R.Tensor((1, 1, 16), "float32"), b: R.Tensor((1, 1, 16), "float32")',
        count=2,
        h="a",
        c="b",
        results="h, c",
    ),
}


@pytest.mark.parametrize("form", STATES)
def test_an_lstms_state_is_kept_in_the_layers_own_types(npus, form):
    rng = np.random.default_rng(0)
    shapes = {"w": (16, 8), "r": (16, 16), "b": (16,)}
    weights = {f"{name}{gate}": rng.normal(0, 0.2, shapes[name]) for name in shapes for gate in range(4)}
    for gate in range(3):
        weights[f"b{gate}"][0] = 7  # The first unit's cell grows by one at every step.
    save_file({name: value.astype("float32") for name, value in weights.items()}, npus.folder / "net.safetensors")
    npus.write("net.npus", LSTM.format(**STATES[form]))
    assert quantise_on(npus, "net.npus", [rng.normal(size=(500, 1, 1, 8)).astype("float32")], *NARROW) > 27
    text = (npus.folder / "q.npus").read_text()
    assert "int16(1 / 128)" in text and text.count("R.astype") == 2 and cpu_operators(npus) == []


def test_int16_goes_only_where_it_is_needed(npus):
    body = """lifted = R.abs(x + 200)
        hidden = R.nn.relu(R.nn.conv2d(lifted - 200, w("a", 64, 2, 3, 3)))
        return R.nn.conv2d(hidden, w("b", 64, 64, 3, 3))"""
    samples = write_model(npus, (1, 2, 16, 16), body, count=32)
    assert reported(quantise(npus)) == pytest.approx(signal_to_noise(npus, samples), abs=0.06)
    assert signal_to_noise(npus, samples) > 30
    text = (npus.folder / "q.npus").read_text()
    assert re.search("lifted = .*int16", text) and re.search("hidden = .*int8", text)
    assert cpu_operators(npus) == []
    quantise(npus, "--pin", "hidden=int16")
    assert re.search("hidden = .*int16", (npus.folder / "q.npus").read_text())


def test_precision_goes_by_the_part_of_an_output_that_varies(npus):
    # As in a detector, most of each box is its anchor.
    samples = write_model(npus, (1, 40, 4), 'return R.tanh(x) * 0.002 + w("anchors", 40, 4)')
    assert "dB for the part that varies" in quantise(npus).stdout
    exact, found = (simulate(npus, [samples], 1, compiled=name)[0] for name in ("net.npus", "q.npus"))
    assert decibels(exact - exact.mean(axis=0), found - exact.mean(axis=0)) > 21


def test_edges_stay_int8_when_they_are_asked_for(npus):
    write_model(npus, (1, 50), "return R.tanh(R.abs(R.tanh(x) + 200) - 200)")
    assert reported(quantise(npus, "--io", "int8")) > 30
    text = (npus.folder / "q.npus").read_text()
    assert re.search(r"def main\(x: .*int8\(", text) and "int16(" in text
    assert simulate(npus, [np.zeros((1, 50), "int8")], 1, compiled="q.npus")[0].dtype == "int8"


def test_a_limit_on_sram_keeps_large_tensors_narrow(npus):
    write_model(npus, (1, 64, 128), "y = R.abs(x + 60)\n        return R.tanh(y - R.flip(y, 1))", count=32)
    sizes = []
    for flags in ("--quality", "28"), ("--sram", "20K"):
        quantise(npus, "--io", "int8", "--target", TARGET, *flags)
        sizes.append(compile_model(npus, "q.npus", TARGET, "--optimise", "size")["sram_bytes"])
    assert sizes[1] <= 20 * 1024 < sizes[0]
    assert (
        "allow more with `--sram`"
        in quantise(npus, "--sram", "20K", "--io", "int8", "--quality", "28", status=1).stderr
    )
    assert "does not fit" in quantise(npus, "--sram", "1K", status=1).stderr


def test_a_poor_model_is_refused_with_the_layer_at_fault(npus):
    write_model(npus, (1, 50), OFFSET)
    for flags in NARROW, ("--pin", "lifted=int8"), ("--quality", "90"):
        stderr = quantise(npus, *flags, status=1).stderr
        assert "too far from the float one" in stderr and re.search(
            r"`lifted` \(R.abs\) in int\d+, from net.npus:10, would alone leave", stderr
        )
        assert not (npus.folder / "q.npus").exists()
    assert "leave out `--activations int8`" in quantise(npus, *NARROW, status=1).stderr
    assert "warning: the quantised model is too far" in quantise(npus, *NARROW, "--no-verify").stderr
    assert quantise(npus, *NARROW, "--quality", "3").stderr == ""


def test_blame_goes_by_the_noise_at_the_outputs(npus):
    # `ignored` loses nearly all of its signal, but hardly reaches the output.
    body = """ignored = R.abs(x + 5000) - 5000
        blamed = R.abs(x + 20)
        return blamed - 20 + R.tanh(ignored) * 0.001"""
    write_model(npus, (1, 50), body)
    stdout = quantise(npus, *NARROW, "--report", "report.html").stdout
    sources = re.findall(r"([\d.]+) dB  `(\w+)`.*net.npus:(\d+)", stdout)
    assert sources[0][2] == "11" and all(line != "10" for _, _, line in sources[:3])
    page = (npus.folder / "report.html").read_text()
    columns = re.findall(r'href="#(\w+)".*title="`(\w+)`.*height: ([\d.]+)%', page)
    row, name, _ = max(columns, key=lambda column: float(column[2]))
    assert columns[0][1] == "x" and name == sources[0][1] and f'<tr id="{row}"><th>{name}</th>' in page


@pytest.mark.parametrize(
    "body",
    [
        'R.nn.avg_pool2d(R.nn.max_pool2d(R.nn.conv2d(y, w("a", 6, 4, 3, 3), strides=2, padding=1), 2), 2)',
        'R.nn.conv2d(R.nn.gelu(R.nn.conv2d(y, w("a", 4, 1, 3, 3), groups=4)), w("b", 6, 2, 2, 2), groups=2)',
        "R.matmul(R.nn.softmax(R.matmul(y, R.permute_dims(y, (0, 1, 3, 2))) * 0.2), R.flip(y, 2))",
        "R.concat([y[:, 1:], R.mean(y, 1, keepdims=True)], 1) * R.sigmoid(R.max(y, 3, keepdims=True))",
        'R.nn.conv2d_transpose(y, w("a", 4, 3, 2, 2), strides=2)',
    ],
)
def test_predicted_noise_is_what_rounding_the_input_alone_gives(npus, body):
    samples = write_model(npus, (1, 4, 8, 8), f"y = x\n        return {body}")
    quantise(npus, *NARROW, "--percentile", "100", "--report", "report.html")
    predicted = float(re.search(r"<th>x</th>.*?([\d.]+) dB", (npus.folder / "report.html").read_text())[1])
    step = np.ptp(samples) / 255
    exact, found = (simulate(npus, [x], 1, compiled="net.npus")[0] for x in (samples, np.round(samples / step) * step))
    assert predicted == pytest.approx(decibels(exact, found), abs=2)


# The channels of the first layer differ a hundredfold, and the depthwise layer makes up for that.
SPREAD = np.geomspace(0.1, 10, 16, dtype="float32").reshape(-1, 1, 1, 1)


@pytest.mark.parametrize(("activation", "convolutions"), [("R.nn.relu", 2), ("R.nn.hard_swish", 4)])
def test_channels_of_different_sizes_are_equalised_or_cut_apart(npus, activation, convolutions):
    body = f"""y = {activation}(R.nn.conv2d(x, w("a", 16, 4, 1, 1)))
        return R.nn.conv2d(R.nn.conv2d(y, w("d", 16, 1, 3, 3), groups=16), w("b", 8, 16, 1, 1))"""
    samples = write_model(npus, (1, 4, 8, 8), body, a=SPREAD, d=1 / SPREAD)
    quantise(npus, *NARROW)
    assert signal_to_noise(npus, samples) > 26
    assert (npus.folder / "q.npus").read_text().count("conv(") == convolutions
    assert cpu_operators(npus) == []


def test_a_batch_norm_before_an_activation_becomes_a_layer(npus):
    body = """stream = R.nn.conv2d(x, w("a", 16, 4, 1, 1))
        normed = R.nn.batch_norm(stream, p("g", 16), w("s", 16), w("m", 16), p("v", 16), axis=1, training=False)[0]
        return stream + R.nn.conv2d(R.nn.relu(normed), w("b", 16, 16, 1, 1))"""
    samples = write_model(npus, (1, 4, 8, 8), body, g=SPREAD.ravel(), s=SPREAD.ravel(), b=1 / SPREAD.reshape(-1, 1, 1))
    quantise(npus, *NARROW)
    assert signal_to_noise(npus, samples) > 28
    assert "R.multiply" not in (npus.folder / "q.npus").read_text() and cpu_operators(npus) == []


def test_channels_that_fire_rarely_are_not_clipped_on_new_inputs(npus):
    # Each sample drives one channel hard, so the samples show the peaks of only some.
    write_model(npus, (1, 200), 'return R.linear(R.nn.relu(R.linear(x, R.eye(200) * p("g", 200))), w("b", 30, 200))')
    rng = np.random.default_rng(0)
    samples = (np.eye(200) * 30 + rng.normal(size=(200, 200))).astype("float32")[:, None]
    np.save(npus.folder / "samples.npy", samples[:64])
    quantise(npus)
    assert signal_to_noise(npus, samples[64:]) > 25


def test_errors_that_do_not_cancel_are_taken_out_of_the_next_bias(npus):
    # Most of these exponentials round down to zero, and the layer adds them all up.
    samples = write_model(npus, (1, 16, 300), 'return R.linear(R.exp(R.abs(x) * -12), R.abs(w("a", 8, 300)))', count=96)
    np.save(npus.folder / "samples.npy", samples[:64])
    quantise(npus, *NARROW)
    exact, found = (simulate(npus, [samples[64:]], 1, compiled=name)[0] for name in ("net.npus", "q.npus"))
    assert np.mean(found - exact) ** 2 < 0.02 * np.mean((found - exact) ** 2)


def test_norms_are_folded_into_a_transformers_layers(npus):
    body = """stream = R.linear(x, w("e", 32, 8), w("eb", 32))
        normed = R.nn.layer_norm(stream, p("g", 32), w("s", 32), -1)
        stream = stream + R.linear(R.nn.gelu(R.linear(normed, w("u", 48, 32))), w("d", 32, 48))
        return R.linear(R.nn.layer_norm(stream, p("h", 32), w("t", 32), -1)[:, 0], w("o", 10, 32))"""
    outlier = np.where(np.arange(32) == 5, 30, 1).astype("float32")
    samples = write_model(npus, (1, 6, 8), body, e=outlier[:, None], g=1 / outlier, h=1 / outlier)
    quantise(npus)
    assert signal_to_noise(npus, samples) > 22
    assert "R.subtract" not in (npus.folder / "q.npus").read_text()
    assert cpu_operators(npus) == []


@pytest.mark.parametrize("result", ["R.nn.log_softmax(y)", "y * R.tanh(R.nn.softplus(y))"], ids=["log_softmax", "mish"])
def test_what_the_npu_can_do_in_steps_stays_on_it(npus, result):
    write_model(
        npus, (1, 64), f'y = R.linear(R.linear(x, w("a", 500, 64)), w("b", 10, 500)) * 0.1\n        return {result}'
    )
    process = quantise(npus, "--quality", "28")
    assert process.stderr == "" and cpu_operators(npus) == []


@pytest.mark.parametrize(
    "result",
    ["R.abs(y) ** 0.3", "(1 + y * y) ** -0.75 + 2.0**x", 'R.linear(R.nn.relu(y) ** 0.3, w("b", 10, 64))'],
    ids=["output", "input", "inside"],
)
def test_a_power_is_a_table(npus, result):
    samples = write_model(npus, (1, 64), f'y = R.linear(x, w("a", 64, 64))\n        return {result}')
    assert quantise(npus).stderr == "" and cpu_operators(npus) == []
    assert signal_to_noise(npus, samples) > 22


def test_a_power_of_a_range_that_int8_cannot_hold_stays_in_float(npus):
    samples = write_model(npus, (1, 64), "return R.exp(x * 2) ** 0.25")
    assert "stays in float" in quantise(npus).stderr
    assert signal_to_noise(npus, samples) > 18


@pytest.mark.parametrize("output", ["q.npus", "q.tflite"])
def test_a_classifier_that_ends_in_a_log_softmax_is_all_on_the_npu(npus, output):
    body = """y = R.nn.max_pool2d(R.nn.relu(R.nn.conv2d(x, w("a", 8, 1, 3, 3))), 2, 2)
        return R.nn.log_softmax(R.linear(R.reshape(y, (1, 200)), w("b", 10, 200)), axis=1)"""
    samples = write_model(npus, (1, 1, 12, 12), body)
    quantise(npus, output=output)
    assert decibels(*(simulate(npus, [samples], 1, compiled=name)[0] for name in ("net.npus", output))) > 30
    assert len(compile_model(npus, output, TARGET)["cpu_operators"]) == 2  # the conversions


@pytest.mark.parametrize("activation", ["hard_swish", "gelu"])
def test_int16_activations_stay_on_the_npu_through_a_tflite_file(npus, activation):
    samples = write_model(npus, (1, 200), f"return R.nn.{activation}(x * 4)")
    quantise(npus, "--activations", "int16", output="q.tflite")
    exact, found = (simulate(npus, [samples], 1, compiled=name)[0] for name in ("net.npus", "q.tflite"))
    assert decibels(exact, found) > 65
    assert len(compile_model(npus, "q.tflite", TARGET, "--verify")["cpu_operators"]) == 2  # the conversions


def test_shared_weights_stay_equal(npus):
    write_model(npus, (1, 24), 'return R.linear(R.nn.relu(R.linear(x + 1, w("a", 24, 24))), W["a"])')
    quantise(npus)
    weights = load_file(npus.folder / "q.safetensors")
    np.testing.assert_array_equal(weights["fc1.w"], weights["fc2.w"])


def test_attention_stays_in_int16_where_the_npu_multiplies_that(npus):
    body = """scores = R.matmul(x, R.permute_dims(R.flip(x, 2), (0, 2, 1)))
        return R.linear(R.nn.softmax(scores * 8), w("a", 2000, 16))"""
    samples = write_model(npus, (1, 16, 32), body, count=32)
    ratios = []
    for target in TARGET, U85:
        quantise(npus, "--target", target)
        ratios.append(signal_to_noise(npus, samples))
        assert bool(re.search(r"q = .*int16\(", (npus.folder / "q.npus").read_text())) == (target == U85)
        assert cpu_operators(npus, target) == []
    assert ratios[1] > ratios[0] + 6


def test_a_partly_quantised_model_keeps_its_scales(npus):
    body = """y = R.astype(R.astype(x, R.Quant("uint8", 0.03125, 120)), "float32")
        steps = R.astype(R.clip(R.round(w("a", 8, 16) * 100), -100, 100), "int8")
        y = R.linear(y, R.dequantize(steps, R.const(0.01), R.const(0, "int8")))
        scale, zero = R.const(0.0625), R.const(3, "int8")
        return R.tanh(R.dequantize(R.quantize(y, scale, zero), scale, zero) * p("g", 8))"""
    samples = write_model(npus, (1, 16), body)
    quantise(npus)
    text, weights = (npus.folder / "q.npus").read_text(), load_file(npus.folder / "q.safetensors")
    assert "int8(0.03125, -8)" in text and re.search(r"R.linear\(.*int8\(0.0625, 3\)", text)
    np.testing.assert_allclose(weights["fc.w:scale"], 0.01, rtol=1e-6)
    assert signal_to_noise(npus, samples) > 30 and cpu_operators(npus) == []


HALVE = """@R.rewriter({claim})
class Halve:
    def pattern(x: R.Tensor):
        return R.abs(x)

    def replacement(x):
        return R.nn.relu(x) + R.nn.relu(-x) * 0.5
"""


def test_quality_is_measured_against_the_model_as_written(npus):
    write_model(npus, (1, 50), "return R.abs(x)")
    npus.write("rule.npus", HALVE.format(claim="inexact=0.9"))
    assert "too far from the float one" in quantise(npus, "--rules", "rule.npus", status=1).stderr
    npus.write("rule.npus", HALVE.format(claim="changes_model=True"))
    assert reported(quantise(npus, "--rules", "rule.npus")) > 30


def test_the_layers_of_a_helper_are_named_after_their_weights(npus):
    samples = write_model(npus, (1, 8), "return x")
    weights = {f"blocks.{i}.fc.weight": samples[8 * i : 8 * i + 8, 0] for i in range(2)}
    save_file(weights, npus.folder / "net.safetensors")
    body = 'for i in range(2):\n            x = R.linear(R.tanh(x), W[f"blocks.{i}.fc.weight"])\n        return x'
    npus.write("net.npus", PRELUDE.format(shape=(1, 8), body=body))
    assert "`blocks_1_fc`" in quantise(npus, *NARROW, "--pin", "blocks_0_fc=int16").stdout
    assert re.search("blocks_0_fc = .*int16", (npus.folder / "q.npus").read_text())


def test_labels_give_the_accuracy(npus):
    samples = write_model(npus, (1, 8), 'return R.linear(x, w("a", 5, 8))')
    labels = simulate(npus, [samples], 1, compiled="net.npus")[0].argmax(axis=-1).ravel()
    labels[:16] += 1
    np.save(npus.folder / "labels.npy", labels)
    assert re.search(r"accuracy: 7\d\.\d%, and 75.0% in float", quantise(npus, "--labels", "labels.npy").stdout)
    np.save(npus.folder / "labels.npy", labels[1:])
    assert "must be 64 integers" in quantise(npus, "--labels", "labels.npy", status=1).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--pin", "lifted"), "takes a name and int8 or int16"),
        (("--pin", "lifter=int16"), "did you mean `lifted`?"),
        (("--pin", "lifted=int16", "--pin", "lifted=int8"), "cannot be int8"),
        (("--quality", "high"), "takes a number of decibels"),
    ],
)
def test_wrong_options(npus, flags, words):
    write_model(npus, (1, 50), OFFSET)
    assert words in quantise(npus, *flags, status=1).stderr


def test_the_result_does_not_depend_on_the_cores(npus):
    body = 'return R.nn.conv2d(R.nn.silu(R.nn.conv2d(x, w("a", 16, 3, 3, 3))), w("b", 4, 16, 1, 1))'
    write_model(npus, (1, 3, 48, 48), body, count=9)
    results = []
    for cores in os.sched_getaffinity(0), {min(os.sched_getaffinity(0))}:
        command = ("quantize", "net.npus", "-i", "samples.npy", "-o", "q.npus")
        stdout = npus(*command, preexec_fn=lambda cores=cores: os.sched_setaffinity(0, cores)).stdout
        results.append([stdout] + [(npus.folder / name).read_bytes() for name in ("q.npus", "q.safetensors")])
    assert results[0] == results[1]


@pytest.mark.slow
def test_a_pretrained_network_stays_accurate(npus, data):
    from harness.pretrained import compare, write_network

    write_network(data, "mobilenetv3_small_100", npus.folder, every=2)
    npus("quantize", "mobilenetv3_small_100.npus", "-i", "calibration.npy", "-o", "q.npus")
    images = [np.load(npus.folder / "evaluation.npy")[::3]]
    agreement, ratio = compare(
        *(simulate(npus, images, 1, compiled=name)[0] for name in ("mobilenetv3_small_100.npus", "q.npus"))
    )
    assert agreement > 0.9 and ratio > 18
    assert cpu_operators(npus) == []
