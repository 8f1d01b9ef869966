"""Reductions, searches, running totals and TopK."""

from __future__ import annotations

from graphwright.emitters.tflite.writer import FLOATS, NUMBERS, Writer, spelling
from graphwright.ir import Node
from graphwright.ir.ops.reductions import reduced_axes
from graphwright.ir.types import FLOAT32, INT32, INT64

_REDUCERS = {"ReduceSum": "SUM", "ReduceProd": "REDUCE_PROD"}
_REDUCERS |= {"ReduceMax": "REDUCE_MAX", "ReduceMin": "REDUCE_MIN"}


def _has_axes(node: Node) -> bool:
    return bool(reduced_axes(*node.inputs))


@spelling("ReduceMean", dtypes=FLOATS, supports=_has_axes)
@spelling(*_REDUCERS, dtypes=NUMBERS, supports=_has_axes)
def reduce(w: Writer, node: Node) -> None:
    operands = node.inputs[0], w.vector(reduced_axes(*node.inputs) or [])
    w.add(_REDUCERS.get(node.kind, "MEAN"), operands, node.output, KeepDims=node.attrs["keepdims"])


@spelling(
    "ArgMax", "ArgMin", dtypes=[FLOAT32, INT32], supports=lambda x: not x.attrs["select_last_index"]
)
def search(w: Writer, node: Node) -> None:
    x, y, axis = node.inputs[0], node.output, node.attrs["axis"]
    found = w.blank(INT64, x.shape[:axis] + x.shape[axis + 1 :], y.name)
    name = "ARG_MAX" if node.kind == "ArgMax" else "ARG_MIN"
    w.add(name, [x, w.vector([axis])], found, OutputType="INT64")
    w.define(y, w.reshaped(found, y.shape, y.name) if node.attrs["keepdims"] else found)


@spelling("CumSum", dtypes=NUMBERS)
def cumsum(w: Writer, node: Node) -> None:
    operands, attrs = [node.inputs[0], w.ints(node.inputs[1])], node.attrs
    w.add("CUMSUM", operands, node.output, Exclusive=attrs["exclusive"], Reverse=attrs["reverse"])


@spelling(
    "TopK",
    dtypes=NUMBERS,
    supports=lambda x: x.attrs["largest"] and x.attrs["axis"] == x.output.rank - 1,
)
def top_k(w: Writer, node: Node) -> None:
    (x, k), (values, indices) = node.inputs, node.outputs
    narrow = w.blank(INT32, indices.shape)
    w.add("TOPK_V2", [x, w.ints(k)], values, narrow)
    w.define(indices, w.cast(narrow, INT64))
