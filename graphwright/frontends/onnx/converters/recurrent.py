"""LSTM, GRU and RNN: time comes first, and every activation has its settings spelled out."""

from __future__ import annotations

from typing import Any

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.cells import USUAL_ACTIVATIONS, read_activations
from graphwright.ir.ops.recurrent import DIRECTIONS

_BATCHED_OPERANDS = (0, 5, 6)


def _activation_attrs(
    kind: str, passes: int, names: tuple[str, ...], *pools: tuple[float, ...]
) -> dict[str, Any]:
    if kind == "RNN" and len(names) == 2:
        names = names[:passes]  # Its default lists two activations whatever the direction.
    chosen = read_activations(names, *pools)
    if tuple(activation.name for activation in chosen) == USUAL_ACTIVATIONS[kind] * passes:
        return {}
    return {
        "activations": [activation.name for activation in chosen],
        "activation_alpha": [x for activation in chosen for x in activation.settings[:1]],
        "activation_beta": [x for activation in chosen for x in activation.settings[1:]],
    }


def _swap(x: Value) -> Value:
    return op.Transpose(x, perm=(1, 0, 2))


@converter("LSTM", "GRU", "RNN")
def recurrent(
    call: Call,
    x: Value,
    w: Value,
    r: Value,
    *optional: Value | None,
    hidden_size: int | None = None,
    direction: str = "forward",
    activations: tuple[str, ...] = (),
    activation_alpha: tuple[float, ...] = (),
    activation_beta: tuple[float, ...] = (),
    clip: float | None = None,
    layout: bool = False,
    input_forget: bool = False,
    linear_before_reset: bool = False,
) -> list[Value]:
    kind, hidden = call.op_type, r.shape[-1] if hidden_size is None else hidden_size
    if not isinstance(hidden, int):
        raise ModelError("the attribute hidden_size is missing")
    if direction not in DIRECTIONS:
        raise ModelError(f"there is no direction {direction!r}")
    if clip is not None and not clip > 0:
        raise ModelError(f"clip must be positive, not {clip}")
    passes = len(DIRECTIONS[direction])
    attrs = _activation_attrs(kind, passes, activations, activation_alpha, activation_beta)
    flags = {"input_forget": input_forget, "linear_before_reset": linear_before_reset}
    attrs |= {name: True for name, is_set in flags.items() if is_set}
    operands = [
        _swap(value) if layout and value is not None and index in _BATCHED_OPERANDS else value
        for index, value in enumerate([x, w, r, *optional])
    ]
    y, *states = bind(kind, *operands, hidden_size=hidden, direction=direction, clip=clip, **attrs)
    return [op.Transpose(y, perm=(2, 0, 1, 3)), *map(_swap, states)] if layout else [y, *states]
