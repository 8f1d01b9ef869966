"""Reductions and softmax."""

from __future__ import annotations

from graphwright.emitters.onnx.adapters.layout import int_list, with_vectors
from graphwright.emitters.onnx.calls import Call, Rebuild, adapter, require
from graphwright.ir import Node, Value, bind, op
from graphwright.ir.ops.reductions import reduced_axes

_PLAIN = ("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin")
_MAPPING = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")


@adapter(*_PLAIN, *_MAPPING)
def reduce(node: Node, call: Call, opset: int) -> Rebuild | None:
    """In ONNX, an empty list of axes means all of them unless an attribute says otherwise.

    Axes count from the front: ONNX Runtime overlooks negative ones when the input is empty.
    """
    x, axes = node.inputs
    if axes is None:
        return None
    gone = reduced_axes(x, axes) if x.has_rank else axes.ints
    if gone is None:
        call.attrs["noop_with_empty_axes"] = True
        return with_vectors(node, 1)
    if not gone:
        require(node.kind in _PLAIN, "no axis is reduced")
        return lambda: x
    call.inputs[1] = int_list(gone)
    return None


@adapter("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: Node, call: Call, opset: int) -> Rebuild | None:
    """Before opset 13, these work on all the axes from ``axis`` on, taken together."""
    x, axis = node.inputs[0], node.attrs["axis"]
    if opset >= 13:
        return None
    last = x.rank - 1
    if axis in (-1, last):
        call.attrs["axis"] = last
        return None
    if all(size == 1 for size in x.shape[axis % x.rank + 1 :]):
        call.attrs["axis"] = axis % x.rank
        return None
    swap = list(range(x.rank))
    swap[axis], swap[last] = swap[last], swap[axis]

    def along_last_axis() -> Value:
        return op.Transpose(bind(node.kind, op.Transpose(x, perm=swap), axis=last), perm=swap)

    return along_last_axis
