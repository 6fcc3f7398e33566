"""The installed files, used as another project would, after being moved from where they were put."""

import json
import os
import shutil
import subprocess

import pytest
from conftest import ROOT

pytestmark = pytest.mark.slow


def shell(command, folder, prefix):
    environment = os.environ | {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "EXAMPLES": f"{prefix}/share/doc/npus/examples",
    }
    process = subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", build, "--prefix", folder / "first"], check=True, capture_output=True)
    return (folder / "first").rename(folder / "moved")


def test_the_program_and_its_files(prefix, tmp_path):
    assert "bit for bit" in shell(
        "npus compile $EXAMPLES/firmware/sobel.npus --target ethos-u65-256 --verify", tmp_path, prefix
    )
    for path in (
        "man/man1/npus.1",
        "bash-completion/completions/npus",
        "npus/editors/neovim/queries/npus/highlights.scm",
    ):
        assert (prefix / "share" / path).stat().st_size > 0


def test_the_library_exports_its_header_and_no_more(prefix, tmp_path):
    exported = shell(f"nm -D --defined-only -j {prefix}/lib/libnpus.so", tmp_path, prefix).split()
    header = (prefix / "include/npus.h").read_text()
    assert len(exported) == header.count("\nNPUS_API ")
    assert all(f"{name}(" in header for name in exported)


def test_a_program_on_the_c_api(prefix, tmp_path):
    shell(
        "cc -std=c99 -Wall -Wextra -Werror $EXAMPLES/embed/main.c $(pkg-config --cflags --libs npus)", tmp_path, prefix
    )
    first, statistics = shell("./a.out $EXAMPLES/firmware/sobel.npus ethos-u55-32 out.tflite", tmp_path, prefix).split(
        "\n", 1
    )
    assert first == "output 0: int8 of rank 4"
    assert json.loads(statistics)["cpu_operators"] == []
    assert (tmp_path / "out.tflite").exists()


def test_a_firmware_build_follows_its_model(prefix, tmp_path, need):
    need("arm-none-eabi-gcc")
    project = shutil.copytree(prefix / "share/doc/npus/examples/firmware", tmp_path / "my firmware")
    model = project / "sobel.npus"
    (project / "filters.npus").write_text("GAIN = 4\n")
    model.write_text("from filters import GAIN\n" + model.read_text().replace("1 / 4", "1 / GAIN"))
    shell(
        f"cmake -B build -G Ninja --toolchain cortex-m55.cmake -DETHOSU_DRIVER={ROOT}/tests/ethosu/firmware",
        project,
        prefix,
    )
    assert "warning" not in shell("ninja -C build", project, prefix)
    assert "sobel_run" in shell("arm-none-eabi-nm build/libedges.a", project, prefix)
    assert "no work to do" in shell("ninja -C build", project, prefix)
    (project / "filters.npus").write_text("GAIN = 8\n")
    assert "verified" in shell("ninja -C build", project, prefix)


def test_a_c_program_of_the_first_release(prefix, tmp_path):
    stored = ROOT / "tests/compatibility/0.1"
    shell(f"cc -Wall -Werror {stored}/program.c $(pkg-config --cflags --libs npus)", tmp_path, prefix)
    assert shell(f"{tmp_path}/a.out", stored, prefix) == (stored / "program.out").read_text()
