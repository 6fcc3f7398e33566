"""Rules at work: on reported cases, on random graphs and in a compilation."""

import json
import re

import numpy as np
import pytest
from conftest import ROOT
from harness.rewrite_graphs import RandomGraph, quantised_nchw_network

TARGET = ("--target", "ethos-u55-128")
EXACT_RULES = "".join(f"from rules.{topic} import *\n" for topic in ("folding", "matmuls", "layout", "simplify"))


def run(npus, model, inputs, count=1):
    arguments = []
    for index, values in enumerate(inputs):
        np.save(npus.folder / f"in{index}.npy", values)
        arguments += ["-i", f"in{index}.npy"]
    npus("run", model, *arguments, *(f"-oout{index}.npy" for index in range(count)))
    return [np.load(npus.folder / f"out{index}.npy") for index in range(count)]


def rewrite(npus, model, rules):
    """Writes after.npus, and returns each firing as the rule's name and what it rewrote."""
    process = npus("rewrite", model, "--rules", rules, "-o", "after.npus", "--explain-all")
    return re.findall(r"`(\w+)` rewrote (.*)", process.stderr)


def test_identity_permute(npus, data):
    case = data / "cases/npus/identity_permute"
    firings = rewrite(npus, case / "input.npus", case / "rules.npus")
    assert firings == [("TransposeOfProduct", "`flipped` (R.permute_dims)")]
    inputs = np.array([[[1, 2, 0], [0, 1, 3], [4, 0, 1]], [[2, 0, 1], [1, 1, 0], [0, 5, 1]]], np.int32)
    for model in (case / "input.npus", "after.npus"):
        same, flipped = run(npus, model, inputs, 2)
        assert same.tolist() == [[4, 2, 1], [1, 16, 3], [8, 5, 5]]
        assert flipped.tolist() == [[6, 1, 4], [4, 3, 5], [1, 3, 16]]


def test_parallel_matmul_bias(npus, data):
    case = data / "cases/npus/parallel_matmul_bias"
    assert rewrite(npus, case / "input.npus", case / "rules.npus") == []
    npus("diff", case / "input.npus", "after.npus")
    x = [[1, 2], [3, 4], [5, 6]]
    inputs = [np.array(values, np.int32) for values in (x, [[1, 0], [2, 1]], [[0, 1], [1, 3]], [[10, 20]], x)]
    left, right = run(npus, "after.npus", inputs, 2)
    assert (left.tolist(), right.tolist()) == ([[15, 22], [21, 24], [27, 26]], [[3, 9], [7, 19], [11, 29]])

    npus.write(
        "one_row.npus", (case / "input.npus").read_text().replace("full: R.Tensor((3, 2)", "full: R.Tensor((1, 2)")
    )
    assert len(rewrite(npus, "one_row.npus", case / "rules.npus")) == 1
    inputs[-1] = inputs[-1][:1]
    np.testing.assert_array_equal(run(npus, "after.npus", inputs, 2), run(npus, "one_row.npus", inputs, 2))


LAYER = """
W = R.reshape(R.const([0.5, -1.0, 2.0, 0.25, 1.5, -0.5]), (3, 2, 1, 1))
C = R.const([1.0, 2.0, 0.5])

@R.function
def main(x: R.Tensor((1, 2, 4, 4), "float32")):
    y = R.nn.conv2d(R.nn.pad(x + x, [0, 0, 0, 0, 1, 1, 2, 2]), W, strides=2)
    return R.nn.relu(R.nn.batch_norm(y, C, C, C, C, axis=1, training=False)[0] * 3)
"""


def test_guards_captures_and_constants(npus):
    firings = rewrite(npus, npus.write("model.npus", LAYER), ROOT / "tests/rules/rule_files/examples.npus")
    assert sorted(rule for rule, _ in firings) == ["Double", "FoldBatchNorm", "FoldPadIntoConv", "ScaleAfterRelu"]
    operators = re.findall(r"= R\.([\w.]+)\(", (npus.folder / "after.npus").read_text())
    assert [name for name in operators if name not in ("const", "weights")] == [
        "multiply",
        "nn.conv2d",
        "add",
        "nn.relu",
        "multiply",
    ]
    x = np.random.default_rng(0).normal(size=(1, 2, 4, 4)).astype(np.float32)
    np.testing.assert_allclose(run(npus, "after.npus", [x]), run(npus, "model.npus", [x]), atol=1e-5)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_exact_rules_keep_the_results_of_random_graphs(npus, dtype, full):
    npus.write("rules.npus", EXACT_RULES)
    fired = set()
    for seed in range(1000 if full else 30):
        graph = RandomGraph(seed, dtype)
        fired |= {rule for rule, _ in rewrite(npus, npus.write("before.npus", graph.text()), "rules.npus")}
        before, after = (run(npus, model, [graph.input], len(graph.results)) for model in ("before.npus", "after.npus"))
        tolerance = 1e-5 * max(1, *(np.abs(result).max() for result in before)) if graph.is_float else 0
        for found, wanted in zip(after, before, strict=True):
            assert found.shape == wanted.shape, seed
            np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance, err_msg=f"seed {seed}")
    assert len(fired) >= 20, fired


