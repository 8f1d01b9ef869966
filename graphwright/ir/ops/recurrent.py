"""LSTM, GRU and RNN with ONNX's operands and gate order, and ReverseSequence.

Time is always the first axis. Past its length, a sequence's outputs are zero and its states stand
still; one of no length ends with states of zero, as in ONNX Runtime.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from graphwright.errors import ShapeError
from graphwright.ir import guards
from graphwright.ir.builder import as_value, op
from graphwright.ir.dims import Dim, product
from graphwright.ir.graph import Node, Value
from graphwright.ir.ops.axes import flipped
from graphwright.ir.ops.cells import GATES, USUAL_ACTIVATIONS, Cell, equal_parts, read_activations
from graphwright.ir.ops.control import loop
from graphwright.ir.ops.positions import zeros
from graphwright.ir.ops.rules import ShapeOf, cast, check_choice, fresh_shape, widened
from graphwright.ir.registry import composite
from graphwright.ir.types import INT32, INT64, Shape

DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
"""Whether each pass of a layer runs backwards."""

Step = Callable[..., list[Value]]


def _demand_shape(value: Value | None, shape: Sequence[Dim], subject: str) -> None:
    if value is not None and value.has_rank:
        guards.same_sizes(value.shape, shape, subject)


def _shapes(kind: str, x: Value, *operands: Value | None, **attrs: Any) -> list[Shape]:
    check_choice("direction", attrs["direction"], DIRECTIONS)
    passes, hidden = len(DIRECTIONS[attrs["direction"]]), attrs["hidden_size"]
    count = passes * len(USUAL_ACTIVATIONS[kind])
    guards.same(len(attrs["activations"]) or count, count, "the number of activations")
    shape = x.shape if x.has_rank else fresh_shape(3)
    guards.same(len(shape), 3, "the rank of the input")
    (steps, batch, features), rows = shape, GATES[kind] * hidden
    state = (passes, batch, hidden)
    wanted = {
        "W": (passes, rows, features),
        "R": (passes, rows, hidden),
        "B": (passes, 2 * rows),
        "sequence_lens": (batch,),
        "initial_h": state,
        "initial_c": state,
        "P": (passes, 3 * hidden),
    }
    for value, (name, sizes) in zip(operands, wanted.items()):
        if x.has_rank:
            _demand_shape(value, sizes, name)
    return [(steps, *state), *[state] * (2 if kind == "LSTM" else 1)]


def recurrent_cost(node: Node, shape: ShapeOf) -> Dim:
    weights = node.inputs[1:3]
    if node.op.variadic:
        weights = [w for w in node.inputs[4:] if w is not None and len(shape(w)) == 2]
    return product(shape(node.inputs[0])[:-1]) * sum(product(shape(w)) for w in weights)


def recurrent_axes(node: Node, index: int) -> list[int]:
    name = node.op.operands[index] if index < len(node.op.operands) else "weight"
    batch = {"x": 1, "h": 1, "c": 1, "lengths": 0}.get(name)
    return [axis for axis in range(node.inputs[index].rank) if axis != batch]


def _layer(kind: str) -> Callable[..., Any]:
    alike = (0, 1, 2, 3, 5, 6, 7) if kind == "LSTM" else (0, 1, 2, 3, 5)
    shapes, outputs = partial(_shapes, kind), 2 + (kind == "LSTM")
    traits = {"weights": (1, 2, 3), "cost": recurrent_cost, "axes": recurrent_axes}
    return composite(kind, shape=shapes, outputs=outputs, alike=alike, **traits)


def _checked_lengths(lengths: Value, steps: Dim, batch: Dim) -> Value:
    """The lengths as an int64 column, once they are known to lie within the sequence."""
    column = op.Reshape(cast(lengths, INT64), [batch, 1])
    outside = op.ReduceSum(cast((column < 0) | (column > steps), INT32), keepdims=False)
    op.Check(outside < 1, message="sequence_lens must be from 0 to the number of steps")
    return column


def flip_time(x: Value) -> Value:
    return flipped(x, 0)


def _sweep(
    step: Step, projected: Value, states: list[Value], lengths: Value | None, backwards: bool
) -> list[Value]:
    """One direction's outputs, and its last states."""
    steps = projected.shape[0]
    last = as_value(steps - 1, near=[projected]) if backwards else None

    def turn(index: Value, going: Value, *old: Value) -> list[Value]:
        time = index if last is None else last - index
        new = step(op.Gather(projected, time), *old)
        if lengths is None:
            return [going, *new, new[0]]
        live = time < lengths
        return [going, *(op.Where(live, a, b) for a, b in zip(new, old)), op.Where(live, new[0], 0)]

    if steps == 1:
        _, *states, y = turn(as_value(0), as_value(True), *states)
    else:
        *states, y = loop(steps, None, states, turn)
        y = flip_time(y) if backwards else y
    if lengths is not None:
        states = [op.Where(lengths > 0, state, 0) for state in states]
    y = op.Reshape(y, [steps, 1, *states[0].shape])
    return [y, *(op.Unsqueeze(state, [0]) for state in states)]


