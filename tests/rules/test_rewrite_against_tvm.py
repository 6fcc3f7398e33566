"""The rewriter gives the graph that TVM's gives: on each point of its behaviour, and on random graphs."""

import functools
import operator
import random
import re

import pytest
from conftest import ROOT
from harness import tvm_rewriter

pytestmark = pytest.mark.slow
CASES = sorted((ROOT / "tests/rules/rewrite_cases").glob("*.npus"))
UNCHANGED = {"output_used_early", "no_change_no_clean_up"}


def operators(path):
    return [name for name in re.findall(r"= R\.([\w.]+)\(", path.read_text()) if name not in ("match_cast", "Tensor")]


def rewrite_in_both(npus, text, name, rules=None):
    """Writes ours.npus and tvm.npus, and tells whether ours changed. TVM takes any `rules` in place of the file's."""
    written, module = tvm_rewriter.load(text, npus.folder / f"{name}.py")
    npus.write("tvm.npus", functools.reduce(operator.or_, rules or written)(module).script())
    npus.write("case.npus", text)
    # These rules show how matching works, and do not keep the results.
    npus("rewrite", "case.npus", "--no-verify", "-o", "ours.npus")
    return npus("diff", "ours.npus", "case.npus", status=None).returncode == 1


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_behaviour(npus, case):
    assert rewrite_in_both(npus, case.read_text(), case.stem) == (case.stem not in UNCHANGED)
    if case.stem == "cast_in_pattern":  # TVM leaves casts of its own, which blur the types
        assert operators(npus.folder / "ours.npus") == operators(npus.folder / "tvm.npus")
    else:
        npus("diff", "ours.npus", "tvm.npus")


# Each makes the graph smaller, or turns an operator into one that no rule gives back, so any selection ends.
RULES = [
    ("abc", "R.add(R.multiply(a, b), c)", "R.ewise_fma(a, b, c)"),
    ("a", "R.add(a, a)", "R.sin(a)"),
    ("a", "R.exp(R.exp(a))", "R.exp(a)"),
    ("a", "R.negative(R.negative(a))", "a"),
    ("ab", "R.add(a, R.negative(b))", "R.subtract(a, b)"),
    ("ab", "R.multiply(R.exp(a), R.exp(b))", "R.exp(R.add(a, b))"),
    ("ab", "R.negative(R.subtract(a, b))", "R.subtract(b, a)"),
    ("a", "R.abs(R.negative(a))", "R.abs(a)"),
    ("a", "R.abs(R.exp(a))", "R.exp(a)"),
    ("ab", "R.add(R.subtract(a, b), b)", "a"),
]
VECTOR = 'R.Tensor((8,), "float32")'


def random_case(rng, rules):
    lines = []
    for number, (names, pattern, replacement) in enumerate(rules):
        parameters = ", ".join(f"{name}: {VECTOR}" for name in names)
        lines += ["@R.rewriter", f"class Rule{number}:"]
        for side, body in (("pattern", pattern), ("replacement", replacement)):
            lines += ["    @R.function", f"    def {side}({parameters}):", f"        return {body}"]
    lines += ["@I.ir_module", "class Model:", "    @R.function", f"    def main(v0: {VECTOR}, v1: {VECTOR}):"]
    lines.append("        with R.dataflow():")
    for i in range(2, 40):
        op = rng.choice(["exp", "negative", "negative", "abs", "add", "add", "multiply", "subtract", "maximum"])
        operands = [f"v{rng.randint(max(i - 3, 0), i - 1)}" for _ in range(1 + (op not in "exp negative abs"))]
        lines.append(f"            v{i} = R.{op}({', '.join(operands)})")
    results = "v39, v38, v37, v20"
    return "\n".join([*lines, f"            R.output({results})", f"        return ({results})", ""])


def test_random_graphs(npus, full):
    """In about one graph in a hundred, TVM computes again a captured call that a rule has just rewritten."""
    seeds, changed, differing = range(200 if full else 10), 0, []
    for seed in seeds:
        rng = random.Random(seed)
        rules = rng.sample(RULES, rng.randint(2, 7))
        in_tvm = [tvm_rewriter.from_expressions(*rule) for rule in rules]
        changed += rewrite_in_both(npus, random_case(rng, rules), f"random_{seed}", in_tvm)
        if npus("diff", "ours.npus", "tvm.npus", status=None).returncode:
            differing.append(seed)
    print(f"{len(differing)} of {len(seeds)} differ: {differing}")
    assert changed >= len(seeds) * 0.8
    assert len(differing) <= 1 + len(seeds) // 50, differing