def test_a_quantised_nchw_network_reaches_the_ethos_u(npus):
    npus.write("net.npus", quantised_nchw_network(0))
    npus("compile", "net.npus", *TARGET, "-o", "net.tflite", "--verify", "--stats", "stats.json")
    assert json.loads((npus.folder / "stats.json").read_text())["cpu_operators"] == []
    lowered = npus("compile", "net.npus", *TARGET, "--dump-after", "simplify").stdout
    operators = [name for name in re.findall(r"= R\.([\w.]+)\(", lowered) if name not in ("bitcast", "const")]
    assert operators.count("permute_dims") == 1
    assert operators.index("permute_dims") < operators.index("nn.conv2d")

    image = np.random.default_rng(1).integers(-128, 128, (1, 3, 16, 16), np.int8)
    (wanted,), (found,) = run(npus, "net.npus", [image]), run(npus, "net.tflite", [image])
    assert np.ptp(wanted.astype(int)) > 20
    np.testing.assert_allclose(found, wanted.astype(int), rtol=0, atol=2)


POOLED = """
from nn.nhwc import int8, max_pool

@R.function
def main(x: R.Tensor((1, 16, 16, 8), int8(0.05, 3))):
    return max_pool(max_pool(x, 2), 2, strides=2)
"""
MERGE_POOLS = """
from nn.nhwc import avg_pool, max_pool

@R.rewriter(phase="{phase}")
class MergePools:
    def pattern(x: R.Tensor):
        return max_pool(max_pool(x, 2), 2, strides=2)

    def replacement(x):
        return {pool}(x, 3, strides=2)
"""


@pytest.mark.parametrize("phase", ["model", "simplify", "lower"])
def test_a_users_rule_changes_the_stream_and_not_the_result(npus, phase):
    npus.write("net.npus", POOLED)
    npus.write("rule.npus", MERGE_POOLS.format(phase=phase, pool="max_pool"))
    npus("compile", "net.npus", *TARGET, "-o", "plain.tflite")
    npus("compile", "net.npus", *TARGET, "-o", "merged.tflite", "--rules", "rule.npus", "--verify")
    assert [npus("dis", f"{name}.tflite").stdout.count(" POOL ") for name in ("plain", "merged")] == [2, 1]
    x = np.random.default_rng(0).integers(-128, 128, (1, 16, 16, 8), np.int8)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::2, ::2]
    for stream in ("plain.tflite", "merged.tflite"):
        np.testing.assert_array_equal(run(npus, stream, [x])[0], windows.max((4, 5)))

    npus("compile", "net.npus", *TARGET, "-o", "off.tflite", "--rules", "rule.npus", "--disable-rule", "MergePools")
    assert (npus.folder / "off.tflite").read_bytes() == (npus.folder / "plain.tflite").read_bytes()


def test_verify_catches_a_wrong_rule_in_a_compilation(npus):
    npus.write("net.npus", POOLED)
    npus.write("rule.npus", MERGE_POOLS.format(phase="model", pool="avg_pool"))
    process = npus("compile", "net.npus", *TARGET, "-o", "net.tflite", "--rules", "rule.npus", "--verify", status=1)
    assert "MergePools" in process.stderr
    assert not (npus.folder / "net.tflite").exists()


def test_a_disabled_lowering_leaves_its_operator_on_the_cpu(npus):
    npus.write("net.npus", POOLED.replace("return max_pool(max_pool(x,", "return max_pool(max_pool(x + x,"))
    disabled = ["--disable-rule", "AddOrSubtract", "--disable-rule", "IntegerAddOrSubtract"]
    disabled += ["--disable-rule", "BoundedArithmetic"]
    npus("compile", "net.npus", *TARGET, "-o", "net.tflite", *disabled, "--stats", "stats.json")
    (operator,) = json.loads((npus.folder / "stats.json").read_text())["cpu_operators"]
    assert "R.add" in operator["reason"]
    assert (
        "`AddOrSubtract`"
        in npus("compile", "net.npus", *TARGET, "-o", "x.tflite", "--disable-rule", "AddOrSubstract", status=1).stderr
    )


