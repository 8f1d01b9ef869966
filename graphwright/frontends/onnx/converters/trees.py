"""The tree ensembles of ai.onnx.ml. Where the standard is silent, ONNX Runtime decides."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.converters.scores import (
    POST_TRANSFORMS,
    as_rows,
    best_label,
    class_labels,
    label_of,
    ml,
    single_score,
    transformed,
)
from graphwright.frontends.onnx.ensembles import EQ, LEAF, MODES, NEUTRAL, Ensemble, Nodes, Weights
from graphwright.frontends.onnx.registry import Call
from graphwright.ir.builder import op
from graphwright.ir.graph import Role, Value, constant
from graphwright.ir.ops.rules import cast, check_choice
from graphwright.ir.types import FLOAT32, FLOAT64, INT64, Array, DType

_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_CODED_TRANSFORMS = ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT")
"""As ONNX Runtime reads opset 5's codes. The standard has 1 and 2 the other way round."""
_MEMBER = 6


class _Attributes:
    """A node's lists as arrays. Floats get ``dtype``, in which the trees compare and add."""

    def __init__(self, attrs: dict[str, Any], x: Value) -> None:
        self._attrs = attrs
        tensors = (attr for attr in attrs.values() if isinstance(attr, np.ndarray))
        is_double = FLOAT64 in (x.dtype, *(tensor.dtype for tensor in tensors))
        self.dtype: DType = FLOAT64 if is_double else FLOAT32

    def integers(self, name: str, count: int | None = None) -> Array:
        return _counted(name, np.array(self._attrs.get(name, ()), INT64).ravel(), count)

    def floats(self, name: str, count: int | None = None) -> Array:
        given, tensor = self._attrs.get(name, ()), self._attrs.get(f"{name}_as_tensor")
        if tensor is not None and tensor.size:
            if len(given):
                raise ModelError(f"it has both {name} and {name}_as_tensor")
            given = tensor
        items = given if isinstance(given, np.ndarray) else np.array(given, FLOAT32)
        return _counted(name, items.astype(self.dtype).ravel(), count)

    def missing_is_true(self, count: int) -> Array:
        name = "nodes_missing_value_tracks_true"
        return self.integers(name, count) == 1 if self._attrs.get(name) else np.zeros(count, bool)


def _counted(name: str, items: Array, count: int | None) -> Array:
    if count not in (None, items.size):
        raise ModelError(f"{name} has {items.size} items, where {count} are needed")
    return items


def _by_ids(attrs: dict[str, Any], x: Value, prefix: str, targets: int) -> Ensemble:
    """The form of opsets 1 and 3, in which a node is known by its tree's id and its own."""
    lists, names = _Attributes(attrs, x), attrs.get("nodes_modes", ())
    for name in set(names):
        check_choice("a node's mode", name, MODES)
    modes, count = np.array(list(map(MODES.index, names)), INT64), len(names)
    if not count:
        raise ModelError("it has no trees")
    trees, ids = lists.integers("nodes_treeids", count), lists.integers("nodes_nodeids", count)
    (tree_ids, roots), node_ids = np.unique(trees, return_index=True), np.unique(ids)

    def key(tree: Array, node: Array) -> Array:
        return np.searchsorted(tree_ids, tree) * node_ids.size + np.searchsorted(node_ids, node)

    keys, places = np.unique(key(trees, ids), return_index=True)
    if keys.size < count:
        twin = np.setdiff1d(np.arange(count), places)[0]
        raise ModelError(f"tree {trees[twin]} has two nodes with the id {ids[twin]}")

    def find(name: str, tree: Array, node: Array) -> Array:
        found = places[np.minimum(np.searchsorted(keys, key(tree, node)), count - 1)]
        if (wrong := np.flatnonzero((trees[found] != tree) | (ids[found] != node))).size:
            missing = f"node {node[wrong[0]]} of tree {tree[wrong[0]]}"
            raise ModelError(f"{name} names {missing}, which does not exist")
        return found

    if_true, if_false = (
        find(name, trees, np.where(modes == LEAF, ids, lists.integers(name, count)))
        for name in ("nodes_truenodeids", "nodes_falsenodeids")
    )
    columns = lists.integers(f"{prefix}_ids")
    owners = (lists.integers(f"{prefix}_{part}ids", columns.size) for part in ("tree", "node"))
    amounts = lists.floats(f"{prefix}_weights", columns.size)
    weights = Weights(find(f"{prefix}_nodeids", *owners), columns, amounts)
    features = lists.integers("nodes_featureids", count)
    thresholds = lists.floats("nodes_values", count)
    nodes = Nodes(modes, features, thresholds, if_true, if_false, lists.missing_is_true(count))
    ensemble = Ensemble(nodes, np.sort(roots), weights, targets)
    if (inner := np.intersect1d(roots, np.stack([if_true, if_false])[:, modes != LEAF])).size:
        raise ModelError(f"the first node of tree {trees[inner[0]]} is not its root")
    return ensemble


