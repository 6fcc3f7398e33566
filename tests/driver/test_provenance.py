"""After lowering and fusion, the report still knows every operator of the model by its own name and line."""

import json
import re

import pytest


def report_of(npus, model, *flags, target="ethos-u55-128"):
    """The data that the page is drawn from."""
    output = "out.tflite" if target.startswith("ethos") else "out.npub"
    npus("compile", model, "--target", target, "-o", output, "--report", "r.html", *flags)
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', (npus.folder / "r.html").read_text(), re.DOTALL)[1])


def operators_in(report):
    return {(op["name"], op["place"][1]) for step in report["steps"] for op in step["operators"]}


def bindings_in(report):
    """The name and line of each binding of `main` in the model's text."""
    lines = report["sources"]["0"]["lines"]
    return {(match[1], number) for number, line in enumerate(lines, 1) if (match := re.match(r"    (\w+) = ", line))}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlperf_vww", "selfie_segmenter", "vit_flowers"])
def test_every_operator_is_found_after_fusion(npus, data, name):
    report = report_of(npus, data / f"models/{name}.tflite")
    assert len(bindings_in(report)) > 30
    assert operators_in(report) >= bindings_in(report)  # a statement of several lines has operators on the others too
    # A line may hold a convolution and its activation, and a layer goes by the line of a convolution that it computes.
    convolutions = {name: line for name, line in bindings_in(report) if re.fullmatch(r"(conv|dw)\d+", name)}
    found = {op["name"] for step in report["steps"] for op in step["operators"] if op["op"] == "nn.conv2d"}
    assert found == set(convolutions)
    named = set()
    for layer in report["layers"]:
        own = set(layer["name"].split(" + ")) & found
        assert not own or layer["place"][1] in {convolutions[name] for name in own}
        named |= own
    assert named == found


QUANTISED = """
def q(scale):
    return R.Quant("int8", scale=scale)


def weights(seed):
    return R.bitcast(R.reshape(R.astype(R.arange(64) * seed % 100, "int8"), (8, 8, 1, 1)), q(0.01))


W1, W2 = weights(3), weights(7)


@R.function
def main(x: R.Tensor((1, 8, 6, 6), q(0.1))):
    first = R.nn.conv2d(x, W1, out_dtype=q(0.2))
    swish = R.nn.hard_swish(first, out_dtype=q(0.1))
    same = R.reshape(swish, (1, 8, 6, 6))
    second = R.nn.relu(R.nn.conv2d(same, W2, out_dtype=q(0.2)))
    return second
"""


def test_a_fused_layer_is_named_after_all_its_operators_and_no_others(npus):
    report = report_of(npus, npus.write("net.npus", QUANTISED))
    assert operators_in(report) == bindings_in(report)
    # The transposes that were put around each convolution have cancelled, and have taken no name to its neighbour.
    first, second = [layer for layer in report["layers"] if layer["op"] == "ethosu.conv2d"]
    assert (first["name"], second["name"]) == ("first + swish + same", "second")
    assert "R.nn.conv2d(x" in report["sources"]["0"]["lines"][first["place"][1] - 1]
    fired = {rule["name"] for rule in report["rules"]}
    assert len(set(first["rules"].split(", ")) & fired) == len(first["rules"].split(", ")) >= 3


def test_an_error_in_a_fused_node_points_at_each_operator_behind_it(npus):
    model = npus.write(
        "net.npus",
        """
@R.rewriter
class Fuse:
    def pattern(x: R.Tensor):
        return R.nn.relu(x) + R.nn.relu(-x)

    def replacement(x):
        return R.abs(x)


@R.rewriter
class Flatten:
    def pattern(x: R.Tensor):
        return R.abs(x)

    def replacement(x):
        return R.flatten(x)


@R.function
def main(x: R.Tensor((2, 2), "float32")):
    above = R.nn.relu(x)
    outer = above + R.nn.relu(-x)
    return outer
""",
    )
    message = npus("rewrite", model, status=1).stderr
    assert "changes the type" in message
    assert "made by the rule `Fuse`" in message
    assert "it also does the work of `above` (R.nn.relu)" in message
