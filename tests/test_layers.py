"""The shape of the source: a folder includes only from those above it, and only cli/ talks to the process."""

import re
import subprocess

import pytest
from conftest import ROOT

LAYERS = [
    "support",
    "formats",
    "parser",
    "sema",
    "rewrite",
    "convert",
    "codegen",
    "sim",
    "driver",
    "editors/lsp",
    "cli",
]
# All that a simulator may share with a code generator: what the hardware is, and how its files are laid out.
HARDWARE = {
    "codegen/compiled.h",
    *(f"codegen/ethosu/{name}.h" for name in ("config", "isa", "timeline", "timing", "weights")),
    *(f"codegen/tile/{name}.h" for name in ("isa", "machine", "npub", "timing")),
}


def includes(folder):
    for path in sorted((ROOT / folder).rglob("*")):
        if path.suffix in (".c", ".h", ".cpp"):
            for header in re.findall(r'^#include "(.*/.*)"', path.read_text(), re.MULTILINE):
                yield str(path.relative_to(ROOT)), header


@pytest.mark.parametrize("layer", LAYERS)
def test_includes_only_from_above(layer):
    allowed = tuple(f"{folder}/" for folder in LAYERS[: LAYERS.index(layer) + 1])
    found = list(includes(layer))
    assert found
    assert [pair for pair in found if not pair[1].startswith(allowed)] == []


def test_simulators_know_nothing_of_code_generation():
    assert [pair for pair in includes("sim") if pair[1].startswith("codegen/") and pair[1] not in HARDWARE] == []


@pytest.mark.slow
def test_the_library_has_no_global_state_and_never_prints_or_exits(build):
    listing = subprocess.run(["objdump", "-t", build / "libnpus_core.a"], capture_output=True, text=True, check=True)
    symbols = [line.split() for line in listing.stdout.splitlines() if "\t" in line]
    needed = {symbol[-1] for symbol in symbols if "*UND*" in symbol}
    assert "malloc" in needed
    assert needed.isdisjoint({"exit", "abort", "printf", "puts", "stdout", "stderr"})
    writable = [symbol[-1] for symbol in symbols if "O" in symbol and {".data", ".bss"} & set(symbol)]
    assert [name for name in writable if not name.startswith(("_Z", "__gcov"))] == []