def _by_places(attrs: dict[str, Any], x: Value, targets: int) -> Ensemble:
    """The form of opset 5, with a list of splits and one of leaves.

    A test of membership becomes a chain of tests for equality.
    """
    lists = _Attributes(attrs, x)
    modes, columns = lists.integers("nodes_modes"), lists.integers("leaf_targetids")
    count = modes.size
    if (wrong := modes[(modes < 0) | (modes > _MEMBER)]).size:
        raise ModelError(f"there is no mode {wrong[0]}")

    def places(name: str, given: Array, is_leaf: Any) -> Array:
        if (wrong := given[(given < 0) | (given >= np.where(is_leaf, columns.size, count))]).size:
            raise ModelError(f"{name} names node {wrong[0]}, which does not exist")
        return np.asarray(given + count * is_leaf)

    if_true, if_false = (
        places(name, lists.integers(name, count), lists.integers(f"{side}leafs", count) != 0)
        for side, name in ((side, f"{side}nodeids") for side in ("nodes_true", "nodes_false"))
    )
    roots = places("tree_roots", lists.integers("tree_roots"), False)
    features = lists.integers("nodes_featureids", count)
    thresholds, missing = lists.floats("nodes_splits", count), lists.missing_is_true(count)

    # Each set ends with a NaN. That equals nothing, and so is the test for an empty set.
    members, (tests,) = lists.floats("membership_values"), np.nonzero(modes == _MEMBER)
    if np.isnan(members).sum() < tests.size:
        members = np.append(members, members.dtype.type(np.nan))
    (ends,) = np.nonzero(np.isnan(members))
    if ends.size < tests.size:
        raise ModelError(f"membership_values has too few sets for {tests.size} nodes")
    ends = ends[: tests.size]
    members = members[: ends.max(initial=-1) + 1]
    sizes = np.diff(ends, prepend=-1)
    owners, links = np.repeat(tests, sizes), count + columns.size + np.arange(members.size)
    is_last = np.isnan(members) | np.isnan(np.roll(members, -1))
    onward = np.where(is_last, if_false[owners], links + 1)
    heads = ends - sizes + 1
    modes[tests], thresholds[tests], if_false[tests] = EQ, members[heads], onward[heads]

    def joined(splits: Array, leaf: Any, chains: Any) -> Array:
        parts = splits, np.full(columns.size, leaf), np.broadcast_to(chains, members.shape)
        return np.concatenate([part.astype(splits.dtype) for part in parts])

    nodes = Nodes(
        joined(modes, LEAF, EQ),
        joined(features, 0, features[owners]),
        joined(thresholds, 0, members),
        joined(if_true, 0, if_true[owners]),
        joined(if_false, 0, onward),
        joined(missing, False, False),
    )
    amounts = lists.floats("leaf_weights", columns.size)
    return Ensemble(
        nodes, roots, Weights(count + np.arange(columns.size), columns, amounts), targets
    )


def _rows(attrs: dict[str, Any], x: Value) -> Value:
    """The input as the trees compare it. Integers are rounded to floats."""
    return cast(as_rows(x), _Attributes(attrs, x).dtype)


def _raised(scores: Value, base: Array) -> Value:
    return scores + constant(base, Role.BUFFER, "base_values") if base.any() else scores


def _where_scored(scored: Array | Value, scores: Value, otherwise: float = 0.0) -> Value:
    """A target that no leaf gives a weight stays zero, whatever its base value."""
    is_whole = isinstance(scored, np.ndarray) and scored.all()
    return scores if is_whole else op.Where(scored, scores, otherwise)


def _base_values(attrs: dict[str, Any], x: Value, *counts: int) -> Array:
    base = _Attributes(attrs, x).floats("base_values")
    return _counted("base_values", base, None if base.size in (0, *counts) else counts[0])


def _regression(trees: Ensemble, x: Value, aggregate: str, base: Array, transform: str) -> Value:
    check_choice("aggregate_function", aggregate, _AGGREGATES)
    check_choice("post_transform", transform, POST_TRANSFORMS)
    scores = trees.scores(x, "sum" if aggregate == "AVERAGE" else aggregate.lower())
    if aggregate == "AVERAGE":
        scores = scores / trees.tree_count
    elif aggregate != "SUM":
        scores = op.Where(op.Equal(scores, NEUTRAL[aggregate.lower()]), 0, scores)
    scores = _raised(scores, base)
    if trees.targets == 1:
        return single_score(scores, transform)
    return transformed(_where_scored(trees.scored(x), scores) if base.any() else scores, transform)


