"""A stack of recurrent layers in PyTorch's form."""

from __future__ import annotations

from typing import Any

from graphwright.ir.builder import bind, op
from graphwright.ir.graph import Value
from graphwright.ir.ops.cells import equal_parts
from graphwright.ir.ops.recurrent import recurrent_axes, recurrent_cost
from graphwright.ir.registry import composite
from graphwright.ir.types import Ints

TORCH_GATES: dict[str, Ints] = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 2, 3, 1)}
"""Where ONNX keeps each of PyTorch's gates."""


def pick_gates(x: Value, order: Ints) -> Value:
    """``x`` with the equal blocks of its rows in another order."""
    parts = equal_parts(x, len(order), axis=0)
    return op.Concat(*(parts[index] for index in order), axis=0)


@composite(
    "TorchRecurrent",
    outputs=lambda *_, kind, **__: 2 + (kind == "LSTM"),
    cost=recurrent_cost,
    axes=recurrent_axes,
)
def torch_recurrent(
    x: Value,
    lengths: Value | None = None,
    h: Value | None = None,
    c: Value | None = None,
    *weights: Value,
    kind: str,
    hidden_size: int,
    bidirectional: bool = False,
    relu: bool = False,
    num_layers: int = 1,
    dropout: float = 0.0,
) -> list[Value]:
    """``kind`` is LSTM, GRU or RNN, and the output is (steps, batch, directions * hidden_size).

    For each layer, and each direction in it, ``weights`` holds weight_ih and weight_hh, then both
    biases if any. The states are in the same order along their first axis. Training applies
    ``dropout`` between the layers.
    """
    settings = kind, hidden_size, bidirectional, relu
    if num_layers == 1:
        return _layer(x, lengths, h, c, weights, *settings)
    starts: list[Any] = [
        [None] * num_layers if state is None else equal_parts(state, num_layers, axis=0)
        for state in (h, c)
    ]
    each, ends = len(weights) // num_layers, []
    for index, (h, c) in enumerate(zip(*starts)):
        x, *last = _layer(x, lengths, h, c, weights[index * each : (index + 1) * each], *settings)
        ends.append(last)
    return [x, *(op.Concat(*parts, axis=0) for parts in zip(*ends))]


def _layer(
    x: Value,
    lengths: Value | None,
    h: Value | None,
    c: Value | None,
    weights: tuple[Value, ...],
    kind: str,
    hidden_size: int,
    bidirectional: bool,
    relu: bool,
) -> list[Value]:
    passes, gates = 1 + bidirectional, TORCH_GATES[kind]
    order, each = tuple(map(gates.index, range(len(gates)))), len(weights) // passes
    w, r, *biases = (
        op.Concat(*(op.Unsqueeze(pick_gates(v, order), [0]) for v in weights[slot::each]), axis=0)
        for slot in range(each)
    )
    attrs: dict[str, Any] = {"linear_before_reset": True} if kind == "GRU" else {}
    y, *states = bind(
        kind,
        *(x, w, r, op.Concat(*biases, axis=1) if biases else None, lengths),
        *((h, c) if kind == "LSTM" else (h,)),
        hidden_size=hidden_size,
        direction="bidirectional" if bidirectional else "forward",
        activations=("Relu",) * passes if relu else (),
        **attrs,
    )
    joined = op.Reshape(op.Transpose(y, perm=(0, 2, 1, 3)), [*x.shape[:2], passes * hidden_size])
    return [joined, *states]
