"""Fixtures for every test (the program in each build, the outside test data), and the two tiers of tests."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SANITIZER_FAILURE = 99
# The top-level modules of the peers in tests/requirements-all.txt. The quick tier does without them.
PEERS = {
    "ai_edge_litert",
    "ethosu",
    "executorch",
    "flatbuffers",
    "onnx",
    "onnxruntime",
    "tflite_micro",
    "torch",
    "tosa_reference_model",
    "tvm",
}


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


class PeerBlocker:
    """An import hook that skips the test or module which imports a peer, whether or not the peer is installed."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name in PEERS:
            pytest.skip(left_to_all_tests(f"needs {name}"), allow_module_level=True)


def left_to_all_tests(reason):
    return f"{reason}, so it is left to `./build.sh test all`"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip what is slow or needs a peer or another program")
    parser.addoption("--build", action="append", help="a build folder to test; the first also runs the slow tests")
    parser.addoption("--full", action="store_true", help="run property tests at full size, not their quick share")


def pytest_configure(config):
    for sanitizer in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        os.environ[sanitizer] = f"exitcode={SANITIZER_FAILURE}"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if config.getoption("quick"):
        sys.meta_path.insert(0, PeerBlocker)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.config.getoption("quick") and item.get_closest_marker("slow"):
        pytest.skip(left_to_all_tests("is slow"))


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        builds = [Path(folder).resolve() for folder in metafunc.config.getoption("build") or [ROOT / "build"]]
        if metafunc.definition.get_closest_marker("slow"):
            builds = builds[:1]
        metafunc.parametrize("build", builds, ids=[build.name for build in builds], scope="session")


def pytest_terminal_summary(terminalreporter):
    """Gives each reason for skipping once. pytest's own summary would repeat it for every test."""
    skipped = terminalreporter.stats.get("skipped", [])
    counts = Counter((report.longrepr[2].removeprefix("Skipped: "), report.when == "collect") for report in skipped)
    for (reason, is_module), count in sorted(counts.items()):
        terminalreporter.line(f"skipped {count} {'module' if is_module else 'test'}{'s' * (count > 1)}: {reason}")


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
    """The folder of outside models, streams and cases."""
    if not os.environ.get("NPUS_TEST_DATA"):
        pytest.skip("NPUS_TEST_DATA is not set")
    return Path(os.environ["NPUS_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("full")


@pytest.fixture(scope="session")
def need(request):
    """Finds a program that not every machine has. Without it the test is skipped, except in CI."""
    if request.config.getoption("quick"):
        pytest.skip(left_to_all_tests("needs another program"))
    path = os.pathsep.join([str(ROOT / "build/tools/bin"), os.environ["PATH"]])  # see editors/setup.sh
    return lambda program: shutil.which(program, path=path) or skip_outside_ci(f"{program} is not installed")
