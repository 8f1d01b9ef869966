"""Branches and loops. Their bodies read outer values directly."""

from __future__ import annotations

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Body, Call, converter
from graphwright.ir.graph import Value
from graphwright.ir.ops import control


@converter("If")
def if_else(call: Call, condition: Value, *, then_branch: Body, else_branch: Body) -> list[Value]:
    if not len(then_branch.proto.output) == len(else_branch.proto.output) == call.output_count:
        raise ModelError("it and its branches differ in their numbers of outputs")
    return control.branch(condition, then_branch, else_branch)


@converter("Loop")
def loop(
    _: Call, trips: Value | None = None, going: Value | None = None, *initial: Value, body: Body
) -> list[Value]:
    if any(value is None for value in initial):
        raise ModelError("a carried value is missing")
    return control.loop(trips, going, initial, body)
