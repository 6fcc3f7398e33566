"""What npus has to say: errors are raised, warnings are warned, and notes stay with the model."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    severity: str  # "error", "warning" or "note"
    message: str  # one line
    file: str | None
    line: int  # from 1, or 0 where there is no place
    column: int
    text: str  # all of it, with source excerpts, as the program shows it

    def __str__(self) -> str:
        return self.text.rstrip()


class Error(Exception):
    """A step has failed. `diagnostics` has all that it reported, and the message shows them."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics)).removeprefix("error: ")


class NpusWarning(UserWarning):
    """A step has succeeded, but its result may not be what was meant."""
