"""Changes the standard rules in small ways, and counts how many of the changes `npus verify` refutes.

A mutant has one number changed, one operator swapped or one guard dropped, in a rule's class or in a function of its
file that the class calls. Many mutants still give the same results: a guard may only keep a rule from being slow. So a
mutant that passes is searched again, with other seeds and many more cases, and counts as missed if that refutes it.
"""

import argparse
import ast
import copy
import random
import re
import resource
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
STDLIB = ROOT / "stdlib"
LONG_SEARCH_CASES = 2000
# A mutant may ask for a huge constant, or loop for long.
MOST_BYTES, MOST_SECONDS = 3 << 30, 60

SWAPPED_OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.GtE,
    ast.And: ast.Or,
}
PAIRS = [("min", "max"), ("minimum", "maximum"), ("add", "subtract"), ("multiply", "divide"), ("sum", "mean")]
PAIRS += [("sqrt", "rsqrt"), ("floor", "ceil"), ("zeros", "ones"), ("sigmoid", "tanh"), ("negative", "abs")]
SWAPPED_NAMES = dict(PAIRS) | {second: first for first, second in PAIRS}


@dataclass(frozen=True)
class Mutant:
    path: Path
    rule: str
    place: int  # the changed node's position in a walk of the file's tree
    line: int
    kind: str

    def __str__(self):
        return f"{self.path.relative_to(STDLIB)}:{self.line} {self.rule}, {self.kind}"


def change(node):
    """Changes a node in place, and returns the kind of change, or None if there is none for it."""
    if isinstance(node, ast.Assert):
        node.test = ast.Constant(True)
        return "guard"
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        node.value = node.value + 1 if type(node.value) is int or node.value == 0 else node.value * 1.25
        return "constant"
    if isinstance(node, ast.BinOp | ast.BoolOp) and type(node.op) in SWAPPED_OPERATORS:
        node.op = SWAPPED_OPERATORS[type(node.op)]()
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPPED_OPERATORS:
        node.ops = [SWAPPED_OPERATORS[type(node.ops[0])](), *node.ops[1:]]
    elif isinstance(node, ast.Attribute) and node.attr in SWAPPED_NAMES:
        node.attr = SWAPPED_NAMES[node.attr]
    elif isinstance(node, ast.Name) and node.id in ("min", "max"):
        node.id = SWAPPED_NAMES[node.id]
    else:
        return None
    return "operator"


def code_of(rule, tree):
    """The statements of a rule's patterns and replacement, and of the functions of its file that those call."""
    helpers = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    tests = re.compile("example|result|unchanged")
    functions = [node for node in rule.body if isinstance(node, ast.FunctionDef) and not tests.match(node.name)]
    for function in functions:
        names = dict.fromkeys(node.id for node in ast.walk(function) if isinstance(node, ast.Name))
        functions += [helpers.pop(name) for name in names if name in helpers]
    return [statement for function in functions for statement in function.body]


def mutants_by_rule(folder):
    for path in sorted((STDLIB / folder).rglob("*.npus")):
        tree = ast.parse(path.read_text())
        places = {id(node): place for place, node in enumerate(ast.walk(tree))}
        for rule in tree.body:
            if not isinstance(rule, ast.ClassDef) or "R.rewriter" not in "".join(map(ast.unparse, rule.decorator_list)):
                continue
            nodes = [node for statement in code_of(rule, tree) for node in ast.walk(statement)]
            kinds = [(node, change(copy.copy(node))) for node in nodes]
            yield [Mutant(path, rule.name, places[id(node)], node.lineno, kind) for node, kind in kinds if kind]


def draw_mutants(folder, seed, per_rule):
    """They come in a random order, so that the first few are a fair sample."""
    rng = random.Random(seed)
    drawn = [mutant for all_ in mutants_by_rule(folder) for mutant in rng.sample(all_, min(per_rule, len(all_)))]
    rng.shuffle(drawn)
    return drawn


def write_mutant(mutant, folder):
    """Writes `all.npus`, which holds the one changed rule. Returns the changed code."""
    tree = ast.parse(mutant.path.read_text())
    node = list(ast.walk(tree))[mutant.place]
    before = ast.unparse(node)
    change(node)
    for rule in (each for each in tree.body if isinstance(each, ast.ClassDef)):
        # A rule's examples would refute many mutants, and it is the search that is measured.
        rule.body = [each for each in rule.body if not re.match("example|result|unchanged", getattr(each, "name", ""))]
    (folder / "mutant.npus").write_text(ast.unparse(tree))
    target = "example_npu" if "tile" in mutant.path.parts else "ethos_u55_128"
    (folder / "all.npus").write_text(f"from targets.{target} import {target}\nfrom mutant import {mutant.rule}\n")
    return f"{before[:70]} -> {ast.unparse(node)[:70]}"


def limit_resources():
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))


def verify(program, folder, *options):
    """Returns "passed", "other values", "an error", or "no verdict" for a mutant that is refused or matches nothing."""
    command = [program, "verify", "all.npus", *map(str, options)]
    process = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False, preexec_fn=limit_resources
    )
    if "counterexample:" in process.stderr:
        return "other values" if "the pattern gives" in process.stderr else "an error"
    return "passed" if process.returncode == 0 else "no verdict"


def judge(program, mutant, folder, long_cases=LONG_SEARCH_CASES):
    """Returns one of the verdicts of `verify`, or "missed", and the changed code."""
    code = write_mutant(mutant, folder)
    verdict = verify(program, folder)
    if verdict == "passed" and verify(program, folder, "--seed", 2, "--cases", long_cases) in (
        "other values",
        "an error",
    ):
        verdict = "missed"
    return verdict, code


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/npus")
    parser.add_argument("--folder", default=".", help="within stdlib")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--per-rule", type=int, default=3)
    parser.add_argument("--long-cases", type=int, default=LONG_SEARCH_CASES)
    parser.add_argument("--count", type=int, help="stop after so many mutants")
    arguments = parser.parse_args()
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for mutant in draw_mutants(arguments.folder, arguments.seed, arguments.per_rule)[: arguments.count]:
            verdict, code = judge(arguments.program.resolve(), mutant, Path(folder), arguments.long_cases)
            counts[verdict] += 1
            print(f"{verdict}: {mutant}: {code}", flush=True)
    refuted = counts["other values"] + counts["an error"]
    print(f"{counts.total()} mutants: {dict(counts)}")
    print(f"refuted {refuted} of the {refuted + counts['missed']} that are known to differ")


if __name__ == "__main__":
    main()
