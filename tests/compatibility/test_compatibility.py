"""What users of each release have stored and written must keep working. Nothing in compatibility/ may change."""

import os
import shutil
import subprocess

import pytest
from conftest import ROOT

RELEASES = sorted((ROOT / "tests/compatibility").glob("[0-9]*"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_stored_script(npus, release):
    folder = shutil.copytree(release, npus.folder / "stored")
    environment = os.environ | {"PATH": f"{npus.build}:{os.environ['PATH']}"}
    process = subprocess.run(
        ["sh", "-x", "script.sh"], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
