"""A PyTorch model. Its weights are in model.safetensors, beside this file.

Inputs:
    image: float32[batch, 2, 4, 4]
    mask: float32[4, 4]

Outputs:
    states: float32[batch, 4, 3]
    pooled: float32[batch, 4]

Usage:
    from model import load
    model = load()
    states, pooled = model(image, mask)
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

# The name, dtype and sizes of each, as the original model has them.
INPUTS = [("image", "float32", ["batch", 2, 4, 4]), ("mask", "float32", [4, 4])]
OUTPUTS = [("states", "float32", ["batch", 4, 3]), ("pooled", "float32", ["batch", 4])]


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4)
        self.project = nn.Linear(4, 12)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        project = self.project(self.norm(x))
        query = project[..., :4]
        key = project[..., 4:8]
        value = project[..., 8:]
        return x + F.gelu(F.scaled_dot_product_attention(query, key, value, mask))


class Memory(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(4, 3)

    def forward(self, x: Tensor, image: Tensor) -> Tensor:
        hidden = torch.zeros(1, image.shape[0], 3, dtype=x.dtype, device=x.device)
        return self.lstm(x.transpose(0, 1), (hidden, hidden))[0].transpose(0, 1)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.ModuleList([nn.Conv2d(2, 4, 3, padding=1)])
        self.blocks = nn.ModuleList(Attention() for _ in range(3))
        self.memory = Memory()

    def forward(self, image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        x = F.max_pool2d(F.relu(self.stem[0](image)), 2)
        x = x.reshape(image.shape[0], 4, 4).transpose(1, 2)
        for layer in self.blocks:
            x = layer(x, mask)
        return self.memory(x, image), x.mean(1)


def load() -> Model:
    """The model with its trained weights, in eval mode."""
    with torch.device("meta"):
        model = Model()
    weights = load_file(Path(__file__).with_name("model.safetensors"))
    # Mapped weights would change with their file.
    weights = {key: weight.clone() for key, weight in weights.items()}
    model.load_state_dict(weights, assign=True)
    return model.eval()
