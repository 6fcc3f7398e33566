"""Replays the fuzzers' seeds, and the inputs that once showed a fault."""

import os
import subprocess

import pytest
from conftest import ROOT
from fuzz.seeds import READERS, write_seeds


def test_no_reader_crashes(npus):
    write_seeds(npus.program, npus.folder, models=12)
    for reader in READERS:
        inputs = [*npus.folder.glob(f"{reader}/*"), *ROOT.glob(f"tests/fuzz/inputs/{reader}/*")]
        assert inputs, reader
        environment = os.environ | {"NPUS_READER": reader}
        process = subprocess.run(
            [npus.build / "tests/fuzz_readers", *inputs],
            cwd=npus.folder,
            env=environment,
            capture_output=True,
            check=False,
        )
        if process.returncode != 0:
            pytest.fail(f"{reader}: {process.stderr.decode(errors='replace')}")
