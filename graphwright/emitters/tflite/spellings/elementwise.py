"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.emitters.tflite.model import TENSOR_TYPES
from graphwright.emitters.tflite.writer import NUMBERS, WIDE, Writer, spelling
from graphwright.ir import Node
from graphwright.ir.types import BOOL, FLOAT32, INT32


def _plain(builtins: dict[str, str], **limits: Any) -> None:
    def spell(w: Writer, node: Node) -> None:
        w.add(builtins[node.kind], node.inputs, node.output)

    spelling(*builtins, **limits)(spell)


_plain({kind: kind.upper() for kind in ("Abs", "Sign", "Floor", "Ceil", "Round")})
_plain({kind: kind.upper() for kind in ("Sqrt", "Exp", "Log", "Sin", "Cos", "Tanh")})
_plain({"Relu": "RELU", "Sigmoid": "LOGISTIC", "HardSwish": "HARD_SWISH"})
_plain({"Neg": "NEG"}, dtypes=NUMBERS)
_plain({"Not": "LOGICAL_NOT"}, dtypes=[BOOL])
_plain({"Add": "ADD", "Sub": "SUB", "Mul": "MUL"}, dtypes=NUMBERS, rank=5)
_plain({"Max": "MAXIMUM", "Min": "MINIMUM"}, dtypes=NUMBERS, rank=5)
_plain({"Div": "DIV"}, dtypes=[FLOAT32, INT32], rank=5)
_plain({"And": "LOGICAL_AND", "Or": "LOGICAL_OR"}, dtypes=[BOOL], rank=4)
_plain({"BitwiseXor": "BITWISE_XOR"}, dtypes=[INT32], rank=4)
_plain({"Equal": "EQUAL"}, dtypes=WIDE, rank=4)
_plain({"Less": "LESS", "LessOrEqual": "LESS_EQUAL"}, dtypes=NUMBERS, rank=4)
_plain({"Greater": "GREATER", "GreaterOrEqual": "GREATER_EQUAL"}, dtypes=NUMBERS, rank=4)
_plain({"Where": "SELECT_V2"}, dtypes=WIDE, rank=4)
_plain({"Mod": "FLOOR_MOD"}, dtypes=NUMBERS, rank=4, supports=lambda x: not x.attrs["fmod"])
_plain({"PRelu": "PRELU"}, rank=4, supports=lambda x: x.inputs[0].shape == x.output.shape)
_plain({"Cast": "CAST"}, dtypes=TENSOR_TYPES)
_plain({"BitCast": "BITCAST"}, dtypes=[FLOAT32, INT32])
_plain(
    {"Pow": "POW"},
    rank=4,
    supports=lambda x: x.inputs[1].dtype == FLOAT32 and x.inputs[1].scalar not in (1, 2, 3),
)

_CLIPS = {(0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}


def _clip_builtin(node: Node) -> str | None:
    x, low, high = node.inputs
    return (
        _CLIPS.get((low and low.scalar, high and high.scalar))
        if x.rank == node.output.rank
        else None
    )


@spelling("Clip", supports=lambda node: _clip_builtin(node) is not None)
def clip(w: Writer, node: Node) -> None:
    w.add(_clip_builtin(node) or "", node.inputs[:1], node.output)


@spelling("LeakyRelu")
def leaky_relu(w: Writer, node: Node) -> None:
    w.add("LEAKY_RELU", node.inputs, node.output, Alpha=node.attrs["alpha"])


@spelling("Elu", supports=lambda node: node.attrs["alpha"] == 1)
def elu(w: Writer, node: Node) -> None:
    w.add("ELU", node.inputs, node.output)


@spelling("Gelu")
def gelu(w: Writer, node: Node) -> None:
    w.add("GELU", node.inputs, node.output, Approximate=node.attrs["approximate"] == "tanh")


@spelling("Atan")
def atan(w: Writer, node: Node) -> None:
    x = node.inputs[0]
    ones = w.add("FILL", [w.vector(x.shape), np.float32(1)], w.blank(FLOAT32, x.shape))
    w.add("ATAN2", [x, ones], node.output)
