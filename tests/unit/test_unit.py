"""Runs each cmocka program of `unit/`."""

import subprocess

import pytest
from conftest import ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests/unit").glob("*_test.c")))
def test_unit(build, name, tmp_path):
    process = subprocess.run([build / "tests" / name], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
