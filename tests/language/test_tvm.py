"""npus against TVM: drawn programs for every operator, and the files in text/tvm_*."""

import ast
import re
from collections import Counter

import pytest
from conftest import ROOT
from harness.op_draw import CASES
from harness.tvm_oracle import compare, draw_program, tvm_parse

pytestmark = pytest.mark.slow
TEXT = ROOT / "tests/language/text"


def test_drawn_programs(npus, full):
    """Every operator twice, and its values once; with --full, 5,000 programs and the values of all."""
    outcomes, failures, evaluated = Counter(), [], set()
    for seed in range(5000 if full else 2 * len(CASES)):
        program = draw_program(seed)
        try:
            outcome = compare(npus, program, with_values=full or seed < len(CASES))
        except AssertionError as error:
            failures.append(f"seed {seed}: {error}\n{program.text}")
            continue
        outcomes[outcome] += 1
        if outcome.startswith("values"):
            evaluated.add(program.op)
    print(*(f"{count:5} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    assert not failures, "\n".join(failures)
    unevaluated = [op for op in CASES if op not in evaluated and not op.startswith("call_")]
    assert len(unevaluated) <= (0 if full else len(CASES) // 3), unevaluated
    assert outcomes["both refuse"] > 0


def test_every_operator_of_tvm_is_drawn(npus):
    rows = re.findall(r"^\| \*\*`R\.([\w.]+)`\*\*.*\|(.*)\|$", npus("operators").stdout.split("## Compile")[0], re.M)
    written_out = "".join(
        path.read_text() for path in [*TEXT.glob("tvm_syntax/*.npus"), TEXT / "operators/opaque.npus"]
    )
    missing = [
        op for op, marks in rows if "extension" not in marks and op not in CASES and f"R.{op}(" not in written_out
    ]
    assert len(rows) > len(CASES)
    assert missing == []


@pytest.mark.parametrize("path", sorted(TEXT.glob("tvm_syntax/*.npus")), ids=lambda path: path.stem)
def test_each_reads_what_the_other_prints(npus, path):
    theirs, ours = tvm_parse(path.read_text()).script(), npus("print", path).stdout
    npus("diff", path, npus.write("ours.npus", ours))
    npus("diff", npus.write("theirs.npus", theirs), npus.write("both.npus", tvm_parse(ours).script()))
    if "I.vdevice" not in ours:  # TVM fills in the options of a device's target
        npus("diff", path, "theirs.npus")


def refused_units():
    for path in sorted(TEXT.glob("tvm_refusals/*.npus")):
        for unit in ast.parse(path.read_text()).body:
            yield pytest.param(ast.unparse(unit), id=unit.name)


@pytest.mark.parametrize("unit", list(refused_units()))
def test_tvm_refuses_what_npus_does(unit):
    assert tvm_parse(unit) is None
