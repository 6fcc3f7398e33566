"""Builds models with Arm's Vela. A build is kept, under a hash of the model and the flags, for the next run."""

import hashlib
import os
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

TARGETS = ["ethos-u55-32", "ethos-u55-64", "ethos-u55-128", "ethos-u55-256", "ethos-u65-256", "ethos-u65-512"]
U85_TARGETS = [f"ethos-u85-{macs}" for macs in (128, 256, 512, 1024, 2048)]
DEFAULT_BOARDS = {
    "u55": ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "u65": ("Ethos_U65_High_End", "Dedicated_Sram_384KB"),
    "u85": ("Ethos_U85_SYS_DRAM_Mid", "Dedicated_Sram_384KB"),
}
CACHE = Path(os.environ.get("NPUS_VELA_CACHE", Path(__file__).parents[2] / "build/vela"))


class VelaError(Exception):
    """Vela refused the model, or crashed."""


def version():
    """Vela's version. The import is what keeps a test that runs Vela out of the quick tier."""
    import ethosu.vela

    return ethosu.vela.__version__


def arm_config():
    """The vela.ini that comes with Vela."""
    return Path(metadata.distribution("ethos-u-vela").locate_file("ethosu/config_files/Arm/vela.ini"))


def default_board(target):
    """The system and the memory mode that npus assumes around `target`."""
    return DEFAULT_BOARDS[target.split("-")[1]]


def flags(target, optimise="Performance", memory_mode=None):
    """Vela's flags for the system that npus assumes around `target`."""
    system, default_mode = default_board(target)
    return [
        "--config=Arm/vela.ini",
        f"--accelerator-config={target}",
        f"--system-config={system}",
        f"--memory-mode={memory_mode or default_mode}",
        f"--optimise={optimise}",
    ]


def command(model, folder, options):
    """The command that writes `folder`/NAME_vela.tflite."""
    return [sys.executable, "-m", "ethosu.vela", str(model), f"--output-dir={folder}", *options]


def build(model, target, optimise="Performance", memory_mode=None, extra=()):
    """Returns the path of Vela's build of the .tflite at `model`. Nothing may write to it."""
    model = Path(model)
    options = [*flags(target, optimise, memory_mode), *extra]
    digest = hashlib.sha256(repr((version(), options)).encode() + model.read_bytes())
    built = CACHE / f"{model.stem}-{target}-{digest.hexdigest()[:16]}.tflite"
    if not built.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            process = subprocess.run(command(model, folder, options), capture_output=True, text=True, check=False)
            output = Path(folder) / f"{model.stem}_vela.tflite"
            if process.returncode != 0 or not output.exists():
                raise VelaError(process.stdout[-2000:] + process.stderr[-2000:])
            output.replace(built)
    return built
