"""Loops, run-time checks and optionals."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from graphwright.emitters.onnx import signature
from graphwright.emitters.onnx.adapters.layout import as_scalar, int_list
from graphwright.emitters.onnx.calls import Call, adapter
from graphwright.ir import Graph, Node, Value, building, constant
from graphwright.ir.ports import RepeatedSize
from graphwright.ir.types import fixed_sizes


def make_conditions_scalar(graph: Graph) -> None:
    """A body may return any one-item condition, but in ONNX it is the next turn's scalar."""
    for node in list(graph.walk()):
        if node.kind == "Loop":
            body = node.attrs["body"]
            with building(body, node.origin):
                condition = as_scalar(body.outputs[0])
            body.set_outputs([condition, *body.outputs[1:]], body.output_names)


@adapter("Loop")
def loop(node: Node, call: Call, opset: int) -> None:
    """ONNX ignores the body's condition unless the loop starts with one.

    The shapes after no trips need no attribute: they are those that the body declares.
    """
    del call.attrs["empty_shapes"]
    going = call.inputs[1]
    if going is None:
        call.inputs[1] = constant(np.True_)
    elif not going.has_rank or going.rank:
        call.inputs[1] = Call("Reshape", [going, constant(np.zeros(0, np.int64))])


def assertion(condition: Value | Call, message: str) -> Call:
    """ONNX has no assertion, so this reads past a table's end. The frontend knows the form."""
    index = Call("Cast", [Call("Not", [condition])], {"to": TensorProto.INT64})
    return Call("Gather", [constant(np.zeros(1, np.float32)), index], message=message)


def size_check(repeat: RepeatedSize) -> Call:
    """Runtimes do not hold two axes to one size because they have one name."""
    sizes = [
        Call("Gather", [Call("Shape", [value]), int_list([axis])])
        for value, axis in ((repeat.value, repeat.axis), (repeat.first, repeat.first_axis))
    ]
    return assertion(Call("Equal", sizes), repeat.message)


@adapter("Check")
def check(node: Node, call: Call, opset: int) -> None:
    read = assertion(call.inputs[0], call.attrs.pop("message"))
    call.kind, call.inputs, call.message = read.kind, read.inputs, read.message


@adapter("Optional")
def optional(node: Node, call: Call, opset: int) -> None:
    if (type_ := call.attrs["type"]) is not None:
        call.attrs["type"] = signature.type_proto(type_, fixed_sizes(type_))
