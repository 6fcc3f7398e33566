"""A few schedules and streams, pinned as text, so that a change to one is seen and read before it is taken.

Each `streams/NAME.npus` gives its flags in its first line, and `NAME.dis` is the listing of what it compiles to.
Run with UPDATE_EXPECTED=1 to write the listings again.
"""

import os
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parent / "streams").glob("*.npus"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_the_stream_is_as_pinned(npus, case):
    flags = case.read_text().splitlines()[0].removeprefix("# npus:").split()
    npus("compile", case, *flags, "-o", "out.tflite")
    listing = npus("dis", "out.tflite").stdout
    if os.environ.get("UPDATE_EXPECTED"):
        case.with_suffix(".dis").write_text(listing)
    assert listing == case.with_suffix(".dis").read_text()
