"""Ensembles of decision trees.

The nodes of all the trees are numbered together, the leaves first. A split has a feature, a
threshold and four children: for a value below the threshold, equal to it, above it, and NaN. At
most two of those differ, and each has a lower number than the split, so every walk ends. Several
splits may share a child. A leaf is its own child.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import guards
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.ops.rules import check_choice
from graphwright.ir.registry import primitive
from graphwright.ir.types import FLOAT32, FLOAT64, INT64, Array, Shape

BELOW, EQUAL, ABOVE, MISSING = range(4)
"""The columns of ``children``."""


class Trees(NamedTuple):
    """The constant operands of a Forest node."""

    roots: Array
    """[trees, groups]. Each group gives its own columns of the result."""
    features: Array
    thresholds: Array
    children: Array
    leaves: Array
    """[leaves, columns of a group]."""

    @classmethod
    def of(cls, node: Node) -> Trees:
        return cls(*(value.data for value in node.inputs[1:]))

    def levels(self) -> Iterator[Array]:
        """Sets of nodes, each after all its parents."""
        return top_down(self.children)

    def heights(self) -> Array:
        """The most splits on a path from each node to a leaf."""
        heights = np.zeros(len(self.children), INT64)
        for level in reversed(list(self.levels())):
            splits = level[level >= len(self.leaves)]
            heights[splits] = heights[self.children[splits]].max(axis=1) + 1
        return heights


def top_down(children: Array) -> Iterator[Array]:
    """Sets of nodes, each after all its parents. A node in a cycle, or under one, is left out."""
    is_edge = children != np.arange(len(children))[:, None]
    parents = np.bincount(children[is_edge], minlength=len(children))
    level = np.flatnonzero(parents == 0)
    while level.size:
        yield level
        below, counts = np.unique(children[level][is_edge[level]], return_counts=True)
        parents[below] -= counts
        level = below[parents[below] == 0]


def to_keys(x: Array) -> Array:
    """Integers that sort as the floats ``x`` do, with neighbours 1 apart and one key for zero."""
    bits = np.ascontiguousarray(x).view(f"i{x.itemsize}")
    return np.where(bits < 0, -(bits & np.iinfo(bits.dtype).max), bits)


def from_keys(keys: Array) -> Array:
    """The floats that have these keys."""
    return np.asarray(np.copysign(np.abs(keys).view(f"f{keys.itemsize}"), keys.astype(FLOAT32)))


def _check(trees: Trees) -> None:
    roots, features, thresholds, children, leaves = trees
    if any(x.dtype != INT64 for x in (roots, features, children)):
        raise ShapeError("the roots, features and children must be int64")
    count = features.size
    if (features.shape, thresholds.shape, children.shape) != ((count,), (count,), (count, 4)):
        raise ShapeError("each node needs a feature, a threshold and four children")
    if roots.ndim != 2 or leaves.ndim != 2 or not roots.size or not leaves.size:
        raise ShapeError("the roots and the leaves must be matrices, and not empty")
    if len(leaves) > count or roots.min() < 0 or roots.max() >= count:
        raise ShapeError(f"a root or a leaf is not among the {count} nodes")
    if features.min() < 0 or np.isnan(thresholds).any():
        raise ShapeError("a feature is negative, or a threshold is NaN")
    own, first = np.arange(count)[:, None], len(leaves)
    splits = children[first:]
    if (children[:first] != own[:first]).any() or ((splits < 0) | (splits >= own[first:])).any():
        raise ShapeError("the trees have a cycle, or a child that is missing or out of order")
    low, high = splits.min(axis=1, keepdims=True), splits.max(axis=1, keepdims=True)
    if ((splits != low) & (splits != high)).any():
        raise ShapeError("a split has more than two children")


def _shape(x: Value, *tables: Value, aggregate: str) -> Shape:
    check_choice("aggregate", aggregate, ("sum", "min", "max"))
    if x.dtype not in (FLOAT32, FLOAT64):
        raise ShapeError(f"the input must be float32 or float64, not {x.dtype}")
    if any(table.data is None for table in tables):
        raise ShapeError("the trees must be constants")
    trees = Trees(*(np.asarray(table.data) for table in tables))
    _check(trees)
    guards.same(x.rank, 2, "the rank of the input")
    guards.no_less(x.shape[1], int(trees.features.max()) + 1, "the number of features")
    return x.shape[0], trees.roots.shape[1] * trees.leaves.shape[1]


def descend(x: Array, rows: Array, nodes: Array, *tables: Array) -> Array:
    """The child that each of ``nodes`` picks for its row of ``x``."""
    features, thresholds, children = tables
    value, threshold = x[rows, features[nodes]], thresholds[nodes]
    # The children are for a value below the threshold, equal to it, above it, and NaN.
    side = np.where(np.isnan(value), 3, 1 + (value > threshold) - (value < threshold))
    return np.asarray(children[nodes, side])


@primitive(
    "Forest",
    shape=_shape,
    alike=(0, 3, 5),
    untrained=range(1, 6),
    axes=lambda _, index: None if index else [1],
)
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


def _keeps_items_apart(node: Node) -> bool:
    return node.op.elementwise or node.op.moves_items


def tree_features(graph: Graph) -> set[Value]:
    """The inputs of the Forest nodes, and all from which they are computed item by item."""
    found = {node.inputs[0] for node in graph.walk() if node.kind == "Forest"}
    pending = list(found)
    while pending:
        if (node := pending.pop().producer) is not None and _keeps_items_apart(node):
            pending += set(node.operands) - found
            found.update(node.operands)
    return found


def is_read_by_trees(value: Value) -> bool:
    """Whether a Forest reads ``value``, or something that is computed from it item by item."""
    pending = list(value.consumers)
    seen = set(pending)
    while pending:
        if (node := pending.pop()).kind == "Forest":
            return True
        if _keeps_items_apart(node):
            users = {user for result in node.outputs for user in result.consumers} - seen
            pending += users
            seen |= users
    return False
