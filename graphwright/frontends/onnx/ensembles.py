"""From the nodes and weights of an ONNX tree ensemble to the operands of a Forest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.ir.builder import op
from graphwright.ir.graph import Role, Value, constant
from graphwright.ir.ops.trees import top_down
from graphwright.ir.types import INT64, Array

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "LEAF")
"""The first six are in the order of opset 5's codes."""
LEAF, EQ, NEQ = map(MODES.index, ("LEAF", "BRANCH_EQ", "BRANCH_NEQ"))
NEUTRAL = {"sum": 0.0, "min": np.inf, "max": -np.inf}
_HOLDS = np.array(
    [[1, 1, 0, 0], [1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 1], [0] * 4],
    bool,
)
"""Whether each mode holds for a value below the threshold, equal to it, above it, and NaN."""
_COMBINE = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_MOST_ITEMS = 1 << 28
"""The limit on a table that the number of targets multiplies."""


@dataclass
class Nodes:
    """A file's nodes, with an item for each in every array. Children are places in these."""

    modes: Array
    features: Array
    thresholds: Array
    if_true: Array
    if_false: Array
    missing_is_true: Array


@dataclass
class Weights:
    """What the leaves give: each item has the place of a node, a target, and an amount."""

    nodes: Array
    targets: Array
    amounts: Array


class Ensemble:
    """Checked trees, with their nodes in the order of a Forest."""

    def __init__(self, nodes: Nodes, roots: Array, weights: Weights, targets: int) -> None:
        if not roots.size:
            raise ModelError("it has no trees")
        if targets < 1:
            raise ModelError(f"it needs at least one target, not {targets}")
        _check_size(targets)
        if (wrong := weights.targets[(weights.targets < 0) | (weights.targets >= targets)]).size:
            raise ModelError(f"a leaf has a weight for target {wrong[0]}, but there are {targets}")
        is_leaf = nodes.modes == LEAF
        if (nodes.features[~is_leaf] < 0).any():
            raise ModelError(f"a split reads the feature {nodes.features[~is_leaf].min()}")
        if targets == 1 and np.unique(weights.nodes).size < weights.nodes.size:
            raise ModelError(
                "a leaf has two weights for the only target, and runtimes differ on that"
            )
        children = _children(nodes)
        levels = list(top_down(children))
        is_looping = ~is_leaf & (children == np.arange(len(children))[:, None]).any(axis=1)
        if sum(map(len, levels)) < len(children) or is_looping.any():
            raise ModelError("its nodes form a cycle, and so are not trees")
        first, last = _trees_of_nodes(children, levels, roots)
        order = np.concatenate(levels[::-1])
        order = order[last[order] >= 0]
        order = np.concatenate([order[is_leaf[order]], order[~is_leaf[order]]])
        place = np.full(len(children), -1)
        place[order] = np.arange(order.size)

        self.targets, self._roots = targets, place[roots]
        self._children = place[children[order]]
        self._features = np.where(is_leaf, 0, nodes.features)[order]
        self._thresholds = np.where(is_leaf | np.isnan(nodes.thresholds), 0, nodes.thresholds)[
            order
        ]
        self._owners = last[order[is_leaf[order]]]
        """The tree of each leaf."""
        self._shares_leaves = bool((first != last)[order].any())
        counts = is_leaf[weights.nodes] & (place[weights.nodes] >= 0)
        self._weights = Weights(
            place[weights.nodes[counts]], weights.targets[counts], weights.amounts[counts]
        )

    @property
    def tree_count(self) -> int:
        return self._roots.size

    def scores(self, x: Value, aggregate: str = "sum", targets: int | None = None) -> Value:
        """The first ``targets`` columns. One that no leaf gives has the aggregate's neutral."""
        return self._forest(x, self._weights.amounts, aggregate, targets or self.targets)

    def scored(self, x: Value) -> Array | Value:
        """Whether some leaf gives each target a weight: an array if that is so for all rows."""
        weights = self._weights
        pairs = np.unique(weights.nodes * self.targets + weights.targets)
        leaves, targets = np.divmod(pairs, self.targets)
        pairs, counts = np.unique(self._owners[leaves] * self.targets + targets, return_counts=True)
        trees, targets = np.divmod(pairs, self.targets)
        always, ever = np.zeros((2, self.targets), bool)
        always[targets[counts == np.bincount(self._owners)[trees]]], ever[targets] = True, True
        if np.array_equal(always, ever) and not self._shares_leaves:
            return always
        return self._forest(x, np.ones_like(weights.amounts), "sum", self.targets) > 0

    def _forest(self, x: Value, amounts: Array, aggregate: str, targets: int) -> Value:
        """Boosting gives each tree one target. Its leaves then need only one number each."""
        weights, count = self._weights, len(self._owners)
        own = np.zeros(self.tree_count, INT64)
        own[self._owners[weights.nodes]] = weights.targets
        is_narrow = np.array_equal(own[self._owners[weights.nodes]], weights.targets)
        if is_narrow and not self._shares_leaves:
            roots, width, columns = _in_groups(self._roots, own, targets), 1, 0 * weights.targets
        else:
            roots, width, columns = self._roots[:, None], targets, weights.targets
        _check_size(count * width)
        # Groups with fewer trees are filled up with a leaf that changes nothing.
        spare = int((roots < 0).any())
        leaves = np.full((spare + count, width), NEUTRAL[aggregate], amounts.dtype)
        _COMBINE[aggregate].at(leaves, (weights.nodes + spare, columns), amounts)
        tables = {
            "roots": roots + spare,
            "features": np.pad(self._features, (spare, 0)),
            "thresholds": np.pad(self._thresholds, (spare, 0)),
            "next_nodes": np.pad(self._children + spare, [(spare, 0), (0, 0)]),
            "leaves": leaves,
        }
        operands = (constant(table, Role.BUFFER, name) for name, table in tables.items())
        result: Value = op.Forest(x, *operands, aggregate=aggregate)
        return result


def _check_size(items: int) -> None:
    if items > _MOST_ITEMS:
        raise UnsupportedError(f"its targets need a table of {items:,} items, past {_MOST_ITEMS:,}")


def _children(nodes: Nodes) -> Array:
    holds = _HOLDS[nodes.modes]
    holds = np.where(np.isnan(nodes.thresholds)[:, None], (nodes.modes == NEQ)[:, None], holds)
    holds[:, -1] |= nodes.missing_is_true
    children = np.where(holds, nodes.if_true[:, None], nodes.if_false[:, None])
    return np.where((nodes.modes == LEAF)[:, None], np.arange(len(holds))[:, None], children)


def _trees_of_nodes(children: Array, levels: list[Array], roots: Array) -> tuple[Array, Array]:
    """The first and the last tree that each node is part of. The last is -1 if there is none."""
    first, last = np.full(len(children), roots.size), np.full(len(children), -1)
    for trees, combine in ((first, np.minimum), (last, np.maximum)):
        combine.at(trees, roots, np.arange(roots.size))
        for level in levels:
            combine.at(trees, children[level].ravel(), np.repeat(trees[level], 4))
    return first, last


def _in_groups(roots: Array, targets: Array, count: int) -> Array:
    """The roots with a column for each target, in their order, and -1 where there is none."""
    order, sizes = np.argsort(targets, kind="stable"), np.bincount(targets, minlength=count)
    _check_size(int(sizes.max()) * count)
    groups = np.full((sizes.max(), count), -1)
    rows = np.arange(roots.size) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    groups[rows, targets[order]] = roots[order]
    return groups
