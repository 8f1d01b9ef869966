"""The tables from which C walks a Forest, with one comparison of integers for any kind of split.

A float's *key* is an integer that sorts as the float does. Both zeros have one key, and NaN has the
least. Each split then asks whether a key lies in a range, and its two children lie side by side.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphwright.ir.ops.trees import ABOVE, BELOW, EQUAL, MISSING, Trees, to_keys
from graphwright.ir.types import INT64, Array

AGGREGATES = {
    "sum": ("0", "a + b"),
    "min": ("INFINITY", "b < a || b != b ? b : a"),
    "max": ("-INFINITY", "b > a || b != b ? b : a"),
}
"""The result of no trees, and that of the trees so far, ``a``, with one more leaf, ``b``."""

_MOST_BLIND_STEPS = 6


class TreeTables(NamedTuple):
    slots: Array
    """Four words for each: the range's first key, its span, where the key is, and the next slot.

    The next slot is for a key in the range, and the one after it for any other. A leaf takes in
    every key and leads to itself, and its first word is its row of the leaves. The roots are first.
    """
    steps: Array
    """How many steps to take in each tree before looking whether they have ended."""
    columns: Array
    """The columns of the input that some split reads."""


def tree_tables(trees: Trees, key_stride: int | None) -> TreeTables:
    """The keys of ``columns`` lie ``key_stride`` apart. With None, slots name input columns."""
    roots, features, thresholds, children, leaves = trees
    below, equal, above, missing = (children[:, side] for side in (BELOW, EQUAL, ABOVE, MISSING))
    key = to_keys(thresholds)
    least, word = np.iinfo(key.dtype).min, np.dtype(f"u{key.itemsize}")
    is_ordered, is_point = below != above, (below == above) & (below != equal)
    low = np.select(
        [is_ordered, is_point], [least + (missing != below).astype(key.dtype), key], least
    )
    high = np.select([is_ordered, is_point], [key - (equal != below), key], least)
    inside = np.select([is_ordered, is_point], [below, equal], missing)
    nodes = np.stack([low, high, features, inside, above], axis=1).astype(INT64)

    # One number and NaN are no range, so such a split tests for NaN and leaves the rest to another.
    (double,) = np.nonzero(is_point & (missing == equal))
    order = np.insert(np.arange(len(nodes)), double, len(nodes) + np.arange(double.size))
    nodes = np.concatenate([nodes, nodes[double]])
    nodes[double, :2], nodes[double, 4] = least, len(children) + np.arange(double.size)

    splits = order[order >= len(leaves)][::-1]
    pair = np.zeros(len(nodes), INT64)
    pair[splits] = roots.size + 2 * np.arange(splits.size)
    held = np.concatenate([roots.ravel(), nodes[splits, 3:].ravel()])
    columns, places = np.unique(nodes[:, 2], return_inverse=True)
    places = nodes[:, 2] if key_stride is None else places * key_stride
    slots = np.stack([nodes[:, 0], nodes[:, 1] - nodes[:, 0], places, pair], axis=1)[held]
    (ends,) = np.nonzero(held < len(leaves))
    slots[ends, 0], slots[ends, 1], slots[ends, 3] = held[ends], -1, ends
    steps = np.minimum(trees.heights()[roots.ravel()], _MOST_BLIND_STEPS)
    return TreeTables(slots.astype(word), steps.astype(np.uint8), columns)
