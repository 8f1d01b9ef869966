"""The support vector machines of ai.onnx.ml, whose attributes are laid out as in LIBSVM."""

from __future__ import annotations

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.onnx.converters.coupling import coupled, pair_matrix
from graphwright.frontends.onnx.converters.scores import (
    Floats,
    as_rows,
    best_label,
    class_labels,
    dense,
    label_of,
    matrix_of,
    ml,
    stored,
    transformed,
    two_scores,
)
from graphwright.frontends.onnx.registry import Call
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, check_choice
from graphwright.ir.types import FLOAT32, FLOAT64, INT32, INT64, Array

_LARGEST_EXPONENT = 16
"""Up to this ``gamma * |v|^2``, cancellation in float32 costs an RBF kernel about 1e-6."""
_FAR = 1e18
"""A coordinate at which an RBF kernel is zero. An infinite one would make it NaN."""
_MOST_DENSE_CLASSES = 12
"""With more classes, one matrix for all pairs of them would be nearly all zeros."""
_LEAST_PROBABILITY = 1e-7


def _kernel(x: Value, vectors: Array, kind: str, parameters: Floats) -> Value:
    """The kernel of each row with each support vector."""
    check_choice("kernel_type", kind, ("LINEAR", "POLY", "RBF", "SIGMOID"))
    if len(parameters) not in (0, 3):
        raise ModelError(f"kernel_params must be gamma, coef0 and degree, not {parameters!r:.80}")
    gamma, offset, degree = parameters or (0.0, 0.0, 0.0)
    if kind == "RBF":
        return _radial(x, vectors, gamma)
    products = dense(x, vectors, None, "support_vectors")
    if kind == "LINEAR":
        return products
    scaled = products * gamma + offset
    return op.Tanh(scaled) if kind == "SIGMOID" else scaled ** np.float32(degree)


def _radial(x: Value, vectors: Array, gamma: float) -> Value:
    """``exp(-gamma * |x - v|^2)`` by a matrix product. Centring keeps its terms small."""
    centre = vectors.mean(axis=0, dtype=FLOAT64).astype(FLOAT32)
    centred = vectors.astype(FLOAT64) - centre
    norms = np.square(centred).sum(axis=1)
    dtype = FLOAT32 if abs(gamma) * norms.max() <= _LARGEST_EXPONENT else FLOAT64
    if isinstance(x.shape[1], int) and x.shape[1] != len(centre):
        raise ModelError(f"its input has {x.shape[1]} features, and its vectors {len(centre)}")
    x = op.Clip(cast(x, dtype) - stored(centre.astype(dtype), "centre"), -_FAR, _FAR)
    distances = dense(x, -2 * centred, norms, "support_vectors") + op.ReduceSum(x * x, [1])
    return op.Exp(cast(distances, FLOAT32) * -gamma)


@ml("SVMRegressor")
def svm_regressor(
    _: Call,
    x: Value,
    *,
    coefficients: Floats,
    rho: Floats,
    kernel_params: Floats = (),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    support_vectors: Floats = (),
) -> Value:
    """ONNX Runtime ignores ``post_transform`` here."""
    x = cast(as_rows(x), FLOAT32)
    if n_supports:
        vectors = matrix_of(support_vectors, n_supports, "support_vectors")
        x = _kernel(x, vectors, kernel_type, kernel_params)
    scores = dense(x, matrix_of(coefficients, 1, "coefficients"), rho[:1], "decision")
    return op.Where(scores > 0, np.float32(1), np.float32(-1)) if one_class else scores


