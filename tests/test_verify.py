"""`npus verify` passes every rule of the standard library, and refutes wrong ones with a case that shows it."""

import ast
import re

import numpy as np
import pytest
from conftest import ROOT

RULE_FILES = ROOT / "tests/rule_files"
STDLIB = ROOT / "stdlib"


def rule_names(path):
    return re.findall(r"^@R\.rewriter.*\nclass (\w+)", path.read_text(), re.MULTILINE)


def verdicts(process):
    return dict(line.split(": ") for line in process.stdout.splitlines())


@pytest.mark.slow
def test_every_standard_rule_is_verified(npus, full):
    # These import all the rules that there are, and give those of a target its constants.
    files = [STDLIB / "targets/ethos_u55_128.npus", STDLIB / "targets/example_npu.npus"]
    files += [STDLIB / "targets/cube_npu.npus", STDLIB / "rules/folding.npus", STDLIB / "rules/matmuls.npus"]
    verified = set()
    for path in files:
        found = verdicts(npus("verify", path, "--cases", 2000 if full else 200))
        assert all(verdict.startswith("ok") for verdict in found.values())
        verified |= set(found)
    assert verified == {name for path in STDLIB.rglob("*.npus") for name in rule_names(path)}


def test_right_rules_pass(npus):
    found = verdicts(npus("verify", RULE_FILES / "examples.npus"))
    assert found == dict.fromkeys(rule_names(RULE_FILES / "examples.npus"), "ok, 200 cases")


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
