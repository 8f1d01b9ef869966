"""Branches and loops. Their bodies read outer values directly."""

from __future__ import annotations

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Body, Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops import control
from graphwright.ir.types import OptionalType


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
    unwrapped: set[int] = set()

    def turn(*inputs: Value) -> list[Value]:
        """A body may take an optional and give its element, which the Loop then gives too."""
        results = body(*inputs)
        unwrapped.clear()
        for index, (old, new) in enumerate(zip(inputs[2:], results[1:])):
            if isinstance(old.type, OptionalType) and not isinstance(new.type, OptionalType):
                results[1 + index] = op.Optional(new)
                unwrapped.add(index)
        return results

    results = control.loop(trips, going, initial, turn)
    return [op.OptionalGetElement(y) if i in unwrapped else y for i, y in enumerate(results)]
