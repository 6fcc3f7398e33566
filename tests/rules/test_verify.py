"""`npus verify` passes every rule of the standard library, and refutes wrong ones with a case that shows it."""

import ast
import re

import numpy as np
import pytest
from conftest import ROOT

RULE_FILES = ROOT / "tests/rules/rule_files"
STDLIB = ROOT / "stdlib"


def rule_names(path):
    return re.findall(r"^@R\.rewriter.*\nclass (\w+)", path.read_text(), re.MULTILINE)


def standard_rules(folder):
    return {name for path in (STDLIB / folder).rglob("*.npus") for name in rule_names(path)}


def verdicts(process):
    return dict(line.split(": ") for line in process.stdout.splitlines())


@pytest.mark.slow
def test_every_standard_rule_is_verified(npus, full):
    topics = "".join(f"from rules.{path.stem} import *\n" for path in sorted(STDLIB.glob("rules/*.npus")))
    topics += "from rules.fusions.low_rank import SplitLowRank\n"  # a user asks for this one by name
    verified = set()
    # A target's rules may read its constants, so each family is verified under one of its targets. The last has
    # only the rule that needs a chip without a vector engine.
    tile = "from targets.example_npu import *\nfrom targets.tile.select import *\n"
    bare = "from targets.cube_npu import cube_npu\n@R.target\nclass bare(cube_npu):\n    VECTOR = None\n"
    for text, skipped in [
        (f"from targets.ethos_u55_128 import *\n{topics}", set()),
        ("from targets.ethos_u85_256 import *\n", standard_rules("targets/ethos_u")),
        (tile + topics, standard_rules("rules") | {"SumsApartFromScale"}),
        (f"from targets.tile.products import SumsApartFromScale\n{bare}", set()),
    ]:
        npus.write("all.npus", text)
        again = [f"--disable-rule={name}" for name in skipped & (verified | {"SumsApartFromScale"})]
        process = npus("verify", "all.npus", "--cases", 2000 if full else 60, *again)
        assert "on a rare type" not in process.stderr
        found = verdicts(process)
        assert all(verdict.startswith("ok") for verdict in found.values())
        verified |= set(found)
    assert verified == standard_rules(".")


@pytest.mark.parametrize("name", ["examples.npus", "right.npus", pytest.param("practice.npus", marks=pytest.mark.slow)])
def test_right_rules_pass(npus, name, full):
    for seed in range(1, 11 if full else 2):
        found = verdicts(npus("verify", RULE_FILES / name, "--seed", seed))
        assert list(found) == rule_names(RULE_FILES / name)
        assert all(verdict.startswith("ok, ") for verdict in found.values())


@pytest.mark.parametrize("name", ["wrong.npus", pytest.param("subtle.npus", marks=pytest.mark.slow)])
def test_wrong_rules_are_refuted(npus, name, full):
    names = rule_names(RULE_FILES / name)
    assert len(names) >= 30
    for seed in range(1, 11 if full else 2):
        process = npus("verify", RULE_FILES / name, "--seed", seed, status=1)
        assert verdicts(process) == dict.fromkeys(names, "WRONG")
        assert process.stderr.count("counterexample:") == len(names)


@pytest.mark.parametrize("path", sorted((RULE_FILES / "with_models").glob("*.npus")), ids=lambda path: path.stem)
def test_rules_that_are_wrong_in_one_rare_way_are_refuted(npus, path):
    assert verdicts(npus("verify", path, status=1)) == dict.fromkeys(rule_names(path), "WRONG")


def verdict(npus, parameters, pattern, replacement, extra="", status=0):
    names = ", ".join(re.findall(r"(\w+): R\.", parameters))
    text = f"@R.rewriter\nclass Mine:\n    def pattern({parameters}):\n        return {pattern}\n"
    text += f"    def replacement({names}):\n        return {replacement}\n{extra}"
    process = npus("verify", npus.write("rule.npus", text), "--cases", 20, status=status)
    return process.stdout.removeprefix("Mine: ").strip(), process.stderr


