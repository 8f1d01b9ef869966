"""Ops that reshape, cut and pad, and the lists of integers that they take."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from graphwright.emitters.onnx.calls import Call, Rebuild, adapter, require
from graphwright.ir import Dim, Graph, Node, Value, bind, constant, dims, op
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import BOOL, INT64

_TO_THE_END = np.iinfo(np.int64).max


def int_list(items: Iterable[int]) -> Value:
    return constant(np.array(list(items), INT64))


def as_scalar(value: Value) -> Value:
    """A one-item value without its axes."""
    if value.has_rank and value.rank == 0:
        return value
    return op.Reshape(value, []) if value.known is None else constant(value.known.reshape(()))


def _as_vector(value: Value) -> Value:
    return op.Reshape(value, [-1]) if value.known is None else constant(value.known.ravel())


def with_vectors(node: Node, *indices: int) -> Rebuild | None:
    """The IR takes a scalar for a list of one item; ONNX does not."""
    operands = {i: node.inputs[i] for i in indices if node.inputs[i] is not None}
    wrong = [i for i, value in operands.items() if value.has_rank and value.rank != 1]

    def rebuild() -> Any:
        fixed = [_as_vector(x) if i in wrong else x for i, x in enumerate(node.inputs)]
        return bind(node.kind, *fixed, **node.attrs)

    return rebuild if wrong else None


def _axes_from_front(axes: Value | None, tensor: Value) -> Value | None:
    """Negative axes need opset 11."""
    if axes is None or axes.ints is None or not tensor.has_rank:
        return axes
    return int_list(sorted(axis % tensor.rank for axis in axes.ints))


@adapter("Reshape")
def reshape(node: Node, call: Call, opset: int) -> Rebuild | None:
    """ONNX copies the input's size for a 0 unless told not to, and cannot solve -1 beside 0."""
    x, shape = node.inputs
    if rebuild := with_vectors(node, 1):
        return rebuild
    wanted = shape.dims
    if not node.attrs["allowzero"]:
        return None
    if wanted is not None and all(size == -1 or dims.at_least(size, 1) for size in wanted):
        call.attrs["allowzero"] = False
        return None
    if wanted is not None and x.has_rank:
        result = list(node.output.shape)
        if (fixed := _constant_shape(list(x.shape), result)) is not None:
            return lambda: op.Reshape(x, fixed, allowzero=False)
        if -1 in wanted:
            return lambda: op.Reshape(x, result)
    if opset < 14 and 0 not in (wanted or ()):
        return partial(_reshape_without_allowzero, x, shape, opset)
    return None


def _reshape_without_allowzero(x: Value, shape: Value, opset: int) -> Value:
    """Where a size of 0 was taken to mean the input's, a Slice empties the axis again."""
    y = op.Reshape(x, shape, allowzero=False)
    if opset < 10:  # Its Slice takes only fixed bounds.
        count = op.ReduceProd(op.Shape(x), keepdims=False)
        op.Check(~op.Equal(count, 0), message="an empty tensor needs opset 10 for this Reshape")
        return y
    if (wanted := shape.dims) is not None and -1 not in wanted:
        return op.Slice(y, [0] * len(wanted), shape)
    is_filled = op.Cast(op.Cast(shape, to=BOOL), to=INT64)
    return op.Slice(y, is_filled * 0, is_filled * _TO_THE_END)


def _constant_shape(have: list[Dim], result: list[Dim]) -> list[Dim] | None:
    """``result`` in numbers alone: with 0 for sizes that stay in place, or else with one -1."""
    free = [i for i, size in enumerate(result) if not isinstance(size, int) or size == 0]
    if all(have[i : i + 1] == [result[i]] for i in free):
        return [0 if i in free else size for i, size in enumerate(result)]
    if len(free) == 1:
        return [-1 if i in free else size for i, size in enumerate(result)]
    return None


