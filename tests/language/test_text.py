"""Text in, text out: each `NAME.npus` under a topic's `text/` is a test, and says in comments what it expects.

    # npus: rewrite --explain     as the first line: the command, which gets the file last (default: check)
    y = f(x)  # error: WORDS      an error on this line whose text contains WORDS; likewise `# warning:`

No other error or warning may appear. Where NAME.stdout or NAME.stderr exists, that stream must equal it;
run with UPDATE_EXPECTED=1 to write them again. A file whose name starts with `_` is only imported.
"""

import os
import re
import shlex

import pytest
from conftest import ROOT

TESTS = ROOT / "tests"
CASES = sorted(TESTS.glob("*/text/**/[!_]*.npus"))
DIAGNOSTIC = re.compile(r"^(error|warning): .*(?:\n[ \d].*)*", re.MULTILINE)


def expected_diagnostics(source):
    for number, line in enumerate(source.splitlines(), 1):
        for severity, words in re.findall(r"# (error|warning): (.*?)(?=\s+# (?:error|warning): |$)", line):
            yield number, severity, words


def reported_diagnostics(stderr, name):
    for match in DIAGNOSTIC.finditer(stderr):
        place = re.search(rf"--> {re.escape(name)}:(\d+)", match[0])
        without_excerpts = re.sub(r"^ *\d+ \|.*$", "", match[0], flags=re.MULTILINE)
        yield int(place[1]) if place else 1, match[1], without_excerpts


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case.relative_to(TESTS).with_suffix("")))
def test_text(npus, case):
    source = case.read_text()
    command = re.match(r"# npus: ([^#\n]*)", source)
    expected = sorted(expected_diagnostics(source), key=lambda found: found[0])
    status = int(any(severity == "error" for _, severity, _ in expected))
    process = npus(*shlex.split(command[1] if command else "check"), case.name, cwd=case.parent, status=status)

    reported = sorted(reported_diagnostics(process.stderr, case.name), key=lambda found: found[0])
    assert [found[:2] for found in reported] == [wanted[:2] for wanted in expected], process.stderr
    for (_, _, text), (_, _, words) in zip(reported, expected, strict=True):
        assert words in text

    for stream in ("stdout", "stderr"):
        stored = case.with_suffix(f".{stream}")
        if stored.exists():
            if os.environ.get("UPDATE_EXPECTED"):
                stored.write_text(getattr(process, stream))
            assert getattr(process, stream) == stored.read_text()
