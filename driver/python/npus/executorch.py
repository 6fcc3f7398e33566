"""Makes ExecuTorch's Arm flow compile with npus.

For each partition, ExecuTorch writes DIR/out.tosa, calls `vela.main` with a command line, and reads
DIR/output/out_vela.npz. It finds that `vela` as a global of one module, so putting another object there is all it
takes. The quantiser, the partitioner and the runtime stay ExecuTorch's own.
"""

import argparse
import importlib
import re
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from npus.model import Model, load

MODULE = "executorch.backends.arm.arm_vela"
GOALS = {"Performance": "speed", "Size": "size"}
# These flags of Vela's only make it print more, or choose between its two compilers.
IDLE_FLAG = re.compile(r"--verbose-[\w-]+|--show-[\w-]+|--timing|--enable-debug-db|--debug-force-regor")
# ExecuTorch splits the line at spaces, those in paths too. The folder stands twice, which tells where it ends.
PATHS = re.compile(r"(?P<flags>.*)--output-dir=(?P<folder>.*)output (?P=folder)out\.tosa(?P<more>.*)", re.DOTALL)
# Before it splits a large transpose, ExecuTorch asks whether it compiles, in a graph with an input of this name.
PROBE_INPUT = b"probe_ifm"


def read_flags(words: Sequence[str]) -> tuple[str, dict[str, object]]:
    """Gives the target, and the options of npus that Vela's flags stand for."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in ("--accelerator-config", "--system-config", "--memory-mode", "--output-format"):
        parser.add_argument(flag)
    parser.add_argument("--config", action="append")
    parser.add_argument("--optimise", choices=GOALS)
    parser.add_argument("--arena-cache-size", dest="sram")
    known, others = parser.parse_known_args([word for word in words if not IDLE_FLAG.fullmatch(word)])
    if others:
        raise ValueError(f"npus has nothing like Vela's `{' '.join(others)}`: take it out of the compile spec")
    options = vars(known) | {"optimise": GOALS.get(known.optimise)}
    return str(options.pop("accelerator_config")), options


class VelaReplacement:
    """Stands in for Vela from when it is made until `restore`, or until the end of a `with` block."""

    def __init__(self, **options: object) -> None:
        self.options = options
        self.compiled: list[Model] = []  # Each partition that has been compiled, for its figures and its report.
        self._module = importlib.import_module(MODULE)
        # Without Vela installed, the module has no `vela` at all.
        self._replaced = {"vela": getattr(self._module, "vela", None), "has_vela": self._module.has_vela}
        vars(self._module).update(vela=self, has_vela=True)

    def restore(self) -> None:
        vars(self._module).update(self._replaced)

    def __enter__(self) -> "VelaReplacement":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.restore()

    def main(self, arguments: Sequence[str]) -> int:
        """Compiles one partition, as `vela.main` does. ExecuTorch ignores the result, so a failure raises."""
        line = PATHS.fullmatch(" ".join(arguments))
        if not line:
            raise ValueError(f"this version of ExecuTorch calls Vela in a way that npus does not know: {arguments}")
        target, options = read_flags(f"{line['flags']} {line['more']}".split())
        folder = Path(line["folder"])
        graph = folder / "out.tosa"
        is_probe = PROBE_INPUT in graph.read_bytes()
        compiled = load(graph).compile(target, **(options | ({"no_verify": True} if is_probe else self.options)))
        (folder / "output").mkdir(exist_ok=True)
        compiled.save(folder / "output/out_vela.npz")
        if not is_probe:
            self.compiled.append(compiled)
        return 0


def replace_vela(**options: object) -> VelaReplacement:
    """From now on, ExecuTorch compiles for an Ethos-U with npus, and Vela need not be installed.

    The options are those of `Model.compile`, such as `rules=`, and override the flags of the compile spec. The
    target is the compile spec's. The result can be used in a `with`, which undoes this at its end.
    """
    return VelaReplacement(**options)
