"""The linear models of ai.onnx.ml."""

from __future__ import annotations

from graphwright.errors import ModelError
from graphwright.frontends.onnx.converters.scores import (
    Floats,
    as_rows,
    best_label,
    class_labels,
    dense,
    label_of,
    matrix_of,
    ml,
    single_score,
    transformed,
    two_scores,
)
from graphwright.frontends.onnx.registry import Call
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32


def _scores(x: Value, coefficients: Floats, intercepts: Floats, count: int) -> Value:
    if intercepts and len(intercepts) != count:
        raise ModelError(f"it has {len(intercepts)} intercepts for {count} targets")
    weight = matrix_of(coefficients, count, "coefficients")
    return dense(cast(as_rows(x), FLOAT32), weight, intercepts or None, "linear")


@ml("LinearRegressor")
def linear_regressor(
    _: Call,
    x: Value,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Value:
    scores = _scores(x, coefficients, intercepts, targets)
    return (single_score if targets == 1 else transformed)(scores, post_transform)


@ml("LinearClassifier")
def linear_classifier(
    _: Call,
    x: Value,
    *,
    coefficients: Floats,
    intercepts: Floats = (),
    classlabels_ints: tuple[int, ...] = (),
    classlabels_strings: tuple[str, ...] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> list[Value]:
    """``multi_class`` says how the model was trained, and changes no result."""
    labels = class_labels(classlabels_ints, classlabels_strings)
    count = len(intercepts) or len(labels)
    if len(labels) < 2:
        raise ModelError("it needs at least 2 classes")
    if count != len(labels) and (count, len(labels)) != (1, 2):
        raise ModelError(f"it has {count} intercepts for {len(labels)} classes")
    scores = _scores(x, coefficients, intercepts, count)
    if count > 1:
        return [best_label(scores, labels), transformed(scores, post_transform)]
    is_positive = op.Squeeze(scores, [1]) > 0
    return [label_of(is_positive, labels), two_scores(1 - scores, scores, post_transform)]
