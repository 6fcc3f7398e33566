"""The Python package as a wheel lays it out, made of links to the source and to a build, and PyTorch beside it."""

import os

from conftest import ROOT, skip_outside_ci


def link_package(build, folder):
    """Returns the folder to put on Python's path."""
    package = folder / "npus"
    package.mkdir(parents=True)
    for source in [*ROOT.glob("driver/python/npus/*.py"), build / "libnpus.so"]:
        (package / source.name).symlink_to(source)
    return folder


def pytorch_programs():
    """The `bin` of the environment that tests/python/setup.sh makes. It has PyTorch and ExecuTorch, and no Vela."""
    programs = ROOT / "build/pytorch/bin"
    if not programs.exists():
        skip_outside_ci("PyTorch's environment is not installed")
    return programs


def pytorch_variables(npus):
    """Environment variables under which `python` imports PyTorch, ExecuTorch and this build's package."""
    return os.environ | {
        "PATH": f"{pytorch_programs()}:{os.environ['PATH']}",
        "PYTHONPATH": str(link_package(npus.build, npus.folder / "site-packages")),
        "OMP_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "",  # Compiling PyTorch's modules afresh would take most of each test's time.
    }
