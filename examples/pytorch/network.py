"""A small image classifier, with random weights and samples, for the two scripts beside this one."""

import torch
from torch import nn


def make_network() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1, groups=16),
        nn.Hardswish(),
        nn.Conv2d(16, 32, 1),
        nn.ReLU6(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 8 * 8, 10),
    ).eval()


def make_samples() -> torch.Tensor:
    """A real network is calibrated on real inputs, prepared as they were for training."""
    return torch.randn(32, 3, 32, 32, generator=torch.Generator().manual_seed(1))