@ml("TreeEnsembleRegressor")
def regressor(
    _: Call,
    x: Value,
    *,
    n_targets: int,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **attrs: Any,
) -> Value:
    trees, base = _by_ids(attrs, x, "target", n_targets), _base_values(attrs, x, n_targets)
    scores = _regression(trees, _rows(attrs, x), aggregate_function, base, post_transform)
    return cast(scores, FLOAT32)


@ml("TreeEnsemble")
def ensemble(
    _: Call,
    x: Value,
    *,
    n_targets: int,
    aggregate_function: int = 1,
    post_transform: int = 0,
    **attrs: Any,
) -> Value:
    aggregate = dict(enumerate(_AGGREGATES)).get(aggregate_function, str(aggregate_function))
    transform = dict(enumerate(_CODED_TRANSFORMS)).get(post_transform, str(post_transform))
    trees = _by_places(attrs, x, n_targets)
    return cast(_regression(trees, _rows(attrs, x), aggregate, np.zeros(0), transform), x.dtype)


@ml("TreeEnsembleClassifier")
def classifier(
    _: Call,
    x: Value,
    *,
    classlabels_int64s: tuple[int, ...] = (),
    classlabels_strings: tuple[str, ...] = (),
    post_transform: str = "NONE",
    **attrs: Any,
) -> list[Value]:
    check_choice("post_transform", post_transform, POST_TRANSFORMS)
    labels = class_labels(classlabels_int64s, classlabels_strings)
    trees, rows = _by_ids(attrs, x, "class", len(labels)), _rows(attrs, x)
    base = _base_values(attrs, x, len(labels), *[1] * (len(labels) == 2))
    least = _Attributes(attrs, x).floats("class_weights").min(initial=np.inf)
    if len(labels) == 2:
        classes = set(attrs.get("class_ids", ()))
        label, scores = _two_classes(trees, rows, base, labels, post_transform, classes, least >= 0)
        return [label, cast(scores, FLOAT32)]
    scores = ranked = _raised(trees.scores(rows), base)
    # A class that no leaf gives a weight cannot win, even if the others' scores are negative.
    if not base.size and least <= 0:
        ranked = _where_scored(trees.scored(rows), scores, -np.inf)
    scores = (single_score if len(labels) == 1 else transformed)(scores, post_transform)
    return [best_label(ranked, labels), cast(scores, FLOAT32)]


def _two_classes(
    trees: Ensemble,
    x: Value,
    base: Array,
    labels: Array,
    transform: str,
    classes: set[int],
    is_share: bool,
) -> tuple[Value, Value]:
    """Labels and scores. Most files give weights only to class 0, and mean class 1 by them.

    If no weight is negative, that score ``is_share`` of the votes, and is otherwise a margin.
    """
    scores = trees.scores(x, targets=2 if 1 in classes else 1)
    first, second = op.Split(scores, [1, 1], axis=1) if 1 in classes else (scores, None)
    scored = trees.scored(x) if base.size or 1 in classes else np.array([True, False])
    has_first, has_second = (
        op.Split(scored, [1, 1], axis=1) if isinstance(scored, Value) else scored[:, None]
    )

    def pair(own: Value, other: Value) -> Value:
        return transformed(op.Concat(_where_scored(has_first, own), other, axis=1), transform)

    def with_second() -> tuple[Value, Value]:
        assert second is not None
        if base.size == 2:
            margin = _raised(first, base[1:])
            return margin, pair(-margin, margin)
        return second, pair(_raised(first, base), second)

    def without_second() -> tuple[Value, Value]:
        score = _where_scored(has_first, _raised(first, base[:1]))
        if base.size == 2:
            return score, pair(score, op.Expand(np.zeros((), base.dtype), list(score.shape)))
        if transform == "PROBIT" or (len(classes) == 2 and base.size):
            raise UnsupportedError("the second class's score is not defined for these attributes")
        if is_share and len(classes) == 1 and transform != "LOGISTIC":
            return score, op.Concat(1 - score, score, axis=1)
        both = op.Concat(-score, score, axis=1)
        return score, transformed(both, transform) if transform == "LOGISTIC" else both

    if second is None:
        decisive, scores = without_second()
    elif isinstance(has_second, Value):
        decisive, scores = (op.Where(has_second, *x) for x in zip(with_second(), without_second()))
    else:
        decisive, scores = with_second() if has_second.all() else without_second()
    is_second = op.Squeeze(decisive, [1]) > (0.5 if is_share and len(classes) == 1 else 0.0)
    if len(classes) != 1 and labels.dtype == INT64:
        labels = np.arange(2)
    return label_of(is_second, labels), scores
