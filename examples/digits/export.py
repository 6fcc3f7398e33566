"""The network of digits.npus as a PyTorch module, with its trained weights. It writes digits.onnx."""

# mypy: allow-subclassing-any

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn


class Digits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.strokes = nn.Conv2d(1, 16, 3, padding=1)
        self.shapes = nn.Conv2d(16, 32, 3, padding=1, stride=2)
        self.scores = nn.Linear(512, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.shapes(self.strokes(image).relu()).relu()
        return self.scores(x.flatten(1)).softmax(1).argmax(1)


def trained_state() -> dict[str, torch.Tensor]:
    """train.py keeps the channels last, and PyTorch has them first."""
    stored = load_file(Path(__file__).with_name("digits.safetensors"))
    return {
        "strokes.weight": stored["conv1.w"].permute(0, 3, 1, 2),
        "strokes.bias": stored["conv1.b"],
        "shapes.weight": stored["conv2.w"].permute(0, 3, 1, 2),
        "shapes.bias": stored["conv2.b"],
        "scores.weight": stored["scores.w"].reshape(10, 4, 4, 32).permute(0, 3, 1, 2).flatten(1),
        "scores.bias": stored["scores.b"],
    }


network = Digits().eval()
network.load_state_dict(trained_state())

torch.onnx.export(network, (torch.zeros(1, 1, 8, 8),), "digits.onnx", output_names=["digit"], verbose=False)
