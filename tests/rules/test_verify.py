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
    verified = set()
    # A target's rules may read its constants, so each family is verified under one of its targets.
    for target in ("ethos_u55_128", "example_npu"):
        npus.write("all.npus", f"from targets.{target} import *\n{topics}")
        again = [f"--disable-rule={name}" for name in verified & standard_rules("rules")]
        found = verdicts(npus("verify", "all.npus", "--cases", 2000 if full else 100, *again))
        assert all(verdict.startswith("ok") for verdict in found.values())
        verified |= set(found)
    assert verified == standard_rules(".")


@pytest.mark.parametrize("name", ["examples.npus", "right.npus"])
def test_right_rules_pass(npus, name):
    found = verdicts(npus("verify", RULE_FILES / name))
    assert found == dict.fromkeys(rule_names(RULE_FILES / name), "ok, 200 cases")


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_wrong_rules_are_refuted(npus, seed):
    names = rule_names(RULE_FILES / "wrong.npus")
    process = npus("verify", RULE_FILES / "wrong.npus", "--seed", seed, status=1)
    assert len(names) >= 20
    assert verdicts(process) == dict.fromkeys(names, "WRONG")
    assert process.stderr.count("counterexample:") == len(names)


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
    npus("rewrite", "case.npus", "--rules", "rule.npus", "-o", "after.npus")
    for model in ("case", "after"):
        npus("run", f"{model}.npus", *inputs, "-o", f"{model}.npy")
    assert not np.array_equal(np.load(npus.folder / "case.npy"), np.load(npus.folder / "after.npy"))
