"""A Forest as a tree ensemble of ai.onnx.ml."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from graphwright.emitters.onnx.calls import Call, adapter, require
from graphwright.ir import Node
from graphwright.ir.ops.trees import ABOVE, BELOW, EQUAL, MISSING, Trees
from graphwright.ir.types import FLOAT64, INT64, Array

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ = range(len(_MODES))
_MOST_GROWTH = 64
"""How many times as many nodes there may be once shared ones have been copied."""


class _Written(NamedTuple):
    """The nodes in the order in which ONNX Runtime wants them: a false child follows its parent."""

    sources: Array
    """The node of the Forest that each stands for."""
    trees: Array
    if_true: Array
    modes: Array
    thresholds: Array
    missing_is_true: Array


def _tests(trees: Trees) -> tuple[Array, Array, Array, Array]:
    """The mode, threshold, true child and false child of each node."""
    below, equal, above, missing = (trees.children[:, x] for x in (BELOW, EQUAL, ABOVE, MISSING))
    is_ordered, is_point = below != above, (below == above) & (below != equal)
    modes = np.select([is_point, is_ordered & (equal == above)], [_EQ, _LT], _LEQ)
    thresholds = np.where(is_ordered | is_point, trees.thresholds, np.inf)
    if_true, if_false = (
        np.where(is_point, equal, below),
        np.where(is_ordered | is_point, above, missing),
    )
    # Only a true child can be shared, so a split whose false child has other parents is turned.
    is_shared = np.bincount(np.concatenate([if_true, if_false])) > 1
    is_shared[: len(trees.leaves)] = False
    turns = is_shared[if_false] & ~is_shared[if_true] & ~(is_point & (missing == equal))
    modes = np.where(turns, np.array([_GT, _GTE, 0, 0, _NEQ])[modes], modes)
    return modes, thresholds, np.where(turns, if_false, if_true), np.where(turns, if_true, if_false)


def _written(trees: Trees, *, may_share: bool) -> _Written:
    """A node with several parents is copied, unless they ``may_share`` it as their true child."""
    modes, thresholds, if_true, if_false = _tests(trees)
    trues, falses, first_split = if_true.tolist(), if_false.tolist(), len(trees.leaves)
    most = _MOST_GROWTH * (len(trues) + trees.roots.size)
    sources: list[int] = []
    sizes, links = [], {}
    for root in trees.roots.ravel().tolist():
        start, places, pending = len(sources), dict[int, int](), [(root, -1)]
        while pending:
            node, parent = pending.pop()
            links[parent] = places.setdefault(node, len(sources)) if may_share else len(sources)
            if links[parent] < len(sources):
                continue
            while node >= first_split:
                pending.append((trues[node], len(sources)))
                sources.append(node)
                node = falses[node]
            sources.append(node)
            require(len(sources) <= most, "its trees share too many nodes")
        sizes.append(len(sources) - start)
    del links[-1]
    onward = np.zeros(len(sources), INT64)
    onward[list(links)] = list(links.values())
    nodes, owners = np.array(sources), np.repeat(np.arange(len(sizes)), sizes)
    missing = (trees.children[:, MISSING] == if_true) & (if_true != if_false)
    return _Written(nodes, owners, onward, modes[nodes], thresholds[nodes], missing[nodes])


def _regressor(trees: Trees, aggregate: str) -> dict[str, Any]:
    nodes = _written(trees, may_share=True)
    groups, width = trees.roots.shape[1], trees.leaves.shape[1]
    is_leaf = nodes.sources < len(trees.leaves)
    start = np.searchsorted(nodes.trees, nodes.trees)
    ids = np.arange(is_leaf.size) - start
    weights = trees.leaves[nodes.sources[is_leaf]]
    is_needed = (weights != 0) | (aggregate != "sum")
    is_needed[:, 0] |= ~is_needed.any(axis=1)
    rows, columns = np.nonzero(is_needed)
    owners = nodes.trees[is_leaf][rows]
    lists = {
        "nodes_treeids": nodes.trees,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(is_leaf, "LEAF", np.array(_MODES)[nodes.modes]),
        "nodes_featureids": trees.features[nodes.sources],
        "nodes_values": np.where(is_leaf, 0, nodes.thresholds),
        "nodes_truenodeids": np.where(is_leaf, 0, nodes.if_true - start),
        "nodes_falsenodeids": np.where(is_leaf, 0, ids + 1),
        "nodes_missing_value_tracks_true": nodes.missing_is_true.astype(INT64),
        "target_treeids": owners,
        "target_nodeids": ids[is_leaf][rows],
        "target_ids": owners % groups * width + columns,
        "target_weights": weights[is_needed],
    }
    return {key: x.tolist() for key, x in lists.items()} | {"aggregate_function": aggregate.upper()}


def _ensemble(trees: Trees, aggregate: str) -> dict[str, Any]:
    """In opset 5 a leaf has one target, so a tree is repeated for each column of its leaves."""
    nodes = _written(trees, may_share=False)
    groups, width = trees.roots.shape[1], trees.leaves.shape[1]
    is_leaf = nodes.sources < len(trees.leaves)
    roots = np.searchsorted(nodes.trees, np.arange(trees.roots.size))
    is_split = ~is_leaf
    is_split[roots] = True  # A tree that is one leaf gets a split with that leaf on both sides.
    (splits,) = np.nonzero(is_split)
    copies = np.arange(width)[:, None]
    as_split = np.cumsum(is_split) - 1 + copies * splits.size
    as_child = np.where(is_leaf, np.cumsum(is_leaf) - 1 + copies * is_leaf.sum(), as_split)
    if_true, if_false = (
        np.where(is_leaf[splits], splits, x) for x in (nodes.if_true[splits], splits + 1)
    )

    def repeated(items: Array) -> Array:
        return np.tile(items, width)

    lists = {
        "tree_roots": as_split[:, roots].T,
        "nodes_featureids": repeated(trees.features[nodes.sources[splits]]),
        "nodes_truenodeids": as_child[:, if_true],
        "nodes_trueleafs": repeated(is_leaf[if_true]),
        "nodes_falsenodeids": as_child[:, if_false],
        "nodes_falseleafs": repeated(is_leaf[if_false]),
        "nodes_missing_value_tracks_true": repeated(nodes.missing_is_true[splits]),
        "leaf_targetids": nodes.trees[is_leaf] % groups * width + copies,
    }
    tensors = {
        "nodes_modes": repeated(nodes.modes[splits]).astype(np.uint8),
        "nodes_splits": repeated(nodes.thresholds[splits]),
        "leaf_weights": trees.leaves[nodes.sources[is_leaf]].T.ravel(),
    }
    return {
        **{key: x.astype(INT64).ravel().tolist() for key, x in lists.items()},
        **{key: numpy_helper.from_array(x) for key, x in tensors.items()},
        "aggregate_function": 1 + ("sum", "min", "max").index(aggregate),
    }


def _spell(node: Node, call: Call, *, in_opset_5: bool) -> None:
    call.kind, call.version = ("TreeEnsemble", 5) if in_opset_5 else ("TreeEnsembleRegressor", 1)
    call.domain, call.inputs = "ai.onnx.ml", call.inputs[:1]
    call.attrs = (_ensemble if in_opset_5 else _regressor)(Trees.of(node), node.attrs["aggregate"])
    call.attrs["n_targets"] = node.output.shape[1]


@adapter("Forest")
def forest(node: Node, call: Call, opset: int) -> None:
    """More runtimes know the regressor of opset 1, but only opset 5 gives float64."""
    _spell(node, call, in_opset_5=node.output.dtype == FLOAT64)


def use_one_tree_opset(calls: dict[Node, Call]) -> None:
    """Opset 5 withdraws the regressor, so if one ensemble needs that opset, all take its form."""
    if any(call.kind == "TreeEnsemble" for call in calls.values()):
        for node, call in calls.items():
            if call.kind == "TreeEnsembleRegressor":
                _spell(node, call, in_opset_5=True)
