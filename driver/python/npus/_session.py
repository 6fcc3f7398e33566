"""One `Npus` of the C API, which a loaded model shares with all that are made from it."""

import contextlib
import ctypes
import inspect
import os
import re
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from npus._library import CDiagnostic, COption, decoded, library
from npus.diagnostics import Diagnostic, Error, NpusWarning

Result = TypeVar("Result")
Options = Mapping[str, object]

# The program acts on these itself. Here a method or a property does the same.
PROGRAM_OPTIONS = {"output", "output-dir", "stats", "report", "depfile", "sweep"}
TEMPORARY_PREFIX = "npus-python-"


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """For what the library takes only as a file: an array, or an exported module."""
    return tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX)


def shown(text: str) -> str:
    """The library's text without those folders, which are gone by the time that anyone reads it."""
    return re.sub(re.escape(os.path.join(tempfile.gettempdir(), TEMPORARY_PREFIX)) + r"\w+/", "", text)


def as_array(value: Any) -> NDArray[Any]:
    """Takes a PyTorch tensor too, without importing PyTorch."""
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    if array.dtype == object:
        raise TypeError(f"a {type(value).__name__} is no array of numbers; join batches with `torch.cat` or the like")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def stack_level_of_caller() -> int:
    """The `stacklevel` at which a warning from the calling function points at the code outside this package."""
    level, frame = 0, inspect.currentframe()
    while frame and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        level, frame = level + 1, frame.f_back
    return level


class Session:
    def __init__(self) -> None:
        self.handle: int = library.npus_create()
        if not self.handle:
            raise MemoryError
        # A model's own finaliser holds its session, so this one runs after those. At exit nothing need be freed.
        weakref.finalize(self, library.npus_destroy, self.handle).atexit = False
        self.lock = threading.RLock()  # ctypes lets other threads run during a call, and an Npus serves one at a time
        self.diagnostics_taken = 0
        self.last_error: Error | None = None

    def check_options(self, options: Options, command: str | None) -> None:
        """Raises for an option that the program's command would not take, since it would have no effect."""
        known: dict[str, list[str]] = {}
        option = COption()
        with self.lock:
            while library.npus_option(self.handle, len(known), ctypes.byref(option)):
                known[decoded(option.name)] = decoded(option.commands).split()
        for keyword in options:
            name = keyword.replace("_", "-")
            if name in PROGRAM_OPTIONS or (name in known and command and command not in known[name]):
                raise TypeError(f"{command or 'load'}() does not take the option `{keyword}`")

    def call(
        self, function: Callable[..., Result], *arguments: object, options: Options
    ) -> tuple[Result, list[Diagnostic]]:
        """Calls the library with these options set. Gives its result, and its warnings and notes."""
        with self.lock, contextlib.ExitStack() as cleanup:
            for keyword, value in options.items():
                name = keyword.replace("_", "-").encode()
                for word in option_words(value, cleanup):
                    if not library.npus_set(self.handle, name, word):
                        raise Error(self.take_diagnostics())
                    cleanup.callback(library.npus_set, self.handle, name, None)
            result = function(*arguments)
            diagnostics = self.take_diagnostics()
        if any(diagnostic.severity == "error" for diagnostic in diagnostics):
            self.last_error = Error(diagnostics)
            raise self.last_error
        for diagnostic in diagnostics:
            if diagnostic.severity == "warning":
                warnings.warn(str(diagnostic).removeprefix("warning: "), NpusWarning, stack_level_of_caller())
        return result, diagnostics

    def require(
        self, function: Callable[..., Result], *arguments: object, options: Options
    ) -> tuple[Result, list[Diagnostic]]:
        """The same, for a function whose false or NULL result is always a failure."""
        result, diagnostics = self.call(function, *arguments, options=options)
        if not result and not isinstance(result, bytes):
            # A file's mistakes are reported only when it is first read.
            raise self.last_error or MemoryError
        return result, diagnostics

    def take_diagnostics(self) -> list[Diagnostic]:
        taken, found = [], CDiagnostic()
        while library.npus_diagnostic(self.handle, self.diagnostics_taken, ctypes.byref(found)):
            self.diagnostics_taken += 1
            taken.append(
                Diagnostic(
                    severity=decoded(found.severity),
                    message=shown(decoded(found.message)),
                    file=shown(os.fsdecode(found.file)) if found.file else None,
                    line=found.line,
                    column=found.column,
                    text=shown(decoded(found.text)),
                )
            )
        return taken


def c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError("embedded null byte")
    return encoded


def option_words(value: object, cleanup: contextlib.ExitStack) -> Iterator[bytes]:
    """What an option is set to, once for each time that it would stand on the command line."""
    if isinstance(value, bool) or value is None:
        yield from [b""] if value else []
    elif isinstance(value, str | os.PathLike):
        yield c_string(value)
    elif isinstance(value, int | float | np.number):
        yield str(value).encode()
    elif isinstance(value, Mapping):
        yield from (c_string(f"{key}={item}") for key, item in value.items())
    elif isinstance(value, list | tuple):
        for item in value:
            yield from option_words(item, cleanup)
    else:
        # The library reads samples from files, a few at a time.
        path = Path(cleanup.enter_context(temporary_folder())) / "array.npy"
        np.save(path, as_array(value), allow_pickle=False)
        yield c_string(path)
