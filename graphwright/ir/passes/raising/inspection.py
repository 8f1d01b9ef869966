"""Questions that raising rules ask of values."""

from __future__ import annotations

import math

from graphwright.ir.graph import Node, Role, Value, constant
from graphwright.ir.types import HALVES, Shape, is_float


def private(*nodes: Node) -> bool:
    """Whether each node's result has a single user, so that replacing that user frees it."""
    return all(node.output.only_consumer is not None for node in nodes)


def number(value: Value | None) -> float | None:
    """The fixed float that a one-item value holds. A parameter is not fixed."""
    if value is None or value.role is Role.PARAMETER or not is_float(value.dtype):
        return None
    return None if value.scalar is None else float(value.scalar)


def is_close(actual: float, wanted: float, like: Value) -> bool:
    """Whether a constant is ``wanted`` as exporters round it for the dtype of ``like``."""
    return math.isclose(actual, wanted, rel_tol=2e-3 if like.dtype in HALVES else 5e-6)


def unscaled(value: Value) -> tuple[Value, float]:
    """``value`` without the fixed factors and divisors applied to it last, and their product."""
    scale = 1.0
    while node := value.made_by("Mul", "Div"):
        a, b = node.inputs
        if node.kind == "Mul" and number(b) is None:
            a, b = b, a
        factor = number(b)
        if not factor or not math.isfinite(factor) or a.rank != value.rank:
            break
        value, scale = a, scale * factor if node.kind == "Mul" else scale / factor
    return value, scale


def stored_along(value: Value, result: Value, axis: int, shape: Shape) -> Value | None:
    """The constant of ``shape`` that ``value`` spreads over ``result`` from ``axis`` on.

    None if ``value`` is anything else, or if it would have to be reshaped though it is shared.
    """
    wanted = (1,) * axis + shape + (1,) * (result.rank - axis - len(shape))
    if (1,) * (result.rank - value.rank) + value.shape != wanted or value.dtype != result.dtype:
        return None
    while value.producer is not None and value.producer.op.reshapes:
        value = value.producer.inputs[0]
    if value.data is None or value.shape == shape:
        return None if value.data is None else value
    if value.role is None or (value.role is Role.PARAMETER and len(value.uses) > 1):
        return None
    return constant(value.data.reshape(shape), value.role, value.name)