@ml("SVMClassifier")
def svm_classifier(
    _: Call,
    x: Value,
    *,
    coefficients: Floats,
    rho: Floats,
    classlabels_ints: tuple[int, ...] = (),
    classlabels_strings: tuple[str, ...] = (),
    kernel_params: Floats = (),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: Floats = (),
    prob_b: Floats = (),
    support_vectors: Floats = (),
    vectors_per_class: tuple[int, ...] = (),
) -> list[Value]:
    """Each pair of classes votes for the label, even where the scores are probabilities."""
    x, labels = cast(as_rows(x), FLOAT32), class_labels(classlabels_ints, classlabels_strings)
    count = len(labels)
    pairs = count * (count - 1) // 2
    if not pairs:
        raise ModelError("it needs at least 2 classes")
    if not any(vectors_per_class):
        weight = matrix_of(coefficients, count, "coefficients")
        scores = dense(x, weight, rho[:1] * count, "decision")
        label = best_label(scores, labels) if count > 2 or prob_a else None
        return [label or _binary_label(scores, weight, labels), transformed(scores, post_transform)]
    if len(vectors_per_class) != count or min(vectors_per_class) < 0:
        raise ModelError(f"vectors_per_class must give a count for each of its {count} classes")
    if len(rho) != pairs or (len(prob_a), len(prob_b)) not in ((0, 0), (pairs, pairs)):
        raise ModelError(
            f"rho, prob_a and prob_b need an item for each of {pairs} pairs of classes"
        )

    vectors = matrix_of(support_vectors, sum(vectors_per_class), "support_vectors")
    duals = matrix_of(coefficients, count - 1, "coefficients")
    if duals.shape[1] != len(vectors):
        raise ModelError(f"it has coefficients for {duals.shape[1]} of {len(vectors)} vectors")
    if kernel_type == "LINEAR":
        scores = dense(x, _hyperplanes(vectors, duals, vectors_per_class), rho, "decision")
    else:
        kernels = _kernel(x, vectors, kernel_type, kernel_params)
        scores = _decisions(kernels, duals, rho, vectors_per_class)
    label = _voted_label(scores, labels)
    if prob_a:
        logits = scores * stored(prob_a, "prob_a") + stored(prob_b, "prob_b")
        wins = op.Clip(op.Sigmoid(-logits), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return [label, transformed(coupled(wins, count), post_transform)]
    if count > 2:
        return [label, transformed(scores, post_transform)]
    other = -scores if post_transform == "NONE" else 1 - scores
    return [label, two_scores(other, scores, post_transform)]


def _binary_label(scores: Value, weight: Array, labels: Array) -> Value:
    """Without support vectors, ONNX Runtime picks the second class if either score is high."""
    top = op.ReduceMax(scores, [1], keepdims=False)
    is_high = top >= 0.5 if (weight >= 0).all() else top > 0
    return label_of(is_high | (op.ArgMax(scores, axis=1, keepdims=False) > 0), labels)


def _hyperplanes(vectors: Array, duals: Array, sizes: tuple[int, ...]) -> Array:
    """The weights of each pair of classes, to which a linear kernel's vectors add up."""
    owners, wide = np.repeat(np.arange(len(sizes)), sizes), duals.astype(FLOAT64)
    sums = np.stack([wide[:, owners == i] @ vectors[owners == i] for i in range(len(sizes))])
    first, second = np.triu_indices(len(sizes), 1)
    return np.asarray(sums[first, second - 1] + sums[second, first])


def _decisions(kernels: Value, duals: Array, rho: Floats, sizes: tuple[int, ...]) -> Value:
    """The score of each pair of classes, which is positive where the first of them wins.

    A vector has a coefficient in ``duals`` for each class but its own.
    """
    count = len(sizes)
    first, second = (side[:, None] for side in np.triu_indices(count, 1))
    owners = np.repeat(np.arange(count), sizes)
    if count <= _MOST_DENSE_CLASSES:
        weight = np.where(owners == second, duals[first[:, 0]], 0)
        weight = np.where(owners == first, duals[second[:, 0] - 1], weight)
        return dense(kernels, weight, rho, "decision")
    if not all(sizes):
        raise UnsupportedError("one of its classes has no support vectors")
    parts = op.Split(kernels, list(sizes), axis=1)
    sums = [dense(x, duals[:, owners == i], None, f"class_{i}") for i, x in enumerate(parts)]
    against = op.Concat(*sums, axis=1)
    places = first * (count - 1) + second - 1, second * (count - 1) + first
    a, b = (op.Gather(against, place.ravel().astype(INT64), axis=1) for place in places)
    return a + b + stored(rho, "rho")


def _voted_label(scores: Value, labels: Array) -> Value:
    if len(labels) == 2:
        return label_of(~(op.Squeeze(scores, [1]) > 0), labels)
    wins = pair_matrix(cast(scores > 0, INT32), len(labels))
    return best_label(op.ReduceSum(wins, [2], keepdims=False), labels)
