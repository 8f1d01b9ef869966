"""Reductions and softmax."""

from __future__ import annotations

from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir import dims, guards
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops import control
from graphwright.ir.types import Ints


@converter("ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin")
@converter("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
def reduction(
    call: Call,
    x: Value,
    given: Value | None = None,
    *,
    axes: Ints = (),
    keepdims: bool = True,
    noop_with_empty_axes: bool = False,
) -> Value:
    """To ONNX, no axes and an empty list both mean all, or with the flag none."""
    if given is None or (given.has_rank and given.shape == (0,)):
        chosen = axes or (() if noop_with_empty_axes else None)
        return bind(call.step.operator, x, chosen, keepdims=keepdims)
    if noop_with_empty_axes or (given.has_rank and dims.at_least(dims.product(given.shape), 1)):
        return bind(call.step.operator, x, given, keepdims=keepdims)
    return control.branch(
        op.Size(given) > 0,
        lambda: [bind(call.step.operator, x, given, keepdims=keepdims)],
        lambda: [bind(call.step.operator, x, keepdims=keepdims)],
    )[0]


@converter("Softmax", "LogSoftmax", "Hardmax")
def softmax(call: Call, x: Value, *, axis: int | None = None) -> Value:
    """Before opset 13, all the axes from ``axis`` on count as one."""
    if call.opset >= 13 or axis == -1:
        return bind(call.op_type, x, axis=-1 if axis is None else axis)
    axis = 1 if axis is None else axis
    if x.has_rank and all(size == 1 for size in x.shape[guards.axis_index(axis, x.rank) + 1 :]):
        return bind(call.op_type, x, axis=axis)
    return op.Reshape(bind(call.op_type, op.Flatten(x, axis=axis), axis=1), op.Shape(x))
