"""Reshaping, joining, splitting and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.tflite.model import TENSOR_TYPES, Tensor
from graphwright.emitters.tflite.writer import MOVABLE, NUMBERS, WIDE, Writer, spelling
from graphwright.ir import Node, dims
from graphwright.ir.ops.slicing import pad_amounts
from graphwright.ir.types import BOOL, FLOAT32, INT32


def _has_known_sizes(node: Node) -> bool:
    """Whether the sizes of the result follow from those of the operands."""
    x, *others = node.operands
    given = [*x.shape, *(size for other in others for size in other.dims or ())]
    known = {name for size in given for name in dims.symbols(size)}
    return all(dims.symbols(size) <= known for y in node.outputs for size in y.shape)


def _is_reshape(node: Node) -> bool:
    return _has_known_sizes(node) or node.kind == "Reshape"


@spelling("Reshape", "Squeeze", "Unsqueeze", dtypes=TENSOR_TYPES, supports=_is_reshape)
def reshape(w: Writer, node: Node) -> None:
    x, y = node.inputs[0], node.output
    if _has_known_sizes(node):
        w.define(y, w.reshaped(x, y.shape, y.name))
        return
    shape = w.ints(node.inputs[1])
    if not node.attrs["allowzero"]:
        is_zero = w.add("EQUAL", [shape, np.int32(0)], shape.like(BOOL))
        kept = w.vector((x.shape + (0,) * y.rank)[: y.rank])
        shape = w.add("SELECT_V2", [is_zero, kept, shape], shape.like(INT32))
    w.add("RESHAPE", [x, shape], y)


@spelling("Transpose", dtypes=MOVABLE, rank=6)
def transpose(w: Writer, node: Node) -> None:
    w.add("TRANSPOSE", [node.inputs[0], w.vector(node.attrs["perm"])], node.output)


@spelling("Expand", dtypes=WIDE)
def expand(w: Writer, node: Node) -> None:
    x, y = node.inputs[0], node.output
    if _has_known_sizes(node):
        shape = w.vector(y.shape)
    else:
        shape = w.add(
            "BROADCAST_ARGS", [w.vector(x.shape), w.ints(node.inputs[1])], Tensor(INT32, (y.rank,))
        )
    w.add("BROADCAST_TO", [x, shape], y)


@spelling("Tile", dtypes=WIDE)
def tile(w: Writer, node: Node) -> None:
    w.add("TILE", [node.inputs[0], w.ints(node.inputs[1])], node.output)


@spelling("Concat", dtypes=WIDE)
def concatenate(w: Writer, node: Node) -> None:
    axis = node.attrs["axis"]
    parts = [x for x in node.inputs if x.shape[axis] != 0] or node.inputs
    w.add("CONCATENATION", parts, node.output, Axis=axis)


@spelling("Split", dtypes=NUMBERS, supports=lambda node: 0 not in (node.inputs[1].dims or ()))
def split(w: Writer, node: Node) -> None:
    (x, lengths), axis = node.inputs, np.int32(node.attrs["axis"])
    if lengths.ints and len(set(lengths.ints)) == 1 and x.dtype == FLOAT32:
        w.add("SPLIT", [axis, x], *node.outputs, NumSplits=len(node.outputs))
    else:
        w.add("SPLIT_V", [x, w.ints(lengths), axis], *node.outputs, NumSplits=len(node.outputs))


def _is_plain_pad(node: Node) -> bool:
    x, pads, _, axes = node.inputs
    amounts, mode = pad_amounts(x, pads, axes), node.attrs["mode"]
    return amounts is not None and all(
        n is not None
        and dims.at_least(n, 0)
        and (mode == "constant" or n == 0 or (mode == "reflect" and dims.at_least(size, n + 1)))
        for size, pair in zip(x.shape, amounts)
        for n in pair
    )


@spelling("Pad", dtypes=NUMBERS, rank=5, supports=_is_plain_pad)
def pad(w: Writer, node: Node) -> None:
    x, pads, value, axes = node.inputs
    amounts: Any = pad_amounts(x, pads, axes)
    table = w.vector([n for pair in amounts for n in pair])
    table = (
        w.reshaped(table, [x.rank, 2])
        if table.data is None
        else Tensor.of(table.data.reshape(-1, 2))
    )
    if node.attrs["mode"] != "constant":
        w.add("MIRROR_PAD", [x, table], node.output, Mode="REFLECT")
    elif value is None or value.scalar == 0 or 0 in value.shape:
        w.add("PAD", [x, table], node.output)
    else:
        w.add("PADV2", [x, table, value], node.output)
