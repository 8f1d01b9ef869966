"""Remove nodes that do nothing, and give the rest one form, so that fewer patterns serve."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphwright.ir.builder import canonical_attrs, op
from graphwright.ir.graph import Graph, Node, Role, Value
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.ops.slicing import Span, pad_amounts, slice_spans
from graphwright.ir.passes.counted_indices import gather_as_slice
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import is_float, is_integer


def canonicalize(graph: Graph) -> bool:
    """Apply the rule for each node's op, after normalising its attributes for its operands."""
    return rewrite(graph, _canonical)


def _canonical(node: Node) -> Any:
    node.attrs = canonical_attrs(node.op, node.inputs, node.attrs)
    rule = _RULES.get(node.kind)
    return None if rule is None else rule(node, *node.inputs)


def _unless_reshaped(node: Node, x: Value, *_: Value) -> Value | None:
    return x if node.output.shape == x.shape else None


def _reshape(node: Node, x: Value, shape: Value) -> Value | None:
    if node.output.shape == x.shape:
        return x
    if (wanted := shape.dims) is None:
        return None
    if not node.attrs["allowzero"]:
        return op.Reshape(x, [x.shape[i] if n == 0 else n for i, n in enumerate(wanted)])
    if (inner := x.made_by("Reshape")) and x.only_consumer is node:
        return op.Reshape(inner.inputs[0], shape)
    return None


def _transpose(node: Node, x: Value) -> Value | None:
    perm = node.attrs["perm"]
    if perm == tuple(range(x.rank)):
        return x
    if (inner := x.made_by("Transpose")) and inner.attrs["perm"]:
        return op.Transpose(inner.inputs[0], perm=[inner.attrs["perm"][axis] for axis in perm])
    return None


def _slice(_: Node, x: Value, *bounds: Value) -> Value | None:
    spans = slice_spans(x, *bounds)
    whole = spans is not None and all(s == Span(0, 1, x.shape[a]) for a, s in spans.items())
    return x if whole else None


def _pad(_: Node, x: Value, pads: Value, __: Value | None, axes: Value | None) -> Value | None:
    return x if pad_amounts(x, pads, axes) == [(0, 0)] * x.rank else None


def _squeeze(_: Node, x: Value, axes: Value | None) -> Value | None:
    if axes is not None:
        inner = x.made_by("Unsqueeze")
        if inner and axes.ints is not None and axes.ints == inner.inputs[1].ints:
            return inner.inputs[0]
        return x if axes.ints == [] else None
    if not all(isinstance(size, int) for size in x.shape):
        return None
    return op.Squeeze(x, [axis for axis, size in enumerate(x.shape) if size == 1])


def _reduce(_: Node, x: Value, axes: Value | None) -> Value | None:
    return x if reduced_axes(x, axes) == [] else None


def _and(node: Node, a: Value, b: Value) -> Value | None:
    neutral = (x for x, other in ((a, b), (b, a)) if other.scalar and x.shape == node.output.shape)
    return next(neutral, None)


def _neutral(item: int) -> Callable[..., Value | None]:
    """A rule that drops an operand which is ``item``. Adding 0.0 would change a negative zero."""

    def drop(node: Node, a: Value, b: Value) -> Value | None:
        for x, other in ((a, b), (b, a)):
            is_neutral = other.role is Role.LITERAL and other.scalar == item
            if (
                is_neutral
                and (is_integer(x.dtype) or (item and is_float(x.dtype)))
                and x.shape == node.output.shape
            ):
                return x
        return None

    return drop


_RULES: dict[str, Callable[..., Any]] = {
    "Identity": lambda _, x: x,
    "Size": lambda node, x: node.op.decompose(x),
    "And": _and,
    "Add": _neutral(0),
    "Mul": _neutral(1),
    "GatherND": gather_as_slice,
    "Cast": lambda node, x: x if node.output.dtype == x.dtype else None,
    "Check": lambda _, condition: [] if condition.scalar else None,
    "Concat": lambda _, x, *others: None if others else x,
    "Expand": _unless_reshaped,
    "Tile": _unless_reshaped,
    "Reshape": _reshape,
    "Transpose": _transpose,
    "Slice": _slice,
    "Pad": _pad,
    "Squeeze": _squeeze,
    **dict.fromkeys(["ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"], _reduce),
}
