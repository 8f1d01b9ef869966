"""A PyTorch model. Its weights are in model.safetensors, beside this file.

Inputs:
    x: float32[3, 2]

Outputs:
    y: float32[3, 1]

Usage:
    from model import load
    model = load()
    y = model(x)
"""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

# The name, dtype and sizes of each, as the original model has them.
INPUTS = [("x", "float32", [3, 2])]
OUTPUTS = [("y", "float32", [3, 1])]


def combine_leaves(leaves: Tensor, reached: Tensor, combine=torch.add) -> Tensor:
    """Go tree by tree, since another order of additions can break a tie of votes."""
    first, *others = reached.unbind(1)
    total = leaves[first]
    for nodes in others:
        total = combine(total, leaves[nodes])
    return total.flatten(1)


def find_leaves(
    x: Tensor,
    roots: Tensor,
    features: Tensor,
    thresholds: Tensor,
    children: Tensor,
    depth: int,
) -> Tensor:
    """The leaf that each row reaches in each tree. A leaf is its own child."""
    nodes = roots.reshape(1, -1).expand(x.shape[0], -1)
    for _ in range(depth):
        value, threshold = x.gather(1, features[nodes]), thresholds[nodes]
        # The children are for a value below the threshold, equal, above, and NaN.
        side = (value >= threshold).long() + (value > threshold).long()
        nodes = children[nodes, torch.where(value.isnan(), 3, side)]
    return nodes.unflatten(1, roots.shape)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("roots", torch.tensor([[2]]))
        self.register_buffer("features", torch.tensor([0, 0, 1]))
        self.register_buffer("thresholds", torch.tensor([0.0, 0.0, 0.25]))
        self.register_buffer("next_nodes", torch.zeros(3, 4, dtype=torch.int64))
        self.register_buffer("leaves", torch.tensor([[-1.5], [2.0]]))

    def forward(self, x: Tensor) -> Tensor:
        reached = find_leaves(
            x, self.roots, self.features, self.thresholds, self.next_nodes, depth=1
        )
        return combine_leaves(self.leaves, reached)


def load() -> Model:
    """The model with its trained weights, in eval mode."""
    with torch.device("meta"):
        model = Model()
    weights = load_file(Path(__file__).with_name("model.safetensors"))
    # Mapped weights would change with their file.
    weights = {key: weight.clone() for key, weight in weights.items()}
    model.load_state_dict(weights, assign=True)
    return model.eval()
