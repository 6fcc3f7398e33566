"""The shape of the source: a folder includes only from those above it, and only driver/cli/ talks to the process."""

import re
import subprocess
from collections import defaultdict

import pytest
from conftest import ROOT

LAYERS = ["support", "parser", "sema", "formats", "codegen", "driver"]
# All that a simulator may share with its code generator: what the hardware is, and how its files are laid out.
HARDWARE = {
    "codegen/compiled.h",
    "codegen/ethosu/config.h",
    *(f"codegen/ethosu/hardware/{name}.h" for name in ("cost", "timeline")),
    *(f"codegen/ethosu/{name}.h" for name in ("u55/isa", "u85/buffers")),
    *(f"codegen/tile/machine/{name}.h" for name in ("encoding", "image", "isa", "machine", "npub", "timing")),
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


def test_the_program_sees_only_the_public_header():
    assert {header for _, header in includes("driver/cli")} == {"driver/cli/command.h", "driver/npus.h"}


@pytest.mark.parametrize("backend", ["ethosu", "tile"])
def test_nothing_outside_a_back_end_knows_it(backend):
    folder = f"codegen/{backend}/"
    outside = [pair for layer in LAYERS for pair in includes(layer) if not pair[0].startswith(folder)]
    assert [pair for pair in outside if pair[1].startswith(folder)] == []
    sources = (path for layer in LAYERS for path in (ROOT / layer).rglob("*.c"))
    users = {str(path.relative_to(ROOT)) for path in sources if f"{backend}_backend" in path.read_text()}
    assert users == {"codegen/backend.c", f"{folder}backend.c"}


@pytest.mark.parametrize("simulator", ["codegen/ethosu/sim/", "codegen/tile/sim/"])
def test_a_simulator_knows_nothing_of_code_generation(simulator):
    outside = [pair for pair in includes(simulator) if not pair[1].startswith(simulator)]
    assert outside
    assert [pair for pair in outside if pair[1].startswith("codegen/") and pair[1] not in HARDWARE] == []


def test_only_a_generations_own_folders_know_its_registers():
    found = [(path, header.split("/")[-2]) for path, header in includes("codegen") if re.search(r"/u\d5/", header)]
    assert found
    # A later generation may use what it has inherited from an earlier one.
    assert [pair for pair in found if not re.search(r"/u\d5/", pair[0])] == []


@pytest.mark.slow
def test_the_library_has_no_global_state_and_never_prints_or_exits(build):
    listing = subprocess.run(["objdump", "-t", build / "libnpus_core.a"], capture_output=True, text=True, check=True)
    symbols = [line.split() for line in listing.stdout.splitlines() if "\t" in line]
    needed = {symbol[-1] for symbol in symbols if "*UND*" in symbol}
    assert "malloc" in needed
    assert needed.isdisjoint({"exit", "abort", "printf", "puts", "stdout", "stderr"})
    writable = [symbol[-1] for symbol in symbols if "O" in symbol and {".data", ".bss"} & set(symbol)]
    assert [name for name in writable if not name.startswith(("_Z", "__gcov"))] == []


def test_a_type_that_a_header_names_has_one_meaning():
    definition = re.compile(r"^(?:\} |typedef VEC\(.*\) |typedef .*\} |struct (?=\w+ \{))(\w+)[; ]", re.MULTILINE)
    files_by_name = defaultdict(set)
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.[ch]")):
        for name in definition.findall(path.read_text()):
            files_by_name[name].add(str(path.relative_to(ROOT)))
    assert files_by_name["Node"] == {"sema/ir/graph.h"}
    shared = {name: files for name, files in files_by_name.items() if any(file.endswith(".h") for file in files)}
    assert {name: files for name, files in shared.items() if len(files) > 1} == {}
