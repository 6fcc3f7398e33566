"""npus from Python: load a model, rewrite, quantise and compile it, and run it on NumPy arrays.

    outputs = npus.load("net.onnx").quantize(samples).compile(target="ethos-u55-128").run(image)

Keyword options are those of the `npus` program, with underscores for dashes.
"""

from npus._library import library
from npus.diagnostics import Diagnostic, Error, NpusWarning
from npus.executorch import VelaReplacement, replace_vela
from npus.model import Model, Report, TensorType, import_model, load, verify_rules

__version__: str = library.npus_version().decode()

__all__ = [
    "Diagnostic",
    "Error",
    "Model",
    "NpusWarning",
    "Report",
    "TensorType",
    "VelaReplacement",
    "__version__",
    "import_model",
    "load",
    "replace_vela",
    "verify_rules",
]
