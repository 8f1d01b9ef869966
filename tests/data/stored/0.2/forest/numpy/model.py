"""A NumPy model. Its weights are in model.safetensors, beside this file.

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
from typing import Any, TypeAlias

import numpy as np
from safetensors.numpy import load_file

# The name, dtype and sizes of each, as the original model has them.
INPUTS = [("x", "float32", [3, 2])]
OUTPUTS = [("y", "float32", [3, 1])]

# The layers and functions that the model is made of. Its own classes follow them.
# fmt: off
Array: TypeAlias = np.ndarray[Any, Any]


class Module:
    """A part of the model. Calling it runs its forward method."""

    forward: Any

    def __call__(self, *inputs: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.forward(*inputs)


def assign_weights(model: Module, weights: dict[str, Array]) -> None:
    """Put each array where its key says, such as layers.0.weight. This empties the dict."""
    while weights:
        key, array = weights.popitem()
        *path, last = key.split(".")
        owner: Any = model
        for name in path:
            owner = owner[int(name)] if isinstance(owner, list) else getattr(owner, name)
        blank = getattr(owner, last)
        if blank.shape != array.shape:
            raise ValueError(f"{key} needs the shape {blank.shape}, not {array.shape}")
        setattr(owner, last, array.astype(blank.dtype, copy=False))


def descend(x: Array, rows: Array, nodes: Array, *tables: Array) -> Array:
    """The child that each of ``nodes`` picks for its row of ``x``."""
    features, thresholds, children = tables
    value, threshold = x[rows, features[nodes]], thresholds[nodes]
    # The children are for a value below the threshold, equal to it, above it, and NaN.
    side = np.where(np.isnan(value), 3, 1 + (value > threshold) - (value < threshold))
    return np.asarray(children[nodes, side])


def forest(
    x: Array,
    roots: Array,
    features: Array,
    thresholds: Array,
    children: Array,
    leaves: Array,
    *,
    aggregate: str = "sum",
) -> Array:
    """Send each row down each tree, and combine the leaves that it reaches, tree by tree."""
    combine: Any = {"sum": np.add, "min": np.minimum, "max": np.maximum}[aggregate]
    result = np.empty((len(x), roots.shape[1], leaves.shape[1]), leaves.dtype)
    block = max(2**18 // (roots.size * leaves.shape[1]), 1)
    for start in range(0, len(x), block):
        part = x[start : start + block]
        nodes = np.tile(roots.ravel(), len(part))
        walking = np.arange(nodes.size)
        while (walking := walking[nodes[walking] >= len(leaves)]).size:
            rows = walking // roots.size
            nodes[walking] = descend(part, rows, nodes[walking], features, thresholds, children)
        reached = leaves[nodes.reshape(len(part), *roots.shape)]
        result[start : start + block] = combine.accumulate(reached, axis=1)[:, -1]
    return result.reshape(len(x), roots.shape[1] * leaves.shape[1])
# fmt: on


class Model(Module):
    def __init__(self) -> None:
        super().__init__()
        self.roots = np.zeros((1, 1), np.int64)
        self.next_nodes = np.zeros((3, 4), np.int64)
        self.leaves = np.zeros((2, 1), np.float32)

    def forward(self, x: Array) -> Array:
        y = np.array([0, 0, 1])
        y_1 = np.array([0.0, 0.0, 0.25], dtype=np.float32)
        x = forest(x, self.roots, y, y_1, self.next_nodes, self.leaves)
        return np.asarray(x, np.float32)


def load() -> Model:
    """The model with its trained weights."""
    model = Model()
    weights = load_file(Path(__file__).with_name("model.safetensors"))
    assign_weights(model, weights)
    return model