def test_a_long_run_of_rewrites_is_not_taken_for_a_cycle(npus):
    """A negation that sinks through 20,000 operators takes as many rounds, and each uses up a node of the source."""
    rule = "@R.rewriter\nclass Sink:\n    def pattern(x: R.Tensor):\n        return R.sin(-x)\n\n"
    rule += "    def replacement(x):\n        return -R.sin(x)\n"
    model = '@R.function\ndef main(x: R.Tensor((2,), "float32")):\n    x = -x\n' + "    x = R.sin(x)\n" * 20000
    lines = npus("rewrite", npus.write("model.npus", f"{rule}\n{model}    return x\n")).stdout.splitlines()
    assert "R.negative" in lines[-2]


def products(outputs, bindings, guard="True"):
    """A rule that joins `outputs` products of one value, and a model that has `bindings` of them."""
    ws = ", ".join(f"w{i}" for i in range(outputs))
    return f"""
@R.rewriter
class Join:
    def pattern(x: R.Tensor, {ws.replace(",", ": R.Tensor,")}: R.Tensor):
        assert {guard}
        return [x * w for w in ({ws})]

    def replacement(x, {ws}):
        return R.split(R.tile(x, {outputs}) * R.concat([{ws}]), {outputs})

@R.function
def main(x: R.Tensor((2,), "int32")):
    return R.concat([x * w for w in [x + i for i in range({bindings})]])
"""


@pytest.mark.parametrize(
    ("outputs", "bindings", "guard", "firings"),
    [(12, 12, "True", 1), (12, 11, "True", 0), (7, 15, "True", 2), (10, 13, "x.ndim == 2", 0)],
)
def test_many_outputs_are_not_tried_in_every_order(npus, outputs, bindings, guard, firings):
    model = npus.write("model.npus", products(outputs, bindings, guard))
    assert len(rewrite(npus, model, model)) == firings
    x = np.int32([3, -5])
    assert run(npus, "after.npus", [x])[0].tolist() == [v * (v + i) for i in range(bindings) for v in (3, -5)]


PAIRS = """
@R.rewriter
class Pair:
    def pattern(x: R.Tensor, a: R.Tensor, b: R.Tensor):
        return x - a, x - b

    def replacement(x, a, b):
        return R.split(R.tile(x, 2) + R.negative(R.concat([a, b])), 2)

@R.function
def main(x: R.Tensor((2,), "int32")):
    ws = [R.const([i, -i]) for i in range(120)]
    total = R.zeros((2,), "int32")
    for i in range(0, 120, {together}):
        for y in [x - w for w in ws[i : i + {together}]]:
            total = total + y
    return total
"""


@pytest.mark.parametrize(("together", "firings"), [(1, 0), (2, 60), (3, 40), (120, 60)])
def test_outputs_among_many_users_pair_up_only_while_both_are_unused(npus, together, firings):
    model = npus.write("model.npus", PAIRS.format(together=together))
    assert len(rewrite(npus, model, model)) == firings
    assert run(npus, "after.npus", [np.int32([3, -5])])[0].tolist() == [360 - 7140, -600 + 7140]


CHAINED = """
@R.rewriter
class Join:
    def pattern(x: R.Tensor, *ws: R.Tensor):
        return [R.matmul(x, w) for w in ws]

    def replacement(x, *ws):
        return R.split(R.matmul(x, R.concat(ws, axis=1)), len(ws), axis=1)

@R.function
def main(x: R.Tensor((2, 2), "int32")):
    return R.matmul(x, R.matmul(x, x + 1) - R.matmul(x, x * x))
"""


def test_a_group_leaves_out_what_depends_on_it(npus):
    model = npus.write("model.npus", CHAINED)
    assert len(rewrite(npus, model, model)) == 1
    assert (npus.folder / "after.npus").read_text().count("R.matmul") == 2
    x = np.int32([[1, 2], [3, 5]])
    np.testing.assert_array_equal(run(npus, "after.npus", [x])[0], x @ (x @ (x + 1) - x @ (x * x)))


OFFLOADED = """
@R.function
def main(x: R.Tensor((1, 2, 4, 4), "float32"), w: R.Tensor((2, 2, 1, 1), "float32")):
    mixed = R.nn.conv2d(x, w)
    grown = R.exp(mixed)
    scaled = R.nn.conv2d(R.nn.relu(mixed), R.const([[[[2.0]]], [[[3.0]]]]), groups=2)
    wide = R.nn.conv2d(R.astype(x, "float64"), R.astype(w, "float64"))
    return R.nn.conv2d(scaled + grown, w), wide
"""


