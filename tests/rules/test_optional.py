"""An optional rule fires only where it pays, and the summary gives each rule's effect."""

import json
import resource

import pytest

REGROUP = """
@R.rewriter(optional=True, inexact=INEXACT)
class Regroup:
    def pattern(a: R.Tensor, b: R.Tensor, c: R.Tensor):
        return (a @ b) @ c

    def replacement(a, b, c):
        return a @ (b @ c)
"""
QUANTISED_REGROUP = """
@R.rewriter(optional=True, inexact=255)
class Regroup:
    def pattern(a: R.Tensor, b: R.Tensor, c: R.Tensor, inner: R.Attr, outer: R.Attr):
        return R.matmul(R.matmul(a, b, out_dtype=inner), c, out_dtype=outer)

    def replacement(a, b, c, inner, outer):
        return R.matmul(a, R.matmul(b, c, out_dtype=inner), out_dtype=outer)
"""
SPLIT = """
@R.rewriter(OPTIONS)
class NAME:
    def pattern(x: R.Tensor(dtype="float16"), w: R.Tensor(("k", 256))):
        return x @ w

    def replacement(x, w):
        return R.concat([x @ w[:, i : i + 16] for i in range(0, 256, 16)], axis=-1)
"""
PRODUCT = """
@R.function
def main(x: R.Tensor((128, 256), "float16"), w: R.Tensor((256, 256), "float16")):
    return x @ w
"""


def chain(lengths, is_quantised):
    dtype = 'R.Quant("int8", 0.125, 0)' if is_quantised else '"float32"'
    params = ", ".join(f"{name}: R.Tensor({lengths[i : i + 2]}, {dtype})" for i, name in enumerate("abc"))
    body = "R.matmul(R.matmul(a, b, out_dtype=Q), c, out_dtype=Q)" if is_quantised else "a @ b @ c"
    rule = QUANTISED_REGROUP if is_quantised else REGROUP.replace("INEXACT", "1e-4")
    return f'Q = R.Quant("int8", 4096.0, 0)\n{rule}\n@R.function\ndef main({params}):\n    return {body}\n'


def compiled(npus, target, *flags):
    summary = npus("compile", "net.npus", "--target", target, "--stats", "stats.json", *flags).stdout
    return json.loads((npus.folder / "stats.json").read_text()), summary


@pytest.mark.parametrize("target", ["cube-npu", "example-npu", "ethos-u55-128", "ethos-u65-256"])
@pytest.mark.parametrize(("lengths", "pays"), [((128, 16, 128, 16), True), ((16, 128, 16, 128), False)])
def test_a_regrouping_fires_where_it_pays(npus, target, lengths, pays):
    npus.write("net.npus", chain(lengths, target.startswith("ethos")))
    statistics, summary = compiled(npus, target)
    without, _ = compiled(npus, target, "--disable-rule", "Regroup")
    [effect] = statistics["rules"]
    assert effect["firings"] == pays
    if pays:
        assert statistics["cycles"] - without["cycles"] == effect["cycles"] < 0
        assert f"`Regroup` fired once: {statistics['cycles']:,} cycles in place of {without['cycles']:,}" in summary
    else:
        assert statistics["cycles"] == without["cycles"]
        assert "`Regroup` never fired: it is optional, and would not pay" in summary


def test_each_match_is_judged_by_itself(npus):
    rule = REGROUP.replace("INEXACT", "1e-4")
    tall, wide = 'R.Tensor((128, 16), "float32")', 'R.Tensor((16, 128), "float32")'
    npus.write("net.npus", f"{rule}\n@R.function\ndef main(t: {tall}, w: {wide}):\n    return t @ w @ t, w @ t @ w\n")
    assert compiled(npus, "example-npu")[0]["rules"][0]["firings"] == 1


def test_a_rule_that_makes_things_worse_is_said_to(npus):
    npus.write("net.npus", SPLIT.replace("OPTIONS", "").replace("NAME", "SplitColumns") + PRODUCT)
    statistics, summary = compiled(npus, "cube-npu", "--report", "report.html")
    without, _ = compiled(npus, "cube-npu", "--disable-rule", "SplitColumns")
    said = f"fired once and made the model worse: {statistics['cycles']:,} cycles in place of {without['cycles']:,}"
    assert f"`SplitColumns` {said}" in summary
    assert "`optional=True`" in summary
    assert said in (npus.folder / "report.html").read_text()

    npus.write("net.npus", SPLIT.replace("OPTIONS", "optional=True").replace("NAME", "SplitColumns") + PRODUCT)
    statistics, _ = compiled(npus, "cube-npu")
    assert (statistics["cycles"], statistics["rules"]) == (without["cycles"], [{"name": "SplitColumns", "firings": 0}])


