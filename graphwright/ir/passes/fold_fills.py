"""A tensor that is filled with one number is that number, where the other operand has its shape.

Exporters leave such tensors for ``zeros_like`` and for the right side of ``x[..., 0] = 1``.
"""

from __future__ import annotations

import numpy as np

from graphwright.ir import dims
from graphwright.ir.builder import bind, constant, op
from graphwright.ir.graph import Graph, Node, Value
from graphwright.ir.rewrite import rewrite
from graphwright.ir.types import FLOAT32

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_FUNCTIONS = {"Neg": np.negative, "Exp": np.exp}


def fold_fills(graph: Graph) -> bool:
    """Work on the number in place of the tensor, and say whether that was possible anywhere."""
    return rewrite(graph, _fold)


def _fold(node: Node) -> Value | None:
    fills = [value.made_by("ConstantOfShape") for value in node.operands]
    if node.kind in _ARITHMETIC:
        for index, fill in enumerate(fills):
            if fill and node.operands[1 - index].shape == node.output.shape:
                operands = list(node.operands)
                operands[index] = constant(np.asarray(fill.attrs["value"]))
                result: Value = bind(node.kind, *operands, **node.attrs)
                return result
    elif fills and (fill := fills[0]):
        value = fill.attrs["value"]
        if node.kind in _FUNCTIONS and value.dtype == FLOAT32 and abs(value) <= 1:
            return op.ConstantOfShape(fill.inputs[0], value=_FUNCTIONS[node.kind](value))
        if node.op.reshapes and _only_adds_axes(node):
            return op.ConstantOfShape(list(node.output.shape), value=value)
    return None


def _only_adds_axes(node: Node) -> bool:
    before, after = ([n for n in x.shape if n != 1] for x in (node.operands[0], node.output))
    return before == after and not any(map(dims.is_unwieldy, after))
