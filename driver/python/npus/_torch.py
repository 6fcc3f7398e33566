"""Takes a `torch.nn.Module` through PyTorch's own ONNX exporter."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def exported(module: Any, example_inputs: Any) -> Iterator[Path]:
    """Gives the path of a temporary ONNX file of the module, as it computes in evaluation mode."""
    import torch

    if example_inputs is None:
        raise TypeError("a torch.nn.Module needs `example_inputs`, which give its inputs' shapes and types")
    examples = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
    was_training = {part: part.training for part in module.modules()}
    with tempfile.TemporaryDirectory(prefix="npus-") as folder:
        path = Path(folder) / f"{type(module).__name__}.onnx"
        try:
            torch.onnx.export(module.eval(), tuple(map(torch.as_tensor, examples)), path, dynamo=True, verbose=False)
        finally:
            for part, training in was_training.items():
                part.training = training
        yield path