def test_a_table_makes_composites_and_regions(npus):
    text = (ROOT / "tests/rules/text/table.npus").read_text()
    npus.write("table.npus", text[: text.index("@R.target\nclass shadowed")])
    npus.write("net.npus", OFFLOADED)
    notes = npus("compile", "net.npus", "--target", "table.npus", "--dump-after", "offload", "-o", "split.npus").stderr
    assert "`wide` (R.nn.conv2d) stays on the CPU: unsupported dtype" in notes
    split = (npus.folder / "split.npus").read_text()
    assert re.findall(r'"Composite": "small_npu.(\w+)"', split) == ["conv2d_relu", "depthwise_conv2d", "conv2d"]
    # The last convolution waits for the CPU, which waits for the first, so one region would be a cycle.
    assert split.count('"Codegen": "small_npu"') == 2
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape).astype(np.float32) for shape in ((1, 2, 4, 4), (2, 2, 1, 1))]
    np.testing.assert_array_equal(run(npus, "split.npus", inputs, 2), run(npus, "net.npus", inputs, 2))


REVISITED = """
@R.rewriter
class Sole:
    def pattern(x: R.Tensor):
        grown = R.exp(x)
        assert R.uses(grown) == 1
        return R.log(grown)

    def replacement(x):
        return x

@R.rewriter
class Cancel:
    def pattern(x: R.Tensor):
        return x - x

    def replacement(x):
        return R.zeros(x.shape, x.dtype)

@R.function
def main(x: R.Tensor((2,), "float32")):
    grown = R.exp(x)
    far = R.sin(R.sin(R.sin(grown)))
    return R.log(grown), far - far
"""


def test_a_match_is_tried_again_when_the_uses_that_its_guard_read_change(npus):
    model = npus.write("model.npus", REVISITED)
    assert [rule for rule, _ in rewrite(npus, model, model)] == ["Cancel", "Sole"]


COUNTED = """
@R.rewriter
class Cancel:
    def pattern(x: R.Tensor):
        return x - x

    def replacement(x):
        return R.zeros(x.shape, x.dtype)

@R.rewriter(changes_model=True)
class Counted:
    def pattern(x: R.Tensor):
        assert R.uses(x) == {uses}
        return R.log(x)

    def replacement(x):
        return R.sin(x)

@R.function
def main(x: R.Tensor((2,), "float32")):
    a = x
    b = a
    unused = a
    return R.log(b), a * b, b - b, R.exp(x)
"""


@pytest.mark.parametrize("uses", range(2, 8))
def test_uses_are_counted_through_aliases_as_they_change(npus, uses):
    model = npus.write("model.npus", COUNTED.format(uses=uses))
    assert [rule for rule, _ in rewrite(npus, model, model)] == ["Cancel"] + ["Counted"] * (uses == 4)


QUANTISED_LAYER = """
def stored(x, scale, zero_point, storage="{storage}"):
    return R.quantize(x, R.const(scale), R.const(zero_point, storage), out_dtype=storage)

def real(x, scale=0.05, zero_point=3):
    return R.dequantize(x, R.const(scale), R.const(zero_point, x.dtype))

@R.function
def main(x: R.Tensor((1, 2, 4, 4), "{storage}")):
    w = R.reshape(R.const([50, -20, 7, 90], "int8"), (2, 2, 1, 1))
    y = real(x)
    return stored({layer}, 0.05, 3)
"""


@pytest.mark.parametrize(
    ("storage", "layer"),
    [
        ("uint8", "R.nn.conv2d(y, real(w, 0.01, 0))"),
        ("int8", "R.nn.conv2d(y, real(w, 0.01, 9))"),
        ("int8", "real(R.nn.relu(stored(R.tanh(y), 0.05, 3)))"),
        ("int8", "R.nn.avg_pool2d(y, 3, padding=1, count_include_pad=True)"),
        ("int8", "R.nn.conv2d(R.concat([R.split(y, 2, axis=1)[1], y[:, :1]], axis=1), real(w, 0.01, 0))"),
        ("int8", "y * R.sigmoid(y)"),
        ("uint8", "y * 0.3"),
    ],
)
def test_exporters_spellings_reach_the_ethos_u(npus, storage, layer):
    npus.write("net.npus", QUANTISED_LAYER.format(storage=storage, layer=layer))
    npus("compile", "net.npus", *TARGET, "-o", "net.tflite", "--stats", "stats.json")
    assert json.loads((npus.folder / "stats.json").read_text())["cpu_operators"] == []
    x = np.random.default_rng(0).integers(0, 256, (1, 2, 4, 4)).astype(storage)
    np.testing.assert_allclose(run(npus, "net.tflite", [x])[0], run(npus, "net.npus", [x])[0].astype(int), atol=1)


