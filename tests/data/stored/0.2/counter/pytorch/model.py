"""A PyTorch model. Its weights are in model.safetensors, beside this file.

Inputs:
    x: float32[3]
    total: float32[3]

Outputs:
    y: float32[3]
    sum: float32[3]

State:
    The last output is the next call's last input.
    sum -> total, which starts as zeros

Usage:
    from model import load
    model = load()
    y, sum = model(x, total)
"""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

# The name, dtype and sizes of each, as the original model has them.
INPUTS = [("x", "float32", [3]), ("total", "float32", [3])]
OUTPUTS = [("y", "float32", [3]), ("sum", "float32", [3])]


class Model(nn.Module):
    def forward(self, x: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        return x * total, x + total


def load() -> Model:
    """The model with its trained weights, in eval mode."""
    with torch.device("meta"):
        model = Model()
    weights = load_file(Path(__file__).with_name("model.safetensors"))
    # Mapped weights would change with their file.
    weights = {key: weight.clone() for key, weight in weights.items()}
    model.load_state_dict(weights, assign=True)
    return model.eval()
