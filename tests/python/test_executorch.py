"""ExecuTorch's Arm flow with npus in Vela's place. The examples of docs/pytorch.md run with that page."""

import subprocess

import pytest
from conftest import ROOT
from harness.python_package import pytorch_variables

pytestmark = pytest.mark.slow


def test_from_a_module_to_a_pte_that_holds_our_stream(npus):
    """The checks are in the script, since it alone can import ExecuTorch."""
    process = subprocess.run(
        ["python", ROOT / "tests/python/under_executorch.py"],
        cwd=npus.folder,
        env=pytorch_variables(npus),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