CHAIN = """
def stored(x, scale, zero_point):
    return R.quantize(x, R.const(scale), R.const(zero_point, "{storage}"), out_dtype="{storage}")

def weights(*shape):
    steps = R.const([(37 * i * i + 11 * i) % 255 - 127 for i in range(math.prod(shape))], "int8")
    scales = R.const([0.001, 0.002, 0.0015, 0.003])
    return R.dequantize(R.reshape(steps, shape), scales, R.const([0] * 4, "int8"), axis=0)

def norm(y):
    gamma, beta, mean = R.const([1.3, -0.7, 0.0, 0.4]), R.const([0.1, 0.5, -0.3, 0.0]), R.const([0.2, -0.4, 0.1, 0.3])
    return R.nn.batch_norm(y, gamma, beta, mean, R.const([0.9, 1.4, 0.5, 0.2]), axis=1, training=False)[0]

@R.function
def main(image: R.Tensor((1, 4, 8, 8), "{storage}")):
    x = R.dequantize(image, R.const(0.03), R.const({middle} + 3, "{storage}"))
    conv = R.nn.conv2d(x, weights(4, 4, 3, 3), padding=1)
    biased = conv + R.reshape(R.const([0.3, -0.2, 0.6, -1.0]), (4, 1, 1))
    slopes = R.const([0.25, -0.1, 0.03, 0.6])
    return stored({layer}, 0.04, {middle} - 20)
"""


@pytest.mark.parametrize("storage", ["int8", "uint8"])
@pytest.mark.parametrize(
    ("layer", "steps"),
    [
        ("R.nn.prelu(x, slopes)", 2),
        ("R.nn.prelu(x, R.const([1.7]))", 2),
        ('R.nn.prelu(x, R.dequantize(R.const([9, -4, 100, 31], "int8"), R.const(0.01), R.const(0, "int8")))', 2),
        ("norm(x)", 1),
        ("norm(conv)", 1),
        ("R.nn.relu(norm(biased))", 1),
        ("norm(R.linear(R.reshape(x, (16, 16)), weights(4, 16), slopes))", 1),
        ("R.nn.leakyrelu(conv, 0.1)", 1),
        ("R.nn.leakyrelu(norm(biased), 0.01)", 1),
        ("R.nn.prelu(biased, slopes)", 1),
        ("conv + x", 2),
        ("R.nn.relu(x + norm(biased))", 2),
    ],
)
def test_floats_between_operators_reach_the_ethos_u(npus, storage, layer, steps):
    npus.write("net.npus", CHAIN.format(storage=storage, middle=128 * (storage == "uint8"), layer=layer))
    npus("compile", "net.npus", *TARGET, "-o", "net.tflite", "--verify", "--stats", "stats.json")
    assert json.loads((npus.folder / "stats.json").read_text())["cpu_operators"] == []
    x = np.random.default_rng(0).permutation(256).astype(storage).reshape(1, 4, 8, 8)
    wanted = run(npus, "net.npus", [x])[0].astype(int)
    assert np.ptp(wanted) > 50
    np.testing.assert_allclose(run(npus, "net.tflite", [x])[0], wanted, rtol=0, atol=steps)


@pytest.mark.parametrize("layer", ["norm(conv) + biased", "R.sin(norm(conv))", "norm(R.sin(conv))"])
def test_floats_of_unknown_range_stay_on_the_cpu(npus, layer):
    npus.write("net.npus", CHAIN.format(storage="int8", middle=0, layer=layer))
    npus("compile", "net.npus", *TARGET, "-o", "net.tflite", "--stats", "stats.json")
    assert json.loads((npus.folder / "stats.json").read_text())["cpu_operators"]
    x = np.random.default_rng(0).permutation(256).astype(np.int8).reshape(1, 4, 8, 8)
    np.testing.assert_allclose(run(npus, "net.tflite", [x])[0], run(npus, "net.npus", [x])[0].astype(int), atol=1)


def test_floats_between_casts_are_kept_exact(npus):
    model = '@R.function\ndef main(x: R.Tensor((256,), R.Quant("int8", 0.03, 0))):\n'
    model += '    return R.astype(R.astype(x, "float32") * 0.5, x.dtype)\n'
    npus("compile", npus.write("net.npus", model), *TARGET, "-o", "net.tflite")
    x = np.arange(-128, 128, dtype=np.int8)
    np.testing.assert_array_equal(run(npus, "net.tflite", [x]), run(npus, "net.npus", [x]))
