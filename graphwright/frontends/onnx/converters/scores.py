"""What the models of ai.onnx.ml share: their input, post-transforms and class labels.

Where the standard is silent, these compute what ONNX Runtime does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.maps import DOMAIN
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Role, Value, constant
from graphwright.ir.ops.rules import cast, check_choice
from graphwright.ir.types import FLOAT32, INT64, STRING, Array

Floats = tuple[float, ...]

ml = partial(converter, domain=DOMAIN)

POST_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_ZERO = 1e-7
"""The largest score that SOFTMAX_ZERO takes for zero."""
_WINITZKI = 0.147
"""The constant of Winitzki's approximation of the inverse error function."""


def as_rows(x: Value) -> Value:
    """``x`` as a matrix with a row for each sample. A vector counts as a batch of one."""
    if x.rank not in (1, 2):
        raise ModelError(f"its input must have 1 or 2 axes, not {x.rank}")
    return op.Unsqueeze(x, [0]) if x.rank == 1 else x


def stored(items: ArrayLike, name: str) -> Value:
    """A named constant. Numbers from an attribute are float32."""
    array = items if isinstance(items, np.ndarray) else np.array(items, FLOAT32)
    return constant(array, Role.BUFFER, name)


def matrix_of(items: Floats, rows: int, name: str) -> Array:
    """The attribute ``name``, which lists a matrix row by row."""
    if rows < 1 or not items or len(items) % rows:
        raise ModelError(f"the {len(items)} items of {name} do not make {rows} rows")
    return np.array(items, FLOAT32).reshape(rows, -1)


def dense(x: Value, weight: Array, bias: ArrayLike | None, name: str) -> Value:
    """A Linear layer called ``name``."""
    return op.Linear(
        x,
        stored(weight.astype(x.dtype), f"{name}.weight"),
        None if bias is None else stored(np.array(bias, x.dtype), f"{name}.bias"),
    )


def transformed(scores: Value, post_transform: str) -> Value:
    """``scores`` after a post-transform along their last axis.

    Each operator has rules of its own for a single score, which are left to it.
    """
    check_choice("post_transform", post_transform, POST_TRANSFORMS)
    match post_transform:
        case "SOFTMAX":
            return op.Softmax(scores, axis=-1)
        case "LOGISTIC":
            return op.Sigmoid(scores)
        case "SOFTMAX_ZERO":
            return _softmax_of_nonzero(scores)
        case "PROBIT":
            return _probit(scores)
    return scores


def single_score(score: Value, post_transform: str) -> Value:
    """The only post-transform that ONNX Runtime applies to a model's single score is PROBIT."""
    check_choice("post_transform", post_transform, POST_TRANSFORMS)
    return _probit(score) if post_transform == "PROBIT" else score


def two_scores(negative: Value, positive: Value, post_transform: str) -> Value:
    """The columns that a linear model or an SVM makes of one score. Only LOGISTIC applies."""
    if post_transform == "PROBIT":
        raise UnsupportedError("PROBIT of one score for two classes has no defined result")
    if post_transform == "LOGISTIC":
        return op.Sigmoid(op.Concat(-positive, positive, axis=1))
    return op.Concat(negative, single_score(positive, post_transform), axis=1)


def _softmax_of_nonzero(scores: Value) -> Value:
    """Scores of zero take no share, and stay zero."""
    top, counts = op.ReduceMax(scores, [-1]), op.Abs(scores) > _ZERO
    powers = op.Exp(op.Where(counts, scores, 0) - top)
    total = op.ReduceSum(op.Where(counts, powers, 0), [-1])
    return op.Where(counts, powers, scores * powers) / total


def _probit(p: Value) -> Value:
    """The normal quantile by Winitzki's approximation, which is off by up to 0.2%."""
    x = p * 2 - 1
    log = op.Log((1 - x) * (1 + x))
    middle = log * 0.5 + 2 / (math.pi * _WINITZKI)
    size = op.Sqrt(op.Sqrt(middle * middle - log * (1 / _WINITZKI)) - middle)
    return op.Where(x < 0, -size, size) * math.sqrt(2)


def class_labels(integers: Sequence[int] | None, strings: Sequence[str] | None) -> Array:
    """A node's labels, from whichever of its two attributes it has."""
    if bool(integers) == bool(strings):
        raise ModelError("it needs class labels, as either integers or strings")
    return np.array(strings, STRING) if strings else np.array(integers, INT64)


def label_of(index: Value, labels: Array) -> Value:
    """The label of each class ``index``, which may be a bool where there are two classes."""
    index = cast(index, INT64)
    if labels.dtype == INT64 and np.array_equal(labels, np.arange(len(labels))):
        return index
    return op.Gather(stored(labels, "classes"), index)


def best_label(scores: Value, labels: Array) -> Value:
    """The label of each row's highest score, and of the first if several are equal."""
    return label_of(op.ArgMax(scores, axis=1, keepdims=False), labels)


@ml("ZipMap")
def zip_map(
    _: Call,
    x: Value,
    *,
    classlabels_int64s: tuple[int, ...] = (),
    classlabels_strings: tuple[str, ...] = (),
) -> Value:
    """The matrix itself. The graph's metadata has the labels of its columns."""
    labels, rows = class_labels(classlabels_int64s, classlabels_strings), as_rows(x)
    if len(set(labels)) < len(labels):
        raise ModelError("two of its columns have the same label")
    if isinstance(rows.shape[1], int) and rows.shape[1] != len(labels):
        raise ModelError(f"it has {len(labels)} labels for {rows.shape[1]} columns")
    return rows