def unrolled(
    kind: str,
    make_step: Callable[[Cell], Step],
    operands: Sequence[Any],
    initial: Sequence[Value | None],
    hidden_size: int,
    direction: str,
    activations: tuple[str, ...],
    activation_alpha: tuple[float, ...],
    activation_beta: tuple[float, ...],
    clip: float | None,
    split_bias: bool = False,
    linears: Callable[[int], tuple[Any, Any]] = lambda _: (op.Linear, op.Linear),
) -> list[Value]:
    """A Loop for each direction, after one product that projects the inputs of all steps.

    ``split_bias`` keeps the recurrent bias out of that projection. ``linears`` gives each pass
    what multiplies its input by ``w``, and what multiplies an LSTM's state by ``r``.
    """
    x, w, r, b, lengths, peepholes = operands
    steps, batch, _ = x.shape
    passes, usual = DIRECTIONS[direction], USUAL_ACTIVATIONS[kind]
    rows, wide = GATES[kind] * hidden_size, widened(x)
    chosen = read_activations(activations or usual * len(passes), activation_alpha, activation_beta)
    lengths = None if lengths is None else _checked_lengths(lengths, steps, batch)

    def share(value: Value | None, index: int, *shape: Dim) -> Any:
        if value is None:
            return None
        own = value if len(passes) == 1 else equal_parts(value, 2, axis=0)[index]
        return op.Reshape(widened(own), list(shape))

    sweeps = []
    for index, backwards in enumerate(passes):
        before, within = (None, None) if b is None else equal_parts(share(b, index, 2 * rows), 2)
        if before is not None and not split_bias:
            before, within = before + within, None
        project, recur = linears(index)
        cell = Cell(
            share(r, index, rows, hidden_size),
            within,
            share(peepholes, index, 3 * hidden_size),
            chosen[index * len(usual) : (index + 1) * len(usual)],
            clip,
            recur,
        )
        states = [
            share(state, index, batch, hidden_size) or zeros([batch, hidden_size], wide)
            for state in initial
        ]
        projected = project(wide, share(w, index, rows, x.shape[2]), before)
        sweeps.append(_sweep(make_step(cell), projected, states, lengths, backwards))
    return [
        cast(parts[0] if len(parts) == 1 else op.Concat(*parts, axis=-3), x.dtype)
        for parts in zip(*sweeps)
    ]


@_layer("RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    *,
    hidden_size: int,
    direction: str = "forward",
    activations: tuple[str, ...] = (),
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    clip: float | None = None,
) -> list[Value]:
    settings = hidden_size, direction, activations, activation_alpha, activation_beta, clip
    return unrolled("RNN", Cell.rnn, (x, w, r, b, lengths, None), [h], *settings)


@_layer("GRU")
def gru(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    *,
    hidden_size: int,
    direction: str = "forward",
    activations: tuple[str, ...] = (),
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    clip: float | None = None,
    linear_before_reset: bool = False,
) -> list[Value]:
    """The gates are in the order update, reset, new."""
    settings = hidden_size, direction, activations, activation_alpha, activation_beta, clip
    step = partial(Cell.gru, linear_before_reset=linear_before_reset)
    operands = x, w, r, b, lengths, None
    return unrolled("GRU", step, operands, [h], *settings, split_bias=linear_before_reset)


@_layer("LSTM")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    c: Value | None = None,
    peepholes: Value | None = None,
    *,
    hidden_size: int,
    direction: str = "forward",
    activations: tuple[str, ...] = (),
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    clip: float | None = None,
    input_forget: bool = False,
) -> list[Value]:
    """The gates are in the order input, output, forget, cell."""
    settings = hidden_size, direction, activations, activation_alpha, activation_beta, clip
    step = partial(Cell.lstm, input_forget=input_forget)
    return unrolled("LSTM", step, (x, w, r, b, lengths, peepholes), [h, c], *settings)


def _reversed_shape(x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Shape:
    if {batch_axis, time_axis} != {0, 1}:
        raise ShapeError("batch_axis and time_axis must be 0 and 1, in either order")
    guards.no_less(x.rank, 2, "the rank of the input")
    _demand_shape(lengths, [x.shape[batch_axis]], "sequence_lens")
    return x.shape


@composite("ReverseSequence", shape=_reversed_shape)
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    """Reverses each sequence up to its length, and leaves its padding in place."""
    steps = x.shape[time_axis]
    ends, time = _checked_lengths(lengths, steps, x.shape[batch_axis]), op.Range(0, steps, 1)
    order = op.Where(time < ends, ends - 1 - time, time)
    order = order if batch_axis == 0 else op.Transpose(order, perm=(1, 0))
    if x.rank > 2:
        order = op.Expand(op.Unsqueeze(order, list(range(2, x.rank))), list(x.shape))
    return op.GatherElements(x, order, axis=time_axis)