@pytest.mark.parametrize(
    ("parameters", "replacement", "expected"),
    [
        ('x: R.Tensor(dtype="int8")', "x * 2", "ok, proved for all 256 inputs"),
        ('x: R.Tensor((3, 2), "int16")', "x * 2", "ok, proved for all 65536 inputs"),
        ('x: R.Tensor(dtype="float16")', "x * 2", "ok, proved for all 65536 inputs"),
        ('x: R.Tensor(("n",), "int8")', "x * (2 if n >= 0 else 3)", "ok, .* never drawn .*"),
        ('x: R.Tensor(dtype="int32")', "x * 2", r"ok, \d+ cases; never drawn were lengths over \d+ and ranks over \d"),
        ('x: R.Tensor((2,), "float32")', "x * 2", r"ok, \d+ cases; never drawn were most combinations of values"),
    ],
)
def test_a_verdict_says_what_was_proved_and_what_was_never_drawn(npus, parameters, replacement, expected):
    assert re.fullmatch(expected, verdict(npus, parameters, "x + x", replacement)[0])


def test_an_error_on_a_rare_type_is_a_warning(npus):
    guarded = 'x * R.const(2, "float32") if x.dtype.is_float else x * 2'
    line, report = verdict(npus, "x: R.Tensor", "x + x", guarded)
    assert line.startswith("ok, ")
    assert "would stop with an error on a rare type" in report


def test_folding_a_batch_norm_needs_no_guard_against_integer_convolutions(npus, data):
    process = npus("verify", data / "faults/constant_conv_with_bias/conv_bn.npus")
    assert process.stdout.startswith("ConvBN: ok")


def example(name, body):
    return f'    @R.function\n    def {name}(x: R.Tensor((4,), "float32")):\n        return {body}\n'


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ({"example": "R.exp(x + x)", "result": "R.exp(x * 2)", "unchanged_product": "x * x"}, None),
        ({"example_a": "x + x", "result_a": "x * 3"}, "does not give `result_a`"),
        ({"example_a": "x + 1"}, "does not fire in `example_a`"),
        ({"unchanged": "R.exp(x + x)"}, "fires in `unchanged`"),
    ],
)
def test_examples_are_run(npus, examples, message):
    extra = "".join(example(*item) for item in examples.items())
    line, report = verdict(npus, "x: R.Tensor", "x + x", "x * 2", extra, status=1 if message else 0)
    assert line.startswith("FAILS ITS EXAMPLES" if message else "ok, 2 examples, ")
    assert (message or "") in report


def test_a_result_needs_its_example(npus):
    assert "of no example" in verdict(npus, "x: R.Tensor", "x + x", "x * 2", example("result_b", "x"), status=1)[1]


def test_examples_stand_in_for_cases_that_cannot_be_run(npus):
    sides = ("x: R.Tensor", "R.exp(x)", 'R.call_pure_packed("fast_exp", x, ty_args=R.Tensor)')
    assert verdict(npus, *sides, status=1)[0] == "NOT VERIFIED"
    assert verdict(npus, *sides, example("example", "R.exp(x)"))[0].startswith("ok, 1 example, but no other case")


def test_a_counterexample_is_small_and_real(npus):
    text = (RULE_FILES / "wrong.npus").read_text()
    rule = re.search(r"@R.rewriter\nclass OverflowsBeforeWidening.*?\n\n\n", text, re.DOTALL)[0]
    report = npus("verify", npus.write("rule.npus", rule), status=1).stderr
    function = "\n".join(re.findall(r"= note:     (.*)", report))
    npus.write("case.npus", f"@R.function\n{function}\n")
    inputs = []
    for name, values in re.findall(r"with (\w+) = (.*)", report):
        values = np.array(ast.literal_eval(values), np.int8)
        assert values.size <= 4
        np.save(npus.folder / f"{name}.npy", values)
        inputs += ["-i", f"{name}.npy"]
    npus("rewrite", "case.npus", "--rules", "rule.npus", "--no-verify", "-o", "after.npus")
    for model in ("case", "after"):
        npus("run", f"{model}.npus", *inputs, "-o", f"{model}.npy")
    assert not np.array_equal(np.load(npus.folder / "case.npy"), np.load(npus.folder / "after.npy"))
