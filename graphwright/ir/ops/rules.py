"""What several families of ops share: rules, and small steps of decompositions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from graphwright.errors import ShapeError
from graphwright.ir import guards
from graphwright.ir.builder import add_node, op
from graphwright.ir.dims import Dim, fresh
from graphwright.ir.graph import Node, Role, UnknownRank, Value
from graphwright.ir.infer import is_small
from graphwright.ir.registry import primitive
from graphwright.ir.types import FLOAT32, FLOAT64, HALVES, Array, DType, Ints, Shape

ShapeOf = Callable[[Value], Shape]

MAX_RANK = 64
"""NumPy's limit on the number of axes."""


def same_shape(x: Value, *_: Any, **__: Any) -> Shape:
    return x.shape


def broadcast_shape(*operands: Value | None, **_: Any) -> Shape:
    return guards.broadcast_shapes(*(value.shape for value in operands if value is not None))


def positive_axis(x: Value, *_: Any, axis: int, **__: Any) -> dict[str, int]:
    """Normalise the ``axis`` attribute to count from the front."""
    return {"axis": guards.axis_index(axis, x.rank)}


def along_axis(name: str, **rules: Any) -> Callable[..., Any]:
    """Define a primitive that works along its ``axis``, though not on the indices it reads at."""

    def axes(node: Node, index: int) -> list[int]:
        return [] if index and node.op.selects else [node.attrs["axis"]]

    return primitive(name, normalize=positive_axis, axes=axes, **rules)


def check_choice(name: str, choice: str, options: Collection[str]) -> None:
    """Refuse a value that the attribute ``name`` cannot have."""
    if choice not in options:
        raise ShapeError(f"{name} is {choice!r}, but must be one of {', '.join(options)}")


def with_size(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """``shape`` with ``sizes`` in place of one axis."""
    axis = guards.axis_index(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def fresh_shape(rank: int) -> Shape:
    return tuple(fresh() for _ in range(rank))


def item_count(vector: Value) -> int:
    """The length of a list of sizes or axes, on which the rank of a result depends."""
    if vector.rank > 1 or vector.dtype.kind not in "iu":
        raise ShapeError(f"a list of integers is needed, not {vector.type}")
    length = vector.shape[0] if vector.rank else 1
    if not isinstance(length, int):
        raise UnknownRank(vector.name)
    if length > 2 * MAX_RANK:
        raise ShapeError(f"a list of {length} sizes is more than a tensor's {MAX_RANK} axes need")
    return length


def partial_dims(vector: Value) -> list[Dim | None]:
    """The items of a list of sizes, with None for each that is unknown."""
    count = item_count(vector)
    items = symbolic_items(vector)
    return [None] * count if items is None else list(items.flat)


def symbolic_items(value: Value) -> Array | None:
    """A small integer value as an object array of dims and Nones."""
    if not is_small(value) or value.dtype.kind not in "iub":
        return None
    if value.is_symbolic:
        return value.contents
    known = None if value.role is Role.PARAMETER else value.known
    return np.full(value.shape, None) if known is None else known.astype(object)


def moved(data_operands: int | None = 1) -> Callable[[Node], Any]:
    """The contents rule of an op whose kernel only moves the items of its first operands."""

    def contents(node: Node) -> Any:
        count = len(node.inputs) if data_operands is None else data_operands
        if all(value.contents is None and value.data is None for value in node.inputs[:count]):
            return None
        arrays = [symbolic_items(value) for value in node.inputs[:count]]
        arrays += [None if value is None else value.known for value in node.inputs[count:]]
        if any(x is None and value is not None for x, value in zip(arrays, node.inputs)):
            return None
        assert node.op.kernel is not None
        return node.op.kernel(*arrays, **node.attrs)

    return contents


def mapped(function: Callable[..., Any]) -> Callable[[Node], Any]:
    """The contents rule of an elementwise op, from what it does to dims (None if unknown)."""

    def contents(node: Node) -> Any:
        arrays = [symbolic_items(value) for value in node.operands]
        if any(array is None for array in arrays):
            return None

        def apply(*items: Any) -> Any:
            return None if any(x is None for x in items) else function(*items, **node.attrs)

        return np.frompyfunc(apply, len(arrays), 1)(*arrays)

    return contents


def cast(x: Value, dtype: DType) -> Value:
    """``x`` in ``dtype``, with no node if it already is."""
    return x if x.dtype == dtype else op.Cast(x, to=dtype)


def widened(x: Value) -> Value:
    """``x`` in float32 if it is of half precision, for sums that would overflow or drift."""
    return cast(x, FLOAT32) if x.dtype in HALVES else x


def recomputed(node: Node, operands: Sequence[Value | None]) -> list[Value]:
    """The results of ``node`` from operands of other dtypes, cast back to their own."""
    results = add_node(node.kind, operands, node.attrs).outputs
    return [cast(new, old.dtype) for new, old in zip(results, node.outputs)]


def widen_halves(node: Node) -> list[Value] | None:
    """The lowering that computes in float32 what is stored in half precision."""
    if not any(x.dtype in HALVES for x in node.operands):
        return None
    return recomputed(node, [x and widened(x) for x in node.inputs])


def per_channel(vector: Value, rank: int) -> Value:
    """A vector shaped to broadcast along axis 1 of a tensor with ``rank`` axes."""
    return vector if rank <= 2 else op.Unsqueeze(vector, list(range(1, rank - 1)))


def positions_along(x: Value, axis: int) -> Value:
    """0, 1, 2 and so on, shaped to broadcast along one axis of ``x``."""
    later = x.rank - 1 - guards.axis_index(axis, x.rank)
    return per_channel(op.Range(0, x.shape[axis], 1), later + 2)


def as_float(x: Value) -> Value:
    """As ``widened``, and integers in float64."""
    return cast(x, FLOAT64) if x.dtype.kind in "iu" else widened(x)


def first_order(rank: int) -> Ints:
    """The perm that turns a channels-last image into a channels-first one."""
    return (0, rank - 1, *range(1, rank - 1))


def with_rank(x: Value, rank: int) -> Value:
    """``x`` with the leading axes that broadcasting would give it."""
    return x if x.rank >= rank else op.Unsqueeze(x, list(range(rank - x.rank)))


def anywhere(mask: Value) -> Value:
    """Whether any item of ``mask`` is true, as a scalar."""
    return op.ReduceSum(op.Cast(mask, to=FLOAT32), None, keepdims=False) > 0
