"""Models: graphs and compiled files, and the steps that lead from one to the other."""

import contextlib
import ctypes
import html
import importlib
import json
import math
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npus._library import CTensor, decoded, library
from npus._session import Options, Session, as_array, c_string, shown
from npus._torch import exported
from npus.diagnostics import Diagnostic

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class TensorType:
    """The real value of a quantised element is `scale * (stored - zero_point)`."""

    dtype: str
    shape: tuple[int, ...]  # with -1 for a length that is not fixed
    scale: float | None  # None unless quantised
    zero_point: int


@dataclass(frozen=True)
class Report:
    """The page of `--report`. A notebook shows it."""

    html: str

    def __repr__(self) -> str:
        return f"<npus.Report of {len(self.html)} characters>"

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'

    def save(self, path: FilePath) -> None:
        Path(path).write_text(self.html, encoding="utf-8")


def type_of(tensor: CTensor) -> TensorType:
    shape = tuple(tensor.shape[axis] for axis in range(tensor.rank))
    return TensorType(decoded(tensor.dtype), shape, tensor.scale or None, tensor.zero_point)


def copy_of(tensor: CTensor) -> NDArray[Any]:
    described = type_of(tensor)
    # NumPy lacks the narrow floats, such as bfloat16.
    dtype = np.dtype(
        getattr(np, described.dtype.replace("bool", "bool_"), None)
        or getattr(importlib.import_module("ml_dtypes"), described.dtype)
    )
    array = np.empty(described.shape, dtype)
    ctypes.memmove(array.ctypes.data, tensor.data, math.prod(described.shape) * dtype.itemsize)
    return array


def free_model(session: Session, handle: int) -> None:
    with session.lock:
        library.npus_free(handle)


class Model:
    """A graph, or a compiled model. `load` makes one, and so does each step."""

    def __init__(self, session: Session, handle: int, options: Options, diagnostics: list[Diagnostic]) -> None:
        self._session, self._handle = session, handle
        self._options = options  # These hold for every call on it.
        self.diagnostics = diagnostics  # The warnings and notes of the step that made it, such as those of `explain`.
        weakref.finalize(self, free_model, session, handle).atexit = False

    def __repr__(self) -> str:
        return self.summary.rstrip() or "<npus.Model>"

    def __reduce__(self) -> str:
        raise TypeError("an npus.Model cannot be copied or pickled: save it, and load the file")

    def _require(
        self, function: Callable[..., Any], *arguments: object, **options: object
    ) -> tuple[Any, list[Diagnostic]]:
        return self._session.require(function, self._handle, *arguments, options={**self._options, **options})

    def _text(self, function: Callable[..., bytes]) -> str:
        return shown(decoded(self._require(function)[0]))

    # Steps

    def rewrite(self, **options: object) -> "Model":
        """Applies the model's own rules and those of `rules=`, in place. Returns the model itself."""
        self._session.check_options(options, "rewrite")
        self.diagnostics = self._require(library.npus_rewrite, **options)[1]
        return self

    def quantize(self, *samples: Any, **options: object) -> "Model":
        """Calibrates on samples: for each input an array with the samples along its first axis, or a file of them."""
        self._session.check_options(options, "quantize")
        if samples:
            options["input"] = [each if isinstance(each, str | os.PathLike) else as_array(each) for each in samples]
        if isinstance(options.get("labels"), list | tuple):
            options["labels"] = as_array(options["labels"])
        handle, diagnostics = self._require(library.npus_quantize, **options)
        return Model(self._session, handle, self._options, diagnostics)

    def compile(self, target: FilePath, **options: object) -> "Model":
        """Compiles for a built-in target or a target's file, and checks the result against this model."""
        self._session.check_options(options, "compile")
        if "dump_after" in options:
            raise TypeError("compile() does not take the option `dump_after`: lower() gives that graph")
        handle, diagnostics = self._require(library.npus_compile, target=target, **options)
        # Some options, such as `self_test`, take effect when the result is saved.
        return Model(self._session, handle, {**self._options, **options}, diagnostics)

    def lower(self, target: FilePath, **options: object) -> "Model":
        """Gives the graph as compiling has it after the step `dump_after`, or else after the last."""
        self._session.check_options(options, "compile")
        handle, diagnostics = self._require(library.npus_lower, target=target, **options)
        return Model(self._session, handle, {}, diagnostics)

    def sweep(self, target: FilePath, **options: object) -> list[tuple[int, int]]:
        """Gives the pairs of SRAM bytes and modelled cycles that `sram=` can choose from, smallest first."""
        self._session.check_options(options, "compile")
        count = ctypes.c_int()
        with self._session.lock:
            trades = self._require(library.npus_sweep, ctypes.byref(count), target=target, **options)[0]
            return [(trades[i].sram_bytes, trades[i].cycles) for i in range(count.value)]

    # Running

    def run(self, *inputs: Any, dequantize: bool = False) -> list[NDArray[Any]]:
        """Runs one inference: a graph in the interpreter, or a compiled model in the simulator. State is kept.

        Floats are quantised for an input that is. A quantised output holds its stored values, unless `dequantize`.
        """
        arrays = [as_array(value) for value in inputs]
        tensors = (CTensor * len(arrays))()
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.dtype, tensor.rank, tensor.data = array.dtype.name.encode(), array.ndim, array.ctypes.data
            tensor.shape = (ctypes.c_int64 * array.ndim)(*array.shape)
        outputs: list[NDArray[Any]] = []
        with self._session.lock:
            self._require(library.npus_run, tensors, len(arrays))
            output = CTensor()
            while library.npus_output(self._handle, len(outputs), ctypes.byref(output)):
                stored = copy_of(output)
                is_real = dequantize and output.scale != 0
                outputs.append((stored.astype("float32") - output.zero_point) * output.scale if is_real else stored)
        return outputs

    @property
    def inputs(self) -> list[TensorType]:
        types: list[TensorType] = []
        tensor = CTensor()
        while self._session.call(
            library.npus_input, self._handle, len(types), ctypes.byref(tensor), options=self._options
        )[0]:
            types.append(type_of(tensor))
        return types

    # What a model says of itself

    @property
    def text(self) -> str:
        """A graph as .npus text, or the listing of a compiled model."""
        return self._text(library.npus_text)

    @property
    def summary(self) -> str:
        """What the program prints of the step that made the model. It is empty for one that was only loaded."""
        return self._text(library.npus_summary)

    @property
    def statistics(self) -> dict[str, Any]:
        """The figures of a compiled model, as `--stats` writes them. Cycles are modelled."""
        figures: dict[str, Any] = json.loads(self._text(library.npus_statistics))
        return figures

    @property
    def report(self) -> Report:
        """For a model that `compile` or `quantize` made."""
        return Report(self._text(library.npus_report))

    # Files

    def save(self, path: FilePath, **options: object) -> None:
        """Writes a graph as .npus or .tflite, or a compiled model as .tflite, .c, .npz, .npub or .bin."""
        self._session.check_options(options, "compile")
        self._require(library.npus_save, c_string(path), **options)

    def export(self, path: FilePath, **options: object) -> None:
        """Writes a graph as a .tflite for the CPU alone."""
        self._session.check_options(options, "export")
        self._require(library.npus_export, c_string(path), **options)