def restore_reshapes(graph: Graph) -> None:
    """Let a size of 0 copy the input's again, where it did or was an error in the ONNX source.

    That is beside a -1, or before opset 14. Guarding against it would take more nodes than the
    source had. Only the source's own values have names, which tells its Reshapes from ours.
    """

    def restore(node: Node) -> Value | None:
        if node.kind != "Reshape" or not node.attrs["allowzero"]:
            return None
        x, shape = node.inputs
        if not (x.name and node.output.name) or (wanted := shape.dims) is None or 0 in wanted:
            return None
        if graph.opset >= 14 and -1 not in wanted:
            return None
        if _constant_shape(list(x.shape), list(node.output.shape)) is not None:
            return None
        copied = [0 if x.shape[i : i + 1] == (size,) else size for i, size in enumerate(wanted)]
        is_fixed = all(isinstance(size, int) for size in copied)
        return op.Reshape(x, copied if is_fixed else shape, allowzero=False)

    rewrite(graph, restore)


@adapter("Flatten")
def flatten(node: Node, call: Call, opset: int) -> None:
    if opset < 11 and node.attrs["axis"] < 0:
        call.attrs["axis"] += node.inputs[0].rank


@adapter("Squeeze", "Unsqueeze")
def squeeze(node: Node, call: Call, opset: int) -> Rebuild | None:
    x, axes = node.inputs
    if axes is not None and axes.ints == []:
        return lambda: x
    call.inputs[1] = _axes_from_front(axes, x if node.kind == "Squeeze" else node.output)
    return with_vectors(node, 1)


@adapter("Expand", "Tile", "ConstantOfShape", "TopK")
def ending_in_sizes(node: Node, call: Call, opset: int) -> Rebuild | None:
    return with_vectors(node, len(node.inputs) - 1)


@adapter("Shape")
def shape_of(node: Node, call: Call, opset: int) -> Rebuild | None:
    start, end = node.attrs["start"], node.attrs["end"]
    if opset >= 15 or (start == 0 and end is None):
        return None
    return lambda: op.Slice(
        op.Shape(node.inputs[0]), [start], [_TO_THE_END if end is None else end]
    )


@adapter("Range")
def arange(node: Node, call: Call, opset: int) -> Rebuild | None:
    if all(not value.has_rank or value.rank == 0 for value in node.inputs):
        return None
    return lambda: op.Range(*map(as_scalar, node.inputs))


@adapter("Slice")
def strided_slice(node: Node, call: Call, opset: int) -> Rebuild | None:
    x, _, _, axes, steps = node.inputs
    if opset < 10 and steps is not None and set(steps.ints or [0]) == {1}:
        call.inputs[4] = None
    if opset < 11 and axes is not None and min(axes.ints or [0]) < 0:
        call.inputs[3] = constant(axes.known % x.rank)
    return with_vectors(node, 1, 2, 3, 4)


@adapter("Pad")
def pad(node: Node, call: Call, opset: int) -> Rebuild | None:
    x, pads, fill, axes = node.inputs
    if axes is not None and axes.ints is not None and opset < 18:
        return partial(_pad_every_axis, node, [axis % x.rank for axis in axes.ints])
    if fill is not None and fill.has_rank and fill.rank:
        is_absent = 0 in fill.shape
        return lambda: op.Pad(x, pads, None if is_absent else as_scalar(fill), axes, **node.attrs)
    if opset < 11 and fill is not None and fill.known is not None:
        is_exact = np.array_equal(fill.known.astype(np.float32), fill.known, equal_nan=True)
        require(is_exact, "this opset rounds the fill value to float32")
    return with_vectors(node, 1, 3)


def _pad_every_axis(node: Node, named: list[int]) -> Value:
    x, pads, fill, _ = node.inputs
    count = len(named)
    places = [
        side * count + named.index(axis) if axis in named else 2 * count
        for side in (0, 1)
        for axis in range(x.rank)
    ]
    if pads.dims is not None:
        amounts = [[*pads.dims, 0][place] for place in places]
    else:
        amounts = op.Gather(op.Concat(pads, np.zeros(1, pads.dtype), axis=0), places)
    return op.Pad(x, amounts, fill, **node.attrs)
