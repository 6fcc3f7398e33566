"""The wheel and the .deb, each built from a git repository of this tree that is gone before they are used."""

import os
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT
from harness.python_package import pytorch_programs

pytestmark = pytest.mark.slow

MODELS = ["models/mlperf_kws.tflite", "onnx/mobilenet_v2_qdq.onnx", "tosa/ds_cnn.tosa"]


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture
def repository(tmp_path, need):
    """It has the files as they are now, committed or not."""
    git, folder = need("git"), tmp_path / "checkout"
    for name in run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name, follow_symlinks=False)
    run(git, "init", cwd=folder)
    run(git, "add", ".", cwd=folder)
    run(git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All", cwd=folder)
    return folder


def assert_compiles_each_format(program, data, folder):
    for model in MODELS:
        summary = run(program, "compile", data / model, "--target", "ethos-u55-128", "-o", "out.c", cwd=folder, env={})
        assert "bit for bit" in summary


def test_pip_installs_from_a_git_url_beside_executorchs_flatc(repository, data, tmp_path, need):
    programs, environment = pytorch_programs(), tmp_path / "venv"
    assert (programs / "flatc").exists()
    run(sys.executable, "-m", "venv", environment)
    variables = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    # With the settings of build.sh, ccache has every object already.
    variables |= {"CC": "cc", "CXX": "c++", "CCACHE_BASEDIR": str(tmp_path), "CCACHE_NOHASHDIR": "1"}
    variables |= {f"CMAKE_{language}_COMPILER_LAUNCHER": need("ccache") for language in ("C", "CXX")}
    settings = ["build-dir=build", f"cmake.define.NPUS_WERROR={os.environ.get('NPUS_WERROR', 'OFF')}"]
    install = [environment / "bin/pip", "install", "--no-compile", *(f"--config-settings={each}" for each in settings)]
    run(*install, f"git+{repository.as_uri()}", env=variables)
    shutil.rmtree(repository)

    assert_compiles_each_format(environment / "bin/npus", data, tmp_path)
    script = "import sys, npus; print(*(npus.load(path).compile('ethos-u55-128') for path in sys.argv[1:]))"
    summaries = run(environment / "bin/python", "-I", "-c", script, *(data / model for model in MODELS), cwd=tmp_path)
    assert summaries.count("bit for bit") == len(MODELS)


def test_the_deb_needs_no_checkout(repository, data, tmp_path, need):
    run("./build.sh", "package", cwd=repository)
    [package] = repository.glob("build/npus_*.deb")
    run(need("dpkg-deb"), "--extract", package, tmp_path / "root")
    assert "libprotobuf-c" in run("dpkg-deb", "--field", package, "Depends")
    shutil.rmtree(repository)
    assert_compiles_each_format(tmp_path / "root/usr/bin/npus", data, tmp_path)