def read(function: Callable[..., int], source: Any, example_inputs: Any, options: Options) -> Model:
    is_file = isinstance(source, str | os.PathLike)
    if is_file and example_inputs is not None:
        raise TypeError("`example_inputs` is only for a torch.nn.Module")
    if not is_file and not hasattr(source, "named_modules"):
        raise TypeError(f"a model is a path or a torch.nn.Module, not {type(source).__name__}")
    session = Session()
    session.check_options(options, None)
    with contextlib.nullcontext(source) if is_file else exported(source, example_inputs) as path:
        handle, diagnostics = session.require(function, session.handle, c_string(path), options=options)
    return Model(session, handle, options, diagnostics)


def load(source: Any, example_inputs: Any = None, **options: object) -> Model:
    """Reads a model of any kind from a file, or a `torch.nn.Module` with an example of each input.

    The options, such as `dim={"batch": 1}`, hold for every step on the model.
    """
    return read(library.npus_load, source, example_inputs, options)


def import_model(source: Any, path: FilePath, example_inputs: Any = None, **options: object) -> None:
    """Writes another tool's model, or a `torch.nn.Module`, as a .npus to edit, with its weights beside it."""
    read(library.npus_import, source, example_inputs, options).save(path)


def verify_rules(*paths: FilePath, **options: object) -> str:
    """Runs both sides of each rule in the files on drawn cases. Gives a line for each, or raises for a wrong one."""
    session, summary = Session(), ctypes.c_char_p()
    session.check_options(options, "verify")
    files = (ctypes.c_char_p * len(paths))(*map(c_string, paths))
    session.require(
        library.npus_verify_rules, session.handle, files, len(paths), ctypes.byref(summary), options=options
    )
    return decoded(summary.value or b"")
