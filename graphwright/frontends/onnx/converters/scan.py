"""Scan, as a counted Loop that indexes its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Body, Call, converter
from graphwright.ir import guards
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops import control
from graphwright.ir.ops.axes import flipped, move_axis
from graphwright.ir.types import Ints

Step = Callable[..., list[Value]]


@converter("Scan")
def scan(
    call: Call,
    *inputs: Value,
    body: Body,
    num_scan_inputs: int,
    directions: Ints = (),
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> list[Value]:
    """Opset 8 has a batch axis in front of everything, and takes the lengths first."""
    given = inputs[1:] if call.opset < 9 else inputs
    count = len(given) - num_scan_inputs
    if not 0 <= count < len(given) or any(value is None for value in given):
        raise ModelError(f"it needs its states and then {num_scan_inputs} inputs to scan")
    states, scanned = given[:count], given[count:]
    backward = _one_each(directions or scan_input_directions, scanned, "input directions")
    if call.opset < 9:
        return _scan_batch(inputs[0], states, scanned, backward, body)
    axes = _one_each(scan_input_axes, scanned, "input axes")
    results = _run(_common_size(scanned, axes), states, scanned, axes, backward, body)
    stacks = results[count:]
    output_axes = _one_each(scan_output_axes, stacks, "output axes")
    prepended = _one_each(scan_output_directions, stacks, "output directions")
    return [*results[:count], *map(_place, stacks, output_axes, prepended)]


def _one_each(settings: Ints, values: Sequence[Value], what: str) -> Ints:
    if settings and len(settings) != len(values):
        raise ModelError(f"it has {len(settings)} {what} for {len(values)} values")
    return settings or (0,) * len(values)


def _common_size(tensors: Sequence[Value], axes: Sequence[int]) -> Value:
    size, *others = (op.Gather(op.Shape(x), axis) for x, axis in zip(tensors, axes))
    for other in others:
        if other.dims is None or other.dims != size.dims:
            op.Check(op.Equal(size, other), message="the inputs of a Scan differ in length")
    return size


def _run(
    length: Value,
    states: Sequence[Value],
    scanned: Sequence[Value],
    axes: Ints,
    backward: Ints,
    body: Step,
) -> list[Value]:
    rows: list[Value] = []

    def turn(index: Value, going: Value, *carried: Value) -> list[Value]:
        items = [
            op.Gather(x, length - 1 - index if is_backward else index, axis=axis)
            for x, axis, is_backward in zip(scanned, axes, backward)
        ]
        results = body(*carried, *items)
        rows[:] = results[len(states) :]
        return [going, *results]

    results = control.loop(length, None, states, turn)
    return [*results[: len(states)], *map(control.with_row_shape, results[len(states) :], rows)]


def _place(stack: Value, axis: int, prepended: int) -> Value:
    """Put the steps, which a Loop stacks in order along axis 0, where the Scan wants them."""
    if prepended:
        stack = flipped(stack, 0)
    return move_axis(stack, 0, guards.axis_index(axis, stack.rank)) if axis else stack


def _scan_batch(
    lengths: Value | None,
    states: Sequence[Value],
    scanned: Sequence[Value],
    backward: Ints,
    body: Step,
) -> list[Value]:
    """An outer Loop over the batch. Outputs are padded with zeros to the full length."""
    count, batched = len(states), [*states, *scanned]
    longest = _common_size(scanned, [1] * len(scanned))

    def padded(stack: Value, length: Value) -> Value:
        missing = op.Concat(op.Reshape(longest - length, [1]), op.Shape(stack, start=1), axis=0)
        return op.Concat(stack, op.ConstantOfShape(missing, value=stack.dtype.type(0)), axis=0)

    def sample(index: Value, going: Value) -> list[Value]:
        own = [op.Gather(x, index) for x in batched]
        length = longest if lengths is None else op.Gather(lengths, index)
        results = _run(length, own[:count], own[count:], (0,) * len(scanned), backward, body)
        if lengths is not None:
            results[count:] = [padded(stack, length) for stack in results[count:]]
        return [going, *results]

    return control.loop(_common_size(batched, [0] * len(batched)), None, [], sample)
