"""Takes a `torch.nn.Module` through PyTorch's own ONNX exporter."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from npus._session import temporary_folder


@contextlib.contextmanager
def exported(module: Any, example_inputs: Any) -> Iterator[Path]:
    """Gives the path of a temporary ONNX file of the module, as it computes in evaluation mode."""
    import torch

    if example_inputs is None:
        raise TypeError("a torch.nn.Module needs `example_inputs`, which give its inputs' shapes and types")

    def as_tensor(example: Any) -> Any:
        """NumPy's floats are float64 by default, and a module's float32."""
        tensor = torch.as_tensor(example)
        return tensor.float() if tensor is not example and tensor.dtype == torch.float64 else tensor

    positional: tuple[Any, ...]
    if isinstance(example_inputs, Mapping):
        positional, named = (), {name: as_tensor(example) for name, example in example_inputs.items()}
    else:
        examples = example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]
        positional, named = tuple(map(as_tensor, examples)), {}
    was_training = {part: part.training for part in module.modules()}
    with temporary_folder() as folder:
        path = Path(folder) / f"{type(module).__name__}.onnx"
        try:
            torch.onnx.export(module.eval(), positional, path, kwargs=named, dynamo=True, verbose=False)
        finally:
            for part, training in was_training.items():
                part.training = training
        yield path
