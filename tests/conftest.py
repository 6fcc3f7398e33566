"""Fixtures for every test: the program in each build, and the outside test data."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SANITIZER_FAILURE = 99


class Npus:
    """Runs the program of one build, in the test's own folder."""

    def __init__(self, build, folder):
        self.build = build
        self.program = build / "npus"
        self.folder = folder

    def __call__(self, *arguments, status=0, **options):
        """Returns the finished process. `status=None` accepts both success and a refused input."""
        options = {"cwd": self.folder, "capture_output": True, "text": True, "timeout": 300} | options
        process = subprocess.run([self.program, *map(str, arguments)], check=False, **options)
        assert process.returncode in ((0, 1) if status is None else (status,)), process.stderr
        return process

    def write(self, name, text):
        path = self.folder / name
        path.write_text(text)
        return path


def pytest_addoption(parser):
    parser.addoption("--build", action="append", help="a build folder to test; the first also runs the slow tests")
    parser.addoption("--full", action="store_true", help="run property tests at full size, not their quick share")


def pytest_configure(config):
    for sanitizer in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        os.environ[sanitizer] = f"exitcode={SANITIZER_FAILURE}"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        builds = [Path(folder).resolve() for folder in metafunc.config.getoption("build") or [ROOT / "build"]]
        if metafunc.definition.get_closest_marker("slow"):
            builds = builds[:1]
        metafunc.parametrize("build", builds, ids=[build.name for build in builds], scope="session")


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors = (len(reporter.stats.get(key, [])) for key in ("passed", "failed", "error"))
        print(f"{passed} passed, {failed + errors} failed")


def skip_outside_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture
def npus(build, tmp_path):
    return Npus(build, tmp_path)


@pytest.fixture(scope="session")
def data():
    """The folder that holds `models`, `ethos-u-vectors` and `cases`."""
    if not os.environ.get("NPUS_TEST_DATA"):
        pytest.skip("NPUS_TEST_DATA is not set")
    return Path(os.environ["NPUS_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("full")


@pytest.fixture(scope="session")
def need():
    """Finds a program that not every machine has. Without it the test is skipped, except in CI."""
    path = os.pathsep.join([str(ROOT / "build/tools/bin"), os.environ["PATH"]])  # see editors/setup.sh
    return lambda program: shutil.which(program, path=path) or skip_outside_ci(f"{program} is not installed")