@pytest.mark.parametrize("order", [1, -1])
def test_the_cheapest_of_competing_rules_wins(npus, order):
    rule = REGROUP.replace("INEXACT", "1e-4")
    in_halves = "R.concat([a[:64] @ (b @ c), a[64:] @ R.permute_dims(R.permute_dims(c) @ R.permute_dims(b))])"
    rules = [rule.replace("Regroup", "Some").replace("a @ (b @ c)", in_halves), rule.replace("Regroup", "Most")]
    npus.write("net.npus", chain((512, 16, 512, 16), False).replace(rule, "".join(rules[::order])))
    statistics, summary = compiled(npus, "example-npu")
    assert {rule["name"]: rule["firings"] for rule in statistics["rules"]} == {"Some": 0, "Most": 1}
    assert "`Some` never fired: it is optional, and `Most` gains more" in summary


def test_a_match_is_priced_with_its_neighbours(npus):
    """Alone, a maximum with zero costs about what a relu does. After a layer, the relu is free."""
    npus.write(
        "net.npus",
        """
Q = R.Quant("int8", 0.5, 0)

@R.rewriter(optional=True)
class Rectify:
    def pattern(x: R.Tensor(dtype=Q)):
        return R.maximum(x, R.subtract(x, x, out_dtype=Q))

    def replacement(x):
        return R.nn.relu(x)

@R.rewriter(optional=True)
class Unfuse:
    def pattern(x: R.Tensor(dtype=Q)):
        return R.nn.relu(x)

    def replacement(x):
        return R.maximum(x, R.subtract(x, x, out_dtype=Q))

@R.function
def main(x: R.Tensor((1, 16, 16, 16), Q), y: R.Tensor((1, 16, 16, 16), Q)):
    z = R.multiply(x, y, out_dtype=Q)
    return R.maximum(z, R.subtract(z, z, out_dtype=Q))
""",
    )
    statistics, _ = compiled(npus, "ethos-u55-128")
    assert [rule["firings"] for rule in statistics["rules"]] == [1, 0]


def test_an_optional_lowering_competes_with_ours(npus):
    text = """
Q = R.Quant("int8", 0.5, 0)

@R.rewriter(optional=True, phase="lower")
class Mine:
    def pattern(x: R.Tensor(dtype=Q)):
        return PATTERN

    def replacement(x):
        return REPLACEMENT

@R.function
def main(x: R.Tensor((1, 16, 16, 16), Q)):
    return PATTERN
"""
    doubled = "R.add(x, x, out_dtype=R.Quant('int8', 1.0, 0))"
    copied = "R.ethosu.identity(x, out_dtype=R.Quant('int8', 1.0, 0))"
    npus.write("net.npus", text.replace("PATTERN", doubled).replace("REPLACEMENT", copied))
    assert compiled(npus, "ethos-u55-128")[0]["rules"][0]["firings"] == 1
    twice = "R.ethosu.elementwise(x, R.ethosu.elementwise(x, x, kind='min'), kind='min', clamp=(0, 127))"
    npus.write("net.npus", text.replace("PATTERN", "R.nn.relu(x)").replace("REPLACEMENT", twice))
    assert compiled(npus, "ethos-u55-128")[0]["rules"][0]["firings"] == 0


def test_rewriting_needs_a_target_to_judge_by(npus):
    npus.write("net.npus", chain((128, 16, 128, 16), False))
    assert "`Regroup` is not applied" in npus("rewrite", "net.npus", "-o", "same.npus").stderr
    npus("diff", "net.npus", "same.npus")
    assert "R.matmul(b, c" in npus("rewrite", "net.npus", "--target", "example-npu").stdout


def test_a_rule_that_changes_the_model_cannot_be_optional(npus):
    npus.write("net.npus", REGROUP.replace("inexact=INEXACT", "changes_model=True"))
    assert "cannot be optional" in npus("check", "net.npus", status=1).stderr


@pytest.mark.slow  # a sanitizer cannot start under a cap
@pytest.mark.parametrize("result", ["kept", "R.concat(kept, 3)"])
def test_pricing_beside_a_call_of_many_operands_takes_little_memory(npus, result):
    npus.write(
        "net.npus",
        '@R.function\ndef main(x: R.Tensor((1, 4, 4, 16), R.Quant("int8", 0.1, 0))):\n    kept = []\n'
        '    for _ in range(2000):\n        x = R.nn.max_pool2d(x, 3, padding=1, layout="NHWC")\n'
        f"        kept.append(x)\n    return {result}\n",
    )

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    summary = npus("compile", "net.npus", "--target", "ethos-u55-128", preexec_fn=cap_memory).stdout
    assert "nothing is left on the CPU" in summary
