"""Rows that follow a tree's path to a split, and meet it at its threshold or with NaN."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphwright.ir.ops.trees import (
    ABOVE,
    BELOW,
    EQUAL,
    MISSING,
    Trees,
    descend,
    from_keys,
    to_keys,
)
from graphwright.ir.types import INT64, Array

_ATTEMPTS = 12
_MOST_REDRAWN_DEPTH = 256
_MARGIN_BITS = 11
"""A row that may not touch a threshold differs from it within this many leading bits."""


class Rows(NamedTuple):
    """Rows of features, each made for one split of one tree."""

    values: Array
    low: Array
    high: Array
    """Between these bounds, a row takes the same path to its split and the same way out."""
    splits: Array
    roots: Array


class SplitRows:
    """Draws rows for one Forest. Unless ``is_exact``, they keep clear of rounding errors."""

    def __init__(self, trees: Trees, width: int, *, is_exact: bool) -> None:
        self._trees, self._width, self._is_exact = trees, width, is_exact
        self._keys = to_keys(trees.thresholds)
        info = np.finfo(trees.thresholds.dtype)
        self._top = int(to_keys(np.array([np.inf], info.dtype))[0])
        self._step = 1 if is_exact else 1 << (info.nmant - _MARGIN_BITS)
        self.splits = np.arange(len(trees.leaves), len(trees.children))
        self._parents = np.full(len(trees.children), -1)
        self._parents[trees.children[self.splits]] = self.splits[:, None]
        self.heights = trees.heights()[trees.roots]
        order = self.splits[np.argsort(trees.features[self.splits], kind="stable")]
        self._counts = np.bincount(trees.features[order], minlength=width)
        self._pool = np.append(self._keys[order], self._keys.dtype.type(0))
        """The thresholds, feature by feature."""
        self._random = np.random.default_rng(0)

    def draw(self, splits: Array) -> Rows:
        """For each split a row below its threshold, on it, above it and with NaN, if any can be.

        The other features are drawn again until the split's two sides give different results.
        """
        low, high, may_miss, roots = self._paths(splits)
        sides = [BELOW, ABOVE, MISSING] + [EQUAL] * self._is_exact
        owner, side = np.repeat(np.arange(splits.size), len(sides)), np.tile(sides, splits.size)
        low, high, may_miss, roots, splits = (
            x[owner] for x in (low, high, may_miss, roots, splits)
        )
        own = np.arange(splits.size), self._trees.features[splits]
        is_possible = np.all((low <= high) | may_miss, axis=1)
        key = self._keys[splits] + (side - EQUAL) * self._step
        low[own] = np.where(side == BELOW, low[own], np.maximum(low[own], key))
        high[own] = np.where(side == ABOVE, high[own], np.minimum(high[own], key))
        is_possible &= np.where(side == MISSING, may_miss[own], low[own] <= high[own])
        low[own] = np.where(side == MISSING, self._top + 1, low[own])
        low, high, roots, splits, key = (x[is_possible] for x in (low, high, roots, splits, key))

        values = np.empty(low.shape, self._trees.thresholds.dtype)
        pending, is_there = np.arange(splits.size), np.zeros(splits.size, bool)
        for _ in range(_ATTEMPTS if self.heights.max() <= _MOST_REDRAWN_DEPTH else 1):
            keys = self._near_thresholds(pending.size)
            keys[np.arange(pending.size), self._trees.features[splits[pending]]] = key[pending]
            drawn = from_keys(np.clip(keys, low[pending], high[pending]).astype(self._keys.dtype))
            drawn[low[pending] > high[pending]] = np.nan
            arrives = self.follow(drawn, roots[pending], splits[pending]) == splits[pending]
            values[pending[arrives]], is_there[pending[arrives]] = drawn[arrives], True
            pending = pending[~(arrives & self._tells_apart(drawn, splits[pending]))]
        bounds = (from_keys(x[is_there].astype(self._keys.dtype)) for x in (low, high))
        return Rows(values[is_there], next(bounds), next(bounds), splits[is_there], roots[is_there])

    def follow(self, x: Array, nodes: Array, stops: Array | None = None) -> Array:
        """Where each row of ``x`` gets from its node: to its stop, or else to a leaf."""
        _, features, thresholds, children, leaves = self._trees
        nodes, rows = nodes.copy(), np.arange(len(x))
        stops = np.full(len(x), -1) if stops is None else stops
        while (rows := rows[(nodes[rows] >= len(leaves)) & (nodes[rows] != stops[rows])]).size:
            nodes[rows] = descend(x, rows, nodes[rows], features, thresholds, children)
        return nodes

    def _tells_apart(self, x: Array, splits: Array) -> Array:
        children = self._trees.children[splits]
        first, second = (self.follow(x, side) for side in (children.min(1), children.max(1)))
        return np.any(self._trees.leaves[first] != self._trees.leaves[second], axis=1)

    def _near_thresholds(self, count: int) -> Array:
        shape = count, self._width
        places = np.cumsum(self._counts) - self._counts + self._random.random(shape) * self._counts
        offsets = self._random.choice([-1, 1] + [0] * self._is_exact, shape) * self._step
        return np.asarray(self._pool[places.astype(INT64)] + offsets)

    def _paths(self, splits: Array) -> tuple[Array, Array, Array, Array]:
        """The least and the largest key of each feature that leads to each split, whether NaN does
        too, and the split's root. A test for inequality sets no bound.
        """
        high = np.full((splits.size, self._width), self._top)
        low, may_miss = -high, np.ones(high.shape, bool)
        nodes, rows = splits.copy(), np.arange(splits.size)
        while (rows := rows[self._parents[nodes[rows]] >= 0]).size:
            parents = self._parents[nodes[rows]]
            leads = self._trees.children[parents] == nodes[rows, None]
            at, key = (rows, self._trees.features[parents]), self._keys[parents].astype(INT64)
            is_point = ~leads[:, BELOW] & ~leads[:, ABOVE]
            step = np.where(leads[:, EQUAL] & (self._is_exact | is_point), 0, self._step)
            low[at] = np.where(leads[:, BELOW], low[at], np.maximum(low[at], key + step))
            high[at] = np.where(leads[:, ABOVE], high[at], np.minimum(high[at], key - step))
            may_miss[at] &= leads[:, MISSING]
            nodes[rows] = parents
        return low, high, may_miss, nodes
