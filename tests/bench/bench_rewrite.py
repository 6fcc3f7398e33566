"""Times the rewriter beside TVM's, against the size of the function, and against the number of rules.

Ours is the whole of `npus rewrite`: starting, parsing, checking, rewriting with each firing checked, and printing. TVM,
which checks no firing, is timed on the same job without its start-up, and on its rewriter's call alone. Each is the
least CPU time of several runs, taken in turns.
"""

import argparse
import random
import re
import tempfile
import time
from pathlib import Path

from harness import tvm_rewriter
from harness.large import cpu_seconds

ROOT = Path(__file__).parents[2]
VECTOR = 'R.Tensor((16,), "float32")'
RULES = [
    ("abc", "a * b + c", "R.ewise_fma(a, b, c)"),
    ("a", "R.negative(R.negative(a))", "a"),
    ("a", "R.nn.relu(R.nn.relu(a))", "R.nn.relu(a)"),
]
BLOCK = ["R.multiply({v}, y)", "R.add({v}, x)", "R.negative({v})", "R.negative({v})", "R.subtract({v}, y)"]
BLOCK += ["R.nn.relu({v})", "R.nn.relu({v})", "R.tanh({v})", "R.add({v}, y)", "R.exp({v})"]
IN_GRAPH = ["negative", "nn.relu", "tanh", "exp"]
ABSENT = ["sin", "cos", "abs", "log", "sqrt", "floor", "ceil", "sigmoid"]


def rules_text(rules, prefix):
    lines = []
    for number, (names, *sides) in enumerate(rules):
        parameters = ", ".join(f"{name}: {VECTOR}" for name in names)
        lines += ["@R.rewriter", f"class {prefix}{number}:"]
        for side, body in zip(("pattern", "replacement"), sides, strict=True):
            lines += ["    @R.function", f"    def {side}({parameters}):", f"        return {body}"]
    return "\n".join([*lines, ""])


def idle_rules(count):
    """Rules whose root is an operator of the function, as most of the rest of them is, but that never match."""
    rng, patterns = random.Random(0), {}
    while len(patterns) < count:
        inner = f"R.{rng.choice(ABSENT)}(a)"
        for _ in range(3):
            inner = f"R.{rng.choice(IN_GRAPH + ABSENT[:2])}({inner})"
        patterns[rng.choice([f"R.add({inner}, a)", f"R.{rng.choice(IN_GRAPH)}({inner})"])] = None
    return [("a", pattern, "R.atan(a)") for pattern in patterns]


def model_text(bindings):
    lines = ["@I.ir_module", "class Model:", "    @R.function", f"    def main(x: {VECTOR}, y: {VECTOR}):"]
    lines += [f"        v{i} = " + BLOCK[i % len(BLOCK)].format(v=f"v{i - 1}" if i else "x") for i in range(bindings)]
    return "\n".join([*lines, f"        return v{bindings - 1}", ""])


def time_ours(program, folder, bindings, rules, repeats, options=()):
    (folder / "model.npus").write_text(model_text(bindings))
    (folder / "rules.npus").write_text(rules_text(RULES, "Rule") + rules_text(rules, "Idle"))
    seconds = cpu_seconds(
        [program, "rewrite", "model.npus", "--rules", "rules.npus", "-o", "out.npus", *options], repeats, folder
    )
    assert (folder / "out.npus").read_text().count("R.ewise_fma") == bindings // len(BLOCK)
    return seconds


def time_unlike_firings(program, folder, firings, repeats):
    """Each firing has a constant of its own, so none is spared by being like an earlier one."""
    lines = ["@R.rewriter", "class Divide:", f"    def pattern(a: {VECTOR}, c: R.Constant):", "        return a / c"]
    lines += ["    def replacement(a, c):", "        return a * (1 / c)", "@R.function", f"def main(v: {VECTOR}):"]
    lines += [f"    v = R.tanh(v) / {1 + (i + 1) / firings}" for i in range(firings)]
    (folder / "unlike.npus").write_text("\n".join([*lines, "    return v", ""]))
    seconds = cpu_seconds([program, "rewrite", "unlike.npus", "-o", "out.npus"], repeats, folder)
    assert (folder / "out.npus").read_text().count("R.multiply") == firings
    return seconds


def time_tvm(folder, bindings):
    """Seconds for the rewriter's call alone, and with parsing and printing."""
    start = time.process_time()
    (first, second, third), module = tvm_rewriter.load(
        rules_text(RULES, "Rule") + model_text(bindings), folder / "in_tvm.py"
    )
    rewriter = first | second | third
    parsed = time.process_time()
    result = rewriter(module)
    rewritten = time.process_time()
    text = result.script()
    printed = time.process_time()
    assert len(re.findall(r"R\.ewise_fma", text)) == bindings // len(BLOCK)
    return rewritten - parsed, printed - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/npus")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--largest", type=int, default=1_000_000, help="bindings")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def ours(bindings, idle=0, repeats=arguments.repeats, options=()):
            return time_ours(arguments.program.resolve(), folder, bindings, idle_rules(idle), repeats, options)

        time_tvm(folder, len(BLOCK))  # starts TVM up
        rounds = [(ours(5000, repeats=1), *time_tvm(folder, 5000)) for _ in range(arguments.repeats)]
        npus, call, whole = map(min, zip(*rounds, strict=True))
        print(f"5,000 bindings, parsed, rewritten with checks and printed: npus {npus:.3f} s")
        print(f"  with --no-verify: {ours(5000, options=['--no-verify']):.3f} s")
        print(f"  the same in TVM: {whole:.2f} s, {whole / npus:.0f} times as long (goal 200)")
        print(f"  TVM's rewriter call alone: {call:.2f} s, {call / npus:.0f} times as long")
        bindings, before = 1000, ours(1000)
        while (bindings := bindings * 10) <= arguments.largest:
            seconds = ours(bindings)
            print(f"{bindings:,} bindings: {seconds:.3f} s, {seconds / before:.1f} times a tenth of them (goal 12)")
            before = seconds
        for firings in (1000, 10_000):
            seconds = time_unlike_firings(arguments.program.resolve(), folder, firings, arguments.repeats)
            print(f"{firings:,} firings that are all unlike: {seconds:.2f} s, {1000 * seconds / firings:.2f} ms each")
        for bindings in (5000, 100_000):
            few, many = ours(bindings, 10), ours(bindings, 1000)
            print(f"{bindings:,} bindings: 1,000 rules that do not match take {many / few:.2f} times 10 (goal 2)")


if __name__ == "__main__":
    main()
