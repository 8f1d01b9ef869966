"""What a tensor that no layer owns holds in a fresh ``Model()``, judged by how it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from graphwright.emitters.program import tree as t
from graphwright.emitters.structure import weights
from graphwright.ir import Node, Value
from graphwright.ir.types import Array

torch = t.Library("torch")

_USUAL = {"bias": 0.0, "mean": 0.0, "scale": 1.0, "variance": 1.0, "slope": 0.25}
"""By the last word in the name of a layer's operand."""
_NEED_POSITIVES = ("Log", "Pow", "Reciprocal", "Sqrt")
_MOST_STEPS = 4


def _readers(value: Value, steps: int = _MOST_STEPS) -> Iterator[tuple[Node, int]]:
    """Each node that computes with the items, and the place of that operand."""
    for node in dict.fromkeys(value.consumers):
        for index in (i for i, operand in enumerate(node.inputs) if operand is value):
            if steps and index == 0 and (node.op.selects or node.op.idle or node.kind == "Cast"):
                for result in node.outputs:
                    yield from _readers(result, steps - 1)
            elif node.kind not in ("Dims", "Shape"):
                yield node, index


def _neutral(node: Node, index: int, is_vector: bool) -> float | None:
    """The number at which this operand does the least, or None if it should be random."""
    name = node.op.operands[index] if index < len(node.op.operands) else ""
    if (usual := _USUAL.get(name.rpartition("_")[2])) is not None:
        return usual
    if node.kind == "Div" and index == 1:
        return 1.0
    if not is_vector:
        return None
    if node.kind in ("Mul", "Div", *_NEED_POSITIVES):
        return 1.0
    return 0.0 if node.kind in ("Add", "Sub", "Neg", "Exp") else None


def _start(value: Value, is_vector: bool) -> float | None:
    """Ones win over zeros, by which another reader might divide."""
    found = [_neutral(node, index, is_vector) for node, index in _readers(value)]
    return max((x for x in found if x is not None), default=None)


def _filled(value: Value, fill: float, dtype: t.Expr | None) -> t.Expr:
    if fill in (0, 1):
        return (torch.ones if fill else torch.zeros)(*value.shape or [()], dtype=dtype)
    return torch.full(tuple(value.shape), fill, dtype=dtype)


def initial_parameter(value: Value, dtype: t.Expr | None) -> t.Expr:
    """Gains start at one and biases at zero. Only matrices and embeddings are random."""
    fill = _start(value, is_vector=weights.is_vector(value))
    if fill is None:
        return torch.randn(*value.shape or [()], dtype=dtype) * 0.02
    return _filled(value, fill, dtype)


def initial_table(value: Value, dtype: t.Expr | None) -> t.Expr:
    """A buffer that is too large to write out has zeros, unless it multiplies or divides."""
    return _filled(value, _start(value, is_vector=True) or 0.0, dtype)


def regular_table(data: Array, make: Callable[..., t.Expr]) -> t.Expr | None:
    """The very items of a table that counts positions or is a causal mask.

    ``make`` calls a factory with these arguments, for the dtype of the table.
    """
    if data.dtype.kind not in "bif" or data.size < 2:
        return None
    if data.dtype == np.int64 and np.array_equal(data.ravel(), np.arange(data.size)):
        counter = make(torch.arange, data.size)
        return counter if data.ndim == 1 else counter.method("reshape", *data.shape)
    if data.ndim < 2 or min(data.shape[-2:]) < 2:
        return None
    lower = np.tri(*data.shape[-2:], dtype=np.bool_)
    if (data == lower).all():
        return make(torch.ones, *data.shape).method("tril")
    if (data == ~lower).all():
        return make(torch.ones, *data.shape).method("triu", 1)
    return None
